"""One stratum of the covariates, in symbols, and the formula that averages over all of them.

A derivation is made once, for a stratum X that stands for any. The sum over X is what is printed.
Written out over the strata that occur, with the data's value for each quantity, it is what is worked
out.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sympy

from assumptio.algebra.domain import POSITIVE, PROBABILITY, SymbolDomain
from assumptio.algebra.shortest import simplest
from assumptio.derivations.observed import ObservedCells
from assumptio.derivations.symbols import described, parameter_domain
from assumptio.display.notation import Notation
from assumptio.errors import Refused
from assumptio.language.declaration import Level
from assumptio.language.estimands import OddsRatio
from assumptio.language.sums import (
    Conditional,
    Described,
    Index,
    StratumValue,
    averaged,
    takes,
    variable,
)
from assumptio.language.terms import Node, Quantity
from assumptio.problem.problem import Problem
from assumptio.results.formula import Formula
from assumptio.results.manipulation import used_steps, written_out

MAX_STRATA = 256
_MOST_SPELLED = 12  # means and probabilities, counting each time that one stands
# Past so many covariates, or letters in their names, they go by one letter.
_MOST_NAMED = 3
_MOST_LETTERS = 6
#: Some variables, each at the level that has this position among its own.
Places = Mapping[str, int]


def recurs(*exprs: sympy.Expr) -> bool:
    """Whether some expressions hold so many means and probabilities that letters would read better."""
    parts = (part for expr in exprs for part in sympy.preorder_traversal(expr))
    return sum(isinstance(part, Described) for part in parts) > _MOST_SPELLED


def index_of(problem: Problem, names: Sequence[str], letters: str = "XWCLV") -> Index:
    """Return the index of some variables, under a letter that is no node's if they are many."""
    if len(names) <= 1 or (len(names) <= _MOST_NAMED and len("".join(names)) <= _MOST_LETTERS):
        return Index(tuple(names))
    free = (letter for letter in letters if letter not in problem.graph.nodes)
    return Index(tuple(names), letter=next(free, rf"\bar {letters[0]}"))


class SymbolicStratum:
    """Makes the symbols of one stratum of ``covariates``, and names the steps of a derivation.

    The variables ``recorded`` with error are starred. Unless ``in_steps``, nothing is named.
    """

    def __init__(
        self,
        cells: ObservedCells,
        covariates: Sequence[str],
        recorded: Sequence[str] = (),
        *,
        in_steps: bool = False,
    ) -> None:
        self.cells = cells
        self.problem = cells.problem
        self.index = index_of(self.problem, covariates) if covariates else None
        self.recorded = tuple(recorded)
        self.in_steps = in_steps
        #: Whether the quantities are those of a sample that is misread or selected.
        self.distorted = False
        #: Whether the outcome's mean and the share treated go by one letter each.
        self.abbreviates = False
        self._simplified: dict[sympy.Expr, sympy.Expr] = {}
        self._short: dict[sympy.Symbol, Notation] = {}
        self.steps: dict[sympy.Symbol, sympy.Expr] = {}
        self.notation: dict[sympy.Symbol, Notation] = {}
        self.ranges = dict(parameter_domain(self.problem).ranges)
        given = self.problem.estimand.given
        self._subgroup = () if given is None else (given,)

    def _events(self, places: Places) -> list[Node]:
        return [takes(name, self.cells.levels(name)[at]) for name, at in places.items()]

    def _symbol(self, op: str, of: Sequence[Node], given: Places) -> sympy.Symbol:
        events = self._events(given)
        treatments = sum(name in self.problem.estimand.treatments for name in given)
        index = [] if self.index is None else [self.index]
        held: Any = (*events[:treatments], *index, *events[treatments:], *self._subgroup)
        symbol = Described(Conditional(op, tuple(of), held, self.recorded))
        self._abbreviate(symbol, given)
        return symbol

    def _abbreviate(self, symbol: Described, given: Places) -> None:
        """Keep a letter for the outcome's mean and for the share treated, in case they recur."""
        problem = self.problem
        (name, *others) = (v for part in symbol.payload.of for v in part.variables)
        letters = {problem.outcome: r"\mu", **dict.fromkeys(problem.estimand.treatments, "e")}
        if (
            others
            or name not in letters
            or (name != problem.outcome and len(self.cells.levels(name)) > 2)
        ):
            return
        digits = "".join(map(str, given.values()))
        short = Notation(letters[name] + "^*" * self.distorted + f"_{{{digits}}}" * bool(digits))
        if self.index is not None:
            short = StratumValue("", short, self.index).notation
        self._short[symbol] = short.standing_for(symbol.notation)

    def probability(self, of: Places, given: Places) -> sympy.Symbol:
        """Return the symbol of a probability in the stratum. A treatment comes first in ``given``."""
        symbol = self._symbol("P", self._events(of), given)
        self.ranges[symbol] = PROBABILITY
        return symbol

    def mean(self, name: str, given: Places) -> sympy.Symbol:
        """Return the symbol of a variable's mean in the stratum."""
        symbol = self._symbol("E", [variable(name)], given)
        if self.cells.binary(name) or isinstance(self.problem.estimand, OddsRatio):
            self.ranges[symbol] = PROBABILITY
        elif self.problem.estimand.null == 1:
            self.ranges[symbol] = POSITIVE
        return symbol

    def distribution(self, cells: Sequence[Places], given: Places) -> list[sympy.Expr]:
        """Return the probabilities of all of some variables' cells; the first is 1 less the rest."""
        rest = [self.probability(cell, given) for cell in cells[1:]]
        return [1 - sympy.Add(*rest), *rest]

    def simplest(self, expr: sympy.Expr) -> sympy.Expr:
        if expr not in self._simplified:
            shortest = simplest(expr, SymbolDomain(self.ranges))
            self._simplified |= {expr: shortest, shortest: shortest}
        return self._simplified[expr]

    def named(
        self, expr: sympy.Expr, name: str, notation: Notation, *, varies: bool = True
    ) -> sympy.Expr:
        """Return a symbol that a step defines; one that ``varies`` has a value in each stratum."""
        if expr.is_Atom:
            return expr
        if varies and self.index is not None:
            symbol = Described(StratumValue(name, notation, self.index))
        else:
            symbol = sympy.Symbol(name)
            self.notation[symbol] = notation
        self.steps[symbol] = expr
        return symbol

    def part(self, expr: sympy.Expr, name: str, notation: Notation) -> sympy.Expr:
        """Return a share: as a step if the derivation is in steps, and else as it is."""
        if not self.in_steps:
            return expr
        symbol = self.named(self.simplest(expr), name, notation)
        if symbol in self.steps:
            self.ranges[symbol] = PROBABILITY
        return symbol

    def average(self, expr: sympy.Expr, among: Places) -> sympy.Expr:
        """Return the mean of an expression over the strata of some units."""
        if self.index is None:
            return expr
        given = [*self._events(among), *self._subgroup]
        discrete = self.cells.discrete(*self.index.names)
        return averaged(expr, [self.index], given, discrete=discrete)

    def formula(
        self, expr: sympy.Expr, name: str, notes: Sequence[str], *, from_data: bool
    ) -> Formula:
        """Return the formula. ``from_data`` says that its quantities are those of the rows."""
        steps = used_steps(expr, tuple(self.steps.items()))
        notes = (*notes, *self.cells.notes)
        notation = self.notation | (self._short if self.abbreviates else {})
        domain = SymbolDomain(self.ranges)
        shown = Formula(expr, steps, name=name, notes=notes, notation=notation, domain=domain)
        shown = described(replace(shown, null=self.problem.estimand.null or 0.0), self.problem)
        strata: list[tuple[Level, ...]] = []
        if self.index is not None:
            if not self.cells.discrete(*self.index.names):
                return shown
            listed = iter(self.cells.strata(self.index.names))
            strata = [levels for levels, _ in zip(listed, range(MAX_STRATA + 1), strict=False)]
            if len(strata) > MAX_STRATA:
                return shown
        explicit = written_out(shown, lambda _: strata)
        explicit = _with_complements(explicit, self.cells)
        explicit = _with_data(explicit, self.cells) if from_data else explicit
        return explicit if self.index is None else replace(shown, computed=explicit)


def _with_complements(formula: Formula, cells: ObservedCells) -> Formula:
    """Record the probabilities that were used up, and the means that are probabilities."""
    groups: dict[tuple[str, tuple[Node, ...]], dict[Level, sympy.Symbol]] = defaultdict(dict)
    for quantity in formula.quantities:
        event, *given = quantity.node.args
        if quantity.node.op == "P" and event.op == "==":
            groups[event.variables[0], tuple(given)][event.args[1].args[0]] = quantity.symbol
    others: dict[Quantity, sympy.Expr] = {}
    for (name, held), symbols in groups.items():
        levels = cells.levels(name)
        if list(symbols) and set(symbols) == set(levels[1:]):
            first = Quantity(Node("P", (takes(name, levels[0]), *held)))
            others[first] = 1 - sympy.Add(*symbols.values())
        if tuple(levels) == (0, 1) and 1 in symbols:
            others[Quantity(Node("E", (variable(name), *held)))] = symbols[1]
    others = {key: expr for key, expr in others.items() if key not in formula.quantities}
    implied = {quantity.symbol: expr for quantity, expr in others.items()}
    return replace(formula, quantities=(*formula.quantities, *others), implied=implied)


def _with_data(formula: Formula, cells: ObservedCells) -> Formula:
    """Give each quantity its value in the rows. That of an empty cell must not matter."""
    used = set(formula.symbols)
    held = [q for q in formula.quantities if q.symbol in used and cells.holds(*q.node.variables)]
    values = {quantity.symbol: cells.value(quantity) for quantity in held}
    empty = [quantity for quantity in held if math.isnan(values[quantity.symbol])]
    if empty:
        others = dict(zip(formula.symbols, formula.domain.typical(formula.symbols), strict=True))
        trials = {quantity.symbol: np.array([0.25, 0.5]) for quantity in empty}
        first, second = np.broadcast_to(formula.evaluate({**others, **values, **trials}), 2)
        if not math.isclose(first, second, rel_tol=1e-9, abs_tol=1e-12):
            raise Refused(
                f"No unit has {empty[0].node.args[1]}, and the formula needs both arms in every cell."
            )
    return replace(formula, values=values | {quantity.symbol: 0.5 for quantity in empty})
