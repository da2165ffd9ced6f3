"""A quantile regression that has one solution, found by a few pivots from a smoothed fit.

The solution passes through as many rows as it has coefficients. Newton's steps on a smoothed check
loss come close to it, each on fewer rows than the last, and simplex pivots then reach it (Barrodale
and Roberts 1973). It is accepted only if, over all the rows, every move away from it costs something.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from assumptio_solvers.arrays import Floats, Integers

_MOST_COLUMNS = 16  # with more, the pivots are too many
_FEWEST = 32  # rows kept for each column
_MOST_STEPS = 8
_CLEAR = 1e-7  # a residual or a slope under this may be a tie


@dataclass(frozen=True, eq=False)
class _Band:
    """Some rows. ``pull`` is how fast the loss of all the others falls with each coefficient."""

    x: Floats
    y: Floats
    weights: Floats
    level: float
    pull: Floats

    def around(self, fit: Floats, size: int) -> tuple["_Band", float]:
        """Return about ``size`` rows nearest to a fit, and how far from it they reach."""
        residuals = self.y - fit @ self.x
        distance = np.abs(residuals)
        stride = 1 + size // 256
        reach = float(np.partition(distance[::stride], size // stride)[size // stride])
        near = (distance <= reach).nonzero()[0]
        slopes = self.weights * (self.level - (residuals < 0))
        slopes[near] = 0.0
        rows = self.x.take(near, axis=1), self.y[near], self.weights[near]
        return _Band(*rows, self.level, self.pull + self.x @ slopes), reach

    def newton_step(self, fit: Floats, reach: float) -> Floats | None:
        """Return the step for the loss whose kink is spread evenly over these rows."""
        weighted = self.x * self.weights
        slopes = (self.y - fit @ self.x) / (2 * reach) + (self.level - 0.5)
        _, step, failed = lapack.dposv(weighted @ self.x.T, self.pull + weighted @ slopes)
        return None if failed else 2 * reach * step

    def pivot(self, fit: Floats) -> Floats | None:
        """Return the best fit, starting from the one through the rows nearest to ``fit``."""
        columns = len(fit)
        basic = np.abs(self.y - fit @ self.x).argpartition(columns)[:columns]
        x = self.x * self.weights
        y = self.y * self.weights
        identity = np.eye(columns)
        for _ in range(10 * columns):
            *_, inverse, failed = lapack.dgesv(x.take(basic, axis=1), identity)
            if failed:
                return None
            fit = y[basic] @ inverse
            residuals = y - fit @ x
            slopes = self.level - (residuals < 0)
            residuals[basic] = slopes[basic] = 0.0
            # Leaving a basic row gains where its multiplier is outside [level - 1, level].
            gains = inverse @ (self.pull + x @ slopes) + (self.level - 0.5)
            leaving = np.abs(gains).argmax()
            gain = abs(gains[leaving]) - 0.5
            if gain < 0:
                return fit if gain < -_CLEAR else None
            rates = (inverse[leaving] * np.sign(gains[leaving])) @ x
            if (entering := _last_crossed(residuals, rates, gain)) is None:
                return None
            basic[leaving] = entering
        return None


def _last_crossed(residuals: Floats, rates: Floats, gain: float) -> int | None:
    """Return the row at which a move stops gaining; each row that it crosses takes its rate off."""
    ahead: Integers = (residuals * rates > 0).nonzero()[0]
    rates = rates[ahead]
    order = (residuals[ahead] / rates).argsort()
    last = np.abs(rates[order]).cumsum().searchsorted(gain)
    return int(ahead[order[last]]) if last < len(order) else None


def _is_only_solution(whole: _Band, fit: Floats) -> bool:
    residuals = whole.y - fit @ whole.x
    basic = (np.abs(residuals) < _CLEAR / len(residuals)).nonzero()[0]
    if len(basic) != len(fit):
        return False
    slopes = whole.weights * (whole.level - (residuals < 0))
    slopes[basic] = 0.0
    *_, gains, failed = lapack.dgesv(whole.x[:, basic] * whole.weights[basic], whole.x @ slopes)
    return not failed and np.abs(gains + whole.level - 0.5).max() < 0.5 - _CLEAR


def only_solution(
    basis: Floats, y: Floats, weights: Floats, level: float, fit: Floats
) -> Floats | None:
    """Return the coefficients, from a ``fit`` near them; None if they are tied, or were not reached.

    ``basis`` is orthonormal, and ``y`` and ``weights`` are of size about 1.
    """
    columns, rows = basis.shape
    fewest = _FEWEST * columns
    if columns > _MOST_COLUMNS or rows <= 2 * columns:
        return None
    band = whole = _Band(basis, y, weights, level, np.zeros(columns))
    size = min(rows // 3, int(np.sqrt(fewest * rows)))
    for _ in range(_MOST_STEPS if size > fewest // 2 else 0):
        nearer, reach = band.around(fit, size)
        if reach < _CLEAR or (step := nearer.newton_step(fit, reach)) is None:
            return None
        fit = fit + step
        if step @ step < reach**2 / 4:  # the solution is most likely among those rows
            band = nearer
            if size <= 2 * fewest:
                break
            size = max(size // 5, fewest)
    found = band.pivot(fit)
    return found if found is not None and _is_only_solution(whole, found) else None
