"""Data that a step derives from the user's: one completed data set, or other columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from assumptio.data.columns import Column
from assumptio.data.sources import Data
from assumptio.data.table import Table
from assumptio.errors import InputError

#: The columns that hold each arm's fitted mean, after the censoring step.
COX_MEANS = ("(Cox mean under control)", "(Cox mean under treatment)")


class _Derived(Data):
    """Data with the design of ``parent``, whose source is read only once."""

    def __init__(self, parent: Data) -> None:
        vars(self).update(vars(parent), _recent={}, exact=parent.exact)
        self.parent = parent

    def __repr__(self) -> str:
        return repr(self.parent)


class CompletedData(_Derived):
    """The completed data set at one ``place`` among stacked imputations.

    Two made for the same place are equal, so that a study's models share their fits.
    """

    def __init__(self, stacked: Data, place: int) -> None:
        super().__init__(stacked)
        self.roles = {role: name for role, name in stacked.roles.items() if role != "imputation"}
        self.place = place
        self.rows = stacked.imputations[1][place]

    def __eq__(self, other: object) -> bool:
        same_kind = isinstance(other, CompletedData)
        return same_kind and (self.parent, self.place) == (other.parent, other.place)  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash((self.parent, self.place))

    def columns(self, names: Sequence[str]) -> dict[str, pd.Series]:
        return {name: series.iloc[self.rows] for name, series in self.parent.columns(names).items()}


def completed_sets(stacked: Data, names: Sequence[str]) -> list[CompletedData]:
    """Split stacked imputations. Each must lack as many values of ``names`` as any other."""
    number, sets = stacked.imputations
    for name, series in stacked.columns(names).items():
        missing = series.isna().to_numpy()
        gaps = np.array([missing[rows].sum() for rows in sets])
        if gaps.max() > gaps.min():
            label = number.label(number.seen[gaps.argmax()])
            raise InputError(
                f"Where {number.name} = {label}, {name!r} lacks {gaps.max():,} values, while another "
                f"data set lacks {gaps.min():,}. If those rows are the data before imputation, as "
                "mice and Stata can include, drop them."
            )
    return [CompletedData(stacked, place) for place in range(len(sets))]


class PseudoOutcome(Column):
    """Values whose mean, given the covariates, is that of an outcome which is never negative.

    They may leave that outcome's range, and show nothing else of its distribution.
    """

    discrete = False


class PseudoRisk(PseudoOutcome):
    """The same for a 0/1 outcome, whose mean is all that there is to its distribution."""

    binary = True


class WithColumns(_Derived):
    """The parent's tables, with some columns put in or replaced, for the rows of one ``table``.

    They are 0 in the other rows of ``whole``, which a subgroup leaves out. In any further rows,
    which were dropped as incomplete, they are missing.
    """

    def __init__(
        self, parent: Data, columns: Mapping[str, Column], table: Table, whole: Table
    ) -> None:
        super().__init__(parent)
        self.given = columns
        self._origins = table.origin, whole.origin

    def _table(self, names: Sequence[str]) -> Table:
        table = self.parent.table([name for name in names if name not in COX_MEANS])
        kept_rows, complete = (np.searchsorted(table.origin, origin) for origin in self._origins)
        columns = dict(table.columns)
        for name, column in self.given.items():
            values = np.full(len(table), np.nan)
            values[complete] = 0.0
            values[kept_rows] = column.values
            columns[name] = replace(column, values=values)
        return replace(table, columns={name: columns[name] for name in names})
