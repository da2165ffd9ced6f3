"""Look for structural models that attain a program's proved ends.

If the program is exact, its own solutions are such models. If it only holds some of what separate hidden
causes imply, they need not be. The search is then in smaller models, which give most hidden causes a few
states each and so surely have the graph. It tries more states only while the ends are nearly reached.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import islice

import numpy as np

from assumptio.engines.convex.districts.compiling import DistrictProgram
from assumptio.engines.convex.districts.hidden_causes import disjoint_causes, hidden_causes
from assumptio.engines.convex.districts.limits import TooLargeByDistrict
from assumptio.engines.convex.districts.search import MEETS, Attainment, DistrictSearch, Progress
from assumptio.engines.convex.structure import Names
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats
from assumptio_solvers.enclosures import CLOSED, BothEnds, PolynomialSolver
from assumptio_solvers.polynomial_programs import Allowance, Enclosure

#: In each round: the states of a hidden cause, how many models to try, and the largest gap worth a try.
_ROUNDS = ((3, 3, 0.08), (4, 2, 0.03), (6, 1, 0.005))
_MOST_UNKNOWNS = 2_000
_WORK = 1_500  # starts, times unknowns, in one model
_MOST_STARTS = 4


def _keep(model: DistrictProgram, ends: BothEnds, progress: Progress) -> None:
    assert progress.witnesses is not None
    for side, end in enumerate(ends):
        if end.x is not None:
            progress.witnesses[side] = Attainment(model, end.x, (1 - 2 * side) * end.inner)


class WitnessSearch:
    """The search for one compiled study."""

    def __init__(self, search: DistrictSearch) -> None:
        self.model = search.model
        self.layout = search.layout
        self.scale = search.scale
        self.inexact = search.model.unknowns.data_rows.inexact
        self._finite: Memo[DistrictProgram | None] = Memo()

    @cached_property
    def _preferences(self) -> list[Names | None]:
        """The variables whose hidden causes are left unrestricted first, for each distinct model."""
        structure = self.model.mechanisms.structure
        causes = [each for district in self.inexact for each in hidden_causes(structure, district)]
        distinct: dict[frozenset[Names], Names] = {}
        for first in (self.layout.target.variables, *causes):
            free = (disjoint_causes(structure, district, first) for district in self.inexact)
            distinct.setdefault(frozenset().union(*free), first)
        return [*distinct.values(), None]

    def _finite_model(self, states: int, first: Names | None) -> DistrictProgram | None:
        mechanisms = self.model.mechanisms.with_finite_causes(self.inexact, states, first)
        most = int(_MOST_UNKNOWNS * max(self.layout.problem.budget, 1))
        try:
            return DistrictProgram.on(self.layout, mechanisms, strict=True, most_flows=most)
        except TooLargeByDistrict:
            return None

    def _finite_models(self, states: int) -> Iterator[DistrictProgram]:
        for first in self._preferences:
            build = partial(self._finite_model, states, first)
            if (model := self._finite.get((states, first), build)) is not None:
                yield model

    @cached_property
    def _selecting_some(self) -> DistrictProgram:
        return DistrictProgram.on(self.layout, self.model.mechanisms, strict=True)

    def _goals(self, progress: Progress) -> list[float]:
        """Return how far a witness can get: to the program's own best, once that is proved."""
        return [end.inner if end.gap <= MEETS else end.outer for end in progress.ends]

    def _gap(self, progress: Progress) -> float:
        pairs = zip(progress.attained, self._goals(progress), strict=True)
        return max(0.0 if best == goal else best - goal for best, goal in pairs)

    def _search(
        self, model: DistrictProgram, point: Floats, progress: Progress, allowance: Allowance
    ) -> None:
        shifts = progress.shifts
        guesses = [[] if self.inexact or end.x is None else [end.x] for end in progress.ends]
        if shifts is not None and self.inexact:  # the two models share only the cells' rows
            shifts = shifts[: self.model.cell_rows]
        lower, upper = map(Enclosure, self._goals(progress), progress.attained)
        program = model.at(point, shifts).times(1 / self.scale)
        solver = PolynomialSolver(program, model.blocks.random, allowance, (lower, upper))
        try:
            solver.by_local_search(min(1 + _WORK // program.size, _MOST_STARTS), guesses)
        finally:
            _keep(model, (lower, upper), progress)

    def run(self, point: Floats, progress: Progress, allowance: Allowance) -> None:
        """Put the best witnesses that are found into ``progress``."""
        progress.witnesses = [None, None]
        if not self.inexact and not self.model.mechanisms.selected:
            _keep(self.model, progress.ends, progress)
            return
        if progress.stopped or not allowance.steps:
            return
        with progress.timed():
            if not self.inexact:
                self._search(self._selecting_some, point, progress, allowance)
                return
            self._in_finite_models(point, progress, allowance)

    def _in_finite_models(self, point: Floats, progress: Progress, allowance: Allowance) -> None:
        gap = 0.0
        for states, count, hopeless in _ROUNDS:
            models = islice(self._finite_models(states), count)
            while gap <= hopeless * max(allowance.steps, 1) and (model := next(models, None)):
                self._search(model, point, progress, allowance)
                if (gap := self._gap(progress)) <= CLOSED:
                    return
                if np.isinf(gap):  # nothing fitted, which says little of the next model
                    gap = _ROUNDS[0][2]
