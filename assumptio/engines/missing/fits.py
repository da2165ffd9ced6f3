"""Fits of the selection model, in the study's own names and with the study's kind of errors."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from assumptio.engines.missing.equations import SelectionEquations
from assumptio.errors import Refused
from assumptio.estimation.comparison import comparison_of
from assumptio.estimation.ols import effect_of_treatment
from assumptio.estimation.regression import Regression
from assumptio.inference.design import SamplingDesign
from assumptio.inference.estimate import Estimate
from assumptio.language.assumptions.missing import Normal
from assumptio.problem.problem import Problem
from assumptio.results.profile import Fit, Profile
from assumptio.results.sets import Pieces, union
from assumptio.results.surface import Surface
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats
from assumptio_solvers.selection import Point, SelectionLikelihood
from assumptio_solvers.selection_scan import END, Scan

_LEVEL = 1e-10  # a peak's curvature, for each unit of mass, at which it has no Wald error


def _objection(problem: Problem, equations: SelectionEquations) -> str | None:
    normal = Normal(problem.outcome)
    if equations.no_exclusion is None or normal in problem.assumptions:
        return None
    return (
        f"{equations.no_exclusion}, so the fitted c_y rests on the shape of {problem.outcome}'s "
        "residual alone, and a little skew would make any interval far too sure. Name a variable "
        "that moves recording only, with OutcomeSelection(recording=...); or state c_y, with "
        f"model.at(c_y=...).ci(); or, if you can defend it, assume asm.{normal!r}."
    )


class Fits:
    """The scan of one study's likelihood, and what can be read from it."""

    def __init__(self, problem: Problem, equations: SelectionEquations) -> None:
        self.equations = equations
        self.sampling = equations.table.sampling
        x = equations.x.matrix
        sampling = self.sampling
        self.likelihood = SelectionLikelihood(
            x, equations.w.matrix, equations.y, sampling.share * sampling.units
        )
        self.scan = Scan(self.likelihood)
        self.is_mean = not problem.estimand.treatments
        if self.is_mean:
            self.contrast = np.append(1.0, sampling.mean(x))
        else:
            change = np.atleast_2d(effect_of_treatment(equations.outcome_equation))
            if len(change) > 1:  # the study's terms let the effect vary
                comparison = comparison_of(problem.estimand)
                assert comparison is not None
                among = comparison.arms(equations.table)[-1].rows if comparison.on_treated else True
                change = np.average(change, axis=0, weights=sampling.share * among)[None]
            self.contrast = np.append(0.0, change[0])
        self.offset, self.k = self.likelihood.linear(self.contrast)
        # The recorded rows set the small-sample factor, so that c_y = 0 gives their own fit.
        self.design = SamplingDesign(sampling, problem.errors)
        recorded = ~np.isnan(equations.y)
        regression = Regression(equations.x, self.design, recorded)
        fit = regression.fit(np.nan_to_num(equations.y))
        self.dof = regression.design.residual_dof(len(self.k))
        self.factor = regression.design.correction(len(self.k))
        if self.design.power and not self.is_mean:
            # The likelihood's errors are scaled as the jackknife scales those of that fit.
            corrected = regression.slope(fit, self.contrast[1:])
            plain = Estimate.of(
                regression.design, 0.0, fit.representer(self.contrast[1:]) * fit.residuals
            )
            self.dof = corrected.dof
            self.factor = (
                np.inf if corrected.moments.obstacle else float(corrected.se / plain.se) ** 2
            )
        self.classical = problem.errors == "classical"
        #: Whether the likelihood is that of the sample, so that its ratios can be tested.
        self.genuine = sampling.weights is sampling.cluster is None and not sampling.exact
        #: Why the fitted c_y, and the effect there, get no errors or intervals.
        self.objection = _objection(problem, equations)
        self._sets: Memo[Pieces] = Memo()

    def _plain_errors(self, influence: Floats) -> Floats:
        """Return the standard errors of lines of influence values, with no small-sample factor."""
        estimate = Estimate.of(self.design, np.zeros(influence.shape[:-1]), influence[..., None, :])
        return replace(estimate, correction=1.0).se

    @property
    def _peak_factor(self) -> float:
        return float(np.sqrt(replace(self.design, errors="HC1").correction()))

    def _effect(self, point: Point) -> tuple[float, Floats]:
        """Return the effect, and its derivative in (θ, t)."""
        at = self.likelihood.h
        slope = np.zeros(len(point.gradient))
        h = point.theta[at]
        value = self.k @ point.theta[:at] / h
        slope[:at] = self.k / h
        slope[at] = -value / h
        return self.offset + float(value), slope

    def _through_covariates(self, point: Point) -> Floats:
        """Return each row's influence on a mean through the mean of the covariates."""
        slopes = self.likelihood.coefficients(point)[0][1 : len(self.k)] * self.is_mean
        return (self.equations.x.matrix - self.contrast[1:]) @ slopes

    def _error(self, point: Point, slope: Floats, direction: Floats, *, sandwich: bool) -> float:
        """Return the effect's standard error; ``direction`` is ``slope`` over the information."""
        influence = self._through_covariates(point)
        variance = 0.0
        if sandwich:
            scores = self.likelihood.scores(point, direction[:, None])[:, 0]
            influence = influence + self.likelihood.mass * scores
        elif not self.sampling.exact:
            variance = float(slope @ direction)
        return float(np.sqrt(variance + self._plain_errors(influence) ** 2))

    def held(self, c_y: float) -> tuple[float, float]:
        """Return the effect at a stated c_y, and its standard error."""
        point = self.scan.at_c(c_y)
        value, slope = self._effect(point)
        lift, information = self.likelihood.with_c_held(point)
        direction = lift @ np.linalg.solve(information, slope[:-1])
        sandwich = not self.classical or self.sampling.weights is not None
        return value, self._error(point, slope, direction, sandwich=sandwich) * self.factor**0.5

    def _coefficients(self, point: Point, *, peak: bool) -> pd.DataFrame:
        values, jacobian = self.likelihood.coefficients(point)
        errors = np.full(len(values), np.nan)
        if peak:
            directions = point.solve(jacobian.T)
            if self.genuine:
                errors = np.sqrt(np.einsum("ij,ji->i", jacobian, directions))
            else:
                scores = self.likelihood.scores(point, directions)
                errors = self._plain_errors(self.likelihood.mass * scores.T) * self._peak_factor
        x, w = (self.equations.terms(design) for design in (self.equations.x, self.equations.w))
        equation = ["outcome"] * (len(x) + 1) + ["recording"] * (len(w) + 1)
        terms = [*x, "(sigma)", *w, "(rho)"]
        return pd.DataFrame({"equation": equation, "term": terms, "estimate": values, "se": errors})

    def _fit(self, point: Point, *, peak: bool = False) -> Fit:
        value, slope = self._effect(point)
        error = np.nan
        peak = peak and self.objection is None
        if peak and point.curvature <= _LEVEL * self.likelihood.mass:
            peak = False
            error = np.inf
        if peak:
            direction = point.solve(slope)
            error = self._error(point, slope, direction, sandwich=not self.genuine)
            error *= self._peak_factor
        sigma = self.likelihood.scale / float(point.theta[self.likelihood.h])
        return Fit(
            point.loglik, self.likelihood.c_y(point), float(np.tanh(point.t)), sigma, value, error,
            partial(self._coefficients, point, peak=peak),
        )  # fmt: skip

    def at_c(self, c_y: float) -> Fit:
        return self._fit(self.scan.at_c(c_y))

    def at_rho(self, rho: float) -> Fit:
        return self._fit(self.scan.at_t(float(np.clip(np.arctanh(rho), -END, END))))

    def check_ratios(self) -> None:
        if not self.genuine:
            raise Refused(
                "With weights, clusters or an exact population, likelihood ratios do not have their "
                "chi-square distribution. Use profile.wald(), or model.at(c_y=...).ci()."
            )

    def above(self, of: str, level: float) -> Pieces:
        """Return the values of the "effect", "c_y" or "rho" that the likelihood ratio accepts."""
        self.check_ratios()
        return self._sets.get((of, level), partial(self._accepted, of, level))

    def _accepted(self, of: str, level: float) -> Pieces:
        critical = -float(special.ndtri((1 - level) / 2))
        cut = self.scan.top.loglik - critical**2 / 2
        if of == "c_y":
            return union(self.scan.c_above(cut))
        if of == "rho":
            ends = np.array(self.scan.t_above(cut))
            return union(np.where(np.abs(ends) == END, np.sign(ends), np.tanh(ends)).tolist())
        pieces = self.scan.effects_above(self.contrast, cut)
        return union(self._widened(*piece, cut) for piece in pieces)

    def _widened(self, lower: float, upper: float, best: Point, cut: float) -> tuple[float, float]:
        """Add the error of the covariates' means, which the likelihood takes as given, in quadrature."""
        centre = self._effect(best)[0]
        error = self._plain_errors(self._through_covariates(best))
        margin = error * np.sqrt(2 * (best.loglik - cut))
        return centre - np.hypot(centre - lower, margin), centre + np.hypot(upper - centre, margin)

    def profile(self, surface: Surface) -> Profile:
        scan = self.scan
        peaks = tuple(self._fit(point, peak=True) for point in scan.peaks)
        boundary = abs(scan.top.t) == END
        return Profile(
            self._fit(scan.top) if boundary else peaks[0],
            peaks,
            boundary,
            self._fit(scan.neutral),
            tuple(map(self._fit, scan.knots)),
            self,
            surface,
        )
