"""Isolate every point of a straight route at which a closed form can meet a threshold.

A rational function's zeros and poles are found exactly. Any other expression is enclosed by
interval arithmetic, and the route is halved wherever the enclosure leaves the sign open.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import sympy
from mpmath import iv

from assumptio.language.symbolic import exact
from assumptio.planner.enclosure import Unsettled, clearances, enclose
from assumptio.planner.walk import FARTHEST, Walk
from assumptio_solvers.arrays import Floats, Mask

_MAX_DEGREE = 60
_MAX_BOXES = 1_500
_S = sympy.Dummy("s")


def _open_stretches(expr: Any, start: float, end: float) -> list[tuple[float, float]]:
    """Return short stretches outside which ``expr`` provably keeps its sign."""
    stack = [(start, end)]
    stretches = list[tuple[float, float]]()
    for _ in range(_MAX_BOXES):
        if not stack:
            return stretches
        a, b = stack.pop()
        values = enclose(expr, {_S: iv.mpf([a, b])})
        if values.a > 0 or values.b < 0:
            continue
        if a > FARTHEST:
            raise Unsettled
        if b - a <= 1e-13 * b < np.inf or b < 1e-30:
            joins = bool(stretches) and a - stretches[-1][1] <= 1e-9 * b
            stretches.append((stretches.pop()[0] if joins else a, b))
        else:
            middle = 16 * a + 1 if b == np.inf else (a + b) / 2
            stack += [(middle, b), (a, middle)]
    raise Unsettled


def _zeros_and_poles(expr: Any, start: float, end: float) -> list[list[float]]:
    polynomials = [sympy.Poly(part, _S) for part in sympy.fraction(sympy.together(expr))]
    if any(p.degree() > _MAX_DEGREE or not (p.domain.is_ZZ or p.domain.is_QQ) for p in polynomials):
        raise Unsettled
    roots_by_part = []
    for polynomial in polynomials:
        roots = polynomial.real_roots(radicals=False) if polynomial.degree() > 0 else []
        values = {float(root.evalf(25)) for root in set(roots)}
        roots_by_part.append([value for value in values if start <= value <= end])
    return roots_by_part


def _critical(expr: Any, start: float, end: float) -> tuple[list[float], list[float], list[float]]:
    """Return exact zeros, exact poles, and the centres of stretches that may hold either."""
    if not expr.has(_S):
        return [], [], []
    if expr.is_rational_function(_S):
        try:
            zeros, poles = _zeros_and_poles(expr, start, end)
        except Unsettled:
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
    question = walk.question
    route = walk.route
    symbols = [p.symbol for p in question.surface.parameters]
    gaps = clearances(ends, question.claim)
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
                along = gap.xreplace(line)
                if along.has(sympy.zoo, sympy.nan, sympy.I):
                    raise Unsettled
                for places, more in zip(
                    (zeros, poles, suspects), _critical(along, leg.start, leg.end), strict=True
                ):
                    places += more
    except Unsettled:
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
