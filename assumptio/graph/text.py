"""Read a graph from text or a file, and write the strict dagitty form that the web tool accepts."""

import os
import re
from pathlib import Path

from assumptio.decoding import decode
from assumptio.errors import GraphSyntaxError, InputError
from assumptio.graph import gml
from assumptio.graph.drawing import Attributes, Drawing
from assumptio.graph.parser import Parser

MAX_BYTES = 100 * 2**20
_FILE_NAME = re.compile(r"[^\n{}<>\[\];\"]+\.(dot|gv|gml|dagitty|dag|txt)", re.IGNORECASE)


def _parse(text: str) -> Drawing:
    return gml.read(text) if gml.recognises(text) else Parser(text).parse()


def read(source: str | os.PathLike[str]) -> Drawing:
    """Parse dagitty, DOT or GML text, or the file that ``source`` names."""
    name = os.path.expanduser(source)
    if not os.path.isfile(name):
        if isinstance(source, str) and not _FILE_NAME.fullmatch(source):
            return _parse(source)
        raise InputError(
            f"There is no graph file at {name!r}. Correct the path, or pass the graph's text."
        )
    path = Path(name)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path.name} is over {MAX_BYTES // 2**20} MB, too large for a graph.")
    try:
        return _parse(decode(path.read_bytes(), path.name)[0])
    except GraphSyntaxError as error:
        problem = f"{error.problem} (in {path.name})"
        raise GraphSyntaxError(problem, error.line, error.column) from None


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
