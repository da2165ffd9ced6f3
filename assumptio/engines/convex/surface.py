"""The cell programs as a Surface."""

from typing import Any

import numpy as np

from assumptio.errors import InputError
from assumptio.estimation.estimate import adjusting
from assumptio.language.assumptions.base import Assumption, NoEdge, Shape, Support
from assumptio.language.assumptions.shape import MTR, MTS
from assumptio.language.estimands import ATT, Effect
from assumptio.problem.problem import Problem
from assumptio.results.normal import NormalSurface
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis
from assumptio_solvers.arrays import Floats
from assumptio_solvers.cell_programs import CellProgram, Cells, End, Restrictions


def _unused_structure(problem: Problem) -> tuple[Assumption, ...]:
    """Name the instruments and front doors that could narrow the set."""
    graph, treatment, outcome = problem.graph, problem.treatment, problem.outcome
    if problem.adjustment.identifies:
        return ()
    sources = [*graph.instruments(treatment, outcome)]
    sources += [treatment] if graph.front_door_set(treatment, outcome) else []
    return tuple(NoEdge(source, outcome) for source in sources)


class CellSurface(NormalSurface):
    """Ends from linear programs, with delta-method errors from their duals."""

    monotone = reaches_infinity = True

    def __init__(self, problem: Problem) -> None:
        estimand, table = problem.estimand, problem.table()
        assert isinstance(estimand, Effect)
        self.parameters, self.sampling = problem.parameters, table.sampling
        adjusted = problem.adjustment.identifies or bool(self.parameters)
        selections = problem.assumed(MTS)
        if problem.covariates and any(each.given is None for each in selections):
            raise InputError(
                f"With {list(problem.covariates)} in play, say which MTS is meant: MTS(given=[...]) "
                "within their levels, or MTS(given=()) over everyone. Neither implies the other."
            )
        named = [name for each in selections for name in each.variables]
        strata = tuple(dict.fromkeys([*(problem.covariates if adjusted else ()), *named]))
        treatment, outcome = table[estimand.treatment], table[estimand.outcome]
        arms = table.arms(treatment.name, estimand.contrast)
        if not treatment.ordered and len(treatment.seen) > 2 and problem.assumed(Shape):
            raise InputError(f"The levels of {treatment.name!r} have no order; give Levels.")
        self.cell, first = table.strata([*strata, treatment.name])
        arm = np.searchsorted(treatment.seen, treatment.values)
        contrast = int(arm[arms[0]][0]), int(arm[arms[1]][0])
        rising = 1 if treatment.ordered or contrast[0] < contrast[1] else -1

        y, (lo, hi) = outcome.numbers(), problem.support
        lo, hi = (max(lo, 0), min(hi, 1)) if outcome.binary else (lo, hi)
        centre, self.scale = y.min(), 10 ** np.ceil(np.log10(np.ptp(y) or 1.0))
        y = (y - centre) / self.scale
        grid = np.unique(y) if self.parameters else None
        self.statistics = y[:, None] if grid is None else (y[:, None] == grid).astype(float)
        share = np.bincount(self.cell, self.sampling.share).astype(float)
        totals = [np.bincount(self.cell, self.sampling.share * s) for s in self.statistics.T]
        target = (arm[first] == contrast[1]) | (not isinstance(estimand, ATT))
        stratum = table.strata(strata)[0][first]
        self.cells = Cells(
            stratum, arm[first], share, np.array(totals).T / share[:, None], target.astype(float),
            len(treatment.seen), contrast, grid,
        )  # fmt: skip

        def sign(shape: MTR | MTS) -> int:
            return -rising if shape.decreasing else rising

        self.restrictions = Restrictions(
            ((lo - centre) / self.scale, (hi - centre) / self.scale),
            tuple(map(sign, problem.assumed(MTR))),
            tuple((sign(each), table.strata(each.variables)[0][first]) for each in selections),
            unconfounded=adjusted,
        )
        self.complete = not adjusted or bool((np.bincount(stratum) == self.cells.arms).all())
        self._program: CellProgram | None = None
        self.basis = Basis(
            f"A linear program on cells {adjusting(strata)}",
            uses=(*problem.assumed(Support), *problem.assumed(MTR), *selections),
            unused=_unused_structure(problem),
            notes=(f"{outcome.name!r} is taken as binary.",) if outcome.binary else (),
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_program": None}

    def _error(self, end: End) -> float:
        if end.by_share is None or end.by_observed is None:
            return 0.0
        cells, cell = self.cells, self.cell
        within = (end.by_observed[cell] * (self.statistics - cells.observed[cell])).sum(axis=1)
        influence = end.by_share[cell] + within / cells.share[cell]
        return float(self.sampling.errors(influence)[0])

    def estimates(self, points: Floats) -> tuple[Sets, Floats, Floats]:
        self._program = self._program or CellProgram(self.cells, self.restrictions)
        solved = [self._program.solve(*point) for point in points]
        # Rounding off the solver's noise keeps an end that is zero from passing for positive.
        values = np.round([[end.value for end in ends] for ends in solved], 12) * self.scale
        errors = np.array([[self._error(end) for end in ends] for ends in solved]) * self.scale
        return Sets(*values.T), *errors.T  # type: ignore[return-value]

    def account(self, point: Floats) -> Account:
        if np.isnan(self.sets(point[None]).lower[0]):
            return Account("sharp", "No distribution has these cells and meets every assumption.")
        if not self.complete:
            return Account(
                "conservative", "Some strata lack an arm; only the outcome's range bounds them."
            )
        return Account(
            "sharp",
            "Each feasible point of the program is a distribution that has these cells and meets "
            "the assumptions. An estimate further needs enough units in every cell.",
        )
