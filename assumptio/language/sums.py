"""Sums and integrals over covariates, inside sympy expressions.

In Σ_X E[Y | T = 1, X] P(X), the X is an :class:`Index`, and the mean and the probability are each a
:class:`Conditional`. To sympy they are symbols. Writing a sum out puts each level in place of its
index, which leaves ordinary quantities such as ``asm.E("Y", (T == 1) & (X == 0))``.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import sympy

from assumptio.display.notation import Notation, Spelling, Verbatim
from assumptio.errors import Refused
from assumptio.language.declaration import Level
from assumptio.language.notation import NotationTemplate, notation_of
from assumptio.language.terms import Node, Quantity

MAX_SUMMANDS = 2_000
_MOST_LISTED = 12


def variable(name: str) -> Node:
    """Return the tree of a variable."""
    return Node("var", (name,))


def takes(name: str, level: Level) -> Node:
    """Return the event that a variable takes a level."""
    return Node("==", (variable(name), Node("const", (level,))))


def all_of(events: Sequence[Node]) -> tuple[Node, ...]:
    """Return the conjunction of some events, or nothing if there are none."""
    return (reduce(lambda a, b: Node("&", (a, b)), events),) if events else ()


@dataclass(frozen=True)
class Index:
    """Variables that a sum runs over. ``primes`` tells two sums over one variable apart.

    Several variables may go by one ``letter``. A ``shift`` is added to a lone variable's value.
    """

    names: tuple[str, ...]
    primes: int = 0
    letter: str = ""
    shift: float = 0.0

    def latex(self, template: NotationTemplate) -> str:
        written = [self.letter] if self.letter else map(template.name, self.names)
        shift = f" {'+' if self.shift > 0 else '-'} {abs(self.shift):g}" * bool(self.shift)
        return ", ".join(each + "'" * self.primes for each in written) + shift

    @property
    def notation(self) -> Notation:
        template = NotationTemplate()
        latex = self.latex(template)
        if not self.letter:
            return Notation(latex, "", tuple(template.names))
        listed = ", ".join(f"@{at}" for at in range(min(len(self.names), _MOST_LISTED)))
        more = f" and {len(self.names) - _MOST_LISTED} more" * (len(self.names) > _MOST_LISTED)
        return Notation(latex, f"the covariates {listed}{more}", self.names[:_MOST_LISTED])


Cell = Mapping[Index, tuple[Level, ...]]


def _events(parts: Sequence[Node | Index], cell: Cell) -> list[Node]:
    events: list[Node] = []
    for part in parts:
        if isinstance(part, Index) and part not in cell:
            raise Refused("The formula shifts a variable, so it is no sum over cells.")
        if isinstance(part, Index):
            events += map(takes, part.names, cell[part])
        else:
            events.append(part)
    return events


@dataclass(frozen=True)
class Conditional:
    """A mean ("E") or a probability ("P") ``of`` something ``given`` events and indices."""

    op: str
    of: tuple[Node | Index, ...]
    given: tuple[Node | Index, ...] = ()
    recorded: tuple[str, ...] = ()

    @property
    def notation(self) -> Notation:
        template = NotationTemplate(self.recorded)

        def listed(parts: Sequence[Node | Index]) -> str:
            written = (p.latex(template) if isinstance(p, Index) else template.of(p) for p in parts)
            return ", ".join(written)

        latex = template.measure(self.op, listed(self.of), listed(self.given))
        return Notation(latex, "", tuple(template.names))

    def at(self, cell: Cell) -> Quantity:
        """Return the quantity that it is at some levels of its indices."""
        of, given = (all_of(_events(parts, cell)) for parts in (self.of, self.given))
        return Quantity(Node(self.op, (*of, *given)))


@dataclass(frozen=True)
class StratumValue:
    """A step of a formula that is worked out at each level of an index."""

    name: str
    plain: Notation
    index: Index

    def _with(self, argument: Callable[[NotationTemplate], str]) -> Notation:
        template = NotationTemplate()
        template.names = list(self.plain.names)
        latex = f"{self.plain.latex}({argument(template)})"
        return replace(self.plain, latex=latex, names=tuple(template.names))

    @property
    def notation(self) -> Notation:
        return self._with(self.index.latex)

    def notation_at(self, cell: Cell) -> Notation:
        return self._with(lambda t: ", ".join(t.name(Verbatim(v)) for v in cell[self.index]))


class Described(sympy.Symbol):
    """The symbol of an index, a conditional or a stratum's value, which is its ``payload``."""

    __slots__ = ("_identity", "payload")

    def __new__(cls, payload: Any) -> "Described":
        symbol = sympy.Symbol.__xnew__(cls, Spelling().in_text(payload.notation))
        symbol.payload = payload
        symbol._identity = repr(payload)
        return symbol

    def __getnewargs_ex__(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (self.payload,), {}

    def _hashable_content(self) -> tuple[Any, ...]:
        return self.name, self._identity

    def _latex(self, printer: Any, **options: Any) -> str:
        return Spelling().in_latex(self.notation)

    @property
    def notation(self) -> Notation:
        return self.payload.notation

    @property
    def weighs(self) -> bool:
        """Whether it is the probability of an index, which is written last in a product."""
        return any(isinstance(part, Index) for part in getattr(self.payload, "of", ()))


class Summed(sympy.Expr):
    """The sum of the first argument over the indices that are the others."""

    is_commutative = True
    is_number = False

    @property
    def indices(self) -> list[Index]:
        return [arg.payload for arg in self.args[1:] if isinstance(arg.payload, Index)]

    @property
    def summand(self) -> sympy.Expr:
        return self.args[0]

    @property
    def enclosure(self) -> tuple[Notation, Notation | None]:
        template = NotationTemplate()
        under = ", ".join(index.latex(template) for index in self.indices)
        return Notation(rf"\sum_{{{under}}}", "", tuple(template.names)), None

    def _latex(self, printer: Any) -> str:
        before, after = (Spelling().in_latex(each) if each else "" for each in self.enclosure)
        return rf"{before} \left({printer._print(self.args[0])}\right) {after}"


class Integrated(Summed):
    """The integral of the first argument by the probability that is the last."""

    @property
    def summand(self) -> sympy.Expr:
        return self.args[0] * self.args[-1]

    @property
    def enclosure(self) -> tuple[Notation, Notation | None]:
        measure = self.args[-1].notation
        return Notation(r"\int"), replace(measure, latex=f"d{measure.latex}")


def averaged(
    body: sympy.Expr, indices: Sequence[Index], given: Sequence[Node | Index], *, discrete: bool
) -> sympy.Expr:
    """Return the mean of an expression over the distribution of some indices, given some events.

    Factors that do not vary with them stay outside.
    """
    factors = sympy.Mul.make_args(body)
    varying = [each for each in factors if _varies(each, indices)]
    if not varying:
        return body
    outside = sympy.Mul(*(each for each in factors if each not in varying))
    weight = Described(Conditional("P", tuple(indices), tuple(given)))
    symbols = map(Described, indices)
    if discrete:
        return outside * Summed(sympy.Mul(*varying, weight), *symbols)
    return outside * Integrated(sympy.Mul(*varying), *symbols, weight)


def _varies(expr: sympy.Expr, indices: Sequence[Index]) -> bool:
    for symbol in expr.atoms(Described):
        payload = symbol.payload
        parts = (*payload.of, *payload.given) if isinstance(payload, Conditional) else ()
        parts += (payload.index,) if isinstance(payload, StratumValue) else ()
        if any(replace(part, shift=0.0) in indices for part in parts if isinstance(part, Index)):
            return True
    return False


class SumWriter:
    """Writes out sums over the ``levels`` of each index, and collects what that brings in.

    ``steps`` defines the symbols that stand for parts; those of a stratum are repeated in each.
    """

    def __init__(
        self,
        levels: Callable[[Index], Iterable[tuple[Level, ...]]],
        steps: Sequence[tuple[sympy.Symbol, sympy.Expr]],
        rebuilt: Callable[[sympy.Expr, Sequence[sympy.Expr]], sympy.Expr],
    ) -> None:
        self._levels = levels
        self._definitions = dict(steps)
        self._rebuilt = rebuilt
        self._summands_left = MAX_SUMMANDS
        self.steps: dict[sympy.Symbol, sympy.Expr] = {}
        self.quantities: dict[Quantity, None] = {}
        #: The conditional from which each quantity's symbol came.
        self.origins: dict[sympy.Symbol, Described] = {}
        self.notation: dict[sympy.Symbol, Notation] = {}

    def write(self, expr: sympy.Expr, cell: Cell) -> sympy.Expr:
        if isinstance(expr, Summed):
            return self._sum(expr, cell)
        if expr in self._definitions:
            return self._step(expr, cell)
        if isinstance(expr, Described):
            quantity = expr.payload.at(cell)
            self.quantities[quantity] = None
            self.origins[quantity.symbol] = expr
            if expr.payload.recorded:
                self.notation[quantity.symbol] = notation_of(quantity, expr.payload.recorded)
            return quantity.symbol
        args = [self.write(arg, cell) for arg in expr.args]
        return self._rebuilt(expr, args) if args else expr

    def _step(self, symbol: sympy.Symbol, cell: Cell) -> sympy.Symbol:
        written = symbol
        if isinstance(symbol, Described):
            written = sympy.Symbol(f"{symbol.payload.name}{list(cell[symbol.payload.index])}")
            self.notation[written] = symbol.payload.notation_at(cell)
        if written not in self.steps:
            definition = self.write(self._definitions[symbol], cell)
            self.steps[written] = definition
        return written

    def _sum(self, expr: Summed, cell: Cell) -> sympy.Expr:
        terms = []
        for levels in itertools.product(*map(self._levels, expr.indices)):
            self._summands_left -= 1
            if self._summands_left < 0:
                raise Refused(f"Written out, the sums have over {MAX_SUMMANDS:,} terms.")
            terms.append(
                self.write(expr.summand, {**cell, **dict(zip(expr.indices, levels, strict=True))})
            )
        return sympy.Add(*terms)
