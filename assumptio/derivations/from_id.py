"""The ID algorithm's expression for a distribution, as the formula for one of its means."""

from collections.abc import Callable, Mapping, Sequence

import sympy

from assumptio.graph.expressions import (
    ConditionalProbability,
    Expression,
    ProductOf,
    QuotientOf,
    SumOver,
    factors_of,
)
from assumptio.language.sums import Conditional, Described, Index, Summed
from assumptio.language.terms import Node

#: What each free variable is held at: an event, or the index of a sum further out.
_Held = Mapping[str, Node | Index]
#: The symbol of the outcome's mean, given some events and indices.
_Mean = Callable[[Sequence[Node | Index]], sympy.Expr]


def is_linear_in(expression: Expression, outcome: str) -> bool:
    """Whether the outcome is only in its own probability, so that its mean can stand there."""
    if isinstance(expression, ConditionalProbability):
        return expression.name == outcome
    if isinstance(expression, QuotientOf):
        below = outcome in expression.denominator.free
        return not below and is_linear_in(expression.numerator, outcome)
    if isinstance(expression, SumOver):
        return outcome not in expression.names and is_linear_in(expression.body, outcome)
    holding = [factor for factor in factors_of(expression) if outcome in factor.free]
    return len(holding) == 1 and is_linear_in(holding[0], outcome)


def mean_from(expression: Expression, held: _Held, outcome: str, mean: _Mean) -> sympy.Expr:
    """Return an expression in sympy, with the ``mean`` in place of the free outcome's probability."""
    if isinstance(expression, ConditionalProbability):
        given = [held[name] for name in expression.given]
        given.sort(key=lambda part: isinstance(part, Index))
        if expression.name not in held:
            return mean(given)
        return Described(Conditional("P", (held[expression.name],), tuple(given)))
    if isinstance(expression, ProductOf):
        return sympy.Mul(*(mean_from(each, held, outcome, mean) for each in expression.factors))
    if isinstance(expression, QuotientOf):
        over = mean_from(expression.numerator, held, outcome, mean)
        return over / mean_from(expression.denominator, held, outcome, mean)
    indices = {
        name: Index(
            (name,), getattr(held.get(name), "primes", 0) + (name in held or name == outcome)
        )
        for name in expression.names
    }
    body = mean_from(expression.body, {**held, **indices}, outcome, mean)
    return Summed(body, *map(Described, indices.values()))
