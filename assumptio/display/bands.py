"""Draw sets of effects: along a path as a band, and side by side as bars."""

import textwrap
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from assumptio.display import style
from assumptio.display.digits import is_point
from assumptio_solvers.arrays import Floats

_ENDS = ["lower", "upper", "ci_lower", "ci_upper"]


def _gaps(sets: Iterable[Sequence[tuple[float, float]]]) -> np.ndarray:
    """Return the ends of each set's widest gap, NaN where it has none."""
    between = ([(a[1], b[0]) for a, b in pairwise(pieces)] for pieces in sets)
    return np.array([max(gaps, key=np.ptp, default=(np.nan, np.nan)) for gaps in between])


def _window(frame: pd.DataFrame, null: float | None) -> tuple[float, float]:
    """Return limits that hold every finite end; infinite ends are drawn running past them."""
    ends = frame.filter(_ENDS).to_numpy(float).ravel()
    ends = np.append(ends[np.isfinite(ends)], [] if null is None else [null])
    low, high = (ends.min(), ends.max()) if ends.size else (-1.0, 1.0)
    margin = 0.08 * ((high - low) or abs(high) or 1.0)
    return low - margin, high + margin


def draw_band(
    frame: pd.DataFrame,
    x: str,
    ax: Axes | None = None,
    *,
    labels: tuple[str, str],
    null: float | None = None,
    level: float | None = None,
    marks: dict[str, float] | None = None,
    name: str = "estimate",
) -> Axes:
    """Draw columns lower and upper, and any ci_lower and ci_upper, against column ``x``."""
    ax = style.axes(ax)
    fitting = frame[frame["lower"].notna()]
    low, high = _window(frame if fitting.empty else fitting, null)
    ends = frame.filter(_ENDS).clip(2 * low - high, 2 * high - low)
    point = np.array_equal(frame["lower"], frame["upper"], equal_nan=True)
    if not point:
        ax.fill_between(frame[x], ends["lower"], ends["upper"], color=style.PALE_BLUE, lw=0)
        ax.plot(frame[x], ends["upper"], color=style.BLUE)
    ax.plot(frame[x], ends["lower"], color=style.BLUE, label=name if point else "bounds")
    if level is not None:
        look = {"color": style.INK, "linestyle": "--", "linewidth": 0.9}
        ax.plot(frame[x], ends["ci_lower"], label=f"{100 * level:g}% confidence interval", **look)  # type: ignore[arg-type]
        ax.plot(frame[x], ends["ci_upper"], **look)  # type: ignore[arg-type]
    for column, hatch, which in (("pieces", "xx", "set"), ("ci_pieces", "..", "confidence set")):
        if column in frame:
            ax.fill_between(
                frame[x], *_gaps(frame[column]).T, facecolor="white", edgecolor=style.INK,
                hatch=hatch, linewidth=0.6, label=f"gap in the {which}",
            )  # fmt: skip
    if (empty := frame["lower"].isna()).any():
        ax.fill_between(
            frame[x], low, high, where=empty, facecolor=style.PALE_GREY, edgecolor=style.GREY,
            hatch="//", linewidth=0, label="no effect fits the data",
        )  # fmt: skip
    if null is not None:
        ax.axhline(null, color=style.GREY, linewidth=0.8)
    for (label, where), dashes in zip((marks or {}).items(), ("-.", ":", "--"), strict=False):
        ax.axvline(where, color=style.VERMILION, ls=dashes, lw=1.1, label=style.plain(label))
    ax.set_ylim(low, high)
    ax.margins(x=0)
    return style.finish(ax, *labels)


def draw_bars(
    frame: pd.DataFrame, ax: Axes | None = None, *, effect: str, null: float | None = None
) -> Axes:
    """Draw one row for each ``label``: its set, solid if ``sharpness`` is sharp, and its limits."""
    rows = {label: row for row, label in enumerate(dict.fromkeys(frame["label"]))}
    ax = style.axes(ax, (style.SIZE[0], min(1.3 + 0.3 * len(rows), 30)))
    low, high = _window(frame, null)
    named = set()
    for record in frame.to_dict("records"):
        row = rows[record["label"]]
        kind = record["sharpness"]
        a, b = np.clip([record["lower"], record["upper"]], 2 * low - high, 2 * high - low)
        if np.isnan(a):
            ax.text((low + high) / 2, row, "empty set", ha="center", va="center", size=8)
            continue
        if "ci_lower" in record:
            limits = np.clip(
                [record["ci_lower"], record["ci_upper"]], 2 * low - high, 2 * high - low
            )
            ax.plot(limits, [row, row], color=style.INK, linewidth=0.9, marker="|", zorder=1)
        kind = "estimate" if is_point(a, b) else f"{kind} bounds"
        solid = kind in ("estimate", "sharp bounds")
        fill = style.BLUE if solid else "white"
        label = None if kind in named else kind
        named.add(kind)
        if is_point(a, b):
            ax.plot(a, row, "o", color=style.BLUE, markerfacecolor=fill, label=label)
        else:
            hatch = None if solid else "////"
            ax.barh(row, b - a, 0.4, a, color=fill, edgecolor=style.BLUE, hatch=hatch, label=label)
    if null is not None:
        ax.axvline(null, color=style.GREY, linewidth=0.8, zorder=0)
    ax.set_yticks(range(len(rows)), [style.plain(textwrap.fill(label, 38)) for label in rows])
    ax.set_xlim(low, high)
    ax.set_ylim(len(rows) - 0.4, -0.6)
    return style.finish(ax, textwrap.fill(effect, 36), "")


def draw_density(
    edges: Floats,
    density: Floats,
    interval: tuple[float, float],
    effect: str,
    null: float | None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a histogram, with the ends of its central 95% and the null marked."""
    ax = style.axes(ax)
    ax.stairs(density, edges, fill=True, facecolor=style.PALE_BLUE, edgecolor=style.BLUE, lw=1)
    for end, label in zip(interval, ("95% interval", None), strict=True):
        if np.isfinite(end):
            ax.axvline(end, color=style.INK, linestyle="--", linewidth=0.9, label=label)
    if null is not None:
        ax.axvline(null, color=style.VERMILION, linestyle="-.", linewidth=1.1, label="no effect")
    return style.finish(ax, effect, "density")


def draw_line(
    x: pd.Series, y: pd.Series, ax: Axes | None, labels: tuple[str, str], levels: dict[str, float]
) -> Axes:
    """Draw one line, named by the second label, against dashed reference ``levels``."""
    ax = style.axes(ax)
    ax.plot(x, y, color=style.BLUE, label=style.plain(labels[1]))
    for label, value in levels.items():
        ax.axhline(value, color=style.INK, linestyle="--", linewidth=0.9, label=label)
    ax.margins(x=0)
    return style.finish(ax, *labels)
