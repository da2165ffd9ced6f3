"""An identification formula, written out cell by cell in sympy."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np
import sympy

from assumptio.engines.convex.identified.plug_in import IdentifiedMean, PlugIn
from assumptio.engines.convex.variables import variable
from assumptio.errors import Refused
from assumptio.estimation.interventional import probabilities_in
from assumptio.graph.expressions import ConditionalProbability
from assumptio.language.terms import Node, Quantity
from assumptio.results.formula import Formula

MAX_WRITTEN = 5_000  # cells


def _observed(node: Node) -> Node:
    """Return a term with its interventions taken off."""
    if node.op == "var":
        return variable(node.args[0])
    return node if node.op == "const" else Node(node.op, tuple(map(_observed, node.args)))


class _Writer:
    """Gives each cell of each conditional probability a symbol, and notes its value."""

    def __init__(self) -> None:
        self.values: dict[Quantity, float] = {}

    def _quantity(
        self, each: IdentifiedMean, leaf: ConditionalProbability, levels: dict[str, int]
    ) -> Quantity:
        def takes(name: str) -> Node:
            label = each.variables[name].labels[levels[name]]
            return Node("==", (variable(name), Node("const", (label,))))

        events = [takes(name) for name in leaf.given]
        given = (reduce(lambda a, b: Node("&", (a, b)), events),) if events else ()
        if leaf.name != each.averaged:
            return Quantity(Node("P", (takes(leaf.name), *given)))
        term = _observed(each.asked.term)
        is_event = term.op in ("==", "!=", "<", "<=", ">", ">=", "&", "|", "~")
        return Quantity(Node("P" if is_event else "E", (term, *given)))

    def _symbols(self, each: IdentifiedMean, leaf: ConditionalProbability) -> Any:
        tables = each.mean.tables
        values = tables.of(leaf).values
        symbols = np.full(values.shape, sympy.S.One, dtype=object)
        for cell in np.ndindex(values.shape):
            levels = dict(zip(tables.names, cell, strict=True))
            if leaf.name != each.averaged or levels[leaf.name] == 0:
                quantity = self._quantity(each, leaf, levels)
                self.values[quantity] = float(values[cell])
                symbols[cell] = quantity.symbol
        return symbols

    def mean(self, each: IdentifiedMean) -> sympy.Expr:
        mean = each.mean
        weighting = mean.identification.idle_weights
        leaves = probabilities_in(mean.kernel, weighting)
        cells = np.prod(np.broadcast_shapes(*(mean.tables.of(v).values.shape for v in leaves)))
        if cells > MAX_WRITTEN:
            raise Refused(
                f"Written out, the formula has {cells:,} cells and the limit is {MAX_WRITTEN:,}. "
                f"In short, {mean.identification}."
            )
        symbols = {leaf: self._symbols(each, leaf) for leaf in leaves}
        kernel = mean.tables.in_symbols(mean.kernel, symbols)
        kernel = kernel * np.where(
            mean.idle_weights > 0, mean.tables.in_symbols(weighting, symbols), 0
        )
        exactly = np.vectorize(lambda number: sympy.Rational(repr(float(number))), otypes=[object])
        total = sympy.Add(*(exactly(mean.term) * kernel).ravel())
        adds_to_one = each.rows is None or abs(mean.divisor - 1) < 1e-13
        if adds_to_one and set(each.asked.given) <= set(mean.identification.exchanged):
            return total
        return total / sympy.Add(*(exactly(mean.event) * kernel).ravel())


def written_out(plug_in: PlugIn) -> Formula:
    """Return the target in observed probabilities and means."""
    writer = _Writer()
    expr = sympy.S.One * plug_in.combine(writer.mean)
    used = {key: value for key, value in writer.values.items() if key.symbol in expr.free_symbols}
    values = {} if plug_in.design is None else {key.symbol: value for key, value in used.items()}
    return Formula(expr, values=values, quantities=tuple(used))
