"""Formulas in the observed distribution: sums, products and quotients of conditional probabilities.

Each is a frozen tree. ``free`` holds the variables on which it depends. A sum binds its variables, so
inside it they hide any of the same name outside; the text marks such a copy with a prime.

Build trees with :func:`product`, :func:`quotient` and :func:`summed`, which simplify as they go. They
use only that a conditional distribution adds up to 1, so no simplification needs the graph.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from assumptio.graph.separation import NONE, Nodes


@dataclass(frozen=True)
class ConditionalProbability:
    """P(``name`` | ``given``), in the observed distribution."""

    name: str
    given: tuple[str, ...] = ()

    @cached_property
    def free(self) -> Nodes:
        return frozenset((self.name, *self.given))


@dataclass(frozen=True)
class ProductOf:
    """The product of the ``factors``; 1 if there are none."""

    factors: tuple[Expression, ...] = ()

    @cached_property
    def free(self) -> Nodes:
        return NONE.union(*(factor.free for factor in self.factors))


@dataclass(frozen=True)
class SumOver:
    """The sum of ``body`` over every level of the variables in ``names``."""

    names: tuple[str, ...]
    body: Expression

    @cached_property
    def free(self) -> Nodes:
        return self.body.free.difference(self.names)


@dataclass(frozen=True)
class QuotientOf:
    """One expression over another. It is always a conditional probability, so at most 1."""

    numerator: Expression
    denominator: Expression

    @cached_property
    def free(self) -> Nodes:
        return self.numerator.free | self.denominator.free


Expression = ConditionalProbability | ProductOf | SumOver | QuotientOf
ONE = ProductOf()


def factors_of(expression: Expression) -> tuple[Expression, ...]:
    """Return the factors of a product, or else the expression alone."""
    return expression.factors if isinstance(expression, ProductOf) else (expression,)


def parts_of(expression: Expression) -> Iterator[Expression]:
    """Yield the expression and all below it, parents first."""
    yield expression
    if isinstance(expression, SumOver):
        yield from parts_of(expression.body)
    elif isinstance(expression, QuotientOf):
        yield from parts_of(expression.numerator)
        yield from parts_of(expression.denominator)
    elif isinstance(expression, ProductOf):
        for factor in expression.factors:
            yield from parts_of(factor)


def product(expressions: Iterable[Expression]) -> Expression:
    """Return the product, with no product nested in it."""
    factors = tuple(factor for each in expressions for factor in factors_of(each))
    return factors[0] if len(factors) == 1 else ProductOf(factors)


def quotient(numerator: Expression, denominator: Expression) -> Expression:
    """Return the quotient, less the factors that its two sides share."""
    above = list(factors_of(numerator))
    below = []
    for factor in factors_of(denominator):
        if factor in above:
            above.remove(factor)
        else:
            below.append(factor)
    return QuotientOf(product(above), product(below)) if below else product(above)


def _summed_within(name: str, factor: Expression) -> Expression | None:
    """Return one factor summed over a variable, if the sum can be taken inside it."""
    if isinstance(factor, ConditionalProbability):
        return ONE if factor.name == name else None
    if isinstance(factor, SumOver):
        return summed((*factor.names, name), factor.body)
    if isinstance(factor, QuotientOf) and name not in factor.denominator.free:
        return quotient(summed((name,), factor.numerator), factor.denominator)
    return None


def summed(names: Iterable[str], body: Expression) -> Expression:
    """Return the sum over some variables, with all that does not depend on them outside it."""
    left = list(names)
    factors = factors_of(body)
    count = len(left) + 1
    while len(left) < count:  # summing out one variable may free another
        count = len(left)
        for name in left[::-1]:
            holding = [factor for factor in factors if name in factor.free]
            if len(holding) == 1 and (inner := _summed_within(name, holding[0])) is not None:
                factors = factors_of(product(inner if f is holding[0] else f for f in factors))
                left.remove(name)
    if not left:
        return product(factors)
    outside = [factor for factor in factors if factor.free.isdisjoint(left)]
    inside = [factor for factor in factors if not factor.free.isdisjoint(left)]
    return product([*outside, SumOver(tuple(left), product(inside))])


def as_text(expression: Expression, in_use: Iterable[str] = ()) -> str:
    """Write an expression. A summed copy of a free variable, or of one ``in_use``, gets a prime."""
    return _written(expression, {name: name for name in (*expression.free, *in_use)})


def _written(expression: Expression, shown: Mapping[str, str]) -> str:
    if isinstance(expression, ConditionalProbability):
        given = ", ".join(shown[name] for name in expression.given)
        return f"P({shown[expression.name]}{' | ' if given else ''}{given})"
    if isinstance(expression, ProductOf):
        return " ".join(_written(factor, shown) for factor in expression.factors) or "1"
    if isinstance(expression, QuotientOf):
        sides = (_written(side, shown) for side in (expression.numerator, expression.denominator))
        return "({} / {})".format(*sides)
    copies = {name: f"{shown[name]}'" if name in shown else name for name in expression.names}
    return (
        f"sum over {', '.join(copies.values())} [{_written(expression.body, {**shown, **copies})}]"
    )
