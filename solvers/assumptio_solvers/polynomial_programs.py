"""Programs that are linear in some unknowns x and in products of linear forms in them.

The first columns of such a program are the *monomials*, and the rest are x. Monomial k is the product of
the forms listed in ``factors[k]``, and every form lies between 0 and 1.
"""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.linear_programs import LinearProgram

NO_FACTOR = -1
#: The most by which a witness may miss a row.
FEASIBLE = 1e-9
_FAR = 1e6


class OutOfTime(Exception):
    """The time that the user allowed is up."""


@dataclass(frozen=True)
class Allowance:
    """A multiple of the usual number of ``steps``, and any ``deadline`` on the monotonic clock."""

    steps: float = 1.0
    deadline: float | None = None

    def of(self, usual: float) -> int:
        return int(usual * self.steps)

    def seconds_left(self) -> float:
        """Return the time that is left; raise OutOfTime if there is none."""
        left = np.inf if self.deadline is None else self.deadline - time.monotonic()
        if left <= 0:
            raise OutOfTime
        return left


@dataclass
class Enclosure:
    """What is known of a minimum: it is proved to be at least ``outer``, and ``x`` attains ``inner``.

    ``outer`` is infinite if nothing fits. A solver improves it in place, so it is valid at any moment.
    """

    outer: float = -np.inf
    inner: float = np.inf
    x: Floats | None = field(default=None, repr=False)
    proof: str = ""

    @property
    def gap(self) -> float:
        return 0.0 if self.inner == self.outer else self.inner - self.outer

    def prove(self, bound: float, proof: str) -> None:
        if bound > self.outer and (bound < np.inf or self.x is None):
            self.proof = proof
            self.outer = bound

    def attain(self, value: float, x: Floats) -> None:
        if value < self.inner:
            self.x = x
            self.inner = value


@dataclass(frozen=True, eq=False)
class Monomials:
    """Products of the rows of ``forms @ x``. Each row of ``factors`` is padded with NO_FACTOR."""

    forms: sparse.csr_array
    factors: Integers

    def __len__(self) -> int:
        return len(self.factors)

    @cached_property
    def degrees(self) -> Integers:
        return (self.factors != NO_FACTOR).sum(axis=1)

    def padded(self, unknowns: int) -> Monomials:
        """Return the same monomials, in a longer x."""
        forms = self.forms
        shape = forms.shape[0], unknowns
        return replace(
            self, forms=sparse.csr_array((forms.data, forms.indices, forms.indptr), shape)
        )

    def values(self, x: Floats) -> Floats:
        return np.append(self.forms @ x, 1.0)[self.factors].prod(axis=1)

    def slopes(self, x: Floats) -> sparse.csr_array:
        """Return the derivative of each monomial in each form."""
        parts = np.append(self.forms @ x, 1.0)[self.factors]
        before = np.ones_like(parts)
        after = np.ones_like(parts)
        before[:, 1:] = np.cumprod(parts[:, :-1], axis=1)
        after[:, :-1] = np.cumprod(parts[:, :0:-1], axis=1)[:, ::-1]
        real = self.factors != NO_FACTOR
        starts = np.append(0, np.cumsum(self.degrees))
        shape = len(self), self.forms.shape[0]
        return sparse.csr_array(((before * after)[real], self.factors[real], starts), shape)


def distinct_products(factors: Integers) -> tuple[Integers, Integers]:
    """Return the distinct products, each with its factors in order, and the place of each given one."""
    last = np.iinfo(np.int64).max
    ordered = np.sort(np.where(factors == NO_FACTOR, last, factors), axis=1)
    ordered[ordered == last] = NO_FACTOR
    ordered = ordered[:, : max(1, (ordered != NO_FACTOR).sum(axis=1).max(initial=0))]
    places = np.zeros(len(ordered), np.int64)
    first = places
    for column in ordered.T:
        keys = places * (column.max(initial=0) + 2) + column + 1
        _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return ordered[first], places


def joined_by_rows(rows: np.ndarray, columns: np.ndarray, size: int) -> Integers:
    """Number the sets of columns that some rows tie together, in the order of their first columns."""
    count = size + int(rows.max(initial=-1)) + 1
    links = sparse.csr_array((np.ones(len(rows)), (columns, size + rows)), (count, count))
    return connected_components(links, directed=False)[1][:size].astype(np.int64)


@dataclass(frozen=True, eq=False)
class PolynomialProgram:
    """A ``linear`` program whose first columns are ``monomials`` of the others."""

    linear: LinearProgram
    monomials: Monomials

    @property
    def size(self) -> int:
        """The length of x."""
        return len(self.linear.free) - len(self.monomials)

    @cached_property
    def nonlinear(self) -> Mask:
        """The rows that hold a monomial."""
        matrix = self.linear.matrix
        held = matrix.indices[: matrix.indptr[len(self.monomials)]]
        return np.bincount(held, minlength=matrix.shape[0]) > 0

    def times(self, factor: float) -> PolynomialProgram:
        """Return the program whose target is a multiple of this one's."""
        return replace(self, linear=replace(self.linear, cost=factor * self.linear.cost))

    def columns(self, x: Floats) -> Floats:
        """Return the monomials, x, and then 1."""
        return np.concatenate([self.monomials.values(x), x, [1.0]])

    def rows(self, columns: Floats) -> Floats:
        return self.linear.matrix @ columns[:-1] + self.linear.constant

    def violations(self, columns: Floats) -> Floats:
        rows = self.rows(columns)
        return np.where(self.linear.equal, np.abs(rows), np.maximum(-rows, 0))

    def target(self, columns: Floats) -> float:
        """Return the target; infinity where its divisor vanishes."""
        divisor = 1.0 if self.linear.divisor is None else float(self.linear.divisor @ columns)
        return float(self.linear.cost @ columns / divisor) if abs(divisor) > FEASIBLE else np.inf

    def lines(self, x: Floats, goal: float | None) -> Floats:
        """Return the rows, and then any ``goal`` less the target; that is 0 if there is no goal."""
        columns = self.columns(x)
        room = 0.0 if goal is None else max(goal - self.target(columns), -_FAR)
        return np.append(self.rows(columns), room)

    @cached_property
    def _by_columns(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """The rows, the cost and the divisor: their parts in the monomials, and in x."""
        linear = self.linear
        divisor = 0 * linear.cost if linear.divisor is None else linear.divisor
        targets = sparse.csc_array(np.array([linear.cost, divisor])[:, :-1])
        lines = sparse.csc_array(sparse.vstack([linear.matrix, targets]))
        count = len(self.monomials)
        return sparse.csr_array(lines[:, :count]), sparse.csr_array(lines[:, count:])

    def tangents(self, x: Floats, goal: float | None) -> sparse.csr_array:
        """Return the derivatives of :meth:`lines` in x."""
        in_monomials, in_x = self._by_columns
        slopes = in_monomials @ self.monomials.slopes(x) @ self.monomials.forms + in_x
        # The lines of the cost and the divisor add up to that of the target.
        weights = np.zeros(2)
        if goal is not None and np.isfinite(target := self.target(columns := self.columns(x))):
            divisor = 1.0 if self.linear.divisor is None else self.linear.divisor @ columns
            weights = np.array([-1.0, target]) / divisor
        starts = slopes.indptr
        slopes.data[starts[-3] :] *= np.repeat(weights, np.diff(starts[-3:]))
        shape = slopes.shape[0] - 1, slopes.shape[1]
        merged = sparse.csr_array((slopes.data, slopes.indices, np.delete(starts, -2)), shape)
        merged.sum_duplicates()
        return merged

    def miss(self, x: Floats) -> float:
        """Return the most by which x breaks a row."""
        return float(self.violations(self.columns(x)).max(initial=0.0))

    def _fixed_forms(self) -> Floats:
        """Return the value of each form that an equation gives by itself, else NaN; and then 1."""
        rows = sparse.csr_array(self.linear.matrix)
        alone = np.flatnonzero((np.diff(rows.indptr) == 1) & self.linear.equal)
        columns = rows.indices[rows.indptr[alone]]
        is_form = np.append(self.monomials.degrees == 1, np.zeros(self.size, bool))[columns]
        values = np.append(np.full(self.monomials.forms.shape[0], np.nan), 1.0)
        solved = -self.linear.constant[alone] / rows.data[rows.indptr[alone]]
        values[self.monomials.factors[columns[is_form], 0]] = solved[is_form]
        return values

    def simplified(self, *, fixing: bool = True) -> PolynomialProgram:
        """Return the same program with no monomial of degree below 2.

        With ``fixing``, a form whose value is known is first replaced by it in all products.
        """
        factors = self.monomials.factors
        scale = np.ones(len(factors))
        if fixing:
            known = self._fixed_forms()[factors]
            replaced = ~np.isnan(known) & (self.monomials.degrees > 1)[:, None]
            scale = np.where(replaced, known, 1.0).prod(axis=1)
            factors = np.where(replaced | (scale == 0)[:, None], NO_FACTOR, factors)
        distinct, places = distinct_products(factors)
        degrees = (distinct != NO_FACTOR).sum(axis=1)
        count = int((degrees > 1).sum())
        width = count + self.size + 1
        # Each distinct product becomes a monomial that is kept, a form in x, or the constant.
        forms = self.monomials.forms[distinct[degrees == 1, 0]].tocoo()
        rows = [np.flatnonzero(degrees > 1), np.flatnonzero(degrees == 1)[forms.row]]
        columns = [np.arange(count), count + forms.col]
        rows += [np.flatnonzero(degrees == 0), len(distinct) + np.arange(self.size + 1)]
        columns += [np.full(len(rows[2]), width - 1), count + np.arange(self.size + 1)]
        where = np.concatenate(rows), np.concatenate(columns)
        rewritten = sparse.csr_array((np.ones(len(where[0])), where))
        old = np.append(places, len(distinct) + np.arange(self.size + 1))
        weights = np.append(scale, np.ones(self.size + 1))
        change = sparse.csr_array(rewritten[old].multiply(weights[:, None]))
        return PolynomialProgram(
            _substituted(self.linear, change),
            Monomials(self.monomials.forms, distinct[degrees > 1]),
        )


def _substituted(linear: LinearProgram, change: sparse.csr_array) -> LinearProgram:
    """Return the program in new columns, where [old, 1] is ``change @ [new, 1]``."""
    lines = sparse.csc_array(linear.matrix @ change[:-1])
    lines.data[np.abs(lines.data) < 1e-15] = 0.0
    lines.eliminate_zeros()
    return LinearProgram(
        lines[:, :-1],
        linear.constant + lines[:, [-1]].toarray().ravel(),
        linear.equal,
        np.zeros(change.shape[1] - 1, bool),
        linear.cost @ change,
        None if linear.divisor is None else linear.divisor @ change,
    )
