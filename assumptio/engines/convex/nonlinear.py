"""A ``Restrict`` that is convex but not linear, as a cvxpy expression.

A conic solver needs numbers near 1. So each part of the tree is written as its magnitude, a number,
times an expression near 1, and the magnitudes are multiplied out here, not in the solver.
"""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

import cvxpy as cp

from assumptio.engines.convex.formulation import NonlinearConstraint
from assumptio.errors import Refused
from assumptio.language.terms import Node

#: Threads take turns: cvxpy numbers its variables from one counter, and warning filters are global.
CVXPY_LOCK = threading.RLock()


class Scaled(NamedTuple):
    """The quantity ``size * expression``."""

    expression: Any
    size: float


def _power(base: Scaled, exponent: Scaled) -> Scaled:
    power = float(exponent.expression * exponent.size)
    if isinstance(base.expression, float):
        return Scaled(base.expression**power, base.size**power)
    # cvxpy would add that the base is not negative, which nobody declared.
    if power != 1 and (power < 0 or power % 2) and not base.expression.is_nonneg():
        raise ValueError
    if power > 0 and power % 2 == 0:
        return Scaled(cp.power(cp.abs(base.expression), power), base.size**power)
    return Scaled(base.expression**power, base.size**power)


def _scaled(node: Node, measures: Mapping[Node, Scaled]) -> Scaled:
    if node in measures:
        return measures[node]
    if node.op == "const":
        size = abs(float(node.args[0]))
        return Scaled(node.args[0] / size if size else 0.0, size)
    left, *rest = (_scaled(side, measures) for side in node.args)
    if node.op == "abs":
        return Scaled(cp.abs(left.expression), left.size)
    (right,) = rest
    if node.op == "**":
        return _power(left, right)
    if node.op == "*" and node.args[0] == node.args[1]:
        return Scaled(cp.square(left.expression), left.size**2)
    if node.op == "*":
        return Scaled(left.expression * right.expression, left.size * right.size)
    if node.op == "/":
        return Scaled(left.expression / right.expression, left.size / right.size)
    size = max(left.size, right.size) or 1.0
    first, second = (side.expression * (side.size / size) for side in (left, right))
    return Scaled(first + second if node.op == "+" else first - second, size)


def excess_of(constraint: NonlinearConstraint) -> tuple[Scaled, dict[int, Any]]:
    """Return the excess, and the variable in it that stands for each column of the program."""
    measures = {
        node: Scaled(cp.Variable(nonneg=measure.nonnegative, name=f"{node}, scaled"), measure.size)
        for node, measure in constraint.measures.items()
    }
    columns = {constraint.measures[node].column: each.expression for node, each in measures.items()}
    return _scaled(constraint.excess, measures), columns


def check_convex(constraint: NonlinearConstraint) -> NonlinearConstraint:
    """Return the constraint if cvxpy's rules show that it is convex."""
    try:
        with CVXPY_LOCK:
            convex = excess_of(constraint)[0].expression.is_convex()
    except (TypeError, ValueError, NotImplementedError, ZeroDivisionError):
        convex = False
    if not convex:
        raise Refused(
            f"{constraint.source!r} cannot be shown to be convex. Write it as convex <= concave, with "
            "sums, abs and powers of E and P terms. A power that is not even needs a term that "
            "cannot be negative; declare a Support that says so."
        )
    return constraint
