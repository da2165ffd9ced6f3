"""Turn sympy expressions into exact ones, into code, and into array functions."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy
from sympy.printing.numpy import SciPyPrinter
from sympy.printing.str import StrPrinter

from assumptio.language.embedded import Declared
from assumptio.language.parameters import Parameter


def exact(value: float) -> sympy.Expr:
    """Return the rational that a float prints as, so that 0.1 is one tenth."""
    if math.isinf(value):
        return sympy.oo if value > 0 else -sympy.oo
    return sympy.Rational(repr(float(value)))


class _CodePrinter(StrPrinter):
    def _print_Declared(self, expr: Declared) -> str:
        return repr(Parameter(**expr.fields))

    def _print_Float(self, expr: sympy.Float) -> str:
        return repr(float(expr))

    def _print(self, expr: Any, **options: Any) -> str:
        is_parameter = isinstance(expr, Declared)
        return self._print_Declared(expr) if is_parameter else str(super()._print(expr, **options))


def as_code(expr: sympy.Expr) -> str:
    """Write an expression as the Python that rebuilds it."""
    return str(_CodePrinter().doprint(expr))


class _ArrayPrinter(SciPyPrinter):
    def _print_Float(self, expr: sympy.Float) -> str:
        return repr(float(expr))  # sympy's own form stops at 15 digits


def as_function(expr: sympy.Expr, symbols: Sequence[sympy.Symbol]) -> Callable[..., Any]:
    """Compile an expression for float arrays. Users' names never reach the generated code."""
    safe = [sympy.Symbol(f"x{position}") for position in range(len(symbols))]
    settings = {"fully_qualified_modules": False, "inline": True, "allow_unknown_functions": True}
    with sympy.evaluate(False):  # rebuilding a Max of many terms compares every pair
        renamed = expr.xreplace(dict(zip(symbols, safe, strict=True)))
    compiled = sympy.lambdify(
        safe, renamed, ["scipy", "numpy"], printer=_ArrayPrinter(settings), docstring_limit=0
    )

    def function(*values: Any) -> Any:
        with np.errstate(all="ignore"):
            return compiled(*(np.asarray(value, dtype=float) for value in values))

    return function
