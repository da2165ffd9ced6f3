"""The unknowns of a program by district: one distribution of response tables for each.

A term is evaluated lazily. Whenever it reads a table entry, the units are split by that entry's value.
Each class of units then meets one *conjunction* of entries in each district, and its share is the
product of those conjunctions' probabilities. The product of all districts' types is never listed.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from assumptio.engines.convex.cell_statistics import UNSEEN, CellStatistics
from assumptio.engines.convex.districts.conjunctions import Conjunctions
from assumptio.engines.convex.districts.data_rows import DataRows
from assumptio.engines.convex.districts.limits import check_count
from assumptio.engines.convex.districts.mechanisms import Mechanisms
from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.structure import Copy, Names
from assumptio.engines.convex.unknowns import ConstraintRows, UnitClasses, Unknowns
from assumptio.engines.convex.variables import Coded, evaluate, variable
from assumptio.errors import Refused
from assumptio.language.terms import Node
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.linear_programs import Solver


class NeedsTypes(Exception):
    """The data do not show all that a term needs of the variable ``name``."""

    def __init__(self, name: str) -> None:
        self.name = name


class _Classes:
    """Classes of units, with each copy's level, each typed copy's entry and each drawn copy's factor."""

    def __init__(self, unknowns: DistrictUnknowns) -> None:
        self.unknowns = unknowns
        self.mechanisms = unknowns.mechanisms
        self.structure = unknowns.mechanisms.structure
        self.count = 1
        self.levels: dict[Copy, Integers] = {}
        self.entries: dict[Copy, Integers] = {}
        self.factors: dict[str, Integers] = {}

    def _take(self, classes: Integers) -> None:
        self.count = len(classes)
        for arrays in (self.levels, self.entries, self.factors):
            arrays.update({key: each[classes] for key, each in arrays.items()})  # type: ignore[misc]

    def lookup(self, node: Node) -> Coded:
        levels = self.levels[self.structure.copy(node, {})]
        return Coded(self.unknowns.layout.variables[node.args[0]], levels)

    def read(self, nodes: Sequence[Node]) -> None:
        """Split the classes until they agree on these terms."""
        for copy in self.structure.copies(nodes):
            if copy in self.levels:
                continue
            if copy[0] == "set":
                level = self.unknowns.layout.variables[copy[1]].set_to(copy[2], self.lookup)
                self.levels[copy] = np.broadcast_to(level, self.count)
            elif copy[1] in self.mechanisms.typed:
                self._respond(copy)
            else:
                self._draw(copy)

    def _respond(self, copy: Copy) -> None:
        """Split by the entry's value, except where another world has read the same entry."""
        _, name, *inputs = copy
        entry = self.mechanisms.entry(name, {parent[1]: self.levels[parent] for parent in inputs})
        entry = np.broadcast_to(entry, self.count)
        possible = np.ones((self.count, self.mechanisms.sizes[name]), bool)
        for other in (each for each in self.entries if each[1] == name):
            known = self.levels[other][:, None] == np.arange(possible.shape[1])
            possible &= known | (self.entries[other] != entry)[:, None]
        classes, level = np.nonzero(possible)
        check_count(len(classes))
        self._take(classes)
        self.entries[copy] = entry[classes]
        self.levels[copy] = level

    def _draw(self, copy: Copy) -> None:
        """Split by the variable's level, with the probability that the data give it."""
        _, name, *inputs = copy
        pillow = self.mechanisms.pillows[name]
        if len(self.mechanisms.district(name)) > 1:
            if copy != self.structure.copy(variable(name), {}):
                raise NeedsTypes(name)
            self.read([variable(each) for each in pillow])
            inputs = [self.structure.copy(variable(each), {}) for each in pillow]
        if name in self.factors:
            raise NeedsTypes(name)
        size = self.mechanisms.sizes[name]
        check_count(self.count * size)
        classes, level = np.divmod(np.arange(self.count * size), size)
        self._take(classes)
        self.levels[copy] = level
        codes = {parent[1]: self.levels[parent] for parent in inputs} | {name: level}
        self.factors[name] = self.unknowns.statistics.probability([name], pillow, codes)
        if (unseen := self.factors[name] == UNSEEN).any():
            values = np.append(self.unknowns.statistics.values(), 1.0)
            if np.prod([values[each][unseen] for each in self.factors.values()], axis=0).any():
                raise NeedsTypes(name)
            self._take(np.flatnonzero(~unseen))

    def by_district(self) -> dict[Names, list[tuple[Integers, Integers]]]:
        """Return the entries that were read in each district, with their values."""
        read: dict[Names, list[tuple[Integers, Integers]]] = {}
        for copy, entry in self.entries.items():
            read.setdefault(self.mechanisms.district(copy[1]), []).append(
                (entry, self.levels[copy])
            )
        return read


class DistrictUnknowns(Unknowns):
    """Each column stands for a product of ``conjunctions``, one from each of some districts."""

    name = "products of response probabilities"
    lazy = True
    size = 0  # the columns are numbered as terms ask for them

    def __init__(self, layout: Layout, mechanisms: Mechanisms) -> None:
        super().__init__(layout)
        self.mechanisms = mechanisms
        self.statistics = CellStatistics(layout, (), tuple(mechanisms.pillows))
        self.conjunctions = Conjunctions(mechanisms)
        self.data_rows = DataRows(self.statistics, self.conjunctions)

    def classes(self, terms: Sequence[Node], names: Names = ()) -> UnitClasses:
        if names and (self.mechanisms.selected or self.mechanisms.latent.intersection(names)):
            raise Refused(
                "an assumption on means needs the shares of groups that the data do not show"
            )
        classes = _Classes(self)
        natural = [variable(name) for name in names]
        classes.read([*terms, *natural])
        return UnitClasses(
            self.conjunctions.columns(classes.count, classes.by_district()),
            (),
            {node.args[0]: classes.lookup(node).codes for node in natural},
            [evaluate(term, classes.lookup) for term in terms],
            list(classes.factors.values()),
        )

    def data(self) -> list[ConstraintRows]:
        return self.data_rows.stated()

    def observes(self, event: Node) -> bool:
        mechanisms = self.mechanisms
        names = mechanisms.structure.ordered(event.variables)
        if event.intervened or mechanisms.selected or mechanisms.latent.intersection(names):
            return False
        # In a sample, only a joint distribution that the graph does not restrict is as observed.
        saturated = all(mechanisms.pillows[v] == names[:place] for place, v in enumerate(names))
        is_exact = self.layout.table is not None and self.layout.table.sampling.exact
        return is_exact or (saturated and mechanisms.typed.isdisjoint(names))

    def expresses(self, quantity: Node) -> bool:
        return False

    def frame(self, x: Floats, solver: Solver | None) -> pd.DataFrame:
        raise Refused("A solution of the relaxation need not be a structural model.")

    def labelled(self, codes: Mapping[str, Integers]) -> dict[str, Any]:
        """Return each variable's levels in the user's own labels."""
        return self._labels(codes)
