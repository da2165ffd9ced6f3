"""Undo the misreading of 0/1 variables.

With f = 1 - specificity and J = sensitivity - f, a unit recorded as v* counts as

    (v* - f) / J of a unit with v = 1, and the rest of one with v = 0

(Barron 1977). Where two variables' rates each depend on the other's true value, no order undoes
them one by one, and the joint matrix is inverted.

Under limits, sensitivity >= a and specificity >= b, a recorded share p stands for any true share

    from max(0, (p - 1 + b) / b) to min(1, p / a)                        (Molinari 2008).
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import networkx as nx
import numpy as np

from assumptio.data.sources import Data
from assumptio.errors import InputError, Refused, listing
from assumptio.language.relaxations.records import Misclassified, Selected
from assumptio.problem.problem import Problem
from assumptio.reductions.base import Reduction
from assumptio.reductions.cell_checks import CellChecks
from assumptio.reductions.correction import Correction, corners, levels_of
from assumptio.reductions.distribution import (
    Cell,
    Check,
    CovariateRows,
    Distribution,
    Values,
    lookup,
)
from assumptio.reductions.outcomes import MISSING
from assumptio.results.infeasible import Infeasible
from assumptio_solvers.arrays import Floats
from assumptio_solvers.bias_models import reading_chance, true_shares
from assumptio_solvers.duals import Dual, extreme

MAX_JOINT = 4
_LEAST_SHARE = 0.25  # of a recorded cell's fitted mass, that its corrected one is taken to keep
_NEARLY_ALL = 0.8  # of the recorded positives, that may be false before nothing bounds their mean
_Levels = tuple[int, ...]


def _rates(each: Misclassified, values: Values, level: Any) -> tuple[Floats, Floats]:
    """Return the sensitivity and the specificity; 1 and 1 where they are no better than chance."""
    sensitivity = lookup(values, each.names("sensitivity"), level)
    specificity = lookup(values, each.names("specificity"), level)
    usable = sensitivity + specificity > 1
    return np.where(usable, sensitivity, 1.0), np.where(usable, specificity, 1.0)


def _pairs(each: Misclassified) -> Iterator[tuple[str, str]]:
    return zip(each.names("sensitivity"), each.names("specificity"), strict=True)


def _worse_than_chance(first: str, second: str, values: Values) -> Infeasible:
    total = float(np.ravel(values[first] + values[second])[0])
    raise Refused(
        f"{first} + {second} must be above 1; got {total:g}. At 1 the record says nothing of the "
        "truth, and below 1 its two codes are swapped."
    )


class Misclassification(Correction):
    """Invert the matrix of misreading, for one variable or for several that depend on each other."""

    name = "misclassification"
    takes = (Misclassified,)
    signed = True
    relaxations: tuple[Misclassified, ...]

    def __init__(self, problem: Problem, *relaxations: Misclassified) -> None:
        super().__init__(problem, *relaxations)
        self.restores = tuple(each.variable for each in relaxations)
        self.variables = tuple(dict.fromkeys(v for each in relaxations for v in each.variables))
        self._checks: dict[CovariateRows, CellChecks] = {}

    @classmethod
    def find(cls, problem: Problem) -> list[Reduction]:
        declared = problem.relaxed(Misclassified)
        needs = nx.DiGraph()
        needs.add_nodes_from(declared)
        needs.add_edges_from((a, b) for a in declared for b in declared if b.by == a.variable)
        groups = [
            [each for each in declared if each in group]
            for group in nx.strongly_connected_components(needs)
        ]
        return [
            (LimitedMisclassification if any(each.at_least for each in group) else cls)(
                problem, *group
            )
            for group in groups
        ]

    @classmethod
    def resolve(cls, problem: Problem) -> Problem:
        for each in problem.relaxed(Misclassified):
            if each.by is not None and isinstance(problem.data, Data):
                levels = levels_of(problem, each.by, f"by= of Misclassified({each.variable!r})")
                problem = problem.swapping(each, replace(each, levels=levels))
        return problem

    @property
    def mixes_outcomes(self) -> bool:
        return True

    def follows(self, other: Reduction) -> bool:
        needed = {each.by for each in self.relaxations} - set(self.restores)
        selection = [each for each in other.relaxations if isinstance(each, Selected)]
        on_record = any(set(self.restores) & set(each.as_recorded) for each in selection)
        return on_record or bool(needed.intersection(getattr(other, "restores", ())))

    def accepts(self, problem: Problem) -> bool | str:
        if len(self.relaxations) > MAX_JOINT:
            return f"at most {MAX_JOINT} variables can be misread in terms of one another"
        if (verdict := super().accepts(problem)) is not True:
            return verdict
        table = problem.data.table(self.restores)  # type: ignore[union-attr]
        for column in table.columns.values():
            if not column.binary:
                raise InputError(
                    f"Misclassified needs {column.name!r} to be 0 or 1, but it takes "
                    f"{column.shown()}. Recode it or, for noise in a measurement, use Mismeasured."
                )
        used = {*problem.estimand.variables, *problem.adjustment.variables}
        if idle := [name for name in self.restores if name not in used]:
            identified = problem.adjustment.identifies
            return not identified or f"{listing(idle)} is not adjusted for, so it plays no part"
        return True

    def _chance_checked(self, recorded: Distribution, values: Values) -> Distribution:
        for first, second in (pair for each in self.relaxations for pair in _pairs(each)):
            usable = (values[first] + values[second] > 1)[:, 0]
            explain = partial(_worse_than_chance, first, second, values)
            recorded = recorded.checking(Check(np.where(usable, np.nan, 0.0), explain))
        return recorded

    def _is_read(self, recorded: Distribution, cell: Cell) -> bool:
        return cell.outcome is not MISSING or recorded.rows.outcome not in self.restores

    def _rates_in(self, recorded: Distribution, cell: Cell, values: Values) -> list[Any]:
        return [
            _rates(each, values, 0 if each.by is None else recorded.level(cell, each.by))
            for each in self.relaxations
        ]

    @cached_property
    def _readings(self) -> list[_Levels]:
        return list(product((0, 1), repeat=len(self.restores)))

    def _weights(self, recorded: Distribution, cell: Cell, values: Values) -> list[Floats]:
        """Return what a unit recorded in this cell counts for, at each of the true readings."""
        recorded_levels = tuple(recorded.level(cell, name) for name in self.restores)
        if len(recorded_levels) == 1:
            ((sensitivity, specificity),) = self._rates_in(recorded, cell, values)
            return true_shares(recorded_levels[0], sensitivity, specificity)
        entries = []
        for seen, truth in product(self._readings, repeat=2):
            there = recorded.moved(cell, dict(zip(self.restores, truth, strict=True)))
            chance: Any = 1.0
            for said, true, rates in zip(
                seen, truth, self._rates_in(recorded, there, values), strict=True
            ):
                chance = chance * reading_chance(said, true, *rates)
            entries.append(chance)
        stacked = np.stack(np.broadcast_arrays(*entries), axis=-1)
        size = len(self._readings)
        matrix = stacked.reshape(*stacked.shape[:-1], size, size)
        inverse = np.linalg.inv(matrix + 1e-14 * np.eye(size))
        return list(np.moveaxis(inverse[..., self._readings.index(recorded_levels)], -1, 0))

    def correct(self, recorded: Distribution, values: Values, *, apart: bool) -> list[Distribution]:
        masses = []
        size: Any = 1.0
        for cell, mass in recorded.masses.items():
            if not self._is_read(recorded, cell):
                masses.append((cell, mass))
                continue
            weights = self._weights(recorded, cell, values)
            for truth, weight in zip(self._readings, weights, strict=True):
                there = recorded.moved(cell, dict(zip(self.restores, truth, strict=True)))
                masses.append((there, mass * weight))
                size = np.maximum(size, weight.max(axis=1, keepdims=True))
        corrected = self._chance_checked(recorded, values).with_masses(masses)
        if not apart:  # one corner's negative count says nothing of the others
            corrected = corrected.checking(self._counts(corrected, size))
        return [
            corrected
            if self.restores == (recorded.rows.outcome,)
            else _floored(corrected, recorded)
        ]

    def _counts(self, corrected: Distribution, size: Floats) -> Check:
        rows = corrected.rows
        checks = self._checks.get(rows) or CellChecks(rows)
        self._checks = {rows: checks}
        if not all(cell.outcome.atoms or cell.outcome is MISSING for cell in corrected.masses):
            corrected = corrected.with_masses(
                (Cell(cell.levels, MISSING), mass) for cell, mass in corrected.masses.items()
            )
            return checks.check(corrected, list(corrected.masses), size)
        cells = [cell for cell in corrected.masses if self._is_read(corrected, cell)]
        return checks.check(corrected, cells, size)


def _floored(corrected: Distribution, recorded: Distribution) -> Distribution:
    """Keep each combination's fitted mass away from 0, where noise would make its weights explode.

    Only the values move. The scores, and so each unit's signed weights, stay as they are.
    """
    rows = recorded.rows
    masses = dict(corrected.masses)
    for levels, before in recorded.totals.items():
        after = corrected.totals[levels]
        if rows.fitted:
            overall = np.clip(rows.mean(after.score) / rows.mean(before.score), 0.01, 1)
            floor = _LEAST_SHARE * before.value * overall[:, None]
        else:
            floor = np.minimum(0.5 / rows.stratum_units, _LEAST_SHARE * before.value)
        if not (deficit := np.maximum(floor - after.value, 0)).any():
            continue
        scale = deficit / np.where(before.value > 0, before.value, np.inf)
        for cell in (cell for cell in recorded.masses if cell.levels == levels):
            added = recorded.masses[cell].value * scale
            masses[cell] = masses[cell] + Dual(added, -added)
    return replace(corrected, masses=masses)


class LimitedMisclassification(Misclassification):
    """Let each cell be misread at any rates within the limits."""

    name = "misclassification within limits"
    widens = True

    def accepts(self, problem: Problem) -> bool | str:
        if len(self.relaxations) > 1:
            return (
                "rates under at_least= may already differ with the other variables, so each would "
                "have to be undone first; drop by= from it"
            )
        return super().accepts(problem)

    @property
    def notes(self) -> tuple[str, ...]:
        (name,) = self.restores
        outcome = self.problem.data.table([self.problem.outcome])[self.problem.outcome]  # type: ignore[union-attr]
        held = "" if outcome.binary else f", but not with {outcome.name}"
        return (f"The rates at which {name} is misread may differ with the other variables{held}.",)

    def correct(self, recorded: Distribution, values: Values, *, apart: bool) -> list[Distribution]:
        recorded = self._chance_checked(recorded, values)
        if not recorded.rows.binary:
            return self._by_rates(recorded, values)
        (name,) = self.restores
        options = []
        kept = []
        for cell, mass in recorded.masses.items():
            if not self._is_read(recorded, cell):
                kept.append((cell, mass))
            elif recorded.level(cell, name):
                other = recorded.moved(cell, {name: 0})
                total = mass + recorded.masses[other]
                ((sensitivity, specificity),) = self._rates_in(recorded, cell, values)
                least = extreme(
                    [(mass - total * (1 - specificity)) * (1 / specificity), Dual(0.0)], 1
                )
                most = extreme([mass * (1 / sensitivity), total], -1)
                options.append([[(cell, end), (other, total - end)] for end in (least, most)])
        together = name == recorded.rows.outcome and not apart
        return corners(recorded, options, kept, together=together)

    def _by_rates(self, recorded: Distribution, values: Values) -> list[Distribution]:
        """Take each rate at its limit and at 1, alike for all values of a continuous outcome."""
        (name,) = self.restores
        rows = recorded.rows
        options = []
        for levels in recorded.totals:
            if not recorded.level(positive := Cell(levels, MISSING), name):
                continue
            negative = recorded.moved(positive, {name: 0})
            masses = [recorded.totals[each.levels].value for each in (negative, positive)]
            limits = []
            for rate, mass in zip(
                self._rates_in(recorded, positive, values)[0], masses, strict=True
            ):
                most = mass / sum(masses) * (_NEARLY_ALL if rows.fitted else 1 - 1e-6)
                swamped = rows.mean(1 - rate > most) > 0.05 * rows.fitted
                recorded = replace(recorded, unbounded=recorded.unbounded | swamped)
                limits.append((np.maximum(rate, 1 - most), np.ones((1, 1))))
            pair = [c for c in recorded.masses if c.levels in (levels, negative.levels)]
            options.append([
                [
                    (recorded.moved(cell, {name: truth}), recorded.masses[cell] * weight)
                    for cell in pair
                    for truth, weight in enumerate(true_shares(recorded.level(cell, name), *rates))
                ]
                for rates in product(*limits)
            ])  # fmt: skip
        return corners(recorded, options, [], together=False)
