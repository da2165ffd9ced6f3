"""The distribution of one end of a set, mixed over a prior."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from assumptio_solvers.arrays import Floats
from assumptio_solvers.roots import boundary

_FEW_ROWS = (
    1_000  # enough to find a quantile roughly, so that the rest are scanned only a few times
)


@dataclass(frozen=True, eq=False)
class EndDistribution:
    """A mixture. Row i, of weight ``weights[i]``, has ``quantiles[i]`` at the normal ``scores``."""

    weights: Floats
    scores: Floats
    quantiles: Floats

    @classmethod
    def of_points(cls, weights: Floats, values: Floats) -> "EndDistribution":
        """Return the mixture of exact values."""
        return cls(weights, np.array([-1.0, 1.0]), np.column_stack([values, values]))

    def below(self, value: float, *, strict: bool = False) -> float:
        """Return the probability of at most ``value``, or of less."""
        if np.isinf(value):
            return float(value > 0)
        passed = np.count_nonzero(self._lines < value if strict else self._lines <= value, axis=0)
        right = np.clip(passed, 1, len(self.scores) - 1)
        places = right * len(passed) + np.arange(len(passed))
        low = self._lines.take(places - len(passed))
        high = self._lines.take(places)
        with np.errstate(all="ignore"):
            score = (
                self.scores[right - 1]
                + (value - low) / (high - low) * np.diff(self.scores)[right - 1]
            )
        # A flat or endless stretch has no slope to follow.
        stepped = np.concatenate([[-np.inf], self.scores[:-1], [np.inf]])[passed]
        return float(self.weights @ special.ndtr(np.where(np.isfinite(score), score, stepped)))

    @cached_property
    def _lines(self) -> Floats:
        return np.ascontiguousarray(self.quantiles.T)

    @cached_property
    def _ordered(self) -> tuple[Floats, Floats] | None:
        """The values in order with their cumulative weights, if no row has any noise."""
        if not np.array_equal(self._lines[0], self._lines[-1]):
            return None
        order = np.argsort(self._lines[0])
        return self._lines[0][order], np.cumsum(self.weights[order])

    @cached_property
    def _range(self) -> Floats | None:
        finite = self._lines[[0, -1]][np.isfinite(self._lines[[0, -1]])]
        finite = finite if finite.size else self._lines[np.isfinite(self._lines)]
        if not finite.size:
            return None
        margin = 2 * np.ptp(finite) + 1e-12 * np.abs(finite).max() + 1e-300
        return np.array([finite.min() - margin, finite.max() + margin])

    @cached_property
    def _thinned(self) -> "EndDistribution":
        stops = (np.arange(_FEW_ROWS) + 0.5) / _FEW_ROWS
        rows = np.searchsorted(np.cumsum(self.weights), stops * self.weights.sum())
        return EndDistribution(np.full(_FEW_ROWS, 1 / _FEW_ROWS), self.scores, self.quantiles[rows])

    def quantile(self, share: float) -> float:
        """Return the least value with at least this probability at or below it."""
        if self._ordered is not None:
            values, reached = self._ordered
            return float(values[min(int(np.searchsorted(reached, share)), len(values) - 1)])
        if self._range is None:
            return float(self.quantiles[0, 0])
        score = special.ndtri(share)
        brackets = [self._range]
        if len(self.weights) > 2 * _FEW_ROWS:
            near = [self._thinned.quantile(special.ndtr(score + step)) for step in (-0.15, 0.15)]
            brackets = [np.array(near)] * bool(np.isfinite(near).all()) + brackets

        def probe(value: Floats, _: Any = None) -> tuple[Floats, Any]:
            shortfall = score - special.ndtri([min(self.below(value[0]), 1.0)])
            return shortfall, shortfall > 0

        for low, high in (bracket[:, None] for bracket in brackets):
            start, short = probe(low)
            stop, still = probe(high)
            if short[0] and not still[0]:
                near_enough = (1e-14 if high == self._range[1] else 1e-9) * (high - low)
                return float(boundary(probe, low, high, start, stop, near_enough)[1][0])
        return np.inf if still[0] else -np.inf

    def moment(self, power: int, about: float = 0.0) -> float:
        """Integrate each row's quantile function by Gauss-Hermite quadrature."""
        nodes, masses = special.roots_hermitenorm(2 * len(self.scores))
        right = np.clip(np.searchsorted(self.scores, nodes), 1, len(self.scores) - 1)
        shares = (nodes - self.scores[right - 1]) / np.diff(self.scores)[right - 1]
        total = 0.0
        with np.errstate(invalid="ignore"):
            for high, share, mass in zip(right, shares, masses / masses.sum(), strict=True):
                a = self._lines[high - 1]
                b = self._lines[high]
                total += (
                    mass
                    * self.weights
                    @ (np.where(a == b, a, a + share * (b - a)) - about) ** power
                )
        return float(total)
