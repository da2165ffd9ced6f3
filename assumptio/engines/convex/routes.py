"""Choose between a program on cells and one at each value of the covariates. Nothing is fitted."""

from __future__ import annotations

from dataclasses import dataclass

from assumptio.data.sources import Data
from assumptio.engines.convex.canonicalisation import BeyondCells, read
from assumptio.engines.convex.conditional.canonicalisation import read_conditional
from assumptio.engines.convex.conditional.study import ConditionalStudy
from assumptio.engines.convex.declarations import declared
from assumptio.engines.convex.layout import Layout
from assumptio.errors import Refused
from assumptio.estimation.comparison import comparison_of
from assumptio.language.estimands import ATE, ATT, OddsRatio, Query, RiskRatio
from assumptio.problem.problem import Problem

_SPARSE_STRATA = 16
_SPARSE_UNITS = 40  # in a stratum, on average


@dataclass(frozen=True, eq=False)
class ProgramRoute:
    """The ways in which a problem can be solved.

    The ``conditional`` program is preferred, and then that on ``cells``. With neither, the MSM and the
    other assumptions are answered apart, for the reason ``why_apart``.
    """

    problem: Problem
    cells: Layout | None = None
    conditional: ConditionalStudy | None = None
    why_apart: str = ""


def choose_route(problem: Problem) -> ProgramRoute:
    """Return the problem's route. Raises Refused, with the reason as a clause, if it has none."""
    if problem.estimator is not None:
        return _without_cells(problem, f"it cannot use {problem.estimator!r}", needs_model=False)
    try:
        cells = read(problem)
    except Refused as refusal:
        return _without_cells(problem, str(refusal), needs_model=isinstance(refusal, BeyondCells))
    sparse = _sparse(cells)
    if not sparse and not _has_continuous_covariate(cells):
        return ProgramRoute(problem, cells)
    try:
        study = _conditional(problem)
    except Refused:
        return ProgramRoute(problem, cells)
    needs_model = not study.discrete_covariates or (sparse and not study.on_cells)
    return ProgramRoute(problem, cells, study if needs_model and study.covariates else None)


def _without_cells(problem: Problem, why: str, *, needs_model: bool) -> ProgramRoute:
    """Return the route of a problem that no program on cells takes, for the reason ``why``."""
    if not isinstance(problem.data, Data) or _estimator_answers(problem):
        raise Refused(why)
    try:
        study = _conditional(problem)
    except Refused as refusal:
        if not needs_model:
            raise Refused(why) from None
        layout = declared(problem)
        plain = layout.odds is not None and layout.exempt is None and not layout.imperfect_records
        if plain and isinstance(problem.estimand, ATE | ATT):
            return ProgramRoute(problem, why_apart=str(refusal))
        raise Refused(f"{why}; {refusal}") from None
    if problem.estimator is not None:
        needs_model = bool(study.covariates)
    if not needs_model and study.discrete_covariates:
        raise Refused(why)
    return ProgramRoute(problem, None, study)


def _has_continuous_covariate(cells: Layout) -> bool:
    if cells.table is None:
        return False
    named = {cells.outcome, *cells.variables}
    return any(
        not column.discrete for name, column in cells.table.columns.items() if name not in named
    )


def _sparse(cells: Layout) -> bool:
    """Whether a sample has so many strata that, by chance alone, some may lack an arm."""
    if cells.table is None or cells.table.sampling.exact or not cells.strata:
        return False
    if cells.exchangeable is not None and _estimator_answers(cells.problem):
        return False
    strata = len(cells.table.strata(cells.strata)[1])
    return strata >= _SPARSE_STRATA and cells.table.sampling.units < _SPARSE_UNITS * strata


def _estimator_answers(problem: Problem) -> bool:
    """Whether adjustment, or the MSM by weighting, gives the whole answer."""
    estimand = problem.estimand
    of_means = isinstance(estimand, ATE | ATT | RiskRatio | OddsRatio)
    if not of_means and not (isinstance(estimand, Query) and comparison_of(estimand)):
        return False
    if not problem.relaxations:
        return of_means and problem.adjustment.identifies
    return not declared(problem).shaped


def _conditional(problem: Problem) -> ConditionalStudy:
    from assumptio.engines.convex.conditional.one_stratum import OneStratum

    study = read_conditional(problem)
    if study.outcome_form != "closed form":
        OneStratum.of(study)  # refuses a program that is too large, or not linear
    return study
