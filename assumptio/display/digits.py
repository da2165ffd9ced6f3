"""Round related numbers alike, as a paper does."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

_MOST_DECIMALS = 8


def _decimals(size: float, digits: int) -> int:
    """Return how many decimals show a number of this size to so many significant digits."""
    return max(digits - 1 - math.floor(math.log10(float(f"{size:.{digits}g}"))), 0)


def fixed(value: float, decimals: int) -> str:
    """Write a number to so many decimals. One that would take too many gets an exponent."""
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if decimals > _MOST_DECIMALS or abs(value) >= 1e12:
        return f"{value + 0.0:.3g}"
    thousands = "," if abs(value) >= 1e4 else ""
    return f"{round(value, decimals) + 0.0:{thousands}.{decimals}f}"


def significant(value: float, digits: int = 3, origin: float = 0.0) -> str:
    """Write a number to significant digits, with at least two for its distance from ``origin``."""
    if not math.isfinite(value) or value == 0:
        return fixed(value, 0)
    decimals = _decimals(abs(value), digits)
    if 1e-7 < abs(value - origin) < 0.01 * abs(origin):
        decimals = max(decimals, _decimals(abs(value - origin), 2))
    return fixed(value, decimals)


@dataclass(frozen=True)
class Rounding:
    """One number of ``decimals`` for all the values of an effect.

    A value that would round to the ``null``, and is not the null, gets more.
    """

    decimals: int
    null: float | None = None

    @classmethod
    def of(cls, ends: Iterable[float], null: float | None = None) -> "Rounding":
        """Give three digits to the largest of some ends, and two to the spread of them all."""
        finite = [end for end in ends if math.isfinite(end)]
        size = max(map(abs, finite), default=0.0)
        if size == 0:
            return cls(0, null)
        decimals = _decimals(size, 3)
        if (spread := max(finite) - min(finite)) > 1e-6 * size:
            decimals = max(decimals, _decimals(spread, 2))
        return cls(decimals, null)

    def __call__(self, value: float) -> str:
        gap = 0.0 if self.null is None else abs(value - self.null)
        if 1e-4 < gap * 10**self.decimals <= 0.5:
            return fixed(value, _decimals(gap, 1))
        return fixed(value, self.decimals)

    def pieces(self, pieces: Iterable[tuple[float, float]]) -> str:
        """Write a union of intervals as "1.2 to 3.4"; a single point is written as a number."""
        parts = [self(a) if is_point(a, b) else f"{self(a)} to {self(b)}" for a, b in pieces]
        return " or ".join(parts) or "empty"


def is_point(lower: float, upper: float) -> bool:
    """Whether an interval has no width, beyond what a solver's rounding leaves."""
    return math.isclose(lower, upper, rel_tol=1e-9)


def column(values: Iterable[float], digits: int = 3) -> list[str]:
    """Write a table's column to one number of decimals. A value that they would hide keeps two digits.

    The largest value gets ``digits``, and the median one at least one fewer.
    """
    values = [float(value) for value in values]
    sizes = sorted(abs(value) for value in values if math.isfinite(value) and value)
    decimals = 0
    if not all(size.is_integer() for size in sizes):
        decimals = _decimals(sizes[-1], digits)
        decimals = max(decimals, min(_decimals(sizes[len(sizes) // 2], digits - 1), decimals + 2))

    def written(value: float) -> str:
        if math.isnan(value):
            return ""
        if sizes and 1e-12 * sizes[-1] < abs(value) < 0.5 * 10.0**-decimals:
            return f"{value:.2g}"
        return fixed(value, decimals)

    return [written(value) for value in values]
