"""Covariates as numbers, and an order of the rows, neither of which depends on any name."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from assumptio.data.columns import Column
from assumptio.data.sources import Data
from assumptio.data.table import MAX_DESIGN_COLUMNS, Table
from assumptio.errors import InputError
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats, Integers, Mask

Hashes = NDArray[np.uint64]
_REFINEMENTS = 3


def encoded(column: Column) -> Iterator[tuple[str, Floats]]:
    """Yield a number, or an indicator of every level of a factor, and then one of any gaps.

    No level is left out, since the first is first by its name alone.
    """
    if column.factor:
        for level in column.seen:
            yield f"{column.name} = {column.label(level)}", (column.values == level) * 1.0
    elif len(column.seen):
        yield column.name, np.where(column.missing, np.nanmean(column.values), column.values)
    if column.missing.any():
        yield f"{column.name} missing", column.missing.astype(float)


def check_width(table: Table, names: Sequence[str]) -> None:
    """Refuse covariates that would take too many columns."""
    widths = {name: len(table[name].seen) if table[name].factor else 1 for name in names}
    if (width := sum(widths.values())) > MAX_DESIGN_COLUMNS:
        raise InputError(
            f"The covariates need {width:,} columns and the limit is {MAX_DESIGN_COLUMNS:,}. "
            f"Merge levels of {max(widths, key=widths.__getitem__)!r}."
        )


def covariate_matrix(table: Table, names: Sequence[str]) -> Floats:
    """Return the encoded covariates, in the order of their values.

    The order of columns moves a distance's last digit, which is enough to break a tie.
    """
    check_width(table, names)
    columns = [values for name in names for _, values in encoded(table[name])]
    columns.sort(key=lambda values: values.tobytes())
    return np.array(columns).reshape(len(columns), len(table)).T


def _hashed(values: NDArray[np.generic]) -> Hashes:
    return pd.util.hash_array(values.astype(np.uint64) + np.uint64(1))


def _signatures(columns: Sequence[Column], start: Hashes) -> Hashes:
    """Return a hash for each row, equal for rows that only names could tell apart.

    This is colour refinement. A number is known by its rank, a level by the rows that have it, and
    a column by all its values. Sums of hashes do not depend on the order of their terms.
    """
    codes = [np.searchsorted(column.seen, column.values) for column in columns]
    rows = start
    for _ in range(_REFINEMENTS):
        refined = rows.copy()
        for column, code in zip(columns, codes, strict=True):
            values = np.zeros(len(column.seen) + 1, np.uint64)
            np.add.at(values, code, rows)
            if not column.factor:
                values += _hashed(np.arange(len(values)))
            values[-1:] += np.uint64(1)  # a gap is not a level
            values = _hashed(values)
            refined += _hashed(values + values.sum())[code]
        rows = _hashed(refined)
    return rows


def blind_order(problem: Problem, table: Table, treated: Mask) -> Integers:
    """Return an order of the rows that ignores how they came, all names, and their outcomes.

    Sorting alone would hand every tie between equally good controls to the lowest outcome, so the
    sorted rows are shuffled. The outcome only tells apart rows that are otherwise the same.
    """
    graph, data = problem.graph, problem.data
    assert isinstance(data, Data)
    others = [name for name in graph.observed if name not in table.columns]
    columns = {**data.table(others).take(table.origin).columns} if others else {}
    columns |= table.columns
    del columns[problem.treatment]
    later = {problem.outcome, *graph.descendants(problem.treatment)}
    before = [column for name, column in columns.items() if name not in later]
    after = [column for name, column in columns.items() if name in later]
    after += [] if table.sets is None else [table.sets]
    blind = _signatures(before, _hashed(treated))
    order = np.lexsort((_signatures(after, blind), columns[problem.outcome].values, blind))
    return np.random.default_rng(problem.random_state).permutation(order)
