"""A panel's rows, checked and laid out by unit and period."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from assumptio.data.columns import read_column
from assumptio.data.notes import RowsNote
from assumptio.data.sources import Data
from assumptio.data.table import Table
from assumptio.errors import InputError, Refused, listing
from assumptio.language.assumptions.base import CompleteCases
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.sampling import Sampling

_MOST_CELLS = 50_000_000  # units times periods
_LONGEST_MONTH = 31 / 28
_ISO_DATE = r"\d{4}-\d\d-\d\d"


@dataclass(frozen=True, eq=False)
class Panel:
    """Arrays with a line for each unit and a column for each period.

    ``rows`` holds positions in ``table``. ``outcomes`` is NaN where there is none. ``starts`` holds
    each unit's first treated period, and is infinite if it has none. ``sampling`` is of the units.
    """

    table: Table
    rows: Integers
    outcomes: Floats
    starts: Floats
    periods: tuple[str, ...]
    sampling: Sampling
    notes: tuple[str, ...]


def _periods(name: str, series: pd.Series) -> tuple[Integers, tuple[str, ...]]:
    """Number the periods in order, and name them. They must be evenly spaced."""
    if series.isna().any():
        raise InputError(f"The time column {name!r} has missing values; fill or drop those rows.")
    kind = pd.api.types.infer_dtype(series)
    if kind == "string" and series.str.fullmatch(_ISO_DATE).all():  # as a text file holds dates
        kind = "date"
    slack = 1 + 1e-3
    if kind == "period":
        values = pd.PeriodIndex(series).asi8.astype(float)
    elif kind.startswith("date"):
        dates = pd.to_datetime(series, errors="coerce")
        if dates.isna().any():
            raise InputError(
                f"{series[dates.isna()].iloc[0]!r} in {name!r} is no date; correct it."
            )
        values = ((dates - dates.min()) / pd.Timedelta(days=1)).to_numpy(float)
        slack *= _LONGEST_MONTH
    else:
        column = read_column(name, series, factor=not pd.api.types.is_numeric_dtype(series))
        if not column.ordered:
            raise InputError(
                f"The time column {name!r} holds labels with no order, such as {column.shown(3)}. "
                "Recode it as numbers or dates."
            )
        values = column.values if column.scores is None else column.numbers()
    seen, first, codes = np.unique(values, return_index=True, return_inverse=True)
    labels = [str(each).removesuffix(".0").removesuffix(" 00:00:00") for each in series.iloc[first]]
    gaps = np.diff(seen)
    if gaps.size and gaps.max() > slack * gaps.min():
        widest = int(gaps.argmax())
        raise InputError(
            f"The periods in {name!r} are not evenly spaced: it goes from {labels[widest]} to "
            f"{labels[widest + 1]}. If each step is to count as one period, number them 1, 2, 3."
        )
    return codes, tuple(labels)


class _Layout:
    """The rows of each unit and period, with the names that messages need."""

    def __init__(self, data: Data, table: Table) -> None:
        self.unit = data.roles["unit"]
        self.time = data.roles["time"]
        columns = data.columns([])
        units = read_column(self.unit, columns[self.unit].iloc[table.origin], labels_only=True)
        if units.missing.any():
            raise InputError(
                f"The unit column {self.unit!r} has missing values; fill or drop those rows."
            )
        self.labels = units.labels or ()
        self.units = units.values.astype(np.int64)
        self.times, self.periods = _periods(self.time, columns[self.time].iloc[table.origin])
        shape = len(self.labels), len(self.periods)
        if shape[0] * shape[1] > _MOST_CELLS:
            raise InputError(
                f"The panel has {shape[0]:,} units and {shape[1]:,} periods, and the limit on "
                f"their product is {_MOST_CELLS:,}. Use coarser periods in {self.time!r}."
            )
        self.rows = np.full(shape, -1)
        self.rows[self.units, self.times] = np.arange(len(table))
        if (repeated := self.rows[self.units, self.times] != np.arange(len(table))).any():
            row = int(repeated.argmax())
            raise InputError(
                f"{self.place(self.units[row], self.times[row])} is repeated: a panel has one row "
                f"for each unit and time. Drop or average the {repeated.sum():,} duplicate rows. If "
                "they are different units, give unit= their own identifier and cluster= the group."
            )
        self.present = self.rows >= 0

    def name(self, unit: int) -> str:
        return f"{self.unit} = {self.labels[unit]}"

    def place(self, unit: int, period: int) -> str:
        return f"{self.name(unit)}, {self.time} = {self.periods[period]}"

    def spread(self, values: Floats) -> Floats:
        return np.where(self.present, values[self.rows], np.nan)


def _starts(layout: _Layout, table: Table, treatment: str) -> Floats:
    """Return each unit's first period seen treated."""
    if not table[treatment].binary:
        raise InputError(
            f"In a panel the treatment {treatment!r} must be 0 before a unit is treated and 1 from "
            f"then on; it takes {table[treatment].shown()}. Recode it."
        )
    status = layout.spread(table[treatment].numbers())
    begun = np.logical_or.accumulate(status == 1, axis=1)
    if (stopped := begun & (status == 0)).any():
        unit, period = np.argwhere(stopped)[0]
        raise InputError(
            f"The treatment {treatment!r} switches off at {layout.place(unit, period)}. An event "
            "study needs units to stay treated. Recode it as 1 from the first treated period on, "
            "or drop the units in which it stops."
        )
    return np.where(begun[:, -1], begun.argmax(axis=1), np.inf)


def _unit_sampling(layout: _Layout, data: Data, sampling: Sampling) -> Sampling:
    """Return how the units were sampled. A unit's rows must agree on it."""
    if sampling.second_cluster is not None:
        raise Refused(
            "An event study takes one cluster column, which groups whole units. Its comparisons "
            "already take out what all units share in a period."
        )
    if "strata" in data.roles or data.survey is not None:
        raise Refused(
            "An event study does not use a survey's strata, finite populations or replicates. Give "
            "weights= and the primary sampling units as cluster=, which errs on the safe side."
        )
    one_row = layout.rows.max(axis=1)
    for role in ("counts", "weights", "cluster"):
        values = getattr(sampling, role)
        if values is not None and (varies := values != values[one_row][layout.units]).any():
            raise InputError(
                f"The {role} column {data.roles.get(role)!r} changes over time for "
                f"{layout.name(layout.units[varies.argmax()])}. An event study needs one value for "
                "each unit, such as that of its first period."
            )
    units = sampling.take(one_row)
    alone = units.clusters == units.rows and units.counts is None
    return replace(units, cluster=None) if alone else units


def _unbalanced_note(problem: Problem, layout: _Layout, absent: Mask) -> tuple[str, ...]:
    if not absent.any():
        return ()
    count = f"{absent.sum():,} of its {absent.size:,} outcomes"
    if not problem.assumed(CompleteCases):
        raise InputError(
            f"The panel is not balanced: {count} are missing, the first at "
            f"{layout.place(*np.argwhere(absent)[0])}. With assume=asm.CompleteCases(), each "
            "comparison uses the units that are seen in both of its periods."
        )
    return (f"The panel lacks {count}; each comparison uses the units seen in both periods.",)


def read_panel(problem: Problem, covariates: tuple[str, ...]) -> Panel:
    """Check the rows, and keep the units that are seen just before any treatment begins."""
    assert isinstance(problem.data, Data)
    table = problem.table(covariates, missing_outcome=True)
    layout = _Layout(problem.data, table)
    starts = _starts(layout, table, problem.treatment)
    sampling = _unit_sampling(layout, problem.data, table.sampling)
    outcomes = layout.spread(table[problem.outcome].numbers())
    notes = _unbalanced_note(problem, layout, np.isnan(outcomes))

    treated = np.isfinite(starts)
    before = np.where(treated, starts - 1, 0).astype(np.int64)
    undated = treated & ((before < 0) | ~layout.present[np.arange(len(starts)), before])
    if not (treated & ~undated).any():
        raise InputError(
            f"There is no earlier period to compare with: no unit is seen with {problem.treatment} "
            "= 0 just before its treatment begins. The treatment must be 1 only from a unit's "
            "first treated period on, and not mark the treated group in all periods."
        )
    if undated.any():
        names = listing([layout.labels[unit] for unit in np.flatnonzero(undated)], 5)
        note = (
            f"Left out {undated.sum():,} treated units that are not seen in the period before "
            f"their treatment began: {names}."
        )
        notes += (RowsNote(note),)
    kept = ~undated
    return Panel(
        table,
        layout.rows[kept],
        outcomes[kept],
        starts[kept],
        layout.periods,
        sampling.take(kept),
        notes,
    )
