"""Identified sets as the optima of convex programs."""

from assumptio.data.sources import Data
from assumptio.data.summaries import Moments
from assumptio.engines.convex.plan import Plan
from assumptio.engines.convex.reading import RESTRICTING, Unjoined, read
from assumptio.errors import InputError, Refused
from assumptio.language.assumptions.base import Linear
from assumptio.language.estimands import ATE, ATT, Effect, OddsRatio, Query, Reported, RiskRatio
from assumptio.language.relaxations.base import Relaxation
from assumptio.language.relaxations.violated import Violated
from assumptio.language.relaxations.weighting import MSM
from assumptio.problem.engine import Engine, Solve
from assumptio.problem.problem import Problem
from assumptio.results.surface import Surface


def _joins(relaxation: Relaxation) -> bool:
    exact = isinstance(relaxation, MSM) and relaxation.method is None
    return exact or isinstance(relaxation, Violated)


def _adjustment_suffices(problem: Problem) -> bool:
    """Whether a plain adjusted estimate is the answer, with nothing for a program to add."""
    estimand = problem.estimand
    if problem.relaxations or not isinstance(estimand, ATE | ATT):
        return False
    if isinstance(problem.data, Moments) or not problem.adjustment.identifies:
        return False
    given = estimand.given
    later = problem.graph.descendants(estimand.treatment) | problem.graph.latent
    if given is not None and (given.intervened or later.intersection(given.variables)):
        return False
    shaped = any(isinstance(each, RESTRICTING) for each in problem.assumptions)
    return not shaped or problem.data is None or bool(problem.assumed(Linear))


def _left_to_adjustment(problem: Problem) -> str | None:
    """Say why a study with no restriction on the effect is an estimator's to answer, if it is."""
    shaped = any(isinstance(each, RESTRICTING) for each in problem.assumptions)
    if shaped or problem.relaxed(Violated) or not isinstance(problem.data, Data):
        return None
    adjustment = problem.adjustment
    if adjustment.objection or not (adjustment.identifies or problem.relaxed(MSM)):
        return None
    if isinstance(problem.estimand, OddsRatio) or (
        isinstance(problem.estimand, RiskRatio) and not problem.relaxations
    ):
        return "adjustment identifies the effect"
    modelled = problem.terms is not None or bool(problem.assumed(Linear))
    if modelled and adjustment.variables and isinstance(problem.estimand, ATE | ATT):
        return "it takes each cell as it is, and the study declares a regression"
    return None


class Programs(Engine):
    """Linear programs over cell means, potential outcomes or response types."""

    name = "convex program"
    takes = (MSM, Violated)
    unrelaxed = True
    defers_to = ("linear model",)
    missing = True
    signed = True

    def __init__(self, solve: Solve) -> None:
        self._solve = solve
        self._accepted: Plan | None = None

    def accepts(self, problem: Problem) -> bool | str:
        estimand, data = problem.estimand, problem.data
        if not isinstance(estimand, Effect | Query) or isinstance(estimand, Reported):
            return False
        if problem.estimator is not None or not isinstance(data, Data | Moments | None):
            return False
        if isinstance(data, Moments) and all(key.node.op == "cov" for key, _ in data.values):
            return False
        limits = problem.relaxed(MSM)
        if any(each.of for each in limits) or (
            limits and problem.keeps_missing_outcomes and problem.outcome_is_missing
        ):
            return False
        if reason := _left_to_adjustment(problem):
            return reason
        if others := [each for each in problem.relaxations if not _joins(each)]:
            return bool(problem.relaxed(Violated)) and (
                f"Violated shares a program with MSM(), while {others[0]!r} has no program"
            )
        if _adjustment_suffices(problem):
            return "adjustment identifies the effect"
        if problem.graph.tagged("selected"):
            return "the sample is selected on a node"
        if isinstance(data, Data) and "sets" in data.roles:
            return "its intervals do not allow for matched sets"
        try:
            self._accepted = read(problem)
        except Unjoined:
            return True
        except Refused as refusal:
            return str(refusal).rstrip(".")
        except InputError:
            return True  # the study is of this kind, and compiling it says what is wrong
        return True

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.convex.overlay import Overlay
        from assumptio.engines.convex.surface import ProgramSurface

        plan = self._accepted
        try:
            plan = plan if plan is not None and plan.problem is problem else read(problem)
        except Unjoined as why:
            return Overlay(problem, self._solve, str(why))
        return ProgramSurface(plan)


def engines(solve: Solve) -> tuple[Engine, ...]:
    """Return this family's engines."""
    return (Programs(solve),)
