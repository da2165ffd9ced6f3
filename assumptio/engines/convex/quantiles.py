"""A difference of quantiles, from bounds on each potential outcome's distribution function.

The q-quantile is the least y with F(y) >= q. So it is no less than the least y at which F's upper
bound reaches q, and no more than the least at which its lower bound does. A difference of such bounds
is valid. Its two quantiles need not be extreme at once, so it is not known to be sharp.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import replace
from functools import partial

import numpy as np

from assumptio.engines.convex.declarations import declared
from assumptio.engines.convex.intersection import Derived
from assumptio.language.assumptions.base import Levels
from assumptio.language.assumptions.shape import MTR
from assumptio.language.estimands import Query
from assumptio.language.quantile_effect import QTE
from assumptio.language.relaxations.weighting import MSM
from assumptio.problem.engine import Solve
from assumptio.problem.problem import Problem
from assumptio.results.protocols import Benchmarks, Diagnostics
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Surface
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats

_ROUNDING = 1e-10


class QuantileSurface(Derived):
    """Ends by bisection over the outcome's values. ``inner`` is one distribution function's surface."""

    passes = (Benchmarks, Diagnostics)

    def __init__(self, problem: Problem, solve: Solve) -> None:
        assert isinstance(problem.estimand, QTE)
        self.problem = problem
        self.estimand = problem.estimand
        self.solve = solve
        self.parameters = problem.parameters
        table = problem.table()
        column = table[problem.outcome]
        declared_levels = [
            each.values for each in problem.assumed(Levels) if each.variable == column.name
        ]
        known = (
            (0, 1)
            if column.binary
            else column.scores
            if column.factor
            else next(iter(declared_levels), ())
        )
        lo, hi = problem.support
        # A bound on a distribution function can step at any value that the outcome might take.
        possible = np.union1d(column.numbers(), [*(known or ()), lo, hi])
        self.values = possible[np.isfinite(possible) & (possible >= lo) & (possible <= hi)]
        self.range = (self.values[0], self.values[-1]) if known else (lo, hi)
        self.exact = table.sampling.exact
        self._surfaces: Memo[Surface] = Memo(256)
        self._inherit(self._cdf(1, max(len(self.values) // 2 - 1, 0)))
        self.monotone_confidence = self.inner.monotone_confidence
        self.slow_confidence = self.slow_sets = True
        self.basis = replace(
            self.basis,
            estimator=f"{self.basis.estimator}, for each distribution function, inverted",
            label="",
            null=None,
        )
        treatment = table[problem.treatment]
        control, treated = map(treatment.code, self.estimand.contrast)
        rising = control < treated or not treatment.ordered
        self._signs = {
            (1 if rising != rule.decreasing else -1): position
            for rule, position in declared(problem).rules.items()
            if isinstance(rule, MTR)
        }

    def _cdf(self, arm: int, index: int) -> Surface:
        def compile_it() -> Surface:
            asked = Query(self.estimand.distribution(arm, float(self.values[index])))
            return self.solve(replace(self.problem, estimand=asked))

        return self._surfaces.get((arm, index), compile_it)

    def _quantile(self, point: Floats, arm: int, sign: int, tail: float | None) -> float:
        """Return the least (sign 1) or the greatest (sign -1) that one arm's quantile can be."""

        def reaches(index: int) -> bool:
            if self.values[index] >= self.range[1]:
                return True
            surface = self._cdf(arm, index)
            sets = (
                surface.sets(point[None])
                if tail is None
                else surface.confidence(point[None], 1 - tail, 1)
            )
            chance = float((sets.upper if sign > 0 else sets.lower)[0])
            # An empty set at one value says nothing, so it counts towards the wider answer.
            return sign > 0 if math.isnan(chance) else chance >= self.estimand.q - _ROUNDING

        index = bisect_left(range(len(self.values)), True, key=reaches)
        if sign > 0 and index == 0 and not self._stays_within_data(point):
            return self.range[0]
        return self.range[1] if index == len(self.values) else float(self.values[index])

    def _stays_within_data(self, point: Floats) -> bool:
        """Whether an outcome below all that were seen is ruled out, as any finite Lambda does."""
        limits = self.problem.relaxed(MSM)
        if not limits:
            return self.problem.adjustment.identifies
        layout = declared(self.problem)
        return math.isfinite(point[layout.odds]) and (
            layout.exempt is None or not point[layout.exempt]
        )

    def _sets(self, points: Floats, tail: float | None) -> Sets:
        ends = np.full((len(points), 2), np.nan)
        fits = ~np.isnan(self.inner.sets(points).lower)
        for row in np.flatnonzero(fits):
            quantile = partial(self._quantile, points[row], tail=tail)
            ends[row] = quantile(1, 1) - quantile(0, -1), quantile(1, -1) - quantile(0, 1)
            for sign, position in self._signs.items():
                if position is None or not points[row, position]:
                    ends[row] = sign * np.maximum(sign * ends[row], 0.0)
        return Sets(ends.min(axis=1), ends.max(axis=1)) if tail is None else Sets(*ends.T)

    def sets(self, points: Floats) -> Sets:
        return self._sets(points, None)

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        """Share each end's chance of error between its two quantiles (Bonferroni)."""
        return self._sets(points, None if self.exact else (1 - level) / sides / 2)

    def account(self, point: Floats) -> Account:
        sets = self.sets(point[None])
        if np.isnan(sets.lower[0]):
            return self.inner.account(point)
        if sets.lower[0] == sets.upper[0]:
            return Account("sharp", "The bounds on the two distributions leave one value.")
        return Account(
            "conservative",
            "Each quantile is bounded by itself, and both may not be extreme at once.",
        )
