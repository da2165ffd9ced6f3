"""A parameter's declaration, carried inside a sympy expression.

A ``Symbol`` subclass is cached by name, so two parameters of one name would share a range. The
declaration therefore travels as the arguments of an inert function.
"""

import json
from collections.abc import Mapping
from typing import Any

import sympy
from sympy.core.symbol import Str


class Declared(sympy.Expr):
    """A parameter inside an expression: its symbol, then its fields as text."""

    is_commutative = True
    is_real = True
    is_number = False

    @property
    def free_symbols(self) -> set[Any]:
        return {self.args[0]}

    @property
    def fields(self) -> dict[str, Any]:
        return dict(json.loads(self.args[1].name))

    def _sympystr(self, printer: Any) -> str:
        return str(self.args[0].name)

    def _latex(self, printer: Any) -> str:
        return str(printer._print(self.args[0]))


def embed(symbol: sympy.Symbol, fields: Mapping[str, Any]) -> Declared:
    """Return the expression that stands for the parameter with this symbol and these fields."""
    return Declared(symbol, Str(json.dumps(fields)))
