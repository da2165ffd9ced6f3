"""The data as cells, and the probabilities and means that a program takes from them.

Each such statistic is a *factor*, known by its number. Here are its estimate, its exact value, and the
quantity that names it in a formula. Its sampling error is in ``sampling_error``.
"""

from __future__ import annotations

import copy
import math
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from assumptio.data.table import Table
from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.moments import fill
from assumptio.engines.convex.structure import Names
from assumptio.engines.convex.variables import Coded, Variable, evaluate, variable
from assumptio.errors import InputError, Refused
from assumptio.language.terms import Node, Quantity
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.rational import fraction
from assumptio_solvers.sampling import group_sums

MAX_CELLS = 1_000_000
UNSEEN = -1
_WIDEST = 1e4  # a Support this many times the data's spread is no scale to compute in


@dataclass(frozen=True, eq=False)
class StatisticFamily:
    """Statistics of one form. Cell i counts towards ``member[i]``, which is out of ``group[i]``."""

    start: int
    names: Names
    given: Names
    keys: Integers
    first: Integers
    member: Integers
    group: Integers
    numerators: Floats
    denominators: Floats
    mean: bool = False
    event: Node | None = None


class CellStatistics:
    """Cells are the ``strata`` seen, by every level of the ``others``.

    In a program on means the outcome is not among them: each cell has its total instead, measured
    from ``centre`` in units of ``scale``, and ``recorded`` may name a variable that marks gaps.
    """

    def __init__(self, layout: Layout, strata: Names, others: Names) -> None:
        self.layout = layout
        self.variables = dict(layout.variables)
        self.on_means = layout.kind == "means"
        self.recorded = ""
        self.centre = 0.0
        self.scale = 1.0
        self.bounded = all(map(math.isfinite, layout.support))
        self.count = 1 + len(layout.problem.parameters)
        self.not_sharp: tuple[str, ...] = ()
        self.open_directions: Floats | None = None
        self._families: dict[object, StatisticFamily] = {}
        self._groups: dict[Names, tuple[Integers, Integers, Integers]] = {}
        if layout.table is None:
            self._from_moments((*strata, *others))
        else:
            self._from_rows(layout.table, strata, others)
        self._order = (*layout.order, self.recorded)

    def _lay_out(self, count: int, strata: dict[str, Integers], others: Names) -> tuple[int, ...]:
        """Give each cell its levels, from those of ``count`` strata. Return the table's shape."""
        shape = (count, *(len(self.variables[name]) for name in others))
        self.size = math.prod(shape)
        every = math.prod(len(self.variables[name]) for name in (*strata, *others))
        if self.size > MAX_CELLS or every > 2**62:
            size = self.size if self.size > MAX_CELLS else every
            raise Refused(
                f"The table has {size:,} cells and the limit is {MAX_CELLS:,}; merge levels."
            )
        stratum, *levels = np.indices(shape).reshape(len(shape), -1)
        self.codes = {name: codes[stratum] for name, codes in strata.items()}
        self.codes |= dict(zip(others, levels, strict=True))
        return shape

    def _with_recording(self, names: Names) -> Names:
        """Add the variable that says whether the outcome is recorded."""
        self.recorded = f"{self.layout.outcome} recorded"
        self.variables[self.recorded] = Variable.listed(self.recorded, (0, 1))
        return (*names, self.recorded)

    def _from_moments(self, names: Names) -> None:
        self._lay_out(1, {}, names if self.layout.dropout is None else self._with_recording(names))
        self._choose_units(
            np.array([end for end in self.layout.support if math.isfinite(end)] or [0.0])
        )
        self.mass, self.totals, self.open_directions, self.not_sharp = fill(self)

    def _from_rows(self, table: Table, strata: Names, others: Names) -> None:
        outcome = self.layout.outcome
        values = {name: table[name].values for name in (*strata, *others)}
        if outcome in values:  # a missing outcome is counted at the first level, as not recorded
            first_level = self.variables[outcome].levels.values[0]
            values[outcome] = np.where(table[outcome].missing, first_level, values[outcome])
        rows = {name: self.variables[name].codes(column) for name, column in values.items()}
        if outcome in table.columns and (missing := table[outcome].missing).any():
            others = self._with_recording(others)
            rows[self.recorded] = (~missing).astype(np.int64)
        stratum, first = table.strata(strata)
        shape = self._lay_out(len(first), {name: rows[name][first] for name in strata}, others)
        self.row_cells = np.ravel_multi_index((stratum, *(rows[name] for name in others)), shape)
        self.row_outcomes = np.zeros(len(table))
        if self.on_means:
            y = table[outcome].numbers()
            self._choose_units(y[~np.isnan(y)])
            self.row_outcomes = np.nan_to_num((y - self.centre) / self.scale)
        mass = table.sampling.mass
        self.mass, self.totals = group_sums(
            self.row_cells, np.array([mass, mass * self.row_outcomes]), self.size
        )

    def _choose_units(self, y: Floats) -> None:
        lo, hi = self.layout.support
        spread = float(np.ptp(y)) if len(y) else 0.0
        self.bounded = self.bounded and (not spread or hi - lo <= _WIDEST * spread)
        self.centre = lo if self.bounded else float(y.min())
        width = hi - lo if self.bounded else spread
        self.scale = 2.0 ** math.ceil(math.log2(width or 1.0))  # dividing by it is exact

    def key(self, names: Names, codes: Mapping[str, Any]) -> Any:
        """Number combinations of levels, in order."""
        return reduce(lambda key, v: key * len(self.variables[v]) + codes[v], names, np.int64(0))

    def _numbered(self, names: Names) -> tuple[Integers, Integers, Integers]:
        if names not in self._groups:
            keys = self.key(names, self.codes) + np.zeros(self.size, np.int64)
            self._groups[names] = np.unique(keys, return_index=True, return_inverse=True)
        return self._groups[names]

    def seen(self, names: Names) -> tuple[Integers, dict[str, Integers]]:
        """Return the keys of the combinations that occur, in order, and their levels."""
        keys, first, member = self._numbered(names)
        occurs = np.bincount(member, self.mass) > 0
        return keys[occurs], {name: self.codes[name][first[occurs]] for name in names}

    def _ordered(self, names: Any) -> Names:
        return tuple(v for v in self._order if v in names)

    def _family(self, names: Names, given: Names, mean: bool = False) -> StatisticFamily:
        if (tag := (names, given, mean)) not in self._families:
            keys, first, member = self._numbered((*given, *names))
            group = self._numbered(given)[2]
            numerators = np.bincount(member, self.totals if mean else self.mass).astype(float)
            denominators = np.bincount(group, self.mass)[group[first]].astype(float)
            self._families[tag] = StatisticFamily(
                self.count, names, given, keys, first, member, group, numerators, denominators, mean
            )
            self.count += len(keys)
        return self._families[tag]

    def _find(self, family: StatisticFamily, codes: Mapping[str, Any]) -> Any:
        keys = self.key((*family.given, *family.names), codes)
        at = np.minimum(np.searchsorted(family.keys, keys), len(family.keys) - 1)
        defined = (family.keys[at] == keys) & (family.mean | (family.denominators[at] > 0))
        return np.where(defined, family.start + at, UNSEEN)

    def probability(self, names: Any, given: Any, codes: Mapping[str, Any]) -> Any:
        """Return the factors P(names | given) at these levels; UNSEEN where nothing is given so."""
        return (
            self._find(self._family(self._ordered(names), self._ordered(given)), codes)
            if names
            else 0
        )

    def mean(self, given: Names, codes: Mapping[str, Any]) -> Any:
        """Return the factors E(outcome | given), centred and scaled; 0 in a cell with no one."""
        return self._find(self._family((), self._ordered(given), mean=True), codes)

    def holds(self, event: Node) -> Mask:
        truth = evaluate(event, lambda v: Coded(self.variables[v.args[0]], self.codes[v.args[0]]))
        return np.broadcast_to(truth > 0, self.size)

    def event(self, event: Node) -> int:
        """Return the factor that is the probability of an observed event."""
        if event not in self._families:
            inside = self.holds(event)
            zeros = np.zeros(self.size, np.int64)
            if not (top := self.mass[inside].sum()):
                raise InputError(f"No row is in the subgroup {event}.")
            self._families[event] = StatisticFamily(
                self.count, (), (), zeros[:1], zeros[:1], inside - 1, zeros, np.array([top]),
                np.array([self.mass.sum()]), event=event,
            )  # fmt: skip
            self.count += 1
        return self._families[event].start

    def for_display(self) -> CellStatistics:
        """Return a twin that can gain factors, so that a formula leaves a shared model as it was."""
        twin = copy.copy(self)
        twin._families = dict(self._families)
        return twin

    def close(self) -> None:
        """Mark the factors so far as the program's. Later ones, for display, have no noise."""
        self.stated = list(self._families.values())

    def values(self) -> Floats:
        """Return every factor's estimate, with the parameters at 0."""
        head = np.append(1.0, np.zeros(len(self.layout.problem.parameters)))
        parts = (
            f.numerators / np.where(f.denominators > 0, f.denominators, 1)
            for f in self._families.values()
        )
        return np.concatenate([head, *parts])

    def values_of(self, masses: np.ndarray, totals: np.ndarray | None) -> np.ndarray:
        """Return the statistics of many tables, one to a row, from their cells' masses and totals."""
        values = np.ones((self.count, len(masses)), masses.dtype)
        for family in self.stated:
            members = family.member == np.arange(len(family.keys))[:, None]
            groups = family.group == family.group[family.first][:, None]
            numerators = (
                members.astype(float) @ (totals if family.mean and totals is not None else masses).T
            )
            denominators = groups.astype(float) @ masses.T
            values[family.start : family.start + len(numerators)] = numerators / np.where(
                denominators == 0, 1, denominators
            )
        return values.T

    def _locate(self, factor: int) -> tuple[StatisticFamily, int]:
        families = list(self._families.values())
        family = families[bisect_right(families, factor, key=lambda each: each.start) - 1]
        return family, factor - family.start

    def siblings(self, factor: int) -> list[int]:
        """Return the probabilities that add up to 1 with this one, itself among them."""
        family, at = self._locate(factor)
        groups = family.group[family.first]
        return (
            (family.start + np.flatnonzero(groups == groups[at])).tolist() if family.names else []
        )

    def exact_values(self) -> list[Fraction]:
        """Return :meth:`values` as fractions of the cells' masses, with no rounding."""
        fractions = [Fraction(1), *[Fraction(0)] * len(self.layout.problem.parameters)]
        mass, totals = (np.array([*map(fraction, a.tolist())]) for a in (self.mass, self.totals))
        for family in self._families.values():
            numerators = np.zeros(len(family.keys) + 1, object)
            denominators = np.zeros(self.size, object)
            np.add.at(numerators, family.member, totals if family.mean else mass)
            np.add.at(denominators, family.group, mass)
            pairs = zip(numerators[:-1], denominators[family.group[family.first]], strict=True)
            fractions += [Fraction(top) / (bottom or 1) for top, bottom in pairs]
        return fractions

    def condition(self, names: Names, codes: Mapping[str, Any]) -> tuple[Node, ...]:
        """Return the event that the variables have these levels, or nothing if there are none."""
        labels = ((v, self.variables[v].labels[codes[v]]) for v in self._ordered(names))
        parts = [Node("==", (variable(v), Node("const", (label,)))) for v, label in labels]
        return (reduce(lambda a, b: Node("&", (a, b)), parts),) if parts else ()

    def quantity(self, factor: int) -> Quantity:
        """Return what a factor stands for. A mean's factor is that, less centre, over scale."""
        family, at = self._locate(factor)
        if family.event is not None:
            return Quantity(Node("P", (family.event,)))
        codes = {name: levels[family.first[at]] for name, levels in self.codes.items()}
        what = (
            (variable(self.layout.outcome),) if family.mean else self.condition(family.names, codes)
        )
        return Quantity(
            Node("E" if family.mean else "P", (*what, *self.condition(family.given, codes)))
        )
