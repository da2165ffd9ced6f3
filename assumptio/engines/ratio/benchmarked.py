"""What the risk-ratio surfaces share: the E-value as headline, and covariates as yardsticks."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from assumptio.data.sources import Data
from assumptio.engines.ratio.covariates import associations
from assumptio.engines.ratio.scales import bias_factor, e_value
from assumptio.errors import InputError, Refused
from assumptio.estimation.default import fit_estimator
from assumptio.estimation.omitted import covariate_groups, facing, typed_form
from assumptio.estimation.published import FittedResult
from assumptio.estimation.risks import RatioSurface
from assumptio.estimation.terms import Equation
from assumptio.language.claims import Claim
from assumptio.language.declaration import check_number
from assumptio.language.estimands import RiskRatio
from assumptio.problem.problem import Problem
from assumptio.results.protocols import NO_BENCHMARKS
from assumptio.results.surface import ONLY_POINT, Account, Benchmark, Convention, Surface, lacks
from assumptio_solvers.arrays import Floats

E_VALUE = Convention(
    "E-value", {"rr_tu": 1.0, "rr_uy": 1.0}, "the least rr_tu = rr_uy that overturns the claim"
)
_CUSTOM = "both risk ratios to the power k"


def _powers(rr_tu: float, rr_uy: float, times: Floats) -> dict[str, Floats]:
    return {"rr_tu": rr_tu**times, "rr_uy": rr_uy**times}


def _benchmark(label: str, rr_tu: float, rr_uy: float, custom: str, **more: float) -> Benchmark:
    factor = float(bias_factor(rr_tu, rr_uy))
    details = {"bias_factor": factor, "equivalent_evalue": e_value(factor), **more}
    return Benchmark(label, partial(_powers, rr_tu, rr_uy), custom, details=details)


class RiskRatioSurface(Surface):
    """Sets that depend on ``rr_tu`` and ``rr_uy`` through their bias factor."""

    monotone = reaches_infinity = True
    problem: Problem
    needs: str = ""

    def account(self, point: Floats) -> Account:
        if bias_factor(*point) == 1:
            return Account("sharp", f"These ratios allow no bias, so it is a point. {self.needs}")
        return Account(
            "conservative",
            "The bias factor is attained only where the risks that it implies stay below 1. "
            + self.needs,
        )

    def convention(self) -> Convention:
        return E_VALUE

    def observed_factor(self, lower: float, upper: float) -> float:
        """Return the ratio between the confidence limit nearer the null and another fit's."""
        if not isinstance(self.problem.estimand, RiskRatio):
            raise Refused(
                "Limits without a covariate benchmark a ratio; give rr_tu and rr_uy here."
            )
        if lower <= 0:
            raise InputError(f"The confidence limits of a ratio must be above 0; got {lower:g}.")
        full_limits = self.confidence(self.neutral[None], 0.95, 2)
        change = (
            full_limits.lower[0] / lower if self.centre() >= 1 else full_limits.upper[0] / upper
        )
        return float(max(change, 1 / change))

    def _dropping(self, names: Sequence[str]) -> dict[str, float]:
        """Return further details, from a fit without these covariates."""
        problem = self.problem
        if isinstance(problem.data, FittedResult) and problem.data.limits_without is not None:
            factor = self.observed_factor(*problem.data.limits_without(names))
            return {"observed_evalue": e_value(factor)}
        supplied = problem.estimator is not None and problem.estimator.columns
        if supplied or not isinstance(problem.estimand, RiskRatio):
            return {}
        shorter = RatioSurface(problem, fit_estimator(problem, without=names))
        limits = shorter.confidence(ONLY_POINT, 0.95, 2)
        return {"observed_evalue": e_value(self.observed_factor(limits.lower[0], limits.upper[0]))}

    def _from_rows(
        self, problem: Problem, covariates: Sequence[Any] | None, claim: Claim
    ) -> list[Benchmark]:
        measured = []
        side, _ = facing(claim, self.centre())
        held = problem.covariates
        absorbed = Equation(problem, problem.table(), held, absorb=True).absorbed
        for label, names in covariate_groups(covariates, held, absorbed):
            rr_tu, rr_uy, split = associations(problem, names, side)
            rule = _CUSTOM + ", by quartiles" * split
            measured.append(_benchmark(label, rr_tu, rr_uy, rule, **self._dropping(names)))
        return measured

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        data = self.problem.data
        if isinstance(data, Data):
            measured = self._from_rows(self.problem, covariates, claim)
        elif isinstance(data, FittedResult) and data.risks is not None:
            measured = self._from_rows(data.risks, covariates, claim)
        elif isinstance(data, FittedResult) and data.limits_without is not None:
            measured = []
            for label, names in covariate_groups(covariates, self.problem.covariates):
                lower, upper = data.limits_without(names)
                limits = {"dropped_lower": lower, "dropped_upper": upper}
                measured.append(self.typed_benchmark(label, limits, claim))
        else:
            lacks(NO_BENCHMARKS)
        if covariates is None:
            measured.sort(key=lambda each: -each.details["bias_factor"])
        return measured

    def typed_benchmark(
        self, covariate: str, values: Mapping[str, float], claim: Claim
    ) -> Benchmark:
        forms = ("rr_tu", "rr_uy"), ("bias_factor",), ("dropped_lower", "dropped_upper")
        keys = forms[typed_form(covariate, values, *forms)]
        if keys is forms[2]:
            lower = values["dropped_lower"]
            upper = check_number(f"dropped_upper of {covariate!r}", values["dropped_upper"], lower)
            both = e_value(self.observed_factor(lower, upper))
            rule = f"{_CUSTOM}, from the move in the confidence interval"
            return _benchmark(covariate, both, both, rule, observed_evalue=both)
        ratios = [check_number(f"{key} of {covariate!r}", values[key], 1) for key in keys]
        rr_tu, rr_uy = ratios if keys is forms[0] else np.repeat(e_value(ratios[0]), 2)
        return _benchmark(covariate, rr_tu, rr_uy, _CUSTOM)
