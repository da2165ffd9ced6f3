"""Write out a solution of a program by district as classes of units.

Each district's flows are a mixture of a few response types, and the districts are independent. A drawn
variable gets one uniform rank for each unit, which fixes its response in every world.
"""

from __future__ import annotations

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from assumptio.engines.convex.cell_statistics import UNSEEN
from assumptio.engines.convex.districts.compiling import DistrictProgram
from assumptio.engines.convex.structure import Copy, Names
from assumptio.engines.convex.unknowns import with_probability
from assumptio.engines.convex.variables import Coded, Variable, named, variable
from assumptio.errors import Refused
from assumptio.language.terms import Node
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.sampling import group_sums

_MOST_UNITS = 2_000_000
_MOST_SHOWN = 64  # entries of one response table


class _Units:
    """Classes of units, with their ``shares``, each district's type, and each copy's level."""

    def __init__(self, model: DistrictProgram, x: Floats) -> None:
        self.model = model
        self.mechanisms = model.mechanisms
        self.structure = model.mechanisms.structure
        self.variables = model.program.layout.variables
        self.shares = np.ones(1)
        self.types: dict[Names, Integers] = {}
        self.levels: dict[Copy, Integers] = {}
        self.tables: dict[Names, Integers] = {}
        flows = model.blocks.split(x)
        for block in self.mechanisms.blocks:
            flow = model.blocks.flows.get(block)
            mixture = [(1.0, {})] if flow is None else flow.types(flows[block], flow.roots)
            table = np.zeros((len(mixture), len(model.unknowns.conjunctions.entry_sizes)), np.int64)
            for line, (_, values) in zip(table, mixture, strict=True):
                line[list(values)] = list(values.values())
            self.tables[block] = table
            shares = np.array([share for share, _ in mixture])
            self.types[block] = self._split(self._type_chances(block, shares))[1]

    def _type_chances(self, block: Names, shares: Floats) -> Floats:
        """Return each class's chance of each type, pooling those that its hidden causes make alike."""
        mechanisms = self.mechanisms
        parents = {name: self.structure.parents[name] for name in block}
        causes = tuple(u for u in mechanisms.made_up if any(u in each for each in parents.values()))
        if not causes:
            return shares[None]
        chances = []
        for states in product(*(range(mechanisms.sizes[cause]) for cause in causes)):
            entries = []
            for name in block:
                grid = np.indices([mechanisms.sizes[p] for p in parents[name]], sparse=True)
                levels: dict[str, Any] = dict(zip(parents[name], grid, strict=True))
                levels |= dict(zip(causes, states, strict=True))
                entries += np.ravel(mechanisms.entry(name, levels)).tolist()
            table = self.tables[block][:, entries]
            _, first, alike = np.unique(table, axis=0, return_index=True, return_inverse=True)
            chances.append(np.bincount(first[alike.ravel()], shares, len(shares)))
        states_of = {cause: self.response(cause, {}) for cause in causes}
        return np.array(chances)[mechanisms.setting(causes, states_of)]

    def _split(self, chances: Floats) -> tuple[Integers, Integers]:
        """Split each class by its row of chances. Return each new class's old one, and its part."""
        parts = max((chances > 0).sum(axis=1).mean(), chances.shape[1] / 20)
        if len(self.shares) * parts > _MOST_UNITS:
            raise Refused(
                f"The witness has over {_MOST_UNITS:,} classes of units, too many to list."
            )
        shares = self.shares[:, None] * chances
        old, part = np.nonzero(shares > 1e-18)
        self.shares = shares[old, part]
        self.types = {key: each[old] for key, each in self.types.items()}
        self.levels = {key: each[old] for key, each in self.levels.items()}
        return old, part

    def level(self, copy: Copy) -> Integers:
        if copy[0] == "set":
            return np.broadcast_to(
                self.variables[copy[1]].set_to(copy[2], self.lookup), len(self.shares)
            )
        return self.levels[copy]

    def lookup(self, node: Node) -> Coded:
        return Coded(self.variables[node.args[0]], self.level(self.structure.copy(node, {})))

    def response(self, name: str, levels: dict[str, Any]) -> Integers:
        block = self.mechanisms.district(name)
        return self.tables[block][self.types[block], self.mechanisms.entry(name, levels)]

    def _chances(self, copy: Copy) -> Floats:
        """Return each class's cumulative distribution of a drawn variable."""
        _, name, *inputs = copy
        pillow = self.mechanisms.pillows[name]
        natural = {each: self.structure.copy(variable(each), {}) for each in pillow}
        given = natural | {parent[1]: parent for parent in inputs}
        codes = {each: self.level(given[each])[:, None] for each in pillow}
        size = self.mechanisms.sizes[name]
        statistics = self.model.unknowns.statistics.for_display()
        factors = statistics.probability([name], pillow, codes | {name: np.arange(size)})
        chances = np.where(factors == UNSEEN, 1 / size, statistics.values()[factors])
        return np.broadcast_to(chances, (len(self.shares), size)).cumsum(axis=1)

    def read(self, name: str, copies: list[Copy]) -> None:
        """Give every class the variable's level in each of some worlds."""
        if name in self.mechanisms.typed:
            for copy in copies:
                self.levels[copy] = self.response(name, {p[1]: self.level(p) for p in copy[2:]})
            return
        cumulative = [self._chances(copy)[:, :-1] for copy in copies]
        cuts = np.sort(np.hstack([np.tile([0.0, 1.0], (len(self.shares), 1)), *cumulative]), axis=1)
        old, part = self._split(np.diff(cuts, axis=1))
        rank = (cuts[old, part] + cuts[old, part + 1]) / 2
        for copy, own in zip(copies, cumulative, strict=True):
            self.levels[copy] = (rank[:, None] > own[old]).sum(axis=1)

    def response_tables(self, name: str) -> dict[Node, Integers]:
        """Return a typed variable's response to each setting of its parents, for each class."""
        mechanisms = self.mechanisms
        parents = self.structure.parents[name]
        own = {p: self.levels[("own", p)] for p in parents if p in mechanisms.made_up}
        shown = [parent for parent in parents if parent not in own]
        settings = list(product(*(range(mechanisms.sizes[parent]) for parent in shown)))
        responses = {}
        for setting in settings if shown and len(settings) <= _MOST_SHOWN else ():
            levels = dict(zip(shown, setting, strict=True))
            labels = {parent: self.variables[parent].labels[at] for parent, at in levels.items()}
            responses[variable(name, labels)] = self.response(name, own | levels)
        return responses


def _with_other_columns(model: DistrictProgram, frame: pd.DataFrame) -> pd.DataFrame:
    """Add the discrete variables that bear on nothing, as the data have them given the rest."""
    problem = model.program.layout.problem
    held = list(model.mechanisms.pillows)
    others = [name for name in problem.graph.observed if name not in held]
    if not others or not held:
        return frame
    table = problem.read([*held, *others])
    others = [name for name in others if table[name].discrete]
    if not others or any(column.missing.any() for column in table.columns.values()):
        return frame
    variables = {name: Variable.of(table[name]) for name in (*held, *others)}
    cells, first = table.strata(list(variables))
    if len(first) * len(frame) > 10 * _MOST_UNITS:
        return frame
    labels = pd.DataFrame({
        name: pd.Index(each.labels).to_numpy()[each.codes(table[name].values[first])]
        for name, each in variables.items()
    })  # fmt: skip
    mass = pd.Series(np.bincount(cells, table.sampling.mass))
    share = mass / mass.groupby([labels[name] for name in held]).transform("sum")
    units = frame.iloc[:, :-1].assign(**{"\0unit": frame.iloc[:, -1]})
    merged = units.merge(labels.assign(**{"\0share": share}), on=held, how="left")
    probability = merged.pop("\0unit") * merged.pop("\0share").fillna(1.0)
    return with_probability({str(name): merged[name] for name in merged}, probability.to_numpy())


def units_of(model: DistrictProgram, x: Floats) -> pd.DataFrame:
    """Return each class of units: its variables, its counterfactuals, and its probability."""
    units = _Units(model, x)
    mechanisms = model.mechanisms
    structure = mechanisms.structure
    layout = model.program.layout
    names = [name for name in structure.parents if name not in mechanisms.made_up]
    nodes = [*map(variable, names), *(node for tree in layout.every_tree for node in named(tree))]
    copies = [copy for copy in structure.copies(nodes) if copy[0] == "own"]
    for name in structure.parents:
        units.read(name, [copy for copy in copies if copy[1] == name])
    codes = {node: units.lookup(node).codes for node in nodes}
    for name in filter(mechanisms.typed.__contains__, names):
        codes |= units.response_tables(name)
    which = np.zeros(len(units.shares), np.int64)
    for levels in codes.values():
        _, first, which = np.unique(which * (levels.max() + 1) + levels, True, True)
    columns = {
        str(node): model.unknowns.labelled({node.args[0]: levels[first]})[node.args[0]]
        for node, levels in codes.items()
    }
    frame = with_probability(columns, group_sums(which, units.shares))
    return _with_other_columns(model, frame)
