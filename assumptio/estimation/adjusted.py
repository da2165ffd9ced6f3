"""What every fitted estimator of an adjusted mean or difference has in common."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from assumptio.estimation.nuisances import Names, Nuisances
from assumptio.inference.estimate import Estimate, JointMoments
from assumptio.inference.skewness import outcome_slopes
from assumptio.language.assumptions.base import Assumption
from assumptio.results.surface import Basis
from assumptio_solvers.arrays import Floats

LEARNERS_CONVERGE = "The estimate further needs predictions that come near the true means."


class FittedEstimator(ABC):
    """An estimator whose weights are fitted, ready to be applied to any outcome.

    Attributes
    ----------
    name : str
        What it is called in results.
    needs : str
        What makes it consistent, as a sentence.
    brings : tuple of Assumption
        What it assumes beyond the graph.
    notes : tuple of str
        How the covariates entered, and what was done to the rows.
    linear : bool
        Whether the estimate is exactly the weighted mean of ``representer`` times the outcome.
    """

    name: str
    needs = ""
    brings: tuple[Assumption, ...] = ()
    notes: tuple[str, ...] = ()
    coefficients = 0
    linear = True

    def __init__(self, nuisances: Nuisances, covariates: Names) -> None:
        self.nuisances = nuisances
        self.covariates = covariates
        self.table = nuisances.table
        self.design = nuisances.design

    @property
    @abstractmethod
    def representer(self) -> Floats:
        """The weight of each outcome in the estimate (its Riesz representer)."""

    @abstractmethod
    def apply(self, values: Floats) -> Estimate:
        """Return the estimate, were these the outcomes."""

    @abstractmethod
    def residuals(self, values: Floats) -> Floats:
        """Return the values less their fitted mean, given the treatment and the covariates."""

    @property
    def absorbed(self) -> set[str]:
        """The covariates that are fixed effects, and so no benchmarks."""
        return set(self.nuisances.equation(self.covariates, absorb=True).absorbed)

    def reweigh(self, values: Floats) -> Estimate:
        """Return a consistent estimate for these values that refits no learner."""
        return self.apply(values)

    def variance_slopes(self, values: Floats) -> Floats:
        """Return how fast each arm's variance grows with its mean, for small arms' intervals."""
        if not self.design.power:
            return np.zeros(len(self.design.arms))
        nuisances = self.nuisances
        binary = nuisances.binary and values is nuisances.outcome
        residuals = self.residuals(values)
        return outcome_slopes(self.design, values, residuals, nuisances.recorded, binary=binary)

    def estimate_of(self, values: Floats) -> Estimate:
        """Return :meth:`apply`, with an interval that allows for skewness."""
        return self.apply(values).with_skew(self.representer, self.variance_slopes(values))

    @cached_property
    def estimate(self) -> Estimate:
        """The estimate from the study's own outcome."""
        return self.estimate_of(self.nuisances.outcome)

    @property
    def moments(self) -> JointMoments:
        """The estimate with the study's kind of standard error."""
        return self.estimate.moments

    @property
    def basis(self) -> Basis:
        return Basis(self.name, self.brings, self.brings, notes=self.notes)


class PlainMean(FittedEstimator):
    """The mean, where there is no treatment."""

    name = "The mean"
    coefficients = 1

    @property
    def representer(self) -> Floats:
        return np.ones(len(self.table))

    def apply(self, values: Floats) -> Estimate:
        return Estimate.mean(self.design, values).with_dof(self.representer, 1)

    def residuals(self, values: Floats) -> Floats:
        return values - self.table.sampling.mean(values)
