"""The step that turns a censored time into an outcome that the solvers can take.

Under independent censoring, each row gets a pseudo-outcome whose mean, given the treatment and the
covariates, is that of the risk or the restricted mean. It keeps nothing else of the distribution.
So only methods that rest on those means may see it, and the MSM is worked out from the survival
curves instead (:mod:`assumptio.reductions.censored_msm`).

With no assumption, those censored may have had the event at once, or never.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from assumptio.data.columns import Column
from assumptio.data.derived import COX_MEANS, PseudoOutcome, PseudoRisk, WithColumns, spread
from assumptio.data.follow_up import exits
from assumptio.data.sources import Data
from assumptio.data.table import Table
from assumptio.errors import listing
from assumptio.estimation.comparison import comparison_of
from assumptio.estimation.default import arms_compared, default_estimator, fit_estimator
from assumptio.estimation.gaps import describe_gaps, gaps_of
from assumptio.estimation.point import PointSurface
from assumptio.estimation.store import nuisances_of
from assumptio.estimation.survival import EventModels
from assumptio.estimation.survival_tails import tails_of
from assumptio.language.assumptions.base import Assumption, Linear, Working
from assumptio.language.assumptions.censoring import IndependentCensoring
from assumptio.language.estimands import ATE, ATT, Mean, OddsRatio, RiskRatio
from assumptio.language.estimators.adjustment import Standardized
from assumptio.language.estimators.learned import AIPW, IPW
from assumptio.language.events import EventOutcome, Risk
from assumptio.language.relaxations.confounding import RiskRatioConfounder
from assumptio.language.relaxations.weighting import MSM, Trimming
from assumptio.problem.engine import Solve
from assumptio.problem.problem import Problem
from assumptio.reductions.base import Reduction
from assumptio.reductions.censored_msm import censored_msm
from assumptio.reductions.dropout import DropoutLadder
from assumptio.results.paired import PairedEnds
from assumptio.results.surface import Basis, Surface
from assumptio_solvers.arrays import Floats
from assumptio_solvers.censoring import CENSORED, EVENT

#: The relaxations of confounding that need only each arm's mean, given the covariates.
_ON_MEANS = (RiskRatioConfounder, Trimming)
_EXTRAPOLATES = Working("the Cox model of the event holds where an arm never occurs")
_WORST_CASE = (
    "Nothing is assumed of those censored before the horizon, who may have had the event at once "
    "or never. Assume IndependentCensoring() if they fare as those who stay."
)


def _solved(problem: Problem, solve: Solve) -> Surface:
    """Solve a problem whose outcome is complete. A plain mean needs no solver."""
    if not isinstance(problem.estimand, Mean) or problem.relaxations:
        return solve(problem)
    fitted = fit_estimator(problem)
    return PointSurface(problem, fitted.moments, fitted.basis)


def _with_cox_means(problem: Problem, basis: Basis) -> Basis:
    """Name the regression of the outcome, and say so if it is carried across a gap in overlap."""
    basis = replace(basis, estimator=f"{basis.estimator}, with the Cox models' means")
    nuisances = fit_estimator(problem).nuisances
    if not problem.covariates or not any(gaps := gaps_of(nuisances, problem.covariates)):
        return basis
    note = (
        f"{describe_gaps(nuisances, gaps)} The Cox model on the study's terms is extrapolated there, "
        "and the interval leaves out its error."
    )
    return replace(basis, brings=(*basis.brings, _EXTRAPOLATES), notes=(*basis.notes, note))


class Censoring(Reduction):
    """The step for an estimand whose outcome is a ``Risk`` or a ``RestrictedMean``."""

    name = "censoring"
    preserves = "mean"

    @classmethod
    def find(cls, problem: Problem) -> list[Reduction]:
        estimand = problem.estimand
        doubts = [
            each
            for each in problem.relaxations
            if IndependentCensoring() in each.weakens(estimand, problem.assumptions)
        ]
        if estimand.event is not None and not estimand.treatments:
            doubts = doubts or list(problem.relaxed(MSM))  # a mean has no confounding to doubt
        return [cls(problem, *doubts)] if doubts or estimand.event is not None else []

    @property
    def nodes(self) -> tuple[Assumption, ...]:
        return (IndependentCensoring(),)

    @property
    def event(self) -> EventOutcome:
        assert self.problem.estimand.event is not None
        return self.problem.estimand.event

    def _modelled(self, problem: Problem) -> bool:
        return bool(self.relaxations or problem.assumed(IndependentCensoring))

    def accepts(self, problem: Problem) -> bool | str:
        if problem.estimand.event is None:
            return "only a Risk or a RestrictedMean is censored; give one as the outcome"
        if not isinstance(problem.data, Data) or "sets" in problem.data.roles:
            return "it needs rows of data, with no matched sets"
        if not isinstance(problem.estimand, ATE | ATT | RiskRatio | OddsRatio | Mean):
            return "it serves an ATE, an ATT, a RiskRatio, an OddsRatio or a Mean"
        if isinstance(problem.estimand, OddsRatio) and not isinstance(self.event, Risk):
            return "an odds ratio needs a Risk"
        if (problem.table().sampling.mass < 0).any():
            return "rows corrected for misclassification have no survival curves"
        rest = problem.without(*self.relaxations).relaxations
        if stray := [each for each in rest if not isinstance(each, (MSM, *_ON_MEANS))]:
            return (
                f"it restores the outcome's mean alone, and {listing(stray)} needs more. Use MSM(), "
                "RiskRatioConfounder(), Confounder() or Bias"
            )
        if self.relaxations and problem.relaxed(Trimming):
            return "trimming changes the population; take the rows kept as a subgroup, with given="
        if any(each.method not in (None, "dvds") for each in problem.relaxed(MSM)):
            return "the MSM is worked out from the survival curves; drop its method="
        if problem.graph.tagged("selected") or problem.adjustment.objection:
            return problem.adjustment.objection or "the sample is selected on a node"
        if not (rest or problem.adjustment.identifies):
            return (
                "no adjustment set exists, and after censoring an effect is found by adjustment "
                "alone; relax the confounding, as with MSM()"
            )
        if problem.estimator is not None and not problem.estimator.adjusts:
            return f"it is followed by adjustment for covariates, not by {problem.estimator!r}"
        by_arms = isinstance(problem.estimator, Standardized | AIPW | IPW | None)
        by_arms = by_arms and not (problem.assumed(Linear) and problem.covariates)
        if problem.estimand.treatments:
            by_arms = by_arms and arms_compared(problem, problem.table()) is not None
        if not by_arms and (self.relaxations or not problem.assumed(IndependentCensoring)):
            return (
                "bounds for those censored compare arms by their means; a dose or a regression "
                "needs IndependentCensoring(), not relaxed"
            )
        return True

    def _with_outcome(self, problem: Problem, data: Data) -> Problem:
        """Return the problem of an ordinary outcome, less restrictions that it might not meet."""
        kept = [each for each in problem.assumptions if each.about_estimation]
        return replace(
            problem.without(*self.relaxations),
            estimand=problem.estimand.uncensored,
            data=data,
            assumptions=tuple(each for each in kept if each != IndependentCensoring()),
        )

    def _column(self, problem: Problem, table: Table, values: Floats) -> Floats:
        """Spread values over the source's rows. One with no time or status stays missing."""
        assert isinstance(problem.data, Data)
        event = self.event
        source = problem.data.frame([event.time, event.status])
        gaps = source[[event.time, event.status]].isna().any(axis=1).to_numpy()
        return spread(values, table, np.where(gaps, np.nan, 0.0))

    def models(self, problem: Problem) -> EventModels:
        """Return the study's models of the event and of censoring, fitting them if need be."""
        table = problem.table()
        nuisances = nuisances_of(problem, table, arms_compared(problem, table), AIPW(folds=1))
        cells = problem.terms is None
        fit = partial(EventModels, nuisances, self.event, problem.covariates, cells=cells)
        return nuisances.once(("event models", problem.covariates), fit)

    def _pseudo_data(self, problem: Problem, models: EventModels, lines: Floats) -> Data:
        assert isinstance(problem.data, Data)
        time = self.event.time
        kind = PseudoRisk if isinstance(self.event, Risk) else PseudoOutcome
        whole = partial(self._column, problem, models.table)
        columns: dict[str, Column] = {time: kind(time, whole(lines[0]))}
        for arm, name in zip(range(len(models.nuisances.design.arms)), COX_MEANS, strict=False):
            columns[name] = Column(name, whole(lines[models.line_of(arm)]))
        return WithColumns(problem.data, columns)

    def apply(self, problem: Problem, values: Mapping[str, float]) -> Problem:
        models = self.models(problem)
        key = ("pseudo-outcomes", problem.covariates)
        build = partial(self._pseudo_data, problem, models, models.outcome)
        return self._on_pseudo_outcomes(problem, models.nuisances.once(key, build))

    def _on_pseudo_outcomes(self, problem: Problem, data: Data) -> Problem:
        simpler = self._with_outcome(problem, data)
        estimator = default_estimator(problem, problem.table())
        if problem.terms is None or not self.models(problem).by:
            return simpler
        if isinstance(estimator, AIPW) and estimator.outcome is None:
            # Under the study's terms, the Cox model is its regression of the outcome.
            return replace(simpler, estimator=replace(estimator, outcome=COX_MEANS))
        return simpler

    def _at_dropout(self, problem: Problem, solve: Solve, dropout: float) -> Surface:
        """Solve once with the arms' means moved together by censoring, and once with them apart."""
        if dropout == 1:
            return solve(self.apply(problem, {}))
        models = self.models(problem)
        falls, rises = tails_of(models).by_censoring(dropout)
        control = np.zeros(models.outcome.shape, dtype=bool)
        control[0] = models.nuisances.design.arms[0].rows
        control[models.line_of(0)] = True
        ends = []
        for raised in (control, ~control):
            lines = models.outcome + np.where(raised, rises, -falls)
            data = self._pseudo_data(problem, models, lines)
            ends.append(solve(self._on_pseudo_outcomes(problem.without_fits(), data)))
        return PairedEnds(*ends)

    def _extreme(self, problem: Problem, side: int) -> Problem:
        """Return the problem in which each censored row moves the effect furthest to one side."""
        assert isinstance(problem.data, Data)
        table = problem.table()
        event = self.event
        time, exit = table[event.time].numbers(), exits(table, event)
        high = np.full(len(table), side > 0)
        if (comparison := comparison_of(problem.estimand)) is not None:
            high ^= comparison.arms(table)[0].rows
        lost = (exit == CENSORED) & (time < event.horizon)
        if isinstance(event, Risk):
            outcome = 1.0 * np.where(lost, high, (exit == EVENT) & (time <= event.horizon))
        else:
            outcome = np.where(lost & high, event.horizon, np.minimum(time, event.horizon))
        column = Column(event.time, self._column(problem, table, outcome))
        return self._with_outcome(problem, WithColumns(problem.data, {event.time: column}))

    def compile(self, problem: Problem, solve: Solve) -> Surface:
        table = problem.table()
        time = table[self.event.time].numbers()
        censored = ((exits(table, self.event) == CENSORED) & (time < self.event.horizon)).any()
        surface: Surface
        notes: tuple[str, ...]
        brings: tuple[Assumption, ...] = ()
        if not censored and not self.relaxations:
            surface = _solved(self._extreme(problem, 1), solve)
            notes = ("No one was censored before the horizon.",)
        elif not self._modelled(problem):
            lower, upper = (_solved(self._extreme(problem, side), solve) for side in (-1, 1))
            surface = PairedEnds(lower, upper)
            notes = (_WORST_CASE,)
        else:
            surface = self._under_model(problem, solve)
            notes = self.models(problem).notes
            brings = self.models(problem).brings
        basis = surface.basis
        surface.basis = replace(
            basis,
            uses=(*basis.uses, IndependentCensoring()),
            brings=(*basis.brings, *brings),
            notes=(*notes, *basis.notes),
            label=basis.label.replace(problem.estimand.uncensored.label, problem.estimand.label),
        )
        return surface

    def _under_model(self, problem: Problem, solve: Solve) -> Surface:
        simpler = self.apply(problem, {})
        surface: Surface
        if problem.relaxed(MSM) and len(problem.relaxed(MSM)) == len(problem.relaxations):
            surface = censored_msm(problem, simpler, self.models(problem))
        elif self.relaxations:
            surface = DropoutLadder(problem.parameters, partial(self._at_dropout, problem, solve))
        else:
            surface = _solved(simpler, solve)
        if simpler.estimator is not None and simpler.estimator.columns[:2] == COX_MEANS:
            surface.basis = _with_cox_means(simpler, surface.basis)
        return surface
