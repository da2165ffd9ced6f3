"""Enclose the least and the greatest value of a polynomial program, by ever dearer methods.

Each end is held between a proved outer value and an inner one that a point attains. The methods are:

1. linear programs and vertices, if the rows are linear (:mod:`.multilinear`);
2. the product relaxation, for the outer value (:mod:`.product_relaxation`);
3. local search, for the inner value (:mod:`.local_search`);
4. branch and bound, for both (:mod:`.branch_and_bound`).

The work on an end stops as soon as its two values meet. The target should be of about size 1.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np

from assumptio_solvers import branch_and_bound
from assumptio_solvers.arrays import Floats
from assumptio_solvers.linear_programs import Solver, feasible, oriented
from assumptio_solvers.local_search import LocalSearch
from assumptio_solvers.multilinear import Multilinear
from assumptio_solvers.polynomial_programs import FEASIBLE, Allowance, Enclosure, PolynomialProgram
from assumptio_solvers.product_relaxation import MOST_PRODUCTS, relaxed

RELAXATION = "the product relaxation"
#: The gap at which the work on an end stops.
CLOSED = 1e-8
_RANDOM_STARTS = 2
_SHAKE = 0.3
#: The enclosures of the least value of the target, and of minus the target.
BothEnds = tuple[Enclosure, Enclosure]


class PolynomialSolver:
    """Works on a program's two ``ends``, in place. ``start(rng)`` returns a random x."""

    def __init__(
        self,
        program: PolynomialProgram,
        start: Callable[[np.random.Generator], Floats],
        allowance: Allowance,
        ends: BothEnds,
    ) -> None:
        self.program = program.simplified()
        self.start = start
        self.allowance = allowance
        self.ends = ends
        self._guesses: list[list[Floats]] = [[], []]

    def _open_sides(self) -> list[int]:
        if any(end.outer == np.inf for end in self.ends):
            return []
        return [side for side, end in enumerate(self.ends) if end.gap > CLOSED]

    def _signed(self, side: int) -> PolynomialProgram:
        return self.program.times(-1.0) if side else self.program

    @cached_property
    def _searches(self) -> list[LocalSearch]:
        return [LocalSearch(self._signed(side), self.allowance) for side in (0, 1)]

    def by_linear_programs(self) -> None:
        multilinear = Multilinear(self.program, self.allowance)
        for side in self._open_sides() if multilinear.applies else ():
            with suppress(ArithmeticError):
                multilinear.solve(1.0 - 2 * side, self.ends[side])

    def by_relaxation(self) -> None:
        if not self._open_sides():
            return
        self.allowance.seconds_left()
        linear = relaxed(self.program, int(MOST_PRODUCTS * max(self.allowance.steps, 1)))
        columns = slice(len(self.program.monomials), len(self.program.linear.free))
        with suppress(ArithmeticError):  # a bound that is missed only widens the set
            if linear.divisor is not None:
                if not feasible(linear):
                    self.ends[0].prove(np.inf, RELAXATION)
                if (upright := oriented(linear)) is None:
                    return
                linear = upright.homogeneous
            solver = Solver(linear, linear.cost)
            for side in self._open_sides():
                self.allowance.seconds_left()
                solver.change_cost((1 - 2 * side) * linear.cost)
                value = solver.solve()
                self.ends[side].prove(np.inf if np.isnan(value) else value, RELAXATION)
                if np.isfinite(value):
                    x = np.maximum(solver.primal(), 0)
                    weight = 1.0 if self.program.linear.divisor is None else x[-1]
                    self._guesses[side] += [x[columns] / weight] if weight > 0 else []

    def by_local_search(
        self, random_starts: int, guesses: list[list[Floats]] | None = None
    ) -> None:
        """Try each end's ``guesses``, or else the relaxation's solution, and then random points."""
        for side in self._open_sides() if self.allowance.steps else ():
            end = self.ends[side]
            rng = np.random.default_rng(side)
            for x in (guesses or self._guesses)[side]:
                if self.program.miss(x) <= FEASIBLE:
                    self._searches[side].record(x, end)
                if side in self._open_sides():
                    self._searches[side].improve(x, end)
            for start in range(self.allowance.of(random_starts)):
                if side not in self._open_sides():
                    break
                x = self._random(rng)
                if start % 2 and end.x is not None:  # every other start is near the best so far
                    x = _SHAKE * x + (1 - _SHAKE) * end.x
                self._searches[side].improve(x, end)

    def _random(self, rng: np.random.Generator) -> Floats:
        x = self.start(rng)
        return np.append(x, np.zeros(self.program.size - len(x)))

    def by_branching(self) -> None:
        for side in (0, 1):
            end = self.ends[side]
            if side not in self._open_sides():
                continue
            x = branch_and_bound.branch_and_bound(self._signed(side), end, self.allowance)
            if x is not None:
                self._searches[side].record(x, end)
                self._searches[side].improve(x, end)

    def solve(self, hint: Callable[[], None] | None = None, *, points: bool = True) -> None:
        """Apply every method in turn. Raises OutOfTime, and leaves the ends valid, if time is up.

        ``hint`` is called if linear programs leave a gap, and may improve the ends from elsewhere.
        Unless ``points`` are wanted for their own sake, they are sought only to help the branching.
        """
        self.by_linear_programs()
        self.by_relaxation()
        if hint is not None and self._open_sides():
            hint()
        if points or branch_and_bound.nodes_allowed(self.program, self.allowance):
            self.by_local_search(_RANDOM_STARTS)
        self.by_branching()
