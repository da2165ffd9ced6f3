"""Sets moved by a known amount, which depends on parameters of its own.

The amount carries no sampling error. Each end is an increasing function of the same end of the
inner set, so confidence limits move just as estimates do.
"""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.ratio_bounds import RISK_RATIO
from assumptio.results.protocols import (
    Benchmarks,
    ClosedForms,
    Diagnostics,
    DirectTests,
    Headline,
    IntervalMethods,
)
from assumptio.results.sets import Sets
from assumptio.results.surface import ONLY_POINT, Account, Convention, Surface
from assumptio.results.wrapper import Wrapper, once_each
from assumptio_solvers.arrays import Floats

if TYPE_CHECKING:
    from assumptio.results.formula import BoundsFormula, Formula


class Moved(Wrapper):
    """The sets of another surface, moved by further parameters.

    A step after the solver returns a subclass, which defines the four abstract methods.

    Parameters
    ----------
    inner : Surface
        The surface whose sets are moved.
    own : sequence of Parameter
        The parameters that move them.
    order : sequence of str
        The names of all the parameters, in the model's order.

    Examples
    --------
    >>> isinstance(asm.published(2.0).relax(asm.FixedGap(1)).surface, asm.Moved)
    True
    """

    passes = (Diagnostics, Benchmarks)
    #: Whether the two ends move apart, and the more so as the parameters grow.
    widens = False
    #: What is done to the inner set, as a sentence.
    action = ""

    def __init__(self, inner: Surface, own: Sequence[Parameter], order: Sequence[str]) -> None:
        self._inherit(inner)
        self.own = tuple(own)
        by_name = {parameter.name: parameter for parameter in (*inner.parameters, *own)}
        self.parameters = tuple(by_name[name] for name in order)
        self._inner_columns = [order.index(name) for name in inner.names]
        self._own_columns = [order.index(parameter.name) for parameter in own]
        nests = self.widens or all(parameter.kind == "value" for parameter in own)
        lone = not inner.parameters
        self.monotone = nests and (lone or inner.monotone)
        self.monotone_confidence = nests and (lone or inner.monotone_confidence)
        self.reaches_infinity = nests and (lone or inner.reaches_infinity)
        self.slow_confidence = inner.slow_confidence and not lone
        self.slow_sets = inner.slow_sets and not lone

    @abstractmethod
    def amounts(self, values: Floats) -> Floats:
        """Return the amount for each row of own values; NaN makes the set empty."""

    @abstractmethod
    def move(self, ends: Any, amounts: Any, side: int) -> Any:
        """Move lower (``side`` -1) or upper (1) ends."""

    @abstractmethod
    def unmove(self, ends: Any, amounts: Any, side: int) -> Any:
        """Return the inner ends that :meth:`move` takes to these."""

    @abstractmethod
    def move_expression(self, end: Any, side: int) -> Any:
        """Do to a sympy expression what :meth:`move` does to a number."""

    def lift(self, points: Floats) -> Floats:
        return points[..., self._inner_columns]

    def _amounts(self, points: Floats) -> Floats:
        return self.amounts(points[:, self._own_columns])

    def _moved(self, ask: Callable[[Floats], Sets], points: Floats) -> Sets:
        sets = once_each(ask, self.lift(points))
        amounts = self._amounts(points)
        if sets.parts is None:
            return Sets(self.move(sets.lower, amounts, -1), self.move(sets.upper, amounts, 1))
        return Sets.of(
            [(self.move(low, amount, -1), self.move(high, amount, 1)) for low, high in pieces]
            for pieces, amount in zip(sets.parts, amounts, strict=True)
        )

    def sets(self, points: Floats) -> Sets:
        return self._moved(self.inner.sets, points)

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        return self._moved(partial(self.inner.confidence, level=level, sides=sides), points)

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        return self._moved(partial(self.inner.parameter_confidence, level=level), points)

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        tails = np.ones((2, len(points)))
        for row, amount in enumerate(self._amounts(points)):
            for end, side in enumerate((-1, 1) if not np.isnan(amount) else ()):
                there = float(self.unmove(value, amount, side))
                tails[end, row] = self.inner.tails(self.lift(points[[row]]), there)[end][0]
        return tails[0], tails[1]

    def point_p_value(self, points: Floats, value: float) -> Floats | None:
        if self.widens:
            return None
        test = self.inner.part(DirectTests).point_p_value
        p_values = [
            test(self.lift(point[None]), float(self.unmove(value, amount, 1)))
            for point, amount in zip(points, self._amounts(points), strict=True)
        ]
        return None if p_values[0] is None else np.concatenate(p_values)  # type: ignore[arg-type]

    def account(self, point: Floats) -> Account:
        if np.isnan(self._amounts(point[None])[0]):
            return Account("sharp", "The stated bias is not defined at these values.")
        sharpness, reason = super().account(point)
        return Account(sharpness, f"{reason} {self.action}")

    def using(self, method: str) -> Surface:
        twin = copy.copy(self)
        twin.inner = self.inner.part(IntervalMethods).using(method)
        twin.covers = twin.inner.covers
        twin.monotone_confidence &= twin.inner.monotone_confidence or not twin.inner.parameters
        twin.basis = replace(self.basis, estimator=twin.inner.basis.estimator)
        return twin

    def convention(self) -> Convention | None:
        limits = all(p.kind == "limit" and p.unit == RISK_RATIO for p in self.parameters)
        if not limits:
            inner_convention = self.inner.part(Headline).convention()
            return (
                None
                if inner_convention is None
                else inner_convention.among(self.inner.names, self.names)
            )
        definition = (
            f"the least risk ratio that {', '.join(self.names)} must all reach for the biases "
            "together to overturn the claim"
        )
        return Convention("Multi-bias E-value", dict.fromkeys(self.names, 1.0), definition)

    def formula(self) -> Formula | BoundsFormula:
        from assumptio.results.formula import BoundsFormula, Formula

        base = self.inner.part(ClosedForms).formula()
        if isinstance(base, Formula) and not self.widens:
            return base.mapped(partial(self.move_expression, side=1))
        lower, upper = (base, base) if isinstance(base, Formula) else (base.lower, base.upper)
        return BoundsFormula(
            lower.mapped(partial(self.move_expression, side=-1)),
            upper.mapped(partial(self.move_expression, side=1)),
        )

    def ends(self, level: float | None, sides: int) -> tuple[Any, Any] | None:
        if (ends := self._inner_ends(level, sides)) is None:
            return None
        return self.move_expression(ends[0], -1), self.move_expression(ends[1], 1)

    def _inner_ends(self, level: float | None, sides: int) -> tuple[Any, Any] | None:
        inner = self.inner
        if inner.parameters:
            return inner.part(ClosedForms).ends(level, sides)
        from assumptio.language.symbolic import exact

        sets = (
            inner.sets(ONLY_POINT) if level is None else inner.confidence(ONLY_POINT, level, sides)
        )
        if len(sets.pieces(0)) != 1:
            return None
        return exact(sets.lower[0]), exact(sets.upper[0])
