"""The extremes of one arm's weighted mean, when each unit's odds may be scaled within [1/L, L]."""

from typing import Any

import numpy as np

from assumptio.engines.weighting.ends import Shifts
from assumptio.engines.weighting.overlap import augmenting_regression
from assumptio.engines.weighting.sharp import tail_slopes
from assumptio.engines.weighting.unseen import SIDES, Unseen
from assumptio.estimation.nuisances import Nuisances
from assumptio.estimation.standardizers import InverseWeighting, LinearMeans
from assumptio.inference.estimate import Estimate
from assumptio_solvers.arrays import Floats
from assumptio_solvers.hajek import Extremes
from assumptio_solvers.quantiles import ColumnSpace


class HajekArm(Shifts):
    """One arm's weighted mean of outcomes or, if ``augmented``, of a regression's residuals."""

    def __init__(
        self, nuisances: Nuisances, part: Unseen, weighting: InverseWeighting, augmented: bool
    ) -> None:
        self.nuisances = nuisances
        self.part = part
        self.weighting = weighting
        self.rows = weighting.places
        self.mean: Floats | None = None
        self.regression: LinearMeans | None = None
        #: The basis of that regression at every row.
        self.basis: Floats | None = None
        share = nuisances.table.sampling.share[self.rows]
        if augmented and nuisances.weighting_only:
            self.regression = augmenting_regression(
                nuisances, part.rows, part.variables, part.where
            )
            self.mean = self.regression.predict(nuisances.outcome)
            matrix = self.regression.matrix
            self.basis = ColumnSpace.of(matrix[self.rows], share / share.sum())(matrix)
        elif augmented:
            self.mean = part.mean()
        self.residuals = nuisances.outcome if self.mean is None else nuisances.outcome - self.mean
        masses = (share * weights[self.rows] for weights in (weighting.odds, weighting.own))
        self.extremes = Extremes.of(
            self.residuals[None, self.rows], *(mass[None] for mass in masses)
        )
        self._centre = float(self.extremes(np.ones(1))[0, 0, 0])
        self._values, self._odds, self._own = (
            each[self.rows] for each in (self.residuals, weighting.odds, weighting.own)
        )
        self.neutral = self._weighted(self._odds[None])[0]

    def shifts(self, limits: Floats) -> Floats:
        """Return the greatest fall and rise of the mean, shaped (2, limits)."""
        return self.extremes(limits)[:, 0] - self._centre

    def _everywhere(self, lines: Floats) -> Floats:
        """Spread lines of values at the arm's rows over all the rows, with 0 elsewhere."""
        spread = np.zeros((len(lines), len(self.residuals)))
        spread[:, self.rows] = lines
        return spread

    def _weighted(self, odds: Floats) -> Estimate:
        """Return the arm's mean under each line of odds."""
        nuisances = self.nuisances
        means = self.weighting.weighted_means(self._values, odds, self._own)
        if self.mean is None:
            return means
        means = means + Estimate.mean(nuisances.design, self.mean, nuisances.population)
        if self.regression is None:
            return means
        # The fit's error enters through whatever the weights leave out of balance.
        sampling = nuisances.table.sampling
        target = nuisances.population / sampling.mean(nuisances.population)
        fitting = [
            self.regression.remainder(
                nuisances.outcome, self.mean, target - weights / sampling.mean(weights)
            )
            for weights in self._everywhere(odds + self._own)
        ]
        return means + Estimate.stack(fitting)

    def at(self, limit: float, start: Any) -> tuple[Estimate, Any]:
        ends = self._centre + self.shifts(np.array([limit]))
        outward = (self._values - ends) * np.array(SIDES)[:, None]
        # At a huge limit the end is an outcome itself, which rounding must not leave out.
        raised = outward >= np.minimum(0.0, outward.max(axis=1, keepdims=True))
        factors = 1 / limit + (limit - 1 / limit) * raised
        shifts = self._weighted(self._odds * factors) - self.neutral
        if not self.nuisances.design.power:
            return shifts, None
        surprises = self._everywhere((factors - 1) * outward)
        slopes = tail_slopes(self.nuisances, self.part, self.residuals, surprises, min(limit, 1e6))
        # Raising some weights shrinks the others, so a step moves the mean by less.
        weights = self.weighting.odds * (self.part.weight * 2 / (limit + 1))
        return shifts.with_skew(weights, slopes), None
