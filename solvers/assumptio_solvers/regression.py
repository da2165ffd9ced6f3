"""Weighted least squares with an intercept."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from assumptio_solvers.arrays import Floats
from assumptio_solvers.sampling import Sampling

# Below this share of its variance left unexplained, a column counts as a copy of the others.
_COLLINEAR = 1e-11


class Collinear(ArithmeticError):
    """The design's ``columns`` are linearly dependent; one alone is constant."""

    def __init__(self, columns: list[int]) -> None:
        super().__init__(columns)
        self.columns = columns


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """A fit. ``precision`` is the inverse of the design's weighted covariance matrix.

    With several outcomes, ``slopes``, ``intercept`` and ``residuals`` gain a last axis.
    """

    sampling: Sampling
    means: Floats
    centred: Floats
    precision: Floats
    slopes: Floats
    intercept: Floats
    residuals: Floats

    @property
    def parameters(self) -> int:
        return len(self.means) + 1

    @cached_property
    def residual_variance(self) -> Floats:
        """The weighted mean square of the residuals, with no correction for fitting."""
        return self.sampling.mean(self.residuals**2)

    def predict(self, design: Floats) -> Floats:
        return self.intercept + design @ self.slopes

    def representer(self, contrast: Floats) -> Floats:
        """Return the values a for which ``contrast @ slopes`` is the weighted mean of a * y."""
        return self.centred @ (self.precision @ contrast)

    def refit(self, outcome: Floats) -> "LeastSquares":
        """Return the fit of other outcomes on the same design."""
        sampling = self.sampling
        level = sampling.mean(outcome)
        residuals = outcome - level
        slopes = np.zeros((len(self.means), *outcome.shape[1:]))
        # The second pass recovers the digits that the normal equations lose.
        for _ in range(2):
            step = self.precision @ ((residuals.T * sampling.share) @ self.centred).T
            slopes += step
            residuals = residuals - self.centred @ step
        intercept = level - self.means @ slopes
        return replace(self, slopes=slopes, intercept=intercept, residuals=residuals)


def invert_covariance(covariance: Floats, floor: Floats | float = 0.0) -> Floats:
    """Invert on the correlation scale. A variance at or under ``floor`` counts as none."""
    variances = np.diag(covariance)
    if (constant := variances <= floor).any():
        raise Collinear([int(np.argmax(constant))])
    scale = np.outer(np.sqrt(variances), np.sqrt(variances))
    values, vectors = linalg.eigh(covariance / scale)
    if values.size and values[0] < _COLLINEAR:
        raise Collinear(np.flatnonzero(np.abs(vectors[:, 0]) > 1e-5).tolist())
    return (vectors / values) @ vectors.T / scale


def least_squares(design: Floats, outcome: Floats | None, sampling: Sampling) -> LeastSquares:
    """Regress one outcome, or a column of each of several, on a constant and ``design``.

    With no outcome, the design is made ready for :meth:`LeastSquares.refit`.
    """
    means = sampling.mean(design)
    centred = design - means
    if sampling.counts is None and sampling.weights is None:
        covariance = centred.T @ centred / sampling.rows
    else:
        covariance = (centred.T * sampling.share) @ centred
    precision = invert_covariance(covariance, floor=(1e-12 * means) ** 2)
    unfitted = np.empty(0)
    design_only = LeastSquares(sampling, means, centred, precision, unfitted, unfitted, unfitted)
    return design_only if outcome is None else design_only.refit(outcome)


def independent_columns(design: Floats, share: Floats) -> list[int]:
    """Return the columns that are no linear function of a constant and the columns before them."""
    means = share @ design
    centred = design - means
    left = (centred.T * share) @ centred
    floors = np.maximum(10 * _COLLINEAR * np.diag(left), (1e-12 * means) ** 2)
    kept = []
    for column, floor in enumerate(floors):
        if (pivot := left[column, column]) > floor:
            kept.append(column)
            later = slice(column + 1, None)
            left[later, later] -= np.outer(left[later, column], left[column, later]) / pivot
    return kept
