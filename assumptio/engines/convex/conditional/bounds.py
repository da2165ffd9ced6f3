"""From scores to an end of the set, its confidence limit, and a test of the assumptions.

Everything here is a lower bound on ``sign`` times the effect. Points come in batches that differ only
in their shares, since each share enters as one subtraction after the scores are averaged.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from assumptio.engines.convex.conditional.cross_fitting import CyclicFolds
from assumptio.engines.convex.conditional.program_scores import ProgramScores
from assumptio.engines.convex.inference import SPENT_ON_FIT, last_cleared
from assumptio.inference.estimate import Estimate, JointMoments
from assumptio.results.normal import quantile
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.linear_programs import LinearProgram, Solver

ESTIMATE = 0.5  # the tail at which a limit is the estimate itself
TEST_TAIL = 0.025 * SPENT_ON_FIT  # the test that empties an estimate is that of a 95% interval
_MISFIT_MULTIPLIERS = np.array([0.25, 1.0, 4.0])
_MOST_MULTIPLIER = 1e6


class RowScores(Protocol):
    """Rows' scores, in one line for each row of ``multipliers``, whose columns are the budgets."""

    ratio: bool
    #: The magnitude of the target, against which rounding is judged.
    size: float
    #: Whether the finite multipliers of its one rule are also tried when no unit may break that rule.
    penalised: bool

    def multipliers(self, ratio: float) -> Floats:
        """Return the finite multipliers worth trying for each budget."""

    def bound(self, point: Floats, sign: int, ratio: float, multipliers: Floats) -> Floats:
        """Return the scores of the least sign * (target - ratio * divisor)."""

    def misfit(self, point: Floats, multipliers: Floats) -> Floats:
        """Return the scores of a quantity that is positive only if the assumptions are false."""


class _Candidates(NamedTuple):
    """Mean scores at some ``multipliers``, and last the share of the rows that the estimand is about."""

    multipliers: Floats
    moments: JointMoments


class Deal(NamedTuple):
    """The scores under one deal of the rows into folds, and the rows that the estimand is ``among``."""

    scores: RowScores
    folds: CyclicFolds
    among: Floats


class ScoredBounds:
    """Ends from mean scores, with the best of a fixed grid of multipliers.

    Every multiplier gives a valid bound, and the grid does not depend on the shares. So the bounds
    only fall as a share grows. Several deals are averaged, which steadies the ends where duals nearly
    tie. The variance of that average is at most the average of their variances, which is used.
    """

    def __init__(self, deals: Sequence[Deal]) -> None:
        self.deals = deals
        self.scores, folds, self.among = deals[0]
        self.design = folds.design
        self.budgets = folds.study.budgets
        self.dof = self.design.dof(
            1 / folds.propensities[np.arange(len(folds.arm)), folds.assigned]
        )
        self._candidates: Memo[_Candidates | None] = Memo(16_384)
        self._verdicts: Memo[bool] = Memo(16_384)

    def _without_shares(self, point: Floats) -> Floats:
        point = point.copy()
        point[self.budgets] = 0.0
        return point

    def _averaged(
        self, lines_of: Callable[[RowScores, Floats], Floats], grid: Floats, hard: Mask
    ) -> _Candidates | None:
        multipliers = np.array(list(product(*([math.inf] if each else grid for each in hard))))
        lines = [lines_of(deal.scores, multipliers) for deal in self.deals]
        finite = np.all([np.isfinite(each).all(axis=1) for each in lines], axis=0)
        if not finite.any():
            return None
        moments = [
            Estimate.mean(deal.folds.design, np.vstack([each[finite], deal.among])).moments
            for deal, each in zip(self.deals, lines, strict=True)
        ]
        values = np.mean([each.values for each in moments], axis=0)
        # With two ways of clustering, each deal has its own candidates for the covariance.
        choices = product(*(each.covariances for each in moments))
        covariances = np.array([np.mean(choice, axis=0) for choice in choices])
        averaged = replace(moments[0], values=values, covariances=covariances)
        return _Candidates(np.where(hard, 0.0, multipliers[finite]), averaged)

    def _limits(self, candidates: _Candidates | None, shares: Floats, tail: float) -> Floats:
        """Return the greatest limit among the candidates, for each row of shares."""
        if candidates is None:
            return np.full(len(shares), -math.inf)
        *means, size = candidates.moments.values
        values = (np.array(means) - shares @ candidates.multipliers.T) / size
        if tail != ESTIMATE:
            selectors = np.tile(np.eye(len(means)), (len(shares), 1))
            gradients = np.column_stack([selectors, -values.ravel()]) / size
            errors = candidates.moments.uncertainty(gradients).se.reshape(values.shape)
            values = values - quantile(1 - tail, 1, self.dof) * errors
        return values.max(axis=1)

    def linear(self, points: Floats, sign: int, tail: float, ratio: float = 0.0) -> Floats:
        """Return the limit of sign * (target - ratio * divisor).

        A share of 0 stays a row of the program. So that sets nest, a larger share gets no higher a
        limit than that does, unless the data reject it.
        """
        if self.scores.penalised:
            shares = points[:, self.budgets].sum(axis=1, keepdims=True)
            candidates = self._of_bound(
                self._without_shares(points[0]), sign, ratio, np.zeros(1, bool)
            )
            return self._limits(candidates, shares, tail)
        limits = np.full(len(points), math.inf)
        for choice in product((False, True), repeat=len(self.budgets)):
            hard = np.array(choice, dtype=bool)
            moved = points.copy()
            moved[:, np.compress(hard, self.budgets).astype(int)] = 0.0
            shares = moved[:, self.budgets]
            applies = np.asarray((shares[:, ~hard] > 0).all(axis=1))
            if (tightened := applies & (moved != points).any(axis=1)).any():
                applies[tightened] = ~self.rejects(moved[tightened], TEST_TAIL)
            if applies.any():
                candidates = self._of_bound(self._without_shares(points[0]), sign, ratio, hard)
                limits[applies] = np.minimum(
                    limits[applies], self._limits(candidates, shares[applies], tail)
                )
        return limits

    def _of_bound(self, point: Floats, sign: int, ratio: float, hard: Mask) -> _Candidates | None:
        def average() -> _Candidates | None:
            grid = np.empty(0) if hard.all() else self.scores.multipliers(ratio)
            return self._averaged(
                lambda scores, each: scores.bound(point, sign, ratio, each), grid, hard
            )

        return self._candidates.get((point.tobytes(), sign, ratio, hard.tobytes()), average)

    def limit(self, points: Floats, sign: int, tail: float, floors: Floats) -> Floats:
        """Return the limit of sign * effect, which is known to be at least ``floors``."""
        if not self.scores.ratio:
            return self.linear(points, sign, tail)
        return np.array(
            [self._ratio(p, sign, tail, floor) for p, floor in zip(points, floors, strict=True)]
        )

    def _ratio(self, point: Floats, sign: int, tail: float, floor: float) -> float:
        """Return the greatest r that the limit of sign * target - r * divisor clears (Fieller 1954)."""
        size = self.scores.size

        def margin(r: float, tail: float) -> float:
            return float(self.linear(point[None], sign, tail, sign * r)[0]) + 1e-13 * size

        if math.isfinite(floor) and not margin(floor, tail) >= 0:
            return floor
        precision = 1e-13 if self.design.sampling.exact else 1e-6
        start = max(floor, 0.0)
        estimate = last_cleared(partial(margin, tail=ESTIMATE), start, floor, 5 * size, precision)
        if tail == ESTIMATE:
            return estimate
        return last_cleared(partial(margin, tail=tail), estimate, floor, size, 1e-3)

    def rejects(self, points: Floats, tail: float) -> Mask:
        """Return where the distance from the data to the assumptions is surely positive."""
        point = self._without_shares(points[0])
        shares = points[:, self.budgets]

        def positive(hard: Mask, shares: Floats) -> Mask:
            average = partial(
                self._averaged,
                lambda scores, each: scores.misfit(point, each),
                _MISFIT_MULTIPLIERS,
                hard,
            )
            candidates = self._candidates.get((point.tobytes(), hard.tobytes()), average)
            return self._limits(candidates, shares, tail) > 1e-11

        # What fits with no one breaking a rule also fits when some may.
        strict = np.ones(len(self.budgets), bool)
        if self.design.obstacle or not self._verdicts.get(
            (point.tobytes(), tail), lambda: positive(strict, 0 * shares[:1])[0]
        ):
            return np.zeros(len(points), bool)
        return np.array([positive(each == 0, each[None])[0] for each in shares])


class ExactBounds(ScoredBounds):
    """The ends in an exact population, whose best multipliers come by cutting planes (Kelley 1960)."""

    scores: ProgramScores

    def __init__(self, deals: Sequence[Deal]) -> None:
        super().__init__(deals)
        self._maxima: Memo[float] = Memo()

    def linear(self, points: Floats, sign: int, tail: float, ratio: float = 0.0) -> Floats:
        size = self.design.sampling.mean(self.among)
        maxima = [
            self._maxima.get(
                (point.tobytes(), sign, ratio), partial(self._greatest, point, sign, ratio)
            )
            for point in points
        ]
        return np.array(maxima) / size

    def rejects(self, points: Floats, tail: float) -> Mask:
        return np.isposinf(self.linear(points, 1, tail))

    def _greatest(self, point: Floats, sign: int, ratio: float) -> float:
        """Return the maximum over the multipliers; infinity if nothing fits."""
        shares = point[self.budgets]
        free = shares > 0
        multipliers = np.where(free, 0.0, math.inf)
        scale = self.scores.size + abs(ratio)
        cuts = []
        best = -math.inf
        cap = 16.0
        for _ in range(500):
            values, breaking = self.scores.exact_bound(
                self._without_shares(point), sign, ratio, multipliers
            )
            if np.isnan(values).any():
                return math.inf
            value = float(self.design.sampling.mean(values) - multipliers[free] @ shares[free])
            if not free.any() or math.isinf(value):
                return value
            slope = (self.design.sampling.mean(breaking) - shares)[free]
            best = max(best, value)
            cuts.append(
                np.concatenate([slope, [-1.0, (value - slope @ multipliers[free]) / scale]])
            )
            ceiling, where = _highest(np.array(cuts), cap)
            if ceiling * scale - best <= 1e-11 * max(scale, abs(best)):
                further, where = _highest(np.array(cuts), 16 * cap)
                if further - ceiling <= 1e-10 * cap:
                    return best
                cap *= 16
                if cap > _MOST_MULTIPLIER:  # the shares are too small for the data
                    return math.inf
            multipliers[free] = where * scale
        return best


def _highest(cuts: Floats, cap: float) -> tuple[float, Floats]:
    """Return the highest point under some planes, each a line over [multipliers, height, 1]."""
    count = cuts.shape[1] - 2
    caps = np.hstack([-np.eye(count, count + 1), np.full((count, 1), cap)])
    lines = np.vstack([cuts, caps])
    cost = -np.eye(count + 2)[count]
    free = np.arange(count + 1) == count
    linear = LinearProgram(
        sparse.csc_array(lines[:, :-1]), lines[:, -1], np.zeros(len(lines), bool), free, cost
    )
    solver = Solver(linear, cost)
    return -solver.solve(), solver.primal()[:count]
