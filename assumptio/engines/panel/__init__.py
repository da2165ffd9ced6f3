"""Difference-in-differences: event studies, and limits on how far trends may part."""

from assumptio.data.event_studies import TypedEventStudy
from assumptio.data.rewritten import RewrittenData
from assumptio.data.sources import Data
from assumptio.errors import Refused
from assumptio.language.declaration import check_level
from assumptio.language.estimators.adjustment import Standardized
from assumptio.language.panel import DynamicATT, ParallelTrends, TrendRelaxation
from assumptio.problem.engine import Engine, Solve
from assumptio.problem.problem import Problem
from assumptio.results.event_study import EventStudy
from assumptio.results.surface import Surface


def _has_periods(problem: Problem) -> bool:
    return isinstance(problem.data, Data) and "time" in problem.data.roles


def concerns(problem: Problem) -> bool:
    """Whether no other family may answer: it would take a unit's rows to be independent."""
    unclustered = _has_periods(problem) and "cluster" not in problem.data.roles  # type: ignore[union-attr]
    return unclustered or isinstance(problem.estimand, DynamicATT)


def _why_no_event_study(problem: Problem) -> str | None:
    if not isinstance(problem.estimand, DynamicATT):
        pooled = "; to pool a panel's rows instead, give Data cluster= as well" * concerns(problem)
        return f"it estimates a DynamicATT, not {problem.estimand!r}{pooled}"
    is_panel = _has_periods(problem) and "unit" in problem.data.roles  # type: ignore[union-attr]
    if not (is_panel or isinstance(problem.data, TypedEventStudy)):
        return "it needs a panel, as in Data(frame, unit='state', time='year'), or event_study()"
    if problem.outcome not in problem.graph.descendants(problem.treatment):
        return f"the graph has no path from {problem.treatment} to {problem.outcome}; draw the edge"
    if problem.graph.tagged("selected"):
        return "it does not correct for selection on a node"
    if isinstance(problem.data, RewrittenData):
        return (
            "it follows whole units over time, and cannot take rows that a step has reweighted or "
            "filled in; for missing outcomes, assume CompleteCases()"
        )
    estimator = problem.estimator
    if estimator is not None and (not isinstance(estimator, Standardized) or estimator.logistic):
        return (
            f"it compares cohorts' changes, by Standardized() alone; drop estimator={estimator!r}"
        )
    if problem.errors == "classical":
        return "classical errors would take a unit's periods to be independent; drop errors="
    return None


class EventStudies(Engine):
    """A dynamic effect under parallel trends, or under one limit on their failure."""

    name = "event study"
    takes = (TrendRelaxation,)
    unrelaxed = True
    panel = True
    missing = True
    rewritten = False

    def accepts(self, problem: Problem) -> bool | str:
        if not (concerns(problem) or problem.relaxations):
            return False
        if why := _why_no_event_study(problem):
            return why
        if not problem.relaxations and not problem.assumed(ParallelTrends):
            return "nothing identifies a DynamicATT; declare assume=asm.ParallelTrends()"
        return True

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.panel.fitting import coefficients_of
        from assumptio.engines.panel.surface import ParallelSurface, TrendSurface

        assert isinstance(problem.estimand, DynamicATT)
        coefficients = coefficients_of(problem)
        line = coefficients.line(problem.estimand.weights)
        if relaxations := problem.relaxed(TrendRelaxation):
            return TrendSurface(coefficients, line, *relaxations)
        return ParallelSurface(coefficients, line)


def event_study(problem: Problem, level: float) -> EventStudy:
    """Return the coefficient at each event time."""
    from assumptio.engines.panel.fitting import event_study_of

    if why := _why_no_event_study(problem):
        raise Refused(f"This study has no event study: {why}.")
    return event_study_of(problem, check_level(level))


def engines(solve: Solve) -> tuple[Engine, ...]:
    """Return this family's engines."""
    return (EventStudies(),)
