"""A baseline widened by a stated gap."""

from dataclasses import replace
from typing import Any

from assumptio.language.relaxations.bias import FixedGap
from assumptio.language.symbolic import exact
from assumptio.results.formula import BoundsFormula, Formula
from assumptio.results.sets import Sets
from assumptio.results.surface import ONLY_POINT, Account, StandardErrors, Surface
from assumptio_solvers.arrays import Floats


class GapSurface(Surface):
    """The sets of ``base``, and its confidence sets, widened by gap (odds - 1) / (odds + 1)."""

    monotone = monotone_confidence = reaches_infinity = True

    def __init__(self, base: Surface, relaxation: FixedGap) -> None:
        self.base, self.gap, self.parameters = base, relaxation.gap, relaxation.parameters
        self.basis = base.basis

    def _widen(self, sets: Sets, points: Floats) -> Sets:
        radius = self.gap * (1 - 2 / (points[:, 0] + 1))
        if sets.parts is None:
            return Sets(sets.lower - radius, sets.upper + radius)
        return Sets.of([(a - r, b + r) for a, b in sets.pieces(0)] for r in radius)

    def _radius(self) -> Any:
        odds = self.parameters[0].symbol
        return exact(self.gap) * ((odds - 1) / (odds + 1))

    def sets(self, points: Floats) -> Sets:
        return self._widen(self.base.sets(ONLY_POINT), points)

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        return self._widen(self.base.confidence(ONLY_POINT, level, sides), points)

    def standard_errors(self, point: Floats) -> StandardErrors | None:
        return self.base.standard_errors(ONLY_POINT[0]) if self.basis.null != 1 else None

    def account(self, point: Floats) -> Account:
        sharpness, reason = self.base.account(ONLY_POINT[0])
        stated = "The model allows every bias up to the stated radius; it is not the MSM."
        return Account(sharpness, f"{stated} At the baseline: {reason}")

    def formula(self) -> BoundsFormula:
        base = self.base.formula()
        lower, upper = (base, base) if isinstance(base, Formula) else (base.lower, base.upper)
        return BoundsFormula(
            replace(lower, expr=lower.expr - self._radius()),
            replace(upper, expr=upper.expr + self._radius()),
        )

    def ends(self, level: float | None, sides: int) -> tuple[Any, Any] | None:
        sets = (
            self.base.sets(ONLY_POINT)
            if level is None
            else self.base.confidence(ONLY_POINT, level, sides)
        )
        if len(sets.pieces(0)) != 1:
            return None
        return exact(sets.lower[0]) - self._radius(), exact(sets.upper[0]) + self._radius()
