"""Knots for an outcome with many values, placed so that a slight jitter does not move them."""

from __future__ import annotations

import numpy as np

from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.sampling import group_means

_RESOLUTION = 1e-4  # in standard deviations; values nearer than this count as one
JITTER = 1e-5


def resolution(y: Floats) -> float:
    """Return the distance within which two outcomes count as one."""
    return _RESOLUTION * float(y.std())


def distinct_values(y: Floats, most: int) -> Floats | None:
    """Return the greatest of each group of values that count as one; None if there are over ``most``."""
    values = np.unique(y)
    breaks = np.flatnonzero(np.diff(values) > resolution(y))
    if len(breaks) >= most:
        return None
    tops = values[np.append(breaks, -1)]
    return tops if (tops - values[np.append(0, breaks + 1)] <= resolution(y)).all() else None


def without_jitter(values: Floats, most: int) -> Floats | None:
    """Return a column with its near values merged, if that leaves at most ``most``; else None.

    Near means both in standard deviations and within ``JITTER``, since one stray huge value would
    make all the others near in standard deviations.
    """
    if (tops := distinct_values(values, min(most, len(values) // 2))) is None:
        return None
    group = np.searchsorted(tops, values)
    if (tops[group] - values).max() > JITTER:
        return None
    means = group_means(group, np.ones(len(values)), values)
    rounded = means.round(4) + 0.0  # so that a jittered 0 or 1 is that again
    near = np.abs(rounded - means) <= min(JITTER, resolution(values))
    return np.where(near, rounded, means)[group]


def knots_of(y: Floats, mass: Floats, most: int) -> Floats:
    """Return at most ``most`` rising values: all there are, or else quantiles from least to greatest."""
    if (few := distinct_values(y, most)) is not None:
        return few
    quantiles = np.quantile(y, np.linspace(0, 1, most), weights=np.abs(mass), method="inverted_cdf")
    values = np.unique(y)
    tops = np.unique(values[np.searchsorted(values, quantiles + resolution(y), "right") - 1])
    return tops[np.append(np.diff(tops) > resolution(y), True)]


def rounded_at_random(y: Floats, knots: Floats) -> Floats:
    """Return each row's chance of each knot, if it is rounded up or down so as to keep its mean.

    Round all of a unit's potential outcomes with one uniform draw, independent of all else. Their
    order, their means, and any limit on confounding then carry over to the rounded outcomes. So bounds
    on means of the rounded outcome are valid for the outcome itself.
    """
    below = np.clip(np.searchsorted(knots, y, "right") - 1, 0, len(knots) - 2)
    upwards = np.clip((y - knots[below]) / np.diff(knots)[below], 0, 1)
    return (
        one_hot(below, len(knots)) * (1 - upwards[:, None])
        + one_hot(below + 1, len(knots)) * upwards[:, None]
    )


def one_hot(codes: Integers, count: int) -> Floats:
    """Return a 1 in each row's own column."""
    return (codes[:, None] == np.arange(count)) * 1.0
