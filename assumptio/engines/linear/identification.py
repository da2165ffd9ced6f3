"""Which edges of a linear system follow from its covariances and the stated values.

Half-trek identification (Foygel, Draisma and Drton 2012) is joined to auxiliary variables (Chen,
Pearl and Bareinboim 2016), as in Cinelli, Kumor, Chen, Pearl and Bareinboim (2019). A variable
whose covariance with v's disturbance is known gives one linear equation in the edges into v.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations
from typing import Any, NamedTuple

from assumptio.engines.linear.algebra import RowSpace
from assumptio.engines.linear.computation import PRIME, TracedTerm, leaf
from assumptio.engines.linear.system import Pair, System, pair

Target = Callable[[System, Callable[[str, str], TracedTerm]], TracedTerm]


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
    cross = system.draw.cross
    stated = system.stated

    def known(a: str, b: str) -> bool:
        return (a, b) in plan or (a, b) in stated.edges

    nodes = list(system.parents)
    at = nodes.index(v)
    for y in dict.fromkeys([*system.parents[v], *nodes[:at][::-1], *nodes[at + 1 :]]):
        less = tuple(p for p in system.parents[y] if cross[p][v])
        # A correlation fixes a covariance only once the disturbance's own variance is known.
        needed = system.parents[y] if pair(y, v) in stated.correlations else less
        if pair(y, v) not in system.confounded and all(known(p, y) for p in needed):
            yield Row(y, less)


def _independent(
    system: System, unknown: Sequence[str], rows: Sequence[Row]
) -> tuple[list[Row], RowSpace]:
    """Return the first instruments that give independent equations, and the span of those."""
    covariance = system.draw.covariance
    span = RowSpace()
    chosen: list[Row] = []
    for y, less in rows:
        if len(chosen) == len(unknown):
            break
        entries = {
            p: covariance[y][p] - sum(system.draw.edge[q, y] * covariance[q][p] for q in less)
            for p in unknown
        }
        if span.add(entries, prefer=y):
            chosen.append(Row(y, less))
    return chosen, span


def _solves(system: System, v: str, plan: Mapping[Pair, Solve], pooled: bool) -> dict[Pair, Solve]:
    stated = system.stated
    known = tuple(p for p in system.parents[v] if (p, v) in plan or (p, v) in stated.edges)
    if not (unknown := [p for p in system.parents[v] if p not in known]):
        return {}
    usable = sorted(_usable(system, v, plan), key=lambda row: row.node not in unknown)
    reduce = partial(_independent, system, unknown)
    chosen, span = reduce(usable)
    if len(chosen) == len(unknown):
        whole = Solve(v, tuple(usable if pooled else chosen), tuple(span.rows), known)
        if pooled or any(pair(y, v) in stated.correlations for y, _ in chosen):
            return {(p, v): whole for p in unknown}
    chosen, span = reduce([row for row in usable if pair(row.node, v) not in stated.correlations])
    solved = {}
    for p in span.solved:
        # An instrument that this edge can do without would only add noise.
        rows = chosen
        columns = span
        for spare in [row for row in chosen[::-1] if row.node not in unknown]:
            fewer, smaller = reduce([row for row in rows if row != spare])
            if p in smaller.solved:
                rows = fewer
                columns = smaller
        solved[p, v] = Solve(v, tuple(rows), tuple(columns.rows), known)
    return solved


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
        self.system = system
        self.free = set(system.free_edges)

    def row(self, a: str, b: str, also: Sequence[Pair] = ()) -> dict[Any, int]:
        parents = self.system.parents
        cross = self.system.draw.cross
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
    def span(self) -> RowSpace:
        span = RowSpace()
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
            extra = RowSpace()
            extra.add(self.span.remainder(row))
            return not extra.remainder(missing)

        return (
            [ends for ends in sorted(self.system.confounded) if suffices(self.row(*ends))],
            [edge for edge in self.system.free_edges if suffices({edge: 1})],
        )

    def testable(self) -> bool:
        """Whether the covariances themselves pin down some stated value, or a relation of them."""
        system = self.system
        stated = self.system.stated
        span = RowSpace()

        def weight(v: str, node: str) -> int:
            return 1 if v == node else -system.draw.edge.get((v, node), 0)

        for a, b in self.known:
            row = self.row(a, b, list(stated.edges))
            row |= {v: weight(v, a) * weight(v, b) for v in stated.errors}
            if (a, b) in stated.correlations or stated.products(a, b):
                row[frozenset((a, b))] = 1
            rest = span.remainder(row)
            if rest and self.free.isdisjoint(rest):
                return True
            span.add(rest, prefer=next((key for key in rest if key in self.free), None))
        return False
