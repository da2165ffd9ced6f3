"""A set whose two ends come from two surfaces."""

from collections.abc import Mapping

import numpy as np

from assumptio.language.claims import Claim
from assumptio.results.protocols import Benchmarks, Headline
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Benchmark, Convention, StandardErrors, Surface
from assumptio_solvers.arrays import Floats


class PairedEnds(Surface):
    """The lower end of ``low`` and the upper end of ``high``, which have the same parameters."""

    def __init__(self, low: Surface, high: Surface) -> None:
        self.low = low
        self.high = high
        self.parameters = low.parameters
        self.basis = low.basis
        self.monotone = low.monotone and high.monotone
        self.monotone_confidence = low.monotone_confidence and high.monotone_confidence
        self.reaches_infinity = low.reaches_infinity and high.reaches_infinity
        self.slow_confidence = low.slow_confidence

    @staticmethod
    def _joined(low: Sets, high: Sets) -> Sets:
        # Two fits to nearly the same outcome can cross by their noise.
        return Sets(np.minimum(low.lower, high.lower), np.maximum(low.upper, high.upper))

    def sets(self, points: Floats) -> Sets:
        return self._joined(self.low.sets(points), self.high.sets(points))

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        return self._joined(*(s.confidence(points, level, sides) for s in (self.low, self.high)))

    def standard_errors(self, point: Floats) -> StandardErrors | None:
        low = self.low.standard_errors(point)
        high = self.high.standard_errors(point)
        if low is None or high is None:
            return None
        return StandardErrors(low.lower, high.upper, min(low.dof, high.dof))

    def account(self, point: Floats) -> Account:
        accounts = self.low.account(point), self.high.account(point)
        sharp = Account("sharp", "Each end is attained by one way of completing the outcomes.")
        return next((each for each in accounts if each.sharpness != "sharp"), sharp)

    def convention(self) -> Convention | None:
        return self.low.part(Headline).convention()

    def typed_benchmark(
        self, covariate: str, values: Mapping[str, float], claim: Claim
    ) -> Benchmark | None:
        return self.low.part(Benchmarks).typed_benchmark(covariate, values, claim)
