"""Guaranteed ranges of an expression over a box, by interval arithmetic (Moore 1966)."""

import heapq
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import sympy
from mpmath import iv

from assumptio.language.claims import Claim
from assumptio.language.symbolic import exact
from assumptio_solvers.arrays import Floats

_MAX_BOXES = 400
_FUNCTIONS = {sympy.exp: iv.exp, sympy.sin: iv.sin, sympy.cos: iv.cos, sympy.Abs: abs}
Box = Mapping[Any, Any]


class Unsettled(Exception):
    """The expression, or the box, is beyond these methods."""


def rational(expr: Any) -> Any:
    """Replace each float by the fraction that it prints as."""
    return expr.xreplace({number: exact(float(number)) for number in expr.atoms(sympy.Float)})


def clearances(ends: tuple[Any, Any], claim: Claim) -> list[Any]:
    """Return how far each end clears the claim's zone; the claim needs one to be positive."""
    zone = claim.zone
    gaps = [ends[0] - exact(zone.upper)] if np.isfinite(zone.upper) else []
    gaps += [exact(zone.lower) - ends[1]] if np.isfinite(zone.lower) else []
    return [rational(gap) for gap in gaps if not gap.has(sympy.oo, -sympy.oo)]


def _hull(parts: list[Any], choose_lower: Any = min, choose_upper: Any = max) -> Any:
    return iv.mpf([choose_lower(part.a for part in parts), choose_upper(part.b for part in parts)])


def _decide(condition: Any, box: Box) -> bool | None:
    """Return whether a condition holds throughout the box, fails throughout, or neither."""
    if condition in (sympy.true, sympy.false):
        return bool(condition)
    if not isinstance(condition, sympy.Lt | sympy.Le | sympy.Gt | sympy.Ge):
        return None
    gap = enclose(condition.gts - condition.lts, box)
    return True if gap.a > 0 else False if gap.b < 0 else None


def enclose(expr: Any, box: Box) -> Any:
    """Return an interval that holds every real value of ``expr`` in the box."""
    if expr.is_Symbol:
        return box[expr]
    if expr.is_Rational:
        return iv.mpf(expr.p) / expr.q
    if expr.is_NumberSymbol:
        return iv.mpf(float(expr)) * iv.mpf([1 - 1e-15, 1 + 1e-15])
    if isinstance(expr, sympy.Piecewise):
        return _enclose_branches(expr, box)
    known = (sympy.Add, sympy.Mul, sympy.Pow, sympy.log, sympy.Max, sympy.Min, sympy.tanh)
    if expr.func not in (*known, *_FUNCTIONS):
        raise Unsettled
    return _combine(expr, [enclose(argument, box) for argument in expr.args])


def _enclose_branches(expr: sympy.Piecewise, box: Box) -> Any:
    """Enclose every branch that may apply somewhere in the box."""
    branches = []
    for value, condition in expr.args:
        if (applies := _decide(condition, box)) is not False:
            branches.append(enclose(value, box))
        if applies:
            return _hull(branches)
    raise Unsettled


def _combine(expr: Any, parts: list[Any]) -> Any:
    """Apply an expression's outermost operation to the enclosures of its arguments."""
    if expr.is_Add or expr.is_Mul:
        return reduce((lambda a, b: a + b) if expr.is_Add else (lambda a, b: a * b), parts)
    if expr.is_Pow and expr.exp.is_Integer:
        return parts[0] ** int(expr.exp)
    if expr.is_Pow or expr.func is sympy.log:
        if parts[0].b < 0:
            raise Unsettled
        # Where the argument is negative the set is empty, and has no value to enclose.
        logarithm = iv.log(iv.mpf([max(parts[0].a, 0), parts[0].b]))
        return iv.exp(parts[1] * logarithm) if expr.is_Pow else logarithm
    if isinstance(expr, sympy.Max | sympy.Min):
        pick = max if isinstance(expr, sympy.Max) else min
        return _hull(parts, pick, pick)
    if expr.func is sympy.tanh:
        return 1 - 2 / (iv.exp(2 * parts[0]) + 1)
    return _FUNCTIONS[expr.func](parts[0])


class Floor:
    """Proves lower bounds on one expression, by branch and bound."""

    def __init__(self, expr: Any, symbols: Sequence[Any]) -> None:
        self.expr = rational(expr)
        self.symbols = list(symbols)
        smooth = not self.expr.has(sympy.Piecewise, sympy.Max, sympy.Min, sympy.Abs)
        self.slopes = [self.expr.diff(symbol) for symbol in symbols] if smooth else []

    def _box(self, low: Floats, high: Floats) -> Box:
        return {
            s: iv.mpf([a, b])
            for s, a, b in zip(self.symbols, low.tolist(), high.tolist(), strict=True)
        }

    def _tighten(self, low: Floats, high: Floats) -> tuple[float, Floats, Floats]:
        """Return a lower bound, and the face of the box that must hold the minimum."""
        values = enclose(self.expr, box := self._box(low, high))
        if (
            not self.slopes
            or not np.isfinite([float(values.a), float(values.b), *low, *high]).all()
        ):
            return float(values.a), low, high
        slopes = [enclose(slope, box) for slope in self.slopes]
        high = np.where([slope.a >= 0 for slope in slopes], low, high)
        low = np.where([slope.b <= 0 for slope in slopes], high, low)
        box = self._box(low, high)
        middle = (low + high) / 2
        centred = enclose(self.expr, self._box(middle, middle))  # the mean-value form
        for symbol, slope, centre in zip(self.symbols, slopes, middle.tolist(), strict=True):
            centred += slope * (box[symbol] - centre) if box[symbol].delta > 0 else 0
        return max(float(enclose(self.expr, box).a), float(centred.a)), low, high

    def prove(
        self, low: Floats, high: Floats, attained: float, slack: float
    ) -> tuple[float, float]:
        """Return a proved lower bound and the least value seen, once ``slack`` apart or tired.

        ``attained`` is a value that the expression is known to take, or one that is enough.
        """
        widths = np.where((high > low) & np.isfinite(high - low), high - low, 1.0)
        bound, low, high = self._tighten(low, high)
        queue = [(bound, 0, low, high)]
        for count in range(1, _MAX_BOXES if np.isfinite([*low, *high]).all() else 0, 2):
            bound, _, low, high = queue[0]
            if bound >= attained - slack:
                break
            middle = (low + high) / 2
            attained = min(attained, float(enclose(self.expr, self._box(middle, middle)).b))
            heapq.heappop(queue)
            cut = np.arange(len(low)) == np.argmax((high - low) / widths)
            halves = (low, np.where(cut, middle, high)), (np.where(cut, middle, low), high)
            for order, half in enumerate(halves, count):
                bound, a, b = self._tighten(*half)
                heapq.heappush(queue, (bound, order, a, b))
        return queue[0][0], attained
