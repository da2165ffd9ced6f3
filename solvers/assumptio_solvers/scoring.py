"""The scores of M-statistics and of signed rank statistics in matched sets."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from assumptio_solvers.arrays import Floats, Mask

Orders = tuple[int, int, int]


def average_ranks(values: Floats, noise: Floats | float = 0.0) -> Floats:
    """Rank from 1, averaging over ties. Neighbours within their ``noise`` of each other tie."""
    order = np.argsort(values)
    slack = np.broadcast_to(noise, values.shape)[order]
    breaks = np.flatnonzero(np.diff(values[order]) > slack[1:] + slack[:-1]) + 1
    edges = np.concatenate([[0], breaks, [len(values)]])
    ranks = np.empty(len(values))
    ranks[order] = np.repeat((edges[:-1] + edges[1:] + 1) / 2, np.diff(edges))
    return ranks


def limit_scores(shares: Floats, orders: Orders) -> Floats:
    """Return m P(m_lower - 1 <= Binomial(m - 1, share) <= m_upper - 1) (Rosenbaum 2011)."""
    m, lower, upper = orders
    reached = special.bdtrc(lower - 2, m - 1, shares)
    return m * np.maximum(reached - special.bdtrc(upper - 1, m - 1, shares), 0)


def finite_scores(ranks: Floats, orders: Orders) -> Floats:
    """Return the share of subsets of m in which a pair takes a place from m_lower to m_upper.

    Tied pairs share the mean score of the positions that they fill.
    """
    m, lower, upper = orders
    n = len(ranks)

    def log_choose(total: Floats | int, chosen: int) -> Floats:
        rest = np.maximum(total - chosen + 1, 0)  # log Γ(0) is infinite: no way to choose
        return special.gammaln(total + 1) - special.gammaln(chosen + 1) - special.gammaln(rest)

    below = np.arange(float(n))
    scores = np.zeros(n)
    for place in range(lower, upper + 1):
        ways = log_choose(below, place - 1) + log_choose(n - 1 - below, m - place)
        scores += np.exp(ways - log_choose(n, m))
    _, tie, counts = np.unique(ranks, return_inverse=True, return_counts=True)
    return (np.add.reduceat(scores, counts.cumsum() - counts) / counts)[tie]


def psi(differences: Floats, scale: float, inner: float, trim: float) -> Floats:
    """Return Huber's ψ with inner trimming. A scale of 0 gives its limit."""
    beyond = np.abs(differences) - inner * scale
    if np.isinf(trim):
        return np.sign(differences) * np.maximum(beyond, 0)
    if (width := (trim - inner) * scale) == 0:
        return np.sign(differences) * (beyond > 0)
    return np.sign(differences) * np.clip(beyond, 0, width) / width


class Differences:
    """Every difference within sets.

    ``blocks`` hold outcomes. An effect comes off the first ``counts`` columns, by default one.
    """

    def __init__(self, blocks: Sequence[Floats], counts: Sequence[int] = ()) -> None:
        self.shapes = [block.shape for block in blocks]
        values = []
        firsts = []
        seconds = []
        moves = []
        noise = []
        start = 0
        for block, count in zip(blocks, counts or [1] * len(blocks), strict=True):
            first, second = np.triu_indices(block.shape[1], 1)
            rows = start + block.shape[1] * np.arange(len(block))[:, None]
            values.append(block[:, first] - block[:, second])
            noise.append(np.abs(block[:, first]) + np.abs(block[:, second]))
            firsts.append(rows + first)
            seconds.append(rows + second)
            moves.append(np.tile((first < count) & (second >= count), len(block)))
            start += block.size
        self.units = start
        self.values: Floats = np.concatenate(values, axis=None)
        self.first, self.second = (np.concatenate(ends, axis=None) for ends in (firsts, seconds))
        self.moves: Mask = np.concatenate(moves)
        self.noise: Floats = 2 * np.finfo(float).eps * np.concatenate(noise, axis=None)

    def less(self, effect: float) -> Floats:
        """Return the differences without an effect. One that is only rounding is zero."""
        shifted = self.values - effect * self.moves
        shifted[np.abs(shifted) <= self.noise] = 0.0
        return shifted

    def summed(self, terms: Floats) -> list[Floats]:
        """Return each unit's sum of an odd function of its differences, in blocks."""
        sums = np.bincount(self.first, terms, self.units).astype(float, copy=False)
        sums -= np.bincount(self.second, terms, self.units)
        ends = np.cumsum([rows * size for rows, size in self.shapes])
        return [p.reshape(s) for p, s in zip(np.split(sums, ends[:-1]), self.shapes, strict=True)]


def pooled_scale(differences: Floats, quantile: float) -> float:
    """Return a quantile of the absolute differences, each counted once in either order."""
    position = quantile * (2 * len(differences) - 1)
    low = int(position) // 2
    high = int(np.ceil(position)) // 2
    sizes = np.partition(np.abs(differences), high)
    below = sizes[:high].max() if low < high else sizes[high]
    return float(below + (position % 1) * (sizes[high] - below))
