"""Whether corrected counts are negative, in any stratum of the covariates.

A corrected count is the sum of signed weights S. Were it truly 0, the negative weights would be
offset by positive ones of size about b, so its variance would be

    sum of S^2 over the negative weights + b * abs(their sum).

That gives a one-sided test which holds in a cell with no events, where Wald's does not.

A negative count empties the estimate if the test rejects, or if the count rests on many units. In a
thin cell, a negative count within noise is left as it is: the estimate averages over such cells.
"""

from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from assumptio.data.table import Table
from assumptio.language.declaration import Level
from assumptio.reductions.distribution import Cell, Check, CovariateRows, Distribution
from assumptio.results.infeasible import Infeasible
from assumptio_solvers.arrays import Floats, Mask

MANY_UNITS = 20
_MOST_STRATA = 200
_MOST_LEVELS = 10
_ROUNDING = 1e-12
_SIZE = 0.05


def _bands(table: Table, name: str) -> list[tuple[dict[str, Level], Mask]]:
    """Return a covariate's levels or, if it has many, its quarters."""
    column = table[name]
    if len(column.seen) <= _MOST_LEVELS:
        return [({name: column.label(value)}, column.values == value) for value in column.seen]
    if column.factor:
        return []
    edges = np.unique(np.nanquantile(column.values, [0, 0.25, 0.5, 0.75, 1]))
    bands = np.searchsorted(edges[1:-1], column.values)
    return [
        ({name: f"{edges[band]:.4g} to {edges[band + 1]:.4g}"}, bands == band)
        for band in range(len(edges) - 1)
    ]


class CellChecks:
    """The groups of rows in which counts are checked: all rows, then strata or each covariate's bands."""

    def __init__(self, rows: CovariateRows) -> None:
        self.rows = rows
        table = rows.table
        groups: list[tuple[dict[str, Level], Mask]] = [({}, np.ones(len(table), dtype=bool))]
        discrete = table.sampling.exact or all(table[name].discrete for name in rows.covariates)
        strata, first = table.strata(rows.covariates if discrete else ())
        self.stratified = discrete and (table.sampling.exact or len(first) <= _MOST_STRATA)
        if self.stratified and rows.covariates:
            groups += [(self._labels(row), strata == code) for code, row in enumerate(first)]
        elif rows.covariates:
            groups += [band for name in rows.covariates for band in _bands(table, name)]
        self.labels = [labels for labels, _ in groups]
        self.members = np.array([members for _, members in groups], dtype=float).T

    def _labels(self, row: int) -> dict[str, Level]:
        columns = (self.rows.table[name] for name in self.rows.covariates)
        return {c.name: "missing" if c.missing[row] else c.label(c.values[row]) for c in columns}

    @cached_property
    def _masses(self) -> Floats:
        return self.members * self.rows.table.sampling.mass[:, None]

    def _p_values(self, weights: Floats, counts: Floats, size: Any, tests: int) -> Floats:
        """Return each negative count's p-value, or NaN where it does not empty the estimate."""
        sampling = self.rows.table.sampling
        negative = counts < -_ROUNDING * np.abs(self._masses).sum(axis=0)
        if sampling.exact:
            return np.where(negative, 0.0, np.nan)
        squares = self._masses * (sampling.mass / sampling.row_units)[:, None]
        deficits = np.minimum(weights, 0)
        at_zero = (deficits * (deficits - size)) @ squares
        variance = np.maximum(at_zero, weights**2 @ squares) * self.rows.design_effect
        deviates = counts / np.sqrt(np.maximum(variance, 1e-300))
        p_values = np.minimum(tests * special.ndtr(deviates), 1.0)

        support = (weights > 0) @ (self.members * sampling.row_units[:, None])
        firm = (support >= MANY_UNITS) & self.stratified
        firm[:, 0] = True
        return np.where(negative & (firm | (p_values < _SIZE)), p_values, np.nan)

    def check(self, corrected: Distribution, cells: list[Cell], size: Any) -> Check:
        """Check the counts of some cells. ``size`` is the greatest weight that a unit can get."""
        points = len(size)
        shape = points, len(self.members)
        least = np.full(points, np.nan)
        faults = []
        for cell in cells:
            weights = np.broadcast_to(corrected.masses[cell].score, shape)
            counts = weights @ self._masses
            if not (suspects := np.flatnonzero((counts < 0).any(axis=1))).size:
                continue
            tests = len(cells) * len(self.labels)
            p_values = self._p_values(weights[suspects], counts[suspects], size[suspects], tests)
            least[suspects] = np.fmin(least[suspects], np.fmin.reduce(p_values, axis=1))
            if suspects[0] == 0:
                groups = np.flatnonzero(~np.isnan(p_values[0]))
                faults += [(p_values[0, g], counts[0, g], g, cell) for g in groups]
        return Check(least, partial(self._explain, corrected, faults))

    def _explain(self, corrected: Distribution, faults: list[Any]) -> Infeasible:
        # Among equals a stratum is named, and not the whole table.
        p_value, count, group, cell = min(faults, key=lambda f: (f[0], not f[2], f[1]))
        labels = self.labels[group] | corrected.describe(cell)
        where = ", ".join(f"{name} = {level}" for name, level in labels.items())
        what = "probability" if self.rows.table.sampling.exact else "count"
        reason = f"The corrected {what} where {where} would be {count:.4g}, which is below 0."
        return Infeasible(reason, float(p_value), labels, float(count))
