"""The rows that a match kept, and the design that chose them."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from assumptio.data.sources import Data
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Integers


@dataclass(frozen=True)
class Plan:
    """The checked options of a match. A ``ratio`` of None means full matching."""

    ratio: tuple[int, int] | None = (1, 1)
    total: int | None = None
    caliper: float | None = None
    caliper_scale: str = "probability"
    caliper_penalty: float = 1000.0
    almost_exact: tuple[str, ...] = ()
    near_fine: tuple[str, ...] = ()


class MatchedData(Data):
    """Some ``rows`` of another problem's data, each once, with a new column that labels their sets."""

    def __init__(
        self, unmatched: Problem, plan: Plan, rows: Integers, labels: Integers, notes: Sequence[str]
    ) -> None:
        self.unmatched, self.plan, self.rows, self.labels = unmatched, plan, rows, labels
        self.notes = tuple(notes)
        names = list(
            dict.fromkeys([*unmatched.graph.observed, *plan.almost_exact, *plan.near_fine])
        )
        self.column = "matched_set"
        while self.column in names:
            self.column += "_"
        super().__init__(self.frame(names), sets=self.column)
        assert isinstance(unmatched.data, Data)
        self.factors = unmatched.data.factors
        self.value_labels = unmatched.data.value_labels

    def frame(self, names: Sequence[str]) -> pd.DataFrame:
        """Return any columns of the unmatched data, for these rows, and their sets."""
        source = self.unmatched.data
        assert isinstance(source, Data)
        wanted = [name for name in dict.fromkeys(names) if name != self.column]
        whole = source.frame([*wanted, self.unmatched.treatment])
        return whole[wanted].iloc[self.rows].assign(**{self.column: self.labels})

    def __repr__(self) -> str:
        return f"Data(<{len(self.rows):,} matched rows>, sets={self.column!r})"
