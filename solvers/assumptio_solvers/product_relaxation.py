"""A linear program that contains a polynomial one (Sherali and Adams 1990).

Linear rows tie the unknowns into *pieces*. For the pieces that meet in a monomial, give every product of
one unknown from each a column of its own. The monomial is a sum of those columns. Each row of one piece,
times a product of the others' unknowns, is a valid row that is linear in them too.

Where that takes too many columns, a monomial is only held between Fréchet's limits on its forms.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from assumptio_solvers.arrays import Integers, Mask
from assumptio_solvers.cell_programs import FIRST_ROW, AffineForms, ParametrisedProgram
from assumptio_solvers.linear_programs import LinearProgram
from assumptio_solvers.polynomial_programs import (
    Monomials,
    PolynomialProgram,
    joined_by_rows,
)

MOST_PRODUCTS = 4_000
Support = tuple[int, ...]


class ProductRelaxation(NamedTuple):
    """The wider ``program``, and the row of which each new row is a multiple, or else -1.

    It is ``complete`` if every monomial was written out.
    """

    program: ParametrisedProgram
    origins: Integers
    complete: bool


def _members(forms: sparse.csr_array, rows: Integers) -> tuple[Integers, Integers]:
    """Return, for each unknown in each of some forms, the form's place and the unknown."""
    counts = np.diff(forms.indptr)[rows]
    place = np.repeat(np.arange(len(rows)), counts)
    within = np.arange(len(place)) - np.repeat(np.cumsum(counts) - counts, counts)
    return place, forms.indices[forms.indptr[rows][place] + within].astype(np.int64)


def _without_single_forms(entries: AffineForms, monomials: Monomials) -> AffineForms:
    """Write each monomial of degree 1 in the unknowns."""
    single = np.isin(entries.column, np.flatnonzero(monomials.degrees == 1))
    forms = entries.take(single)
    place, unknown = _members(monomials.forms, monomials.factors[forms.column, 0])
    return entries.take(~single) + replace(forms.take(place), column=len(monomials) + unknown)


class _ProductColumns:
    """The columns of products, and the rows that hold them."""

    def __init__(self, entries: AffineForms, equal: Mask, monomials: Monomials) -> None:
        self.monomials = monomials
        self.equal = equal
        count = len(monomials)
        size = monomials.forms.shape[1]
        is_monomial = (entries.column >= 0) & (entries.column < count)
        nonlinear = np.isin(entries.row, entries.row[is_monomial])
        self.linear = entries.take((entries.row >= FIRST_ROW) & ~nonlinear)
        ties = self.linear.take(self.linear.column >= 0)
        self.piece = joined_by_rows(ties.row, ties.column - count, size)
        self.piece_of_row = np.full(len(equal) + FIRST_ROW, -1)
        self.piece_of_row[ties.row] = self.piece[ties.column - count]
        self.local = np.zeros(size, np.int64)
        self.columns: dict[Support, Integers] = {(): np.array(-1)}
        for piece in range(int(self.piece.max(initial=-1)) + 1):
            members = np.flatnonzero(self.piece == piece)
            self.local[members] = np.arange(len(members))
            self.columns[piece,] = count + members
        self.width = count + size
        self.forms: list[AffineForms] = []
        self.origins: list[Integers] = []
        self.equations: list[Mask] = []
        self._row_count = 0

    def _add_rows(self, form: AffineForms, origins: Integers, equal: Mask | bool) -> None:
        self.forms.append(form.shifted(self._row_count))
        self.origins.append(origins)
        self.equations.append(np.broadcast_to(equal, len(origins)))
        self._row_count += len(origins)

    def include(self, support: Support, most_width: int) -> bool:
        """Add the products of these pieces and of all their subsets, if they fit."""
        subsets = (s for size in range(2, len(support) + 1) for s in combinations(support, size))
        shapes = {
            subset: tuple(len(self.columns[piece,]) for piece in subset)
            for subset in subsets
            if subset not in self.columns
        }
        if self.width + sum(map(prod, shapes.values())) > most_width:
            return False
        for subset, shape in shapes.items():
            self.columns[subset] = self.width + np.arange(prod(shape)).reshape(shape)
            self.width += prod(shape)
            for position in range(len(subset)):
                self._multiply(subset, position)
        return True

    def _multiply(self, support: Support, position: int) -> None:
        """Add each row of one piece, times each product of the others' unknowns."""
        own = self.linear.take(self.piece_of_row[self.linear.row] == support[position])
        rows, row = np.unique(own.row, return_inverse=True)
        others = self.columns[support[:position] + support[position + 1 :]].ravel()
        table = np.moveaxis(self.columns[support], position, 0).reshape(-1, len(others))
        local = np.where(
            own.column < 0, -1, self.local[np.maximum(own.column - len(self.monomials), 0)]
        )
        columns = np.vstack([table, others])[local]
        new_rows = row[:, None] * len(others) + np.arange(len(others))
        form = own.take(np.repeat(np.arange(len(row)), len(others)))
        origins = np.repeat(rows - FIRST_ROW, len(others))
        form = replace(form, row=new_rows.ravel(), column=columns.ravel())
        self._add_rows(form, origins, self.equal[origins])

    def define(self, support: Support, which: Integers, factors: Integers) -> None:
        """Equate monomials, whose factors lie in these pieces in turn, with their sums of products."""
        row = np.arange(len(which))
        index = np.zeros(len(which), np.int64)
        for position, piece in enumerate(support):
            place, unknown = _members(self.monomials.forms, factors[row, position])
            row = row[place]
            index = index[place] * len(self.columns[piece,]) + self.local[unknown]
        form = AffineForms.of(row, self.columns[support].ravel()[index])
        form -= AffineForms.of(np.arange(len(which)), which)
        self._add_rows(form, np.full(len(which), -1), equal=True)

    def limit(self, which: Integers, factors: Integers) -> None:
        """Hold monomials below each of their forms, and above the sum less one for each but the first."""
        own = AffineForms.of(np.arange(len(which)), which)
        floor = own + AffineForms.of(np.arange(len(which)), -1, factors.shape[1] - 1.0)
        for column in factors.T:
            place, unknown = _members(self.monomials.forms, column)
            form = AffineForms.of(place, len(self.monomials) + unknown)
            self._add_rows(form - own, np.full(len(which), -1), equal=False)
            floor -= form
        self._add_rows(floor, np.full(len(which), -1), equal=False)


def _by_support(
    products: _ProductColumns, used: Integers
) -> list[tuple[Support, Integers, Integers]]:
    """Group monomials by the pieces of their factors, the smallest products first."""
    forms = products.monomials.forms
    last = len(products.piece)
    factors = products.monomials.factors[used]
    pieces = np.append(products.piece[forms.indices[forms.indptr[:-1]]], last)[factors]
    order = np.argsort(pieces, axis=1, kind="stable")
    factors = np.take_along_axis(factors, order, 1)
    supports, place = np.unique(np.take_along_axis(pieces, order, 1), axis=0, return_inverse=True)
    groups = []
    for number, row in enumerate(supports.tolist()):
        support = tuple(piece for piece in row if piece != last)
        members = place.ravel() == number
        groups.append((support, used[members], factors[members, : len(support)]))
    return sorted(groups, key=lambda group: prod(len(products.columns[p,]) for p in group[0]))


def product_relaxation(
    program: ParametrisedProgram, monomials: Monomials, most: int = MOST_PRODUCTS
) -> ProductRelaxation:
    """Return the relaxation, with at most so many new columns. Old rows and columns keep their places."""
    entries = _without_single_forms(program.entries, monomials)
    products = _ProductColumns(entries, program.equal, monomials)
    most_width = products.width + most
    used = np.intersect1d(entries.column, np.arange(len(monomials)))
    complete = True
    for support, which, factors in _by_support(products, used):
        if products.include(support, most_width):
            products.define(support, which, factors)
        else:
            products.limit(which, factors)
            complete = False
    if not products.forms:
        return ProductRelaxation(replace(program, entries=entries), np.empty(0, np.int64), True)

    # The multiples of one row lie together, so that they apply whenever it does.
    origins = np.concatenate(products.origins)
    order = np.argsort(origins, kind="stable")
    added = AffineForms.sum(products.forms)
    added = replace(added, row=np.argsort(order)[added.row] + len(program.equal) + FIRST_ROW)
    multiples = (
        replace(each, rows=range(*(len(program.equal) + origins[order].searchsorted(ends))))
        for each in program.applicability
        for ends in [(each.rows.start, each.rows.stop)]
    )
    wider = ParametrisedProgram(
        entries + added,
        np.append(program.equal, np.concatenate(products.equations)[order]),
        np.zeros(products.width, bool),
        program.ratio,
        (*program.applicability, *multiples),
    )
    return ProductRelaxation(wider, origins[order], complete)


def relaxed(program: PolynomialProgram, most: int = MOST_PRODUCTS) -> LinearProgram:
    """Return the relaxation of a program in numbers."""
    linear = program.linear
    targets = [linear.cost, 0 * linear.cost if linear.divisor is None else linear.divisor]
    rows = sparse.hstack([linear.matrix, sparse.csc_array(linear.constant[:, None])])
    lines = sparse.coo_array(sparse.vstack([sparse.csc_array(np.array(targets)), rows]))
    column = np.where(lines.col == len(linear.free), -1, lines.col)
    entries = AffineForms.of(lines.row, column, lines.data)
    plain = ParametrisedProgram(entries, linear.equal, linear.free, linear.divisor is not None)
    return product_relaxation(plain, program.monomials, most).program.at(np.ones(1))
