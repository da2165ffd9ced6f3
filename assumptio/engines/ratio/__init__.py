"""Risk ratios, and an omitted variable described by two of them."""

from assumptio.data.sources import Data
from assumptio.data.summaries import Published
from assumptio.errors import Refused
from assumptio.estimation.omitted import why_not_adjustable
from assumptio.language.assumptions.base import CompleteCases
from assumptio.language.estimands import ATE, ATT, RiskRatio
from assumptio.language.estimators.adjustment import Standardized
from assumptio.language.estimators.learned import AIPW
from assumptio.language.relaxations.confounding import RiskRatioConfounder
from assumptio.problem.engine import Engine, Solve, alone
from assumptio.problem.problem import Problem
from assumptio.results.surface import Surface

_ADDITIVE = "use PartialR2(), VarianceShares(), Confounder() or MSM()"


def _why_no_risks(problem: Problem) -> str | None:
    """Say why each arm's risk cannot be estimated from these rows."""
    if reason := why_not_adjustable(problem):
        return reason
    if not isinstance(problem.estimator, Standardized | AIPW | None):
        return f"it needs each arm's risk, from Standardized or AIPW, not {problem.estimator!r}"
    if problem.errors == "classical":
        return "classical errors belong to OLS; drop errors="
    if not isinstance(problem.data, Data):
        return "it needs rows of data"
    try:
        table = problem.table(missing_outcome=not problem.assumed(CompleteCases))
    except Refused as refusal:  # a subgroup that adjustment cannot reach
        return str(refusal).removesuffix(".")
    if table[problem.outcome].missing.any():
        return f"{problem.outcome!r} has missing values; assume CompleteCases() to drop their rows"
    if not table[problem.treatment].discrete:
        return f"it compares arms, but {problem.treatment!r} is continuous"
    outcome = table[problem.outcome]
    if not isinstance(problem.estimand, RiskRatio) and not outcome.binary:
        return (
            f"{problem.outcome!r} is not 0 or 1, and a ratio cannot move a raw difference; "
            f"{_ADDITIVE}, or standardise it with published(..., sd=)"
        )
    if (outcome.numbers() < 0).any():
        return f"a ratio needs an outcome that is never negative, which {problem.outcome!r} is not"
    return None


def _why_no_ratio(result: Published) -> str | None:
    if result.scale in ("OR", "HR") and result.rare is None:
        return (
            f"an {result.scale} is near a risk ratio only if the outcome is rare (under about "
            "15%); say which, with rare=True or rare=False"
        )
    if result.scale == "difference" and result.sd is None:
        return (
            "a ratio cannot move a raw difference; give the outcome's standard deviation as sd=, "
            "or use PartialR2() or Confounder()"
        )
    return None


class BiasFactor:
    """The bound of Ding and VanderWeele (2016), on a published result or on data."""

    name = "risk-ratio confounder"

    def accepts(self, problem: Problem) -> bool | str:
        if (verdict := alone(problem, RiskRatioConfounder)) is not True:
            return verdict
        estimand, by_stratum = problem.estimand, problem.relaxed(RiskRatioConfounder)[0].by_stratum
        if by_stratum and not isinstance(problem.data, Data):
            return "by_stratum needs rows of data"
        if isinstance(problem.data, Published):
            return _why_no_ratio(problem.data) or True
        if not isinstance(estimand, RiskRatio | ATE | ATT):
            return (
                f"it applies to a RiskRatio or a risk difference, not {estimand!r}; "
                "for that, see Edge, Correlated and Bias"
            )
        if problem.data is None and isinstance(estimand, RiskRatio):
            return why_not_adjustable(problem) or True
        return _why_no_risks(problem) or True

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.ratio.factor import FactorSurface
        from assumptio.engines.ratio.strata import StratumSurface

        by_stratum = problem.relaxed(RiskRatioConfounder)[0].by_stratum
        if by_stratum or isinstance(problem.estimand, ATE | ATT):
            return StratumSurface(problem)
        return FactorSurface(problem)


class AdjustedRatio:
    """A risk ratio that adjustment identifies."""

    name = "adjusted risk ratio"

    def accepts(self, problem: Problem) -> bool | str:
        if problem.relaxations or not isinstance(problem.estimand, RiskRatio):
            return False
        if not problem.adjustment.identifies:
            return "no adjustment set exists; relax the confounding with RiskRatioConfounder()"
        return _why_no_risks(problem) or True

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.ratio.risks import RatioSurface, fit_risks

        return RatioSurface(fit_risks(problem, problem.covariates))


def engines(solve: Solve) -> tuple[Engine, ...]:
    """Return this family's engines, in the order in which they are asked."""
    return BiasFactor(), AdjustedRatio()
