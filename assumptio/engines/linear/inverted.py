"""Inference for an instrumented effect by testing each value, which weak instruments leave valid."""

from abc import abstractmethod

import numpy as np
from scipy import special

from assumptio.engines.linear.tipping import Line, first_failure
from assumptio.language.claims import Claim
from assumptio.results.sets import Sets
from assumptio.results.surface import Surface
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.ratio_tests import CorrelatedRatioTest, RatioTest

METHODS = ("anderson-rubin", "wald")


def f_tail(statistic: Floats | float, count: int, dof: float) -> Floats:
    """Return the upper tail of a sum of ``count`` squares whose variance has ``dof`` degrees."""
    return np.asarray(special.fdtrc(count, dof, np.maximum(statistic, 0) / count))


def ratio_sets(lower: Floats, upper: Floats) -> Sets:
    """Return the sets between some ends or, where those are reversed, outside them."""
    if not (rays := lower > upper).any():
        return Sets(lower, upper)
    parts = [
        ((-np.inf, b), (a, np.inf)) if a > b else ((a, b),) * (a <= b)
        for a, b in zip(lower.tolist(), upper.tolist(), strict=True)
    ]
    return Sets(np.where(rays, -np.inf, lower), np.where(rays, np.inf, upper), parts)


class InvertedTest(Surface):
    """Anderson-Rubin sets from ``test``, whose ``count`` moments are judged on F(count, test_dof)."""

    count: int
    test_dof: float

    @abstractmethod
    def test(self, points: Floats) -> RatioTest | CorrelatedRatioTest:
        """Return the test of each value of the effect."""

    @abstractmethod
    def plausible(self, points: Floats) -> Mask:
        """Return where the data leave the stated values possible at all."""

    def _critical(self, level: float, sides: int) -> float:
        return self.count * float(
            special.fdtri(self.count, self.test_dof, 1 - 2 * (1 - level) / sides)
        )

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        if sides == 1 and level <= 0.5:  # each end's lower quantiles are the other's upper ones
            mirror = self.confidence(points, 1 - level, 1) if level < 0.5 else self.sets(points)
            return Sets(mirror.upper, mirror.lower)
        test = self.test(points)
        allowed = self.plausible(points)
        critical = self._critical(level, sides)
        if self.count > 1 or not isinstance(test, RatioTest):
            accepted_sets = zip(test.accepted(critical), allowed, strict=True)
            return Sets.of(pieces if kept else [] for pieces, kept in accepted_sets)
        return ratio_sets(*np.where(allowed, test.roots(critical), np.nan))

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        return self.confidence(points, level, 2)

    def point_p_value(self, points: Floats, value: float) -> Floats:
        """Return the two-sided p-value of the effect being ``value``."""
        statistic = self.test(points).statistic(np.full((len(points), 1), value))[:, 0]
        return np.where(self.plausible(points), f_tail(statistic, self.count, self.test_dof), 1.0)

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        test = self.test(points)
        sets = self.sets(points)
        against = 1 - self.point_p_value(points, value) / 2
        below, above = (
            np.where(clear, f_tail(test.least(value, side), self.count, self.test_dof) / 2, against)
            for side, clear in ((-1, sets.lower > value), (1, sets.upper < value))
        )
        return np.where(np.isnan(sets.lower), 1.0, below), np.where(
            np.isnan(sets.lower), 1.0, above
        )

    def inverted_tipping(self, line: Line, claim: Claim, level: float, sides: int) -> float | None:
        """With one moment, a claim first fails where the test stops rejecting its threshold."""
        if self.count > 1 or line.curved or (sides == 1 and level <= 0.5):
            return None
        if not isinstance(self.test(line.origin[None]), RatioTest):
            return None

        def moments(points: Floats, edge: float) -> tuple[Floats, Floats]:
            gap, variance = self.test(points).moments(np.full((len(points), 1), edge))  # type: ignore[union-attr]
            return gap.ravel(), variance.ravel()

        critical = float(np.sqrt(self._critical(level, sides)))
        return first_failure(self, line, claim, level, sides, moments, critical)


def strength_note(first_stage: float, robust: bool, method: str) -> str:
    """Report the first stage, and what follows for the intervals."""
    said = (
        f"First-stage F = {first_stage:.4g}{' (robust)' * robust}, which speaks of relevance only."
    )
    if method == "wald":
        weak = ", and this one is weak" * (first_stage < 10)
        return f"{said} Wald intervals need a strong first stage{weak}."
    return f"{said} Confidence sets are Anderson-Rubin's unless Wald intervals are asked for."
