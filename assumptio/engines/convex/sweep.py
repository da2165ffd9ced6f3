"""Solve a statement at one point after another, each from the basis of the last."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from assumptio.engines.convex.statement import Statement
from assumptio.language.claims import Zone
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats
from assumptio_solvers.cell_programs import COST
from assumptio_solvers.linear_programs import Ends, Program, Solver, ends

_FAR = 1e15  # a shift this large frees its row as well as an infinite one


class Sweep:
    """A parameter that only shifts constants is followed warm; another rebuilds the matrix.

    A solver lives for one call, so threads share none, and no call depends on those before it.
    """

    def __init__(self, statement: Statement) -> None:
        self.statement, template = statement, statement.template
        shifts = [template.shift(factor) for factor in range(1, statement.first_statistic)]
        self.rigid = np.array([each is None for each in shifts], dtype=bool)
        columns = [np.zeros(len(template.equal)) if each is None else each for each in shifts]
        self.shifts = np.array(columns).reshape(len(shifts), len(template.equal)).T
        size = np.abs(template.entries.coefficient[template.entries.row == COST]).max(initial=0.0)
        self.size = 1.0 if template.ratio or not size else float(size)
        self._built: Memo[Program] = Memo(1)

    def _shape(self, point: Floats) -> Hashable:
        """Return what fixes the matrix: the rows that apply, and the parameters within it."""
        gates = self.statement.template.gates
        applying = [gate.least <= point[gate.factor - 1] <= gate.most for gate in gates]
        return *applying, *point[self.rigid].tolist()

    def _unshifted(self, point: Floats) -> Program:
        """Return the program before its constants are shifted."""
        statement, template = self.statement, self.statement.template
        live = template.live(statement.values(point))
        return template.at(statement.values(np.where(self.rigid, point, 0.0)), live)

    def snapped(self, values: Floats) -> Floats:
        """Round off the solver's noise, so that an end that is 0 cannot pass for positive."""
        digits = (8 if self.statement.curved else 12) - math.ceil(math.log10(self.size))
        return np.round(values, digits) + 0.0

    def solved(self, program: Program, point: Floats) -> tuple[float, float]:
        """Return the two ends of any program of this statement's, from cold."""
        if self.statement.curved:
            from assumptio.engines.convex import stated

            lower, upper = stated.state(self.statement, program, self.statement.values(point))
            return stated.solve(lower)[0], stated.solve(upper)[0]
        return ends(program)

    def _ends(self, points: Floats) -> Iterator[tuple[float, float]]:
        statement, template = self.statement, self.statement.template
        warm: Ends | None = None
        last = None
        for point in points:
            if statement.curved:
                yield self.solved(template.at(statement.values(point)), point)
                continue
            shape = self._shape(point)
            if warm is None or shape != last:
                warm = Ends(self._built.get(shape, partial(self._unshifted, point)), warm)
            last = shape
            yield warm.at(warm.program.constant + self.shifts @ np.minimum(point, _FAR))

    def ends(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the lower and upper ends at each point; NaN where nothing fits."""
        found = self.snapped(np.array(list(self._ends(points))).reshape(-1, 2))
        found[np.isnan(found).any(axis=1)] = np.nan
        return found.min(axis=1), found.max(axis=1)

    def along(self, origin: Floats, direction: Floats) -> Program | None:
        """Return the program with the distance along a ray as its last unknown, if it is linear."""
        statement, template = self.statement, self.statement.template
        moving = direction != 0
        cliffs = any(gate.most == 0 and moving[gate.factor - 1] for gate in template.gates)
        if (
            statement.curved
            or cliffs
            or (self.rigid & moving).any()
            or np.isinf(origin[moving]).any()
        ):
            return None
        program = template.at(statement.values(origin))
        return program.widened(sparse.csc_array((self.shifts @ direction)[:, None]))

    def first_in(self, origin: Floats, direction: Floats, zone: Zone) -> float | None:
        """Return the least distance along a ray at which the set meets a zone."""
        if self.statement.template.ratio or (program := self.along(origin, direction)) is None:
            return None
        sides = [
            (sign, end) for sign, end in ((1, zone.lower), (-1, zone.upper)) if math.isfinite(end)
        ]
        for sign, end in () if zone.closed else sides:
            # An end is convex along the ray, so if it ever passes a value it does so on arriving.
            farthest = -sign * Solver(program, -sign * program.cost).solve()
            if not sign * (self.snapped(np.array(farthest)) - end) > 0:
                return math.inf
        for sign, end in sides:
            line = sign * np.append(program.cost[:-1], program.cost[-1] - end) / self.size
            program = program.restricted(line[None])
        return least_distance(program)


def least_distance(program: Program) -> float:
    """Return the least value of a program's last unknown; infinity if nothing fits."""
    cost = np.append(np.zeros(len(program.free) - 1), [1.0, 0.0])
    distance = Solver(replace(program, divisor=None), cost).solve()
    return (
        math.inf
        if math.isnan(distance)
        else max(float(f"{distance:.13g}") * (distance > 1e-13), 0.0)
    )
