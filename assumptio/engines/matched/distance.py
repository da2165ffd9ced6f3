"""The cost of putting a treated unit with a control.

It is the squared rank-based Mahalanobis distance (Rosenbaum 2010, chapter 8). Where two
propensities e differ by more than the caliper's width w, the cost is infinite, or under a soft
caliper it rises by penalty * (|e_t - e_c| - w).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special
from scipy.spatial.distance import cdist

from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.logistic import logistic
from assumptio_solvers.matching import rank_coordinates
from assumptio_solvers.sampling import Sampling


def _propensity_logit(covariates: Floats, treated: Mask) -> tuple[Floats, bool]:
    """Return the fitted log odds of treatment, and whether the arms are separated."""
    varying = covariates[:, np.ptp(covariates, axis=0) > 0]
    if not varying.size:
        return np.zeros(len(treated)), False
    # An orthogonal basis gives the same fit, and does not mind redundant columns.
    basis = linalg.orth((varying - varying.mean(axis=0)) / varying.std(axis=0), rcond=1e-7)
    fit = logistic(basis, treated.astype(float), Sampling(len(treated)))
    return fit.logit(basis), fit.separated


@dataclass(frozen=True, eq=False)
class Caliper:
    """Each unit's ``propensity``, and the ``width`` within which two may differ.

    With no ``penalty`` the width is never exceeded.
    """

    propensity: Floats
    width: float
    penalty: float | None
    separated: bool

    @classmethod
    def fit(
        cls, covariates: Floats, treated: Mask, deviations: float, scale: str, penalty: float | None
    ) -> Caliper:
        logit, separated = _propensity_logit(covariates, treated)
        propensity = logit if scale == "logit" else special.expit(logit)
        # Equal rows may differ in their last digits, and must pass a caliper of 0.
        width = max(deviations, 1e-10) * propensity.std(ddof=1)
        return cls(propensity, float(width), penalty, separated)

    def take(self, rows: Integers) -> Caliper:
        return replace(self, propensity=self.propensity[rows])

    def excess(self, treated: Integers, controls: Integers) -> Floats:
        """Return how far beyond the width the propensities differ."""
        gaps = np.abs(self.propensity[treated] - self.propensity[controls])
        return np.maximum(gaps - self.width, 0)

    def cost(self, treated: Integers, controls: Integers) -> Floats:
        excess = self.excess(treated, controls)
        if self.penalty is None:
            return np.where(excess > 0, np.inf, 0.0)
        return self.penalty * excess


class Distance:
    """The costs among the units whose covariates are given."""

    def __init__(self, covariates: Floats, caliper: Caliper | None) -> None:
        self.points = rank_coordinates(covariates)
        self.caliper = caliper

    def between(self, treated: Integers, controls: Integers) -> Floats:
        costs = cdist(self.points[treated], self.points[controls], "sqeuclidean")
        if self.caliper is not None:
            for row, treated_point in zip(costs, treated, strict=True):
                row += self.caliper.cost(treated_point, controls)
        return costs

    def along(self, edges: Integers) -> Floats:
        """Return the cost of each (treated, control) edge."""
        costs = ((self.points[edges[:, 0]] - self.points[edges[:, 1]]) ** 2).sum(axis=1)
        return costs if self.caliper is None else costs + self.caliper.cost(*edges.T)
