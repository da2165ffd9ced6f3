"""Search for the way of writing a rational function that takes the fewest operations.

Each polynomial is factored. A factor that does not split is then cut in two at one of its variables,

    f = x A + B,    or for a probability    f = (1 - x) A + C,    f = x C + (1 - x) B,

or into a multiple of one of A's factors and the remainder. The parts are treated likewise (a Horner
scheme; Ceberio and Kreinovich 2004). The search counts its work, and once that is spent tries only the
first cut. Once it is spent twice over, it cuts no more.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import sympy

from assumptio.algebra.domain import SymbolDomain
from assumptio.algebra.rational import (
    OverBudget,
    PolynomialRatio,
    RationalField,
    rebuilt,
    variables_of,
)

_MOST_WORK = 1_200  # terms, over all the polynomials that are cut
_MOST_TERMS = 40  # in the factors of a fraction that is worth the search
_PER_SYMBOL = 0.125  # of an operation, so that of two equal forms the one with fewer symbols wins
_BREADTH = 4  # variables at which one polynomial is cut
_MOST_CANDIDATES = 16  # of a maximum or a minimum, each of which is simplified


class _Sum(NamedTuple):
    """A polynomial as the sum of ``parts``; with none, as the sum of its own terms."""

    operations: float
    polynomial: Any
    parts: tuple["_Product", ...] = ()


class _Product(NamedTuple):
    """A whole number times powers of sums."""

    operations: float
    content: int
    factors: tuple[tuple[_Sum, int], ...]


def _plain_operations(polynomial: Any, costs: Sequence[float]) -> float:
    """Count the operations in a sum of terms, where each variable has a cost of its own."""
    count = len(polynomial) - 1.0
    for powers, coefficient in polynomial.terms():
        symbols = sum(1 for power in powers if power)
        count += max(symbols + (abs(coefficient) != 1) - 1, 0)
        count += sum(cost + (power > 1) for cost, power in zip(costs, powers, strict=True) if power)
    return count


class ShortestForm:
    """Writes the rational functions of a field. Each factor is positive at ordinary values."""

    def __init__(self, field: RationalField, domain: SymbolDomain) -> None:
        self.field = field
        self._typical = domain.typical(field.variables)
        self._hinged = [domain.range_of(part).hinges_on_one for part in field.variables]
        self._costs = [_PER_SYMBOL + operations(part) for part in field.variables]
        self._work_left = _MOST_WORK
        self._sums: dict[str, _Sum] = {}
        self._products: dict[str, _Product] = {}

    def of(self, ratio: PolynomialRatio) -> sympy.Expr:
        """Return a ratio as one fraction."""
        top = self._product(ratio.top)
        bottom = self._product(ratio.bottom)
        factors = [*top.factors, *((each, -power) for each, power in bottom.factors)]
        return self._built(sympy.Rational(top.content, bottom.content), factors)

    def if_within(self, ratio: PolynomialRatio, most: int) -> sympy.Expr | None:
        """Return a ratio as one fraction, or None if its factors have over ``most`` terms."""
        factors = [each for part in (ratio.top, ratio.bottom) for each, _ in part.factor()[1]]
        return self.of(ratio) if sum(map(len, factors)) <= most else None

    def polynomial(self, polynomial: Any) -> sympy.Expr:
        return self.of(PolynomialRatio(polynomial, self.field.one))

    def factors(self, polynomial: Any) -> tuple[int, list[tuple[Any, int]]]:
        """Return a polynomial's content, and its irreducible factors with their powers."""
        content, factors = polynomial.factor()
        upright = []
        for factor, power in factors:
            negative = len(factor) > 1 and self._value(factor) < 0
            upright.append((-factor if negative else factor, int(power)))
            content *= (-1) ** (int(power) * negative)
        return int(content), upright

    def _value(self, polynomial: Any) -> float:
        total = 0.0
        for powers, coefficient in polynomial.terms():
            pairs = zip(self._typical, powers, strict=True)
            size = math.prod(value ** int(power) for value, power in pairs if power)
            total += size * float(min(max(coefficient, -(10**200)), 10**200))
        return total

    def _built(self, number: Any, factors: Any) -> sympy.Expr:
        return sympy.Mul(number, *(self._built_sum(each) ** power for each, power in factors))

    def _built_sum(self, total: _Sum) -> sympy.Expr:
        if not total.parts:
            return self.field.expanded(total.polynomial)
        return sympy.Add(*(self._built(part.content, part.factors) for part in total.parts))

    def _product(self, polynomial: Any) -> _Product:
        if (key := str(polynomial)) not in self._products:
            content, factors = self.factors(polynomial)
            sums = self._paired([(self._sum(factor), power) for factor, power in factors])
            count = sum(each.operations + (power > 1) for each, power in sums)
            count += max(len(sums) + (abs(content) != 1) - 1, 0)
            self._products[key] = _Product(count, content, tuple(sums))
        return self._products[key]

    def _paired(self, sums: list[tuple[_Sum, int]]) -> list[tuple[_Sum, int]]:
        """Write (1 - x)(1 + x) as 1 - x²."""
        for first, second in combinations(sums, 2):
            total = first[0].polynomial + second[0].polynomial
            if first[1] != second[1] or total != 2 * self.field.one:
                continue
            x = self._product(first[0].polynomial - 1)
            squares = tuple((each, 2 * power) for each, power in x.factors)
            parts = _Product(0, 1, ()), _Product(0, -(x.content**2), squares)
            count = x.operations + len(squares) + 1
            merged = _Sum(count, first[0].polynomial * second[0].polynomial, parts)
            others = [each for each in sums if each is not first and each is not second]
            return self._paired([*others, (merged, first[1])])
        return sums

    def _sum(self, polynomial: Any) -> _Sum:
        if (key := str(polynomial)) in self._sums:
            return self._sums[key]
        best = self._sums[key] = _Sum(_plain_operations(polynomial, self._costs), polynomial)
        if self._work_left <= -_MOST_WORK:  # first cuts alone can still branch without end
            return best
        for part in self._cuts(polynomial):
            self._work_left -= len(polynomial)
            parts = self._product(part), self._product(polynomial - part)
            if (count := parts[0].operations + parts[1].operations + 1) < best.operations:
                best = _Sum(count, polynomial, parts)
            if self._work_left <= 0:
                break
        self._sums[key] = best
        return best

    def _cuts(self, polynomial: Any) -> Iterator[Any]:
        """Yield parts to take from a polynomial, at its commonest variables first."""
        if len(polynomial) <= 2:
            return
        counts = [sum(map(bool, powers)) for powers in zip(*polynomial.monoms(), strict=True)]
        commonest = sorted(range(len(counts)), key=lambda at: -counts[at])[:_BREADTH]
        for at in (at for at in commonest if counts[at] > 1):
            at_zero = polynomial.subs({at: 0})
            at_one = polynomial.subs({at: 1}) if self._hinged[at] else None
            if at_one is not None and len(at_one) and polynomial.degrees()[at] == 1:
                yield self.field.ring.gen(at) * at_one
            yield at_zero
            if at_one is not None and len(at_one):
                yield at_one
        yield from self._multiples(polynomial, commonest)

    def _multiples(self, polynomial: Any, variables: list[int]) -> Iterator[Any]:
        """Yield the parts that are multiples of a sum that stands beside one of some variables."""
        for at in variables:
            coefficient = polynomial - polynomial.subs({at: 0})
            for divisor, _ in coefficient.factor()[1]:
                if 1 < len(divisor) <= len(polynomial) / 2:
                    remainder = polynomial % divisor
                    if 0 < len(remainder) < len(polynomial) - len(divisor):
                        yield polynomial - remainder


def operations(expr: sympy.Expr) -> int:
    """Count an expression's arithmetic, much as ``sympy.count_ops`` does, and far sooner."""
    if expr.is_Atom:
        return int(expr.is_Rational and expr.q != 1)
    if expr.is_Add or expr.is_Mul:
        args = [arg for arg in expr.args if expr.is_Add or arg != -1]
        return len(args) - 1 + sum(map(operations, args))
    if expr.is_Pow and expr.exp == -1:
        return operations(expr.base)
    return 1 + sum(map(operations, expr.args))


def _with_simple_arguments(expr: sympy.Expr, domain: SymbolDomain) -> sympy.Expr:
    """Simplify what stands inside each root and function."""
    arithmetic = expr.is_Add or expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer)
    if not expr.args or isinstance(expr, sympy.Piecewise):
        return expr
    if not arithmetic and len(expr.args) > _MOST_CANDIDATES:
        return expr
    inner = _with_simple_arguments if arithmetic else simplest
    args = [inner(arg, domain) for arg in expr.args]
    return expr if args == list(expr.args) else rebuilt(expr, args)


def simplest(expr: sympy.Expr, domain: SymbolDomain) -> sympy.Expr:
    """Return an equal expression that is as short as the budget finds, and never longer."""
    if expr.has(sympy.oo, -sympy.oo, sympy.zoo, sympy.nan):
        return expr
    expr = _with_simple_arguments(expr, domain)
    if not (expr.is_Add or expr.is_Mul):
        return expr
    try:
        field = RationalField(variables_of([expr]))
        whole = ShortestForm(field, domain).if_within(field.ratio(expr), _MOST_TERMS)
    except OverBudget:
        return expr
    if whole is None:
        return expr
    return whole if operations(whole) < operations(expr) + (whole.is_Mul or whole.is_Atom) else expr
