"""The effect among the units whose propensity is at least alpha from both 0 and 1."""

import numpy as np

from assumptio.engines.weighting.overlap import TwoArms, is_augmented, within
from assumptio.estimation.arms import PROPENSITY_IS_RIGHT, ArmContrast
from assumptio.estimation.default import brought_note, fit_estimator
from assumptio.estimation.gaps import gaps_of
from assumptio.estimation.propensity import CERTAIN
from assumptio.estimation.terms import adjusting
from assumptio.inference.design import Arm, SamplingDesign
from assumptio.inference.estimate import Estimate, JointMoments
from assumptio.inference.intervals import Uncertainty
from assumptio.inference.surface import NormalSurface
from assumptio.language.assumptions.base import Support
from assumptio.language.estimands import ATT
from assumptio.language.estimators.learned import IPW
from assumptio.language.relaxations.weighting import Trimming
from assumptio.problem.problem import Problem
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis
from assumptio_solvers.arrays import Floats, Mask

POPULATION = (
    "Trimming changes the population: each alpha has its own effect, not a bound on the first."
)
_AS_KNOWN = "Propensities are not refitted, and intervals treat them as known."
_UNIDENTIFIED = JointMoments.normal(np.inf, 0.0)
_EMPTY = JointMoments.normal(np.nan, 0.0)


class TrimmedSurface(NormalSurface):
    """A point at each alpha; empty where trimming leaves an arm with no one in it.

    It is the study's own estimator among the rows kept. If ``augmented`` was given, it is instead
    the contrast of weighted means, with propensities that are not clipped.
    """

    def __init__(self, problem: Problem) -> None:
        (relaxation,) = problem.relaxed(Trimming)
        augmented = is_augmented(problem, relaxation.augmented)
        self.parameters = relaxation.parameters
        self.arms = arms = TwoArms.of(problem, relaxation.augmented)
        self.sampling = arms.nuisances.table.sampling
        self.on_treated = isinstance(problem.estimand, ATT)
        e = arms.propensity
        self.unmatched = (e > 1 - CERTAIN) | ((e < CERTAIN) & (not self.on_treated))
        if arms.covariates and not isinstance(arms.nuisances.learners.propensity, tuple):
            for gap in filter(None, gaps_of(arms.nuisances, arms.covariates)):
                self.unmatched = self.unmatched | gap.rows
        self._by_count: dict[int, JointMoments] = {}

        self.fitted: ArmContrast | None = None
        unclipped = isinstance(arms.estimator, IPW) and not arms.estimator.clip
        if relaxation.augmented is None and not unclipped:
            fitted = fit_estimator(problem, arms.estimator, checked=False)
            assert isinstance(fitted, ArmContrast)
            self.fitted = fitted
            basis = fitted.basis
        else:
            self.means = arms.means(augmented)
            name = f"{'Augmented ' * augmented}Hajek weighting {adjusting(arms.covariates)}"
            by_estimator = unclipped and not augmented and problem.estimator is not None
            other = "With augmented= given, it need not start from the estimate of study.bounds()."
            notes = () if by_estimator else brought_note(problem, IPW()) or (other,)
            basis = Basis(name, brings=(PROPENSITY_IS_RIGHT,), notes=notes)
        self.basis = Basis(
            basis.estimator,
            uses=problem.assumed(Support),
            brings=basis.brings,
            notes=(POPULATION, _AS_KNOWN, *basis.notes),
            label=f"{problem.estimand.label} in the trimmed population",
            caveat=POPULATION,
        )

    def _among(self, kept: Mask) -> Estimate | None:
        if self.fitted is not None:
            means = self.fitted.skewed_means([kept, kept])
            return self.fitted.difference(means, self.fitted.signs @ self.fitted.arm_weights(kept))
        e = self.arms.propensity
        tilt = np.where(kept, e if self.on_treated else 1.0, 0.0)
        weights = tilt / np.maximum(np.where(self.arms.treated, e, 1 - e), CERTAIN)
        return self.arms.tilted(self.means, tilt, weights, self.on_treated)

    def _moments(self, alpha: float) -> JointMoments:
        """Return the estimate's moments; it is infinite if nothing identifies it."""
        kept = within(self.arms.propensity, alpha)
        if (count := int(kept.sum())) in self._by_count:
            return self._by_count[count]
        design = self.arms.nuisances.design
        arms = tuple(Arm(arm.rows & kept, arm.where) for arm in design.arms)
        if (self.unmatched & kept).any():
            moments = _UNIDENTIFIED
        elif not all(arm.rows.any() for arm in arms) or (estimate := self._among(kept)) is None:
            moments = _EMPTY
        elif SamplingDesign(design.sampling, design.errors, arms).obstacle:
            # One unit, or one cluster, shows nothing of its arm's spread.
            moments = JointMoments(estimate.value[None], np.full((1, 1, 1), np.inf))
        else:
            moments = estimate.moments
        return self._by_count.setdefault(count, moments)

    def sets(self, points: Floats) -> Sets:
        value = np.array([self._moments(alpha).values[0] for alpha in points[:, 0]])
        return Sets(np.where(np.isinf(value), -np.inf, value), value)

    def estimates(self, points: Floats) -> tuple[Sets, Uncertainty, Uncertainty]:
        errors = Uncertainty.stack([self._moments(alpha).each for alpha in points[:, 0]])[:, 0]
        return self.sets(points), errors, errors

    def dof_at(self, points: Floats) -> Floats | float:
        return np.array([self._moments(alpha).dof for alpha in points[:, 0]])

    def account(self, point: Floats) -> Account:
        value = self._moments(point[0]).values[0]
        kept = within(self.arms.propensity, point[0])
        counts = (
            f"It keeps {self.sampling.take(kept).units:,.0f} of {self.sampling.units:,.0f} units "
            f"({self.sampling.share[kept].sum():.1%})"
        )
        if np.isinf(value):
            return Account("conservative", f"{counts}, some with a propensity of 0 or 1.")
        if np.isnan(value):
            return Account("sharp", f"{counts}, which leaves an arm empty: nothing is compared.")
        return Account("sharp", f"{counts}, among whom the effect is a point.")
