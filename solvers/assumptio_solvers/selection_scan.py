"""The selection model's profile over the whole range of ρ: every peak, and the sets above a cut."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy import optimize

from assumptio_solvers.arrays import Floats
from assumptio_solvers.selection import Point, SelectionLikelihood

# Values of t = atanh ρ. The last is within 5e-9 of ρ = 1, and stands for it.
_OUTWARD = np.concatenate([np.arange(0.25, 4.1, 0.25), np.arange(4.5, 6.1, 0.5), np.arange(7, 11)])
END = float(_OUTWARD[-1])
_FLAT = 1e-10  # a slope, for each unit of mass, that rounding could explain
_FINEST = 1 / 64  # the narrowest step in t that is searched for a hidden peak
_S = np.linspace(0, 1, 17)
# A cubic's slope along a step, for each unit of its first slope, its last slope and its chord.
_CUBIC_SLOPES = np.array([(1 - _S) * (1 - 3 * _S), _S * (3 * _S - 2), 6 * _S * (1 - _S)])

Spans = list[tuple[float, float]]


def _may_turn_twice(left: Point, right: Point) -> bool:
    """Whether the cubic through two points' values and slopes comes near to a hidden peak."""
    first, last = left.gradient[-1], right.gradient[-1]
    chord = (right.loglik - left.loglik) / (right.t - left.t)
    slopes = np.sign(first + last) * np.array([first, last, chord]) @ _CUBIC_SLOPES
    return first * last > 0 and slopes.min() < 0.25 * min(slopes[0], slopes[-1])


class Scan:
    """The best fit at each t. ``knots`` holds them in order, with every peak and trough among them.

    ``peaks`` runs from the highest down, and ``top`` is the highest of all, perhaps at an end.
    """

    def __init__(self, likelihood: SelectionLikelihood) -> None:
        self.likelihood = likelihood
        self.neutral = likelihood.at_t(0.0, likelihood.start())
        self._keep([*self._walk(-1), self.neutral, *self._walk(1)])
        if abs(self.neutral.gradient[-1]) <= _FLAT * likelihood.mass:
            # A saturated design is flat at 0 whatever the data, so the slopes beside it must tell.
            self._keep([*self.knots, self.at_t(-_FINEST), self.at_t(_FINEST)])
        self._keep(
            [*self.knots, *(p for pair in pairwise(self.knots) for p in self._within(*pair))]
        )
        sloped = [p for p in self.knots if abs(p.gradient[-1]) > _FLAT * likelihood.mass]
        turns = [
            (left.gradient[-1] > 0, self._turn(left, right))
            for left, right in pairwise(sloped)
            if left.gradient[-1] * right.gradient[-1] < 0
        ]
        self._keep([*self.knots, *(point for _, point in turns)])
        self.peaks = sorted((point for peak, point in turns if peak), key=lambda p: -p.loglik)
        self.top = max([*self.peaks, self.knots[0], self.knots[-1]], key=lambda p: p.loglik)

    def _keep(self, points: Sequence[Point]) -> None:
        self.knots = sorted({p.t: p for p in points}.values(), key=lambda p: p.t)
        self._t = np.array([p.t for p in self.knots])

    def _walk(self, sign: int) -> Iterator[Point]:
        point = self.neutral
        for t in sign * _OUTWARD:
            # Far out the fit nears its limit like exp(-|t|), so a whole tangent step overshoots.
            gap = abs(t - point.t)
            start = point.theta + sign * (gap if abs(t) < 2 else -np.expm1(-gap)) * point.drift
            usable = start[self.likelihood.h] > 0
            yield (point := self.likelihood.at_t(float(t), start if usable else point.theta))

    def _within(self, left: Point, right: Point) -> Iterator[Point]:
        if right.t - left.t > _FINEST and _may_turn_twice(left, right):
            yield (middle := self.at_t((left.t + right.t) / 2))
            yield from self._within(left, middle)
            yield from self._within(middle, right)

    def _turn(self, left: Point, right: Point) -> Point:
        if left.t < 0 < right.t:
            return self.neutral
        fits = {left.t: left, right.t: right}

        def slope(t: float) -> float:
            if t not in fits:
                fits[t] = self.at_t(t)
            return fits[t].gradient[-1]

        return fits[optimize.brentq(slope, left.t, right.t, xtol=1e-9, maxiter=500)]

    def _guess(self, t: float) -> Floats:
        """Interpolate the knots by cubics, so that no fit depends on which were asked for before."""
        i = min(max(int(self._t.searchsorted(t)), 1), len(self._t) - 1)
        left, right = self.knots[i - 1], self.knots[i]
        width = right.t - left.t
        s = min(max((t - left.t) / width, 0), 1)
        bend = s * (1 - s) * width * ((1 - s) * left.drift - s * right.drift)
        guess = left.theta + s * s * (3 - 2 * s) * (right.theta - left.theta) + bend
        return guess if guess[self.likelihood.h] > 0 else left.theta

    def at_t(self, t: float) -> Point:
        return self.likelihood.at_t(t, self._guess(t))

    @property
    def reach(self) -> tuple[float, float]:
        """The values of c_y at the two ends, which stand for all beyond them."""
        return self.likelihood.c_y(self.knots[0]), self.likelihood.c_y(self.knots[-1])

    def at_c(self, c_y: float) -> Point:
        likelihood = self.likelihood
        c_y = float(np.clip(c_y, *self.reach))
        h = 1.0
        for _ in range(4):
            t = float(np.arcsinh(c_y * likelihood.scale / h))
            h = float(self._guess(t)[likelihood.h])
        return likelihood.at_c(c_y, self._guess(t))

    def t_above(self, cut: float) -> Spans:
        """Return the ranges of t in which the profile is above ``cut``."""
        return _above(self._t, [p.loglik for p in self.knots], self.at_t, cut, (-END, END))

    def c_above(self, cut: float) -> Spans:
        """Return the ranges of c_y in which its own profile is above ``cut``."""
        grid = np.unique([self.likelihood.c_y(p) for p in self.knots])
        return _above(grid, [self.at_c(c).loglik for c in grid], self.at_c, cut, (-np.inf, np.inf))

    def effects_above(self, contrast: Floats, cut: float) -> Iterator[tuple[float, float, Point]]:
        """Yield the range of ``contrast`` @ β over each connected set of fits above ``cut``.

        Each comes with the best fit in that set. At one t the fits above the cut form a convex
        set, so their effects form an interval, whose ends are then pushed out over t.
        """
        offset, k = self.likelihood.linear(contrast)
        size = float(np.linalg.norm(k))
        for first, last in self.t_above(cut):
            knots = [p for p in self.knots if first <= p.t <= last]
            grid = np.union1d(np.linspace(first, last, 7), [p.t for p in knots])
            lower, upper = (
                offset + sign * size * self._farthest(sign * k / size, grid, cut)
                for sign in (-1, 1)
            )
            yield lower, upper, max(knots, key=lambda p: p.loglik)

    def _farthest(self, k: Floats, grid: Floats, cut: float) -> float:
        def shortfall(t: float) -> float:
            return -self._greatest(k, self.at_t(t), cut)

        found = np.array([shortfall(t) for t in grid])
        padded, best = np.pad(found, 1, constant_values=np.inf), found.min()
        for i in np.flatnonzero((found <= padded[:-2]) & (found <= padded[2:])).tolist():
            ends = grid[max(i - 1, 0)], grid[min(i + 1, len(grid) - 1)]
            tolerance = 1e-3 * (ends[1] - ends[0])
            least = optimize.minimize_scalar(
                shortfall, bounds=ends, method="bounded", options={"xatol": tolerance}
            )
            best = min(best, least.fun)
        return -float(best)

    def _greatest(self, k: Floats, best: Point, cut: float) -> float:
        """Return the greatest k @ b / h among the fits above ``cut`` at the t of ``best``."""
        h, point = self.likelihood.h, best

        def normal(value: float) -> Floats:
            return np.concatenate([k, [-value], np.zeros(len(best.theta) - h - 1)])

        inside, outside = float(k @ best.theta[:h] / best.theta[h]), np.inf
        if (depth := np.sqrt(2 * max(best.loglik - cut, 0))) < 1e-3:
            return inside
        spread = normal(inside) @ np.linalg.solve(best.information[:-1, :-1], normal(inside))
        value = inside + (unit := np.sqrt(spread) / best.theta[h]) * depth
        # The root of the fall in log-likelihood is nearly linear, which suits Newton's method.
        for _ in range(100):
            n = normal(value)
            across = np.linalg.solve(point.information[:-1, :-1], n)
            start = point.theta - across * float(n @ point.theta / (n @ across))
            if start[h] <= 0:
                start = np.array(point.theta, dtype=float)
                start[:h] -= k * (n @ start)
            point = self.likelihood.at_t(best.t, start, n)
            fall = np.sqrt(2 * max(best.loglik - point.loglik, 0))
            inside, outside = (value, outside) if fall < depth else (inside, value)
            steepness = -(point.gradient[:-1] @ n) / (n @ n) * point.theta[h]
            step = (depth - fall) * fall / steepness if steepness > 0 else unit
            if abs(step) < 1e-4 * unit or outside - inside < 1e-8 * unit:
                return float(np.clip(value + step, inside, outside))
            value = value + step if inside < value + step < outside else (inside + outside) / 2
        raise ArithmeticError("The profile's limit was not found.")


def _above(
    grid: Floats,
    logliks: Sequence[float],
    fit: Callable[[float], Point],
    cut: float,
    ends: tuple[float, float],
) -> Spans:
    """Return where a profile, monotone between the points of ``grid``, is above ``cut``."""
    over = np.array(logliks) > cut
    crossings = [
        optimize.brentq(lambda s: fit(s).loglik - cut, a, b, xtol=1e-10 * (b - a))
        for (a, b), change in zip(pairwise(grid), over[1:] != over[:-1], strict=True)
        if change
    ]
    edges = [ends[0]] * int(over[0]) + crossings + [ends[1]] * int(over[-1])
    return list(zip(edges[::2], edges[1::2], strict=True))
