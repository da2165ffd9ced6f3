"""An omitted variable, described by its associations with the treatment and the outcome."""

from dataclasses import dataclass

from assumptio.data.sources import Data
from assumptio.data.summaries import Published
from assumptio.estimation.omitted import why_not_adjustable
from assumptio.language.estimands import (
    ATE,
    ATT,
    RATIO_SCALES,
    Contrast,
    OddsRatio,
    Reported,
    RiskRatio,
)
from assumptio.language.estimators.adjustment import OLS, Standardized
from assumptio.language.estimators.learned import AIPW, IPW
from assumptio.language.relaxations.confounding import Confounder, PartialR2, VarianceShares
from assumptio.problem.engine import Engine, Solve, alone
from assumptio.problem.problem import Problem
from assumptio.results.surface import Surface


def _why_not_additive(problem: Problem) -> str | None:
    estimand = problem.estimand
    if (
        isinstance(estimand, RiskRatio | OddsRatio)
        or getattr(estimand, "scale", None) in RATIO_SCALES
    ):
        return "its bias is additive; for a ratio use RiskRatioConfounder()"
    if not isinstance(estimand, ATE | ATT | Contrast | Reported):
        return (
            f"it applies to an adjusted difference, not {estimand!r}; "
            "for that, see Edge, Correlated and Bias"
        )
    return None


def _why_not_debiased(problem: Problem) -> str | None:
    if isinstance(problem.estimand, Contrast) and isinstance(
        problem.estimator, AIPW | Standardized
    ):
        return f"{problem.estimator!r} compares two arms; use PartiallyLinear for a Contrast"
    if isinstance(problem.estimator, IPW):
        return "it needs an outcome regression, which IPW lacks; use estimator=asm.AIPW()"
    if problem.errors == "classical":
        return "classical errors belong to OLS, as in PartialR2() or Confounder(); drop errors="
    if not isinstance(problem.data, Data | None):
        return "it needs rows of data; for a summary use PartialR2() or Confounder()"
    return why_not_adjustable(problem)


@dataclass(frozen=True)
class LinearConfounder:
    """The bias ``effect * imbalance`` on an adjusted difference."""

    solve: Solve
    name: str = "linear confounder"

    def accepts(self, problem: Problem) -> bool | str:
        if (verdict := alone(problem, Confounder)) is not True:
            return verdict
        if isinstance(problem.estimand, Contrast):
            return "it has one imbalance; for a Contrast use PartialR2() or VarianceShares()"
        if problem.identified_otherwise or not (
            problem.estimator is None or problem.estimator.adjusts
        ):
            return why_not_adjustable(problem) or True
        return _why_not_additive(problem) or True

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.confounding.confounder import ConfounderSurface

        return ConfounderSurface(problem, self.solve)


class RegressionShares:
    """Limits on the partial R² of what a linear regression omits."""

    name = "partial R²"

    def accepts(self, problem: Problem) -> bool | str:
        if (verdict := alone(problem, PartialR2)) is not True:
            return verdict
        if reason := _why_not_additive(problem) or why_not_adjustable(problem):
            return reason
        data, estimator = problem.data, problem.estimator
        if not isinstance(estimator, OLS | None):
            return (
                f"it is an identity for OLS; for {estimator!r} use VarianceShares() or Confounder()"
            )
        if isinstance(data, Published) and ((data.dof or 0) < 2 or not (data.se or data.ci)):
            return (
                "it needs the classical standard error and the residual degrees of freedom, at "
                "least 2; give published() se= and dof=, or use Confounder()"
            )
        return True

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.confounding.partial_r2 import compile_partial_r2

        return compile_partial_r2(problem)


class RieszShares:
    """Limits on the variance that omitted variables add to a regression and to its weights."""

    name = "variance shares"

    def accepts(self, problem: Problem) -> bool | str:
        if (verdict := alone(problem, VarianceShares)) is not True:
            return verdict
        return _why_not_additive(problem) or _why_not_debiased(problem) or True

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.confounding.variance import VarianceSurface

        return VarianceSurface(problem)


def engines(solve: Solve) -> tuple[Engine, ...]:
    """Return this family's engines, in the order in which they are asked."""
    return LinearConfounder(solve), RegressionShares(), RieszShares()
