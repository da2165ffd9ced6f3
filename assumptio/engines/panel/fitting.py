"""From a problem to its coefficients, and from those to the table that users see."""

from dataclasses import replace

import numpy as np
import pandas as pd

from assumptio.data.event_studies import TypedEventStudy
from assumptio.engines.panel.coefficients import Coefficients
from assumptio.engines.panel.staggered import estimate_coefficients
from assumptio.errors import InputError, listing
from assumptio.language.assumptions.base import Linear
from assumptio.language.panel import ParallelTrends
from assumptio.problem.problem import Problem
from assumptio.results.event_study import EventStudy
from assumptio.results.normal import quantile


def coefficients_of(problem: Problem) -> Coefficients:
    """Return the study's coefficients, with the assumptions that they rest on."""
    declared = problem.assumed(ParallelTrends)
    if len(declared) > 1:
        raise InputError(f"{listing(declared)} describe different comparisons; keep one.")
    trends = declared[0] if declared else ParallelTrends()
    if isinstance(problem.data, TypedEventStudy):
        coefficients = Coefficients.typed(problem.data)
    else:
        coefficients = estimate_coefficients(problem, trends)
    basis = coefficients.basis
    uses = (*declared, *(problem.assumed(Linear) if basis.brings else ()))
    brings = basis.brings if declared else (*basis.brings, trends)
    basis = replace(basis, uses=uses, brings=brings)
    return replace(coefficients, basis=basis, outcome=problem.outcome)


def event_study_of(problem: Problem, level: float) -> EventStudy:
    """Return every coefficient, each with its own interval where it can have one."""
    coefficients = coefficients_of(problem)
    return tabulated(coefficients, level, problem.notes)


def tabulated(coefficients: Coefficients, level: float, notes: tuple[str, ...] = ()) -> EventStudy:
    """Return coefficients as the table that users see."""
    lines = np.eye(len(coefficients.times))
    known = np.array([coefficients.obstacle(line) is None for line in lines])
    errors = np.where(known, np.sqrt(coefficients.variance(lines)), np.nan)
    dofs = np.array([coefficients.dof_of(line) for line in lines])
    margins = quantile(level, 2, dofs) * errors
    columns = {
        "time": coefficients.times,
        "estimate": coefficients.values,
        "se": errors,
        "dof": np.where(known, dofs, np.nan),
        "ci_lower": coefficients.values - margins,
        "ci_upper": coefficients.values + margins,
    }
    frame = pd.concat([pd.DataFrame(columns), coefficients.counts], axis=1)
    covariance = np.where(np.outer(known, known), coefficients.covariance, np.nan)
    return EventStudy(
        coefficients.outcome,
        coefficients.basis.estimator,
        level,
        (*coefficients.basis.notes, *notes),
        frame,
        pd.DataFrame(covariance, coefficients.times, coefficients.times),
    )
