"""Linear programs for an effect over cells (stratum x, treatment taken d), stated in cvxpy.

The mean program has unknowns E[Y(t) | x, d] (Manski and Pepper 2000). The joint program has
unknowns P(Y(0), Y(1) | x, d), which the marginal sensitivity model needs.
"""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from assumptio_solvers.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class Cells:
    """The cells seen, in order of stratum and then treatment.

    ``observed`` holds each cell's mean outcome as one column or, with ``grid``, its frequencies
    of those outcome values. The effect is averaged over the cells where ``target`` is 1.
    """

    stratum: Integers
    arm: Integers
    share: Floats
    observed: Floats
    target: Floats
    arms: int
    contrast: tuple[int, int]
    grid: Floats | None = None


@dataclass(frozen=True, eq=False)
class Restrictions:
    """``response`` holds MTR's signs; ``selection`` each MTS's sign and each cell's group."""

    support: tuple[float, float]
    response: tuple[int, ...] = ()
    selection: tuple[tuple[int, Integers], ...] = ()
    unconfounded: bool = False


@dataclass(frozen=True, eq=False)
class End:
    """An optimum, and its derivatives in the cells' shares and observed values."""

    value: float
    by_share: Floats | None = None
    by_observed: Floats | None = None


class CellProgram:
    """Both ends of the effect; the joint program is solved anew for each odds ratio."""

    def __init__(self, cells: Cells, restrictions: Restrictions) -> None:
        self.cells = cells
        self.inverse_odds = cp.Parameter(nonneg=True, name="1/Lambda")
        count = len(cells.share)
        neighbours = np.flatnonzero(np.diff(cells.stratum) == 0)
        if cells.grid is None:
            self.means = cp.Variable((count, cells.arms), name="E[Y(t) | x, d]")
            self.data = self.means[np.arange(count), cells.arm] == cells.observed[:, 0]
            constraints = [
                sign * cp.diff(self.means, axis=1) >= 0 for sign in restrictions.response
            ]
            lo, hi = restrictions.support
            constraints += [self.means >= lo] if np.isfinite(lo) else []
            constraints += [self.means <= hi] if np.isfinite(hi) else []
            if restrictions.unconfounded and neighbours.size:
                constraints.append(self.means[neighbours] == self.means[neighbours + 1])
        else:
            constraints = self._state_joint(cells.grid, restrictions, neighbours)
        self.selection = [self._selection(sign, group) for sign, group in restrictions.selection]
        constraints += [self.data, *(each[0] for each in self.selection if each[0].size)]
        self.effects = self.means[:, cells.contrast[1]] - self.means[:, cells.contrast[0]]
        effect = cells.share * cells.target / (cells.share @ cells.target) @ self.effects
        self.problems = [cp.Problem(cp.Minimize(sign * effect), constraints) for sign in (1, -1)]

    def _state_joint(
        self, grid: Floats, restrictions: Restrictions, neighbours: Integers
    ) -> list[cp.Constraint]:
        size, treated = len(grid), self.cells.arm[:, None]
        untreated_value, treated_value = np.divmod(np.arange(size**2), size)
        law = cp.Variable((len(treated), size**2), nonneg=True, name="P(Y(0), Y(1) | x, d)")
        self.means = law @ np.column_stack([grid[untreated_value], grid[treated_value]])
        margins = [law @ np.eye(size)[value] for value in (untreated_value, treated_value)]
        seen = cp.multiply(1 - treated, margins[0]) + cp.multiply(treated, margins[1])
        self.data = seen == self.cells.observed
        constraints = [
            law[:, np.flatnonzero(sign * (treated_value - untreated_value) < 0)] == 0
            for sign in restrictions.response
        ]
        if neighbours.size:
            control, other = law[neighbours], law[neighbours + 1]
            constraints += [
                self.inverse_odds * control <= other,
                self.inverse_odds * other <= control,
            ]
        return constraints

    def _selection(self, sign: int, group: Integers) -> tuple[cp.Constraint, Floats, Floats]:
        """Order the mean potential outcomes of the arms within each group."""
        cells = self.cells
        pools, pool = np.unique(group * cells.arms + cells.arm, return_inverse=True)
        members = np.eye(len(pools))[pool].T
        members /= (members @ cells.share)[:, None]
        steps = sign * np.diff(np.eye(len(pools)), axis=0)[np.diff(pools // cells.arms) == 0]
        return (steps @ (members * cells.share)) @ self.means >= 0, steps, members

    def solve(self, odds: float = np.inf) -> tuple[End, End]:
        """Return the least and the greatest effect; NaN if nothing fits."""
        # The solver cannot hold a smaller coefficient; dropping it only widens the set.
        self.inverse_odds.value = 1 / odds if odds <= 1e6 else 0.0
        return self._end(self.problems[0], 1), self._end(self.problems[1], -1)

    def _end(self, problem: cp.Problem, sign: int) -> End:
        problem.solve(cp.HIGHS, presolve="off", primal_feasibility_tolerance=1e-10)
        if problem.status == cp.INFEASIBLE:
            return End(np.nan)
        if problem.status == cp.UNBOUNDED:
            return End(-sign * np.inf)
        if problem.status != cp.OPTIMAL:
            raise ArithmeticError(f"The linear program ended as {problem.status}.")
        cells, value, means = self.cells, sign * float(problem.value), self.means.value
        by_share = cells.target * (self.effects.value - value) / (cells.share @ cells.target)
        for constraint, steps, members in self.selection:
            if constraint.size:
                pooled = (members > 0).T @ ((members * cells.share) @ means)
                prices = members.T @ (steps.T @ constraint.dual_value)
                by_share -= sign * (prices * (means - pooled)).sum(axis=1)
        return End(value, by_share, -sign * self.data.dual_value.reshape(cells.observed.shape))
