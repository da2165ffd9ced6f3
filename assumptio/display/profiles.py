"""Draw a likelihood along c_y, and under it the effect along the same line."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter
from mpl_toolkits.axes_grid1 import make_axes_locatable  # type: ignore[import-untyped]

from assumptio.display import style


def _under(ax: Axes) -> Axes:
    """Give the lower half of ``ax`` to new axes that share its horizontal axis."""
    if (place := ax.get_subplotspec()) is None:
        return make_axes_locatable(ax).append_axes("bottom", "100%", pad=0.1, sharex=ax)
    halves = place.subgridspec(2, 1, hspace=0.06)
    ax.set_subplotspec(halves[0])
    return ax.figure.add_subplot(halves[1], sharex=ax)


def _ticks(first: float, last: float, unit: float) -> list[float]:
    """Pick round values that are well apart on the axis."""
    powers = 10.0 ** (np.floor(np.log10(unit)) + np.arange(-1, 6))
    step = (np.arcsinh(last / unit) - np.arcsinh(first / unit)) / 11
    kept = [0.0]
    for value in np.outer(powers, [1, 2, 5]).ravel():
        if np.arcsinh(value / unit) - np.arcsinh(kept[-1] / unit) >= step:
            kept.append(value)
    return [value for value in (*(-v for v in kept[:0:-1]), *kept) if first <= value <= last]


def draw_profile(
    line: pd.DataFrame,
    marks: pd.DataFrame,
    ax: Axes | None,
    *,
    unit: float,
    cut: float | None,
    boundary: bool,
    effect: str,
    null: float | None,
) -> Axes:
    """Draw loglik, and estimate within ci_lower and ci_upper, against c_y; return the upper axes.

    ``marks`` holds the peaks and then, if ``boundary``, the end. The axis is linear within ``unit``.
    """
    upper = style.axes(ax, (6.4, 5.0))
    lower = style.axes(_under(upper))
    top = marks["loglik"].max()
    c_y = line["c_y"]
    upper.set_xscale("asinh", linear_width=unit)
    upper.plot(c_y, line["loglik"] - top, color=style.INK)
    if cut is not None:
        upper.axhline(cut - top, color=style.GREEN, linestyle="--", linewidth=1, label="95% cut")
    lower.fill_between(c_y, line["ci_lower"], line["ci_upper"], color=style.PALE_BLUE, linewidth=0)
    lower.plot(c_y, line["estimate"], color=style.BLUE)
    upper.fill_between([], [], [], color=style.PALE_BLUE, label="95% confidence interval")
    if null is not None and line["ci_lower"].min() <= null <= line["ci_upper"].max():
        lower.axhline(null, color=style.INK, linewidth=0.8)
    peaks = marks.iloc[: len(marks) - boundary]
    for rows, marker, label in ((peaks, "o", "peak"), (marks.iloc[len(peaks) :], "D", "boundary")):
        if len(rows):
            look = {"marker": marker, "color": style.VERMILION, "linestyle": "", "clip_on": False}
            upper.plot(rows["c_y"], rows["loglik"] - top, label=label, **look)  # type: ignore[arg-type]
            lower.plot(rows["c_y"], rows["estimate"], **look)  # type: ignore[arg-type]
    upper.axvline(0, color=style.GREY, linestyle=":", label="missing at random")
    lower.axvline(0, color=style.GREY, linestyle=":")
    # Show the marks and the fit at random, not the long fall at either side.
    shown = line["loglik"][c_y.between(min(marks["c_y"].min(), 0), max(marks["c_y"].max(), 0))]
    depth = min(max(1.6 * (top - shown.min()), 10), max(top - line["loglik"].min(), 2.5))
    upper.set_ylim(-depth, 0.08 * depth)
    upper.set_xlim(c_y.min(), c_y.max())
    upper.set_xticks(_ticks(c_y.min(), c_y.max(), unit))
    upper.minorticks_off()
    upper.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    upper.tick_params(labelbottom=False)
    style.finish(lower, "selection coefficient", "")
    lower.set_ylabel(style.plain(textwrap.fill(effect, 24)))
    return style.finish(upper, "", "relative log-likelihood")
