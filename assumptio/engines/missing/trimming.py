"""The two ends of Lee's bounds, with what their intervals need.

Say the treated are recorded more often. For any cut c, the effect among those always recorded is
at least (E₁[R min(Y - c, 0)] - E₀[R (Y - c)]) / E₀[R], with equality to Lee's bound where c
leaves below it a share r₀ / r₁ of the recorded. So an end is a ratio of standardised means, and
the cut adds no error to first order, unless outcomes are tied near it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from assumptio.estimation.arms import CellContrast
from assumptio.inference.estimate import Estimate
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.trimming import lowest

_SPREADS = np.array([0, -1, 1, -3, 3])  # standard errors by which the kept share is moved


@dataclass(frozen=True)
class LeeEnd:
    """An end's ``value``, its standard error, and how far in noise is expected to have moved it."""

    value: float
    se: float
    optimism: float
    obstacle: str | None


def _kink_factor(angle: float) -> float:
    """Return how much a critical value grows for the greatest of a curve of normal deviates.

    The chance of passing z is at most Φ(-z) + angle exp(-z²/2) / 2π (Hotelling 1939).
    """

    def excess(z: float) -> float:
        return special.ndtr(-z) + angle * np.exp(-z * z / 2) / (2 * np.pi) - 0.05

    return optimize.brentq(excess, 1, 6) / -special.ndtri(0.05)


class TrimmedArm:
    """Trim the arm ``fuller`` down to the other's rate of recording, within each of ``groups``."""

    def __init__(
        self, average: CellContrast, y: Floats, fuller: Mask, groups: list[Integers]
    ) -> None:
        self.average = average
        self.recorded = ~np.isnan(y)
        self.y = np.nan_to_num(y)
        self.fuller = fuller
        self.groups = groups
        self.sampling = average.table.sampling
        self.other = (average.representer != 0) & ~fuller
        self.mass = self.sampling.share * np.abs(average.representer)
        # Contrasts are taken as the fuller arm less the other.
        self.sign = 1.0 if fuller is average.design.arms[1].rows else -1.0
        self._always = self.contrast(-1.0 * self.other * self.recorded)
        self.always = float(self._always.value)

    def contrast(self, values: Floats) -> Estimate:
        """Return the standardised mean in the fuller arm less that in the other."""
        return self.average.apply(values) * self.sign

    def _kept(self, seen: Integers, rows: Integers) -> tuple[float, float]:
        """Return the share of the recorded to keep, and about how far noise moves it and the cut."""
        counts = np.ones(len(self.y)) if self.sampling.counts is None else self.sampling.counts
        rates = []
        noise = 0.0
        for arm in (rows[self.other[rows]], rows[self.fuller[rows]]):
            share = self.mass[arm] / self.mass[arm].sum()
            rates.append(rate := share @ self.recorded[arm])
            noise += (1 - rate) / rate * (share**2 / counts[arm]).sum()
        kept = min(rates[0] / rates[1], 1.0)
        share = self.mass[seen] / self.mass[seen].sum()
        noise = kept**2 * noise + kept * (1 - kept) * (share**2 / counts[seen]).sum()
        return kept, 0.0 if self.sampling.exact else float(np.sqrt(max(noise, 0)))

    def _at_cuts(self, y: Floats, cuts: Floats) -> Estimate:
        gap = y - cuts
        trimmed = self.recorded * np.where(self.fuller, np.minimum(gap, 0), gap)
        return self.contrast(trimmed) / self._always

    def least(self, sign: float) -> LeeEnd:
        """Return the lower bound for the outcome times ``sign``, in the fuller arm less the other."""
        y = sign * self.y
        total = 0.0
        tied = False
        cuts = np.zeros((len(_SPREADS), len(y)))
        for rows in self.groups:
            seen, against = (rows[(arm & self.recorded)[rows]] for arm in (self.fuller, self.other))
            if not len(seen):
                continue
            kept, noise = self._kept(seen, rows) if len(against) else (0.0, 0.0)
            cut_points, means = lowest(y[seen], self.mass[seen], kept + noise * _SPREADS)
            cuts[:, rows] = cut_points[:, None]
            total += self.mass[against] @ (means[0] - y[against])
            near = seen[(y[seen] >= cut_points[-2]) & (y[seen] <= cut_points[-1])]
            units = self.sampling.take(near).units
            tied |= cut_points[-2] < cut_points[-1] and 2 * len(np.unique(y[near])) <= units
        estimates = Estimate.stack([self._at_cuts(y, each) for each in cuts])
        values = estimates.value
        obstacle = estimates.moments.obstacle
        scores = estimates[[3, 0, 4]].scores().T if obstacle is None else np.zeros((1, 3))
        sizes = np.linalg.norm(scores, axis=0)
        factor = 1.0
        if tied and sizes.all():
            cosines = scores[:, 1] @ scores[:, ::2] / (sizes[1] * sizes[::2])
            factor *= _kink_factor(float(np.arccos(np.clip(cosines, -1, 1)).sum()))
        # Each stratum's cut is the best for its own noise. One such gain is negligible; many add up.
        optimism = max(2 * values[0] - values[1] - values[2], 0.0) * (len(self.groups) > 1)
        return LeeEnd(
            total / self.always,
            0.0 if obstacle else float(estimates.se[0]) * factor,
            optimism,
            obstacle,
        )
