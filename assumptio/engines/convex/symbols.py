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

from assumptio.engines.convex.program import Program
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


def extreme(kind: Any, terms: Iterable[sympy.Expr]) -> sympy.Expr:
    """Return the largest or the least of some terms, without comparing every pair of them."""
    distinct = list(dict.fromkeys(terms))
    if len(distinct) == 1:
        return distinct[0]
    found = sympy.Expr.__new__(kind, *distinct)  # even evaluate=False sorts them, slowly
    found._argset = frozenset(distinct)
    return found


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
        for factor, parameter in enumerate(program.layout.problem.parameters, start=1):
            self._named[factor] = parameter.symbol
            self.values[parameter.symbol] = float(point[factor - 1])

    def quantity(self, factor: Any) -> sympy.Expr:
        """Return the symbol of a statistic, a mean being in the outcome's own units."""
        if not factor:
            return sympy.S.One
        quantity = self.statistics.quantity(int(factor))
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
        found: dict[tuple[int, int], list[sympy.Expr]] = defaultdict(list)
        parts = entries.row, entries.column, entries.coefficient, entries.factors
        for line, column, coefficient, factors in zip(*(a.tolist() for a in parts), strict=True):
            found[line, column].append(sympy.Mul(number(coefficient), *map(self.factor, factors)))
        return {place: sympy.Add(*terms) for place, terms in found.items()}

    def combinations(
        self, weights: Any, rows: Iterable[int], start: Any = sympy.S.Zero
    ) -> list[sympy.Expr]:
        """Return ``start`` plus the rows' constants, weighted by each line of fractions."""
        lines = [row + FIRST_ROW for row in rows]
        used = [place for place in range(len(lines)) if weights[:, place].any()]
        constants = self.lines(lines[place] for place in used)
        parts = [start, *(constants.get((lines[place], -1), sympy.S.Zero) for place in used)]
        spread = [
            (part if part.is_Symbol else part.expand()).as_coefficients_dict() for part in parts
        ]
        monomials = list(dict.fromkeys(key for each in spread for key in each))
        table = np.zeros((len(weights), len(monomials)), object)
        for column, each in zip([1, *(weights[:, place] for place in used)], spread, strict=True):
            for monomial, value in each.items():
                table[:, monomials.index(monomial)] += column * (
                    value.p if value.q == 1 else Fraction(value.p, value.q)
                )
        multiples: list[dict[Any, sympy.Expr]] = [
            {value: number(value) * monomial for value in set(column) if value}
            for monomial, column in zip(monomials, table.T.tolist(), strict=True)
        ]
        # Sums are built in sympy's own order, which is far quicker than having it collect them.
        every = sorted({term for each in multiples for term in each.values()}, key=_canonical)
        rank = {term: (not term.is_Number, place) for place, term in enumerate(every)}
        ranked = [{value: (rank[term], term) for value, term in each.items()} for each in multiples]
        return [
            sympy.Add._from_args(
                [term for _, term in sorted(ranked[j][v] for j, v in enumerate(line) if v)], True
            )
            for line in table.tolist()
        ]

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
        return Formula(expr, (), values, tuple(self.quantities), name, (*notes, *layout.notes))


_canonical = cmp_to_key(sympy.Basic.compare)
