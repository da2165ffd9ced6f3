"""Cells of discrete covariates: when they suffice, so that no model is needed."""

from collections.abc import Sequence

import numpy as np

from assumptio.data.table import Table
from assumptio.estimation.comparison import Comparison
from assumptio_solvers.arrays import Integers, Mask


def strata_of(table: Table, variables: Sequence[str]) -> Integers | None:
    """Number the combinations of the variables, if those are discrete or the table is exact."""
    if not table.sampling.exact and not all(table[name].discrete for name in variables):
        return None
    return table.strata(variables)[0]


def uncovered(strata: Integers, rows: Mask, population: Mask) -> Mask:
    """Return the rows of the ``population`` whose stratum holds none of ``rows``."""
    return population & (np.bincount(strata, rows) == 0)[strata]


def cells_suffice(table: Table, comparison: Comparison, covariates: Sequence[str]) -> bool:
    """Whether each arm compared occurs in every stratum of the target population."""
    if not table[comparison.treatment].discrete or not comparison.is_observed(table):
        return False
    if (strata := strata_of(table, covariates)) is None:
        return False
    arms = comparison.arms(table)
    population = arms[-1].rows if comparison.on_treated else np.ones(len(table), dtype=bool)
    return not any(uncovered(strata, arm.rows, population).any() for arm in arms)
