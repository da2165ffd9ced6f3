"""Rational functions in lowest terms, by FLINT, within a limit on their size.

Roots, maxima and other functions are not looked into: each stands as one more variable.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add, mul
from typing import Any

import flint
import sympy

Steps = tuple[tuple[sympy.Symbol, sympy.Expr], ...]

MAX_VARIABLES = 40
MAX_TERMS = 400  # over and under the line together, after any one operation
MAX_NODES = 5_000  # in an expression whose steps are written out
_MAX_POWER = 50


class OverBudget(ArithmeticError):
    """The expression has grown past the size up to which algebra is tried."""


@dataclass(frozen=True, eq=False)
class PolynomialRatio:
    """One polynomial over another, with no common factor."""

    top: Any
    bottom: Any

    @classmethod
    def cancelled(cls, top: Any, bottom: Any) -> "PolynomialRatio":
        if len(top) + len(bottom) > 10 * MAX_TERMS or not len(bottom):
            raise OverBudget
        common = top.gcd(bottom)
        ratio = cls(top / common, bottom / common)
        if len(ratio.top) + len(ratio.bottom) > MAX_TERMS:
            raise OverBudget
        return ratio

    def __add__(self, other: "PolynomialRatio") -> "PolynomialRatio":
        top = self.top * other.bottom + other.top * self.bottom
        return self.cancelled(top, self.bottom * other.bottom)

    def __neg__(self) -> "PolynomialRatio":
        return PolynomialRatio(-self.top, self.bottom)

    def __mul__(self, other: "PolynomialRatio") -> "PolynomialRatio":
        return self.cancelled(self.top * other.top, self.bottom * other.bottom)

    def __truediv__(self, other: "PolynomialRatio") -> "PolynomialRatio":
        return self.cancelled(self.top * other.bottom, self.bottom * other.top)


def _root_and_power(expr: sympy.Expr) -> tuple[sympy.Expr, int] | None:
    """Return an expression as a whole power of something simpler, if it is one."""
    if expr.is_Pow and expr.exp.is_Integer:
        return expr.base, int(expr.exp)
    if expr.is_Pow and expr.exp.is_Rational and expr.exp.p != 1:
        return sympy.Pow(expr.base, sympy.Rational(1, expr.exp.q), evaluate=False), expr.exp.p
    return None


def variables_of(exprs: Iterable[sympy.Expr]) -> list[sympy.Expr]:
    """Return the symbols, roots and functions in which some expressions are rational."""
    variables = set()
    seen = set()
    waiting = list(exprs)
    while waiting:
        if (part := waiting.pop()) in seen or part.is_Rational:
            continue
        seen.add(part)
        if part.is_Add or part.is_Mul:
            waiting += part.args
        elif power := _root_and_power(part):
            waiting.append(power[0])
        else:
            variables.add(part)
    if len(variables) > MAX_VARIABLES:
        raise OverBudget
    return sorted(variables, key=lambda part: (not part.is_Symbol, str(part)))


class RationalField:
    """The rational functions of some ``variables``, and the way to and from sympy."""

    def __init__(self, variables: Sequence[sympy.Expr]) -> None:
        if len(variables) > MAX_VARIABLES:
            raise OverBudget
        self.variables = list(variables) or [sympy.Dummy()]
        self.ring = flint.fmpz_mpoly_ctx.get(("x", len(self.variables)), "lex")
        self.one = self.ring.constant(1)
        pairs = zip(self.variables, self.ring.gens(), strict=True)
        self._ratios = {part: PolynomialRatio(generator, self.one) for part, generator in pairs}

    def number(self, numerator: int, denominator: int = 1) -> PolynomialRatio:
        return PolynomialRatio(self.one * numerator, self.one * denominator)

    def ratio(self, expr: sympy.Expr) -> PolynomialRatio:
        """Return an expression in lowest terms."""
        if expr not in self._ratios:
            self._ratios[expr] = self._converted(expr)
        return self._ratios[expr]

    def _converted(self, expr: sympy.Expr) -> PolynomialRatio:
        if expr.is_Rational:
            return self.number(expr.p, expr.q)
        if expr.is_Add or expr.is_Mul:
            return reduce(add if expr.is_Add else mul, map(self.ratio, expr.args))
        base, power = _root_and_power(expr) or (expr, _MAX_POWER + 1)
        if abs(power) > _MAX_POWER:
            raise OverBudget
        product = reduce(mul, [self.ratio(base)] * abs(power), self.number(1))
        return product if power > 0 else self.number(1) / product

    def expanded(self, polynomial: Any) -> sympy.Expr:
        """Return a polynomial as a sum of its terms."""
        terms = []
        for powers, coefficient in polynomial.terms():
            factors = (x ** int(e) for x, e in zip(self.variables, powers, strict=True) if e)
            terms.append(sympy.Mul(int(coefficient), *factors))
        return sympy.Add(*terms)


def rebuilt(expr: sympy.Expr, args: Sequence[sympy.Expr]) -> sympy.Expr:
    """Return an expression with other arguments."""
    if isinstance(expr, sympy.Max | sympy.Min):
        return extreme(expr.func, args)
    return expr.func(*args)


def extreme(kind: Any, terms: Iterable[sympy.Expr]) -> sympy.Expr:
    """Return the Max or the Min of some terms in their order, without comparing every pair."""
    flat = [part for term in terms for part in (term.args if isinstance(term, kind) else [term])]
    numbers = [term for term in flat if term.is_Number]
    if len(numbers) > 1:
        flat = [kind(*numbers), *(term for term in flat if not term.is_Number)]
    distinct = list(dict.fromkeys(flat))
    if len(distinct) == 1:
        return distinct[0]
    node = sympy.Expr.__new__(kind, *distinct)  # even evaluate=False sorts them, slowly
    node._argset = frozenset(distinct)
    return node


def substituted(expr: sympy.Expr, swap: Any) -> sympy.Expr:
    """Replace parts of an expression, all at once."""
    done = dict(swap)

    def visit(part: sympy.Expr) -> sympy.Expr:
        if part not in done:
            args = [visit(arg) for arg in part.args]
            same = all(new is old for new, old in zip(args, part.args, strict=True))
            done[part] = part if same else rebuilt(part, args)
        return done[part]

    return visit(expr)


def inlined(expr: sympy.Expr, steps: Steps) -> sympy.Expr:
    """Return an expression with its steps written out. Raises OverBudget if that is too long."""
    sizes: dict[sympy.Expr, int] = {}

    def size_of(part: sympy.Expr) -> int:
        if part not in sizes:
            sizes[part] = 1 + sum(map(size_of, part.args))
        return sizes[part]

    for symbol, part in steps:
        sizes[symbol] = size_of(part)
    if size_of(expr) > MAX_NODES:
        raise OverBudget
    for symbol, part in reversed(steps):
        expr = substituted(expr, {symbol: part})
    return expr
