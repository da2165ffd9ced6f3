"""Rewrite a program so that only its constants hold the data, as a formula for any data needs.

Under MTS, a row compares two arms' means, and so divides each arm's unknowns by that arm's share. The
data's own equations fix one of the two sums. Putting in its value, and multiplying the row by the other
arm's share, leaves plain numbers as coefficients.
"""

from collections import defaultdict
from dataclasses import replace
from fractions import Fraction

import numpy as np
import sympy

from assumptio.engines.convex.symbols import Symbols, number
from assumptio_solvers.cell_programs import COST, FIRST_ROW
from assumptio_solvers.rational import ExactProgram

_Vector = dict[int, Fraction]
_MOST_ENTRIES = 20_000


class _Equations:
    """Equations "vector + constant = 0" in echelon form, with symbolic constants."""

    def __init__(self) -> None:
        self._rows: list[tuple[int, _Vector, sympy.Expr]] = []

    def reduced(self, vector: _Vector, constant: sympy.Expr) -> tuple[_Vector, sympy.Expr]:
        """Return an equal affine form, which has no column on which an equation pivots."""
        for pivot, row, row_constant in self._rows:
            if multiple := vector.get(pivot, 0) / row[pivot]:
                sums = {j: vector.get(j, 0) - multiple * row.get(j, 0) for j in {*vector, *row}}
                vector = {j: value for j, value in sums.items() if value}
                constant -= number(multiple) * row_constant
        return vector, constant

    def add(self, vector: _Vector, constant: sympy.Expr) -> None:
        vector, constant = self.reduced(vector, constant)
        if vector:
            self._rows.append((min(vector), vector, constant))


def _by_factor(symbols: Symbols, lines: list[int]) -> dict[int, dict[sympy.Expr, _Vector]]:
    """Return each line's coefficients, as a vector of numbers for each product of statistics."""
    parts: dict[int, dict[sympy.Expr, _Vector]] = defaultdict(lambda: defaultdict(dict))
    for (line, column), entry in symbols.lines(lines, constants=False).items():
        for factor, value in entry.as_coefficients_dict().items():
            if value:
                parts[line][factor][column] = Fraction(value.p, value.q)
    return parts


def with_constant_rows(
    symbols: Symbols, exact: ExactProgram
) -> tuple[ExactProgram, sympy.Expr] | None:
    """Return an equal program with numbers as coefficients, and what multiplies its target; or None.

    The constants of the lines that change are left with ``symbols``.
    """
    parametrised = symbols.program.parametrised
    if len(parametrised.entries.row) > _MOST_ENTRIES or exact.choices is not None:
        return None
    lines = np.unique(parametrised.entries.row).tolist()
    parts = _by_factor(symbols, lines)
    constants = defaultdict(
        lambda: sympy.S.Zero, {line: v for (line, _), v in symbols.lines(lines).items()}
    )
    varying = [line for line in parts if set(parts[line]) != {1}]
    equations = _Equations()
    for line in (line for line in parts if line >= FIRST_ROW and line not in varying):
        if exact.equal[line - FIRST_ROW]:
            equations.add(parts[line][sympy.S.One], constants[line])
    shares = {each.symbol for each in symbols.quantities if each.node.op == "P"}
    rewritten = {}
    for line in varying:
        reduced = {factor: equations.reduced(v, sympy.S.Zero) for factor, v in parts[line].items()}
        free = [factor for factor, (rest, _) in reduced.items() if rest] or [sympy.S.One]
        is_target = line < FIRST_ROW
        if (
            len(free) > 1
            or not free[0].free_symbols <= shares
            or (is_target and parametrised.ratio)
        ):
            return None
        fixed = sum(factor * value for factor, (_, value) in reduced.items() if factor != free[0])
        constant = sympy.expand((constants[line] + fixed) / free[0])
        rewritten[line] = dict(parts[line].get(free[0], {})), constant, free[0]
    symbols.restated = {line: constant for line, (_, constant, _) in rewritten.items()}
    rows = [rewritten.get(row + FIRST_ROW, (line,))[0] for row, line in enumerate(exact.rows)]
    cost, _, multiplier = rewritten.get(COST, (exact.cost, None, sympy.S.One))
    return replace(exact, rows=rows, cost=cost), multiplier
