"""Random structural models, simulated unit by unit, whose every counterfactual is known."""

import operator
from itertools import product

import numpy as np
import pandas as pd

import assumptio as asm

OPERATIONS = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt,
    ">=": operator.ge, "&": np.logical_and, "|": np.logical_or, "~": np.logical_not, "abs": abs,
}  # fmt: skip


class World:
    """Each ``<->`` edge, and each variable's own noise, is an independent hidden class.

    ``rising`` lists the edges along which every unit's response is monotone.
    """

    def __init__(self, text, seed, levels=None, rising=(), classes=3):
        self.graph, rng = asm.Graph(text), np.random.default_rng(seed)
        self.levels = dict.fromkeys(self.graph.order, 2) | (levels or {})
        sources = [*self.graph.bidirected, *((name,) for name in self.graph.order)]
        units = np.array(list(product(range(classes), repeat=len(sources)))).T
        shares = [rng.dirichlet(np.full(classes, 2.0))[each] for each in units]
        self.mass, self.tables = np.prod(shares, axis=0), {}
        for name in self.graph.order:
            own = [each for source, each in zip(sources, units, strict=True) if name in source]
            parents = sorted(self.graph.parents(name))
            shape = [classes] * len(own) + [self.levels[p] for p in parents]
            table = rng.integers(self.levels[name], size=shape)
            if not parents:
                table.flat[: self.levels[name]] = range(self.levels[name])
            for axis, parent in enumerate(parents, start=len(own)):
                table = np.sort(table, axis=axis) if (parent, name) in rising else table
            self.tables[name] = table, own, parents

    def under(self, name, settings):
        if name in settings:
            return settings[name]
        table, own, parents = self.tables[name]
        return table[(*own, *(self.under(parent, settings) for parent in parents))]

    def value(self, node):
        node = getattr(node, "node", node)
        if node.op == "const":
            return node.args[0]
        if node.op == "var":
            return self.under(node.args[0], {key: self.value(v) for key, v in node.args[1:]})
        sides = [self.value(side) for side in node.args]
        if node.op in ("E", "P"):
            weights = self.mass * (sides[1] if len(sides) > 1 else 1)
            return (weights * sides[0]).sum() / weights.sum() if weights.sum() else np.nan
        with np.errstate(all="ignore"):
            return OPERATIONS[node.op](*sides) * 1

    def cells(self):
        frame = pd.DataFrame({name: self.under(name, {}) for name in self.graph.observed})
        return frame.assign(p=self.mass).groupby(list(frame), as_index=False)["p"].sum()

    def study(self, estimand, assume=()):
        levels = [asm.Levels(name, range(count)) for name, count in self.levels.items()]
        data = asm.Population(self.cells(), probability="p")
        return asm.Study(self.graph, estimand, data=data, assume=[*levels, *assume])
