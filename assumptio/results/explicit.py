"""What a formula holds, and how it is worked out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import sympy

from assumptio.algebra.domain import SymbolDomain
from assumptio.algebra.rational import Steps
from assumptio.display.notation import Notation
from assumptio.errors import Refused
from assumptio.language.notation import notation_of
from assumptio.language.sums import Described
from assumptio.language.terms import Quantity
from assumptio.results.equations import Equations, symbol_of
from assumptio.results.inputs import FormulaInputs, compiled
from assumptio.results.manipulation import swapped
from assumptio_solvers.arrays import Floats

Key = str | Quantity
Value = float | Floats
#: Takes every input and the result, and raises ``Refused`` if the result is not the model's.
Guard = Callable[[Mapping[sympy.Symbol, Any], Any], None]


@dataclass(frozen=True, repr=False, eq=False)
class Evaluable(Equations):
    """The fields of a :class:`~assumptio.results.formula.Formula`, and its evaluation."""

    expr: sympy.Expr
    steps: Steps = ()
    values: Mapping[sympy.Symbol, float] = field(default_factory=dict)
    quantities: tuple[Quantity, ...] = ()
    name: str = "effect"
    notes: tuple[str, ...] = ()
    #: LaTeX for some symbols; ``notation`` gives their meanings as well.
    tex: Mapping[sympy.Symbol, str] = field(default_factory=dict)
    guard: Guard | None = None
    notation: Mapping[sympy.Symbol, Notation] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    domain: SymbolDomain = field(default_factory=SymbolDomain)
    #: Symbols that were used up, each written in those that are left.
    implied: Mapping[sympy.Symbol, sympy.Expr] = field(default_factory=dict)
    #: Those of its model, whether or not it holds them.
    parameters: frozenset[sympy.Symbol] = frozenset()
    #: The value that stands for no effect, or for no bias.
    null: float = 0.0
    #: What is worked out in place of an ``expr`` that holds sums: its terms, or their estimate.
    computed: Self | None = None

    @property
    def explicit(self) -> Self:
        """The formula that is worked out, which has no sum left to write."""
        if self.computed is None and any(isinstance(each, Described) for each in self.symbols):
            raise Refused(
                "The formula's sums run over too many levels, or unknown ones, to be worked out. "
                "written_out() gives its terms for levels of your choice."
            )
        return self.computed or self

    @cached_property
    def symbols(self) -> list[sympy.Symbol]:
        """The inputs, by name."""
        if self.computed is not None:
            return self.computed.symbols
        used = set().union(self.expr.free_symbols, *(part.free_symbols for _, part in self.steps))
        return sorted(used - {symbol for symbol, _ in self.steps}, key=lambda symbol: symbol.name)

    @property
    def keys(self) -> list[Key]:
        """The inputs, as :meth:`evaluate` takes them."""
        known = {quantity.symbol: quantity for quantity in self.explicit.quantities}
        return [known.get(symbol, symbol.name) for symbol in self.symbols]

    @property
    def terms(self) -> tuple[sympy.Expr, ...]:
        """The candidates of a maximum or a minimum; otherwise the one expression."""
        extreme = isinstance(self.expr, sympy.Max | sympy.Min)
        return tuple(self.expr.args) if extreme else (self.expr,)

    @cached_property
    def inputs(self) -> FormulaInputs:
        source = self.computed or self
        return FormulaInputs(
            source.symbols, source.values, source.quantities, source.implied, source.parameters
        )

    @cached_property
    def _function(self) -> Callable[[Mapping[sympy.Symbol, Any]], Any]:
        return compiled(self.expr, self.steps)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in self.__dict__.items() if key != "_function"}

    def evaluate(self, values: Mapping[Any, Any] | None = None, /, **named: Any) -> Value:
        """Return the formula's value.

        Parameters
        ----------
        values : mapping, optional
            Numbers or arrays for some of the :attr:`keys`. The others are the data's, or neutral.
        **named : float or array
            More of them, by name.

        Returns
        -------
        float or array
            What ``at()`` returns. Where the formula would give something else, it refuses.

        Examples
        --------
        >>> asm.published(2.0).relax(asm.Confounder()).formula().evaluate(effect=4, imbalance=0.25)
        1.0
        """
        formula = self.explicit
        known = formula.inputs.resolve({**(values or {}), **named})
        result = np.asarray(formula._function(known), dtype=float)
        if formula.guard is not None:
            formula.guard(known, result)
        return float(result) if result.ndim == 0 else result

    def changed(self, change: Callable[[Self], Self]) -> Self:
        """Apply one change to the formula as it is shown, and to what is worked out in its place."""
        return replace(change(self), computed=self.computed and change(self.computed))

    def mapped(self, function: Callable[[sympy.Expr], sympy.Expr]) -> Self:
        """Return a function of the formula. A guard still judges the value before it."""

        def change(formula: Self) -> Self:
            guard = formula.guard and _GuardBefore(formula.guard, formula.expr, formula.steps)
            return replace(formula, expr=function(formula.expr), guard=guard)

        return self.changed(change)

    def given(self, values: Mapping[Any, float]) -> Self:
        """Return the same formula with more default values."""
        more = {self.inputs.symbol(key): value for key, value in values.items()}
        return self.changed(lambda formula: replace(formula, values={**formula.values, **more}))

    def fixing(self, values: Mapping[Any, Any]) -> Self:
        """Return the formula with some inputs replaced by numbers or expressions, as it stands."""
        swap = {symbol_of(key): sympy.S.One * value for key, value in values.items()}
        return self.changed(lambda formula: swapped(formula, swap))

    def equations(self) -> list[tuple[sympy.Symbol, sympy.Expr]]:
        """Return (left side, right side) for the result and then for each step."""
        return [(sympy.Symbol(self.name), self.expr), *self.steps]

    def notations(self) -> Mapping[Any, Notation]:
        usual = {quantity.symbol: notation_of(quantity) for quantity in self.quantities}
        usual |= self.notation
        for symbol, latex in self.tex.items():
            usual[symbol] = replace(
                usual.get(symbol, Notation("")), latex=latex.replace("@", "@{}")
            )
        return usual


@dataclass(frozen=True, repr=False, eq=False)
class TwoEnds(Equations):
    """What a :class:`~assumptio.results.formula.BoundsFormula` gathers from its two ends."""

    lower: Any
    upper: Any

    def __post_init__(self) -> None:
        for name in ("lower", "upper"):
            if (end := getattr(self, name)).name != name:
                object.__setattr__(self, name, end.changed(partial(replace, name=name)))

    @property
    def expr(self) -> sympy.Tuple:
        return sympy.Tuple(self.lower.expr, self.upper.expr)

    @property
    def steps(self) -> Steps:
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

    def equations(self) -> list[tuple[sympy.Symbol, sympy.Expr]]:
        if self.lower.expr == self.upper.expr:
            return [(sympy.Symbol("effect"), self.lower.expr), *self.steps]
        return [self.lower.equations()[0], self.upper.equations()[0], *self.steps]

    def _on_both(self, change: Callable[[Any], Any]) -> Self:
        return replace(self, lower=change(self.lower), upper=change(self.upper))

    def changed(self, change: Callable[[Any], Any]) -> Self:
        return self._on_both(lambda end: end.changed(change))

    def given(self, values: Mapping[Any, float]) -> Self:
        return self._on_both(lambda end: end.given(values))

    def fixing(self, values: Mapping[Any, Any]) -> Self:
        return self._on_both(lambda end: end.fixing(values))


@dataclass(frozen=True)
class _GuardBefore:
    """Calls a guard with the value of the expression that it was made for."""

    guard: Guard
    expr: sympy.Expr
    steps: Steps

    def __call__(self, known: Mapping[sympy.Symbol, Any], result: Any) -> None:
        self.guard(known, np.asarray(compiled(self.expr, self.steps)(known), dtype=float))
