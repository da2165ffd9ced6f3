"""Absorb factors: take from each column its weighted least-squares fit on their dummies.

By the Frisch-Waugh-Lovell theorem, a regression among what is left has the slopes and the
residuals of the regression with every dummy. One factor needs only its levels' means.
"""

from collections.abc import Sequence

import numpy as np

from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.sampling import group_means


def absorb(factors: Sequence[Integers], mass: Floats, columns: Floats) -> Floats:
    """Return ``columns``, shaped (rows,) or (rows, k), less their fit on the factors.

    >>> absorb([np.array([0, 0, 1, 1])], np.ones(4), np.array([1.0, 3.0, 10.0, 20.0]))
    array([-1.,  1., -5.,  5.])
    """
    if not factors or not columns.size:
        return columns
    first = factors[0]
    demeaned = columns - group_means(first, mass, columns.T).T[first]
    if len(factors) == 1:
        return demeaned

    import within

    solution = within.solve_batch(
        np.asfortranarray(np.column_stack(factors), dtype=np.uint32),
        np.asfortranarray(demeaned.reshape(len(mass), -1)),
        weights=None if np.ptp(mass) == 0 else mass / mass.mean(),
        options=within.LsmrOptions(tol=1e-11, maxiter=10_000),
    )
    if not all(solution.converged):
        raise ArithmeticError("Absorbing the factors did not converge.")
    return np.reshape(solution.demeaned, columns.shape)


def singletons(factors: Sequence[Integers], units: Floats) -> Mask:
    """Return the rows that are alone in some level, or become so once others are dropped."""
    dropped = np.zeros(len(units), dtype=bool)
    while True:
        remaining = units * ~dropped
        alone = [np.bincount(codes, remaining)[codes] == 1 for codes in factors]
        if not (fresh := np.any(alone, axis=0) & ~dropped).any():
            return dropped
        dropped |= fresh


def _components(first: Integers, second: Integers) -> int:
    """Count the connected pieces of the graph in which each row joins its two levels."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    offset = int(first.max()) + 1
    size = offset + int(second.max()) + 1
    links = sparse.coo_array((np.ones(len(first)), (first, offset + second)), (size, size))
    return int(connected_components(links, directed=False)[0])


def dummy_rank(factors: Sequence[Integers]) -> int:
    """Return the rank of all the factors' dummies, whose levels are numbered from 0.

    It is exact for one or two factors (Abowd, Creecy and Kramarz 2002). With more it may be too
    high, which lowers the degrees of freedom and so errs on the safe side.
    """
    rank = 0
    for position, codes in enumerate(factors):
        redundant = max((_components(other, codes) for other in factors[:position]), default=0)
        rank += int(codes.max()) + 1 - redundant
    return rank


def nested(codes: Integers, cluster: Integers | Floats | Mask) -> bool:
    """Whether each level lies within one cluster, or has one value of any such array."""
    owner = np.zeros(int(codes.max()) + 1, dtype=cluster.dtype)
    owner[codes] = cluster
    return bool((owner[codes] == cluster).all())
