"""Complete the outcomes that are missing.

At each value of the covariates, and in each arm, the missing outcomes are given the distribution of
the recorded ones: as it is (missing at random), moved as a whole by a shift, or tilted as far as a
limit on the odds of being recorded allows. Or they are put at an end of the outcome's range.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from assumptio.data.rewritten import RewrittenData
from assumptio.data.sources import Data
from assumptio.errors import InputError
from assumptio.estimation.cells import strata_of, uncovered
from assumptio.estimation.nuisances import Names
from assumptio.estimation.store import nuisances_of
from assumptio.language.assumptions.base import Assumption, Stage, Support
from assumptio.language.assumptions.missing import MissingAtRandom
from assumptio.language.estimands import LATE
from assumptio.language.estimators.learned import IPW
from assumptio.language.relaxations.missing import OutcomeShift
from assumptio.language.relaxations.weighting import MSM
from assumptio.problem.missingness import auxiliary, missing_note, recorded_rows, regressors
from assumptio.problem.problem import Problem
from assumptio.reductions.base import Reduction
from assumptio.reductions.correction import Correction, corners
from assumptio.reductions.distribution import (
    EVENT,
    NO_EVENT,
    Cell,
    Check,
    Distribution,
    Values,
    level_values,
)
from assumptio.reductions.outcomes import (
    GREATEST_LIMIT,
    MISSING,
    Outcome,
    PointMass,
    Tail,
    Translated,
    unseen_mean,
)
from assumptio.reductions.rows import rewritten
from assumptio.results.infeasible import Infeasible
from assumptio.results.sets import magnitude
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.duals import Dual
from assumptio_solvers.sampling import group_means

_Masses = list[tuple[Cell, Dual]]


def _with_risk(levels: tuple[int, ...], mass: Dual, risk: Dual) -> _Masses:
    events = mass * risk
    return [(Cell(levels, EVENT), events), (Cell(levels, NO_EVENT), mass - events)]


def _out_of_range(low: float, high: float) -> Infeasible:
    return Infeasible(
        f"The unrecorded outcomes of some arm would average outside {low:g} to {high:g}."
    )


class CompleteOutcomes(Correction):
    """Missingness at random, or shifts away from it."""

    name = "missing outcomes"
    refits_alone = False

    def __init__(self, problem: Problem, *relaxations: Any) -> None:
        super().__init__(problem, *relaxations)
        self.restores = (problem.outcome,)
        self.shifts = tuple(each for each in relaxations if isinstance(each, OutcomeShift))
        self.variables = tuple(v for each in self.shifts for v in each.variables)
        if self.shifts and isinstance(problem.data, Data):
            self.signed = problem.read([problem.outcome])[problem.outcome].binary

    @classmethod
    def resolve(cls, problem: Problem) -> Problem:
        """Point a Mean's MSM at missingness, and declare the assumption that is relaxed."""
        assumption = MissingAtRandom(problem.outcome)
        for each in problem.relaxed(MSM):
            if each.of is None and not problem.estimand.treatments:
                problem = problem.swapping(each, replace(each, of=assumption))
            elif isinstance(each.of, MissingAtRandom) and each.of != assumption:
                raise InputError(f"{each!r} must name the outcome, {problem.outcome!r}.")
        relaxed = [
            node
            for each in problem.relaxed_at(Stage.MISSINGNESS)
            for node in each.weakens(problem.estimand, problem.assumptions)
        ]
        return replace(problem, assumptions=tuple(dict.fromkeys([*problem.assumptions, *relaxed])))

    @classmethod
    def find(cls, problem: Problem) -> list[Reduction]:
        assumption = MissingAtRandom(problem.outcome)
        if limits := [each for each in problem.relaxed(MSM) if each.of == assumption]:
            return [TiltOutcomes(problem, *limits)]
        if shifts := problem.relaxed(OutcomeShift):
            return [cls(problem, *shifts)]
        if problem.relaxed_at(Stage.MISSINGNESS) or not problem.keeps_missing_outcomes:
            return []
        if not problem.outcome_is_missing:
            return []
        return [(cls if assumption in problem.assumptions else WorstOutcomes)(problem)]

    @property
    def nodes(self) -> tuple[Assumption, ...]:
        return (MissingAtRandom(self.problem.outcome),)

    @property
    def uses(self) -> tuple[Assumption, ...]:
        return (*self.nodes, *self.problem.assumed(Support))

    @property
    def notes(self) -> tuple[str, ...]:
        table = self.problem.table(missing_outcome=True)
        column = table[self.problem.outcome]
        notes = (missing_note(self.problem, table, ~column.missing),)
        moved = "risk" if column.binary else "whole distribution, and not only their mean"
        return (*notes, *[f"A shift moves the missing outcomes' {moved}."] * bool(self.shifts))

    def accepts(self, problem: Problem) -> bool | str:
        if (verdict := super().accepts(problem)) is not True:
            return verdict
        table = problem.table(missing_outcome=True)
        missing = ~recorded_rows(problem, table)
        for shift in (each for each in self.shifts if each.where is not None):
            if problem.outcome in shift.variables:
                raise InputError(
                    f"where= cannot name {problem.outcome!r}, which is unknown in those rows."
                )
            if not (missing & table.evaluate(shift.where)).any():
                raise InputError(
                    f"No outcome is missing where {shift.where}, so drop {shift.name!r}."
                )
        return True

    def simplified(self, problem: Problem) -> Problem:
        kept = tuple(each for each in problem.assumptions if each not in self.nodes)
        return replace(problem.without(*self.relaxations), assumptions=kept)

    def _shift(self, values: Any, evaluate: Any) -> Any:
        return sum(
            values[each.name] * (1.0 if each.where is None else evaluate(each.where))
            for each in self.shifts
        )

    def _filled(self, recorded: Distribution, cell: Cell, values: Values, side: int) -> _Masses:
        """Return the masses that take the place of one cell's missing outcomes."""
        mass = recorded.masses[cell]
        seen = recorded.outcome_at(cell.levels)
        shift = self._shift(values, partial(recorded.evaluate, levels=cell.levels))
        if recorded.rows.binary:
            return _with_risk(cell.levels, mass, seen.mean + shift)
        if self.shifts:
            return [(Cell(cell.levels, Translated(seen, shift)), mass)]
        return _in_proportion(recorded, cell.levels, mass)

    def correct(self, recorded: Distribution, values: Values, *, apart: bool) -> list[Distribution]:
        lost = [cell for cell in recorded.masses if cell.outcome is MISSING]
        kept = [(cell, mass) for cell, mass in recorded.masses.items() if cell not in lost]
        if self.widens:
            options = [[self._filled(recorded, c, values, side) for side in (-1, 1)] for c in lost]
            return corners(recorded, options, kept, together=not apart)
        filled = {cell: self._filled(recorded, cell, values, 0) for cell in lost}
        completed = recorded.with_masses([*kept, *(m for each in filled.values() for m in each)])
        for cell, masses in filled.items() if self.shifts and not apart else ():
            completed = self._range_checked(completed, recorded.masses[cell], masses)
        return [completed]

    def _range_checked(self, completed: Distribution, lost: Dual, filled: _Masses) -> Distribution:
        rows = completed.rows
        low, high = self.problem.outcome_range(binary=rows.binary)
        if np.isinf([low, high]).all():
            return completed
        total: Any = sum(mass * cell.outcome.mean for cell, mass in filled)
        size = rows.mean(lost.value)
        mean = rows.mean(total.value) / np.maximum(size, 1e-300)
        rounding = 1e-9 * magnitude(low, high)
        inside = (size <= 0) | ((mean >= low - rounding) & (mean <= high + rounding))
        return completed.checking(
            Check(np.where(inside, np.nan, 0.0), partial(_out_of_range, low, high))
        )

    def _odds(self, problem: Problem, variables: Names) -> tuple[Any, Floats]:
        """Return the rows, and each one's odds of being missing."""
        adjusted = [v for v in variables if v not in problem.estimand.variables]
        table = problem.table(adjusted, missing_outcome=True, whole=True)
        missing: Mask = table[problem.outcome].missing
        strata = strata_of(table, variables)
        if strata is not None and not uncovered(strata, ~missing, missing).any():
            share = group_means(strata, table.sampling.share, missing)[strata]
            return table, share / (1 - share)
        nuisances = nuisances_of(problem, table, None, IPW())
        odds = nuisances.odds(nuisances.recorded, variables, both=False).values
        return nuisances.table, odds

    def apply(self, problem: Problem, values: Mapping[str, float]) -> Problem:
        """Let each recorded row stand, by its odds, for the missing rows that are like it."""
        instruments = (problem.estimand.instrument,) if isinstance(problem.estimand, LATE) else ()
        variables = (*instruments, *regressors(problem), *auxiliary(problem).names)
        table, odds = self._odds(problem, tuple(dict.fromkeys(variables)))
        column = table[problem.outcome]
        seen = np.flatnonzero(~column.missing)
        shift = np.broadcast_to(self._shift(values, table.evaluate), len(table))[seen]
        odds = odds[seen]
        simpler = self.simplified(problem)
        if not shift.any():
            weighted = rewritten(simpler, table, weights=1 + odds, rows=seen)
            if isinstance(weighted.data, RewrittenData) and not self.relaxations:
                assert isinstance(problem.data, Data)
                weighted.data.incomplete = problem.data
            return weighted

        low, high = problem.outcome_range(binary=column.binary)
        mass = table.sampling.mass[seen] * odds
        arms = table.strata([v for v in problem.estimand.treatments if table[v].discrete])[0][seen]
        means = group_means(arms, mass, column.numbers()[seen] + shift)[np.bincount(arms, mass) > 0]
        faults = [_out_of_range(low, high)] * bool((means < low).any() or (means > high).any())
        if column.binary:
            risk = column.numbers()[seen] * (1 + odds) + odds * shift
            outcomes = np.repeat(level_values(column), len(seen))
            weights = np.concatenate([1 + odds - risk, risk])
        else:
            outcomes = np.concatenate([column.values[seen], column.values[seen] + shift])
            weights = np.concatenate([np.ones(len(seen)), odds])
        return rewritten(
            simpler, table, {column.name: outcomes},
            weights=weights, rows=np.tile(seen, 2), impossible=faults,
        )  # fmt: skip


def _in_proportion(recorded: Distribution, levels: tuple[int, ...], mass: Dual) -> _Masses:
    """Share a mass among the recorded outcomes at some levels."""
    seen = {
        c: m for c, m in recorded.masses.items() if c.levels == levels and c.outcome is not MISSING
    }
    if len(seen) == 1:
        return [(next(iter(seen)), mass)]
    total: Any = sum(seen.values())
    return [(cell, mass * seen_mass.over(total)) for cell, seen_mass in seen.items()]


class TiltOutcomes(CompleteOutcomes):
    """The marginal sensitivity model of being recorded."""

    name = "missing outcomes within limits"
    widens = True

    def accepts(self, problem: Problem) -> bool | str:
        limit: Any = self.relaxations[0]
        if limit.method not in (None, "dvds"):
            return "with other relaxations, missing outcomes are bounded by method='dvds' alone"
        return super().accepts(problem)

    def _filled(self, recorded: Distribution, cell: Cell, values: Values, side: int) -> _Masses:
        mass = recorded.masses[cell]
        seen = recorded.outcome_at(cell.levels)
        limit = np.minimum(values[self.parameters[0].name], GREATEST_LIMIT)
        if recorded.rows.binary:
            return _with_risk(cell.levels, mass, unseen_mean(seen, limit, side))
        tail: Outcome = Tail(seen, limit, side)
        return [
            *_in_proportion(recorded, cell.levels, mass * (1 / limit)),
            (Cell(cell.levels, tail), mass * (1 - 1 / limit)),
        ]


class WorstOutcomes(CompleteOutcomes):
    """Horowitz and Manski's (2000) bounds, from the outcome's range alone."""

    name = "missing outcomes at their worst"
    widens = True

    def _range(self) -> tuple[float, float]:
        outcome = self.problem.outcome
        return self.problem.outcome_range(binary=self.problem.read([outcome])[outcome].binary)

    def accepts(self, problem: Problem) -> bool | str:
        if not np.isfinite(self._range()).all():
            return (
                "outcomes with no bound on one side leave nothing to correct; give Support two ends"
            )
        return super().accepts(problem)

    def _filled(self, recorded: Distribution, cell: Cell, values: Values, side: int) -> _Masses:
        end = PointMass(float(self._range()[side > 0]))
        return [(Cell(cell.levels, end), recorded.masses[cell])]
