"""Sets of effects at many points at once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from assumptio.language.claims import Claim
from assumptio_solvers.arrays import Floats, Integers

Pieces = tuple[tuple[float, float], ...]


def union(pieces: Iterable[tuple[float, float]]) -> Pieces:
    """Sort intervals and merge those that meet. Ones with a NaN end are dropped."""
    merged: list[tuple[float, float]] = []
    for lower, upper in sorted((float(a), float(b)) for a, b in pieces if a <= b):
        if merged and lower <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], upper))
        else:
            merged.append((lower, upper))
    return tuple(merged)


def magnitude(*ends: ArrayLike) -> float:
    """Return the greatest finite size among some ends, against which their rounding is judged."""
    sizes = np.abs(np.concatenate([np.ravel(each) for each in ends]))
    return float(sizes[np.isfinite(sizes)].max(initial=0.0))


@dataclass(frozen=True, eq=False)
class Sets:
    """One set of effects for each point.

    Parameters
    ----------
    lower, upper : ndarray
        Each set's least and greatest member. Both are NaN if it is empty.
    parts : sequence, optional
        Each set's intervals, needed only where some set has a gap. Build such sets with :meth:`of`.

    Examples
    --------
    >>> asm.Sets.of([[(2, 3), (0, 1)], []]).pieces(0)
    ((0.0, 1.0), (2.0, 3.0))
    """

    lower: Floats
    upper: Floats
    parts: Sequence[Pieces] | None = None

    @classmethod
    def of(cls, sets: Iterable[Iterable[tuple[float, float]]]) -> "Sets":
        parts = [union(pieces) for pieces in sets]
        hulls = [(p[0][0], p[-1][1]) if p else (np.nan, np.nan) for p in parts]
        lower, upper = np.array(hulls, dtype=float).reshape(-1, 2).T
        return cls(lower, upper, parts if any(len(p) > 1 for p in parts) else None)

    @classmethod
    def joined(cls, batches: Sequence["Sets"]) -> "Sets":
        """Put batches end to end."""
        if any(batch.parts is not None for batch in batches):
            return cls.of(batch.pieces(i) for batch in batches for i in range(len(batch.lower)))
        ends = [np.concatenate([getattr(b, end) for b in batches]) for end in ("lower", "upper")]
        return cls(ends[0], ends[1])

    def take(self, places: Integers) -> "Sets":
        """Return the sets at some places, which may repeat."""
        parts = None if self.parts is None else [self.parts[place] for place in places]
        return Sets(self.lower[places], self.upper[places], parts)

    def pieces(self, index: int) -> Pieces:
        if self.parts is not None:
            return self.parts[index]
        lower = float(self.lower[index]) + 0.0
        upper = float(self.upper[index]) + 0.0
        return () if np.isnan(lower) else ((lower, upper),)

    def margin(self, claim: Claim) -> Floats:
        """Return each set's distance from overturning the claim, NaN for an empty set."""
        if self.parts is None or not claim.zonal:
            return claim.margin(self.lower, self.upper)
        return np.array([claim.margin(*np.array(p).T).min() if p else np.nan for p in self.parts])
