"""The program in cvxpy, with labelled constraints and the model's parameters as Parameters."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from assumptio.engines.convex.constraints import MOST_SLACK
from assumptio.engines.convex.nonlinear import CVXPY_LOCK, excess_of
from assumptio.engines.convex.program import Program
from assumptio.engines.convex.quantities import NotLinear, ratio_of
from assumptio.errors import InputError, Refused, listing
from assumptio.language.terms import Quantity
from assumptio.results.proofs import CvxpyProblems
from assumptio_solvers.arrays import Floats
from assumptio_solvers.cell_programs import ParametrisedProgram
from assumptio_solvers.linear_programs import (
    HIGHS_OPTIONS,
    LinearProgram,
    orientation,
    oriented,
    scale_of,
)

#: Each solver's tolerances, the tightest first. Any other solver keeps its own.
_OPTIONS: dict[str, list[dict[str, Any]]] = {
    "HIGHS": [HIGHS_OPTIONS | {"simplex_iteration_limit": 10**6}],
    "CLARABEL": [
        dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), t) for t in (1e-10, 1e-8)
    ],
    "SCS": [{"eps_abs": 1e-10, "eps_rel": 1e-10}],
    "OSQP": [{"eps_abs": 1e-10, "eps_rel": 1e-10, "polishing": True}],
}


class Solved(NamedTuple):
    """An optimum, NaN if nothing fits, and whether the solver reached its tolerance."""

    value: float
    accurate: bool
    unknowns: Floats | None = None


def _unknowns(program: Program, free: np.ndarray, suffix: str = "") -> Any:
    """Return the vector of unknowns: the program's own, and then any that assumptions added."""
    unknowns = program.unknowns
    x = cp.Variable(unknowns.size, nonneg=not unknowns.free, name=unknowns.name + suffix)
    if len(free) == unknowns.size:
        return x
    added = free[unknowns.size :]
    bounds = [np.where(added, -np.inf, 0.0), np.full(len(added), np.inf)]
    return cp.hstack([x, cp.Variable(len(added), bounds=bounds, name="auxiliary" + suffix)])


def _generated(linear: LinearProgram, x: Any) -> tuple[Any, Any]:
    """Write out the columns that stand for many: what they add to the rows, and their margins."""
    assert linear.choices is not None
    owner, z, _ = where = np.nonzero(linear.choices >= 0)
    split = cp.Variable(
        len(owner), nonneg=True, name="P(treatment, potential outcomes | instrument)"
    )
    ones = np.ones(len(owner))
    column = np.arange(len(owner))
    pairs, pair = np.unique(owner * linear.choices.shape[1] + z, return_inverse=True)
    into_rows = sparse.csr_array(
        (ones, (linear.choices[where], column)), (len(linear.equal), len(owner))
    )
    margins = (
        sparse.csr_array((ones, (pair, column))) @ split == x[pairs // linear.choices.shape[1]]
    )
    return into_rows @ split, margins.set_label("the instrument")


def _nonlinear(program: Program, x: Any, parameters: list[Any], point: Floats) -> Iterator[Any]:
    for constraint in program.nonlinear:
        excess, variables = excess_of(constraint)
        label = str(constraint.source)
        for column, variable in variables.items():
            yield (variable == x[column]).set_label(label)
        if constraint.slack is None:
            yield (excess.expression <= 0).set_label(label)
        elif point[constraint.slack - 1] < MOST_SLACK * excess.size:
            slack = parameters[constraint.slack - 1] / excess.size
            yield (excess.expression <= slack).set_label(label)


def _signed(rows: Any, equal: bool) -> Any:
    return rows == 0 if equal else rows >= 0


def _expression_of(program: Program, x: Any, quantity: Quantity) -> Any:
    if not isinstance(quantity, Quantity):
        raise InputError(f"Expected a quantity built with asm.E and asm.P; got {quantity!r}")
    unknowns = copy.copy(program.unknowns)
    unknowns.statistics = program.statistics.for_display()
    try:
        if not unknowns.expresses(quantity.node):
            raise NotLinear
        top, bottom = ratio_of(unknowns, quantity.node)
        if bottom is not None:
            raise NotLinear
    except (NotLinear, KeyError):
        raise Refused(
            f"{quantity} is not linear in this program's unknowns, {unknowns.name}."
        ) from None
    values = unknowns.statistics.values()
    cost = ParametrisedProgram(top, np.empty(0, bool), program.parametrised.free).at(values).cost
    return cost[:-1] @ x + cost[-1]


def problems(program: Program, point: Floats) -> CvxpyProblems:
    """Return the two problems, with Parameters that start at the point.

    A ratio's are in the unknowns over its divisor (Charnes and Cooper 1962).
    """
    with CVXPY_LOCK:
        parameters = [
            cp.Parameter(name=parameter.name, value=min(value, MOST_SLACK))
            for parameter, value in zip(program.layout.problem.parameters, point, strict=True)
        ]
        linear = program.at(point)
        ratio = linear.divisor is not None
        x = _unknowns(program, linear.free, ", over the divisor" if ratio else "")
        one = cp.Variable(nonneg=True, name="1, over the divisor") if ratio else 1.0
        constraints = [*_labelled(program, point, parameters, x, one)]
        constraints += _nonlinear(program, x, parameters, point)
        target = linear.cost[:-1] @ x + linear.cost[-1] * one
        if linear.divisor is not None:
            if not (sign := orientation(linear)):
                raise Refused("The divisor takes both signs, so no convex program gives the ratio.")
            divisor = linear.divisor[:-1] @ x + linear.divisor[-1] * one
            constraints.append((sign * divisor == 1).set_label("the divisor"))
            target = sign * target

        def expression(quantity: Quantity) -> Any:
            if ratio:
                raise Refused(
                    "A ratio's variables are over its divisor; declare a Restrict instead."
                )
            return _expression_of(program, x, quantity)

        lower, upper = (
            cp.Problem(goal(target), constraints) for goal in (cp.Minimize, cp.Maximize)
        )
        return CvxpyProblems(lower, upper, {each.name(): each for each in parameters}, expression)


def _labelled(
    program: Program, point: Floats, parameters: list[Any], x: Any, one: Any
) -> Iterator[Any]:
    """Yield each constraint that applies at the point, as an affine function of the Parameters."""
    by_parameter = program.parametrised.by_parameter(program.values(point), program.first_statistic)
    multipliers = [1.0, *parameters]
    generated = None
    if program.parametrised.choices is not None:
        generated, margins = _generated(by_parameter[0], x)
        yield margins
    for placed in program.constraints:
        rows = slice(placed.rows.start, placed.rows.stop)
        terms = [
            multiplier * (part.matrix[rows] @ x + part.constant[rows] * one)
            for multiplier, part in zip(multipliers, by_parameter, strict=True)
            if part.matrix[rows].nnz or part.constant[rows].any()
        ]
        if terms:
            total = sum(terms[1:], terms[0]) + (0 if generated is None else generated[rows])
            yield _signed(total, placed.constraint.rows.equal).set_label(placed.label)


def chosen_solver(program: Program) -> str:
    """Return the study's solver; by default HiGHS, or Clarabel for a nonlinear constraint."""
    name = program.layout.problem.solver
    if name is None:
        return "CLARABEL" if program.nonlinear else "HIGHS"
    if name not in cp.installed_solvers():
        raise InputError(
            f"cvxpy has no solver {name!r} here; it has {listing(cp.installed_solvers())}."
        )
    return name


def _solved(problem: Any, solver: str) -> Solved:
    for options in _OPTIONS.get(solver, [{}]):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")  # the status says so
            warnings.filterwarnings("ignore", r"\s*The problem is either infeasible or unbounded")
            try:
                problem.solve(solver, **options)
            except cp.SolverError as error:
                failure = error
                continue
        if problem.status in (cp.OPTIMAL, cp.INFEASIBLE, cp.UNBOUNDED):
            return Solved(math.nan if problem.status == cp.INFEASIBLE else problem.value, True)
    if problem.status is None:
        raise Refused(f"The solver {solver} failed ({failure}); try another, with Study(solver=).")
    return Solved(problem.value if problem.status == cp.OPTIMAL_INACCURATE else math.nan, False)


def solve(program: Program, linear: LinearProgram, point: Floats) -> tuple[Solved, Solved]:
    """Solve for both ends of a linear program over the program's unknowns, and perhaps more.

    The rows go in as two blocks of numbers, which cvxpy compiles far faster than labelled ones.
    """
    solver = chosen_solver(program)
    if linear.divisor is not None:
        if (upright := oriented(linear)) is None:
            return Solved(-math.inf, True), Solved(math.inf, True)
        linear = upright.homogeneous
    size = scale_of(linear.cost[:-1])
    with CVXPY_LOCK:
        bounds = [np.where(linear.free, -np.inf, 0.0), np.full(len(linear.free), np.inf)]
        x = cp.Variable(len(linear.free), bounds=bounds)
        constraints = list(_nonlinear(program, x, list(point), point))
        generated = None
        if linear.choices is not None:
            generated, margins = _generated(linear, x)
            constraints.append(margins)
        matrix = linear.matrix.tocsr()
        for equal in (True, False):
            if (kept := np.flatnonzero(linear.equal == equal)).size:
                rows = matrix[kept] @ x if generated is None else matrix[kept] @ x + generated[kept]
                floor = -linear.constant[kept]
                constraints.append(rows == floor if equal else rows >= floor)

        def end(sign: int) -> Solved:
            objective = cp.Minimize(sign / size * linear.cost[:-1] @ x)
            solved = _solved(cp.Problem(objective, constraints), solver)
            value = float(sign * size * solved.value + linear.cost[-1])
            return solved._replace(value=value, unknowns=x.value)

        lower = end(1)
        return lower, lower if math.isnan(lower.value) else end(-1)
