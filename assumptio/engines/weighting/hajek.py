"""The conservative bounds of Zhao, Small and Bhattacharya (2019), with two kinds of interval."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from assumptio.engines.weighting.bootstrap import Bootstrap
from assumptio.engines.weighting.ends import SIDES, ArmBounds, ArmEnds, Total
from assumptio.engines.weighting.nuisance import Nuisance, PropensityError
from assumptio.engines.weighting.sample import Arm
from assumptio.engines.weighting.surface import LambdaSurface
from assumptio.errors import Refused
from assumptio.language.declaration import check_choice
from assumptio.results.normal import NormalSurface
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Surface
from assumptio_solvers.arrays import Floats
from assumptio_solvers.envelopes import LARGEST
from assumptio_solvers.hajek import Extremes
from assumptio_solvers.quantiles import Span

DRAWS = 1_000
#: With more rows the draws are too large to keep, and the influence function agrees with them.
MAX_BOOTSTRAP_ROWS = 10_000
_REASON = (
    "The weights may vary freely within their limits, ignoring that they must average 1 at each "
    "value of the covariates, so the set is valid but too wide. It needs a correct propensity."
)


class HajekArm(ArmBounds):
    """One arm's weighted mean of outcomes or, if ``augmented``, of a regression's residuals."""

    def __init__(self, nuisance: Nuisance, arm: Arm, augmented: bool) -> None:
        sample, self.nuisance, self.arm = nuisance.sample, nuisance, arm
        self.rows, self.target = np.flatnonzero(arm.rows), sample.target(arm)
        self.odds, self.own = nuisance.odds(arm)[self.rows], float(arm.everyone)
        self.mean = nuisance.mean(arm) if augmented else np.zeros(len(sample.y))
        self.residuals, self.share = (sample.y - self.mean)[self.rows], sample.sampling.share
        self.level, self.augmented = float(self.share @ (self.target * self.mean)), augmented
        self.within = within = self.share[self.rows]
        self.extremes = Extremes.of(
            self.residuals[None], (within * self.odds)[None], self.own * within[None]
        )
        #: The basis of the outcome's regression at every row, if least squares made it.
        self.basis: Floats | None = None
        if augmented and nuisance.estimator.outcome is None:
            design = sample.design.matrix
            self.basis = Span.of(design[self.rows], within / within.sum())(design)

    def values(self, limits: Floats) -> Floats:
        return self.level + self.extremes(limits)[:, 0]

    @cached_property
    def _refit(self) -> PropensityError | None:
        return self.nuisance.propensity_influence(self.arm)

    def at(self, limit: float, start: Any) -> ArmEnds:
        values, within = self.values(np.array([limit]))[:, 0], self.within
        influence = np.zeros((2, len(self.share)))
        for row, side, value in zip(influence, SIDES, values, strict=True):
            excess = self.residuals - (value - self.level)
            outward = side * excess
            # At a huge limit the end is an outcome itself, which rounding must not leave out.
            scaled = self.odds * np.where(outward >= min(0.0, outward.max()), limit, 1 / limit)
            weights = self.own + scaled
            mass = within @ weights
            excess /= mass
            terms = weights * excess
            if self.basis is not None:
                known = self.basis[:, self.rows]
                gap = self.basis @ (self.share * self.target) - known @ (within * weights) / mass
                terms += gap @ known * self.residuals / within.sum()
            row[self.rows] = terms
            if self._refit is not None:
                row += self._refit(scaled * excess)
        if self.augmented:
            influence += self.target * (self.mean - self.level)
        return ArmEnds(values, influence)


class HajekSurface(LambdaSurface, NormalSurface):
    """Hajek bounds, whose intervals come from the ``"bootstrap"`` or the ``"influence"`` function."""

    monotone = True

    def __init__(
        self, nuisance: Nuisance, augmented: bool, draws: int | None, possible: Floats
    ) -> None:
        sample, self.possible = nuisance.sample, possible
        self.arms = [HajekArm(nuisance, arm, augmented) for arm in sample.arms]
        self.total, self.exact = Total.of(sample, self.arms), sample.sampling.exact
        self.dof = np.inf if sample.sampling.cluster is None else sample.sampling.dof(1)
        self.bootstrap = Bootstrap(nuisance, self.arms, draws or DRAWS)
        self.resamples = not self.exact and (bool(draws) or len(sample.y) <= MAX_BOOTSTRAP_ROWS)
        self.monotone_confidence = self.resamples or self.exact
        if not (nuisance.estimator.propensity is None or self.exact):
            nuisance.notes.append("Intervals treat the propensities as known.")
        if self.resamples:
            nuisance.notes += self.bootstrap.warnings()

    @property
    def intervals(self) -> str:
        """Say how the intervals are made."""
        if self.resamples:
            return f"percentile bootstrap of {self.bootstrap.draws:,} draws"
        return "influence-function intervals"

    def using(self, method: str) -> Surface:
        check_choice("The kind of interval", method, ("bootstrap", "influence"))
        twin = copy.copy(self)
        twin.resamples = method == "bootstrap" and not self.exact
        twin.monotone_confidence = twin.resamples or self.exact
        estimator = self.basis.estimator.replace(self.intervals, twin.intervals)
        twin.basis = replace(self.basis, estimator=estimator)
        return twin

    def sets(self, points: Floats) -> Sets:
        ends = np.full((2, len(points)), self.total.seen[0])
        for each in self.arms:
            ends += each.arm.sign * each.values(points[:, 0])[:: each.arm.sign]
        return self._possible(Sets(ends[0], ends[1]))

    def _possible(self, sets: Sets) -> Sets:
        """Cut back to the estimand's range, which residuals and normal limits can overrun."""
        return Sets(np.clip(sets.lower, *self.possible), np.clip(sets.upper, *self.possible))

    def estimates(self, points: Floats) -> tuple[Sets, Floats, Floats]:
        limits = np.minimum(points[:, 0], LARGEST).tolist()
        errors = np.array([self.total.at(limit).errors for limit in limits])
        if not np.isfinite(errors).all():
            raise Refused("There are too few rows to judge sampling error; use more data.")
        return self.sets(points), errors[:, 0], errors[:, 1]

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        if not self.resamples:
            return self._possible(super().confidence(points, level, sides))
        return self._possible(self.bootstrap.limits(points[:, 0], (1 - level) / sides))

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        if not self.resamples:
            return self._possible(super().parameter_confidence(points, level))
        return self.confidence(points, level, 2)

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        if not self.resamples:
            return super().tails(points, value)
        return self.bootstrap.tails(points[:, 0], value)

    def account(self, point: Floats) -> Account:
        if point[0] == 1:
            return Account("sharp", "With no hidden variable it is a point, given the propensity.")
        if point[0] > 1e6:
            return Account("conservative", f"{_REASON} It never leaves the range of the sample.")
        return Account("conservative", _REASON)
