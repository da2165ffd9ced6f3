"""Turn a sheet's cells into numbers, however they were typed. What is ambiguous is refused."""

import re

import numpy as np
import pandas as pd

from assumptio.errors import InputError

_BLANK = {"", "NA", "#N/A", "NaN", "NULL"}
_BLANK_NUMBER = {"n/a", "na", "nan", "null", "none", ".", "#n/a", "#nv", "<na>"}
_DRESSING = re.compile(r"^[$€£¥]\s*|\s*[$€£¥%]$|(?<=^-)[$€£¥]")


def _grammar(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{grouping} '’]\d{{3}})+)"
    return re.compile(rf"[-+]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


def _spaced(text: str) -> str:
    """Write every gap that the eye cannot tell apart as one space, and none at the ends."""
    return " ".join(text.replace("\0", " ").split())


def _bare(text: str) -> str:
    """Take off currency and percent signs, and write the sign as a hyphen in front."""
    text = text.replace("−", "-").lstrip("' ")
    text = f"-{text[1:-1]}" if text.startswith("(") and text.endswith(")") else text
    return _DRESSING.sub("", text)


def _readings(text: str) -> dict[str, float]:
    """Return the number under each decimal mark that can read it."""
    bare, scale = _bare(text), 100 if text.endswith("%") else 1
    return {
        mark: float(re.sub(rf"[^-+\deE{mark}]", "", bare).replace(",", ".")) / scale
        for mark, grammar in _GRAMMARS.items()
        if grammar.fullmatch(bare)
    }


class _Cells:
    """One column's distinct cells, and the decimal marks that its text proves."""

    def __init__(self, series: pd.Series) -> None:
        self.series = series
        self.codes, found = pd.factorize(series)
        self.cells = [_spaced(cell) if isinstance(cell, str) else cell for cell in found]
        self.readings = {cell: _readings(cell) for cell in self.cells if isinstance(cell, str)}
        self.proofs = {
            next(iter(read)): cell for cell, read in self.readings.items() if len(read) == 1
        }

    def line(self, cell: str) -> int:
        return int(self.series.index[np.argmax(self.codes == self.cells.index(cell))])

    def typed(self, mark: str) -> pd.Series:
        values = [self.readings.get(cell, {}).get(mark, cell) for cell in self.cells]
        numeric = any(not isinstance(value, str) for value in values)
        values = [
            None
            if isinstance(v, str) and (v in _BLANK or (numeric and v.casefold() in _BLANK_NUMBER))
            else v
            for v in values
        ]
        column = pd.Series(np.array([*values, None], dtype=object)[self.codes], self.series.index)
        return (
            column.astype(float)
            if all(isinstance(v, int | float | None) for v in values)
            else column
        )


def _plain_numbers(series: pd.Series) -> pd.Series | None:
    """Convert at once a long column that a program wrote, with a decimal point beyond doubt."""
    sample = [cell for cell in series.iloc[:200] if isinstance(cell, str)]
    if len(series) < 2_000 or not any(list(_readings(cell)) == ["."] for cell in sample):
        return None
    try:
        return series.where(series != "").astype(float)
    except (TypeError, ValueError):
        return None


def typed_columns(
    cells: pd.DataFrame, source: str, decimal: str | None, doubtful: bool
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Return the columns with numbers as numbers, and notes. ``attrs`` holds the decimal mark.

    A column's own cells settle its mark, else the other columns'. Failing both, 1,234 is refused,
    and so is 1.234 if the file is ``doubtful``.
    """
    typed = {name: _plain_numbers(cells[name]) if decimal != "," else None for name in cells}
    columns = {name: _Cells(cells[name]) for name in cells if typed[name] is None}
    proved = {mark for column in columns.values() for mark in column.proofs}
    proved |= {"."} if len(columns) < len(typed) else set()
    notes = []
    for name, column in columns.items():
        where = f"{source}, column {name!r}"
        if len(column.proofs) == 2 and decimal is None:
            examples = " and ".join(
                f"{cell!r} (line {column.line(cell)})" for cell in column.proofs.values()
            )
            raise InputError(f"{where}, mixes decimal marks, as in {examples}. Use one.")
        marks = {decimal} if decimal else set(column.proofs) or proved
        twofold = [cell for cell, read in column.readings.items() if len(set(read.values())) > 1]
        if len(marks) != 1 and (cell := next((c for c in twofold if doubtful or "," in c), None)):
            raise InputError(
                f"{where}, line {column.line(cell)}: {cell!r} could be a fraction or a count of "
                "thousands. Say which mark is decimal, with Data(path, decimal='.') or decimal=','."
            )
        typed[name] = column.typed(next(iter(marks)) if len(marks) == 1 else ".")
        if any(cell.endswith("%") and read for cell, read in column.readings.items()):
            notes.append(f"The percentages in {name!r} were divided by 100.")
    frame = pd.DataFrame(typed, index=cells.index)
    frame.attrs["decimal"] = decimal or ("," if proved == {","} else ".")
    return frame, tuple(notes)
