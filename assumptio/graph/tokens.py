"""Split dagitty or DOT text into tokens that remember where they came from."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from assumptio.graph.drawing import syntax_error

GAP = r"[\s;\ufeff]+|(?:\#|//)[^\n\r]*|/\*.*?\*/"


def _grammar(quoted: str, letter: str, marks: str) -> re.Pattern[str]:
    return re.compile(
        rf"""(?P<skip>{GAP})
          | (?P<quoted>{quoted}|'[^'\n]*')
          | (?P<arrow><->|->|<-(?!@))
          | (?P<foreign>@->|<-@|@-@|--@|@--|--)
          | (?P<number>-?[\d.]+[eE][-+]\d+|-[\w.]+)
          | (?P<bare>(?:{letter})+)
          | (?P<mark>[{marks}])""",
        re.VERBOSE | re.DOTALL,
    )


_DAGITTY = _grammar(r'"(?:\\"|[^"])*+"', r"[\w.\u0300-\u036f]", r"{}\[\]=,")
# In DOT a backslash pairs with the next character, and any sign beyond ASCII is a letter.
_DOT = _grammar(r'"(?:\\.|[^"\\])*+"', r"[\w.]|[^\x00-\x7f\s]", r"{}\[\]=,:+")
_ESCAPES = {'\\"': '"', "\\\n": "", "\\\r\n": ""}
_ANGLE = re.compile("[<>]")
_NUMERAL = re.compile(r"-(\.\d+|\d+\.?\d*)")


class Token(NamedTuple):
    """``kind`` is "bare", "quoted", "number", "arrow", "end", or a mark such as "{"."""

    kind: str
    text: str
    offset: int


def _end_of_html(source: str, start: int) -> int:
    depth = 0
    for angle in _ANGLE.finditer(source, start):
        depth += 1 if angle.group() == "<" else -1
        if depth == 0:
            return angle.end()
    raise syntax_error("this '<' is never closed", source, start)


def _unquoted(text: str, dot: bool) -> str:
    if not dot:
        return text[1:-1].replace('\\"', '"')
    return re.sub(r"\\(?:\r\n|[\s\S])", lambda pair: _ESCAPES.get(pair[0], pair[0]), text[1:-1])


def tokenise(source: str, dot: bool) -> Iterator[Token]:
    """Yield the tokens, and then one of kind "end". ``dot`` says that Graphviz's rules hold."""
    grammar = _DOT if dot else _DAGITTY
    offset = 0
    kind = ""
    while offset < len(source):
        match = grammar.match(source, offset)
        mark = source[offset]
        if mark == "<" and (kind == "=" or (dot and match is None)):
            end = _end_of_html(source, offset)
            kind = "quoted"
            yield Token(kind, source[offset + 1 : end - 1], offset)
            offset = end
            continue
        if match is None:
            problem = f"unexpected {mark!r}; put a name that holds it in quotes"
            raise syntax_error(
                "this quote is never closed" if mark in "\"'" else problem, source, offset
            )
        group = str(match.lastgroup)
        text = match.group()
        if group == "foreign":
            problem = f"the edge {text!r} is not part of a DAG; use ->, <- or <->"
            raise syntax_error(problem, source, offset)
        if group == "quoted":
            text = _unquoted(text, dot)
        elif dot and _NUMERAL.fullmatch(text) and not source[offset - 1].isalnum():
            group = "bare"
        if group != "skip":
            kind = text if group == "mark" else group
            yield Token(kind, text, offset)
        offset = match.end()
    yield Token("end", "", offset)
