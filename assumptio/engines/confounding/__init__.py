"""An omitted variable, described by its associations with the treatment and the outcome."""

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
from assumptio.language.relaxations.confounding import PartialR2, VarianceShares
from assumptio.language.relaxations.selection_ratio import ProportionalSelection
from assumptio.problem.engine import Engine, Solve
from assumptio.problem.problem import Problem
from assumptio.results.surface import Surface


def why_not_additive(problem: Problem) -> str | None:
    """Say why a bias cannot be subtracted from this estimand, if it cannot."""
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


class RegressionShares(Engine):
    """Limits on the partial R² of what a linear regression omits."""

    name = "partial R²"
    takes = (PartialR2,)
    signed = True

    def accepts(self, problem: Problem) -> bool | str:
        if reason := why_not_additive(problem) or why_not_adjustable(problem):
            return reason
        data = problem.data
        estimator = problem.estimator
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


class RieszShares(Engine):
    """Limits on the variance that omitted variables add to a regression and to its weights."""

    name = "variance shares"
    takes = (VarianceShares,)
    signed = True

    def accepts(self, problem: Problem) -> bool | str:
        return why_not_additive(problem) or _why_not_debiased(problem) or True

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.confounding.variance import VarianceSurface

        return VarianceSurface(problem)


class SelectionRatio(Engine):
    """Oster's ratio of selection on omitted variables to that on the covariates."""

    name = "proportional selection"
    takes = (ProportionalSelection,)
    rewritten = False

    def accepts(self, problem: Problem) -> bool | str:
        if reason := why_not_additive(problem) or why_not_adjustable(problem):
            return reason
        if isinstance(problem.estimand, Contrast):
            return "it is about one treatment's coefficient; for a Contrast use PartialR2()"
        if not isinstance(problem.estimator, OLS | None):
            return f"it is an identity for OLS; for {problem.estimator!r} use VarianceShares()"
        return isinstance(problem.data, Data) or "it compares two regressions, so it needs rows"

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.confounding.oster import OsterSurface

        return OsterSurface(problem)


def engines(solve: Solve) -> tuple[Engine, ...]:
    """Return this family's engines."""
    return RegressionShares(), RieszShares(), SelectionRatio()
