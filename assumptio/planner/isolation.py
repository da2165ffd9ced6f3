"""Isolate every point of a straight route at which a closed form can meet a threshold.

A rational function's zeros and poles are found exactly. Any other expression is enclosed by
interval arithmetic, and the route is halved wherever the enclosure leaves the sign open.
"""

from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import sympy
from mpmath import iv

from assumptio.language.symbolic import exact
from assumptio.planner.search import FARTHEST, Walk
from assumptio_solvers.arrays import Floats, Mask

_MAX_DEGREE = 60
_MAX_BOXES = 3_000
_S = sympy.Dummy("s")
_FUNCTIONS = {
    sympy.exp: iv.exp,
    sympy.log: iv.log,
    sympy.sin: iv.sin,
    sympy.cos: iv.cos,
    sympy.Abs: abs,
}


class _Unsettled(Exception):
    """The expression, or the stretch, is beyond these methods."""


def _hull(parts: list[Any], choose_lower: Any = min, choose_upper: Any = max) -> Any:
    return iv.mpf([choose_lower(part.a for part in parts), choose_upper(part.b for part in parts)])


def _decide(condition: Any, box: Any) -> bool | None:
    """Return whether a condition holds throughout the box, fails throughout, or neither."""
    if condition in (sympy.true, sympy.false):
        return bool(condition)
    if not isinstance(condition, sympy.Lt | sympy.Le | sympy.Gt | sympy.Ge):
        return None
    gap = _enclose(condition.gts - condition.lts, box)
    return True if gap.a > 0 else False if gap.b < 0 else None


def _enclose(expr: Any, box: Any) -> Any:
    """Return an interval that holds every value of ``expr`` for s in ``box``."""
    if expr == _S:
        return box
    if expr.is_Rational:
        return iv.mpf(expr.p) / expr.q
    if expr.is_NumberSymbol:
        return iv.mpf(float(expr)) * iv.mpf([1 - 1e-15, 1 + 1e-15])
    if isinstance(expr, sympy.Piecewise):
        branches = []
        for value, condition in expr.args:
            if (applies := _decide(condition, box)) is not False:
                branches.append(_enclose(value, box))
            if applies:
                return _hull(branches)
        raise _Unsettled
    parts = [_enclose(argument, box) for argument in expr.args]
    if expr.is_Add or expr.is_Mul:
        return reduce((lambda a, b: a + b) if expr.is_Add else (lambda a, b: a * b), parts)
    if expr.is_Pow and expr.exp.is_Integer:
        return parts[0] ** int(expr.exp)
    if expr.is_Pow or expr.func is sympy.log:
        if parts[0].b < 0:
            raise _Unsettled
        # Where the argument is negative the set is empty, which is never a crossing.
        logarithm = iv.log(iv.mpf([max(parts[0].a, 0), parts[0].b]))
        return iv.exp(parts[1] * logarithm) if expr.is_Pow else logarithm
    if isinstance(expr, sympy.Max | sympy.Min):
        pick = max if isinstance(expr, sympy.Max) else min
        return _hull(parts, pick, pick)
    if expr.func is sympy.tanh:
        return 1 - 2 / (iv.exp(2 * parts[0]) + 1)
    if expr.func not in _FUNCTIONS:
        raise _Unsettled
    return _FUNCTIONS[expr.func](parts[0])


def _open_stretches(expr: Any, start: float, end: float) -> list[tuple[float, float]]:
    """Return short stretches outside which ``expr`` provably keeps its sign."""
    stack, stretches = [(start, end)], list[tuple[float, float]]()
    for _ in range(_MAX_BOXES):
        if not stack:
            return stretches
        a, b = stack.pop()
        values = _enclose(expr, iv.mpf([a, b]))
        if values.a > 0 or values.b < 0:
            continue
        if a > FARTHEST:
            raise _Unsettled
        if b - a <= 1e-13 * b < np.inf or b < 1e-30:
            joins = bool(stretches) and a - stretches[-1][1] <= 1e-9 * b
            stretches.append((stretches.pop()[0] if joins else a, b))
        else:
            middle = 16 * a + 1 if b == np.inf else (a + b) / 2
            stack += [(middle, b), (a, middle)]
    raise _Unsettled


def _zeros_and_poles(expr: Any, start: float, end: float) -> list[list[float]]:
    polynomials = [sympy.Poly(part, _S) for part in sympy.fraction(sympy.together(expr))]
    if any(p.degree() > _MAX_DEGREE or not (p.domain.is_ZZ or p.domain.is_QQ) for p in polynomials):
        raise _Unsettled
    found = []
    for polynomial in polynomials:
        roots = polynomial.real_roots(radicals=False) if polynomial.degree() > 0 else []
        values = {float(root.evalf(25)) for root in set(roots)}
        found.append([value for value in values if start <= value <= end])
    return found


def _critical(expr: Any, start: float, end: float) -> tuple[list[float], list[float], list[float]]:
    """Return exact zeros, exact poles, and the centres of stretches that may hold either."""
    if not expr.has(_S):
        return [], [], []
    if expr.is_rational_function(_S):
        try:
            zeros, poles = _zeros_and_poles(expr, start, end)
        except _Unsettled:
            pass
        else:
            return [zero for zero in zeros if zero not in poles], poles, []
    return (
        [],
        [],
        [(a + b) / 2 if a > start else start for a, b in _open_stretches(expr, start, end)],
    )


def isolate(walk: Walk, ends: tuple[Any, Any]) -> tuple[Floats, Floats, Mask] | None:
    """Return distances that cover every verdict, their margins, and which are critical points."""
    question, route = walk.question, walk.route
    zone, symbols = question.claim.zone, [p.symbol for p in question.surface.parameters]
    gaps = [
        end - exact(edge)
        for end, edge in zip(ends, (zone.upper, zone.lower), strict=True)
        if np.isfinite(edge)
    ]
    gaps = [gap for gap in gaps if not gap.has(sympy.oo, -sympy.oo)]
    zeros: list[float] = []
    poles: list[float] = []
    suspects: list[float] = []
    try:
        for leg in route.legs:
            line = {
                symbol: exact(origin) + exact(step) * (_S - exact(leg.start))
                for symbol, origin, step in zip(symbols, leg.origin, leg.direction, strict=True)
            }
            for gap in dict.fromkeys(gaps):
                along = gap.xreplace({f: exact(float(f)) for f in gap.atoms(sympy.Float)}).xreplace(
                    line
                )
                if along.has(sympy.zoo, sympy.nan, sympy.I):
                    raise _Unsettled
                for found, more in zip(
                    (zeros, poles, suspects), _critical(along, leg.start, leg.end), strict=True
                ):
                    found += more
    except _Unsettled:
        return None
    critical = sorted({*zeros, *poles, *suspects})
    last = route.end if np.isfinite(route.end) else 2 * max([0.0, *critical]) + 1
    knots = sorted({0.0, last, *critical, *(leg.start for leg in route.legs)})
    s = np.array(sorted({*knots, *((a + b) / 2 for a, b in pairwise(knots))}))
    margins = walk.margins(s)
    # At a root, rounding decides the sign of the computed margin; the true one is zero.
    nearby = np.nanmax(np.abs(np.append(margins[np.isfinite(margins)], 0.0)))
    on_zero = np.isin(s, zeros) | (np.isin(s, suspects) & (np.abs(margins) <= 1e-10 * nearby))
    margins[on_zero & ~np.isnan(margins)] = 0.0
    margins[np.isin(s, poles)] = np.nan
    return s, margins, np.isin(s, critical)
