"""Inference for a set whose two ends are asymptotically normal."""

from abc import abstractmethod

import numpy as np

from assumptio.inference.intervals import Uncertainty
from assumptio.results.normal import distribution, imbens_manski, quantile
from assumptio.results.sets import Sets
from assumptio.results.surface import StandardErrors, Surface
from assumptio_solvers.arrays import Floats


class NormalSurface(Surface):
    """A surface that supplies its ends with standard errors, and gets all inference from them.

    Examples
    --------
    >>> class Drifting(asm.NormalSurface):
    ...     parameters = (asm.Parameter("drift"),)
    ...     def estimates(self, points):
    ...         effect, se = 2 - points[:, 0], np.full(len(points), 0.5)
    ...         return asm.Sets(effect, effect), se, se
    >>> Drifting().confidence(np.array([[1.0]]), 0.95, 2).lower.round(2)
    array([0.02])
    """

    dof: float = np.inf
    #: Whether :meth:`estimates` gives the logarithms of the ends, as for a ratio.
    logarithmic: bool = False

    @abstractmethod
    def estimates(self, points: Floats) -> tuple[Sets, Floats | Uncertainty, Floats | Uncertainty]:
        """Return the sets, and the standard errors of their lower and upper ends."""

    def dof_at(self, points: Floats) -> Floats | float:
        """Return the degrees of freedom, for a surface on which they differ between points."""
        return self.dof

    def uncertain(self, points: Floats) -> tuple[Sets, Uncertainty, Uncertainty]:
        """Return :meth:`estimates`, with bare standard errors as an ``Uncertainty`` each."""
        sets, *errors = self.estimates(points)
        below, above = (e if isinstance(e, Uncertainty) else Uncertainty(e) for e in errors)
        return sets, below, above

    def shown(self, sets: Sets) -> Sets:
        """Return ends on the effect's own scale."""
        if not self.logarithmic:
            return sets
        with np.errstate(over="ignore"):
            return Sets(np.exp(sets.lower), np.exp(sets.upper))

    def sets(self, points: Floats) -> Sets:
        return self.shown(self.estimates(points)[0])

    def standard_errors(self, point: Floats) -> StandardErrors | None:
        _, below, above = self.uncertain(point[None])
        return StandardErrors(
            float(below.se[0]), float(above.se[0]), float(np.min(self.dof_at(point[None])))
        )

    def _widened(
        self, sets: Sets, below: Uncertainty, above: Uncertainty, critical: Floats | float
    ) -> Sets:
        lower = sets.lower - below.margin(critical, -1)
        return self.shown(Sets(lower, sets.upper + above.margin(critical, 1)))

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        sets, below, above = self.uncertain(points)
        critical = quantile(level, sides, self.dof_at(points))
        return self._widened(sets, below, above, critical)

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        sets, below, above = self.uncertain(points)
        error = np.maximum(below.se, above.se)
        critical = imbens_manski(sets.upper - sets.lower, error, level, self.dof_at(points))
        return self._widened(sets, below, above, critical)

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        sets, below, above = self.uncertain(points)
        if self.logarithmic:
            value = float(np.log(value)) if value > 0 else -np.inf

        def tail(deviate: Floats) -> Floats:
            # An exact end on the value, or an empty set, is no evidence for the claim.
            return np.where(np.isnan(deviate), 1.0, distribution(-deviate, self.dof_at(points)))

        with np.errstate(invalid="ignore"):
            distances = sets.lower - value, value - sets.upper
        return tail(below.deviate(distances[0], -1)), tail(above.deviate(distances[1], 1))


class NestedNormalSurface(NormalSurface):
    """One whose confidence sets also hold that of the neutral point, as its sets do."""

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        there = super().confidence(points, level, sides)
        start = super().confidence(self.neutral[None], level, sides)
        return Sets(np.minimum(there.lower, start.lower), np.maximum(there.upper, start.upper))

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        there = super().tails(points, value)
        start = super().tails(self.neutral[None], value)
        return np.maximum(there[0], start[0]), np.maximum(there[1], start[1])
