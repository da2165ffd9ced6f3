"""The errors that users meet. Each says what is wrong and what to do."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A declaration, an argument or the data cannot be used as given.

    Examples
    --------
    >>> asm.published(2.5, scale="RR").relax(asm.RiskRatioConfounder()).at(rr_tu=0.5)
    Traceback (most recent call last):
    assumptio.errors.InputError: rr_tu must be at least 1; got 0.5
    """


class Refused(InputError):
    """The input is well formed, but no method here can answer it correctly.

    Examples
    --------
    >>> asm.published(2.5).relax(asm.Confounder()).baseline.witness("lower")
    Traceback (most recent call last):
    assumptio.errors.Refused: This model has no witness; only a program has one.
    """


class GraphSyntaxError(InputError):
    """Graph text that cannot be read.

    Parameters
    ----------
    problem : str
        What is wrong.
    line, column : int
        Where, counted from 1.

    Examples
    --------
    >>> asm.Graph("a ->")
    Traceback (most recent call last):
    assumptio.errors.GraphSyntaxError: line 1, column 5: expected a node after '->'
    """

    def __init__(self, problem: str, line: int, column: int) -> None:
        super().__init__(problem, line, column)
        self.problem = problem
        self.line = line
        self.column = column

    def __str__(self) -> str:
        return f"line {self.line}, column {self.column}: {self.problem}"


def listing(items: Iterable[object], most: int = 12) -> str:
    """Join the reprs of items for a message, cutting a long list short."""
    shown = [repr(item) for item in items]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def suggestion(name: object, known: Iterable[object]) -> str:
    """Return a sentence that offers the nearest known name, or else lists them."""
    folded = {str(option).strip().casefold(): option for option in known}
    nearest = difflib.get_close_matches(str(name).strip().casefold(), folded, n=1, cutoff=0.6)
    if nearest:
        return f"Did you mean {folded[nearest[0]]!r}?"
    return (
        f"Choose from {listing(folded.values())}." if folded else "There are none to choose from."
    )
