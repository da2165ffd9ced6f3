"""A bias that the user states outright, on top of any baseline."""

from dataclasses import dataclass

from assumptio.language.relaxations.bias import Bias, FixedGap
from assumptio.problem.engine import Engine, Solve, alone
from assumptio.problem.problem import Problem
from assumptio.results.surface import Surface


@dataclass(frozen=True)
class PositedBias:
    """Subtract the user's expression from the baseline."""

    solve: Solve
    name: str = "posited bias"

    def accepts(self, problem: Problem) -> bool | str:
        if any(p.name == "estimate" for bias in problem.relaxed(Bias) for p in bias.parameters):
            return "the name 'estimate' stands for the baseline in formulas; rename that parameter"
        return alone(problem, Bias)

    def compile(self, problem: Problem) -> Surface:
        from assumptio.estimation.shifted import ShiftedSurface

        (bias,) = problem.relaxed(Bias)
        return ShiftedSurface(self.solve(problem.baseline()), bias.expr, bias.parameters)


@dataclass(frozen=True)
class StatedGap:
    """Widen the baseline by a share of the user's gap."""

    solve: Solve
    name: str = "fixed gap"

    def accepts(self, problem: Problem) -> bool | str:
        return alone(problem, FixedGap)

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.posited.gap import GapSurface

        return GapSurface(self.solve(problem.baseline()), *problem.relaxed(FixedGap))


def engines(solve: Solve) -> tuple[Engine, ...]:
    """Return this family's engines, in the order in which they are asked."""
    return PositedBias(solve), StatedGap(solve)
