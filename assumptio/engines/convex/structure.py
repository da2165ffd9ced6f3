"""The graph as a response-type program sees it: strata, variables with types, and the rest.

Only the variables that need them get response types (Balke and Pearl 1994). The others enter
through their observed conditional probabilities, since districts are independent and the data
split by district (Tian and Pearl 2002).
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from assumptio.engines.convex.variables import named
from assumptio.graph import Graph
from assumptio.language.terms import Node

Names = tuple[str, ...]
#: A variable in one world: ("own", name, *its parents' copies), or ("set", name, tree).
Copy = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Structure:
    """Variables, causes first, with their parents and the hidden ``sources`` that reach them.

    Each of the ``strata`` has its own distribution of the ``typed`` variables' response types.
    ``settled`` variables are the same in every world, and independent of the types in a stratum.
    """

    parents: Mapping[str, Names]
    sources: Mapping[str, frozenset[object]]
    latent: frozenset[str] = frozenset()
    strata: Names = ()
    settled: Names = ()
    typed: Names = ()

    @classmethod
    def of(cls, graph: Graph, kept: Collection[str]) -> Structure:
        """Project the graph on the variables kept."""
        parents: dict[str, set[str]] = {}
        sources: dict[str, set[object]] = {name: set() for name in graph.nodes}
        for pair in graph.bidirected:
            for name in pair:
                sources[name].add(pair)
        for name in graph.order:
            parents[name] = set()
            for parent in graph.parents(name):
                parents[name] |= {parent} if parent in kept else parents[parent]
                sources[name] |= set() if parent in kept else {parent, *sources[parent]}
        order = [name for name in graph.order if name in kept]
        return cls(
            {name: tuple(p for p in order if p in parents[name]) for name in order},
            {name: frozenset(sources[name]) for name in order},
            graph.latent & frozenset(kept),
        )

    def ordered(self, names: Iterable[str]) -> Names:
        wanted = set(names)
        return tuple(name for name in self.parents if name in wanted)

    def ancestors(self, names: Iterable[str], avoid: Collection[str] = ()) -> set[str]:
        reached = set(names)
        for name in reversed(list(self.parents)):
            if name in reached:
                reached.update(p for p in self.parents[name] if p not in avoid)
        return reached

    def descendants(self, names: Iterable[str]) -> set[str]:
        reached = set(names)
        for name, parents in self.parents.items():
            reached |= {name} if reached.intersection(parents) else set()
        return reached

    def between(self, cause: str, effect: str) -> set[str]:
        """Return the variables on paths from the cause to the effect, the effect included."""
        return (self.descendants([cause]) & self.ancestors([effect])) - {cause}

    def confounded(self, *names: str) -> bool:
        """Whether one hidden source reaches them all."""
        return bool(frozenset.intersection(*(self.sources[name] for name in names)))

    @cached_property
    def district(self) -> dict[str, frozenset[str]]:
        """Each variable's district: all that are joined to it through hidden sources."""
        district_of = {name: frozenset([name]) for name in self.parents}
        for a in self.parents:
            for b in self.parents:
                if b not in district_of[a] and self.confounded(a, b):
                    joined = district_of[a] | district_of[b]
                    district_of.update(dict.fromkeys(joined, joined))
        return district_of

    def inputs(self, name: str) -> Names:
        """Return the parents over which a variable's response table runs."""
        return tuple(p for p in self.parents[name] if p not in self.strata)

    def conditions(self, name: str) -> Names:
        """Return what a variable without types is drawn given."""
        linked = self.district[name].intersection(self.strata)
        return self.ordered({*self.parents[name], *(self.strata if linked else ())})

    def copy(self, node: Node, found: dict[Copy, None]) -> Copy:
        """Return the copy that a variable's tree means; note in ``found`` all that it needs."""
        world = {}
        for name, value in node.args[1:]:
            if value.op == "var" and value.args[0] == name:
                world[name] = self.copy(value, found)
                continue
            for inner in named(value):
                self.copy(inner, found)
            found[world.setdefault(name, ("set", name, value))] = None

        def visit(name: str) -> Copy:
            if name not in world:
                fixed = name in self.strata or name in self.settled
                world[name] = ("own", name, *(() if fixed else map(visit, self.inputs(name))))
                found[world[name]] = None
            return world[name]

        return visit(node.args[0])

    def copies(self, nodes: Iterable[Node]) -> list[Copy]:
        """Return the copies that some terms need, each after those that it depends on."""
        copies: dict[Copy, None] = {}
        for node in nodes:
            for part in [node] if node.op == "var" else _outermost(node):
                self.copy(part, copies)
        return list(copies)

    def divided(
        self,
        strata: Collection[str],
        intervened: Collection[str],
        products: Sequence[Sequence[Node]],
        forced: Collection[str],
        seen: Callable[[Names, Names], bool],
    ) -> Structure:
        """Decide which variables need types, beyond the ``forced`` ones.

        One does if it is confounded, latent, needed in two worlds within one of the ``products``,
        or has a conditional distribution that the data do not show: ``seen(strata, others)`` says whether
        every level of the others occurs in every stratum.
        """
        whole = replace(self, strata=self.ordered(strata))
        rest = [name for name in self.parents if name not in strata]
        typed = {*forced, *self.latent, *(v for v in rest if self.latent & set(self.parents[v]))}
        for nodes in products:
            times = Counter(copy[1] for copy in whole.copies(nodes) if copy[0] == "own")
            typed |= {name for name, count in times.items() if count > 1}
        while True:
            typed = {v for name in typed for v in self.district[name] if v not in strata}
            causes = {*intervened, *typed}
            moved = self.descendants(v for v in rest if causes.intersection(self.parents[v]))
            more = {
                name
                for name in moved - typed
                if len(self.district[name].difference(strata)) > 1
                or not seen(
                    tuple(v for v in whole.conditions(name) if v in strata), whole.inputs(name)
                )
            }
            if not more:
                settled = self.ordered(set(rest) - typed - moved)
                return replace(whole, typed=self.ordered(typed), settled=settled)
            typed |= more

    def log_types(self, sizes: Mapping[str, int]) -> float:
        """Return the logarithm, to base 10, of the number of joint response types."""
        return sum(
            math.prod(sizes[p] for p in self.inputs(name)) * math.log10(sizes[name])
            for name in self.typed
        )

    def blocks(self) -> list[Names]:
        """Split the typed variables into independent blocks, each of whose distribution the data show."""
        blocks: list[set[str]] = []
        for name in self.typed:
            tied = {*self.district[name], *self.latent.intersection(self.parents[name])}
            joined = tied.intersection(self.typed).union(*(each for each in blocks if each & tied))
            blocks = [*(each for each in blocks if not each & tied), joined]
        return sorted(map(self.ordered, blocks))

    def factors(self, block: Names) -> list[tuple[Names, Names]]:
        """Return (variables, conditions) whose probabilities multiply to a block's distribution."""
        factors: list[tuple[Names, Names]] = []
        known = set(self.strata)
        earlier = set[str]()
        for name in block:
            known |= set(self.parents[name]).difference(block)
            if name in self.latent:
                continue
            if factors and known <= set(factors[-1][1]):
                factors[-1] = (*factors[-1][0], name), factors[-1][1]
            else:
                factors.append(((name,), self.ordered(known | earlier)))
            earlier.add(name)
        return factors


def _outermost(node: Node) -> list[Node]:
    parts = ([c] if c.op == "var" else _outermost(c) for c in node.children)
    return [part for each in parts for part in each]
