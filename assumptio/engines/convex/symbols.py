"""A program's constants as sympy expressions in observed quantities and the parameters."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction
from functools import cmp_to_key
from statistics import multimode
from typing import Any

import numpy as np
import sympy

from assumptio.algebra.domain import POSITIVE, PROBABILITY, SymbolDomain, SymbolRange
from assumptio.algebra.rational import MAX_VARIABLES, substituted
from assumptio.algebra.shortest import operations, simplest
from assumptio.engines.convex.program import Program
from assumptio.language.assumptions.shape import Restrict
from assumptio.language.relaxations.violated import Violated
from assumptio.language.terms import Quantity
from assumptio.results.formula import Formula
from assumptio_solvers.arrays import Floats
from assumptio_solvers.cell_programs import FIRST_ROW
from assumptio_solvers.rational import fraction


def number(value: float | Fraction) -> sympy.Expr:
    """Return the rational, or the infinity, that a number stands for."""
    if isinstance(value, float) and math.isinf(value):
        return sympy.oo if value > 0 else -sympy.oo
    exact = fraction(value) if isinstance(value, float) else value
    return sympy.Rational(exact.numerator, exact.denominator)


class Symbols:
    """Names factors, and remembers the values of those named."""

    def __init__(self, program: Program, point: Floats) -> None:
        self.program = program
        self.point = point
        self.statistics = program.statistics.for_display()
        self._numbers = program.values(point)
        self._named: dict[int, sympy.Expr] = {0: sympy.S.One}
        self.quantities: list[Quantity] = []
        self.values: dict[sympy.Symbol, float] = {}
        self._symbols: dict[int, sympy.Symbol] = {}
        #: Probabilities that were used up, each written in the others.
        self.implied: dict[sympy.Symbol, sympy.Expr] = {}
        #: The constants of lines that have been rewritten.
        self.restated: dict[int, sympy.Expr] = {}
        for factor, parameter in enumerate(program.layout.problem.parameters, start=1):
            self._named[factor] = parameter.symbol
            self.values[parameter.symbol] = float(point[factor - 1])

    def quantity(self, factor: Any) -> sympy.Expr:
        """Return the symbol of a statistic, a mean being in the outcome's own units."""
        if not factor:
            return sympy.S.One
        if int(factor) in self._symbols:
            return self._symbols[int(factor)]
        quantity = self.statistics.quantity(int(factor))
        self._symbols[int(factor)] = quantity.symbol
        statistics = self.statistics
        if factor >= len(self._numbers):
            self._numbers = np.append(self._numbers, statistics.values()[len(self._numbers) :])
        if (symbol := quantity.symbol) not in self.values:
            value = float(self._numbers[factor])
            self.quantities.append(quantity)
            self.values[symbol] = (
                statistics.centre + statistics.scale * value if quantity.node.op == "E" else value
            )
        return symbol

    def factor(self, factor: int) -> sympy.Expr:
        if factor < 0:
            return 1 / self.factor(~factor)
        if factor not in self._named:
            symbol = self.quantity(factor)
            if self.statistics.quantity(factor).node.op == "E":
                symbol = (symbol - number(self.statistics.centre)) / number(self.statistics.scale)
            self._named[factor] = symbol
        return self._named[factor]

    def lines(
        self, wanted: Iterable[int], constants: bool = True
    ) -> dict[tuple[int, int], sympy.Expr]:
        """Return the entries of some lines, by (line, column): the constants, or else the rest."""
        parametrised = self.program.parametrised
        entries = parametrised.entries
        kept = parametrised.live(self.program.values(self.point)) & np.isin(
            entries.row, list(wanted)
        )
        entries = entries.take(kept & ((entries.column < 0) == constants))
        terms: dict[tuple[int, int], list[sympy.Expr]] = defaultdict(list)
        parts = entries.row, entries.column, entries.coefficient, entries.factors
        for line, column, coefficient, factors in zip(*(a.tolist() for a in parts), strict=True):
            terms[line, column].append(sympy.Mul(number(coefficient), *map(self.factor, factors)))
        restated = {(line, -1): value for line, value in self.restated.items() if constants}
        return {place: sympy.Add(*parts) for place, parts in terms.items()} | restated

    def combinations(
        self,
        weights: Any,
        rows: Iterable[int],
        start: Any = sympy.S.Zero,
        *,
        over: int = 1,
        shortest: bool = False,
    ) -> list[sympy.Expr]:
        """Return ``start`` plus the rows' constants, weighted by each line of ``weights / over``.

        If ``shortest``, each sum loses what terms it can by probabilities adding up to 1.
        """
        lines = [row + FIRST_ROW for row in rows]
        used = [place for place in range(len(lines)) if weights[:, place].any()]
        constants = self.lines(lines[place] for place in used)
        parts = [start, *(constants.get((lines[place], -1), sympy.S.Zero) for place in used)]
        expansions = [(p if p.is_Symbol else p.expand()).as_coefficients_dict() for p in parts]
        groups = self._unit_sums() if shortest else []
        monomials = [sympy.S.One, *(key for each in (*expansions, *groups) for key in each)]
        places = {key: place for place, key in enumerate(dict.fromkeys(monomials))}
        # Whole numbers over one denominator are far quicker than fractions.
        scale = math.lcm(*(value.q for each in expansions for value in each.values()))
        coefficients = np.zeros((len(parts), len(places)), object)
        for line, expansion in zip(coefficients, expansions, strict=True):
            for monomial, value in expansion.items():
                line[places[monomial]] = value.p * scale // value.q
        table = over * coefficients[0] + _product(weights[:, used], coefficients[1:])
        for group in groups:
            _use_up(table, [places[symbol] for symbol in group])
        return _sums(table, list(places), over * scale)

    def _unit_sums(self) -> list[list[sympy.Expr]]:
        """Return the groups of probabilities that add up to 1, of which one has been named."""
        named = [factor for factor in self._symbols if factor >= self.program.first_statistic]
        groups = dict.fromkeys(tuple(self.statistics.siblings(factor)) for factor in named)
        return [[self.quantity(factor) for factor in group] for group in groups if group]

    def domain(self) -> SymbolDomain:
        """Return the ranges of the probabilities and the means named so far, and of the shares."""
        layout = self.program.layout
        spans = {"P": PROBABILITY, "E": SymbolRange(*layout.support)}
        ranges = {each.symbol: spans[each.node.op] for each in self.quantities}
        # A formula in a Restrict's slack also serves for a tighter one, whose slack is negative.
        doubts = (
            v for v in layout.problem.relaxed(Violated) if not isinstance(v.assumption, Restrict)
        )
        return SymbolDomain(ranges | {each.parameters[0].symbol: POSITIVE for each in doubts})

    def used_up(self, expr: sympy.Expr) -> sympy.Expr:
        """Return an expression at its simplest, with P(A) written as 1 - P(not A) where that helps."""
        groups = self._unit_sums()
        domain = self.domain()
        if len(expr.free_symbols) > MAX_VARIABLES:
            return expr
        pairs = {first: 1 - sympy.Add(*rest) for first, *rest in groups if len(rest) <= 1}
        every = {first: 1 - sympy.Add(*rest) for first, *rest in groups}
        swaps = [pairs] if pairs == every else [pairs, every]
        options = [(simplest(substituted(expr, swap), domain), swap) for swap in swaps]
        shortest, swap = min(options, key=lambda option: operations(option[0]))
        self.implied |= {first: rest for first, rest in swap.items() if rest != 1}
        return shortest

    def tidied(self, expr: sympy.Expr) -> sympy.Expr:
        """Rewrite a sum with few terms, using that probabilities add up to 1, and scale it to 1."""
        first = self.program.first_statistic
        seen = set[int]()
        for factor in [k for k in self._named if k >= first]:
            if factor not in seen and (group := self.statistics.siblings(factor)):
                seen.update(group)
                parts = [*map(self.factor, group)]
                multiples = expr.as_coefficients_dict()
                commonest = min(multimode(multiples.get(part, 0) for part in parts))
                expr -= commonest * (sympy.Add(*parts) - 1)
        multiples = expr.as_coefficients_dict()
        return expr / max((abs(v) for term, v in multiples.items() if term != 1), default=1)

    def value(self, expr: sympy.Expr) -> float:
        return float(
            expr.xreplace({symbol: sympy.Float(v, 17) for symbol, v in self.values.items()})
        )

    def formula(self, expr: sympy.Expr, name: str, notes: Iterable[str] = ()) -> Formula:
        """Wrap an expression, with the data's values if there are any."""
        layout = self.program.layout
        open_ones = (
            {quantity.symbol for quantity in self.quantities}
            if layout.problem.data is None
            else set()
        )
        values = {symbol: value for symbol, value in self.values.items() if symbol not in open_ones}
        implied = {symbol: rest for symbol, rest in self.implied.items() if not expr.has(symbol)}
        notes = (*notes, *layout.notes)
        return Formula(expr, (), values, tuple(self.quantities), name, notes, implied=implied)


def _product(weights: Any, coefficients: Any) -> Any:
    """Multiply two matrices of exact numbers, in machine integers where they fit."""
    entries = {*weights.ravel().tolist(), *coefficients.ravel().tolist()}
    if all(isinstance(each, int) and abs(each) < 2**24 for each in entries):
        return (weights.astype(np.int64) @ coefficients.astype(np.int64)).astype(object)
    return weights @ coefficients


def _use_up(table: Any, columns: list[int]) -> None:
    """In each line, move the commonest coefficient of some probabilities to the constant, column 0."""
    block = table[:, columns]
    numbers = block.astype(float)
    counts = (numbers[:, :, None] == numbers[:, None, :]).sum(axis=2) + 0.5 * (numbers == 0)
    commonest = block[np.arange(len(block)), counts.argmax(axis=1)]
    table[:, columns] = block - commonest[:, None]
    table[:, 0] += commonest


def _sums(table: Any, monomials: list[sympy.Expr], denominator: int) -> list[sympy.Expr]:
    """Return each line's sum of multiples of the monomials, over a denominator."""
    multiples: list[dict[Any, sympy.Expr]] = [
        {value: number(value) / denominator * monomial for value in set(column) if value}
        for monomial, column in zip(monomials, table.T.tolist(), strict=True)
    ]
    # Sums are built in sympy's own order, which is far quicker than having it collect them.
    terms = {term for column in multiples for term in column.values()}
    ordered = sorted(terms, key=cmp_to_key(sympy.Basic.compare))
    ordered.sort(key=lambda term: not term.is_Number)
    rank = {term: place for place, term in enumerate(ordered)}
    ranks = [{value: rank[term] for value, term in column.items()} for column in multiples]
    sums = []
    for line in table.tolist():
        places = sorted([column[value] for column, value in zip(ranks, line, strict=True) if value])
        sums.append(sympy.Add._from_args([ordered[place] for place in places], True))
    return sums
