"""The outcome's distribution within a cell, given the covariates.

Every solver needs only its mean, its mean square, and its expected excess E(Y - q)+ over a
threshold. Each is a dual number, so it carries its own influence values.

Under a limit L on the odds of being seen, the greatest unseen mean gives weight L to the outcomes
above the L / (L + 1) quantile and 1 / L to the rest (Dorn and Guo 2023). That is the mixture

    F / L + (1 - 1 / L) (F above that quantile).

Its mean is written with the expected excess, so a wrong quantile can only widen the bound.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from assumptio_solvers.arrays import Floats
from assumptio_solvers.duals import Dual

#: A greater limit on the odds counts as this one, whose multiples of rounding error are still small.
GREATEST_LIMIT = 1e9
_KNOTS = 128
_HALVINGS = 5  # before a last, linear step; a quantile's error costs only its square
_EXACT_HALVINGS = 50


class Outcome:
    """A distribution at each row. ``survival`` and ``quantile`` are fitted values, with no tangent."""

    #: Whether it has atoms, so that its quantiles must be found exactly.
    atoms = False
    #: The greatest limit on the odds whose quantile the data can show.
    reach = GREATEST_LIMIT

    @property
    def mean(self) -> Dual:
        raise NotImplementedError

    @property
    def square(self) -> Dual:
        raise NotImplementedError

    def excess(self, threshold: Any) -> Dual:
        raise NotImplementedError

    def survival(self, threshold: Any) -> Any:
        raise NotImplementedError

    def quantile(self, share: Any) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class _Marker(Outcome):
    name: str

    def __reduce__(self) -> str:
        return self.name  # so that a copy is the same object


#: They stand in a cell for an outcome that was not recorded, and for the row's own.
MISSING = _Marker("MISSING")
OWN = _Marker("OWN")


@dataclass(frozen=True)
class PointMass(Outcome):
    """One value."""

    value: float
    atoms = True

    @property
    def mean(self) -> Dual:
        return Dual(self.value)

    @property
    def square(self) -> Dual:
        return Dual(self.value**2)

    def excess(self, threshold: Any) -> Dual:
        return Dual(np.maximum(self.value - threshold, 0))

    def survival(self, threshold: Any) -> Any:
        return self.value > threshold

    def quantile(self, share: Any) -> Any:
        return self.value


@dataclass(frozen=True, eq=False)
class Bernoulli(Outcome):
    """A 0/1 outcome."""

    risk: Dual

    @property
    def mean(self) -> Dual:
        return self.risk

    @property
    def square(self) -> Dual:
        return self.risk

    def tilted(self, factor: Any) -> Dual:
        """Return the risk times ``factor``, or as near as dividing its complement by that allows."""
        risk = self.risk
        capped = risk.value > 1 / (factor + 1)
        slope = np.where(capped, 1 / factor, factor)
        return Dual(risk.value * slope + capped * (1 - 1 / factor), risk.tangent * slope)


class LocationScale(Outcome):
    """A fitted mean plus a fitted spread times the cell's standardised residuals.

    ``weights`` is, at the cell's own rows, one over the cell's fitted probability, and 0 elsewhere.
    ``spread`` fits the mean absolute residual, and ``mass`` weights the cell's rows.
    """

    def __init__(
        self,
        values: Floats,
        centre: Floats,
        weights: Floats,
        mass: Floats,
        spread: Callable[[], Floats],
        reach: float,
    ) -> None:
        self.values = values
        self.centre = centre
        self.weights = weights
        self.mass = mass
        self._spread = spread
        self.reach = reach

    def _corrected(self, fitted: Floats, seen: Floats) -> Dual:
        return Dual(fitted, self.weights * (seen - fitted))

    @cached_property
    def scale(self) -> Floats:
        spread = self._spread()
        typical = self.mass @ np.abs(self.values - self.centre) / self.mass.sum()
        return np.maximum(spread, max(typical / 5, 1e-100))

    @cached_property
    def _table(self) -> tuple[Floats, Floats, Floats]:
        """Evenly spread shares, the residuals' quantiles at them, and the mean excess over those."""
        rows = np.flatnonzero(self.mass)
        residuals = ((self.values - self.centre) / self.scale)[rows]
        order = np.argsort(residuals)
        mass = self.mass[rows][order] / self.mass.sum()
        shares = (1 - np.cos(np.linspace(0, np.pi, _KNOTS))) / 2  # closer together in the tails
        knots = np.interp(shares, np.cumsum(mass) - mass / 2, residuals[order])
        strips = np.diff(knots) * (1 - (shares[1:] + shares[:-1]) / 2)
        return shares, knots, np.append(np.cumsum(strips[::-1])[::-1], 0.0)

    @cached_property
    def mean(self) -> Dual:  # type: ignore[override]
        return self._corrected(self.centre, self.values)

    @cached_property
    def square(self) -> Dual:  # type: ignore[override]
        squares = (self.values - self.centre) ** 2 / self.scale**2
        variance = self.scale**2 * (self.mass @ squares / self.mass.sum())
        return self._corrected(self.centre**2 + variance, self.values**2)

    def excess(self, threshold: Any) -> Dual:
        _, knots, excesses = self._table
        residual = (threshold - self.centre) / self.scale
        fitted = np.interp(residual, knots, excesses) + np.maximum(knots[0] - residual, 0)
        return self._corrected(self.scale * fitted, np.maximum(self.values - threshold, 0))

    def survival(self, threshold: Any) -> Any:
        shares, knots, _ = self._table
        return 1 - np.interp((threshold - self.centre) / self.scale, knots, shares)

    def quantile(self, share: Any) -> Any:
        shares, knots, _ = self._table
        return self.centre + self.scale * np.interp(share, shares, knots)


class Translated(Outcome):
    """Another distribution, moved as a whole by ``shift``."""

    def __init__(self, base: Outcome, shift: Any) -> None:
        self.base = base
        self.shift = shift
        self.atoms = base.atoms
        self.reach = base.reach

    @property
    def mean(self) -> Dual:
        return self.base.mean + self.shift

    @property
    def square(self) -> Dual:
        return self.base.square + self.base.mean * (2 * self.shift) + self.shift**2

    def excess(self, threshold: Any) -> Dual:
        return self.base.excess(threshold - self.shift)

    def survival(self, threshold: Any) -> Any:
        return self.base.survival(threshold - self.shift)

    def quantile(self, share: Any) -> Any:
        return self.base.quantile(share) + self.shift


class Tail(Outcome):
    """The lowest (``side`` -1) or highest (1) share 1 / (``limit`` + 1) of another distribution."""

    def __init__(self, base: Outcome, limit: Any, side: int) -> None:
        self.base = base
        self.side = side
        self.atoms = base.atoms
        self.reach = base.reach
        self.times = limit + 1
        self.share = 1 / (np.minimum(limit, base.reach) + 1)
        self.edge = base.quantile(1 - self.share if side > 0 else self.share)

    @cached_property
    def _over_edge(self) -> Dual:
        return self.base.excess(self.edge)

    @cached_property
    def mean(self) -> Dual:  # type: ignore[override]
        if self.side > 0:
            return self._over_edge * self.times + self.edge
        shortfall = self._over_edge - self.base.mean + self.edge
        return self.edge - shortfall * self.times

    def excess(self, threshold: Any) -> Dual:
        if self.side > 0:
            start = np.maximum(threshold, self.edge)
            return self.base.excess(start) * self.times + (start - threshold)
        start = np.minimum(threshold, self.edge)
        width = self.edge - start
        return (self.base.excess(start) - self._over_edge - width) * self.times + width

    def survival(self, threshold: Any) -> Any:
        above = self.base.survival(threshold)
        if self.side > 0:
            return np.minimum(above / self.share, 1)
        return np.maximum(1 - (1 - above) / self.share, 0)

    def quantile(self, share: Any) -> Any:
        start = 1 - self.share if self.side > 0 else 0.0
        return self.base.quantile(start + share * self.share)


def unseen_mean(seen: Outcome, limit: Any, side: int) -> Dual:
    """Return the least or greatest mean of units whose odds of being seen differ by ``limit``."""
    limit = np.minimum(limit, GREATEST_LIMIT)
    if isinstance(seen, Bernoulli):
        return seen.tilted(limit if side > 0 else 1 / limit)
    return seen.mean * (1 / limit) + Tail(seen, limit, side).mean * (1 - 1 / limit)


class Mixture(Outcome):
    """Several distributions, each with a mass. Some masses may be negative, but not their sum."""

    def __init__(self, parts: Sequence[tuple[Dual, Outcome]]) -> None:
        self.parts = parts
        self.total: Any = sum(mass for mass, _ in parts)
        self.atoms = all(outcome.atoms for _, outcome in parts)
        self.reach = min(outcome.reach for _, outcome in parts)

    def _average(self, of: Callable[[Outcome], Dual]) -> Dual:
        if len(self.parts) == 1:
            return of(self.parts[0][1])
        weighted: Any = sum(mass * of(outcome) for mass, outcome in self.parts)
        return weighted.over(self.total)  # type: ignore[no-any-return]

    @cached_property
    def mean(self) -> Dual:  # type: ignore[override]
        return self._average(lambda outcome: outcome.mean)

    @property
    def square(self) -> Dual:
        return self._average(lambda outcome: outcome.square)

    def excess(self, threshold: Any) -> Dual:
        return self._average(lambda outcome: outcome.excess(threshold))

    def survival(self, threshold: Any) -> Any:
        above = sum(mass.value * outcome.survival(threshold) for mass, outcome in self.parts)
        return above / np.maximum(self.total.value, 1e-300)

    def quantile(self, share: Any) -> Any:
        by_part = np.array(
            np.broadcast_arrays(*(outcome.quantile(share) for _, outcome in self.parts))
        )
        low = by_part.min(axis=0)
        high = by_part.max(axis=0)
        if len(by_part) == 1:
            return low
        if any(np.any(mass.value < 0) for mass, _ in self.parts):
            width = high - low  # a negative mass pushes the quantile outside its parts' own
            low = low - width
            high = high + width
        for _ in range(_EXACT_HALVINGS if self.atoms else _HALVINGS):
            middle = (low + high) / 2
            short = self.survival(middle) > 1 - share
            low = np.where(short, middle, low)
            high = np.where(short, high, middle)
        if self.atoms:
            return high
        above_low = self.survival(low)
        fall = np.maximum(above_low - self.survival(high), 1e-300)
        return low + (high - low) * np.clip(above_low - (1 - share), 0, fall) / fall
