"""Evaluate an identification formula on tables of conditional probabilities, with its derivatives.

Every array has one axis for each variable, of length 1 where it does not depend on that variable.

A probability given an event that never occurs is undefined, and so is 0 / 0. Either still lies between
0 and 1, so zero times it is zero. Whatever stays undefined after that is a failure of positivity.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from assumptio.graph.expressions import (
    ConditionalProbability,
    Expression,
    ProductOf,
    QuotientOf,
    SumOver,
)
from assumptio_solvers.arrays import Floats, Mask


class PartlyDefined(NamedTuple):
    """An array of ``values``, which are 0 wherever they are not ``defined``."""

    values: Floats
    defined: Mask


class FormulaCells:
    """The value of every part of a formula, given the ``tables`` of its conditional probabilities."""

    def __init__(
        self, names: Sequence[str], tables: Mapping[ConditionalProbability, PartlyDefined]
    ) -> None:
        self.names = tuple(names)
        self._known: dict[Expression, PartlyDefined] = {**tables}  # type: ignore[dict-item]

    def axes(self, names: Sequence[str]) -> tuple[int, ...]:
        return tuple(self.names.index(name) for name in names)

    def of(self, expression: Expression) -> PartlyDefined:
        """Return an expression's values."""
        if expression not in self._known:
            values, defined = self._computed(expression)
            self._known[expression] = PartlyDefined(values * defined, defined)
        return self._known[expression]

    def _computed(self, expression: Expression) -> tuple[Floats, Mask]:
        if isinstance(expression, SumOver):
            body = self.of(expression.body)
            axes = self.axes(expression.names)
            return body.values.sum(axes, keepdims=True), np.asarray(
                body.defined.all(axes, keepdims=True)
            )
        if isinstance(expression, QuotientOf):
            above = self.of(expression.numerator)
            below = self.of(expression.denominator)
            divides = below.values != 0
            return above.values / np.where(divides, below.values, 1), above.defined & divides
        assert isinstance(expression, ProductOf)
        values = np.ones((1,) * len(self.names))
        all_defined = values > 0
        any_zero = ~all_defined
        for factor in map(self.of, expression.factors):
            values = values * factor.values
            all_defined = all_defined & factor.defined
            any_zero = any_zero | (factor.defined & (factor.values == 0))
        return values, all_defined | any_zero

    def gradient(
        self, expression: Expression, weights: Floats
    ) -> dict[ConditionalProbability, Floats]:
        """Return the derivatives of ``sum(weights * expression)``, by reverse accumulation."""
        slopes: dict[ConditionalProbability, Floats] = {}
        waiting = [(expression, weights)]
        while waiting:
            part, weight = waiting.pop()
            values, defined = self.of(part)
            weight = weight * defined
            absent = tuple(axis for axis, size in enumerate(values.shape) if size == 1)
            weight = weight.sum(absent, keepdims=True)
            if isinstance(part, ConditionalProbability):
                slopes[part] = slopes.get(part, 0) + weight
            elif isinstance(part, SumOver):
                waiting.append((part.body, weight))
            elif isinstance(part, QuotientOf):
                below = self.of(part.denominator).values
                weight = weight / np.where(below != 0, below, 1)
                waiting += [(part.numerator, weight), (part.denominator, -weight * values)]
            else:
                factors = [self.of(factor).values for factor in part.factors]
                for place, factor in enumerate(part.factors):
                    others = factors[:place] + factors[place + 1 :]
                    waiting.append((factor, reduce(mul, others, weight)))
        return slopes

    def in_symbols(
        self, expression: Expression, symbols: Mapping[ConditionalProbability, Any]
    ) -> Any:
        """Return an array of sympy expressions, with 0 wherever the numbers are undefined."""
        defined = self.of(expression).defined
        if isinstance(expression, ConditionalProbability):
            terms = symbols[expression]
        elif isinstance(expression, SumOver):
            body = self.in_symbols(expression.body, symbols)
            terms = body.sum(self.axes(expression.names), keepdims=True)
        elif isinstance(expression, QuotientOf):
            below = np.where(defined, self.in_symbols(expression.denominator, symbols), 1)
            terms = self.in_symbols(expression.numerator, symbols) / below
        else:
            terms = reduce(mul, (self.in_symbols(each, symbols) for each in expression.factors), 1)
        return np.where(defined, np.asarray(terms, dtype=object), 0)
