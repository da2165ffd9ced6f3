"""The marginal sensitivity model for a time to an event: of confounding, of censoring, or of both.

Each arm's mean is the study's own, moved as :mod:`assumptio.estimation.survival_tails` says. The
effect's lower end takes the treated arm's least mean and the control arm's greatest.

With two parameters, the second has a ladder of values too, and answers between its rungs are
interpolated. On cells the estimated set and its standard errors are exact at every point.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from assumptio.engines.weighting.ends import Ends
from assumptio.engines.weighting.ladder import Grid, LadderSurface
from assumptio.engines.weighting.sharp import SharpShifts
from assumptio.engines.weighting.unseen import Unseen, unseen_arms
from assumptio.errors import Refused
from assumptio.estimation.adjusted import FittedEstimator
from assumptio.estimation.arms import (
    EITHER_IS_RIGHT,
    AIPWContrast,
    ArmContrast,
    CellContrast,
    IPWContrast,
)
from assumptio.estimation.default import arms_compared, fit_estimator
from assumptio.estimation.odds_benchmarks import OddsBenchmarks, typed_odds_benchmark
from assumptio.estimation.omitted import unused_identification
from assumptio.estimation.ratios import log_ratio, require_events
from assumptio.estimation.risks import observed_risks
from assumptio.estimation.standardizers import AugmentedWeighting, CellMeans, Standardizer
from assumptio.estimation.survival import EventModels
from assumptio.estimation.survival_tails import SurvivalTails
from assumptio.inference.estimate import Estimate
from assumptio.language.claims import Claim
from assumptio.language.estimands import OddsRatio, RiskRatio
from assumptio.language.estimators.adjustment import Standardized
from assumptio.language.events import Risk
from assumptio.problem.problem import Problem
from assumptio.results.protocols import NO_BENCHMARKS
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Benchmark, Convention, StandardErrors, Surface, lacks
from assumptio_solvers.arrays import Floats

_FAR = 2.0**19
_OUTWARD = np.array([-1.0, 1.0])
_LEAST_MEAN = 1e-12  # of the outcome's range; a ratio needs the logarithm


class _KnownLosses(SharpShifts):
    """Shifts whose check losses, and their fitted means, come as ``start``."""

    def __init__(self, fitted: ArmContrast, part: Unseen, residuals: Floats) -> None:
        super().__init__(fitted.nuisances, part)
        self.residuals = residuals
        if isinstance(fitted, CellContrast):
            self.standardizer = CellMeans(fitted.design, part.rows, part.others, fitted.strata)
        else:
            self.standardizer = self._weighting()

    def losses(self, limit: float, start: Any) -> tuple[Floats, Floats, Any]:
        losses, means = start
        cells = isinstance(self.standardizer, CellMeans)
        return losses, self.standardizer.predict(losses) if cells else means, None


def _carried(standardizer: Standardizer, values: Floats, fitted: Floats) -> Estimate:
    """Return the population's mean of some values; only weighting can use the curves' own means."""
    own = fitted if isinstance(standardizer, AugmentedWeighting) else None
    return standardizer.mean(values, 1.0, own)


def _fit(simpler: Problem) -> FittedEstimator:
    if not simpler.estimand.treatments:
        return fit_estimator(simpler)
    if arms_compared(simpler, simpler.table()) is None:
        raise Refused("After censoring the MSM compares arms, and this treatment is a dose.")
    fitted = fit_estimator(simpler, None if simpler.covariates else Standardized(), ordered=True)
    if not isinstance(fitted, CellContrast | AIPWContrast | IPWContrast):
        raise Refused(
            f"The MSM weights by a propensity here, so it cannot start from {fitted.name}. Declare "
            "AIPW, IPW, or no estimator."
        )
    return fitted


class _MovedArms:
    """The estimand's ends, as logarithms for a ratio, at any ``Lambda`` and ``dropout``."""

    def __init__(self, simpler: Problem, models: EventModels, *, confounded: bool) -> None:
        self.estimand = simpler.estimand
        self.ratio = isinstance(self.estimand, RiskRatio | OddsRatio)
        self.fitted = fitted = _fit(simpler)
        self.tails = models.nuisances.once(("tails", models), lambda: SurvivalTails(models))
        self.top = 1.0 if isinstance(models.event, Risk) else models.event.horizon
        places = np.zeros(models.table.origin.max() + 1, dtype=np.int64)
        places[models.table.origin] = np.arange(len(models.table))
        #: Where each of the estimator's rows stands among those of the models.
        self.rows = places[fitted.table.origin]
        self.lines = [models.line_of(arm) for arm in range(len(fitted.design.arms))]
        self.shifts: list[_KnownLosses] = []
        if not isinstance(fitted, ArmContrast):
            self.means = [fitted.estimate]
            return
        self.means = fitted.skewed_means([1.0, 1.0])
        if self.ratio:
            risks = np.array([mean.value for mean in self.means])
            require_events(self.estimand, observed_risks(fitted), risks)
        for part in unseen_arms(fitted.nuisances, fitted.covariates) if confounded else ():
            residuals = (models.outcome[0] - models.outcome[self.lines[part.arm]])[self.rows]
            self.shifts.append(_KnownLosses(fitted, part, residuals))

    def _censored(self, arm: int, moves: Floats) -> Estimate:
        if not isinstance(self.fitted, ArmContrast):
            return Estimate.mean(self.fitted.design, moves[:, 0])
        standardizer = self.fitted.standardizers[arm]
        return Estimate.stack([_carried(standardizer, m[0], m[self.lines[arm]]) for m in moves])

    def _in_range(self, bounds: Estimate, start: float) -> Estimate:
        least = min(self.top * _LEAST_MEAN, start)
        greatest = max(self.top * (1 - _LEAST_MEAN), start)
        return replace(bounds, value=np.clip(bounds.value, least, greatest))

    def ends(self, limit: float, dropout: float) -> Ends:
        arms = [mean + np.zeros(2) for mean in self.means]
        if dropout > 1:
            moves = self.tails.by_censoring(dropout)[..., self.rows]
            arms = [each + self._censored(arm, moves) * _OUTWARD for arm, each in enumerate(arms)]
        for shifts in self.shifts if limit > 1 else ():
            arm = shifts.part.arm
            losses = self.tails.by_confounding(self.lines[arm], limit, dropout)[..., self.rows]
            arms[arm] = arms[arm] + shifts.at(limit, losses)[0]
        arms = [self._in_range(a, float(m.value)) for a, m in zip(arms, self.means, strict=True)]
        fitted = self.fitted
        if not isinstance(fitted, ArmContrast):
            return Ends(arms[0].with_dof(fitted.representer, 1).moments)
        if self.ratio:
            ends = log_ratio(self.estimand, arms[0][::-1], arms[1])
            return Ends(ends.with_dof(fitted.representer).moments)
        return Ends(fitted.finished(arms[1] - arms[0][::-1]).moments)


@dataclass(frozen=True, eq=False)
class _Along:
    """The envelope along ``Lambda`` at one ``dropout`` or, if that is None, along ``dropout``."""

    arms: _MovedArms
    dropout: float | None

    @property
    def baseline(self) -> Estimate:
        return self.arms.means[0]

    def at(self, limit: float, start: Any = None) -> Ends:
        if self.dropout is None:
            return self.arms.ends(1.0, limit)
        return self.arms.ends(limit, self.dropout)


class CensoredMSM(Surface):
    """The surface of ``problem``, which is ``simpler`` once censoring has been undone.

    ``simpler`` keeps the MSM of confounding, if there is one.
    """

    reaches_infinity = monotone = True

    def __init__(self, problem: Problem, simpler: Problem, models: EventModels) -> None:
        self.parameters = problem.parameters
        self.confounded = bool(simpler.relaxations)
        self.both = len(self.parameters) == 2
        # The ladders run along the first of these, and there is one for each rung of the second.
        inner = [each.name for each in simpler.parameters]
        self.columns = np.argsort([name not in inner for name in self.names])
        self.arms = arms = _MovedArms(simpler, models, confounded=self.confounded)
        fitted = arms.fitted
        self.exact = models.on_cells and not isinstance(fitted, AIPWContrast | IPWContrast)
        afresh = self.exact and not self.both
        self.grid = Grid("nothing" if afresh else "everything", self.exact, _FAR)
        self.monotone_confidence = not afresh
        self._rungs = self.grid.rungs()
        self._ladders: dict[int, LadderSurface] = {}
        self._ladder(0)

        modelled = self.confounded and not isinstance(fitted, CellContrast)
        notes = (*fitted.notes, *(note for each in arms.shifts for note in each.notes))
        self.basis = replace(
            fitted.basis,
            estimator=f"Sharp bounds from survival curves, around {fitted.name}",
            brings=(*fitted.brings, *(EITHER_IS_RIGHT,) * modelled),
            unused=unused_identification(simpler) if self.confounded else (),
            notes=tuple(dict.fromkeys(notes)),
        )
        self.odds: OddsBenchmarks | None = None
        self.shares_odds = False
        for relaxation in simpler.relaxations:
            levels = len(fitted.table[simpler.treatment].seen)
            events = [each.part.event for each in arms.shifts][-1 if levels == 2 else 0 :]
            quantile = relaxation.benchmark_quantile  # type: ignore[attr-defined]
            self.odds = OddsBenchmarks(fitted.nuisances, fitted.covariates, events, quantile)
            self.shares_odds = levels > 2

    def _ladder(self, rung: int) -> LadderSurface:
        if rung not in self._ladders:
            along: Any = _Along(self.arms, float(self._rungs[rung]) if self.confounded else None)
            self._ladders.setdefault(rung, LadderSurface(along, self.grid, ""))
        return self._ladders[rung]

    def _shown(self, lower: Floats, upper: Floats) -> Sets:
        """Leave the scale of logarithms, and cut back to the range that the effect can have."""
        if self.arms.ratio:
            with np.errstate(over="ignore"):
                return Sets(np.exp(lower), np.exp(upper))
        top = self.arms.top
        start = self._ladder(0).sets(np.ones((1, 1))).lower[0]
        limits = min(-top * (len(self.arms.means) - 1), start), max(top, start)
        return Sets(np.clip(lower, *limits), np.clip(upper, *limits))

    def _asked(self, ask: Callable[[Surface, Floats], Sets], points: Floats) -> Sets:
        limits = np.minimum(points[:, self.columns], _FAR)
        if not self.both:
            sets = ask(self._ladder(0), limits)
            return self._shown(sets.lower, sets.upper)
        rungs = self._rungs
        dropout = limits[:, 1]
        below = np.searchsorted(rungs, dropout, side="right") - 1
        above = below + (dropout > rungs[below])
        outward = np.full((above.max() + 1, len(points), 2), -np.inf)
        for rung, line in enumerate(outward):
            needed = above >= rung
            sets = ask(self._ladder(rung), limits[needed, :1])
            line[needed] = np.column_stack([-sets.lower, sets.upper])
        hull = np.maximum.accumulate(outward, axis=0)
        low, high = (hull[rung, np.arange(len(points))] for rung in (below, above))
        span = np.log(rungs[above] / rungs[below])
        share = np.log(dropout / rungs[below]) / np.where(span > 0, span, 1.0)
        ends = low + share[:, None] * (high - low)
        return self._shown(-ends[:, 0], ends[:, 1])

    def _ends(self, point: Floats) -> Ends:
        limits = np.minimum(point[self.columns], _FAR).tolist()
        if self.both:
            return self.arms.ends(*limits)
        return self._ladder(0).envelope.at(limits[0])

    def sets(self, points: Floats) -> Sets:
        if not (self.both and self.exact):
            return self._asked(lambda ladder, limits: ladder.sets(limits), points)
        lower, upper = np.array([self._ends(point).values for point in points]).T
        return self._shown(lower, upper)

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        if self.arms.fitted.table.sampling.exact:
            return self.sets(points)
        return self._asked(lambda ladder, limits: ladder.confidence(limits, level, sides), points)

    def standard_errors(self, point: Floats) -> StandardErrors | None:
        moments = self._ends(point).moments
        lower, upper = moments.each.se.tolist()
        return StandardErrors(lower, upper, moments.dof)

    def account(self, point: Floats) -> Account:
        if self.shares_odds and point[self.columns[0]] > 1:
            reason = "With a third level, one hidden variable may not attain both arms' bounds."
            return Account("conservative", reason)
        reason = (
            "Tilting each stratum's survival curve as far as the limits allow attains each end."
        )
        if not self.exact:
            reason += " The estimate needs the fitted curves to be right."
        if len(self.parameters) > self.confounded:
            reason += " Those censored have a density ratio within the limit to those who stay."
        return Account("sharp", reason)

    def convention(self) -> Convention | None:
        if self.both:
            return None
        meaning = f"the least {self.names[0]} at which the model overturns the claim"
        return Convention(f"{self.names[0]}*", {}, meaning)

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        if self.odds is None:
            lacks(NO_BENCHMARKS)
        return self.odds(covariates)

    def typed_benchmark(
        self, covariate: str, values: Mapping[str, float], claim: Claim
    ) -> Benchmark | None:
        return typed_odds_benchmark(covariate, values) if list(values) == ["Lambda"] else None
