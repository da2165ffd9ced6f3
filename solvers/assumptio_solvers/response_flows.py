"""All distributions of some discrete entries, as far as a list of conjunctions can tell them apart.

The entries are those of response tables, and a conjunction gives values to a few of them. Listing every
joint value takes exponentially many unknowns. Instead, branch on one entry, and split the conjunctions
that are still open into groups that share no entry. Each group is then branched on by itself, since any
distributions of disjoint entries can be joined. Equal subproblems are merged.

The result is an AND/OR graph (Dechter and Mateescu 2007). The unknowns are the flows on its arcs, as in
the sequence form of a game (Koller, Megiddo and von Stengel 1996). What leaves a node equals what enters
it, and a conjunction's probability is the flow on the arcs that complete it. Nothing is relaxed.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from assumptio_solvers.arrays import Floats, Integers

#: Pairs of an entry and its value.
Conjunction = tuple[tuple[int, int], ...]
_NO_FLOW = 1e-13


class TooManyFlows(Exception):
    """The graph would have more arcs than are allowed."""


class Arc(NamedTuple):
    """It ``assigns`` values, ``completes`` conjunctions (a bit for each), and leads to ``nodes``."""

    assigns: Conjunction
    completes: int
    nodes: tuple[int, ...]


def _bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


class _Branching:
    """Builds the nodes, children first. A set of conjunctions is an integer with a bit for each."""

    def __init__(
        self, conjunctions: Sequence[Conjunction], sizes: Sequence[int], most: int
    ) -> None:
        self.sizes = sizes
        self.arcs_left = most
        self.naming: dict[int, int] = defaultdict(int)
        self.agreeing: dict[tuple[int, int], int] = defaultdict(int)
        for position, conjunction in enumerate(conjunctions):
            for entry, value in conjunction:
                self.naming[entry] |= 1 << position
                self.agreeing[entry, value] |= 1 << position
        self.nodes: list[list[Arc]] = []
        self._known: dict[tuple[int, tuple[int, ...]], int] = {}

    def groups(self, alive: int, entries: Sequence[int]) -> list[tuple[int, tuple[int, ...]]]:
        """Split the open conjunctions, with their unassigned entries, into groups that share none."""
        groups: list[tuple[int, tuple[int, ...]]] = []
        for entry in entries:
            if not (members := self.naming[entry] & alive):
                continue
            joined: tuple[int, ...] = (entry,)
            apart = []
            for group in groups:
                if group[0] & members:
                    members |= group[0]
                    joined += group[1]
                else:
                    apart.append(group)
            groups = [*apart, (members, joined)]
        return sorted(
            ((members, tuple(sorted(own))) for members, own in groups), key=lambda g: g[1]
        )

    def node(self, alive: int, entries: tuple[int, ...]) -> int:
        if (alive, entries) in self._known:
            return self._known[alive, entries]
        entry = max(entries, key=lambda each: (self.naming[each] & alive).bit_count())
        self.arcs_left -= self.sizes[entry]
        if self.arcs_left < 0:
            raise TooManyFlows
        rest = [each for each in entries if each != entry]
        arcs = []
        for value in range(self.sizes[entry]):
            completed = alive & (~self.naming[entry] | self.agreeing[entry, value])
            groups = self.groups(completed, rest)
            for members, _ in groups:
                completed &= ~members
            arcs.append(Arc(((entry, value),), completed, tuple(self.node(*g) for g in groups)))
        self.nodes.append(arcs)
        self._known[alive, entries] = len(self.nodes) - 1
        return len(self.nodes) - 1


def _shortened(nodes: list[list[Arc]]) -> dict[int, list[Arc]]:
    """Fold into an arc the nodes that only it leads to, wherever that takes no more arcs."""
    entering = Counter(child for arcs in nodes for arc in arcs for child in arc.nodes)
    kept: dict[int, list[Arc]] = {}
    for node, arcs in enumerate(nodes):
        kept[node] = []
        for arc in arcs:
            own = [child for child in arc.nodes if entering[child] == 1]
            counts = [len(kept[child]) for child in own]
            if prod(counts) > 1 + sum(counts):
                kept[node].append(arc)
                continue
            stem = arc._replace(nodes=tuple(child for child in arc.nodes if child not in own))
            for parts in product([stem], *map(kept.pop, own)):
                assigns = tuple(pair for part in parts for pair in part.assigns)
                children = tuple(child for part in parts for child in part.nodes)
                kept[node].append(Arc(assigns, sum(part.completes for part in parts), children))
    return kept


@dataclass(frozen=True, eq=False)
class ResponseFlows:
    """The ``arcs`` of an AND/OR graph, each of which leaves the node in ``source``.

    Flows x are a distribution if they are not negative and ``balance @ x`` is 1 at the ``roots`` and 0
    at other nodes. ``forms @ x`` then gives the probability of each conjunction.
    """

    arcs: tuple[Arc, ...]
    source: Integers
    roots: tuple[int, ...]
    balance: sparse.csr_array
    forms: sparse.csr_array

    @classmethod
    def of(
        cls, conjunctions: Sequence[Conjunction], sizes: Sequence[int], most: int
    ) -> ResponseFlows:
        """Build the graph, with at most so many arcs. ``sizes`` counts each entry's values.

        >>> flows = ResponseFlows.of([((0, 1), (1, 1)), ((2, 0),)], [2, 2, 2], 100)
        >>> len(flows.arcs), len(flows.roots)
        (5, 2)
        """
        branching = _Branching(conjunctions, sizes, most)
        groups = branching.groups((1 << len(conjunctions)) - 1, sorted(branching.naming))
        roots = [branching.node(*group) for group in groups]
        nodes = _shortened(branching.nodes)
        number = {node: place for place, node in enumerate(nodes)}
        arcs = tuple(
            arc._replace(nodes=tuple(number[child] for child in arc.nodes))
            for own in nodes.values()
            for arc in own
        )
        source = np.repeat(np.arange(len(nodes)), [len(own) for own in nodes.values()])
        entering = [(child, at) for at, arc in enumerate(arcs) for child in arc.nodes]
        completing = [(row, at) for at, arc in enumerate(arcs) for row in _bits(arc.completes)]
        shape = len(nodes), len(arcs)
        leaving = _incidence(list(zip(source.tolist(), range(len(arcs)), strict=True)), shape)
        return cls(
            arcs,
            source,
            tuple(number[root] for root in roots),
            leaving - _incidence(entering, shape),
            _incidence(completing, (len(conjunctions), len(arcs))),
        )

    def spread(self, preference: Floats) -> Floats:
        """Return the flows that split at each node in proportion to a positive preference."""
        shares = preference / np.bincount(self.source, preference)[self.source]
        entering = np.zeros(self.balance.shape[0])
        entering[list(self.roots)] = 1.0
        flows = np.zeros(len(self.arcs))
        for at in reversed(range(len(self.arcs))):  # parents come after their children
            flows[at] = entering[self.source[at]] * shares[at]
            for child in self.arcs[at].nodes:
                entering[child] += flows[at]
        return flows

    def types(self, flows: Floats, roots: Sequence[int]) -> list[tuple[float, dict[int, int]]]:
        """Return a few joint values of the entries below some roots, whose mixture has these flows."""
        left = np.array(flows, dtype=float)
        starts = np.searchsorted(self.source, np.arange(self.balance.shape[0] + 1))
        mixture: list[tuple[float, dict[int, int]]] = []
        while roots:
            path = []
            waiting = list(roots)
            while waiting:
                node = waiting.pop()
                path.append(int(starts[node] + left[starts[node] : starts[node + 1]].argmax()))
                waiting += self.arcs[path[-1]].nodes
            if (share := float(left[path].min())) <= _NO_FLOW:
                break
            left[path] -= share
            mixture.append((share, {e: v for at in path for e, v in self.arcs[at].assigns}))
        return mixture or [(1.0, {})]


def _incidence(pairs: list[tuple[int, int]], shape: tuple[int, int]) -> sparse.csr_array:
    rows, columns = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    return sparse.csr_array((np.ones(len(pairs)), (rows, columns)), shape)
