"""Omitted variables in any debiased estimate, by the shares of variance that they explain."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from assumptio.engines.confounding.riesz import RieszMoments
from assumptio.engines.confounding.shares import SharesSurface
from assumptio.errors import Refused
from assumptio.estimation.arms import RegressionContrast
from assumptio.estimation.default import fit_estimator
from assumptio.estimation.omitted import covariate_groups, typed_form, unused_identification
from assumptio.estimation.terms import adjusting
from assumptio.language.claims import Claim
from assumptio.language.declaration import check_number
from assumptio.language.relaxations.confounding import VarianceShares
from assumptio.problem.problem import Problem
from assumptio.results.protocols import NO_BENCHMARKS
from assumptio.results.surface import Account, Basis, Benchmark, lacks
from assumptio_solvers.arrays import Floats

if TYPE_CHECKING:
    from assumptio.results.formula import BoundsFormula

_CUSTOM = "k times the covariate's gain in both shares"
_NO_GAIN = "no benchmark and no reassurance, since one share shows no gain and rho is undefined"


def _multiples(outcome: float, weights: float, times: Floats) -> dict[str, Floats]:
    return {"cf_y": np.minimum(times * outcome, 1), "cf_d": times * weights}


def _benchmark(label: str, outcome: float, weights: float, **details: float) -> Benchmark:
    most = 1 / weights if weights else np.inf
    custom = _CUSTOM if outcome * weights else _NO_GAIN
    return Benchmark(label, partial(_multiples, outcome, weights), custom, most, details)


def _gains(long: RieszMoments, short: RieszMoments) -> tuple[float, float, float, float]:
    """Return cf_y, cf_d, the change in the estimate, and the rho that it implies, if any."""
    outcome, weights = short.sigma2 - long.sigma2, long.nu2 - short.nu2
    shift = float(short.estimate.value - long.estimate.value)
    rho = (
        np.clip(shift / np.sqrt(outcome * weights), -1, 1) if min(outcome, weights) > 0 else np.nan
    )
    # A gain above 1 is kept whole, since a fraction of it is still a possible confounder.
    cf_y, cf_d = np.maximum([outcome / (long.sigma2 or 1e-300), weights / short.nu2], 0)
    return cf_y, cf_d, shift, rho


class VarianceSurface(SharesSurface):
    """Bounds of Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis (2022)."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        (self.relaxation,) = problem.relaxed(VarianceShares)
        unused = unused_identification(problem)
        if problem.data is None:
            super().__init__(problem.parameters, None, self.relaxation.rho)
            self.basis = Basis(f"the contrast {adjusting(problem.covariates)}", unused=unused)
            return
        self.fitted = fit_estimator(problem)
        if isinstance(self.fitted, RegressionContrast):
            raise Refused(
                "Variance shares need a propensity, which Standardized has only where the "
                "covariates are discrete with both arms in every stratum. Use estimator=asm.AIPW()."
            )
        self.riesz = RieszMoments(self.fitted)
        super().__init__(problem.parameters, self.riesz.moments, self.relaxation.rho)
        notes = (*self.fitted.notes, *self.riesz.notes)
        self.basis = replace(self.fitted.basis, unused=unused, notes=notes)

    def _refit(self, without: Sequence[str], split: int) -> RieszMoments:
        return RieszMoments(fit_estimator(self.problem, without=without, split=split))

    def account(self, point: Floats) -> Account:
        needs = self.fitted.needs
        if not self._strength(point[None])[0]:
            return Account("sharp", f"These shares allow no bias, so it is a point. {needs}")
        return Account(
            "conservative",
            "An end is attained only if an omitted variable changes the outcome's mean in "
            f"proportion to the weights, which the data may not allow. {needs}",
        )

    def formula(self) -> BoundsFormula:
        import sympy

        sigma2, nu2, rho = map(sympy.Symbol, ("sigma2", "nu2", "rho"))
        values = {"rho": self.rho}
        if self.problem.data is not None:
            values |= {"sigma2": self.riesz.sigma2, "nu2": self.riesz.nu2}
        parts = {
            "sigma2": (r"\sigma^2", "the mean square of the outcome's residuals"),
            "nu2": (r"\nu^2", "the mean square of the weights"),
            "rho": (r"\rho", "the limit on the correlation of the two gains"),
        }
        return self._formula(sympy.Abs(rho) * sympy.sqrt(sigma2 * nu2), values, parts)

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        if self.problem.data is None:
            lacks(NO_BENCHMARKS)
        if self.problem.estimator is not None and self.problem.estimator.columns:
            raise Refused(
                "Supplied predictions cannot be refitted without a covariate. Give the estimator "
                "learners, or type cf_y and cf_d in with with_benchmarks."
            )
        split = not self.fitted.linear and self.fitted.nuisances.folds.any()
        splits = range(self.relaxation.splits if split else 1)
        whole = [self._refit((), s) for s in splits]
        absorbed = self.fitted.absorbed
        found = []
        for label, names in covariate_groups(covariates, self.problem.covariates, absorbed):
            gains = np.array([_gains(whole[s], self._refit(names, s)) for s in splits])
            cf_y, cf_d, shift = np.median(gains[:, :3], axis=0).tolist()
            defined = gains[~np.isnan(gains[:, 3]), 3]
            details = {"shift": shift, "rho": np.median(defined) if cf_y * cf_d else np.nan}
            for name, values in zip(self.names, np.minimum(gains.T, 1), strict=False):
                details |= {f"{name}_min": values.min(), f"{name}_max": values.max()}
            found.append(
                (-cf_y * cf_d, _benchmark(label, cf_y, cf_d, **details, splits=len(splits)))
            )
        if covariates is None:
            found.sort(key=lambda each: each[0])
        return [benchmark for _, benchmark in found]

    def typed_benchmark(
        self, covariate: str, values: Mapping[str, float], claim: Claim
    ) -> Benchmark:
        typed_form(covariate, values, tuple(self.names))
        shares = (
            check_number(f"{name} of {covariate!r}", values[name], 0, 1) for name in self.names
        )
        return _benchmark(covariate, *shares)
