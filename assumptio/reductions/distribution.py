"""The joint distribution of a few discrete variables and the outcome, at each row's covariates.

The steps before the solver are maps of this distribution. It is a mass for each cell, as a dual
number: the value is the cell's fitted probability at the row's covariates, and the score is the
row's own signed weight in that cell. Before any step the score is just whether the row is in it.

Arrays have a line for each point of the parameters and a column for each row, and may broadcast.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from assumptio.data.columns import Column
from assumptio.data.table import Table
from assumptio.language.declaration import Level
from assumptio.language.terms import Node
from assumptio.reductions.outcomes import MISSING, Bernoulli, Mixture, Outcome, PointMass
from assumptio.results.infeasible import Infeasible
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.duals import Dual
from assumptio_solvers.sampling import group_sums

#: Each parameter's values, as a column with one line for each point.
Values = Mapping[str, Floats]
NO_EVENT = PointMass(0.0)
EVENT = PointMass(1.0)


def level_values(column: Column) -> Floats:
    """Return the values that stand for a discrete column's levels; for a 0/1 column, 0 and then 1."""
    if not column.binary:
        return column.seen
    if column.scores is None:
        return np.array([0.0, 1.0])
    return np.array([column.scores.index(score) for score in sorted(column.scores)], dtype=float)


def level_codes(column: Column) -> Integers:
    """Return each row's place among :func:`level_values`, or -1 where the value is missing."""
    codes = np.full(len(column.values), -1)
    for code, value in enumerate(level_values(column)):
        codes[column.values == value] = code
    return codes


def level_name(column: Column, code: int) -> Level:
    """Return what a level is called in a parameter's name or a message."""
    return code if column.binary else column.label(level_values(column)[code])


class Cell(NamedTuple):
    """The ``levels`` of the discrete variables, and the ``outcome``'s distribution there."""

    levels: tuple[int, ...]
    outcome: Outcome


class Check(NamedTuple):
    """A condition that the parameters must meet.

    ``p_values`` is NaN at each point where it holds. ``explain`` describes the first point.
    """

    p_values: Floats
    explain: Callable[[], Infeasible]


@dataclass(frozen=True, eq=False)
class CovariateRows:
    """The rows at whose ``covariates`` a distribution is given.

    ``fitted`` says that the masses' values come from learners, and are not frequencies.
    ``design_effect`` is how much clustering multiplies the variance of a mean.
    """

    table: Table
    outcome: str
    covariates: tuple[str, ...]
    fitted: bool = False
    design_effect: float = 1.0

    @cached_property
    def binary(self) -> bool:
        return self.table[self.outcome].binary

    @cached_property
    def stratum_units(self) -> Floats:
        """The number of units that share each row's covariates."""
        if self.table.sampling.exact:
            return np.full(len(self.table), np.inf)
        strata = self.table.strata(self.covariates)[0]
        return group_sums(strata, self.table.sampling.row_units)[strata]

    def mean(self, values: Any) -> Floats:
        """Return the weighted mean over the rows, at each point."""
        lines = np.atleast_2d(values)
        share = self.table.sampling.share
        return lines[:, 0] if lines.shape[1] == 1 else lines @ share


@dataclass(frozen=True, eq=False)
class Distribution:
    """A mass for each cell of ``variables`` and the outcome. The masses need not add up to 1.

    ``unbounded`` marks the points at which the steps so far leave the effect without a bound.
    """

    rows: CovariateRows
    variables: tuple[str, ...]
    masses: Mapping[Cell, Dual]
    checks: tuple[Check, ...] = ()
    unbounded: Any = False

    def level(self, cell: Cell, name: str) -> Any:
        """Return a variable's level: one number for the cell, or for a covariate one for each row."""
        if name in self.variables:
            return cell.levels[self.variables.index(name)]
        if name == self.rows.outcome:
            assert isinstance(cell.outcome, PointMass)
            return int(np.searchsorted(self._outcome_values, cell.outcome.value))
        return level_codes(self.rows.table[name])

    @cached_property
    def _outcome_values(self) -> Floats:
        column = self.rows.table[self.rows.outcome]
        return np.array([0.0, 1.0]) if column.binary else column.seen

    def moved(self, cell: Cell, levels: Mapping[str, int]) -> Cell:
        """Return the cell with some variables, or a 0/1 outcome, at other levels."""
        codes = tuple(
            levels.get(v, code) for v, code in zip(self.variables, cell.levels, strict=True)
        )
        outcome = levels.get(self.rows.outcome)
        return Cell(codes, cell.outcome if outcome is None else (NO_EVENT, EVENT)[outcome])

    def with_masses(self, masses: Iterable[tuple[Cell, Dual]]) -> "Distribution":
        """Return the distribution with other masses; those of one cell are added."""
        totals: dict[Cell, Dual] = {}
        for cell, mass in masses:
            totals[cell] = totals[cell] + mass if cell in totals else mass
        return replace(self, masses=totals)

    def checking(self, check: Check) -> "Distribution":
        return replace(self, checks=(*self.checks, check))

    @cached_property
    def totals(self) -> dict[tuple[int, ...], Dual]:
        """The mass at each combination of the variables' levels, whatever the outcome."""
        totals: dict[tuple[int, ...], Any] = {}
        for cell, mass in self.masses.items():
            totals[cell.levels] = totals.get(cell.levels, 0) + mass
        return totals

    @cached_property
    def _outcomes(self) -> Memo[Outcome]:
        return Memo()

    def outcome_at(self, levels: tuple[int, ...]) -> Outcome:
        """Return the distribution of the outcomes that are not missing, at some levels."""
        return self._outcomes.get(levels, partial(self._seen_at, levels))

    def _seen_at(self, levels: tuple[int, ...]) -> Outcome:
        parts = [
            (mass, cell.outcome)
            for cell, mass in self.masses.items()
            if cell.levels == levels and cell.outcome is not MISSING
        ]
        if not self.rows.binary:
            return Mixture(parts)
        events = self.masses.get(Cell(levels, EVENT), Dual(0.0))
        seen: Any = sum(mass for mass, _ in parts)
        return Bernoulli(events.over(seen, within=(0.0, 1.0)))

    def evaluate(self, event: Node, levels: tuple[int, ...]) -> Any:
        """Return whether each row would meet a condition, were it at these levels."""
        table = self.rows.table
        columns = dict(table.columns)
        for name, code in zip(self.variables, levels, strict=True):
            values = np.full(len(table), level_values(table[name])[code])
            columns[name] = replace(table[name], values=values)
        return replace(table, columns=columns).evaluate(event)

    def describe(self, cell: Cell) -> dict[str, Level]:
        """Return a cell's levels, in the user's own labels."""
        table = self.rows.table
        names = {v: level_name(table[v], self.level(cell, v)) for v in self.variables}
        if isinstance(cell.outcome, PointMass):
            outcome = self.rows.outcome
            names[outcome] = level_name(table[outcome], self.level(cell, outcome))
        return names


def lookup(values: Values, names: list[str], level: Any) -> Floats:
    """Return the parameter that belongs to a level, which may be one for each row."""
    if np.ndim(level) == 0:
        return values[names[level]]
    return np.hstack([values[name] for name in names])[:, level]
