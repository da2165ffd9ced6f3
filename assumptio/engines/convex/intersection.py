"""Two valid sets laid over each other, for assumptions that no one program holds together."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from assumptio.language.parameters import Parameter
from assumptio.results.protocols import Benchmarks, Diagnostics, Headline
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis, Surface
from assumptio.results.wrapper import Wrapper, once_each
from assumptio_solvers.arrays import Floats


class OnSomeParameters(Wrapper):
    """``inner``, as a surface over more ``parameters`` than its own."""

    passes = (Benchmarks,)

    def __init__(self, inner: Surface, parameters: tuple[Parameter, ...]) -> None:
        self._inherit(inner)
        self.parameters = parameters

    def lift(self, points: Floats) -> Floats:
        return points[..., [self.names.index(name) for name in self.inner.names]]


class Derived(Wrapper):
    """A surface made from ``inner`` whose inference all comes from its own confidence limits."""

    def lift(self, points: Floats) -> Floats:
        return points

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        return self.confidence(points, level, 2)

    def standard_errors(self, point: Floats) -> None:
        return None

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        return Surface.tails(self, points, value)


class Intersection(Derived):
    """The set of ``inner``, cut down to that of ``rest``: valid, but not sharp.

    ``rest`` has the same parameters, but ignores those at the positions in ``idle``. Each end's chance
    of error is shared between the two (Bonferroni).
    """

    passes = (Benchmarks, Headline)

    def __init__(self, inner: Surface, rest: Surface, idle: list[int], why: str) -> None:
        self._inherit(inner)
        self.rest = rest
        self.idle = idle
        self.why = why
        self.parameters = inner.parameters
        steady = len(idle) == len(self.parameters)
        self.monotone_confidence = inner.monotone_confidence and (
            steady or rest.monotone_confidence
        )
        self.slow_confidence = inner.slow_confidence or not steady
        one = inner.basis
        other = rest.basis
        self.basis = Basis(
            f"{one.estimator}, cut down to what the other assumptions allow",
            uses=(*one.uses, *other.uses),
            brings=(*one.brings, *other.brings),
            unused=tuple(each for each in one.unused if each in other.unused),
            notes=(*one.notes, *(note for note in other.notes if " is left out: " not in note)),
        )

    def _both(self, points: Floats, ask: Callable[[Surface, Floats], Sets]) -> Sets:
        at_rest = points.copy()
        at_rest[:, self.idle] = self.neutral[self.idle]
        first = ask(self.inner, points)
        second = once_each(partial(ask, self.rest), at_rest)
        return Sets(np.maximum(first.lower, second.lower), np.minimum(first.upper, second.upper))

    def sets(self, points: Floats) -> Sets:
        sets = self._both(points, lambda surface, at: surface.sets(at))
        lower = sets.lower
        upper = sets.upper
        if (apart := np.flatnonzero(lower > upper)).size:
            # Two estimates that miss each other within noise meet half way.
            limits = self.confidence(points[apart], 0.99, 2)
            middle = np.clip((lower[apart] + upper[apart]) / 2, limits.lower, limits.upper)
            lower[apart] = upper[apart] = middle
        return Sets(lower, upper)

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        shared = 1 - (1 - level) / 2
        sets = self._both(points, lambda surface, at: surface.confidence(at, shared, sides))
        if (1 - level) / sides > 0.25:  # such limits may cross
            return sets
        apart = sets.lower - sets.upper > 1e-12 * np.maximum(np.abs(sets.lower), np.abs(sets.upper))
        upper = np.maximum(sets.lower, sets.upper)
        return replace(
            sets, lower=np.where(apart, np.nan, sets.lower), upper=np.where(apart, np.nan, upper)
        )

    def refutation(self, point: Floats) -> object:
        for part in (self.inner, self.rest):
            if np.isnan(part.sets(point[None]).lower[0]):
                return part.part(Diagnostics).refutation(point)
        return None

    def account(self, point: Floats) -> Account:
        sets = self._both(point[None], lambda surface, at: surface.sets(at))
        reason = (
            f"This is where two sets meet, since {self.why}. Solved jointly they might allow less."
        )
        if sets.lower[0] > sets.upper[0] and not np.isnan(self.sets(point[None]).lower[0]):
            reason += (
                " Their estimates miss each other within noise, so the point between is taken."
            )
        return Account("conservative", reason)
