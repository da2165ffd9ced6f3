"""Write a recorded computation in sympy: as one fraction if that is small, else in steps."""

import operator
from collections import Counter
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import sympy

from assumptio.algebra.domain import SymbolDomain
from assumptio.algebra.rational import OverBudget, PolynomialRatio, RationalField, Steps
from assumptio.algebra.shortest import ShortestForm
from assumptio.display.notation import Notation, Role
from assumptio.engines.linear.computation import Computation, StepName
from assumptio.language.notation import covariance, path_coefficient

_MAX_OPERATIONS = 800  # past which no cancelling is tried
#: The LaTeX and the meaning of each kind of step, whose variables are @0, @1 and @2.
_STEPS = {
    "effect": (r"\tau_{@0@,@1}", "the total effect of @0 on @1"),
    "true variance": (r"\tilde\sigma^2_{@0}", "the variance of @0, less that of its noise"),
    "noise sd": (r"s_{@0}", "the standard deviation of the disturbance of @0"),
    "slope": (r"b_{@0@,@1}", "the coefficient of @0 on @1, were there no correlation"),
    "drift": (r"d_{@0@,@1}", "what the correlation takes from it, for each unit of that deviation"),
    "residual variance": (r"v_{@0}", "the residual variance of @0, were there no correlation"),
    "implied cov": (r"\mathrm{Cov}(@0, @1)", ""),
    "selected cov": (r"\mathrm{Cov}_{@2}(@0, @1)", "their covariance after selection on @2"),
    "limit": (r"\tau^*", "the estimator's limit"),
    "truth": (r"\tau", "the effect"),
}
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": lambda *terms: reduce(operator.add, terms),
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "held": lambda a: a,
}
_SYMPY: dict[str, Callable[..., sympy.Expr]] = _ARITHMETIC | {
    "add": sympy.Add,
    "sqrt": sympy.sqrt,
    "positive": lambda a: sympy.Piecewise((a, a > 0), (sympy.nan, True)),
}


def step_symbol(name: StepName) -> tuple[sympy.Symbol, Notation]:
    """Return the symbol of a named part, and how it is written."""
    kind, *variables = name
    if kind == "cov":
        a, b, *given = variables
        label = ", ".join(given) if len(given) <= 3 else "covariates"
        return sympy.Symbol(f"cov({a}, {b} | {label})"), covariance(a, b, tuple(given))
    symbol = sympy.Symbol(kind + f"({', '.join(variables)})" * bool(variables))
    if kind == "coef":
        return symbol, path_coefficient(*variables)
    role = Role.ESTIMATE if kind in ("slope", "limit") else Role.OBSERVED
    return symbol, Notation(*_STEPS[kind], tuple(variables), role)


def _lowest_terms(
    computation: Computation, symbols: Mapping[Any, sympy.Expr]
) -> tuple[RationalField, PolynomialRatio]:
    operations = computation.operations[: computation.results[0] + 1]
    if len(operations) > _MAX_OPERATIONS:
        raise OverBudget
    inputs = {symbols[each.payload] for each in operations if each.op == "leaf"}
    field = RationalField(sorted((each for each in inputs if not each.is_Rational), key=str))
    values: list[PolynomialRatio] = []
    for op, args, payload, _ in operations:
        if op == "leaf":
            values.append(field.ratio(symbols[payload]))
        elif op == "number":
            values.append(field.number(payload.numerator, payload.denominator))
        elif op in _ARITHMETIC:
            values.append(_ARITHMETIC[op](*(values[arg] for arg in args)))
        else:
            raise OverBudget
    return field, values[-1]


def fraction(
    computation: Computation, symbols: Mapping[Any, sympy.Expr], most: int, domain: SymbolDomain
) -> sympy.Expr | None:
    """Return the result in lowest terms, or None if its factors have over ``most`` terms or a root."""
    try:
        field, ratio = _lowest_terms(computation, symbols)
    except OverBudget:
        return None
    return ShortestForm(field, domain).if_within(ratio, most)


class Staged(NamedTuple):
    """A computation's ``results``, the ``steps`` that they hold, and those steps' notation."""

    results: list[sympy.Expr]
    steps: Steps
    notation: dict[sympy.Symbol, Notation]


def staged(
    computation: Computation, symbols: Mapping[Any, sympy.Expr], prefix: str = "u"
) -> Staged:
    """Return the results, with a step for each named part and each sum that is used again."""
    uses = Counter(arg for operation in computation.operations for arg in operation.args)
    taken = set(symbols.values())
    values: list[sympy.Expr] = []
    has_sum: list[bool] = []
    steps: list[tuple[sympy.Symbol, sympy.Expr]] = []
    notation = {}
    unnamed = 0
    for at, (op, args, payload, name) in enumerate(computation.operations):
        if args:
            value = _SYMPY[op](*(values[arg] for arg in args))
        else:
            value = symbols[payload] if op == "leaf" else sympy.Rational(payload)
        long = op == "add" or any(has_sum[arg] for arg in args)
        if uses[at] and (name or (long and uses[at] > 1)):
            symbol, written = step_symbol(name) if name else (None, None)
            while symbol is None or symbol in taken:
                unnamed += 1
                symbol = sympy.Symbol(f"{prefix}{unnamed}")
                written = None
            taken.add(symbol)
            steps.append((symbol, value))
            notation[symbol] = written or Notation(f"{prefix}_{{{unnamed}}}")
            value = symbol
            long = False
        values.append(value)
        has_sum.append(long)
    return Staged([values[at] for at in computation.results], tuple(steps), notation)


def written(
    computation: Computation, symbols: Mapping[Any, sympy.Expr], most: int, domain: SymbolDomain
) -> Staged:
    """Return one fraction of at most ``most`` terms if there is one, and else steps."""
    whole = fraction(computation, symbols, most, domain)
    return staged(computation, symbols) if whole is None else Staged([whole], (), {})
