"""Find the table in a grid of cells: its header, and the rows that are data."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from assumptio.errors import InputError, listing, suggestion

HEADER_ROWS = 200  # how far down a header may be
Row = tuple[int, Sequence[Any]]  # a line number and its cells
_NUMBER = re.compile(r"\W*\d[\W\d]*")
_SUMMARY = re.compile(r"(grand |sub)?(totals?|totaal|totale|sum|summe|gesamt|mean|average):?")


def _folded(cell: object) -> str:
    """Drop what the eye does not see, and the letter case."""
    visible = re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFKC", str(cell)))
    return " ".join(visible.split()).casefold()


def _filled(cells: Iterable[Any]) -> list[str]:
    return [text for cell in cells if (text := str(cell).strip())]


def find_header(rows: Sequence[Sequence[Any]], names: Sequence[str]) -> tuple[tuple[int, int], int]:
    """Return the best row's score and position: the most ``names``, then the most words."""
    wanted = [_folded(name) for name in names]

    def score(cells: Sequence[Any]) -> tuple[int, int]:
        words = {_folded(cell) for cell in _filled(cells)}
        return sum(name in words for name in wanted), sum(
            any(map(str.isalpha, word)) for word in words
        )

    scores = [score(cells) for cells in rows] or [(0, 0)]
    return max(scores), scores.index(max(scores))


def locate(
    header: Sequence[Any], names: Sequence[str], source: str, everything: bool
) -> dict[str, int]:
    """Return each name's position. Case and spacing count only if they must."""
    labels = [str(cell).strip() for cell in header]
    positions: dict[str, int] = {}
    for name in names:
        exact = [at for at, label in enumerate(labels) if label == name]
        found = exact or [at for at, label in enumerate(labels) if _folded(label) == _folded(name)]
        if not found:
            raise InputError(
                f"{name!r} is not a column of {source}. {suggestion(name, _filled(labels))} "
                "A node that was not measured needs the tag [latent]."
            )
        if len(found) > 1:
            raise InputError(
                f"{source} has several columns for {name!r}: "
                f"{listing(labels[at] for at in found)}. Rename all but one."
            )
        if twin := next((other for other, at in positions.items() if at == found[0]), None):
            raise InputError(
                f"{twin!r} and {name!r} both name the column {labels[found[0]]!r} of {source}."
            )
        positions[name] = found[0]
    taken = set(positions.values())
    rest = {
        label: at
        for at, label in enumerate(labels)
        if label and at not in taken and labels.count(label) == 1
    }
    return positions | rest if everything else positions


def body(
    rows: Iterable[Row], header: Sequence[Any], columns: Mapping[str, int], source: str
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Return the wanted cells, indexed by line, without blank rows, repeated headers or remarks."""
    width = len(header)
    heading, first = [_folded(cell) for cell in _filled(header)], min(columns.values(), default=0)
    marks = {str(header[first]), str(header[first]).strip(), "\ufeff" + str(header[first])}
    lines, picked, remarks, last = list[int](), list[list[Any]](), list[int](), list[str]()
    trailing = 0  # rows at the end so far that hold one piece of text
    for line, cells in rows:
        if not (filled := _filled(cells)) or filled == ["\ufeff"]:
            continue
        if (
            len(cells) > first
            and cells[first] in marks
            and [_folded(cell) for cell in filled] == heading
        ):
            continue
        if (
            filled[0].startswith("#")
            and len(filled) < len(heading)
            and not filled[0].startswith("#N")
        ):
            remarks.append(line)
            continue
        lone = len(filled) == 1 < len(heading) and not _NUMBER.fullmatch(filled[0])
        trailing, last = (trailing + 1, last) if lone else (0, filled)
        if _filled(cells[width:]):
            raise InputError(
                f"{source}, line {line}, has {len(cells)} fields and the header has {width}. Put "
                "quotes around any value that holds the separator, and give every column a name."
            )
        lines.append(line)
        picked.append([cells[at] if at < len(cells) else "" for at in columns.values()])
    kept = len(lines) - trailing
    if not kept:
        raise InputError(f"{source} has no rows under its header.")
    words = [_folded(cell) for cell in last]
    if kept > 1 and (label := next(filter(_SUMMARY.fullmatch, words), None)):
        seen_above = any(
            _folded(cell) == label
            for row in picked[: kept - 1]
            for cell in row
            if isinstance(cell, str)
        )
        if not seen_above:
            raise InputError(
                f"{source}, line {lines[kept - 1]}, is a summary ({label!r}), not a unit; delete it."
            )
    remarks += lines[kept:]
    notes = (f"Remarks on line {listing(remarks, 5)} were not taken as data.",) * bool(remarks)
    index = pd.Index(lines[:kept], name="line")
    return pd.DataFrame(picked[:kept], index=index, columns=list(columns), dtype=object), notes
