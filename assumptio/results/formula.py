"""Closed forms. A formula is the computation: it evaluates to what the model returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import sympy

from assumptio.display.notation import Notation
from assumptio.errors import InputError, listing, suggestion
from assumptio.language.notation import notation_of
from assumptio.language.symbolic import as_function
from assumptio.language.terms import Quantity
from assumptio.results.equations import Equations, symbol_of

Key = str | Quantity
#: Takes every input and the result, and raises ``Refused`` if the result is not the model's.
Guard = Callable[[Mapping[sympy.Symbol, Any], Any], None]


@dataclass(frozen=True, repr=False, eq=False)
class Formula(Equations):
    """``name = expr``, where ``steps`` define, in order, the symbols that stand for parts of it.

    ``values`` holds what :meth:`evaluate` takes when it is not told otherwise: the data's
    quantities and the parameters' neutral values. ``tex`` holds LaTeX for symbols that have a
    customary form. ``quantities`` lists those whose symbols occur. A formula that does not hold
    everywhere has a ``guard``, and refuses to evaluate where it does not.

    >>> formula = asm.published(2.0).relax(asm.Confounder()).formula()
    >>> formula.keys
    ['effect', 'estimate', 'imbalance']
    >>> formula.evaluate({"effect": 4, "imbalance": 0.25})
    1.0
    """

    expr: sympy.Expr
    steps: tuple[tuple[sympy.Symbol, sympy.Expr], ...] = ()
    values: Mapping[sympy.Symbol, float] = field(default_factory=dict)
    quantities: tuple[Quantity, ...] = ()
    name: str = "effect"
    notes: tuple[str, ...] = ()
    tex: Mapping[sympy.Symbol, str] = field(default_factory=dict)
    guard: Guard | None = None
    notation: Mapping[sympy.Symbol, Notation] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)

    def notations(self) -> Mapping[Any, Notation]:
        usual = {quantity.symbol: notation_of(quantity) for quantity in self.quantities}
        own = {symbol: Notation(latex) for symbol, latex in self.tex.items()}
        return {**usual, **own, **self.notation}

    @cached_property
    def symbols(self) -> list[sympy.Symbol]:
        """The inputs, by name."""
        used = set().union(self.expr.free_symbols, *(part.free_symbols for _, part in self.steps))
        return sorted(used - {symbol for symbol, _ in self.steps}, key=lambda symbol: symbol.name)

    @property
    def keys(self) -> list[Key]:
        """The inputs, as :meth:`evaluate` takes them."""
        known = {quantity.symbol: quantity for quantity in self.quantities}
        return [known.get(symbol, symbol.name) for symbol in self.symbols]

    @property
    def terms(self) -> tuple[sympy.Expr, ...]:
        """The candidates of a maximum or a minimum; otherwise the one expression."""
        extreme = isinstance(self.expr, sympy.Max | sympy.Min)
        return tuple(self.expr.args) if extreme else (self.expr,)

    def _program(self) -> list[tuple[sympy.Symbol | None, list[sympy.Symbol], Callable[..., Any]]]:
        parts = [*self.steps, (None, self.expr)]
        inputs = [list(part.free_symbols) for _, part in parts]
        return [
            (to, of, as_function(part, of)) for (to, part), of in zip(parts, inputs, strict=True)
        ]

    def evaluate(self, values: Mapping[Any, Any] | None = None, /, **named: Any) -> Any:
        """Return the value, or an array of them if any input is an array."""
        known: dict[Any, Any] = dict(self.values)
        for key, value in {**(values or {}), **named}.items():
            symbol = symbol_of(key)
            if isinstance(key, str) and symbol not in known and symbol not in self.symbols:
                options = [symbol.name for symbol in self.symbols]
                raise InputError(f"{key!r} is not in the formula. {suggestion(key, options)}")
            known[symbol] = value
        if absent := [k for k, s in zip(self.keys, self.symbols, strict=True) if s not in known]:
            raise InputError(f"The formula also needs a value for {listing(absent)}.")
        if "_compiled" not in self.__dict__:
            self.__dict__["_compiled"] = self._program()
        inputs_given = dict(known)
        for target, inputs, function in self.__dict__["_compiled"]:
            known[target] = function(*(known[symbol] for symbol in inputs))
        result = np.asarray(known[None], dtype=float)
        if self.guard is not None:
            self.guard(inputs_given, result)
        return float(result) if result.ndim == 0 else result

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in self.__dict__.items() if key != "_compiled"}

    def given(self, values: Mapping[Any, float]) -> Formula:
        """Return the same formula with more default values."""
        return replace(self, values={**self.values, **{symbol_of(k): v for k, v in values.items()}})

    def fixing(self, values: Mapping[Any, Any]) -> Formula:
        """Return the formula with some inputs replaced by numbers or expressions."""
        swap = {symbol_of(key): sympy.S.One * value for key, value in values.items()}

        def fix(expr: sympy.Expr) -> sympy.Expr:
            if isinstance(expr, sympy.Max | sympy.Min):  # simplifying compares every pair
                return expr.func(*(term.xreplace(swap) for term in expr.args), evaluate=False)
            return expr.xreplace(swap)

        steps = tuple((symbol, fix(part)) for symbol, part in self.steps)
        guard = self.guard and partial(_guard_fixed, self.guard, swap)
        return replace(self, expr=fix(self.expr), steps=steps, guard=guard)

    def latex(self, names: Mapping[Any, str] | None = None) -> str:
        """Return the right-hand side as LaTeX, then any steps. ``names`` maps keys to LaTeX."""
        printer = self._printer(names)
        return self._with_steps(printer.write(self.expr), list(self.steps), printer)

    def equations(self) -> list[tuple[sympy.Symbol, sympy.Expr]]:
        """Return (left side, right side) for the result and then for each step."""
        return [(sympy.Symbol(self.name), self.expr), *self.steps]


def _guard_fixed(
    guard: Guard, swap: Mapping[sympy.Symbol, sympy.Expr], known: Mapping[Any, Any], result: Any
) -> None:
    """Call a guard with the values of inputs that were replaced."""
    inputs = dict(known)
    for symbol, expr in swap.items():
        free = list(expr.free_symbols)
        inputs[symbol] = as_function(expr, free)(*(known[each] for each in free))
    guard(inputs, result)


@dataclass(frozen=True, repr=False, eq=False)
class BoundsFormula(Equations):
    """A formula for each end of a set. Each has its own ``terms``."""

    lower: Formula
    upper: Formula

    @property
    def expr(self) -> sympy.Tuple:
        return sympy.Tuple(self.lower.expr, self.upper.expr)

    @property
    def steps(self) -> tuple[tuple[sympy.Symbol, sympy.Expr], ...]:
        return tuple(dict([*self.lower.steps, *self.upper.steps]).items())

    @property
    def terms(self) -> tuple[sympy.Expr, ...]:
        return *self.lower.terms, *self.upper.terms

    @property
    def keys(self) -> list[Key]:
        return list(dict.fromkeys([*self.lower.keys, *self.upper.keys]))

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.lower.notes, *self.upper.notes]))

    @property
    def labels(self) -> Mapping[str, str]:
        return self.lower.labels

    def notations(self) -> Mapping[Any, Notation]:
        return {**self.lower.notations(), **self.upper.notations()}

    def evaluate(self, values: Mapping[Any, Any] | None = None, /, **named: Any) -> tuple[Any, Any]:
        """Return the lower and the upper end."""
        given = {**(values or {}), **named}

        def without_others(end: Formula, other: Formula) -> dict[Any, Any]:
            foreign = {*other.symbols, *other.values} - {*end.symbols, *end.values}
            return {key: value for key, value in given.items() if symbol_of(key) not in foreign}

        return (
            self.lower.evaluate(without_others(self.lower, self.upper)),
            self.upper.evaluate(without_others(self.upper, self.lower)),
        )

    def given(self, values: Mapping[Any, float]) -> BoundsFormula:
        return BoundsFormula(self.lower.given(values), self.upper.given(values))

    def fixing(self, values: Mapping[Any, Any]) -> BoundsFormula:
        return BoundsFormula(self.lower.fixing(values), self.upper.fixing(values))

    def latex(self, names: Mapping[Any, str] | None = None) -> str:
        printer = self._printer(names)
        lower, upper = map(printer.write, self.expr)
        return self._with_steps(rf"\left[ {lower},\; {upper} \right]", list(self.steps), printer)

    def equations(self) -> list[tuple[sympy.Symbol, sympy.Expr]]:
        ends = zip(sympy.symbols("lower upper"), self.expr, strict=True)
        return [*ends, *self.steps]
