"""The bias factor applied within each stratum, which bounds a difference or a ratio of risks.

Those who did not take a level would have had between 1/B and B times the risk of those who did
(Ding and VanderWeele 2016). Summing over strata needs only the four means.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from assumptio.engines.ratio.benchmarked import RiskRatioSurface
from assumptio.engines.ratio.scales import bias_factor, steps_to_factor
from assumptio.estimation.arms import ArmContrast
from assumptio.estimation.default import fit_estimator
from assumptio.estimation.omitted import facing, first_root, unused_identification
from assumptio.estimation.ratios import contrast_of, require_events
from assumptio.estimation.risks import observed_risks
from assumptio.inference.estimate import Estimate
from assumptio.inference.intervals import Uncertainty
from assumptio.inference.surface import NestedNormalSurface
from assumptio.language.assumptions.base import Working
from assumptio.language.claims import Claim
from assumptio.language.estimands import OddsRatio, RiskRatio
from assumptio.language.estimators.adjustment import Standardized
from assumptio.problem.problem import Problem
from assumptio.results.sets import Sets
from assumptio.results.surface import lacks
from assumptio_solvers.arrays import Floats

if TYPE_CHECKING:
    from assumptio.results.formula import BoundsFormula, Formula

ONE_RATIO = Working("the observed risk ratio is the same in every stratum of the covariates")
_GREATEST = 1e100  # stands for an infinite factor, whose product with a zero risk must be zero
_CLEAR = 4.0  # standard errors from zero


def _seen_and_unseen(fitted: ArmContrast) -> Estimate:
    """Return, for the control level and then the treated, two parts that add up to its risk.

    They are E[Y; T = level], which is seen, and E[risk(level, X); T != level], which confounding
    can move.
    """
    parts = []
    for arm, risk in zip(fitted.design.arms, fitted.skewed_means([1.0, 1.0]), strict=True):
        seen = Estimate.mean(fitted.design, fitted.nuisances.outcome * arm.rows, fitted.population)
        parts += [seen, risk - seen]
    return Estimate.stack(parts).with_dof(fitted.representer)


class ArmRisks:
    """The four means, from which follows the effect under any factors on the two unseen risks."""

    def __init__(self, problem: Problem) -> None:
        self.estimand = problem.estimand
        self.logarithmic = isinstance(problem.estimand, RiskRatio | OddsRatio)
        fitted = fit_estimator(problem, None if problem.covariates else Standardized())
        assert isinstance(fitted, ArmContrast)
        self.fitted = fitted
        parts = _seen_and_unseen(fitted)
        self.moments = (parts.without_skew() if self.logarithmic else parts).moments
        self.means = np.where(
            np.abs(parts.value) < 1e-14 * np.abs(parts.value).max(), 0, parts.value
        )
        if self.logarithmic:
            risks = self.means.reshape(2, 2).sum(axis=1)
            require_events(problem.estimand, observed_risks(fitted), risks)
        # Noise can put an estimated risk a little under 0, where the factor has nothing to move.
        self.movable = np.maximum(self.means, 0) * [0, 1, 0, 1]

    def effect(self, control: Floats, treated: Floats) -> tuple[Floats, Floats]:
        """Return the effect, or a ratio's logarithm, with its gradients in the four means."""
        one = np.ones(len(control))
        weights = np.column_stack([one, control, one, treated])
        risks = (self.means + (weights - 1) * self.movable).reshape(-1, 2, 2).sum(axis=2)
        values, slopes = contrast_of(self.estimand, risks)
        return values, weights * np.repeat(slopes, 2, axis=1)

    def formula(self, control: Any, treated: Any) -> Formula:
        """Return :meth:`effect`, on the effect's own scale, for factors that are sympy expressions."""
        import sympy

        from assumptio.algebra.domain import POSITIVE, SymbolDomain
        from assumptio.display.notation import Notation
        from assumptio.results.formula import Formula

        if (self.means < 0).any():
            lacks("closed form, since part of an estimated risk is below 0")
        symbols = [sympy.Symbol(name) for name in ("seen_0", "unseen_0", "seen_1", "unseen_1")]
        notation = {}
        for t, (seen, unseen) in enumerate((symbols[:2], symbols[2:])):
            notation[seen] = Notation(f"a_{t}", f"E[Y; T = {t}], the part of the risk that is seen")
            notation[unseen] = Notation(f"b_{t}", f"E[E(Y | T = {t}, X); T ≠ {t}], the rest of it")
        low = symbols[0] + symbols[1] * control
        high = symbols[2] + symbols[3] * treated
        if isinstance(self.estimand, OddsRatio):
            low, high = (risk / sympy.Max(1 - risk, 0) for risk in (low, high))
        values = dict(zip(symbols, self.means.tolist(), strict=True))
        return Formula(
            high / low if self.logarithmic else high - low,
            values=values,
            notes=(f"They are estimated thus: {self.fitted.name}.",),
            notation=notation,
            domain=SymbolDomain(dict.fromkeys(symbols, POSITIVE)),
        )


def extreme_factors(rr_tu: Any, rr_uy: Any, side: int) -> tuple[Floats, Floats]:
    """Return what multiplies the two unseen risks at the lower end (-1) or the upper (1)."""
    factor = np.minimum(bias_factor(rr_tu, rr_uy), _GREATEST) ** side
    return 1 / factor, factor


class StratumSurface(RiskRatioSurface, NestedNormalSurface):
    """Its ends are normal: a difference as it stands, and a ratio by its logarithm."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.parameters = problem.parameters
        self.risks = ArmRisks(problem)
        self.logarithmic = self.risks.logarithmic
        self.moments = self.risks.moments
        self.means = self.risks.means
        self.dof = self.moments.dof
        self.needs = self.risks.fitted.needs
        self.basis = replace(self.risks.fitted.basis, unused=unused_identification(problem))
        # A limit can only turn back if a risk that the factor moves is itself within noise of zero.
        known = self.moments.obstacle is None
        self.monotone_confidence = known and bool(
            (self.means >= _CLEAR * self.moments.each.se).all()
        )

    def _end(self, points: Floats, side: int) -> tuple[Floats, Floats]:
        """Return the lower end (-1) or the upper (1), with its gradients in the four means."""
        return self.risks.effect(*extreme_factors(points[:, 0], points[:, 1], side))

    def shown(self, sets: Sets) -> Sets:
        ends = np.array([sets.lower, sets.upper])
        if not self.logarithmic:
            reach = max(1.0, abs(float(self.means @ np.array([-1, -1, 1, 1]))))
            return Sets(*np.clip(ends, -reach, reach))
        return super().shown(Sets(*np.where(np.abs(ends) < 200, ends, np.copysign(np.inf, ends))))

    def sets(self, points: Floats) -> Sets:
        return self.shown(Sets(self._end(points, -1)[0], self._end(points, 1)[0]))

    def estimates(self, points: Floats) -> tuple[Sets, Uncertainty, Uncertainty]:
        (lower, falling), (upper, rising) = (self._end(points, side) for side in (-1, 1))
        return (
            Sets(lower, upper),
            self.moments.uncertainty(falling),
            self.moments.uncertainty(rising),
        )

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        return self.confidence(points, level, 2)

    def exact_tipping(
        self, origin: Floats, direction: Floats, claim: Claim, level: float | None, sides: int
    ) -> float | None:
        side, threshold = facing(claim, self.centre())
        inside = threshold > 0 if self.logarithmic else abs(threshold) < 1
        if isinstance(self.problem.estimand, OddsRatio) or (self.means < 0).any():
            return None
        if level is not None or not inside or side * (self.centre() - threshold) <= 0:
            return None
        # The end meets the threshold where falling / B + steady = rising * B.
        (seen_0, unseen_0, seen_1, unseen_1) = self.means
        times, less = (threshold, 0.0) if self.logarithmic else (1.0, threshold)
        steady = side * (seen_1 - times * seen_0 - less)
        falling, rising = (unseen_1, times * unseen_0)[::side]
        if not falling:
            return steps_to_factor(origin, direction, steady / rising) if rising else np.inf
        factor = first_root(rising, -steady, falling)
        return steps_to_factor(origin, direction, factor)

    def formula(self) -> BoundsFormula:
        import sympy

        from assumptio.derivations.symbols import bias_factor_step
        from assumptio.results.formula import BoundsFormula

        factor, definition, notation = bias_factor_step()

        def end(side: int) -> Formula:
            plain = self.risks.formula(factor**-side, factor**side)
            cap = sympy.Min if side > 0 else sympy.Max
            expr = plain.expr if self.logarithmic else cap(plain.expr, side)
            notations = {**plain.notation, factor: notation}
            return replace(plain, expr=expr, steps=((factor, definition),), notation=notations)

        return BoundsFormula(end(-1), end(1))
