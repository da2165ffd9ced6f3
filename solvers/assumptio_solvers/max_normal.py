"""The tail of the largest of correlated standard normals, whose correlation may be singular.

With R = AAᵀ, the vector is a chi radius times A times a uniform direction. The radius is
integrated exactly and the direction by fixed Sobol points (Deák 1980), so results repeat.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from assumptio_solvers.arrays import Floats, Integers

_POINTS, _BINS = 2**15, 1024
# Few directions reach further into the tail than this, and there Hunter's bound is nearly exact.
_FAR_TAIL = 1e-4
Heights = NDArray[np.float32]


@lru_cache(maxsize=4)
def _directions(dimension: int) -> Heights:
    from scipy.stats import qmc

    cube = qmc.Sobol(dimension, rng=np.random.default_rng(0)).random(_POINTS)
    normals = special.ndtri(cube + 2.0**-31)
    unit = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    return np.ascontiguousarray(unit.T, dtype=np.float32)


class MaxNormal:
    """The maximum over any subset of a normal vector with this ``correlation``."""

    def __init__(self, correlation: Floats) -> None:
        self.correlation = correlation
        values, vectors = np.linalg.eigh(correlation)
        kept = np.flatnonzero(values > 1e-10 * values[-1])[::-1]
        root = vectors[:, kept] * np.sqrt(values[kept])
        self.rank = len(kept)
        self.heights = root.astype(np.float32) @ _directions(self.rank)

    def _hunter(self, members: Integers, value: float) -> float:
        """Hunter's (1976) upper bound, joining each member to the likest of those after it."""
        alike = np.triu(self.correlation[np.ix_(members, members)] + 2, 1).max(axis=1)[:-1] - 2
        alike = np.clip(alike, -1 + 1e-12, 1)
        alone = 2 * special.owens_t(value, np.sqrt((1 - alike) / (1 + alike)))
        return min(1.0, float(special.ndtr(-value) + alone.sum()))

    def _tail(self, members: Integers, value: float, top: Heights, bottom: Heights) -> float:
        most = self._hunter(np.sort(members), value)
        if most < _FAR_TAIL or len(members) <= 2:  # for two, the bound is exact
            return most
        # Each direction is also taken reversed. Heights are shared between the nearest two nodes.
        heights = np.concatenate([top, -bottom]) * np.float32(_BINS if value > 0 else -_BINS)
        heights = heights[heights > 0]
        node = heights.astype(np.int64)
        upper = np.bincount(node, heights - node, _BINS + 1)
        mass = (np.bincount(node, minlength=_BINS + 1) - upper)[1:] + upper[:-1]
        radii = value * _BINS / np.arange(1, _BINS + 1)
        beyond = mass @ special.gammaincc(self.rank / 2, radii**2 / 2) / (2 * _POINTS)
        return float(np.clip(beyond if value > 0 else 1 - beyond, special.ndtr(-value), most))

    def tail(self, members: Integers, value: float) -> float:
        """Return the chance that the largest of ``members`` is at least ``value``."""
        heights = self.heights[members]
        return self._tail(members, value, heights.max(axis=0), heights.min(axis=0))

    def critical(self, alpha: float) -> float:
        """Return the value that the largest of all exceeds with chance ``alpha``."""
        members = np.arange(len(self.heights))
        top, bottom = self.heights.max(axis=0), self.heights.min(axis=0)
        least, most = -special.ndtri([alpha, alpha / len(members)]) + np.array([-0.01, 0.01])
        return float(
            optimize.brentq(lambda c: self._tail(members, c, top, bottom) - alpha, least, most)
        )

    def step_down(self, deviates: Floats) -> Floats:
        """Return the adjusted p-values of closed testing by the largest deviate."""
        rising = np.argsort(deviates, kind="stable")
        top, bottom = self.heights[rising[0]], self.heights[rising[0]]
        tails = np.empty(len(rising))
        for step, member in enumerate(rising):
            top = np.maximum(top, self.heights[member])
            bottom = np.minimum(bottom, self.heights[member])
            tails[step] = self._tail(rising[: step + 1], deviates[member], top, bottom)
        adjusted = np.empty(len(rising))
        adjusted[rising] = np.maximum.accumulate(tails[::-1])[::-1]
        return adjusted
