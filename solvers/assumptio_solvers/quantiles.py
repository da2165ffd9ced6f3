"""Weighted linear quantile regression, with no penalty.

Pivots are tried first, since they are quickest where nothing is tied. Otherwise a Frisch-Newton
interior-point method solves small problems. A large one keeps only the rows near a guess at the fit
and sums the others into two, then checks that every summed row lies on its side, so that the answer
is still exact (Portnoy and Koenker 1997).
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from assumptio_solvers.arrays import Floats
from assumptio_solvers.quantile_pivots import only_solution

_ITERATIONS = 300
_SMALL = 1_500  # rows; below this, thinning saves nothing
_DAMPING = 0.9995


@dataclass(frozen=True, eq=False)
class ColumnSpace:
    """An orthonormal basis of a constant and a design's columns, on the rows that it was made from.

    Directions in which those rows do not vary are left out.
    """

    means: Floats
    rotation: Floats

    @classmethod
    def of(cls, design: Floats, share: Floats) -> "ColumnSpace":
        means = share @ design
        centred = design - means
        covariance = (centred.T * share) @ centred
        variances = np.diag(covariance)
        scales = np.sqrt(np.where(variances > (1e-12 * means) ** 2, variances, np.inf))
        values, vectors = np.linalg.eigh(covariance / np.outer(scales, scales))
        kept = values > 1e-11
        return cls(means, vectors[:, kept] / np.sqrt(values[kept]) / scales[:, None])

    @property
    def complete(self) -> bool:
        return self.rotation.shape[0] == self.rotation.shape[1]

    def __call__(self, design: Floats) -> Floats:
        """Return the basis at some rows: one row for each function, the constant first."""
        basis = np.empty((self.rotation.shape[1] + 1, len(design)))
        basis[0] = 1.0
        np.matmul(self.rotation.T, (design - self.means).T, out=basis[1:])
        return basis


def _interior_point(x: Floats, y: Floats, level: float, start: Floats, scale: float) -> Floats:
    """Solve max y'a with x a = (1 - level) x 1 and 0 <= a <= 1, by Mehrotra's steps.

    The coefficients are its multipliers. The slacks s = 1 - a are stacked under a in ``primal``,
    and the residuals' negative and positive parts likewise in ``dual``.
    """
    rows = len(y)
    coefficients, residuals = start.copy(), y - start @ x
    primal = np.repeat([[1 - level], [level]], rows, axis=1)
    dual = np.maximum([-residuals, residuals], 0) + scale
    tolerance = 1e-9 * scale * max(1.0, rows / 500)
    signs, diagonal = np.array([[1.0], [-1.0]]), np.diag_indices(len(x))

    def lengths(relative: Floats, change: Floats) -> tuple[float, float]:
        return (
            _DAMPING / max(-relative.min(), _DAMPING),
            _DAMPING / max(-(change / dual).min(), _DAMPING),
        )

    for _ in range(_ITERATIONS):
        if (gap := np.vdot(primal, dual)) < tolerance:
            return coefficients
        inverse = 1 / primal
        ratio = dual * inverse
        weight = 1 / (ratio[0] + ratio[1])
        weighted = x * weight
        normal = weighted @ x.T
        normal[diagonal] *= 1 + 1e-13  # ties leave it singular at the optimum
        normal[diagonal] += 1e-300
        factor, _ = lapack.dpotrf(normal)
        residuals = dual[1] - dual[0]
        step, _ = lapack.dpotrs(factor, weighted @ residuals)
        move = signs * (weight * (residuals - step @ x))
        relative = move * inverse
        change = -dual * (1 + relative)
        forward, back = lengths(relative, change)
        reached = np.vdot(primal + forward * move, dual + back * change)
        centring = (gap * (reached / gap) ** 3 / (2 * rows) - move * change) * inverse
        residuals += centring[0] - centring[1]
        step, _ = lapack.dpotrs(factor, weighted @ residuals)
        move = signs * (weight * (residuals - step @ x))
        relative = move * inverse
        change = centring - dual * (1 + relative)
        forward, back = lengths(relative, change)
        # Near an extreme quantile, full steps hug the boundary and stall.
        caution = 1.0 if min(forward, back) > 0.5 else 0.9
        primal += caution * forward * move
        dual += caution * back * change
        coefficients += caution * back * step
    raise ArithmeticError("The quantile regression did not converge.")


def _thinned(
    basis: Floats, y: Floats, weights: Floats, level: float, guess: Floats
) -> Floats | None:
    """Solve on a band of rows around ``guess``, widening it as need be; None if that never pays."""
    columns, rows = basis.shape
    size = int(max(6 * np.sqrt(columns * rows), 0.5 * np.sqrt(columns) * rows ** (2 / 3)))
    leverage = np.sqrt(np.einsum("ij,ij->j", basis, basis))
    while 2 * size < rows:
        residuals = y - guess @ basis
        stride = slice(None, None, 1 + rows // 50_000)
        order = np.argsort(residuals[stride])
        reached = np.cumsum(weights[stride][order])
        shift = residuals[stride][order[np.searchsorted(reached, level * reached[-1])]]
        guess = guess + shift * np.eye(columns)[0]
        residuals -= shift
        distance = np.abs(residuals) / leverage
        free = distance <= np.partition(distance, size)[size]
        high = residuals > 0
        for _ in range(3):
            band = np.flatnonzero(free)
            sides = np.empty((2, rows))
            np.multiply(weights, high, out=sides[0])
            np.subtract(weights, sides[0], out=sides[1])
            sides[:, band] = 0.0
            x = np.hstack([basis[:, band] * weights[band], basis @ sides.T])
            near = max(float(np.abs(residuals[band]).mean()), 1e-3)
            fit = _interior_point(
                x, np.append(y[band] * weights[band], sides @ y), level, guess, near
            )
            left = y - fit @ basis
            wrong = ((left < -1e-9) & high) | ((left > 1e-9) & ~high)
            wrong[band] = False
            if not wrong.any():
                return fit
            if wrong.sum() > size // 2:
                break
            free |= wrong
        size *= 2
    return None


def quantile_regression(
    basis: Floats, outcome: Floats, weights: Floats, level: float, start: Floats | None = None
) -> Floats:
    """Return the coefficients, on a :class:`ColumnSpace`'s basis, of the quantile at ``level``.

    ``start`` is a fit at a nearby level, which saves time on many rows.

    >>> y, share = np.array([1.0, 2.0, 3.0, 4.0, 50.0]), np.full(5, 0.2)
    >>> quantile_regression(np.ones((1, 5)), y, share, 0.7).round(6)
    array([4.])
    """
    weights = weights / weights.mean()
    plain = basis @ (weights * outcome) / len(outcome)
    y = outcome - plain @ basis
    scale = float(weights @ np.abs(y)) / len(y)
    if scale <= 1e-14 * np.abs(plain).max():
        return plain
    y /= scale
    guess = np.zeros(len(basis)) if start is None else (start - plain) / scale
    fit = only_solution(basis, y, weights, level, guess)
    if fit is None and len(y) > _SMALL:
        fit = _thinned(basis, y, weights, level, guess)
    if fit is None:
        fit = _interior_point(basis * weights, y * weights, level, guess, 1.0)
    return plain + scale * fit
