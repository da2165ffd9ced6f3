"""Parse dagitty and DOT text.

The two share chains, brace groups and attribute lists. The header ``digraph`` adds the rest of
Graphviz's language: subgraphs, ports, HTML strings, and defaults for nodes and edges.
"""

import re
from dataclasses import dataclass, field
from typing import NoReturn

from assumptio.graph.drawing import MAX_NESTING, TAGS, Attributes, Drawing, syntax_error
from assumptio.graph.tokens import GAP, Token, tokenise

_OTHER_KINDS = ("mag", "pdag", "pag", "graph")
_DOT_HEADER = re.compile(
    rf"(?:{GAP})*+(?:strict(?:{GAP})++)?digraph\b(?:{GAP})*+(?!->|<-|,|\[|$)",
    re.IGNORECASE | re.DOTALL,
)
_FALSE = ("", "0", "false", "no")
_NAME = ("bare", "quoted")


@dataclass
class _Scope:
    """A pair of braces: the nodes within it, and the defaults that hold there."""

    depth: int = 1
    parent: "_Scope | None" = None
    nodes: dict[str, None] = field(default_factory=dict)
    defaults: dict[str, Attributes] = field(default_factory=lambda: {"node": {}, "edge": {}})
    subgraphs: dict[str, "_Scope"] = field(default_factory=dict)

    def inherited(self, target: str) -> Attributes:
        outer = self.parent.inherited(target) if self.parent else {}
        return outer | self.defaults[target]


class Parser:
    """A recursive descent through one graph's text."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.tokens = list(tokenise(source, dot=bool(_DOT_HEADER.match(source))))
        self.position = 0
        self.drawing = Drawing()
        self.header = ""
        self.strict = False
        self.strict_edges: dict[tuple[str, str], Attributes] = {}

    @property
    def dot(self) -> bool:
        return self.header == "digraph"

    def _fail(self, problem: str, offset: int) -> NoReturn:
        raise syntax_error(problem, self.source, offset)

    def _peek(self, ahead: int = 0) -> Token:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    def _keyword(self, ahead: int = 0) -> str:
        token = self._peek(ahead)
        return token.text.lower() if token.kind == "bare" else ""

    def _take(self, *kinds: str, expected: str) -> Token:
        token = self._peek()
        if token.kind not in kinds:
            hints = {
                "number": "; put a name that holds '-' in quotes",
                ",": "; a comma joins names, and ';' separates statements",
            }
            self._fail(f"expected {expected}{hints.get(token.kind, '')}", token.offset)
        self.position += 1
        while token.kind == "quoted" and self._skip("+"):
            if self._peek().kind != "quoted":
                self._fail("expected a quoted string after '+'", self._peek().offset)
            token = token._replace(text=token.text + self._peek().text)
            self.position += 1
        return token

    def _skip(self, kind: str) -> bool:
        """Pass over the next token if it is of this kind."""
        matches = self._peek().kind == kind
        self.position += matches
        return matches

    def parse(self) -> Drawing:
        self._header()
        self._statements(_Scope())
        if self.header:
            self._take("}", expected="'}' to close the graph")
        self._take("end", expected="the end of the graph")
        for (a, b), attributes in self.strict_edges.items():
            self._draw(a, "->", b, attributes)
        return self.drawing

    def _header(self) -> None:
        start = int(self._keyword() == "strict")
        kind = self._keyword(start)
        brace = start + 1 + (self._peek(start + 1).kind in _NAME)
        if kind not in ("dag", "digraph", *_OTHER_KINDS) or self._peek(brace).kind != "{":
            return
        if kind in _OTHER_KINDS:
            self._fail(
                f"a {kind!r} is not a DAG; direct every edge and declare it as 'dag'",
                self._peek(start).offset,
            )
        self.header = kind
        self.strict = bool(start) and self.dot
        self.position = brace + 1

    def _sets_defaults(self) -> bool:
        if self._peek(1).kind != "[":
            return False
        if self.dot:
            return self._keyword() in ("node", "edge", "graph")
        # Here "graph [latent]" is a node of that name, and "graph [bb=...]" is not.
        return self._keyword() in ("node", "graph") and self._peek(3).kind == "="

    def _statements(self, scope: _Scope) -> None:
        """Read up to a closing brace."""
        if scope.depth > MAX_NESTING:
            self._fail(f"groups may nest at most {MAX_NESTING} deep", self._peek().offset)
        attributes = self.drawing.attributes if scope.parent is None else {}
        while self._peek().kind not in ("}", "end"):
            if self._sets_defaults():
                target = self._keyword()
                self.position += 1
                scope.defaults.get(target, attributes).update(
                    self._attributes(on_node=target == "node")
                )
            elif self._peek(1).kind == "=":
                key = self._take(*_NAME, expected="an attribute's name").text
                attributes[key] = self._value()
            else:
                self._chain(scope)

    def _arrow_follows_attributes(self) -> bool:
        start = self.position
        self._attributes(on_node=False)
        follows = self._peek().kind == "arrow"
        self.position = start
        return follows

    def _chain(self, scope: _Scope) -> None:
        group, _ = self._group(scope, "a node")
        groups = [group]
        arrows: list[str] = []
        comma = None
        while True:
            continues = self._arrow_follows_attributes()
            if continues or not arrows:  # dagitty lets a node carry tags in the middle of a chain
                tags = self._attributes(on_node=True)
                for name in groups[-1]:
                    self.drawing.add_node(name, tags)
            if not continues:
                break
            if comma is not None and not self.dot:
                self._fail(
                    "a comma between two arrows could join nodes or separate edges; write "
                    "'a -> {b c} -> d' to join them, or 'a -> b; c -> d' to separate them",
                    comma,
                )
            arrows.append(self._take("arrow", expected="an arrow").text)
            group, comma = self._group(scope, f"a node after {arrows[-1]!r}")
            groups.append(group)
        if arrows:
            self._edges(scope, groups, arrows)

    def _edges(self, scope: _Scope, groups: list[dict[str, None]], arrows: list[str]) -> None:
        offset = self._peek().offset
        stated = self._attributes(on_node=False)
        attributes = scope.inherited("edge") | stated
        if tag := next((k for k, v in attributes.items() if k in TAGS and v is True), None):
            self._fail(f"{tag!r} tags a node, not an edge; write 'name [{tag}]' by itself", offset)
        if self.header == "dag":  # dagitty takes direction from the arrow alone
            attributes.pop("dir", None)
        if attributes.get("dir") == "none":
            self._fail("an edge with dir=none is not part of a DAG; give it a direction", offset)
        for left, arrow, right in zip(groups, arrows, groups[1:], strict=False):
            for a in left:
                for b in right:
                    if self.strict and arrow == "->":  # one edge a pair, which repeats amend
                        self.drawing.check_edges(len(self.strict_edges))
                        self.strict_edges.setdefault((a, b), dict(attributes)).update(stated)
                    else:
                        self._draw(a, arrow, b, attributes)

    def _draw(self, a: str, arrow: str, b: str, attributes: Attributes) -> None:
        if arrow == "->":
            arrow = {"both": "<->", "back": "<-"}.get(str(attributes.get("dir")), arrow)
        self.drawing.add_edge(a, arrow, b, {k: v for k, v in attributes.items() if k != "dir"})

    def _group(self, scope: _Scope, expected: str) -> tuple[dict[str, None], int | None]:
        """Return the nodes at one end of an arrow, and the place of any comma that joins them."""
        comma = None
        if self._peek().kind == "{" or (self.dot and self._keyword() == "subgraph"):
            nodes = self._subgraph(scope)
        else:
            nodes = {self._node(scope, expected): None}
            while self._peek().kind == ",":
                comma = self._take(",", expected="','").offset
                nodes[self._node(scope, "a node after ','")] = None
        scope.nodes.update(nodes)
        return nodes, comma

    def _subgraph(self, scope: _Scope) -> dict[str, None]:
        inner = _Scope(scope.depth + 1, scope)
        if self._skip("bare") and self._peek().kind in _NAME:  # a name may reopen an earlier one
            inner = scope.subgraphs.setdefault(self._take(*_NAME, expected="a name").text, inner)
        self._take("{", expected="'{' to open the subgraph")
        self._statements(inner)
        self._take("}", expected="'}' to close the group")
        return inner.nodes

    def _node(self, scope: _Scope, expected: str) -> str:
        token = self._take(*_NAME, expected=expected)
        if not token.text:
            self._fail("a node's name cannot be empty", token.offset)
        while self._skip(":"):  # a port says only where an edge is drawn to
            self._take(*_NAME, expected="a port after ':'")
        if token.text not in self.drawing.nodes:
            self.drawing.add_node(token.text, scope.inherited("node"))
        return token.text

    def _value(self) -> str:
        self._take("=", expected="'='")
        return self._take(*_NAME, "number", expected="a value after '='").text

    def _attributes(self, *, on_node: bool) -> Attributes:
        attributes: Attributes = {}
        while self._skip("["):
            while not self._skip("]"):
                key = self._take(*_NAME, expected="an attribute or ']'")
                value = self._value() if self._peek().kind == "=" else True
                attributes.update([self._tag(key, value) if on_node else (key.text, value)])
                self._skip(",")
        return attributes

    def _tag(self, key: Token, value: str | bool) -> tuple[str, str | bool]:
        """Return a node's attribute, as a tag under its full name if it is one."""
        word = key.text.lower()
        denied = str(value).lower() in _FALSE
        if word == "observed":
            return "latent", denied and value != ""
        if word not in TAGS:
            return key.text, value
        if self.dot and value is not True and word not in (*TAGS.values(), "unobserved"):
            return key.text, value  # such as Graphviz's own target="_blank"
        if denied and not self.dot:
            self._fail(
                f"the tag {key.text!r} takes no value, and dagitty would set it whatever the value; "
                "drop the tag to leave it unset",
                key.offset,
            )
        return TAGS[word], not denied
