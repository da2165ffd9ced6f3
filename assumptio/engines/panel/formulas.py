"""The closed forms of an event study's sets, in its coefficients."""

from collections.abc import Mapping
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import sympy

from assumptio.algebra.rational import extreme
from assumptio.display.notation import Notation, Role
from assumptio.engines.panel.coefficients import Coefficients
from assumptio.errors import Refused
from assumptio.language.parameters import Parameter
from assumptio.language.symbolic import exact
from assumptio.results.explicit import Guard
from assumptio.results.formula import BoundsFormula, Formula
from assumptio_solvers.arrays import Floats
from assumptio_solvers.trends import TrendRestriction

_LARGEST = sympy.Symbol("d")


def _symbols(coefficients: Coefficients) -> list[sympy.Symbol]:
    return [sympy.Symbol(f"beta[{time}]") for time in coefficients.times]


def _number(value: float) -> sympy.Expr:
    """Write a weight as a simple fraction, if it is one."""
    fraction = Fraction(value).limit_denominator(1000)
    simple = abs(fraction - value) <= 1e-14 * abs(value)
    return sympy.Rational(fraction.numerator, fraction.denominator) if simple else exact(value)


def _combination(coefficients: Coefficients, line: Floats) -> sympy.Expr:
    terms = zip(
        np.where(np.abs(line) > 1e-13 * np.abs(line).max(), line, 0),
        _symbols(coefficients),
        strict=True,
    )
    return sympy.Add(*(_number(float(weight)) * symbol for weight, symbol in terms))


def _formula(
    coefficients: Coefficients, expr: sympy.Expr, steps: Any = (), guard: Guard | None = None
) -> Formula:
    symbols = _symbols(coefficients)
    values = dict(zip(symbols, coefficients.values.tolist(), strict=True))
    notation = {_LARGEST: Notation("d", "the largest change between periods before the treatment")}
    for symbol, time in zip(symbols, coefficients.times, strict=True):
        role = Role.ESTIMATE if time >= 0 else Role.OBSERVED
        meaning = f"the coefficient at event time {time}"
        notation[symbol] = Notation(rf"\hat\beta_{{{time}}}", meaning, role=role)
    return Formula(expr, steps, values, notation=notation, guard=guard)


def point_formula(coefficients: Coefficients, line: Floats) -> Formula:
    """Return the effect under parallel trends."""
    return _formula(coefficients, _combination(coefficients, line))


def _require_fit(
    rows: Floats, symbols: list[Any], limit: sympy.Symbol, known: Mapping[Any, Any], _: Any
) -> None:
    *values, allowed = np.broadcast_arrays(*(known[each] for each in (*symbols, limit)))
    largest = np.tensordot(rows, values, 1).max(axis=0)
    if (largest > allowed + 1e-11 * np.abs(values).max()).any():
        raise Refused(
            f"The formula holds only if no earlier change of slope passes {limit}; the largest is "
            f"{largest.max():.4g}."
        )


def bounds_formula(
    coefficients: Coefficients, trend: TrendRestriction, parameter: Parameter
) -> BoundsFormula:
    """Return the ends of a set with no sign or direction."""
    centre = _combination(coefficients, trend.centre)
    half = _number(trend.reach) * parameter.symbol
    steps: Any = ()
    guard = None
    if trend.relative:
        sizes = [sympy.Abs(_combination(coefficients, row)) for row in trend.earlier_rows]
        steps = ((_LARGEST, extreme(sympy.Max, sizes)),)
        half *= _LARGEST
    elif (rows := trend.testable_rows[0]).size:
        guard = partial(_require_fit, rows, _symbols(coefficients), parameter.symbol)
    return BoundsFormula(
        _formula(coefficients, centre - half, steps, guard),
        _formula(coefficients, centre + half, steps, guard),
    )
