"""Draw, for each of several models, how far its parameter can go before a conclusion is lost."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from assumptio.display import style

_BAR = 0.16  # a bar's thickness, where a row's is 1
_MOST_REACH = 4.0  # a covariate beyond so many tipping distances is drawn at the edge
_LEGEND = (
    "interval holds", "strongest covariate", "estimate holds", "its typical unit", "overturned",
    "next covariates",
)  # fmt: skip
_TEXT: dict[str, Any] = {"size": 8.5, "va": "center"}


class Mark(NamedTuple):
    """A value of a parameter, and how it is written."""

    value: float
    text: str


@dataclass(frozen=True)
class Strip:
    """One parameter's scale from its ``origin``, with the tipping points and the covariates on it.

    A tipping point that was not found is None. ``typical`` is the ``strongest`` covariate's value
    for the typical unit, and ``weaker`` holds other covariates' values.
    """

    title: str
    measure: str
    origin: Mark
    estimate: Mark | None
    interval: Mark | None
    has_interval: bool
    strongest: Mark | None = None
    typical: float | None = None
    weaker: Sequence[float] = ()


def _placing(strip: Strip) -> Callable[[float], float]:
    """Return the map from values to shares of the strip's length. Ratios are on a log scale."""
    origin = strip.origin.value
    tips = [mark.value for mark in (strip.estimate, strip.interval) if mark is not None]
    ratio = origin == 1 and min(tips) >= 1

    def distance(value: float) -> float:
        return float(abs(np.log(max(value, 1e-300)) if ratio else value - origin))

    farthest = max(map(distance, tips))
    reach = farthest
    if strip.strongest is not None:
        reach = max(reach, min(distance(strip.strongest.value), _MOST_REACH * farthest))
    length = 1.25 * reach or 1.0
    return lambda value: min(distance(value) / length, 1.0)


def _bar(ax: Axes, row: int, strip: Strip, place: Callable[[float], float]) -> None:
    estimate = 1.0 if strip.estimate is None else place(strip.estimate.value)
    interval = 0.0 if strip.interval is None else place(strip.interval.value)
    ax.barh(row, 1, _BAR, color=style.PALE_GREY, label="overturned")
    ax.barh(row, estimate, _BAR, color=style.MID_BLUE, label="estimate holds")
    if strip.has_interval:
        ax.barh(row, interval, _BAR, color=style.BLUE, label="interval holds")
    ax.text(-0.012, row, strip.origin.text, ha="right", **_TEXT)
    below = row + 0.21
    if strip.interval is not None:
        side = "right" if interval > 0.1 else "left"
        ax.text(interval, below, style.plain(strip.interval.text), ha=side, **_TEXT)
    if strip.estimate is not None:
        crowded = strip.interval is not None and strip.interval.text and interval <= 0.1
        start = max(estimate, interval + 0.12 * bool(crowded)) + 0.006
        ax.text(start, below, style.plain(strip.estimate.text), ha="left", **_TEXT)


def _covariates(ax: Axes, row: int, strip: Strip, place: Callable[[float], float]) -> None:
    if strip.strongest is None:
        return
    above = row - 0.17
    look: dict[str, Any] = {"color": style.VERMILION, "linestyle": "", "clip_on": False}
    if strip.weaker:
        others = [place(value) for value in strip.weaker]
        ax.plot(
            others, [row - 0.07] * len(others), marker="|", ms=4, label="next covariates", **look
        )
    if strip.typical is not None:
        ax.plot(
            place(strip.typical),
            above,
            marker="v",
            mfc="white",
            label="its typical unit",
            **look,
        )
    where = place(strip.strongest.value)
    ax.plot(where, above, marker=">" if where == 1 else "v", **look)
    ax.plot([], [], "v", color=style.VERMILION, label="strongest covariate")
    leftward = where > 0.55
    text = style.plain(textwrap.shorten(strip.strongest.text, 48, placeholder=" ..."))
    start = where + (-0.02 if leftward else 0.02)
    ax.text(
        start,
        above - 0.02,
        text,
        ha="right" if leftward else "left",
        color=style.VERMILION,
        **_TEXT,
    )


def draw_strips(strips: Sequence[Strip], ax: Axes | None = None) -> Axes:
    """Draw one strip under another."""
    ax = style.axes(ax, (style.SIZE[0], 0.65 + 0.72 * len(strips)))
    for row, strip in enumerate(strips):
        place = _placing(strip)
        measure = textwrap.shorten(strip.measure, 44, placeholder=" ...")
        title = textwrap.shorten(strip.title, 84 - len(measure), placeholder=" ...")
        text = title if title.endswith(f" {measure}") else f"{title}: {measure}"
        heading = ax.text(0, row - 0.43, style.plain(text), **_TEXT)
        heading.set_in_layout(False)
        _bar(ax, row, strip, place)
        _covariates(ax, row, strip, place)
    ax.set(xlim=(-0.04, 1.02), ylim=(len(strips) - 0.65, -1.25))  # the top holds the legend
    ax.set_axis_off()
    handles, labels = ax.get_legend_handles_labels()
    entries = dict(sorted(zip(labels, handles, strict=True), key=lambda e: _LEGEND.index(e[0])))
    legend = ax.legend(
        entries.values(), entries, frameon=False, fontsize=8, ncols=3, loc="upper left"
    )
    legend.set_in_layout(False)
    return ax
