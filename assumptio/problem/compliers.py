"""Who the compliers are: those whom the instrument moves in the direction that was declared."""

from dataclasses import replace

from assumptio.data.sources import Data
from assumptio.errors import InputError
from assumptio.language.assumptions.base import Levels
from assumptio.language.assumptions.shape import Monotone
from assumptio.language.declaration import Level
from assumptio.language.estimands import LATE
from assumptio.language.relaxations.violated import Violated
from assumptio.problem.problem import Problem


def _falls(problem: Problem, name: str, first: Level, second: Level) -> bool:
    """Whether ``second`` comes before ``first`` in a variable's order, declared or numeric."""
    for declared in problem.assumed(Levels):
        if declared.variable == name and {first, second} <= set(declared.values):
            return declared.values.index(second) < declared.values.index(first)
    if isinstance(problem.data, Data):
        column = problem.data.table([name])[name]
        start = column.find(first)
        end = column.find(second)
        return column.ordered and start is not None and end is not None and end < start
    return not isinstance(first, str) and not isinstance(second, str) and second < first


def with_direction(problem: Problem) -> Problem:
    """Return the problem whose LATE says which way its instrument moves, if an assumption does.

    The estimand then stays the same when that assumption is dropped, as in a lattice.
    """
    estimand = problem.estimand
    if not isinstance(estimand, LATE):
        return problem
    pair = estimand.instrument, estimand.treatment
    doubted = (each.assumption for each in problem.relaxed(Violated))
    rules = (each for each in (*problem.assumptions, *doubted) if isinstance(each, Monotone))
    if (rule := next((each for each in rules if each.variables == pair), None)) is None:
        return problem
    arms_reversed = _falls(problem, estimand.treatment, *estimand.contrast)
    falls = arms_reversed != _falls(problem, estimand.instrument, 0, 1)
    discouraging = rule.decreasing != falls
    if estimand.discouraging and not discouraging:
        raise InputError(
            f"{rule!r} says that {estimand.instrument!r} encourages the treated level, and the LATE "
            "that it discourages it. Change one of them."
        )
    return replace(problem, estimand=replace(estimand, discouraging=discouraging))
