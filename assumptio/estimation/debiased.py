"""Estimates from cross-fitted predictions, with what bounds their omitted-variable bias.

Each is the mean of a plug-in term plus ``a * r``, where r is the outcome's residual and a the
estimand's Riesz representer (Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis 2022).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from assumptio.data.table import Design, Table
from assumptio.errors import InputError, Refused, listing
from assumptio.estimation.estimate import Estimate, adjusting
from assumptio.estimation.learners import (
    assign_folds,
    check_propensity,
    clip_propensity,
    cross_predict,
    least_chances,
    ready_for_folds,
)
from assumptio.estimation.ols import OLSFit, collinearity, contrast_of
from assumptio.language.assumptions.base import Working
from assumptio.language.estimands import ATT, Effect
from assumptio.language.estimators.adjustment import Standardized
from assumptio.language.estimators.learned import AIPW, PartiallyLinear
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.regression import Collinear, invert_covariance

PARTIALLY_LINEAR = Working("the outcome's mean is linear in the treatment, with a constant slope")
LEARNERS_CONVERGE = "The estimate further needs predictions that come near the true means."
_ROBUST_MOMENT = (
    "The propensities fit so badly that the debiased mean square of the weights was not positive; "
    "their plain mean square is used. Try another propensity learner, or a larger clip."
)


@dataclass(frozen=True, eq=False)
class Debiased:
    """An estimate with ``sigma2`` = E r², ``nu2`` = E a², and the covariance of the three.

    ``covariance`` is 2 x 2: that of the estimate and of the scale sqrt(sigma2 * nu2).
    """

    estimate: Estimate
    sigma2: float
    nu2: float
    covariance: Floats
    notes: tuple[str, ...] = ()

    @property
    def scale(self) -> float:
        return float(np.sqrt(self.sigma2 * self.nu2))


def _moments(
    table: Table, influence: Floats, residuals: Floats, nu2: float, nu_influence: Floats
) -> tuple[float, Floats]:
    """Return sigma2, and the covariance of the estimate and the scale."""
    sigma2 = float(table.sampling.mean(residuals**2))
    product = sigma2 * nu_influence + nu2 * (residuals**2 - sigma2)
    scale_influence = product / (2 * np.sqrt(sigma2 * nu2) or 1.0)
    return sigma2, table.sampling.covariance(np.column_stack([influence, scale_influence]))


def debias_ols(ols: OLSFit) -> Debiased:
    """Return a least-squares fit in this form, with its own small-sample correction."""
    fit, sampling = ols.fit, ols.table.sampling
    weights = fit.representer(ols.contrast)
    nu2 = float(sampling.mean(weights**2))
    influence = weights * fit.residuals
    sigma2, covariance = _moments(ols.table, influence, fit.residuals, nu2, nu2 - weights**2)
    factor = sampling.correction(fit.parameters) / sampling.correction()
    return Debiased(ols.estimate, sigma2, nu2, covariance * (factor if factor < np.inf else 1.0))


def _supplied(table: Table, role: str, names: tuple[str, ...], wanted: Sequence[str]) -> Floats:
    if len(names) != len(wanted):
        raise InputError(
            f"{role}= must name {len(wanted)} column{'s' * (len(wanted) > 1)} of predictions, for "
            f"{' and '.join(wanted)}; got {listing(names)}."
        )
    return np.column_stack([table[name].numbers() for name in names])


def learns(estimator: AIPW | PartiallyLinear) -> bool:
    """Whether some prediction is to be fitted, and not read from a column."""
    second = estimator.propensity if isinstance(estimator, AIPW) else estimator.treatment
    return not (isinstance(estimator.outcome, tuple) and isinstance(second, tuple))


def _rows(problem: Problem, estimator: AIPW | PartiallyLinear) -> tuple[Table, int]:
    """Return the rows, and into how many folds to deal them."""
    table = problem.table()
    if not learns(estimator):
        return table, 1
    # A mean has nothing to overfit.
    folds = estimator.folds if problem.covariates and not table.sampling.exact else 1
    return ready_for_folds(table, folds), folds


def _describe(estimator: Any, covariates: tuple[str, ...], folds: int) -> str:
    name = "AIPW" if isinstance(estimator, AIPW) else "Partially linear regression"
    if not learns(estimator):
        return f"{name} from supplied predictions"
    return f"{name} {adjusting(covariates)}" + f", cross-fitted in {folds} folds" * (folds > 1)


class Arms(NamedTuple):
    """Two arms, control first: who is in each and their predicted outcomes; and the propensity."""

    table: Table
    members: tuple[Mask, Mask]
    predicted: tuple[Floats, Floats]
    propensity: Floats
    estimator: str
    notes: tuple[str, ...] = ()


def _two_arms(table: Table, estimand: Effect) -> tuple[Mask, Mask]:
    column = table[estimand.treatment]
    if len(column.seen) != 2:
        raise Refused(
            f"This compares two arms, but {column.name!r} takes {len(column.seen):,} values. "
            "Keep the rows of two arms, or use estimator=asm.PartiallyLinear()."
        )
    return table.arms(column.name, estimand.contrast)


def _cell_arms(problem: Problem, covariates: tuple[str, ...]) -> Arms:
    table = problem.table()
    assert isinstance(problem.estimand, Effect)
    control, treated = _two_arms(table, problem.estimand)
    strata, first = table.strata(covariates)
    share, outcome = table.sampling.share, table[problem.outcome].numbers()

    def mean(values: Any, rows: Any = True) -> Floats:
        total, mass = (np.bincount(strata, share * rows * v, len(first)) for v in (values, 1))
        return (total / np.where(mass > 0, mass, 1.0))[strata]

    predicted = mean(outcome, control), mean(outcome, treated)
    name = f"Standardised cell means {adjusting(covariates)}"
    return Arms(table, (control, treated), predicted, mean(treated), name)


def predict_arms(
    problem: Problem, estimator: AIPW | Standardized, covariates: tuple[str, ...], seed: int
) -> Arms:
    """Predict each arm's outcome and the propensity. ``Standardized`` means cell means."""
    if isinstance(estimator, Standardized):
        return _cell_arms(problem, covariates)
    assert isinstance(problem.estimand, Effect)
    table, count = _rows(problem, estimator)
    members = _two_arms(table, problem.estimand)
    outcome, sampling = table[problem.outcome].numbers(), table.sampling
    given = {
        role: _supplied(table, role, names, wanted)
        for role, names, wanted in (
            ("outcome", estimator.outcome, ("the control arm", "the treated arm")),
            ("propensity", estimator.propensity, ("the chance of treatment",)),
        )
        if isinstance(names, tuple)
    }
    design = table.design(covariates if learns(estimator) else ())
    folds = assign_folds(sampling, count, seed, members[1])
    if "outcome" in given:
        low, high = given["outcome"].T
    else:
        low, high = (
            cross_predict(estimator.outcome, design, outcome, sampling, folds, train=arm)
            for arm in members
        )
    if "propensity" in given:
        chance = given["propensity"][:, 0]
    else:
        treated = members[1].astype(float)
        chance = cross_predict(
            estimator.propensity, design, treated, sampling, folds, probability=True
        )
    check_propensity(chance)
    everyone, share = not isinstance(problem.estimand, ATT), sampling.share[members[1]].sum()
    floors = least_chances(estimator.clip, share, weighted=(everyone, True))
    chance, notes = clip_propensity(chance, floors)
    if chance.max() > 1 - 1e-10 or (everyone and chance.min() < 1e-10):
        raise InputError(
            "Some propensities are 0 or 1, so the arms do not overlap; see study.overlap()."
        )
    return Arms(table, members, (low, high), chance, _describe(estimator, covariates, count), notes)


def _fit_arms(problem: Problem, arms: Arms) -> Debiased:
    table, (control, treated), (low, high), chance = arms[:4]
    sampling = table.sampling
    residuals = table[problem.outcome].numbers() - np.where(treated, high, low)
    if isinstance(problem.estimand, ATT):
        share = float(sampling.mean(treated.astype(float)))
        target = treated / share
        weights = (treated - control * chance / (1 - chance)) / share
        contrast = target / (share * (1 - chance))
    else:
        target = np.ones(len(table))
        weights = treated / chance - control / (1 - chance)
        contrast = 1 / (chance * (1 - chance))
    score = target * (high - low) + weights * residuals
    value = float(sampling.mean(score))
    squares, notes = 2 * contrast - weights**2, arms.notes
    if sampling.mean(squares) <= 0:
        squares, notes = weights**2, (*notes, _ROBUST_MOMENT)
    nu2 = float(sampling.mean(squares))
    nu_influence = squares - nu2 - 2 * nu2 * (target - 1)  # the treated share is estimated too
    sigma2, covariance = _moments(table, score - target * value, residuals, nu2, nu_influence)
    error = float(np.sqrt(covariance[0, 0]))
    estimate = Estimate(value, error, _dof(table), arms.estimator, LEARNERS_CONVERGE)
    return Debiased(estimate, sigma2, nu2, covariance, notes)


def _dof(table: Table) -> float:
    return np.inf if table.sampling.clusters is None else table.sampling.dof(0)


def _fit_partially_linear(
    problem: Problem, estimator: PartiallyLinear, covariates: tuple[str, ...], seed: int
) -> Debiased:
    table, count = _rows(problem, estimator)
    sampling, treatments = table.sampling, table.design(problem.estimand.treatments)
    contrast, outcome = contrast_of(problem, table, treatments), table[problem.outcome].numbers()
    design = table.design(covariates if learns(estimator) else ())
    folds = assign_folds(sampling, count, seed)

    def residualise(role: str, learner: Any, targets: Floats, names: Sequence[str]) -> Floats:
        if isinstance(learner, tuple):
            return targets - _supplied(table, role, learner, [repr(name) for name in names])
        fitted = [cross_predict(learner, design, each, sampling, folds) for each in targets.T]
        return targets - np.column_stack(fitted)

    owners = [name for name, span in treatments.spans.items() for _ in span]
    left = residualise("treatment", estimator.treatment, treatments.matrix, owners)
    rest = residualise("outcome", estimator.outcome, outcome[:, None], [problem.outcome])[:, 0]
    try:
        floor = 1e-11 * treatments.matrix.var(axis=0)
        precision = invert_covariance((left.T * sampling.share) @ left, floor)
    except Collinear as error:
        where = " once the covariates are held"
        raise collinearity(Design(left, treatments.spans), error.columns, where) from None
    slopes = precision @ sampling.mean(left * rest[:, None])
    residuals, weights = rest - left @ slopes, left @ (precision @ contrast)
    nu2, influence, dof = float(contrast @ precision @ contrast), weights * residuals, _dof(table)
    if learns(estimator) and count == 1:
        # Residuals that no fold held out are too small, so the small-sample law applies.
        influence *= np.sqrt(sampling.correction(len(slopes)) / sampling.correction())
        dof = sampling.dof(1)
    sigma2, covariance = _moments(table, influence, residuals, nu2, nu2 - weights**2)
    estimate = Estimate(
        float(contrast @ slopes),
        float(np.sqrt(covariance[0, 0])),
        dof,
        _describe(estimator, covariates, count),
        LEARNERS_CONVERGE,
        (PARTIALLY_LINEAR,),
    )
    return Debiased(estimate, sigma2, nu2, covariance)


def fit_debiased(
    problem: Problem,
    estimator: AIPW | PartiallyLinear | Standardized,
    *,
    without: Sequence[str] = (),
    split: int = 0,
) -> Debiased:
    """Estimate an ATE, an ATT or a Contrast. The folds depend on ``split``, not on ``without``."""
    covariates = tuple(name for name in problem.covariates if name not in without)
    seed = problem.random_state + split
    if isinstance(estimator, PartiallyLinear):
        return _fit_partially_linear(problem, estimator, covariates, seed)
    return _fit_arms(problem, predict_arms(problem, estimator, covariates, seed))
