"""Confidence limits for a program's ends, which have kinks wherever two terms tie.

By duality a lower end is the largest of many terms, one for each vertex of the dual. Intersection
bounds take each term less k standard errors, and then the largest (Chernozhukov, Lee and Rosen 2013).
A projection instead solves the program over a box of limits on all of its statistics.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import optimize, sparse

from assumptio.engines.convex.possible import possible_range
from assumptio.engines.convex.sampling_error import SamplingError
from assumptio.engines.convex.sweep import Sweep
from assumptio.engines.convex.variables import Span
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats
from assumptio_solvers.cell_programs import COST, DIVISOR, FIRST_ROW
from assumptio_solvers.intersection_bounds import DualTerms, collect_dual_vertices
from assumptio_solvers.linear_programs import (
    LinearProgram,
    Repair,
    ends,
    feasible,
    orientation,
    scale_of,
)

#: Whether the lower limit is needed, and whether the upper one is.
Wanted = tuple[bool, bool]
BOTH = True, True
_REMEMBERED = 64
_FEW_CELLS = 32
SPENT_ON_FIT = 0.4  # of a tail, since an interval that is empty also fails to cover


class Inference:
    """Intersection bounds and projection, for a program whose data have sampling error."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep
        self.program = sweep.program
        self.errors = SamplingError(sweep.program.statistics)
        self.parametrised = sweep.program.parametrised
        self._vertices: Memo[DualTerms | float] = Memo(_REMEMBERED)

    def boxed(self, point: Floats, tail: float, guaranteed: bool = False) -> LinearProgram:
        """Return the program over a box that holds the true cells, but for twice ``tail``."""
        values = self.program.values(point)
        first = self.program.first_statistic
        least, most = self.errors.box(len(self.program.used_statistics), tail, guaranteed)
        least[:first] = most[:first] = values[:first]
        return self.parametrised.over(values, least, most)

    def projection(self, point: Floats, tail: float, guaranteed: bool) -> Span:
        """Return the least and the greatest target at any cells in the box."""
        linear = self.boxed(point, min(tail, 0.5), guaranteed)
        if linear.divisor is not None and self._upright():
            linear = linear.restricted(linear.divisor[None])  # as it is at the true cells
        return self.sweep.solved(linear, point)

    def _upright(self) -> bool:
        """Whether the divisor is a sum of probabilities, or otherwise cannot be negative."""
        entries = self.parametrised.entries.take(self.parametrised.entries.row == DIVISOR)
        return bool((entries.coefficient >= 0).all() and not self.program.unknowns.free)

    def _terms(
        self, point: Floats, linear: LinearProgram, top: float, bottom: float
    ) -> DualTerms | float:
        """Return the terms of the least value of ``top * cost + bottom * divisor``."""

        def collected() -> DualTerms | float:
            values = self.program.values(point)
            covariance = self.errors.covariance

            def slopes(x: Floats) -> sparse.csr_array:
                lines = self.parametrised.derivatives(values, x)
                cost = top * lines[[COST]] + bottom * lines[[DIVISOR]]
                return sparse.vstack([cost, lines[FIRST_ROW:]], format="csr")

            cost = top * linear.cost + (0 if linear.divisor is None else bottom * linear.divisor)
            return collect_dual_vertices(
                linear, cost, self.program.estimated_rows, slopes, covariance
            )

        return self._vertices.get((point.tobytes(), top, bottom), collected)

    def _limit(
        self, point: Floats, linear: LinearProgram, tail: float, top: float, bottom: float = 0
    ) -> float:
        terms = self._terms(point, linear, top, bottom)
        return terms if isinstance(terms, float) else terms.limit(tail)

    def _ratio(self, point: Floats, linear: LinearProgram, tail: float, wanted: Wanted) -> Span:
        """Keep each r for which cost - r * divisor may reach 0, as Fieller (1954) does."""
        nearest = Repair(linear, self.program.estimated_rows).nearest(linear.constant)
        if nearest is None:
            return math.nan, math.nan
        near = replace(linear, constant=nearest)
        way = orientation(near)
        least, most = ends(near)
        lo, hi = possible_range(self.program.layout, point[None])
        possible = float(lo[0]), float(hi[0])
        if not way or math.isnan(least):
            return possible

        assert linear.divisor is not None
        size = scale_of(linear.cost)
        unit = size / scale_of(linear.divisor)

        def margin(sign: float, r: float) -> float:
            return self._limit(point, linear, tail, way * sign, -way * r) + 1e-11 * size

        lower, upper = possible
        if wanted[0]:
            lower = last_cleared(partial(margin, 1.0), least, lower, unit)
        if wanted[1]:
            upper = -last_cleared(partial(margin, -1.0), -most, -upper, unit)
        return lower, upper

    def intersection(self, point: Floats, tail: float, wanted: Wanted) -> Span:
        """Return the limits of Chernozhukov, Lee and Rosen (2013); they may cross."""
        linear = self.program.at(point)
        if linear.divisor is not None:
            return self._ratio(point, linear, tail, wanted)
        return (
            self._limit(point, linear, tail, 1.0) if wanted[0] else -math.inf,
            -self._limit(point, linear, tail, -1.0) if wanted[1] else math.inf,
        )

    def intersection_or_projection(self, point: Floats, tail: float, wanted: Wanted) -> Span:
        """Return intersection bounds, or the projection where those cross; NaN if the data reject."""
        fits = not np.isnan(self.sweep.ends(point[None])[0][0])
        if not fits and self.rejects(point, tail):
            return math.nan, math.nan
        # Only the limits of cells that nothing fits can cross, and it takes both to see that.
        lower, upper = self.intersection(point, tail, wanted if fits else BOTH)
        crossed = lower > upper + 1e-12 * self.program.size and tail <= 0.25
        if crossed or math.isnan(lower) or math.isnan(upper):
            return self.projection(point, tail, False)
        return lower, upper

    def rejects(self, point: Floats, tail: float) -> bool:
        """Whether the data miss the assumptions by more than noise.

        They do if the least total violation is surely positive. Where the rows are linear in the
        cells, they also do if no cells in the box fit. That test is weaker but takes one solve, and
        a large program has it alone.
        """
        entries = self.parametrised.entries
        covariance = self.errors.covariance
        if self.program.nonlinear:
            return math.isnan(self.sweep.solved(self.boxed(point, min(tail, 0.5)), point)[0])
        estimated = (self.parametrised.plain_factors >= self.program.first_statistic).sum(axis=1)
        if (estimated <= (entries.column < 0))[entries.row >= FIRST_ROW].all():
            if not feasible(self.boxed(point, min(tail, 0.5))):
                return True
            if self.program.estimated_rows.sum() > _FEW_CELLS:
                return False

        def collected() -> DualTerms | float:
            values = self.program.values(point)
            repair = Repair(self.parametrised.at(values), self.program.estimated_rows).solver

            def slopes(x: Floats) -> sparse.csr_array:
                lines = self.parametrised.derivatives(values, x[: len(self.parametrised.free)])
                return sparse.vstack([0 * lines[[COST]], lines[FIRST_ROW:]], format="csr")

            return collect_dual_vertices(
                repair.program, repair.cost, self.program.estimated_rows, slopes, covariance
            )

        terms = self._vertices.get(point.tobytes(), collected)
        return isinstance(terms, float) or terms.limit(tail * SPENT_ON_FIT) > 1e-9


def last_cleared(
    margin: Callable[[float], float],
    start: float,
    floor: float,
    unit: float,
    precision: float = 1e-3,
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
            return float(optimize.brentq(margin, near, far, xtol=precision * step))
        if far == floor:
            break
        near = far
        step = 4 * step
    return start if way > 0 else floor
