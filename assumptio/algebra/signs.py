"""The condition under which an expression is positive.

The expression is factored, and each factor whose sign the ranges settle is dropped. To settle a sign,
write x = a + u on [a, ∞) and x = (a + b u) / (1 + u) on [a, b]. If no two coefficients in the u then
differ in sign, the factor has that sign wherever every u is positive (the test of Pólya 1928).
"""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import sympy

from assumptio.algebra.domain import SymbolDomain, SymbolRange
from assumptio.algebra.rational import OverBudget, RationalField, variables_of
from assumptio.algebra.shortest import ShortestForm

_MOST_TERMS = 50_000  # of a polynomial in the u


def _on_half_line(polynomial: Any, at: int, span: SymbolRange) -> Any:
    """Return a positive multiple of the polynomial, with one variable written in its u."""
    ring = polynomial.context()
    u = ring.gen(at)
    ends = [Fraction(str(end)) if math.isfinite(end) else None for end in span[:2]]
    scale = math.lcm(*(end.denominator for end in ends if end is not None))
    lower, upper = (None if end is None else int(end * scale) for end in ends)
    if lower is not None and upper is not None:
        top = lower + upper * u
    else:
        top = lower + u if lower is not None else upper - u
    bottom = scale * (1 + u if lower is not None and upper is not None else ring.constant(1))
    total = ring.constant(0)
    degree = int(polynomial.degrees()[at])
    for power in range(degree + 1):
        coefficient = polynomial.subs({at: 0})
        total += coefficient * top**power * bottom ** (degree - power)
        polynomial = (polynomial - coefficient) / u
    return total


def _settled_sign(polynomial: Any, spans: list[SymbolRange]) -> int:
    """Return 1 if a polynomial is never negative, -1 if it is never positive, and 0 if unsure."""
    for at, span in enumerate(spans):
        if not polynomial.degrees()[at]:
            continue
        if math.isfinite(span.lower) or math.isfinite(span.upper):
            polynomial = _on_half_line(polynomial, at, span)
        elif any(powers[at] % 2 for powers in polynomial.monoms()):
            return 0
        if len(polynomial) > _MOST_TERMS:
            return 0
    signs = {1 if coefficient > 0 else -1 for coefficient in polynomial.coeffs()}
    return signs.pop() if len(signs) == 1 else 0


def _can_vanish(polynomial: Any, spans: list[SymbolRange]) -> bool:
    """Whether each term of a polynomial of one sign has a variable whose range has no end."""
    endless = [at for at, span in enumerate(spans) if span[:2] == (-math.inf, math.inf)]
    return all(any(powers[at] for at in endless) for powers in polynomial.monoms())


def _comparison(product: sympy.Expr, sign: int) -> sympy.Basic:
    """Return "sign * product > 0", with the subtracted terms of a lone sum on the other side."""
    kind = sympy.StrictGreaterThan if sign > 0 else sympy.StrictLessThan
    terms = sympy.Add.make_args(product)
    subtracted = [term for term in terms if term.could_extract_minus_sign() and len(terms) > 1]
    left = sympy.Add(*(term for term in terms if term not in subtracted))
    right = sympy.Add(*(-term for term in subtracted))
    return kind(left, right, evaluate=not product.free_symbols)


class _Signs:
    """Settles the signs of a field's polynomials, from the ranges and what is known to be positive."""

    def __init__(self, field: RationalField, domain: SymbolDomain) -> None:
        self.spans = [domain.range_of(part) for part in field.variables]
        ratios = map(field.ratio, domain.positive)
        products = (ratio.top * ratio.bottom for ratio in ratios)
        self.facts = [product / product.content() for product in products if len(product)]

    def strict(self, polynomial: Any) -> int:
        """Return the sign of a polynomial that a positive one shows never to be zero, or else 0."""
        for fact, sign in itertools.product(self.facts, (1, -1)):
            rest = sign * polynomial - fact
            if not len(rest) or _settled_sign(rest, self.spans) > 0:
                return sign
        return 0

    def of(self, polynomial: Any) -> tuple[int, bool]:
        """Return a polynomial's sign, or 0 if that varies, and whether it can be zero."""
        if sign := self.strict(polynomial):
            return sign, False
        sign = _settled_sign(polynomial, self.spans)
        return sign, not sign or _can_vanish(polynomial, self.spans)

    def without_facts(self, polynomial: Any) -> Any:
        """Divide out whatever is known to be positive."""
        for fact in (fact for fact in self.facts if not fact.is_constant()):
            while len(polynomial) and not len(polynomial % fact):
                polynomial = polynomial / fact
        return polynomial


def positive_when(expr: sympy.Expr, domain: SymbolDomain) -> sympy.Basic:
    """Return the condition that is true just where ``expr`` is positive, inside the ranges.

    Raises OverBudget if the expression is too large to factor.
    """
    field = RationalField(variables_of([expr, *domain.positive]))
    form = ShortestForm(field, domain)
    signs = _Signs(field, domain)
    ratio = field.ratio(expr)
    sign = 1
    unsettled = []
    nonzero = []
    for polynomial in (ratio.top, ratio.bottom):
        content, factors = form.factors(signs.without_facts(polynomial))
        sign *= (content > 0) - (content < 0)
        for factor, power in factors:
            settled, can_vanish = signs.of(factor)
            sign *= (settled or 1) ** power
            if not settled and power % 2:
                unsettled.append(form.polynomial(factor))
            elif can_vanish and polynomial is ratio.top:
                nonzero.append(sympy.Ne(form.polynomial(factor), 0, evaluate=False))
    if unsettled:
        return sympy.And(_comparison(sympy.Mul(*unsettled), sign), *nonzero)
    return sympy.And(*nonzero) if sign > 0 else sympy.false


def undominated(terms: Sequence[sympy.Expr], side: int, domain: SymbolDomain) -> list[sympy.Expr]:
    """Return the candidates of a maximum (``side`` 1) or a minimum (-1), less those that never win."""
    try:
        field = RationalField(variables_of(terms))
        ratios = {term: field.ratio(side * term) for term in terms}
        spans = [domain.range_of(part) for part in field.variables]
        kept = list(ratios)
        for term in ratios:
            leads = (ratios[other] + -ratios[term] for other in kept if other is not term)
            if any(_settled_sign(lead.top * lead.bottom, spans) > 0 for lead in leads):
                kept.remove(term)
    except OverBudget:
        return list(terms)
    return kept
