"""Parse GML, as DoWhy and networkx write it.

The text is nested lists of keys and values. A node's name is its ``label``, or else its ``id``, and
edges refer to ids. ``observed "no"`` marks a latent node.
"""

import html
import re
from typing import NamedTuple

from assumptio.graph.drawing import MAX_NESTING, TAGS, Attributes, Drawing, syntax_error

_GAP = r"(?:[\s\ufeff]+|\#[^\n\r]*)*+"
_KEY = re.compile(rf"{_GAP}(?P<text>[A-Za-z_]\w*|\]|\Z)?")
_VALUE = re.compile(rf'{_GAP}(?P<text>\[|"[^"]*"|[-+\w.]+)?')
# In dagitty's "graph [bb=...]" and "graph [latent]", no value stands right after the first key.
_START = re.compile(
    rf'(?:{_GAP}(?:Creator|Version)\s+(?:"[^"]*"|\S+))*+{_GAP}graph{_GAP}\[{_GAP}\w++\s*[-\d"\[]'
)
_FALSE = ("0", "false", "no")


class _Entry(NamedTuple):
    key: str
    value: "str | list[_Entry]"
    offset: int


def recognises(source: str) -> bool:
    """Whether the text begins as GML does."""
    return bool(_START.match(source))


def _next(pattern: re.Pattern[str], source: str, offset: int, expected: str) -> re.Match[str]:
    match = pattern.match(source, offset)
    assert match is not None
    if match["text"] is None:
        raise syntax_error(f"expected {expected}", source, match.end())
    return match


def _entries(source: str, offset: int, depth: int) -> tuple[list[_Entry], int]:
    """Read one list, and return it with the place after its end."""
    if depth > MAX_NESTING:
        raise syntax_error(f"lists may nest at most {MAX_NESTING} deep", source, offset)
    entries = []
    while (key := _next(_KEY, source, offset, "a key or ']'"))["text"] not in ("]", ""):
        start = _next(_VALUE, source, key.end(), f"a value after {key['text']!r}")
        value: str | list[_Entry]
        if start["text"] == "[":
            value, offset = _entries(source, start.end(), depth + 1)
        else:
            value = html.unescape(start["text"].strip('"'))
            offset = start.end()
        entries.append(_Entry(key["text"], value, key.start("text")))
    if bool(key["text"]) != bool(depth):
        expected = "']' to close the list" if depth else "the end of the graph"
        raise syntax_error(f"expected {expected}", source, key.start("text"))
    return entries, key.end()


def _fields(entry: _Entry) -> dict[str, str]:
    inner = entry.value if isinstance(entry.value, list) else []
    return {each.key: each.value for each in inner if isinstance(each.value, str)}


def _tags(fields: dict[str, str]) -> Attributes:
    tags: Attributes = {key: v for key, v in fields.items() if key not in ("id", "label")}
    for tag in set(TAGS.values()).intersection(tags):
        tags[tag] = fields[tag].lower() not in _FALSE
    if str(tags.pop("observed", "yes")).lower() in _FALSE:
        tags["latent"] = True
    return tags


def read(source: str) -> Drawing:
    """Parse one directed graph."""
    graph, *others = (each for each in _entries(source, 0, 0)[0] if each.key == "graph")
    assert isinstance(graph.value, list)
    if others:
        raise syntax_error("expected the end of the graph", source, others[0].offset)
    if _fields(graph).get("directed") != "1":
        problem = "this GML graph is undirected; add 'directed 1' if each source causes its target"
        raise syntax_error(problem, source, graph.offset)

    drawing = Drawing()
    names: dict[str, str] = {}
    for node in (each for each in graph.value if each.key == "node"):
        fields = _fields(node)
        name = fields.get("label") or fields.get("id")
        if not name or "id" not in fields or fields["id"] in names or name in drawing.nodes:
            raise syntax_error("each node needs an id and a label of its own", source, node.offset)
        names[fields["id"]] = name
        drawing.add_node(name, _tags(fields))

    for edge in (each for each in graph.value if each.key == "edge"):
        fields = _fields(edge)
        ends = []
        for end in ("source", "target"):
            if (wanted := fields.pop(end, None)) not in names:
                problem = f"this edge's {end}, {wanted!r}, is not the id of a node"
                raise syntax_error(problem, source, edge.offset)
            ends.append(names[str(wanted)])
        arrow = {"both": "<->", "back": "<-"}.get(fields.pop("dir", ""), "->")
        drawing.add_edge(ends[0], arrow, ends[1], fields)

    # networkx writes the pairs of Graph.to_networkx as text, which must not be lost in silence.
    for entry in graph.value:
        if entry.key == "bidirected" and entry.value not in ("[]", "()"):
            problem = 'write each bidirected pair as an edge with dir "both"'
            raise syntax_error(problem, source, entry.offset)
    return drawing
