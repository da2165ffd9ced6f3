"""Omitted variables in a linear regression, by their partial R² (Cinelli and Hazlett 2020)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from assumptio.data.sources import Data
from assumptio.data.summaries import Published
from assumptio.engines.confounding.regression import RegressionSummary
from assumptio.engines.confounding.riesz import RieszMoments
from assumptio.engines.confounding.shares import SharesSurface
from assumptio.errors import InputError
from assumptio.estimation.default import brought_note, fit_estimator
from assumptio.estimation.ols import OLSFit
from assumptio.estimation.omitted import (
    covariate_groups,
    facing,
    like_covariate,
    typed_form,
    unused_identification,
)
from assumptio.estimation.point import PointSurface
from assumptio.estimation.published import PublishedSurface
from assumptio.estimation.terms import adjusting, identifiers
from assumptio.inference.estimate import JointMoments
from assumptio.language.assumptions.base import Linear
from assumptio.language.claims import Claim
from assumptio.language.declaration import check_number
from assumptio.language.estimators.adjustment import OLS
from assumptio.language.relaxations.confounding import PartialR2
from assumptio.problem.problem import Problem
from assumptio.results.normal import distribution, quantile
from assumptio.results.protocols import NO_BENCHMARKS
from assumptio.results.sets import Sets
from assumptio.results.surface import (
    ONLY_POINT,
    Account,
    Basis,
    Benchmark,
    StandardErrors,
    Surface,
    lacks,
)
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.roots import boundary

if TYPE_CHECKING:
    from assumptio.results.formula import BoundsFormula

_CLASSICAL = (
    "The published standard error is taken to be classical; a robust one misstates the bias."
)


class PartialR2Surface(SharesSurface):
    """The bias is an identity in the classical error, whichever errors make the intervals."""

    def __init__(
        self,
        problem: Problem,
        moments: JointMoments | None,
        regression: RegressionSummary | None = None,
        ols: OLSFit | None = None,
    ) -> None:
        super().__init__(problem.parameters, moments)
        self.regression = regression
        self.covariates = problem.covariates
        self.ols = ols
        self.ratio = problem.relaxed(PartialR2)[0].outcome_ratio
        self.residual_dof = self.dof if regression is None else regression.dof
        basis = Basis(f"OLS {adjusting(self.covariates)}")
        if isinstance(problem.data, Published):
            basis = Basis("The published estimate", notes=(_CLASSICAL,))
        elif ols is not None:
            basis = replace(ols.basis, notes=(*ols.notes, *brought_note(problem, OLS())))
        self.basis = replace(
            basis, brings=basis.brings or (Linear(),), unused=unused_identification(problem)
        )

    def account(self, point: Floats) -> Account:
        return Account(
            "sharp",
            "One omitted variable with these partial R² moves the coefficient to either end, and "
            "no set of them moves it further.",
        )

    def formula(self) -> BoundsFormula:
        import sympy

        if 0 < self.residual_dof < np.inf:
            values = {"se": self.scale / np.sqrt(self.residual_dof), "dof": self.residual_dof}
            parts = {
                "se": (r"\mathrm{se}", "the estimate's classical standard error"),
                "dof": (r"\mathrm{df}", "the residual degrees of freedom"),
            }
            return self._formula(
                sympy.Symbol("se") * sympy.sqrt(sympy.Symbol("dof")), values, parts
            )
        meaning = "the residual standard deviation of the outcome over that of the treatment"
        values = {} if np.isnan(self.scale) else {"scale": self.scale}
        return self._formula(sympy.Symbol("scale"), values, {"scale": ("S", meaning)})

    def _benchmarks(self, measured: Sequence[tuple[str, float, float]]) -> list[Benchmark]:
        if not measured:
            return []
        treatment, outcome = np.minimum([each[1:] for each in measured], 1 - 1e-15).T
        with np.errstate(divide="ignore"):
            most = (1 - treatment) / treatment

        def probe(times: Floats, which: Integers) -> tuple[Floats, Mask]:
            shares = like_covariate(treatment[which], outcome[which], self.ratio, times)  # type: ignore[arg-type]
            return 1 - shares["r2_outcome"], shares["r2_outcome"] < 1

        zero, far = np.zeros(len(most)), np.minimum(most, 1e12)
        full = boundary(probe, zero, far, zero + 1, zero, 1e-9)[1]
        custom = "k times as strong for both the treatment and the outcome"
        if self.ratio != 1:
            custom = f"k times as strong for the treatment and {self.ratio:g}k for the outcome"
        return [
            Benchmark(
                label,
                partial(like_covariate, treatment[j], outcome[j], self.ratio),
                custom,
                float(most[j]),
                {
                    "covariate_r2_treatment": treatment[j],
                    "covariate_r2_outcome": outcome[j],
                    "r2_outcome_capped_from": full[j] if full[j] < far[j] else np.inf,
                },
            )
            for j, (label, _, _) in enumerate(measured)
        ]

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        if self.regression is None:
            lacks(NO_BENCHMARKS)
        regression = self.regression
        absorbed = set() if self.ols is None else self.ols.absorbed
        if covariates is not None and self.ols is not None:
            # A factor that is named outright, and is no identifier, is given its dummies back.
            named = {
                name for _, names in covariate_groups(covariates, self.covariates) for name in names
            }
            factors = set(self.ols.equation.absorbed)
            if (
                named & factors
                and absorbed == factors
                and not factors & identifiers(self.ols.nuisances.problem)
            ):
                regression = RegressionSummary.of(self.ols.with_dummies())
                absorbed = set()
        groups = covariate_groups(covariates, self.covariates, absorbed)
        measured = [(label, *regression.strength(names)[:2]) for label, names in groups]
        if covariates is None:
            measured.sort(key=lambda each: -each[1] * each[2] / max(1 - each[1], 1e-15))
        return self._benchmarks(measured)

    def typed_benchmark(
        self, covariate: str, values: Mapping[str, float], claim: Claim
    ) -> Benchmark:
        if typed_form(covariate, values, tuple(self.names), ("t_treatment", "t_outcome")):
            if np.isinf(dof := self.residual_dof):
                raise InputError(f"Without degrees of freedom, give {covariate!r} as partial R².")
            # The treatment's own regression has one regressor fewer.
            pairs = (values["t_treatment"], dof + 1), (values["t_outcome"], dof)
            treatment, outcome = (t**2 / (t**2 + df) for t, df in pairs)
        else:
            treatment, outcome = (
                check_number(
                    f"{name} of {covariate!r}", values[name], 0, 1, strict=values[name] > 0
                )
                for name in self.names
            )
        return self._benchmarks([(covariate, treatment, outcome)])[0]


class ClassicalSurface(PartialR2Surface):
    """Intervals as the regression with the omitted variable would print them, at their widest.

    With shares d and y its error is ``scale * sqrt((1 - y) / (1 - d) / (dof - 1))``. That falls
    as y grows, so the worst y may lie below its limit. The neutral point keeps ``base``'s own.
    """

    def __init__(
        self,
        problem: Problem,
        base: Surface,
        standard_error: float,
        dof: float,
        regression: RegressionSummary | None = None,
        ols: OLSFit | None = None,
    ) -> None:
        values = base.centre(), standard_error * np.sqrt(dof)
        moments = JointMoments.normal(values, np.diag([standard_error**2, 0.0]), dof)
        super().__init__(problem, moments, regression, ols)
        self.base = base

    def standard_errors(self, point: Floats) -> StandardErrors | None:
        return None if point.any() else self.base.standard_errors(ONLY_POINT[0])

    def _critical(self, level: float, sides: int) -> float:
        return quantile(level, sides, self.dof - 1) / np.sqrt(self.dof - 1)

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        (d, y), critical = self._shares(points), self._critical(level, sides)
        if critical > 0:
            y = np.minimum(y, d / (critical**2 + d))
        elif critical < 0:
            d = np.minimum(d, y / np.maximum(critical**2 * (1 - y), 1e-300))
        reach = self.scale * (np.sqrt(y * d) + critical * np.sqrt(1 - y)) / np.sqrt(1 - d)
        reach = np.where(points.any(axis=1), reach, -np.inf)
        start, value = self.base.confidence(ONLY_POINT, level, sides), self.estimate
        return Sets(np.minimum(value - reach, start.lower), np.maximum(value + reach, start.upper))

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        return self.confidence(points, level, 2)

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        def tail(gap: float, start: Floats) -> Floats:
            (d, y), f = self._shares(points), gap / self.scale
            with np.errstate(all="ignore"):
                if f > 0:
                    y = np.minimum(y, d / (f**2 * (1 - d)))
                elif f < 0:
                    d = np.minimum(d, y / (f**2 + y))
                least = (f * np.sqrt(1 - d) - np.sqrt(y * d)) / np.sqrt((1 - y) / (self.dof - 1))
            there = np.where(np.isnan(least), 1.0, distribution(-least, self.dof - 1))
            return np.maximum(np.where(points.any(axis=1), there, 0.0), start)

        below, above = self.base.tails(ONLY_POINT, value)
        return tail(self.estimate - value, below), tail(value - self.estimate, above)

    def exact_tipping(
        self, origin: Floats, direction: Floats, claim: Claim, level: float | None, sides: int
    ) -> float | None:
        if level is None:
            return super().exact_tipping(origin, direction, claim, level, sides)
        if not claim.holds(self.confidence(origin[None], level, sides).margin(claim))[0]:
            return 0.0
        side, threshold = facing(claim, self.estimate)
        f = side * (self.estimate - threshold) / self.scale
        if (critical := self._critical(level, sides)) <= 0 or direction[0] <= 0:
            return None
        extreme = max(f**2 - critical**2, 0.0) / (1 + f**2)  # the least d when y is free
        if origin[1] == 1 and direction[1] == 0:
            return float((extreme - origin[0]) / direction[0])
        if origin.any() or direction[0] != direction[1]:
            return None
        if f <= critical or f * critical > 1:
            return float(extreme / direction[0])
        return float(2 / (1 + np.sqrt(1 + 4 / (f - critical) ** 2)) / direction[0])


def compile_partial_r2(problem: Problem) -> Surface:
    """Fit the regression, or take it as published."""
    data = problem.data
    if data is None:
        return PartialR2Surface(problem, None)
    if isinstance(data, Published):
        typed = PublishedSurface(data)
        error = data.se or float(np.mean(typed.errors()))
        return ClassicalSurface(problem, typed, error, typed.dof)

    ols = fit_estimator(problem, OLS()) if isinstance(data, Data) else None
    assert ols is None or isinstance(ols, OLSFit)
    regression = (
        RegressionSummary.from_covariances(problem) if ols is None else RegressionSummary.of(ols)
    )
    if regression.dof < 2:
        raise InputError("The regression has no room for one more variable; use more rows.")
    if ols is not None and problem.errors != "classical":
        return PartialR2Surface(problem, RieszMoments(ols).moments, regression, ols)

    scale = float(np.sqrt(regression.residual_variance * regression.leverage))
    error = scale / np.sqrt(regression.dof)
    if not error:
        exact = JointMoments.normal((regression.estimate, scale), np.zeros((2, 2)), regression.dof)
        return PartialR2Surface(problem, exact, regression, ols)
    base = PointSurface(problem, JointMoments.normal(regression.estimate, error**2, regression.dof))
    return ClassicalSurface(problem, base, error, regression.dof, regression, ols)
