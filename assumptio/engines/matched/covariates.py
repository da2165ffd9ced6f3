"""Covariates as numbers, and an order of the rows, neither of which depends on any name."""

from collections.abc import Iterator, Sequence

import numpy as np

from assumptio.data.columns import Column
from assumptio.data.ordering import canonical_order
from assumptio.data.sources import Data
from assumptio.data.table import MAX_DESIGN_COLUMNS, Table
from assumptio.errors import InputError
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats, Integers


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


def covariate_matrix(table: Table, names: Sequence[str]) -> Floats:
    """Return the encoded covariates, in the order of their values.

    The order of columns moves a distance's last digit, which is enough to break a tie.
    """
    widths = {name: len(table[name].seen) if table[name].factor else 1 for name in names}
    if (width := sum(widths.values())) > MAX_DESIGN_COLUMNS:
        raise InputError(
            f"The covariates need {width:,} columns and the limit is {MAX_DESIGN_COLUMNS:,}. "
            f"Merge levels of {max(widths, key=widths.__getitem__)!r}."
        )
    columns = [values for name in names for _, values in encoded(table[name])]
    columns.sort(key=lambda values: values.tobytes())
    return np.array(columns).reshape(len(columns), len(table)).T


def blind_order(problem: Problem, table: Table) -> Integers:
    """Return an order of the rows that ignores how they came, all names, and their outcomes.

    Sorting alone would hand every tie between equally good controls to the lowest outcome, so the
    sorted rows are shuffled. The outcome only tells apart rows that are otherwise the same.
    """
    graph = problem.graph
    data = problem.data
    assert isinstance(data, Data)
    others = [name for name in graph.observed if name not in table.columns]
    columns = {**data.table(others).take(table.origin).columns} if others else {}
    columns |= table.columns
    later = {problem.outcome, *graph.descendants(problem.treatment)} - {problem.treatment}
    before = [column for name, column in columns.items() if name not in later]
    after = [column for name, column in columns.items() if name in later]
    after += [] if table.sets is None else [table.sets]
    order = canonical_order(before, after, table.sampling)
    return np.random.default_rng(problem.random_state).permutation(order)
