"""Confidence limits for a linear program's minimum, which is the largest of many linear terms.

The terms are vertices of the dual, collected by solving at perturbed data. The limit is that of
Chernozhukov, Lee and Rosen (2013): each term less k standard errors, k being a quantile of the
largest studentised error among the terms that may bind.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.linear_programs import LinearProgram, Repair, Solver, scale_of

_INFLATION = 4.0  # perturbations are this many times the noise, to reach terms that nearly bind
_PATIENCE = 24  # draws with no new term, after which the collection is taken to be complete
_MOST_DRAWS = 120
_PUSHES = 12


@dataclass(frozen=True, eq=False)
class StatisticCovariance:
    """Sampling error in the statistics: ``(direct - through @ totals) @ root`` times white noise."""

    direct: sparse.csr_array
    through: sparse.csr_array
    totals: sparse.csr_array
    root: sparse.csr_array
    units: float
    dof: float
    seed: int

    @cached_property
    def draws(self) -> Floats:
        """Errors of the statistics, one draw to a column."""
        size = max(*self.direct.shape, self.root.shape[1])
        count = int(np.clip(10_000_000 // size, _MOST_DRAWS, 2_000))
        white = np.random.default_rng(self.seed).standard_normal((self.root.shape[1], count))
        errors = self.root @ white
        return self.direct @ errors - self.through @ (self.totals @ errors)

    def errors(self, weights: Floats) -> Floats:
        """Return the standard error of each row's weighted sum of the statistics."""
        loadings = (weights @ self.direct - (weights @ self.through) @ self.totals) @ self.root
        return np.sqrt((loadings**2).sum(axis=1))


@dataclass(frozen=True, eq=False)
class DualTerms:
    """Estimates of lower bounds, their standard errors, and studentised draws of their errors."""

    values: Floats
    errors: Floats
    draws: Floats
    covariance: StatisticCovariance
    complete: bool = True

    def _critical(self, kept: Mask, tail: float) -> float:
        dof = self.covariance.dof
        alone = -float(special.ndtri(tail) if np.isinf(dof) else special.stdtrit(dof, tail))
        draws = self.draws[kept & (self.errors > 0)]
        if len(draws) < 2:
            return alone
        # Only the excess over one term is simulated, so one term gets the exact quantile. Past
        # the draws' reach the excess is held, though it would shrink.
        share = 1 - np.clip(tail, 0.01, 0.99)
        largest = draws.max(axis=0)
        if not self.complete:  # too few draws for a quantile; a largest of many is near normal
            deviate = float(special.ndtri(share))
            return alone + max(largest.mean() + deviate * (largest.std(ddof=1) - 1), 0.0)
        return alone + max(float(np.quantile(largest, share) - np.quantile(draws, share)), 0.0)

    @cached_property
    def _binding(self) -> Mask:
        every = np.ones(len(self.values), bool)
        wide = self._critical(every, 0.1 / np.log(max(self.covariance.units, 3.0))) * self.errors
        return self.values >= (self.values - wide).max() - 2 * wide

    def limit(self, tail: float) -> float:
        """Return a limit that exceeds the true minimum with chance ``tail``."""
        return float((self.values - self._critical(self._binding, tail) * self.errors).max())


class _VertexSearch:
    """The distinct duals that a program has at data near its own."""

    def __init__(self, program: LinearProgram, cost: Floats, loose: Mask) -> None:
        self.program = program
        self.loose = loose
        self.solver = Solver(program, cost)
        self.repair: Repair | None = None
        self.duals: dict[bytes, Floats] = {}

    def solve(self, constant: Floats) -> float:
        # Proving that nothing fits is slow, so after the first such draw all are repaired first.
        if self.repair is None:
            if not np.isnan(value := self.solver.solve(constant)):
                return value
            self.repair = Repair(self.program, self.loose)
        nearest = self.repair.nearest(constant)
        return np.nan if nearest is None else self.solver.solve(nearest)

    def keep_dual(self, probes: Floats) -> Floats:
        """Keep the last solve's dual. Two duals are one term if they agree on the ``probes``."""
        dual = self.solver.dual()
        return self.duals.setdefault((np.round(probes @ dual, 10) + 0.0).tobytes(), dual)

    def visit(self, move: Floats, probes: Floats) -> Floats | None:
        with suppress(ArithmeticError):  # a term that is missed only widens the interval
            if np.isfinite(self.solve(self.program.constant + move)):
                return self.keep_dual(probes)
        return None

    def push_down(self, shocks: Floats, probes: Floats) -> None:
        """Lower all the terms so far at once.

        Where many terms tie, random draws always raise one of them, and so hide a steadier term
        just below.
        """
        push = np.zeros(shocks.shape[1])
        latest = self.keep_dual(probes)
        for _ in range(_PUSHES):
            error = shocks[0] - latest @ shocks[1:]
            known = len(self.duals)
            push -= error / (np.linalg.norm(error) or 1.0)
            reach = _INFLATION / (np.linalg.norm(push) * np.sqrt(len(push)) or 1.0)
            reached = self.visit(reach * (shocks[1:] @ push), probes)
            if reached is None or len(self.duals) == known:
                return
            latest = reached

    def draw(self, moves: Floats, probes: Floats) -> None:
        """Solve at random data, until new terms stop coming."""
        idle = 0
        for move in moves:
            known = len(self.duals)
            self.visit(_INFLATION * move, probes)
            idle = idle + 1 if len(self.duals) == known else 0
            if idle >= _PATIENCE:
                return


def collect_dual_vertices(
    program: LinearProgram,
    cost: Floats,
    loose: Mask,
    slopes: Callable[[Floats], sparse.csr_array],
    covariance: StatisticCovariance,
) -> DualTerms | float:
    """Return the terms of the minimum of ``cost``, or the minimum itself if it is not finite.

    ``slopes(x)`` gives the derivatives in the factors of the cost and then of each row, which are
    taken at the estimated optimum. Data that nothing fits are moved, in the ``loose`` rows, to the
    nearest that something does: no draw is dropped, and every term is valued at the real data.
    """
    search = _VertexSearch(program, cost, loose)
    if not np.isfinite(value := search.solve(program.constant)):
        return value
    lines = slopes(search.solver.primal())
    shocks = lines @ covariance.draws
    moves = np.ascontiguousarray(shocks[1:, :_MOST_DRAWS].T)
    probes = np.vstack([program.constant, moves[:2]]) / scale_of(cost)
    search.push_down(shocks, probes)
    search.draw(moves, probes)

    duals = np.array(list(search.duals.values()))
    weights = np.hstack([np.ones((len(duals), 1)), -duals])
    errors = covariance.errors(weights @ lines)
    errors[errors < 1e-12 * np.abs(cost).max()] = 0.0
    # While new terms keep coming, only the draws that were solved have met their own worst term.
    complete = len(duals) < _MOST_DRAWS / 2
    draws = weights @ (shocks if complete else shocks[:, :_MOST_DRAWS])
    studentised = draws / np.where(errors > 0, errors, np.inf)[:, None]
    return DualTerms(cost[-1] - duals @ program.constant, errors, studentised, covariance, complete)
