"""Answers that set one model's envelope beside another's."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING

import pandas as pd

from assumptio.display.tables import assignments, interval, number
from assumptio.results.answer import Answer, Presentation

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class CVaRGap(Answer):
    """How far one sample's ``mean`` can move; each radius is (Λ - 1) / (Λ + 1) times its gap."""

    Lambda: float
    mean: float
    gap_below: float
    gap_above: float
    radius_below: float
    radius_above: float

    @property
    def lower(self) -> float:
        return self.mean - self.radius_below

    @property
    def upper(self) -> float:
        return self.mean + self.radius_above

    def headline(self) -> str:
        return (
            f"At Lambda = {number(self.Lambda)} the mean {number(self.mean)} can move within "
            f"{interval([(self.lower, self.upper)])}; the gaps are {number(self.gap_below)} below "
            f"and {number(self.gap_above)} above."
        )

    def to_frame(self) -> pd.DataFrame:
        names = [*(each.name for each in fields(self)), "lower", "upper"]
        return pd.DataFrame([{name: getattr(self, name) for name in names}])


@dataclass(frozen=True, repr=False)
class Bracket(Answer):
    """The range within which one model's tipping point puts the other's ``parameter``."""

    given: str
    parameter: str
    lower: float
    upper: float

    def headline(self) -> str:
        return (
            f"If a conclusion tips at {self.given}, then for the same estimand and population it "
            f"tips at a {self.parameter} between {number(self.lower)} and {number(self.upper)}. "
            "No one value corresponds, and the p-values of different tests are not ordered."
        )

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(
            [{name: getattr(self, name) for name in ("parameter", "lower", "upper")}]
        )


@dataclass(frozen=True, repr=False, eq=False)
class SideBySide(Answer):
    """A model's set and those of simpler methods at the same points, and each one's ``estimators``."""

    effect: str
    null: float | None
    estimators: dict[str, str]
    notes: tuple[str, ...]
    _frame: pd.DataFrame = field(compare=False)
    _tabular = True

    def headline(self) -> str:
        methods = [f"{method}: {words}." for method, words in self.estimators.items()]
        return "\n".join([f"The {self.effect}, by each method.", *methods, *self.notes])

    def presentation(self) -> Presentation:
        return Presentation(
            "The bounds beside those of simpler methods",
            f"The {self.effect}, by each method. Sharp bounds are solid, and others hatched.",
            "The bounds by each method.",
        )

    def to_frame(self) -> pd.DataFrame:
        return self._frame.copy()

    def plot(self, ax: Axes | None = None) -> Axes:
        from assumptio.display.bands import draw_bars

        frame = self._frame.dropna(axis=1, how="all")
        names = frame.columns[: frame.columns.get_loc("method")]
        points = (
            assignments({self._labels(name): row[name] for name in names})
            for _, row in frame.iterrows()
        )
        labels = [
            ", ".join(filter(None, pair)) for pair in zip(points, frame["method"], strict=True)
        ]
        return draw_bars(frame.assign(label=labels), ax, effect=self.effect, null=self.null)
