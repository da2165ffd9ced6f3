"""Identified sets as the optima of convex programs.

A study is read into a ``Layout`` (``canonicalisation``), and that is written as one ``Program``
(``program``), to which each assumption gives its own constraints (``constraints``, ``confounding``).
On discrete cells the program is solved whole (``surface``). With continuous columns it is solved at
each value of the covariates (``conditional``). ``routes`` chooses between the two.
"""

from assumptio.data.sources import Data
from assumptio.data.summaries import Moments
from assumptio.engines.convex.graph_engines import Districts, Formulas, not_identified
from assumptio.engines.convex.layout import RESTRICTING
from assumptio.engines.convex.routes import ProgramRoute, choose_route
from assumptio.errors import InputError, Refused
from assumptio.language.assumptions.base import Linear
from assumptio.language.assumptions.missing import MissingAtRandom
from assumptio.language.estimands import ATE, ATT, Effect, OddsRatio, Query, Reported, RiskRatio
from assumptio.language.quantile_effect import QTE
from assumptio.language.relaxations.records import Misclassified
from assumptio.language.relaxations.violated import Violated
from assumptio.language.relaxations.weighting import MSM
from assumptio.problem.engine import Engine, Solve
from assumptio.problem.missingness import auxiliary
from assumptio.problem.problem import Problem
from assumptio.results.surface import Surface

__all__ = ["engines", "not_identified"]


def _shaped(problem: Problem) -> bool:
    return any(isinstance(each, RESTRICTING) for each in problem.assumptions)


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
    return not _shaped(problem) or problem.data is None or bool(problem.assumed(Linear))


def _left_to_adjustment(problem: Problem) -> str | None:
    """Say why a study with no restriction on the effect is an estimator's to answer, if it is."""
    exempts = any(each.exempt for each in problem.relaxed(MSM))
    if (
        _shaped(problem)
        or exempts
        or problem.relaxed(Violated)
        or not isinstance(problem.data, Data)
    ):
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


def _takes_records(problem: Problem) -> bool:
    """Whether a program can allow for the way that the outcome was recorded.

    It takes one limit on that, and only beside a shape restriction. All else is left to the steps
    before the solver.
    """
    dropouts = [each for each in problem.relaxed(MSM) if each.of is not None]
    misread = problem.relaxed(Misclassified)
    if not dropouts and not misread:
        limited = bool(problem.relaxed(MSM))
        return not (limited and problem.keeps_missing_outcomes and problem.outcome_is_missing)
    exempts = any(each.exempt for each in problem.relaxed(MSM))
    shaped = _shaped(problem) or exempts or bool(problem.relaxed(Violated))
    if not shaped or len(dropouts) + len(misread) > 1 or not isinstance(problem.data, Data):
        return False
    if (
        not isinstance(problem.estimand, ATE | ATT | RiskRatio)
        or problem.estimand.given is not None
    ):
        return False
    if dropouts:
        of_dropout = (
            dropouts[0].of == MissingAtRandom(problem.outcome) and problem.outcome_is_missing
        )
        return of_dropout and not auxiliary(problem).names
    rates = misread[0]
    of_outcome = rates.variable == problem.outcome and rates.at_least and rates.by is None
    binary = of_outcome and problem.read([problem.outcome])[problem.outcome].binary
    return binary and not problem.outcome_is_missing


class Programs(Engine):
    """Linear programs over cell means, potential outcomes or response types."""

    name = "convex program"
    takes = (MSM, Violated, Misclassified)
    unrelaxed = True
    defers_to = ("identification formula",)
    missing = True
    signed = True

    def __init__(self, solve: Solve) -> None:
        self._solve = solve
        self._accepted: ProgramRoute | None = None

    def accepts(self, problem: Problem) -> bool | str:
        data = problem.data
        if not isinstance(problem.estimand, Effect | Query) or isinstance(
            problem.estimand, Reported | QTE
        ):
            return False
        if not isinstance(data, Data | Moments | None):
            return False
        if isinstance(data, Moments) and all(key.node.op == "cov" for key, _ in data.values):
            return False
        if not _takes_records(problem):
            return False
        if weighted := [each for each in problem.relaxed(MSM) if each.method is not None]:
            return bool(problem.relaxed(Violated)) and (
                f"Violated shares a program with MSM(), while {weighted[0]!r} has no program"
            )
        if (reason := self._objection(problem)) is None:
            return True
        # With an estimator the user meant another method, unless they asked for what only this does.
        meant = problem.estimator is None or bool(problem.relaxed(Violated))
        return meant and reason

    def _objection(self, problem: Problem) -> str | None:
        if problem.estimator is not None and not problem.estimator.adjusts:
            return f"it cannot use {problem.estimator!r}"
        if reason := _left_to_adjustment(problem):
            return reason
        if _adjustment_suffices(problem):
            return "adjustment identifies the effect"
        if problem.graph.tagged("selected"):
            return "the sample is selected on a node"
        try:
            self._accepted = choose_route(problem)
        except Refused as refusal:
            return str(refusal).rstrip(".")
        except InputError:  # the study is of this kind, and compiling it says what is wrong
            return None if problem.estimator is None else f"it cannot use {problem.estimator!r}"
        return None

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.convex.compiling import surface_of

        route = self._accepted
        if route is None or route.problem is not problem:
            route = choose_route(problem)
        return surface_of(route, self._solve)


class Quantiles(Engine):
    """Differences of quantiles, by inverting bounds on distribution functions."""

    name = "quantiles"
    takes = (MSM, Violated)
    unrelaxed = True

    def __init__(self, solve: Solve) -> None:
        self._solve = solve

    def accepts(self, problem: Problem) -> bool | str:
        if not isinstance(problem.estimand, QTE):
            return False
        return isinstance(problem.data, Data) or "a quantile needs rows of data"

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.convex.quantiles import QuantileSurface

        return QuantileSurface(problem, self._solve)


def engines(solve: Solve) -> tuple[Engine, ...]:
    """Return this family's engines."""
    return Quantiles(solve), Formulas(solve), Programs(solve), Districts(solve)
