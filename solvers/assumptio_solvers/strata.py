"""Worst-case tails of a sum of scores over strata with any number of units in each arm.

A stratum has N units, of which n are singled out. The worst hidden bias multiplies by Γ the odds of
the m highest scores, for some m. The number A of singled-out units among those is then extended
hypergeometric: P(A = a) is proportional to C(m, a) C(N - m, n - a) Γ^a. Given A, the stratum's sum
is that of two samples without replacement, so its mean and variance follow from those of A.

The separable bound takes the m with the largest mean. With few large strata that can be too kind, so
the deviate here takes the m with the largest mean + z variance / (2 sqrt V), where V is the separable
total variance and z the normal 95% point. For 0/1 scores the worst m is known, and the tail is exact.

Sources: Rosenbaum (2018), Annals of Applied Statistics 12, 2312-2334; Rosenbaum (2002),
Observational Studies, section 4.4.1.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
from scipy import special

from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.separable import HUGE_GAMMA, Scores

_Z = float(special.ndtri(0.95))
_BLOCK = 100_000  # probabilities held at once


def _odds_of_falling(
    size: int, count: int, m: Integers, shortfall: Integers, gamma: float
) -> Floats:
    """Return the chance that A falls one further short of the most that it can be, over this one's."""
    a = np.minimum(m, count) - shortfall * 1.0
    ways = np.maximum(a, 0) * np.maximum(size - m - count + a, 0)
    return ways / ((m - a + 1) * (count - a + 1) * min(gamma, HUGE_GAMMA))


def _shortfall_chances(
    size: int, count: int, high: Integers, gamma: float, shortfalls: Integers
) -> Floats:
    """Return, for each m, the chances of a run of shortfalls, given that one of them occurs."""
    with np.errstate(divide="ignore"):
        steps = np.log(_odds_of_falling(size, count, high[:, None], shortfalls[..., :-1], gamma))
    logs = np.hstack([np.zeros((len(high), 1)), steps.cumsum(axis=1)])
    chances = np.exp(logs - logs.max(axis=1, keepdims=True))
    return chances / chances.sum(axis=1, keepdims=True)


def _likeliest_shortfalls(size: int, count: int, high: Integers, gamma: float) -> Integers:
    """Return the mode for each m, one binary digit at a time."""
    modes = np.zeros(len(high), dtype=np.int64)
    for step in 2 ** np.arange(count.bit_length())[::-1]:
        modes += step * (_odds_of_falling(size, count, high, modes + step - 1, gamma) > 1)
    return modes


@lru_cache(maxsize=512)
def _shortfall_moments(size: int, count: int, gamma: float) -> tuple[Floats, Floats]:
    """Return the mean and the variance of the shortfall, for m from 1 to N - 1."""
    width = min(count, int(9 * np.sqrt(count)) + 20)  # nine standard deviations on either side
    means = []
    variances = []
    for high in np.array_split(np.arange(1, size), 1 + size * width // _BLOCK):
        shortfalls = np.arange(width + 1)[None]
        if width < count:
            modes = _likeliest_shortfalls(size, count, high, gamma)
            shortfalls = shortfalls + np.maximum(modes - width // 2, 0)[:, None]
        chances = _shortfall_chances(size, count, high, gamma, shortfalls)
        means.append((chances * shortfalls).sum(axis=1))
        variances.append((chances * (shortfalls - means[-1][:, None]) ** 2).sum(axis=1))
    return np.concatenate(means), np.concatenate(variances)


class _Block:
    """Strata of one shape, with the two groups' means and variances at each m."""

    def __init__(self, scores: Floats, count: int) -> None:
        self.count = count
        self.size = scores.shape[1]
        falling = -np.sort(-scores, axis=1)
        # Scores are measured from the lowest one of the best possible sample, so that none cancel.
        pivot = falling[:, count - 1 : count]
        falling = falling - pivot
        self.high = high = np.arange(1, self.size)
        self.low = self.size - high
        self.own = (scores[:, :count] - pivot).sum(axis=1)
        self.spread = np.ptp(scores, axis=1)

        def summary(ordered: Floats) -> tuple[Floats, Floats]:
            means = ordered.cumsum(axis=1)[:, :-1] / high
            squares = (ordered**2).cumsum(axis=1)[:, :-1] - high * means**2
            return means, np.maximum(squares, 0) / np.maximum(high - 1, 1)

        self.high_mean, self.high_variance = summary(falling)
        self.low_mean, self.low_variance = (part[:, ::-1] for part in summary(falling[:, ::-1]))

    def candidates(self, gamma: float) -> tuple[Floats, Floats]:
        """Return each stratum's sum less its mean, and its variance, at each m."""
        shortfall, scatter = _shortfall_moments(self.size, self.count, gamma)
        most = np.minimum(self.high, self.count)
        gap = self.high_mean - self.low_mean
        at_most = most * self.high_mean + (self.count - most) * self.low_mean
        lead = self.own[:, None] - at_most
        lead = np.where(np.abs(lead) < 1e-13 * self.count * self.spread[:, None], 0.0, lead)

        def sampling(drawn: Floats, left: Floats, total: Integers) -> Floats:
            return np.maximum(drawn * left - scatter, 0) / total

        of_high = sampling(most - shortfall, self.high - most + shortfall, self.high)
        of_low = sampling(
            self.count - most + shortfall, self.low - self.count + most - shortfall, self.low
        )
        variance = scatter * gap**2 + of_high * self.high_variance + of_low * self.low_variance
        return lead + shortfall * gap, variance


class StrataScores(Scores):
    """Blocks of strata of one shape; in each, the first ``counts`` columns were singled out."""

    def __init__(self, blocks: Sequence[Floats], counts: Sequence[int], inflation: float) -> None:
        super().__init__(blocks, inflation)
        self.counts = counts

    def reversed(self) -> "StrataScores":
        return type(self)([-block for block in self.blocks], self.counts, self.inflation)

    @cached_property
    def _shapes(self) -> list[_Block]:
        return [_Block(*pair) for pair in zip(self.blocks, self.counts, strict=True)]

    def _candidates(self, gamma: float) -> list[tuple[Floats, Floats]]:
        return [shape.candidates(float(gamma)) for shape in self._shapes]

    def _separable(self, candidates: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
        excesses = []
        variances = []
        for excess, variance in candidates:
            least = excess.min(axis=1, keepdims=True)
            tied = excess <= least + 1e-12 * np.abs(least)
            excesses.append(least[:, 0])
            variances.append(np.where(tied, variance, 0).max(axis=1))
        return np.concatenate(excesses), self.inflation * np.concatenate(variances)

    def moments(self, gamma: float) -> tuple[Floats, Floats]:
        return self._separable(self._candidates(gamma))

    def deviate(self, gamma: float) -> float:
        candidates = self._candidates(gamma)
        separable, total = (float(each.sum()) for each in self._separable(candidates))
        if total <= 0:
            return -np.inf
        price = _Z * self.inflation / (2 * np.sqrt(total))
        sums = np.zeros(2)
        for excess, variance in candidates:
            chosen = np.arange(len(excess)), (excess - price * variance).argmin(axis=1)
            sums += excess[chosen].sum(), self.inflation * variance[chosen].sum()
        return float(min(separable / np.sqrt(total), sums[0] / np.sqrt(sums[1])))


class CountScores(StrataScores):
    """Scores that take two values in each stratum, equally far apart in all: Mantel and Haenszel's."""

    exact = True

    @cached_property
    def _tables(self) -> tuple[list[tuple[int, int, Integers]], int]:
        """Each block's shape and numbers of high scores; and the total shortfall that was seen."""
        tables = []
        seen = 0
        for block, count in zip(self.blocks, self.counts, strict=True):
            high = block > block.mean(axis=1, keepdims=True)
            high = high[np.ptp(block, axis=1) > 0]
            tables.append((block.shape[1], count, high.sum(axis=1)))
            seen += int(np.minimum(high.sum(axis=1), count).sum() - high[:, :count].sum())
        return tables, seen

    def p_value(self, gamma: float) -> float:
        tables, seen = self._tables
        chances = np.ones(1)
        for size, count, high in tables:
            for stratum in _shortfall_chances(size, count, high, gamma, np.arange(count + 1)):
                chances = np.convolve(chances, stratum)[: seen + 1]
        return min(1.0, float(chances.sum()))

    def evidence(self, gamma: float) -> float:
        return float(np.clip(-special.ndtri(self.p_value(gamma)), -40, 40))
