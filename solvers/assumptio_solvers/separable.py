"""Worst-case tails of a sum of scores over matched sets, when odds within a set differ by Γ.

The separable bound (Gastwirth, Krieger and Rosenbaum 2000) gives each set the assignment
probabilities with the largest expectation and, among those, the largest variance.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy import optimize, special

from assumptio_solvers.arrays import Floats

# Stands in for an infinite Γ: every quantity has reached its limit, and none has underflowed.
HUGE_GAMMA = 1e60


class Scores:
    """Blocks of sets of one size, a row for each set; column 0 is the unit that was singled out.

    ``inflation`` multiplies the variance of their sum.
    """

    exact = False

    def __init__(self, blocks: Sequence[Floats], inflation: float = 1.0) -> None:
        self.blocks = blocks
        self.inflation = inflation

    def reversed(self) -> "Scores":
        """Return the scores for the opposite alternative."""
        return type(self)([-block for block in self.blocks], self.inflation)

    @cached_property
    def _sums(self) -> list[tuple[Floats, ...]]:
        """Sums below and above each cut. Scores count down from a set's top, so none cancel."""
        sums: list[tuple[Floats, ...]] = []
        for block in self.blocks:
            ordered = np.ascontiguousarray(np.sort(block, axis=1).T)
            treated_score = block[:, 0] - ordered[-1]
            ordered = ordered - ordered[-1]
            powers = np.array([ordered, ordered**2])
            below = powers.cumsum(axis=1)[:, :-1]
            above = powers[:, ::-1].cumsum(axis=1)[:, -2::-1]
            sums.append((below[0], above[0], below[1], above[1], treated_score))
        return sums

    def moments(self, gamma: float) -> tuple[Floats, Floats]:
        """Return each set's score less its worst-case expectation, and its variance."""
        odds = 1 / min(gamma, HUGE_GAMMA)
        excess = []
        variance = []
        for below, above, squares_below, squares_above, treated_score in self._sums:
            cuts = np.arange(1, len(below) + 1)[:, None]
            total = odds * cuts + cuts[::-1]
            means = (odds * below + above) / total
            spreads = (odds * squares_below + squares_above) / total - means**2
            largest = means.max(axis=0)
            excess.append(treated_score - largest)
            variance.append(np.where(means >= largest * (1 + 1e-12), spreads, 0).max(axis=0))
        return np.concatenate(excess), self.inflation * np.concatenate(variance)

    def lead(self, gamma: float) -> float:
        """Return the statistic less its worst-case expectation, as a share of all sets' gaps."""
        excess, _ = self.moments(gamma)
        gaps = np.abs(excess).sum()
        return float(excess.sum() / gaps) if gaps > 0 else 0.0

    def deviate(self, gamma: float) -> float:
        """Return the standardised statistic; minus infinity if every set is tied."""
        excess, variance = (float(each.sum()) for each in self.moments(gamma))
        return excess / variance**0.5 if variance > 0 else -np.inf

    def p_value(self, gamma: float) -> float:
        return float(special.ndtr(-self.deviate(gamma)))

    def evidence(self, gamma: float) -> float:
        """Return the p-value as a finite normal deviate, on which roots are found quickly."""
        return max(self.deviate(gamma), -1e6)


class _ExactScores(Scores):
    """Pairs whose worst-case tail is computed exactly."""

    exact = True

    @cached_property
    def _signed(self) -> Floats:
        (block,) = self.blocks
        return block[:, 0] - block[:, 1]

    def _tail(self, gamma: float) -> float:
        raise NotImplementedError

    def p_value(self, gamma: float) -> float:
        tail = self._tail(gamma)
        if self.inflation == 1:
            return tail
        return float(special.ndtr(special.ndtri(tail) / np.sqrt(self.inflation)))

    def evidence(self, gamma: float) -> float:
        return float(np.clip(-special.ndtri(self.p_value(gamma)), -40, 40))


class SignScores(_ExactScores):
    """Pairs that score 1 unless tied, so that the tail is binomial."""

    def _tail(self, gamma: float) -> float:
        positive = (self._signed > 0).sum()
        negative = (self._signed < 0).sum()
        return (
            float(special.bdtr(negative, positive + negative, 1 / (1 + gamma))) if positive else 1.0
        )


class RankScores(_ExactScores):
    """Pairs that score whole or half numbers; the tail comes from a recursion that only adds."""

    def _tail(self, gamma: float) -> float:
        if not (self._signed > 0).any():
            return 1.0
        doubled = np.rint(2 * self._signed[self._signed != 0]).astype(np.int64)
        doubled //= np.gcd.reduce(doubled)
        against = 1 / (1 + gamma)
        chances = np.zeros(1 - doubled[doubled < 0].sum())  # of each sum over negative pairs
        chances[0] = 1.0
        reach = 1
        for weight in np.sort(np.abs(doubled)):
            moved = against * chances[: max(0, min(reach, len(chances) - weight))]
            chances[:reach] *= 1 - against
            chances[weight : weight + len(moved)] += moved
            reach += weight
        return min(1.0, float(chances.sum()))


def critical_gamma(margin: Callable[[float], float], tolerance: float = 1e-13) -> float:
    """Return the Γ at which a falling margin reaches 0: 1 if at once, infinity if never."""
    if margin(1.0) <= 0:
        return 1.0
    near = 0.0
    far = 1.0
    while margin(float(np.exp(far))) > 0:
        if np.exp(far) > HUGE_GAMMA:
            return np.inf
        near = far
        far = 2 * far
    root = optimize.brentq(
        lambda x: margin(float(np.exp(x))), near, far, xtol=tolerance, maxiter=500
    )
    return float(np.exp(root))
