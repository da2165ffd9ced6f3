"""Work out, once, all that a report says of one model. Any model can be asked all of this."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pandas as pd

from assumptio.errors import InputError, Refused
from assumptio.language.claims import Above, Below, Claim
from assumptio.model import Model
from assumptio.planner.benchmarks import convention_of, customary_path, headline_value
from assumptio.planner.paths import Like, Path
from assumptio.planner.question import default_claim
from assumptio.report.section import Section
from assumptio.results.bounds import Bounds, Interval
from assumptio.results.frontier import Frontier
from assumptio.results.surface import Convention
from assumptio.results.tipping import Curve, TippingPoint

if TYPE_CHECKING:
    from assumptio.results.formula import BoundsFormula, Formula

_Found = TypeVar("_Found")


def offered(ask: Callable[[], _Found]) -> _Found | None:
    """Return an optional part, or None if the model has no such thing."""
    try:
        return ask()
    except Refused:
        return None


@dataclass(frozen=True)
class Yardstick:
    """The strongest measured covariate, set against the tipping points on their own scale.

    ``equivalent`` is the headline value that does as much harm as it does.
    """

    covariate: str
    equivalent: float | None
    multiple: TippingPoint
    custom: str
    estimate_survives: bool
    limit_survives: bool | None


@dataclass(frozen=True, eq=False)
class Findings:
    """A section's results. Those that its model cannot give are None or empty."""

    section: Section

    @property
    def model(self) -> Model:
        return self.section.model

    @property
    def label(self) -> str:
        return self.model.surface.basis.label

    @property
    def heading(self) -> str:
        return self.section.title or f"{self.label[:1].upper()}{self.label[1:]}: {self.model.name}"

    @cached_property
    def baseline(self) -> Bounds | None:
        return None if self.model.problem.data is None else self.model.baseline

    @cached_property
    def interval(self) -> Interval | None:
        baseline = self.baseline
        return None if baseline is None else offered(lambda: baseline.ci(self.section.level))

    @cached_property
    def posited(self) -> tuple[Bounds, Interval | None] | None:
        """The set at the section's own point; for a model with every parameter fixed, there."""
        all_fixed = not self.model.parameters and self.model.surface.root.parameters
        if self.baseline is None or (self.section.at is None and not all_fixed):
            return None
        bounds = self.model.at(**(self.section.at or {}))
        return bounds, offered(lambda: bounds.ci(self.section.level))

    @cached_property
    def formula(self) -> Formula | BoundsFormula | None:
        return offered(self.model.formula)

    @cached_property
    def claim(self) -> Claim | None:
        if (
            self.section.claim is not None
            or self.baseline is None
            or self.model.surface.basis.null is None
        ):
            return self.section.claim
        return default_claim(self.model.surface)

    @cached_property
    def convention(self) -> Convention | None:
        return convention_of(self.model.surface)

    @cached_property
    def _customary_path(self) -> Path | None:
        return customary_path(self.convention)

    @property
    def path(self) -> Path | None:
        return self.section.path or self._customary_path

    @property
    def _startable(self) -> bool:
        return self.baseline is not None and all(
            p.neutral is not None for p in self.model.parameters
        )

    @property
    def walkable(self) -> bool:
        chosen = self.section.path is not None and self.baseline is not None
        return chosen or (self._startable and self.convention is not None)

    @cached_property
    def _levels(self) -> list[float | None]:
        """None for the estimate, and the section's level if there is sampling error to judge."""
        tested = self.convention is not None and self.convention.level is not None
        noisy = self.interval is not None and self.interval.pieces != self.model.baseline.pieces
        estimated = self.interval is not None or not tested
        return [None] * estimated + [self.section.level] * (noisy or tested)  # type: ignore[list-item]

    def _tips(self, path: Path | None) -> list[TippingPoint]:
        return [
            self.model.tipping_point(path, claim=self.claim, level=level) for level in self._levels
        ]

    @cached_property
    def tipping_points(self) -> list[TippingPoint]:
        return self._tips(self.path) if self.walkable and self.claim else []

    @cached_property
    def headlines(self) -> list[tuple[TippingPoint, float]]:
        """The customary headline's tipping points, each with its value."""
        if self.convention is None or self.claim is None or not self._startable:
            return []
        tips = (
            self.tipping_points if self.section.path is None else self._tips(self._customary_path)
        )
        return [(tip, self._headline_value(tip)) for tip in tips]

    def _headline_value(self, tip: TippingPoint) -> float:
        assert self.convention is not None
        return headline_value(self.model.surface, self.convention, tip)

    @cached_property
    def curve(self) -> Curve | None:
        if not self.walkable:
            return None
        return self.model.curve(self.path, self._levels[-1], claim=self.claim, points=41)

    @cached_property
    def frontier(self) -> Frontier | None:
        if len(self.model.parameters) != 2 or self.claim is None or not self._startable:
            return None
        x, y = self.model.surface.names
        trace = partial(self.model.frontier, x, y, claim=self.claim, points=100)
        traced = trace()
        if self.benchmarks is None or not (top := self.benchmarks.iloc[0])["feasible"]:
            return traced
        # The strongest benchmark is what a reader looks for, so the window must hold it.
        window = {}
        for parameter in self.model.parameters:
            step = top[parameter.name] - parameter.start
            past = float(np.clip(parameter.start + 1.1 * step, *parameter.reach))
            low, high = traced.window[parameter.name]
            window[parameter.name] = min(low, past), max(high, past)
        return traced if window == traced.window else trace(over=window)

    @cached_property
    def _benchmarking(self) -> pd.DataFrame | str:
        if not self.model.parameters or self.claim is None or self.baseline is None:
            return ""
        try:
            table = self.model.benchmark(claim=self.claim, level=self._levels[0])
        except InputError as error:
            return str(error)
        if len(self._levels) > 1:
            limits = self.model.benchmark(claim=self.claim, level=self._levels[1])
            table = table.assign(
                ci_lower=limits["ci_lower"],
                ci_upper=limits["ci_upper"],
                limit_survives=limits["survives"],
            )
        margins = self.claim.anchored(self.model.surface.centre).margin(
            *table[["lower", "upper"]].to_numpy(float).T
        )
        return table.iloc[np.argsort(margins, kind="stable")]

    @property
    def benchmarks(self) -> pd.DataFrame | None:
        """Each measured covariate taken once, the most harmful first."""
        return None if isinstance(self._benchmarking, str) else self._benchmarking

    @property
    def why_no_benchmarks(self) -> str:
        return self._benchmarking if isinstance(self._benchmarking, str) else ""

    @cached_property
    def yardstick(self) -> Yardstick | None:
        table = self.benchmarks
        if table is None or not np.isfinite(table[["lower", "upper"]].iloc[0]).all():
            return None
        top, equivalent = table.iloc[0], None
        own, *others = self.model.parameters
        if self.headlines and not others and own.kind == "limit" and own.name in top:
            equivalent = float(top[own.name])  # the end may have stopped moving long before it
        elif self.headlines and isinstance(self.claim, Above | Below):
            harm = Above(top["lower"]) if isinstance(self.claim, Above) else Below(top["upper"])
            match = self.model.tipping_point(self._customary_path, claim=harm)
            equivalent = None if match.at is None else self._headline_value(match)
        multiple = self.model.tipping_point(
            Like(top["covariate"]), claim=self.claim, level=self._levels[0]
        )
        limit = bool(top["limit_survives"]) if "limit_survives" in top else None
        return Yardstick(
            top["covariate"], equivalent, multiple, top["custom"], bool(top["survives"]), limit
        )
