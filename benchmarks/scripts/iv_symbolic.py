"""The dual's vertices by double description. A term is a row of integers, not an expression."""

import numpy as np

from benchmarks.scripts.response_types import instrument_program, shares


def independent(rows):
    """Return the rows that are no combination of earlier ones."""
    rest = rows.astype(float)
    kept = []
    for i, row in enumerate(rest):
        if row @ row > 1e-9:
            kept.append(i)
            rest -= np.outer(rest @ row, row / (row @ row))
    return kept


def vertices(seen, cost):
    """Return the vertices of {v: seen.T @ v <= cost}, from the rays of the cone above it."""
    size = len(seen) + 1
    types = np.unique(np.column_stack([cost, seen.T]), axis=0)  # sorted, so that rays stay few
    types = types[np.sort(np.unique(types[:, 1:], axis=0, return_index=True)[1])]  # the cheapest
    limits = np.vstack([np.eye(size)[-1], np.column_stack([-types[:, 1:], types[:, 0]])])
    start = independent(limits)
    rays = np.rint(np.linalg.inv(limits[start]).T * abs(np.linalg.det(limits[start]))).astype(int)
    tight = 1 - np.eye(size, dtype=np.float32)
    for limit in np.delete(limits, start, axis=0).astype(int):
        side = rays @ limit
        above = np.flatnonzero(side > 0)
        below = np.flatnonzero(side < 0)
        i, j = np.nonzero(tight[above] @ tight[below].T >= size - 2)
        shared = tight[above[i]] * tight[below[j]]
        edge = (shared @ (1 - tight).T == 0).sum(axis=1) == 2
        i = above[i[edge]]
        j = below[j[edge]]
        new = side[i, None] * rays[j] - side[j, None] * rays[i]
        rays = np.vstack([rays[side >= 0], new // np.gcd.reduce(new, axis=1, keepdims=True)])
        on = np.append(side[side >= 0] == 0, np.ones(len(new), bool))
        tight = np.column_stack([np.vstack([tight[side >= 0], shared[edge]]), on])
    rays = rays[rays[:, -1] > 0]
    return rays[:, :-1] / rays[:, -1:]


def solve(table):
    p = shares(table)
    seen, effect = instrument_program(*p.shape)
    cells = independent(seen)
    lower = vertices(seen[cells], effect)
    upper = -vertices(seen[cells], -effect)
    return {
        "lower": (lower @ p.ravel()[cells]).max(),
        "upper": (upper @ p.ravel()[cells]).min(),
        "lower_terms": len(lower),
        "upper_terms": len(upper),
    }
