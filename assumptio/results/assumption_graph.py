"""The assumptions behind an answer, as a graph of implications."""

from __future__ import annotations

from typing import TYPE_CHECKING

import networkx as nx
import pandas as pd

from assumptio.display.tables import as_html, as_text
from assumptio.language.assumptions.base import Assumption
from assumptio.language.labels import NO_LABELS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS = ["assumption", "meaning", "origin", "status", "refutable", "relaxations", "implies"]


class AssumptionGraph(nx.DiGraph):
    """Assumptions as nodes; an edge says that one implies another.

    Each node has an ``origin`` (graph, declared, method or implied), a ``status`` (held, relaxed
    or unused), the ``relaxations`` that apply to it, whether it is ``refutable`` by data, and
    whether it is ``central``: an absent edge is so if drawing it changes what identifies the
    effect. The repr and the plot show the central ones; the frame holds all.

    Examples
    --------
    >>> study = asm.Study("x -> {t y}; t -> y", asm.ATE("t", "y"))
    >>> study.assumptions().nodes[asm.NoConfounding("t", "y")]["origin"]
    'graph'
    """

    def _words(self, assumption: Assumption) -> str:
        return str(self.graph.get("labels", NO_LABELS).relabelled(assumption).words)

    def to_frame(self, *, central: bool = False) -> pd.DataFrame:
        """Return a row for each assumption.

        Parameters
        ----------
        central : bool
            Whether to keep only the central ones.

        Returns
        -------
        pandas.DataFrame
            Each assumption, with its origin, its status and what can relax it.
        """
        rows = [
            (
                repr(node),
                self._words(node),
                at["origin"],
                at["status"],
                at["refutable"],
                ", ".join(at["relaxations"]),
                "; ".join(self._words(weaker) for weaker in self.succ[node]),
            )
            for node, at in self.nodes(data=True)
            if at["central"] or not central
        ]
        return pd.DataFrame(rows, columns=_COLUMNS)

    def _brief(self) -> tuple[pd.DataFrame, str]:
        frame = self.to_frame(central=True)
        rest = len(self) - len(frame)
        caption = "Assumptions" + (
            f" ({rest} more, mostly absent edges, are in to_frame())" if rest else ""
        )
        stated = frame[frame["origin"] != "implied"]
        return stated[["meaning", "origin", "status", "relaxations"]], caption

    def __repr__(self) -> str:
        frame, caption = self._brief()
        return f"{caption}\n{as_text(frame)}"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return as_html(*self._brief())

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the central assumptions. Relaxed ones are shaded, and unused ones dashed.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from assumptio.display.networks import draw_network

        shown = nx.DiGraph()
        for node, at in self.nodes(data=True):
            if at["central"]:
                looks = {"exposure": at["status"] == "relaxed", "latent": at["status"] == "unused"}
                shown.add_node(node, label=self._words(node), **looks)
        shown.add_edges_from((a, b) for a, b in self.edges if a in shown and b in shown)
        # What is assumed stands on the left, and what follows from it on the right.
        row = 0
        for node in [node for node in shown if not shown.pred[node]]:
            follows = [v for v in nx.dfs_preorder_nodes(shown, node) if "pos" not in shown.nodes[v]]
            for step, each in enumerate(follows):
                shown.nodes[each]["pos"] = f"{min(step, 1)},{row + max(step - 1, 0)}"
            row += max(len(follows) - 1, 1)
        return draw_network(shown, ax, margin=0.55)
