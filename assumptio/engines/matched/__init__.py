"""Matched sets: optimal matching, Rosenbaum's bounds and tests within subgroups."""

from assumptio.data.sources import Data
from assumptio.language.relaxations.matched import Rosenbaum
from assumptio.problem.engine import Engine, Solve
from assumptio.problem.problem import Problem
from assumptio.results.surface import Surface


class MatchedTests(Engine):
    """Randomisation inference within matched sets, under hidden bias or none.

    It takes every unrelaxed study of matched sets, if only to refuse it, so that no other engine
    reads their rows as independent.
    """

    name = "matched sets"
    takes = (Rosenbaum,)
    unrelaxed = True
    matched = True

    def accepts(self, problem: Problem) -> bool | str:
        matched = isinstance(problem.data, Data) and "sets" in problem.data.roles
        if not problem.relaxations:
            return matched
        if not matched:
            return (
                "Rosenbaum's model needs matched sets; make them with asm.match(study).study, "
                "or name their column with Data(frame, sets=...)"
            )
        return True

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.matched.surface import RosenbaumSurface

        return RosenbaumSurface(problem)


def engines(solve: Solve) -> tuple[Engine, ...]:
    """Return this family's engines."""
    return (MatchedTests(),)
