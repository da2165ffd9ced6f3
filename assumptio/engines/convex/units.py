"""The unknowns of a program, and the linear forms that are means of terms over them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from assumptio.engines.convex.plan import Plan
from assumptio.engines.convex.structure import Names
from assumptio.engines.convex.tally import Tally
from assumptio.engines.convex.variables import pieces, variable
from assumptio.language.terms import Node
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.cell_programs import Form
from assumptio_solvers.linear_programs import Solver


@dataclass(frozen=True, eq=False)
class Slots:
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
class Rows:
    """``count`` forms that equal 0, or else are not negative."""

    form: Form
    count: int
    equal: bool = False


class Units(ABC):
    """``size`` unknowns, called ``name``, tied to the data by :meth:`data`."""

    name: str
    size: int
    tally: Tally
    free = False
    choices: Integers | None = None

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    @abstractmethod
    def slots(self, terms: Sequence[Node], names: Names = ()) -> Slots:
        """Return classes that agree on the terms, and on the variables named."""

    @abstractmethod
    def data(self) -> list[Rows]:
        """Return the rows that make the unknowns a distribution with the observed cells."""

    @abstractmethod
    def frame(self, x: Floats, solver: Solver | None) -> pd.DataFrame:
        """Return the distribution that x stands for."""

    def whole(self, each: int) -> Rows:
        """Return the rows that make every ``each`` unknowns in turn add up to 1."""
        column, count = np.arange(self.size), self.size // each
        return Rows(Form.of(column // each, column) - Form.of(np.arange(count), -1), count, True)

    def observes(self, event: Node) -> bool:
        """Whether the program gives an event the probability that it has in the data."""
        return not event.intervened and set(event.variables) <= set(self.tally.codes)

    def potential(self) -> list[Node]:
        """Return the outcome under each level of the treatment."""
        plan = self.plan
        levels = plan.variables[plan.treatment].labels
        return [variable(plan.outcome, {plan.treatment: level}) for level in levels]

    def form(
        self, slots: Slots, values: Any, by: Names = (), part: Any = 0, parts: int = 1
    ) -> Form:
        """Return the mean of the values in each group seen of ``by``, split in ``parts`` rows."""
        tally, row = self.tally, np.zeros(len(slots.column), np.int64)
        held = [name for name in by if name in slots.context]
        factors = [
            tally.probability(set(slots.context) - set(by), held, slots.codes),
            *slots.factors,
        ]
        if by:
            keys, key = tally.seen(by)[0], tally.key(by, slots.codes)
            row = np.minimum(np.searchsorted(keys, key), len(keys) - 1)
            values = values * (keys[row] == key)
            if rest := set(by) - set(held):
                factors.append(~tally.probability(rest, held, slots.codes))
        return Form.of(row * parts + part, slots.column, values, *factors)

    def mean(self, term: Node, event: Node | None = None, by: Names = ()) -> Form:
        """Return the mean of the term, counted as 0 where the event fails, in each group."""
        forms = []
        for multiple, piece in pieces(term):
            slots = self.slots([piece if event is None else Node("*", (piece, event))], by)
            forms.append(self.form(slots, multiple * slots.values[0], by))
        return Form.sum(forms)

    def _labels(self, codes: Mapping[str, Integers]) -> dict[str, Any]:
        return {name: self._labelled(name, levels) for name, levels in codes.items()}

    def _labelled(self, name: str, codes: Integers) -> Any:
        return pd.Index(self.tally.variables[name].labels).to_numpy()[codes]


def with_probability(columns: Mapping[str, Any], probability: Floats) -> pd.DataFrame:
    """Return the rows that have any probability, which becomes the last column."""
    frame = pd.DataFrame(dict(columns), index=range(len(probability)))
    frame.insert(frame.shape[1], "probability", probability, allow_duplicates=True)
    return frame[probability > 1e-14].reset_index(drop=True)
