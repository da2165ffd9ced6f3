"""Inference for a set whose two ends are asymptotically normal."""

from abc import abstractmethod

import numpy as np
from scipy import special

from assumptio.results.sets import Sets
from assumptio.results.surface import Surface
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.roots import boundary


def quantile(level: float, sides: int, dof: float = np.inf) -> float:
    """Return the critical value that leaves (1 - level) / sides in the upper tail."""
    tail = (1 - level) / sides
    return -float(special.ndtri(tail) if np.isinf(dof) else special.stdtrit(dof, tail))


def distribution(deviate: Floats, dof: float = np.inf) -> Floats:
    """Return the normal or Student distribution function."""
    return special.ndtr(deviate) if np.isinf(dof) else special.stdtr(dof, deviate)


def imbens_manski(width: Floats, error: Floats, level: float, dof: float = np.inf) -> Floats:
    """Return the C with F(C + width / error) - F(-C) = level (Imbens and Manski 2004)."""
    with np.errstate(all="ignore"):
        gap = np.nan_to_num(width / error, nan=0.0, posinf=np.inf)

    def probe(c: Floats, which: Integers) -> tuple[Floats, Mask]:
        excess = distribution(c + gap[which], dof) - distribution(-c, dof) - level
        return excess, excess >= 0

    every = np.arange(len(gap))
    two, one = (np.full(len(gap), quantile(level, sides, dof)) for sides in (2, 1))
    return boundary(probe, two, one, probe(two, every)[0], probe(one, every)[0], 1e-13)[0]


class NormalSurface(Surface):
    """A surface that supplies its ends with standard errors, and gets all inference from them."""

    dof: float = np.inf

    @abstractmethod
    def estimates(self, points: Floats) -> tuple[Sets, Floats, Floats]:
        """Return the sets, and the standard errors of their lower and upper ends."""

    def sets(self, points: Floats) -> Sets:
        return self.estimates(points)[0]

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        sets, below, above = self.estimates(points)
        critical = quantile(level, sides, self.dof)
        return Sets(sets.lower - critical * below, sets.upper + critical * above)

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        sets, below, above = self.estimates(points)
        critical = imbens_manski(sets.upper - sets.lower, np.maximum(below, above), level, self.dof)
        return Sets(sets.lower - critical * below, sets.upper + critical * above)

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        sets, below, above = self.estimates(points)

        def tail(shortfall: Floats, error: Floats) -> Floats:
            with np.errstate(all="ignore"):
                deviate = shortfall / error
            # An exact end on the value, or an empty set, is no evidence for the claim.
            return np.where(np.isnan(deviate), 1.0, distribution(deviate, self.dof))

        return tail(value - sets.lower, below), tail(sets.upper - value, above)
