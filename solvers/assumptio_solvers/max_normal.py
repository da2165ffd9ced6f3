"""The tail of the largest of correlated standard normals, whose correlation may be singular.

With R = AAᵀ, the vector is a chi radius times A times a uniform direction. The radius is
integrated exactly and the direction by fixed Sobol points (Deák 1980), so results repeat.
"""

from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from assumptio_solvers.arrays import Floats, Integers

_POINTS = 2**15
_BINS = 1024
# Few directions reach further into the tail than this, and there Hunter's bound is nearly exact.
_FAR_TAIL = 1e-4
Heights = NDArray[np.float32]


@lru_cache(maxsize=8)
def sphere_points(dimension: int) -> Heights:
    """Return evenly spread unit vectors, one in each column."""
    from scipy.stats import qmc

    cube = qmc.Sobol(dimension, rng=np.random.default_rng(0)).random(_POINTS)
    normals = special.ndtri(cube + 2.0**-31)
    unit = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    return np.ascontiguousarray(unit.T, dtype=np.float32)


class _Tail:
    """The chance that the largest of some normals reaches a value.

    ``top`` and ``bottom`` hold their largest and least heights along each direction.
    """

    def __init__(self, correlation: Floats, rank: int, top: Heights, bottom: Heights) -> None:
        self.rank = rank
        self.top = top
        self.bottom = bottom
        # Hunter's (1976) bound takes any tree; this one joins each to the likest of those after it.
        alike = np.clip(np.triu(correlation + 2, 1).max(axis=1)[:-1] - 2, -1 + 1e-12, 1)
        self.slopes = np.sqrt((1 - alike) / (1 + alike))

    @cached_property
    def _masses(self) -> Floats:
        """The largest height's distribution, on nodes from -1 to 1. Directions also count reversed."""
        places = (np.concatenate([self.top, -self.bottom]) + np.float32(1)) * np.float32(_BINS)
        node = places.astype(np.int64)
        upper = np.bincount(node, places - node, 2 * _BINS + 1)
        masses = np.bincount(node, minlength=2 * _BINS + 1) - upper
        masses[1:] += upper[:-1]
        return masses / (2 * _POINTS)

    def __call__(self, value: float) -> float:
        least = special.ndtr(-value)
        most = min(1.0, float(least + 2 * special.owens_t(value, self.slopes).sum()))
        if most < _FAR_TAIL or len(self.slopes) <= 1:  # for two, the bound is exact
            return most
        masses = self._masses[_BINS + 1 :] if value > 0 else self._masses[_BINS - 1 :: -1]
        radii = value * _BINS / np.arange(1, _BINS + 1)
        beyond = masses @ special.gammaincc(self.rank / 2, radii**2 / 2)
        return float(np.clip(beyond if value > 0 else 1 - beyond, least, most))


class MaxNormal:
    """The maximum over any subset of a normal vector with this ``correlation``.

    Its factor is turned to resemble that of ``like``, so that the error of integration changes
    smoothly with the correlation.
    """

    def __init__(self, correlation: Floats, like: "MaxNormal | None" = None) -> None:
        self.correlation = correlation
        values, vectors = np.linalg.eigh(correlation)
        kept = np.flatnonzero(values > 1e-10 * values[-1])[::-1]
        self.rank = len(kept)
        self.factor = vectors[:, kept] * np.sqrt(values[kept])
        if like is not None and like.rank == self.rank:
            left, _, right = np.linalg.svd(self.factor.T @ like.factor)
            self.factor = self.factor @ left @ right
        self.heights = self.factor.astype(np.float32) @ sphere_points(self.rank)

    def _tail(self, members: Integers, top: Heights, bottom: Heights) -> _Tail:
        members = np.sort(members)
        return _Tail(self.correlation[np.ix_(members, members)], self.rank, top, bottom)

    def critical(self, members: Integers, alpha: float) -> float:
        """Return the value that the largest of ``members`` exceeds with chance ``alpha``."""
        heights = self.heights[members]
        tail = self._tail(members, heights.max(axis=0), heights.min(axis=0))
        least, most = -special.ndtri([alpha, alpha / len(members)]) + np.array([-0.01, 0.01])
        return float(optimize.brentq(lambda c: np.log(tail(c) / alpha), least, most, xtol=1e-10))

    def step_down(self, deviates: Floats) -> Floats:
        """Return the adjusted p-values of closed testing by the largest deviate."""
        rising = np.argsort(deviates, kind="stable")
        top = self.heights[rising[0]]
        bottom = self.heights[rising[0]]
        tails = np.empty(len(rising))
        for step, member in enumerate(rising):
            top = np.maximum(top, self.heights[member])
            bottom = np.minimum(bottom, self.heights[member])
            tails[step] = self._tail(rising[: step + 1], top, bottom)(deviates[member])
        adjusted = np.empty(len(rising))
        adjusted[rising] = np.maximum.accumulate(tails[::-1])[::-1]
        return adjusted
