"""Find where each field of delimited text begins and ends, for all rows at once.

pandas converts the fields, but it does not say which were quoted, had a leading zero, or lay on
which line. Those facts decide types and name errors, so they are read off the bytes here.
"""

import re
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

import numpy as np

from assumptio_solvers.arrays import Integers, Mask

QUOTE, NEWLINE, SPACE = b'"\n '
_BLOCK = 2**19  # bytes scanned at a time, so that they stay in the processor's cache
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"(.*)', re.DOTALL)


def among(characters: bytes) -> Mask:
    """Return a table that says, of each byte, whether it is one of these."""
    return np.isin(np.arange(256), list(characters))


_MAY_END_BLANK = among(b" \t\xa0\xbf\x8b")  # spaces, and the last bytes of invisible characters


class Records:
    """The rows of UTF-8 text whose lines all end in a newline, from the byte ``start`` on.

    ``unclosed`` is the place of a quote that opens a field and is never closed, if there is one.
    """

    def __init__(self, text: bytes, separator: str, start: int = 0) -> None:
        self.text = text
        self.separator = separator
        self.start = start
        self.bytes = np.frombuffer(text, np.uint8)
        self.unclosed: int | None = None

        marks, kinds = self._marks()
        self._newlines = marks[kinds == NEWLINE]
        if (quotes := kinds == QUOTE).any():
            delimiting = quotes.copy()
            delimiting[quotes] = self._delimiting(marks[quotes])
            outside = ~(np.logical_xor.accumulate(delimiting) | quotes)
            marks, kinds = marks[outside], kinds[outside]
        if separator == " ":  # spaces that align columns begin a field; they end none
            ending = (kinds == NEWLINE) | ~among(b" \n")[self.bytes[marks - 1]]
            marks, kinds = marks[ending], kinds[ending]

        # Field k lies between _bounds[k] and _bounds[k + 1], and row i has fields from _first[i] on.
        self._bounds = np.concatenate([[start - 1], marks])
        self._first = np.concatenate([[0], np.flatnonzero(kinds == NEWLINE) + 1])
        self.widths = np.diff(self._first)
        self.edges = self._bounds[self._first] + 1  # where each row begins, and the last one ends

    def _marks(self) -> tuple[Integers, np.ndarray]:
        """Return the place and the byte of each separator, newline and quote."""
        places = []
        kinds = []
        for start in range(self.start, len(self.bytes), _BLOCK):
            block = self.bytes[start : start + _BLOCK]
            marked = (block == ord(self.separator)) | (block == NEWLINE) | (block == QUOTE)
            found = np.flatnonzero(marked)
            places.append(found + start)
            kinds.append(block[found])
        return np.concatenate(places), np.concatenate(kinds)

    def _delimiting(self, quotes: Integers) -> Mask:
        """Tell the quotes that open or close a field from those within one, as in 5'10"."""
        before = self.bytes[quotes[::2] - 1]
        if len(quotes) % 2 == 0 and among(f'{self.separator}\n"'.encode())[before].all():
            return np.ones(len(quotes), dtype=bool)
        field = rf'(?<![^{re.escape(self.separator)}\n]) *+(")(?:[^"]++|"")*+("?)'
        places = []
        for found in re.compile(field.encode()).finditer(self.text, self.start):
            if not found[2]:
                self.unclosed = found.start(1)
                break
            places += [found.start(1), found.start(2)]
        return np.isin(quotes, places)

    def __len__(self) -> int:
        return len(self.widths)

    def line_at(self, place: int) -> int:
        return self.text.count(b"\n", 0, place) + 1

    @cached_property
    def lines(self) -> Integers:
        """The line on which each row begins."""
        if len(self._newlines) == len(self):
            return np.arange(len(self)) + self.line_at(self.start)
        return np.searchsorted(self._newlines, self.edges[:-1]) + self.line_at(self.start)

    @property
    def last_line(self) -> int:
        return self.line_at(self.start) + len(self._newlines) - 1

    def raw(self, at: int) -> list[str]:
        """Return one row's fields as they are written, quotes and all."""
        bounds = self._bounds[self._first[at] : self._first[at + 1] + 1].tolist()
        fields = [self.text[a + 1 : b].decode().lstrip(" ") for a, b in pairwise(bounds)]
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

    def joined(self, rows: Integers) -> list[memoryview]:
        """Return the text of these rows, in as few pieces as there can be."""
        breaks = np.flatnonzero(np.diff(rows) > 1)
        starts = self.edges[rows[np.r_[0, breaks + 1]]]
        ends = self.edges[rows[np.r_[breaks, -1]] + 1]
        view = memoryview(self.text)
        return [view[a:b] for a, b in zip(starts.tolist(), ends.tolist(), strict=True)]
