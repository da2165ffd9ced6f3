"""Which variables get unknown responses, and which are drawn from the data.

A variable is *drawn* if every term reads it in one world. Its distribution given its Markov pillow is
then all that matters, and the data show that. The others are *typed*: their district's response tables
have an unknown joint distribution. An *entry* is one cell of such a table.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from assumptio.engines.convex.districts.hidden_causes import disjoint_causes, hidden_causes
from assumptio.engines.convex.structure import Names, Structure


@dataclass(frozen=True, eq=False)
class Mechanisms:
    """The variables of a program by district, in the ``structure``'s order.

    Attributes
    ----------
    sizes : mapping
        The number of each variable's levels.
    pillows : mapping
        For each measured variable, the earlier ones given which it is independent of the rest.
    typed : set of str
        Whole districts.
    selected : str or None
        The node that is 1 in every row. The ``structure`` counts it as latent.
    made_up : tuple of str
        Latent variables that stand for unnamed hidden causes, in the search for a witness.
    """

    structure: Structure
    sizes: Mapping[str, int]
    pillows: Mapping[str, Names]
    typed: frozenset[str]
    selected: str | None = None
    made_up: Names = ()

    def district(self, name: str) -> Names:
        return self._districts[name]

    @cached_property
    def _districts(self) -> dict[str, Names]:
        structure = self.structure
        return {name: structure.ordered(structure.district[name]) for name in structure.parents}

    @cached_property
    def blocks(self) -> list[Names]:
        """The typed districts."""
        return list(dict.fromkeys(map(self.district, self.structure.ordered(self.typed))))

    @cached_property
    def before_selection(self) -> Names:
        """The selected node and its ancestors."""
        structure = self.structure
        return structure.ordered(structure.ancestors([self.selected] if self.selected else []))

    @cached_property
    def groups(self) -> list[Names]:
        """The typed variables, split into the smallest sets whose distribution the data show."""
        structure = self.structure
        groups: list[set[str]] = []
        for name in structure.ordered(self.typed):
            tied = {*self.district(name), *structure.latent.intersection(structure.parents[name])}
            tied.update(self.before_selection if name == self.selected else ())
            joined = tied.union(*(group for group in groups if group & tied))
            groups = [*(group for group in groups if not group & tied), joined]
        places = list(structure.parents)
        measured = [[v for v in structure.ordered(g) if v not in self.made_up] for g in groups]
        ranks = np.argsort([places.index(each[0]) for each in measured])
        return [structure.ordered(groups[rank]) for rank in ranks]

    @property
    def latent(self) -> frozenset[str]:
        """The graph's own variables that have no column."""
        return self.structure.latent.difference(self.made_up)

    def settings(self, name: str) -> int:
        """Return the number of entries in a variable's response table."""
        return math.prod(self.sizes[parent] for parent in self.structure.parents[name])

    @cached_property
    def first_entries(self) -> dict[str, int]:
        names = self.structure.ordered(self.typed)
        starts = np.cumsum([0, *map(self.settings, names)]).tolist()
        return dict(zip(names, starts, strict=False))

    def setting(self, names: Names, levels: Mapping[str, Any]) -> Any:
        """Number the combinations of some variables' levels."""
        number: Any = 0
        for name in names:
            number = number * self.sizes[name] + levels[name]
        return number

    def entry(self, name: str, levels: Mapping[str, Any]) -> Any:
        """Return the entry that gives a variable's response to these levels of its parents."""
        return self.first_entries[name] + self.setting(self.structure.parents[name], levels)

    def with_finite_causes(
        self, districts: Collection[Names], states: int, first: Names | None
    ) -> Mechanisms:
        """Return a part of the model, in which hidden causes have only so many ``states``.

        In each of the districts, a few hidden causes that reach no variable twice stay unrestricted,
        those of the ``first`` variables before others; none does if that is None. Any solution of the
        result is a structural model with the graph's independences.
        """
        structure = self.structure
        parents = dict(structure.parents)
        sources = dict(structure.sources)
        made_up: list[str] = []
        for district in districts:
            free = [] if first is None else disjoint_causes(structure, district, first)
            for name in district:
                sources[name] = frozenset(reached for reached in free if name in reached)
            for reached in hidden_causes(structure, district):
                if reached not in free:
                    made_up.append(f"\0{len(made_up)}")
                    parents |= {name: (made_up[-1], *parents[name]) for name in reached}
        finite = Structure(
            dict.fromkeys(made_up, ()) | parents,
            dict.fromkeys(made_up, frozenset[object]()) | sources,
            structure.latent.union(made_up),
        )
        return replace(
            self,
            structure=finite,
            sizes={**self.sizes, **dict.fromkeys(made_up, states)},
            typed=self.typed.union(made_up),
            made_up=tuple(made_up),
        )
