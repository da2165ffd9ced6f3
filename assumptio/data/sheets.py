"""Tell the rows under a header that are data from those that are not.

A row is dropped only if it cannot be a unit: it is empty, it repeats the header, or it is a remark
that its column could not hold. Each drop is counted. A row of totals is refused.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from assumptio.data.headers import filled, folded, survey_heading
from assumptio.data.spelling import is_blank, is_number
from assumptio.errors import InputError, listing
from assumptio_solvers.arrays import Integers

SAMPLE_ROWS = 200  # enough to show what kind of cell a column holds
_TOTAL = re.compile(r"(grand |sub-? ?)?(totals?|totaal|totale|sum|summe|gesamt):?")
_AVERAGE = re.compile(r"(mean|average|median):?")
# The first bytes of every word above, by which a long file is searched for them.
SUMMARY_STARTS = (b"gran", b"sub", b"tota", b"sum", b"gesa", b"mean", b"aver", b"medi")


class CellGrid(Protocol):
    """Rows of cells from the header down, and the line on which each begins."""

    @property
    def lines(self) -> Integers: ...

    def row(self, at: int) -> Sequence[Any]: ...


class Sheet:
    """A grid whose first row is the ``header``."""

    def __init__(self, grid: CellGrid, header: Sequence[Any], source: str) -> None:
        self.grid = grid
        self.header = header
        self.source = source
        self.size = len(grid.lines)
        self.heading = [folded(cell) for cell in filled(header)]
        self.first = 1 + survey_heading([grid.row(at) for at in range(min(3, self.size))])

    @cached_property
    def sample(self) -> dict[int, Sequence[Any]]:
        """The first rows that look like data, by position."""
        stop = min(self.first + SAMPLE_ROWS, self.size)
        rows = {at: self.grid.row(at) for at in range(self.first, stop)}
        least = min(2, len(self.heading))
        return {
            at: cells
            for at, cells in rows.items()
            if len(filled(cells)) >= least and not self._repeats_header(cells)
        }

    def _others(self, column: int, at: int) -> list[Any]:
        """Return the recorded cells of one column of the sample, but for row ``at``."""
        cells = (row[column] for k, row in self.sample.items() if k != at and column < len(row))
        return [cell for cell in cells if not is_blank(cell)]

    def holds_numbers(self, column: int) -> bool:
        if column not in self._numeric:
            cells = self._others(column, -1)
            words = sum(not is_number(cell) for cell in cells)
            self._numeric[column] = len(cells) > 1 + words and words <= max(1, len(cells) // 5)
        return self._numeric[column]

    @cached_property
    def _numeric(self) -> dict[int, bool]:
        return {}

    def _repeats_header(self, cells: Sequence[Any]) -> bool:
        texts = filled(cells)
        return len(texts) == len(self.heading) and all(
            folded(text) == name for text, name in zip(texts, self.heading, strict=True)
        )

    def _is_remark(self, at: int, cells: Sequence[Any], set_off: bool) -> bool:
        """Whether a row is prose. ``set_off`` says that an empty row parts it from the table."""
        column = next(j for j, cell in enumerate(cells) if filled([cell]))
        texts = filled(cells)
        if not isinstance(cells[column], str) or is_number(texts[0]) or is_blank(texts[0]):
            return False
        sentence = texts[0].count(" ") > 1 or ": " in texts[0] or texts[0].startswith("# ")
        short = len(cells) < len(self.header)
        foreign = self.holds_numbers(column) or (
            sentence and not any(" " in str(cell) for cell in self._others(column, at))
        )
        if len(texts) == 1 < len(self.heading):
            rule = not any(map(str.isalnum, texts[0]))  # such as ------
            return foreign or set_off or (short and (sentence or rule))
        # A sentence may hold the separator, but it does not come out as wide as the table.
        worded = set_off or not any(map(is_number, texts))
        return len(cells) != len(self.header) and sentence and foreign and worded

    def _end_of_table(self) -> int:
        """Return the position after the last row that is not empty or a footnote."""
        end = self.size
        while end > self.first:
            cells = self.grid.row(end - 1)
            if filled(cells) and not self._is_remark(end - 1, cells, set_off=True):
                break
            end -= 1
        # Until an empty row sets them off, footnotes must show that they are not units.
        kept = end
        for at in range(end, self.size):
            if not filled(cells := self.grid.row(at)):
                break
            if not self._is_remark(at, cells, set_off=False):
                kept = at + 1
        return kept

    def _refuse_summary(self, at: int, cells: Sequence[Any], near_end: bool) -> None:
        for column, cell in enumerate(cells):
            word = folded(cell)
            total = _TOTAL.fullmatch(word)
            if not (total or _AVERAGE.fullmatch(word)):
                continue
            heads_row = total is not None and not filled(cells[:column])
            if heads_row and not total[1]:  # type: ignore[index]
                heads_row = near_end and word not in map(folded, self._others(column, at))
            if heads_row or self.holds_numbers(column):
                raise summary_error(self.source, int(self.grid.lines[at]), f" ({word!r})")

    def data_rows(self, suspects: Iterable[int]) -> tuple[Integers, list[str]]:
        """Return the positions of the data rows, and notes on the rest.

        Above the footnotes, only the ``suspects`` are looked at.
        """
        end = self._end_of_table()
        last = range(max(end - 3, self.first), self.size)
        dropped: dict[str, list[int]] = {"survey heading": list(range(1, self.first))}
        for at in sorted({*(at for at in suspects if at >= self.first), *last}):
            cells = self.grid.row(at)
            if reason := self._reason_to_drop(at, cells, end):
                dropped.setdefault(reason, []).append(at)
            elif filled(cells[len(self.header) :]):
                raise InputError(
                    f"{self.source}, line {self.grid.lines[at]}, has {len(cells)} fields and the "
                    f"header has {len(self.header)}. Put quotes around any value that holds the "
                    "separator, and give every column a name."
                )
            elif at in last or str(next(iter(filled(cells)), ""))[:1].isalpha():
                self._refuse_summary(at, cells, at in last)

        kept = np.ones(self.size, dtype=bool)
        kept[0] = False
        notes = []
        for reason, rows in dropped.items():
            kept[rows] = False
            if rows:
                lines = listing(self.grid.lines[rows].tolist(), 5)
                count = f"{len(rows):,} {reason}{'s' * (len(rows) > 1)}"
                notes.append(f"Passed over {count} in {self.source}, on line {lines}.")
        if not kept.any():
            raise InputError(f"{self.source} has no rows under its header; save the data again.")
        return np.flatnonzero(kept), notes

    def _reason_to_drop(self, at: int, cells: Sequence[Any], end: int) -> str | None:
        texts = filled(cells)
        if not texts:  # in a table of one column, that is how a missing value looks
            return None if len(self.header) == 1 and (at < end or cells == [""]) else "empty row"
        if self._repeats_header(cells):
            return "repeated header"
        if at >= end or (texts[0].startswith("#") and self._is_remark(at, cells, set_off=False)):
            return "remark"
        return None

    def refuse_arithmetic(self, frame: pd.DataFrame, last: int) -> None:
        """Refuse a last row that is the sum of those above, or that says it is their mean and is."""
        columns = (column.to_numpy() for _, column in frame.items() if column.dtype.kind in "iuf")
        numbers = [values for values in columns if not np.isnan(values[-1])]
        if len(frame) < 6 or not numbers:
            return
        named = any(_AVERAGE.fullmatch(folded(cell)) for cell in self.grid.row(last))
        sums = True
        averages = named
        outsized = 0
        for values in numbers:
            above = values[:-1]
            value = values[-1]
            above = above[~np.isnan(above)]
            if not len(above):
                return
            sums = sums and bool(np.isclose(value, above.sum(), rtol=1e-3))
            averages = averages and abs(value - above.mean()) <= 0.02 * above.std() + 0.005
            if not (sums or averages):
                return
            outsized += abs(value) > np.abs(above).max()
        if averages or outsized > 1:
            raise summary_error(self.source, int(frame.index[-1]), " of the rows above it")


def summary_error(source: str, line: int, evidence: str) -> InputError:
    """Return the refusal of a row of totals or means."""
    return InputError(f"{source}, line {line}, is a summary{evidence}, not a unit; delete it.")
