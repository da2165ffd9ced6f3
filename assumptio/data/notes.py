"""Notes on the data that carry their facts with them, so that a report can count on them."""

from collections.abc import Iterable


class TermsNote(str):
    """A sentence that says how the covariates entered the regressions."""


class RowsNote(str):
    """A sentence that says which rows were left out.

    They are those that lack a value of some ``missing`` column, or else ``units`` further ones.
    """

    missing: tuple[str, ...]
    units: float

    def __new__(cls, text: str, missing: Iterable[str] = (), units: float = 0) -> "RowsNote":
        note = super().__new__(cls, text)
        note.missing = tuple(missing)
        note.units = float(units)
        return note
