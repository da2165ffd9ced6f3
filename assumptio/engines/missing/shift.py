"""The twin line: the effect when unrecorded outcomes are shifted from their imputed means."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from assumptio.errors import InputError, Refused
from assumptio.estimation.adjusted import FittedEstimator
from assumptio.estimation.imputation import Imputation, impute
from assumptio.estimation.ols import OLSFit
from assumptio.estimation.standardizers import LinearMeans
from assumptio.estimation.terms import adjusting
from assumptio.inference.estimate import Estimate, JointMoments
from assumptio.inference.intervals import Uncertainty
from assumptio.inference.surface import NormalSurface
from assumptio.language.assumptions.base import Linear, Support
from assumptio.language.assumptions.missing import MissingAtRandom
from assumptio.language.claims import Claim
from assumptio.language.relaxations.missing import OutcomeShift
from assumptio.problem.problem import NO_DATA, Problem
from assumptio.results.normal import quantile
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis
from assumptio_solvers.arrays import Floats, Mask

if TYPE_CHECKING:
    from assumptio.results.formula import Formula


class ShiftSurface(NormalSurface):
    """The point ``line`` @ (1, shifts). With no shifts it is the estimate under missingness at random."""

    line: Floats | None = None
    limits: Floats | None = None

    def __init__(self, problem: Problem) -> None:
        self.shifts, self.parameters = problem.relaxed(OutcomeShift), problem.parameters
        self.outcome = problem.outcome
        if clash := {"estimate", *self._slope_names()}.intersection(self.names):
            raise InputError(f"The formula uses the name {min(clash)!r}; rename that shift.")
        uses = (MissingAtRandom(problem.outcome), *problem.assumed(Support))
        if problem.data is None:
            self.basis = Basis(f"The estimate {adjusting(problem.covariates)}", uses)
            return
        imputation, notes = impute(problem)
        fitted = imputation.fitted
        recorded = imputation.recorded
        moved = [self._rows(shift, fitted, recorded) for shift in self.shifts]
        # The recorded rows set the small-sample factor, so that no shift gives their own fit.
        slopes = [imputation.finished(fitted.apply(rows.astype(float))) for rows in moved]
        self.moments = Estimate.stack([imputation.estimate, *slopes]).moments
        if problem.errors == "classical":
            self.moments = self._classical(imputation)
        self.line = self.moments.values
        self.dof = self.moments.dof

        known = fitted.table.sampling.take(recorded)
        y = imputation.filled[recorded]
        self.extent = 2 * float(np.sqrt(known.mean((y - known.mean(y)) ** 2))) or 1.0
        ranges = self._keep_in_range(problem, fitted, imputation.filled, moved, recorded)
        self.basis = Basis(
            imputation.name,
            (*uses, *problem.assumed(Linear)),
            tuple(dict.fromkeys(imputation.brings)),
            notes=(*notes, *ranges),
        )

    def _rows(self, shift: OutcomeShift, fitted: FittedEstimator, recorded: Mask) -> Mask:
        if shift.where is None:
            return ~recorded
        if self.outcome in shift.where.variables:
            raise InputError(
                f"where= cannot name {self.outcome!r}, which is unknown in those rows."
            )
        rows = ~recorded & np.asarray(fitted.table.evaluate(shift.where), dtype=bool)
        if not rows.any():
            raise InputError(f"No outcome is missing where {shift.where}, so drop {shift.name!r}.")
        return rows

    def _classical(self, imputation: Imputation) -> JointMoments:
        ols = imputation.fitted
        if not isinstance(ols, OLSFit) or not imputation.is_complete_case_fit:
            raise Refused("Classical errors belong to one least-squares slope; drop errors=.")
        if not imputation.imputers:
            return ols.moments
        (imputer,) = imputation.imputers
        assert isinstance(imputer, LinearMeans)
        regression = imputer.regression
        covariance = self.moments.covariances[0].copy()
        # The residuals have mean zero whoever is recorded, so the two parts are uncorrelated.
        covariance[0] = covariance[:, 0] = 0.0
        fit = regression.fit(imputation.nuisances.outcome)
        covariance[0, 0] = regression.classical_variance(fit, ols.contrast)
        return JointMoments.normal(self.moments.values, covariance, regression.residual_dof)

    def _keep_in_range(
        self,
        problem: Problem,
        fitted: FittedEstimator,
        filled: Floats,
        moved: list[Mask],
        recorded: Mask,
    ) -> list[str]:
        """Rule out the shifts that take an arm's mean of unrecorded outcomes out of range."""
        table = fitted.table
        lo, hi = problem.outcome_range(binary=table[self.outcome].binary)
        if not moved or np.isinf([lo, hi]).all():
            return []
        arms = [
            t for t in problem.estimand.treatments if table[t].factor or len(table[t].seen) == 2
        ]
        patterns, groups = np.unique(
            np.column_stack([table.strata(arms)[0], *moved])[~recorded], axis=0, return_inverse=True
        )
        mass = (table.sampling.share * (fitted.representer != 0))[~recorded]
        total, size = (np.bincount(groups.ravel(), v) for v in (mass * filled[~recorded], mass))
        means = np.clip(total[size > 0] / size[size > 0], lo, hi)
        self.limits = np.column_stack([lo - means, hi - means, patterns[size > 0, 1:]])
        if len(moved) == 1 and (own := self.limits[self.limits[:, 2] > 0]).size:
            least, most = own[:, 0].max(), own[:, 1].min()
            if least < most:
                self.parameters = (replace(self.parameters[0], lower=least, upper=most),)
                self.limits = None
        return [
            f"A shift is allowed only while each arm's unrecorded outcomes average from {lo:g} to {hi:g}."
        ]

    def _values(self, points: Floats) -> Floats:
        if self.line is None:
            raise Refused(NO_DATA)
        values = self.line[0] + points @ self.line[1:]
        if self.limits is None:
            return values
        moves = points @ self.limits[:, 2:].T
        slack = 1e-12 * np.abs(moves)
        fits = (moves >= self.limits[:, 0] - slack) & (moves <= self.limits[:, 1] + slack)
        return np.where(fits.all(axis=1), values, np.nan)

    def sets(self, points: Floats) -> Sets:
        return Sets(values := self._values(points), values)

    def estimates(self, points: Floats) -> tuple[Sets, Uncertainty, Uncertainty]:
        sets = self.sets(points)
        errors = self.moments.uncertainty(np.column_stack([np.ones(len(points)), points]))
        return sets, errors, errors

    def account(self, point: Floats) -> Account:
        if np.isnan(self._values(point[None])[0]):
            return Account("sharp", "These shifts take the unrecorded outcomes out of range.")
        posited = "The shift fixes" if self.shifts else "Missingness at random fixes"
        needs = "".join(f" The estimate further needs that {a.words}." for a in self.basis.brings)
        twins = " The recorded data fit every shift equally well." * bool(self.shifts)
        return Account(
            "sharp",
            f"{posited} the mean of the unrecorded outcomes, so it is a point.{twins}{needs}",
        )

    def _slope_names(self) -> list[str]:
        return ["q"] if len(self.shifts) == 1 else [f"q_{shift.name}" for shift in self.shifts]

    def formula(self) -> Formula:
        import sympy

        from assumptio.derivations.symbols import ESTIMATE, estimate_notation
        from assumptio.display.notation import Notation, Verbatim
        from assumptio.results.formula import Formula

        slopes = [sympy.Symbol(name) for name in self._slope_names()]
        notation = {ESTIMATE: estimate_notation(self.basis.estimator)}
        for slope, shift in zip(slopes, self.shifts, strict=True):
            where = Verbatim("" if shift.where is None else f" and {shift.where}")
            notation[slope] = Notation(
                "q_{@2}" if slopes[1:] else "q",
                "the same estimator, on all rows, for the indicator that @0 is missing@1",
                (self.outcome, where, shift.name),
            )
        return Formula(
            ESTIMATE + sum(q * p.symbol for q, p in zip(slopes, self.parameters, strict=True)),
            values={}
            if self.line is None
            else dict(zip(notation, self.line.tolist(), strict=True)),
            notation=notation,
        )

    def ends(self, level: float | None, sides: int) -> tuple[Any, Any] | None:
        if level is not None or self.line is None or self.limits is not None:
            return None
        from assumptio.language.symbolic import exact

        terms = zip(self.line, (1, *(p.symbol for p in self.parameters)), strict=True)
        return (sum(exact(value) * symbol for value, symbol in terms),) * 2

    def exact_tipping(
        self, origin: Floats, direction: Floats, claim: Claim, level: float | None, sides: int
    ) -> float | None:
        """Solve (estimate - threshold)² = critical² variance, a quadratic in the distance."""
        if level is None or self.line is None or self.limits is not None:
            return None
        covariance = self.moments.covariance
        if (critical := quantile(level, sides, self.dof)) <= 0 or covariance is None:
            return None
        if not claim.holds(self.confidence(origin[None], level, sides).margin(claim))[0]:
            return 0.0
        rows = np.array([np.append(0.0, direction), np.append(1.0, origin)])
        spread, roots = critical**2 * rows @ covariance @ rows.T, [np.inf]
        for threshold in filter(np.isfinite, (claim.zone.lower, claim.zone.upper)):
            gap = rows @ self.line - (0.0, threshold)
            form = np.outer(gap, gap) - spread
            found = np.roots([form[0, 0], 2 * form[0, 1], form[1, 1]])
            # With no noise the root is double, and rounding may push it off the real line.
            roots += [r.real for r in found if r.real >= 0 and abs(r.imag) <= 1e-7 * r.real]
        return float(min(roots))
