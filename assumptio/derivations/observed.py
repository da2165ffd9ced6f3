"""The levels of a problem's variables, and the data's values of means and probabilities of cells."""

import itertools
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from assumptio.data.sources import Data
from assumptio.data.table import Table
from assumptio.errors import InputError, Refused
from assumptio.language.assumptions.base import Levels
from assumptio.language.declaration import Level
from assumptio.language.estimands import Effect
from assumptio.language.terms import Node, Quantity
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.sampling import group_sums


def _is_column(data: Data, name: str) -> bool:
    try:
        data.frame([name])
    except InputError:  # a latent node need not be one
        return False
    return True


class ObservedCells:
    """The cells of some variables: those in the rows, or else of the declared levels, or 0 and 1."""

    def __init__(self, problem: Problem, names: Iterable[str]) -> None:
        self.problem = problem
        self.table: Table | None = None
        #: The variables that were taken to be 0 or 1, for want of data and of declared levels.
        self.taken_as_binary: dict[str, None] = {}
        if isinstance(problem.data, Data):
            others = [
                name for name in dict.fromkeys(names) if name not in problem.estimand.variables
            ]
            nodes = [name for name in others if name in problem.graph.nodes]
            self.table = problem.table([name for name in nodes if _is_column(problem.data, name)])

    def holds(self, *names: str) -> bool:
        """Whether the rows have all these columns."""
        return self.table is not None and set(names) <= set(self.table.columns)

    def declared(self, name: str) -> tuple[Level, ...] | None:
        stated = (each.values for each in self.problem.assumed(Levels) if each.variable == name)
        return next(stated, None)

    def discrete(self, *names: str) -> bool:
        """Whether none of these variables is known to be continuous, or to have gaps."""
        columns = [
            self.table[name] for name in names if self.table is not None and self.holds(name)
        ]
        return all(column.discrete and not column.missing.any() for column in columns)

    def binary(self, name: str) -> bool:
        """Whether a variable is known to be 0 or 1."""
        if self.table is not None and self.holds(name):
            return self.table[name].binary
        return set(self.declared(name) or ()) == {0, 1}

    def levels(self, name: str) -> Sequence[Level]:
        """Return a variable's levels; of one that is 0 or 1, that for 0 first."""
        if self.table is None or not self.holds(name):
            estimand = self.problem.estimand
            if (declared := self.declared(name)) is None:
                if (
                    isinstance(estimand, Effect)
                    and estimand.treatment == name
                    and set(estimand.contrast) != {0, 1}
                ):
                    return estimand.contrast
                self.taken_as_binary[name] = None
            return (0, 1) if declared is None or self.binary(name) else declared
        column = self.table[name]
        if not self.discrete(name):
            raise Refused(
                f"The formula sums over cells, and {name!r} is continuous. Group it, or use "
                "bias(OLS(...)) for a linear model."
            )
        values = column.seen
        if column.binary and column.scores is not None:
            values = values[np.argsort([column.scores[int(value)] for value in values])]
        return [column.label(value) for value in values]

    def place(self, name: str, level: Level) -> int:
        """Return the position of a level among a variable's."""
        levels = list(self.levels(name))
        if self.table is not None and self.holds(name):
            level = self.table[name].label(self.table[name].code(level))
        if level not in levels:
            raise InputError(f"{name!r} has no level {level!r}; give its Levels.")
        return levels.index(level)

    def strata(self, names: Sequence[str]) -> Iterable[tuple[Level, ...]]:
        """Return the combinations of levels that occur, or all of them if the rows cannot say."""
        table = self.table
        if table is None or not self.holds(*names) or not self.discrete(*names):
            return itertools.product(*map(self.levels, names))
        rows = table.strata(names)[1]
        return [tuple(table[v].label(table[v].values[row]) for v in names) for row in rows]

    @cached_property
    def _cells(self) -> tuple[Table, Floats, dict[Node, Mask]]:
        """One row of each cell, the cell of each row, and a store of which cells are in an event."""
        assert self.table is not None
        given = self.problem.estimand.given
        subgroup = given.variables if given else ()
        names = [v for v in self.table.columns if self.discrete(v) and v not in subgroup]
        codes, first = self.table.strata([*names, *filter(self.discrete, subgroup)])
        return self.table.take(first), codes, {}  # type: ignore[return-value]

    def _inside(self, event: Node) -> Mask:
        cells, _, store = self._cells
        if event not in store:
            if event.op == "&":
                store[event] = self._inside(event.args[0]) & self._inside(event.args[1])
            else:
                store[event] = np.asarray(cells.evaluate(event), dtype=bool)
        return store[event]

    @cached_property
    def _totals(self) -> dict[str | None, Floats]:
        """Each cell's mass, under None, and the totals of the variables asked for so far."""
        assert self.table is not None
        return {None: group_sums(self._cells[1], self.table.sampling.mass)}  # type: ignore[arg-type]

    def value(self, quantity: Quantity) -> float:
        """Return a variable's mean or an event's probability; NaN if no one meets its condition."""
        assert self.table is not None
        what, *given = quantity.node.args
        mass = self._totals[None]
        within = self._inside(given[0]) if given else np.ones(len(mass), dtype=bool)
        if quantity.node.op == "P":
            totals = mass * self._inside(what)
        else:
            (name,) = what.variables
            if name not in self._totals:
                amounts = self.table.sampling.mass * self.table[name].numbers()
                self._totals[name] = group_sums(self._cells[1], amounts)  # type: ignore[arg-type]
            totals = self._totals[name]
        size = mass[within].sum()
        return float(totals[within].sum() / size) if size else np.nan

    @property
    def notes(self) -> tuple[str, ...]:
        names = ", ".join(self.taken_as_binary)
        verb = "are" if len(self.taken_as_binary) > 1 else "is"
        return (f"{names} {verb} taken as 0 or 1; Levels gives other values.",) * bool(names)
