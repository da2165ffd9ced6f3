"""Linear and linear-fractional programs, solved warm in HiGHS."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import highspy
import numpy as np
from scipy import sparse

from assumptio_solvers.arrays import Floats, Integers, Mask

TOLERANCE = 1e-9
HIGHS_OPTIONS = {
    "primal_feasibility_tolerance": TOLERANCE / 10,
    "dual_feasibility_tolerance": TOLERANCE / 10,
    "small_matrix_value": 1e-12,
}
_FEASIBILITY = "primal_feasibility_tolerance"
# A stale basis can stall, and so can the simplex method where a program barely fits. One with no
# interior, as at a nearest fit, may need a wider tolerance.
_RETRIES = (
    ("off", "simplex", TOLERANCE / 10),
    ("on", "simplex", TOLERANCE / 10),
    ("off", "ipm", TOLERANCE / 10),
    ("on", "simplex", TOLERANCE * 10),
    ("on", "ipm", TOLERANCE * 10),
)
_PRESOLVE_FROM = 5_000  # columns; on fewer, presolving costs more than it saves
_Status = highspy.HighsModelStatus
_SETTLED = (_Status.kOptimal, _Status.kInfeasible, _Status.kUnbounded)


def scale_of(coefficients: np.ndarray) -> float:
    """Return the greatest size among some coefficients, or 1 if all are 0, to divide them by."""
    return float(np.abs(coefficients).max(initial=0.0)) or 1.0


@dataclass(frozen=True, eq=False)
class LinearProgram:
    """``matrix @ x + constant`` is 0 where ``equal`` and at least 0 elsewhere.

    x is not negative, except where ``free``. The target is ``cost @ [x, 1]``, over
    ``divisor @ [x, 1]`` if there is one.

    With ``choices``, each of the first ``len(choices)`` columns stands for many: column j, plus
    a 1 in one row of ``choices[j, z]`` for each z. A row of -1 is no row.
    """

    matrix: sparse.csc_array
    constant: Floats
    equal: Mask
    free: Mask
    cost: Floats
    divisor: Floats | None = None
    choices: Integers | None = None

    def widened(self, columns: sparse.csc_array | sparse.csr_array) -> LinearProgram:
        """Return the program with more columns, which cost nothing and are not negative."""
        more = columns.shape[1]

        def padded(line: Floats) -> Floats:
            return np.concatenate([line[:-1], np.zeros(more), line[-1:]])

        return replace(
            self,
            matrix=sparse.hstack([self.matrix, sparse.csc_array(columns)], format="csc"),
            free=np.append(self.free, np.zeros(more, bool)),
            cost=padded(self.cost),
            divisor=None if self.divisor is None else padded(self.divisor),
        )

    def restricted(self, lines: Floats | sparse.sparray, equal: bool = False) -> LinearProgram:
        """Return the program with more rows, each written over [x, 1]."""
        lines = sparse.csc_array(lines)
        return replace(
            self,
            matrix=sparse.vstack([self.matrix, lines[:, :-1]], format="csc"),
            constant=np.append(self.constant, lines[:, [-1]].toarray()),
            equal=np.append(self.equal, np.full(lines.shape[0], equal)),
        )

    @cached_property
    def homogeneous(self) -> LinearProgram:
        """The linear program in (x, 1) / divisor (Charnes and Cooper 1962)."""
        assert self.divisor is not None
        wide = self.widened(sparse.csc_array(self.constant[:, None]))
        flat = replace(wide, constant=0 * self.constant, cost=np.append(self.cost, 0), divisor=None)
        return flat.restricted(np.append(self.divisor, -1.0)[None], equal=True)


class Solver:
    """Minimises ``cost @ [x, 1]`` over a program, from the last basis when its constants change."""

    def __init__(self, program: LinearProgram, cost: Floats, like: Solver | None = None) -> None:
        self.cost = cost
        self._scale = scale_of(cost[:-1])
        self._highs = highs = highspy.Highs()
        highs.setOptionValue("output_flag", False)
        highs.setOptionValue("presolve", "on" if len(program.free) > _PRESOLVE_FROM else "off")
        for option, value in HIGHS_OPTIONS.items():
            highs.setOptionValue(option, value)
        # The simplex method can cycle, so each run stops long after it should have ended.
        highs.setOptionValue("simplex_iteration_limit", 10_000 + 50 * sum(program.matrix.shape))
        highs.setOptionValue("ipm_iteration_limit", 1_000)
        self._load(program)
        self._generator = None if program.choices is None else _Generator(self)
        if like is not None and self._generator is None and (basis := like._highs.getBasis()).valid:
            highs.setBasis(basis)

    def _load(self, program: LinearProgram) -> None:
        self.program = program
        matrix = program.matrix
        size = len(program.free)
        self._rows = np.arange(len(program.constant), dtype=np.int32)
        self._room = np.where(program.equal, 0.0, np.inf)
        most = np.full(size, np.inf)
        most[: 0 if program.choices is None else len(program.choices)] = 0.0
        self._highs.passModel(
            size, len(self._rows), matrix.nnz, 1, 1, 0.0, self.cost[:-1] / self._scale,
            np.where(program.free, -np.inf, 0.0), most, -program.constant,
            self._room - program.constant, matrix.indptr.astype(np.int32),
            matrix.indices.astype(np.int32), matrix.data, np.zeros(size, np.int32),
        )  # fmt: skip

    def change_program(self, program: LinearProgram) -> None:
        """Take another program of the same shape, keeping the basis."""
        basis = self._highs.getBasis()
        self._load(program)
        if basis.valid:
            self._highs.setBasis(basis)

    def change_cost(self, cost: Floats) -> None:
        """Take another cost, keeping the basis."""
        self.cost = cost
        self._scale = scale_of(cost[:-1])
        columns = np.arange(len(cost) - 1, dtype=np.int32)
        self._highs.changeColsCost(len(columns), columns, cost[:-1] / self._scale)

    def _run(self) -> highspy.HighsModelStatus:
        highs = self._highs
        highs.run()
        if (status := highs.getModelStatus()) in _SETTLED:
            return status
        for presolve, method, tolerance in _RETRIES:
            highs.clearSolver()
            highs.setOptionValue("presolve", presolve)
            highs.setOptionValue("solver", method)
            highs.setOptionValue(_FEASIBILITY, tolerance)
            highs.run()
            highs.setOptionValue("solver", "choose")
            highs.setOptionValue(_FEASIBILITY, HIGHS_OPTIONS[_FEASIBILITY])
            if (status := highs.getModelStatus()) in _SETTLED:
                return status
        raise ArithmeticError(f"The linear program ended as {status.name}.")

    def solve(self, constant: Floats | None = None) -> float:
        """Return the minimum: NaN if nothing fits, minus infinity if there is no floor."""
        if constant is not None:
            self._highs.changeRowsBounds(
                len(self._rows), self._rows, -constant, self._room - constant
            )
        status = self._run() if self._generator is None else self._generator.run()
        if status == _Status.kOptimal:
            return float(self._highs.getObjectiveValue() * self._scale + self.cost[-1])
        return np.nan if status == _Status.kInfeasible else -np.inf

    def change(self, column: int, rows: Integers, values: Floats) -> None:
        """Set some entries of one column, keeping the basis."""
        for row, value in zip(rows.tolist(), values.tolist(), strict=True):
            self._highs.changeCoeff(row, column, value)

    def primal(self) -> Floats:
        """Return x; a column that stands for many gets their sum."""
        x = np.array(self._highs.getSolution().col_value)[: len(self.program.free)]
        if self._generator is not None:
            owners, _, masses = self.chosen()
            x += np.bincount(owners, masses, len(x))
        return x

    def chosen(self) -> tuple[Integers, Integers, Floats]:
        """Return each generated column's owner, its pick for each z, and its mass."""
        assert self._generator is not None
        owners = np.concatenate(self._generator.owners)
        picks = np.concatenate(self._generator.picks)
        values = np.array(self._highs.getSolution().col_value)
        return owners, picks, values[len(values) - len(owners) :]

    def dual(self) -> Floats:
        """Return y, such that the minimum is ``cost[-1] - y @ constant``."""
        return np.array(self._highs.getSolution().row_dual) * self._scale

    def basis(self) -> tuple[Integers, Integers]:
        """Return the basic columns, and the rows that are not basic."""
        basic = self._highs.getBasicVariables()[1]  # row r is listed as -1 - r
        tight = np.ones(len(self._rows), bool)
        tight[-1 - basic[basic < 0]] = False
        return np.sort(basic[basic >= 0]).astype(np.int64), np.flatnonzero(tight)


class _Generator:
    """Column generation: adds the columns whose reduced cost is negative, until none is."""

    def __init__(self, solver: Solver) -> None:
        assert solver.program.choices is not None
        self.solver = solver
        self.choices = solver.program.choices
        self.shared = solver.program.matrix[:, : len(self.choices)]
        self.costs = np.concatenate(
            [solver.cost[:-1] / solver._scale, np.zeros(2 * len(solver._rows))]
        )
        self.owners = [np.empty(0, np.int64)]
        self.picks = [np.empty((0, self.choices.shape[1]), np.int64)]
        count = 2 * len(solver._rows)
        highs = solver._highs
        self.artificial = np.arange(len(self.costs) - count, len(self.costs), dtype=np.int32)
        highs.setOptionValue("presolve", "off")
        highs.addCols(
            count, np.zeros(count), np.zeros(count), np.zeros(count), count,
            np.arange(count, dtype=np.int32), np.repeat(solver._rows, 2), np.resize([1.0, -1.0], count),
        )  # fmt: skip

    def _generate(
        self, weight: float, status: highspy.HighsModelStatus
    ) -> highspy.HighsModelStatus:
        highs = self.solver._highs
        (rows, count) = self.shared.shape
        highs.setOptionValue("simplex_strategy", 4)  # new columns leave the basis primal feasible
        while status == _Status.kOptimal and (weight or highs.getObjectiveValue() > TOLERANCE / 10):
            dual = np.append(highs.getSolution().row_dual, 0.0)
            gains = dual[self.choices]
            reduced = weight * self.costs[:count] - dual[:-1] @ self.shared - gains.max(2).sum(1)
            best = np.argsort(reduced)[:rows]
            if not (best := best[reduced[best] < -TOLERANCE]).size:
                break
            picks = gains[best].argmax(axis=2)
            hit = np.take_along_axis(self.choices[best], picks[..., None], 2)[..., 0]
            where = hit[hit >= 0], np.nonzero(hit >= 0)[0]
            ones = sparse.csc_array((np.ones(len(where[0])), where), (rows, len(best)))
            new = sparse.csc_array(self.shared[:, best] + ones)
            highs.addCols(
                len(best), weight * self.costs[best], np.zeros(len(best)), np.full(len(best), np.inf),
                new.nnz, new.indptr[:-1].astype(np.int32), new.indices.astype(np.int32), new.data,
            )  # fmt: skip
            self.costs = np.append(self.costs, self.costs[best])
            self.owners.append(best)
            self.picks.append(picks)
            status = self.solver._run()
        highs.setOptionValue("simplex_strategy", 1)
        return status

    def _price(self, weight: float, penalty: float) -> None:
        """Weight the true costs, and open the artificial columns at a penalty, or shut them at 0."""
        highs = self.solver._highs
        count = len(self.artificial)
        costs = weight * self.costs
        costs[self.artificial] = penalty
        highs.changeColsCost(len(costs), np.arange(len(costs), dtype=np.int32), costs)
        most = np.full(count, np.inf if penalty else 0.0)
        highs.changeColsBounds(count, self.artificial, np.zeros(count), most)

    def run(self) -> highspy.HighsModelStatus:
        if (status := self.solver._run()) == _Status.kInfeasible:
            self._price(1.0, 10.0)  # usually ends feasible, and near the optimum too
            self._generate(1.0, self.solver._run())
            self._price(1.0, 0.0)
            status = self.solver._run()
        if status == _Status.kInfeasible:
            self._price(0.0, 1.0)
            self._generate(0.0, self.solver._run())
            self._price(1.0, 0.0)
            status = self.solver._run()
        return self._generate(1.0, status)


def feasible(program: LinearProgram) -> bool:
    """Whether any x meets the rows."""
    return not np.isnan(Solver(program, 0 * program.cost).solve())


class Repair:
    """Finds the least total change to the constants of some rows that makes a program feasible."""

    def __init__(self, program: LinearProgram, loose: Mask) -> None:
        rows = np.flatnonzero(loose)
        both = np.append(rows, rows[program.equal[rows]])
        signs = np.where(np.arange(len(both)) < len(rows), 1.0, -1.0)
        self.moves = sparse.csc_array(
            (signs, (both, np.arange(len(both)))), (len(loose), len(both))
        )
        self._size = len(program.free)
        self.cost = np.concatenate([np.zeros(self._size), np.ones(len(both)), [0.0]])
        self.program = program.widened(self.moves)

    @cached_property
    def solver(self) -> Solver:
        return Solver(self.program, self.cost)

    def moved(self, columns: Integers) -> Integers:
        """Return the rows that these columns of the solver's change."""
        return self.moves.indices[columns[columns >= self._size] - self._size].astype(np.int64)

    def nearest(self, constant: Floats) -> Floats | None:
        """Return the repaired constants; None if changing those rows is not enough."""
        if np.isnan(self.solver.solve(constant)):
            return None
        return constant + self.moves @ self.solver.primal()[self._size :]


def _plainly_positive(program: LinearProgram) -> bool:
    assert program.divisor is not None
    return program.divisor.min() >= 0 and not program.divisor[:-1][program.free].any()


def orientation(program: LinearProgram) -> int:
    """Return the sign that a ratio's divisor always has, or 0 if it takes both."""
    assert program.divisor is not None
    if _plainly_positive(program):
        return 1
    slack = TOLERANCE * np.abs(program.divisor).max()
    signs = (s for s in (1, -1) if not Solver(program, s * program.divisor).solve() < -slack)
    return next(signs, 0)


def oriented(program: LinearProgram) -> LinearProgram | None:
    """Return the same ratio with a divisor that is never negative; None if it takes both signs."""
    assert program.divisor is not None
    sign = orientation(program)
    return (
        replace(program, cost=sign * program.cost, divisor=sign * program.divisor) if sign else None
    )


class WarmBounds:
    """A target's least and greatest values, solved warm as the program's constants change."""

    def __init__(self, program: LinearProgram, like: WarmBounds | None = None) -> None:
        self.program = program
        self._constant = program.constant
        self._solvers: list[Solver] = []
        if program.divisor is None or _plainly_positive(program):
            flat = program if program.divisor is None else program.homogeneous
            last: list[Solver | None] = [*(like._solvers if like else ()), None, None]
            self._solvers = [Solver(flat, flat.cost, last[0]), Solver(flat, -flat.cost, last[1])]

    def at(self, constant: Floats) -> tuple[float, float]:
        """Return both ends: NaN if nothing fits, or if a ratio is never defined."""
        if self.program.divisor is not None:
            return self._ratio(constant) or _ratio_ends(replace(self.program, constant=constant))
        lower, upper = self._solvers
        least = lower.solve(constant)
        return least, least if np.isnan(least) else -upper.solve(constant)

    def _ratio(self, constant: Floats) -> tuple[float, float] | None:
        if not self._solvers:
            return None
        rows = np.flatnonzero(constant != self._constant)
        scale = len(self.program.free)
        self._constant = constant
        for solver in self._solvers:
            solver.change(scale, rows, constant[rows])
        lower, upper = self._solvers
        if np.isnan(least := lower.solve()):
            return least, least
        # With a scale of 0 the homogeneous program can have a solution where the real one has none.
        return (least, -upper.solve()) if lower.primal()[scale] > TOLERANCE else None


def ends(program: LinearProgram) -> tuple[float, float]:
    """Return the target's least and greatest values; NaN if nothing fits, or it is never defined."""
    return WarmBounds(program).at(program.constant)


def _ratio_ends(program: LinearProgram) -> tuple[float, float]:
    if (upright := oriented(program)) is None:
        return -np.inf, np.inf
    if not feasible(upright):
        return np.nan, np.nan
    flat = upright.homogeneous
    return Solver(flat, flat.cost).solve(), -Solver(flat, -flat.cost).solve()
