"""The slopes b in Y = T'b + g(X) + noise (Robinson 1988).

The outcome and the treatments are each predicted from the covariates, and the first residual is
regressed on the second (Chernozhukov et al. 2018, section 4.1).
"""

from functools import cached_property

import numpy as np

from assumptio.errors import InputError, Refused, listing
from assumptio.estimation.adjusted import LEARNERS_CONVERGE, FittedEstimator
from assumptio.estimation.nuisances import Names, Nuisances
from assumptio.estimation.ols import effect_of_treatment
from assumptio.estimation.terms import adjusting
from assumptio.inference.estimate import Estimate
from assumptio.inference.leverage import Leverage
from assumptio.language.assumptions.base import Working
from assumptio_solvers.arrays import Floats
from assumptio_solvers.regression import Collinear, invert_covariance

CONSTANT_SLOPE = Working("the outcome's mean is linear in the treatment, with a constant slope")


class PartiallyLinearFit(FittedEstimator):
    """The estimator, with the treatments' residuals fitted."""

    needs = LEARNERS_CONVERGE
    brings = (CONSTANT_SLOPE,)
    linear = False

    def __init__(self, nuisances: Nuisances, covariates: Names) -> None:
        super().__init__(nuisances, covariates)
        problem = nuisances.problem
        learners = nuisances.learners
        treatments = problem.estimand.treatments
        if (
            problem.terms is not None
            and nuisances.equation((*treatments, *covariates)).varies_with_treatment
        ):
            raise Refused(
                "A partially linear regression has one slope, so terms= may not transform the "
                "treatment. Use estimator=asm.OLS()."
            )
        equation = nuisances.equation(treatments)
        columns = equation.design
        self.contrast = effect_of_treatment(equation)

        if isinstance(learners.propensity, tuple):
            owners = [repr(name) for name, span in columns.spans.items() for _ in span]
            fitted = nuisances.supplied("treatment", learners.propensity, owners)
        else:
            fitted = np.array(
                [self._predict(learners.propensity, line) for line in columns.matrix.T]
            )
        self._left = columns.matrix - fitted.T
        try:
            covariance = (self._left.T * self.table.sampling.share) @ self._left
            self._precision = invert_covariance(covariance, 1e-9 * columns.matrix.var(axis=0))
        except Collinear as error:
            raise InputError(
                f"{listing(treatments)} and the covariates {listing(covariates)} are collinear, so "
                "nothing is left to compare. Drop any covariate that repeats or fixes a treatment."
            ) from error

        self.notes = nuisances.describe(covariates, learners.outcome, learners.propensity)
        if isinstance(learners.outcome, tuple) and isinstance(learners.propensity, tuple):
            self.name = "Partially linear regression from supplied predictions"
        elif nuisances.folds_for(covariates).any():
            fitting = nuisances.fitting(covariates)
            self.name = f"Partially linear regression {adjusting(covariates)}, {fitting}"
        else:
            self.name = f"Partially linear regression {adjusting(covariates)}"
            self.coefficients = len(self.contrast)

    def _predict(self, learner: object, values: Floats) -> Floats:
        nuisances = self.nuisances
        return nuisances.predict(
            learner, values, nuisances.everyone, self.covariates, probability=False
        )

    @cached_property
    def representer(self) -> Floats:
        return self._left @ (self._precision @ self.contrast)

    @cached_property
    def _leverage(self) -> Leverage:
        centred = self._left - self.table.sampling.mean(self._left)
        return Leverage(self.design, centred, self._precision)

    def _net(self, values: Floats) -> Floats:
        learner = self.nuisances.learners.outcome
        if isinstance(learner, tuple):
            return values - self.nuisances.supplied("outcome", learner, ["the outcome"])[0]
        return values - self._predict(learner, values)

    def _unexplained(self, net: Floats) -> Floats:
        slopes = self._precision @ self.table.sampling.mean(self._left * net[:, None])
        return net - self._left @ slopes

    def residuals(self, values: Floats) -> Floats:
        return self._unexplained(self._net(values))

    def _slope(self, net: Floats) -> Estimate:
        value = self.table.sampling.mean(self.representer * net)
        influence = self.representer * self._leverage.corrected(self._unexplained(net))
        estimate = Estimate.of(self.design, value, influence)
        return estimate.with_dof(self.representer, self.coefficients)

    def apply(self, values: Floats) -> Estimate:
        return self._slope(self._net(values))

    def reweigh(self, values: Floats) -> Estimate:
        return self._slope(values - self.table.sampling.mean(values))
