"""What a method gives at one Lambda, and how the arms' bounds add up to the estimand's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from assumptio.engines.weighting.sample import Arm, Sample
from assumptio_solvers.arrays import Floats
from assumptio_solvers.sampling import Sampling

#: The lower end is minus the upper end of minus the outcome.
SIDES = (-1, 1)


class ArmEnds(NamedTuple):
    """The lower and upper end of one mean, and a row of influence values for each.

    ``fits`` holds whatever gives the next Lambda a warm start.
    """

    values: Floats
    influence: Floats
    fits: Any = None


class ArmBounds(ABC):
    """A way of bounding one arm's mean."""

    @abstractmethod
    def at(self, limit: float, start: Any) -> ArmEnds:
        """Return the ends at Lambda = ``limit``; ``start`` is None or the fits at a smaller one."""


class Imputing(ArmBounds):
    """A method that scores each row by what it adds for the outcomes that were not seen."""

    def __init__(self, sample: Sample, arm: Arm) -> None:
        self.sampling, self.target = sample.sampling, sample.target(arm)
        self.own = sample.y * arm.rows * arm.everyone
        self.scale = float(self.target.max())

    @abstractmethod
    def unseen(self, limit: float, start: Any) -> tuple[Floats, Any]:
        """Return two rows of scores, whose means are the ends of E[Y(arm); not in the arm]."""

    def scores(self, limit: float, start: Any) -> tuple[Floats, Any]:
        unseen, fits = self.unseen(limit, start)
        return self.own + self.scale * unseen, fits

    def at(self, limit: float, start: Any) -> ArmEnds:
        scores, fits = self.scores(limit, start)
        values = scores @ self.sampling.share
        return ArmEnds(values, scores - values[:, None] * self.target, fits)


class WorstCase(Imputing):
    """The bounds that the outcome's range gives alone (Manski 1990), for finite ends."""

    def __init__(self, sample: Sample, arm: Arm, support: Floats) -> None:
        super().__init__(sample, arm)
        self.extremes = np.outer(support, ~arm.rows)

    def unseen(self, limit: float, start: Any) -> tuple[Floats, Any]:
        return self.extremes, None


class Ends(NamedTuple):
    """The estimand's two ends, their standard errors, and each arm's fits."""

    values: Floats
    errors: Floats
    fits: Any = None


@dataclass(frozen=True, eq=False)
class Total:
    """A seen mean plus signed bounds; their extremes can be reached together (Dorn and Guo 2023).

    ``inflation`` scales each row's influence, as a correction for small samples.
    """

    sampling: Sampling
    parts: Sequence[tuple[int, ArmBounds]]
    seen: tuple[float, Floats | float] = (0.0, 0.0)
    inflation: Floats | None = None

    @classmethod
    def of(cls, sample: Sample, bounds: Sequence[ArmBounds]) -> "Total":
        parts = [(arm.sign, each) for arm, each in zip(sample.arms, bounds, strict=True)]
        return cls(sample.sampling, parts, sample.seen_mean)

    def at(self, limit: float, start: Any = None) -> Ends:
        values = np.full(2, self.seen[0])
        influence, fits = np.zeros((2, self.sampling.rows)) + self.seen[1], []
        for index, (sign, bounds) in enumerate(self.parts):
            ends = bounds.at(limit, None if start is None else start[index])
            values += sign * ends.values[::sign]
            influence += sign * ends.influence[::sign]
            fits.append(ends.fits)
        if self.inflation is None:
            return Ends(values, self.sampling.errors(influence.T, 1), fits)
        return Ends(values, self.sampling.errors((influence * self.inflation).T), fits)
