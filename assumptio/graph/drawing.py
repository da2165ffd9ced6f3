"""A graph as its text declares it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from assumptio.errors import GraphSyntaxError, InputError

MAX_NODES = 10_000
MAX_EDGES = 500_000
MAX_NESTING = 100

Attributes = dict[str, str | bool]
TAGS = {
    alias: tag
    for tag, aliases in {
        "exposure": ("e", "source"),
        "outcome": ("o", "target"),
        "latent": ("l", "u", "unobserved"),
        "adjusted": ("a",),
        "selected": ("s",),
    }.items()
    for alias in (tag, *aliases)
}


@dataclass
class Drawing:
    """Nodes and edges with their attributes, as declared and not yet checked."""

    nodes: dict[str, Attributes] = field(default_factory=dict)
    directed: dict[tuple[str, str], Attributes] = field(default_factory=dict)
    bidirected: dict[tuple[str, str], Attributes] = field(default_factory=dict)
    attributes: Attributes = field(default_factory=dict)

    def add_node(self, name: str, attributes: Mapping[str, str | bool]) -> None:
        self.nodes.setdefault(name, {}).update(attributes)
        if len(self.nodes) > MAX_NODES:
            raise InputError(f"A graph may have at most {MAX_NODES:,} nodes; this one has more.")

    def add_edge(self, a: str, arrow: str, b: str, attributes: Mapping[str, str | bool]) -> None:
        if arrow == "<->":
            self.bidirected.setdefault((min(a, b), max(a, b)), {}).update(attributes)
        else:
            self.directed.setdefault((a, b) if arrow == "->" else (b, a), {}).update(attributes)
        self.check_edges()

    def check_edges(self, pending: int = 0) -> None:
        if len(self.directed) + len(self.bidirected) + pending > MAX_EDGES:
            raise InputError(f"A graph may have at most {MAX_EDGES:,} edges; this one has more.")


def syntax_error(problem: str, source: str, offset: int) -> GraphSyntaxError:
    """Return an error that points at a place in the text."""
    lines = re.split(r"\r\n|\r|\n", source[:offset])
    return GraphSyntaxError(problem, len(lines), len(lines[-1]) + 1)
