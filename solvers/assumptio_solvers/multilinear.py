"""The least value of a multilinear function on a product of polytopes.

Write the function as a tensor in (1, u_1), ..., (1, u_k), where u_j holds the few directions in which
polytope j both can move and matters. With the others held, it is linear in each u_j, so a minimum lies at
a vertex of every polytope's image. With one polytope that can move, one linear program finds it. With
more, list the vertices of all images but the largest, and solve a linear program for each combination.

If those are too many, alternate linear programs from random starts. That finds a witness and proves
nothing. A ratio with a divisor that is never negative is a sequence of such problems (Dinkelbach 1967).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod

import numpy as np
from scipy import linalg, sparse

from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.linear_programs import TOLERANCE, LinearProgram, Solver, scale_of
from assumptio_solvers.polynomial_programs import (
    NO_FACTOR,
    Allowance,
    Enclosure,
    PolynomialProgram,
    joined_by_rows,
)
from assumptio_solvers.projected_vertices import vertices_of_image

ONE_PROGRAM = "linear programs"
VERTICES = "the vertices of each district"
_MOST_DIRECTIONS = 6
_MOST_FACET_SOLVES = 1_500
_MOST_COMBINATIONS = 3_000
_MOST_DENSE = 4_000_000  # entries of an array
_STARTS = 10
_RANK = 1e-11


class _NothingFits(Exception):
    pass


class _Polytope:
    """Some ``columns`` of x, with the rows that hold them."""

    def __init__(self, program: LinearProgram, columns: Integers, allowance: Allowance) -> None:
        self.columns = columns
        self.allowance = allowance
        matrix = program.matrix[:, columns]
        rows = np.unique(matrix.indices)
        self.program = LinearProgram(
            sparse.csc_array(matrix[rows]),
            program.constant[rows],
            program.equal[rows],
            np.zeros(len(columns), bool),
            np.zeros(len(columns) + 1),
        )
        self._solver = Solver(self.program, self.program.cost)
        self.start = self.farthest(np.zeros(len(columns)))

    def farthest(self, direction: Floats) -> Floats:
        self.allowance.seconds_left()
        self._solver.change_cost(np.append(-direction, 0.0))
        if not np.isfinite(self._solver.solve()):
            raise _NothingFits
        return self._solver.primal()

    def coordinates(self, lines: Floats) -> tuple[Floats, Floats]:
        """Return directions D and a matrix B such that ``lines @ x`` is ``B @ [1, D @ (x - start)]``."""
        moving = lines
        equations = self.program.matrix[np.flatnonzero(self.program.equal)]
        if 0 < prod(equations.shape) <= _MOST_DENSE:
            dense = equations.toarray().T
            moving = (
                lines - (dense @ linalg.lstsq(dense, lines.T, 1e-10, lapack_driver="gelsy")[0]).T
            )
        left, sizes, right = np.linalg.svd(moving, full_matrices=False)
        kept = sizes > _RANK
        return right[kept], np.column_stack([lines @ self.start, left[:, kept] * sizes[kept]])


@dataclass(frozen=True, eq=False)
class _Group:
    """Polytopes that products join. The ``tensor``'s first axis is the cost, and then the divisor."""

    polytopes: list[_Polytope]
    directions: list[Floats]
    tensor: Floats
    allowance: Allowance

    def _image(self, block: int, x: Floats) -> Floats:
        return np.append(1.0, self.directions[block] @ (x - self.polytopes[block].start))

    def _best_in(self, block: int, tensor: Floats, xs: list[Floats]) -> tuple[float, Floats]:
        """Return the minimum over one polytope, with the others held."""
        for other in reversed(range(len(xs))):
            if other != block:
                tensor = np.tensordot(tensor, self._image(other, xs[other]), (other, 0))
        x = self.polytopes[block].farthest(-tensor[1:] @ self.directions[block])
        return float(tensor @ self._image(block, x)), x

    @cached_property
    def _last(self) -> int:
        return int(np.argmax([len(each) for each in self.directions]))

    @cached_property
    def vertices(self) -> list[Floats] | None:
        """Each polytope's vertices, and one point of the last; None if they are too many."""
        listed = []
        for block, (polytope, lines) in enumerate(
            zip(self.polytopes, self.directions, strict=True)
        ):
            points: Floats | None = polytope.start[None]
            if block != self._last and len(lines) > _MOST_DIRECTIONS:
                return None
            if block != self._last and len(lines):
                solves = self.allowance.of(_MOST_FACET_SOLVES)
                points = vertices_of_image(polytope.farthest, lines, solves)
            if points is None:
                return None
            listed.append(points)
        enough = prod(map(len, listed)) <= max(self.allowance.of(_MOST_COMBINATIONS), 1)
        return listed if enough else None

    def minimum(self, weights: Floats) -> tuple[float, list[Floats]]:
        """Return the least weighted sum of cost and divisor that was found, and where."""
        tensor = np.tensordot(weights, self.tensor, 1)
        if self.vertices is None:
            rng = np.random.default_rng(0)
            tries = [self._alternated(tensor, rng) for _ in range(self.allowance.of(_STARTS) or 1)]
            return min(tries, key=lambda pair: pair[0])
        best: tuple[float, list[Floats]] = np.inf, []
        for xs in map(list, product(*self.vertices)):
            value, xs[self._last] = self._best_in(self._last, tensor, xs)
            best = min(best, (value, xs), key=lambda pair: pair[0])
        return best

    def _alternated(self, tensor: Floats, rng: np.random.Generator) -> tuple[float, list[Floats]]:
        pairs = zip(self.polytopes, self.directions, strict=True)
        xs = [each.farthest(rng.standard_normal(len(lines)) @ lines) for each, lines in pairs]
        value = np.inf
        while True:
            before = value
            for block in range(len(xs)):
                value, xs[block] = self._best_in(block, tensor, xs)
            if value > before - 1e-13:
                return value, xs


def _reduced(tensor: Floats, directions: list[Floats]) -> tuple[Floats, list[Floats]]:
    """Drop the directions along which the tensor does not change."""
    kept = []
    for axis, lines in enumerate(directions, 1):
        along = np.moveaxis(tensor, axis, 0)
        flat = along.reshape(len(along), -1)
        left, sizes, _ = np.linalg.svd(flat[1:], full_matrices=False)
        rotation = left[:, sizes > _RANK * np.abs(tensor).max()].T
        rotated = np.vstack([flat[:1], rotation @ flat[1:]])
        tensor = np.moveaxis(rotated.reshape(-1, *along.shape[1:]), 0, axis)
        kept.append(rotation @ lines)
    return tensor, kept


def _colours(pieces: Integers) -> dict[int, int]:
    """Give the pieces in each row different colours, few in all. One colour makes one polytope."""
    neighbours: dict[int, set[int]] = {}
    for row in np.unique(pieces, axis=0).tolist():
        for piece in row:
            neighbours.setdefault(piece, set()).update(row)
    colours: dict[int, int] = {}
    for piece in sorted(set(neighbours) - {NO_FACTOR}):
        taken = {colours.get(other) for other in neighbours[piece]}
        colours[piece] = min(set(range(len(taken) + 1)) - taken)
    return colours


class Multilinear:
    """A program whose rows are linear, and whose monomials each take one form from several polytopes."""

    def __init__(self, program: PolynomialProgram, allowance: Allowance) -> None:
        self.program = program
        self.allowance = allowance
        linear = program.linear
        count = len(program.monomials)
        divisor = 0 * linear.cost if linear.divisor is None else linear.divisor
        self._lines = np.array([linear.cost, divisor])
        matrix = linear.matrix[:, count:]
        self._rows = LinearProgram(matrix, linear.constant, linear.equal, linear.free, linear.cost)
        entries = matrix.tocoo()
        self._piece = joined_by_rows(entries.row, entries.col, program.size)
        self._terms = np.flatnonzero(self._lines[:, :count].any(axis=0))
        forms = program.monomials.forms
        of_forms = np.append(self._piece[forms.indices[forms.indptr[:-1]]], NO_FACTOR)
        self._term_pieces = of_forms[program.monomials.factors[self._terms]]

    @property
    def applies(self) -> bool:
        ordered = np.sort(self._term_pieces, axis=1)
        twice = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] != NO_FACTOR)
        return not twice.any() and not self.program.nonlinear.any()

    @cached_property
    def _groups(self) -> list[_Group] | None:
        """The pieces that no product holds, and then each set that products join."""
        rows = self._rows
        empty = np.bincount(rows.matrix.indices, minlength=len(rows.equal)) == 0
        if (np.where(rows.equal, np.abs(rows.constant), -rows.constant)[empty] > TOLERANCE).any():
            raise _NothingFits
        terms, places = np.nonzero(self._term_pieces != NO_FACTOR)
        held = self._term_pieces[terms, places]
        group = joined_by_rows(terms, held, int(self._piece.max(initial=-1)) + 1)
        alone = np.flatnonzero(~np.isin(self._piece, held))
        groups = [self._group([alone], self._terms[:0])] if len(alone) else []
        of_terms = group[self._term_pieces[:, 0]]
        for number in np.unique(of_terms):
            colours = _colours(self._term_pieces[of_terms == number])
            blocks = [
                np.flatnonzero(np.isin(self._piece, [p for p in colours if colours[p] == colour]))
                for colour in range(max(colours.values()) + 1)
            ]
            groups.append(self._group(blocks, self._terms[of_terms == number]))
        return None if None in groups else groups  # type: ignore[return-value]

    def _group(self, blocks: list[Integers], terms: Integers) -> _Group | None:
        """Return the tensor of some monomials, and of the linear terms in these blocks of columns."""
        monomials = self.program.monomials
        factors = monomials.factors[terms]
        first_arc = np.append(monomials.forms.indices[monomials.forms.indptr[:-1]], -1)[factors]
        # After the monomials come two terms for each block: its own part of the cost and the divisor.
        tensor = np.hstack([self._lines[:, terms], np.tile(np.eye(2), len(blocks))]).T
        polytopes = [_Polytope(self._rows, columns, self.allowance) for columns in blocks]
        directions = []
        bases = []
        for block, polytope in enumerate(polytopes):
            own = np.where(np.isin(first_arc, polytope.columns), factors, NO_FACTOR).max(axis=1)
            forms, which = np.unique(np.append(own, NO_FACTOR), return_inverse=True)
            if len(forms) * len(polytope.columns) > _MOST_DENSE:
                return None
            lines = monomials.forms[forms[1:]][:, polytope.columns].toarray()
            linear = self._lines[:, len(monomials) + polytope.columns]
            moves, basis = polytope.coordinates(np.vstack([lines, linear]))
            picks = np.zeros((len(blocks), 2), np.int64)
            picks[block] = len(forms) + np.arange(2)
            basis = np.vstack([np.eye(1, basis.shape[1]), basis])
            bases.append(basis[np.append(which[:-1], picks)])
            directions.append(moves)
        if len(tensor) * prod(each.shape[1] for each in bases[:-1]) > _MOST_DENSE:
            return None
        for basis in bases[:-1]:
            tensor = (tensor[:, :, None] * basis[:, None, :]).reshape(len(tensor), -1)
        whole = (tensor.T @ bases[-1]).reshape(2, *(each.shape[1] for each in bases))
        whole, directions = _reduced(whole, directions)
        return _Group(polytopes, directions, whole, self.allowance)

    def _minimum(self, weights: Floats) -> tuple[float, Floats]:
        value = float(weights @ self._lines[:, -1])
        x = np.zeros(self.program.size)
        for group in self._groups or ():
            part, xs = group.minimum(weights)
            value += part
            for polytope, own in zip(group.polytopes, xs, strict=True):
                x[polytope.columns] = own
        return value, x

    def _least_ratio(self, sign: float, end: Enclosure) -> bool:
        """Find the least ratio. Return False if the divisor may be negative, or is always 0."""
        if self._minimum(np.array([0.0, 1.0]))[0] < -1e-12:
            return False
        _, x = self._minimum(np.array([0.0, -1.0]))
        scale = scale_of(self._lines[0])
        while np.isfinite(ratio := self.program.target(self.program.columns(x))):
            if sign * ratio >= end.inner:
                return True
            end.attain(sign * ratio, x)
            value, x = self._minimum(np.array([sign, -sign * ratio]))
            if value >= -1e-13 * scale:
                return True
        if end.x is not None:  # the divisor falls to 0 where the numerator does not
            end.inner = -np.inf
        return end.x is not None

    def solve(self, sign: float, end: Enclosure) -> None:
        """Improve what is known of the least value of ``sign`` times the target."""
        try:
            if (groups := self._groups) is None:
                return
            if self.program.linear.divisor is None:
                end.attain(*self._minimum(np.array([sign, 0.0])))
            elif not self._least_ratio(sign, end):
                return
        except _NothingFits:
            end.prove(np.inf, ONE_PROGRAM)
            return
        listed = [group.vertices for group in groups]
        if all(each is not None for each in listed):
            several = any(len(points) > 1 for each in listed for points in each or ())
            end.prove(end.inner, VERTICES if several else ONE_PROGRAM)
