"""Sensitivity parameters."""

import math
import operator
from collections.abc import Callable
from dataclasses import KW_ONLY, asdict
from typing import Any, Literal

from assumptio.errors import InputError
from assumptio.language.declaration import (
    Declaration,
    check_choice,
    check_name,
    check_number,
    declaration,
)


def _operator(function: Callable[[Any, Any], Any], *, reflected: bool = False) -> Any:
    def apply(self: "Parameter", other: Any) -> Any:
        return function(other, self._sympy_()) if reflected else function(self._sympy_(), other)

    return apply


@declaration
class Parameter(Declaration):
    """One coordinate of a sensitivity space.

    Arithmetic on parameters, and sympy's functions of them, build the expression that :class:`Bias`
    takes.

    Parameters
    ----------
    name : str
        The keyword by which a model's methods take it.
    neutral : float or None
        The value at which the baseline assumption holds. None means that there is no such value.
    lower, upper : float
        Its range.
    kind : {"value", "limit"}
        A value is stated exactly, and a limit says "at most this much".
    open : bool
        Whether the ends of the range are left out, unless one is neutral.
    unit : str, optional
        Parameters that differ in unit cannot share a norm until each has a scale.

    Examples
    --------
    >>> strength = asm.Parameter("strength", lower=0)
    >>> asm.published(1.8).relax(asm.Bias(2 * strength)).tipping_point().at
    {'strength': 0.9}
    """

    name: str
    neutral: float | None = 0.0
    lower: float = -math.inf
    upper: float = math.inf
    _: KW_ONLY
    kind: Literal["value", "limit"] = "value"
    open: bool = False
    unit: str | None = None

    def __post_init__(self) -> None:
        name = check_name("A parameter's name", self.name)
        check_choice("kind", self.kind, ("value", "limit"))
        ends = [
            default if end is None else check_number(f"An end of {name}", end, finite=False)
            for end, default in ((self.lower, -math.inf), (self.upper, math.inf))
        ]
        if ends[0] >= ends[1]:
            raise InputError(f"The lower end of {name} must be below its upper end; got {ends}")
        self._store(lower=ends[0], upper=ends[1])
        if self.neutral is not None:
            self._store(neutral=check_number(f"The neutral value of {name}", self.neutral, *ends))

    @property
    def symbol(self) -> Any:
        """The plain sympy symbol that stands for this parameter in formulas."""
        from sympy import Symbol

        return Symbol(self.name)

    @property
    def start(self) -> float:
        """The neutral value or, if there is none, some allowed value to hold at the baseline."""
        if self.neutral is not None:
            return self.neutral
        return min(max(0.0, self.reach[0]), self.reach[1])

    @property
    def reach(self) -> tuple[float, float]:
        """The least and greatest values that a search may try."""

        def inside(end: float, toward: float) -> float:
            excluded = self.open and end != self.neutral and math.isfinite(end)
            return end + toward * 1e-12 * max(1.0, abs(end)) if excluded else end

        return inside(self.lower, 1), inside(self.upper, -1)

    def check(self, value: object) -> float:
        """Return ``value`` as a float if it is allowed. Only a limit may be infinite."""
        strict = self.open and value != self.neutral
        finite = self.kind == "value"
        return check_number(self.name, value, self.lower, self.upper, strict=strict, finite=finite)

    def _sympy_(self) -> Any:
        from assumptio.language.embedded import embed

        return embed(self.symbol, asdict(self))

    __add__ = _operator(operator.add)
    __radd__ = _operator(operator.add, reflected=True)
    __sub__ = _operator(operator.sub)
    __rsub__ = _operator(operator.sub, reflected=True)
    __mul__ = _operator(operator.mul)
    __rmul__ = _operator(operator.mul, reflected=True)
    __pow__ = _operator(operator.pow)
    __rpow__ = _operator(operator.pow, reflected=True)
    __truediv__ = _operator(operator.truediv)
    __rtruediv__ = _operator(operator.truediv, reflected=True)
    __lt__ = _operator(operator.lt)
    __le__ = _operator(operator.le)
    __gt__ = _operator(operator.gt)
    __ge__ = _operator(operator.ge)

    def __neg__(self) -> Any:
        return -self._sympy_()

    def __abs__(self) -> Any:
        return abs(self._sympy_())
