"""Estimators that carry each arm's mean to the target population: Standardized, AIPW and IPW."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from assumptio.errors import InputError, Refused
from assumptio.estimation.adjusted import LEARNERS_CONVERGE, FittedEstimator
from assumptio.estimation.cells import strata_of, uncovered
from assumptio.estimation.nuisances import Names, Nuisances
from assumptio.estimation.standardizers import (
    AugmentedWeighting,
    CellMeans,
    InverseWeighting,
    LinearMeans,
    LogisticMeans,
    ObservedMean,
    Scale,
    Standardizer,
)
from assumptio.estimation.terms import Equation, adjusting
from assumptio.inference.estimate import Estimate
from assumptio.language.assumptions.base import Working
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.regression import independent_columns

LINEAR_WITHIN_ARMS = Working("within each arm, the outcome's mean is linear in the covariates")
LOGISTIC_WITHIN_ARMS = Working(
    "within each arm, the outcome's log odds are linear in the covariates"
)
PROPENSITY_IS_RIGHT = Working("the propensity model is correct")
EITHER_IS_RIGHT = Working("the propensity model or the outcome model is correct")
KNOWN_PROPENSITIES = "Intervals treat the propensities as known."


class ArmContrast(FittedEstimator):
    """A signed sum of arms' means. A subclass says how each arm is standardised."""

    def __init__(self, nuisances: Nuisances, covariates: Names) -> None:
        super().__init__(nuisances, covariates)
        assert nuisances.comparison is not None
        self.signs = np.array(nuisances.comparison.signs, dtype=float)
        self.population = nuisances.population
        self.standardizers = [
            ObservedMean(self.design, arm.rows, arm.rows)
            if arm.rows is self.population
            else self._standardizer(position, arm.rows)
            for position, arm in enumerate(self.design.arms)
        ]
        self.notes = tuple(dict.fromkeys(self.notes))
        if self.linear:
            self.coefficients = sum(each.coefficients for each in self.standardizers)

    def _standardizer(self, position: int, rows: Mask) -> Standardizer:
        raise NotImplementedError

    def arm_weights(self, scale: Scale = 1.0) -> Floats:
        """Return one line of weights for each arm, each with a mean of about 1."""
        size = self.table.sampling.mean(self.population * scale)
        return np.array([each.weights(scale) for each in self.standardizers]) / size

    @cached_property
    def representer(self) -> Floats:
        return self.signs @ self.arm_weights()

    def finished(self, estimate: Estimate, representer: Floats | None = None) -> Estimate:
        """Give a function of the arms' means this estimator's degrees of freedom."""
        weights = self.representer if representer is None else representer
        return estimate.with_dof(weights, self.coefficients)

    def arm_means(self, values: Floats, scale: Scale = 1.0) -> Estimate:
        """Return each arm's mean, the control's first."""
        means = Estimate.stack([each.mean(values, scale) for each in self.standardizers])
        return means.with_dof(self.representer)

    def skewed_means(self, scales: Sequence[Scale]) -> list[Estimate]:
        """Return each arm's mean of the study's outcome under its own scale, with its skewness."""
        outcome = self.nuisances.outcome
        slopes = self.variance_slopes(outcome)
        means = []
        for each, scale in zip(self.standardizers, scales, strict=True):
            weights = each.weights(scale) / self.table.sampling.mean(self.population * scale)
            means.append(each.mean(outcome, scale).with_skew(weights, slopes))
        return means

    def difference(self, means: Sequence[Estimate], representer: Floats | None = None) -> Estimate:
        """Return the signed sum of the arms' means."""
        return self.finished(means[0] if len(means) == 1 else means[1] - means[0], representer)

    def apply(self, values: Floats) -> Estimate:
        return self.difference([each.mean(values) for each in self.standardizers])

    def residuals(self, values: Floats) -> Floats:
        residuals = np.zeros(len(values))
        for position, each in enumerate(self.standardizers):
            if isinstance(each, ObservedMean):
                predicted = self.own_mean(position, values)
            else:
                predicted = each.predict(values)
            residuals[each.rows] = (values - predicted)[each.rows]
        return residuals

    def own_mean(self, position: int, values: Floats) -> Floats:
        """Return a fitted mean for the arm that is the target itself, and so needs none."""
        return np.full(
            len(values), self.table.sampling.take(self.population).mean(values[self.population])
        )


class CellContrast(ArmContrast):
    """Cell means, standardised over the strata."""

    needs = "Every stratum has both arms."

    def __init__(self, nuisances: Nuisances, covariates: Names) -> None:
        self.strata = nuisances.table.strata(covariates)[0]
        super().__init__(nuisances, covariates)
        self.name = f"Standardised cell means {adjusting(covariates)}"
        if covariates:
            self.notes = (f"The covariates form {self.strata.max() + 1:,} strata, with no model.",)

    def _standardizer(self, position: int, rows: Mask) -> Standardizer:
        return CellMeans(self.design, rows, self.population, self.strata)

    def own_mean(self, position: int, values: Floats) -> Floats:
        return self._standardizer(position, self.population).predict(values)


class RegressionContrast(ArmContrast):
    """A linear or a ``logistic`` regression in each arm, standardised over the covariates."""

    def __init__(self, nuisances: Nuisances, covariates: Names, *, logistic: bool = False) -> None:
        assert nuisances.comparison is not None
        if logistic and not nuisances.binary:
            raise InputError(f"logistic=True needs {nuisances.problem.outcome!r} to be 0 or 1.")
        self.logistic = logistic
        self.treatment = nuisances.comparison.treatment
        problem = nuisances.problem
        fitted = [arm.rows for arm in nuisances.design.arms if arm.rows is not nuisances.population]
        treatment_terms = (self.treatment,) * (problem.terms is not None)
        self.equation = Equation(
            problem, nuisances.table, (*treatment_terms, *covariates), arms=True, within=fitted
        )
        super().__init__(nuisances, covariates)
        self.name = f"Standardised {'logistic ' * logistic}regressions {adjusting(covariates)}"
        self.needs = f"The estimate further needs linear {'log odds' if logistic else 'means'}."
        self.brings = (LOGISTIC_WITHIN_ARMS if logistic else LINEAR_WITHIN_ARMS,)
        self.notes = self.equation.describe()
        self.linear = not logistic

    def _standardizer(self, position: int, rows: Mask) -> Standardizer:
        columns = self.equation.design
        if self.treatment in self.equation.variables:
            level = self.table[self.treatment].values[rows.argmax()]
            columns = self.equation.at({self.treatment: level})
            columns = columns.keeping(
                independent_columns(columns.matrix, self.table.sampling.share)
            )
        where = self.design.arms[position].where
        outcome = self.nuisances.outcome
        if self.logistic and np.ptp(outcome[rows]):
            return LogisticMeans(self.design, rows, self.population, columns, where, outcome)
        return LinearMeans(self.design, rows, self.population, columns, where)


def density_ratio(
    nuisances: Nuisances, rows: Mask, population: Mask, variables: Names
) -> tuple[Floats, tuple[str, ...]]:
    """Return P(population | X) / P(rows | X), and what was clipped."""
    everyone = bool(population.all())
    odds = nuisances.odds(rows, variables, both=everyone)
    if everyone or (rows != population).all():
        return everyone + odds.values, odds.notes
    return nuisances.propensity(population, variables) * (1 + odds.values), odds.notes


class AIPWContrast(ArmContrast):
    """Augmented inverse probability weighting (Robins, Rotnitzky and Zhao 1994)."""

    needs = LEARNERS_CONVERGE
    linear = False

    def __init__(self, nuisances: Nuisances, covariates: Names) -> None:
        learners = nuisances.learners
        self.notes = nuisances.describe(covariates, learners.outcome, learners.propensity)
        super().__init__(nuisances, covariates)
        if isinstance(learners.outcome, tuple) and isinstance(learners.propensity, tuple):
            self.name = "AIPW from supplied predictions"
        elif nuisances.folds_for(covariates).any():
            self.name = f"AIPW {adjusting(covariates)}, {nuisances.fitting(covariates)}"
        else:
            self.name = f"AIPW {adjusting(covariates)}"

    def _standardizer(self, position: int, rows: Mask) -> Standardizer:
        nuisances = self.nuisances
        ratio, notes = density_ratio(nuisances, rows, self.population, self.covariates)
        self.notes += notes
        learn = partial(nuisances.arm_mean, arm=position, variables=self.covariates)
        return AugmentedWeighting(
            self.design, rows, self.population, ratio, learn, normalised=nuisances.normalises
        )

    def own_mean(self, position: int, values: Floats) -> Floats:
        return self.nuisances.arm_mean(values, position, self.covariates)

    def reweigh(self, values: Floats) -> Estimate:
        means = [Estimate.mean(self.design, values, each.weights()) for each in self.standardizers]
        return self.difference(means)


def inverse_weighting(
    nuisances: Nuisances, rows: Mask, population: Mask, variables: Names
) -> tuple[InverseWeighting, tuple[str, ...]]:
    """Return the weighting of ``rows`` to a population, and what is to be said of it."""
    everyone = bool(population.all())
    if not everyone and not (rows != population).all():
        raise Refused(
            "An ATT by weighting alone needs a treatment with two levels. Keep the rows of the "
            "two to compare, or ask for the ATE."
        )
    odds = nuisances.odds(rows, variables, both=everyone and nuisances.comparison is not None)
    notes = odds.notes
    model = None
    if nuisances.fits_logistic:
        model = nuisances.logistic(rows, variables)
    elif not nuisances.table.sampling.exact:
        notes += (KNOWN_PROPENSITIES,)
    return InverseWeighting(nuisances.design, rows, population, odds, model), notes


def describe_weighting(nuisances: Nuisances, rows: Mask, variables: Names) -> tuple[str, ...]:
    """Say how the variables entered the propensity of a weighting estimator."""
    if nuisances.learners.propensity is not None:
        return nuisances.describe(variables, nuisances.learners.propensity)
    equation = nuisances.equation(variables)
    added = nuisances.logistic(rows, variables)[0].design.names[len(equation.design.names) :]
    more = f"The data called for {', and '.join(dict.fromkeys(added))} too."
    return (*equation.describe(), *(more,) * bool(added))


class IPWContrast(ArmContrast):
    """Inverse probability weighting, with each arm's weights adding up to one."""

    needs = "The estimate further needs a correct propensity."
    brings = (PROPENSITY_IS_RIGHT,)

    def __init__(self, nuisances: Nuisances, covariates: Names) -> None:
        self.notes = describe_weighting(nuisances, nuisances.design.arms[-1].rows, covariates)
        super().__init__(nuisances, covariates)
        self.name = f"Inverse probability weighting {adjusting(covariates)}"

    def _standardizer(self, position: int, rows: Mask) -> Standardizer:
        weighting, notes = inverse_weighting(self.nuisances, rows, self.population, self.covariates)
        self.notes += notes
        return weighting

    def finished(self, estimate: Estimate, representer: Floats | None = None) -> Estimate:
        weights = self.representer if representer is None else representer
        return estimate.with_dof(weights, 1, normal=True)


def has_cells(nuisances: Nuisances, covariates: Names, gaps: Sequence[Mask] | None = None) -> bool:
    """Whether each arm occurs in every stratum of the target population, outside its own gap."""
    if (strata := strata_of(nuisances.table, covariates)) is None:
        return False
    arms = nuisances.design.arms
    targets = (
        [nuisances.population & ~gap for gap in gaps]
        if gaps
        else [nuisances.population] * len(arms)
    )
    return not any(uncovered(strata, a.rows, t).any() for a, t in zip(arms, targets, strict=True))
