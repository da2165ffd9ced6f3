"""Standardised differences before and after a match."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from assumptio.data.columns import Column
from assumptio.engines.matched.design import Matching
from assumptio_solvers.arrays import Floats


def _rows(column: Column) -> Iterator[tuple[str, Floats]]:
    """Yield a number, or each level of a factor, and then the indicator of any gaps."""
    if column.factor:
        for level in column.seen[1:] if len(column.seen) == 2 else column.seen:
            yield f"{column.name} = {column.label(level)}", (column.values == level) * 1.0
    elif len(column.seen):
        yield column.name, np.where(column.missing, np.nanmean(column.values), column.values)
    if column.missing.any():
        yield f"{column.name} missing", column.missing.astype(float)


def balance_table(matching: Matching, names: Sequence[str], denominator: str) -> pd.DataFrame:
    """Compare means. After matching, each treated unit is set against the mean of its controls."""
    treated, (own, partner) = matching.treated, matching.edges.T
    weights = 1 / np.bincount(own)[own]
    records = []
    for label, values in (row for name in names for row in _rows(matching.table[name])):
        arms = values[treated], values[~treated]
        variances = [arm.var(ddof=1) if len(arm) > 1 else np.nan for arm in arms]
        spread = np.sqrt(variances[0] if denominator == "treated" else np.mean(variances))
        means = arms[0].mean(), arms[1].mean(), np.average(values[partner], weights=weights)
        gaps = means[0] - np.array(means[1:]) if np.ptp(values) else np.zeros(2)
        with np.errstate(divide="ignore", invalid="ignore"):
            records.append((label, *means, *np.where(gaps == 0, 0.0, gaps / spread)))
    columns = ["covariate", "treated_mean", "control_mean", "matched_mean", "before", "after"]
    return pd.DataFrame(records, columns=columns)
