"""Regression terms whose columns another library has already computed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EncodedTerm:
    """One term of a fitted regression, such as ``I(age ** 2)``.

    ``variables`` are the graph's nodes that it is a function of. ``columns`` are the columns of
    the data that hold its values; they are no nodes of the graph.
    """

    label: str
    variables: tuple[str, ...]
    columns: tuple[str, ...]
