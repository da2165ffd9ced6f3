"""One estimate, divided and multiplied by the bias factor. Sets stay on the estimate's scale."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from assumptio.data.summaries import Published
from assumptio.engines.ratio.benchmarked import RiskRatioSurface
from assumptio.engines.ratio.scales import (
    PER_DEVIATION,
    Scale,
    bias_factor,
    steps_to_factor,
)
from assumptio.engines.ratio.strata import ONE_RATIO
from assumptio.errors import InputError, Refused
from assumptio.estimation.default import fit_estimator
from assumptio.estimation.omitted import facing, unused_identification
from assumptio.estimation.published import PublishedSurface
from assumptio.estimation.risks import RatioSurface
from assumptio.estimation.terms import adjusting
from assumptio.language.claims import Claim
from assumptio.problem.problem import NO_DATA, Problem
from assumptio.results.normal import distribution, quantile
from assumptio.results.sets import Sets
from assumptio.results.surface import ONLY_POINT, Basis, StandardErrors, lacks
from assumptio_solvers.arrays import Floats

if TYPE_CHECKING:
    from assumptio.results.formula import BoundsFormula

_CUSTOMARY_LIMITS = "Its 95% interval is the customary exp(0.91 d ± 1.78 se)."


def _as_converted(result: Published) -> tuple[Published, tuple[str, ...]]:
    """Give a difference the error that the customary rounding of 0.91 * 1.96 to 1.78 implies."""
    typed = result.ci is not None or result.dof is not None
    if result.scale not in ("SMD", "difference") or typed or result.se is None:
        return result, ()
    rounding = 1.78 / (PER_DEVIATION * quantile(0.95, 2))
    return replace(result, se=result.se * rounding), (_CUSTOMARY_LIMITS,)


class FactorSurface(RiskRatioSurface):
    """The true risk ratio is within the bias factor of the observed (Ding and VanderWeele 2016)."""

    monotone_confidence = True

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.parameters = problem.parameters
        self.scale = Scale()
        self._base: PublishedSurface | None = None
        basis = Basis(f"the risk ratio {adjusting(problem.covariates)}")
        if isinstance(problem.data, Published):
            result, notes = _as_converted(problem.data)
            self._base = PublishedSurface(result)
            self.scale = Scale.of(result)
            notes = (*self._base.basis.notes, *filter(None, [self.scale.note]), *notes)
            basis = replace(self._base.basis, notes=notes)
        elif problem.data is not None:
            self._base = fitted = RatioSurface(problem, fit_estimator(problem))
            basis = fitted.basis
            self.needs = fitted.needs
        self.basis = replace(
            basis,
            brings=basis.brings + (ONE_RATIO,) * bool(problem.covariates),
            unused=unused_identification(problem),
        )
        if problem.covariates and not isinstance(problem.data, Published):
            self.needs += (
                f" The factor is applied as if {ONE_RATIO.words}; by_stratum=True does without."
            )

    @property
    def base(self) -> PublishedSurface:
        if self._base is None:
            raise Refused(NO_DATA)
        return self._base

    def _widen(self, sets: Sets, points: Floats) -> Sets:
        factor = bias_factor(*points.T)
        return Sets(
            self.scale.times(sets.lower, factor, -1), self.scale.times(sets.upper, factor, 1)
        )

    def sets(self, points: Floats) -> Sets:
        return self._widen(self.base.sets(ONLY_POINT), points)

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        return self._widen(self.base.confidence(ONLY_POINT, level, sides), points)

    def standard_errors(self, point: Floats) -> StandardErrors | None:
        return None if self.scale.kind == "hazard" else self.base.standard_errors(ONLY_POINT[0])

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        base = self.base
        factor = bias_factor(*points.T)

        def tail(power: int) -> Floats:
            # An end is beyond the value when the baseline is beyond the value moved the other way.
            moved = self.scale.times(value, factor, power)
            estimate = base.result.estimate
            with np.errstate(all="ignore"):
                gap = np.log(np.maximum(moved, 0) / estimate) if base.ratio else moved - estimate
                deviate = power * gap / np.where(gap > 0, *base.errors()[::-1])
            return np.where(np.isnan(deviate), 1.0, distribution(deviate, base.dof))

        return tail(1), tail(-1)

    def exact_tipping(
        self, origin: Floats, direction: Floats, claim: Claim, level: float | None, sides: int
    ) -> float | None:
        start = (
            self.base.sets(ONLY_POINT)
            if level is None
            else self.base.confidence(ONLY_POINT, level, sides)
        )
        side, threshold = facing(claim, self.centre())
        end = start.lower[0] if side > 0 else start.upper[0]
        gap = side * float(self.scale.log_risk(end) - self.scale.log_risk(threshold))
        return steps_to_factor(origin, direction, np.exp(gap)) if 0 < gap < 200 else None

    def observed_factor(self, lower: float, upper: float) -> float:
        if self.base.ratio and lower <= 0:
            raise InputError(f"The confidence limits of a ratio must be above 0; got {lower:g}.")
        full_limits = self.base.confidence(ONLY_POINT, self.base.result.level, 2)
        harmful = self.scale.log_risk(self.centre()) >= 0
        ours, theirs = self.scale.log_risk(
            [full_limits.lower[0], lower] if harmful else [full_limits.upper[0], upper]
        )
        return float(np.exp(abs(ours - theirs)))

    def formula(self) -> BoundsFormula:
        import sympy

        from assumptio.derivations.symbols import bias_factor_step, estimate_formula
        from assumptio.results.formula import BoundsFormula

        if self.scale.kind == "hazard":
            lacks("closed form, since a common outcome's hazard ratio is converted back by search")
        value = None if self._base is None else self.centre()
        point = estimate_formula(value, self.basis.estimator)
        factor, definition, notation = bias_factor_step()
        point = replace(
            point, steps=((factor, definition),), notation={**point.notation, factor: notation}
        )
        if self.scale.kind == "ratio":
            ends = [point.expr * factor ** (sign * round(1 / self.scale.slope)) for sign in (-1, 1)]
        else:
            ends = [point.expr + sign * sympy.log(factor) / self.scale.slope for sign in (-1, 1)]
        return BoundsFormula(*(replace(point, expr=end) for end in ends))
