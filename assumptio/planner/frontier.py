"""The curve in two parameters along which a claim is just lost."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from assumptio.errors import InputError
from assumptio.language.declaration import check_count
from assumptio.planner.grid import in_batches, sets_at
from assumptio.planner.nearest import alike, nearest
from assumptio.planner.paths import Path, benchmark_points, routes_of, sliding
from assumptio.planner.question import Question, parameter_of, position, require_start
from assumptio.planner.search import search
from assumptio.results.frontier import Frontier, Overlay
from assumptio.results.protocols import Benchmarks, DirectTests
from assumptio.results.tipping import Nearest
from assumptio_solvers.arrays import Floats
from assumptio_solvers.tracing import Tracer, open_runs

_MOST_BENCHMARKS = 6
_MOST_ASPECT = 20.0


class _Plane:
    """Two parameters within a window, seen as the unit square; the others are neutral."""

    def __init__(
        self, question: Question, names: tuple[str, str], ranges: Mapping[str, Any]
    ) -> None:
        self.question = question
        self.names = names
        self.surface = question.surface
        self.columns = [position(self.surface, name) for name in names]
        if unknown := set(ranges) - set(names):
            raise InputError(f"over= may give ranges for {list(names)} only; got {sorted(unknown)}")
        require_start(self.surface, names)
        self.window = np.empty((2, 2)) if len(ranges) == 2 else self._customary_window()
        for name, pair in ranges.items():
            ends = [parameter_of(self.surface, name).check(end) for end in np.ravel(pair)]
            if len(ends) != 2 or not -np.inf < ends[0] < ends[1] < np.inf:
                raise InputError(
                    f"The range of {name} must be finite, as (lower, upper); got {pair!r}"
                )
            self.window[:, names.index(name)] = ends

    @cached_property
    def _benchmarks(self) -> dict[str, Floats]:
        """The strongest benchmarks, if the model has any and they lie in this plane."""
        surface = self.surface
        question = self.question
        try:
            measured = surface.part(Benchmarks).benchmarks(None, question.claim)
        except InputError:
            return {}
        measured = [
            b for b in measured if b.most > 1 and b.at(np.ones(1)).keys() <= set(self.names)
        ]
        if not measured:
            return {}
        spots = np.vstack([benchmark_points(surface, each, np.ones(1)) for each in measured])
        strongest = np.argsort(question.margins(spots))[:_MOST_BENCHMARKS]
        return {measured[i].covariate: spots[i, self.columns] for i in strongest}

    def _reach(self, steps: Sequence[Floats]) -> Floats:
        """Return how far each parameter has moved at the nearest crossing along these steps."""
        moves = []
        for step in steps:
            direction = np.zeros(len(self.surface.parameters))
            direction[self.columns] = step
            route = sliding(self.surface, direction)
            if route.end > 0 and 0 < (s := search(self.question, route).failure) < np.inf:
                moves.append(
                    (s, np.abs(route.points(np.array([s]))[0] - self.surface.neutral)[self.columns])
                )
        return min(moves, key=lambda move: move[0])[1] if moves else np.zeros(2)

    def _customary_window(self) -> Floats:
        """Reach a little past each axis's own crossing, or well past the diagonal's."""
        pair = [self.surface.parameters[column] for column in self.columns]
        centre = np.array([parameter.start for parameter in pair])
        least, greatest = np.array([(parameter.lower, parameter.upper) for parameter in pair]).T
        spans = np.maximum(greatest - centre, centre - least)
        units = np.where(np.isfinite(spans), spans, 1.0)
        if np.isinf(spans).all() and not alike(self.surface) and self._benchmarks:
            # Nothing else says how a step in one unit compares with a step in the other.
            sizes = np.abs(np.array(list(self._benchmarks.values())) - centre).max(axis=0)
            units = sizes if sizes.all() else units
        extent = 1.25 * sum(self._reach([axis, -axis]) for axis in np.diag(units))
        if not np.all(extent):
            units = np.where(extent, extent, units)
            signs = [
                (a, b)
                for a in (1, -1)
                for b in (1, -1)
                if (centre + 1e-9 * np.array([a, b]) >= least).all()
            ]
            diagonal = 3.5 * self._reach([units * sign for sign in signs])
            extent = np.where(
                extent,
                extent,
                np.where(diagonal, diagonal, np.where(np.isfinite(spans), spans, 4.0)),
            )
        if alike(self.surface):  # a far crossing on one axis would squeeze the rest into a corner
            extent = np.minimum(extent, _MOST_ASPECT * np.min(extent))
        # An open end is usually a pole, so the window stops short of it.
        inset = np.where([parameter.open for parameter in pair], 0.995, 1.0)
        below, above = (
            np.minimum(extent, inset * room) for room in (centre - least, greatest - centre)
        )
        return np.array([centre - below, centre + above])

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        pairs = zip(self.names, self.window.T.tolist(), strict=True)
        return {name: (low, high) for name, (low, high) in pairs}

    def values(self, unit: Floats) -> Floats:
        return np.clip(self.window[0] + unit * (self.window[1] - self.window[0]), *self.window)

    def points(self, unit: Floats) -> Floats:
        points = np.tile(self.surface.neutral, (len(unit), 1))
        points[:, self.columns] = self.values(unit)
        return points

    def margins(self, question: Question, unit: Floats) -> Floats:
        return np.concatenate([np.empty(0), *in_batches(question.margins, self.points(unit))])

    def heights(self, estimated: Tracer) -> tuple[Floats, Floats, Floats]:
        """Return a grid's axes, and at its nodes the estimated end that is nearer to failing."""
        claim = self.question.claim
        nodes = np.linspace(0, 1, len(estimated.values))
        across, up = self.values(np.column_stack([nodes, nodes])).T
        direct = self.surface.offer(DirectTests, "margins") is not None
        if claim.zonal and not direct and claim.zone.lower == -np.inf:
            return across, up, claim.zone.upper + estimated.values
        if claim.zonal and not direct and claim.zone.upper == np.inf:
            return across, up, claim.zone.lower - estimated.values
        unit = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2)
        sets = sets_at(self.surface, self.points(unit), None)
        lower_is_worse = claim.margin(sets.lower, sets.lower) <= claim.margin(
            sets.upper, sets.upper
        )
        return across, up, np.where(lower_is_worse, sets.lower, sets.upper).reshape(len(nodes), -1)

    def tracer(self, question: Question) -> Tracer:
        nested = question.monotone and all(
            parameter_of(self.surface, n).kind == "limit" for n in self.names
        )
        nodes = np.linspace(0, 1, 21 if nested or self.surface.root.slow_sets else 81)
        field = partial(self.margins, question)
        values = field(np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2))
        return Tracer(field, question.claim.holds, values.reshape(len(nodes), -1))

    def overlay(self, holding: Tracer, paths: Sequence[Path], point: Nearest | None) -> Overlay:
        """Work out what only the plot needs."""
        question = self.question
        surface = self.surface
        refuted = Tracer(holding.field, np.isnan, holding.values).outlines()
        estimate = []
        estimated = holding
        if question.level is not None:
            estimated = self.tracer(Question(surface, question.claim))
            outlines = estimated.outlines()
            estimate = [
                self.values(run)
                for ring, beyond in outlines
                for run in open_runs(ring, ~np.isnan(beyond))
            ]
        walks = {}
        for route in (routes_of(surface, path, lambda: question.claim)[0] for path in paths):
            far = route.end if route.whole else min(route.end, 1e9)
            s = np.union1d(np.linspace(0, far, 400), far * np.geomspace(1e-12, 1, 1200))
            walks[route.words] = route.points(s)[:, self.columns]
        if point is None and len(surface.parameters) == 2 and alike(surface):
            point = nearest(question, "max", None)
        return Overlay(
            [self.values(ring) for ring, _ in refuted],
            estimate,
            walks,
            {f"nearest ({point.norm} norm)": np.array([point.at[n] for n in self.names])}
            if point and point.at
            else {},
            self._benchmarks,
            self.heights(estimated),
            surface.centre(),
        )


def customary_window(question: Question, x: str, y: str) -> dict[str, tuple[float, float]]:
    """Return the ranges over which a frontier is traced by default."""
    return _Plane(question, (x, y), {}).ranges


def frontier(
    question: Question, x: str, y: str, ranges: Mapping[str, Any] | None, points: int
) -> Frontier:
    """Trace the edge between the region where the claim holds and the one where it fails."""
    if x == y:
        raise InputError(f"A frontier needs two different parameters; got {x!r} twice.")
    count = check_count("points", points, 2, 100_000)
    plane = _Plane(question, (x, y), ranges or {})
    tracer = plane.tracer(question)
    outlines = tracer.outlines()
    lines = [run for ring, beyond in outlines for run in open_runs(ring, ~np.isnan(beyond))]
    lines = [line if tuple(line[0]) <= tuple(line[-1]) else line[::-1] for line in lines]
    lines.sort(key=lambda line: tuple(-line.mean(axis=0)))
    lengths = np.cumsum([0.0, *(np.hypot(*np.diff(line, axis=0).T).sum() for line in lines)])
    shares = np.diff(np.round(count * lengths / (lengths[-1] or 1.0))).astype(int)
    traced = [
        plane.values(tracer.resample(line, max(n, 2)))
        for line, n in zip(lines, shares, strict=True)
    ]
    frame = pd.DataFrame(np.vstack([np.empty((0, 2)), *traced]), columns=[x, y])
    frame.insert(
        2,
        "branch",
        np.repeat(np.arange(len(traced)), [len(t) for t in traced]),
        allow_duplicates=True,
    )
    return Frontier(
        x,
        y,
        question.claim,
        question.level,
        plane.ranges,
        frame,
        [plane.values(ring) for ring, _ in outlines],
        partial(plane.overlay, tracer),
    ).labelled(question.surface.basis.labels)
