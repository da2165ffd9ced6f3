"""Paths through a sensitivity space. Each starts at the neutral point."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from assumptio.errors import InputError, listing
from assumptio.language.claims import Claim
from assumptio.language.declaration import (
    Declaration,
    check_names,
    check_number,
    declaration,
    keyword_argument,
)
from assumptio.planner.question import point_of, position, require_start
from assumptio.results.protocols import Benchmarks
from assumptio.results.surface import Benchmark, Surface
from assumptio_solvers.arrays import Floats


@dataclass(frozen=True, eq=False)
class Leg:
    """A straight stretch: ``origin + (s - start) * direction`` for s from ``start`` to ``end``."""

    start: float
    end: float
    origin: Floats
    direction: Floats


@dataclass(frozen=True, eq=False)
class Route:
    """A path laid on a surface: ``points(s)`` for distances s from 0 to ``end``.

    ``outward`` says that only limits move, and only up. ``legs`` is empty unless it is straight
    in pieces. ``axis`` names the distance, and ``whole`` says that the user chose the end.
    """

    points: Callable[[Floats], Floats]
    end: float
    words: str
    outward: bool = False
    legs: tuple[Leg, ...] = ()
    axis: str = "distance along the path"
    notes: tuple[str, ...] = ()
    whole: bool = False


def straight(surface: Surface, legs: Iterable[Leg], words: str) -> Route:
    """Join legs into a route."""
    legs = tuple(legs)
    starts = np.array([leg.start for leg in legs])
    origins, directions = (
        np.array([getattr(leg, f) for leg in legs]) for f in ("origin", "direction")
    )
    least, greatest = np.array([p.reach for p in surface.parameters]).reshape(-1, 2).T

    def points(s: Floats) -> Floats:
        which = np.searchsorted(starts, s, side="right") - 1
        heading = directions[which]
        steps = np.where(heading != 0, (s - starts[which])[:, None], 0.0)  # s may be infinite
        return np.clip(origins[which] + steps * heading, least, greatest)

    limits = np.array([p.kind == "limit" for p in surface.parameters], dtype=bool)
    outward = bool(((directions == 0) | (limits & (directions > 0))).all())
    return Route(points, legs[-1].end, words, outward, legs)


def room(surface: Surface, origin: Floats, direction: Floats) -> float:
    """Return how many steps of ``direction`` stay within the parameters' ranges."""
    steps = [
        (parameter.reach[int(step > 0)] - start) / step
        for parameter, start, step in zip(surface.parameters, origin, direction, strict=True)
        if step != 0
    ]
    return float(min(steps, default=0.0))


def ray_from(surface: Surface, origin: Floats, direction: Floats, words: str = "") -> Route:
    """Return the route from a point to the edge of the space."""
    return straight(surface, [Leg(0.0, room(surface, origin, direction), origin, direction)], words)


def sliding(surface: Surface, direction: Floats, words: str = "") -> Route:
    """Return the route from the neutral point that slides along each edge that it meets."""
    legs = []
    origin = surface.neutral
    start = 0.0
    reach = np.array([parameter.reach for parameter in surface.parameters])
    edge = np.where(direction > 0, reach[:, 1], reach[:, 0])
    with np.errstate(all="ignore"):
        stops = np.where(direction == 0, 0.0, (edge - origin) / direction)
    for stop in np.unique(stops[stops > 0]):
        heading = np.where(stops >= stop, direction, 0.0)
        legs.append(Leg(start, float(stop), origin, heading))
        if np.isfinite(stop):
            origin = origin + (stop - start) * heading
            start = float(stop)
    return straight(surface, legs or [Leg(0.0, 0.0, origin, direction)], words)


class Path(ABC):
    """A way of letting the violation grow."""

    @abstractmethod
    def route(self, surface: Surface, claim: Callable[[], Claim]) -> Route:
        """Lay the path on a surface. ``claim`` gives the claim, for a path that aims at it."""


@dataclass(frozen=True, init=False, repr=False)
class Ray(Path):
    """The points ``neutral + s * direction`` for s >= 0; the distance is s.

    Parameters
    ----------
    **direction : float
        The step in each parameter, for each unit of distance.

    Examples
    --------
    >>> model = asm.published(2.0).relax(asm.Confounder())
    >>> model.tipping_point(asm.Ray(effect=8, imbalance=1)).at
    {'effect': 4.0, 'imbalance': 0.5}
    """

    direction: tuple[tuple[str, float], ...]

    def __init__(self, /, **direction: float) -> None:
        steps = tuple(
            (name, check_number(f"The step in {name}", v)) for name, v in direction.items()
        )
        if not any(step for _, step in steps):
            raise InputError("A Ray needs a direction, such as Ray(effect=1, imbalance=0.1).")
        object.__setattr__(self, "direction", steps)

    def route(self, surface: Surface, claim: Callable[[], Claim]) -> Route:
        direction = np.zeros(len(surface.parameters))
        for name, step in self.direction:
            direction[position(surface, name)] = step
        require_start(surface)
        route = ray_from(surface, surface.neutral, direction, self._words())
        if route.end == 0:
            raise InputError(f"{self!r} leaves the parameters' ranges at once; reverse a sign.")
        return route

    def _words(self) -> str:
        moving = {name: step for name, step in self.direction if step}
        names = " and ".join(moving)
        if len(steps := set(moving.values())) > 1:
            return f"{names} in the ratio {' to '.join(f'{step:.4g}' for step in moving.values())}"
        way = "upward" if steps.pop() > 0 else "downward"
        return f"{names} {way}" + " together" * (len(moving) > 1)

    def __repr__(self) -> str:
        steps = (keyword_argument(name, repr(v).removesuffix(".0")) for name, v in self.direction)
        return f"Ray({', '.join(steps)})"


class EitherWay(Ray):
    """A ray and its opposite, of which the nearer crossing counts."""


@declaration
class Through(Declaration, Path):
    """Straight legs from the neutral point through each waypoint; the k-th is at distance k.

    A waypoint is a whole point: a parameter that it leaves out is neutral there.

    Parameters
    ----------
    waypoints : list of mapping
        The parameters' values at each waypoint.

    Examples
    --------
    >>> model = asm.published(2.0).relax(asm.Confounder())
    >>> path = asm.Through([{"effect": 4}, {"effect": 4, "imbalance": 1}])
    >>> model.tipping_point(path).distance
    1.5
    """

    waypoints: Any

    def __post_init__(self) -> None:
        listed = isinstance(self.waypoints, list | tuple) and len(self.waypoints) > 0
        if not listed or not all(isinstance(stop, Mapping | tuple) for stop in self.waypoints):
            raise InputError("Through takes a list of points, such as [{'effect': 4}, ...].")
        stops = [sorted(dict(stop).items()) for stop in self.waypoints]
        self._store(waypoints=tuple(tuple((k, check_number(k, v)) for k, v in s) for s in stops))

    def route(self, surface: Surface, claim: Callable[[], Claim]) -> Route:
        stops = [point_of(surface, dict(stop)) for stop in self.waypoints]
        # A parameter with no neutral value starts where the first waypoint has it.
        free = [p.neutral is None for p in surface.parameters]
        stops.insert(0, np.where(free, stops[0], surface.neutral))
        legs = [Leg(k, k + 1.0, stops[k], stops[k + 1] - stops[k]) for k in range(len(stops) - 1)]
        return replace(
            straight(surface, legs, "straight legs through the stated points"), whole=True
        )

    def __repr__(self) -> str:
        return f"Through({[dict(stop) for stop in self.waypoints]!r})"


@declaration
class Along(Declaration, Path):
    """The points ``function(s)``, a dictionary of values, for s from 0 to ``end``.

    Nothing is known of a plain function between the points tried, so the path is scanned and a
    miss is "not_found", never "never".

    Parameters
    ----------
    function : callable
        It maps a distance to the parameters' values.
    end : float
        The greatest distance.

    Examples
    --------
    >>> model = asm.published(2.0).relax(asm.Confounder())
    >>> path = asm.Along(lambda s: {"effect": s**2, "imbalance": s / 4}, end=5)
    >>> round(model.tipping_point(path).distance, 9)
    2.0
    """

    function: Callable[[float], Mapping[str, float]]
    _: KW_ONLY
    end: float

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError("Along takes a function from a distance to a dictionary of values.")
        self._store(end=check_number("end", self.end, 0, strict=True))

    def route(self, surface: Surface, claim: Callable[[], Claim]) -> Route:
        def point(s: float) -> Floats:
            if not isinstance(values := self.function(s), Mapping):
                raise InputError(f"Along's function must return a dictionary; got {values!r}")
            return point_of(surface, values)

        pairs = zip(surface.parameters, point(0.0), strict=True)
        moved = [p.name for p, v in pairs if p.neutral is not None and abs(v - p.neutral) > 1e-12]
        notes = (f"The path starts with {listing(moved)} away from neutral.",) * bool(moved)
        return Route(
            lambda s: np.array([point(each) for each in s.tolist()]).reshape(len(s), -1),
            self.end,
            f"a stated curve, as far as {self.end:g}",
            notes=notes,
            whole=True,
        )


@declaration
class Like(Declaration, Path):
    """A confounder some number of times as strong as a measured covariate; that is the distance.

    Each family has its own way of counting multiples, and the answer says which.

    Parameters
    ----------
    covariate : str or list of str
        Several names are taken together as one group.

    References
    ----------
    Cinelli and Hazlett (2020). Making sense of sensitivity: extending omitted variable bias.
    Journal of the Royal Statistical Society B 82(1).

    Examples
    --------
    >>> model = asm.published(2.4).relax(asm.Bias(asm.Parameter("bias")))
    >>> model = model.with_benchmarks({"income": {"bias": 0.6}})
    >>> round(model.tipping_point(asm.Like("income")).distance, 9)
    4.0
    """

    covariate: Any

    def __post_init__(self) -> None:
        if not isinstance(self.covariate, str):
            self._store(covariate=check_names("A covariate", self.covariate))

    def route(self, surface: Surface, claim: Callable[[], Claim]) -> Route:
        (benchmark,) = surface.part(Benchmarks).benchmarks([self.covariate], claim())
        return Multiples(benchmark).route(surface, claim)


@dataclass(frozen=True)
class Multiples(Path):
    """The path of :class:`Like`, for a benchmark that has been measured already."""

    benchmark: Benchmark

    def route(self, surface: Surface, claim: Callable[[], Claim]) -> Route:
        benchmark = self.benchmark
        covariate = surface.basis.labels.in_list(benchmark.covariate)
        # The greatest multiple is itself impossible.
        route = Route(
            lambda s: benchmark_points(surface, benchmark, s),
            benchmark.most * (1 - 1e-12),
            f"like {covariate} ({benchmark.custom})",
            axis=f"times as strong as {covariate}",
        )
        moves = np.diff(route.points(np.linspace(0, min(route.end, 4.0), 9)), axis=0)
        limits = np.array([p.kind == "limit" for p in surface.parameters], dtype=bool)
        return replace(route, outward=bool(((moves == 0) | (limits & (moves >= 0))).all()))


def benchmark_points(surface: Surface, benchmark: Benchmark, times: Floats) -> Floats:
    """Return the points for multiples of a benchmark, held within the parameters' ranges."""
    points = np.tile(surface.neutral, (len(times), 1))
    with np.errstate(over="ignore"):
        values = benchmark.at(times)
    for column, parameter in enumerate(surface.parameters):
        if parameter.name in values:
            points[:, column] = np.clip(
                values[parameter.name], *np.clip(parameter.reach, -1e150, 1e150)
            )
    return points


def routes_of(surface: Surface, path: Path | None, claim: Callable[[], Claim]) -> list[Route]:
    """Lay a path on a surface. Without one, a lone parameter is moved both ways."""
    if path is not None:
        if not isinstance(path, Path):
            raise InputError(f"A path is a Ray, Through, Along or Like; got {path!r}")
        if isinstance(path, EitherWay):
            opposite = Ray(**{name: -step for name, step in path.direction})
            return [each.route(surface, claim) for each in (path, opposite)]
        return [path.route(surface, claim)]
    if len(surface.parameters) > 1:
        steps = ", ".join(f"{name}=1" for name in surface.names)
        raise InputError(
            f"With several parameters ({listing(surface.names)}) there is no smallest violation "
            f"until you choose a path, such as Ray({steps}), or a norm, with nearest(); "
            "or hold all but one with fix()."
        )
    if not surface.parameters:
        raise InputError("This model has no parameter left to move; use at().")
    require_start(surface)
    words = {1.0: f"{surface.names[0]} upward", -1.0: f"{surface.names[0]} downward"}
    routes = [ray_from(surface, surface.neutral, np.array([sign]), words[sign]) for sign in words]
    return [route for route in routes if route.end > 0]
