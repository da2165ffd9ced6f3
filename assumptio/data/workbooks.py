"""Read the sheet of a workbook that has the study's columns."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from assumptio.data.archives import check_zip
from assumptio.data.cells import Cells, typed_columns
from assumptio.data.contents import Contents, Request
from assumptio.data.headers import HEADER_ROWS, filled, find_header, locate, only_one, title_note
from assumptio.data.sheets import Sheet
from assumptio.data.spelling import is_blank
from assumptio.errors import InputError, suggestion
from assumptio_solvers.arrays import Integers

Rows = list[list[Any]]


@dataclass(frozen=True, eq=False)
class _Grid:
    rows: Rows
    lines: Integers

    def row(self, at: int) -> Sequence[Any]:
        return self.rows[at]


def _fill_merged(rows: Rows, ranges: Sequence[Any], header: int) -> None:
    """Give each cell of a merged range its value, but for a title or a note across the table."""
    for (top, left), (bottom, right) in ranges:
        if top >= len(rows) or left >= len(rows[top]) or top < header:
            continue
        across = top == header or len(filled(rows[top])) == 1
        stop = left + 1 if across else min(right + 1, len(rows[top]))
        if top > header and not (across and right > left):
            for row in rows[top : bottom + 1]:
                row[left:stop] = [rows[top][left]] * (stop - left)


def _stored_as_text(cells: list[Any]) -> bool:
    return all(isinstance(cell, str) for cell in cells) and not all(map(is_blank, cells))


def _sheet(book: Any, name: str, merges: bool) -> Any:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=merges)
    except TypeError:  # earlier versions of calamine load them unasked
        return book.get_sheet_by_name(name)


def read_workbook(content: bytes, source: str, request: Request) -> Contents:
    """Read an Excel or OpenDocument workbook."""
    from python_calamine import CalamineWorkbook

    check_zip(content, source)
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    if request.sheet not in (None, source, *book.sheet_names):
        raise InputError(
            f"{source} has no sheet {request.sheet!r}. {suggestion(request.sheet, book.sheet_names)}"
        )
    names = [request.sheet] if request.sheet in book.sheet_names else book.sheet_names
    merges = not source.lower().endswith(".ods")  # calamine cannot see them there
    sheets = {str(name): _sheet(book, str(name), merges) for name in names}
    tops = {
        name: sheet.to_python(skip_empty_area=False, nrows=HEADER_ROWS)
        for name, sheet in sheets.items()
        if sheet.height
    }
    if not tops:
        raise InputError(f"{source} holds no cells; save the data again.")
    starts = {name: find_header(top, request.names)[1] for name, top in tops.items()}
    chosen = only_one(
        {name: tops[name][at] for name, at in starts.items()}, "sheets", source, request
    )

    start = starts[chosen]
    rows: Rows = sheets[chosen].to_python(skip_empty_area=False)
    if merges:
        _fill_merged(rows, sheets[chosen].merged_cell_ranges or (), start)
    grid = _Grid(rows[start:], np.arange(start, len(rows)) + 1)
    sheet = Sheet(grid, rows[start], source)
    positions = locate(sheet.header, source, request)
    # A row that begins with a number is neither empty nor a remark.
    suspects = [at for at, row in enumerate(grid.rows) if not isinstance(row[0], float | int)]
    kept, notes = sheet.data_rows(suspects)

    index = pd.Index(grid.lines[kept], name="line")
    true_numbers = any(isinstance(cell, float) for row in sheet.sample.values() for cell in row)
    columns = {}
    for name, at in positions.items():
        cells = [grid.rows[row][at] for row in kept]
        columns[name] = Cells(
            pd.Series(cells, index, dtype=object),
            declared=name in request.labels,
            as_text=true_numbers and _stored_as_text(cells),
        )
    contents, _ = typed_columns(columns, source, request)
    sheet.refuse_arithmetic(contents.frame, int(kept[-1]))
    how = f"{source} was read from its sheet {chosen!r}."
    return contents.after(how, *title_note(rows[:start], source), *notes)
