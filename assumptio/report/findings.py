"""Work out, once, all that a report says of one model. Any model can be asked all of this."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from assumptio.display.digits import Rounding
from assumptio.errors import Refused
from assumptio.language.claims import Above, AtLeast, AtMost, Below, Claim
from assumptio.model import Model
from assumptio.planner.benchmarks import convention_of, customary_path
from assumptio.planner.frontier import customary_window
from assumptio.planner.paths import Multiples
from assumptio.planner.question import Question, default_claim, parameter_of
from assumptio.planner.tipping import curve
from assumptio.report.comparison import CovariateComparison, MeasuredOnce
from assumptio.report.directions import Direction, overturning_pair
from assumptio.report.sample import AnalysedSample, analysed_sample
from assumptio.report.section import Section
from assumptio.report.wording import Wording, capitalised, joined
from assumptio.results.answer import Answer
from assumptio.results.bounds import Bounds, Interval
from assumptio.results.frontier import Frontier
from assumptio.results.protocols import Exhibits
from assumptio.results.surface import Basis, Convention
from assumptio.results.tipping import Curve

if TYPE_CHECKING:
    from assumptio.results.formula import BoundsFormula, Formula

_Part = TypeVar("_Part")
_MOST_ALONE = 6  # parameters that the summary lists one by one
_MOST_STRETCH = 3.0  # how far a frontier's window grows to take in the strongest benchmark


def offered(ask: Callable[[], _Part]) -> _Part | None:
    """Return an optional part, or None if the model has no such thing."""
    try:
        return ask()
    except Refused:
        return None


class SetWithInterval(NamedTuple):
    """The effects at one point, and their confidence set if there is sampling error to judge."""

    bounds: Bounds
    interval: Interval | None


@dataclass(frozen=True, eq=False)
class Findings:
    """The results for the section that has this ``number``. Those it lacks are None or empty."""

    section: Section
    number: int
    #: The findings of the whole report, so that one effect is rounded alike throughout.
    peers: list[Findings] = field(default_factory=list, repr=False)

    @property
    def model(self) -> Model:
        return self.section.model

    @property
    def basis(self) -> Basis:
        return self.model.surface.basis

    @property
    def estimator(self) -> str:
        """The method behind the baseline, at which the steps that relaxations add do nothing."""
        if not self.model.problem.relaxations:
            return self.basis.estimator
        return re.sub("; with a step for [^;.]*?(?=, pooled |[;.]|$)", "", self.basis.estimator)

    @cached_property
    def wording(self) -> Wording:
        return Wording(self.model)

    @cached_property
    def title(self) -> str:
        """The section's own title, or else what is relaxed and what is assumed."""
        if self.section.title:
            return self.section.title
        wording = self.wording
        problem = self.model.problem
        relaxed = {getattr(each, "assumption", None) for each in problem.relaxations}
        held = [a for a in problem.assumptions if not a.about_estimation and a not in relaxed]
        assuming = f", assuming {joined(map(wording.title, held))}" if held else ""
        if wording.descriptions:
            head = joined(dict.fromkeys(each.title for each in wording.descriptions))
        elif self.start is None:
            head = "identification"
        elif self.start.bounds.kind == "identified":
            head = "the estimate"
        else:
            head = "bounds" if held else "bounds from the graph alone"
        changes = "".join(f", {wording.names.in_list(each)}" for each in self.model.changes)
        return capitalised(head + assuming + changes)

    @cached_property
    def sample(self) -> AnalysedSample:
        return analysed_sample(self.model.problem, self.basis.notes)

    def _with_interval(self, bounds: Bounds) -> SetWithInterval:
        interval = offered(lambda: bounds.ci(self.section.level))
        return SetWithInterval(bounds, interval)

    @cached_property
    def start(self) -> SetWithInterval | None:
        """The baseline. A study without data has none."""
        return None if self.model.problem.data is None else self._with_interval(self.model.baseline)

    @cached_property
    def stated(self) -> SetWithInterval | None:
        """The set at the section's own point; for a model with every parameter fixed, there."""
        all_fixed = not self.model.parameters and self.model.surface.root.parameters
        if self.start is None or (self.section.at is None and not all_fixed):
            return None
        return self._with_interval(self.model.at(**(self.section.at or {})))

    @property
    def _own_rounding(self) -> Rounding:
        sets = [each for each in self.start or () if each is not None]
        return Rounding.of([end for each in sets for end in np.ravel(each.pieces)], self.basis.null)

    @cached_property
    def rounding(self) -> Rounding:
        alike = [each for each in (self, *self.peers) if each.basis.label == self.basis.label]
        finest = max(each._own_rounding.decimals for each in alike)
        # Wide bounds beside a precise estimate do not need all of its decimals.
        return Rounding(min(finest, self._own_rounding.decimals + 1), self.basis.null)

    @cached_property
    def exhibits(self) -> list[Answer]:
        """What belongs with the model's design, such as an event study or a balance table."""
        if self.start is None:
            return []
        answers = [*self.model.surface.root.part(Exhibits).exhibits(self.section.level)]
        answers += filter(None, [self.start.bounds.balance])
        return [answer.labelled(self.wording.labels) for answer in answers]

    @cached_property
    def formula(self) -> Formula | BoundsFormula | None:
        return offered(self.model.formula)

    @cached_property
    def claim(self) -> Claim | None:
        """The section's claim, or else the baseline's side of the null.

        Bounds that end at the null, as under monotone response, claim only not to cross it.
        """
        null = self.basis.null
        if self.section.claim is not None or self.start is None or null is None:
            return self.section.claim
        claim = default_claim(self.model.surface)
        bounds = self.start.bounds
        if isinstance(claim, Above) and bounds.lower == null < bounds.upper:
            return AtLeast(null)
        if isinstance(claim, Below) and bounds.lower < null == bounds.upper:
            return AtMost(null)
        return claim

    @cached_property
    def convention(self) -> Convention | None:
        return convention_of(self.model.surface)

    @cached_property
    def levels(self) -> list[float | None]:
        """None for the estimate, and the section's level if there is sampling error to judge."""
        assert self.start is not None
        bounds, interval = self.start
        by_test = self.convention is not None and self.convention.level is not None
        if interval is None:
            return [self.section.level] if by_test else [None]
        noisy = by_test or interval.pieces != bounds.pieces
        return [None, self.section.level] if noisy else [None]

    @property
    def movable(self) -> bool:
        """Whether there is a claim to overturn, and a neutral point from which to start."""
        parameters = self.model.parameters
        has_start = all(parameter.neutral is not None for parameter in parameters)
        return self.start is not None and self.claim is not None and bool(parameters) and has_start

    @cached_property
    def comparison(self) -> CovariateComparison | None:
        if self.claim is None or not self.movable:
            return None
        return CovariateComparison.of(self.model, self.claim, self.levels)

    @cached_property
    def customary(self) -> Direction | None:
        """The direction of the family's headline, which a lone parameter always has."""
        convention = self.convention
        if self.claim is None or convention is None or not self.movable:
            return None
        return Direction(
            self.model, customary_path(convention), self.claim, self.levels, convention.name
        )

    @cached_property
    def alone(self) -> list[Direction]:
        """Each of several parameters, moved by itself."""
        if self.claim is None or not self.movable or len(self.model.parameters) < 2:
            return []
        customary = self.customary
        return [
            customary
            if customary is not None and customary.moving == (name,)
            else Direction.alone(self.model, name, self.claim, self.levels)
            for name in self.model.surface.names
        ]

    @cached_property
    def main(self) -> list[Direction]:
        """The section's own path, then the customary one; with neither, the strongest benchmark's."""
        if self.claim is None or self.start is None:
            return []
        directions = []
        if self.section.path is not None:
            directions.append(Direction(self.model, self.section.path, self.claim, self.levels))
        customary = self.customary
        lone = len(self.model.parameters) == 1
        if customary is not None and (len(customary.moving) > 1 or (lone and not directions)):
            directions.append(customary)
        if directions or self.comparison is None or not self.comparison.possible:
            return directions
        like = Direction(self.model, Multiples(self.comparison.strongest), self.claim, self.levels)
        return [like] if len(like.moving) > 1 else []

    @cached_property
    def summarised(self) -> list[Direction]:
        """The main directions, and the first few other parameters that overturn the claim alone."""
        together = [each for each in self.main if each.headline or each.covariate]
        covered = {name for each in together for name in each.moving}
        others = [each for each in self.alone if each.overturns and each.moving[0] not in covered]
        return [*self.main, *others[:_MOST_ALONE]]

    @cached_property
    def curve(self) -> Curve | None:
        """The sets along the first direction. A lone parameter has them even with no claim."""
        if self.start is None:
            return None
        level = self.levels[-1]
        if self.summarised:
            first = self.summarised[0]
            surface = first.model.surface
            return curve(surface, first.path, level, self.claim, points=41, known=first.tips)
        lone = [each.neutral is not None for each in self.model.parameters] == [True]
        if lone or self.section.path is not None:
            return self.model.curve(self.section.path, level, points=41)
        return None

    @cached_property
    def _pair(self) -> tuple[str, ...] | None:
        """The two parameters whose frontier says most."""
        if self.claim is None or not self.alone:
            return None
        if len(self.alone) == 2:
            return tuple(self.model.surface.names)
        deciding = [each for each in self.alone if each.tips[0].status == "found"]
        moved = [name for each in (*self.main, *deciding) for name in each.moving]
        if len(names := tuple(dict.fromkeys(moved))) >= 2:
            return names[:2]
        return overturning_pair(self.model, self.claim) or tuple(self.model.surface.names[:2])

    def _stretched(self, ranges: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
        """Stretch a window to hold the strongest benchmark, which is what a reader looks for."""
        if self.comparison is None or not self.comparison.possible:
            return ranges
        strongest = self.comparison.table.iloc[0]
        window = {}
        for name, (low, high) in ranges.items():
            parameter = parameter_of(self.model.surface, name)
            step = strongest[name] - parameter.start
            if abs(step) > _MOST_STRETCH * (high - low):
                return ranges
            past = float(np.clip(parameter.start + 1.1 * step, *parameter.reach))
            window[name] = min(low, past), max(high, past)
        return window

    @cached_property
    def frontier(self) -> Frontier | None:
        """The estimate's frontier."""
        if self._pair is None:
            return None
        x, y = self._pair
        known = [] if self.comparison is None else self.comparison.benchmarks
        model = replace(self.model, surface=MeasuredOnce(self.model.surface, known))
        window = self._stretched(
            customary_window(Question.of(model.surface, self.claim, None), x, y)
        )
        return model.frontier(x, y, claim=self.claim, points=60, over=window)

    @cached_property
    def interval_frontier(self) -> Frontier | None:
        """The confidence interval's frontier in the same window, unless intervals are slow."""
        traced = self.frontier
        root = self.model.surface.root
        if traced is None or len(self.levels) < 2 or root.slow_confidence or root.slow_sets:
            return None
        if self.alone[0].tips[-1].status == "already":
            return None
        level = self.levels[-1]
        return self.model.frontier(
            traced.x, traced.y, claim=self.claim, level=level, over=traced.window, points=60
        )
