"""Read CSV and other delimited text.

pandas converts each column that is plainly numbers. Any other is read as text, and its distinct
cells are then typed by the same rules as a workbook's.
"""

import codecs
import warnings
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from assumptio.data import spelling
from assumptio.data.cells import Cells, typed_columns
from assumptio.data.contents import Contents, Request
from assumptio.data.dialects import find_table, has_row_names, refuse_stray_quotes
from assumptio.data.headers import filled, locate, title_note
from assumptio.data.records import QUOTE, Records, among, has_lone_return
from assumptio.data.sheets import SUMMARY_STARTS, Sheet
from assumptio.decoding import decode
from assumptio_solvers.arrays import Integers, Mask

_BEGINS_NUMBER = among(b"-0123456789")
_BLANKS = sorted({*spelling.BLANK, *spelling.BLANK_NUMBER, "N/A", "None"})
# Past so many rows, numbers go through pandas' fast converter, which can miss in the 16th digit.
_EXACT_ROWS = 100_000
_ALWAYS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_EXACTLY = {} if _ALWAYS_EXACT else {"float_precision": "round_trip"}


def _utf8_lines(content: bytes, source: str, encoding: str | None) -> tuple[bytes, str]:
    """Return the text in UTF-8 with a newline after each line, and the encoding that it had."""
    text, detected = decode(content, source, encoding)
    content = content.removeprefix(codecs.BOM_UTF8) if detected == "utf-8" else text.encode()
    content = content.replace(b"\0", b" ").rstrip(b"\x1a")
    if not content.endswith(b"\n"):
        content += b"\n"
    if has_lone_return(content):
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content, detected


def _suspects(records: Records, width: int) -> list[int]:
    """Return every row that may be empty, a remark, a header, a summary, or too wide."""
    rows = np.flatnonzero(~_BEGINS_NUMBER[records.bytes.take(records.edges[:-1])])
    empty = records.maybe_blank(rows, range(width))
    worded = records.beginning_with(rows, (b"#", b"\xef\xbb\xbf", *SUMMARY_STARTS))
    headers = records.beginning_with(rows, [filled(records.row(0))[0].encode()])
    for column, name in enumerate(records.raw(0)):  # a value may begin as its column's name does
        starts, ends = records.spans(headers, column)
        headers = headers[np.abs(ends - starts - len(name.encode())) <= 3]
    wide = np.flatnonzero(records.widths > width)
    ends = records.edges[wide + 1] - 1
    ends -= records.bytes[ends - 1] == ord("\r")
    wide = wide[ends - records.spans(wide, width - 1)[1] > records.widths[wide] - width]
    return np.concatenate([empty, worded, headers, wide]).tolist()


class _Body:
    """The data rows of a file, from which columns are read."""

    def __init__(self, records: Records, sheet: Sheet, rows: Integers) -> None:
        self.records = records
        self.sheet = sheet
        self.rows = rows
        self.index = pd.Index(records.lines[rows], name="line")
        width = max(int(records.widths.max()), len(sheet.header))
        self.header = f"{records.separator.join(map(str, range(width)))}\n".encode()
        in_rows, in_columns = records.zero_led()
        self.zero_led = set(np.unique(in_columns[np.isin(in_rows, rows)]).tolist())
        kept = set(rows[: len(sheet.sample) + 1].tolist())
        self.sample = [at for at in sheet.sample if at in kept]
        fields = (field for at in self.sample for field in records.raw(at))
        self.bare_numbers = any(map(spelling.is_number, fields))

    def read(
        self, numbers: Collection[int], texts: Collection[int], mark: str
    ) -> dict[int, pd.Series]:
        """Return some columns as pandas takes them to be, and others as text."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # such a column is read again
            frame = pd.read_csv(  # type: ignore[call-overload]  # its reader need only have read()
                self.records.stream(self.header, self.rows),
                sep=self.records.separator,
                usecols=[*numbers, *texts],
                dtype={str(at): object for at in texts},
                na_values={str(at): _BLANKS for at in numbers},
                keep_default_na=False,
                decimal=mark,
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                **(_EXACTLY if len(self.rows) <= _EXACT_ROWS else {}),
            )
        frame.index = self.index
        return {int(at): column for at, column in frame.items()}

    def sampled(self, column: int) -> Cells:
        rows = (self.sheet.sample[at] for at in self.sample)
        return Cells(pd.Series([row[column] for row in rows if column < len(row)], dtype=object))

    def quoted(self, column: int) -> Mask:
        starts, ends = self.records.spans(self.rows, column)
        starts = self.records.skipping(starts, b" ")
        return (self.records.bytes[starts] == QUOTE) & (starts < ends)

    def may_be_quoted(self, column: int) -> bool:
        """Whether the first rows leave it open that this column is quoted among bare numbers."""
        fields = (self.records.raw(at)[column : column + 1] for at in self.sample)
        return self.bare_numbers and not any(spelling.is_number(f[0]) for f in fields if f)

    def is_plain(self, column: int, values: pd.Series) -> bool:
        """Whether the numbers that pandas made of a column are what it means."""
        if values.dtype.kind not in "iuf" or column in self.zero_led:
            return False
        numbers = values.to_numpy()
        largest = max(abs(float(np.fmax.reduce(numbers))), abs(float(np.fmin.reduce(numbers))))
        # The fast converter drops what lies past 17 decimal places.
        if not 1e-6 < largest < 10.0**spelling.MAX_DIGITS:
            return False
        return not (self.may_be_quoted(column) and self.quoted(column).any())

    def cells(self, column: int, values: pd.Series, declared: bool) -> Cells:
        """Type a column of text. It is marked as text if its quotes were not needed."""
        as_text = False
        if self.may_be_quoted(column) and (quoted := self.quoted(column)).any():
            as_text = all(map(spelling.is_blank, values[~quoted].dropna().unique()))
            separator = self.records.separator
            as_text = as_text and any(
                separator not in cell for cell in values.to_numpy()[quoted] if cell
            )
            if (
                as_text and not quoted.all()
            ):  # R writes a missing value bare, so a quoted NA is a level
                values = values.where(quoted)
        return Cells(values, declared=declared, as_text=as_text, na_is_level=as_text)


def _columns(
    body: _Body, positions: Mapping[str, int], request: Request, doubtful: bool
) -> tuple[dict[str, Cells | pd.Series], set[str]]:
    """Return each column as numbers or as cells, and the decimal marks that the first rows prove."""
    samples = {at: body.sampled(at) for at in positions.values()}
    declared = {at for name, at in positions.items() if name in request.labels}
    proved = {mark for at in samples.keys() - declared for mark in samples[at].proofs}
    mark = request.decimal or ("," if proved == {","} else ".")
    settled = request.decimal or len(proved) == 1 or not (proved or doubtful)

    tried = {at for at, sample in samples.items() if sample.readings is not None}
    read = body.read(tried, samples.keys() - tried, mark)
    plain = set()
    for at in tried:
        # Whole numbers need no decimal mark, and as labels they pass through no float.
        exact = read[at].dtype.kind == "i"
        if (exact or (settled and at not in declared)) and body.is_plain(at, read[at]):
            plain.add(at)
    if tried - plain:
        read |= body.read((), tried - plain, mark)

    columns: dict[str, Cells | pd.Series] = {}
    for name, at in positions.items():
        if at not in plain:
            columns[name] = body.cells(at, read[at], at in declared)
        else:
            columns[name] = read[at].astype("category") if at in declared else read[at]
    return columns, {mark for at in plain for mark in samples[at].proofs}


def read_text(content: bytes, source: str, request: Request) -> Contents:
    """Read delimited text. The columns that the study names say where its header is."""
    text, encoding = _utf8_lines(content, source, request.encoding)
    records, titles = find_table(text, request.names)
    header = records.row(0)
    notes = title_note(titles, source)
    if has_row_names(records):
        header = ["", *header]
        notes.append(f"The first field of each row of {source} was taken as the row's name.")
    positions = locate(header, source, request)
    sheet = Sheet(records, header, source)
    refuse_stray_quotes(records, sheet)
    rows, dropped = sheet.data_rows(_suspects(records, len(header)))

    # Where semicolons separate fields, 1.234 may well mean a thousand.
    doubtful = records.separator == ";"
    columns, proved = _columns(_Body(records, sheet, rows), positions, request, doubtful)
    contents, mark = typed_columns(columns, source, request, doubtful=doubtful, proved=proved)
    sheet.refuse_arithmetic(contents.frame, int(rows[-1]))
    how = f"separator {records.separator!r}, decimal mark {mark!r} and encoding {encoding}"
    return contents.after(f"{source} was read with {how}.", *notes, *dropped)
