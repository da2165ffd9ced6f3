"""Solve a program by district at one point: its proved ends, and the nearest fit of a sample.

The search measures the target in multiples of its scale, so the outcome's units change nothing.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from assumptio.engines.convex.districts.compiling import DistrictProgram
from assumptio.engines.convex.possible import possible_range
from assumptio.engines.convex.variables import Span
from assumptio_solvers.arrays import Floats
from assumptio_solvers.enclosures import BothEnds, PolynomialSolver
from assumptio_solvers.linear_programs import LinearProgram
from assumptio_solvers.local_search import LocalSearch
from assumptio_solvers.polynomial_programs import Allowance, Enclosure, OutOfTime, PolynomialProgram

#: The gap within which an end and its witness meet.
MEETS = 1e-5
OUT_OF_TIME = "The time limit was reached."
INTERRUPTED = "The search was interrupted."
_FITS = 3


@dataclass
class Attainment:
    """A ``model``'s solution ``x``, whose target is ``value``."""

    model: DistrictProgram
    x: Floats
    value: float


@dataclass
class Progress:
    """All that is known at one point. It is valid whenever the work stops.

    ``shifts`` move the cells to the nearest fit, if that was needed. ``witnesses`` is None until they
    have been looked for.
    """

    ends: BothEnds = field(default_factory=lambda: (Enclosure(), Enclosure()))
    shifts: Floats | None = None
    witnesses: list[Attainment | None] | None = None
    stopped: str = ""

    @property
    def empty(self) -> bool:
        return any(end.outer == np.inf for end in self.ends)

    @property
    def attained(self) -> list[float]:
        """The least target, and the least of its negative, that a witness has; infinite if none."""
        pairs = zip((1, -1), self.witnesses or (None, None), strict=True)
        return [np.inf if each is None else sign * each.value for sign, each in pairs]

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Note a stop at the time limit, and go on with what is known."""
        try:
            yield
        except OutOfTime:
            self.stopped = OUT_OF_TIME


class DistrictSearch:
    """The work on one compiled study."""

    def __init__(self, model: DistrictProgram) -> None:
        self.model = model
        self.layout = layout = model.program.layout
        lo, hi = possible_range(replace(layout, rules={}), np.empty((1, 0)))
        width = float(hi[0] - lo[0])
        self.scale = width / 2 if 0 < width < np.inf else model.program.size

    def allowance(self) -> Allowance:
        """Start the clock for one set."""
        problem = self.layout.problem
        seconds = problem.time_limit
        return Allowance(problem.budget, None if seconds is None else time.monotonic() + seconds)

    def solver(
        self, program: PolynomialProgram, ends: BothEnds, allowance: Allowance
    ) -> PolynomialSolver:
        scaled = program.times(1 / self.scale)
        return PolynomialSolver(scaled, self.model.blocks.random, allowance, ends)

    def span(self, progress: Progress) -> Span:
        """Return the proved ends in the target's own units; NaN if nothing fits."""
        if progress.empty:
            return math.nan, math.nan
        return self.scale * progress.ends[0].outer, -self.scale * progress.ends[1].outer

    def start(self, point: Floats) -> BothEnds:
        """Return what holds of the ends whatever the data."""
        lo, hi = possible_range(self.layout, point[None])
        return Enclosure(float(lo[0]) / self.scale), Enclosure(-float(hi[0]) / self.scale)

    def prove(
        self, point: Floats, progress: Progress, allowance: Allowance, hint: Callable[[], None]
    ) -> None:
        """Work on the ends. ``hint`` may improve them from elsewhere, before the dearer methods."""
        with progress.timed():
            solver = self.solver(self.model.at(point, progress.shifts), progress.ends, allowance)
            solver.solve(hint, points=not self.model.unknowns.data_rows.inexact)

    def may_fit(self, linear: LinearProgram, allowance: Allowance) -> bool:
        """Whether it is not proved that nothing meets these rows."""
        flat = replace(linear, cost=0 * linear.cost, divisor=None)
        return not self.over(flat, (Enclosure(0.0), Enclosure(0.0, 0.0)), allowance).empty

    def over(self, linear: LinearProgram, ends: BothEnds, allowance: Allowance) -> Progress:
        """Solve the same monomials under other rows, such as those of a box of cells."""
        monomials = self.model.blocks.monomials
        program = PolynomialProgram(linear, monomials.padded(len(linear.free) - len(monomials)))
        progress = Progress(ends)
        with progress.timed():
            self.solver(program, ends, allowance).solve()
        return progress

    def nearest_fit(self, point: Floats, allowance: Allowance) -> Floats | None:
        """Return the least change to the cells' rows that was found to fit the model.

        A change counts for more in a small cell, as its sampling error does for less.
        """
        program = self.model.at(point).simplified(fixing=False)
        movable = self.model.movable
        prices = 1 / np.sqrt(np.abs(program.linear.constant) + 0.01)
        search = LocalSearch(program, allowance)
        rng = np.random.default_rng(0)
        starts = [
            self.model.blocks.random(rng) for _ in range(_FITS if program.nonlinear.any() else 1)
        ]
        fits = [fit for x in starts if (fit := search.nearest(x, movable, prices)) is not None]
        if not fits:
            return None
        _, x = min(fits, key=lambda fit: round(fit[0], 10))
        return np.where(movable, -program.rows(program.columns(x)), 0.0)
