"""The sampling error of a program's statistics, and a box of limits that holds them all.

Each statistic is a ratio of sums over cells. By the delta method its error is that of the numerator,
less the statistic times that of the denominator, over the denominator.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse, special

from assumptio.engines.convex.cell_covariance import CellRows, covariance_root, in_name_free_order
from assumptio.engines.convex.cell_statistics import CellStatistics, StatisticFamily
from assumptio.inference.design import Arm, SamplingDesign
from assumptio.language.terms import Quantity
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.intersection_bounds import StatisticCovariance


def _propagated(
    statistics: CellStatistics, root: sparse.csr_array, units: float, dof: float
) -> StatisticCovariance:
    """Return the statistics' noise, when that of the cells' masses and totals has this square root."""
    size = statistics.size
    cells = np.arange(size)
    values = statistics.values()
    parameters = 1 + len(statistics.layout.problem.parameters)
    direct = [sparse.csr_array((parameters, 2 * size))]
    through = [sparse.csr_array((parameters, 0))]
    totals = [sparse.csr_array((0, 2 * size))]
    for family in statistics.stated:
        count = len(family.keys)
        groups = int(family.group.max()) + 1
        inverse = 1 / np.where(family.denominators > 0, family.denominators, np.inf)
        inside = family.member >= 0
        where = family.member[inside], cells[inside] + (size if family.mean else 0)
        direct.append(sparse.csr_array((inverse[where[0]], where), (count, 2 * size)))
        slopes = values[family.start : family.start + count] * inverse
        where = np.arange(count), family.group[family.first]
        through.append(sparse.csr_array((slopes, where), (count, groups)))
        totals.append(sparse.csr_array((np.ones(size), (family.group, cells)), (groups, 2 * size)))
    return StatisticCovariance(
        sparse.vstack(direct, format="csr"),
        sparse.block_diag(through, format="csr"),
        sparse.vstack(totals, format="csr"),
        root,
        units,
        dof,
        statistics.layout.problem.random_state,
    )


def undetermined(statistics: CellStatistics, factors: Integers) -> list[Quantity]:
    """Return the statistics among these that the given moments leave open."""
    directions = statistics.open_directions
    if directions is None or not directions.size:
        return []
    moves = _propagated(statistics, sparse.csr_array(directions), np.inf, np.inf).draws
    return [statistics.quantity(k) for k in factors.tolist() if np.abs(moves[k]).max() > 1e-7]


class SamplingError:
    """The sampling error of the statistics of a table of rows."""

    def __init__(self, statistics: CellStatistics) -> None:
        assert statistics.layout.table is not None
        self.statistics = statistics
        self.layout = statistics.layout
        self.table = statistics.layout.table
        self.sampling = self.table.sampling
        self.unweighted = self.sampling.weights is None and self.sampling.cluster is None

    @cached_property
    def _assigned(self) -> Integers:
        """Each row's level of what was assigned: the instruments, or else a conditioning treatment.

        The statistics are shares within those levels, so a small one limits the degrees of freedom.
        """
        layout = self.layout
        names = layout.instruments
        conditions = {name for family in self.statistics.stated for name in family.given}
        if not names and (layout.exchangeable is not None or layout.treatment in conditions):
            names = (layout.treatment,)
        return self.table.strata([name for name in names if name in self.table.columns])[0]

    @cached_property
    def design(self) -> SamplingDesign:
        levels = (0, 1) if self._assigned.max() == 1 else ()
        arms = tuple(Arm(self._assigned == level, " of one arm") for level in levels)
        return SamplingDesign(self.sampling, self.layout.problem.errors, arms)

    @cached_property
    def _zero_or_one(self) -> bool:
        return set(np.unique(self.statistics.row_outcomes)) <= {0, 1}

    @cached_property
    def covariance(self) -> StatisticCovariance:
        statistics = self.statistics
        shares = np.bincount(self._assigned, self.sampling.share)
        dof = self.design.dof(1 / shares[self._assigned])
        outcomes = statistics.row_outcomes if statistics.on_means else None
        rows = CellRows(statistics.row_cells, outcomes, statistics.size)
        binary = self.layout.support == (0, 1) and self._zero_or_one
        root = covariance_root(self.design, rows, self._assigned, binary=binary)
        root = in_name_free_order(root, statistics.mass, list(statistics.codes.values()))
        return _propagated(statistics, root, self.sampling.units, dof)

    @property
    def guaranteed(self) -> bool:
        """Whether :meth:`box` can give limits that hold in any sample size."""
        return self.unweighted and (self.statistics.bounded or not self.statistics.on_means)

    def box(self, count: int, tail: float, guaranteed: bool) -> tuple[Floats, Floats]:
        """Return limits on every factor, of which any ``count`` all hold but for twice ``tail``.

        Counts get the limits of Clopper and Pearson (1934). A bounded mean gets Maurer and
        Pontil's (2009) if ``guaranteed``; all else gets normal limits.
        """
        statistics = self.statistics
        tail /= max(count, 1)
        values = statistics.values()
        least = values.copy()
        most = values.copy()
        normal = -special.stdtrit(min(self.covariance.dof, 1e9), tail) * self.covariance.draws.std(
            axis=1
        )
        top = (self.layout.support[1] - statistics.centre) / statistics.scale
        binary = top == 1 and statistics.bounded and self._zero_or_one
        for family in statistics.stated:
            part = slice(family.start, family.start + len(family.keys))
            if self.unweighted and (binary or not family.mean):
                least[part], most[part] = _clopper_pearson(
                    family.numerators, family.denominators, tail
                )
                continue
            margin = (
                self._maurer_pontil(family, values[part], top, tail) if guaranteed else normal[part]
            )
            least[part] -= margin
            most[part] += margin
            if not family.mean:
                least[part] = np.maximum(least[part], values[part] / 1000)  # it may be a divisor
                most[part] = np.minimum(most[part], 1)
            elif statistics.bounded:
                least[part] = np.maximum(least[part], 0)
                most[part] = np.where(family.denominators > 0, np.minimum(most[part], top), top)
        return least, most

    def _maurer_pontil(
        self, family: StatisticFamily, means: Floats, top: float, tail: float
    ) -> Floats:
        """Return the empirical Bernstein margins of means of an outcome between 0 and ``top``."""
        units = family.denominators
        member = family.member[self.statistics.row_cells]
        squares = self.sampling.mass * (self.statistics.row_outcomes - means[member]) ** 2
        dof = np.maximum(units - 1, 1)
        variances = np.bincount(member, squares, len(units)) / dof
        log = np.log(2 / tail)
        return np.sqrt(2 * variances * log / np.maximum(units, 1)) + 7 * top * log / (3 * dof)


def _clopper_pearson(events: Floats, units: Floats, tail: float) -> tuple[Floats, Floats]:
    low = special.betaincinv(np.maximum(events, 1), units - events + 1, tail)
    high = special.betaincinv(events + 1, np.maximum(units - events, 1), 1 - tail)
    return np.where(events > 0, low, 0.0), np.where(events < units, high, 1.0)
