"""Confidence limits for a program's ends, which have kinks wherever two terms tie."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import optimize, sparse

from assumptio.engines.convex.quantities import ranges
from assumptio.engines.convex.sweep import Sweep
from assumptio.engines.convex.variables import Span, span
from assumptio.language.assumptions.shape import MTR
from assumptio.language.estimands import ATE, ATT, LATE
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats
from assumptio_solvers.cell_programs import COST, DIVISOR, FIRST_ROW
from assumptio_solvers.intersection_bounds import Terms, harvest
from assumptio_solvers.linear_programs import Program, Repair, ends, feasible, orientation

#: Whether the lower limit is needed, and whether the upper one is.
Wanted = tuple[bool, bool]
BOTH = True, True
_REMEMBERED = 64
_SPENT_ON_FIT = 0.2  # of a tail, since an interval that is empty also fails to cover


class Inference:
    """Intersection bounds and projection, for a statement whose data have sampling error."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep, self.statement, self.tally = sweep, sweep.statement, sweep.statement.tally
        self.template = self.statement.template
        self.loose = self.template.rows_with(
            np.arange(self.tally.count) >= self.statement.first_statistic
        )
        self._harvests: Memo[Terms | float] = Memo(_REMEMBERED)

    def possible(self, point: Floats) -> Span:
        """Return an interval that holds the target whatever the data."""
        plan = self.statement.plan
        lo, hi = span(plan.target, ranges(self.statement.units))
        if isinstance(estimand := plan.problem.estimand, ATE | ATT | LATE):
            control, treated = map(plan.variables[plan.treatment].code, estimand.contrast)
            for rule, position in plan.rules.items():
                if not isinstance(rule, MTR):
                    continue
                # Units that break the rule are a share of everyone, and may be all of a subgroup.
                share = 0.0 if position is None else float(point[position])
                if share and (not isinstance(estimand, ATE) or estimand.given is not None):
                    continue
                if (control < treated) != rule.decreasing:
                    lo = share * lo if share else 0.0
                else:
                    hi = share * hi if share else 0.0
        return lo, hi

    def boxed(self, point: Floats, tail: float, guaranteed: bool = False) -> Program:
        """Return the program over a box that holds the true cells, but for twice ``tail``."""
        values, first = self.statement.values(point), self.statement.first_statistic
        least, most = self.tally.box(self.statement.statistics, tail, guaranteed)
        least[:first] = most[:first] = values[:first]
        return self.template.over(values, least, most)

    def projection(self, point: Floats, tail: float, guaranteed: bool) -> Span:
        """Return the least and the greatest target at any cells in the box."""
        program = self.boxed(point, min(tail, 0.5), guaranteed)
        if program.divisor is not None and self._upright():
            program = program.restricted(program.divisor[None])  # as it is at the true cells
        return self.sweep.solved(program, point)

    def _upright(self) -> bool:
        """Whether the divisor is a sum of probabilities, or otherwise cannot be negative."""
        entries = self.template.entries.take(self.template.entries.row == DIVISOR)
        return bool((entries.coefficient >= 0).all() and not self.statement.units.free)

    def _terms(self, point: Floats, program: Program, top: float, bottom: float) -> Terms | float:
        """Return the terms of the least value of ``top * cost + bottom * divisor``."""

        def harvested() -> Terms | float:
            values, noise = self.statement.values(point), self.tally.noise
            assert noise is not None

            def slopes(x: Floats) -> sparse.csr_array:
                lines = self.template.derivatives(values, x)
                cost = top * lines[[COST]] + bottom * lines[[DIVISOR]]
                return sparse.vstack([cost, lines[FIRST_ROW:]], format="csr")

            cost = top * program.cost + (0 if program.divisor is None else bottom * program.divisor)
            return harvest(program, cost, self.loose, slopes, noise)

        return self._harvests.get((point.tobytes(), top, bottom), harvested)

    def _limit(
        self, point: Floats, program: Program, tail: float, top: float, bottom: float = 0
    ) -> float:
        terms = self._terms(point, program, top, bottom)
        return terms if isinstance(terms, float) else terms.limit(tail)

    def _ratio(self, point: Floats, program: Program, tail: float, wanted: Wanted) -> Span:
        """Keep each r for which cost - r * divisor may reach 0, as Fieller (1954) does."""
        nearest = Repair(program, self.loose).nearest(program.constant)
        if nearest is None:
            return math.nan, math.nan
        near = replace(program, constant=nearest)
        way, (least, most), possible = orientation(near), ends(near), self.possible(point)
        if not way or math.isnan(least):
            return possible

        assert program.divisor is not None
        size = np.abs(program.cost).max() or 1.0
        unit = size / (np.abs(program.divisor).max() or 1.0)

        def margin(sign: float, r: float) -> float:
            return self._limit(point, program, tail, way * sign, -way * r) + 1e-11 * size

        lower, upper = possible
        if wanted[0]:
            lower = _last_cleared(partial(margin, 1.0), least, lower, unit)
        if wanted[1]:
            upper = -_last_cleared(partial(margin, -1.0), -most, -upper, unit)
        return lower, upper

    def intersection(self, point: Floats, tail: float, wanted: Wanted) -> Span:
        """Return the limits of Chernozhukov, Lee and Rosen (2013); they may cross."""
        program = self.template.at(self.statement.values(point))
        if program.divisor is not None:
            return self._ratio(point, program, tail, wanted)
        return (
            self._limit(point, program, tail, 1.0) if wanted[0] else -math.inf,
            -self._limit(point, program, tail, -1.0) if wanted[1] else math.inf,
        )

    def rejects(self, point: Floats, tail: float) -> bool:
        """Whether the data miss the assumptions by more than noise.

        Where the rows are linear in the cells, that is when no cells in the box fit. Elsewhere a
        box is needlessly wide, so it is when the least total violation is surely positive.
        """
        entries, noise = self.template.entries, self.tally.noise
        assert noise is not None
        random = (self.template.plain_factors >= self.statement.first_statistic).sum(axis=1)
        if self.statement.curved:
            return math.isnan(self.sweep.solved(self.boxed(point, min(tail, 0.5)), point)[0])
        if (random <= (entries.column < 0))[entries.row >= FIRST_ROW].all():
            return not feasible(self.boxed(point, min(tail, 0.5)))

        def harvested() -> Terms | float:
            values = self.statement.values(point)
            repair = Repair(self.template.at(values), self.loose).solver

            def slopes(x: Floats) -> sparse.csr_array:
                lines = self.template.derivatives(values, x[: len(self.template.free)])
                return sparse.vstack([0 * lines[[COST]], lines[FIRST_ROW:]], format="csr")

            return harvest(repair.program, repair.cost, self.loose, slopes, noise)

        terms = self._harvests.get(point.tobytes(), harvested)
        return isinstance(terms, float) or terms.limit(tail * _SPENT_ON_FIT) > 1e-9


def _last_cleared(
    margin: Callable[[float], float], start: float, floor: float, unit: float
) -> float:
    """Return where a margin that falls as r rises is 0, searching from the estimate ``start``."""
    if not math.isfinite(start):
        return floor
    step = 0.05 * max(abs(start), unit)
    way = 1 if margin(start) >= 0 else -1
    near = start
    for _ in range(12):
        far = max(near + way * step, floor)
        if (margin(far) >= 0) != (way > 0):
            return float(optimize.brentq(margin, near, far, xtol=1e-3 * step))
        if far == floor:
            break
        near, step = far, 4 * step
    return start if way > 0 else floor
