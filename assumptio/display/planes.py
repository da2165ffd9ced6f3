"""Draw regions, lines and marks in the plane of two parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from assumptio.display import style

_Points = Any  # arrays of (x, y)


def _shade(ax: Axes, rings: Sequence[_Points], **look: Any) -> None:
    if rings:
        outline = Path.make_compound_path(*(Path(ring, closed=True) for ring in rings))
        ax.add_patch(PathPatch(outline, linewidth=0, **look))


def _lines(ax: Axes, lines: Sequence[_Points], **look: Any) -> None:
    if lines:
        ax.plot(*np.vstack([np.vstack([line, [np.nan, np.nan]]) for line in lines]).T, **look)


def draw_plane(
    ax: Axes | None,
    *,
    window: Mapping[str, tuple[float, float]],
    level: float | None,
    claim: str,
    holding: Sequence[_Points],
    refuted: Sequence[_Points],
    frontier: Sequence[_Points],
    estimate: Sequence[_Points],
    paths: Mapping[str, _Points],
    nearest: Mapping[str, _Points],
    benchmarks: Mapping[str, _Points],
) -> Axes:
    """Draw a frontier. Benchmarks outside the window are named in the legend."""
    ax = style.axes(ax, (style.SIZE[0], 4.8))
    (x, across), (y, up) = window.items()
    _shade(ax, holding, facecolor=style.PALE_BLUE, label=style.plain(claim))
    _shade(
        ax,
        refuted,
        facecolor=style.PALE_GREY,
        edgecolor=style.GREY,
        hatch="//",
        label="no effect fits the data",
    )
    _lines(
        ax,
        frontier,
        color=style.BLUE,
        label="frontier" + ("" if level is None else f" at {100 * level:g}% confidence"),
    )
    _lines(
        ax,
        estimate,
        color=style.INK,
        linewidth=0.9,
        linestyle="--",
        label="frontier of the estimate",
    )
    for order, (name, line) in enumerate(paths.items()):
        dashes = ("-.", ":", (0, (5, 1, 1, 1, 1, 1)))[order % 3]
        _lines(
            ax,
            [line],
            color=style.GREEN,
            linewidth=1.2,
            linestyle=dashes,
            label=style.plain(name.split(" (")[0]),
        )
    for name, point in nearest.items():
        ax.plot(*point, "*", color=style.VERMILION, markersize=12, label=name)
    for (name, point), marker in zip(benchmarks.items(), "osD^vP", strict=False):
        seen = across[0] <= point[0] <= across[1] and up[0] <= point[1] <= up[1]
        label = style.plain(f"like {name}" + ("" if seen else " (off the plot)"))
        ax.plot(
            *point,
            marker,
            color=style.INK,
            fillstyle="none",
            markersize=5,
            label=label,
            clip_on=not seen,
        )
    ax.set(xlim=across, ylim=up)
    return style.finish(ax, x, y)
