"""Decide what each column of a sheet holds: numbers, dates or labels. What is ambiguous is refused.

A column is labels if the user says so, if it holds a word or a code, or if the file marks it as
text while it leaves other numbers unmarked. Labels stay the text that they were.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from assumptio.data import spelling
from assumptio.data.contents import Contents, Request
from assumptio.errors import InputError, listing

_CHOICES = re.compile(r"([1-9]\d?),([1-9]\d?)")
_DECIMAL_COMMA = re.compile(r"-?\d+(,\d+)?")


def _as_label(cell: object) -> str:
    """Return a label's text. A workbook holds the label 7 as 7.0."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell)


class Cells:
    """One column's distinct cells.

    ``declared`` says that the user named it as labels, and ``as_text`` that the file marks it so.
    ``na_is_level`` says that the file has another way to write a missing value.
    """

    def __init__(
        self,
        series: pd.Series,
        *,
        declared: bool = False,
        as_text: bool = False,
        na_is_level: bool = False,
    ) -> None:
        self.na_is_level = na_is_level
        self.index = series.index
        self.declared = declared
        self.as_text = as_text
        self.codes, distinct = pd.factorize(series)
        self.cells = [spelling.tidy(cell) if isinstance(cell, str) else cell for cell in distinct]

    @cached_property
    def readings(self) -> dict[str, dict[str, float]] | None:
        """What each text means under each decimal mark; None unless the column holds numbers."""
        if self.declared:
            return None
        by_mark = {}
        for cell in self.cells:
            if not isinstance(cell, str | int | float):
                return None
            if isinstance(cell, str) and cell.casefold() not in spelling.BLANK_NUMBER:
                by_mark[cell] = spelling.readings(cell)
                if not by_mark[cell]:
                    return None
        if not by_mark and all(isinstance(cell, str) for cell in self.cells):
            return None
        if self.as_text or any(map(spelling.is_code, by_mark)):
            numbers = [min(read.values(), key=abs) for read in by_mark.values()]
            rows = int(self._spread([cell in by_mark for cell in self.cells], False).sum())
            return by_mark if spelling.plainly_measured(numbers, rows) else None
        return by_mark

    @cached_property
    def proofs(self) -> dict[str, str]:
        """The decimal marks that this column proves, each with a cell that only it can read."""
        by_mark = self.readings or {}
        return {next(iter(read)): cell for cell, read in by_mark.items() if len(read) == 1}

    @property
    def lists_choices(self) -> bool:
        """Whether each comma stands between two rising numbers, as in a survey's ticked boxes."""
        pairs = [_CHOICES.fullmatch(cell) for cell in self.readings or () if "," in cell]
        return bool(pairs) and all(pair and int(pair[1]) < int(pair[2]) for pair in pairs)

    def line(self, cell: str) -> int:
        return int(self.index[int(np.argmax(self.codes == self.cells.index(cell)))])

    def _spread(
        self, values: Sequence[object], blank: object, dtype: type | None = None
    ) -> pd.Series:
        """Give each row the entry of ``values`` for its cell."""
        return pd.Series(np.array([*values, blank], dtype=dtype)[self.codes], self.index, dtype)

    def numbers(self, mark: str) -> pd.Series:
        by_mark = self.readings or {}
        values = [
            by_mark.get(cell, {}).get(mark, np.nan) if isinstance(cell, str) else cell
            for cell in self.cells
        ]
        return self._spread(values, np.nan, float)

    def labels(self, mark: str) -> pd.Series:
        """Return the column as text, or as dates if that is all that it holds."""
        texts = [_as_label(cell) for cell in self.cells]
        blanks = set(spelling.BLANK)
        words = (text for text in texts if text.casefold() not in spelling.BLANK_NUMBER)
        if self.na_is_level:
            blanks.remove("NA")
        if (some := list(islice(words, 50))) and all(map(spelling.is_number, some)):
            blanks |= {text for text in texts if text.casefold() in spelling.BLANK_NUMBER}
        recorded = [text for text in texts if text not in blanks]
        if self.declared and mark == "," and all(map(_DECIMAL_COMMA.fullmatch, recorded)):
            texts = [text.replace(",", ".") for text in texts]
        values = [None if text in blanks else text for text in texts]
        if not self.declared and _mostly_dates(recorded):
            dates = pd.to_datetime(pd.Index(values), format="mixed", errors="coerce", utc=True)
            return pd.Series(dates.array.take(self.codes, allow_fill=True), self.index)
        return self._spread(values, None, object)


def _mostly_dates(texts: list[str]) -> bool:
    some = texts[:100]
    return 2 * sum(bool(spelling.DATE.fullmatch(text)) for text in some) > len(some)


def _decimal_mark(column: Cells, where: str, proved: set[str], doubtful: bool) -> str:
    """Return the mark that the column's own cells prove, or else that the other columns' do."""
    if len(column.proofs) == 2:
        examples = " and ".join(
            f"{cell!r} (line {column.line(cell)})" for cell in column.proofs.values()
        )
        raise InputError(f"{where}, mixes decimal marks, as in {examples}. Use one.")
    if "," in column.proofs and "." in proved and column.lists_choices:
        cell = column.proofs[","]
        raise InputError(
            f"{where}, line {column.line(cell)}: {cell!r} could be a fraction or a list of choices. "
            "For a fraction give Data(path, decimal=','); for choices, name the column in factors=."
        )
    marks = set(column.proofs) or proved
    if len(marks) == 1:
        return next(iter(marks))
    for cell, read in (column.readings or {}).items():
        if len(set(read.values())) > 1 and (doubtful or "," in cell):
            raise InputError(
                f"{where}, line {column.line(cell)}: {cell!r} could be a fraction or a count of "
                "thousands. Say which mark is decimal, with Data(path, decimal='.') or decimal=','."
            )
    return "."


def typed_columns(
    columns: Mapping[str, Cells | pd.Series],
    source: str,
    request: Request,
    *,
    doubtful: bool = False,
    proved: Collection[str] = (),
) -> tuple[Contents, str]:
    """Return the columns with numbers as numbers, and the decimal mark.

    A series is numbers already, and ``proved`` holds the marks that such columns showed. Where no
    cell settles the mark, 1,234 is refused, and so is 1.234 if the file is ``doubtful``.
    """
    written = {name: column for name, column in columns.items() if isinstance(column, Cells)}
    marks = {*proved, *(mark for column in written.values() for mark in column.proofs)}
    usual = request.decimal or ("," if marks == {","} else ".")
    typed = dict(columns)
    notes = []
    codes = []
    for name, column in written.items():
        if column.readings is None:
            typed[name] = column.labels(usual)
            if not column.declared and all(map(spelling.is_number, column.cells[:50])):
                codes.append(name)
            continue
        where = f"{source}, column {name!r}"
        mark = request.decimal or _decimal_mark(column, where, marks, doubtful)
        if unread := [cell for cell, read in column.readings.items() if mark not in read]:
            raise InputError(
                f"{where}, line {column.line(unread[0])}: {unread[0]!r} is no number with the "
                f"decimal mark {mark!r}. Correct it, or correct decimal=."
            )
        typed[name] = column.numbers(mark)
        if any(cell.endswith("%") for cell in column.readings):
            notes.append(f"The percentages in {name!r} were divided by 100.")
    if codes:
        notes.append(f"The digits in {listing(codes)} are written as codes, so they are labels.")
    return Contents(pd.DataFrame(typed, copy=False), tuple(notes)), usual
