"""The least gain that monotone response and the marginal sensitivity model together allow.

Within one arm and stratum, F is the distribution function of the observed outcome, which is the
larger potential outcome. G is that of the smaller one, which is unseen there; the other arm shows it,
with the distribution H. The gain is the integral of G - F. The MSM keeps each increment of G within a
factor L of H's, and monotone response asks G >= F. So for any anchor s,

    G(y) >= F(s) + k (H(y) - H(s)),    with k = 1 / L if s <= y, and k = L otherwise,

and the greatest of these is attained. Anchors at minus and plus infinity give the MSM's own bound.

If a share v of the units break monotone response, then G >= F - v (Makarov 1982), and every finite
anchor loses v. Using finite anchors on a total width of at most w therefore loses at most w v.

Any choice of anchors gives a valid bound that is linear in F and H. So anchors may be chosen on
fitted distributions, and the bound evaluated on others.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from assumptio_solvers.arrays import Floats, Integers


class Cdfs(NamedTuple):
    """Distribution functions, one to a row: ``at`` each knot, and averaged ``over`` each bin."""

    at: Floats
    over: Floats

    def take(self, rows: Integers | slice) -> Cdfs:
        return Cdfs(self.at[rows], self.over[rows])

    def towards(self, other: Cdfs, step: Floats) -> Cdfs:
        """Return each row moved a multiple ``step`` of the way to the other's."""
        return Cdfs(*(a + step[:, None] * (b - a) for a, b in zip(self, other, strict=True)))


def of_values(values: Floats, knots: Floats) -> Cdfs:
    """Return the distribution function of a point mass at each value."""
    over = np.clip((knots[1:] - values[:, None]) / np.diff(knots), 0, 1)
    return Cdfs((values[:, None] <= knots) * 1.0, over)


def greatest_cdf(other: Floats, limit: float) -> Floats:
    """Return the greatest that the MSM lets the unseen distribution function be."""
    return np.minimum(limit * other, 1 - (1 - other) / limit)


class Anchors(NamedTuple):
    """For each distribution and bin, the bound with a finite anchor and that with an infinite one.

    ``knot`` is the finite anchor, or -1 for y itself. ``from_above`` says that the infinite one is
    plus infinity. ``before`` is the total width of the bins that gain more from a finite anchor, and
    is infinite for a bin that gains nothing.
    """

    knot: Integers
    from_above: np.ndarray
    before: Floats

    def take(self, rows: Integers | slice) -> Anchors:
        return Anchors(self.knot[rows], self.from_above[rows], self.before[rows])


def _best_so_far(values: Floats) -> Integers:
    """Return, along each row, the position of the greatest value up to each place."""
    record = values >= np.maximum.accumulate(values, axis=1)
    return np.maximum.accumulate(record * np.arange(values.shape[1]), axis=1)


def _finite(knot: Integers, own: Cdfs, other: Cdfs, limit: float) -> Floats:
    """Return the mean of G - F over each bin, under the finite anchors."""
    flat = knot + own.at.shape[1] * np.arange(len(knot))[:, None]  # far faster than two indices
    slope = np.where(knot <= np.arange(knot.shape[1]), 1 / limit, limit)
    floor = own.at.take(flat) + slope * (other.over - other.at.take(flat))
    return np.where(knot < 0, 0.0, floor - own.over)


def _infinite(from_above: np.ndarray, own: Cdfs, other: Cdfs, limit: float) -> Floats:
    return np.where(from_above, 1 - limit * (1 - other.over), other.over / limit) - own.over


def choose_anchors(own: Cdfs, other: Cdfs, widths: Floats, limit: float, tie: float) -> Anchors:
    """Return the best anchors. A bin keeps y itself unless another gains over ``tie`` in all.

    Where the distributions break the assumptions, F is first lowered to the nearest that fits.
    """
    own = Cdfs(*(np.minimum(a, greatest_cdf(b, limit)) for a, b in zip(own, other, strict=True)))
    below = _best_so_far(own.at - other.at / limit)[:, :-1]
    last = own.at.shape[1] - 1
    above = last - _best_so_far((own.at - other.at * limit)[:, ::-1])[:, ::-1][:, 1:]
    from_below, from_above = (_finite(knot, own, other, limit) for knot in (below, above))
    finite = np.maximum(from_below, from_above)
    knot = np.where(finite * widths <= tie, -1, np.where(from_below >= from_above, below, above))

    upper_tail = other.over > limit / (limit + 1)
    gain = np.maximum(finite, 0) - _infinite(upper_tail, own, other, limit)
    order = np.argsort(-gain, axis=1, kind="stable")
    before = np.empty_like(gain)
    np.put_along_axis(before, order, np.cumsum(widths[order], axis=1) - widths[order], axis=1)
    useful = (gain > 1e-12) | ((knot < 0) & (gain * widths >= -tie))
    return Anchors(knot, upper_tail, np.where(useful, before, np.inf))


def least_gain(
    anchors: Anchors, own: Cdfs, other: Cdfs, widths: Floats, limit: float, most_widths: Floats
) -> Floats:
    """Return the bound for each distribution, with one line for each total width of finite anchors."""
    infinite = _infinite(anchors.from_above, own, other, limit)
    extra = _finite(anchors.knot, own, other, limit) - infinite
    used = (np.minimum(np.maximum(width - anchors.before, 0), widths) for width in most_widths)
    return infinite @ widths + np.array([np.einsum("ij,ij->i", each, extra) for each in used])


def worst_breach(own: Cdfs, other: Cdfs, limit: float, on_own: Cdfs, on_other: Cdfs) -> Floats:
    """Return a bound on the share who break monotone response: F less the greatest G, at one knot.

    The knot is the worst for ``own`` and ``other``, and the bound is evaluated on the other two.
    """
    breach = own.at - greatest_cdf(other.at, limit)
    worst = np.arange(len(breach)), breach.argmax(axis=1)
    lower_tail = other.at[worst] <= 1 / (limit + 1)
    ceiling = np.where(lower_tail, limit * on_other.at[worst], 1 - (1 - on_other.at[worst]) / limit)
    return np.where(breach[worst] > 1e-12, on_own.at[worst] - ceiling, 0.0)
