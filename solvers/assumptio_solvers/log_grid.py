"""Interpolation between the knots of a grid, linear in the logarithm."""

from typing import NamedTuple

import numpy as np

from assumptio_solvers.arrays import Floats, Integers


class Brackets(NamedTuple):
    """The knots on either side of each value, and the ``share`` of the way from one to the other."""

    below: Integers
    above: Integers
    share: Floats


def brackets(knots: Floats, values: Floats) -> Brackets:
    """Place positive values among rising knots. A value on a knot has that knot on both sides.

    >>> brackets(np.array([1.0, 4.0]), np.array([2.0, 4.0]))
    Brackets(below=array([0, 1]), above=array([1, 1]), share=array([0.5, 0. ]))
    """
    below = np.searchsorted(knots, values, side="right") - 1
    above = np.minimum(below + (values > knots[below]), len(knots) - 1)
    span = np.log(knots[above] / knots[below])
    return Brackets(below, above, np.log(values / knots[below]) / np.where(span > 0, span, np.inf))
