"""Draw what belongs to matched studies: balance, amplification, trees and subgroups' Γ*."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from assumptio.display import style
from assumptio.display.tables import number

_CUSTOMARY_IMBALANCE = 0.1


def _listed(labels: pd.Series, ax: Axes | None) -> Axes:
    """Return axes with one labelled row for each entry, from the top."""
    ax = style.axes(ax, (style.SIZE[0], min(1.4 + 0.24 * len(labels), 40)))
    ax.set_yticks(range(len(labels)), [style.plain(label) for label in labels])
    ax.set_ylim(len(labels) - 0.4, -0.6)
    return ax


def draw_balance(frame: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw each covariate's standardised difference, ``before`` and ``after``, the worst on top."""
    known = "before" in frame
    frame = frame.sort_values(
        "before" if known else "after", key=np.abs, ascending=False, kind="stable"
    )
    ax = _listed(frame["covariate"], ax)
    rows = np.arange(len(frame))
    limit = _CUSTOMARY_IMBALANCE
    ax.axvspan(-limit, limit, color=style.PALE_GREY, lw=0, label=f"within {limit:g}")
    ax.axvline(0, color=style.GREY, linewidth=0.8)
    if known:
        ax.hlines(rows, frame["before"], frame["after"], color=style.GREY, linewidth=0.6)
        ax.plot(
            frame["before"], rows, "o", color=style.VERMILION, mfc="white", label="before matching"
        )
    ax.plot(frame["after"], rows, "o", color=style.BLUE, label="after matching")
    return style.finish(ax, "standardised difference, treated minus control", "")


def draw_amplification(
    frame: pd.DataFrame, gamma: float, balanced: float, ax: Axes | None = None
) -> Axes:
    """Draw the curve of ``outcome_odds`` against ``treatment_odds``, and its asymptotes."""
    ax = style.axes(ax)
    curve = frame["treatment_odds"], frame["outcome_odds"]
    ax.plot(*curve, color=style.BLUE, label=f"Γ = {number(gamma, 3)}")
    ax.plot(balanced, balanced, "o", color=style.VERMILION, label=f"both {number(balanced, 3)}")
    for line in (ax.axhline, ax.axvline):
        line(gamma, color=style.GREY, linestyle=":", linewidth=0.9)
    ax.set(xlim=(1, curve[0].max()), ylim=(1, curve[0].max()))
    return style.finish(ax, "odds ratio of treatment", "odds ratio of a positive difference")


def draw_gammas(frame: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw each ``group`` as far as its ``Gamma``."""
    ax = _listed(frame["group"], ax)
    finite = frame["Gamma"][np.isfinite(frame["Gamma"])]
    span = max([0.5, *(finite - 1)])
    for row, (gamma, status, way) in enumerate(frame[["Gamma", "status", "direction"]].to_numpy()):
        end = min(gamma, 1 + span)
        if status != "already":
            ax.plot([1, end], [row, row], color=style.BLUE, marker="o", markevery=[1])
        text = "not rejected at Γ = 1" if status == "already" else f"{number(gamma, 3)} ({way})"
        ax.annotate(text, (end, row), (7, 0), textcoords="offset points", va="center", size=8)
    ax.set_xlim(1, 1 + 1.25 * span)
    sides = "one-sided" if frame["one_sided"].iloc[0] else "two-sided"
    return style.finish(ax, f"Γ* by closed testing, {sides}, at {frame['level'].iloc[0]:.4g}", "")


def _caption(node: dict) -> str:
    if not node["leaf"] or "p_value" not in node:
        return f"{node['grown_on']:,} sets\nmean size {number(node['mean_size'], 3)}"
    return (
        f"{node['sets']:,.0f} pairs\neffect {number(node['mean_difference'], 3)}\n"
        f"p = {number(node['p_value'], 2)}"
    )


def draw_tree(frame: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw nodes, listed parents first, with each ``condition`` on the branch that leads to it."""
    nodes = frame.to_dict("records")
    parents = frame["parent"].to_numpy()
    depth = np.zeros(len(nodes))
    x = frame["leaf"].cumsum().to_numpy(float, copy=True)
    leaves = int(x[-1])
    for row in range(1, len(nodes)):
        depth[row] = depth[parents[row]] + 1
    for row in np.flatnonzero(~frame["leaf"])[::-1]:
        x[row] = x[parents == row].mean()
    ax = style.axes(ax, (max(style.SIZE[0], 1.15 * leaves), 1.2 + 1.15 * depth.max()))
    width = ax.bbox.width / ax.figure.dpi
    height = ax.bbox.height / ax.figure.dpi
    size = float(np.clip(8 * min(width / leaves / 0.85, height / (depth.max() + 1) / 0.8), 4, 8))
    text = {"ha": "center", "va": "center", "size": size}
    for row, node in enumerate(nodes):
        fill = style.PALE_BLUE if node["leaf"] else "white"
        box = {"boxstyle": "round,pad=0.4", "facecolor": fill, "edgecolor": style.GREY}
        ax.text(x[row], depth[row], _caption(node), bbox=box, **text)  # type: ignore[arg-type]
        if row:
            above = depth[row] - 1
            ax.plot(
                [x[parents[row]], x[row], x[row]],
                [above, above, depth[row]],
                color=style.GREY,
                lw=0.9,
            )
            label = style.plain(textwrap.fill(node["condition"], 20))
            blank = {"facecolor": "white", "edgecolor": "none", "pad": 1.5}
            ax.text(x[row], above + 0.48, label, bbox=blank, **text)  # type: ignore[arg-type]
    ax.set(xlim=(0.45, leaves + 0.55), ylim=(depth.max() + 0.4, -0.35))
    ax.set_axis_off()
    return ax
