"""The vertices of a linear program's dual, in exact integers, by double description.

Source: Motzkin, Raiffa, Thompson and Thrall (1953).
"""

from fractions import Fraction
from math import gcd, lcm
from typing import Any

import numpy as np

from assumptio_solvers.arrays import Mask

_BLOCK = 4_000_000  # entries of the largest temporary array


class TooMany(Exception):
    """The enumeration has passed its budget."""


def _whole(line: Any) -> list[int]:
    scale = lcm(*(value.denominator for value in line))
    return [int(value * scale) for value in line]


def independent(lines: Any) -> list[int]:
    """Return the positions of the first maximal set of linearly independent integer rows."""
    pivots: list[tuple[int, list[int]]] = []
    kept: list[int] = []
    for position, given in enumerate(lines):
        line = [int(value) for value in given]
        for place, pivot in pivots:
            if line[place]:
                line = [
                    pivot[place] * a - line[place] * b for a, b in zip(line, pivot, strict=True)
                ]
        if common := gcd(*line):
            pivots.append((next(i for i, a in enumerate(line) if a), [a // common for a in line]))
            kept.append(position)
            if len(kept) == len(line):
                break
    return kept


def _inverse_columns(square: Any) -> list[list[int]]:
    """Return the columns of the inverse, each scaled to whole numbers."""
    size = len(square)
    rows = [[*map(int, row), *(int(i == j) for j in range(size))] for i, row in enumerate(square)]
    for place in range(size):
        swap = next(i for i in range(place, size) if rows[i][place])
        rows.insert(place, rows.pop(swap))
        pivot = rows[place]
        for i, row in enumerate(rows):
            if i != place and row[place]:
                line = [pivot[place] * a - row[place] * b for a, b in zip(row, pivot, strict=True)]
                common = gcd(*line)
                rows[i] = [a // common for a in line]
    return [
        _whole([Fraction(row[size + j], row[i]) for i, row in enumerate(rows)]) for j in range(size)
    ]


def _neighbours(tight: Any, above: Any, below: Any, dimension: int) -> tuple[Any, Any]:
    """Return the pairs of rays that are tight on enough of the same limits to be adjacent."""
    firsts = []
    seconds = []
    step = max(_BLOCK // max(len(below), 1), 1)
    for start in range(0, len(above), step):
        some = above[start : start + step]
        i, j = np.nonzero(tight[some] @ tight[below].T >= dimension - 2)
        firsts.append(some[i])
        seconds.append(below[j])
    return np.concatenate(firsts), np.concatenate(seconds)


def _rays_tight_on(tight: Any) -> Any:
    """Return, for each eight limits and each subset of them, the bit set of rays tight on them all."""
    rays, limits = tight.shape
    flags = np.zeros((-(-limits // 8) * 8, -(-rays // 64) * 64), bool)
    flags[:limits, :rays] = tight.T
    bit_sets = np.packbits(flags, axis=1, bitorder="little").view(np.uint64)
    bit_sets = bit_sets.reshape(-1, 8, bit_sets.shape[1])
    every = np.packbits(np.arange(flags.shape[1]) < rays, bitorder="little").view(np.uint64)
    tables = np.tile(every, (len(bit_sets), 256, 1))
    for bit in range(8):
        tables[:, 2**bit : 2 ** (bit + 1)] = tables[:, : 2**bit] & bit_sets[:, bit, None]
    return tables


def _adjacent(tight: Any, first: Any, second: Any) -> tuple[Any, Any]:
    """Keep the pairs that share a face on which no third ray lies."""
    tables = _rays_tight_on(tight)
    subsets = np.packbits(tight.astype(bool), axis=1, bitorder="little")
    step = max(_BLOCK // len(tight), 1)
    kept = np.zeros(len(first), bool)
    for start in range(0, len(first), step):
        part = slice(start, start + step)
        shared = subsets[first[part]] & subsets[second[part]]
        on_face = tables[0][shared[:, 0]]
        for table, subset in zip(tables[1:], shared.T[1:], strict=True):
            on_face &= table[subset]
        for own in (first[part], second[part]):
            on_face.view(np.uint8)[np.arange(len(own)), own // 8] ^= (1 << own % 8).astype(np.uint8)
        kept[part] = ~on_face.any(axis=1)
    return first[kept], second[kept]


def extreme_rays(limits: Any, most: int, work: float) -> Any:
    """Return the extreme rays of the pointed cone ``limits @ ray >= 0``, as rows of integers.

    Raises TooMany past ``most`` rays at any stage, or past ``work`` multiplications in all.
    """
    dimension = limits.shape[1]
    start = independent(limits)
    rays = np.array(_inverse_columns(limits[start]), dtype=object)
    tight = (1 - np.eye(dimension)).astype(np.float32)
    for limit in np.delete(limits, start, axis=0):
        small = int(np.abs(rays).max()) ** 2 * int(np.abs(limit).sum()) < 2**61
        rays = rays.astype(np.int64 if small else object, copy=False)
        side = rays @ limit.astype(rays.dtype)
        above = np.flatnonzero(side > 0)
        below = np.flatnonzero(side < 0)
        if not below.size:
            continue
        first = second = np.empty(0, np.int64)
        if above.size:
            first, second = _neighbours(tight, above, below, dimension)
            work -= (len(above) * len(below) + len(first) * len(rays)) * tight.shape[1]
            if work < 0:
                raise TooMany
            first, second = _adjacent(tight, first, second)
        new = side[first, None] * rays[second] - side[second, None] * rays[first]
        new //= np.gcd.reduce(new, axis=1, keepdims=True, initial=0)
        kept = side >= 0
        rays = np.vstack([rays[kept], new])
        on = np.append(side[kept] == 0, np.ones(len(new), bool))
        tight = np.column_stack([np.vstack([tight[kept], tight[first] * tight[second]]), on])
        if len(rays) > most:
            raise TooMany
    return rays


def dual_vertices(
    matrix: Any, cost: Any, equal: Mask, free: Mask, most: int, work: float
) -> tuple[list[int], Any, Any]:
    """Return the vertices of {y: matrix.T @ y <= cost}, for arrays of fractions.

    y is not negative outside ``equal``, and a ``free`` column's inequality is an equality. The
    answer is the rows kept (dependent equalities are dropped, the later first), the vertices'
    numerators on those rows, and their denominators.
    """
    equalities = np.flatnonzero(equal)
    kept = equalities[independent([_whole(line) for line in matrix[equalities]])].tolist()
    signed = np.flatnonzero(~equal).tolist()
    rows = kept + signed
    size = len(kept) + len(signed)
    columns = {(price, *line) for price, line in zip(cost, matrix[rows].T, strict=True)}
    columns |= {(-p, *-line) for p, line in zip(cost[free], matrix[rows].T[free], strict=True)}
    cheapest = {line[1:]: line for line in sorted(columns, reverse=True)}
    limits = [[int(i == j) for j in range(size + 1)] for i in range(len(kept), size + 1)]
    limits += [_whole([*(-a for a in line[1:]), line[0]]) for line in sorted(cheapest.values())]
    rays = extreme_rays(np.array(limits, dtype=object), most, work)
    vertices = rays[rays[:, -1] > 0]
    return rows, vertices[:, :-1], vertices[:, -1]
