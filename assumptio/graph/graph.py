"""The causal graph as a frozen value."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import combinations, product
from typing import TYPE_CHECKING

import networkx as nx

from assumptio.errors import InputError, Refused, listing, suggestion
from assumptio.graph import id_algorithm, identification
from assumptio.graph.drawing import TAGS, Drawing
from assumptio.graph.findings import AdjustmentSet, AdjustmentSets, Instruments
from assumptio.graph.separation import NONE, Dag, Nodes, closure
from assumptio.graph.text import read, write

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Names = str | Iterable[str]
Pair = tuple[str, str]


class Graph:
    """A causal DAG, in which every absent edge is an assumption.

    ``a -> b`` is a direct cause and ``a <-> b`` an unnamed latent common cause. Where a method's
    ``x`` and ``y`` are left out, the nodes tagged ``exposure`` and ``outcome`` stand in.

    Parameters
    ----------
    text : str or path
        dagitty, DOT or GML text, or the name of a file that holds it.
    latent : str or iterable of str, optional
        Unobserved nodes, beside those with the tag ``[latent]``.

    References
    ----------
    Pearl, J. (2009). *Causality*, 2nd edition. Cambridge University Press.

    Examples
    --------
    >>> graph = asm.Graph("age -> {smoking death}; smoking -> death")
    >>> graph.adjustment_sets("smoking", "death")
    {'age'}
    """

    def __init__(self, text: str | os.PathLike[str], *, latent: Names = ()) -> None:
        if not isinstance(text, str | os.PathLike):
            raise InputError(
                f"A graph is dagitty, DOT or GML text, or a path; got {type(text).__name__}. "
                "For a networkx graph use Graph.from_networkx."
            )
        self._adopt(read(text), latent)

    def _adopt(self, drawing: Drawing, latent: Names = ()) -> Graph:
        self._drawing = drawing
        for name in self.resolve(latent):
            drawing.add_node(name, {"latent": True})
        self._directed = nx.DiGraph(list(drawing.directed))
        self._directed.add_nodes_from(drawing.nodes)
        if not nx.is_directed_acyclic_graph(self._directed):
            cycle = [a for a, _ in nx.find_cycle(self._directed)]
            raise InputError(
                f"The graph has a cycle: {' -> '.join([*cycle, cycle[0]])}. Remove one of these "
                "edges, or split a variable into its earlier and later values."
            )
        if loops := [a for a, b in drawing.bidirected if a == b]:
            raise InputError(f"{listing(loops)} is joined to itself by '<->'; remove that edge.")
        return self

    @classmethod
    def _of(cls, drawing: Drawing, latent: Names = ()) -> Graph:
        return cls.__new__(cls)._adopt(drawing, latent)

    @classmethod
    def from_networkx(cls, graph: nx.DiGraph, *, latent: Names = ()) -> Graph:
        """Read a directed networkx graph, in the conventions of :meth:`to_networkx`."""
        if not graph.is_directed():
            raise InputError("The networkx graph is undirected; give a DiGraph.")
        drawing = Drawing(attributes=dict(graph.graph))
        for node, attributes in graph.nodes(data=True):
            tags = {key: bool(v) if key in TAGS else v for key, v in attributes.items()}
            if str(tags.pop("observed", "yes")).lower() in ("no", "false"):
                tags["latent"] = True
            drawing.add_node(str(node), tags)
        if len(drawing.nodes) < len(graph):
            raise InputError("Two nodes of the networkx graph print alike; rename one.")
        for a, b, attributes in graph.edges(data=True):
            rest = {key: v for key, v in attributes.items() if key != "dir"}
            arrow = {"both": "<->", "back": "<-"}.get(attributes.get("dir"), "->")
            drawing.add_edge(str(a), arrow, str(b), rest)
        for a, b in drawing.attributes.pop("bidirected", ()):  # type: ignore[union-attr, str-unpack]
            drawing.add_edge(str(a), "<->", str(b), {})
        return cls._of(drawing, latent)

    def to_networkx(self) -> nx.DiGraph:
        """Return a DiGraph of the directed edges, with tags as node attributes.

        The pairs joined by ``<->`` are in its graph attribute ``bidirected``.
        """
        graph = nx.DiGraph()
        graph.graph.update(self._drawing.attributes, bidirected=list(self.bidirected))
        graph.add_nodes_from(self._drawing.nodes.items())
        graph.add_edges_from((a, b, at) for (a, b), at in self._drawing.directed.items())
        return graph

    def to_dagitty(self) -> str:
        """Return text that pastes into the dagitty web tool, positions and labels included."""
        return write(self._drawing)

    @property
    def nodes(self) -> tuple[str, ...]:
        return tuple(self._drawing.nodes)

    @property
    def edges(self) -> tuple[Pair, ...]:
        """The directed edges, as (cause, effect)."""
        return tuple(self._drawing.directed)

    @property
    def bidirected(self) -> tuple[Pair, ...]:
        return tuple(self._drawing.bidirected)

    def tagged(self, tag: str) -> Nodes:
        """Return the nodes tagged exposure, outcome, latent, adjusted or selected."""
        if tag not in TAGS:
            raise InputError(f"{tag!r} is not a tag. {suggestion(tag, set(TAGS.values()))}")
        return frozenset(name for name, at in self._drawing.nodes.items() if at.get(TAGS[tag]))

    @property
    def latent(self) -> Nodes:
        return self.tagged("latent")

    @property
    def observed(self) -> tuple[str, ...]:
        return tuple(name for name in self.nodes if name in self.dag.observed)

    @cached_property
    def order(self) -> tuple[str, ...]:
        """The nodes, causes first, ties broken by name."""
        return tuple(nx.lexicographical_topological_sort(self._directed))

    @cached_property
    def _expanded(self) -> nx.DiGraph:
        graph = self._directed.copy()
        for pair in self.bidirected:
            graph.add_edges_from((f"\0{pair!r}", end) for end in pair)
        return graph

    @cached_property
    def dag(self) -> Dag:
        """Adjacency sets for the searches that networkx lacks."""
        graph = self._expanded
        return Dag(
            {node: frozenset(graph.pred[node]) for node in graph},
            {node: frozenset(graph.succ[node]) for node in graph},
            frozenset(self.nodes) - self.latent,
        )

    def resolve(self, names: Names) -> Nodes:
        """Return one name or several as a set, having checked that each is a node."""
        wanted = [names] if isinstance(names, str) else list(names)
        for name in wanted:
            if name not in self._drawing.nodes:
                raise InputError(f"{name!r} is not in the graph. {suggestion(name, self.nodes)}")
        return frozenset(wanted)

    def parents(self, node: str) -> Nodes:
        self.resolve(node)
        return frozenset(self._directed.pred[node])

    def children(self, node: str) -> Nodes:
        self.resolve(node)
        return frozenset(self._directed.succ[node])

    def ancestors(self, nodes: Names, *, avoid: Names = ()) -> Nodes:
        """Return the nodes and all with a directed path to them that stays out of ``avoid``."""
        return closure(self.resolve(nodes), self._directed.pred, self.resolve(avoid))

    def descendants(self, nodes: Names) -> Nodes:
        """Return the nodes and all that they cause."""
        return closure(self.resolve(nodes), self._directed.succ)

    def d_separated(self, a: Names, b: Names, given: Names = ()) -> bool:
        """Whether ``given`` blocks every path between ``a`` and ``b``."""
        first, second, held = self.resolve(a), self.resolve(b), self.resolve(given)
        if shared := first & second | (first | second) & held:
            raise InputError(f"{listing(sorted(shared))} is in two of the three sets; keep one.")
        return bool(nx.is_d_separator(self._expanded, set(first), set(second), set(held)))

    def independences(self) -> Iterator[tuple[str, str, Nodes]]:
        """Yield (a, b, given) for each minimal observed set that separates two observed nodes."""
        for a, b in combinations(sorted(self.dag.observed), 2):
            ends = frozenset([a]), frozenset([b])
            for given in self.dag.minimal_separators(*ends, NONE, self.dag.observed):
                yield a, b, given

    def _ends(self, x: Names | None, y: Names | None) -> tuple[Nodes, Nodes]:
        causes = self.tagged("exposure") if x is None else self.resolve(x)
        effects = self.tagged("outcome") if y is None else self.resolve(y)
        if not causes or not effects or causes & effects:
            raise InputError(
                "Name an exposure and a different outcome, or tag them [exposure] and [outcome]."
            )
        return causes, effects

    def back_door(
        self, x: Names | None = None, y: Names | None = None, *, direct: bool = False
    ) -> identification.BackDoor:
        """Return the proper back-door graph for the total, or controlled direct, effect."""
        causes, effects = self._ends(x, y)
        selected = self.tagged("selected") - causes
        return identification.BackDoor(self.dag, causes, effects, selected, direct=direct)

    def adjustment_sets(
        self,
        x: Names | None = None,
        y: Names | None = None,
        *,
        direct: bool = False,
        limit: int | None = None,
    ) -> AdjustmentSets:
        """Yield the minimal valid adjustment sets that hold every node tagged ``adjusted``.

        A set is valid when it holds no descendant of a node on a causal path and blocks every
        other path (Shpitser, VanderWeele and Robins 2010). ``direct`` asks about the controlled
        direct effect.

        >>> asm.Graph("x -> y").adjustment_sets("x", "y")
        no adjustment needed
        >>> asm.Graph("x -> y; x <-> y").adjustment_sets("x", "y")
        no adjustment set exists: a non-causal path between treatment and outcome stays open
        """
        door, forced = self.back_door(x, y, direct=direct), self.tagged("adjusted")
        reason = ""
        if next(door.minimal_sets(forced), None) is None:
            reason = door.objection(forced) or ""
            fitting = forced & door.allowed
            if fitting != forced and not door.objection(fitting):
                left = AdjustmentSet(fitting) or "the empty set"
                reason += f"; removing {listing(sorted(forced - fitting))} leaves {left} valid"
        if self.descendants(door.x).isdisjoint(door.y):
            zero = "the graph has no causal path, so it says that the effect is zero"
            reason = f"{reason}; {zero}" if reason else zero
        return AdjustmentSets(door.minimal_sets(forced), limit, reason)

    def is_adjustment_set(
        self, x: Names, y: Names, given: Names = (), *, direct: bool = False
    ) -> bool:
        return self.back_door(x, y, direct=direct).objection(self.resolve(given)) is None

    def canonical_set(self, x: Names | None = None, y: Names | None = None) -> Nodes | None:
        """Return the permitted ancestors of x and y if they are valid; if not, no set is."""
        return self.back_door(x, y).canonical_set()

    def optimal_set(
        self, x: Names | None = None, y: Names | None = None, *, minimal: bool = False
    ) -> Nodes | None:
        """Return the valid set of least asymptotic variance, or the best of the minimal ones.

        The first is the parents of the causal nodes (Henckel, Perkovic and Maathuis 2022), and
        is None where one of them is latent. The second exists whenever any set does.
        """
        door = self.back_door(x, y)
        return door.optimal_minimal_set() if minimal else door.optimal_set()

    def instruments(self, x: str | None = None, y: str | None = None) -> Instruments:
        """Return the observed nodes that reach x, and y only through x, given some covariates.

        >>> asm.Graph("u -> {y w}; w -> z -> x -> y", latent="u").instruments("x", "y")
        'z' given {'w'}
        """
        return Instruments(self.back_door(x, y).instruments())

    def is_instrument(self, z: str, x: str, y: str, given: Names = ()) -> bool:
        self.resolve(z)
        return self.back_door(x, y).is_instrument(z, self.resolve(given))

    def front_door_set(self, x: Names | None = None, y: Names | None = None) -> Nodes | None:
        """Return mediators that meet the front-door criterion (Pearl 1995), or None."""
        return identification.front_door_set(self.dag, *self._ends(x, y))

    def is_front_door(self, mediators: Names, x: Names, y: Names) -> bool:
        return identification.is_front_door(self.dag, *self._ends(x, y), self.resolve(mediators))

    def mixed(self, order: Iterable[str] | None = None) -> id_algorithm.MixedGraph:
        """Return the latent projection as adjacency sets, in this causal order or the default."""
        projected = self.project() if self.latent else self
        siblings: dict[str, set[str]] = {name: set() for name in projected.nodes}
        for a, b in projected.bidirected:
            siblings[a].add(b)
            siblings[b].add(a)
        measured = tuple(name for name in order or self.order if name in siblings)
        return id_algorithm.MixedGraph(measured, projected._directed.pred, siblings)

    def districts(self) -> list[Nodes]:
        """Return the sets of measured variables that hidden causes join, also called c-components.

        >>> [sorted(each) for each in asm.Graph("x -> m -> y; x <-> y").districts()]
        [['x', 'y'], ['m']]
        """
        return self.mixed().districts(self.observed)

    def identify(
        self, x: Names | None = None, y: Names | None = None, given: Names = ()
    ) -> id_algorithm.Identification:
        """Write P(y | do(x), given) in observed probabilities, or show that nothing can.

        Parameters
        ----------
        x, y : str or iterable of str, optional
            The treatments, which may come in sequence, and the outcomes.
        given : str or iterable of str, optional
            Variables to condition on, as they are under the intervention.

        Returns
        -------
        Identification
            True if the effect is identified. It has the ``expression``, or else the ``hedges``.

        References
        ----------
        Shpitser and Pearl (2008). Complete identification methods for the causal hierarchy.
        Journal of Machine Learning Research 9, 1941-1979.

        Examples
        --------
        >>> asm.Graph("x -> m -> y; x <-> y").identify("x", "y")
        P(y | do(x)) = sum over m [P(m | x) sum over x' [P(x') P(y | x', m)]]
        >>> bool(asm.Graph("x -> y; x <-> y").identify("x", "y"))
        False
        """
        causes, effects = self._ends(x, y)
        held = self.resolve(given)
        if shared := held & (causes | effects):
            raise InputError(f"{listing(sorted(shared))} is a treatment or an outcome already.")
        if hidden := (causes | effects | held) & self.latent:
            raise InputError(f"{listing(sorted(hidden))} is latent; name measured variables.")
        if selected := self.tagged("selected"):
            raise Refused(
                f"The sample is selected on {listing(sorted(selected))}; ID ignores that."
            )
        exchanged = id_algorithm.exchangeable_conditions(self.dag, causes, effects, held)
        return id_algorithm.identify(self.mixed(), [*causes], [*effects], [*held], exchanged)

    def project(self, hide: Names = ()) -> Graph:
        """Return the latent projection (Verma and Pearl 1990), with ``hide`` latent as well.

        It keeps separation and identifiability, but not inequality constraints.

        >>> asm.Graph("u [latent]; u -> {a b}").project().bidirected
        (('a', 'b'),)
        """
        hidden = self.latent | self.resolve(hide)
        seen_below: dict[str, set[str]] = {}

        def stand_ins(node: str) -> set[str]:
            return seen_below[node] if node in hidden else {node}

        for node in reversed(self.order):
            seen_below[node] = set().union(*map(stand_ins, self._directed.succ[node]))
        drawing = Drawing({v: dict(at) for v, at in self._drawing.nodes.items() if v not in hidden})
        for a in drawing.nodes:
            for b in sorted(seen_below[a]):
                drawing.add_edge(a, "->", b, {})
        for p, q in [*self.bidirected, *((u, u) for u in sorted(hidden))]:
            for a, b in product(sorted(stand_ins(p)), sorted(stand_ins(q))):
                if a != b:
                    drawing.add_edge(a, "<->", b, {})
        return Graph._of(drawing)

    def with_edges(self, directed: Iterable[Pair] = (), bidirected: Iterable[Pair] = ()) -> Graph:
        """Return a copy with more edges between existing nodes."""
        drawing = copy.deepcopy(self._drawing)
        for arrow, pairs in (("->", directed), ("<->", bidirected)):
            for a, b in pairs:
                self.resolve((a, b))
                drawing.add_edge(a, arrow, b, {})
        return Graph._of(drawing)

    def without_edges(
        self, directed: Iterable[Pair] = (), bidirected: Iterable[Pair] = ()
    ) -> Graph:
        """Return a copy without these edges."""
        drawing = copy.deepcopy(self._drawing)
        for pair in directed:
            drawing.directed.pop(pair, None)
        for pair in bidirected:
            drawing.bidirected.pop((min(pair), max(pair)), None)
        return Graph._of(drawing)

    def plot(self, ax: Axes | None = None, *, highlight: Names = ()) -> Axes:
        """Draw the graph, at its own positions if every node has one. Latent nodes are dashed."""
        from assumptio.display.networks import draw_network

        drawn = self.to_networkx()
        nx.set_node_attributes(drawn, dict.fromkeys(self.resolve(highlight), True), "exposure")
        return draw_network(drawn, ax)

    @cached_property
    def _identity(self) -> tuple[frozenset[object], ...]:
        roles = [self.tagged(tag) for tag in sorted(set(TAGS.values()))]
        return frozenset(self.nodes), frozenset(self.edges), frozenset(self.bidirected), *roles

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"Graph({self.to_dagitty()!r})"
