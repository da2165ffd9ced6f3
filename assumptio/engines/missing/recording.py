"""What a study declares about recording that bounds can use, and what they leave unused."""

from assumptio.language.assumptions.base import (
    Assumption,
    CompleteCases,
    NoConfounding,
    NoEdge,
    Support,
)
from assumptio.language.assumptions.shape import Monotone
from assumptio.language.estimands import ATE, ATT
from assumptio.problem.missingness import indicator, marks_recording
from assumptio.problem.problem import Problem


def monotone_recording(problem: Problem) -> tuple[Monotone, ...]:
    """Return the declarations that the treatment moves recording one way."""
    if not isinstance(problem.estimand, ATE | ATT) or not problem.assumed(Monotone):
        return ()
    if not problem.outcome_is_missing or problem.graph.tagged("selected"):
        return ()
    declared = [
        each
        for each in problem.assumed(Monotone)
        if each.a == problem.treatment and each.b not in {problem.outcome, *problem.graph.latent}
    ]
    covered = any(isinstance(each, Support | CompleteCases) for each in problem.assumptions)
    marking = [each for each in declared if marks_recording(problem, each.b)]
    # With nothing else to cover the gaps, a column that fails to mark them was still meant to.
    return tuple(marking if marking or covered else declared)


def unused_by_bounds(problem: Problem, *, trimmed: bool) -> tuple[Assumption, ...]:
    """Return the graph's absent edges that could narrow bounds which let recording be anything.

    A variable with no edge to the outcome is an instrument for recording; and without a hidden
    cause that recording shares with the outcome, the graph restricts how the two are related.
    """
    graph = problem.graph.project()
    y = problem.outcome
    marker = indicator(problem)
    others = [name for name in graph.order if name not in (y, marker)]
    unused: list[Assumption] = [
        NoEdge(v, y) if y not in graph.ancestors(v) else NoConfounding(v, y)
        for v in others
        if v not in graph.parents(y)
    ]
    if marker is None or tuple(sorted((marker, y))) in map(tuple, map(sorted, graph.bidirected)):
        return tuple(unused)
    if trimmed or not graph.parents(marker) >= {y, *others}:
        unused.append(NoConfounding(marker, y))
    return tuple(unused)


def randomised(problem: Problem) -> bool:
    """Whether the effect is identified with no covariates at all."""
    treatments = problem.estimand.treatments
    return len(treatments) == 1 and problem.graph.is_adjustment_set(treatments, problem.outcome, ())
