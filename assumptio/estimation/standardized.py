"""The g-formula: average each arm's conditional mean over the target population."""

from collections.abc import Sequence

import numpy as np

from assumptio.data.table import Design, Table
from assumptio.errors import Refused
from assumptio.estimation.estimate import Estimate, adjusting
from assumptio.estimation.ols import regress
from assumptio.language.assumptions.base import Working
from assumptio.language.estimands import ATT, Effect
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats, Mask

LINEAR_WITHIN_ARMS = Working("within each arm, the outcome's mean is linear in the covariates")


def _populations(table: Table, estimand: Effect) -> tuple[Mask, Mask, Mask]:
    control, treated = table.arms(estimand.treatment, estimand.contrast)
    return control, treated, treated if isinstance(estimand, ATT) else np.ones(len(table), bool)


def cells_suffice(table: Table, estimand: Effect, covariates: Sequence[str]) -> bool:
    """Whether the covariates are discrete, with both arms in every stratum of the target."""
    if not all(table[name].discrete for name in (estimand.treatment, *covariates)):
        return False
    if not all(
        table[estimand.treatment].find(v) in table[estimand.treatment].seen
        for v in estimand.contrast
    ):
        return False
    strata, first = table.strata(covariates)
    control, treated, target = (
        np.bincount(strata[rows], minlength=len(first)) > 0
        for rows in _populations(table, estimand)
    )
    return bool((control & treated)[target].all())


def _cell_means(
    table: Table, names: Sequence[str], y: Floats, arm: Mask, target: Floats
) -> tuple[Floats, Floats, int]:
    strata, first = table.strata(names)
    share = table.sampling.share
    in_arm, total, wanted = (
        np.bincount(strata, share * values, len(first)) for values in (arm, arm * y, target)
    )
    seen = np.where(in_arm > 0, in_arm, 1.0)
    fitted = (total / seen)[strata]
    return fitted, arm * (wanted / seen)[strata] * (y - fitted), int((in_arm > 0).sum())


def _linear_means(
    table: Table, names: Sequence[str], y: Floats, arm: Mask, target: Floats, where: str
) -> tuple[Floats, Floats, int]:
    design, sampling = table.design(names), table.sampling
    fit = regress(Design(design.matrix[arm], design.spans), y[arm], sampling.take(arm), where)
    gap = sampling.mean(design.matrix * target[:, None]) - fit.means
    correction = np.zeros(len(table))
    correction[arm] = (fit.residuals + fit.influence(gap)) / sampling.share[arm].sum()
    return fit.predict(design.matrix), correction, fit.parameters


def standardize(
    table: Table, estimand: Effect, covariates: Sequence[str], y: Floats, *, cells: bool
) -> tuple[float, Floats, int]:
    """Return the standardised contrast in ``y``, its influence values, and the means fitted."""
    control, treated, members = _populations(table, estimand)
    target = members / table.sampling.mean(members.astype(float))

    def means(arm: Mask, level: object) -> tuple[Floats, Floats, int]:
        if arm is members:  # the target's own outcomes are seen, and need no model
            return y, np.zeros(len(y)), 1
        if cells:
            return _cell_means(table, covariates, y, arm, target)
        where = f" where {estimand.treatment} = {level}"
        return _linear_means(table, covariates, y, arm, target, where)

    low, low_error, low_count = means(control, estimand.contrast[0])
    high, high_error, high_count = means(treated, estimand.contrast[1])
    value = float(table.sampling.mean(target * (high - low)))
    return value, target * (high - low - value) + high_error - low_error, low_count + high_count


def fit_standardized(problem: Problem) -> Estimate:
    """Estimate an ATE or an ATT by standardisation."""
    table, estimand, covariates = problem.table(), problem.estimand, problem.covariates
    assert isinstance(estimand, Effect)
    if problem.errors == "classical":
        raise Refused("Classical errors belong to OLS; drop errors= for a standardised contrast.")
    cells = cells_suffice(table, estimand, covariates)
    y = table[problem.outcome].numbers()
    value, influence, fitted = standardize(table, estimand, covariates, y, cells=cells)
    return Estimate(
        value,
        float(table.sampling.errors(influence, fitted)[0]),
        table.sampling.dof(fitted),
        f"Standardised {'cell means' if cells else 'regressions'} {adjusting(covariates)}",
        "Every stratum has both arms." if cells else "The estimate further needs linear means.",
        () if cells else (LINEAR_WITHIN_ARMS,),
    )
