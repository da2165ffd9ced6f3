"""The effect among the units whose propensity is at least alpha from both 0 and 1."""

import numpy as np

from assumptio.engines.weighting.nuisance import is_augmented
from assumptio.engines.weighting.overlap import CERTAIN, Tilted, two_arms, within
from assumptio.estimation.estimate import adjusting
from assumptio.language.assumptions.base import Support, Working
from assumptio.language.estimands import ATT
from assumptio.language.relaxations.weighting import Trimming
from assumptio.problem.problem import Problem
from assumptio.results.normal import NormalSurface
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis
from assumptio_solvers.arrays import Floats

_POPULATION = (
    "Trimming changes the population: each alpha has its own effect, not a bound on the first."
)
_AS_KNOWN = "Propensities are neither clipped nor refitted, and intervals treat them as known."


class TrimmedSurface(NormalSurface):
    """A point at each alpha; empty where trimming leaves an arm with no one in it."""

    def __init__(self, problem: Problem) -> None:
        (relaxation,) = problem.relaxed(Trimming)
        augmented, nuisance = is_augmented(problem, relaxation.augmented), two_arms(problem)
        sample, self.on_treated = nuisance.sample, isinstance(problem.estimand, ATT)
        self.parameters, self.sampling = relaxation.parameters, sample.sampling
        self.propensity = nuisance.chance(sample.arms[0])
        means = np.zeros((2, len(sample.y)))
        if augmented:
            means[:] = [nuisance.mean(arm) for arm in sample.arms[self.on_treated :]]
        self.tilted, self.treated = Tilted(sample, means), sample.treated
        self.dof = np.inf if self.sampling.cluster is None else self.sampling.dof(1)
        self._by_count: dict[int, Floats] = {}
        self.basis = Basis(
            f"{'Augmented ' * augmented}Hajek weighting {adjusting(sample.covariates)}",
            uses=problem.assumed(Support),
            brings=(Working("the propensity model is correct"),),
            notes=(_POPULATION, _AS_KNOWN, *dict.fromkeys(nuisance.notes)),
            label=f"{problem.estimand.label} in the trimmed population",
            caveat=_POPULATION,
        )

    def _estimate(self, alpha: float) -> Floats:
        """Return the estimate and its error; the estimate is infinite if nothing identifies it."""
        e, kept = self.propensity, within(self.propensity, alpha)
        if (count := int(kept.sum())) not in self._by_count:
            unmatched = (e > 1 - CERTAIN) | ((e < CERTAIN) & (not self.on_treated))
            tilt = np.where(kept, e if self.on_treated else 1.0, 0.0)
            weights = tilt / np.maximum(np.where(self.treated, e, 1 - e), CERTAIN)
            found = self.tilted.contrast(tilt, weights, self.on_treated)
            arms = (self.sampling.take(kept & rows) for rows in (self.treated, ~self.treated))
            if not self.sampling.exact and any(arm.units == 1 for arm in arms):
                found[1] = np.inf  # one unit shows nothing of its arm's spread
            self._by_count[count] = np.array([np.inf, 0]) if (unmatched & kept).any() else found
        return self._by_count[count]

    def estimates(self, points: Floats) -> tuple[Sets, Floats, Floats]:
        value, error = np.array([self._estimate(alpha) for alpha in points[:, 0]]).T
        return Sets(np.where(np.isinf(value), -np.inf, value), value), error, error

    def account(self, point: Floats) -> Account:
        value = self._estimate(point[0])[0]
        kept = within(self.propensity, point[0])
        counts = (
            f"It keeps {self.sampling.take(kept).units:,.0f} of {self.sampling.units:,.0f} units "
            f"({self.sampling.share[kept].sum():.1%})"
        )
        if np.isinf(value):
            return Account("conservative", f"{counts}, some with a propensity of 0 or 1.")
        if np.isnan(value):
            return Account("sharp", f"{counts}, which leaves an arm empty: nothing is compared.")
        return Account("sharp", f"{counts}, among whom the effect is a point.")
