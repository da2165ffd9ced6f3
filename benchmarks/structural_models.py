"""Random structural models on random graphs, simulated unit by unit, so every counterfactual is known.

Each ``<->`` edge is a hidden cause of its own, and each variable has its own noise too. Some classes of
that noise set the variable to each level outright, so every cell of the table has units.
"""

import operator
from itertools import combinations, product

import numpy as np
import pandas as pd

import assumptio as asm

OPERATIONS = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt,
    ">=": operator.ge, "&": np.logical_and, "|": np.logical_or, "~": np.logical_not,
}  # fmt: skip
EFFECTS = (asm.ATE, asm.ATE, asm.ATE, asm.ATT, asm.RiskRatio, asm.PNS)


def value_of(node, read, mass):
    """Evaluate a term or a quantity, when ``read(node)`` gives a variable's value for each unit."""
    node = getattr(node, "node", node)
    if node.op == "const":
        return node.args[0]
    if node.op == "var":
        return read(node)
    sides = [value_of(side, read, mass) for side in node.args]
    if node.op in ("E", "P"):
        weights = mass * (sides[1] if len(sides) > 1 else 1)
        return (weights * sides[0]).sum() / weights.sum()
    return OPERATIONS[node.op](*sides) * 1


class StructuralModel:
    """``rising`` lists the edges along which every unit's response is monotone."""

    def __init__(self, text, rng, levels=None, rising=()):
        self.text = text
        self.graph = graph = asm.Graph(text)
        self.levels = dict.fromkeys(graph.order, 2) | (levels or {})
        classes = dict.fromkeys(graph.bidirected, 3 if len(graph.bidirected) < 4 else 2)
        classes |= {(name,): self.levels[name] + 2 for name in graph.order}
        units = dict(
            zip(classes, np.indices(classes.values()).reshape(len(classes), -1), strict=True)
        )
        self.mass = 1.0
        for source, count in classes.items():
            weights = np.full(count, 3.0)
            weights[-2:] *= 3 if len(source) == 1 else 1  # most units do respond to their causes
            self.mass = self.mass * rng.dirichlet(weights)[units[source]]
        self.tables = {}
        for name in graph.order:
            sources = [(name,), *(pair for pair in graph.bidirected if name in pair)]
            parents = sorted(graph.parents(name))
            shape = [classes[each] for each in sources] + [self.levels[each] for each in parents]
            table = rng.integers(self.levels[name], size=shape)
            for level in range(self.levels[name]):
                table[level] = level
            for axis, parent in enumerate(parents, len(sources)):
                table = np.sort(table, axis) if (parent, name) in rising else table
            self.tables[name] = table, [units[each] for each in sources], parents

    def under(self, name, settings):
        if name in settings:
            return settings[name]
        table, own, parents = self.tables[name]
        return table[(*own, *(self.under(parent, settings) for parent in parents))]

    def _read(self, node):
        return self.under(node.args[0], {key: self.value(to) for key, to in node.args[1:]})

    def value(self, node):
        return value_of(node, self._read, self.mass)

    def cells(self):
        """Return the observed distribution, with its probabilities in the column ``p``."""
        selected = self.graph.tagged("selected")
        names = [name for name in self.graph.observed if name not in selected]
        mass = self.mass * np.prod([self.under(name, {}) for name in selected], axis=0)
        shape = [self.levels[name] for name in names]
        cells = np.ravel_multi_index([self.under(name, {}) for name in names], shape)
        frame = pd.DataFrame(product(*map(range, shape)), columns=names)
        return frame.assign(p=np.bincount(cells, mass, len(frame)) / mass.sum())

    def study(self, estimand, assume=(), **options):
        return asm.Study(
            self.graph, estimand, data=asm.Population(self.cells(), "p"),
            assume=[*self.known_levels, *assume], **options,
        )  # fmt: skip

    @property
    def known_levels(self):
        many = [name for name in self.graph.observed if self.levels[name] > 2]
        return [asm.Levels(name, range(self.levels[name])) for name in many]

    def sample(self, size, rng):
        cells = self.cells()
        return asm.Data(
            cells.drop(columns="p").assign(n=rng.multinomial(size, cells["p"])), counts="n"
        )


def random_graph(rng, most_nodes=5):
    """Return a graph's text, a treatment and an outcome that it causes.

    Each ``->`` is there with chance 1/2, and each ``<->`` with chance 1/4.
    """
    while True:
        names = "abcde"[: rng.integers(3, most_nodes + 1)]
        pairs = list(combinations(names, 2))
        edges = [f"{a} -> {b}" for a, b in pairs if rng.random() < 1 / 2]
        edges += [f"{a} <-> {b}" for a, b in pairs if rng.random() < 1 / 4]
        text = "; ".join([*names, *edges])
        treatment = names[rng.integers(len(names) - 1)]
        if names[-1] in asm.Graph(text).descendants(treatment):
            return text, treatment, names[-1]


def random_question(seed, most_nodes=5):
    """Return a model, an estimand, and the true assumptions that go with it: none, or one Monotone."""
    rng = np.random.default_rng(seed)
    text, treatment, outcome = random_graph(rng, most_nodes)
    edges = asm.Graph(text).edges
    rising = [edges[rng.integers(len(edges))]] if rng.random() < 1 / 4 else []
    levels = {"abcde"[rng.integers(2)]: 3} if rng.random() < 1 / 8 else {}
    estimand = EFFECTS[rng.integers(len(EFFECTS))](treatment, outcome)
    return StructuralModel(text, rng, levels, rising), estimand, [asm.Monotone(*e) for e in rising]


def check_witness(bounds, end, study, cells):
    """Assert that a witness has the table's cells, meets each Monotone and Restrict, and attains the end.

    The last column of ``cells`` holds their masses.
    """
    units = bounds.witness(end).to_frame()
    mass = units["probability"].to_numpy()
    *names, masses = cells.columns
    selected = np.prod([units[name] for name in study.graph.tagged("selected")], axis=0)
    shown = pd.Series(mass * selected).groupby([units[name] for name in names]).sum()
    table = cells.groupby(names)[masses].sum()
    assert (shown / shown.sum()).sub(table / table.sum(), fill_value=0).abs().max() < 1e-7

    def value(quantity):
        return value_of(quantity, lambda node: units[str(node)].to_numpy(), mass)

    assert abs(value(study.estimand.quantity) - getattr(bounds, end)) < 1e-5
    for rule in study.problem.assumed(asm.Restrict):
        assert all(value(each.smaller) <= value(each.larger) + 1e-8 for each in rule.inequalities)
    for rule in study.problem.assumed(asm.Monotone):
        if study.graph.parents(rule.b) == {rule.a}:
            assert (units[f"{rule.b}({rule.a}=1)"] >= units[f"{rule.b}({rule.a}=0)"])[
                mass > 1e-8
            ].all()
