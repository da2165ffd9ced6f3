"""Sets that share a unit are not independent: regroup them if units are named, else refuse."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from assumptio.data.columns import read_column
from assumptio.data.sources import Data
from assumptio.data.table import Table
from assumptio.engines.matched.data import MatchedData
from assumptio.errors import InputError, Refused
from assumptio.language.assumptions.base import Assumption, Working
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Integers

NO_REUSE = Working("no unit is in two sets")
# Equal rows are one unit if fewer coincidences than this are expected in the whole sample.
_COINCIDENCES = 1e-3
_REMEDY = (
    "Name a column that identifies units, as in Data(frame, sets=..., unit='id'), "
    "and sets that share a unit become one"
)


def _regrouped(table: Table, name: str, identifiers: pd.Series) -> Table:
    """Keep each unit once, and merge the sets that it joins."""
    assert table.sets is not None
    column = read_column(name, identifiers, labels_only=True)
    if column.missing.any():
        raise InputError(f"The unit column {name!r} has missing values; fill or drop those rows.")
    _, first, units = np.unique(column.values, return_index=True, return_inverse=True)
    if len(first) == len(table):
        return table
    for other in table.columns.values():
        values = np.nan_to_num(other.values, nan=np.inf)
        if (differs := values != values[first][units]).any():
            raise InputError(
                f"The rows with {name} = {column.label(column.values[differs][0])} differ in "
                f"{other.name!r}, so they are not one unit. Give each unit its own {name!r}."
            )
    sets = table.sets.values.astype(np.int64)
    links = sparse.coo_array(
        (np.ones(len(sets)), (sets, sets[first][units])), (sets.max() + 1,) * 2
    )
    _, groups = csgraph.connected_components(links, directed=False)
    merged = np.unique(groups, return_index=True)[1][groups][sets]
    note = (
        f"Units were reused, so {len(np.unique(sets)):,} sets were regrouped into "
        f"{len(np.unique(merged)):,} that share none."
    )
    regrouped = replace(table, sets=replace(table.sets, values=merged.astype(float)))
    return regrouped.take(np.sort(first)).noting(note)


def _beyond_chance(distinct: Integers, repeated: Integers) -> bool:
    """Whether some repeated row is too unusual, column by column, to have come up twice."""
    n = len(distinct)
    expected = np.full(len(repeated), n * (n - 1) / 2)
    for codes in distinct.T:
        counts = np.bincount(codes)
        collision = float(counts @ (counts - 1) + 2) / max(n * (n - 1), 2)
        expected *= np.maximum((counts[codes[repeated]] - 1) / n, min(collision, 1 / n))
    return n > 2 and bool((expected < _COINCIDENCES).any())


def _one_arm_repeats(measured: Integers, arm: Integers, counts: Integers) -> bool:
    """Whether far more distinct rows are repeated in one arm than ties elsewhere would suggest.

    A floor, such as earnings of 0, is repeated often but is one row, so it does not count for much.
    """
    sizes = np.bincount(arm, counts)
    distinct = np.bincount(arm)
    repeated = np.bincount(arm, counts > 1)
    across = len(measured) - len(np.unique(measured, axis=0))
    by_chance = (repeated[::-1] + across + 1) * np.maximum(sizes / sizes[::-1], 1) ** 2
    varied = 2 * distinct > sizes
    return bool((varied[::-1] & (repeated > 2 * by_chance + 5)).any())


def _unrounded_repeats(frame: pd.DataFrame, arm: Integers) -> bool:
    """Whether several numbers that were never rounded come up twice, all in the same arm."""
    for name in frame.select_dtypes(np.floating).columns:
        values = frame[name].to_numpy(float, na_value=np.nan)
        twice = frame[name].duplicated(keep=False).to_numpy() & ~np.isnan(values)
        repeated = np.unique(values[twice])
        if len(np.unique(arm[twice])) == 1 and 2 * len(np.unique(values)) > len(values):
            rounded = np.array([float(f"{value:.9g}") for value in repeated])
            if np.count_nonzero(rounded != repeated) > 1:
                return True
    return False


def _suspected(problem: Problem, table: Table, frame: pd.DataFrame) -> Table:
    """Refuse rows that are evidently one unit, and remark on repeats that may be."""
    codes = np.column_stack([pd.factorize(frame[name])[0] + 1 for name in frame.columns])
    kinds = np.zeros(len(codes), dtype=np.int64)
    for column in codes.T:
        kinds = pd.factorize(kinds * (len(codes) + 1) + column)[0]
    _, first, counts = np.unique(kinds, return_index=True, return_counts=True)
    if len(first) == len(codes):
        return table
    arm = np.unique(table[problem.treatment].values, return_inverse=True)[1]
    # Selecting a row twice repeats its index label; stacking frames gives one label to unlike rows.
    labels = pd.factorize(frame.index, use_na_sentinel=False)[0]
    twice = np.bincount(labels)[labels] > 1
    one_kind = len(np.unique(labels * len(first) + kinds)) == labels.max() + 1
    copied = one_kind and len(np.unique(arm[twice])) == 1
    measured = codes[first][:, frame.columns != problem.treatment]
    if (
        copied
        or _beyond_chance(measured, np.flatnonzero(counts > 1))
        or _one_arm_repeats(measured, arm[first], counts)
        or _unrounded_repeats(frame, arm)
    ):
        raise Refused(
            f"{len(codes) - len(first):,} rows repeat another row, so a unit seems to be used more "
            f"than once, and the sets are not independent. {_REMEDY}."
        )
    sizes = np.bincount(arm)
    repeats = np.bincount(arm[first], counts - 1)
    by_chance = (repeats[::-1] + 1) * np.maximum(sizes / sizes[::-1], 1) ** 2
    varied = repeats < sizes - 1  # pairs given as differences have one outcome for all controls
    # Chance would tie rows of unlike arms too.
    one_arm = not repeats.all() and len(np.unique(measured, axis=0)) == len(measured)
    if (varied & (repeats > (0 if one_arm else 2 * by_chance + 5))).any():
        return table.noting(
            "More rows repeat in one arm than in the other. They were taken as different "
            f"units; if units were reused, these results do not hold. {_REMEDY}."
        )
    return table


def taken_as_distinct(problem: Problem) -> tuple[Assumption, ...]:
    """Return the assumption that no unit was reused, unless the data can show it."""
    data = problem.data
    assert isinstance(data, Data)
    return () if "unit" in data.roles or isinstance(data, MatchedData) else (NO_REUSE,)


def without_reuse(problem: Problem, table: Table) -> Table:
    """Return the rows with no unit in two sets."""
    data = problem.data
    assert isinstance(data, Data)
    if name := data.roles.get("unit"):
        return _regrouped(table, name, data.frame([])[name].iloc[table.origin])
    if isinstance(data, MatchedData):
        return replace(table, notes=(*data.notes, *table.notes))
    names = list(problem.graph.observed)
    return _suspected(problem, table, data.frame(names)[names].iloc[table.origin])
