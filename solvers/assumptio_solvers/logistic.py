"""Unpenalised logistic regression by Newton's method."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.regression import invert_covariance
from assumptio_solvers.sampling import Sampling

_STEPS = 50
_FAR = 10  # a change in some row's logit that shows a resample to be separated


@dataclass(frozen=True, eq=False)
class Logistic:
    """A fit, on columns standardised by ``means`` and ``scales``; the intercept comes first.

    ``separated`` says that the likelihood has no maximum: some probabilities tend to 0 or 1.
    """

    means: Floats
    scales: Floats
    coefficients: Floats
    separated: bool

    def standardised(self, design: Floats) -> Floats:
        return np.column_stack([np.ones(len(design)), (design - self.means) / self.scales])

    def logit(self, design: Floats) -> Floats:
        return self.coefficients[0] + (design - self.means) @ (self.coefficients[1:] / self.scales)

    def predict(self, design: Floats) -> Floats:
        return special.expit(self.logit(design))


def logistic(design: Floats, outcome: Floats, sampling: Sampling) -> Logistic:
    """Fit a 0/1 outcome on a constant and ``design``. Dependent columns raise ``Collinear``."""
    share, means = sampling.share, sampling.mean(design)
    centred = design - means
    covariance = (centred.T * share) @ centred
    invert_covariance(covariance, floor=(1e-12 * means) ** 2)
    scales = np.sqrt(np.diag(covariance))
    x = np.ones((len(design), len(scales) + 1), order="F")
    np.divide(centred, scales, out=x[:, 1:])

    def loss(logit: Floats) -> float:
        # This is logaddexp(0, logit), which numpy does not vectorise.
        softplus = np.maximum(logit, 0) + np.log1p(np.exp(-np.abs(logit)))
        return float(share @ (softplus - outcome * logit))

    coefficients, logit = np.zeros(x.shape[1]), np.zeros(len(x))
    current = loss(logit)
    for _ in range(_STEPS):
        fitted = special.expit(logit)
        curvature = (x.T * (share * fitted * (1 - fitted))) @ x
        gradient = (share * (outcome - fitted)) @ x
        step = np.linalg.lstsq(curvature, gradient, rcond=1e-15)[0]
        while (trial := loss(moved := x @ (coefficients + step))) > current + 1e-14:
            step /= 2
        coefficients, logit, current = coefficients + step, moved, trial
        if np.abs(step).max() < 1e-7:
            return Logistic(means, scales, coefficients, separated=False)
        if gradient @ step < 1e-13 and np.abs(step).max() > 0.01:  # long steps that gain nothing
            break
    return Logistic(means, scales, coefficients, separated=True)


def refit_logistic(
    design: Floats, outcome: Floats, masses: Floats, start: Floats
) -> tuple[Floats, Mask]:
    """Refit under each row of ``masses`` at once, by Newton steps from the coefficients ``start``.

    ``design`` is standardised and holds the constant. Returns the coefficients, and which fits are
    separated; those stop where their probabilities are within rounding of their limits.
    """
    width = design.shape[1]
    first, second = np.triu_indices(width)
    # With enough draws to share them, products of columns give every Hessian in one step.
    products = design[:, first] * design[:, second] if width <= len(masses) else None
    shares = masses / masses.sum(axis=1, keepdims=True)
    coefficients = np.tile(start, (len(masses), 1))
    live, fitted = np.arange(len(masses)), special.expit(design @ start)[None]
    for _ in range(_STEPS):
        spread = shares * (fitted * (1 - fitted))
        curvature = np.empty((len(live), width, width))
        if products is None:
            for draw, row in enumerate(spread):
                curvature[draw] = (design.T * row) @ design
        else:
            curvature[:, first, second] = curvature[:, second, first] = spread @ products
        gradient = (shares * (outcome - fitted)) @ design
        # A draw may lack every row of a level; the ridge leaves that coefficient where it is.
        step = np.linalg.solve(curvature + 1e-11 * np.eye(width), gradient[..., None])[..., 0]
        length = np.abs(step).max(axis=1)
        coefficients[live] += step / np.maximum(length, 1)[:, None]
        # Convergence is quadratic, so a step this short leaves an error near 1e-8.
        if not (moving := length > 1e-4).all():
            live, shares = live[moving], shares[moving]
        if not live.size:
            break
        with np.errstate(over="ignore"):
            fitted = 1 / (1 + np.exp(-coefficients[live] @ design.T))
    separated = np.zeros(len(masses), dtype=bool)
    separated[live] = True
    change = coefficients - start
    far = np.abs(change) @ np.abs(design).max(axis=0) > _FAR  # no other fit can have moved so far
    separated[far] |= (np.abs(change[far] @ design.T) * (masses[far] > 0)).max(axis=1) > _FAR
    return coefficients, separated
