"""An outcome that a study only compares with numbers, cut into the classes that those tell apart.

The class is a nondecreasing function of the outcome. So if the potential outcomes meet MTR, the MSM
or an instrument's independence, their classes do, and bounds on the classes are valid.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np

from assumptio.data.columns import Column
from assumptio.data.table import Table
from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.variables import Span, evaluate
from assumptio.language.terms import COMPARISONS, Node


def _comparisons(node: Node, outcome: str) -> list[Node] | None:
    if outcome not in node.variables:
        return []
    if node.op in COMPARISONS and sorted(side.op for side in node.args) == ["const", "var"]:
        numeric = not any(
            side.op == "const" and isinstance(side.args[0], str) for side in node.args
        )
        return [node] if numeric else None
    if node.op == "var":
        return None
    parts = [_comparisons(child, outcome) for child in node.children]
    return None if None in parts else [each for part in parts for each in part or ()]


def comparisons_with_numbers(layout: Layout) -> list[Node] | None:
    """Return the target's comparisons of the outcome with numbers; None if it does more with it."""
    return _comparisons(layout.target, layout.outcome) or None


def with_outcome_cut(table: Table, layout: Layout) -> Table:
    """Return the table with the outcome in the classes that the target tells apart."""
    comparisons = comparisons_with_numbers(layout) or []
    classes = _cut_at_thresholds(table[layout.outcome], comparisons, layout.problem.support)
    return replace(table, columns={**table.columns, layout.outcome: classes})


def _cut_at_thresholds(column: Column, comparisons: list[Node], support: Span) -> Column:
    """Return the outcome with each value replaced by one that stands for its class."""
    lo, hi = support
    named = {side.args[0] for node in comparisons for side in node.args if side.op == "const"}
    edges = np.unique([lo, *(value for value in named if lo <= value <= hi), hi])
    finite = edges[np.isfinite(edges)]
    beyond = 1 + np.abs(finite).max()
    shown = np.clip(edges, finite[0] - beyond, finite[-1] + beyond)
    # Each edge is a class, and so is each stretch between two edges.
    candidates = np.sort([*shown, *((a + b) / 2 for a, b in pairwise(shown))])
    values = column.numbers()
    position = np.searchsorted(edges, np.nan_to_num(values, nan=finite[0]))
    position = 2 * position - (edges[position] != values)

    # Neighbours that every comparison treats alike are merged.
    verdicts = np.array([evaluate(node, lambda _: candidates) for node in comparisons])
    starts = np.append(True, (np.diff(verdicts, axis=1) != 0).any(axis=0))
    levels = tuple(candidates[starts].tolist())
    classes = (np.cumsum(starts) - 1.0)[position]
    return Column(column.name, np.where(column.missing, np.nan, classes), levels, levels)
