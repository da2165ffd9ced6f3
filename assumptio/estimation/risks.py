"""Each arm's standardised risk, and the ratio of the two."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from assumptio.data.derived import PseudoOutcome
from assumptio.data.sources import Data
from assumptio.data.summaries import Published
from assumptio.errors import Refused
from assumptio.estimation.adjusted import FittedEstimator
from assumptio.estimation.arms import ArmContrast
from assumptio.estimation.omitted import why_not_adjustable
from assumptio.estimation.point import IDENTIFIED
from assumptio.estimation.published import PublishedSurface
from assumptio.estimation.ratios import log_ratio, require_events
from assumptio.language.assumptions.base import CompleteCases, Support
from assumptio.language.estimands import OddsRatio, RiskRatio
from assumptio.language.estimators.adjustment import Standardized
from assumptio.language.estimators.learned import AIPW, IPW
from assumptio.problem.problem import Problem
from assumptio.results.surface import Account
from assumptio_solvers.arrays import Floats

if TYPE_CHECKING:
    from assumptio.results.formula import Formula


def why_no_risks(problem: Problem) -> str | None:
    """Say why each arm's risk cannot be estimated from these rows."""
    if reason := why_not_adjustable(problem):
        return reason
    if not isinstance(problem.estimator, Standardized | AIPW | IPW | None):
        return f"it needs each arm's risk, from Standardized or AIPW, not {problem.estimator!r}"
    if problem.errors == "classical":
        return "classical errors belong to OLS; drop errors="
    if not isinstance(problem.data, Data):
        return "it needs rows of data"
    try:
        table = problem.table(missing_outcome=not problem.assumed(CompleteCases))
    except Refused as refusal:  # a subgroup that adjustment cannot reach
        return str(refusal).removesuffix(".")
    outcome = table[problem.outcome]
    if outcome.missing.any():
        return f"{problem.outcome!r} has missing values; assume CompleteCases() to drop their rows"
    if not table[problem.treatment].discrete:
        return f"it compares arms, but {problem.treatment!r} is continuous"
    if isinstance(problem.estimand, OddsRatio) and not outcome.binary:
        return f"an odds ratio needs an outcome that is 0 or 1, which {problem.outcome!r} is not"
    if not isinstance(problem.estimand, RiskRatio) and not outcome.binary:
        return (
            f"{problem.outcome!r} is not 0 or 1, and a ratio cannot move a raw difference; use "
            "PartialR2(), VarianceShares(), Confounder() or MSM(), or standardise it with "
            "published(..., sd=)"
        )
    if (outcome.numbers() < 0).any() and not isinstance(outcome, PseudoOutcome):
        return f"a ratio needs an outcome that is never negative, which {problem.outcome!r} is not"
    return None


def observed_risks(fitted: FittedEstimator) -> Floats:
    """Return the mean outcome within each arm."""
    sampling = fitted.table.sampling
    outcome = fitted.nuisances.outcome
    return np.array(
        [sampling.mean(outcome * a.rows) / sampling.mean(a.rows) for a in fitted.design.arms]
    )


class RatioSurface(PublishedSurface):
    """An estimated risk ratio or odds ratio, whose logarithm is taken to be normal."""

    def __init__(self, problem: Problem, fitted: FittedEstimator) -> None:
        assert isinstance(fitted, ArmContrast)
        risks = fitted.arm_means(fitted.nuisances.outcome)
        require_events(problem.estimand, observed_risks(fitted), risks.value)
        self.moments = log_ratio(problem.estimand, risks[0], risks[1]).moments
        scale = "OR" if isinstance(problem.estimand, OddsRatio) else "RR"
        value = float(np.exp(self.moments.values[0]))
        super().__init__(Published(value, se=np.nan, dof=self.moments.dof, scale=scale))
        self.basis = replace(fitted.basis, uses=(*fitted.brings, *problem.assumed(Support)))
        self.needs = fitted.needs

    def errors(self) -> tuple[float, float]:
        error = float(self.moments.uncertainty().se[0])
        return error, error

    def account(self, point: Floats) -> Account:
        return Account("sharp", f"{IDENTIFIED} {self.needs}")

    def formula(self) -> Formula:
        from assumptio.derivations.symbols import estimate_formula

        return estimate_formula(self.result.estimate, self.basis.estimator)
