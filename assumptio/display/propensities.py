"""Draw two arms' propensities as histograms, one above the axis and one below."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from assumptio.display import style


def draw_propensities(
    bins: pd.DataFrame, arms: tuple[str, ...], threshold: float, ax: Axes | None = None
) -> Axes:
    """Draw columns treated and control over the bins ``from`` and ``to``; ``arms`` names the two."""
    ax = style.axes(ax)
    edges = [*bins["from"], bins["to"].iloc[-1]]
    ax.stairs(bins["treated"], edges, fill=True, color=style.BLUE, label=style.plain(arms[0]))
    ax.stairs(
        -bins["control"], edges, fill=True, facecolor="white", edgecolor=style.VERMILION,
        hatch="////", linewidth=0.9, label=style.plain(arms[1]),
    )  # fmt: skip
    if threshold > 0:
        label = f"trimmed at Crump's threshold, {threshold:.3g}"
        ax.axvspan(0, threshold, color=style.PALE_GREY, zorder=0, label=label)
        ax.axvspan(1 - threshold, 1, color=style.PALE_GREY, zorder=0)
    ax.axhline(0, color=style.INK, linewidth=0.8)
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{abs(value):,.6g}"))
    ax.set_xlim(0, 1)
    return style.finish(ax, "propensity", "units")
