"""A causal graph as a frozen value: its nodes and edges, and the graphs that can be made from it."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Self

import networkx as nx

from assumptio.errors import InputError, listing, suggestion
from assumptio.graph.drawing import TAGS, Drawing
from assumptio.graph.separation import Dag, Nodes, closure
from assumptio.graph.text import read, write

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Names = str | Iterable[str]
Pair = tuple[str, str]


class Diagram:
    """What a :class:`~assumptio.Graph` is made of. That class adds the criteria of identification."""

    def __init__(self, text: str | os.PathLike[str], *, latent: Names = ()) -> None:
        if not isinstance(text, str | os.PathLike):
            raise InputError(
                f"A graph is dagitty, DOT or GML text, or a path; got {type(text).__name__}. "
                "For a networkx graph use Graph.from_networkx."
            )
        self._adopt(read(text), latent)

    def _adopt(self, drawing: Drawing, latent: Names = ()) -> Self:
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
    def _of(cls, drawing: Drawing, latent: Names = ()) -> Self:
        return cls.__new__(cls)._adopt(drawing, latent)

    @classmethod
    def from_networkx(cls, graph: nx.DiGraph, *, latent: Names = ()) -> Self:
        """Read a directed networkx graph, in the conventions of :meth:`to_networkx`.

        Parameters
        ----------
        graph : networkx.DiGraph
            Its nodes' attributes become tags.
        latent : str or iterable of str, optional
            Further unobserved nodes.

        Returns
        -------
        Graph
        """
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
        """Return the directed edges as a networkx graph, with tags as node attributes.

        Returns
        -------
        networkx.DiGraph
            The pairs joined by ``<->`` are in its graph attribute ``bidirected``.
        """
        graph = nx.DiGraph()
        graph.graph.update(self._drawing.attributes, bidirected=list(self.bidirected))
        graph.add_nodes_from(self._drawing.nodes.items())
        graph.add_edges_from((a, b, at) for (a, b), at in self._drawing.directed.items())
        return graph

    def to_dagitty(self) -> str:
        """Return text that pastes into the dagitty web tool, positions and labels included.

        Returns
        -------
        str
        """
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
        """Return the nodes that have a tag.

        Parameters
        ----------
        tag : {"exposure", "outcome", "latent", "adjusted", "selected"}
            The tag.

        Returns
        -------
        frozenset of str
        """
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
        """Return one name or several as a set, having checked that each is a node.

        Parameters
        ----------
        names : str or iterable of str
            The names.

        Returns
        -------
        frozenset of str
        """
        wanted = [names] if isinstance(names, str) else list(names)
        for name in wanted:
            if name not in self._drawing.nodes:
                raise InputError(f"{name!r} is not in the graph. {suggestion(name, self.nodes)}")
        return frozenset(wanted)

    def parents(self, node: str) -> Nodes:
        """Return a node's direct causes.

        Parameters
        ----------
        node : str
            The effect.

        Returns
        -------
        frozenset of str
        """
        self.resolve(node)
        return frozenset(self._directed.pred[node])

    def children(self, node: str) -> Nodes:
        """Return a node's direct effects.

        Parameters
        ----------
        node : str
            The cause.

        Returns
        -------
        frozenset of str
        """
        self.resolve(node)
        return frozenset(self._directed.succ[node])

    def ancestors(self, nodes: Names, *, avoid: Names = ()) -> Nodes:
        """Return some nodes, and all that have a directed path to them.

        Parameters
        ----------
        nodes : str or iterable of str
            Where the paths end.
        avoid : str or iterable of str, optional
            Nodes that no path may enter.

        Returns
        -------
        frozenset of str
        """
        return closure(self.resolve(nodes), self._directed.pred, self.resolve(avoid))

    def descendants(self, nodes: Names) -> Nodes:
        """Return some nodes, and all that they cause.

        Parameters
        ----------
        nodes : str or iterable of str
            Where the paths start.

        Returns
        -------
        frozenset of str
        """
        return closure(self.resolve(nodes), self._directed.succ)

    def project(self, hide: Names = ()) -> Self:
        """Return the latent projection (Verma and Pearl 1990): the graph on measured nodes alone.

        It keeps separation and identifiability, but not inequality constraints.

        Parameters
        ----------
        hide : str or iterable of str, optional
            Further nodes to treat as latent.

        Returns
        -------
        Graph

        Examples
        --------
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
        return self._of(drawing)

    def with_edges(self, directed: Iterable[Pair] = (), bidirected: Iterable[Pair] = ()) -> Self:
        """Return a copy with more edges between existing nodes.

        Parameters
        ----------
        directed : iterable of pairs, optional
            Edges ``a -> b``, as (a, b).
        bidirected : iterable of pairs, optional
            Edges ``a <-> b``.

        Returns
        -------
        Graph
        """
        drawing = copy.deepcopy(self._drawing)
        for arrow, pairs in (("->", directed), ("<->", bidirected)):
            for a, b in pairs:
                self.resolve((a, b))
                drawing.add_edge(a, arrow, b, {})
        return self._of(drawing)

    def without_edges(self, directed: Iterable[Pair] = (), bidirected: Iterable[Pair] = ()) -> Self:
        """Return a copy without some edges.

        Parameters
        ----------
        directed : iterable of pairs, optional
            Edges ``a -> b``, as (a, b).
        bidirected : iterable of pairs, optional
            Edges ``a <-> b``.

        Returns
        -------
        Graph
        """
        drawing = copy.deepcopy(self._drawing)
        for pair in directed:
            drawing.directed.pop(pair, None)
        for pair in bidirected:
            drawing.bidirected.pop((min(pair), max(pair)), None)
        return self._of(drawing)

    def plot(self, ax: Axes | None = None, *, highlight: Names = ()) -> Axes:
        """Draw the graph, at its own positions if every node has one. Latent nodes are dashed.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw.
        highlight : str or iterable of str, optional
            Nodes to mark.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from assumptio.display.networks import draw_network

        drawn = self.to_networkx()
        nx.set_node_attributes(drawn, dict.fromkeys(self.resolve(highlight), True), "exposure")
        return draw_network(drawn, ax)

    @cached_property
    def _identity(self) -> tuple[frozenset[object], ...]:
        roles = [self.tagged(tag) for tag in sorted(set(TAGS.values()))]
        return frozenset(self.nodes), frozenset(self.edges), frozenset(self.bidirected), *roles

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Diagram) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"Graph({self.to_dagitty()!r})"
