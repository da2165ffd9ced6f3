"""The treatment's effect in a least-squares regression of the outcome on it and the covariates.

The effect is c'b, for coefficients b and weights c. Where a term lets the effect vary, c is the
mean over the target population of the regressors under treatment less those under control.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from assumptio.errors import InputError, Refused
from assumptio.estimation.adjusted import FittedEstimator
from assumptio.estimation.comparison import comparison_of
from assumptio.estimation.nuisances import Names, Nuisances
from assumptio.estimation.regression import Regression
from assumptio.estimation.terms import Equation, adjusting
from assumptio.inference.estimate import Estimate, JointMoments
from assumptio.language.assumptions.base import Linear, Working
from assumptio.language.estimands import Contrast
from assumptio_solvers.arrays import Floats
from assumptio_solvers.regression import LeastSquares

AS_WRITTEN = Working("the outcome's mean is linear in the terms given")


def effect_of_treatment(equation: Equation) -> Floats:
    """Return how the estimand moves each column: one line for all rows, or one for each."""
    estimand = equation.problem.estimand
    table = equation.table
    design = equation.design
    change = np.zeros(design.matrix.shape[1])
    if isinstance(estimand, Contrast):
        if equation.varies_with_treatment:
            raise Refused("A Contrast shifts slopes, so terms= may not transform its treatments.")
        for name, weight in estimand.weights:
            if name in equation.factors and not table[name].binary:
                raise InputError(f"A Contrast shifts numbers, but {name!r} is a factor; recode it.")
            change[design.columns([name])] = weight
        return change

    comparison = comparison_of(estimand)
    assert comparison is not None
    if comparison.control is None:
        raise Refused("A regression's slope is a difference between two levels, not one mean.")
    name = comparison.treatment
    if name in equation.factors:
        comparison.arms(table)  # names a level that no row has
    control, treated = map(table[name].code, comparison.levels)
    if equation.varies_with_treatment:
        return equation.at({name: treated}).matrix - equation.at({name: control}).matrix
    change[design.columns([name])] = equation.coding(name, treated) - equation.coding(name, control)
    return change


class OLSFit(FittedEstimator):
    """Least squares. With ``arms``, a treatment that holds a few numbers enters as a factor."""

    def __init__(
        self, nuisances: Nuisances, covariates: Names, *, arms: bool, absorb: bool = True
    ) -> None:
        super().__init__(nuisances, covariates)
        treatments = nuisances.problem.estimand.treatments
        self.equation = nuisances.equation((*treatments, *covariates), absorb=absorb, arms=arms)
        self.regression = Regression(self.equation.design, self.design, essential=treatments)
        self.coefficients = self.regression.coefficients

        change = effect_of_treatment(self.equation)
        self._changes = change if change.ndim == 2 else None
        if self._changes is not None:
            target = self.table.sampling.share * nuisances.population
            change = target @ self._changes / target.sum()
        self.contrast = self.regression.contrast(change)

        self.name = f"OLS {adjusting(covariates)}"
        self.notes = (*self.equation.describe(), *self.regression.notes)
        by_arms = treatments[0] in self.equation.factors or len(self.table[treatments[0]].seen) == 2
        if len(treatments) == 1 and not covariates and by_arms:
            self.needs = "It is a difference in means."
        else:
            self.needs = "OLS further needs a linear outcome."
            self.brings = (Linear(),) if self._changes is None else (AS_WRITTEN,)

    @property
    def absorbed(self) -> set[str]:
        """The factors absorbed, and the covariates that are constant within their levels."""
        spans = self.regression.columns.spans
        given = self.equation.design
        gone = {name for name, span in given.spans.items() if span and not spans[name]}
        return gone | set(given.absorbed)

    def with_dummies(self) -> "OLSFit":
        """Return the same regression with no factor absorbed."""
        arms = not self.equation.factors.isdisjoint(self.equation.treatments)
        return OLSFit(self.nuisances, self.covariates, arms=arms, absorb=False)

    @cached_property
    def representer(self) -> Floats:
        return self.regression.spread(
            self.regression.solver.representer(self.contrast), weights=True
        )

    @cached_property
    def fit(self) -> LeastSquares:
        """The regression of the study's own outcome."""
        return self.regression.fit(self.nuisances.outcome)

    def _fit(self, values: Floats) -> LeastSquares:
        return self.fit if values is self.nuisances.outcome else self.regression.fit(values)

    def residuals(self, values: Floats) -> Floats:
        return self.regression.spread(self._fit(values).residuals)

    def apply(self, values: Floats) -> Estimate:
        fit = self._fit(values)
        slope = self.regression.slope(fit, self.contrast)
        if self._changes is None:
            return slope
        # The target's covariates are sampled too.
        kept = self.regression.kept
        effects = self._changes[:, kept] @ fit.slopes[: len(kept)]
        average = Estimate.mean(self.design, effects, self.nuisances.population)
        return replace(slope + (average - average.value), dof=slope.dof)

    @property
    def moments(self) -> JointMoments:
        if self.design.errors != "classical":
            return self.estimate.moments
        variance = self.regression.classical_variance(self.fit, self.contrast)
        dof = self.regression.residual_dof
        return JointMoments.normal(self.contrast @ self.fit.slopes, variance, dof)
