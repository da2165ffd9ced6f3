"""The marginal sensitivity model with any covariates, and trimming by the propensity."""

from assumptio.data.sources import Data
from assumptio.estimation.comparison import comparison_of
from assumptio.language.assumptions.base import Linear
from assumptio.language.assumptions.missing import MissingAtRandom
from assumptio.language.estimands import ATE, ATT, Mean, Query
from assumptio.language.estimators.adjustment import OLS, Standardized
from assumptio.language.estimators.learned import AIPW, IPW, PartiallyLinear
from assumptio.language.relaxations.overlap import NonOverlap
from assumptio.language.relaxations.weighting import MSM, Trimming
from assumptio.problem.engine import Engine, Solve
from assumptio.problem.problem import Problem
from assumptio.results.surface import Surface


def objection(problem: Problem) -> str | None:
    """Say why weighting cannot be applied to these rows, if it cannot."""
    if not isinstance(problem.data, Data):
        return "it needs rows of data; for a published estimate see FixedGap or RiskRatioConfounder"
    if problem.graph.tagged("selected"):
        return "the sample is selected on a node"
    if problem.errors == "classical":
        return "classical errors belong to OLS; drop errors="
    if not isinstance(problem.estimator, AIPW | IPW | OLS | PartiallyLinear | Standardized | None):
        return f"it cannot use {problem.estimator!r}; declare AIPW, IPW, or no estimator"
    if isinstance(problem.estimator, OLS) and problem.estimator.proxy:
        return "it cannot use OLS on a proxy"
    return problem.adjustment.objection


class Weighting(Engine):
    """Sharp and conservative bounds under the marginal sensitivity model."""

    name = "weighting"
    takes = (MSM,)
    defers_to = ("convex program",)
    missing = True

    def accepts(self, problem: Problem) -> bool | str:
        limit, *others = problem.relaxed(MSM)
        if others or (
            limit.of is None and problem.keeps_missing_outcomes and problem.outcome_is_missing
        ):
            return False  # a step before the solver must deal with the missing outcomes
        if limit.of not in (None, MissingAtRandom(problem.outcome)):
            return False
        if why := objection(problem):
            return why
        if limit.exempt:
            return "it exempts no units from the limit"
        recording = problem.relaxed(MSM)[0].of is not None
        if not isinstance(problem.estimand, Mean) and (
            not isinstance(problem.estimand, ATE | ATT | Query)
            or not comparison_of(problem.estimand)
        ):
            return "it bounds an ATE, an ATT, or the mean under one level of the treatment"
        if recording and not problem.adjustment.identifies:
            return "it doubts recording, and the graph has confounding too; add MSM() for that"
        return True

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.weighting.methods import msm_surface

        return msm_surface(problem)


class Trimmed(Engine):
    """The effect among units whose propensity is not extreme."""

    name = "trimming"
    takes = (Trimming,)

    def accepts(self, problem: Problem) -> bool | str:
        if not isinstance(problem.estimand, ATE | ATT):
            return "it estimates an ATE or an ATT"
        if not isinstance(problem.estimator, AIPW | IPW | None):
            return f"it cannot use {problem.estimator!r}; declare AIPW, IPW, or no estimator"
        if problem.assumed(Linear):
            return "it weights by a propensity, so it cannot start from OLS; drop Linear()"
        if why := objection(problem):
            return why
        return problem.adjustment.identifies or "unmeasured confounding remains after any trimming"

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.weighting.trimming import TrimmedSurface

        return TrimmedSurface(problem)


class RareArms(Engine):
    """Bounds on the whole population's effect, with worst cases where an arm is rare."""

    name = "non-overlap bounds"
    takes = (NonOverlap,)

    def accepts(self, problem: Problem) -> bool | str:
        if not isinstance(problem.estimand, ATE):
            return "it bounds an ATE"
        if not isinstance(problem.estimator, AIPW | None) or problem.assumed(Linear):
            return (
                "it needs a propensity and an outcome regression; declare AIPW(), or no estimator"
            )
        if why := objection(problem):
            return why
        if not problem.covariates:
            return "with no covariates, no part of the population lacks an arm"
        return problem.adjustment.identifies or "unmeasured confounding remains where arms overlap"

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.weighting.non_overlap import NonOverlapSurface

        return NonOverlapSurface(problem)


def engines(solve: Solve) -> tuple[Engine, ...]:
    """Return this family's engines."""
    return Weighting(), Trimmed(), RareArms()
