"""Find how delimited text is laid out: its separator, its header, and whether rows have names."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from assumptio.data.headers import HEADER_ROWS, filled, find_header
from assumptio.data.records import Records
from assumptio.data.sheets import SAMPLE_ROWS, Sheet
from assumptio.data.spelling import is_blank, is_number
from assumptio.errors import InputError

_SEPARATORS = (",", ";", "\t", "|")
_TOP = re.compile(rb"(?:[^\n]*+\n){1,%d}" % HEADER_ROWS)
_IDENTIFIER = re.compile(r"(.*[_. ])?(id|no|nr|row|index|seqn|case|subject)", re.IGNORECASE)
_FRACTION = re.compile(r"-?\d*[.,]\d+")


class _HeaderCandidate(NamedTuple):
    """The best header under one separator: its score, its first byte, and the rows above it."""

    separator: str
    score: tuple[int, int]
    start: int
    titles: list[list[str]]


def _layout(top: bytes, separator: str, names: Sequence[str]) -> _HeaderCandidate:
    records = Records(top, separator)
    rows = [records.row(at) for at in range(len(records))]
    score, at = find_header(rows, names)
    return _HeaderCandidate(separator, score, int(records.edges[at]), rows[:at])


def find_table(text: bytes, names: Sequence[str]) -> tuple[Records, list[list[str]]]:
    """Return the rows from the header down, and those above it."""
    top = next(_TOP.finditer(text)).group()
    marks = [mark for mark in _SEPARATORS if mark.encode() in top] or [","]
    best = max((_layout(top, mark, names) for mark in marks), key=lambda layout: layout.score)
    named, words = best.score
    if named == 0:  # spaces split any title into words, so they separate only if nothing else does
        spaced = _layout(top, " ", names)
        if spaced.score[0] > 0 or (not names and words == 1 < spaced.score[1]):
            best = spaced
    # R's write.table writes a quote within a value as \", which elsewhere ends the value.
    if b"\\" in text and b'\\"' in text and not _well_quoted(text, best):
        doubled = text.replace(b'\\"', b'""')
        text = doubled if _well_quoted(doubled, best) else text
    return Records(text, best.separator, best.start), best.titles


def _well_quoted(text: bytes, layout: _HeaderCandidate) -> bool:
    """Whether every quoted value is closed at the end of its field."""
    mark = re.escape(layout.separator)
    fields = rf'(?: *+(?:"(?:[^"]++|"")*+"\r?|(?!")[^{mark}\n]*+)[{mark}\n])*+'
    return bool(re.compile(fields.encode()).fullmatch(text, layout.start))


def has_row_names(records: Records) -> bool:
    """Whether each row begins with a name that the header leaves out, as in R's write.table."""
    header = records.row(0)
    stop = min(len(records), SAMPLE_ROWS)
    rows = [cells for at in range(1, stop) if len(filled(cells := records.row(at))) > 1]
    if not rows or any(len(cells) != len(header) + 1 for cells in rows):
        return False
    firsts = [cells[0] for cells in rows]
    if len(set(firsts)) < len(rows) or any(map(_FRACTION.fullmatch, firsts)):
        return False
    fields = records.raw(1)
    quoted = bool(fields) and fields[0].startswith('"') and not fields[-1].startswith('"')
    if not filled(cells[-1] for cells in rows):  # or else each row ends in a separator
        return quoted and is_number(firsts[0]) and not _IDENTIFIER.fullmatch(header[0])
    if quoted or not _IDENTIFIER.fullmatch(header[0]):
        return True
    # The first field may be that identifier, with an unnamed column or a decimal comma after it.
    seconds = {cells[1] for cells in rows}
    points = records.separator != "," or any("." in cell for cells in rows for cell in cells)
    return points and len(seconds) > 2 and not any(map(_FRACTION.fullmatch, seconds))


def _swallows_rows(records: Records, at: int, sheet: Sheet) -> bool:
    """Whether a row of several lines is in truth several rows, joined by two stray quotes."""
    text = records.text[records.edges[at] : records.edges[at + 1]].decode()
    width = len(sheet.header)
    lines = [line.split(records.separator) for line in text.splitlines()]
    whole = [cells for cells in lines if len(cells) == width]
    if len(whole) < 2:
        return False
    numeric = [column for column in range(width) if sheet.holds_numbers(column)]

    def like_a_row(cells: list[str]) -> bool:
        values = filled(cells[column].strip('"') for column in numeric)
        return bool(values or not numeric) and all(is_number(v) or is_blank(v) for v in values)

    return sum(map(like_a_row, whole)) > 1


def refuse_stray_quotes(records: Records, sheet: Sheet) -> None:
    """Refuse a quote that is never closed, or that is closed only after taking in other rows."""
    line = None
    if records.unclosed is not None:
        line = records.line_at(records.unclosed)
    for at in records.multiline.tolist():
        closed_midway = any(
            "\n" in field and not field.rstrip().endswith('"') for field in records.raw(at)
        )
        if closed_midway or _swallows_rows(records, at, sheet):
            line = int(records.lines[at])
            break
    if line is not None:
        raise InputError(
            f"{sheet.source}, line {line}: a quoted value runs over the rows below it. Look for a "
            "stray quote."
        )
