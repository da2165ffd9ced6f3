"""Confidence limits for a program by district.

Its product relaxation is a linear program in the cell statistics, whose set holds the sharp one and is
usually equal to it. So the intersection bounds of any linear program serve. With latent variables or
selection the relaxation is loose. The limits are then cut down to a projection: the proved ends of the
polynomial program over a box of cells. The two share the chance of error equally.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from assumptio.engines.convex.districts.search import DistrictSearch
from assumptio.engines.convex.inference import Inference
from assumptio.engines.convex.surface import ProgramSurface
from assumptio.engines.convex.sweep import Sweep
from assumptio.engines.convex.variables import Span
from assumptio.problem.engine import Solve
from assumptio.results.sets import Sets
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats

_MOST_COLUMNS = 2_000  # of a relaxation that is solved some hundred times for one interval


class DistrictIntervals:
    """``merged()`` returns the one linear program on all response types, if there is one."""

    def __init__(
        self, search: DistrictSearch, merged: Callable[[], ProgramSurface | None], solve: Solve
    ) -> None:
        self.search = search
        self.model = search.model
        self._merged = merged
        self._solve = solve
        self._projections: Memo[Span] = Memo()
        self._rejections: Memo[bool] = Memo()

    @cached_property
    def relaxation(self) -> ProgramSurface:
        program, _ = self.model.relaxation
        return ProgramSurface(program.layout, self._solve, program)

    @cached_property
    def linear(self) -> ProgramSurface:
        """The linear program whose limits are used. Sizes decide, and never the estimates."""
        program, complete = self.model.relaxation
        if complete and len(program.parametrised.free) <= _MOST_COLUMNS:
            return self.relaxation
        return self._merged() or self.relaxation

    @cached_property
    def inference(self) -> Inference:
        return Inference(Sweep(self.model.program))

    @property
    def needs_projection(self) -> bool:
        return bool(self.model.mechanisms.latent)

    def _projected(self, point: Floats, tail: float, guaranteed: bool) -> Span:
        linear = self.inference.boxed(point, min(tail, 0.5), guaranteed)
        progress = self.search.over(linear, self.search.start(point), self.search.allowance())
        return self.search.span(progress)

    def projection(self, points: Floats, tail: float, guaranteed: bool = False) -> Sets:
        """Return the proved ends over a box that holds the true cells, but for twice ``tail``."""
        limits = [
            self._projections.get(
                (point.tobytes(), tail, guaranteed),
                partial(self._projected, point, tail, guaranteed),
            )
            for point in points
        ]
        return Sets(*self.model.program.snapped(np.array(limits).reshape(-1, 2), 10).T)

    def limits(self, points: Floats, level: float, sides: int) -> Sets:
        """Return the default limits."""
        if not self.needs_projection or (1 - level) / sides > 0.25:
            return self.linear.confidence(points, level, sides)
        linear = self.linear.confidence(points, (1 + level) / 2, sides)
        box = self.projection(points, (1 - level) / 4)
        return Sets(np.maximum(linear.lower, box.lower), np.minimum(linear.upper, box.upper))

    def _rejects(self, point: Floats, tail: float) -> bool:
        if not self.linear.sweep.fits(point) and self.linear.rejects(point, tail):
            return True
        box = self.inference.boxed(point, min(tail / 2, 0.5))
        return not self.search.may_fit(box, self.search.allowance())

    def rejects(self, point: Floats, neutral: Floats, tail: float) -> bool:
        """Whether the cells miss the model by more than noise. What fits a smaller model fits this."""
        return all(
            self._rejections.get((each.tobytes(), tail), partial(self._rejects, each, tail))
            for each in (neutral, point)
        )
