"""Discrete covariates: the sharp bounds of each cell's own distribution, with no model."""

from dataclasses import replace
from typing import Any

import numpy as np

from assumptio.engines.weighting.ends import SIDES, Imputing, Total
from assumptio.engines.weighting.sample import Arm, Sample
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.envelopes import premium

# A cell's own tails are too short by about one over its rows. For a continuous outcome that must
# be small, and no more than the standard error: so a cell needs as many rows as there are cells.
_ROWS_PER_CELL = 20


def strata_of(sample: Sample, *, any_size: bool = False) -> Integers | None:
    """Number the strata, if the covariates are discrete and every arm fills those it needs."""
    table = sample.table
    if not all(table[name].discrete for name in sample.covariates):
        return None
    strata, first = table.strata(sample.covariates)
    small = any_size or len(first) == 1 or table[sample.outcome].discrete
    for arm in sample.arms:
        cells = np.bincount(strata[arm.rows], minlength=len(first)) > 0
        if not cells[strata].all():
            return None
        needed = len(first) * max(_ROWS_PER_CELL, len(first))
        if not small and sample.effective_rows(arm.rows) < needed:
            return None
    return strata


class Cells(Imputing):
    """The doubly-valid scores with each cell's own odds, quantiles and means."""

    def __init__(self, sample: Sample, arm: Arm, strata: Integers) -> None:
        super().__init__(sample, arm)
        share, self.strata, self.y, self.others = sample.sampling.share, strata, sample.y, ~arm.rows
        inside = np.bincount(strata, share * arm.rows)
        self.within = share * arm.rows / inside[strata]
        self.odds = (np.bincount(strata, share * self.others) / inside)[strata] * arm.rows
        rows = np.flatnonzero(arm.rows)
        self.orders = [rows[np.lexsort((side * self.y[rows], strata[rows]))] for side in SIDES]
        self.reached = [np.cumsum(self.within[order]) for order in self.orders]
        self.last = np.cumsum(np.bincount(strata[rows])) - 1

    def unseen(self, limit: float, start: Any) -> tuple[Floats, Any]:
        scores, first = np.empty((2, len(self.y))), np.append(0, self.last[:-1] + 1)
        for end, side in enumerate(SIDES):
            order, reached, y = self.orders[end], self.reached[end], side * self.y
            # The allowance keeps a quantile that falls exactly on a row from slipping by rounding.
            tail = 1 / (limit + 1) * (1 + 1e-10)
            ranks = np.clip(np.searchsorted(reached, reached[self.last] - tail), first, self.last)
            tilted = y + premium(y - y[order[ranks]][self.strata], limit) * ~self.others
            mean = np.bincount(self.strata, self.within * tilted)[self.strata]
            scores[end] = side * (self.odds * (tilted - mean) + self.others * mean)
        return scores, None


def with_small_sample_errors(total: Total, sample: Sample, strata: Integers) -> tuple[Total, float]:
    """Give each arm's variance its own degrees of freedom, and a t interval the least of them."""
    sampling = sample.sampling
    if sampling.exact or sampling.cluster is not None:
        return total, sampling.dof(1)
    inflation, dof = np.ones(sampling.rows), sampling.units - 1
    for rows in (arm.rows for arm in sample.groups):
        units = sampling.take(rows).units
        means = 1 if rows is sample.observed else int(strata.max()) + 1
        inflation[rows] = np.sqrt(units / (units - means)) if units > means else np.nan
        if np.ptp(sample.y[rows]) > 0:
            dof = min(dof, max(units - means, 1))
    return replace(total, inflation=inflation), dof
