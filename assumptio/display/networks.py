"""Draw a directed graph in layers, causes on the left."""

import textwrap
from collections.abc import Hashable, Sequence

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


def _crowding(graph: nx.DiGraph, positions: Positions) -> float:
    """Return how closely the edges among placed nodes pass by other nodes."""
    placed = [(a, b) for a, b in graph.edges if a in positions and b in positions]
    if not placed:
        return 0.0
    (x0, y0), (x1, y1) = (
        np.array([positions[edge[end]] for edge in placed]).T[..., None] for end in (0, 1)
    )
    x, y = np.array(list(positions.values())).T
    gaps = np.abs(y0 + (y1 - y0) * (x - x0) / (x1 - x0) - y)[(x0 < x) & (x < x1)]
    return float(np.maximum(0.3 - gaps, 0).sum())


def _layered_positions(graph: nx.DiGraph) -> Positions:
    """Place each generation in a column, shifted up or down so that edges miss the nodes."""
    columns: list[Positions] = []
    heights: dict[Hashable, float] = {}
    for depth, layer in enumerate(nx.topological_generations(graph)):
        ranked = sorted(layer, key=lambda v: -np.mean([heights[p] for p in graph.pred[v]] or [0]))
        heights |= {node: 1 - 2 * (rank + 0.5) / len(ranked) for rank, node in enumerate(ranked)}
        columns.append({node: (float(depth), heights[node]) for node in ranked})

    def shifted(shifts: Sequence[float]) -> Positions:
        return {
            v: (x, y + up)
            for column, up in zip(columns, shifts, strict=True)
            for v, (x, y) in column.items()
        }

    shifts = [0.0] * len(columns)
    for depth in [*range(1, len(columns))] * 2 if len(graph) <= 100 else ():
        trials = [[*shifts[:depth], up, *shifts[depth + 1 :]] for up in (0, 0.45, -0.45, 0.9, -0.9)]
        shifts = min(
            trials, key=lambda trial: _crowding(graph, shifted(trial)) + 0.01 * abs(trial[depth])
        )
    return shifted(shifts)


def with_twins_merged(graph: nx.DiGraph) -> nx.DiGraph:
    """Return a graph in which three or more plain nodes that have the same edges share one."""
    if _declared_positions(graph):
        return graph
    confounded = {node for pair in graph.graph.get("bidirected", ()) for node in pair}
    twins: dict[object, list[Hashable]] = {}
    for node, at in graph.nodes(data=True):
        if not (node in confounded or at.get("latent") or at.get("exposure")):
            twins.setdefault((frozenset(graph.pred[node]), frozenset(graph.succ[node])), []).append(
                node
            )
    merged = graph.copy()
    for first, *others in (nodes for nodes in twins.values() if len(nodes) > 2):
        labels = [str(graph.nodes[node].get("label", node)) for node in (first, *others)]
        merged.nodes[first]["label"] = ", ".join(labels)
        merged.remove_nodes_from(others)
    return merged


def draw_network(
    graph: nx.DiGraph, ax: Axes | None = None, margin: float = 0.2, width: int = 44
) -> Axes:
    """Draw nodes by their attributes ``label``, ``latent``, ``exposure`` and ``outcome``."""
    declared = _declared_positions(graph)
    positions = declared or _layered_positions(graph)
    rows = len({y for _, y in positions.values()})
    ax = style.axes(ax, (style.SIZE[0], min(max(2.4, 0.42 * rows), 20)))
    boxes = {}
    for node, at in graph.nodes(data=True):
        box = {
            "boxstyle": "round,pad=0.35",
            "facecolor": style.PALE_BLUE if at.get("exposure") or at.get("outcome") else "white",
            "edgecolor": style.INK,
            "linestyle": "--" if at.get("latent") else "-",
        }
        label = style.plain(textwrap.fill(str(at.get("label", node)), width))
        # The first column hangs to the left, so that its arrows do not cross its other labels.
        side = "right" if not declared and positions[node][0] == 0 else "center"
        text = ax.text(*positions[node], label, ha=side, va="center", size=9, bbox=box, zorder=3)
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
        ax.set_xlim(x.min() - margin * (np.ptp(x) or 1), x.max() + margin * (np.ptp(x) or 1))
        ax.set_ylim(y.min() - 0.15 * (np.ptp(y) or 1), y.max() + 0.15 * (np.ptp(y) or 1))
    ax.set_axis_off()
    return ax
