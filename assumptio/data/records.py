"""Find where each field of delimited text begins and ends, for all rows at once.

pandas converts the fields, but it does not say which were quoted, had a leading zero, or lay on
which line. Those facts decide types and name errors, so they are read off the bytes here.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from assumptio_solvers.arrays import Integers, Mask

Bytes = NDArray[np.uint8]
QUOTE, NEWLINE, SPACE = b'"\n '
_BLOCK = 2**17  # bytes scanned at a time, so that they stay in the processor's cache
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"(.*)', re.DOTALL)


def among(characters: bytes) -> Mask:
    """Return a table that says, of each byte, whether it is one of these."""
    return np.isin(np.arange(256), list(characters))


_MAY_END_BLANK = among(b" \t\xa0\xbf\x8b")  # spaces, and the last bytes of invisible characters


def _blocks(values: Bytes, start: int, overlap: int = 0) -> Iterator[tuple[int, Bytes]]:
    for offset in range(start, len(values), _BLOCK):
        yield offset, values[offset : offset + _BLOCK + overlap]


def has_lone_return(text: bytes) -> bool:
    """Whether some line ends in a carriage return alone, as on an old Mac."""
    blocks = _blocks(np.frombuffer(text, np.uint8), 0, overlap=1) if b"\r" in text else ()
    return any(((b[:-1] == ord("\r")) & (b[1:] != NEWLINE)).any() for _, b in blocks)


class Records:
    """The rows of UTF-8 text whose lines all end in a newline, from the byte ``start`` on.

    ``edges`` holds where each row begins, and where the last one ends. ``unclosed`` is the place of
    a quote that opens a field and is never closed, if there is one.
    """

    def __init__(self, text: bytes, separator: str, start: int = 0) -> None:
        self.text = text
        self.separator = separator
        self.start = start
        self.bytes = np.frombuffer(text, np.uint8)
        self.unclosed: int | None = None
        if not self._scan(None):
            self._scan(self._delimiting_quotes())
        self.widths = np.diff(self._first)
        self.edges = self._bounds[self._first] + 1

    def _scan(self, delimiting: Integers | None) -> bool:
        """Find the separators and newlines that lie outside quotes.

        With no list of the ``delimiting`` quotes, all are taken to be; return whether that held.
        """
        position = np.int32 if len(self.text) < 2**31 - 8 else np.int64  # memory costs time
        opens_field = among(f'{self.separator}\n"'.encode())
        bounds = [np.array([self.start - 1], position)]
        firsts = [np.zeros(1, position)]
        enclosed = [np.zeros(0, np.int64)]
        fields = 0
        inside = False
        for offset, block in _blocks(self.bytes, self.start):
            marked = (block == ord(self.separator)) | (block == NEWLINE) | (block == QUOTE)
            marks = np.flatnonzero(marked)
            kinds = block.take(marks)
            marks += offset
            quotes = kinds == QUOTE
            if inside or quotes.any():
                toggles = quotes
                if delimiting is not None:
                    low, high = np.searchsorted(delimiting, [offset, offset + len(block)])
                    toggles = np.isin(marks, delimiting[low:high])
                elif not opens_field[self.bytes[marks[quotes][int(inside) :: 2] - 1]].all():
                    return False
                within = np.logical_xor.accumulate(toggles) ^ inside
                inside = bool(within[-1]) if len(within) else inside
                enclosed.append(marks[within & (kinds == NEWLINE)])
                outside = ~(within | quotes)
                marks = marks[outside]
                kinds = kinds[outside]
            if self.separator == " ":  # spaces that align columns begin a field; they end none
                ending = (kinds == NEWLINE) | ~among(b" \n")[self.bytes[marks - 1]]
                marks = marks[ending]
                kinds = kinds[ending]
            bounds.append(marks.astype(position))
            firsts.append((np.flatnonzero(kinds == NEWLINE) + fields + 1).astype(position))
            fields += len(marks)
        # Field k lies between _bounds[k] and _bounds[k + 1], and row i has those from _first[i] on.
        self._bounds: Integers = np.concatenate(bounds)
        self._first: Integers = np.concatenate(firsts)
        self._enclosed_newlines = np.concatenate(enclosed)
        return not inside

    def _delimiting_quotes(self) -> Integers:
        """Tell the quotes that open or close a field from those within one, as in 5'10"."""
        field = rf'(?<![^{re.escape(self.separator)}\n]) *+(")(?:[^"]++|"")*+("?)'
        places = []
        for quoted in re.compile(field.encode()).finditer(self.text, self.start):
            if not quoted[2]:
                self.unclosed = quoted.start(1)
                break
            places += [quoted.start(1), quoted.start(2)]
        return np.array(places, dtype=np.int64)

    def __len__(self) -> int:
        return len(self.widths)

    def line_at(self, place: int) -> int:
        return self.text.count(b"\n", 0, place) + 1

    @cached_property
    def lines(self) -> Integers:
        """The line on which each row begins."""
        first = self.line_at(self.start)
        lines = np.arange(first, first + len(self))
        if len(self._enclosed_newlines):
            lines += np.searchsorted(self._enclosed_newlines, self.edges[:-1])
        return lines

    @property
    def multiline(self) -> Integers:
        """The rows that take more than one line."""
        return np.unique(np.searchsorted(self.edges, self._enclosed_newlines, side="right") - 1)

    def zero_led(self) -> tuple[Integers, Integers]:
        """Return the row and the column of each field that begins with a zero and another digit."""
        found = [np.zeros(0, np.int64)]
        for offset, block in _blocks(self.bytes, self.start, overlap=2):
            before = block[:-2]
            led = (before <= QUOTE) | (before == ord(self.separator))  # or a space, or a newline
            led &= block[1:-1] == ord("0")
            led &= block[2:] - ord("0") < 10
            found.append(np.flatnonzero(led) + offset + 1)
        places = np.concatenate(found).astype(self._bounds.dtype)
        fields = (np.searchsorted(self._bounds, places) - 1).astype(self._first.dtype)
        rows = np.searchsorted(self._first, fields, side="right") - 1
        return rows, fields - self._first[rows]

    def raw(self, at: int) -> list[str]:
        """Return one row's fields as they are written, quotes and all."""
        bounds = self._bounds[self._first[at] : self._first[at + 1] + 1].tolist()
        fields = [self.text[a + 1 : b].decode().lstrip(" ") for a, b in pairwise(bounds)]
        fields[-1] = fields[-1].removesuffix("\r")
        return [] if fields == [""] else fields

    def row(self, at: int) -> list[str]:
        """Return one row's cells. An empty line has none."""
        cells = self.raw(at)
        for j, cell in enumerate(cells):
            if quoted := _QUOTED.match(cell):
                cells[j] = quoted[1].replace('""', '"') + quoted[2]
        return cells

    def spans(self, rows: Integers, column: int) -> tuple[Integers, Integers]:
        """Return where a column's field begins and ends in each row; it is empty in a short one."""
        fields = self._first[rows] + column
        if column < self._narrowest:
            return self._bounds[fields] + 1, self._bounds[1:][fields]
        last = self._first[rows + 1] - 1
        ends = self._bounds[1:][np.minimum(fields, last)]
        return np.where(fields > last, ends, self._bounds[np.minimum(fields, last)] + 1), ends

    @cached_property
    def _narrowest(self) -> int:
        return int(self.widths.min())

    def skipping(self, places: Integers, characters: bytes) -> Integers:
        """Move each place past any of these characters."""
        table = among(characters)
        moving = np.flatnonzero(table[self.bytes[places]])
        places = places.copy() if len(moving) else places
        while len(moving):
            places[moving] += 1
            moving = moving[table[self.bytes[places[moving]]]]
        return places

    def maybe_blank(self, rows: Integers, columns: Iterable[int]) -> Integers:
        """Return the ``rows`` in which all these columns may be blank."""
        for column in columns:
            starts, ends = self.spans(rows, column)
            ends -= (self.bytes[ends - 1] == ord("\r")) & (starts < ends)
            last = self.bytes[ends - 1]
            empty = (starts == ends) | ((ends - starts <= 3) & (last == QUOTE))
            rows = rows[empty | _MAY_END_BLANK[last]]
        return rows

    def beginning_with(self, rows: Integers, starts: Iterable[bytes]) -> Integers:
        """Return the ``rows`` whose first cell that is not empty begins so, in any letter case."""
        places = self.skipping(self.edges[rows], f' "{self.separator}'.encode())
        first = self.bytes[places] | SPACE  # this bit makes a letter small
        found = []
        for start in starts:
            hits = np.flatnonzero(first == start[0] | SPACE)
            for offset, byte in enumerate(start[1:], 1):
                following = self.bytes.take(places[hits] + offset, mode="clip")
                hits = hits[following | SPACE == byte | SPACE]
            found.append(rows[hits])
        return np.concatenate(found)

    def stream(self, header: bytes, rows: Integers) -> "Pieces":
        """Return a file that holds these rows under a header, without copying them."""
        whole = rows[-1] - rows[0] + 1 == len(rows)
        breaks = rows[:0] if whole else np.flatnonzero(np.diff(rows) > 1)
        starts = self.edges[rows[np.r_[0, breaks + 1]]].tolist()
        ends = self.edges[rows[np.r_[breaks, -1]] + 1].tolist()
        view = memoryview(self.text)
        pieces = [view[a:b] for a, b in zip(starts, ends, strict=True)]
        return Pieces([memoryview(header), *pieces])


class Pieces:
    """Pieces of memory, read one after another.

    It is no ``io`` class, because pandas would decode such a file only to encode it again.
    """

    def __init__(self, pieces: list[memoryview]) -> None:
        self.remaining = pieces[::-1]

    def read(self, size: int) -> bytes:
        if not self.remaining:
            return b""
        piece = self.remaining.pop()
        if size < len(piece):
            self.remaining.append(piece[size:])
        return piece[:size].tobytes()

    def __iter__(self) -> Iterator[bytes]:
        return iter(lambda: self.read(_BLOCK), b"")
