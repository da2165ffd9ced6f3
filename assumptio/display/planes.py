"""Draw regions, lines and marks in the plane of two parameters."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from assumptio.display import style
from assumptio_solvers.arrays import Floats

_PATH_DASHES: tuple[Any, ...] = ("-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_LETTER_GAP = 0.06  # between benchmarks' letters, as a share of the axes


@dataclass(frozen=True)
class Plane:
    """All that a frontier's plot shows. Regions, lines and marks are arrays of (x, y).

    ``heights`` holds a grid's two axes and the adjusted estimate at its nodes. It equals the
    ``threshold`` along the estimate's frontier, and the ``baseline`` at the neutral point.
    """

    window: Mapping[str, tuple[float, float]]
    level: float | None
    claim: str
    holding: Sequence[Floats]
    refuted: Sequence[Floats]
    frontier: Sequence[Floats]
    estimate: Sequence[Floats]
    paths: Mapping[str, Floats]
    nearest: Mapping[str, Floats]
    benchmarks: Mapping[str, Floats]
    heights: tuple[Floats, Floats, Floats]
    threshold: float
    baseline: float


def _shade(ax: Axes, rings: Sequence[Floats], **look: Any) -> None:
    if rings:
        outline = Path.make_compound_path(*(Path(ring, closed=True) for ring in rings))
        ax.add_patch(PathPatch(outline, linewidth=0, **look))


def draw_lines(ax: Axes, lines: Sequence[Floats], **look: Any) -> None:
    """Draw several lines as one, so that the legend names them once."""
    if lines:
        ax.plot(*np.vstack([np.vstack([line, [np.nan, np.nan]]) for line in lines]).T, **look)


def _contours(ax: Axes, plane: Plane) -> None:
    """Draw round values of the adjusted estimate, on the scale of its distance from the threshold."""
    across, up, heights = plane.heights
    finite = heights[np.isfinite(heights)]
    if not finite.size:
        return
    low, high = np.quantile(finite, [0.01, 0.99])
    if (reach := 2 * abs(plane.baseline - plane.threshold)) > 0.2 * np.ptp(
        np.quantile(finite, [0.25, 0.75])
    ):
        low, high = np.clip([low, high], plane.threshold - reach, plane.threshold + reach)
    if high - low <= 1e-9 * abs(high):
        return
    levels = np.asarray(MaxNLocator(9, steps=[1, 2, 5, 10]).tick_values(low, high))
    drawn_already = np.abs(levels - plane.threshold) < 1e-6 * (high - low)
    levels = levels[(finite.min() < levels) & (levels < finite.max()) & ~drawn_already]
    if levels.size:
        grid = np.ma.masked_invalid(heights)
        look: dict[str, Any] = {"colors": style.GREY, "linewidths": 0.6, "linestyles": "solid"}
        lines = ax.contour(across, up, grid, levels, zorder=1.5, **look)
        ax.clabel(lines, fmt=lambda value: f"{value + 0.0:.6g}", fontsize=8, colors=style.DARK_GREY)


def _letter_place(point: Floats, taken: Sequence[Floats]) -> Floats:
    """Return the nearest place to a point, in the unit square, that is clear of those taken."""
    angles = np.radians([45, 0, 90, 20, 70, 135, -45, 180, -90, 225])
    around = np.column_stack([np.cos(angles), np.sin(angles)])
    places = np.vstack([point + step * _LETTER_GAP * around for step in (1.05, 2, 3, 4, 5)])
    places = places[((places > 0.03) & (places < 0.97)).all(axis=1)]
    room = np.linalg.norm(places[:, None] - np.array(taken), axis=2).min(axis=1)
    return places[np.argmax(np.minimum(room, _LETTER_GAP))]


def _benchmarks(ax: Axes, plane: Plane) -> None:
    """Mark each benchmark, with a letter set clear of the others. The legend gives their names."""
    low, high = np.array(list(plane.window.values())).T
    units = {name: (point - low) / (high - low) for name, point in plane.benchmarks.items()}
    seen = {name: unit for name, unit in units.items() if ((unit >= 0) & (unit <= 1)).all()}
    taken = list(seen.values())
    look: dict[str, Any] = {"color": style.INK, "mfc": "white", "markersize": 5, "zorder": 5}
    for letter, marker, (name, unit) in zip("ABCDEF", "osD^vP", seen.items(), strict=False):
        x, y = plane.benchmarks[name]
        label = style.plain(f"{letter}: {textwrap.fill(name, 28)}")
        ax.plot(x, y, marker, label=label, clip_on=False, **look)
        taken.append(place := _letter_place(unit, taken))
        ax.annotate(
            letter,
            (x, y),
            (place[0], place[1]),
            textcoords="axes fraction",
            ha="center",
            va="center",
            size=9,
            weight="bold",
            arrowprops={"arrowstyle": "-", "linewidth": 0.5, "shrinkA": 0, "shrinkB": 3},
        )
    if beyond := [name for name in units if name not in seen]:
        label = textwrap.fill(f"beyond the plot: {', '.join(beyond)}", 32, max_lines=3)
        ax.plot([], [], " ", label=style.plain(label))


def draw_plane(ax: Axes | None, plane: Plane) -> Axes:
    """Draw a frontier over contours of the adjusted estimate."""
    ax = style.axes(ax, (style.SIZE[0], 4.8))
    (x, across), (y, up) = plane.window.items()
    ax.set(xlim=across, ylim=up)
    _shade(ax, plane.holding, facecolor=style.PALE_BLUE, label=style.plain(plane.claim))
    hatched = {"facecolor": style.PALE_GREY, "edgecolor": style.GREY, "hatch": "//"}
    _shade(ax, plane.refuted, label="no effect fits the data", **hatched)
    _contours(ax, plane)
    confidence = "" if plane.level is None else f" at {100 * plane.level:g}% confidence"
    draw_lines(ax, plane.frontier, color=style.BLUE, linewidth=1.8, label=f"frontier{confidence}")
    draw_lines(ax, plane.estimate, label="frontier of the estimate", **style.DASHED)
    for order, (name, line) in enumerate(plane.paths.items()):
        label = style.plain(textwrap.shorten(name.split(" (")[0], 40, placeholder=" ..."))
        dashes = _PATH_DASHES[order % len(_PATH_DASHES)]
        draw_lines(ax, [line], color=style.GREEN, linewidth=1.2, linestyle=dashes, label=label)
    for name, point in plane.nearest.items():
        ax.plot(*point, "*", color=style.VERMILION, markersize=12, label=name)
    _benchmarks(ax, plane)
    return style.finish(ax, x, y)
