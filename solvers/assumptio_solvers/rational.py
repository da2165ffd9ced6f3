"""Exact arithmetic on a program: its entries as fractions, sparse solves, and weak duality."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from math import prod

from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.cell_programs import COST, DIVISOR, FIRST_ROW, ParametrisedProgram

Line = dict[int, Fraction]


@lru_cache(maxsize=4096)
def fraction(value: float) -> Fraction:
    """Return the simple fraction that a float stands for, so that 0.1 is one tenth."""
    simple = Fraction(value).limit_denominator(10**9)
    return simple if float(simple) == value else Fraction(value)


@dataclass(frozen=True, eq=False)
class ExactProgram:
    """A program in fractions. Each line maps columns to coefficients, -1 to its constant.

    ``divisor`` is the constant 1 unless the target is a ratio. No column exceeds ``cap``, if given.
    """

    cost: Line
    divisor: Line
    rows: Sequence[Line]
    equal: Sequence[bool]
    free: Sequence[bool]
    cap: Fraction | None = None
    choices: Integers | None = None

    @classmethod
    def of(
        cls,
        program: ParametrisedProgram,
        values: Floats,
        exact: Callable[[int], Fraction],
        cap: float | None,
    ) -> ExactProgram:
        """Fill a parametrised program with ``exact(k)`` for factor k."""
        entries = program.entries.take(program.live(values))
        lines: list[Line] = [{} for _ in range(len(program.equal) + FIRST_ROW)]

        @lru_cache(maxsize=None)  # noqa: UP033
        def number(coefficient: float, *factors: int) -> Fraction:
            parts = (exact(k) if k >= 0 else 1 / exact(~k) for k in factors)
            return prod(parts, start=fraction(coefficient))

        parts = entries.row, entries.column, entries.coefficient, entries.factors
        for row, column, coefficient, factors in zip(*(a.tolist() for a in parts), strict=True):
            lines[row][column] = lines[row].get(column, 0) + number(coefficient, *factors)
        return cls(
            lines[COST],
            lines[DIVISOR] if program.ratio else {-1: Fraction(1)},
            lines[FIRST_ROW:],
            program.equal.tolist(),
            program.free.tolist(),
            None if cap is None else fraction(cap),
            program.choices,
        )

    def floor(
        self, target: Mapping[int, Fraction], multipliers: Sequence[Fraction]
    ) -> Fraction | None:
        """Return the least value of ``target`` that these multipliers of the rows prove, if any."""
        if len(multipliers) != len(self.rows):
            return None
        rest: Line = defaultdict(Fraction, target)
        for y, row, equal in zip(multipliers, self.rows, self.equal, strict=True):
            if y < 0 and not equal:
                return None
            for column, coefficient in row.items() if y else ():
                rest[column] -= y * coefficient
        if self.choices is not None:
            padded = [*multipliers, Fraction(0)]
            best = lru_cache(maxsize=None)(lambda *rows: max(padded[row] for row in rows))
            for column, options in enumerate(self.choices.tolist()):
                rest[column] -= sum(best(*rows) for rows in options)
        floor = rest.pop(-1, Fraction(0))
        for column, reduced in rest.items():
            if reduced < 0 or (reduced and self.free[column]):
                if self.cap is None or self.free[column]:
                    return None
                floor += reduced * self.cap
        return floor

    def against(self, sign: int, bound: Fraction) -> Line:
        """Return sign * (cost - bound * divisor), which is not negative if the bound holds."""
        return {
            column: sign * (self.cost.get(column, 0) - bound * self.divisor.get(column, 0))
            for column in {*self.cost, *self.divisor}
        }

    def prices(self, target: Line, columns: Integers, rows: Integers) -> list[Fraction] | None:
        """Return the multipliers of ``rows`` that leave nothing of ``target`` in ``columns``."""
        equations: dict[int, Line] = {j: {-1: target.get(j, Fraction(0))} for j in columns.tolist()}
        for i in rows.tolist():
            for column, coefficient in self.rows[i].items():
                if column in equations and coefficient:
                    equations[column][i] = coefficient
        solved = _solve(list(equations.values()))
        return (
            None if solved is None else [solved.get(i, Fraction(0)) for i in range(len(self.rows))]
        )


def _solve(equations: list[Line]) -> Line | None:
    """Solve sparse equations, each with its right side at -1; None if they conflict."""
    holders: dict[int, set[int]] = defaultdict(set)
    for position, equation in enumerate(equations):
        for unknown in equation:
            holders[unknown].add(position)
    steps = []
    done = set()
    for position in sorted(range(len(equations)), key=lambda i: len(equations[i])):
        done.add(position)
        equation = equations[position]
        if not (unknowns := [k for k, a in equation.items() if k >= 0 and a]):
            if equation[-1]:
                return None
            continue
        pivot = min(unknowns, key=lambda k: len(holders[k]))
        steps.append((pivot, equation))
        for other in holders[pivot] - done:
            if ratio := equations[other].get(pivot, 0) / equation[pivot]:
                for k in (*unknowns, -1):
                    equations[other][k] = equations[other].get(k, 0) - ratio * equation[k]
                    holders[k].add(other)
    solved: Line = {}
    for pivot, equation in reversed(steps):
        known = sum(a * solved[k] for k, a in equation.items() if k in solved)
        solved[pivot] = (equation[-1] - known) / equation[pivot]
    return solved
