"""Risk ratios, and an omitted variable described by two of them."""

from assumptio.data.sources import Data
from assumptio.data.summaries import Published
from assumptio.estimation.omitted import why_not_adjustable
from assumptio.estimation.risks import why_no_risks
from assumptio.language.assumptions.base import Linear
from assumptio.language.estimands import ATE, ATT, OddsRatio, RiskRatio
from assumptio.language.relaxations.confounding import BinaryConfounder, RiskRatioConfounder
from assumptio.problem.engine import Engine, Solve
from assumptio.problem.problem import Problem
from assumptio.results.surface import Surface


def why_no_ratio(result: Published) -> str | None:
    """Say why a published result cannot be read as a risk ratio, if it cannot."""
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


class RatioBounds(Engine):
    """The bound of Ding and VanderWeele (2016), on a published result or on data."""

    name = "risk-ratio confounder"
    takes = (RiskRatioConfounder,)
    signed = True

    def accepts(self, problem: Problem) -> bool | str:
        estimand = problem.estimand
        by_stratum = problem.relaxed(RiskRatioConfounder)[0].by_stratum
        if by_stratum and not isinstance(problem.data, Data):
            return "by_stratum needs rows of data"
        if isinstance(problem.data, Published):
            return why_no_ratio(problem.data) or True
        if not isinstance(estimand, RiskRatio | OddsRatio | ATE | ATT):
            return (
                f"it applies to a risk ratio, an odds ratio or a risk difference, not {estimand!r}; "
                "for that, see Edge, Correlated and Bias"
            )
        if problem.data is None and isinstance(estimand, RiskRatio):
            return why_not_adjustable(problem) or True
        if isinstance(estimand, ATE | ATT) and problem.assumed(Linear) and problem.covariates:
            return "it needs each arm's risk, which OLS under Linear() does not give; drop Linear()"
        return why_no_risks(problem) or True

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.ratio.factor import FactorSurface
        from assumptio.engines.ratio.strata import StratumSurface

        by_stratum = problem.relaxed(RiskRatioConfounder)[0].by_stratum
        if by_stratum is None:
            by_stratum = isinstance(problem.data, Data) and bool(problem.covariates)
        if by_stratum or isinstance(problem.estimand, ATE | ATT | OddsRatio):
            return StratumSurface(problem)
        return FactorSurface(problem)


class BinaryRisks(Engine):
    """A binary confounder whose ratio and prevalences are stated."""

    name = "binary confounder"
    takes = (BinaryConfounder,)
    signed = True

    def accepts(self, problem: Problem) -> bool | str:
        data = problem.data
        if isinstance(data, Published):
            rare = data.scale in ("OR", "HR") and data.rare
            return (
                data.scale == "RR"
                or bool(rare)
                or (
                    "it divides a risk ratio, or an odds or hazard ratio with rare=True; for a "
                    "difference use Confounder(binary=True)"
                )
            )
        if not isinstance(problem.estimand, RiskRatio | OddsRatio | ATE | ATT):
            return f"it applies to a ratio or a difference of risks, not {problem.estimand!r}"
        if problem.assumed(Linear) and problem.covariates and problem.estimand.null == 0:
            return "it needs each arm's risk, which OLS under Linear() does not give; drop Linear()"
        if reason := why_no_risks(problem):
            return reason
        two = len(problem.read([problem.treatment])[problem.treatment].seen) == 2
        return two or "it states the prevalence in two arms; keep the rows of the two to compare"

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.ratio.binary import BinarySurface, published_binary

        published = isinstance(problem.data, Published)
        return published_binary(problem) if published else BinarySurface(problem)


def engines(solve: Solve) -> tuple[Engine, ...]:
    """Return this family's engines."""
    return RatioBounds(), BinaryRisks()
