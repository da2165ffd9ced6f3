"""The one look of every plot: few colours, each paired with a line style so that grey works."""

import textwrap
from typing import Any

from matplotlib.axes import Axes

# From the palette of Okabe and Ito, which colour-blind readers can tell apart.
INK = "#222222"
BLUE = "#0072B2"
VERMILION = "#D55E00"
GREEN = "#009E73"
GREY = "#8A8A8A"
MID_BLUE = "#8FC1E3"
PALE_BLUE = "#C6DFF0"
PALE_GREY = "#E6E6E6"
DARK_GREY = "#555555"
DASHED: dict[str, Any] = {"color": INK, "linestyle": "--", "linewidth": 0.9}
SIZE = (6.4, 4.0)
_LEGEND_CHARACTERS = 80  # about what fits across the axes


def axes(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    """Return ``ax``, or axes in a new figure, with the house style."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=9)
    return ax


def plain(text: object) -> str:
    """Escape text so that matplotlib never reads it as mathematics or as a hidden label."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def finish(ax: Axes, x: str, y: str) -> Axes:
    """Label the axes and put any legend above them, clear of the data."""
    ax.set_xlabel(plain(x if "\n" in x else textwrap.fill(x, 64)))
    ax.set_ylabel(plain(textwrap.fill(y, 42)))
    labels = ax.get_legend_handles_labels()[1]
    if widths := sorted((max(map(len, each.splitlines())) for each in labels), reverse=True):
        columns = next((n for n in (3, 2) if sum(widths[:n]) + 8 * n <= _LEGEND_CHARACTERS), 1)
        ax.legend(frameon=False, fontsize=8, ncols=columns, loc=(0, 1.02))
    return ax
