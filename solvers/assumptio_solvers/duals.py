"""Dual numbers: a fitted value at each row, with its derivative toward that row's own record.

Let p(x) be fitted and d the row's record. For a smooth g, the one-step score of E[g(p(X))] is

    g(p) + g'(p) (d - p)

(Kennedy 2022, section 3). Arithmetic on a Dual carries both terms, so a function that is written
once for values gives its own influence values, and its own correction for the fit's bias.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

_TINY = 1e-300


@dataclass(frozen=True, eq=False, slots=True)
class Dual:
    """A ``value`` and its ``tangent``: numbers, or arrays that broadcast together."""

    value: Any
    tangent: Any = 0.0

    __array_ufunc__ = None  # so that an array on the left defers to the methods here

    @classmethod
    def toward(cls, value: Any, score: Any) -> "Dual":
        """Return the dual with this value and this score."""
        return cls(value, score - value)

    @property
    def score(self) -> Any:
        return self.value + self.tangent

    def __add__(self, other: Any) -> "Dual":
        if isinstance(other, Dual):
            return Dual(self.value + other.value, self.tangent + other.tangent)
        if isinstance(other, int) and not other:  # where sum() starts
            return self
        return Dual(self.value + other, self.tangent)

    def __sub__(self, other: Any) -> "Dual":
        if isinstance(other, Dual):
            return Dual(self.value - other.value, self.tangent - other.tangent)
        return Dual(self.value - other, self.tangent)

    def __rsub__(self, other: Any) -> "Dual":
        return Dual(other - self.value, -self.tangent)

    def __mul__(self, other: Any) -> "Dual":
        if isinstance(other, Dual):
            tangent = self.tangent * other.value + self.value * other.tangent
            return Dual(self.value * other.value, tangent)
        return Dual(self.value * other, self.tangent * other)

    __radd__ = __add__
    __rmul__ = __mul__

    def over(self, other: "Dual", within: tuple[float, float] | None = None) -> "Dual":
        """Divide by a positive dual. The value may be clipped; the tangent then makes up for it."""
        reciprocal = 1 / np.maximum(other.value, _TINY) * (other.value > _TINY)
        value = self.value * reciprocal
        if within is None:
            return Dual(value, (self.tangent - value * other.tangent) * reciprocal)
        value = np.clip(value, *within)
        return Dual(value, (self.score - value * other.score) * reciprocal)


def choose(condition: Any, first: Dual, second: Dual) -> Dual:
    """Return ``first`` where the condition holds, and ``second`` elsewhere."""
    return Dual(
        np.where(condition, first.value, second.value),
        np.where(condition, first.tangent, second.tangent),
    )


def extreme(duals: list[Dual], side: int) -> Dual:
    """Return, at each place, the dual whose value is least (``side`` -1) or greatest (1)."""
    best = duals[0]
    for dual in duals[1:]:
        best = choose(side * dual.value > side * best.value, dual, best)
    return best
