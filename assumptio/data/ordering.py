"""An order for the rows that depends on neither the order they came in nor any name.

Where a covariate has no ties, it gives the order. Otherwise rows are ordered by a hash, found by
colour refinement (Weisfeiler and Leman 1968): a level is known by the rows that hold it, a row by
its levels, and so on in turn. Numbers enter by their ranks, so units of measurement do not matter.
Names decide only among columns or levels that are exactly interchangeable.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from assumptio.data.columns import Column
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.sampling import Sampling

Hashes = NDArray[np.uint64]
_ROUNDS = 3


def by_first_appearance(codes: Integers | Floats) -> Integers:
    """Number the values from 0 in the order in which they first occur."""
    return np.asarray(pd.factorize(codes, use_na_sentinel=False)[0], dtype=np.int64)


def _mix(values: Hashes) -> Hashes:
    """Scramble whole numbers, by the last steps of SplitMix64 (Steele, Lea and Flood 2014)."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def _ranks(values: Floats | Integers) -> Integers:
    return np.unique(values, return_inverse=True)[1]


def _by_one_covariate(columns: Sequence[Column]) -> Integers | None:
    """Order by the continuous column with the heaviest tails, if it is clear and has no ties."""
    numbers = [c.values for c in columns if not c.discrete and not c.missing.any()]
    squares = (np.square(values - values.mean()) for values in numbers)
    kurtoses = np.array([each @ each / max(each.sum() ** 2, 1e-300) for each in squares])
    if not numbers or (kurtoses > kurtoses.max() * (1 - 1e-9)).sum() != 1:
        return None
    values = numbers[int(kurtoses.argmax())]
    order = np.argsort(values)
    return order if (np.diff(values[order]) > 0).all() else None


def _refined(start: Hashes, ranked: list[Integers], unordered: list[Integers]) -> Hashes:
    """Hash each row. Sums over columns and over rows keep the order of both out of it."""
    rows = start
    for _ in range(_ROUNDS):
        total = _mix(rows)
        for codes in ranked:
            hashes = _mix(codes.astype(np.uint64))
            total += _mix(hashes + _mix(hashes ^ rows).sum(keepdims=True))
        for codes in unordered:
            levels = np.zeros(codes.max() + 1, dtype=np.uint64)
            np.add.at(levels, codes, _mix(rows))
            total += _mix(levels)[codes]
        rows = total
    return rows


def _shuffle(rows: int) -> Integers:
    """A fixed shuffle, since a learner that splits its rows in turn must not meet them sorted."""
    return np.random.default_rng(0).permutation(rows)


def canonical_order(
    leading: Sequence[Column], rest: Sequence[Column], sampling: Sampling
) -> Integers:
    """Return the rows in order. ``rest`` and the sampling design only break ties."""
    if (order := _by_one_covariate(leading)) is not None:
        return order[_shuffle(sampling.rows)]
    first = [(column.discrete, _ranks(column.values)) for column in leading]
    later = [(column.factor, _ranks(column.values)) for column in rest]
    masses = (sampling.counts, sampling.weights)
    later += [(False, _ranks(values)) for values in masses if values is not None]
    clusters = (sampling.cluster, sampling.second_cluster, sampling.survey_key)
    later += [(True, _ranks(codes)) for codes in clusters if codes is not None]

    def hashed(start: Hashes, columns: list[tuple[bool, Integers]]) -> Hashes:
        ranked = [codes for labels, codes in columns if not labels]
        return _refined(start, ranked, [codes for labels, codes in columns if labels])

    zero = np.zeros(sampling.rows, dtype=np.uint64)
    coarse = hashed(zero, first)
    fine = hashed(hashed(coarse, later), first + later)
    literal = zero
    for _, codes in first + later:
        literal = _mix(literal + codes.astype(np.uint64))
    return np.lexsort((literal, fine, coarse))[_shuffle(sampling.rows)]
