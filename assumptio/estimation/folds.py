"""Deal rows into folds, so that no row's prediction is fitted to that row."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from assumptio.data.ordering import by_first_appearance
from assumptio.data.table import Table
from assumptio.errors import Refused
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.sampling import Sampling, group_means

MAX_UNITS = 10_000_000


def one_row_for_each_unit(table: Table) -> Table:
    """Write counts out as rows, since independent units must not all share one fold."""
    sampling = table.sampling
    if sampling.counts is None or sampling.cluster is not None:
        return table
    if sampling.units > MAX_UNITS:
        raise Refused(
            f"The counts add up to {sampling.units:,.0f} units, and at most {MAX_UNITS:,} can be "
            "dealt into folds. Use estimator=asm.AIPW(folds=1), which loses nothing with so many "
            "to a row."
        )
    table = table.take(np.repeat(np.arange(len(table)), sampling.counts.astype(np.int64)))
    return replace(table, sampling=replace(table.sampling, counts=None))


def _dealt(count: int, folds: int, seed: int, strata: Sequence[Integers | Floats]) -> Integers:
    """Deal things at random, and evenly within each stratum; the last stratum is the broadest."""
    shuffled = np.random.default_rng(seed).permutation(count)
    order = np.lexsort([shuffled, *map(by_first_appearance, strata)])
    assigned = np.empty(count, dtype=np.int64)
    assigned[order] = np.arange(count) % folds
    return assigned


def assign_folds(
    sampling: Sampling, folds: int, seed: int, strata: Sequence[Integers | Floats], *, whole: bool
) -> Integers:
    """Return each row's fold. The rows must be in canonical order.

    Clusters stay together if ``whole``. An exact population has no noise to overfit, and gets one
    fold.
    """
    if folds == 1 or sampling.exact:
        return np.zeros(sampling.rows, dtype=np.int64)
    clusters = sampling.cluster_codes
    if clusters is None or not whole:
        return _dealt(sampling.rows, folds, seed, strata)
    # Clusters that lie wholly in one arm are spread evenly over the folds.
    kinds = []
    for stratum in strata[:1]:
        mean = group_means(clusters, np.ones(sampling.rows), by_first_appearance(stratum) * 1.0)
        kinds.append(np.where(mean == np.round(mean), mean, -1))
    return _dealt(int(clusters.max()) + 1, folds, seed, kinds)[clusters]
