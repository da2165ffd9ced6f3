"""A model of confounding under informative censoring, whose limit is laid on a grid of values.

At each knot the rest of the model is a surface of its own. A limit's answer is the worst case over
the knots below it, interpolated between them in the logarithm of the limit, so the sets are nested
and do not depend on what else was asked for.
"""

from collections.abc import Callable, Sequence

import numpy as np

from assumptio.engines.weighting.lambda_grid import Grid
from assumptio.language.parameters import Parameter
from assumptio.results.protocols import Benchmarks, Headline
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, StandardErrors, Surface
from assumptio.results.wrapper import Wrapper
from assumptio_solvers.arrays import Floats
from assumptio_solvers.log_grid import brackets

#: Past this limit nothing moves that a sample could show.
FARTHEST = 2.0**19
LIMITED_LEAVERS = "Those censored have a density ratio within the limit to those who stay."


class DropoutGrid(Wrapper):
    """The surfaces ``at(dropout)``, which have all the ``parameters`` but that one."""

    passes = (Benchmarks, Headline)

    def __init__(self, parameters: Sequence[Parameter], at: Callable[[float], Surface]) -> None:
        self.at = at
        self._knots = Grid("everything", reach=FARTHEST).knots()
        self._at_knots = {0: at(1.0)}
        self._inherit(self._at_knots[0])
        self.parameters = tuple(parameters)
        self._others = [self.names.index(name) for name in self.inner.names]
        (self.column,) = set(range(len(parameters))) - set(self._others)

    def lift(self, points: Floats) -> Floats:
        return points[..., self._others]

    def _knot(self, index: int) -> Surface:
        if index not in self._at_knots:
            self._at_knots.setdefault(index, self.at(float(self._knots[index])))
        return self._at_knots[index]

    def _interpolated(self, ask: Callable[[Surface, Floats], Sets], points: Floats) -> Sets:
        dropout = np.minimum(points[:, self.column], FARTHEST)
        below, above, share = brackets(self._knots, dropout)
        outward = np.full((above.max() + 1, len(points), 2), -np.inf)
        for index, line in enumerate(outward):
            needed = above >= index
            sets = ask(self._knot(index), self.lift(points[needed]))
            line[needed] = np.column_stack([-sets.lower, sets.upper])
        hull = np.maximum.accumulate(outward, axis=0)
        low, high = (hull[index, np.arange(len(points))] for index in (below, above))
        with np.errstate(invalid="ignore"):
            ends = np.where(np.isinf(high), high, low + share[:, None] * (high - low))
        return Sets(-ends[:, 0], ends[:, 1])

    def sets(self, points: Floats) -> Sets:
        return self._interpolated(lambda surface, rest: surface.sets(rest), points)

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        return self._interpolated(lambda each, rest: each.confidence(rest, level, sides), points)

    parameter_confidence = Surface.parameter_confidence
    tails = Surface.tails

    def surface_at(self, point: Floats) -> Surface:
        """Return the rest of the model at a point's own limit, with nothing interpolated."""
        return self.at(min(float(point[self.column]), FARTHEST))

    def standard_errors(self, point: Floats) -> StandardErrors | None:
        return self.surface_at(point).standard_errors(self.lift(point))

    def account(self, point: Floats) -> Account:
        sharpness, reason = super().account(point)
        return Account(sharpness, f"{reason} {LIMITED_LEAVERS}")
