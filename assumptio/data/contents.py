"""What a reader is asked for, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pandas as pd


@dataclass(frozen=True)
class Request:
    """The columns to read, and the answers to what a file can leave ambiguous.

    ``labels`` are those of ``names`` that must not be read as numbers. ``everything`` asks for all
    other columns too.
    """

    names: tuple[str, ...] = ()
    labels: frozenset[str] = frozenset()
    everything: bool = False
    decimal: str | None = None
    sheet: str | None = None
    encoding: str | None = None


@dataclass(frozen=True, eq=False)
class Contents:
    """The columns, notes on how they were read, and the words for each column's codes."""

    frame: pd.DataFrame
    notes: tuple[str, ...] = ()
    value_labels: Mapping[str, Mapping[float, str]] = field(default_factory=dict)

    def after(self, *notes: str) -> "Contents":
        """Return the same contents, with these notes first."""
        return replace(self, notes=(*notes, *self.notes))
