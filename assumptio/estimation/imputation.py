"""An estimate whose outcome is missing at random in some rows.

Each missing outcome is filled with its fitted mean, given the treatment, the covariates and any
auxiliary variables, and the study's estimator is applied to the completed column. The filling-in is
a standardisation from the recorded rows to the others, weighted by the estimator's representer, so
it brings its own sampling error and, with learners, its own correction for bias (Robins, Rotnitzky
and Zhao 1994).
"""

from functools import cached_property, partial

import numpy as np

from assumptio.errors import InputError, Refused
from assumptio.estimation.adjusted import FittedEstimator
from assumptio.estimation.arms import RegressionContrast, inverse_weighting
from assumptio.estimation.cells import strata_of, uncovered
from assumptio.estimation.default import declares_linearity, fit_estimator
from assumptio.estimation.nuisances import Names
from assumptio.estimation.ols import OLSFit
from assumptio.estimation.standardizers import (
    AugmentedWeighting,
    CellMeans,
    LinearMeans,
    Standardizer,
)
from assumptio.estimation.terms import Equation
from assumptio.inference.design import Arm
from assumptio.inference.estimate import Estimate
from assumptio.inference.skewness import outcome_slopes
from assumptio.language.assumptions.base import Assumption, Working
from assumptio.language.estimators.adjustment import Standardized
from assumptio.language.estimators.base import Estimator
from assumptio.problem.missingness import (
    Auxiliary,
    auxiliary,
    check_levels,
    missing_note,
    recorded_rows,
    regressors,
    separation,
)
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats

_EITHER = Working("the model of recording or that of the outcome is correct")


class Imputation:
    """The study's estimator with its missing outcomes filled in. Get one from :func:`impute`.

    Attributes
    ----------
    fitted : FittedEstimator
        The estimator, as it would be with every outcome.
    variables : tuple of str
        Those given which the outcome is missing at random.
    imputers : list of Standardizer
        They fill in rows apart from one another.
    filled : array
        The completed outcome.
    """

    def __init__(self, problem: Problem, fitted: FittedEstimator, more: Auxiliary) -> None:
        self.problem = problem
        self.fitted = fitted
        self.nuisances = nuisances = fitted.nuisances
        self.more = more
        self.variables: Names = (*regressors(problem), *more.names)
        self.recorded = nuisances.recorded
        self.brings: tuple[Assumption, ...] = (*fitted.brings, *more.brings)
        self.notes: tuple[str, ...] = fitted.notes
        self.words = "the means of their cells"

        strata = strata_of(nuisances.table, self.variables)
        needed = ~self.recorded & ((fitted.representer != 0) | (not fitted.linear))
        self.imputers: list[Standardizer]
        if self.recorded.all():
            self.imputers = []
        elif self._declares_regression():
            self.imputers = self._by_regression()
        elif (
            self._takes_cells()
            and strata is not None
            and not uncovered(strata, self.recorded, needed).any()
        ):
            self.imputers = [CellMeans(fitted.design, self.recorded, ~self.recorded, strata)]
        elif isinstance(problem.estimator, Standardized):
            self.imputers = self._by_regression()
        else:
            self.imputers = [self._by_learners()]

        self.predicted = np.zeros(len(self.recorded))
        for imputer in self.imputers:
            involved = imputer.rows | imputer.population
            self.predicted[involved] = imputer.predict(nuisances.outcome)[involved]
        self.filled = np.where(self.recorded, nuisances.outcome, self.predicted)

    def _declares_regression(self) -> bool:
        problem = self.problem
        regression = isinstance(self.fitted, OLSFit | RegressionContrast) and bool(
            self.fitted.brings
        )
        return regression or declares_linearity(problem) or problem.errors == "classical"

    def _takes_cells(self) -> bool:
        problem = self.problem
        by_cells = (
            isinstance(problem.estimator, Standardized | None) and not self.nuisances.weighting_only
        )
        return by_cells and (problem.terms is None or not problem.covariates)

    def _by_regression(self) -> list[Standardizer]:
        problem = self.problem
        table = self.nuisances.table
        treatments = problem.estimand.treatments
        by_arm = bool(treatments) and not isinstance(self.fitted, OLSFit)
        names = self.variables[by_arm:]
        parts = self.fitted.design.arms if by_arm else (Arm(self.nuisances.everyone),)
        arms = isinstance(self.fitted, OLSFit) and treatments[0] in self.fitted.equation.factors
        equation = Equation(problem, table, names, arms=arms, within=[part.rows for part in parts])
        imputers: list[Standardizer] = []
        for part in parts:
            where = f"{part.where} and" if part.where else " where"
            seen = part.rows & self.recorded
            try:
                imputers.append(
                    LinearMeans(
                        self.fitted.design, seen, part.rows & ~seen, equation.design,
                        f"{where} {problem.outcome!r} is recorded",
                    )
                )  # fmt: skip
            except InputError:
                check_levels(problem, table.take(part.rows), names, part.where)
                raise

        within = " within each arm" * by_arm
        listed = ", ".join(names)
        self.words = f"a regression{within} on {listed}" if names else f"the recorded mean{within}"
        implied = not self.more.names and (
            bool(self.fitted.brings) or isinstance(self.fitted, OLSFit)
        )
        if names and not implied:
            start = "within each arm, " * by_arm
            self.brings += (Working(f"{start}the mean of {problem.outcome} is linear in {listed}"),)
            self.notes = self.notes or equation.describe()
        return imputers

    def _by_learners(self) -> Standardizer:
        nuisances = self.nuisances
        learners = nuisances.learners
        treated = bool(self.problem.estimand.treatments)
        if treated and learners.columns:
            raise Refused(
                "An effect with missing outcomes needs models for both treatment and recording, "
                "which columns of predictions cannot give; pass learners to AIPW instead."
            )
        few = [
            v
            for v in self.variables
            if v not in nuisances.equation(self.variables, absorb=True).absorbed
        ]
        check_levels(self.problem, nuisances.table, few)
        # With no treatment, the recorded rows are weighted to everyone, as an arm would be.
        population = ~self.recorded if treated else nuisances.everyone
        self.notes = self.notes or nuisances.describe(
            self.variables, learners.outcome, learners.propensity
        )
        if nuisances.weighting_only and not treated:
            weighting, notes = inverse_weighting(
                nuisances, self.recorded, population, self.variables
            )
            self.words = "the recorded rows, weighted by their odds of being missing"
            self.brings += (Working("the model of recording is correct"),)
            self.notes += notes
            return weighting

        odds = nuisances.odds(self.recorded, self.variables, both=False)
        self.words = f"{', '.join(self.variables)}, with weighting by the odds of being missing"
        self.brings += (_EITHER,)
        self.notes += odds.notes
        learn = partial(nuisances.recorded_mean, variables=self.variables)
        ratio = odds.values + (not treated)
        return AugmentedWeighting(
            nuisances.design,
            self.recorded,
            population,
            ratio,
            learn,
            normalised=nuisances.normalises,
        )

    @property
    def _weights_everyone(self) -> bool:
        return bool(self.imputers) and bool(self.imputers[0].population.all())

    @cached_property
    def representer(self) -> Floats:
        """The weight of each recorded outcome in the estimate."""
        if self._weights_everyone:
            return self.imputers[0].weights()
        fitted_weights = self.fitted.representer
        return fitted_weights * self.recorded + sum(
            each.weights(fitted_weights) for each in self.imputers
        )

    def finished(self, estimate: Estimate) -> Estimate:
        """Give an estimate the degrees of freedom of the recorded rows."""
        if not self.imputers:
            return estimate
        coefficients = sum(each.coefficients for each in self.imputers)
        if self.nuisances.weighting_only:
            return estimate.with_dof(self.representer, 1, normal=True)
        return estimate.with_dof(self.representer, coefficients, among=self.recorded)

    @cached_property
    def estimate(self) -> Estimate:
        """The estimate under missingness at random."""
        outcome = self.nuisances.outcome
        if not self.imputers:
            return self.fitted.estimate
        if self._weights_everyone:
            estimate = self.imputers[0].mean(outcome)
        else:
            estimate = self.fitted.apply(self.filled)
            for each in self.imputers:
                estimate = estimate + each.remainder(
                    outcome, self.predicted, self.fitted.representer
                )
        slopes = outcome_slopes(
            self.fitted.design, outcome, outcome - self.predicted, self.recorded
        )
        return self.finished(estimate).with_skew(self.representer, slopes)

    @property
    def is_complete_case_fit(self) -> bool:
        """Whether the estimate is just least squares on the recorded rows."""
        by_cells = any(isinstance(each, CellMeans | AugmentedWeighting) for each in self.imputers)
        plain = isinstance(self.fitted, OLSFit) and not self.more.names
        return plain and not (by_cells and self.problem.covariates)

    @property
    def name(self) -> str:
        if self.is_complete_case_fit:
            return f"{self.fitted.name}, on the recorded rows"
        return f"{self.fitted.name}, with missing outcomes imputed from {self.words}"


def impute(
    problem: Problem, estimator: Estimator | None = None, *, ordered: bool = False
) -> tuple[Imputation, tuple[str, ...]]:
    """Fit the study's estimator under missingness at random; also return what is to be said of it."""
    more = auxiliary(problem) if problem.outcome_is_missing else Auxiliary()
    table = problem.table((*problem.adjustment.variables, *more.names), missing_outcome=True)
    recorded = recorded_rows(problem, table)
    gaps = separation(problem, table, (*regressors(problem), *more.names), recorded)
    fitted = fit_estimator(problem, estimator, table=table, ordered=ordered)
    build = partial(Imputation, problem, fitted, more)
    imputation = fitted.nuisances.once(("imputation", more.names, problem.estimator is None), build)
    notes = (missing_note(problem, table, recorded), *more.notes, *gaps, *imputation.notes)
    return imputation, notes
