"""Lee's (2009) bounds on the effect among those who would be recorded in either arm."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from assumptio.data.table import Table
from assumptio.display.tables import number
from assumptio.engines.missing.recording import monotone_recording, randomised, unused_by_bounds
from assumptio.engines.missing.trimming import LeeEnd, TrimmedArm
from assumptio.errors import InputError, Refused, listing
from assumptio.estimation.arms import CellContrast
from assumptio.estimation.cells import cells_suffice
from assumptio.estimation.comparison import Comparison, comparison_of
from assumptio.estimation.default import nuisances_for
from assumptio.estimation.terms import adjusting
from assumptio.inference.surface import NormalSurface
from assumptio.language.assumptions.base import Assumption, CompleteCases, Support
from assumptio.language.assumptions.shape import Monotone
from assumptio.language.declaration import check_level
from assumptio.language.estimands import Effect
from assumptio.language.estimators.adjustment import Standardized
from assumptio.problem.missingness import marks_recording, missing_note, recorded_rows
from assumptio.problem.problem import Problem
from assumptio.results.conflict import Conflict
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis
from assumptio_solvers.arrays import Floats, Integers, Mask

_ROUNDING = 1e-12
_ENOUGH = 30  # recorded units in each arm of each stratum, for an interval that trims within them
_CLEAR = 4.0  # standard errors between the rates, for the set's width to be trusted


@dataclass(frozen=True, repr=False)
class Reversal(Conflict):
    """The arm that ``conflict`` says is recorded more often is recorded less often, by ``excess``."""

    conflict: tuple[Assumption, ...]
    excess: float
    p_value: float
    where: str = ""

    def rejected_at(self, level: float) -> bool:
        return self.p_value < (1 - check_level(level)) / 2

    def headline(self) -> str:
        return (
            f"The data contradict {listing(self.conflict)}: {self._verdict}. The rates of recording "
            f"differ the other way{self.where}, by {number(self.excess)}."
        )

    def to_frame(self) -> pd.DataFrame:
        row = {"excess": self.excess, "p_value": self.p_value, "status": self.status}
        return pd.DataFrame([{"assumption": listing(self.conflict), **row}])


def _treated_is_fuller(
    table: Table, declared: Monotone, average: CellContrast, recorded: Mask
) -> bool:
    def rises(name: str, low: Mask, high: Mask) -> bool | None:
        column = table[name]
        if column.factor and column.scores is None and not column.ordered:
            return None
        return bool(column.values[high][0] > column.values[low][0])

    marks = rises(declared.b, ~recorded, recorded) if not recorded.all() else True
    if marks is None:
        raise InputError(
            f"The levels of {declared.b!r} have no order, so {declared!r} has no direction. Give "
            "Levels, or code it as 1 for recorded and 0 for not."
        )
    # Labels with no order of their own rise from the control to the treated.
    raised = (
        rises(declared.a, average.design.arms[0].rows, average.design.arms[1].rows) is not False
    )
    return (marks == raised) != declared.decreasing


def _covariates(problem: Problem, table: Table, estimand: Comparison) -> tuple[str, ...]:
    estimand.arms(table)
    if cells_suffice(table, estimand, problem.covariates):
        return problem.covariates
    if randomised(problem) and problem.estimator is None and table[estimand.treatment].discrete:
        return ()
    raise Refused(
        "Lee's bounds compare two arms within strata, but the values of "
        f"{listing((estimand.treatment, *problem.covariates))} do not form strata that each hold "
        "both arms. Bin the continuous ones, or merge rare levels."
    )


def _direction_note(estimand: Effect, treated_is_fuller: bool) -> str:
    levels = estimand.contrast[:: -1 if treated_is_fuller else 1]
    fuller, sparser = (f"{estimand.treatment} = {level}" for level in levels)
    return f"Whoever is recorded under {sparser} is taken to be recorded under {fuller}."


def _check_marker(problem: Problem, declared: Monotone) -> None:
    if not marks_recording(problem, marker := declared.b):
        raise InputError(
            f"{declared!r} covers the missing values of {problem.outcome!r} only if "
            f"{marker!r} takes one value in just the rows where it is recorded, and another in "
            "the rest. Correct that column, or assume Support or MissingAtRandom."
        )


def _check_both_arms_recorded(problem: Problem, average: CellContrast) -> None:
    recorded = average.nuisances.recorded
    for arm in average.design.arms:
        if not (arm.rows & recorded & (average.representer != 0)).any():
            raise InputError(
                f"{problem.outcome!r} is missing in every row{arm.where}, so nobody is recorded in "
                "both arms. Use Support alone for bounds on the whole effect."
            )


def _rows_by_stratum(table: Table, names: Sequence[str], used: Integers) -> list[Integers]:
    codes = table.strata(names)[0][used]
    strata = np.split(used[np.argsort(codes, kind="stable")], np.cumsum(np.bincount(codes))[:-1])
    return [rows for rows in strata if len(rows)]


class LeeSurface(NormalSurface):
    """The arm that is recorded more often, trimmed from above and from below."""

    monotone = monotone_confidence = True

    def __init__(self, problem: Problem) -> None:
        estimand = problem.estimand
        self.declared = monotone_recording(problem)[:1]
        assert isinstance(estimand, Effect)
        table = problem.table(missing_outcome=True)
        recorded_rows(problem, table)
        _check_marker(problem, self.declared[0])
        comparison = comparison_of(estimand)
        assert comparison is not None
        names = _covariates(problem, table, comparison)
        average = CellContrast(nuisances_for(problem, table, Standardized()), names)
        table = average.table
        self.recorded = recorded = average.nuisances.recorded
        self.treated = _treated_is_fuller(table, self.declared[0], average, recorded)
        fuller = average.design.arms[int(self.treated)].rows
        y = table[problem.outcome].numbers()
        _check_both_arms_recorded(problem, average)
        used = np.flatnonzero(average.representer != 0)
        strata = _rows_by_stratum(table, names, used)
        pooled = TrimmedArm(average, y, fuller, [used])
        self.dof = average.design.dof(average.representer * recorded)
        self.gap, self.gap_error = self._gap(pooled)
        self.trimmed = max(self.gap, 0.0) / (pooled.always + max(self.gap, 0.0))
        self.reversals = self._reversals(pooled, strata, names)
        worst = min(self.reversals, key=lambda each: each.p_value, default=None)
        self.empty = self.gap < -_ROUNDING or (worst is not None and worst.rejected)
        self.limits = self.found = self._ends(pooled)
        self.loose = ""
        notes = [missing_note(problem, table, recorded)]
        if len(names) < len(problem.covariates):
            self.loose = f"{', '.join(problem.covariates)} do not form strata and are not used."
        elif worst is not None:
            self.loose = (
                f"Within sampling noise, the rates differ the other way{worst.where}, so the "
                "strata are trimmed together."
            )
        elif len(strata) > 1:
            self.found = self._ends(TrimmedArm(average, y, fuller, strata))
            if table.sampling.exact or self._smallest(pooled, strata) >= _ENOUGH:
                self.limits = self.found
            else:
                notes.append("Some strata are small, so intervals trim all of them together.")
        notes.append(_direction_note(estimand, self.treated))
        self.basis = Basis(
            f"Lee's trimmed means {adjusting(names)}",
            (*self.declared, *problem.assumed(Support)),
            unused=unused_by_bounds(problem, trimmed=True) + problem.assumed(CompleteCases),
            notes=tuple(notes),
            label=f"{estimand.label} among those always recorded",
        )

    def _gap(self, pooled: TrimmedArm) -> tuple[float, float]:
        gap = pooled.contrast(self.recorded.astype(float))
        return float(gap.value), np.inf if gap.moments.obstacle else float(gap.se)

    def _smallest(self, pooled: TrimmedArm, strata: list[Integers]) -> float:
        arms = (pooled.fuller & self.recorded, pooled.other & self.recorded)
        return min(pooled.sampling.take(rows[arm[rows]]).units for rows in strata for arm in arms)

    def _reversals(
        self, pooled: TrimmedArm, strata: list[Integers], names: tuple[str, ...]
    ) -> list[Reversal]:
        """Test the rates overall and in each stratum, sharing the level among the tests."""
        table = pooled.average.table
        groups = [(np.concatenate(strata), "")]
        if len(strata) > 1:
            groups += [(rows, f" where {table.describe(names, rows[0])}") for rows in strata]
        reversals = []
        for rows, where in groups:
            sampling = table.sampling.take(rows)
            seen = self.recorded[rows].astype(float)
            weights = pooled.sign * pooled.average.representer[rows]
            weights = weights / sampling.mean(np.maximum(weights, 0))
            if (excess := -float(sampling.mean(weights * seen))) > _ROUNDING:
                # Centring on the common rate keeps a small stratum from looking certain.
                influence = weights * (seen - sampling.mean(seen))
                error = np.linalg.norm(pooled.average.design.take(rows).scores(influence))
                p_value = min(len(groups) * special.ndtr(-excess / error), 1.0) if error else 0.0
                reversals.append(Reversal(self.declared, excess, float(p_value), where))
        return reversals

    def _ends(self, trimming: TrimmedArm) -> tuple[LeeEnd, LeeEnd]:
        lower, upper = (trimming.least(trimming.sign * sign) for sign in (1, -1))
        return lower, replace(upper, value=max(-upper.value, lower.value))

    def sets(self, points: Floats) -> Sets:
        lower, upper = (np.full(len(points), np.nan if self.empty else e.value) for e in self.found)
        return Sets(lower, upper)

    def estimates(self, points: Floats) -> tuple[Sets, Floats, Floats]:
        lower, upper = self.limits
        ones = np.ones(len(points))
        if lower.obstacle:
            raise Refused(lower.obstacle)
        ends = Sets(ones * (lower.value - lower.optimism), ones * (upper.value + upper.optimism))
        return ends, ones * lower.se, ones * upper.se

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        sets = super().confidence(points, level, sides)
        tail = (1 - level) / sides
        if self.empty and any(each.p_value < tail for each in self.reversals):
            return Sets(sets.lower * np.nan, sets.upper * np.nan)
        return sets

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        if self.empty or self.gap < _CLEAR * self.gap_error:
            return self.confidence(points, level, 2)
        return super().parameter_confidence(points, level)

    def diagnostics(self, point: Floats) -> dict[str, float]:
        return {"trimmed_share": self.trimmed}

    def refutation(self, point: Floats) -> Reversal:
        return min(self.reversals, key=lambda each: each.p_value)

    def account(self, point: Floats) -> Account:
        if self.empty:
            return Account("sharp", self.refutation(point).headline())
        who = "It is the effect among those recorded in either arm, not among everyone."
        if self.loose:
            return Account(
                "conservative", f"{who} {self.loose} Trimming within strata could narrow it."
            )
        return Account(
            "sharp",
            f"{who} Each end is attained if the {self.trimmed:.1%} who are recorded only in the "
            "fuller arm have its highest outcomes, or its lowest.",
        )
