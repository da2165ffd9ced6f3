"""The sampling covariance of a table's cells, as a square root R with covariance R R'.

R has a row for each cell's mass, and then one for each cell's total of the outcome. Its columns are
independent sources of noise: clusters, cells, and the spread of the outcome within each cell.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from assumptio.errors import Refused
from assumptio.inference.design import SamplingDesign
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.sampling import Sampling, group_sums

_SPARSE = 12.0  # units; a cell with fewer is given the noise of up to one more


class CellRows(NamedTuple):
    """Each row's ``cell`` among ``size``, and its ``outcome`` if the cells hold totals."""

    cell: Integers
    outcome: Floats | None
    size: int

    @property
    def y(self) -> Floats:
        return np.zeros(len(self.cell)) if self.outcome is None else self.outcome


def _of_clusters(design: SamplingDesign, rows: CellRows, arm: Integers) -> list[sparse.csr_array]:
    """Return a block for each way of clustering. Adding two errs on the wide side."""
    blocks = []
    inflations = design.inflation(np.ones(len(arm)), arm)
    for groups, inflation in zip(design.groupings[:2], inflations, strict=False):
        if groups is not None:
            where = np.append(rows.cell, rows.size + rows.cell), np.tile(groups, 2)
            mass = design.sampling.mass * inflation * np.sqrt(design.correction())
            shape = 2 * rows.size, int(groups.max()) + 1
            blocks.append(sparse.csr_array((np.append(mass, mass * rows.y), where), shape))
    return blocks


def _of_survey(design: SamplingDesign, rows: CellRows, arm: Integers) -> sparse.csr_array:
    """Return the block of a survey's PSUs or replicates."""
    assert design.survey is not None
    mass = design.sampling.mass * design.inflation(np.ones(len(arm)), arm)[0]
    where = np.append(rows.cell, rows.size + rows.cell), np.tile(np.arange(len(arm)), 2)
    totals = sparse.csr_array((np.append(mass, mass * rows.y), where), (2 * rows.size, len(arm)))
    return design.survey.root(totals) * np.sqrt(design.correction())


def _made_up_units(sampling: Sampling, rows: CellRows, binary: bool) -> list[tuple[Floats, Floats]]:
    """Return, for each kind of made-up unit, the count of real ones like it and its outcome."""
    cell = rows.cell
    y = rows.y
    size = rows.size
    units = group_sums(cell, sampling.row_units, size)
    if rows.outcome is None:
        return [(units, np.zeros(size))]
    if binary:
        ones = group_sums(cell, sampling.row_units * y, size)
        return [(units - ones, np.zeros(size)), (ones, np.ones(size))]
    spread = np.sqrt(sampling.mean((y - sampling.mean(y)) ** 2))
    mass = np.where(units > 0, group_sums(cell, sampling.mass, size), 1)
    means = group_sums(cell, sampling.mass * y, size) / mass
    return [(units / 2, means + side * spread) for side in (-1, 1)]


def _of_cells(sampling: Sampling, rows: CellRows, binary: bool) -> sparse.csr_array:
    """Return the block of independent units. A sparse cell shows too little noise, so gets more."""
    size = rows.size
    every = np.arange(size)
    squares = sampling.mass**2 / sampling.row_units
    typical = squares.sum() / sampling.units
    extra = _made_up_units(sampling, rows, binary)
    cell = np.concatenate([rows.cell, *(every for _ in extra)])
    y = np.concatenate([rows.y, *(values for _, values in extra)])
    made_up = (typical * np.maximum(1 - count / _SPARSE, 0) for count, _ in extra)
    own = np.concatenate(
        [squares * (sampling.cluster is None and sampling.survey is None), *made_up]
    )

    weight = group_sums(cell, own, size)
    middle = group_sums(cell, own * y, size) / np.where(weight > 0, weight, 1)
    within = np.sqrt(group_sums(cell, own * (y - middle[cell]) ** 2, size))
    entries = np.concatenate([np.sqrt(weight), np.sqrt(weight) * middle, within])
    where = (
        np.concatenate([every, size + every, size + every]),
        np.concatenate([every, every, size + every]),
    )
    block = sparse.csr_array((entries, where), (2 * size, 2 * size))
    return block[:, :size] if rows.outcome is None else block


def covariance_root(
    design: SamplingDesign, rows: CellRows, arm: Integers, *, binary: bool
) -> sparse.csr_array:
    """Return R. The statistics are shares within each ``arm``, which sets a cluster's leverage."""
    if design.obstacle and (design.clustered or design.survey):
        raise Refused(design.obstacle)
    groups = [_of_survey(design, rows, arm)] if design.survey else _of_clusters(design, rows, arm)
    blocks = [*groups, _of_cells(design.sampling, rows, binary)]
    return sparse.hstack(blocks, format="csr")


def in_name_free_order(
    root: sparse.csr_array, mass: Floats, codes: Sequence[Integers]
) -> sparse.csr_array:
    """Sort R's columns by the counts alone, so that no name decides which random draw each gets."""
    share = np.abs(mass) / mass.sum()  # a corrected cell may be negative
    margins = sum(np.sqrt(group_sums(levels, share))[levels] for levels in codes)
    cells = np.sqrt(share) + margins
    by_mass = cells @ root[: len(mass)]
    by_cell = cells @ (root[len(mass) :] != 0)  # for the spread within a cell, in any units
    return root[:, np.lexsort((by_cell.round(10), (by_mass / by_mass.max()).round(11)))]
