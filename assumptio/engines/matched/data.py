"""The rows that a match kept, and the design that chose them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from assumptio.data.sources import Data
from assumptio.engines.matched.balance import Arms
from assumptio.engines.matched.distance import Caliper
from assumptio.language.labels import Labels
from assumptio.problem.problem import Problem


@dataclass(frozen=True)
class Plan:
    """The checked options of a match. A ``ratio`` of None means full matching."""

    ratio: tuple[int, int] | None = (1, 1)
    total: int | None = None
    caliper: float | None = None
    caliper_scale: str = "probability"
    caliper_penalty: float | None = None
    almost_exact: tuple[str, ...] = ()
    near_fine: tuple[str, ...] = ()

    @property
    def keeps_caliper(self) -> bool:
        """Whether units are left out sooner than matched beyond a caliper."""
        return self.caliper is not None and self.caliper_penalty is None

    def words(self, labels: Labels) -> str:
        """Describe the match in sentences, for a paper's methods."""
        sets = "in a full match"
        if self.ratio is not None:
            counts = " to ".join(map(str, dict.fromkeys(self.ratio)))
            sets = f"each to {counts} control" + "s" * (self.ratio[1] > 1)
        caliper = ""
        if self.caliper is not None:
            score = "propensity score" + "'s logit" * (self.caliper_scale == "logit")
            kind = "caliper" if self.keeps_caliper else "soft caliper"
            caliper = f", within a {kind} of {self.caliper:g} standard deviations of the {score}"
        text = f"We matched treated units optimally, {sets}, by rank-based Mahalanobis distance{caliper}."
        if self.almost_exact:
            text += f" The match was almost exact on {', '.join(map(labels, self.almost_exact))}."
        if self.near_fine:
            text += f" It had near-fine balance on {', '.join(map(labels, self.near_fine))}."
        return text


class MatchedData(Data):
    """The rows of another problem's data that are in a set, with a new column that labels the sets.

    ``arms`` holds all the rows that could have been matched, and ``caliper`` their propensities.
    """

    def __init__(
        self,
        unmatched: Problem,
        plan: Plan,
        arms: Arms,
        caliper: Caliper | None,
        notes: Sequence[str],
    ) -> None:
        self.unmatched = unmatched
        self.plan = plan
        self.arms = arms
        self.notes = tuple(notes)
        self.selection = plan.words(unmatched.labels)
        members = np.lexsort((~arms.treated, arms.sets))[np.count_nonzero(arms.sets < 0) :]
        self.rows = arms.table.origin[members]
        self.labels = arms.sets[members] + 1
        self.caliper = None if caliper is None else caliper.take(members)
        self.treated_left_out = int((arms.treated & (arms.sets < 0)).sum())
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

    def columns(self, names: Sequence[str]) -> dict[str, pd.Series]:
        """Return any columns of the unmatched data, for these rows, and their sets."""
        source = self.unmatched.data
        assert isinstance(source, Data)
        wanted = [name for name in dict.fromkeys(names) if name != self.column]
        whole = source.frame([*wanted, self.unmatched.treatment])
        matched = whole[wanted].iloc[self.rows].assign(**{self.column: self.labels})
        return {name: matched[name] for name in [*wanted, self.column]}

    def __repr__(self) -> str:
        return f"Data(<{len(self.rows):,} matched rows>, sets={self.column!r})"
