"""A study's models of the event and of censoring, fitted once, and the outcomes that they give.

With discrete covariates, each cell has its own Kaplan-Meier curves. Otherwise each arm has a Cox
model for each way of leaving. The transform itself is in :mod:`assumptio_solvers.censoring`.
"""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from assumptio.data.follow_up import exits, last_censored, past_follow_up
from assumptio.errors import InputError
from assumptio.estimation.cells import strata_of
from assumptio.estimation.nuisances import Names, Nuisances
from assumptio.language.assumptions.base import Assumption, Working
from assumptio.language.events import EventOutcome, Risk
from assumptio_solvers import censoring
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.censoring import CENSORED, COMPETING, EVENT, FollowUp, HazardModel, Payoff
from assumptio_solvers.cox import cox, risk_scores

EITHER_COX_MODEL = Working("the Cox model of the event, or that of censoring, is correct")
_MOST_HAZARDS = 8_000_000  # profiles times distinct times, past which the times are grouped
_FEWEST_TIMES = 150
_LEAST_UNCENSORED = 0.01
_LARGE_GROUP = 30  # units; a smaller group's follow-up may end early by chance


class EventModels:
    """The fitted hazards of a study's rows.

    Parameters
    ----------
    nuisances : Nuisances
        The rows, whose outcome is still the time.
    event : EventOutcome
    covariates : tuple of str
    cells : bool
        Whether Kaplan-Meier curves are wanted, if the covariates are discrete.

    Attributes
    ----------
    groups : list of masks
        The rows at each level of the treatment, which are fitted apart; or else all the rows.
    on_cells : bool
    outcome : array
        :meth:`transformed` for the study's own outcome, under independent censoring.
    """

    def __init__(
        self, nuisances: Nuisances, event: EventOutcome, covariates: Names, *, cells: bool
    ) -> None:
        self.nuisances = nuisances
        self.event = event
        self.table = table = nuisances.table
        self.time = table[event.time].numbers()
        self.exit = exits(table, event)
        comparison = nuisances.comparison
        self.by: Names = () if comparison is None else (comparison.treatment,)
        doses = () if self.by else nuisances.problem.estimand.treatments
        self.variables = (*doses, *covariates)
        self.level = table.strata(self.by)[0]
        self.groups = [self.level == each for each in range(self.level.max() + 1)]

        self._require_follow_up(self.by, 0)
        for name in self.variables:
            if table[name].discrete:
                self._require_follow_up((*self.by, name), _LARGE_GROUP)
        strata = strata_of(table, self.variables) if cells or not self.variables else None
        if strata is not None:
            self._require_follow_up((*self.by, *self.variables), _LARGE_GROUP)
        self.on_cells = strata is not None and not self._ends_early((*self.by, *self.variables), 0)
        #: Each row's covariate profile, of which every group's model knows the hazards.
        self.profile = strata if self.on_cells and strata is not None else np.arange(len(table))
        most_times = max(_MOST_HAZARDS // (self.profile.max() + 1), _FEWEST_TIMES)
        worth = _risk if isinstance(event, Risk) else _restricted
        try:
            self.models = self._models(most_times)
            self.outcome = self.transformed(self.models, partial(worth, event.horizon))
        except ArithmeticError:
            raise InputError(
                "The corrected rows leave fewer than no one at risk before the horizon: too few "
                "were followed that long for these rates. Choose an earlier horizon."
            ) from None

    def _ends_early(self, names: Names, fewest: int) -> tuple[float, int] | None:
        """Return the last time and a row of some group whose curve stops short of the horizon."""
        groups, first = self.table.strata(names)
        last = last_censored(self.time, self.exit == CENSORED, groups)
        sampling = self.table.sampling
        large = sampling.exact | (np.bincount(groups, sampling.row_units) >= fewest)
        worst = int(np.where(large, last, np.inf).argmin())
        short = large[worst] and last[worst] < self.event.horizon
        return (float(last[worst]), int(first[worst])) if short else None

    def _require_follow_up(self, names: Names, fewest: int) -> None:
        if (early := self._ends_early(names, fewest)) is not None:
            where = f" where {self.table.describe(names, early[1])}" if names else ""
            raise past_follow_up(self.event, early[0], where)

    @cached_property
    def _columns(self) -> Floats:
        """The Cox models' regressors, standardised, with any curves that the data call for."""
        nuisances = self.nuisances
        early = self.time < self.event.horizon
        lost = early & (self.exit == CENSORED)
        failed = early & (self.exit == EVENT)
        targets = [(failed * 1.0, ~lost, True), (lost * 1.0, lost | ~early, True)]
        varying = [each for each in targets if each[1].any() and np.ptp(each[0][each[1]])]
        design = nuisances.equation(self.variables).design
        matrix = design.joined(nuisances.with_curves(self.variables, varying)).matrix
        centred = matrix - self.table.sampling.mean(matrix)
        deviations = np.sqrt(self.table.sampling.mean(centred**2))
        return centred[:, deviations > 0] / deviations[deviations > 0]

    def _scores(self, rows: Mask) -> dict[int, Floats]:
        """Fit one group's Cox models, and return every row's risk score in each."""
        sampling = self.table.sampling
        mass = sampling.mass[rows] / sampling.mass[rows].sum()
        mass *= min(sampling.effective_units(rows), 1e12)
        time = self.time[rows]
        exit = self.exit[rows]
        # Late in follow-up, the few pieces of units still at risk may add up to less than nothing.
        end = self.event.horizon if mass.min() < 0 else np.inf
        whole = FollowUp.of(time, exit, mass, end, len(time))
        columns = self._columns
        # A ridge that expects the log hazard ratios to have a variance of about 2 in all.
        penalty = columns.shape[1] / 2 if self.nuisances.problem.terms is None else 0.0
        scores = {}
        for way in {EVENT, CENSORED, *exit[exit == COMPETING][:1].tolist()}:
            fails = (whole.exit == way) & ((way != CENSORED) | (time < self.event.horizon))
            coefficients = cox(columns[rows], whole.at_risk_until(way), fails, mass, penalty)
            scores[way] = risk_scores(columns, coefficients)
        return scores

    @cached_property
    def _all_scores(self) -> list[dict[int, Floats]]:
        return [self._scores(rows) for rows in self.groups]

    def _models(self, most_times: int) -> list[HazardModel]:
        models: list[HazardModel] = []
        for place, rows in enumerate(self.groups):
            mass = self.table.sampling.mass[rows]
            horizon = self.event.horizon
            follow_up = FollowUp.of(self.time[rows], self.exit[rows], mass, horizon, most_times)
            profiles = self.profile[rows]
            if self.on_cells:
                models.append(censoring.KaplanMeier(follow_up, profiles, self.profile.max() + 1))
            else:
                scores = self._all_scores[place]
                models.append(
                    censoring.ProportionalHazards(follow_up, profiles, scores, _LEAST_UNCENSORED)
                )
        return models

    @cached_property
    def quick_models(self) -> list[HazardModel]:
        """The same fits on fewer times, for what must be worked out at each point of a sweep."""
        return self.models if self.on_cells else self._models(_FEWEST_TIMES)

    def transformed(
        self, models: Sequence[HazardModel], payoff: censoring.Valuation, limit: float = 1.0
    ) -> Floats:
        """Return a line of pseudo-outcomes, and then a line of fitted means for each group."""
        lines = np.empty((1 + len(models), len(self.table)))
        for line, rows, model in zip(lines[1:], self.groups, models, strict=True):
            lines[0, rows], fitted = censoring.transform(model, payoff, limit)
            line[:] = fitted[self.profile]
        return lines

    def line_of(self, arm: int) -> int:
        """Return which line of :meth:`transformed` holds the means of one of the design's arms."""
        arms = self.nuisances.design.arms
        return 1 + int(self.level[arms[arm].rows.argmax()])

    @property
    def brings(self) -> tuple[Assumption, ...]:
        return () if self.on_cells else (EITHER_COX_MODEL,)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        lost = (self.time < self.event.horizon) & (self.exit == CENSORED)
        share = self.table.sampling.mean(lost)
        if self.on_cells:
            within = ", ".join((*self.by, *self.variables))
            fit = "Kaplan-Meier curves" + f" within each level of {within}" * bool(within)
        else:
            fit = f"Cox models in {', '.join(self.variables)}" + ", in each arm" * bool(self.by)
        chances = np.concatenate([model.uncensored()[model.profile] for model in self.models])
        notes = [
            f"{share:.1%} of units were censored before the horizon. That is undone by {fit}; the "
            f"least chance of escaping censoring is {chances.min():.2g}."
        ]
        if not self.on_cells and (floored := (chances < _LEAST_UNCENSORED * (1 + 1e-9)).sum()):
            notes.append(f"{floored:,} such chances were raised to {_LEAST_UNCENSORED:g}.")
        if any(model.follow_up.grouped for model in self.models):
            count = max(len(model.follow_up.times) for model in self.models)
            notes.append(f"The times before the horizon were grouped into {count:,} intervals.")
        return tuple(notes)


def _risk(horizon: float, times: Floats, hazards: censoring.Hazards) -> Payoff:
    return Payoff(1.0 * (times <= horizon), 0.0, 0.0)


def _restricted(horizon: float, times: Floats, hazards: censoring.Hazards) -> Payoff:
    return Payoff(times, 0.0, horizon)
