"""Rubin's (1987) rules for an estimate from M completed data sets.

With W the mean of the M variances, B the variance between the M estimates, and d the degrees of
freedom that complete data would have, the mean of the estimates has variance

    V = W + (1 + 1/M) B.

With s = (1 + 1/M) B / V, its degrees of freedom (Barnard and Rubin 1999) have the reciprocal

    s^2 / (M - 1) + (d + 3) / ((d + 1) d (1 - s)).
"""

from typing import NamedTuple

import numpy as np

from assumptio_solvers.arrays import Floats


class Pooled(NamedTuple):
    """Pooled estimates, their standard errors and their degrees of freedom."""

    value: Floats
    se: Floats
    dof: Floats


def pool(values: Floats, errors: Floats, complete_dof: float) -> Pooled:
    """Pool finite estimates along the first axis, which runs over the data sets.

    >>> pooled = pool(np.array([1.0, 2.0, 3.0]), np.ones(3), np.inf)
    >>> [round(float(each), 4) for each in pooled]
    [2.0, 1.5275, 6.125]
    """
    count = len(values)
    between = (1 + 1 / count) * values.var(axis=0, ddof=1)
    variance = np.square(errors).mean(axis=0) + between
    share = between / np.maximum(variance, 1e-300)
    reciprocal = share**2 / (count - 1)
    if np.isfinite(complete_dof):
        observed = (complete_dof + 1) / (complete_dof + 3) * complete_dof * (1 - share)
        reciprocal = reciprocal + 1 / np.maximum(observed, 1e-300)
    # Where the imputations hold all of the variance, the formula would leave no freedom at all.
    dof = np.maximum(1 / np.maximum(reciprocal, 1e-12), 1.0)
    return Pooled(values.mean(axis=0), np.sqrt(variance), dof)
