"""A linear system on measured variables, and one member of it drawn at random."""

import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from assumptio.engines.linear.program import ONE, PRIME, ZERO, Term, dot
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
class Posited:
    """The parameters' names, by what each one posits.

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
    is posited, or zero.
    """

    parents: Mapping[str, tuple[str, ...]]
    confounded: frozenset[Pair]
    posited: Posited

    @classmethod
    def of(cls, graph: Graph, posited: Posited, without: Iterable[str] = ()) -> "System":
        """Join a graph with no latent node to what is posited, leaving some nodes out."""
        whole, dropped = graph.with_edges(posited.edges) if posited.edges else graph, set(without)
        rank = {v: at for at, v in enumerate(whole.order) if v not in dropped}
        parents = {v: tuple(sorted(whole.parents(v) - dropped, key=rank.__getitem__)) for v in rank}
        joined = {pair(*ends) for ends in graph.bidirected if dropped.isdisjoint(ends)}
        return cls(parents, frozenset(joined.difference(posited.pairs)), posited)

    @property
    def free_edges(self) -> list[Pair]:
        edges = ((p, v) for v, parents in self.parents.items() for p in parents)
        return [edge for edge in edges if edge not in self.posited.edges]

    @cached_property
    def draw(self) -> "Draw":
        return Draw(self)

    def effect(
        self, edge: Callable[[str, str], Term], source: str, end: str, avoid: Iterable[str] = ()
    ) -> Term:
        """Sum the products along directed paths (Wright 1921), asking only for edges on them."""
        blocked, upstream = set(avoid), {end}
        for node in reversed(list(self.parents)):
            if node in upstream and node not in blocked:
                upstream.update(self.parents[node])
        effects = {source: ONE}
        for node, parents in self.parents.items():
            reached = [p for p in parents if p in effects]
            if reached and node in upstream and node not in blocked and node != source:
                effects[node] = dot([effects[p] for p in reached], [edge(p, node) for p in reached])
                if node != end:
                    effects[node].called(f"effect({source}, {node})")
        return effects.get(end, ZERO)


class Draw:
    """A model of the system with every coefficient drawn at random, modulo the prime.

    ``cross[a][v]`` is the covariance of a with v's disturbance, and ``covariance[a][b]`` that of
    the true values of two nodes.
    """

    def __init__(self, system: System) -> None:
        generator, posited, nodes = random.Random(0), system.posited, list(system.parents)

        def fresh() -> int:
            return generator.randrange(1, PRIME)

        groups: list[Mapping[Any, str]] = [posited.edges, posited.covariances, posited.correlations]
        groups += [posited.errors, *posited.loadings]
        self.parameter = {name: fresh() for group in groups for name in group.values()}
        self.edge = {edge: fresh() for edge in system.free_edges}
        self.edge |= {edge: self.parameter[name] for edge, name in posited.edges.items()}
        self.spread = {v: fresh() for v in nodes}
        self.mean = {v: fresh() for v in nodes}
        noise = {ends: fresh() for ends in sorted(system.confounded)}

        def disturbance(a: str, b: str) -> int:
            if a == b:
                return self.spread[a] ** 2
            if name := posited.correlations.get(pair(a, b)):
                return self.parameter[name] * self.spread[a] * self.spread[b]
            shared = 0
            for names in posited.products(a, b):
                shared += self.parameter[names[0]] * (self.parameter[names[1]] if names[1:] else 1)
            return noise.get(pair(a, b), shared)

        def spread_down(own: Callable[[str, str], int]) -> dict[str, dict[str, int]]:
            rows: dict[str, dict[str, int]] = {}
            for v, parents in system.parents.items():
                above = [(self.edge[p, v], rows[p]) for p in parents]
                rows[v] = {
                    u: (own(v, u) + sum([weight * row[u] for weight, row in above])) % PRIME
                    for u in nodes
                }
            return rows

        self.cross = spread_down(disturbance)
        self.covariance = spread_down(lambda v, u: self.cross[u][v])
