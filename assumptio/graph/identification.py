"""Criteria that identify an effect: adjustment, instruments and front doors.

Sources: Shpitser, VanderWeele and Robins (2010); Henckel, Perkovic and Maathuis (2022); Smucler,
Sapienza and Rotnitzky (2022); Brito and Pearl (2002); Jeong, Tian and Bareinboim (2022).
"""

from collections.abc import Iterator

from assumptio.errors import listing
from assumptio.graph.separation import NONE, Dag, Nodes


class BackDoor:
    """The effect of ``x`` on ``y``, seen in the graph without its first causal steps."""

    def __init__(
        self, dag: Dag, x: Nodes, y: Nodes, selected: Nodes = NONE, *, direct: bool = False
    ) -> None:
        self.x = x
        self.y = y
        self.selected = selected
        self.causal = y if direct else (dag.descendants(x) & dag.ancestors(y, avoid=x)) - x
        self.forbidden = dag.descendants(self.causal) | x
        self.dag = dag.without(lambda a, b: a in x and b in self.causal)
        self.allowed = dag.observed - self.forbidden - y - selected

    @property
    def selection_is_harmless(self) -> bool:
        """Whether the sample's selection leaves the outcome's law under treatment alone."""
        return not self.selected & self.forbidden and self.dag.separated(
            self.y, self.selected, NONE
        )

    def objection(self, nodes: Nodes) -> str | None:
        """Say why adjusting for ``nodes`` is invalid, or return None if it is valid."""
        if hidden := nodes - self.dag.observed:
            return f"{listing(sorted(hidden))} is latent"
        if ends := nodes & (self.x | self.y):
            return f"{listing(sorted(ends))} is the treatment or the outcome"
        if on_path := nodes & self.causal:
            return f"{listing(sorted(on_path))} lies on a causal path"
        if below := nodes & self.forbidden:
            return f"{listing(sorted(below))} descends from a node on a causal path"
        if not self.selection_is_harmless:
            return f"selection on {listing(sorted(self.selected))} is related to the outcome"
        if not self.dag.separated(self.x, self.y, nodes | self.selected):
            return "a non-causal path between treatment and outcome stays open"
        return None

    def minimal_sets(self, forced: Nodes) -> Iterator[Nodes]:
        if forced <= self.allowed | self.selected and self.selection_is_harmless:
            separators = self.dag.minimal_separators(
                self.x, self.y, forced | self.selected, self.allowed
            )
            yield from (nodes - self.selected for nodes in separators)

    def canonical_set(self) -> Nodes | None:
        nodes = self.dag.ancestors(self.x | self.y | self.causal | self.selected) & self.allowed
        return None if self.objection(nodes) else nodes

    def optimal_set(self) -> Nodes | None:
        nodes = NONE.union(*(self.dag.parents[v] for v in self.causal)) - self.forbidden
        return None if not self.causal or self.objection(nodes) else nodes

    def optimal_minimal_set(self) -> Nodes | None:
        near_y = self.dag.nearest_separator(self.y, self.x, self.selected, self.allowed)
        if near_y is None or not self.selection_is_harmless:
            return None
        nodes = self.dag.nearest_separator(self.x, self.y, self.selected, near_y)
        return None if nodes is None else nodes - self.selected

    def is_instrument(self, z: str, given: Nodes) -> bool:
        source = frozenset([z])
        held = given | self.selected
        if z in given or not given | source <= self.allowed or self.selected & self.forbidden:
            return False
        touched = self.dag.reach(source, held)
        return touched.isdisjoint(self.y) and self.x <= touched

    def instruments(self) -> Iterator[tuple[str, Nodes]]:
        for z in sorted(self.allowed):
            given = self.dag.nearest_separator(self.y, frozenset([z]), self.selected, self.allowed)
            if given is not None and self.is_instrument(z, given - self.selected):
                yield z, given - self.selected


def is_front_door(dag: Dag, x: Nodes, y: Nodes, mediators: Nodes) -> bool:
    """Check Pearl's three front-door conditions."""
    return (
        bool(mediators)
        and mediators <= dag.observed - x - y
        and dag.ancestors(y, avoid=mediators).isdisjoint(x)
        and dag.without(lambda a, _: a in x).separated(x, mediators, NONE)
        and dag.without(lambda a, _: a in mediators).separated(y, mediators, x)
    )


def front_door_set(dag: Dag, x: Nodes, y: Nodes) -> Nodes | None:
    """Return a front-door set from which no single node can be dropped, if one exists."""

    def unconfounded(nodes: Nodes) -> Nodes:
        return nodes - dag.without(lambda a, _: a in nodes).reach(y, x)

    mediators = dag.observed - x - y - dag.without(lambda a, _: a in x).reach(x, NONE)
    while (kept := unconfounded(mediators)) != mediators:
        mediators = kept
    mediators &= dag.ancestors(y)
    if dag.descendants(x).isdisjoint(y) or not is_front_door(dag, x, y, mediators):
        return None
    for node in sorted(mediators):
        if is_front_door(dag, x, y, mediators - {node}):
            mediators -= {node}
    return mediators
