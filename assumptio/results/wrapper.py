"""A surface that is another one seen through a change of parameters."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from assumptio.results.sets import Sets
from assumptio.results.surface import Account, StandardErrors, Surface
from assumptio_solvers.arrays import Floats, Integers


class Wrapper(Surface):
    """Everything is asked of ``inner`` at the ``lift``-ed points, unless a subclass overrides it.

    Of the optional protocols, those in ``passes`` reach ``inner``.
    """

    inner: Surface
    passes: ClassVar[tuple[type, ...]] = ()

    @abstractmethod
    def lift(self, points: Floats) -> Floats:
        """Return one point, or many, in the parameters of ``inner``."""

    def _inherit(self, inner: Surface) -> None:
        self.inner = inner
        self.basis = inner.basis
        self.reaches_infinity = inner.reaches_infinity
        self.monotone = inner.monotone
        self.monotone_confidence = inner.monotone_confidence
        self.slow_confidence = inner.slow_confidence
        self.slow_sets = inner.slow_sets
        self.covers = inner.covers

    def offer(self, protocol: type, name: str) -> Callable[..., Any] | None:
        if (offered := super().offer(protocol, name)) is not None or protocol not in self.passes:
            return offered
        method = self.inner.offer(protocol, name)
        if method is None or not getattr(protocol, "pointwise", False):
            return method
        return lambda points, *more: method(self.lift(points), *more)

    def sets(self, points: Floats) -> Sets:
        return self.inner.sets(self.lift(points))

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        return self.inner.confidence(self.lift(points), level, sides)

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        return self.inner.parameter_confidence(self.lift(points), level)

    def standard_errors(self, point: Floats) -> StandardErrors | None:
        return self.inner.standard_errors(self.lift(point))

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        return self.inner.tails(self.lift(points), value)

    def account(self, point: Floats) -> Account:
        return self.inner.account(self.lift(point))


def distinct(points: Floats) -> tuple[Floats, Integers]:
    """Return the distinct points, and the place of each given point among them."""
    places = np.zeros(len(points), dtype=np.int64)
    first = np.zeros(min(len(points), 1), dtype=np.int64)
    for column in points.T:
        values, codes = np.unique(column, return_inverse=True)
        if len(values) == len(points):
            return points, np.arange(len(points))
        joint = places * len(values) + codes
        _, first, places = np.unique(joint, return_index=True, return_inverse=True)
    return points[first], places


def once_each(ask: Callable[[Floats], Sets], points: Floats) -> Sets:
    """Return the sets at some points, asking for each distinct point once."""
    few, places = distinct(points)
    return ask(few).take(places)
