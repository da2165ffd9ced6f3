"""Least squares on a table, and the treatment effect that it estimates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from assumptio.data.table import Design, Table
from assumptio.errors import InputError, listing
from assumptio.estimation.estimate import Estimate, adjusting
from assumptio.language.assumptions.base import Linear
from assumptio.language.estimands import Contrast, Effect
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats
from assumptio_solvers.regression import Collinear, LeastSquares, least_squares
from assumptio_solvers.sampling import Sampling


def collinearity(design: Design, columns: Sequence[int], where: str = "") -> InputError:
    """Return the error for linearly dependent columns, in the user's names."""
    names = design.owners(columns)
    if len(names) == 1 and len(design.spans[names[0]]) > 1:
        return InputError(
            f"Some level of {names[0]!r} never occurs{where}, so it cannot be adjusted for. "
            "Merge that level with another, or leave its rows out."
        )
    if len(names) == 1:
        return InputError(
            f"{names[0]!r} is constant{where}, so it cannot be adjusted for; drop it."
        )
    return InputError(
        f"{listing(names)} are collinear{where}: one is a linear function of the others. "
        "Drop one of them from the graph or from adjust=."
    )


def regress(design: Design, outcome: Floats, sampling: Sampling, where: str = "") -> LeastSquares:
    """Fit least squares, or say which variables prevent it. ``where`` names a subset of rows."""
    if sampling.rows <= design.matrix.shape[1]:
        raise InputError(
            f"There are {sampling.rows} rows{where} for {design.matrix.shape[1] + 1} coefficients. "
            "Use fewer covariates or more data."
        )
    try:
        return least_squares(design.matrix, outcome, sampling)
    except Collinear as error:
        raise collinearity(design, error.columns, where) from None


@dataclass(frozen=True, eq=False)
class OLSFit:
    """The outcome regressed on treatments and covariates; the effect is ``contrast @ slopes``."""

    table: Table
    design: Design
    fit: LeastSquares
    contrast: Floats
    estimate: Estimate


def contrast_of(problem: Problem, table: Table, design: Design) -> Floats:
    """Return the weights on the design's slopes that make up the estimand."""
    estimand, contrast = problem.estimand, np.zeros(design.matrix.shape[1])
    if isinstance(estimand, Contrast):
        for name, weight in estimand.weights:
            if len(design.spans[name]) != 1 or not (table[name].binary or not table[name].factor):
                raise InputError(f"A Contrast shifts numbers, but {name!r} is a factor; recode it.")
            contrast[design.spans[name][0]] = weight
        return contrast
    assert isinstance(estimand, Effect)
    column, span = table[estimand.treatment], design.spans[estimand.treatment]
    if column.factor:
        control, treated = (rows.argmax() for rows in table.arms(column.name, estimand.contrast))
        contrast[span] = design.matrix[treated, span] - design.matrix[control, span]
    else:
        contrast[span] = column.code(estimand.contrast[1]) - column.code(estimand.contrast[0])
    return contrast


def fit_ols(problem: Problem) -> OLSFit:
    """Estimate an ATE, an ATT or a Contrast by OLS, with the study's kind of errors."""
    table, treatments = problem.table(), problem.estimand.treatments
    design = table.design([*treatments, *problem.covariates])
    fit = regress(design, table[problem.outcome].numbers(), table.sampling)
    contrast = contrast_of(problem, table, design)
    if table.sampling.units <= fit.parameters and not table.sampling.exact:
        error = np.inf
    elif problem.errors == "classical":
        error = fit.classical_error(contrast)
    else:
        error = fit.robust_error(contrast)
    first = table[treatments[0]]
    saturated = (
        len(treatments) == 1 and not problem.covariates and (first.factor or len(first.seen) == 2)
    )
    estimate = Estimate(
        float(contrast @ fit.slopes),
        error,
        table.sampling.dof(fit.parameters),
        f"OLS {adjusting(problem.covariates)}",
        "It is a difference in means." if saturated else "OLS further needs a linear outcome.",
        () if saturated else (Linear(),),
    )
    return OLSFit(table, design, fit, contrast, estimate)
