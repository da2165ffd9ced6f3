"""A program's matrices stated in cvxpy, which also solves those with a curved restriction."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from assumptio.data.table import OPERATIONS
from assumptio.errors import Refused
from assumptio.language.assumptions.shape import Restrict
from assumptio.language.terms import Node
from assumptio_solvers.arrays import Floats
from assumptio_solvers.linear_programs import Program, oriented

if TYPE_CHECKING:
    from assumptio.engines.convex.statement import Curved, Statement

_CVXPY = threading.RLock()


@contextmanager
def _one_thread() -> Iterator[None]:
    """Take turns: cvxpy numbers its variables from one counter, and warning filters are global."""
    with _CVXPY:
        yield


class Programs(NamedTuple):
    """The cvxpy problems whose optima are the two ends."""

    lower: Any
    upper: Any


def _expression(node: Node, terms: dict[Node, Any]) -> Any:
    if node in terms:
        return terms[node]
    if node.op == "const":
        return node.args[0]
    sides = [_expression(side, terms) for side in node.args]
    if node.op == "*" and node.args[0] == node.args[1]:
        return cp.square(sides[0])
    return cp.abs(*sides) if node.op == "abs" else OPERATIONS[node.op](*sides)


@_one_thread()
def check_convex(curved: Curved, rule: Restrict) -> Curved:
    """Return the restriction if cvxpy's rules show that it is convex."""
    terms = {node: cp.Variable(nonneg=node.op == "P") for node in curved.columns}
    try:
        convex = _expression(curved.excess, terms).is_convex()
    except (TypeError, ValueError, NotImplementedError):
        convex = False
    if not convex:
        raise Refused(
            f"{rule!r} cannot be shown to be convex. Write it as convex <= concave, with sums, "
            "abs and powers of E and P terms."
        )
    return curved


def _spread(program: Program, x: Any) -> tuple[Any, list[Any]]:
    """Write out the columns that stand for many, in the compact form."""
    assert program.choices is not None
    owner, z, _ = where = np.nonzero(program.choices >= 0)
    split = cp.Variable(
        len(owner), nonneg=True, name="P(treatment, potential outcomes | instrument)"
    )
    ones, column = np.ones(len(owner)), np.arange(len(owner))
    pairs, pair = np.unique(owner * program.choices.shape[1] + z, return_inverse=True)
    into_rows = sparse.csr_array(
        (ones, (program.choices[where], column)), (len(program.equal), len(owner))
    )
    margins = sparse.csr_array((ones, (pair, column)))
    return into_rows @ split, [margins @ split == x[pairs // program.choices.shape[1]]]


@_one_thread()
def state(statement: Statement, program: Program, values: Floats) -> Programs:
    """Return the two problems. A ratio's are in the unknowns over its divisor."""
    name = statement.units.name
    if program.divisor is not None:
        if (upright := oriented(program)) is None:
            raise Refused("The divisor takes both signs, so no convex program gives the ratio.")
        program, name = upright.homogeneous, f"{name}, then 1, over the divisor"
    x = cp.Variable(len(program.free), name=name)
    rows, constraints = program.matrix @ x + program.constant, list[Any]()
    if program.choices is not None:
        more, constraints = _spread(program, x)
        rows = rows + more
    for kept, constrain in ((program.equal, cp.Zero), (~program.equal, cp.NonNeg)):
        constraints += [constrain(rows[np.flatnonzero(kept)])] if kept.any() else []
    constraints += [] if program.free.all() else [x[np.flatnonzero(~program.free)] >= 0]
    for curved in statement.curved:
        slack = 0.0 if curved.slack is None else values[curved.slack]
        terms = {n: cp.Variable(nonneg=n.op == "P", name=str(n)) for n in curved.columns}
        constraints += [terms[node] == x[column] for node, column in curved.columns.items()]
        constraints += [_expression(curved.excess, terms) <= slack] if slack < 1e9 else []
    target = program.cost[:-1] @ x + program.cost[-1]
    return Programs(*(cp.Problem(goal(target), constraints) for goal in (cp.Minimize, cp.Maximize)))


@_one_thread()
def solve(problem: Any) -> tuple[float, Floats | None]:
    """Return a curved problem's optimum and its unknowns; NaN if nothing fits."""
    for tolerance in (1e-10, 1e-8):
        with warnings.catch_warnings():
            if tolerance < 1e-8:  # the next try settles it
                warnings.filterwarnings("ignore", "Solution may be inaccurate")
            options = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), tolerance)
            problem.solve(cp.CLARABEL, **options)
        if problem.status not in cp.settings.INACCURATE:
            break
    if problem.status in (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE):
        return np.nan, None
    return float(problem.value), problem.objective.variables()[0].value
