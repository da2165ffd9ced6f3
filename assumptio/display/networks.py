"""Draw a directed graph in layers, causes on the left."""

import textwrap
from collections.abc import Hashable

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch

from assumptio.display import style

Positions = dict[Hashable, tuple[float, float]]


def _declared_positions(graph: nx.DiGraph) -> Positions | None:
    try:
        pairs = {node: str(at["pos"]).rstrip("!").split(",") for node, at in graph.nodes(data=True)}
        return {node: (float(x), -float(y)) for node, (x, y) in pairs.items()}
    except (KeyError, ValueError):
        return None


def _layered_positions(graph: nx.DiGraph) -> Positions:
    positions: Positions = {}
    for depth, layer in enumerate(nx.topological_generations(graph)):
        ranked = sorted(
            layer, key=lambda v: -np.mean([positions[p][1] for p in graph.pred[v]] or [0])
        )
        # Staggered layers keep an edge that skips one from running through its nodes.
        stagger = 0.22 * (-1) ** depth if depth else 0.0
        for rank, node in enumerate(ranked):
            positions[node] = (float(depth), 1 - 2 * (rank + 0.5) / len(ranked) + stagger)
    return positions


def draw_network(graph: nx.DiGraph, ax: Axes | None = None) -> Axes:
    """Draw nodes by their attributes ``label``, ``latent``, ``exposure`` and ``outcome``."""
    positions = _declared_positions(graph) or _layered_positions(graph)
    rows = max((len(layer) for layer in nx.topological_generations(graph)), default=1)
    ax = style.axes(ax, (style.SIZE[0], min(max(2.4, 0.42 * rows), 20)))
    boxes = {}
    for node, at in graph.nodes(data=True):
        box = {
            "boxstyle": "round,pad=0.35",
            "facecolor": style.PALE_BLUE if at.get("exposure") or at.get("outcome") else "white",
            "edgecolor": style.INK,
            "linestyle": "--" if at.get("latent") else "-",
        }
        label = style.plain(textwrap.fill(str(at.get("label", node)), 34))
        text = ax.text(
            *positions[node], label, ha="center", va="center", size=9, bbox=box, zorder=3
        )
        boxes[node] = text.get_bbox_patch()
    plain = [(a, b, {"arrowstyle": "-|>"}) for a, b in graph.edges]
    bowed = {"arrowstyle": "<|-|>", "linestyle": "--", "connectionstyle": "arc3,rad=0.35"}
    for a, b, look in plain + [(a, b, bowed) for a, b in graph.graph.get("bidirected", ())]:
        ends = {"patchA": boxes[a], "patchB": boxes[b], "mutation_scale": 11, "color": "#555555"}
        # Arrows are drawn after the labels, whose boxes take their size only when drawn.
        arrow = FancyArrowPatch(positions[a], positions[b], zorder=4, linewidth=0.8, **ends, **look)  # type: ignore[arg-type]
        ax.add_patch(arrow).set_in_layout(False)
    if positions:
        x, y = np.array(list(positions.values())).T
        ax.set_xlim(x.min() - 0.2 * (np.ptp(x) or 1), x.max() + 0.2 * (np.ptp(x) or 1))
        ax.set_ylim(y.min() - 0.15 * (np.ptp(y) or 1), y.max() + 0.15 * (np.ptp(y) or 1))
    ax.set_axis_off()
    return ax
