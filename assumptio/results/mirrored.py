"""One-sided limits at levels under one half, for a surface whose test gives none."""

import numpy as np

from assumptio.results.sets import Sets
from assumptio.results.surface import Surface
from assumptio_solvers.arrays import Floats


def mirrored_limits(surface: Surface, points: Floats, level: float) -> Sets:
    """Reflect the limits at ``1 - level`` in the set's ends. A point's two limits change places."""
    sets = surface.sets(points)
    if level == 0.5:
        return sets
    outer = surface.confidence(points, 1 - level, 1)
    ends = np.array([sets.lower, sets.upper])
    limits = np.array([outer.lower, outer.upper])
    with np.errstate(invalid="ignore"):
        reflected = np.where(np.isinf(ends), ends, 2 * ends - limits)
    lower, upper = np.where(sets.lower == sets.upper, limits[::-1], reflected)
    return Sets(lower, upper)
