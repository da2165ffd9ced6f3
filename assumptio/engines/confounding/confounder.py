"""One unmeasured variable with a constant effect on the outcome."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from assumptio.data.sources import Data
from assumptio.data.summaries import Covariance, Moments
from assumptio.engines.confounding.regression import RegressionSummary
from assumptio.errors import InputError, Refused
from assumptio.estimation.adjusted import FittedEstimator
from assumptio.estimation.arms import ArmContrast, CellContrast, RegressionContrast
from assumptio.estimation.default import fit_estimator
from assumptio.estimation.ols import OLSFit
from assumptio.estimation.omitted import (
    Group,
    covariate_groups,
    facing,
    typed_form,
    unused_identification,
    why_not_adjustable,
)
from assumptio.language.assumptions.base import Working
from assumptio.language.claims import Claim
from assumptio.language.parameters import Parameter
from assumptio.problem.problem import Problem
from assumptio.results.formula import BoundsFormula, Formula
from assumptio.results.protocols import NO_BENCHMARKS
from assumptio.results.shifted import Shifted
from assumptio.results.surface import Benchmark, Surface, lacks
from assumptio_solvers.arrays import Floats

_ADDITIVE = Working("the confounder adds the same amount to the outcome in every arm and stratum")


class _Measured(NamedTuple):
    """A covariate's slope and imbalance per standard deviation, and its range in those units."""

    label: str
    coefficient: float
    imbalance: float
    span: float = 1.0
    shift: float = np.nan


def _multiples(effect: float, imbalance: float, times: Floats) -> dict[str, Floats]:
    return {"effect": effect * times, "imbalance": np.full(len(times), imbalance)}


def _from_covariances(problem: Problem, groups: list[Group]) -> Iterator[_Measured]:
    assert isinstance(problem.data, Covariance | Moments)
    fit = RegressionSummary.from_covariances(problem)
    for label, names in groups:
        slopes, bias = fit.slopes[fit.columns(names)], fit.strength(names).bias
        spread = float(np.sqrt(slopes @ problem.data.covariances(list(names)) @ slopes))
        coefficient = float(np.copysign(spread, slopes[0])) if len(slopes) == 1 else spread
        yield _Measured(label, coefficient, bias / coefficient if spread else 0.0, shift=bias)


def _standardised(fitted: FittedEstimator, held: tuple[str, ...]) -> FittedEstimator:
    """Return the standardised contrast given some covariates, with no learner."""
    kind = CellContrast if isinstance(fitted, CellContrast) else RegressionContrast
    return kind(fitted.nuisances, held)


def _can_standardise(fitted: FittedEstimator) -> bool:
    if not isinstance(fitted, ArmContrast) or fitted.absorbed:
        return False
    try:
        _standardised(fitted, fitted.covariates)
    except InputError:  # an arm is too small for its own regression
        return False
    return True


def _from_rows(
    fitted: FittedEstimator, ols: OLSFit, groups: list[Group], standardised: bool
) -> Iterator[_Measured]:
    fit = RegressionSummary.of(ols)
    covariates = fitted.covariates
    sampling = fitted.table.sampling
    outcome = fitted.nuisances.outcome
    estimate = _standardised(fitted, covariates).apply(outcome).value if standardised else None
    for label, names in groups:
        # Several columns act as one variable: their part of the fitted outcome.
        columns = fit.columns(names)
        alone = len(columns) == 1
        part = ols.fit.centred[:, columns] @ (np.ones(1) if alone else fit.slopes[columns])
        values = ols.regression.spread(part)
        if not (spread := float(np.sqrt(sampling.mean(values**2)))):
            yield _Measured(label, 0.0, 0.0, shift=0.0)
            continue
        if estimate is not None:
            shorter = _standardised(fitted, tuple(v for v in covariates if v not in names))
            imbalance = float(shorter.apply(values).value)
            shift = float(shorter.apply(outcome).value - estimate)
        else:
            imbalance = shift = fit.strength(names).bias
            if alone:
                row = fit.precision[columns[0]]
                imbalance = float(-row @ fit.contrast / row[columns[0]])
        slope = float(fit.slopes[columns[0]]) if alone else 1.0
        yield _Measured(
            label, slope * spread, imbalance / spread, float(np.ptp(values)) / spread, shift
        )


class ConfounderSurface(Shifted):
    """The baseline minus ``effect * imbalance`` (VanderWeele and Arah 2011)."""

    def __init__(
        self, problem: Problem, base: Surface, own: Sequence[Parameter], order: Sequence[str]
    ) -> None:
        self.problem = problem.baseline()
        effect, imbalance = own
        super().__init__(base, effect.symbol * imbalance.symbol, own, order)
        self.basis = replace(
            base.basis,
            brings=(*base.basis.brings, _ADDITIVE),
            unused=(*base.basis.unused, *unused_identification(problem)),
        )

    def formula(self) -> Formula | BoundsFormula:
        formula = super().formula()  # its usual name, "effect", is a parameter's here
        if not isinstance(formula, Formula):
            return formula
        return formula.changed(lambda each: replace(each, name="adjusted"))

    def _against(self, claim: Claim) -> int:
        sets = self.inner.sets(self.inner.neutral[None])
        return facing(claim, float(sets.lower[0] + sets.upper[0]) / 2)[0]

    def _benchmark(self, measured: _Measured, sign: int, custom: str) -> Benchmark:
        effect, imbalance = measured.coefficient, measured.imbalance
        bias = effect * imbalance
        if self.own[1].upper == 1:
            # A binary confounder moves by its whole range, and prevalences differ by 1 at most.
            unit = max(measured.span, abs(imbalance))
            effect, imbalance = effect * unit, imbalance / unit
        details = {"bias": bias, "coefficient": measured.coefficient}
        details |= {"covariate_imbalance": measured.imbalance, "shift": measured.shift}
        turned = -effect if sign * bias < 0 else effect
        return Benchmark(
            measured.label, partial(_multiples, turned, imbalance), custom, details=details
        )

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        problem = self.problem
        if not isinstance(problem.data, Data | Covariance | Moments):
            lacks(NO_BENCHMARKS)
        if reason := why_not_adjustable(problem):
            raise Refused(f"Type benchmarks in with with_benchmarks; to measure them, {reason}.")
        standardised = False
        if isinstance(problem.data, Data):
            fitted = fit_estimator(problem, checked=False)
            ols = fitted
            if not isinstance(ols, OLSFit):
                ols = OLSFit(
                    fitted.nuisances, fitted.covariates, arms=isinstance(fitted, ArmContrast)
                )
            groups = covariate_groups(covariates, problem.covariates, ols.absorbed)
            standardised = _can_standardise(fitted)
            measured = list(_from_rows(fitted, ols, groups, standardised))
            if (
                not fitted.linear
                or not (standardised or fitted is ols)
                or fitted.nuisances.weighting_only
            ):
                measured = [each._replace(shift=np.nan) for each in measured]  # it was not refitted
        else:
            measured = list(
                _from_covariances(problem, covariate_groups(covariates, problem.covariates))
            )
        if covariates is None:
            measured.sort(key=lambda each: -abs(each.coefficient * each.imbalance))
        custom = f"k times the bias, with the {'standardised' if standardised else 'OLS'} imbalance"
        sign = self._against(claim)
        return [self._benchmark(each, sign, custom) for each in measured]

    def typed_benchmark(
        self, covariate: str, values: Mapping[str, float], claim: Claim
    ) -> Benchmark:
        typed_form(covariate, values, ("effect", "imbalance"))
        effect, imbalance = (each.check(values[each.name]) for each in self.own)
        measured = _Measured(covariate, effect, imbalance)
        return self._benchmark(measured, self._against(claim), "k times the bias")
