"""Studies that relax nothing, and whose effect the graph identifies."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from assumptio.data.sources import Data
from assumptio.data.summaries import Published
from assumptio.engines.baseline.gap_bounds import GapBounds
from assumptio.estimation.default import fit_estimator
from assumptio.estimation.gaps import NoOverlap
from assumptio.estimation.point import PointSurface
from assumptio.estimation.published import PublishedSurface
from assumptio.estimation.risks import RatioSurface, why_no_risks
from assumptio.inference.surface import NormalSurface
from assumptio.language.estimands import ATE, ATT, Contrast, Mean, OddsRatio, RiskRatio
from assumptio.language.estimators.adjustment import OLS, Standardized
from assumptio.language.estimators.learned import AIPW, IPW
from assumptio.problem.engine import Engine, Solve
from assumptio.problem.problem import Problem
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis, Surface
from assumptio_solvers.arrays import Floats

if TYPE_CHECKING:
    from assumptio.results.formula import Formula


class _Zero(NormalSurface):
    def __init__(self, problem: Problem) -> None:
        self.basis = Basis("The graph", uses=problem.assumptions)
        self.reason = (
            f"The graph has no causal path from {problem.treatment} to {problem.outcome}, so the "
            "effect is zero whatever the data. Draw the edge to estimate it."
        )

    def estimates(self, points: Floats) -> tuple[Sets, Floats, Floats]:
        zero = np.zeros(len(points))
        return Sets(zero, zero), zero, zero

    def account(self, point: Floats) -> Account:
        return Account("sharp", self.reason)

    def formula(self) -> Formula:
        import sympy

        from assumptio.results.formula import Formula

        return Formula(sympy.S.Zero, notes=(self.reason,))


class NoPath(Engine):
    """An effect that the graph rules out."""

    name = "no causal path"
    unrelaxed = True
    missing = True
    signed = True

    def accepts(self, problem: Problem) -> bool | str:
        if problem.estimator is not None or not isinstance(problem.estimand, ATE | ATT):
            return False
        return problem.outcome not in problem.graph.descendants(problem.treatment)

    def compile(self, problem: Problem) -> Surface:
        return _Zero(problem)


class Adjusting(Engine):
    """The study's estimator on a valid adjustment set, or a published result."""

    name = "adjustment"
    unrelaxed = True
    defers_to = ("convex program",)
    signed = True

    def accepts(self, problem: Problem) -> bool | str:
        estimand = problem.estimand
        estimator = problem.estimator
        if not (estimator is None or estimator.adjusts):
            return False
        if isinstance(problem.data, Published):
            return True
        if not isinstance(estimand, ATE | ATT | Contrast | RiskRatio | OddsRatio | Mean):
            return f"it estimates a Mean, an ATE, an ATT, a ratio or a Contrast, not {estimand!r}"
        if isinstance(estimand, Contrast) and isinstance(estimator, Standardized | AIPW | IPW):
            return f"{estimator!r} compares two arms; use OLS or PartiallyLinear for a Contrast"
        if isinstance(estimator, OLS) and estimator.proxy:
            return "OLS on a proxy is biased; study.bias(estimator) shows by how much"
        if not isinstance(problem.data, Data | None):
            return "it needs rows of data"
        if not problem.adjustment.identifies:
            objection = problem.adjustment.objection
            remedy = "unmeasured confounding remains; relax it, or drop estimator= for bounds"
            return f"no adjustment set exists: {objection or remedy}"
        if isinstance(estimand, RiskRatio | OddsRatio) and problem.data is not None:
            return why_no_risks(problem) or True
        return True

    def compile(self, problem: Problem) -> Surface:
        if isinstance(problem.data, Published):
            return PublishedSurface(problem.data)
        if problem.data is None:
            return PointSurface(problem)
        try:
            fitted = fit_estimator(problem)
        except NoOverlap as refusal:
            return GapBounds(problem, refusal)
        if isinstance(problem.estimand, RiskRatio | OddsRatio):
            return RatioSurface(problem, fitted)
        return PointSurface(problem, fitted.moments, fitted.basis, fitted.needs)


def engines(solve: Solve) -> tuple[Engine, ...]:
    """Return this family's engines."""
    return NoPath(), Adjusting()
