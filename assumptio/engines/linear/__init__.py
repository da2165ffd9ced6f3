"""Linear structural models: formulas derived from the graph."""

from __future__ import annotations

from typing import TYPE_CHECKING

from assumptio.language.estimators.base import Estimator
from assumptio.problem.engine import Engine, Solve
from assumptio.problem.problem import Problem

if TYPE_CHECKING:
    from assumptio.results.formula import Formula


def engines(solve: Solve) -> tuple[Engine, ...]:
    """Return this family's engines, in the order in which they are asked."""
    return ()


def bias(problem: Problem, estimator: Estimator) -> Formula:
    """Return the estimator's limit minus the effect."""
    from assumptio.engines.linear.forward import derive_bias

    return derive_bias(problem, estimator)
