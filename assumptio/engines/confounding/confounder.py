"""One unmeasured variable with a constant effect on the outcome."""

from dataclasses import replace

from assumptio.estimation.shifted import ShiftedSurface
from assumptio.language.assumptions.base import Working
from assumptio.problem.engine import Solve
from assumptio.problem.problem import Problem

_ADDITIVE = Working("the confounder adds the same amount to the outcome in every arm and stratum")


class ConfounderSurface(ShiftedSurface):
    """The baseline minus ``effect * imbalance`` (VanderWeele and Arah 2011)."""

    def __init__(self, problem: Problem, solve: Solve) -> None:
        base = solve(problem.baseline())
        effect, imbalance = problem.parameters
        super().__init__(base, effect.symbol * imbalance.symbol, problem.parameters)
        self.basis = replace(base.basis, brings=(*base.basis.brings, _ADDITIVE))
