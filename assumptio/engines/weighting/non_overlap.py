"""Bounds on an average effect that rely on each arm only where that arm is common enough.

Let p be an arm's propensity, m its regression, and s = 1 where p passes the threshold, else 0. If
the outcome lies in [lo, hi], the arm's mean lies between E[s m + (1 - s) lo] and the same with hi.
The effect lies between the differences of opposite ends. No weight passes 1 / threshold.

The bounds hold for any s, so an error in p moves them without making them invalid. If s rises
smoothly in p, they are made insensitive to that error by adding (m - lo) s'(p) (A - p), or the same
with hi, where A marks the arm's own rows.

Source: Susmann, McClean and Diaz (2025), arXiv:2509.20206.
"""

from dataclasses import replace

import numpy as np

from assumptio.engines.weighting.overlap import TwoArms
from assumptio.errors import Refused
from assumptio.estimation.arms import ArmContrast
from assumptio.estimation.default import fit_estimator
from assumptio.estimation.gaps import gaps_of
from assumptio.inference.design import Arm, SamplingDesign
from assumptio.inference.estimate import Estimate, JointMoments
from assumptio.inference.intervals import Uncertainty
from assumptio.inference.surface import NormalSurface
from assumptio.language.assumptions.base import Support
from assumptio.language.relaxations.overlap import NonOverlap
from assumptio.problem.problem import Problem
from assumptio.results.sets import Sets
from assumptio.results.surface import Account
from assumptio_solvers.arrays import Floats

_REMEMBERED = 2_000  # thresholds


def _ramp(excess: Floats, width: float) -> tuple[Floats, Floats]:
    """Return s and its slope, from the propensity's excess over the threshold."""
    if not width:
        return (excess > 0) * 1.0, np.zeros(len(excess))
    along = np.clip(excess / width, 0, 1)
    room = np.maximum(1 - along**2, 1e-3)  # the exponential below is 0 from there on
    rest = np.exp(1 - 1 / room)
    return 1 - rest, rest * 2 * along / room**2 / width


class NonOverlapSurface(NormalSurface):
    """The bounds at each threshold. Estimated ones need not be nested."""

    extent = 0.25

    def __init__(self, problem: Problem) -> None:
        (relaxation,) = problem.relaxed(NonOverlap)
        self.parameters = relaxation.parameters
        self.smoothness = relaxation.smoothness
        lo, hi = problem.outcome_range(binary=problem.table()[problem.outcome].binary)
        if np.isinf([lo, hi]).any():
            raise Refused(
                f"Without overlap only the range of {problem.outcome!r} bounds the effect. Declare "
                "both of its ends with Support(lo, hi), or change the population with trimming()."
            )
        self.range = lo, hi

        arms = TwoArms.of(problem, None)
        fitted = fit_estimator(problem, arms.estimator, checked=False)
        assert isinstance(fitted, ArmContrast)
        self.fitted = fitted
        self.propensities = np.array([1 - arms.propensity, arms.propensity])
        # Where an arm never occurs, no fitted propensity makes it known.
        if arms.covariates and not isinstance(arms.nuisances.learners.propensity, tuple):
            gaps = gaps_of(arms.nuisances, arms.covariates)
            for propensity, gap in zip(self.propensities, gaps, strict=True):
                if gap is not None:
                    propensity[gap.rows] = 0.0
        self.regressions = [each.predict(fitted.nuisances.outcome) for each in fitted.standardizers]
        self.basis = replace(
            fitted.basis,
            estimator=f"{fitted.name}, with worst cases where an arm is rare",
            uses=(*fitted.basis.uses, *problem.assumed(Support)),
        )
        self._remembered: dict[float, JointMoments] = {}

    def _ramps(self, threshold: float) -> list[tuple[Floats, Floats]]:
        width = min(self.smoothness, threshold)
        ramps = [_ramp(each - threshold, width) for each in self.propensities]
        design = self.fitted.design
        for (kept, slope), arm in zip(ramps, design.arms, strict=True):
            # An arm left with one unit, or one cluster, shows nothing of its spread.
            rows = arm.rows & (kept > 0)
            few = SamplingDesign(design.sampling, design.errors, (Arm(rows),)).obstacle
            if not rows.any() or (few and not design.obstacle):
                kept[:] = slope[:] = 0
        return ramps

    def _estimate(self, threshold: float) -> JointMoments:
        fitted = self.fitted
        design = fitted.design
        outcome = fitted.nuisances.outcome
        variance_slopes = fitted.variance_slopes(outcome)
        arm_ends = []
        representer = np.zeros(len(outcome))
        for arm, (kept, slope) in enumerate(self._ramps(threshold)):
            share = Estimate.mean(design, kept)
            known = 0 * share
            if kept.any():
                standardizer = fitted.standardizers[arm]
                weights = standardizer.weights(kept)
                mean = standardizer.mean(outcome, kept, self.regressions[arm])
                known = share * mean.with_skew(weights / share.value, variance_slopes)
                representer += fitted.signs[arm] * weights
            surprise = slope * (design.arms[arm].rows - self.propensities[arm])
            corrections = Estimate.mean(
                design, (self.regressions[arm] - np.array(self.range)[:, None]) * surprise
            )
            arm_ends.append(known + (1 - share) * np.array(self.range) + corrections)
        control, treated = arm_ends
        return fitted.finished(treated - control[::-1], representer).moments

    def _moments(self, threshold: float) -> JointMoments:
        if (moments := self._remembered.get(threshold)) is None:
            moments = self._estimate(threshold)
            if len(self._remembered) < _REMEMBERED:
                self._remembered[threshold] = moments
        return moments

    def sets(self, points: Floats) -> Sets:
        ends = np.reshape([self._moments(each).values for each in points[:, 0]], (-1, 2))
        # A smooth correction is noise of mean 0, and can carry one end past the other.
        return Sets(ends.min(axis=1), ends.max(axis=1))

    def estimates(self, points: Floats) -> tuple[Sets, Uncertainty, Uncertainty]:
        errors = Uncertainty.stack([self._moments(each).each for each in points[:, 0]])
        return self.sets(points), errors[:, 0], errors[:, 1]

    def dof_at(self, points: Floats) -> Floats:
        return np.array([self._moments(each).dof for each in points[:, 0]])

    def account(self, point: Floats) -> Account:
        sampling = self.fitted.design.sampling
        control, treated = (1 - sampling.mean(kept) for kept, _ in self._ramps(point[0]))
        reason = (
            f"The treated mean is left free for {abs(treated):.1%} of the population and the "
            f"control mean for {abs(control):.1%}, between {self.range[0]:g} and {self.range[1]:g}."
        )
        if not point[0]:
            return Account("sharp", reason)
        return Account("conservative", f"{reason} That sets aside what a rare arm's rows show.")
