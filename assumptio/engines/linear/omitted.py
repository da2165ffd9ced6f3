"""Omitted variables that move an instrument, by their partial R² (Cinelli and Hazlett 2025).

The effect is b just if Y - bT has no slope on the instrument Z, given the covariates and what is
omitted. Without the omitted variables, that slope is G - b pi. If they explain at most Rz of Z and
Ry of Y - bT, it is off by at most k S(b), where k^2 = Rz Ry / (1 - Rz) and S(b) is the residual
standard deviation of Y - bT over that of Z. So the set is that of a quadratic inequality,

    |G - b pi| <= k S(b):

an interval, or two rays once the omitted variables could explain the first stage away. Confidence
sets add sampling error to the right side, as Anderson and Rubin's do.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from assumptio.data.sources import Data
from assumptio.engines.linear.checks import check_brought
from assumptio.engines.linear.derivation import derive
from assumptio.engines.linear.instruments import AndersonRubinSurface, Stages
from assumptio.engines.linear.inverted import ratio_sets
from assumptio.engines.linear.moments import columns_of, observe, table_of, varying
from assumptio.engines.linear.surface import LinearSurface
from assumptio.errors import Refused
from assumptio.estimation.omitted import covariate_groups, like_covariate, strength_of
from assumptio.estimation.regression import Regression
from assumptio.estimation.terms import Equation
from assumptio.inference.design import SamplingDesign
from assumptio.language.claims import Claim
from assumptio.language.relaxations.confounding import PartialR2
from assumptio.problem.problem import NO_DATA, Problem
from assumptio.results.mirrored import mirrored_limits
from assumptio.results.normal import quantile
from assumptio.results.protocols import NO_BENCHMARKS
from assumptio.results.sets import Sets
from assumptio.results.surface import ONLY_POINT, Account, Benchmark, Convention, Surface, lacks
from assumptio_solvers.arrays import Floats
from assumptio_solvers.ratio_tests import CorrelatedRatioTest, RatioTest


class InstrumentSharesSurface(Surface):
    """Two-stage least squares with one instrument, which omitted variables may confound."""

    monotone = monotone_confidence = True

    def __init__(self, problem: Problem) -> None:
        (relaxation,) = problem.relaxed(PartialR2)
        self.ratio = relaxation.outcome_ratio
        of_treatment, of_outcome = relaxation.parameters
        self.parameters = replace(of_treatment, name="r2_instrument"), of_outcome
        self.derivation = derivation = derive(replace(problem, relaxations=()))
        if len(derivation.design.instruments) != 1:
            raise Refused(
                f"PartialR2() doubts one instrument with one coefficient, and this study has "
                f"{len(derivation.design.instruments)}. Name one with estimator=asm.TwoSLS(...), or "
                "use Edge or Correlated."
            )
        if (observed := observe(derivation)) is None:
            raise Refused(NO_DATA)
        check_brought(derivation)
        self.stages = Stages(derivation, observed)
        self.exact = observed.exact
        self.base: LinearSurface = (
            LinearSurface(derivation, observed)
            if self.exact
            else AndersonRubinSurface(derivation, observed, self.stages)
        )
        self.basis = self.base.basis

    def _within(self, strengths: Floats) -> Sets:
        """Return the effects with |G - b pi| <= strength * S(b)."""
        stages = self.stages
        (uu, uv), (_, vv) = stages.moments.matrix[1:, 1:] * stages.precision[0, 0]
        ones = np.ones((len(strengths), 1))
        squares = strengths[:, None, None] ** 2
        slopes = stages.reduced * ones, stages.first * ones
        test = RatioTest(*slopes, squares * uu, squares * uv, squares * vv)
        estimate = self.base.centre()
        return ratio_sets(*np.where(strengths > 0, test.roots(1.0), estimate))

    def sets(self, points: Floats) -> Sets:
        return self._within(strength_of(*points.T))

    def _classical(self, points: Floats, level: float, sides: int) -> list[Sets]:
        """Return the widest set that a regression with the omitted variables could print."""
        spare = self.stages.test_dof - 1
        critical = quantile(level, sides, spare) / np.sqrt(spare)
        instrument = points[:, 0]
        # Explaining more of the outcome also shrinks the error, so the worst share may be less.
        outcome = np.minimum(points[:, 1], instrument / (critical**2 + instrument))
        margin = critical * np.sqrt((1 - outcome) / (1 - instrument)) * points.any(axis=1)
        return [self._within(strength_of(instrument, outcome) + margin)]

    @cached_property
    def _covariance(self) -> Floats:
        return self.stages.correlation_covariance()

    def _robust(self, points: Floats, level: float, sides: int) -> list[Sets]:
        """Return the confidence sets at the two extreme biases."""
        stages = self.stages
        strengths = strength_of(*points.T)
        reduced = np.full(len(points), stages.reduced[0])
        critical = quantile(level, sides, stages.test_dof) ** 2
        tests = (
            CorrelatedRatioTest(reduced, odds, stages.correlation_terms, self._covariance)
            for odds in (strengths, -strengths)
        )
        return [Sets.of(test.accepted(critical)) for test in tests]

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        if sides == 1 and level <= 0.5:
            return mirrored_limits(self, points, level)
        parts = [self.sets(points)]
        if self.exact:
            return parts[0]
        start = self.base.confidence(ONLY_POINT, level, sides).pieces(0)
        parts += (self._robust if self.stages.robust else self._classical)(points, level, sides)
        return Sets.of(
            [*start, *(piece for part in parts for piece in part.pieces(row))]
            for row in range(len(points))
        )

    def diagnostics(self, point: Floats) -> Mapping[str, float]:
        base = self.base
        return base.diagnostics(ONLY_POINT[0]) if isinstance(base, AndersonRubinSurface) else {}

    def account(self, point: Floats) -> Account:
        return Account(
            "sharp",
            "For each effect in the set, one omitted variable within these partial R² makes it the "
            "instrument's estimate; for no other effect does any.",
        )

    def convention(self) -> Convention:
        definition = "the least r2_instrument = r2_outcome that overturns the claim"
        return Convention("Robustness value", dict.fromkeys(self.names, 1.0), definition)

    def _covariances_given(self, covariates: Sequence[str]) -> Floats:
        """Return those of the instrument, the outcome and the treatment."""
        problem = self.derivation.setting.problem
        table = table_of(self.derivation)
        names = [*self.stages.names, problem.outcome, problem.treatment]
        columns = Equation(problem, table, covariates, absorb=True).design
        regression = Regression(columns, SamplingDesign(table.sampling, "HC1"))
        residuals = regression.fit(columns_of(self.derivation, names, table)).residuals
        return (residuals.T * regression.design.sampling.mass) @ residuals

    def _benchmark(self, label: str, short: Floats, long: Floats) -> Benchmark:
        """Measure covariates by what they explain: of the instrument, and at most of Y - bT."""
        instrument = float(np.clip(1 - long[0, 0] / short[0, 0], 0, 1 - 1e-15))
        before, after = (m[1:, 1:] - np.outer(m[0, 1:], m[0, 1:]) / m[0, 0] for m in (short, long))
        # A treatment that the instrument fixes has no residual, and leaves the outcome's alone.
        kept = slice(2 if before[1, 1] > 1e-11 * short[2, 2] else 1)
        left = linalg.eigh(after[kept, kept], before[kept, kept], eigvals_only=True)[0]
        outcome = float(np.clip(1 - left, 0, 1 - 1e-15))

        def at(times: Floats) -> dict[str, Floats]:
            shares = like_covariate(instrument, outcome, self.ratio, times)
            return dict(zip(self.names, shares.values(), strict=True))

        counting = "k times as strong for both the instrument and the outcome"
        if self.ratio != 1:
            counting = f"k times as strong for the instrument and {self.ratio:g}k for the outcome"
        most = (1 - instrument) / instrument if instrument else np.inf
        details = {"covariate_r2_instrument": instrument, "covariate_r2_outcome": outcome}
        return Benchmark(label, at, counting, most, details)

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        problem = self.derivation.setting.problem
        if not isinstance(problem.data, Data):
            lacks(NO_BENCHMARKS)
        table = table_of(self.derivation)
        held = varying(problem, table, self.derivation.design.covariates)
        absorbed = Equation(problem, table, held, absorb=True).absorbed
        long = self._covariances_given(held)
        return [
            self._benchmark(
                label, self._covariances_given([v for v in held if v not in names]), long
            )
            for label, names in covariate_groups(covariates, held, absorbed)
        ]
