"""The finished surface of steps before a solver: emptied where no population fits, and annotated."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from assumptio.language.claims import Claim
from assumptio.results.protocols import NO_BENCHMARKS, Benchmarks, Diagnostics, Proofs
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Benchmark, Convention, Surface, lacks
from assumptio.results.wrapper import Wrapper
from assumptio_solvers.arrays import Floats, Mask

_SIZE = 0.05  # a confidence set at a lower level is emptied by no more than the 95% one is


class Judge(Protocol):
    """What says whether some population fits a point."""

    def p_values(self, points: Floats) -> Floats:
        """Return NaN where one does, and otherwise the p-value against the point."""

    def refutation(self, point: Floats) -> Any:
        """Say why none does."""


def _emptied(sets: Sets, empty: Mask) -> Sets:
    if not empty.any():
        return sets
    if sets.parts is not None:
        return Sets.of(
            () if gone else pieces for pieces, gone in zip(sets.parts, empty, strict=True)
        )
    return Sets(np.where(empty, np.nan, sets.lower), np.where(empty, np.nan, sets.upper))


class Chained(Wrapper):
    """``inner``, where the ``judge`` finds that a population fits.

    A confidence set is emptied only by a rejection. ``measured`` gives benchmarks, which describe
    the covariates as they were recorded.
    """

    passes = (Diagnostics, Proofs)
    measured: Callable[[Sequence[Any] | None, Claim], list[Benchmark]] | None = None
    typed: Surface | None = None
    headline: Convention | None = None
    #: Given this surface, it derives the formula.
    closed_form: Callable[[Surface], Any] | None = None
    #: What was fitted, to tell whether another chain estimates the same thing in the same way.
    method: object = None

    def __init__(self, inner: Surface, judge: Judge) -> None:
        self._inherit(inner)
        self.parameters = inner.parameters
        self.judge = judge

    def lift(self, points: Floats) -> Floats:
        return points

    def _rejected(self, points: Floats, level: float) -> Mask:
        return self.judge.p_values(points) < min(1 - level, _SIZE)

    def sets(self, points: Floats) -> Sets:
        return _emptied(self.inner.sets(points), ~np.isnan(self.judge.p_values(points)))

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        return _emptied(self.inner.confidence(points, level, sides), self._rejected(points, level))

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        return _emptied(
            self.inner.parameter_confidence(points, level), self._rejected(points, level)
        )

    def _conflict(self, point: Floats) -> Any:
        fits = np.isnan(self.judge.p_values(point[None])[0])
        return None if fits else self.judge.refutation(point)

    def refutation(self, point: Floats) -> Any:
        return self._conflict(point) or self.inner.part(Diagnostics).refutation(point)

    def account(self, point: Floats) -> Account:
        if (conflict := self._conflict(point)) is not None:
            return Account("sharp", conflict.headline())
        return self.inner.account(point)

    def formula(self) -> Any:
        return lacks("closed form") if self.closed_form is None else self.closed_form(self)

    def convention(self) -> Convention | None:
        return self.headline

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        if self.measured is None:
            lacks(NO_BENCHMARKS)
        return self.measured(covariates, claim)

    def typed_benchmark(
        self, covariate: str, values: Mapping[str, float], claim: Claim
    ) -> Benchmark | None:
        if self.typed is None or not set(values).isdisjoint(
            set(self.names) - set(self.typed.names)
        ):
            return None
        return self.typed.part(Benchmarks).typed_benchmark(covariate, values, claim)
