"""Ways to carry a mean from the rows where it is seen to a population with other covariates.

With m(x) the mean of some values among ``rows`` at covariates x, the quantity is the mean of m(X)
over the ``population``. Every method here estimates it as

    the population's mean of the fitted m  +  the weighted mean of the residuals among ``rows``,

with weights that stand for the ratio of the two covariate densities. For cell means and for
regressions the second term is zero, and gives only the sampling error of the fit. For weighting it
removes the fit's bias (Robins, Rotnitzky and Zhao 1994).

A ``scale`` multiplies each row of the population, as in a subgroup's indicator.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from assumptio.data.table import Design
from assumptio.estimation.learners import fit_logistic
from assumptio.estimation.propensity import LogisticPropensity, Odds
from assumptio.estimation.regression import Regression
from assumptio.inference.design import SamplingDesign
from assumptio.inference.estimate import Estimate
from assumptio.inference.leverage import Leverage
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.sampling import group_means

Scale = Floats | Mask | float


class Standardizer(ABC):
    """One way of doing so. ``coefficients`` counts what it fits to the rows that it predicts."""

    coefficients = 0

    def __init__(self, design: SamplingDesign, rows: Mask, population: Mask) -> None:
        self.design = design
        self.sampling = design.sampling
        self.rows = rows
        self.population = population

    @abstractmethod
    def predict(self, values: Floats) -> Floats:
        """Return the fitted m at every row."""

    @abstractmethod
    def weights(self, scale: Scale = 1.0) -> Floats:
        """Return weights on ``rows``, 0 elsewhere, that stand for ``scale`` on the population."""

    @abstractmethod
    def remainder(self, values: Floats, predicted: Floats, scale: Scale = 1.0) -> Estimate:
        """Return the mean, over all rows, of the weights times the residuals."""

    def mean(self, values: Floats, scale: Scale = 1.0, predicted: Floats | None = None) -> Estimate:
        """Return the population's mean of m, under a scale that is not negative."""
        predicted = self.predict(values) if predicted is None else predicted
        target = self.population * scale
        size: Estimate | float = 1.0
        if np.any(target != 1):
            size = Estimate.mean(self.design, target * 1.0)
        plug_in = Estimate.mean(self.design, predicted, target)
        return plug_in + self.remainder(values, predicted, scale) / size


class ObservedMean(Standardizer):
    """The population is the rows themselves, so nothing needs a model."""

    coefficients = 1
    ratio = 1.0

    def predict(self, values: Floats) -> Floats:
        return values

    def weights(self, scale: Scale = 1.0) -> Floats:
        return self.rows * scale * 1.0

    def remainder(self, values: Floats, predicted: Floats, scale: Scale = 1.0) -> Estimate:
        return Estimate.of(self.design, 0.0, 0.0)


class CellMeans(Standardizer):
    """The mean within each stratum. Each stratum of the population must hold some of ``rows``."""

    def __init__(
        self, design: SamplingDesign, rows: Mask, population: Mask, strata: Integers
    ) -> None:
        super().__init__(design, rows, population)
        self.strata = strata
        self.mass = self.sampling.share * rows
        self.coefficients = int(np.count_nonzero(np.bincount(strata, rows)))

    def predict(self, values: Floats) -> Floats:
        return group_means(self.strata, self.mass, values)[..., self.strata]

    def _ratio(self, scale: Scale) -> Floats:
        wanted = np.bincount(self.strata, self.sampling.share * self.population * scale)
        held = np.bincount(self.strata, self.mass)
        return (wanted / np.where(held > 0, held, 1.0))[self.strata]

    @property
    def ratio(self) -> Floats:
        """P(population | stratum) / P(rows | stratum), at every row."""
        return self._ratio(1.0)

    def weights(self, scale: Scale = 1.0) -> Floats:
        return self.rows * self._ratio(scale)

    @cached_property
    def _inflation(self) -> Floats:
        return self.design.inflation(self.rows * 1.0, self.strata)

    def remainder(self, values: Floats, predicted: Floats, scale: Scale = 1.0) -> Estimate:
        residuals = (values - predicted)[..., None, :] * self._inflation
        if (alone := (self._inflation == 0) & self.rows).any():
            # A cell of one unit, or one cluster, shows no spread; it is measured from the arm's mean.
            overall = values @ self.mass / self.mass.sum()
            residuals = np.where(alone, (values - overall[..., None])[..., None, :], residuals)
        return Estimate.of(
            self.design, np.zeros(values.shape[:-1]), self.weights(scale) * residuals
        )


class LinearMeans(Standardizer):
    """A least-squares regression on ``columns``."""

    def __init__(
        self, design: SamplingDesign, rows: Mask, population: Mask, columns: Design, where: str
    ) -> None:
        super().__init__(design, rows, population)
        self.matrix = columns.matrix
        self.regression = Regression(columns, design, rows, where)
        self.coefficients = self.regression.coefficients

    def predict(self, values: Floats) -> Floats:
        return self.regression.fit(values).predict(self.matrix)

    def _representer(self, scale: Scale) -> Floats:
        solver = self.regression.solver
        mass = self.sampling.share * self.population * scale
        return mass.sum() + solver.representer(mass @ self.matrix - mass.sum() * solver.means)

    def weights(self, scale: Scale = 1.0) -> Floats:
        return self.regression.spread(self._representer(scale), weights=True)

    def remainder(self, values: Floats, predicted: Floats, scale: Scale = 1.0) -> Estimate:
        return self.regression.error(self._representer(scale), (values - predicted)[self.rows])


class LogisticMeans(Standardizer):
    """A logistic regression of the 0/1 ``outcome`` on ``columns``. It serves that outcome alone."""

    def __init__(
        self,
        design: SamplingDesign,
        rows: Mask,
        population: Mask,
        columns: Design,
        where: str,
        outcome: Floats,
    ) -> None:
        super().__init__(design, rows, population)
        rows_design = design.take(rows)
        fit = fit_logistic(columns.take(rows), outcome[rows], rows_design.sampling, where)
        self.coefficients = len(fit.coefficients)
        self.risk = fit.predict(columns.matrix)
        self.regressors = fit.standardised(columns.matrix)
        self.curvature = np.maximum(self.risk * (1 - self.risk), 1e-12)

        mass = (self.sampling.share * self.curvature)[rows]
        fitted = self.regressors[rows]
        self._inverse_hessian = np.linalg.pinv((fitted.T * mass) @ fitted, 1e-9, hermitian=True)
        centred = fitted[:, 1:] - mass @ fitted[:, 1:] / mass.sum()
        covariance = (centred.T * mass) @ centred / mass.sum()
        precision = np.linalg.inv(covariance + 1e-9 * np.eye(len(covariance)))
        self._leverage = Leverage(rows_design, centred, precision, curvature=self.curvature[rows])

    def predict(self, values: Floats) -> Floats:
        return self.risk

    def weights(self, scale: Scale = 1.0) -> Floats:
        gradient = (
            self.sampling.share * self.population * scale * self.curvature
        ) @ self.regressors
        return self.rows * (self.regressors @ (self._inverse_hessian @ gradient))

    def remainder(self, values: Floats, predicted: Floats, scale: Scale = 1.0) -> Estimate:
        curvature = self.curvature[self.rows]
        corrected = (
            self._leverage.corrected((values - predicted)[self.rows] / curvature) * curvature
        )
        influence = np.zeros((len(corrected), len(values)))
        influence[:, self.rows] = self.weights(scale)[self.rows] * corrected
        return Estimate.of(self.design, 0.0, influence)


class AugmentedWeighting(Standardizer):
    """A learner's predictions, with its residuals weighted by ``ratio``.

    ``ratio`` is P(population | X) / P(rows | X). If ``normalised``, the weights count as adding up
    to the population's size, and are made to.
    """

    def __init__(
        self,
        design: SamplingDesign,
        rows: Mask,
        population: Mask,
        ratio: Floats,
        learn: Callable[[Floats], Floats],
        *,
        normalised: bool,
    ) -> None:
        super().__init__(design, rows, population)
        self.ratio = ratio
        self.learn = learn
        self.normalised = normalised

    def predict(self, values: Floats) -> Floats:
        return self.learn(values)

    def weights(self, scale: Scale = 1.0) -> Floats:
        return self.rows * self.ratio * scale

    def remainder(self, values: Floats, predicted: Floats, scale: Scale = 1.0) -> Estimate:
        weights = self.weights(scale)
        if not weights.any():
            return Estimate.of(self.design, np.zeros(values.shape[:-1]), 0.0)
        if np.min(scale) < 0:
            residuals = np.sign(weights) * (values - predicted)
            total = np.abs(weights)
            return Estimate.mean(self.design, residuals, total) * Estimate.mean(self.design, total)
        total = self.population * scale * 1.0 if self.normalised else weights
        return Estimate.mean(self.design, values - predicted, weights) * Estimate.mean(
            self.design, total
        )


class InverseWeighting(Standardizer):
    """The mean of ``rows`` weighted by ``own + odds``, with no regression (Hajek 1971).

    ``own`` is 1 if the rows are part of the population. ``model`` is the logistic regression behind
    the odds, with the sign of the rows' log odds in it; if it is None, they are taken as known.
    """

    def __init__(
        self,
        design: SamplingDesign,
        rows: Mask,
        population: Mask,
        odds: Odds,
        model: tuple[LogisticPropensity, int] | None,
    ) -> None:
        super().__init__(design, rows, population)
        self.odds = odds.values * rows
        self.bounds = odds.bounds
        self.own = 1.0 * (rows & population)
        self.model = model
        self.free: Mask | bool = True
        if model is not None and odds.notes:  # fitting does not move odds that were clipped
            propensity = model[0].propensity if model[1] > 0 else 1 - model[0].propensity
            self.free = (propensity >= odds.bounds[0]) & (propensity <= odds.bounds[1])

    def predict(self, values: Floats) -> Floats:
        return np.full(len(values), float(self.mean(values).value))

    def weights(self, scale: Scale = 1.0) -> Floats:
        weights = (self.own + self.odds) * scale
        return weights * (self.sampling.mean(self.population * scale) / self.sampling.mean(weights))

    @cached_property
    def places(self) -> Integers:
        """The positions of the rows."""
        return np.flatnonzero(self.rows)

    @cached_property
    def _share(self) -> Floats:
        return self.sampling.share[self.places]

    @cached_property
    def _moved_by_fit(self) -> Floats:
        """The propensity's regressors at the rows, times each row's share."""
        assert self.model is not None
        share = (self.sampling.share * self.free)[self.places]
        return self.model[0].regressors.take(self.places, axis=1) * share

    def _fitting(self, multiples: Floats, sizes: Floats) -> Floats:
        """Return the propensity's influence on the mean of each line of multiples, over its size."""
        ways = len(self.design.groupings)
        if self.model is None:
            return np.zeros((len(sizes), ways, self.sampling.rows))
        model, sign = self.model
        gradients = multiples @ self._moved_by_fit.T * (sign / sizes[:, None])
        influence = model.influence(gradients)[:, None]
        return influence if ways == 1 else influence.repeat(ways, axis=1)

    def _inflation(self, own: Floats, odds: Floats) -> Floats:
        if not self.design.power:
            return np.ones(len(self.design.groupings))
        weights = np.zeros(self.sampling.rows)
        weights[self.places] = own + odds
        return self.design.inflation(weights)[:, self.places]

    def weighted_means(
        self, values: Floats, odds: Floats, own: Floats, extra: Floats | None = None
    ) -> Estimate:
        """Return a mean of ``values`` for each line of ``odds``, under the weights ``own + odds``.

        ``extra`` is added to the values where the odds weight them. All are given at ``places``.
        """
        share = self._share
        tilted = values if extra is None else values + extra
        by_odds = odds * tilted
        sizes = odds @ share + own @ share
        means = (by_odds @ share + np.einsum("i,i,i", own, values, share)) / sizes
        by_odds -= odds * means[:, None]

        influence = self._fitting(by_odds, sizes)
        for lines, mean, size, weights, part in zip(
            influence, means, sizes, odds, by_odds, strict=True
        ):
            part += own * (values - mean)
            for line, inflation in zip(lines, self._inflation(own, weights), strict=True):
                np.add.at(line, self.places, part * (inflation / size))
        return Estimate.of(self.design, means, influence)

    def mean(self, values: Floats, scale: Scale = 1.0, predicted: Floats | None = None) -> Estimate:
        at = self.places
        odds = (self.odds * scale)[None, at]
        own_weights = (self.own * scale)[at]
        return self.weighted_means(values[at], odds, own_weights)[0]

    def remainder(self, values: Floats, predicted: Floats, scale: Scale = 1.0) -> Estimate:
        return self.mean(values - predicted, scale) * float(
            self.sampling.mean(self.population * scale)
        )
