"""From a standard error to a confidence limit.

A limit lies a margin m from its estimate. With c the normal or Student critical value, the margin
is c * se, except where a small arm has a skewed outcome. There a sample that missed the long tail
has both too low a mean and too low a variance, and a sample with no events has no variance at all.

So the variance is taken at the limit, not at the estimate, as in Wilson's (1927) interval. If an
arm's variance V grows by s for each unit that its mean moves, its margin solves

    m^2 = c^2 (V + s m).

The arms' margins add in squares (Newcombe 1998). For two proportions this is Newcombe's interval,
except that a margin is never made shorter than c * se.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.roots import boundary

# Below this ratio of s to se the skewness costs a two-sided interval no coverage, and is ignored.
# It counts in full from twice this.
_SLIGHT_SKEW = 0.05
_FARTHEST = 1e3  # critical values


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The standard errors of some estimates.

    Where skewness matters, each arm has its part of the variance in ``arm_variances`` and its s
    in ``variance_slopes``. These two have one more axis than ``se``, the last, for the arms.
    """

    se: Floats
    arm_variances: Floats | None = None
    variance_slopes: Floats | None = None

    @classmethod
    def stack(cls, parts: "list[Uncertainty]") -> "Uncertainty":
        """Join several along a new first axis."""
        se = np.array([part.se for part in parts])
        shapes = [part.arm_variances.shape for part in parts if part.arm_variances is not None]
        if not shapes:
            return cls(se)
        zero = np.zeros(shapes[0])
        return cls(
            se,
            np.array([zero if p.arm_variances is None else p.arm_variances for p in parts]),
            np.array([zero if p.variance_slopes is None else p.variance_slopes for p in parts]),
        )

    def __getitem__(self, index: Any) -> "Uncertainty":
        fields = self.se, self.arm_variances, self.variance_slopes
        return Uncertainty(*(None if each is None else each[index] for each in fields))  # type: ignore[arg-type]

    @property
    def skewed(self) -> bool:
        """Whether some margin is more than a multiple of the standard error."""
        return self.variance_slopes is not None and bool(self._slopes().any())

    def _slopes(self) -> Floats:
        assert self.variance_slopes is not None
        ratio = np.abs(self.variance_slopes) / np.maximum(self.se, 1e-150)[..., None]
        return self.variance_slopes * np.clip(ratio / _SLIGHT_SKEW - 1, 0, 1)

    def margin(self, critical: Floats | float, side: Floats | int) -> Floats:
        """Return how far a limit lies below (``side`` -1) or above (1) the estimate.

        A negative critical value gives minus the margin on the other side.
        """
        plain = critical * self.se
        if self.arm_variances is None:
            return plain
        squared = np.square(critical)[..., None]
        half = squared * (side * np.sign(critical))[..., None] * self._slopes() / 2
        margins = half + np.sqrt(half**2 + squared * self.arm_variances)
        excess = (margins**2 - squared * self.arm_variances).sum(axis=-1)
        return np.sign(critical) * np.sqrt(plain**2 + np.maximum(excess, 0))

    def deviate(self, distance: Floats, side: int) -> Floats:
        """Return the critical value at which the margin is ``distance``; NaN for 0 over 0."""
        with np.errstate(all="ignore"):
            plain = distance / self.se
        if not self.skewed:
            return plain

        def probe(critical: Floats, which: Integers) -> tuple[Floats, Mask]:
            spare = np.abs(distance[which]) - np.abs(self[which].margin(critical, side))
            return spare, spare >= 0

        every = np.arange(len(plain))
        zero = np.zeros(len(plain))
        far = np.clip(np.nan_to_num(plain), -_FARTHEST, _FARTHEST)
        root = boundary(probe, zero, far, np.abs(distance), probe(far, every)[0], 1e-11)[0]
        return np.where(np.isfinite(distance), root, plain)
