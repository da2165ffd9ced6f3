"""Convex or concave functions on a line, evaluated only where they may bend.

Such a function is straight between two points if it meets their chord anywhere between them.
"""

from collections.abc import Callable

import numpy as np

from assumptio_solvers.arrays import Floats

_ROUNDING = 1e-14  # of a function's size


def _meets_chord(positions: Floats, values: Floats) -> bool:
    """Whether the second of three points is so near the chord that all between them must be."""
    if not np.isfinite(values).all():
        return False
    share = (positions[1] - positions[0]) / (positions[2] - positions[0])
    gap = np.abs(values[0] + share * (values[2] - values[0]) - values[1])
    return bool(gap.max() <= _ROUNDING * min(share, 1 - share) * np.abs(values).max())


def along_line(positions: Floats, evaluate: Callable[[int], tuple[float, ...]]) -> Floats:
    """Return ``evaluate(i)`` for every i, in rows. The positions must strictly rise.

    Each value that it returns must be convex or concave in the position. Steps double while all are
    straight, so a few pieces cost a few evaluations, and no point is evaluated twice.
    """
    first = evaluate(0)
    values = np.tile(first, (len(positions), 1))
    known = {0}

    def visit(index: int) -> int:
        if index not in known:
            values[index] = evaluate(index)
            known.add(index)
        return index

    start = reached = 0
    while reached < len(positions) - 1:
        ahead = visit(min(reached + max(reached - start, 1), len(positions) - 1))
        three = [start, reached, ahead]
        if start < reached and _meets_chord(positions[three], values[three]):
            offsets = positions[reached + 1 : ahead, None] - positions[reached]
            slopes = (values[ahead] - values[reached]) / (positions[ahead] - positions[reached])
            values[reached + 1 : ahead] = values[reached] + offsets * slopes
            reached = ahead
        else:
            start = reached
            reached = visit(reached + 1)
    return values
