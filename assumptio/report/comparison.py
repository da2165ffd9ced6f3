"""A model's measured covariates, each taken as the strength of an unmeasured confounder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from assumptio.errors import InputError
from assumptio.language.claims import Claim
from assumptio.model import Model
from assumptio.planner.benchmarks import tabulate_benchmarks
from assumptio.planner.paths import Multiples
from assumptio.planner.question import Question, point_of
from assumptio.planner.wrappers import Fixed
from assumptio.results.protocols import Benchmarks
from assumptio.results.surface import Benchmark, Surface
from assumptio.results.tipping import TippingPoint


class MeasuredOnce(Fixed):
    """A surface whose benchmarks are known, so that their regressions are not run again."""

    def __init__(self, inner: Surface, known: Sequence[Benchmark]) -> None:
        super().__init__(inner, {})
        self.known = list(known)

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        return self.known if covariates is None else super().benchmarks(covariates, claim)


@dataclass(frozen=True, eq=False)
class CovariateComparison:
    """The ``benchmarks``, the most harmful first, and a ``table`` with a row for each.

    In the table, ``survives`` judges at the first of ``levels`` and ``limit_survives`` at the second.
    """

    model: Model
    claim: Claim
    levels: Sequence[float | None]
    benchmarks: list[Benchmark]
    table: pd.DataFrame

    @classmethod
    def of(
        cls, model: Model, claim: Claim, levels: Sequence[float | None]
    ) -> "CovariateComparison | None":
        """Measure every covariate. Return None if the model has no benchmarks."""
        questions = [Question.of(model.surface, claim, level) for level in levels]
        try:
            benchmarks = model.surface.part(Benchmarks).benchmarks(None, questions[0].claim)
        except InputError:
            return None
        if not benchmarks:
            return None
        table, *intervals = (tabulate_benchmarks(q, benchmarks, np.ones(1)) for q in questions)
        for other in intervals:
            table = table.assign(
                **other[["ci_lower", "ci_upper"]], limit_survives=other["survives"]
            )
        margins = questions[0].claim.margin(*table[["lower", "upper"]].to_numpy(float).T)
        order = np.argsort(margins, kind="stable")
        return cls(model, claim, levels, [benchmarks[at] for at in order], table.iloc[order])

    @property
    def strongest(self) -> Benchmark:
        return self.benchmarks[0]

    @property
    def possible(self) -> bool:
        """Whether a confounder as strong as the strongest covariate can exist, and fits the data."""
        return bool(self.table["lower"].notna().iloc[0])

    @property
    def survives(self) -> list[bool]:
        """Whether the claim survives the strongest benchmark, at each level."""
        return self.table.filter(["survives", "limit_survives"]).iloc[0].astype(bool).tolist()

    def survives_factor(self, factor: float) -> list[bool]:
        """Whether the claim survives one of the strongest benchmark's unit factors, at each level."""
        surface = self.model.surface
        names = self.strongest.at(np.ones(1))
        points = point_of(surface, dict.fromkeys(names, min(factor, 1e150)))[None]
        questions = (Question.of(surface, self.claim, level) for level in self.levels)
        return [bool(each.claim.holds(each.margins(points))[0]) for each in questions]

    @cached_property
    def multiple(self) -> TippingPoint:
        """How many times as strong as the strongest covariate a confounder must be."""
        path = Multiples(self.strongest)
        return self.model.tipping_point(path, claim=self.claim, level=self.levels[0])
