"""What the data and the graph say about which outcomes were recorded."""

from collections.abc import Sequence

import numpy as np

from assumptio.data.sources import Data
from assumptio.data.table import Table
from assumptio.errors import InputError, Refused
from assumptio.graph import Graph
from assumptio.language.assumptions.base import (
    Assumption,
    CompleteCases,
    NoConfounding,
    NoEdge,
    Support,
    Working,
)
from assumptio.language.assumptions.shape import Monotone
from assumptio.language.estimands import ATE, ATT
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Mask


def regressors(problem: Problem) -> tuple[str, ...]:
    """Return the variables of the outcome's regression."""
    return (*problem.estimand.treatments, *problem.covariates)


def recorded_rows(problem: Problem, table: Table) -> Mask:
    """Return which rows have the outcome. There must be some, and some others if it is doubted."""
    recorded = ~table[problem.outcome].missing
    if not recorded.any():
        raise InputError(
            f"{problem.outcome!r} is missing in all {len(table):,} rows, so there is nothing to "
            "estimate from. Check that the column was read correctly."
        )
    if recorded.all() and problem.relaxations:
        raise InputError(
            f"No value of {problem.outcome!r} is missing, so {problem.relaxations[0]!r} has nothing "
            "to act on. Keep the rows whose outcome was not recorded, and leave it empty (NaN) "
            "there rather than coded as 0 or -99."
        )
    return recorded


def missing_note(problem: Problem, table: Table, recorded: Mask) -> str:
    """Say how much is missing."""
    if recorded.all():
        return f"No value of {problem.outcome} is missing."
    return f"{problem.outcome} is missing for {table.sampling.share[~recorded].sum():.1%} of units."


def marks_recording(problem: Problem, name: str) -> bool:
    """Whether a column takes one value where the outcome is recorded, and another elsewhere."""
    assert isinstance(problem.data, Data)
    table = problem.data.table([name, problem.outcome])
    values, missing = table[name].values, table[problem.outcome].missing
    groups = [np.unique(values[rows]) for rows in (missing, ~missing)]
    return all(len(group) == 1 for group in groups) and abs(groups[0][0] - groups[1][0]) > 0


def indicator(problem: Problem) -> str | None:
    """Return the node whose column marks just the rows with a recorded outcome, if there is one."""
    graph, taken = problem.graph, {*regressors(problem), problem.outcome}
    others = (name for name in reversed(graph.order) if name not in taken | graph.latent)
    return next((name for name in others if marks_recording(problem, name)), None)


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


def at_random(problem: Problem, marker: str) -> tuple[Graph, tuple[str, ...]]:
    """Return the graph with no link between the outcome and recording, and a note if it had one."""
    drawn, y = problem.graph.project(), problem.outcome
    graph = drawn.without_edges([(y, marker), (marker, y)], [(y, marker)])
    if graph == drawn:
        return graph, ()
    if not problem.relaxations:
        raise Refused(
            f"The graph links {y!r} with {marker!r}, which marks the recorded rows, and so denies "
            f"MissingAtRandom({y!r}). Relax it with OutcomeShift() or OutcomeSelection(), or erase "
            "the link."
        )
    return graph, (
        f"The graph links {y} with {marker}; the neutral point says that the link is nil.",
    )


def related(problem: Problem, graph: Graph, marker: str | None) -> list[str]:
    """Return the measured variables that tell of the outcome beyond its regressors."""
    held, y = regressors(problem), problem.outcome
    apart = {y, *held, *(graph.descendants(marker) if marker else ())}
    others = [name for name in sorted(graph.observed) if name not in apart]
    given = problem.estimand.given
    held = tuple({*held, *(given.variables if given else ())})
    return [v for v in others if v not in held and not graph.d_separated(v, y, held)]


def at_random_given(problem: Problem, names: Sequence[str]) -> Working:
    """State missingness at random for fewer variables than the graph has."""
    held = f"given {', '.join(names)} alone" if names else "given nothing else"
    return Working(f"at the neutral point {problem.outcome} is missing at random {held}")


def unused_by_bounds(problem: Problem, *, trimmed: bool) -> tuple[Assumption, ...]:
    """Return the graph's absent edges that could narrow bounds which let recording be anything.

    A variable with no edge to the outcome is an instrument for recording; and without a hidden
    cause that recording shares with the outcome, the graph restricts how the two are related.
    """
    graph, y, marker = problem.graph.project(), problem.outcome, indicator(problem)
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
