"""Solve a program at one point after another in HiGHS, each from the basis of the last."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy import sparse

from assumptio.engines.convex.program import Program
from assumptio.engines.convex.variables import Span
from assumptio.language.claims import Zone
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats
from assumptio_solvers.linear_programs import (
    LinearProgram,
    Solver,
    WarmBounds,
    ends,
    feasible,
    scale_of,
)
from assumptio_solvers.straight_runs import along_line

_FAR = 1e15  # a shift this large frees its row as well as an infinite one
_FEW = 16  # points; among fewer, seeking straight runs saves nothing


class RayProgram(NamedTuple):
    """A program whose last unknown is the distance along a ray, in multiples of ``unit``."""

    linear: LinearProgram
    unit: float

    def least_distance(self) -> float:
        """Return the least distance that fits; infinity if none does."""
        cost = np.append(np.zeros(len(self.linear.free) - 1), [1.0, 0.0])
        steps = Solver(replace(self.linear, divisor=None), cost).solve()
        if math.isnan(steps):
            return math.inf
        return float(f"{steps * self.unit:.13g}") if steps > 1e-13 else 0.0


class Sweep:
    """A parameter that only shifts constants is followed warm; another rebuilds the matrix.

    A solver lives for one call, so threads share none, and no call depends on those before it.

    Attributes
    ----------
    in_matrix : mask
        The parameters that do more than shift constants.
    shifts : array
        How each row's constant moves with each of the others.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        parametrised = program.parametrised
        shifts = [parametrised.shift(factor) for factor in range(1, program.first_statistic)]
        self.in_matrix = np.array([each is None for each in shifts], dtype=bool)
        self.shifts = np.zeros((len(parametrised.equal), len(shifts)))
        for position in np.flatnonzero(~self.in_matrix):
            self.shifts[:, position] = shifts[position]
        self._built: Memo[LinearProgram] = Memo(1)

    def _shape(self, point: Floats) -> Hashable:
        """Return what fixes the matrix: the rows that apply, and the parameters within it."""
        limits = self.program.parametrised.applicability
        applying = [limit.least <= point[limit.factor - 1] <= limit.most for limit in limits]
        return *applying, *point[self.in_matrix].tolist()

    def _unshifted(self, point: Floats) -> LinearProgram:
        """Return the program before its constants are shifted."""
        parametrised = self.program.parametrised
        live = parametrised.live(self.program.values(point))
        return parametrised.at(self.program.values(np.where(self.in_matrix, point, 0.0)), live)

    def solved(self, linear: LinearProgram, point: Floats) -> Span:
        """Return, from cold, both ends of any linear program over this program's unknowns."""
        if not self.program.nonlinear:
            return ends(linear)
        from assumptio.engines.convex import in_cvxpy

        lower, upper = in_cvxpy.solve(self.program, linear, point)
        return lower.value, upper.value

    def fits(self, point: Floats) -> bool:
        """Whether any distribution has the table's cells and meets the assumptions."""
        linear = self.program.at(point)
        return (
            not math.isnan(self.solved(linear, point)[0])
            if self.program.nonlinear
            else feasible(linear)
        )

    def _ends(self, points: Floats) -> Iterator[Span]:
        if self.program.nonlinear:
            yield from (self.solved(self.program.at(point), point) for point in points)
            return
        warm: WarmBounds | None = None
        for shape, alike in groupby(points, self._shape):
            run = np.array(list(alike))
            warm = WarmBounds(self._built.get(shape, partial(self._unshifted, run[0])), warm)
            yield from self._shifted_ends(warm, np.minimum(run, _FAR))

    def _shifted_ends(self, warm: WarmBounds, points: Floats) -> Iterable[Span]:
        """Solve at points that share a matrix. Unless it is a ratio's, the lower end is convex."""

        def at(index: int) -> Span:
            return warm.at(warm.program.constant + self.shifts @ points[index])

        if len(points) > _FEW and warm.program.divisor is None:
            moving = points[:, np.ptp(points, axis=0) > 0]
            if moving.shape[1] == 1 and (np.diff(moving[:, 0]) > 0).all():
                return map(tuple, along_line(moving[:, 0], at).tolist())
        return map(at, range(len(points)))

    def ends(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the lower and upper ends at each point; NaN where nothing fits."""
        both = self.program.snapped(np.array(list(self._ends(points))).reshape(-1, 2))
        return both.min(axis=1), both.max(axis=1)

    def along(self, origin: Floats, direction: Floats) -> RayProgram | None:
        """Return the program of all the points on a ray, if it is linear."""
        moving = direction != 0
        if (
            self.program.nonlinear
            or (self.in_matrix & moving).any()
            or np.isinf(origin[moving]).any()
        ):
            return None
        for limit in self.program.parametrised.applicability:
            if limit.most == 0 and moving[limit.factor - 1]:
                return None  # these rows vanish at the first step
        moves = self.shifts @ direction
        unit = 1 / scale_of(moves)
        column = sparse.csc_array(unit * moves[:, None])
        return RayProgram(self.program.at(origin).widened(column), unit)

    def first_in(self, origin: Floats, direction: Floats, zone: Zone) -> float | None:
        """Return the least distance along a ray at which the set meets a zone."""
        if self.program.parametrised.ratio or (ray := self.along(origin, direction)) is None:
            return None
        linear = ray.linear
        sides = [
            (sign, end) for sign, end in ((1, zone.lower), (-1, zone.upper)) if math.isfinite(end)
        ]
        for sign, end in () if zone.closed else sides:
            # An end is convex along the ray, so if it ever passes a value it does so on arriving.
            farthest = -sign * Solver(linear, -sign * linear.cost).solve()
            if not sign * (self.program.snapped(np.array(farthest)) - end) > 0:
                return math.inf
        for sign, end in sides:
            line = sign * np.append(linear.cost[:-1], linear.cost[-1] - end) / self.program.size
            linear = linear.restricted(line[None])
        return ray._replace(linear=linear).least_distance()
