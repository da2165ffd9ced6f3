"""Sets that are nested in several limits on odds, from estimates that need not be.

An estimate from fitted quantiles can narrow a little as a limit grows. So it is made on a lattice of
rungs, widened to the worst case over all lower ones, and interpolated in the limits' logarithms.
Far past the data's reach, and at infinity, it is made afresh.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from assumptio.engines.weighting.ladder import Grid
from assumptio.results.sets import Sets
from assumptio.results.surface import Surface
from assumptio.results.wrapper import Wrapper
from assumptio_solvers.arrays import Floats
from assumptio_solvers.log_grid import brackets

_RUNGS = Grid("everything", density=4).rungs()
_OUTWARD = np.array([[-1.0], [1.0]])


class Runged(Wrapper):
    """``inner``, all of whose parameters are limits on odds."""

    def __init__(self, inner: Surface) -> None:
        self._inherit(inner)
        self.parameters = inner.parameters
        self.monotone = self.monotone_confidence = True
        self.slow_sets = False

    def lift(self, points: Floats) -> Floats:
        return points

    def _interpolated(self, ask: Callable[[Floats], Sets], points: Floats) -> Sets:
        if not len(points):
            return ask(points)
        clipped = np.minimum(points, _RUNGS[-1])
        below, above, shares = brackets(_RUNGS, clipped)

        axes = [_RUNGS[: top + 1] for top in above.max(axis=0)]
        at_knots = ask(np.array(list(product(*axes))))
        hull = (_OUTWARD * [at_knots.lower, at_knots.upper]).reshape(2, *map(len, axes))
        for axis in range(1, hull.ndim):
            hull = np.fmax.accumulate(hull, axis=axis)
        outward = np.zeros((2, len(points)))
        for corner in product((False, True), repeat=len(axes)):
            weights = np.where(corner, shares, 1 - shares).prod(axis=1)
            ends = hull[(slice(None), *np.where(corner, above, below).T)]
            outward += np.where(weights > 0, ends, 0.0) * weights
        if (far := (points > clipped).any(axis=1)).any():
            afresh = ask(points[far])
            outward[:, far] = np.fmax(outward[:, far], _OUTWARD * [afresh.lower, afresh.upper])
        return Sets(-outward[0], outward[1])

    def sets(self, points: Floats) -> Sets:
        return self._interpolated(self.inner.sets, points)

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        return self._interpolated(partial(self.inner.confidence, level=level, sides=sides), points)

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        return self._interpolated(partial(self.inner.parameter_confidence, level=level), points)

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        return Surface.tails(self, points, value)

    def p_values(self, points: Floats) -> Floats:
        """Limits on odds can always be met."""
        return np.full(len(points), np.nan)

    def refutation(self, point: Floats) -> None:
        return None
