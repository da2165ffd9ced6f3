"""Programs whose coefficients are products of factors: cell statistics and parameters.

One parametrised program gives the program at the estimates, its derivatives in them, the program
over a box of them, and the program in exact or symbolic numbers. Factor 0 is the number 1, and the
parameters follow. A negative index is a :func:`reciprocal`. Column -1 is the constant.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.linear_programs import LinearProgram

COST = 0
DIVISOR = 1
FIRST_ROW = 2


def parameter_factor(position: int) -> int:
    """Return the factor of the parameter at this position."""
    return position + 1


def reciprocal(factor: Any) -> Any:
    """Return the index that stands for one over a factor. It counts from the end, as -1 - k."""
    return ~factor


@dataclass(frozen=True, eq=False)
class AffineForms:
    """Linear forms, as entries: ``row`` gains ``coefficient * prod(factors) * x[column]``."""

    row: Integers
    column: Integers
    coefficient: Floats
    factors: Integers

    @classmethod
    def of(cls, row: Any, column: Any, coefficient: Any = 1.0, *factors: Any) -> AffineForms:
        """Broadcast the arguments against each other."""
        size = np.broadcast(row, column, coefficient, *factors).size
        values = np.empty(size)
        indices = np.empty((2 + len(factors), size), np.int64)
        values[:] = coefficient
        for line, given in zip(indices, (row, column, *factors), strict=True):
            line[:] = given
        indices = indices[:, kept := values != 0]
        return cls(indices[0], indices[1], values[kept], indices[2:].T)

    @classmethod
    def sum(cls, forms: Sequence[AffineForms]) -> AffineForms:
        sizes = np.cumsum([0, *(len(form.row) for form in forms)])
        factors = np.zeros((sizes[-1], max(form.factors.shape[1] for form in forms)), np.int64)
        for start, form in zip(sizes, forms, strict=False):
            factors[start : start + len(form.row), : form.factors.shape[1]] = form.factors
        return cls(
            np.concatenate([form.row for form in forms]),
            np.concatenate([form.column for form in forms]),
            np.concatenate([form.coefficient for form in forms]),
            factors,
        )

    def __add__(self, other: AffineForms) -> AffineForms:
        return AffineForms.sum([self, other])

    def __sub__(self, other: AffineForms) -> AffineForms:
        return self + other * -1.0

    def __mul__(self, number: float) -> AffineForms:
        return AffineForms(self.row, self.column, self.coefficient * number, self.factors)

    def times(self, factor: int) -> AffineForms:
        more = np.full((len(self.row), 1), factor)
        return replace(self, factors=np.hstack([self.factors, more]))

    def take(self, entries: Mask | Integers) -> AffineForms:
        where = self.row[entries], self.column[entries]
        return AffineForms(*where, self.coefficient[entries], self.factors[entries])

    def collected(self) -> AffineForms:
        """Return the same forms with like terms added up, so that what cancels is gone."""
        terms = np.column_stack([self.row, self.column, np.sort(self.factors, axis=1)])
        distinct, place = np.unique(terms, axis=0, return_inverse=True)
        totals = np.bincount(place.ravel(), self.coefficient, len(distinct)).astype(float)
        return AffineForms(distinct[:, 0], distinct[:, 1], totals, distinct[:, 2:]).take(
            totals != 0
        )

    def shifted(self, rows: int) -> AffineForms:
        return AffineForms(self.row + rows, self.column, self.coefficient, self.factors)

    def picked(self, rows: Integers) -> AffineForms:
        """Return the forms of these rows, in this order; a row may be picked twice."""
        order = np.argsort(self.row, kind="stable")
        starts, stops = (np.searchsorted(self.row[order], rows, side) for side in ("left", "right"))  # type: ignore[call-overload]
        new = np.repeat(np.arange(len(rows)), stops - starts)
        within = np.arange(len(new)) - np.searchsorted(new, new)
        return replace(self.take(order[starts[new] + within]), row=new)


@dataclass(frozen=True)
class Applicability:
    """``rows`` apply only while ``factor`` lies between ``least`` and ``most``."""

    rows: range
    factor: int
    least: float
    most: float


def _with_reciprocals(values: Floats) -> Floats:
    with np.errstate(divide="ignore", over="ignore"):
        return np.concatenate([values, 1 / values[::-1]])


@dataclass(frozen=True, eq=False)
class ParametrisedProgram:
    """A program's entries: its cost in row 0, any divisor in row 1, and then its rows."""

    entries: AffineForms
    equal: Mask
    free: Mask
    ratio: bool = False
    applicability: tuple[Applicability, ...] = ()
    choices: Integers | None = None

    @cached_property
    def plain_factors(self) -> Integers:
        """Each entry's factors, reciprocals not told apart."""
        return np.maximum(self.entries.factors, ~self.entries.factors)

    def live(self, values: Floats) -> Mask:
        """Return which entries are in rows that apply."""
        live = np.ones(len(self.equal) + FIRST_ROW, bool)
        for gate in self.applicability:
            if not gate.least <= values[gate.factor] <= gate.most:
                live[gate.rows.start + FIRST_ROW : gate.rows.stop + FIRST_ROW] = False
        return live[self.entries.row]

    def _products(self, values: Floats, live: Mask) -> Floats:
        factors = _with_reciprocals(values)[self.entries.factors]
        return np.where(live[:, None], factors, 0.0).prod(axis=1) * live

    def _assemble(self, numbers: Floats) -> LinearProgram:
        row = self.entries.row
        size = len(self.free)
        column = self.entries.column % (size + 1)
        cost, divisor = (
            np.bincount(column[row == line], numbers[row == line], size + 1).astype(float)
            for line in (COST, DIVISOR)
        )
        body = row >= FIRST_ROW
        fixed = body & (column == size)
        inner = body & (column < size)
        constant = np.bincount(row[fixed] - FIRST_ROW, numbers[fixed], len(self.equal)).astype(
            float
        )
        where = row[inner] - FIRST_ROW, column[inner]
        matrix = sparse.csc_array((numbers[inner], where), (len(self.equal), size))
        matrix.eliminate_zeros()
        divides = divisor if self.ratio else None
        return LinearProgram(matrix, constant, self.equal, self.free, cost, divides, self.choices)

    def at(self, values: Floats, live: Mask | None = None) -> LinearProgram:
        """Return the program when the factors have these values."""
        live = self.live(values) if live is None else live
        return self._assemble(self.entries.coefficient * self._products(values, live))

    def by_parameter(self, values: Floats, first_statistic: int) -> list[LinearProgram]:
        """Return the program's part with no parameter, and then its slope in each parameter.

        A row that holds a parameter's reciprocal is first multiplied by that parameter. No entry
        may then hold two parameters.
        """
        entries = self.entries
        is_parameter = (self.plain_factors > 0) & (self.plain_factors < first_statistic)
        held = np.where(is_parameter, entries.factors, 0).sum(axis=1)
        divides = np.zeros(len(self.equal) + FIRST_ROW, np.int64)
        divides[entries.row[held < 0]] = reciprocal(held[held < 0])
        held = np.where(held < 0, 0, held + divides[entries.row])
        live = self.live(values)
        without = np.append(np.ones(first_statistic), values[first_statistic:])
        return [self.at(without, live & (held == factor)) for factor in range(first_statistic)]

    def _distinct_terms(self, first_statistic: int) -> tuple[Integers, Integers]:
        """Return the distinct products of statistics, 1 being the first, and each entry's."""
        factors = np.where(self.plain_factors >= first_statistic, self.entries.factors, 0)
        factors = np.column_stack([np.sort(factors, axis=1), np.zeros(len(factors), np.int64)])
        keyed = np.column_stack([factors.any(axis=1), factors])
        distinct, which = np.unique(np.vstack([0 * keyed[:1], keyed]), axis=0, return_inverse=True)
        return distinct[:, 1:].astype(np.int64), which.ravel()[1:]

    def by_term(self, values: Floats, first_statistic: int) -> Floats:
        """Return, for each product of statistics, the lines (cost, divisor, rows) that it multiplies."""
        distinct, which = self._distinct_terms(first_statistic)
        ones = np.append(values[:first_statistic], np.ones(len(values) - first_statistic))
        numbers = self.entries.coefficient * self._products(ones, self.live(values))
        lines = np.zeros((len(distinct), len(self.equal) + FIRST_ROW, len(self.free) + 1))
        np.add.at(lines, (which, self.entries.row, self.entries.column), numbers)
        return lines

    def terms(self, factors: np.ndarray, first_statistic: int) -> np.ndarray:
        """Return the products of :meth:`by_term`, for each row of the factors' values."""
        distinct, _ = self._distinct_terms(first_statistic)
        products = np.ones((len(distinct), len(factors)), factors.dtype)
        for product, indices in zip(products, distinct, strict=True):
            for index in indices[indices != 0]:
                product *= factors[:, index] if index > 0 else 1 / factors[:, reciprocal(index)]
        return products.T

    def shift(self, factor: int) -> Floats | None:
        """Return how the constants move with a factor; None if it does anything else."""
        entries = self.entries.take((self.plain_factors == factor).any(axis=1))
        if (entries.column >= 0).any() or (np.abs(entries.factors).sum(axis=1) != factor).any():
            return None
        return np.bincount(entries.row - FIRST_ROW, entries.coefficient, len(self.equal)).astype(
            float
        )

    def derivatives(self, values: Floats, x: Floats) -> sparse.csr_array:
        """Return the derivative of each line (cost, divisor, rows) at x in each factor."""
        live = self.live(values)
        entries = self.entries.take(live)
        plain = self.plain_factors[live]
        factors = _with_reciprocals(values)[entries.factors]
        weight = entries.coefficient * np.append(x, 1.0)[entries.column]
        slopes = np.where(entries.factors < 0, -(factors**2), 1.0)
        for place in range(factors.shape[1]):
            slopes[:, place] *= weight * np.delete(factors, place, axis=1).prod(axis=1)
        where = np.repeat(entries.row, factors.shape[1]), plain.ravel()
        return sparse.csr_array((slopes.ravel(), where), (len(self.equal) + FIRST_ROW, len(values)))

    def rows_with(self, factors: Mask) -> Mask:
        """Return which rows hold any of these factors."""
        lines = self.entries.row[factors[self.plain_factors].any(axis=1)]
        return np.bincount(lines, minlength=len(self.equal) + FIRST_ROW)[FIRST_ROW:] > 0

    def over(self, values: Floats, least: Floats, most: Floats) -> LinearProgram:
        """Return a program that contains the program at every point of a box of factors.

        Each row, and the target, may take any value between its least and its greatest, by a new
        column that the gap between them limits. The size of a free x is another new column.
        """
        return self._collected._over(values, least, most)

    @cached_property
    def _collected(self) -> ParametrisedProgram:
        return replace(self, entries=self.entries.collected())

    def _over(self, values: Floats, least: Floats, most: Floats) -> LinearProgram:
        live = self.live(values)
        index = self.entries.factors
        low, high = (
            np.where(live[:, None], np.concatenate([a, _with_reciprocals(b)[len(b) :]])[index], 0.0)
            for a, b in ((least, most), (most, least))
        )
        bottom = top = self.entries.coefficient * live
        for place in range(index.shape[1]):
            corners = [end * side[:, place] for end in (bottom, top) for side in (low, high)]
            bottom = np.min(corners, axis=0)
            top = np.max(corners, axis=0)
        program = self._assemble((bottom + top) / 2)
        size = len(self.free)
        vague = top > bottom
        lines, line = np.unique(self.entries.row[vague], return_inverse=True)
        free = np.flatnonzero(self.free)
        count = len(lines)
        # New columns: a move up and a move down for each vague line, then each free x's size.
        width = size + 2 * count + len(free)
        moves = sparse.csr_array(
            (np.repeat([1.0, -1.0], count), (np.tile(lines, 2), np.arange(2 * count))),
            (len(self.equal) + FIRST_ROW, width - size),
        )
        program = program.widened(moves[FIRST_ROW:])
        for target, move in zip((program.cost, program.divisor), moves[:2].toarray(), strict=True):
            if target is not None:
                target[size:-1] = move
        sizes = np.append(np.arange(size), width)
        sizes[free] = size + 2 * count + np.arange(len(free))
        limits = [
            AffineForms.of(line, sizes[self.entries.column[vague]], (top - bottom)[vague] / 2),
            AffineForms.of(np.tile(np.arange(count), 2), size + np.arange(2 * count), -1.0),
        ]
        for start, sign in ((count, 1.0), (count + len(free), -1.0)):
            rows = start + np.arange(len(free))
            limits += [AffineForms.of(rows, sizes[free]), AffineForms.of(rows, free, sign)]
        every = AffineForms.sum(limits)
        shape = count + 2 * len(free), width + 1
        return program.restricted(
            sparse.csc_array((every.coefficient, (every.row, every.column)), shape)
        )
