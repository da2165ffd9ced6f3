"""Horowitz and Manski's (2000) bounds: each missing outcome goes to the end of its range that hurts."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from assumptio.engines.missing.recording import randomised, unused_by_bounds
from assumptio.estimation.adjusted import FittedEstimator
from assumptio.estimation.default import fit_estimator
from assumptio.estimation.ols import OLSFit
from assumptio.inference.estimate import Estimate
from assumptio.inference.intervals import Uncertainty
from assumptio.inference.surface import NormalSurface
from assumptio.language.assumptions.base import CompleteCases, Linear, Support
from assumptio.language.estimands import Effect
from assumptio.problem.missingness import missing_note, recorded_rows
from assumptio.problem.problem import Problem
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis, lacks
from assumptio_solvers.arrays import Floats

if TYPE_CHECKING:
    from assumptio.results.formula import BoundsFormula


def _as_textbook(end: Estimate, fitted: FittedEstimator) -> Estimate:
    """Give a plain difference in means the HC1 errors that are customary for these bounds.

    Each arm's recorded outcomes get the variance with divisor n - 1, and the rest divisor n.
    """
    influence = end.influence.copy()
    mass = fitted.table.sampling.mass
    recorded = fitted.nuisances.recorded
    for rows in (recorded & (fitted.representer > 0), recorded & (fitted.representer < 0)):
        if (count := mass[rows].sum()) > 1:
            centre = mass[rows] @ influence[0, rows] / count
            influence[0, rows] = centre + (influence[0, rows] - centre) * np.sqrt(
                count / (count - 1)
            )
    correction = 1.0 if np.isfinite(end.correction) else np.inf
    return replace(end, influence=influence, dof=np.inf, correction=correction)


class WorstCaseSurface(NormalSurface):
    """The least and greatest values of the study's estimator, over all ways of filling the gaps."""

    monotone = monotone_confidence = True

    def __init__(self, problem: Problem) -> None:
        estimand = problem.estimand
        self.support = problem.support
        table = problem.table(None if estimand.treatments else (), missing_outcome=True)
        recorded_rows(problem, table)
        unadjusted = problem if estimand.treatments else replace(problem, adjust=())
        fitted = fit_estimator(unadjusted, table=table, checked=not randomised(problem))
        table = fitted.table
        sampling = table.sampling
        recorded = fitted.nuisances.recorded
        y = fitted.nuisances.outcome
        weights = fitted.representer
        weights = np.where(np.abs(weights) < 1e-10 * np.abs(weights).max(), 0.0, weights)
        self.linear = fitted.linear
        self.known = float(sampling.mean(weights * y))
        self.pulls = [float(sampling.mean(np.maximum(s * weights, 0) * ~recorded)) for s in (1, -1)]

        unweighted = sampling.weights is None and sampling.cluster is None and not sampling.exact
        textbook = (
            problem.errors == "HC1" and unweighted and not (fitted.covariates or fitted.brings)
        )
        self.values = np.array([-np.inf, np.inf])
        ends = []
        for end, (first, second) in enumerate((self.support, self.support[::-1])):
            worst = np.select([weights > 0, weights < 0], [first, second], y[recorded].mean())
            filled = np.where(recorded, y, worst)
            bounded = np.isfinite(filled).all()
            estimate = fitted.estimate_of(filled) if bounded else fitted.apply(y) * 0.0
            ends.append(_as_textbook(estimate, fitted) if textbook else estimate)
            if bounded:
                self.values[end] = estimate.value
        self.moments = Estimate.stack(ends).moments
        self.dof = self.moments.dof
        # In a trial the covariates only add precision: the limit is the difference in means.
        trial = isinstance(estimand, Effect) and randomised(problem)
        trial = trial and (
            len(table[problem.treatment].seen) == 2 or not isinstance(fitted, OLSFit)
        )
        brings = () if trial else fitted.brings
        self.modelled = bool(brings)
        self.basis = Basis(
            f"{fitted.name}, with missing outcomes at their worst (Horowitz and Manski)",
            (*problem.assumed(Support), *(problem.assumed(Linear) if brings else ())),
            brings,
            unused_by_bounds(problem, trimmed=False) + problem.assumed(CompleteCases),
            (missing_note(problem, table, recorded), *fitted.notes),
        )

    def sets(self, points: Floats) -> Sets:
        lower, upper = (np.full(len(points), value) for value in self.values)
        return Sets(lower, upper)

    def estimates(self, points: Floats) -> tuple[Sets, Uncertainty, Uncertainty]:
        return self.sets(points), *self.moments.of_both_ends(len(points))

    def account(self, point: Floats) -> Account:
        if self.modelled:
            return Account(
                "conservative",
                "It spans the regression's estimates over every way of filling in the missing "
                "outcomes. The worst of these need not keep the outcome's mean linear.",
            )
        return Account(
            "sharp",
            "Nothing restricts the missing outcomes but their range, and each end is attained by "
            "putting them at the ends of it.",
        )

    def formula(self) -> BoundsFormula:
        from assumptio.display.notation import Notation, Role
        from assumptio.language.symbolic import exact
        from assumptio.results.equations import symbol_of
        from assumptio.results.formula import BoundsFormula, Formula

        if not self.linear:
            lacks("closed form, since its learners are fitted to each end's outcomes")
        known, up, down = map(symbol_of, ("recorded", "q_plus", "q_minus"))
        values = dict(zip((known, up, down), (self.known, *self.pulls), strict=True))
        weight = "the estimate's total weight on the missing outcomes that {} it"
        start = "the estimate with every missing outcome set to 0"
        notation = {
            known: Notation(r"\hat\tau_0", start, role=Role.ESTIMATE),
            up: Notation("q_+", weight.format("raise")),
            down: Notation("q_-", weight.format("lower")),
        }
        notes = ("In a trial, the two weights are the shares missing in the two arms.",)
        ends: list[Formula] = []
        for first, second in (self.support, self.support[::-1]):
            terms = ((up, first, self.pulls[0]), (-down, second, self.pulls[1]))
            if any(pull and np.isinf(end) for _, end, pull in terms):
                expr = exact(np.inf if ends else -np.inf)
            else:
                expr = known + sum(symbol * exact(end) for symbol, end, pull in terms if pull)
            ends.append(Formula(expr, values=values, notes=notes, notation=notation))
        return BoundsFormula(*ends)
