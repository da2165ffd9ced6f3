"""Minimise several functions over each of many boxes, with no derivatives."""

from collections.abc import Callable
from itertools import product

import numpy as np

from assumptio_solvers.arrays import Floats, Integers

_STARTS = 2
_FINEST = 1e-9  # step, as a share of the box


def sobol(dimension: int, power: int) -> Floats:
    """Return 2**power evenly spread points inside the unit cube, the same on every call."""
    from scipy.stats import qmc

    return np.clip(qmc.Sobol(dimension, seed=0).random_base2(power), 1e-12, 1 - 1e-12)


def _design(dimension: int) -> tuple[Floats, float]:
    if dimension <= 3:
        side = (129, 17, 9)[dimension - 1]
        return np.array(list(product(np.linspace(0, 1, side), repeat=dimension))), 1 / (side - 1)
    corners = np.array(list(product((0.0, 1.0), repeat=dimension)))
    return np.vstack([corners, np.full(dimension, 0.5), sobol(dimension, 9)]), 0.25


def minimise(
    function: Callable[[Floats], Floats], low: Floats, high: Floats
) -> tuple[Floats, Floats]:
    """Return the least values, shaped (boxes, functions), and the points that attain them.

    ``function`` maps rows of points to one column for each function, NaN where undefined. Each
    box is sampled, corners included, and the best samples are polished by a compass search.
    """
    moving = np.flatnonzero((high > low).any(axis=0))
    boxes = len(low)
    dimension = len(moving)

    def place(box: Integers, unit: Floats) -> Floats:
        points = low[box].copy()
        start = points[:, moving]
        stop = high[box][:, moving]
        points[:, moving] = np.where(unit == 1, stop, start + unit * (stop - start))
        return points

    def evaluate(box: Integers, unit: Floats) -> Floats:
        return np.nan_to_num(function(place(box, unit)), nan=np.inf, posinf=np.inf, neginf=-np.inf)

    design, spacing = _design(dimension) if dimension else (np.zeros((1, 0)), 0.0)
    sampled = evaluate(np.repeat(np.arange(boxes), len(design)), np.tile(design, (boxes, 1)))
    sampled = sampled.reshape(boxes, len(design), -1).transpose(0, 2, 1)
    chosen = np.argsort(sampled, axis=2, kind="stable")[:, :, :_STARTS]
    best = np.take_along_axis(sampled, chosen, 2).ravel()
    unit = design[chosen.ravel()]
    box, column, _ = np.indices(chosen.shape).reshape(3, -1)
    step = np.where(np.isfinite(best), spacing / 2, 0.0)
    compass = np.vstack([np.eye(dimension), -np.eye(dimension)])
    for _ in range(300):
        if not (live := np.flatnonzero(step > _FINEST)).size:
            break
        trials = np.clip(unit[live, None] + step[live, None, None] * compass, 0, 1)
        trial_values = evaluate(np.repeat(box[live], len(compass)), trials.reshape(-1, dimension))
        trial_values = trial_values.reshape(len(live), len(compass), -1)[
            np.arange(len(live)), :, column[live]
        ]
        pick = trial_values.argmin(axis=1)
        better = trial_values.min(axis=1) < best[live]
        best[live[better]] = trial_values.min(axis=1)[better]
        unit[live[better]] = trials[better, pick[better]]
        step[live[~better]] /= 4
    winner = best.reshape(-1, chosen.shape[2]).argmin(axis=1) + np.arange(
        0, len(best), chosen.shape[2]
    )
    where = place(box[winner], unit[winner])
    return best[winner].reshape(boxes, -1), where.reshape(boxes, -1, low.shape[1])
