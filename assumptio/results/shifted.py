"""Sets less a stated bias, or divided by a stated factor."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from assumptio.language.parameters import Parameter
from assumptio.language.symbolic import as_function, exact
from assumptio.results.moved import Moved
from assumptio.results.surface import Surface
from assumptio_solvers.arrays import Floats


class _ByExpression(Moved):
    def __init__(
        self, inner: Surface, bias: sympy.Expr, own: Sequence[Parameter], order: Sequence[str]
    ) -> None:
        super().__init__(inner, own, order)
        self.bias = bias

    @cached_property
    def _function(self) -> Any:
        return as_function(self.bias, [parameter.symbol for parameter in self.own])

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in self.__dict__.items() if key != "_function"}

    def amounts(self, values: Floats) -> Floats:
        amounts = np.broadcast_to(self._function(*values.T), len(values)).astype(float)
        return np.where(np.isfinite(amounts), amounts, np.nan)


class Shifted(_ByExpression):
    """A difference, less ``bias``."""

    action = "The stated bias is subtracted."

    def move(self, ends: Any, amounts: Any, side: int) -> Any:
        return ends - amounts

    def unmove(self, ends: Any, amounts: Any, side: int) -> Any:
        return ends + amounts

    def move_expression(self, end: Any, side: int) -> Any:
        return end - self.bias


class Divided(_ByExpression):
    """A ratio, divided by ``bias``, which must be above 0."""

    action = "The ratio is divided by the stated factor."

    def amounts(self, values: Floats) -> Floats:
        amounts = super().amounts(values)
        return np.where(amounts > 0, amounts, np.nan)

    def move(self, ends: Any, amounts: Any, side: int) -> Any:
        return ends / amounts

    def unmove(self, ends: Any, amounts: Any, side: int) -> Any:
        return ends * amounts

    def move_expression(self, end: Any, side: int) -> Any:
        return end / self.bias

    def ends(self, level: float | None, sides: int) -> tuple[Any, Any] | None:
        """Give them only where the factor is sure to stay above 0."""
        above_least = {
            p.symbol: exact(p.lower) + sympy.Dummy(positive=True)
            for p in self.own
            if np.isfinite(p.lower)
        }
        positive = self.bias.xreplace(above_least).is_positive
        return super().ends(level, sides) if positive else None
