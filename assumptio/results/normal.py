"""Critical values of the normal and Student distributions."""

from typing import Any

import numpy as np
from scipy import special

from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.roots import boundary

_MOST_DEVIATE = 8.0  # beyond it a level rounds to 1


def quantile(level: float, sides: int, dof: Any = np.inf) -> Any:
    """Return the critical value that leaves (1 - level) / sides in the upper tail, for each dof."""
    tail = (1 - level) / sides
    if np.ndim(dof):
        return np.array([quantile(level, sides, each) for each in dof])
    return -float(special.ndtri(tail) if np.isinf(dof) else special.stdtrit(dof, tail))


def widened_level(level: float, sides: int, ratio: float) -> float:
    """Return the level whose normal critical value is ``ratio`` times that of ``level``."""
    deviate = np.clip(ratio * quantile(level, sides), -_MOST_DEVIATE, _MOST_DEVIATE)
    return float(1 - sides * special.ndtr(-deviate))


def distribution(deviate: Floats, dof: Floats | float = np.inf) -> Floats:
    """Return the normal or Student distribution function."""
    if not np.ndim(dof):
        return special.ndtr(deviate) if np.isinf(dof) else special.stdtr(dof, deviate)
    normal = np.isinf(dof)
    return np.where(
        normal, special.ndtr(deviate), special.stdtr(np.where(normal, 1.0, dof), deviate)
    )


def imbens_manski(
    width: Floats, error: Floats, level: float, dof: Floats | float = np.inf
) -> Floats:
    """Return the C with F(C + width / error) - F(-C) = level (Imbens and Manski 2004)."""
    with np.errstate(all="ignore"):
        gap = np.nan_to_num(width / error, nan=0.0, posinf=np.inf)

    def probe(c: Floats, which: Integers) -> tuple[Floats, Mask]:
        their_dof = dof[which] if isinstance(dof, np.ndarray) else dof
        excess = distribution(c + gap[which], their_dof) - distribution(-c, their_dof) - level
        return excess, excess >= 0

    every = np.arange(len(gap))
    two, one = (np.full(len(gap), quantile(level, sides, dof)) for sides in (2, 1))
    return boundary(probe, two, one, probe(two, every)[0], probe(one, every)[0], 1e-13)[0]
