"""Confidence intervals for an effect under a restriction on trends, and the choice among them.

The hybrid and the fixed-length interval cover the effect, wherever in its set it lies. Both take the
covariance as known, so they are the defaults only where it has many degrees of freedom.

Otherwise the default is a union of Wald intervals, which covers the whole set. Each end of the set is
the mean of t + k m for one piece m, where t is the centre and k a multiple of the limit. So the hull
of their Wald intervals errs on each side with the stated chance at most. A piece may rest on fewer
units than t, and then its part of the margin takes its own Student quantile (Banerjee 1960).
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from assumptio.engines.panel.coefficients import Coefficients
from assumptio.errors import Refused
from assumptio.results.normal import quantile
from assumptio.results.sets import Sets
from assumptio_solvers.arrays import Floats
from assumptio_solvers.fixed_length import FixedLength
from assumptio_solvers.hybrid_test import hybrid_intervals
from assumptio_solvers.trends import TrendRestriction

MANY_DOF = 30
WORDS = {
    "hybrid": "the hybrid test",
    "fixed_length": "the shortest fixed length",
    "wald": "Wald intervals with Student's distribution",
}


class TrendIntervals:
    """Each kind of interval for the restriction ``trend`` on these coefficients."""

    def __init__(self, coefficients: Coefficients, trend: TrendRestriction) -> None:
        self.coefficients = coefficients
        self.trend = trend
        self.dofs = np.array([coefficients.dof_of(line) for line in np.eye(len(trend.centre))])
        self.centre_dof = coefficients.dof_of(trend.centre)
        #: The earlier differences that move a limit, or that a fixed-length estimator may add.
        self.earlier_rows = trend.earlier_rows
        if not trend.relative and trend.order < 2:
            self.earlier_rows = trend.earlier_rows[:0]
        self.earlier_dofs = np.array([coefficients.dof_of(row) for row in self.earlier_rows])
        self.dof = float(self.earlier_dofs.min(initial=self.centre_dof))

    @cached_property
    def tested(self) -> TrendRestriction:
        """The restriction that the hybrid tests. Leaving rows out can only lengthen an interval.

        It stops before any period after the target's last that rests on few units. It drops a sign
        and a direction if they give the test too many statistics.
        """
        trend = self.trend
        needed = int(np.flatnonzero(trend.weights)[-1]) + 1
        well_known = self.dofs[trend.earlier + needed :] >= MANY_DOF
        kept = needed + int(np.logical_and.accumulate(well_known).sum())
        for later in dict.fromkeys([kept, needed]):
            shorter = replace(trend, weights=trend.weights[:later])
            if not shorter.shape_rows.size or shorter.rays is not None:
                return shorter
        return replace(trend, weights=trend.weights[:kept], sign=0, monotone=0)

    @property
    def default(self) -> str:
        if self.dof < MANY_DOF:
            return "wald"
        if self.trend.relative or self.tested.shape_rows.size:
            return "hybrid"
        return "fixed_length" if self.dof - len(self.earlier_rows) >= MANY_DOF else "wald"

    def describe(self, method: str) -> str:
        words = f"Intervals are by {WORDS[method]}"
        if method == "wald" and np.isfinite(self.dof):
            words += f", on as few as {self.dof:.3g} degrees of freedom"
        if self.trend.shape_rows.size and not (method == "hybrid" and self.tested.shape_rows.size):
            words += "; they make no use of sign= or monotone="
        return f"{words}."

    def require_errors(self, method: str) -> None:
        uses_earlier = self.trend.relative or method == "fixed_length"
        rows = self.earlier_rows if uses_earlier else self.earlier_rows[:0]
        self.coefficients.require_errors(np.vstack([self.trend.centre, rows]))

    def wald(self, limits: Floats, level: float, sides: int) -> Sets:
        trend = self.trend
        coefficients = self.coefficients
        centre = trend.centre @ coefficients.values
        variance = coefficients.variance(trend.centre)
        critical = quantile(level, sides, self.centre_dof)
        if not trend.relative:
            margin = limits * trend.reach + critical * np.sqrt(variance)
            return Sets(centre - margin, centre + margin)
        multiples = limits[:, None] * trend.reach
        shared = trend.pieces @ coefficients.covariance @ trend.centre
        piece_variances = coefficients.variance(trend.pieces)
        theirs = quantile(level, sides, np.tile(self.earlier_dofs, 2))
        stretch = (
            np.maximum(theirs / critical, 1.0) if critical > 0 else np.ones(len(piece_variances))
        )
        scaled = np.array([multiples * np.ones(len(piece_variances)), multiples * stretch])
        variances = (variance + 2 * scaled * shared + scaled**2 * piece_variances).max(axis=0)
        margins = critical * np.sqrt(np.maximum(variances, 0))
        shifts = multiples * (trend.pieces @ coefficients.values)
        return Sets(
            centre + (shifts - margins).min(axis=1), centre + (shifts + margins).max(axis=1)
        )

    def hybrid(self, limits: Floats, level: float) -> Sets:
        kept = slice(len(self.tested.centre))
        stretch = quantile(level, 2, self.dof) / quantile(level, 2)
        covariance = self.coefficients.covariance[kept, kept] * stretch**2
        values = self.coefficients.values[kept]
        return Sets(*hybrid_intervals(self.tested, values, covariance, limits, 1 - level))

    def fixed_length(self, limits: Floats, level: float) -> Sets:
        fitted = len(self.earlier_rows)
        spare = self.dof - fitted
        if fitted and spare <= 2:
            raise Refused(
                f"The covariance has {self.dof:.3g} degrees of freedom, too few to weight "
                f"{fitted} earlier differences by it. Use method='wald'."
            )
        inflation = (quantile(level, 2, spare) / quantile(level, 2)) ** 2
        if fitted and np.isfinite(spare):  # weights tuned to an estimated covariance (Rao 1967)
            inflation *= self.dof / spare * (self.dof - 1) / (spare - 1)
        covariance = self.coefficients.covariance * inflation
        family = FixedLength(self.trend.centre, self.trend.reach, self.earlier_rows, covariance)
        return Sets(*family.intervals(self.coefficients.values, limits, 1 - level))
