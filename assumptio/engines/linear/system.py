"""A linear system on measured variables, and one member of it drawn at random."""

import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from assumptio.engines.linear.computation import ONE, PRIME, ZERO, TracedTerm, dot
from assumptio.errors import Refused
from assumptio.graph import Graph

Pair = tuple[str, str]
MAX_NODES = 500
MAX_DEPTH = 100


def check_size(graph: Graph) -> None:
    """Refuse a graph with too many nodes, or with too long a chain of causes."""
    if len(graph.nodes) > MAX_NODES:
        raise Refused(
            f"The graph has {len(graph.nodes)} nodes; a linear model may have {MAX_NODES}."
        )
    depth: dict[str, int] = {}
    for node in graph.order:
        depth[node] = 1 + max((depth[parent] for parent in graph.parents(node)), default=0)
        if depth[node] > MAX_DEPTH:
            raise Refused(
                f"A chain of over {MAX_DEPTH} causes leads to {node!r}; that is the limit."
            )


def pair(a: str, b: str) -> Pair:
    """Return two names in the order in which unordered pairs are stored."""
    return (a, b) if a <= b else (b, a)


@dataclass(frozen=True)
class StatedValues:
    """The parameters' names, by what each one states.

    ``loadings`` gives, for each latent cause of unit variance, the parameter on each child.
    """

    edges: Mapping[Pair, str] = field(default_factory=dict)
    covariances: Mapping[Pair, str] = field(default_factory=dict)
    correlations: Mapping[Pair, str] = field(default_factory=dict)
    errors: Mapping[str, str] = field(default_factory=dict)
    loadings: tuple[Mapping[str, str], ...] = ()

    @property
    def pairs(self) -> list[Pair]:
        return [*self.covariances, *self.correlations]

    @property
    def nodes(self) -> set[str]:
        return set(self.errors).union(*self.edges, *self.pairs, *self.loadings)

    def products(self, a: str, b: str) -> list[tuple[str, ...]]:
        """Return the covariance of two disturbances, as a sum of products of parameters."""
        if pair(a, b) in self.covariances:
            return [(self.covariances[pair(a, b)],)]
        return [(each[a], each[b]) for each in self.loadings if a in each and b in each]


@dataclass(frozen=True, eq=False)
class System:
    """Each node is linear in its ``parents`` plus a disturbance. Causes come first.

    The pairs in ``confounded`` have disturbances of unknown covariance; for every other pair it
    is stated, or zero.
    """

    parents: Mapping[str, tuple[str, ...]]
    confounded: frozenset[Pair]
    stated: StatedValues

    @classmethod
    def of(cls, graph: Graph, stated: StatedValues, without: Iterable[str] = ()) -> "System":
        """Join a graph with no latent node to what is stated, leaving some nodes out."""
        whole = graph.with_edges(stated.edges) if stated.edges else graph
        dropped = set(without)
        rank = {v: at for at, v in enumerate(whole.order) if v not in dropped}
        parents = {v: tuple(sorted(whole.parents(v) - dropped, key=rank.__getitem__)) for v in rank}
        joined = {pair(*ends) for ends in graph.bidirected if dropped.isdisjoint(ends)}
        return cls(parents, frozenset(joined.difference(stated.pairs)), stated)

    @property
    def free_edges(self) -> list[Pair]:
        edges = ((p, v) for v, parents in self.parents.items() for p in parents)
        return [edge for edge in edges if edge not in self.stated.edges]

    @cached_property
    def draw(self) -> "Draw":
        return Draw(self)

    def effect(
        self,
        edge: Callable[[str, str], TracedTerm],
        source: str,
        end: str,
        avoid: Iterable[str] = (),
    ) -> TracedTerm:
        """Sum the products along directed paths (Wright 1921), asking only for edges on them."""
        blocked = set(avoid)
        upstream = {end}
        for node in reversed(list(self.parents)):
            if node in upstream and node not in blocked:
                upstream.update(self.parents[node])
        effects = {source: ONE}
        for node, parents in self.parents.items():
            reached = [p for p in parents if p in effects]
            if reached and node in upstream and node not in blocked and node != source:
                effects[node] = dot([effects[p] for p in reached], [edge(p, node) for p in reached])
                if node != end:
                    effects[node].called("effect", source, node)
        return effects.get(end, ZERO)


class Draw:
    """A model of the system with every coefficient drawn at random, modulo the prime.

    ``cross[a][v]`` is the covariance of a with v's disturbance, and ``covariance[a][b]`` that of
    the true values of two nodes.
    """

    def __init__(self, system: System) -> None:
        generator = random.Random(0)
        stated = system.stated
        nodes = list(system.parents)

        def fresh() -> int:
            return generator.randrange(1, PRIME)

        groups: list[Mapping[Any, str]] = [stated.edges, stated.covariances, stated.correlations]
        groups += [stated.errors, *stated.loadings]
        self.parameter = {name: fresh() for group in groups for name in group.values()}
        self.edge = {edge: fresh() for edge in system.free_edges}
        self.edge |= {edge: self.parameter[name] for edge, name in stated.edges.items()}
        self.sd = {v: fresh() for v in nodes}
        self.mean = {v: fresh() for v in nodes}
        free_covariances = {ends: fresh() for ends in sorted(system.confounded)}

        def disturbance(a: str, b: str) -> int:
            if a == b:
                return self.sd[a] ** 2
            if name := stated.correlations.get(pair(a, b)):
                return self.parameter[name] * self.sd[a] * self.sd[b]
            shared = 0
            for names in stated.products(a, b):
                shared += self.parameter[names[0]] * (self.parameter[names[1]] if names[1:] else 1)
            return free_covariances.get(pair(a, b), shared)

        def down_the_graph(start: Callable[[str, str], int]) -> dict[str, dict[str, int]]:
            rows: dict[str, dict[str, int]] = {}
            for v, parents in system.parents.items():
                above = [(self.edge[p, v], rows[p]) for p in parents]
                rows[v] = {
                    u: (start(v, u) + sum([weight * row[u] for weight, row in above])) % PRIME
                    for u in nodes
                }
            return rows

        self.cross = down_the_graph(disturbance)
        self.covariance = down_the_graph(lambda v, u: self.cross[u][v])
