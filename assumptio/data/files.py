"""Read a data file into a frame. The columns that a study names say where its header is."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from assumptio.data.cells import typed_columns
from assumptio.data.sheets import HEADER_ROWS, Row, body, find_header, locate
from assumptio.errors import InputError, listing, suggestion

MAX_BYTES = 4 * 2**30
_SEPARATORS = (",", ";", "\t", "|", " ")
_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", "")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_TYPED = (".dta", ".sav", ".zsav", ".parquet", ".pq")
_USUAL = ".csv, .tsv, .xlsx, .dta, .sav or .parquet"


def _swallowed_rows(cells: Sequence[str], separator: str) -> bool:
    """Whether a value of several lines holds what look like whole rows, as after a stray quote."""
    least = max(len(cells) - 1, 1)
    return any(line.count(separator) >= least for cell in cells for line in cell.splitlines()[1:])


def _labelled(path: Path) -> pd.DataFrame:
    """Read a Stata or SPSS file. Values keep their codes, since labels would sort in another order.

    Declared missing codes become missing. A column whose every code has a label is a factor.
    """
    import pyreadstat

    read = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    frame, about = read(str(path))
    for name, labels in about.variable_value_labels.items():
        if len(codes := set(frame[name].dropna())) > 2 and codes <= set(labels):
            frame[name] = frame[name].astype("category")
    return frame


@dataclass(frozen=True)
class File:
    """A path, and the answers to what a file can leave ambiguous."""

    path: Path
    decimal: str | None = None
    sheet: str | None = None

    def read(self, names: Sequence[str], *, everything: bool = False) -> pd.DataFrame:
        """Return the columns ``names``, or all of them. ``attrs["notes"]`` says how they were read."""
        path, suffix = self.path, self.path.suffix.lower()
        if not path.is_file():
            near = [each.name for each in path.parent.glob("*.*")] if path.parent.is_dir() else []
            raise InputError(
                f"There is no file at {str(path)!r}. {suggestion(path.name, near) if near else ''}"
            )
        if not 0 < path.stat().st_size <= MAX_BYTES:
            raise InputError(
                f"{path.name} is empty, or over {MAX_BYTES // 2**30} GB; pass a frame instead."
            )
        if suffix in _TEXT:
            return self._text(names, everything)
        if suffix not in (*_WORKBOOKS, *_TYPED):
            raise InputError(f"Cannot read {path.name}; save it as {_USUAL}.")
        try:
            loaded = self._load(suffix)
        except ImportError as error:
            raise InputError(
                f"Reading {suffix} files needs the 'files' extra of assumptio ({error})."
            ) from None
        except Exception as error:  # each reader has errors of its own
            raise InputError(f"{path.name} cannot be read as a {suffix} file: {error}") from error
        if suffix in _WORKBOOKS:
            return self._workbook(loaded, names, everything)
        columns = locate(list(loaded.columns), names, path.name, everything)
        frame = loaded.iloc[:, list(columns.values())].set_axis(list(columns), axis=1)
        frame = frame[loaded.notna().any(axis=1)]
        factors = list(frame.select_dtypes("category"))
        frame.attrs = {
            "notes": (f"{listing(factors)} in {path.name}: read as factors.",) * bool(factors)
        }
        return frame

    def _load(self, suffix: str) -> Any:
        if suffix in _WORKBOOKS:
            options = {"header": None, "dtype": object, "keep_default_na": False}
            return pd.read_excel(self.path, sheet_name=None, engine="calamine", **options)
        if suffix in (".parquet", ".pq"):
            return pd.read_parquet(self.path)
        return _labelled(self.path)

    def _frame(
        self, rows: Iterator[Row], names: Sequence[str], everything: bool, doubtful: bool
    ) -> pd.DataFrame:
        """Read the rows from the header on. ``doubtful`` says that 1.234 may mean a thousand."""
        _, header = next(rows)
        columns = locate(header, names, self.path.name, everything)
        cells, notes = body(rows, header, columns, self.path.name)
        frame, more = typed_columns(cells, self.path.name, self.decimal, doubtful)
        frame.attrs["notes"] = (*notes, *more)
        return frame

    def _text(self, names: Sequence[str], everything: bool) -> pd.DataFrame:
        from charset_normalizer import from_bytes

        decoded = from_bytes(
            self.path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
        ).best()
        if decoded is None:
            raise InputError(
                f"{self.path.name} is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV."
            )
        text = io.StringIO(str(decoded).rstrip("\x1a"), newline="")

        def rows(separator: str, checked: bool = False) -> Iterator[Row]:
            text.seek(0)
            reader, line = csv.reader(text, delimiter=separator, skipinitialspace=True), 1
            try:
                for cells in reader:
                    if checked and reader.line_num > line and _swallowed_rows(cells, separator):
                        raise csv.Error("a quoted value runs over the rows below it")
                    yield line, cells
                    line = reader.line_num + 1
            except csv.Error as error:
                if checked:
                    raise InputError(
                        f"{self.path.name}, line {line}: {error}. Look for a stray quote."
                    ) from None

        tops = {
            mark: [cells for _, cells in islice(rows(mark), HEADER_ROWS)] for mark in _SEPARATORS
        }
        found = {mark: find_header(top, names) for mark, top in tops.items()}
        separator = max(_SEPARATORS[:-1], key=lambda mark: found[mark][0])
        separator = " " if found[" "][0][0] > found[separator][0][0] == 0 else separator
        frame = self._frame(
            islice(rows(separator, checked=True), found[separator][1], None),
            names,
            everything,
            separator == ";",
        )
        encoding = decoded.encoding.replace("_", "-")
        how = f"separator {separator!r}, decimal mark {frame.attrs['decimal']!r} and encoding {encoding}"
        frame.attrs["notes"] = (f"{self.path.name} was read with {how}.", *frame.attrs["notes"])
        return frame

    def _workbook(
        self, sheets: dict[str, pd.DataFrame], names: Sequence[str], everything: bool
    ) -> pd.DataFrame:
        if self.sheet is not None and self.sheet not in sheets:
            raise InputError(
                f"{self.path.name} has no sheet {self.sheet!r}. {suggestion(self.sheet, sheets)}"
            )
        grids = {
            name: sheet.fillna("").to_numpy().tolist()
            for name, sheet in sheets.items()
            if self.sheet in (None, name) and len(sheet)
        }
        if not grids:
            raise InputError(f"{self.path.name} holds no cells.")
        found = {name: find_header(grid[:HEADER_ROWS], names) for name, grid in grids.items()}
        whole = [name for name in grids if found[name][0][0] == len(names) > 0]
        if len(whole) > 1:
            raise InputError(
                f"The sheets {listing(whole)} of {self.path.name} all have these columns; "
                "pick one with Data(path, sheet=...)."
            )
        chosen = max(grids, key=lambda name: found[name][0])
        frame = self._frame(
            islice(enumerate(grids[chosen], 1), found[chosen][1], None), names, everything, False
        )
        frame.attrs["notes"] = (
            f"{self.path.name} was read from its sheet {chosen!r}.",
            *frame.attrs["notes"],
        )
        return frame
