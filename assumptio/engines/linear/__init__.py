"""Linear structural models: formulas derived from the graph."""

from __future__ import annotations

from typing import TYPE_CHECKING

from assumptio.language.estimators.base import Estimator
from assumptio.problem.problem import Problem

if TYPE_CHECKING:
    from assumptio.results.formula import Formula


def bias(problem: Problem, estimator: Estimator) -> Formula:
    """Return the estimator's limit minus the effect."""
    from assumptio.engines.linear.forward import derive_bias

    return derive_bias(problem, estimator)
