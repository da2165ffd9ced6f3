"""A measured covariate's two risk ratios, as it would have them were it the omitted variable.

Its share in each arm, and the risk at each of its levels within an arm, are standardised to the
other covariates: by cell means where no cell is empty, else by one logistic regression.
"""

from collections.abc import Sequence

import numpy as np

from assumptio.data.table import Table
from assumptio.estimation.cells import strata_of
from assumptio.estimation.learners import fit_tolerantly
from assumptio.estimation.terms import Equation
from assumptio.language.estimands import Effect
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.sampling import group_means

# A number with more values than this is cut at its quartiles, since extremes of many are noise.
_MOST_VALUES = 5


def _levels(table: Table, names: Sequence[str]) -> tuple[Integers, bool]:
    """Number the combinations of the covariates' levels; also say whether any was split."""
    codes = []
    split = False
    for name in names:
        column = table[name]
        values = column.values
        if not column.factor and len(column.seen) > _MOST_VALUES:
            known = ~column.missing
            mass = table.sampling.mass[known]
            cuts = np.quantile(
                values[known], (0.25, 0.5, 0.75), weights=mass, method="inverted_cdf"
            )
            bins = np.searchsorted(np.minimum(cuts, column.seen[-2]), values)
            values = np.where(known, bins, np.nan)
            split = True
        codes.append(np.nan_to_num(values, nan=np.inf))
    return np.unique(np.column_stack(codes), axis=0, return_inverse=True)[1].ravel(), split


def _standardised(
    equation: Equation, factors: Sequence[Integers], y: Floats, binary: bool
) -> Floats:
    """Return the mean of y at each combination of the factors, were every row to have it."""
    table = equation.table
    sampling = table.sampling
    others = equation.variables
    shape = [int(each.max()) + 1 for each in factors]
    cell = np.ravel_multi_index(tuple(factors), shape)
    size = int(np.prod(shape))
    if (strata := strata_of(table, others)) is not None:
        count = (int(strata.max()) + 1) * size
        filled = np.bincount(strata * size + cell, minlength=count) > 0
        if filled.all() or not others:
            means = np.full(count, np.nan)
            cell_means = group_means(strata * size + cell, sampling.share, y)
            means[filled] = cell_means[filled[: len(cell_means)]]
            return (np.bincount(strata, sampling.share) @ means.reshape(-1, size)).reshape(shape)
    rest = equation.design.matrix

    def design(codes: Sequence[Integers]) -> Floats:
        dummies = [each[:, None] == np.arange(1, n) for each, n in zip(codes, shape, strict=True)]
        return np.column_stack([rest, *dummies]).astype(float)

    predict = fit_tolerantly(design(factors), y, sampling, probability=binary)
    averages = [
        sampling.mean(predict(design([np.full(len(table), code) for code in codes])))
        for codes in np.ndindex(*shape)
    ]
    return np.reshape(averages, shape)


def _ratio(above: Floats, below: Floats) -> float:
    """Return the greatest ratio, and at least 1. Nothing over nothing does not count."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.nanmax([1.0, *np.ravel(above / np.maximum(below, 0))]))


def associations(problem: Problem, names: Sequence[str], side: int) -> tuple[float, float, bool]:
    """Return rr_tu, rr_uy, and whether a covariate was cut at its quartiles.

    rr_tu compares treated with control if ``side`` is 1, which is what could inflate the effect,
    and the reverse otherwise.
    """
    estimand = problem.estimand
    table = problem.table()
    assert isinstance(estimand, Effect)
    control, treated = table.arms(estimand.treatment, estimand.contrast)
    table = table.take(control | treated)
    arm = treated[control | treated].astype(np.int64)
    others = Equation(problem, table, [name for name in problem.covariates if name not in names])
    levels, split = _levels(table, names)
    shares = np.array(
        [
            _standardised(others, [arm], (levels == level) * 1.0, True)
            for level in range(levels.max() + 1)
        ]
    ).T
    outcome = table[problem.outcome]
    risks = _standardised(others, [arm, levels], outcome.numbers(), outcome.binary)
    rr_uy = _ratio(np.nanmax(risks, axis=1), np.nanmin(risks, axis=1))
    return _ratio(*shares[::-side]), rr_uy, split
