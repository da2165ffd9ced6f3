"""What the data and the graph say about which outcomes were recorded."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from assumptio.data.sources import Data
from assumptio.data.table import Table
from assumptio.errors import InputError, Refused
from assumptio.graph import Graph
from assumptio.language.assumptions.base import Assumption, Linear, Working
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Mask

_BEYOND_CHANCE = 10  # rows on each side of a gap, for it to count as separating them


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
    values = table[name].values
    missing = table[problem.outcome].missing
    groups = [np.unique(values[rows]) for rows in (missing, ~missing)]
    return all(len(group) == 1 for group in groups) and abs(groups[0][0] - groups[1][0]) > 0


def indicator(problem: Problem) -> str | None:
    """Return the node whose column marks just the rows with a recorded outcome, if there is one."""
    graph = problem.graph
    taken = {*regressors(problem), problem.outcome}
    others = (name for name in reversed(graph.order) if name not in taken | graph.latent)
    return next((name for name in others if marks_recording(problem, name)), None)


def at_random(problem: Problem, marker: str) -> tuple[Graph, tuple[str, ...]]:
    """Return the graph with no link between the outcome and recording, and a note if it had one."""
    drawn = problem.graph.project()
    y = problem.outcome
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
    held = regressors(problem)
    y = problem.outcome
    apart = {y, *held, *(graph.descendants(marker) if marker else ())}
    others = [name for name in sorted(graph.observed) if name not in apart]
    given = problem.estimand.given
    held = tuple({*held, *(given.variables if given else ())})
    return [v for v in others if v not in held and not graph.d_separated(v, y, held)]


def at_random_given(problem: Problem, names: Sequence[str]) -> Working:
    """State missingness at random for fewer variables than the graph has."""
    held = f"given {', '.join(names)} alone" if names else "given nothing else"
    return Working(f"at the neutral point {problem.outcome} is missing at random {held}")


@dataclass(frozen=True)
class Auxiliary:
    """Variables outside the regression that the imputation needs, and what leaving any out takes."""

    names: tuple[str, ...] = ()
    brings: tuple[Assumption, ...] = ()
    notes: tuple[str, ...] = ()


def auxiliary(problem: Problem) -> Auxiliary:
    """Find the variables, such as mediators, on which both recording and the outcome may depend."""
    marker = indicator(problem)
    held = regressors(problem)
    y = problem.outcome
    graph, notes = at_random(problem, marker) if marker else (problem.graph, ())
    subgroup = problem.estimand.given.variables if problem.estimand.given else ()
    if marker and graph.d_separated(marker, y, {*held, *subgroup} - {marker}):
        return Auxiliary(notes=notes)
    wanted = related(problem, graph, marker)
    columns = problem.data.table(wanted) if wanted else None  # type: ignore[union-attr]
    names = tuple(v for v in wanted if columns and not columns[v].missing.any())
    if marker and not graph.d_separated(marker, y, {*held, *subgroup, *names} - {marker}):
        raise Refused(
            f"In the graph, the fully recorded variables do not block every path between {y!r} and "
            f"{marker!r}, which marks the recorded rows, so {y!r} is not missing at random given "
            "them. Use Support for bounds, or correct the graph."
        )
    if marker or len(names) == len(wanted):
        return Auxiliary(names, notes=notes)
    left = ", ".join(v for v in wanted if v not in names)
    note = f"The imputation leaves out {left}, for having missing values."
    return Auxiliary(names, (at_random_given(problem, (*held, *names)),), (*notes, note))


def separation(problem: Problem, table: Table, names: Sequence[str], recorded: Mask) -> list[str]:
    """Refuse a variable that parts the recorded rows from the rest, unless Linear() spans the gap."""
    notes = []
    for name in names:
        values = table[name].values
        seen, unseen = (values[rows & ~table[name].missing] for rows in (recorded, ~recorded))
        if table[name].factor or min(len(seen), len(unseen)) < _BEYOND_CHANCE:
            continue
        if seen.max() < unseen.min() or unseen.max() < seen.min():
            separations = (
                f"{name!r} separates recording: it runs from {seen.min():g} to {seen.max():g} where "
                f"{problem.outcome!r} is recorded, and from {unseen.min():g} to {unseen.max():g} "
                "where it is missing"
            )
            if not problem.assumed(Linear):
                raise InputError(
                    f"{separations}, so no recorded row is like a missing one. Assume Linear() to "
                    "extrapolate, or use Support for bounds."
                )
            notes.append(f"{separations}; Linear() spans the gap.")
    return notes


def check_levels(problem: Problem, table: Table, names: Sequence[str], where: str = "") -> None:
    """Name a level of a factor, or of a variable with two values, that has no recorded outcome."""
    recorded = ~table[problem.outcome].missing
    for column in (table[name] for name in names):
        if column.factor or len(column.seen) == 2:
            for level in np.setdiff1d(column.seen, column.values[recorded])[:1]:
                raise InputError(
                    f"{column.name!r} separates recording{where}: {problem.outcome!r} is missing in "
                    f"every row with {column.name} = {column.label(level)!r}, so nothing shows what "
                    "it is like there. Merge or drop that level, or use Support for bounds."
                )
