"""The likelihood of the normal selection model, and its maximum with one quantity held.

With b = β/σ, h = 1/σ, t = atanh ρ and e = h y - x'b, a recorded row adds
log h + log φ(e) + log Φ(cosh(t) w'g + sinh(t) e) and an unrecorded one log Φ(-w'g). At a fixed t
this is concave in θ = (b, h, g), so all of its peaks lie along t (Olsen 1982).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, special
from scipy.linalg import lapack

from assumptio_solvers.arrays import Floats, Mask

_LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)
_STEPS = 500
_SETTLED = 1e-13  # twice the gain that Newton's step promises, for each unit of mass


def _solve(matrix: Floats, right: Floats) -> Floats:
    """Solve as numpy does, without the checks that take longer than a system this small."""
    *_, solution, singular = lapack.dgesv(matrix, right)
    if singular:
        raise np.linalg.LinAlgError("Singular matrix")
    return solution


@dataclass(frozen=True, eq=False)
class Point:
    """The log-likelihood at (θ, t), with its gradient and observed information; t comes last."""

    theta: Floats
    t: float
    loglik: float
    gradient: Floats
    information: Floats

    def solve(self, slopes: Floats) -> Floats:
        """Return the inverse of the information, times ``slopes``."""
        return _solve(self.information, slopes)

    @property
    def curvature(self) -> float:
        """Minus the second derivative of the profile in t."""
        return float(self.information[-1, -1] + self.information[-1, :-1] @ self.drift)

    @cached_property
    def drift(self) -> Floats:
        """How the best θ moves with t."""
        return _solve(self.information[:-1, :-1], -self.information[:-1, -1])


def _probit_terms(index: Floats) -> tuple[Floats, Floats, Floats]:
    """Return log Φ, its slope, and minus its curvature."""
    log_chance = special.log_ndtr(index)
    log_slope = -0.5 * index * index - _LOG_ROOT_2PI - log_chance
    slope = np.exp(np.minimum(log_slope, 6.0))
    curvature = slope * (slope + index)
    if np.count_nonzero(far := index < -200):  # there the difference of logs loses its digits
        slope[far], curvature[far] = -index[far] - 1 / index[far], 1 - index[far] ** -2
    return log_chance, slope, curvature


def _whitened(design: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """Return orthonormal columns, and the map from their coefficients to (intercept, slopes)."""
    share = mass / mass.sum()
    means, width = share @ design, design.shape[1]
    centred, back = design - means, np.eye(width + 1)
    if width:
        triangle = np.linalg.qr(centred * np.sqrt(share)[:, None], mode="r")
        back[1:, 1:] = linalg.solve_triangular(triangle, np.eye(width))
        back[0, 1:] = -means @ back[1:, 1:]
    return np.column_stack([np.ones(len(design)), centred @ back[1:, 1:]]), back


class SelectionLikelihood:
    """The model for ``y``, NaN where unrecorded. Both designs have full rank and no constant.

    Inside, the columns are orthonormal and y is its standardised least-squares residual, so that
    no result depends on units. Arguments and answers are in the caller's units.
    """

    def __init__(self, x: Floats, w: Floats, y: Floats, mass: Floats) -> None:
        self.recorded: Mask = ~np.isnan(y)
        self._seen, self._unseen = mass[self.recorded], mass[~self.recorded]
        self.mass, self._count = float(mass.sum()), float(self._seen.sum())
        x, self._x_back = _whitened(x[self.recorded], self._seen)
        w, self._w_back = _whitened(w, mass)
        y = y[self.recorded]
        level = self._seen @ y / self._count
        self._origin = (self._seen * (y - level)) @ x / self._count
        residual = y - level - x @ self._origin
        self._origin[0] += level
        self.scale = float(np.sqrt(self._seen @ residual**2 / self._count))
        self.h = x.shape[1]  # the position of h in θ
        self._inside = np.vstack([-x.T, residual / self.scale, w[self.recorded].T])
        self._outside = np.ascontiguousarray(w[~self.recorded].T)
        size = len(self._inside)
        self._equation = (np.arange(size) > self.h).astype(int)  # 0 for the outcome's, 1 for g
        self._masses = np.concatenate([self._seen, self._unseen])
        self._index_slopes = np.zeros((size + 1, len(mass)))  # the recorded rows come first
        self._index_slopes[self.h + 1 : size, len(y) :] = -self._outside
        self._normal_information = self._count * np.diag(np.arange(size + 1) <= self.h)
        self._constant = -self._count * (_LOG_ROOT_2PI + np.log(self.scale))

    def start(self) -> Floats:
        """Return the least-squares fit, with the same chance of being recorded in every row."""
        theta = np.zeros(len(self._inside))
        theta[self.h : self.h + 2] = 1.0, special.ndtri(self._count / self.mass)
        return theta

    def _indices(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        k = self.h + 1
        return theta[:k] @ self._inside[:k], theta[k:] @ self._inside[k:], theta[k:] @ self._outside

    def evaluate(self, theta: Floats, t: float) -> Point:
        h = float(theta[self.h])
        k = self.h + 1
        seen = len(self._seen)
        factor = np.array([math.sinh(t), math.cosh(t)])[self._equation]
        turning = np.array([math.cosh(t), math.sinh(t)])[self._equation]
        # Each row's probit index is linear in θ. These are its slopes in θ, and last in t.
        slopes = self._index_slopes.copy()
        np.multiply(self._inside, factor[:, None], out=slopes[:-1, :seen])
        slopes[-1, :seen] = (turning * theta) @ self._inside
        index = theta @ slopes[:-1]
        log_chance, pull, bend = _probit_terms(index)
        pull *= self._masses
        gradient = slopes @ pull
        information = (slopes * (bend * self._masses)) @ slopes.T
        cross = turning * (self._inside @ pull[:seen])
        information[-1, :-1] -= cross
        information[:-1, -1] -= cross
        information[-1, -1] -= pull[:seen] @ index[:seen]
        # The outcome's columns are orthonormal, so the normal part needs no pass over the rows.
        normal = self._count * (math.log(h) - 0.5 * theta[:k] @ theta[:k]) + self._constant
        gradient[:k] -= self._count * theta[:k]
        gradient[self.h] += self._count / h
        information += self._normal_information
        information[self.h, self.h] += self._count / h**2
        return Point(theta, t, float(self._masses @ log_chance + normal), gradient, information)

    def scores(self, point: Point, directions: Floats) -> Floats:
        """Return the slope of each row's log-likelihood along each column of ``directions``."""
        k, sinh, cosh = self.h + 1, np.sinh(point.t), np.cosh(point.t)
        e, v, unseen = (values.reshape(-1, 1) for values in self._indices(point.theta))
        de, dv = self._inside[:k].T @ directions[:k], self._inside[k:].T @ directions[k:-1]
        moved = cosh * dv + sinh * de + (sinh * v + cosh * e) * directions[-1]
        scores = np.empty((len(self.recorded), directions.shape[1]))
        normal = directions[self.h] / point.theta[self.h] - e * de
        scores[self.recorded] = normal + _probit_terms(cosh * v + sinh * e)[1] * moved
        scores[~self.recorded] = -_probit_terms(-unseen)[1] * (self._outside.T @ directions[k:-1])
        return scores

    def _climb(
        self,
        theta: Floats,
        t_of: Callable[[Floats], float],
        newton: Callable[[Point], tuple[Floats, Floats]],
    ) -> Point:
        """Take Newton's steps, halved as needed; ``newton`` returns a step and the gradient."""
        point = self.evaluate(theta, t_of(theta))
        for _ in range(_STEPS):
            step, gradient = newton(point)
            if gradient @ step < _SETTLED * self.mass:
                # The last step is too short to change the information, so it needs no new pass.
                theta = point.theta + step
                t = t_of(theta)
                moved = np.concatenate([step, [t - point.t]])
                slopes = point.gradient - point.information @ moved
                loglik = point.loglik + 0.5 * float(gradient @ step)
                return Point(theta, t, loglik, slopes, point.information)
            while True:
                if (theta := point.theta + step)[self.h] > 0:
                    trial = self.evaluate(theta, t_of(theta))
                    if trial.loglik >= point.loglik - _SETTLED * self.mass:
                        break
                step = step / 2
            point = trial
        raise ArithmeticError("Newton's method did not settle.")

    def at_t(self, t: float, start: Floats, normal: Floats | None = None) -> Point:
        """Maximise at a fixed t. With ``normal``, θ moves only at right angles to it."""

        def newton(point: Point) -> tuple[Floats, Floats]:
            gradient, information = point.gradient[:-1], point.information[:-1, :-1]
            if normal is None:
                return _solve(information, gradient), gradient
            gradient = gradient - normal * (normal @ gradient) / (normal @ normal)
            step, across = np.linalg.solve(information, np.column_stack([gradient, normal])).T
            return step - across * (normal @ step) / (normal @ across), gradient

        return self._climb(start, lambda _: t, newton)

    def with_c_held(self, point: Point) -> tuple[Floats, Floats]:
        """Return the derivative of (θ, t) in θ while c_y is held, and the information about θ."""
        h, rho = point.theta[self.h], np.tanh(point.t)
        lift = np.eye(len(point.theta) + 1, len(point.theta))
        lift[-1, self.h] = -rho / h
        information = lift.T @ point.information @ lift
        information[self.h, self.h] -= point.gradient[-1] * rho * (2 - rho**2) / h**2
        return lift, information

    def at_c(self, c_y: float, start: Floats) -> Point:
        """Maximise at a fixed c_y, where the likelihood need not be concave."""

        def newton(point: Point) -> tuple[Floats, Floats]:
            lift, information = self.with_c_held(point)
            values, vectors = np.linalg.eigh(information)
            gradient = point.gradient @ lift
            return vectors @ (gradient @ vectors / np.abs(values)), gradient

        def t_of(theta: Floats) -> float:
            return float(np.arcsinh(c_y * self.scale / theta[self.h]))

        return self._climb(start, t_of, newton)

    def c_y(self, point: Point) -> float:
        return float(point.theta[self.h] * np.sinh(point.t) / self.scale)

    def linear(self, contrast: Floats) -> tuple[float, Floats]:
        """Return (a, k) for which ``contrast`` @ (intercept, slopes) is a + k @ b / h."""
        inner = contrast @ self._x_back
        return float(inner @ self._origin), self.scale * inner

    def coefficients(self, point: Point) -> tuple[Floats, Floats]:
        """Return β, σ, g and ρ in one vector, and its derivative in (θ, t)."""
        k, rho = self.h + 1, np.tanh(point.t)
        b, h, g = point.theta[: self.h], point.theta[self.h], point.theta[k:]
        beta, sigma = self._x_back @ (self._origin + self.scale * b / h), self.scale / h
        jacobian = linalg.block_diag(sigma * self._x_back, -sigma / h, self._w_back, 1 - rho**2)
        jacobian[: self.h, self.h] = -sigma / h * self._x_back @ b
        return np.concatenate([beta, [sigma], self._w_back @ g, [rho]]), jacobian
