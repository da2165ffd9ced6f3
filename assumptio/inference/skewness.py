"""How fast an outcome's variance grows with its mean, which small arms' intervals allow for.

Tilting a distribution exponentially moves its variance by m3 / m2 for each unit that it moves its
mean, where m2 and m3 are the central moments (McCullagh and Nelder 1989, section 2.2). That is
1 - 2p for a 0/1 outcome with risk p, 1 for a Poisson count, and 0 for a symmetric outcome.

A small arm may have missed the long tail altogether, so the residuals of all arms are consulted.
"""

import numpy as np

from assumptio.inference.design import SamplingDesign
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.sampling import Sampling

_MOST_SKEWNESS = 2.5
_EVIDENT = 3.0  # standard errors, under normality, for a sample's skewness to count


def variance_slope(sampling: Sampling, residuals: Floats, rows: Mask, *, test: bool) -> float:
    """Return m3 / m2 among some rows; with ``test``, 0 unless the skewness is evident."""
    mass = sampling.mass * rows
    if not (total := mass.sum()):
        return 0.0
    centred = residuals - mass @ residuals / total
    squares = mass * centred**2
    second = squares.sum() / total
    if second <= 0:
        return 0.0
    slope = float(squares @ centred / total / second)
    noise = np.sqrt(6 * second / sampling.effective_units(rows))
    return slope if not test or abs(slope) > _EVIDENT * noise else 0.0


def outcome_slopes(
    design: SamplingDesign,
    outcome: Floats,
    residuals: Floats,
    known: Mask | None = None,
    *,
    binary: bool = False,
) -> Floats:
    """Return each arm's slope, from the rows whose outcome is ``known``.

    ``binary`` says that the outcome stands for a 0/1 one, whatever its values.
    """
    sampling = design.sampling
    slopes = np.zeros(len(design.arms))
    if not design.power or not design.arms:
        return slopes
    arms = [arm.rows if known is None else arm.rows & known for arm in design.arms]
    everyone = np.any(arms, axis=0)
    seen = outcome[everyone]
    low, high = (0.0, 1.0) if binary else (seen.min(), seen.max())
    if binary or not ((seen > low) & (seen < high)).any():
        if low == high:  # no events at all, or else nothing that could vary
            low, high = (0.0, 1.0) if low in (0, 1) else (low, high)
        means = [(sampling.mass * rows) @ outcome / (sampling.mass @ rows or 1.0) for rows in arms]
        return low + high - 2 * np.array(means)
    if design.clustered:  # clusters' totals are what vary, and there are too few to show a skew
        return slopes
    if np.abs(residuals[everyone]).max() <= 1e-9 * (high - low):
        return slopes
    pooled = variance_slope(sampling, residuals, everyone, test=True)
    by_arm = [variance_slope(sampling, residuals, rows, test=True) for rows in arms]
    slopes = np.array([max(slope, pooled, key=abs) for slope in by_arm])
    if max(np.mean(seen == low), np.mean(seen == high)) > 0.5:  # events of several sizes
        return slopes
    # Tilting overstates what a long tail does to a mean, and the few largest values rule m3.
    deviation = np.sqrt(sampling.mean(residuals**2 * everyone) / sampling.mean(everyone))
    return np.clip(slopes, -_MOST_SKEWNESS * deviation, _MOST_SKEWNESS * deviation)
