"""Outcomes that are missing: at random, by a shift, by selection, or in any way at all."""

from assumptio.data.sources import Data
from assumptio.engines.missing.recording import monotone_recording
from assumptio.errors import listing
from assumptio.language.assumptions.base import CompleteCases, Linear, Shape, Support
from assumptio.language.assumptions.missing import MissingAtRandom
from assumptio.language.assumptions.shape import Always, Instrument, MeanIndependent, Restrict
from assumptio.language.estimands import ATE, ATT, Contrast, Mean
from assumptio.language.estimators.adjustment import OLS, Standardized
from assumptio.language.estimators.learned import AIPW, IPW
from assumptio.language.relaxations.missing import OutcomeSelection, OutcomeShift
from assumptio.problem.engine import Engine, Solve
from assumptio.problem.problem import Problem
from assumptio.results.surface import Surface


def _objection(problem: Problem) -> str | None:
    """Say why adjustment would not give the estimand even if every outcome were recorded."""
    estimand = problem.estimand
    estimator = problem.estimator
    if not isinstance(estimand, ATE | ATT | Contrast | Mean):
        return f"it answers a Mean, an ATE, an ATT or a Contrast, not {estimand!r}"
    if not isinstance(problem.data, Data | None):
        return "it needs rows of data, with the missing outcomes left empty"
    if problem.graph.tagged("selected"):
        return (
            "the sample is selected on a node; keep the rows whose outcome is missing, and draw "
            "the column that marks them as an ordinary node"
        )
    proxied = isinstance(estimator, OLS) and estimator.proxy
    if (
        proxied
        or getattr(estimator, "logistic", False)
        or not (estimator is None or estimator.adjusts)
    ):
        return f"it cannot use {estimator!r}; declare OLS, Standardized, AIPW, or no estimator"
    if isinstance(estimand, Contrast) and isinstance(estimator, Standardized | AIPW | IPW):
        return f"{estimator!r} compares two arms; use OLS for a Contrast"
    if problem.outcome in problem.graph.latent:
        return f"{problem.outcome!r} is latent"
    if not problem.adjustment.identifies:
        return problem.adjustment.objection or (
            "the graph has unmeasured confounding too; Support alone bounds the two together"
        )
    return None


def _restricted(problem: Problem) -> bool:
    """Whether a program could use some declared restriction on the effect."""
    kinds = Shape | MeanIndependent | Instrument | Always | Restrict
    programmed = isinstance(problem.estimand, ATE | ATT) and problem.estimator is None
    declared = any(isinstance(each, kinds) for each in problem.assumptions)
    return programmed and declared and not problem.assumed(Linear)


class PatternMixture(Engine):
    """Missingness at random, and shifts of the unrecorded outcomes away from it."""

    name = "missing outcomes, by imputed means"
    takes = (OutcomeShift,)
    unrelaxed = True
    defers_to = ("no causal path",)
    missing = True
    signed = True

    def accepts(self, problem: Problem) -> bool | str:
        if not problem.relaxations and (
            MissingAtRandom(problem.outcome) not in problem.assumptions
            or (_restricted(problem) and not problem.outcome_is_missing)
        ):
            return False
        return _objection(problem) or True

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.missing.shift import ShiftSurface

        return ShiftSurface(problem)


class Selection(Engine):
    """The normal selection model."""

    name = "selection model"
    takes = (OutcomeSelection,)
    missing = True

    def accepts(self, problem: Problem) -> bool | str:
        if not isinstance(problem.estimator, OLS | None):
            return "its outcome equation is one regression; declare OLS, or no estimator"
        return _objection(problem) or True

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.missing.selection import SelectionSurface

        return SelectionSurface(problem)


class MonotoneRecording(Engine):
    """Lee's bounds on the effect among those always recorded."""

    name = "missing outcomes, by trimming"
    unrelaxed = True
    defers_to = ("missing outcomes, by imputed means",)
    missing = True

    def accepts(self, problem: Problem) -> bool | str:
        if not (declared := monotone_recording(problem)):
            return False
        if not isinstance(problem.estimator, Standardized | None) or problem.errors == "classical":
            return f"under {listing(declared)} it trims within cells, and uses neither OLS nor learners"
        return _objection(problem) or True

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.missing.lee import LeeSurface

        return LeeSurface(problem)


class WorstCase(Engine):
    """Horowitz and Manski's bounds, from the outcome's range alone."""

    name = "missing outcomes, at their worst"
    unrelaxed = True
    defers_to = ("missing outcomes, by trimming",)
    missing = True
    signed = True

    def accepts(self, problem: Problem) -> bool | str:
        mean = isinstance(problem.estimand, Mean)
        if not (mean or problem.assumed(Support)):
            return False
        if not problem.outcome_is_missing or _restricted(problem):
            return False
        if not problem.assumed(Support):
            return (
                f"some values of {problem.outcome!r} are missing; assume "
                f"MissingAtRandom({problem.outcome!r}), or give their range with Support"
            )
        if problem.assumed(CompleteCases) and not mean:
            return "CompleteCases() drops the rows whose outcome is missing"
        if problem.estimator is not None and problem.estimator.columns:
            return "predictions that were supplied cannot follow outcomes filled in at their worst"
        if problem.errors == "classical":
            return "outcomes filled in at their worst do not have equal variances; drop errors="
        return _objection(problem) or True

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.missing.worst_case import WorstCaseSurface

        return WorstCaseSurface(problem)


def engines(solve: Solve) -> tuple[Engine, ...]:
    """Return this family's engines."""
    return PatternMixture(), Selection(), MonotoneRecording(), WorstCase()
