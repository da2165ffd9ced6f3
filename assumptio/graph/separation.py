"""Separation in a DAG, and the search for separators.

Sources: van der Zander, Liskiewicz and Textor (2019) for the linear-time searches, and Takata
(2010) for listing minimal separators with polynomial delay.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

Nodes = frozenset[str]
NONE: Nodes = frozenset()


def closure(
    start: Iterable[str], links: Mapping[str, Iterable[str]], avoid: Iterable[str] = ()
) -> Nodes:
    """Return ``start`` and all that ``links`` lead to from it without entering ``avoid``."""
    barred = set(avoid)
    seen = set(start)
    stack = list(seen)
    while stack:
        for node in links[stack.pop()]:
            if node not in seen and node not in barred:
                seen.add(node)
                stack.append(node)
    return frozenset(seen)


@dataclass(frozen=True)
class Dag:
    """Adjacency sets. Each ``<->`` of the user's graph is an unobserved parent here."""

    parents: Mapping[str, Nodes]
    children: Mapping[str, Nodes]
    observed: Nodes

    def ancestors(self, nodes: Iterable[str], avoid: Iterable[str] = ()) -> Nodes:
        return closure(nodes, self.parents, avoid)

    def descendants(self, nodes: Iterable[str]) -> Nodes:
        return closure(nodes, self.children)

    def without(self, cut: Callable[[str, str], bool]) -> "Dag":
        """Delete each edge a -> b for which ``cut(a, b)``."""
        parents = {b: frozenset(a for a in of if not cut(a, b)) for b, of in self.parents.items()}
        children = {a: frozenset(b for b in of if not cut(a, b)) for a, of in self.children.items()}
        return Dag(parents, children, self.observed)

    def reach(self, start: Nodes, given: Nodes, inside: Nodes | None = None) -> Nodes:
        """Return the nodes touched by paths from ``start`` that ``given`` leaves open.

        With ``inside``, the search stays in that set and passes every collider.
        """
        upward = set(start)
        downward = set[str]()
        stack = [(node, True) for node in start]
        while stack:
            node, from_child = stack.pop()
            blocked = node in given
            if not blocked:
                for child in self.children[node] - downward:
                    if inside is None or child in inside:
                        downward.add(child)
                        stack.append((child, False))
            if not blocked if from_child else (blocked or inside is not None):
                for parent in self.parents[node] - upward:
                    upward.add(parent)
                    stack.append((parent, True))
        return frozenset(upward | downward)

    def separated(self, x: Nodes, y: Nodes, given: Nodes) -> bool:
        return self.reach(x, given).isdisjoint(y)

    def nearest_separator(self, x: Nodes, y: Nodes, forced: Nodes, allowed: Nodes) -> Nodes | None:
        """Return the separator between ``forced`` and ``allowed`` nearest to ``x``, if any."""
        inside = self.ancestors(x | y | forced)
        candidates = ((allowed | forced) & inside) - x - y
        touched = self.reach(x, candidates, inside)
        return (touched & candidates) | forced if touched.isdisjoint(y) else None

    def minimal_separators(
        self, x: Nodes, y: Nodes, forced: Nodes, allowed: Nodes
    ) -> Iterator[Nodes]:
        """Yield every separator that holds ``forced`` and is otherwise minimal, in a fixed order."""
        inside = self.ancestors(x | y | forced)
        moral: dict[str, set[str]] = {node: set() for node in inside}
        for node in inside:
            family = (self.parents[node] | {node}) - forced
            for member in family:
                moral[member] |= family
        free = (allowed & inside) - x - y - forced

        def border(nodes: Nodes) -> Nodes:
            return frozenset().union(*(moral[node] for node in nodes)) - nodes

        stack = [(x, NONE)]
        while stack:
            side, kept = stack.pop()
            side = closure(side, moral, avoid=free)
            if side & y:
                continue
            separator = border(closure(y, moral, avoid=border(side)))
            side = closure(side, moral, avoid=separator)
            if side & kept:
                continue
            if separator <= kept:
                yield separator | forced
            else:
                node = min(separator - kept)
                stack += [(side | {node}, kept), (side, kept | {node})]
