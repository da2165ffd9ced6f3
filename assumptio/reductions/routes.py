"""Choose how the steps before the solver reach it.

By rows: each step rewrites the rows, and any solver is run on them. This serves every step that
states values, and it refits whatever regressions the study declares.

By distribution: cell frequencies or the study's learners are fitted once, and the steps correct
them. This serves limits too, and sweeps refit nothing. It needs a solver that is a functional of
that distribution.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from assumptio import engines
from assumptio.data.sources import Data
from assumptio.data.table import Table
from assumptio.errors import Refused, listing
from assumptio.estimation.cells import cells_suffice
from assumptio.estimation.comparison import comparison_of
from assumptio.estimation.default import arms_compared, default_estimator
from assumptio.estimation.omitted import unused_identification
from assumptio.language.assumptions.base import CompleteCases, Linear, Stage, Support
from assumptio.language.estimands import ATE, ATT, Mean, OddsRatio, RiskRatio
from assumptio.language.estimators.adjustment import Standardized
from assumptio.language.estimators.learned import AIPW
from assumptio.language.relaxations.confounding import BinaryConfounder, PartialR2, VarianceShares
from assumptio.problem.engine import Engine, Solve
from assumptio.problem.missingness import auxiliary
from assumptio.problem.problem import Problem
from assumptio.reductions.base import Reduction
from assumptio.reductions.correction import Correction
from assumptio.reductions.functionals import FUNCTIONALS, Multiplied
from assumptio.reductions.missing import CompleteOutcomes, WorstOutcomes

_ONE_DISTRIBUTION = "is defined for one distribution of the data, and a limit gives a set of them"


@dataclass(frozen=True)
class StepGroup:
    """The ``steps`` that are taken at once, by rows or by distribution, and the problem ``left``."""

    steps: Sequence[Reduction]
    left: Problem
    by_rows: bool

    @classmethod
    def of(cls, problem: Problem, steps: Sequence[Reduction], *, by_rows: bool) -> "StepGroup":
        for step in steps:
            problem = step.simplified(problem)
        return cls(steps, problem, by_rows)


def analysed_rows(problem: Problem) -> Table:
    """Return the rows that the steps correct."""
    return problem.table(missing_outcome=problem.keeps_missing_outcomes)


def misread_covariates(problem: Problem, steps: Sequence[Any]) -> tuple[str, ...]:
    """Return the covariates that some step changes."""
    roles = {*problem.estimand.treatments, problem.outcome}
    return tuple(name for step in steps for name in step.restores if name not in roles)


def _why_no_functional(problem: Problem, route: StepGroup) -> str | None:
    """Say why the solver is no functional of the corrected distribution, if it is not."""
    if not (relaxations := route.left.relaxations):
        return None
    declared: Any = relaxations[0]
    if len(relaxations) > 1 or type(declared) not in FUNCTIONALS:
        return f"{listing(relaxations)} {_ONE_DISTRIBUTION}"
    if not problem.estimand.treatments:
        return "a mean has no treatment to be confounded"
    if isinstance(declared, VarianceShares):
        if any(step.widens for step in route.steps):
            return f"a share of variance {_ONE_DISTRIBUTION}"
        if not isinstance(problem.estimand, ATE | ATT):
            return "the bias of VarianceShares() is additive; for a ratio use RiskRatioConfounder()"
    if getattr(declared, "method", None) not in (None, "dvds"):
        return f"method={declared.method!r} bounds a difference among the rows as they are; drop it"
    if getattr(declared, "by_stratum", None) is False or getattr(declared, "exempt", False):
        return f"{declared!r} is not a model of each stratum by itself"
    table = analysed_rows(problem)
    multiplies = issubclass(FUNCTIONALS[type(declared)], Multiplied)
    if multiplies and not (
        table[problem.outcome].binary or isinstance(problem.estimand, RiskRatio)
    ):
        return f"{declared!r} multiplies a risk, and {problem.outcome!r} is not 0 or 1"
    if isinstance(declared, BinaryConfounder) and len(table[problem.treatment].seen) > 2:
        return (
            f"{declared!r} states the prevalence in two arms; keep the rows of the two to compare"
        )
    return None


def _why_no_arms(problem: Problem, route: StepGroup) -> str | None:
    """Say why the effect is not a contrast of arms' adjusted means, if it is not."""
    estimand = problem.estimand
    if not isinstance(problem.data, Data) or "sets" in problem.data.roles:
        return "it needs rows of data that are not matched"
    if engines.panel.concerns(problem):
        return "it would take a unit's periods to be independent"
    if not isinstance(estimand, ATE | ATT | RiskRatio | OddsRatio | Mean):
        return f"under a limit the effect must rise with each outcome, which {estimand!r} need not"
    if problem.estimator is not None and not problem.estimator.adjusts:
        return f"{problem.estimator!r} does not adjust for covariates"
    if problem.errors == "classical":
        return "classical errors belong to OLS; drop errors="
    if problem.graph.tagged("selected"):
        return "the sample is selected on a node; add Selected()"
    if problem.adjustment.objection:
        return problem.adjustment.objection
    if not (problem.adjustment.identifies or route.left.relaxations):
        return "unmeasured confounding remains; doubt that too, as with MSM()"
    table = analysed_rows(problem)
    if estimand.treatments and arms_compared(problem, table) is None:
        return f"it compares arms, but {problem.treatment!r} is a dose"
    outcome = table[problem.outcome]
    if isinstance(estimand, OddsRatio) and not outcome.binary:
        return f"an odds ratio needs an outcome that is 0 or 1, which {outcome.name!r} is not"
    if isinstance(estimand, RiskRatio) and (outcome.numbers() < 0).any():
        return f"a ratio needs an outcome that is never negative, which {outcome.name!r} is not"
    return None


def _why_out_of_reach(problem: Problem, steps: Sequence[Any]) -> str | None:
    """Name a variable that the steps need, and that the fitted distribution does not hold."""
    imputes = any(type(s) is not WorstOutcomes for s in steps if isinstance(s, CompleteOutcomes))
    if imputes and (more := auxiliary(problem).names):
        return (
            f"recording may depend on {listing(more)}, which the effect is not adjusted for, so the "
            "missing outcomes cannot be bounded within its strata. If recording does not, draw the "
            "column that marks the recorded rows, with its causes"
        )
    held = {*problem.estimand.treatments, problem.outcome, *problem.covariates}
    if stray := [name for step in steps for name in step.variables if name not in held]:
        return f"{listing(stray)} is neither the treatment, the outcome nor adjusted for"
    subgroup = problem.estimand.given.variables if problem.estimand.given else ()
    if misread := [name for name in misread_covariates(problem, steps) if name in subgroup]:
        return f"the subgroup is defined by {listing(misread)}, which is misread"
    outcome = analysed_rows(problem)[problem.outcome]
    if not outcome.binary and any(outcome.name in step.variables for step in steps):
        return f"the parameters depend on {outcome.name!r}, which is not 0 or 1"
    return None


def _by_distribution(problem: Problem, steps: Sequence[Reduction]) -> StepGroup | str:
    if foreign := [step for step in steps if not isinstance(step, Correction)]:
        return f"{listing(foreign[0].relaxations)} restores only the {foreign[0].preserves}"
    route = StepGroup.of(problem, steps, by_rows=False)
    return (
        _why_no_arms(problem, route)
        or _why_no_functional(problem, route)
        or _why_out_of_reach(problem, steps)
        or route
    )


def restricts_effect(problem: Problem) -> bool:
    """Whether the study has shapes or instruments, which only a program would use."""
    shapes = (a for a in problem.assumptions if not (a.about_estimation or isinstance(a, Support)))
    return any(shapes) or (
        not problem.adjustment.identifies and bool(unused_identification(problem))
    )


def declares_regression(problem: Problem) -> bool:
    """Whether the study's estimator is neither cell means nor AIPW with learners."""
    if not problem.covariates:
        return False
    if problem.terms is not None or problem.assumed(Linear):
        return True
    table = analysed_rows(problem)
    estimator = default_estimator(problem, table)
    if isinstance(estimator, Standardized) and not estimator.logistic:
        comparison = comparison_of(problem.estimand)
        return comparison is not None and not cells_suffice(table, comparison, problem.covariates)
    return not isinstance(estimator, AIPW)


def _why_not_on_pieces(route: StepGroup, engine: Engine) -> str | None:
    if not engine.rewritten:
        return f"the solver {engine.name!r} needs the rows as they were recorded"
    solving = route.left.relaxed_at(Stage.IDENTIFICATION)
    for step in (each for each in route.steps if each.preserves != "distribution"):
        served = PartialR2 if step.preserves == "covariances" else ()
        if needy := [each for each in solving if not isinstance(each, served)]:
            return (
                f"{listing(step.relaxations)} restores only the {step.preserves}, and "
                f"{listing(needy)} needs more of the distribution than that"
            )
    if not engine.signed and any(step.signed for step in route.steps):
        return f"corrected rows have negative weights, which the solver {engine.name!r} cannot take"
    return None


def _by_rows(
    problem: Problem, steps: Sequence[Reduction], solve: Solve
) -> StepGroup | Refused | str:
    """Rewrite as few steps as leave a problem that some solver takes."""
    declined: Refused | str = "no step rewrites its rows"
    for count, step in enumerate(steps, 1):
        if step.widens:
            return (
                f"{listing(step.relaxations) or step.name} gives a set of distributions, not rows"
            )
        route = StepGroup.of(problem, steps[:count], by_rows=True)
        later = steps[count:]
        if not isinstance(step, Correction) and step.preserves == "distribution":
            return route  # the chain goes on from its rows
        if later and type(later[0]).compile is not Reduction.compile:
            return route  # the next step answers in its own way, from these rows
        if len(later) > 1 or (later and not isinstance(later[0], CompleteOutcomes)):
            continue
        left = route.left
        if not later and left.outcome_is_missing:  # by then they will have been filled in
            left = replace(left, assumptions=(*left.assumptions, CompleteCases()))
        if not later and engines.outside_engine(left) is not None:
            return route
        choice = engines.choose(left, solve, missing=bool(later))
        if choice.engine is not None:
            return _why_not_on_pieces(route, choice.engine) or route
        declined = choice.refusal(left)
    return declined


def choose_route(problem: Problem, steps: Sequence[Reduction], solve: Solve) -> StepGroup:
    """Choose how the steps reach a solver, or refuse with the reason."""
    by_distribution = _by_distribution(problem, steps)
    if isinstance(by_distribution, StepGroup):
        programmed = restricts_effect(problem) and problem.estimator is None
        if not programmed and not declares_regression(problem):
            return by_distribution
    by_rows = _by_rows(problem, steps, solve)
    for route in (by_rows, by_distribution):
        if isinstance(route, StepGroup):
            return route
    reason = by_distribution if not steps or any(step.widens for step in steps) else by_rows
    if isinstance(reason, Refused):
        raise reason
    asked = listing(problem.relaxations) or "missing outcomes"
    raise Refused(f"No chain answers {problem.estimand!r} under {asked}: {reason}.")
