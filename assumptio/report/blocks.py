"""The pieces of a document, which every format writes in its own way."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from assumptio.display.tables import cell

MOST_ROWS = 40


@dataclass(frozen=True, eq=False)
class Block:
    """A heading, subheading, text, table, equation or figure. ``text`` is plain, never markup.

    ``content`` holds a table's rows of text, header first; an equation's two sides; or a
    function that draws a figure on the axes that it is given.
    """

    kind: str
    text: str = ""
    content: Any = None
    height: float = 4.0


def table_block(frame: pd.DataFrame, caption: str) -> Block:
    """Return a table of a frame's first rows, which says if there are more."""
    rest = len(frame) - MOST_ROWS
    rows = [
        [cell(value) for value in row] for row in frame.head(MOST_ROWS).astype(object).to_numpy()
    ]
    header = [str(name) for name in frame.columns]
    return Block(
        "table", caption + (f" {rest} more rows are left out." if rest > 0 else ""), [header, *rows]
    )
