"""Trace the edge of a region of the unit square, with every point on it found by a root search.

A coarse grid only seeds the trace: it says which cells the edge passes through, and in what order.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from contourpy import contour_generator

from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.roots import boundary

_TOLERANCE = 1e-8  # of a cell's side


@dataclass(frozen=True, eq=False)
class Tracer:
    """The region where ``inside(field(points))``. ``values[j, i]`` is the field at node (i, j)."""

    field: Callable[[Floats], Floats]
    inside: Callable[[Floats], Mask]
    values: Floats

    @property
    def cells(self) -> int:
        return len(self.values) - 1

    def _cross(self, a: Floats, b: Floats, at_a: Floats, at_b: Floats) -> tuple[Floats, Floats]:
        """Return the first point outside on each segment, one end of which is in, and its value."""
        swap = ~self.inside(at_a)
        a, b = np.where(swap[:, None], b, a), np.where(swap[:, None], a, b)
        at_a, at_b = np.where(swap, at_b, at_a), np.where(swap, at_a, at_b)
        beyond = at_b.copy()

        def probe(share: Floats, which: Integers) -> tuple[Floats, Mask]:
            field_there = self.field(a[which] + share[:, None] * (b - a)[which])
            within = self.inside(field_there)
            beyond[which[~within]] = field_there[~within]
            return field_there, within

        share = boundary(probe, np.zeros(len(a)), np.ones(len(a)), at_a, at_b, _TOLERANCE)[1]
        return a + share[:, None] * (b - a), beyond

    def outlines(self) -> list[tuple[Floats, Floats]]:
        """Return closed outlines, and the field just outside each vertex.

        That value is NaN at a vertex that lies on the square's border and not on the edge.
        """
        mask = self.inside(self.values).astype(float)
        polygons = contour_generator(z=mask, fill_type="OuterOffset").filled(0.5, 1.5)
        rings = [
            ring for p, cuts in zip(*polygons, strict=True) for ring in np.split(p, cuts[1:-1])
        ]
        if not rings:
            return []
        vertices = np.vstack(rings)
        first = np.floor(vertices + 0.25).astype(int)
        second = np.ceil(vertices - 0.25).astype(int)
        crossing = (first != second).any(axis=1)
        points = vertices / self.cells
        beyond = np.full(len(vertices), np.nan)
        a = first[crossing]
        b = second[crossing]
        points[crossing], beyond[crossing] = self._cross(
            a / self.cells,
            b / self.cells,
            self.values[a[:, 1], a[:, 0]],
            self.values[b[:, 1], b[:, 0]],
        )
        cuts = np.cumsum([len(ring) for ring in rings])[:-1]
        return list(zip(np.split(points, cuts), np.split(beyond, cuts), strict=True))

    def resample(self, line: Floats, count: int) -> Floats:
        """Return ``count`` points evenly along a traced line, each corrected across it."""
        lengths = np.append(0, np.cumsum(np.hypot(*np.diff(line, axis=0).T)))
        if lengths[-1] == 0:
            return line[:1]
        wanted = np.linspace(0, lengths[-1], count)[1:-1]
        segment = np.searchsorted(lengths, wanted, side="right") - 1
        chord = line[segment + 1] - line[segment]
        share = (wanted - lengths[segment]) / np.diff(lengths)[segment]
        points = line[segment] + share[:, None] * chord
        across = 0.5 * chord[:, ::-1] * [1, -1]
        a = np.clip(points + across, 0, 1)
        b = np.clip(points - across, 0, 1)
        corrected = line[segment + (share > 0.5)]  # where the edge escapes, a vertex stands in
        if len(points):
            at_a, at_b = np.split(self.field(np.vstack([a, b])), 2)
            caught = np.flatnonzero(self.inside(at_a) != self.inside(at_b))
            crossings, beyond = self._cross(a[caught], b[caught], at_a[caught], at_b[caught])
            corrected[caught[~np.isnan(beyond)]] = crossings[~np.isnan(beyond)]
        return np.vstack([line[:1], corrected, line[-1:]])


def open_runs(ring: Floats, kept: Mask) -> list[Floats]:
    """Split a closed outline, whose last vertex repeats its first, into the stretches kept."""
    if kept.all():
        return [ring]
    order = np.roll(np.arange(len(ring) - 1), -int(np.argmin(kept[:-1])))
    runs = np.split(order, np.flatnonzero(~kept[order]))
    return [ring[run[1:]] for run in runs if len(run) > 1]
