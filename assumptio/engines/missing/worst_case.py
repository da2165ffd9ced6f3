"""Horowitz and Manski's (2000) bounds: each missing outcome goes to the end of its range that hurts."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from assumptio.engines.missing.functional import Average, Slope, average_of
from assumptio.engines.missing.recording import (
    missing_note,
    randomised,
    recorded_rows,
    unused_by_bounds,
)
from assumptio.errors import Refused
from assumptio.language.assumptions.base import CompleteCases, Linear, Support
from assumptio.language.estimands import Effect
from assumptio.problem.problem import Problem
from assumptio.results.normal import NormalSurface
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis
from assumptio_solvers.arrays import Floats, Mask

if TYPE_CHECKING:
    from assumptio.results.formula import BoundsFormula


def _unbiased_spread(influence: Floats, average: Average, recorded: Mask) -> Floats:
    """Give each arm's recorded outcomes the variance with divisor n - 1, and the rest divisor n."""
    influence, mass = influence.copy(), average.table.sampling.mass
    for rows in (recorded & (average.weights > 0), recorded & (average.weights < 0)):
        if (count := mass[rows].sum()) > 1:
            centre = mass[rows] @ influence[rows] / count
            influence[rows] = centre + (influence[rows] - centre) * np.sqrt(count / (count - 1))
    return influence


class WorstCaseSurface(NormalSurface):
    """The least and greatest values of the study's estimator, over all ways of filling the gaps."""

    monotone = monotone_confidence = True

    def __init__(self, problem: Problem) -> None:
        estimand, self.support = problem.estimand, problem.support
        covariates = problem.covariates if estimand.treatments else ()
        table = problem.table(None if estimand.treatments else (), missing_outcome=True)
        recorded, sampling = recorded_rows(problem, table), table.sampling
        average = average_of(problem, table)
        weights = average.weights
        weights[np.abs(weights) < 1e-10 * np.abs(weights).max()] = 0.0
        y = np.where(recorded, table[problem.outcome].numbers(), 0.0)
        self.known = float(sampling.mean(weights * y))
        self.pulls = [float(sampling.mean(np.maximum(s * weights, 0) * ~recorded)) for s in (1, -1)]
        plain = not (covariates or average.brings) and sampling.weights is sampling.cluster is None
        plain = plain and not sampling.exact
        self.dof = np.inf if plain else sampling.dof(average.fitted)
        factor = sampling.correction(average.fitted)
        self.values, self.errors = np.array([-np.inf, np.inf]), np.zeros(2)
        for end, (first, second) in enumerate((self.support, self.support[::-1])):
            worst = np.select([weights > 0, weights < 0], [first, second], 0.0)
            if np.isfinite(filled := np.where(recorded, y, worst)).all():
                self.values[end], influence = average.of(filled)
                if plain:
                    influence = _unbiased_spread(influence, average, recorded)
                spread = float(np.linalg.norm(sampling.scores(influence)))
                self.errors[end] = spread * (1.0 if plain and factor < np.inf else factor**0.5)
        # In a trial the covariates only add precision: the limit is the difference in means.
        trial = isinstance(estimand, Effect) and randomised(problem)
        trial = trial and (
            len(table[problem.treatment].seen) == 2 or not isinstance(average, Slope)
        )
        brings = () if trial else average.brings
        self.modelled = bool(brings)
        self.basis = Basis(
            f"{average.name}, with missing outcomes at their worst (Horowitz and Manski)",
            (*problem.assumed(Support), *(problem.assumed(Linear) if brings else ())),
            brings,
            unused_by_bounds(problem, trimmed=False) + problem.assumed(CompleteCases),
            (missing_note(problem, table, recorded),),
        )

    def sets(self, points: Floats) -> Sets:
        lower, upper = (np.full(len(points), value) for value in self.values)
        return Sets(lower, upper)

    def estimates(self, points: Floats) -> tuple[Sets, Floats, Floats]:
        if not np.isfinite(self.errors).all():
            raise Refused("There are too few rows to judge sampling error; use more data.")
        below, above = (np.full(len(points), error) for error in self.errors)
        return self.sets(points), below, above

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
        from assumptio.language.symbolic import exact
        from assumptio.results.formula import BoundsFormula, Formula, symbol_of

        known, up, down = map(symbol_of, ("recorded", "q_plus", "q_minus"))
        values = dict(zip((known, up, down), (self.known, *self.pulls), strict=True))
        notes = (
            "recorded: the estimate with every missing outcome set to 0.",
            "q_plus, q_minus: the estimate's total weight on the missing outcomes that raise it, "
            "and on those that lower it; in a trial, the shares missing in the two arms.",
        )
        ends: list[Formula] = []
        for first, second in (self.support, self.support[::-1]):
            terms = ((up, first, self.pulls[0]), (-down, second, self.pulls[1]))
            if any(pull and np.isinf(end) for _, end, pull in terms):
                expr = exact(np.inf if ends else -np.inf)
            else:
                expr = known + sum(symbol * exact(end) for symbol, end, pull in terms if pull)
            ends.append(Formula(expr, values=values, notes=notes, tex={up: "q_+", down: "q_-"}))
        return BoundsFormula(*ends)
