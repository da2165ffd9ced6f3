"""Match what a user gives a formula, by name or by quantity, to the formula's symbols."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from assumptio.algebra.roots import value_at
from assumptio.errors import InputError, listing, suggestion
from assumptio.language.symbolic import as_function
from assumptio.language.terms import Node, Quantity
from assumptio.results.equations import symbol_of


def _unordered(node: Node) -> Any:
    """Return a value that is the same however the events of a conjunction are ordered."""
    if node.op == "&":
        parts = map(_unordered, node.args)
        return frozenset().union(*(p if isinstance(p, frozenset) else [p] for p in parts))
    return (node.op, *map(_unordered, node.args)) if node.op in ("E", "P") else node


@dataclass(frozen=True)
class FormulaInputs:
    """A formula's ``symbols``, their default ``values``, and the ``quantities`` among them.

    ``implied`` writes further symbols in those, as P(T = 0) is 1 - P(T = 1). The model's
    ``parameters`` may all be given, even those that the formula does without.
    """

    symbols: Sequence[sympy.Symbol]
    values: Mapping[sympy.Symbol, Any]
    quantities: Sequence[Quantity]
    implied: Mapping[sympy.Symbol, sympy.Expr]
    parameters: frozenset[sympy.Symbol]

    @cached_property
    def _by_form(self) -> dict[Any, sympy.Symbol]:
        used = set(self.symbols)
        used_last = sorted(self.quantities, key=lambda quantity: quantity.symbol in used)
        return {_unordered(quantity.node): quantity.symbol for quantity in used_last}

    @cached_property
    def _accepted(self) -> set[sympy.Symbol]:
        named = (quantity.symbol for quantity in self.quantities)
        return {*self.symbols, *self.values, *self.implied, *self.parameters, *named}

    def symbol(self, key: Any) -> sympy.Symbol:
        """Return the symbol that a key names, whether or not the formula has it."""
        symbol = symbol_of(key)
        return (
            self._by_form.get(_unordered(key.node), symbol) if isinstance(key, Quantity) else symbol
        )

    def accepts(self, key: Any) -> bool:
        return self.symbol(key) in self._accepted

    def require(self, key: Any) -> sympy.Symbol:
        """Return the symbol that a key names, which must be one of the inputs."""
        if (symbol := self.symbol(key)) not in self.symbols:
            raise self._unknown(symbol.name)
        return symbol

    def _unknown(self, name: str) -> InputError:
        options = [symbol.name for symbol in self.symbols]
        return InputError(f"{name!r} is not in the formula. {suggestion(name, options)}")

    def _check_strays(self, keys: Iterable[Any], given: Mapping[sympy.Symbol, Any]) -> None:
        """Refuse a name that means nothing here, and a cell that the data's own would overrule."""
        cells = {q.symbol for q in self.quantities if q.node.op in ("E", "P")}
        from_data = cells.intersection(self.symbols, self.values).difference(given)
        for key in (key for key in keys if not self.accepts(key)):
            is_cell = isinstance(key, Quantity) and key.node.op in ("E", "P")
            if isinstance(key, str) or (is_cell and from_data):
                raise self._unknown(str(key))

    def _with_implied(self, given: dict[sympy.Symbol, Any]) -> dict[sympy.Symbol, Any]:
        """Let P(T = 0) stand in for P(T = 1), and refuse the two if they disagree."""
        for symbol in [symbol for symbol in given if symbol in self.implied]:
            expr = self.implied[symbol]
            if len(absent := expr.free_symbols.difference(given)) == 1:
                (other,) = absent
                start = value_at(expr, {**given, other: 0.0})
                given[other] = (given[symbol] - start) / float(expr.coeff(other))
            known = {**self.values, **given}
            if expr.free_symbols <= set(known) and not np.allclose(
                value_at(expr, known), given[symbol], atol=1e-6, equal_nan=True
            ):
                raise InputError(f"The value given for {symbol} must equal {expr}.")
        return given

    def resolve(self, named: Mapping[Any, Any]) -> dict[sympy.Symbol, Any]:
        """Return a value for every input: the one given, or else its default."""
        given = self._with_implied({self.symbol(key): value for key, value in named.items()})
        self._check_strays(named, given)
        known = {**self.values, **given}
        if absent := [symbol.name for symbol in self.symbols if symbol not in known]:
            keys = {quantity.symbol.name: quantity for quantity in self.quantities}
            wanted = [keys.get(name, name) for name in absent]
            raise InputError(f"The formula also needs a value for {listing(wanted)}.")
        return known


def compiled(
    expr: sympy.Expr, steps: Sequence[tuple[sympy.Symbol, sympy.Expr]]
) -> Callable[[Mapping[sympy.Symbol, Any]], Any]:
    """Return the function that works out the steps in turn, and then the expression."""
    parts = [(target, part, list(part.free_symbols)) for target, part in (*steps, (None, expr))]
    program = [(target, inputs, as_function(part, inputs)) for target, part, inputs in parts]

    def run(given: Mapping[sympy.Symbol, Any]) -> Any:
        known: dict[Any, Any] = dict(given)
        for target, inputs, function in program:
            known[target] = function(*(known[symbol] for symbol in inputs))
        return known[None]

    return run
