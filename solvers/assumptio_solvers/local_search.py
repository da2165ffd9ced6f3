"""Feasible points of a polynomial program, by sequential linear programming. They prove nothing.

At each step the rows and the target are replaced by their tangents. A linear program then minimises the
target plus a penalty on each row's violation, within a trust region (Fletcher and Sainz de la Maza 1989).
A small charge on the step's length makes the last steps those of Newton's method.
"""

from __future__ import annotations

from dataclasses import dataclass

import highspy
import numpy as np
from scipy import sparse

from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.linear_programs import HIGHS_OPTIONS, scale_of
from assumptio_solvers.polynomial_programs import FEASIBLE, Allowance, Enclosure, PolynomialProgram
from assumptio_solvers.root_search import root_near

_PENALTIES = (0.5, 2.0, 20.0, 1000.0)
_STEP_CHARGE = 1e-5
_MOST_STEPS = 40
_SETTLED = 1e-10
_NEAR = 3e-3
_OFF_ZERO = 1e-9
_USUAL_WORK = 60_000_000  # pivots, times rows
_HARD = 1e4  # the penalty on a row that a nearest fit may not move


@dataclass(frozen=True, eq=False)
class _Merit:
    """The ``penalties`` times the rows' violations, plus the target's excess over any ``goal``."""

    program: PolynomialProgram
    penalties: Floats
    goal: float | None = None

    def __call__(self, x: Floats) -> float:
        columns = self.program.columns(x)
        value = float(self.penalties @ self.program.violations(columns))
        return (
            value if self.goal is None else value + max(self.program.target(columns) - self.goal, 0)
        )


class LocalSearch:
    """Descends on one program, each linear program from the basis of the last."""

    def __init__(self, program: PolynomialProgram, allowance: Allowance) -> None:
        self.program = program
        self.allowance = allowance
        self._highs = highspy.Highs()
        for option, value in {"output_flag": False, "presolve": "off", **HIGHS_OPTIONS}.items():
            self._highs.setOptionValue(option, value)
        self._pivots_left = allowance.of(_USUAL_WORK / max(len(program.linear.equal), 1)) or 10_000
        self._basis: highspy.HighsBasis | None = None

    def _tangents(self, x: Floats, goal: float | None) -> tuple[sparse.csc_array, Floats]:
        return sparse.csc_array(self.program.tangents(x, goal)), self.program.lines(x, goal)

    def _step(
        self, tangents: tuple[sparse.csc_array, Floats], x: Floats, radius: float, penalties: Floats
    ) -> tuple[Floats, float] | None:
        """Return the best point in the trust region by the tangents, and the merit that they predict."""
        if not self._pivots_left:
            return None
        slopes, values = tangents
        count, size = slopes.shape
        rows = np.arange(count)
        # The columns are the step up, the step down, and each row's shortfall and excess.
        data = np.concatenate([slopes.data, -slopes.data, np.ones(count), -np.ones(count)])
        indices = np.concatenate([slopes.indices, slopes.indices, rows, rows])
        starts: list[np.ndarray] = [
            slopes.indptr[:-1],
            slopes.nnz + slopes.indptr,
            2 * slopes.nnz + 1 + np.arange(2 * count),
        ]
        prices = np.append(penalties, 1.0)
        cost = np.concatenate([np.full(2 * size, _STEP_CHARGE), prices, prices])
        most = np.concatenate(
            [np.full(size, radius), np.clip(x, 0, radius), np.full(2 * count, np.inf)]
        )
        upper = np.where(np.append(self.program.linear.equal, False), -values, np.inf)
        self._highs.passModel(
            len(cost), count, len(data), 1, 1, 0.0, cost, np.zeros(len(cost)), most, -values, upper,
            np.concatenate(starts).astype(np.int32), indices.astype(np.int32), data,
            np.zeros(len(cost), np.int32),
        )  # fmt: skip
        if self._basis is not None:
            self._highs.setBasis(self._basis)
        self._highs.setOptionValue("simplex_iteration_limit", min(self._pivots_left, 2**30))
        self._highs.run()
        self._pivots_left = max(
            self._pivots_left - self._highs.getInfo().simplex_iteration_count, 0
        )
        if self._highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            self._basis = None
            return None
        self._basis = self._highs.getBasis()
        solution = np.array(self._highs.getSolution().col_value)
        moved = np.maximum(x + solution[:size] - solution[size : 2 * size], 0)
        return moved, float(cost[2 * size :] @ solution[2 * size :])

    def _descend(self, merit: _Merit, x: Floats, radius: float) -> Floats:
        value = merit(x)
        tangents = self._tangents(x, merit.goal)
        for _ in range(_MOST_STEPS):
            self.allowance.seconds_left()
            if (
                value <= _SETTLED
                or (step := self._step(tangents, x, radius, merit.penalties)) is None
            ):
                break
            moved, predicted = step
            least_gain = max((1e-4 if radius < 1e-2 else 1e-9) * value, _SETTLED)
            if value < np.inf and value - predicted <= least_gain:
                break
            achieved = (
                (value - (new := merit(moved))) / (value - predicted) if value < np.inf else 1.0
            )
            length = float(np.abs(moved - x).max())
            if achieved > 0.01:
                x = moved
                value = merit(x) if value == np.inf else new
                tangents = self._tangents(x, merit.goal)
            if achieved < 0.25:
                radius = length / 3
            elif achieved > 0.6:
                radius = min(2 * radius, 1.0)
        return x

    def _penalties(self, nonlinear: float) -> Floats:
        return np.where(self.program.nonlinear, nonlinear, max(10 * nonlinear, 100.0))

    def record(self, x: Floats, end: Enclosure) -> None:
        """Restore a point that nearly fits, and record it if it then does."""
        if _SETTLED / 100 < self.program.miss(x) < _NEAR:
            x = root_near(self.program, x, None, self.allowance)
        if self.program.miss(x) > FEASIBLE:
            x = self._descend(_Merit(self.program, self._penalties(1.0)), x, 0.1)
        if self.program.miss(x) <= FEASIBLE:
            end.attain(self.program.target(self.program.columns(x)), x)

    def improve(self, x: Floats, end: Enclosure) -> None:
        """Descend from a start toward the proved bound, and record the point reached if it fits."""
        scale = scale_of(self.program.linear.cost[:-1])
        goal = max(end.outer, -1e3 * scale)
        for penalty in _PENALTIES:
            x = self._descend(_Merit(self.program, self._penalties(penalty * scale), goal), x, 0.25)
            if self.program.miss(x) <= 1e-4:
                break
        if 0 < self.program.target(self.program.columns(x)) - goal <= _NEAR * scale:
            # The last stretch is often along a curve, which tangents follow only slowly.
            finished = root_near(self.program, x + _OFF_ZERO, goal, self.allowance)
            x = finished if self.program.miss(finished) <= FEASIBLE else x
        self.record(x, end)

    def nearest(self, x: Floats, movable: Mask, prices: Floats) -> tuple[float, Floats] | None:
        """Return the cheapest change to the movable rows that was found, and a point that needs it."""
        penalties = np.where(movable, prices, _HARD)
        gentle = np.where(movable, prices, 3 * prices.max(initial=1.0))
        for each in (gentle, penalties):
            x = self._descend(_Merit(self.program, each), x, 0.25)
        missed = self.program.violations(self.program.columns(x))
        return (float(prices @ missed), x) if (missed[~movable] <= FEASIBLE).all() else None
