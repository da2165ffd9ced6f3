"""The effects that fit a ratio of selection on omitted variables to that on the covariates.

The short regression has the slope b0, and leaves the variances s0 of the outcome and t0 of the
treatment. The long one, with the covariates, has b, s and t. The omitted variables would explain a
further m = s - (1 - r_max) Var(Y). A bias v = b - effect then goes with just one delta:

    delta = v / h(v),      h(v) = L (m + t v^2) g / (t (L^2 + k)),

where g = t0 - t, L = t0 (b0 - b) + g v, and k = g (s0 - s) - t0 t (b0 - b)^2. For a given delta,
that is a cubic in v. With one covariate k is 0, and the root at L = 0, which fits nothing, cancels.

The roots are far from normal where two of them meet. So a confidence set holds each effect at which
v - delta h(v) is within sampling error of 0, by the delta method.

Sources: Oster (2019), Journal of Business & Economic Statistics 37, 187-204; Masten and Poirier (2022),
arXiv:2208.00552.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from assumptio.data.rewritten import RewrittenData
from assumptio.display.tables import number
from assumptio.errors import InputError, Refused, listing
from assumptio.estimation.default import brought_note, fit_estimator
from assumptio.estimation.ols import OLSFit
from assumptio.estimation.omitted import unused_identification
from assumptio.estimation.point import PointSurface
from assumptio.inference.estimate import Estimate
from assumptio.language.assumptions.base import Working
from assumptio.language.claims import Claim
from assumptio.language.estimators.adjustment import OLS
from assumptio.language.relaxations.selection_ratio import ProportionalSelection
from assumptio.problem.problem import Problem
from assumptio.results.mirrored import mirrored_limits
from assumptio.results.normal import quantile
from assumptio.results.sets import Sets
from assumptio.results.surface import ONLY_POINT, Account, Convention, StandardErrors, Surface
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.roots import boundary

UNRELATED = Working("the omitted variables are uncorrelated with the covariates")
_CUSTOMARY = 1.3  # r_max over the regression's own R²
_NIL = 1e-10  # of a variance
_STEP = 1e-20  # of a complex-step derivative
_BIASES = np.sinh(np.linspace(-14, 14, 281))  # tried for a confidence set, in units of the scale


class Regressions(NamedTuple):
    """What the short and the long regression show. Each field may be an array."""

    b0: Any
    s0: Any
    t0: Any
    b: Any
    s: Any
    t: Any
    outcome_variance: Any

    def fraction(self, v: Any, r_max: Any, single: bool) -> tuple[Any, Any]:
        """Return the numerator and the denominator of h. ``v`` may be a polynomial."""
        explained = self.t0 - self.t
        move = self.b0 - self.b
        line = v * explained + self.t0 * move
        omitted = (v**2 * self.t + (self.s - (1 - r_max) * self.outcome_variance)) * explained
        if single:
            return omitted, line * self.t
        rest = explained * (self.s0 - self.s) - self.t0 * self.t * move**2
        return omitted * line, (line**2 + rest) * self.t


def _summaries(fit: OLSFit) -> list[Estimate]:
    """Return the slope, and the residual variances of the outcome and of the treatment."""
    treatment = fit.representer / fit.table.sampling.mean(fit.representer**2)
    residuals = fit.residuals(fit.nuisances.outcome), treatment
    return [fit.estimate, *(Estimate.mean(fit.design, r**2) for r in residuals)]


def _fits(problem: Problem) -> tuple[OLSFit, OLSFit]:
    (relaxation,) = problem.relaxed(ProportionalSelection)
    if isinstance(problem.data, RewrittenData):
        raise Refused(
            "r_max is measured against the regression's own R², which a step that rewrites the rows "
            "would move. Relax one at a time, or use PartialR2()."
        )
    if stray := [name for name in relaxation.always if name not in problem.covariates]:
        raise InputError(f"always= names {listing(stray)}, which the study does not adjust for.")
    if not (compared := [name for name in problem.covariates if name not in relaxation.always]):
        raise Refused(
            "delta compares omitted variables with covariates, and there are none to compare "
            "with. Adjust for some, or use PartialR2()."
        )
    long = fit_estimator(problem, OLS())
    assert isinstance(long, OLSFit)
    equation = long.equation
    if equation.varies_with_treatment or len(equation.design.columns([problem.treatment])) > 1:
        raise Refused(
            f"delta is defined for one coefficient, and {problem.treatment!r} has several here. "
            "Keep the rows of two arms and no term that transforms it, or use PartialR2()."
        )
    short = fit_estimator(problem, OLS(), without=compared)
    assert isinstance(short, OLSFit)
    return short, long


def _real_roots(coefficients: Any) -> Floats:
    """Return the roots of each line of coefficients, the constant first; NaN where one is not real."""
    count = len(coefficients)
    degree = coefficients.shape[1] - 1
    roots = np.full((count, degree), np.nan)
    if not degree:
        return roots
    full = np.abs(coefficients[:, -1]) > 1e-100 * np.abs(coefficients).max(axis=1)
    if not full.all():
        roots[~full, :-1] = _real_roots(coefficients[~full, :-1])
    companions = np.tile(np.eye(degree, k=1), (full.sum(), 1, 1))
    companions[:, :, 0] = -coefficients[full, -2::-1] / coefficients[full, -1:]
    eigenvalues = np.linalg.eigvals(companions)
    # Two roots that meet come apart, in either direction, by the root of the rounding error.
    roots[full] = np.where(
        np.abs(eigenvalues.imag) <= 1e-7 * np.abs(eigenvalues), eigenvalues.real, np.nan
    )
    return roots


class OsterSurface(Surface):
    """One to three points at each ``delta`` and ``r_max``."""

    covers = "parameter"
    slow_confidence = True

    def __init__(self, problem: Problem) -> None:
        short, long = _fits(problem)
        outcome = long.nuisances.outcome
        spread = Estimate.mean(long.design, (outcome - long.table.sampling.mean(outcome)) ** 2)
        self.moments = Estimate.stack([*_summaries(short), *_summaries(long), spread]).moments
        self.base = PointSurface(problem, long.moments)
        self.seen = seen = Regressions(*self.moments.values.tolist())
        if seen.t0 - seen.t < _NIL * seen.t0 or seen.s0 - seen.s <= _NIL * seen.s0:
            raise Refused(
                "The covariates explain nothing of the treatment, or nothing of the outcome, so "
                "there is no selection on them for delta to multiply. Use PartialR2()."
            )
        if seen.s < _NIL * seen.outcome_variance:
            raise Refused("The regression's R² is 1, which leaves nothing for omitted variables.")
        self.r2 = 1 - seen.s / seen.outcome_variance
        self.single = long.coefficients - short.coefficients == 1
        self.scale = float(np.sqrt(seen.s / seen.t))

        delta, r_max = problem.relaxed(ProportionalSelection)[0].parameters
        customary = min(1.0, _CUSTOMARY * self.r2)
        self.parameters = delta, replace(r_max, neutral=customary, lower=self.r2 * (1 + 1e-12))
        self.basis = replace(
            long.basis,
            brings=(*long.basis.brings, UNRELATED),
            unused=unused_identification(problem),
            notes=(*long.notes, *brought_note(problem, OLS())),
            caveat=(
                f"Oster's delta, which puts zero in the set, is "
                f"{number(self._delta(seen.b, customary))} at r_max = {number(customary)}."
            ),
        )

    def _polynomials(self, r_max: float) -> tuple[Polynomial, Polynomial]:
        """Return the numerator and the denominator of delta, in v over the scale."""
        v = Polynomial([0.0, self.scale])
        above, below = self.seen.fraction(v, r_max, self.single)
        return v * below, above

    def _delta(self, v: Any, r_max: Any) -> Any:
        above, below = self.seen.fraction(np.asarray(v), r_max, self.single)
        with np.errstate(divide="ignore", invalid="ignore"):
            return v * below / above

    @cached_property
    def _coefficients(self) -> tuple[Any, Any, Any]:
        """Those of the numerator, and of the denominator at r_max = 1 and at 0; it is linear in that."""
        numerator, at_one = self._polynomials(1.0)
        return numerator.coef, at_one.coef, self._polynomials(0.0)[1].coef

    def _biases(self, points: Floats) -> Floats:
        """Return the roots at each point, filled out with NaN."""
        numerator, at_one, at_zero = self._coefficients
        delta, r_max = points.T[:, :, None]
        equations = numerator - delta * (at_zero + r_max * (at_one - at_zero))
        equations[:, -1] = numerator[-1] * (1 - points[:, 0])  # so that it is exactly 0 at 1
        roots = self.scale * _real_roots(equations)
        return np.where(delta == 0, 0.0, roots)

    def sets(self, points: Floats) -> Sets:
        effects = (self.seen.b - self._biases(points)).tolist()
        return Sets.of(zip(line, line, strict=True) for line in effects)

    def _slack(self, effects: Floats, points: Floats, critical: float) -> Floats:
        """Return how far inside its margin of error v - delta h(v) is, at each effect."""
        values = self.moments.values
        nudged = Regressions(*(values + 1j * _STEP * np.eye(len(values))).T[:, :, None])
        v = nudged.b - effects
        above, below = nudged.fraction(v, points[:, 1], self.single)
        with np.errstate(all="ignore"):
            excess = v - points[:, 0] * above / below
            errors = self.moments.uncertainty(np.nan_to_num(excess.imag.T) / _STEP)
            margins = errors.margin(np.float64(critical), np.where(excess[0].real > 0, -1.0, 1.0))
            return np.nan_to_num(1 - np.abs(excess[0].real) / margins, nan=1.0)

    def _accepted(self, points: Floats, critical: float) -> list[list[tuple[float, float]]]:
        roots = np.nan_to_num(self._biases(points))
        tried = np.hstack([roots, np.tile(self.scale * _BIASES, (len(points), 1))])
        effects = np.sort(self.seen.b - tried, axis=1)
        slack = self._slack(effects.ravel(), points.repeat(tried.shape[1], axis=0), critical)
        slack = slack.reshape(effects.shape)
        kept = slack >= 0
        rows, at = np.nonzero(kept[:, :-1] != kept[:, 1:])

        def probe(effect: Floats, which: Integers) -> tuple[Floats, Mask]:
            slack_there = self._slack(effect, points[rows[which]], critical)
            return slack_there, (slack_there >= 0) == kept[rows[which], at[which]]

        ends = effects[rows, at], effects[rows, at + 1], slack[rows, at], slack[rows, at + 1]
        cuts = boundary(probe, *ends, 1e-11 * self.scale)[0]
        accepted = []
        for row, (first, last) in enumerate(kept[:, [0, -1]].tolist()):
            edges = [*[-np.inf] * first, *cuts[rows == row], *[np.inf] * last]
            accepted.append(list(zip(edges[::2], edges[1::2], strict=True)))
        return accepted

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        if sides == 1 and level <= 0.5:
            return mirrored_limits(self, points, level)
        start = self.base.confidence(ONLY_POINT, level, sides)
        sets = self.sets(points)
        pieces = [list(sets.pieces(row)) for row in range(len(points))]
        moved = np.flatnonzero(points[:, 0])
        critical = quantile(level, sides, self.base.dof)
        if moved.size and self.moments.covariances.any():
            for row, accepted in zip(moved, self._accepted(points[moved], critical), strict=True):
                pieces[row] += accepted
        for row in np.flatnonzero(points[:, 0] == 0):
            pieces[row] += start.pieces(0)
        return Sets.of(pieces)

    def standard_errors(self, point: Floats) -> StandardErrors | None:
        return None if point[0] else self.base.standard_errors(ONLY_POINT[0])

    def margins(
        self, points: Floats, claim: Claim, level: float | None, sides: int
    ) -> Floats | None:
        """Count a value as no longer excluded once delta has reached it, or a frontier would miss it."""
        if level is not None or not claim.zonal or claim.zone.lower != claim.zone.upper:
            return None
        if not (bias := self.seen.b - claim.zone.lower):
            return None
        return 1 - points[:, 0] / self._delta(bias, points[:, 1])

    def _limiting_deltas(self, least: float, greatest: float, r_max: float) -> Floats:
        """Return the deltas at which a root can enter the effects from ``least`` to ``greatest``."""
        numerator, denominator = self._polynomials(r_max)
        slope = numerator.deriv() * denominator - numerator * denominator.deriv()
        turns = self.scale * _real_roots(slope.coef[None, : 2 * numerator.degree() - 1])[0]
        edges = self.seen.b - np.array([greatest, least])
        inside = turns[(turns > edges[0]) & (turns < edges[1])]
        deltas = self._delta(np.append(inside, edges[np.isfinite(edges)]), r_max)
        # As delta passes 1, a root goes out to one infinity and comes back from the other.
        return np.append(deltas[np.isfinite(deltas)], np.ones(int(np.isinf(edges).any())))

    def exact_tipping(
        self, origin: Floats, direction: Floats, claim: Claim, level: float | None, sides: int
    ) -> float | None:
        if level is not None or direction[1] or not direction[0]:
            return None
        margin = self.margins(origin[None], claim, level, sides)
        margin = self.sets(origin[None]).margin(claim) if margin is None else margin
        if not np.isnan(margin[0]) and not claim.holds(margin)[0]:
            return 0.0
        deltas = self._limiting_deltas(claim.zone.lower, claim.zone.upper, origin[1])
        steps = (deltas - origin[0]) / direction[0]
        return float(steps[steps >= 0].min(initial=np.inf))

    def diagnostics(self, point: Floats) -> Mapping[str, float]:
        """Return the two R², both deltas for this ``r_max``, and the one root that Oster reports."""
        seen = self.seen
        biases = self._biases(point[None])[0]
        biases = biases[~np.isnan(biases)]
        onward = biases[biases * (seen.b0 - seen.b) >= 0]
        chosen = min(onward if onward.size else biases, key=abs, default=np.nan)
        other_side = (-np.inf, 0.0) if seen.b > 0 else (0.0, np.inf)
        return {
            "r2_short": 1 - seen.s0 / seen.outcome_variance,
            "r2_controlled": self.r2,
            "oster_estimate": float(seen.b - chosen),
            "delta_explain_away": float(self._delta(seen.b, point[1])),
            "delta_sign_change": float(np.abs(self._limiting_deltas(*other_side, point[1])).min()),
        }

    def convention(self) -> Convention:
        definition = "the delta nearest to 0 that overturns the claim"
        return Convention("Breakdown delta", {"delta": 1.0}, definition, either_way=True)

    def account(self, point: Floats) -> Account:
        if np.isnan(self._biases(point[None])).all():
            return Account("sharp", "No omitted variable has this delta and this r_max.")
        reason = (
            "Each point is the coefficient given some omitted variable with this delta and r_max "
            "(Masten and Poirier 2022)."
        )
        if not self.sets(point[None]).parts:
            return Account("sharp", reason)
        chosen = number(self.diagnostics(point)["oster_estimate"])
        return Account("sharp", f"{reason} Oster's rule picks {chosen}.")
