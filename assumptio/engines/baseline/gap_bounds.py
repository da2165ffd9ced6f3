"""Bounds on an effect where one arm never occurs in part of the population (Manski 1990).

An arm's mean is estimated as usual where that arm occurs. In its gap, which holds a share g of the
population, the mean may be anywhere in the outcome's range [lo, hi]. So the arm's mean lies between

    (1 - g) m + g lo   and   (1 - g) m + g hi,

and the effect between the differences, or the ratios, of opposite ends.
"""

import numpy as np

from assumptio.estimation.arms import AIPWContrast, ArmContrast, CellContrast, has_cells
from assumptio.estimation.default import default_estimator, nuisances_for
from assumptio.estimation.gaps import NoOverlap, describe_gaps
from assumptio.estimation.ratios import log_ratio
from assumptio.inference.estimate import Estimate
from assumptio.inference.intervals import Uncertainty
from assumptio.inference.surface import NormalSurface
from assumptio.language.assumptions.base import Support
from assumptio.language.estimands import OddsRatio, RiskRatio
from assumptio.language.estimators.learned import AIPW
from assumptio.problem.problem import Problem
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis
from assumptio_solvers.arrays import Floats


class GapBounds(NormalSurface):
    """The bounds for the gaps that ``refusal`` found. With no range, the refusal stands."""

    monotone = monotone_confidence = True

    def __init__(self, problem: Problem, refusal: NoOverlap) -> None:
        table = problem.table()
        lo, hi = problem.outcome_range(binary=table[problem.outcome].binary)
        estimator = default_estimator(problem, table)
        self.logarithmic = isinstance(problem.estimand, RiskRatio | OddsRatio)
        if np.isinf([lo, hi]).all() or not isinstance(estimator, AIPW):
            raise refusal
        if self.logarithmic and not (lo >= 0 and hi < np.inf):
            raise refusal

        nuisances = nuisances_for(problem, table, estimator)
        gaps = [~nuisances.everyone if gap is None else gap.rows for gap in refusal.gaps]
        fitted: ArmContrast
        if problem.estimator is None and has_cells(nuisances, problem.covariates, gaps):
            fitted = CellContrast(nuisances, problem.covariates)
        else:
            fitted = AIPWContrast(nuisances, problem.covariates)

        if any(not (nuisances.population & ~gap).any() for gap in gaps):
            raise refusal
        covered = fitted.skewed_means([~gap for gap in gaps])
        shares = [Estimate.mean(fitted.design, gap, nuisances.population) for gap in gaps]
        self.unbounded = np.zeros(2, dtype=bool)
        ends = []
        for end, extremes in enumerate([(hi, lo), (lo, hi)]):
            means = []
            for mean, share, extreme in zip(covered, shares, extremes, strict=True):
                self.unbounded[end] |= bool(share.value) and np.isinf(extreme)
                means.append(mean * (1 - share) + share * (0.0 if np.isinf(extreme) else extreme))
            if self.logarithmic and (min(m.value for m in means) <= 0):
                raise refusal
            ends.append(
                log_ratio(problem.estimand, *means) if self.logarithmic else means[1] - means[0]
            )
        self.moments = fitted.finished(Estimate.stack(ends)).moments
        self.dof = self.moments.dof
        self.basis = Basis(
            f"{fitted.name}, with worst cases where an arm never occurs",
            uses=problem.assumed(Support),
            notes=fitted.notes,
        )
        self.reason = (
            f"{describe_gaps(nuisances, refusal.gaps)} That arm's mean there may be anything from "
            f"{lo:g} to {hi:g}, and each end is attained by putting it at one of those."
        )

    def _ends(self, points: Floats) -> Sets:
        lower, upper = np.where(self.unbounded, [-np.inf, np.inf], self.moments.values)
        return Sets(np.full(len(points), lower), np.full(len(points), upper))

    def estimates(self, points: Floats) -> tuple[Sets, Uncertainty, Uncertainty]:
        return self._ends(points), *self.moments.of_both_ends(len(points))

    def sets(self, points: Floats) -> Sets:
        return self.shown(self._ends(points))

    def account(self, point: Floats) -> Account:
        return Account("sharp", self.reason)
