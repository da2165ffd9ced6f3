"""Which edges of a linear system follow from its covariances and the posited values.

Half-trek identification (Foygel, Draisma and Drton 2012) is joined to auxiliary variables (Chen,
Pearl and Bareinboim 2016), as in Cinelli, Kumor, Chen, Pearl and Bareinboim (2019). A variable
whose covariance with v's disturbance is known gives one linear equation in the edges into v.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

from assumptio.engines.linear.algebra import Span
from assumptio.engines.linear.program import PRIME, Term, leaf
from assumptio.engines.linear.system import Pair, System, pair

Target = Callable[[System, Callable[[str, str], Term]], Term]


class Row(NamedTuple):
    """An instrument: ``node``, less the known effects on it of the parents in ``less``."""

    node: str
    less: tuple[str, ...]


@dataclass(frozen=True)
class Solve:
    """Equations for the edges from ``columns`` into ``node``, once those from ``known`` are out."""

    node: str
    rows: tuple[Row, ...]
    columns: tuple[str, ...]
    known: tuple[str, ...]


def _usable(system: System, v: str, plan: Mapping[Pair, Solve]) -> Iterator[Row]:
    """Yield the instruments for v's equation: its own parents, then the nearest ancestors."""
    cross, posited = system.draw.cross, system.posited

    def known(a: str, b: str) -> bool:
        return (a, b) in plan or (a, b) in posited.edges

    nodes = list(system.parents)
    at = nodes.index(v)
    for y in dict.fromkeys([*system.parents[v], *nodes[:at][::-1], *nodes[at + 1 :]]):
        less = tuple(p for p in system.parents[y] if cross[p][v])
        # A correlation fixes a covariance only once the disturbance's own spread is known.
        needed = system.parents[y] if pair(y, v) in posited.correlations else less
        if pair(y, v) not in system.confounded and all(known(p, y) for p in needed):
            yield Row(y, less)


def _solves(system: System, v: str, plan: Mapping[Pair, Solve], pooled: bool) -> dict[Pair, Solve]:
    draw, posited = system.draw, system.posited
    known = tuple(p for p in system.parents[v] if (p, v) in plan or (p, v) in posited.edges)
    if not (unknown := [p for p in system.parents[v] if p not in known]):
        return {}
    usable = sorted(_usable(system, v, plan), key=lambda row: row.node not in unknown)

    def reduce(rows: Sequence[Row]) -> tuple[list[Row], Span]:
        span, chosen = Span(), list[Row]()
        for y, less in rows:
            if len(chosen) == len(unknown):
                break
            entries = {
                p: draw.covariance[y][p]
                - sum(draw.edge[q, y] * draw.covariance[q][p] for q in less)
                for p in unknown
            }
            if span.add(entries, prefer=y):
                chosen.append(Row(y, less))
        return chosen, span

    chosen, span = reduce(usable)
    if len(chosen) == len(unknown):
        whole = Solve(v, tuple(usable if pooled else chosen), tuple(span.rows), known)
        if pooled or any(pair(y, v) in posited.correlations for y, _ in chosen):
            return {(p, v): whole for p in unknown}
    chosen, span = reduce([row for row in usable if pair(row.node, v) not in posited.correlations])
    found = {}
    for p in span.solved:
        # An instrument that this edge can do without would only add noise.
        rows, columns = chosen, span
        for spare in [row for row in chosen[::-1] if row.node not in unknown]:
            fewer, smaller = reduce([row for row in rows if row != spare])
            if p in smaller.solved:
                rows, columns = fewer, smaller
        found[p, v] = Solve(v, tuple(rows), tuple(columns.rows), known)
    return found


def plan_edges(system: System, pooled: bool = False) -> dict[Pair, Solve]:
    """Return the equations for each edge that can be derived. ``pooled`` uses every instrument."""
    plan: dict[Pair, Solve] = {}
    while True:
        before = len(plan)
        for v in system.parents:
            plan |= _solves(system, v, plan, pooled)
        if len(plan) == before:
            return plan


class Jacobian:
    """How each known covariance of two disturbances moves with the edges, at the random draw.

    A quantity has finitely many solutions exactly when its gradient lies in the span of the rows.
    """

    def __init__(self, system: System) -> None:
        self.system, self.free = system, set(system.free_edges)

    def row(self, a: str, b: str, also: Sequence[Pair] = ()) -> dict[Any, int]:
        parents, cross = self.system.parents, self.system.draw.cross
        return {
            (p, v): cross[p][other]
            for v, other in ((a, b), (b, a))
            for p in parents[v]
            if (p, v) in self.free or (p, v) in also
        }

    @cached_property
    def known(self) -> list[Pair]:
        pairs = (pair(a, b) for a, b in combinations(self.system.parents, 2))
        return [ends for ends in pairs if ends not in self.system.confounded]

    @cached_property
    def span(self) -> Span:
        span = Span()
        for ends in self.known:
            if len(span.rows) < len(self.free):
                span.add(self.row(*ends))
        return span

    def gradient(self, target: Target) -> dict[Any, int]:
        """Differentiate a target, which no edge enters twice in one product."""
        edges = self.system.draw.edge

        def value(moved: Pair | None) -> int:
            return target(self.system, lambda *e: leaf(e, edges[e] + (e == moved))).witness

        base = value(None)
        return {edge: (value(edge) - base) % PRIME for edge in self.system.free_edges}

    def remedies(self, gradient: Mapping[Any, int]) -> tuple[list[Pair], list[Pair]] | None:
        """Return the covariances and edges any one of which would do; None if none is needed."""
        if not (missing := self.span.remainder(gradient)):
            return None

        def suffices(row: Mapping[Any, int]) -> bool:
            extra = Span()
            extra.add(self.span.remainder(row))
            return not extra.remainder(missing)

        return (
            [ends for ends in sorted(self.system.confounded) if suffices(self.row(*ends))],
            [edge for edge in self.system.free_edges if suffices({edge: 1})],
        )

    def testable(self) -> bool:
        """Whether the covariances themselves pin down some posited value, or a relation of them."""
        system, posited, span = self.system, self.system.posited, Span()

        def weight(v: str, node: str) -> int:
            return 1 if v == node else -system.draw.edge.get((v, node), 0)

        for a, b in self.known:
            row = self.row(a, b, list(posited.edges))
            row |= {v: weight(v, a) * weight(v, b) for v in posited.errors}
            if (a, b) in posited.correlations or posited.products(a, b):
                row[frozenset((a, b))] = 1
            rest = span.remainder(row)
            if rest and self.free.isdisjoint(rest):
                return True
            span.add(rest, prefer=next((key for key in rest if key in self.free), None))
        return False
