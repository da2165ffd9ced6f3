"""The marginal sensitivity model for a time to an event: of confounding, of censoring, or of both.

Each arm's mean is the study's own, moved as :mod:`assumptio.estimation.survival_tails` says. The
effect's lower end takes the treated arm's least mean and the control arm's greatest.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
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
from assumptio.estimation.survival_tails import tails_of
from assumptio.inference.estimate import Estimate
from assumptio.language.claims import Claim
from assumptio.language.estimands import OddsRatio, RiskRatio
from assumptio.language.estimators.adjustment import Standardized
from assumptio.language.events import Risk
from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.weighting import MSM
from assumptio.problem.problem import Problem
from assumptio.reductions.dropout import FARTHEST, LIMITED_LEAVERS, DropoutLadder
from assumptio.results.protocols import NO_BENCHMARKS
from assumptio.results.sets import Sets
from assumptio.results.surface import (
    Account,
    Basis,
    Benchmark,
    Convention,
    StandardErrors,
    Surface,
    lacks,
)
from assumptio_solvers.arrays import Floats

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
    fitted_means = fitted if isinstance(standardizer, AugmentedWeighting) else None
    return standardizer.mean(values, 1.0, fitted_means)


def _fit(simpler: Problem) -> FittedEstimator:
    if not simpler.estimand.treatments:
        return fit_estimator(simpler)
    if arms_compared(simpler, simpler.table()) is None:
        raise Refused("After censoring this model compares arms, and this treatment is a dose.")
    fitted = fit_estimator(simpler, None if simpler.covariates else Standardized(), ordered=True)
    if not isinstance(fitted, CellContrast | AIPWContrast | IPWContrast):
        raise Refused(
            f"The marginal sensitivity model weights by a propensity here, so it cannot start from "
            f"{fitted.name}. Declare AIPW, IPW, or no estimator."
        )
    return fitted


class _MovedArms:
    """The estimand's ends, as logarithms for a ratio, at any ``Lambda`` and ``dropout``."""

    def __init__(self, simpler: Problem, models: EventModels) -> None:
        self.problem = simpler
        self.estimand = simpler.estimand
        self.ratio = isinstance(self.estimand, RiskRatio | OddsRatio)
        self.fitted = fitted = _fit(simpler)
        self.tails = tails_of(models)
        #: Whether the estimates are cells' own, and so nested as they stand.
        self.on_cells = models.on_cells and not isinstance(fitted, AIPWContrast | IPWContrast)
        self.top = 1.0 if isinstance(models.event, Risk) else models.event.horizon
        places = np.zeros(models.table.origin.max() + 1, dtype=np.int64)
        places[models.table.origin] = np.arange(len(models.table))
        #: Where each of the estimator's rows stands among those of the models.
        self.rows = places[fitted.table.origin]
        self.lines = [models.line_of(arm) for arm in range(len(fitted.design.arms))]
        self.shifts: list[_KnownLosses] = []
        self.fitted_means: dict[int, Floats] = {}
        if not isinstance(fitted, ArmContrast):
            self.means = [fitted.estimate]
            return
        self.means = fitted.skewed_means([1.0, 1.0])
        if self.ratio:
            risks = np.array([mean.value for mean in self.means])
            require_events(self.estimand, observed_risks(fitted), risks)
        for part in unseen_arms(fitted.nuisances, fitted.covariates) if simpler.relaxations else ():
            means = models.outcome[self.lines[part.arm]].copy()
            if self.tails.is_risk and not isinstance(fitted, CellContrast):
                # Where a risk's bound bends, means fitted in sample would make the set too narrow.
                means[self.rows] = np.clip(part.mean(), 0, 1)
            self.fitted_means[part.arm] = means
            self.shifts.append(_KnownLosses(fitted, part, (models.outcome[0] - means)[self.rows]))

    @property
    def basis(self) -> Basis:
        fitted = self.fitted
        modelled = bool(self.shifts) and not isinstance(fitted, CellContrast)
        notes = (*fitted.notes, *(note for each in self.shifts for note in each.notes))
        return replace(
            fitted.basis,
            estimator=f"Sharp bounds from survival curves, around {fitted.name}",
            brings=(*fitted.brings, *(EITHER_IS_RIGHT,) * modelled),
            unused=unused_identification(self.problem) if self.shifts else (),
            notes=tuple(dict.fromkeys(notes)),
        )

    def shown(self, ends: Sets) -> Sets:
        """Leave the scale of logarithms, or cut back to the range that the effect can have."""
        if self.ratio:
            with np.errstate(over="ignore"):
                return Sets(np.exp(ends.lower), np.exp(ends.upper))
        start = float(self.fitted.estimate.value)
        limits = min(-self.top * (len(self.means) - 1), start), max(self.top, start)
        return Sets(np.clip(ends.lower, *limits), np.clip(ends.upper, *limits))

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
            means = self.fitted_means[arm]
            losses = self.tails.by_confounding(self.lines[arm], means, limit, dropout)[
                ..., self.rows
            ]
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
    """The surface along one ``parameter``: that of confounding at a fixed ``dropout``, or dropout.

    If ``interpolated``, its answers come from a ladder of values even on cells.
    """

    reaches_infinity = monotone = True

    def __init__(
        self, arms: _MovedArms, parameter: Parameter, interpolated: bool, dropout: float | None
    ) -> None:
        self.arms = arms
        self.parameters = (parameter,)
        self.basis = arms.basis
        self.monotone_confidence = interpolated or not arms.on_cells
        grid = Grid("everything" if self.monotone_confidence else "nothing", reach=FARTHEST)
        along: Any = _Along(arms, dropout)
        self._ladder = LadderSurface(along, grid, "")

    def sets(self, points: Floats) -> Sets:
        return self.arms.shown(self._ladder.sets(np.minimum(points, FARTHEST)))

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        return self.arms.shown(self._ladder.confidence(np.minimum(points, FARTHEST), level, sides))

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        limits = np.minimum(points, FARTHEST)
        return self.arms.shown(self._ladder.parameter_confidence(limits, level))

    def standard_errors(self, point: Floats) -> StandardErrors | None:
        moments = self._ladder.envelope.at(min(float(point[0]), FARTHEST)).moments
        lower, upper = moments.each.se.tolist()
        return StandardErrors(lower, upper, moments.dof)

    @property
    def _levels(self) -> int:
        return len(self.arms.fitted.table[self.arms.problem.treatment].seen)

    def account(self, point: Floats) -> Account:
        if self.arms.shifts and point[0] > 1 and self._levels > 2:
            reason = "With a third level, one hidden variable may not attain both arms' bounds."
            return Account("conservative", reason)
        reasons = ["Tilting each stratum's survival curve as far as is allowed attains each end."]
        if not self.arms.on_cells:
            reasons.append("The estimate needs the fitted curves to be right.")
        if not self.arms.shifts:
            reasons.append(LIMITED_LEAVERS)
        return Account("sharp", " ".join(reasons))

    def convention(self) -> Convention:
        (name,) = self.names
        return Convention(f"{name}*", {name: 1.0}, f"the least {name} that overturns the claim")

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        arms = self.arms
        if not arms.shifts:
            lacks(NO_BENCHMARKS)
        events = [each.part.event for each in arms.shifts][-1 if self._levels == 2 else 0 :]
        quantile = arms.problem.relaxed(MSM)[0].benchmark_quantile
        fitted = arms.fitted
        odds = OddsBenchmarks(fitted.nuisances, fitted.covariates, events, quantile, self.names[0])
        return odds(covariates)

    def typed_benchmark(
        self, covariate: str, values: Mapping[str, float], claim: Claim
    ) -> Benchmark | None:
        if list(values) != self.names:
            return None
        return typed_odds_benchmark(covariate, values, self.names[0])


class _BothOnCells(DropoutLadder):
    """On cells, the estimated set is exact at every point; only its limits are interpolated."""

    inner: CensoredMSM

    def sets(self, points: Floats) -> Sets:
        arms = self.inner.arms
        limits = np.minimum(points[:, [1 - self.column, self.column]], FARTHEST).tolist()
        return arms.shown(Sets(*np.array([arms.ends(*each).values for each in limits]).T))

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        exact = self.inner.arms.fitted.table.sampling.exact
        return self.sets(points) if exact else super().confidence(points, level, sides)


def censored_msm(problem: Problem, simpler: Problem, models: EventModels) -> Surface:
    """Return the surface of ``problem``, which is ``simpler`` once censoring has been undone.

    ``simpler`` keeps the MSM of confounding, if there is one.
    """
    arms = _MovedArms(simpler, models)
    if len(problem.parameters) == 1:
        return CensoredMSM(arms, problem.parameters[0], False, 1.0 if arms.shifts else None)
    at = partial(CensoredMSM, arms, simpler.parameters[0], True)
    return (_BothOnCells if arms.on_cells else DropoutLadder)(problem.parameters, at)
