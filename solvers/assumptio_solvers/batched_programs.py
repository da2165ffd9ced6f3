"""Many small linear programs whose coefficients are linear in the same few terms.

Program i has the cost and the rows sum_m terms[i, m] * part_m. Its minimum is sum_m terms[i, m] *
slopes[i, m], where slopes are the Lagrangian's parts at the optimum. By the envelope theorem they are
also the minimum's derivatives in the terms.

Neighbouring programs share an optimal basis. So one program is solved in HiGHS, and its basis is
tried on all the others by matrix products; those that it is optimal for are done.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.linear_programs import TOLERANCE, LinearProgram, Solver, scale_of

_TRIAL = 64  # programs on which a basis is tried before it is tried on all
_PATIENCE = 24  # bases in a row that serve no other program, after which fewer are tried
_BLOCK = 2_000_000  # matrix entries held at once


class Optima(NamedTuple):
    """Each program's minimum (NaN if nothing fits, minus infinity if it has no floor) and slopes."""

    values: Floats
    slopes: Floats
    unknowns: Floats


class _Served(NamedTuple):
    """Which programs a basis is optimal for, with their basic unknowns and tight rows' duals."""

    which: Mask
    primal: Floats
    dual: Floats


@dataclass(frozen=True, eq=False)
class ProgramFamily:
    """``rows[m] @ [x, 1]``, summed over the terms m, is 0 where ``equal`` and else at least 0.

    Term 0 is the number 1. x is not negative, except where ``free``.
    """

    rows: Floats
    equal: Mask
    free: Mask

    @cached_property
    def varying(self) -> Integers:
        """The terms, other than 1, that enter the matrix."""
        return 1 + np.flatnonzero(self.rows[1:, :, :-1].any(axis=(1, 2)))

    def presolved(self) -> tuple[ProgramFamily, Integers, Integers]:
        """Drop the unknowns that some row holds at 0, and then empty rows; return those kept too."""
        signed = (self.rows <= 0).all(axis=(0, 2)) & ~self.rows[:, :, -1].any(axis=0)
        signed &= ~self.rows[:, :, :-1][:, :, self.free].any(axis=(0, 2))
        columns = np.flatnonzero(~self.rows[:, signed].any(axis=(0, 1)))
        rows = np.flatnonzero(self.rows[:, :, columns].any(axis=(0, 2)))
        smaller = ProgramFamily(
            self.rows[:, rows][:, :, columns], self.equal[rows], self.free[columns[:-1]]
        )
        return smaller, rows, columns

    def loosened(self, rows: Mask) -> tuple[ProgramFamily, Floats]:
        """Return the family in which these rows' constants may move, and the cost of all moves."""
        each = np.eye(len(rows))[:, rows]
        moves = np.zeros((len(self.rows), len(rows), 2 * each.shape[1]))
        moves[0] = np.hstack([each, -each])
        wider = np.concatenate([self.rows[:, :, :-1], moves, self.rows[:, :, -1:]], axis=2)
        cost = np.zeros((len(wider), wider.shape[2]))
        cost[0, len(self.free) : -1] = 1.0
        return replace(
            self, rows=wider, free=np.append(self.free, np.zeros(moves.shape[2], bool))
        ), cost

    def minimise(self, cost: Floats, terms: Floats) -> Optima:
        """Solve the program of each row of ``terms``. ``cost`` has one line over [x, 1] for each term."""
        scale = scale_of(cost[:, :-1])
        search = _BasisSearch(self, cost / scale, terms)
        search.run()
        x = search.primal
        y = search.dual
        slopes = x @ search.cost[:, :-1].T + search.cost[:, -1] - y @ self.rows[:, :, -1].T
        for term in (0, *self.varying):
            slopes[:, term] -= np.einsum("ij,ij->i", y @ self.rows[term, :, :-1], x)
        slopes *= scale
        values = np.where(
            search.failures == 0, np.einsum("ij,ij->i", slopes, terms), search.failures
        )
        return Optima(values, slopes, x)


class _BasisSearch:
    """The work of one call of :meth:`ProgramFamily.minimise`."""

    def __init__(self, family: ProgramFamily, cost: Floats, terms: Floats) -> None:
        self.family = family
        self.cost = cost
        self.terms = terms
        self.primal = np.zeros((len(terms), len(family.free)))
        self.dual = np.zeros((len(terms), len(family.equal)))
        self.failures = np.zeros(len(terms))
        self.tolerance = TOLERANCE * max(1.0, float(np.abs(terms).max()))
        self.solver: Solver | None = None

    def run(self) -> None:
        pending = np.arange(len(self.terms))
        idle = 0
        while len(pending):
            solved = self._solve_one(pending[0])
            pending = pending[1:]
            idle += 1
            if not solved or not len(pending) or (idle > _PATIENCE and idle % 8):
                continue
            assert self.solver is not None
            basis = self.solver.basis()
            if self.family.varying.size and len(pending) > 4 * _TRIAL:
                trial = pending[:: len(pending) // _TRIAL]
                if not self._served(self.terms[trial], *basis).which.any():
                    continue
            if (served := self._serve(pending, *basis)).any():
                pending = pending[~served]
                idle = 0

    def _solve_one(self, index: int) -> bool:
        family = self.family
        terms = self.terms[index]
        cost = terms @ self.cost
        constant = terms @ family.rows[:, :, -1]
        if self.solver is None or family.varying.size:
            matrix = sparse.csc_array(np.tensordot(terms, family.rows[:, :, :-1], 1))
            linear = LinearProgram(matrix, constant, family.equal, family.free, cost)
            if self.solver is None:
                self.solver = Solver(linear, cost)
            else:
                self.solver.change_program(linear)
        self.solver.change_cost(cost)
        if not np.isfinite(value := self.solver.solve(constant)):
            self.failures[index] = value
            return False
        self.primal[index] = self.solver.primal()
        self.dual[index] = self.solver.dual()
        return True

    def _serve(self, programs: Integers, columns: Integers, tight: Integers) -> Mask:
        """Record the solutions of those programs for which the basis is optimal."""
        size = self.family.rows[0].size if self.family.varying.size else len(self.family.equal)
        step = max(_BLOCK // size, 1)
        verdicts = []
        for start in range(0, len(programs), step):
            block = programs[start : start + step]
            served = self._served(self.terms[block], columns, tight)
            done = block[served.which, None]
            self.primal[done, columns] = served.primal
            self.dual[done, tight] = served.dual
            verdicts.append(served.which)
        return np.concatenate(verdicts)

    def _served(self, terms: Floats, columns: Integers, tight: Integers) -> _Served:
        try:
            solve = self._with_own_matrices if self.family.varying.size else self._with_one_matrix
            return solve(terms, columns, tight)
        except np.linalg.LinAlgError:
            return _Served(
                np.zeros(len(terms), bool), np.empty((0, len(columns))), np.empty((0, len(tight)))
            )

    def _primal_tests(self, columns: Integers, x: Floats, rows: Floats) -> Floats:
        """Return what must not be negative for x, on the basic columns, to be feasible."""
        return np.hstack([x[:, ~self.family.free[columns]], rows, -rows[:, self.family.equal]])

    def _dual_tests(self, tight: Integers, y: Floats, reduced: Floats) -> Floats:
        """Return what must not be negative for y, on the tight rows, to be feasible."""
        return np.hstack([y[:, ~self.family.equal[tight]], reduced, -reduced[:, self.family.free]])

    def _with_one_matrix(self, terms: Floats, columns: Integers, tight: Integers) -> _Served:
        """The solution, and so each test, is linear in the terms."""
        matrix = self.family.rows[0, :, :-1]
        constants = self.family.rows[:, :, -1]
        inverse = np.linalg.inv(matrix[tight][:, columns])
        x = -constants[:, tight] @ inverse.T
        y = self.cost[:, columns] @ inverse
        primal = self._primal_tests(columns, x, x @ matrix[:, columns].T + constants)
        dual = self._dual_tests(tight, y, self.cost[:, :-1] - y @ matrix[tight])
        tests = np.hstack([primal / self.tolerance, dual / TOLERANCE])
        tests = tests[:, (tests[0] < -1) | (np.abs(tests[1:]) > 1e-3).any(axis=0)]
        which: Any = (tests.T @ terms.T >= -1).all(axis=0)
        return _Served(which, terms[which] @ x, terms[which] @ y)

    def _with_own_matrices(self, terms: Floats, columns: Integers, tight: Integers) -> _Served:
        used = np.append(0, self.family.varying)
        parts = self.family.rows[used, :, :-1]
        basic = np.tensordot(terms[:, used], parts[:, :, columns], 1)
        constants = terms @ self.family.rows[:, :, -1]
        x = np.linalg.solve(basic[:, tight], -constants[:, tight, None])
        rows = (basic @ x)[:, :, 0] + constants
        which: Any = (self._primal_tests(columns, x[:, :, 0], rows) >= -self.tolerance).all(axis=1)

        cost = terms[which] @ self.cost[:, :-1]
        y = np.linalg.solve(basic[which][:, tight].transpose(0, 2, 1), cost[:, columns, None])
        prices = y.transpose(0, 2, 1) @ np.tensordot(terms[which][:, used], parts[:, tight], 1)
        optimal = (self._dual_tests(tight, y[:, :, 0], cost - prices[:, 0]) >= -TOLERANCE).all(
            axis=1
        )
        which[which] = optimal
        return _Served(which, x[which, :, 0], y[optimal, :, 0])
