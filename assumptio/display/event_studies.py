"""Draw an event study's coefficients against event time."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from assumptio.display import style


def draw_event_study(
    frame: pd.DataFrame, outcome: str, level: float, ax: Axes | None = None
) -> Axes:
    """Draw the columns estimate, ci_lower and ci_upper against time; -1 is the reference."""
    ax = style.axes(ax)
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    ax.axvline(-0.5, color=style.GREY, linewidth=0.8, linestyle=":")
    sides = (
        (frame[frame["time"] < 0], "before treatment", style.INK, "white"),
        (frame[frame["time"] >= 0], "after", style.BLUE, style.BLUE),
    )
    for part, label, colour, fill in sides:
        if not part.empty:
            ax.vlines(part["time"], part["ci_lower"], part["ci_upper"], colour, linewidth=1.1)
            ax.plot(part["time"], part["estimate"], "o", color=colour, mfc=fill, label=label)
    ax.plot(-1, 0, "D", color=style.GREY, markersize=5, label="reference period")
    ax.xaxis.set_major_locator(MaxNLocator(16, integer=True, steps=[1, 2, 5, 10]))
    return style.finish(
        ax,
        "periods since the treatment began",
        f"difference in {outcome}, with {100 * level:g}% confidence intervals",
    )
