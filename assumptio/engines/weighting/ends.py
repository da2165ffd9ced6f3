"""The estimand's two ends at one Lambda: its baseline, less and plus the unseen means' radii."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from assumptio.engines.weighting.unseen import Unseen
from assumptio.estimation.nuisances import Nuisances
from assumptio.inference.estimate import Estimate, JointMoments
from assumptio_solvers.arrays import Floats


class Shifts(ABC):
    """A way of finding how far the model moves one mean."""

    @abstractmethod
    def at(self, limit: float, start: Any) -> tuple[Estimate, Any]:
        """Return the greatest fall and rise at Lambda = ``limit``, and what was fitted for them.

        ``start`` is None, or what was fitted at a smaller limit. Both moves are signed.
        """


class Ends(NamedTuple):
    """The estimand's two ends, and the fits that give the next Lambda a warm start."""

    moments: JointMoments
    fits: Any = None

    @property
    def values(self) -> Floats:
        return self.moments.values


@dataclass(frozen=True, eq=False)
class Envelope:
    """A baseline and signed shifts, whose extremes can be reached together (Dorn and Guo 2023).

    ``finish`` gives the ends their degrees of freedom.
    """

    baseline: Estimate
    parts: Sequence[tuple[int, Shifts]]
    finish: Callable[[Estimate], Estimate]

    def at(self, limit: float, start: Any = None) -> Ends:
        if limit <= 1 or not self.parts:
            return Ends(self.finish(self.baseline + np.zeros(2)).moments, [])
        ends = self.baseline
        fits = []
        for index, (sign, part) in enumerate(self.parts):
            shifts, fit = part.at(limit, start[index] if start else None)
            ends = ends + shifts if sign > 0 else ends - shifts[::-1]
            fits.append(fit)
        return Ends(self.finish(ends).moments, fits)


def worst_case(nuisances: Nuisances, parts: Sequence[Unseen], support: Floats) -> Ends:
    """Return the bounds that the outcome's range gives alone (Manski 1990), for a treatment."""
    design = nuisances.design
    known = np.isfinite(support)
    values = np.zeros((2, len(nuisances.table)))
    signs = (1,) if nuisances.comparison is None else nuisances.comparison.signs
    for arm, sign in zip(design.arms, signs, strict=True):
        values += sign * nuisances.outcome * arm.rows
    bounded = np.ones(2, dtype=bool)
    for part in parts:
        values += part.sign * np.outer(np.where(known, support, 0.0)[:: part.sign], part.others)
        bounded &= known[:: part.sign]
    ends = Estimate.mean(design, values, nuisances.population).with_dof(np.ones(len(values.T)), 1)
    return Ends((ends + np.where(bounded, 0.0, [-np.inf, np.inf])).moments)


def whole_range(signs: Sequence[int], support: Floats) -> Ends:
    """Return the least and greatest values that a signed sum of means could have with any data."""
    values = np.sum([sign * support[::sign] for sign in signs], axis=0)
    return Ends(JointMoments.normal(values, np.zeros((2, 2))))
