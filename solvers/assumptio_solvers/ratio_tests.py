"""Confidence sets for a ratio, by testing each value (Fieller 1954; Anderson and Rubin 1949).

Such a set can be an interval, two rays, the whole line, several pieces, or empty.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.roots import boundary

Pieces = list[tuple[float, float]]
_RIGHT_ANGLE = np.pi / 2 - 1e-15


def _pieces(cuts: Floats, accepted: Mask) -> Pieces:
    """Return the stretches between ordered cuts that are accepted, first and last being rays."""
    stretches = pairwise([-np.inf, *cuts.tolist(), np.inf])
    return [stretch for stretch, kept in zip(stretches, accepted, strict=True) if kept]


@dataclass(frozen=True, eq=False)
class RatioTest:
    """At each of P points, a test that the L moments ``top - b * bottom`` have mean zero.

    Their covariance is ``of_top - b (between + between') + b**2 of_bottom``. The first two arrays
    are (P, L) and the others (P, L, L).
    """

    top: Floats
    bottom: Floats
    of_top: Floats
    between: Floats
    of_bottom: Floats

    def moments(self, b: Floats, rows: Integers | slice = slice(None)) -> tuple[Floats, Floats]:
        """Return the moments and their covariance at values b, shaped (P, K)."""
        each = b[..., None, None]
        cross = self.between[rows, None]
        spread = self.of_top[rows, None] - each * (cross + cross.swapaxes(-1, -2))
        gap = self.top[rows, None] - b[..., None] * self.bottom[rows, None]
        return gap, spread + each**2 * self.of_bottom[rows, None]

    def statistic(self, b: Floats, rows: Integers | slice = slice(None)) -> Floats:
        """Return the chi-square statistic at values b, shaped (P, K)."""
        with np.errstate(all="ignore"):
            gap, spread = self.moments(b, rows)
            if gap.shape[-1] > 1:
                scale = np.sqrt(np.einsum("...ii->...i", spread))
                scale = np.where(scale > 0, scale, 1.0)
                spread = np.nan_to_num(spread / scale[..., None] / scale[..., None, :])
                variances, axes = np.linalg.eigh(spread)
                gap = np.einsum("...ij,...i->...j", axes, gap / scale)
            else:
                variances = spread[..., 0]
            return np.where(gap == 0, 0.0, gap**2 / np.maximum(variances, 0)).sum(axis=-1)

    def frame(self) -> tuple[Floats, Floats]:
        """Return, for each point, a value near which the statistic is least, and a scale around it."""
        with np.errstate(all="ignore"):
            noise = np.einsum("pii->pi", self.of_bottom)
            weights = 1 / (np.einsum("pii->pi", self.of_top) + 1e-300)
            weights = weights / weights.max(axis=1, keepdims=True)
            strength = (weights * self.bottom**2).sum(axis=1)
            centre = np.nan_to_num((weights * self.top * self.bottom).sum(axis=1) / strength)
            spread = np.einsum("pii->pi", RatioTest.moments(self, centre[:, None])[1][:, 0])
            scale = np.sqrt(
                (weights * spread).sum(axis=1) / (strength + (weights * noise).sum(axis=1))
            )
        return centre, np.where(scale > 0, scale, 1e-9 * np.abs(centre) + 1e-150)

    def roots(self, critical: float) -> tuple[Floats, Floats]:
        """With one moment, return the set's two ends. If they are reversed, it lies outside them."""
        centre, _ = self.frame()
        gap, spread = (each.ravel() for each in self.moments(centre[:, None]))
        bottom = self.bottom[:, 0]
        between = self.between[:, 0, 0]
        of_bottom = self.of_bottom[:, 0, 0]
        # The set is where a x**2 - 2 b x + c <= 0, with x the distance from the centre.
        a = bottom**2 - critical * of_bottom
        c = gap**2 - critical * np.maximum(spread, 0)
        b = gap * bottom + critical * (centre * of_bottom - between)
        with np.errstate(all="ignore"):
            discriminant = b**2 - a * c
            far = b + np.copysign(np.sqrt(np.maximum(discriminant, 0)), b)
            ends = centre + np.sort(np.where(far == 0, 0.0, [far / a, c / far]), axis=0)
        whole = (a <= 0) & (discriminant <= 0)
        lower, upper = np.where(a < 0, ends[::-1], ends)
        return np.where(whole, -np.inf, lower), np.where(whole, np.inf, upper)

    def accepted(self, critical: float) -> list[Pieces]:
        """Return the values whose statistic is at most ``critical``.

        The ends solve det(critical * covariance - moments moments') = 0, a quadratic eigenvalue
        problem. It is posed in the reciprocal distance from the centre, so that a root may be at
        infinity.
        """
        centre, scale = self.frame()
        gap, spread = self.moments(centre[:, None] + scale[:, None] * np.array([-1.0, 0.0, 1.0]))
        sizes = np.sqrt(np.abs(np.einsum("pkii->pi", spread)) + 1e-300)[:, None, None, :]
        slack = (
            (critical * spread - gap[..., None] * gap[..., None, :])
            / sizes
            / sizes.swapaxes(-1, -2)
        )
        before, middle, after = np.nan_to_num(slack).swapaxes(0, 1)
        count, size = self.top.shape
        companion = np.zeros((count, 2 * size, 2 * size))
        companion[:, size:, :size] = np.eye(size)
        terms = np.concatenate([(after - before) / 2, (after + before) / 2 - middle], axis=2)
        companion[:, :size] = -np.linalg.pinv(middle, hermitian=True) @ terms
        roots = np.linalg.eigvals(np.nan_to_num(companion))
        real = (np.abs(roots.imag) <= 1e-9 * np.abs(roots)) & (np.abs(roots) > 1e-14)
        pieces = []
        for at in range(count):
            offsets = np.sort(1 / roots[at, real[at]].real)
            padded = np.concatenate(
                [2 * np.minimum(offsets[:1], 0) - 1, offsets, 2 * np.maximum(offsets[-1:], 0) + 1]
            )
            probes = (padded[:-1] + padded[1:]) / 2 if offsets.size else np.ones(1)
            statistics = self.statistic((centre[at] + scale[at] * probes)[None], np.array([at]))
            pieces.append(_pieces(centre[at] + scale[at] * offsets, statistics[0] <= critical))
        return pieces

    def least(self, value: float, side: int) -> Floats:
        """Return the least statistic among the values from ``value`` on, upward if ``side`` is 1."""
        centre, scale = self.frame()
        start = np.arctan((value - centre) / scale)
        left = start
        right = np.full(len(start), side * _RIGHT_ANGLE)
        rows = np.arange(len(start))
        least = self.statistic(np.full((len(start), 1), value))[:, 0]
        for steps in (65, *[9] * 8):
            angles = np.linspace(left, right, steps, axis=1)
            statistics = self.statistic(centre[:, None] + scale[:, None] * np.tan(angles))
            best = np.nan_to_num(statistics, nan=np.inf).argmin(axis=1)
            least = np.fmin(least, statistics[rows, best])
            left = angles[rows, np.maximum(best - 1, 0)]
            right = angles[rows, np.minimum(best + 1, steps - 1)]
        return least


@dataclass(frozen=True, eq=False)
class CorrelatedRatioTest:
    """A test that one instrument's correlation with the disturbance is rho.

    The moment is ``top - b * bottom - odds * sqrt(s(b) * w)``, where ``odds`` is rho over
    sqrt(1 - rho**2), s(b) = uu - 2 b uv + b**2 vv is the residual variance and w the instrument's
    precision. ``shared`` holds (bottom, uu, uv, vv, w), and ``spread`` is the covariance of top
    and those.
    """

    top: Floats
    odds: Floats
    shared: Floats
    spread: Floats

    def statistic(self, b: Floats, rows: Integers | slice = slice(None)) -> Floats:
        """Return the chi-square statistic at values b, shaped (P, K)."""
        bottom, uu, uv, vv, w = self.shared
        with np.errstate(all="ignore"):
            variance = uu - 2 * b * uv + b**2 * vv
            leak = self.odds[rows, None] * np.sqrt(variance * w)
            slope = -leak / (2 * variance)
            gradient = np.array(
                [np.ones_like(b), -b, slope, -2 * b * slope, b**2 * slope, -leak / (2 * w)]
            )
            noise = np.einsum("i...,ij,j...->...", gradient, self.spread, gradient)
            return (self.top[rows, None] - b * bottom - leak) ** 2 / noise

    def _nodes(self) -> tuple[float, float, Floats]:
        """Return a frame in which the moment is a sinusoid, and angles with its zeros and its peak."""
        bottom, uu, uv, vv, w = self.shared
        centre = uv / vv if vv > 1e-12 * uu * bottom**2 / (1 + bottom**2) else 0.0
        least = max(uu - centre * uv, 1e-12 * uu)
        scale = np.sqrt(least / vv) if centre else np.sqrt(least / max(vv, bottom**2 / w))
        height = self.top - centre * bottom
        peak = np.arctan2(-scale * bottom, height)
        reach = np.arccos(
            np.clip(self.odds * np.sqrt(least * w) / np.hypot(height, scale * bottom), -1, 1)
        )
        special = np.array([peak, peak + np.pi, peak - reach, peak + reach]).T
        special = np.clip((special + np.pi) % (2 * np.pi) - np.pi, -_RIGHT_ANGLE, _RIGHT_ANGLE)
        even = np.tile(np.linspace(-_RIGHT_ANGLE, _RIGHT_ANGLE, 129), (len(peak), 1))
        return centre, scale, np.sort(np.hstack([even, special]), axis=1)

    def accepted(self, critical: float) -> list[Pieces]:
        """Return the values whose statistic is at most ``critical``."""
        centre, scale, angles = self._nodes()
        slack = critical - self.statistic(centre + scale * np.tan(angles))
        kept = slack >= 0
        rows, at = np.nonzero(kept[:, :-1] != kept[:, 1:])

        def probe(angle: Floats, which: Integers) -> tuple[Floats, Mask]:
            pieces = (
                critical
                - self.statistic(centre + scale * np.tan(angle)[:, None], rows[which])[:, 0]
            )
            return pieces, (pieces >= 0) == kept[rows[which], at[which]]

        ends = angles[rows, at], angles[rows, at + 1], slack[rows, at], slack[rows, at + 1]
        cuts = centre + scale * np.tan(boundary(probe, *ends, 1e-14)[0])
        return [
            _pieces(cuts[rows == row], np.append(kept[row, 0], kept[row, at[rows == row] + 1]))
            for row in range(len(angles))
        ]

    def least(self, value: float, side: int) -> Floats:
        """Return the least statistic among the values from ``value`` on, upward if ``side`` is 1."""
        centre, scale, angles = self._nodes()
        b = centre + scale * np.tan(angles)
        return np.fmin.reduce(self.statistic(np.where(side * (b - value) > 0, b, value)), axis=1)
