"""Closed forms. A formula is the computation: it evaluates to what the model returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import sympy

from assumptio.display.notation import as_latex
from assumptio.errors import InputError, listing, suggestion
from assumptio.language.symbolic import as_function
from assumptio.language.terms import Quantity
from assumptio.results.answer import Answer

Key = str | Quantity
#: Takes every input and the result, and raises ``Refused`` if the result is not the model's.
Guard = Callable[[Mapping[sympy.Symbol, Any], Any], None]


def symbol_of(key: Any) -> sympy.Symbol:
    """Return the symbol for a name, a Parameter, or a quantity such as ``asm.cov("Y", "Z")``."""
    if isinstance(key, str):
        return sympy.Symbol(key)
    if not isinstance(key, sympy.Symbol) and not hasattr(key, "symbol"):
        raise InputError(f"A key is a parameter's name or a quantity such as asm.cov; got {key!r}")
    return key if isinstance(key, sympy.Symbol) else key.symbol


class Equations(Answer):
    """An answer that is shown as a list of equations."""

    notes: Any

    def equations(self) -> list[tuple[sympy.Symbol, sympy.Expr]]:
        raise NotImplementedError

    def latex(self, names: Mapping[Any, str] | None = None) -> str:
        raise NotImplementedError

    def headline(self) -> str:
        return "\n".join([*_lines(self.equations()), *self.notes])

    def to_frame(self) -> pd.DataFrame:
        rows = [(symbol.name, sympy.sstr(expr, order="none")) for symbol, expr in self.equations()]
        return pd.DataFrame(rows, columns=["symbol", "expression"])

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"

    def _repr_html_(self) -> Any:
        return None  # so that notebooks typeset the LaTeX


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
        tex = {**self.tex, **{symbol_of(key): value for key, value in (names or {}).items()}}
        return _with_steps(as_latex(self.expr, tex), self.steps, tex)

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


def _lines(equations: Iterable[tuple[sympy.Symbol, sympy.Expr]]) -> list[str]:
    return [f"{symbol.name} = {sympy.sstr(expr, full_prec=False)}" for symbol, expr in equations]


def _with_steps(head: str, steps: Iterable[tuple[Any, Any]], tex: Mapping[Any, str]) -> str:
    lines = [f"& {as_latex(symbol, tex)} = {as_latex(part, tex)}" for symbol, part in steps]
    if not lines:
        return head
    body = r" \\ ".join([rf"& {head}, \quad \text{{where}}", *lines])
    return rf"\begin{{aligned}} {body} \end{{aligned}}"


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
    def tex(self) -> Mapping[sympy.Symbol, str]:
        return {**self.lower.tex, **self.upper.tex}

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
        tex = {**self.tex, **{symbol_of(key): value for key, value in (names or {}).items()}}
        lower, upper = (as_latex(end.expr, tex) for end in (self.lower, self.upper))
        return _with_steps(rf"\left[ {lower},\; {upper} \right]", self.steps, tex)

    def equations(self) -> list[tuple[sympy.Symbol, sympy.Expr]]:
        ends = zip(sympy.symbols("lower upper"), self.expr, strict=True)
        return [*ends, *self.steps]
