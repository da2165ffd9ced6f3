"""The study's estimator as a weighted mean of outcomes, to be applied once gaps are filled."""

from collections.abc import Iterator

import numpy as np

from assumptio.data.table import Design, Table
from assumptio.engines.missing.recording import regressors
from assumptio.estimation.default import baseline_estimator
from assumptio.estimation.estimate import adjusting
from assumptio.estimation.ols import contrast_of, regress
from assumptio.estimation.standardized import LINEAR_WITHIN_ARMS, cells_suffice, standardize
from assumptio.language.assumptions.base import Assumption, Linear
from assumptio.language.estimands import ATT, Effect
from assumptio.language.estimators.adjustment import OLS
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats, Mask


class Average:
    """An estimate that is the mean of ``weights`` times the outcome; here, the plain mean.

    ``fitted`` counts its coefficients, and ``brings`` is what it needs of the outcome's mean.
    """

    name, fitted = "The mean", 1
    brings: tuple[Assumption, ...] = ()

    def __init__(self, table: Table) -> None:
        self.table, self.weights = table, np.ones(len(table))

    def of(self, values: Floats) -> tuple[float, Floats]:
        """Return the estimate from these outcomes, and each row's influence on it."""
        mean = float(self.table.sampling.mean(values))
        return mean, values - mean

    def parts(self) -> Iterator[tuple[Mask, str]]:
        """Yield the groups of rows that get a regression each, and a phrase for each."""
        yield np.ones(len(self.table), bool), ""


class Slope(Average):
    """A contrast of least-squares slopes."""

    def __init__(self, problem: Problem, table: Table) -> None:
        self.table, self.design = table, table.design(regressors(problem))
        self.contrast = contrast_of(problem, table, self.design)
        fit = regress(self.design, np.zeros(len(table)), table.sampling)
        self.weights, self.fitted = fit.representer(self.contrast), fit.parameters
        self.name = f"OLS {adjusting(problem.covariates)}"
        first = table[regressors(problem)[0]]
        saturated = len(self.design.spans) == 1 and (first.factor or len(first.seen) == 2)
        self.brings = () if saturated else (Linear(),)

    def of(self, values: Floats) -> tuple[float, Floats]:
        fit = regress(self.design, values, self.table.sampling)
        return float(self.contrast @ fit.slopes), fit.influence(self.contrast)


class Standardised(Average):
    """A contrast of two arms, each carried to the target population."""

    def __init__(self, table: Table, estimand: Effect, covariates: tuple[str, ...]) -> None:
        self.table, self.estimand, self.covariates = table, estimand, covariates
        self.cells = cells_suffice(table, estimand, covariates)
        self.control, self.treated = table.arms(estimand.treatment, estimand.contrast)
        members = self.treated if isinstance(estimand, ATT) else np.ones(len(table), bool)
        target = members / table.sampling.share[members].sum()
        control, treated = (self._carrying(*part, target) for part in self.parts())
        self.weights = treated - control
        self.fitted = self._fit(np.zeros(len(table)))[2]
        kind = "cell means" if self.cells else "regressions"
        self.name = f"Standardised {kind} {adjusting(covariates)}"
        self.brings = () if self.cells else (LINEAR_WITHIN_ARMS,)

    def _carrying(self, arm: Mask, where: str, target: Floats) -> Floats:
        sampling, weights = self.table.sampling, np.zeros(len(arm))
        if self.cells:
            strata = self.table.strata(self.covariates)[0]
            wanted, held = (np.bincount(strata, sampling.share * v) for v in (target, arm))
            weights[arm] = wanted[strata[arm]] / held[strata[arm]]
            return weights
        design = self.table.design(self.covariates)
        own = Design(design.matrix[arm], design.spans)
        fit = regress(own, np.zeros(arm.sum()), sampling.take(arm), where)
        gap = sampling.mean(design.matrix * target[:, None]) - fit.means
        weights[arm] = (1 + fit.representer(gap)) / sampling.share[arm].sum()
        return weights

    def _fit(self, values: Floats) -> tuple[float, Floats, int]:
        return standardize(self.table, self.estimand, self.covariates, values, cells=self.cells)

    def of(self, values: Floats) -> tuple[float, Floats]:
        return self._fit(values)[:2]

    def parts(self) -> Iterator[tuple[Mask, str]]:
        for arm, level in zip((self.control, self.treated), self.estimand.contrast, strict=True):
            yield arm, f" where {self.estimand.treatment} = {level}"


def average_of(problem: Problem, table: Table) -> Average:
    """Return the estimator that the study would use if no outcome were missing."""
    if not problem.estimand.treatments:
        return Average(table)
    if isinstance(baseline_estimator(problem, missing_outcome=True), OLS):
        return Slope(problem, table)
    assert isinstance(problem.estimand, Effect)
    return Standardised(table, problem.estimand, problem.covariates)
