"""An event study's effect: a point under parallel trends, and a set when they are relaxed."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from assumptio.engines.panel.coefficients import Coefficients
from assumptio.engines.panel.fitting import tabulated
from assumptio.engines.panel.intervals import WORDS, TrendIntervals
from assumptio.engines.panel.misfit import Misfit
from assumptio.errors import InputError, Refused
from assumptio.inference.surface import NormalSurface
from assumptio.language.claims import Claim
from assumptio.language.declaration import check_choice
from assumptio.language.panel import TrendRelaxation
from assumptio.results.bounds import side_of_null
from assumptio.results.event_study import EventStudy, TrendConflict
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Convention, Surface, lacks
from assumptio_solvers.arrays import Floats
from assumptio_solvers.trends import TrendRestriction

if TYPE_CHECKING:
    from assumptio.results.formula import BoundsFormula, Formula

_DIFFERENCES = ("gap", "step", "change of slope")


class ParallelSurface(NormalSurface):
    """The combination ``line`` of the coefficients."""

    monotone = monotone_confidence = True

    def __init__(self, coefficients: Coefficients, line: Floats) -> None:
        self.coefficients = coefficients
        self.line = line
        self.dof = coefficients.dof_of(line)
        self.basis = coefficients.basis

    def exhibits(self, level: float) -> tuple[EventStudy]:
        return (tabulated(self.coefficients, level),)

    def sets(self, points: Floats) -> Sets:
        value = np.full(len(points), self.line @ self.coefficients.values)
        return Sets(value, value)

    def estimates(self, points: Floats) -> tuple[Sets, Floats, Floats]:
        self.coefficients.require_errors(self.line)
        error = np.full(len(points), np.sqrt(self.coefficients.variance(self.line)))
        return self.sets(points), error, error

    def account(self, point: Floats) -> Account:
        return Account("sharp", "Trends are parallel, so it is a point.")

    def formula(self) -> Formula:
        from assumptio.engines.panel.formulas import point_formula

        return point_formula(self.coefficients, self.line)


def _restriction(
    coefficients: Coefficients, line: Floats, relaxation: TrendRelaxation
) -> TrendRestriction:
    earlier = coefficients.earlier
    needed = relaxation.order if relaxation.is_relative else relaxation.order - 1
    if earlier < needed:
        raise InputError(
            f"{relaxation!r} needs the coefficient at event time {-1 - needed}, and the event study "
            f"has no earlier period than {-1 - earlier}. Add earlier periods, or limit the bias "
            "outright with BoundedVariation()."
        )
    return TrendRestriction(
        earlier,
        line[earlier:],
        relaxation.order,
        relaxation.is_relative,
        relaxation.sign or 0,
        relaxation.monotone or 0,
    )


class TrendSurface(Surface):
    """The effects that a restriction on trends allows, at each value of its limit."""

    def __init__(
        self, coefficients: Coefficients, line: Floats, relaxation: TrendRelaxation
    ) -> None:
        self.coefficients = coefficients
        self.estimate = float(line @ coefficients.values)
        self.parameters = relaxation.parameters
        self.trend = _restriction(coefficients, line, relaxation)
        self.misfit = Misfit(coefficients, self.trend, self.names[0])
        self.intervals = TrendIntervals(coefficients, self.trend)
        # The nearest fit moves with an absolute limit, so that the sets need not be nested.
        self.monotone = self.misfit.fits(0.0) or not self.misfit.multiples.any()
        self.reaches_infinity = True
        if not self.trend.relative:
            scale = max(abs(self.estimate), float(np.sqrt(coefficients.variance(line))))
            self.extent = float(scale / self.trend.reach) or Surface.extent
        self.basis = coefficients.basis
        if self.trend.order == 2:
            start = (
                f"At {self.names[0]} = 0 this model carries an earlier trend on in a straight "
                "line; so its baseline differs from that of study.bounds()."
            )
            self.basis = replace(self.basis, notes=(*self.basis.notes, start))
        self._choose(self.intervals.default)

    def _choose(self, method: str) -> None:
        self.method = method
        self.covers = "set" if method == "wald" else "parameter"
        self.monotone_confidence = method == "wald" and self.monotone
        self.slow_confidence = method == "hybrid" and bool(self.intervals.tested.shape_rows.size)
        estimator = f"{self.coefficients.basis.estimator}. {self.intervals.describe(method)}"
        self.basis = replace(self.basis, estimator=estimator.removesuffix("."))

    def using(self, method: str) -> Surface:
        if check_choice("method", method, WORDS) == "fixed_length" and self.trend.relative:
            raise Refused(
                "Under a relative limit no interval of fixed length is valid, because the bias "
                "has no bound. Use 'hybrid' or 'wald'."
            )
        other = copy.copy(self)
        other._choose(method)
        return other

    def sets(self, points: Floats) -> Sets:
        limits = points[:, 0]
        fits = [self.misfit.at(limit) for limit in limits]
        kept = np.array([conflict is None or not conflict.rejected for _, conflict in fits], bool)
        values = np.reshape([fit for fit, _ in fits], (len(limits), len(self.trend.centre)))
        ends = np.full((2, len(limits)), np.nan)
        ends[:, kept] = self.trend.identified(values[kept], limits[kept])
        return Sets(ends[0], ends[1])

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        self.intervals.require_errors(self.method)
        if not self.coefficients.covariance.any():
            return self.sets(points)
        finite = np.isfinite(points[:, 0])
        limits = np.where(finite, points[:, 0], 0.0)
        if self.method == "wald" or sides == 1:  # the other two tests have no one-sided form
            sets = self.intervals.wald(limits, level, sides)
        elif self.method == "hybrid":
            sets = self.intervals.hybrid(limits, level)
        else:
            sets = self.intervals.fixed_length(limits, level)
        if (
            self.method == "wald"
            and sides == 2
            and not self.misfit.fits(limits.min(initial=np.inf))
        ):
            fitted = self.sets(points)  # a nearest fit is not centred where these limits are
            sets = Sets(np.fmin(sets.lower, fitted.lower), np.fmax(sets.upper, fitted.upper))
        return Sets(np.where(finite, sets.lower, -np.inf), np.where(finite, sets.upper, np.inf))

    def refutation(self, point: Floats) -> TrendConflict | None:
        return self.misfit.at(point[0])[1]

    def account(self, point: Floats) -> Account:
        conflict = self.refutation(point)
        if conflict is not None and conflict.rejected:
            return Account("sharp", conflict.headline())
        reason = (
            "Every difference in trends that the limit allows fits the data, so each end is "
            "attained (Rambachan and Roth 2023, lemma 2.1)."
        )
        if conflict is not None:
            reason += (
                f" {conflict.headline()} The set is that of the nearest coefficients that fit."
            )
        return Account("sharp", reason)

    def diagnostics(self, point: Floats) -> Mapping[str, float]:
        figures = {"dof": self.intervals.dof}
        if self.trend.earlier_rows.size:
            name = f"largest earlier {_DIFFERENCES[self.trend.order]}"
            figures[name] = float((self.trend.pieces @ self.coefficients.values).max())
        return figures

    def exhibits(self, level: float) -> tuple[EventStudy]:
        return (tabulated(self.coefficients, level),)

    def side(self) -> Claim:
        return side_of_null(self.estimate, self.estimate, self.basis.null)

    def centre(self) -> float:
        return self.estimate

    def convention(self) -> Convention:
        definition = f"the least {self.names[0]} at which the claim is lost"
        return Convention("breakdown value", {self.names[0]: 1.0}, definition)

    def formula(self) -> BoundsFormula:
        from assumptio.engines.panel.formulas import bounds_formula

        if self.trend.shape_rows.size:
            lacks("closed form: with sign= or monotone=, each end is a linear program")
        return bounds_formula(self.coefficients, self.trend, self.parameters[0])
