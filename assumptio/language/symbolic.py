"""Carry parameters through sympy expressions, and turn expressions into array functions.

A ``Symbol`` subclass is cached by name, so two parameters of one name would share a range. The
declaration therefore travels inside the expression, as the arguments of an inert function.
"""

import dataclasses
import json
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy
from sympy.core.symbol import Str
from sympy.printing.numpy import SciPyPrinter
from sympy.printing.str import StrPrinter

from assumptio.language.parameters import Parameter


class Declared(sympy.Expr):
    """A parameter inside an expression: its symbol, then its fields as text."""

    is_commutative = True
    is_real = True
    is_number = False

    @property
    def free_symbols(self) -> set[Any]:
        return {self.args[0]}

    @property
    def parameter(self) -> Parameter:
        return Parameter(**json.loads(self.args[1].name))

    def _sympystr(self, printer: Any) -> str:
        return str(self.args[0].name)

    def _latex(self, printer: Any) -> str:
        return str(printer._print(self.args[0]))


def embed(parameter: Parameter) -> sympy.Expr:
    """Return the expression that stands for a parameter."""
    return Declared(parameter.symbol, Str(json.dumps(dataclasses.asdict(parameter))))


def exact(value: float) -> sympy.Expr:
    """Return the rational that a float prints as, so that 0.1 is one tenth."""
    if math.isinf(value):
        return sympy.oo if value > 0 else -sympy.oo
    return sympy.Rational(repr(float(value)))


class _CodePrinter(StrPrinter):
    def _print_Declared(self, expr: Declared) -> str:
        return repr(expr.parameter)

    def _print_Float(self, expr: sympy.Float) -> str:
        return repr(float(expr))

    def _print(self, expr: Any, **options: Any) -> str:
        own = isinstance(expr, Declared)
        return self._print_Declared(expr) if own else str(super()._print(expr, **options))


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
