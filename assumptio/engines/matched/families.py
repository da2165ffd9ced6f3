"""Closed testing: of overlapping groups by the largest deviate, of disjoint ones by a product."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from assumptio.engines.matched.sets import MatchedSets
from assumptio.language.matched import Statistic
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.max_normal import MaxNormal
from assumptio_solvers.products import closed_product, truncated_product
from assumptio_solvers.separable import Scores, critical_gamma

_ROUNDS = 8
_ALL_INTERSECTIONS = 4  # a table lists every intersection of up to this many groups


class Alternative(NamedTuple):
    """An effect beyond ``value`` in any of ``directions``; one-sided p-values count ``sides`` times."""

    value: float
    directions: tuple[int, ...]
    sides: int

    def scores(self, sets: MatchedSets, statistic: Statistic) -> list[Scores]:
        upward = sets.test(statistic).scores(self.value)
        return [upward if direction > 0 else upward.reversed() for direction in self.directions]

    def frame(self, deviates: Floats, p_values: Floats, adjusted: Floats) -> pd.DataFrame:
        """Tabulate each group in its stronger direction. ``deviates`` has a row for each."""
        best = deviates.max(axis=0)
        ways = np.array(self.directions)[deviates.argmax(axis=0)]
        return pd.DataFrame(
            {
                "deviate": np.where(np.isinf(best), np.nan, best),
                "p_value": p_values,
                "adjusted_p": adjusted,
                "direction": np.where(ways > 0, "above", "below"),
            }
        )

    def doubled(self, p_values: Any) -> Floats:
        return np.minimum(1.0, self.sides * np.min(p_values, axis=0))


def _describe(differences: Mapping[str, Floats]) -> pd.DataFrame:
    rows = [(name, len(d), d.mean() if len(d) else np.nan) for name, d in differences.items()]
    return pd.DataFrame(rows, columns=["group", "sets", "mean_difference"])


def _gap(p_value: float, alpha: float) -> float:
    """Return a margin that is positive where a test rejects, and nearly linear in a deviate."""
    return float(special.ndtri(alpha) - np.clip(special.ndtri(p_value), -40, 40))


class LargestDeviate:
    """Submax. Every comparison shares one set of scores, which makes stepping down exact."""

    def __init__(
        self,
        sets: MatchedSets,
        statistic: Statistic,
        members: Mapping[str, Mask],
        against: Alternative,
    ) -> None:
        self.against = against
        self.scores = against.scores(sets, statistic)
        differences = sets.differences
        self.groups = _describe({name: differences[rows] for name, rows in members.items()})
        comparisons = np.array(list(members.values()), dtype=float)
        self.live = np.flatnonzero(comparisons @ self.scores[0].moments(1.0)[1] > 0)
        self.comparisons = comparisons[self.live]
        self.paired = sets.paired
        # The scores carry the whole sample's allowance for an adjustment; each group has its own.
        inflations = sets.inflations(statistic, list(self.comparisons > 0))
        self.inflations = inflations / self.scores[0].inflation

    def _deviates(self, scores: Scores, gamma: float) -> Floats:
        excess, variance = scores.moments(gamma)
        return self.comparisons @ excess / np.sqrt(self.inflations * (self.comparisons @ variance))

    def _correlation(self, scores: Scores, gamma: float) -> Floats:
        covariance = (self.comparisons * scores.moments(gamma)[1]) @ self.comparisons.T
        spread = np.sqrt(np.diag(covariance))
        return covariance / np.outer(spread, spread)

    @cached_property
    def _unbiased(self) -> MaxNormal:
        return MaxNormal(self._correlation(self.scores[0], 1.0))

    def _law(self, scores: Scores, gamma: float) -> MaxNormal:
        """Return the deviates' joint distribution, which for pairs is the same at every Γ."""
        if self.paired or gamma == 1:
            return self._unbiased
        return MaxNormal(self._correlation(scores, gamma), like=self._unbiased)

    def at(self, gamma: float) -> pd.DataFrame:
        deviates = np.full((len(self.scores), len(self.groups)), -np.inf)
        adjusted = np.ones_like(deviates)
        for side, scores in enumerate(self.scores if len(self.live) else ()):
            deviates[side, self.live] = standardised = self._deviates(scores, gamma)
            adjusted[side, self.live] = self._law(scores, gamma).step_down(standardised)
        doubled = self.against.doubled
        return self.against.frame(deviates, doubled(special.ndtr(-deviates)), doubled(adjusted))

    def global_p(self, gamma: float) -> float:
        return float(self.at(gamma)["adjusted_p"].min())

    def _reaching(self, scores: Scores, left: Integers, critical: float) -> float:
        return critical_gamma(lambda g: self._deviates(scores, g)[left].max() - critical, 1e-9)

    def _last_rejection(self, scores: Scores, left: Integers, alpha: float, gamma: float) -> float:
        """Return the Γ up to which the largest of the deviates ``left`` rejects, from a guess.

        The critical value hardly moves with Γ, so the two are found in turn.
        """
        for _ in range(1 if self.paired else _ROUNDS):
            guess = gamma
            gamma = self._reaching(scores, left, self._law(scores, guess).critical(left, alpha))
            if math.isclose(gamma, guess, rel_tol=1e-5):
                break
        return gamma

    def critical_gammas(self, alpha: float) -> Floats:
        """Lower Γ from infinity, and take the hypotheses out in the order in which they fall."""
        gammas = np.ones(len(self.groups))
        for scores in self.scores:
            left = np.arange(len(self.live))
            ceiling = np.inf
            gamma = 1.0
            while len(left) and ceiling > 1:
                gamma = self._last_rejection(scores, left, alpha / self.against.sides, gamma)
                fallen = left[self._deviates(scores, gamma)[left].argmax()]
                ceiling = min(ceiling, gamma)
                left = left[left != fallen]
                gammas[self.live[fallen]] = max(gammas[self.live[fallen]], ceiling)
        return gammas

    def summary(self, gamma: float, alpha: float) -> dict[str, Any]:
        tests = self.at(gamma)
        critical = np.nan
        if count := len(self.live):
            scores = max(self.scores, key=lambda side: self._deviates(side, gamma).max())
            critical = self._law(scores, gamma).critical(
                np.arange(count), alpha / self.against.sides
            )
        deviates = dict(zip(self.groups["group"], tests["deviate"], strict=True))
        overall = {"maximum": tests["deviate"].max(), "critical": critical}
        return deviates | overall | {"global_p": tests["adjusted_p"].min()}


class Product:
    """HSR. Each group has its own scale and ranks, so the groups' p-values are independent."""

    def __init__(
        self,
        groups: Mapping[str, MatchedSets],
        statistic: Statistic,
        truncation: float,
        against: Alternative,
    ) -> None:
        self.against = against
        self.truncation = truncation
        self.groups = _describe({name: sets.differences for name, sets in groups.items()})
        each = [against.scores(sets, statistic) for sets in groups.values()]
        self.scores: Sequence[Sequence[Scores]] = list(zip(*each, strict=True))

    def _p_values(self, gamma: float) -> Floats:
        return self.against.doubled([[s.p_value(gamma) for s in side] for side in self.scores])

    def at(self, gamma: float) -> pd.DataFrame:
        p_values = self._p_values(gamma)
        adjusted = [closed_product(p_values, g, self.truncation) for g in range(len(p_values))]
        deviates = np.array([[scores.deviate(gamma) for scores in side] for side in self.scores])
        return self.against.frame(deviates, p_values, np.array(adjusted))

    def global_p(self, gamma: float) -> float:
        return truncated_product(self._p_values(gamma), self.truncation)

    def _critical_gamma(self, group: int, alpha: float) -> float:
        return critical_gamma(
            lambda gamma: _gap(
                closed_product(self._p_values(gamma), group, self.truncation), alpha
            ),
            1e-10,
        )

    def critical_gammas(self, alpha: float) -> Floats:
        return np.array([self._critical_gamma(group, alpha) for group in range(len(self.groups))])

    def summary(self, gamma: float, alpha: float) -> dict[str, Any]:
        p_values = self._p_values(gamma)
        n = len(self.groups)
        sizes = range(n, 1, -1) if n <= _ALL_INTERSECTIONS else [n]
        joint = {
            " & ".join(str(g + 1) for g in chosen): truncated_product(
                p_values[[*chosen]], self.truncation
            )
            for size in sizes
            for chosen in combinations(range(n), size)
        }
        return joint | {str(g + 1): p for g, p in enumerate(p_values)}
