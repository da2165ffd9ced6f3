"""Find a table's header, and the study's columns in it."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from assumptio.data.contents import Request
from assumptio.errors import InputError, listing, suggestion

HEADER_ROWS = 200  # how far down a header may be


def _visible(cell: object) -> str:
    return str(cell).replace("\u200b", "").replace("\ufeff", "")


def folded(cell: object) -> str:
    """Drop what the eye does not see, and the letter case."""
    return " ".join(unicodedata.normalize("NFKC", _visible(cell)).split()).casefold()


def filled(cells: Iterable[Any]) -> list[str]:
    """Return the text of the cells that hold any."""
    return [text for cell in cells if (text := _visible(cell).strip())]


def _score(cells: Sequence[Any], names: Sequence[str]) -> tuple[int, int]:
    """Count the folded ``names`` in a row, and then its words."""
    words = {folded(cell) for cell in cells}
    named = sum(name in words for name in names)
    return named, sum(any(map(str.isalpha, word)) for word in words)


def find_header(rows: Sequence[Sequence[Any]], names: Sequence[str]) -> tuple[tuple[int, int], int]:
    """Return the best row's score and position: the most ``names``, then the most words."""
    wanted = [folded(name) for name in names]
    scores = [_score(cells, wanted) for cells in rows] or [(0, 0)]
    return max(scores), scores.index(max(scores))


def survey_heading(rows: Sequence[Sequence[Any]]) -> int:
    """Return how many of the rows under a header are Qualtrics' question texts and import ids."""
    for at, cells in enumerate(rows[1:3], 1):
        if any(str(cell).startswith('{"ImportId"') for cell in cells):
            return at
    titles = {("startdate", "start date"), ("responseid", "response id")}
    pairs = zip(map(folded, rows[0]), map(folded, rows[1] if len(rows) > 1 else ()), strict=False)
    return int(any(pair in titles for pair in pairs))


def only_one(headers: Mapping[str, Sequence[Any]], kind: str, source: str, request: Request) -> str:
    """Return the name of the one table, among several in a file, that has the study's columns."""
    wanted = [folded(name) for name in request.names]
    scores = {name: _score(header, wanted) for name, header in headers.items()}
    whole = [name for name, score in scores.items() if score[0] == len(request.names) > 0]
    if len(whole) > 1:
        raise InputError(
            f"The {kind} {listing(whole)} of {source} all have these columns; "
            "pick one with Data(path, sheet=...)."
        )
    return max(scores, key=lambda name: scores[name])


def locate(header: Sequence[Any], source: str, request: Request) -> dict[str, int]:
    """Return the position of each column asked for. Case and spacing count only if they must."""
    labels = [str(cell).strip() for cell in header]
    loose = [folded(label) for label in labels]
    positions: dict[str, int] = {}
    for name in request.names:
        exact = [at for at, label in enumerate(labels) if label == name]
        wanted = folded(name)
        places = exact or [at for at, label in enumerate(loose) if label == wanted]
        if not places:
            raise InputError(
                f"{name!r} is not a column of {source}. {suggestion(name, filled(labels))} "
                "A node that was not measured needs the tag [latent]."
            )
        if len(places) > 1:
            raise InputError(
                f"{source} has several columns for {name!r}: "
                f"{listing(labels[at] for at in places)}. Rename all but one."
            )
        if twin := next((other for other, at in positions.items() if at == places[0]), None):
            raise InputError(
                f"{twin!r} and {name!r} both name the column {labels[places[0]]!r} of {source}. "
                "Spell it in one way."
            )
        positions[name] = places[0]
    if not request.everything:
        return positions
    taken = set(positions.values())
    return positions | {
        label: at
        for at, label in enumerate(labels)
        if label and at not in taken and labels.count(label) == 1
    }


def title_note(rows: Sequence[Sequence[Any]], source: str) -> list[str]:
    """Count the rows above the header that hold anything."""
    count = sum(bool(filled(cells)) for cells in rows)
    plural = "s" * (count > 1)
    return [f"Passed over {count} row{plural} above the header of {source}."] if count else []
