"""The ways of relaxing a model that a report follows, each with its tipping points."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product

import numpy as np

from assumptio.language.claims import Above, Below, Claim
from assumptio.language.parameters import Parameter
from assumptio.model import Model
from assumptio.planner.paths import Like, Multiples, Path, Ray, benchmark_points, routes_of
from assumptio.planner.question import Question, parameter_of
from assumptio.results.surface import Benchmark
from assumptio.results.tipping import TippingPoint

_FAR = 10.0  # how far an unbounded parameter is moved, in looking for a pair that overturns a claim
_MOST_PAIRED = 12  # parameters among which that pair is sought


@dataclass(frozen=True, eq=False)
class Direction:
    """A path through a ``model``, judged at each of ``levels``, where None is the estimate.

    A lone parameter needs no ``path``. ``headline`` is the customary name of the tipping point.
    """

    model: Model
    path: Path | None
    claim: Claim
    levels: Sequence[float | None]
    headline: str = ""

    @classmethod
    def alone(
        cls, model: Model, name: str, claim: Claim, levels: Sequence[float | None]
    ) -> "Direction":
        """Move one parameter, either way, while the others stay neutral."""
        others = {each.name: each.start for each in model.parameters if each.name != name}
        return cls(model.fix(**others), None, claim, levels)

    @cached_property
    def tips(self) -> list[TippingPoint]:
        return [
            self.model.tipping_point(self.path, claim=self.claim, level=level)
            for level in self.levels
        ]

    @property
    def overturns(self) -> bool:
        return any(tip.status == "found" for tip in self.tips)

    @cached_property
    def moving(self) -> tuple[str, ...]:
        """The parameters that change along the path."""
        surface = self.model.surface
        route = routes_of(surface, self.path, lambda: self.claim.anchored(surface.centre))[0]
        points = route.points(np.linspace(0, route.end if route.whole else min(route.end, 1), 9))
        moved = (points != surface.neutral).any(axis=0)
        return tuple(name for name, moves in zip(surface.names, moved, strict=True) if moves)

    @property
    def covariate(self) -> str:
        """The benchmark whose multiples the path follows, if it does."""
        if isinstance(self.path, Multiples):
            return self.path.benchmark.covariate
        if not isinstance(self.path, Like):
            return ""
        names = self.path.covariate
        return names if isinstance(names, str) else " and ".join(names)

    @cached_property
    def scale(self) -> Parameter | None:
        """The parameter by which a straight path is measured; any other is measured by distance."""
        straight = self.path is None or isinstance(self.path, Ray)
        return parameter_of(self.model.surface, self.moving[0]) if straight else None

    @property
    def as_one(self) -> bool:
        """Whether all the parameters that move have the same value."""
        if not isinstance(self.path, Ray):
            return self.path is None
        steps = dict(self.path.direction)
        starts = {parameter_of(self.model.surface, name).start for name in self.moving}
        return len(starts) == len({steps[name] for name in self.moving}) == 1

    def position(self, tip: TippingPoint) -> float:
        """Return where a tipping point lies on the scale; NaN if there is none."""
        if tip.at is None:
            return np.nan
        return float(tip.distance if self.scale is None else tip.at[self.scale.name])

    def worth(self, benchmark: Benchmark) -> float:
        """Return the position that does as much harm as a benchmark; NaN if none is like it."""
        values = benchmark.at(np.ones(1))
        if benchmark.covariate == self.covariate:
            return 1.0
        if values.keys() != set(self.moving) or benchmark.most <= 1:
            return np.nan
        if self.scale is not None and len(values) == 1:
            # The bounds may have stopped widening long before this value.
            return float(values[self.scale.name][0])
        if not self.claim.zonal:
            return np.nan
        surface = self.model.surface
        sets = surface.sets(benchmark_points(surface, benchmark, np.ones(1)))
        zone = self.claim.zone
        end = sets.lower[0] if zone.lower == -np.inf else sets.upper[0]
        if not np.isfinite(end) or np.isfinite([zone.lower, zone.upper]).all():
            return np.nan
        as_far = Above(end) if zone.lower == -np.inf else Below(end)
        return self.position(self.model.tipping_point(self.path, claim=as_far))


def _far_values(parameter: Parameter, both_ways: bool) -> list[float]:
    """Return values well away from neutral: upward if there is room, or else on each side."""
    ends = np.clip(parameter.reach, parameter.start - _FAR, parameter.start + _FAR)
    steps = [end - parameter.start for end in ends if end != parameter.start]
    steps = steps if both_ways else steps[-1:]
    return [parameter.start + share * step for step in steps for share in (0.1, 0.5, 0.95)]


def overturning_pair(
    model: Model, claim: Claim, *, both_ways: bool = False
) -> tuple[str, str] | None:
    """Return the two parameters that, moved far together, do the claim most harm, if it fails."""
    surface = model.surface
    pairs = []
    points = []
    for first, second in combinations(range(min(len(model.parameters), _MOST_PAIRED)), 2):
        far = (_far_values(model.parameters[at], both_ways) for at in (first, second))
        for values in product(*far):
            point = surface.neutral
            point[[first, second]] = values
            pairs.append((surface.names[first], surface.names[second]))
            points.append(point)
    question = Question.of(surface, claim, None)
    margins = question.margins(np.array(points))
    if question.fails(margins).any():
        return pairs[int(np.nanargmin(margins))]
    return None if both_ways else overturning_pair(model, claim, both_ways=True)
