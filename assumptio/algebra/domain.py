"""What is known of the values that a formula's symbols can take."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import sympy

from assumptio_solvers.arrays import Floats


class SymbolRange(NamedTuple):
    """The ends of a symbol's range and, for a parameter, its neutral value."""

    lower: float = -math.inf
    upper: float = math.inf
    neutral: float | None = None

    @property
    def hinges_on_one(self) -> bool:
        """Whether 1 - x or x - 1 is as natural to write as x, as for a probability or a ratio."""
        return 1 in self

    def at(self, share: Floats) -> Floats:
        """Return the values that lie some share of the way through the range."""
        if math.isfinite(self.lower) and math.isfinite(self.upper):
            return self.lower + share * (self.upper - self.lower)
        odds = share / (1 - share)
        if math.isfinite(self.lower):
            return self.lower + odds
        return self.upper - odds if math.isfinite(self.upper) else np.log(odds)

    def typical(self, jitter: float) -> float:
        """Return an ordinary value: a small coefficient, a high sensitivity, a ratio above 1."""
        if self.neutral == self.upper:
            share = 0.85
        elif self.neutral == self.lower == 0:
            share = 0.1
        elif math.isfinite(self.lower) and math.isfinite(self.upper):
            share = 0.3 if self.lower >= 0 else 0.55
        else:
            share = 0.65 if math.isfinite(self.lower) else 0.51
        return float(self.at(np.array(share + 0.03 * jitter)))


PROBABILITY = SymbolRange(0.0, 1.0)
POSITIVE = SymbolRange(0.0, math.inf)


@dataclass(frozen=True)
class SymbolDomain:
    """The symbols' ``ranges``, and expressions that are ``positive`` wherever the formula applies."""

    ranges: Mapping[sympy.Symbol, SymbolRange] = field(default_factory=dict)
    positive: tuple[sympy.Expr, ...] = ()

    def range_of(self, part: sympy.Expr) -> SymbolRange:
        """Return the range of a symbol, or of a root or a function that stands as one."""
        is_root = part.is_Pow and part.exp == sympy.S.Half
        if is_root or isinstance(part, sympy.exp | sympy.Abs) or part.is_positive:
            return POSITIVE
        return self.ranges.get(part, SymbolRange())

    def typical(self, parts: Sequence[sympy.Expr]) -> list[float]:
        """Return an ordinary value of each, rising with its place so that no two cancel."""
        return [self.range_of(part).typical(at / len(parts)) for at, part in enumerate(parts)]

    def sample(self, symbols: Sequence[sympy.Symbol], count: int) -> dict[sympy.Symbol, Floats]:
        """Return points spread over the ranges, the same on every call."""
        shares = np.random.default_rng(0).uniform(0.02, 0.98, (len(symbols), count))
        pairs = zip(symbols, shares, strict=True)
        return {symbol: self.range_of(symbol).at(share) for symbol, share in pairs}
