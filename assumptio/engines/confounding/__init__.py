"""An omitted variable, described by its associations with the treatment and the outcome."""

from dataclasses import dataclass

from assumptio.language.estimands import ATE, ATT, RATIO_SCALES, Reported
from assumptio.language.relaxations.confounding import Confounder
from assumptio.problem.engine import Engine, Solve, alone
from assumptio.problem.problem import Problem
from assumptio.results.surface import Surface


@dataclass(frozen=True)
class LinearConfounder:
    """The bias ``effect * imbalance`` on an adjusted difference."""

    solve: Solve
    name: str = "linear confounder"

    def accepts(self, problem: Problem) -> bool | str:
        if (verdict := alone(problem, Confounder)) is not True:
            return verdict
        estimand = problem.estimand
        if isinstance(estimand, Reported) and estimand.scale in RATIO_SCALES:
            return "its bias is additive; for a ratio use RiskRatioConfounder()"
        if not isinstance(estimand, ATE | ATT | Reported):
            return f"it applies to an ATE or an ATT, not {estimand!r}"
        if problem.estimator is not None and not problem.estimator.adjusts:
            return f"it applies to covariate adjustment; for {problem.estimator!r} use Edge or Correlated"
        return True

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.confounding.confounder import ConfounderSurface

        return ConfounderSurface(problem, self.solve)


def engines(solve: Solve) -> tuple[Engine, ...]:
    """Return this family's engines, in the order in which they are asked."""
    return (LinearConfounder(solve),)
