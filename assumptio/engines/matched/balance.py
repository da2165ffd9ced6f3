"""Standardised differences before and after a match (Rosenbaum and Rubin 1985).

Each is the treated mean less the control mean, over a standard deviation taken before matching.
After matching, each treated unit is set against the mean of the controls in its set.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from assumptio.data.table import Table
from assumptio.engines.matched.covariates import encoded
from assumptio.results.balance import Balance
from assumptio_solvers.arrays import Integers, Mask

_COLUMNS = [
    "covariate", "treated_mean", "control_mean", "kept_mean", "matched_mean", "before", "after",
]  # fmt: skip


@dataclass(frozen=True, eq=False)
class Arms:
    """Rows, their arms and their ``sets``, which are numbered from 0; -1 is no set."""

    table: Table
    treated: Mask
    sets: Integers
    names: Sequence[str]

    def balance(self, denominator: str = "pooled", *, before: bool = True) -> Balance:
        """Compare means. Without ``before``, the rows that were not matched are unknown."""
        treated = self.treated
        kept = treated & (self.sets >= 0)
        chosen = ~treated & (self.sets >= 0)
        shares = np.bincount(self.sets[kept]) / np.bincount(self.sets[chosen])
        weights = shares[self.sets[chosen]]
        records = []
        for column in (self.table[name] for name in self.names):
            # Of two levels, the first says nothing more.
            skipped = int(column.factor and len(column.seen) == 2)
            for label, values in list(encoded(column))[skipped:]:
                arms = values[treated], values[~treated]
                variances = [arm.var(ddof=1) if len(arm) > 1 else np.nan for arm in arms]
                spread = np.sqrt(variances[0] if denominator == "treated" else np.mean(variances))
                means = np.array(
                    [
                        [arms[0].mean(), arms[1].mean()],
                        [values[kept].mean(), np.average(values[chosen], weights=weights)],
                    ]
                )
                gaps = means[:, 0] - means[:, 1] if np.ptp(values) else np.zeros(2)
                with np.errstate(divide="ignore", invalid="ignore"):
                    records.append((label, *means.flat, *np.where(gaps == 0, 0.0, gaps / spread)))
        frame = pd.DataFrame(records, columns=_COLUMNS)
        if not before:
            frame["treated_mean"] = frame["kept_mean"]
            frame = frame.drop(columns=["control_mean", "kept_mean", "before"])
        elif kept.sum() == treated.sum():
            frame = frame.drop(columns="kept_mean")
        return Balance(frame, denominator)
