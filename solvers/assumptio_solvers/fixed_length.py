"""The shortest interval of fixed length, where each of some differences has a bias of at most M.

An estimator is (c + v'D) b: the line c, whose bias is at most M * B, plus free multiples v of rows
D that estimate nothing but their own bias. Its bias is at most M (B + |v|_1), and its variance is
quadratic in v. So the least variance for each bias lies on a lasso path, whatever M is.

With r = bias / sd, the half-length is sd * cv(r), where cv solves Phi(cv - r) - Phi(-cv - r) =
1 - alpha. That is convex along the path, and falls while

    k d(bias) + (cv - r k) d(sd) < 0,      k = tanh(r cv).

Sources: Armstrong and Kolesar (2018), Econometrica 86, 655-683; Rambachan and Roth (2023), section 4.1.
"""

import numpy as np
from scipy import special

from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.roots import boundary

_FAR = 6.0  # standard deviations; with more bias than this, only one tail counts


def lasso_knots(gram: Floats, linear: Floats) -> Floats:
    """Return the knots of the v that minimise v'Gv / 2 + linear'v + penalty * |v|_1.

    They run from v = 0 to no penalty, by homotopy (Osborne, Presnell and Turlach 2000).
    """
    size = len(linear)
    knots = [np.zeros(size)]
    signs = np.zeros(size)
    penalty = start = np.abs(linear).max(initial=0.0)
    if not penalty:
        return np.array(knots * 2)
    entering = np.abs(linear).argmax()
    signs[entering] = -np.sign(linear[entering])
    for _ in range(50 * size):
        point = knots[-1]
        active = signs != 0
        direction = np.zeros(size)
        direction[active] = np.linalg.solve(gram[np.ix_(active, active)], signs[active])
        pull = -(gram @ point + linear)
        easing = gram @ direction

        # How far the penalty can fall before a multiple enters, with either sign, or returns to 0.
        gaps = np.array([penalty - pull, penalty + pull, point * signs])
        rates = np.array([1 - easing, 1 + easing, -direction * signs])
        possible = (rates > [[1e-11], [1e-11], [0.0]]) & np.array([~active, ~active, active])
        falls = np.where(possible, np.maximum(gaps, 0) / np.where(possible, rates, 1), np.inf)
        event, column = np.unravel_index(falls.argmin(), falls.shape)

        fall = min(falls[event, column], penalty)
        knots.append(point + fall * direction)
        penalty -= fall
        if penalty <= 1e-13 * start:
            break
        signs[column] = (1, -1, 0)[event]
    return np.array(knots)


def folded_quantile(ratio: Floats, alpha: float) -> Floats:
    """Return cv: the 1 - alpha quantile of the size of a normal with this mean."""
    near = np.minimum(ratio, _FAR)
    return ratio - near + np.sqrt(special.chndtrix(1 - alpha, 1, near**2))


class FixedLength:
    """The estimators of least variance for their bias: ``line`` c, its ``reach`` B, and ``rows`` D."""

    def __init__(self, line: Floats, reach: float, rows: Floats, covariance: Floats) -> None:
        gram = rows @ covariance @ rows.T
        gram += 1e-12 * np.trace(gram) * np.eye(len(gram))  # a covariance may be singular
        knots = lasso_knots(gram, rows @ covariance @ line)
        moves = np.abs(np.diff(knots, axis=0)).sum(axis=1) > 1e-12 * reach
        knots = knots[np.append(True, moves)] if moves.any() else knots[[0, 0]]
        self.lines = line + knots @ rows
        self.reaches = reach + np.abs(knots).sum(axis=1)
        self.products = self.lines @ covariance @ self.lines.T

    def _along(self, places: Floats, limits: Floats, alpha: float) -> tuple[Floats, Floats]:
        """Return the half-length and its slope. A place is a knot's number plus a share of a step."""
        knot = np.minimum(places.astype(np.int64), len(self.lines) - 2)
        share = places - knot
        here = self.products[knot, knot]
        across = self.products[knot, knot + 1] - here
        curvature = self.products[knot + 1, knot + 1] - here - 2 * across
        deviation = np.sqrt(np.maximum(here + 2 * share * across + share**2 * curvature, 1e-200))
        growth = self.reaches[knot + 1] - self.reaches[knot]

        ratio = limits * (self.reaches[knot] + share * growth) / deviation
        critical = folded_quantile(ratio, alpha)
        tilt = np.tanh(np.minimum(ratio, 1e3) * critical)
        by_deviation = np.where(ratio < _FAR, critical - ratio * tilt, -special.ndtri(alpha))
        slope = tilt * limits * growth + by_deviation * (across + share * curvature) / deviation
        return deviation * critical, slope

    def intervals(
        self, coefficients: Floats, limits: Floats, alpha: float
    ) -> tuple[Floats, Floats]:
        """Return the ends of the shortest interval at each finite limit."""

        def probe(places: Floats, which: Integers) -> tuple[Floats, Mask]:
            slope = self._along(places, limits[which], alpha)[1]
            return -slope, slope < 0

        every = np.arange(len(limits))
        start = np.zeros(len(limits))
        at_start, falling = probe(start, every)
        end = np.where(falling, len(self.lines) - 1.0, 0.0)
        places = boundary(probe, start, end, at_start, probe(end, every)[0], 1e-10)[0]
        centre = np.interp(places, np.arange(len(self.lines)), self.lines @ coefficients)
        half = self._along(places, limits, alpha)[0]
        return centre - half, centre + half
