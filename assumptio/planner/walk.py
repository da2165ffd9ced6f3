"""A claim's margin along a route, and the distances at which a test of it changes."""

from collections.abc import Callable

import numpy as np

from assumptio.planner.paths import Route
from assumptio.planner.question import Question
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.roots import boundary

PRECISION = 1e-11  # of a crossing, relative to its distance
FARTHEST = 1e12  # where the search of an endless path stops


class Walk:
    """A question along a route."""

    def __init__(
        self, question: Question, route: Route, advance: Callable[[int], None] = lambda _: None
    ) -> None:
        self.question = question
        self.route = route
        self.advance = advance
        root = question.surface.root
        self.slow = root.slow_sets or (question.level is not None and root.slow_confidence)

    def margins(self, s: Floats) -> Floats:
        points = self.route.points(np.asarray(s, dtype=float))
        margins = []
        for batch in np.array_split(points, max(len(points) // 4, 1) if self.slow else 1):
            margins.append(self.question.margins(batch))
            self.advance(len(batch))
        return np.concatenate(margins)

    def margin(self, s: float) -> float:
        return float(self.margins(np.array([s]))[0])

    def changes(
        self, test: Callable[[Floats], Mask], before: Floats, after: Floats, margins: Floats
    ) -> Floats:
        """Return, for each bracket, the first distance at which ``test`` is as it is at ``after``.

        ``margins`` holds those at ``before`` and at ``after``, as two rows.
        """
        first = test(margins[0])

        def probe(s: Floats, which: Integers) -> tuple[Floats, Mask]:
            margins_there = self.margins(s)
            return margins_there, test(margins_there) == first[which]

        return boundary(probe, before, after, margins[0], margins[1], PRECISION * after)[1]

    def first(self, test: Callable[[Floats], Mask], start: float, margin: float) -> float:
        """Return where a test that can only turn on does so, or NaN if it is not seen to."""
        end = min(self.route.end, FARTHEST)
        near = start
        step = 1.0
        while near < end:
            far = min(end, start + step)
            if test(far_margin := self.margins(np.array([far])))[0]:
                # A crossing far inside the first step still deserves its relative precision.
                for closer in far * np.array([1e-3, 1e-6, 1e-9]) if near == 0 else ():
                    if not test(there := self.margins(np.array([closer])))[0]:
                        near = closer
                        margin = there[0]
                        break
                    far = closer
                    far_margin = there
                ends = np.array([[margin], far_margin])
                return float(self.changes(test, np.array([near]), np.array([far]), ends)[0])
            near = far
            margin = far_margin[0]
            step = step * (4 if step < 256 else 64)
        return np.nan
