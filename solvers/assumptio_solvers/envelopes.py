"""How far a mean moves when its distribution is reweighted by a density ratio within [1/L, L].

With tau = L / (L + 1) and q any tau quantile, the greatest mean is E[Y + check_loss(Y - q)], and
another q gives more (Dorn and Guo 2023). The least is minus the greatest mean of -Y.
"""

from typing import NamedTuple

import numpy as np

from assumptio_solvers.arrays import Floats

#: Stands for an infinite ratio: 1 / L is then lost in rounding, and L times a number is finite.
LARGEST = 1e18


class Gaps(NamedTuple):
    """A sample's mean and, for each limit, its two CVaR gaps and the two radii that they give."""

    mean: float
    gap_below: Floats
    gap_above: Floats
    radius_below: Floats
    radius_above: Floats


def check_loss(excess: Floats, limit: float) -> Floats:
    """Return (L - 1) r+ + (1 - 1/L) r-, for the excesses r of outcomes over a quantile."""
    return np.maximum((limit - 1) * excess, (1 / limit - 1) * excess)


def risk_loss(outcome: Floats, risk: Floats, limit: float) -> Floats:
    """Return the check loss of a 0/1 outcome at the quantile that its risk r settles.

    Its mean is u(r) - r, where u(r) = min(L r, 1 - (1 - r) / L) is the greatest reweighted risk. It is
    linear in the outcome, so it serves for pseudo-outcomes too.
    """
    common = risk > 1 / (limit + 1)
    return np.where(common, (1 - outcome) * (1 - 1 / limit), outcome * (limit - 1))


def _gap(descending: Floats, share: Floats, tail: Floats) -> Floats:
    """Return the mean of the top ``tail`` share minus that of the rest, for a centred sample."""
    reached = np.append(0.0, np.cumsum(share))
    sums = np.append(0.0, np.cumsum(share * descending))
    return np.maximum(np.interp(tail, reached, sums) / (tail * (1 - tail)), 0.0)


def cvar_gaps(values: Floats, limits: Floats, mass: Floats | None = None) -> Gaps:
    """Return the gaps between the extreme 1 / (L + 1) share and the rest; atoms are split.

    The reweighted mean lies from ``mean - radius_below`` to ``mean + radius_above``, and each
    radius is (L - 1) / (L + 1) times its gap.

    >>> cvar_gaps(np.array([0.0, 1.0, 5.0]), np.array([2.0])).radius_above.round(9)
    array([1.5])
    """
    order = np.argsort(values)
    share = np.full(len(values), 1 / len(values)) if mass is None else mass[order] / mass.sum()
    mean = float(share @ values[order])
    centred = values[order] - mean
    tail = 1 / (np.minimum(limits, LARGEST) + 1)
    below = _gap(-centred, share, tail)
    above = _gap(centred[::-1], share[::-1], tail)
    return Gaps(mean, below, above, (1 - 2 * tail) * below, (1 - 2 * tail) * above)
