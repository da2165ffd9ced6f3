"""Propensity scores: clipping them, and the in-sample logistic regression that weighting uses."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from assumptio.data.table import Design
from assumptio.errors import InputError
from assumptio.estimation.learners import fit_logistic
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.sampling import Sampling

#: A propensity this near 0 or 1 is taken to be there.
CERTAIN = 1e-9


@dataclass(frozen=True, eq=False)
class Odds:
    """Each row's odds against being in an arm, from its propensity clipped to ``bounds``."""

    values: Floats
    bounds: tuple[float, float]
    notes: tuple[str, ...] = ()


def clipping_bounds(clip: float | None, share: float, *, both: bool) -> tuple[float, float]:
    """Return the least and greatest propensity allowed, for an arm that has this ``share``.

    A fixed floor would shrink every weight of a rare arm, and the standard error with them. The
    other rows need a floor only if ``both`` are weighted; otherwise it would only add bias.
    """
    if clip is not None:
        return clip, 1 - clip
    return min(0.01, share / 20), 1 - min(0.01, (1 - share) / 20) * both


def clipped_odds(propensity: Floats, bounds: tuple[float, float], *, mirrored: bool) -> Odds:
    """Clip an arm's propensities. The note speaks of the other arm's if ``mirrored``."""
    clipped = np.clip(propensity, *bounds)
    if clipped.min() < CERTAIN:
        raise InputError(
            f"{(clipped < CERTAIN).sum():,} rows have a propensity of 0 or 1: the covariates "
            "separate them from the other arm, so there is no overlap. Drop or coarsen the "
            "covariate at fault, or see study.overlap() and study.trimming()."
        )
    low, high = (1 - bounds[1], 1 - bounds[0]) if mirrored else bounds
    moved = int((clipped != propensity).sum())
    note = f"{moved:,} of {len(clipped):,} propensities were clipped to [{low:.3g}, {high:g}]."
    return Odds((1 - clipped) / clipped, bounds, (note,) * bool(moved))


class LogisticPropensity:
    """The unpenalised logistic regression, on all rows, of being among ``rows``.

    With x the regressors and H the Hessian, the coefficients have the influence values
    H^-1 x (event - e). The odds against the event are exp(-x'b), so a mean of terms that are
    multiples of those odds moves by -E[terms x]' times that.
    """

    def __init__(self, design: Design, rows: Mask, sampling: Sampling) -> None:
        self.design = design
        self.rows = rows
        self.sampling = sampling
        self.fit = fit_logistic(design, rows.astype(float), sampling)
        self.logit = self.fit.logit(design.matrix)
        self.propensity = special.expit(self.logit)

    @cached_property
    def regressors(self) -> Floats:
        """The standardised regressors, the constant first, with one line for each."""
        return np.ascontiguousarray(self.fit.standardised(self.design.matrix).T)

    @cached_property
    def _inverse_hessian(self) -> Floats:
        curvature = self.sampling.share * self.propensity * (1 - self.propensity)
        hessian = (self.regressors * curvature) @ self.regressors.T
        return np.linalg.pinv(hessian, rcond=1e-13, hermitian=True)

    def influence(self, gradients: Floats) -> Floats:
        """Return what fitting adds to the influence on means of multiples of the odds against.

        A line of ``gradients`` is the mean of such multiples times the regressors.
        """
        influence = gradients @ self._inverse_hessian @ self.regressors
        influence *= self._errors
        return influence

    @cached_property
    def _errors(self) -> Floats:
        return self.propensity - self.rows
