"""Problems with an ordinary outcome in the time's column, which stand for a censored one."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from assumptio.data.columns import Column
from assumptio.data.derived import COX_MEANS, PseudoOutcome, PseudoRisk, WithColumns
from assumptio.data.follow_up import exits
from assumptio.data.sources import Data
from assumptio.data.table import Table
from assumptio.estimation.comparison import comparison_of
from assumptio.estimation.default import arms_compared, default_estimator
from assumptio.estimation.nuisances import Names
from assumptio.estimation.store import nuisances_of
from assumptio.estimation.survival import EventModels
from assumptio.language.assumptions.censoring import IndependentCensoring
from assumptio.language.estimators.learned import AIPW
from assumptio.language.events import Risk
from assumptio.language.relaxations.confounding import PartialR2, VarianceShares
from assumptio.problem.problem import Problem
from assumptio.reductions.rows import rewritten
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.censoring import CENSORED, EVENT


def uncensored(problem: Problem) -> Problem:
    """Return the problem as it is declared once censoring has been dealt with."""
    estimand = problem.estimand
    doubts = [
        each
        for each in problem.relaxations
        if IndependentCensoring() in each.weakens(estimand, problem.assumptions)
    ]
    kept = tuple(each for each in problem.assumptions if each != IndependentCensoring())
    return replace(problem.without(*doubts), estimand=estimand.uncensored, assumptions=kept)


def _followed(problem: Problem) -> Table:
    """Return the rows that have a time and a status."""
    event = problem.estimand.event
    table = problem.read([*problem.estimand.treatments, event.time, event.status])
    return table.take(~(table[event.time].missing | table[event.status].missing))


def lost_rows(problem: Problem) -> Mask:
    """Return which of the rows followed were censored before the horizon."""
    event = problem.estimand.event
    table = _followed(problem)
    return (exits(table, event) == CENSORED) & (table[event.time].numbers() < event.horizon)


def _with_columns(
    problem: Problem, columns: Mapping[str, Column], table: Table, whole: Table
) -> Data:
    assert isinstance(problem.data, Data)
    return WithColumns(problem.data, columns, table, whole)


def completed(problem: Problem, side: int) -> Problem:
    """Return the problem in which each censored row moves the effect furthest to one side."""
    event = problem.estimand.event
    table = _followed(problem)
    time = table[event.time].numbers()
    lost = lost_rows(problem)
    high = np.full(len(table), side > 0)
    if lost.any() and (comparison := comparison_of(problem.estimand)) is not None:
        high ^= comparison.arms(table)[0].rows
    if isinstance(event, Risk):
        failed = (exits(table, event) == EVENT) & (time <= event.horizon)
        outcome = 1.0 * np.where(lost, high, failed)
    else:
        outcome = np.where(lost & high, event.horizon, np.minimum(time, event.horizon))
    data = _with_columns(problem, {event.time: Column(event.time, outcome)}, table, table)
    return replace(uncensored(problem), data=data)


def for_adjustment(problem: Problem) -> Problem:
    """Leave out restrictions on the effect, which would send the problem to a program."""
    kept = tuple(each for each in problem.assumptions if each.about_estimation)
    return replace(problem, assumptions=kept)


def event_models(problem: Problem, covariates: Names | None = None) -> EventModels:
    """Return the study's models of the event and of censoring, fitting them if need be."""
    table = problem.table(covariates)
    covariates = problem.covariates if covariates is None else covariates
    nuisances = nuisances_of(problem, table, arms_compared(problem, table), AIPW(folds=1))
    cells = problem.terms is None
    fit = partial(EventModels, nuisances, problem.estimand.event, covariates, cells=cells)
    return nuisances.once(("event models", covariates), fit)


def _pseudo_data(problem: Problem, models: EventModels, lines: Floats) -> Data:
    time = models.event.time
    kind = PseudoRisk if isinstance(models.event, Risk) else PseudoOutcome
    columns: dict[str, Column] = {time: kind(time, lines[0])}
    for arm, name in zip(range(len(models.nuisances.design.arms)), COX_MEANS, strict=False):
        columns[name] = Column(name, lines[models.line_of(arm)])
    return _with_columns(problem, columns, models.table, problem.table(whole=True))


def on_pseudo_outcomes(problem: Problem, lines: Floats | None = None) -> Problem:
    """Return the problem of the study's pseudo-outcomes, or of other ``lines`` of them."""
    models = event_models(problem)
    if lines is None:  # the same data each time, so that the study's models share their fits
        build = partial(_pseudo_data, problem, models, models.outcome)
        data = models.nuisances.once(("pseudo-outcomes", models), build)
    else:
        data = _pseudo_data(problem, models, lines)
    simpler = replace(for_adjustment(uncensored(problem)), data=data)
    if problem.terms is None or not models.by:
        return simpler
    estimator = default_estimator(problem, problem.table())
    if isinstance(estimator, AIPW) and estimator.outcome is None:
        # Under the study's terms, the Cox model is its regression of the outcome.
        return replace(simpler, estimator=replace(estimator, outcome=COX_MEANS))
    return simpler


def earlier_variables(problem: Problem) -> Names:
    """Return the variables, other than the treatment, whose joint distribution with a risk is needed.

    They are all that were measured and that the time does not affect, unless the solver only adjusts.
    """
    adjusts = any(isinstance(each, PartialR2 | VarianceShares) for each in problem.relaxations)
    if adjusts and problem.adjustment.identifies:
        return problem.adjustment.variables
    graph = problem.graph
    event = problem.estimand.event
    apart = {event.status, *graph.descendants(event.time), *problem.estimand.treatments}
    return tuple(name for name in sorted(graph.observed) if name not in apart)


def in_pieces(problem: Problem) -> Problem:
    """Split each row of a risk in two: an event weighted by its pseudo-outcome, and a non-event.

    The pieces have the joint distribution of the 0/1 outcome and all the earlier variables.
    """
    variables = earlier_variables(problem)
    models = event_models(problem, variables)
    table = models.table
    time = models.event.time
    plain = {time: Column(time, np.zeros(len(table)))}
    complete = _with_columns(problem, plain, table, problem.table(variables, whole=True))
    pseudo = models.outcome[0]
    return rewritten(
        replace(uncensored(problem), data=complete),
        table,
        {time: np.repeat([1.0, 0.0], len(table))},
        weights=np.concatenate([pseudo, 1 - pseudo]),
        rows=np.tile(np.arange(len(table)), 2),
    )
