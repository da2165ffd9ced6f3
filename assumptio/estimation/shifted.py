"""A baseline moved by a posited bias."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from assumptio.language.parameters import Parameter
from assumptio.language.symbolic import as_function, exact
from assumptio.results.formula import BoundsFormula, Formula
from assumptio.results.sets import Sets
from assumptio.results.surface import ONLY_POINT, Account, StandardErrors, Surface
from assumptio_solvers.arrays import Floats


class ShiftedSurface(Surface):
    """The sets of ``base``, which has no parameters, minus a known function of the parameters.

    A posited bias carries no sampling error, so confidence sets move with the estimate.
    """

    def __init__(self, base: Surface, bias: sympy.Expr, parameters: tuple[Parameter, ...]) -> None:
        self.base, self.bias, self.parameters = base, bias, parameters
        self.basis = base.basis

    @cached_property
    def _function(self) -> Any:
        return as_function(self.bias, [parameter.symbol for parameter in self.parameters])

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in self.__dict__.items() if key != "_function"}

    def _amounts(self, points: Floats) -> Floats:
        """Return the bias at each point; NaN, an empty set, where it is not a finite number."""
        amounts = np.broadcast_to(self._function(*points.T), len(points)).astype(float)
        return np.where(np.isfinite(amounts), amounts, np.nan)

    def _shift(self, sets: Sets, points: Floats) -> Sets:
        amounts = self._amounts(points)
        if sets.parts is None:
            return Sets(sets.lower - amounts, sets.upper - amounts)
        return Sets.of([(a - amount, b - amount) for a, b in sets.pieces(0)] for amount in amounts)

    def sets(self, points: Floats) -> Sets:
        return self._shift(self.base.sets(ONLY_POINT), points)

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        return self._shift(self.base.confidence(ONLY_POINT, level, sides), points)

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        return self._shift(self.base.parameter_confidence(ONLY_POINT, level), points)

    def standard_errors(self, point: Floats) -> StandardErrors | None:
        # A ratio's errors are those of its logarithm, which a subtraction does not keep.
        return self.base.standard_errors(ONLY_POINT[0]) if self.basis.null != 1 else None

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        shifted = [self.base.tails(ONLY_POINT, value + amount) for amount in self._amounts(points)]
        below, above = np.nan_to_num(np.array(shifted).reshape(-1, 2), nan=1.0).T
        return below, above

    def point_p_value(self, points: Floats, value: float) -> Floats | None:
        found = [
            self.base.point_p_value(ONLY_POINT, value + amount) for amount in self._amounts(points)
        ]
        return None if found[0] is None else np.concatenate(found)  # type: ignore[arg-type]

    def diagnostics(self, point: Floats) -> Mapping[str, float]:
        return self.base.diagnostics(ONLY_POINT[0])

    def account(self, point: Floats) -> Account:
        if np.isnan(self._amounts(point[None])[0]):
            return Account("sharp", "The bias is not a finite number at these values.")
        sharpness, reason = self.base.account(ONLY_POINT[0])
        return Account(
            sharpness, f"The posited bias is subtracted from the baseline. There: {reason}"
        )

    def formula(self) -> Formula | BoundsFormula:
        base = self.base.formula()
        if isinstance(base, Formula):
            return replace(base, expr=base.expr - self.bias)
        return BoundsFormula(
            *(replace(e, expr=e.expr - self.bias) for e in (base.lower, base.upper))
        )

    def ends(self, level: float | None, sides: int) -> tuple[Any, Any] | None:
        sets = (
            self.base.sets(ONLY_POINT)
            if level is None
            else self.base.confidence(ONLY_POINT, level, sides)
        )
        if len(sets.pieces(0)) != 1:
            return None
        lower, upper = sets.pieces(0)[0]
        return exact(lower) - self.bias, exact(upper) - self.bias
