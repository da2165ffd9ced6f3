"""Identified sets as the optima of convex programs."""

from assumptio.data.sources import Data
from assumptio.estimation.standardized import cells_suffice
from assumptio.language.assumptions.base import Shape
from assumptio.language.estimands import ATE, ATT
from assumptio.language.relaxations.weighting import MSM
from assumptio.problem.engine import Engine, Solve
from assumptio.problem.problem import Problem
from assumptio.results.surface import Surface


class CellProgram:
    """Support, MTR and MTS on cell means, and the MSM jointly with them on discrete cells."""

    name = "cell program"

    def accepts(self, problem: Problem) -> bool | str:
        if problem.relaxations not in ((), (MSM(),)) or problem.estimator is not None:
            return False
        if not isinstance(problem.estimand, ATE | ATT) or not isinstance(problem.data, Data):
            return False
        if problem.adjustment.objection or problem.graph.tagged("selected"):
            return problem.adjustment.objection or "the sample is selected on a node"
        adjusted = problem.adjustment.identifies or problem.relaxations
        if adjusted and not problem.relaxations and not problem.assumed(Shape):
            return "adjustment identifies the effect"
        table = problem.table()
        needed = [problem.treatment, *(problem.covariates if adjusted else ())]
        needed += [problem.outcome] if problem.relaxations else []
        if continuous := [name for name in needed if not table[name].discrete]:
            return f"it works on discrete cells, and {continuous[0]!r} is continuous"
        if problem.relaxations and len(table[problem.treatment].seen) > 2:
            return "the MSM's program needs a binary treatment"
        open_ended = problem.relaxations and not table[problem.outcome].binary
        if open_ended and not cells_suffice(table, problem.estimand, problem.covariates):
            return "some strata lack an arm"
        return True

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.convex.surface import CellSurface

        return CellSurface(problem)


def engines(solve: Solve) -> tuple[Engine, ...]:
    """Return this family's engines, in the order in which they are asked."""
    return (CellProgram(),)
