"""Read dagitty and DOT text, and write the strict dagitty form that the web tool accepts."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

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
_OTHER_KINDS = ("mag", "pdag", "pag", "graph")
_TOKEN = re.compile(
    r"""(?P<skip>[\s;,\ufeff]+|(?:\#|//)[^\n\r]*|/\*.*?\*/)
      | (?P<quoted>"(?:\\"|[^"])*+"|'[^'\n]*')
      | (?P<arrow><->|->|<-(?!@))
      | (?P<foreign>@->|<-@|@-@|--@|@--|--)
      | (?P<number>-?[\d.]+[eE][-+]\d+|-[\w.]+)
      | (?P<bare>[\w.]+)
      | (?P<mark>[{}\[\]=])""",
    re.VERBOSE | re.DOTALL,
)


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
        if len(self.directed) + len(self.bidirected) > MAX_EDGES:
            raise InputError(f"A graph may have at most {MAX_EDGES:,} edges; this one has more.")


class _Token(NamedTuple):
    kind: str
    text: str
    offset: int


class _Parser:
    def __init__(self, source: str) -> None:
        self.source = source
        self.tokens = list(self._tokenise())
        self.position = 0
        self.drawing = Drawing()
        self.dot = False

    def _fail(self, problem: str, offset: int) -> NoReturn:
        lines = re.split(r"\r\n|\r|\n", self.source[:offset])
        raise GraphSyntaxError(problem, len(lines), len(lines[-1]) + 1)

    def _tokenise(self) -> Iterator[_Token]:
        offset = 0
        while offset < len(self.source):
            found = _TOKEN.match(self.source, offset)
            if found is None:
                mark = self.source[offset]
                if mark in "\"'":
                    self._fail("this quote is never closed", offset)
                self._fail(f"unexpected {mark!r}; put a name that holds it in quotes", offset)
            kind, text = str(found.lastgroup), found.group()
            if kind == "foreign":
                self._fail(f"the edge {text!r} is not part of a DAG; use ->, <- or <->", offset)
            if kind == "quoted":
                text = text[1:-1].replace('\\"', '"')
            if kind != "skip":
                yield _Token(text if kind == "mark" else kind, text, offset)
            offset = found.end()
        yield _Token("end", "", offset)

    def _peek(self, ahead: int = 0) -> _Token:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    def _keyword(self, ahead: int = 0) -> str:
        token = self._peek(ahead)
        return token.text.lower() if token.kind == "bare" else ""

    def _take(self, *kinds: str, expected: str) -> _Token:
        token = self._peek()
        if token.kind not in kinds:
            hint = "; put a name that holds '-' in quotes" if token.kind == "number" else ""
            self._fail(f"expected {expected}{hint}", token.offset)
        self.position += 1
        return token

    def parse(self) -> Drawing:
        if self._header():
            self._statements({}, {}, depth=1)
            self._take("}", expected="'}' to close the graph")
        else:
            self._statements({}, {}, depth=1)
        self._take("end", expected="the end of the graph")
        return self.drawing

    def _header(self) -> bool:
        start = int(self._keyword() == "strict")
        kind = self._keyword(start)
        if kind == "graph" and self._peek(start + 1).kind == "[" and "node" in self.source:
            self._fail("GML is not read; use Graph.from_networkx(networkx.parse_gml(text))", 0)
        brace = start + 1 + (self._peek(start + 1).kind in ("bare", "quoted"))
        if kind not in ("dag", "digraph", *_OTHER_KINDS) or self._peek(brace).kind != "{":
            return False
        if kind in _OTHER_KINDS:
            self._fail(
                f"a {kind!r} is not a DAG; direct every edge and declare it as 'dag'",
                self._peek(start).offset,
            )
        self.dot = kind == "digraph"
        self.position = brace + 1
        return True

    def _statements(self, for_nodes: Attributes, for_edges: Attributes, depth: int) -> list[str]:
        """Read up to a closing brace and return the nodes met. DOT's defaults end there too."""
        if depth > MAX_NESTING:
            self._fail(f"groups may nest at most {MAX_NESTING} deep", self._peek().offset)
        for_nodes, for_edges = dict(for_nodes), dict(for_edges)
        defaults = {"node": for_nodes, "edge": for_edges, "graph": self.drawing.attributes}
        met: list[str] = []
        while self._peek().kind not in ("}", "end"):
            if self.dot and self._keyword() in defaults and self._peek(1).kind == "[":
                target = self._keyword()
                self.position += 1
                defaults[target].update(self._attributes(on_node=target == "node"))
            elif self._peek(1).kind == "=":
                key = self._take("bare", "quoted", expected="an attribute's name").text
                self.drawing.attributes[key] = self._value()
            else:
                met += self._chain(for_nodes, for_edges, depth)
        return list(dict.fromkeys(met))

    def _chain(self, for_nodes: Attributes, for_edges: Attributes, depth: int) -> list[str]:
        groups = [self._group(for_nodes, for_edges, depth, "a node")]
        arrows: list[str] = []
        # dagitty lets a node carry its tags in the middle of a chain.
        while True:
            start = self.position
            self._attributes(on_node=False)
            continues = self._peek().kind == "arrow"
            self.position = start
            if continues or not arrows:
                tags = self._attributes(on_node=True)
                for name in groups[-1]:
                    self.drawing.add_node(name, tags)
            if not continues:
                break
            arrows.append(self._take("arrow", expected="an arrow").text)
            groups.append(self._group(for_nodes, for_edges, depth, f"a node after {arrows[-1]!r}"))
        offset = self._peek().offset
        attributes = for_edges | self._attributes(on_node=False)
        if tag := next((k for k, v in attributes.items() if k in TAGS and v is True), None):
            self._fail(f"{tag!r} tags a node, not an edge; write 'name [{tag}]' by itself", offset)
        direction = attributes.pop("dir", "forward")
        if direction == "none":
            self._fail("an edge with dir=none is not part of a DAG; give it a direction", offset)
        for left, arrow, right in zip(groups, arrows, groups[1:], strict=False):
            if arrow == "->":
                arrow = {"both": "<->", "back": "<-"}.get(str(direction), arrow)
            for a in left:
                for b in right:
                    self.drawing.add_edge(a, arrow, b, attributes)
        return [name for group in groups for name in group]

    def _group(
        self, for_nodes: Attributes, for_edges: Attributes, depth: int, expected: str
    ) -> list[str]:
        if self.dot and self._keyword() == "subgraph":
            self.position += 1 + (self._peek(1).kind != "{")
        token = self._take("bare", "quoted", "{", expected=expected)
        if token.kind == "{":
            names = self._statements(for_nodes, for_edges, depth + 1)
            self._take("}", expected="'}' to close the group")
            return names
        if not token.text:
            self._fail("a node's name cannot be empty", token.offset)
        if token.text not in self.drawing.nodes:
            self.drawing.add_node(token.text, for_nodes)
        return [token.text]

    def _value(self) -> str:
        self._take("=", expected="'='")
        return self._take("bare", "quoted", "number", expected="a value after '='").text

    def _attributes(self, *, on_node: bool) -> Attributes:
        attributes: Attributes = {}
        while self._peek().kind == "[":
            self.position += 1
            while self._peek().kind != "]":
                key = self._take("bare", "quoted", expected="an attribute or ']'")
                value = self._value() if self._peek().kind == "=" else True
                tag = TAGS.get(key.text.lower()) if on_node else None
                if tag and value is not True:
                    self._fail(
                        f"the tag {key.text!r} takes no value; drop it or the tag", key.offset
                    )
                if on_node and key.text == "observed":
                    attributes["latent"] = str(value).lower() in ("no", "false")
                else:
                    attributes[tag or key.text] = value
            self.position += 1
        return attributes


def read(source: str) -> Drawing:
    """Parse dagitty or DOT text."""
    return _Parser(source).parse()


def _quote(text: str) -> str:
    if text.endswith("\\"):
        raise InputError(
            f"dagitty text cannot hold {text!r}, which ends in a backslash; rename it."
        )
    return '"' + text.replace('"', '\\"') + '"'


def node_name(text: str) -> str:
    """Write a name as dagitty text, in quotes if it needs them."""
    bare = re.fullmatch(r"[A-Za-z0-9_.]+", text) and text not in ("node", "graph")
    return text if bare else _quote(text)


def _pairs(attributes: Attributes) -> list[str]:
    return [
        node_name(key) if value is True else f"{node_name(key)}={_quote(str(value))}"
        for key, value in sorted(attributes.items())
        if value is not False
    ]


def write(drawing: Drawing) -> str:
    """Return strict dagitty text: one line for each node, then one for each edge."""

    def bracket(attributes: Attributes) -> str:
        pairs = _pairs(attributes)
        return f" [{','.join(pairs)}]" if pairs else ""

    lines = _pairs({key: v for key, v in drawing.attributes.items() if v is not True})
    lines += [node_name(name) + bracket(tags) for name, tags in drawing.nodes.items()]
    for arrow, edges in (("->", drawing.directed), ("<->", drawing.bidirected)):
        lines += [
            f"{node_name(a)} {arrow} {node_name(b)}{bracket(at)}" for (a, b), at in edges.items()
        ]
    return "\n".join(["dag {", *lines, "}"])
