"""Which estimator a study gets when it declares none."""

from assumptio.data.sources import Data
from assumptio.estimation.standardized import cells_suffice
from assumptio.language.assumptions.base import Linear
from assumptio.language.estimands import ATT, Effect
from assumptio.language.estimators.adjustment import OLS, Standardized
from assumptio.language.estimators.base import Estimator
from assumptio.problem.problem import Problem


def baseline_estimator(problem: Problem, *, missing_outcome: bool = False) -> Estimator:
    """Return the declared estimator, else OLS, except where that would mistake the estimand.

    When effects vary, OLS weights strata by the treatment's variance. So it gives way to
    standardisation where cell means need no model, and for an ATT, unless ``Linear()`` or
    classical errors were declared.
    """
    estimand = problem.estimand
    if problem.estimator is not None:
        return problem.estimator
    if problem.assumed(Linear) or problem.errors == "classical" or not isinstance(estimand, Effect):
        return OLS()
    if not isinstance(problem.data, Data):
        return OLS()
    table, covariates = problem.table(missing_outcome=missing_outcome), problem.covariates
    treatment = table[estimand.treatment]
    two_arms = len(treatment.seen) == 2
    if not covariates and (two_arms or treatment.factor):
        return OLS()  # the two coincide
    cells = cells_suffice(table, estimand, covariates)
    return Standardized() if cells or (two_arms and isinstance(estimand, ATT)) else OLS()
