"""The unknowns of a program, and the linear forms that are means of terms over them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from assumptio.engines.convex.cell_statistics import CellStatistics
from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.structure import Names
from assumptio.engines.convex.variables import affine, named, pieces, variable
from assumptio.language.terms import Node
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.cell_programs import AffineForms, reciprocal
from assumptio_solvers.linear_programs import Solver


@dataclass(frozen=True, eq=False)
class UnitClasses:
    """Classes of units that agree on some terms' ``values`` and on some variables' ``codes``.

    A class's share is x[column], times its ``factors``, times the probability of its levels of
    the variables in ``context``.
    """

    column: Integers
    context: Names
    codes: Mapping[str, Integers]
    values: Sequence[Any]
    factors: Sequence[Integers] = ()


@dataclass(frozen=True, eq=False)
class ConstraintRows:
    """``count`` forms that equal 0, or else are not negative.

    Where the rows are cells, ``arms`` numbers the arm of each, within its stratum.
    """

    form: AffineForms
    count: int
    equal: bool = False
    arms: Integers | None = None


class Unknowns(ABC):
    """``size`` unknowns, called ``name``, tied to the data by :meth:`data`."""

    name: str
    size: int
    statistics: CellStatistics
    free = False
    #: Whether the classes multiply with each further term, since no types are listed beforehand.
    lazy = False
    choices: Integers | None = None

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    @abstractmethod
    def classes(self, terms: Sequence[Node], names: Names = ()) -> UnitClasses:
        """Return classes that agree on the terms, and on the variables named."""

    @abstractmethod
    def data(self) -> list[ConstraintRows]:
        """Return the rows that make the unknowns a distribution with the observed cells."""

    @abstractmethod
    def frame(self, x: Floats, solver: Solver | None) -> pd.DataFrame:
        """Return the distribution that x stands for."""

    def whole(self, each: int) -> ConstraintRows:
        """Return the rows that make every ``each`` unknowns in turn add up to 1."""
        column = np.arange(self.size)
        count = self.size // each
        return ConstraintRows(
            AffineForms.of(column // each, column) - AffineForms.of(np.arange(count), -1),
            count,
            True,
        )

    def observes(self, event: Node) -> bool:
        """Whether the program gives an event the probability that it has in the data."""
        return not event.intervened and set(event.variables) <= set(self.statistics.codes)

    def expresses(self, quantity: Node) -> bool:
        """Whether the unknowns settle a quantity that the layout was not made for."""
        layout = self.layout
        if not set(quantity.variables) <= {*layout.variables, layout.outcome}:
            return False
        if layout.kind == "types":
            return not quantity.intervened or set(quantity.intervened) <= set(
                layout.target.intervened
            )
        only_outcomes = all(
            node.args[0] == layout.outcome and node.intervened == (layout.treatment,)
            for node in named(quantity)
            if node.children
        )
        return only_outcomes and (layout.kind != "means" or affine(quantity, layout.outcome))

    def potential(self) -> list[Node]:
        """Return the outcome under each level of the treatment."""
        layout = self.layout
        levels = layout.variables[layout.treatment].labels
        return [variable(layout.outcome, {layout.treatment: level}) for level in levels]

    def form(
        self, classes: UnitClasses, values: Any, by: Names = (), part: Any = 0, parts: int = 1
    ) -> AffineForms:
        """Return the mean of the values in each group seen of ``by``, split in ``parts`` rows."""
        statistics = self.statistics
        row = np.zeros(len(classes.column), np.int64)
        held = [name for name in by if name in classes.context]
        factors = [
            statistics.probability(set(classes.context) - set(by), held, classes.codes),
            *classes.factors,
        ]
        if by:
            keys = statistics.seen(by)[0]
            key = statistics.key(by, classes.codes)
            row = np.minimum(np.searchsorted(keys, key), len(keys) - 1)
            values = values * (keys[row] == key)
            if rest := set(by) - set(held):
                factors.append(reciprocal(statistics.probability(rest, held, classes.codes)))
        return AffineForms.of(row * parts + part, classes.column, values, *factors)

    def mean(self, term: Node, event: Node | None = None, by: Names = ()) -> AffineForms:
        """Return the mean of the term, counted as 0 where the event fails, in each group."""
        forms = []
        for multiple, piece in pieces(term):
            classes = self.classes([piece if event is None else Node("*", (piece, event))], by)
            forms.append(self.form(classes, multiple * classes.values[0], by))
        return AffineForms.sum(forms)

    def _labels(self, codes: Mapping[str, Integers]) -> dict[str, Any]:
        return {name: self._labelled(name, levels) for name, levels in codes.items()}

    def _labelled(self, name: str, codes: Integers) -> Any:
        return pd.Index(self.statistics.variables[name].labels).to_numpy()[codes]


def with_probability(columns: Mapping[str, Any], probability: Floats) -> pd.DataFrame:
    """Return the rows that have any probability, which becomes the last column."""
    frame = pd.DataFrame(dict(columns), index=range(len(probability)))
    frame.insert(frame.shape[1], "probability", probability, allow_duplicates=True)
    return frame[probability > 1e-14].reset_index(drop=True)
