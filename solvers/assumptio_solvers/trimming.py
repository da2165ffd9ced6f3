"""Keep the lowest part of a weighted sample, splitting the mass that is tied at the cut."""

import numpy as np

from assumptio_solvers.arrays import Floats


def lowest(values: Floats, mass: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Return the value at which each share of the mass is reached, and the mean of that share."""
    levels, codes = np.unique(values, return_inverse=True)
    masses = np.bincount(codes, mass) / mass.sum()
    reached = np.cumsum(masses)
    shares = np.clip(shares, 1e-12, 1.0)
    # The allowance keeps rounding from deciding the cut when a share ends just at a value.
    last = np.minimum(np.searchsorted(reached, shares - 1e-12), len(levels) - 1)
    heights = levels - levels[0]
    total = np.cumsum(masses * heights)[last] - (reached[last] - shares) * heights[last]
    return levels[last], levels[0] + total / shares
