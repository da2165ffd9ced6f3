"""The pieces of a document, which every format writes in its own way. Their text is never markup."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd

from assumptio.display.digits import column
from assumptio.display.tables import cells

MOST_ROWS = 40
#: Headings for the columns that many answers' frames share.
_HEADINGS = {
    "ci_lower": "interval from",
    "ci_upper": "interval to",
    "lower": "lower bound",
    "upper": "upper bound",
    "p_value": "p-value",
    "se": "standard error",
    "dof": "degrees of freedom",
}


@dataclass(frozen=True)
class Heading:
    """The heading of a part, which the table of contents lists, or of something within one."""

    text: str
    minor: bool = False
    kind: ClassVar[str] = "heading"


@dataclass(frozen=True)
class Paragraph:
    """Running text, in one of the ``style``s "", "lead", "small" and "reference"."""

    text: str
    style: str = ""
    kind: ClassVar[str] = "paragraph"


@dataclass(frozen=True)
class Tabular:
    """A table of text. A row of one cell spans the table; ``right`` lists the columns of numbers."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    right: Sequence[int] = ()
    note: str = ""
    kind: ClassVar[str] = "table"


@dataclass(frozen=True)
class Facts:
    """Short headings, each with its text."""

    rows: Mapping[str, str]
    kind: ClassVar[str] = "facts"


@dataclass(frozen=True)
class Illustration:
    """A figure: ``draw`` takes the axes to draw on, and ``height`` is in inches."""

    caption: str
    draw: Callable[[Any], Any]
    height: float = 3.6
    kind: ClassVar[str] = "figure"


@dataclass(frozen=True)
class Mathematics:
    """The ``lines`` of a formula in LaTeX, and a ``legend`` of symbols in LaTeX with their meanings."""

    lines: Sequence[str]
    legend: Sequence[tuple[str, str]] = ()
    kind: ClassVar[str] = "formula"


@dataclass(frozen=True)
class TableOfContents:
    """The place of the list of headings."""

    kind: ClassVar[str] = "contents"


Block = Heading | Paragraph | Tabular | Facts | Illustration | Mathematics | TableOfContents


def _p_value(value: float) -> str:
    if math.isnan(value):
        return ""
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def frame_table(
    frame: pd.DataFrame, caption: str, headings: Mapping[str, str], *, by_row: bool = False
) -> Tabular:
    """Return a table of a frame's first rows. A column whose heading is "" is left out.

    Numbers are rounded alike within each column, or else ``by_row``.
    """
    named = _HEADINGS | dict(headings)
    header: list[str] = []
    columns = []
    right = []
    for position, name in enumerate(map(str, frame.columns)):
        values = frame.iloc[:MOST_ROWS, position]
        heading = named.get(name, name.replace("_", " "))
        if not heading or values.isna().all():
            continue
        if pd.api.types.is_bool_dtype(values):
            values = values.map({True: "yes", False: "no"})
        if pd.api.types.is_numeric_dtype(values):
            right.append(len(header))
        header.append(heading)
        is_p_value = heading.endswith("p-value")
        columns.append(list(map(_p_value, values)) if is_p_value else cells(values, digits=3))
    rows = [list(row) for row in zip(*columns, strict=True)]
    if by_row:
        numbers = frame.select_dtypes("number").to_numpy(float)
        for row, across in zip(rows, numbers, strict=False):
            for at, text in zip(right, column(across), strict=True):
                row[at] = text
    return Tabular(caption, header, rows, right, left_out(len(frame)))


def left_out(rows: int) -> str:
    """Say how many of a table's rows are not shown, if any."""
    return f"{rows - MOST_ROWS:,} more rows are left out." if rows > MOST_ROWS else ""
