"""Make a noisy lower bound nonincreasing in Lambda, at the cost of a few evaluations.

On a coarse grid the bound is replaced by its least value so far, which only adds coverage. Between two
knots, each midpoint's value is held between those of its neighbours, down to a fine spacing below
which values are interpolated. Every Lambda so meets the same nodes, in whatever order it is asked.
"""

import math
from collections.abc import Callable

import numpy as np

from assumptio_solvers.arrays import Floats

KNOTS = (1.0, 1.25, 1.5, 2.0, 3.0, 5.0, 10.0, 30.0, 100.0, 1e3, 1e4)


def nested(bound: Callable[[float], Floats], limit: float, halvings: int) -> Floats:
    """Return the nested version of ``bound`` at a limit. Plus infinity stands for an empty set.

    The gap between two knots is halved ``halvings`` times. Beyond the last knot it is the bound at
    infinity.
    """
    left = bound(near := KNOTS[0])
    for far in KNOTS[1:]:
        if limit == near:
            return left
        right = np.minimum(left, bound(far))
        if limit < far:
            break
        near = far
        left = right
    else:
        return left if limit == near else np.minimum(left, bound(math.inf))

    for _ in range(halvings):
        middle = (near + far) / 2
        if (left == right).all():
            return left
        value = np.clip(bound(middle), right, left)
        if limit == middle:
            return value
        if limit < middle:
            far = middle
            right = value
        else:
            near = middle
            left = value
    finite = np.isfinite(left) & np.isfinite(right)
    drop = np.subtract(left, right, out=np.zeros(len(left)), where=finite)
    return right + drop * (far - limit) / (far - near)
