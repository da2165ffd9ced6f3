"""Solve an equation for one unknown in closed form, or say that it has none.

Fractions are cleared and square roots squared away. Each factor of degree one or two then gives its
roots. An equation with maxima is solved for each choice of their candidates. Squaring and choosing
bring roots that are none, so the answer is the expression that, at points spread over the ranges,
solves the equation itself, lies in the unknown's range, and is nearest to its neutral value.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import sympy

from assumptio.algebra.domain import SymbolDomain, SymbolRange
from assumptio.algebra.rational import (
    OverBudget,
    PolynomialRatio,
    RationalField,
    extreme,
    substituted,
    variables_of,
)
from assumptio.algebra.shortest import ShortestForm, operations
from assumptio.language.symbolic import as_function
from assumptio_solvers.arrays import Floats, Mask

_MOST_CASES = 32
_MOST_DEPTH = 4
_POINTS = 400


class NoClosedRoot(ArithmeticError):
    """The equation has no root that this search can write down. The message is a clause."""


def _coefficients(polynomial: Any, at: int) -> list[Any]:
    """Return a polynomial's coefficients in one variable, from the constant up."""
    coefficients = []
    while len(polynomial):
        coefficients.append(polynomial.subs({at: 0}))
        polynomial = (polynomial - coefficients[-1]) / polynomial.context().gen(at)
    return coefficients


def _discriminant(form: ShortestForm, a: Any, b: Any, c: Any) -> sympy.Expr:
    """Return b² - a c, as it stands or multiplied out, whichever is shorter."""
    plain = form.polynomial(b) ** 2 - form.polynomial(a) * form.polynomial(c)
    return min(form.polynomial(b * b - a * c), plain, key=operations)


def _quadratic_roots(form: ShortestForm, c: Any, b: Any, a: Any) -> list[sympy.Expr]:
    multiple = PolynomialRatio.cancelled(c, b) if len(b) else None
    if (
        multiple
        and multiple.top.is_constant()
        and multiple.bottom.is_constant()
        and b.total_degree() > 1
    ):
        # x² + p x + k p = 0 is best written in p, as the robustness value is.
        p = form.of(PolynomialRatio.cancelled(b, a))
        root = sympy.sqrt(p**2 - 4 * form.of(multiple) * p)
        return [(side * root - p) / 2 for side in (1, -1)]
    if not len(b):
        root = sympy.sqrt(form.of(PolynomialRatio.cancelled(-c, a)))
        return [root, -root]
    if form.factors(a)[0] < 0:
        return _quadratic_roots(form, -c, -b, -a)
    halved = 2 if b.content() % 2 == 0 else 1
    root = sympy.sqrt(_discriminant(form, a, b / halved, c * (4 // halved**2)))
    start = form.polynomial(-b / halved)
    return [(start + side * root) / (form.polynomial(a) * (2 // halved)) for side in (1, -1)]


def _polynomial_roots(form: ShortestForm, polynomial: Any, at: int) -> list[sympy.Expr]:
    roots = []
    for factor, _ in form.factors(polynomial)[1]:
        coefficients = _coefficients(factor, at)
        if len(coefficients) == 2:
            roots.append(form.of(PolynomialRatio.cancelled(-coefficients[0], coefficients[1])))
        elif len(coefficients) == 3:
            roots += _quadratic_roots(form, *coefficients)
        elif len(coefficients) > 3:
            if any(map(len, coefficients[1:-1])):
                raise NoClosedRoot(f"it is an equation of degree {len(coefficients) - 1}")
            power = form.of(PolynomialRatio.cancelled(-coefficients[0], coefficients[-1]))
            root = sympy.root(abs(power), len(coefficients) - 1)
            roots += [root, -root]
    return roots


def _inverted(part: sympy.Expr, value: sympy.Expr, unknown: sympy.Symbol) -> list[sympy.Expr]:
    """Return expressions one of which is zero if a function of the unknown has this value."""
    if isinstance(part, sympy.exp):
        return [part.args[0] - sympy.log(value)]
    if isinstance(part, sympy.log):
        return [part.args[0] - sympy.exp(value)]
    if part.is_Pow and not part.exp.has(unknown):
        return [part.base - value ** (1 / part.exp)]
    if part.is_Pow and not part.base.has(unknown):
        return [part.exp - sympy.log(value) / sympy.log(part.base)]
    raise NoClosedRoot(f"{type(part).__name__} has no inverse here")


def _roots(
    gap: sympy.Expr, unknown: sympy.Symbol, domain: SymbolDomain, depth: int = 0
) -> list[sympy.Expr]:
    """Return every root of an expression with no maxima, and perhaps some that are none."""
    field = RationalField(variables_of([gap]))
    form = ShortestForm(field, domain)
    top = field.ratio(gap).top
    degrees = top.degrees()
    holding = [
        at for at, part in enumerate(field.variables) if degrees[at] > 0 and part.has(unknown)
    ]
    if not holding:
        return []
    part = field.variables[holding[-1]]
    if part == unknown:
        return _polynomial_roots(form, top, holding[0])
    if depth < _MOST_DEPTH and part.is_Pow and part.exp == sympy.S.Half:
        coefficients = [field.expanded(each) for each in _coefficients(top, holding[-1])]
        even, odd = (
            sympy.Add(*(each * part.base**k for k, each in enumerate(coefficients[start::2])))
            for start in (0, 1)
        )
        return _roots(even**2 - odd**2 * part.base, unknown, domain, depth + 1)
    if depth == _MOST_DEPTH or len(holding) > 1:
        raise NoClosedRoot("the unknown stands in several functions at once")
    values = _polynomial_roots(form, top, holding[0])
    gaps = [each for value in values for each in _inverted(part, value, unknown)]
    return [root for each in gaps for root in _roots(each, unknown, domain, depth + 1)]


def _cases(gap: sympy.Expr, unknown: sympy.Symbol) -> list[sympy.Expr]:
    """Return the expression at each choice of the candidates of its maxima and minima."""
    kinks = [
        part
        for part in variables_of([gap])
        if isinstance(part, sympy.Max | sympy.Min | sympy.Abs) and part.has(unknown)
    ]
    options = [part.args if part.args[1:] else (part.args[0], -part.args[0]) for part in kinks]
    if math.prod(map(len, options)) > _MOST_CASES:
        raise OverBudget
    chosen = [substituted(gap, zip(kinks, each, strict=True)) for each in product(*options)]
    cases = [case for each in chosen for case in (_cases(each, unknown) if kinks else [each])]
    if len(cases) > _MOST_CASES:
        raise OverBudget
    return list(dict.fromkeys(cases))


def value_at(expr: sympy.Expr, known: Mapping[sympy.Symbol, Any]) -> Any:
    """Return an expression's value, or an array of them."""
    symbols = list(expr.free_symbols)
    return as_function(expr, symbols)(*(known[symbol] for symbol in symbols))


def solves(
    gap: sympy.Expr,
    unknown: sympy.Symbol,
    span: SymbolRange,
    known: Mapping[sympy.Symbol, Any],
    root: Any,
) -> Mask:
    """Return where a root lies in its range and makes the gap vanish, but for rounding."""
    step = 1e-7 * np.maximum(np.abs(root), 1e-6)
    with np.errstate(all="ignore"):
        at, *beside = (
            np.abs(value_at(gap, {**known, unknown: root + shift})) for shift in (0, -step, step)
        )
        inside = (root >= span.lower - step) & (root <= span.upper + step)
        # A true root leaves a far smaller gap than its neighbours do, in whatever units.
        return np.asarray(
            inside & np.isfinite(at) & (at <= np.maximum(np.fmax(*beside) / 10, 1e-14))
        )


class _Trial:
    """Points at which roots are tried: the last has the ``known`` values, and the rest are spread."""

    def __init__(
        self,
        gap: sympy.Expr,
        unknown: sympy.Symbol,
        domain: SymbolDomain,
        known: Mapping[sympy.Symbol, float],
    ) -> None:
        self.gap = gap
        self.unknown = unknown
        self.span = domain.range_of(unknown)
        self.symbols = sorted(gap.free_symbols - {unknown}, key=str)
        self.points = domain.sample(self.symbols, _POINTS)
        for symbol in set(self.symbols).intersection(known):
            self.points[symbol][-1] = known[symbol]
        self.at_data = set(self.symbols) <= set(known)
        self.facts = [fact for fact in domain.positive if fact.free_symbols <= gap.free_symbols]

    def distances(self, root: sympy.Expr) -> Floats:
        """Return how far a root is from neutral at each point; infinite where it is no root."""
        values = np.broadcast_to(value_at(root, self.points), _POINTS).astype(float)
        valid = solves(self.gap, self.unknown, self.span, self.points, values)
        for fact in self.facts:
            valid = valid & (value_at(fact, {**self.points, self.unknown: values}) > 0)
        return np.where(valid, np.abs(values - (self.span.neutral or 0.0)), np.inf)

    def nearest(self, roots: Sequence[sympy.Expr]) -> tuple[sympy.Expr, bool]:
        """Return the root nearest to neutral, and whether it is so wherever there is one."""
        distances = np.array([self.distances(root) for root in roots])
        least = distances.min(axis=0)
        if not (solvable := np.isfinite(least)).any():
            raise NoClosedRoot("no value in its range gives that")
        wins = (distances <= least * (1 + 1e-9) + 1e-12) & solvable
        useful = [root for root, won in zip(roots, wins, strict=True) if won.any()]
        options = [*useful, *(extreme(kind, useful) for kind in (sympy.Max, sympy.Min))]
        for option in options:
            if np.allclose(self.distances(option)[solvable], least[solvable], rtol=1e-7):
                return option, True
        scores = wins.sum(axis=1) + _POINTS * (wins[:, -1] & self.at_data)
        return roots[int(scores.argmax())], False


def root_of(
    gap: sympy.Expr,
    unknown: sympy.Symbol,
    domain: SymbolDomain,
    known: Mapping[sympy.Symbol, float],
) -> tuple[sympy.Expr, bool]:
    """Return the unknown's value at which ``gap`` is 0, and whether it is always the nearest such.

    Where that changes from place to place, it is the nearest at the ``known`` values.
    """
    roots = [root for case in _cases(gap, unknown) for root in _roots(case, unknown, domain)]
    real = [root for root in dict.fromkeys(roots) if not root.has(sympy.I, sympy.zoo, sympy.nan)]
    if not real:
        raise NoClosedRoot("no value in its range gives that")
    return _Trial(gap, unknown, domain, known).nearest(real)
