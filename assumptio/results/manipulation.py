"""What a theorist does with a formula: substitute in it, solve it, sign it, and join it to another.

Each function takes a :class:`~assumptio.results.formula.Formula` whose sums are written out, and
returns a changed copy. Algebra that would pass its budget leaves the formula in steps, or is refused.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import sympy

from assumptio.algebra.domain import PROBABILITY, SymbolDomain, SymbolRange
from assumptio.algebra.rational import OverBudget, Steps, inlined, rebuilt, substituted
from assumptio.algebra.roots import NoClosedRoot, root_of, solves, value_at
from assumptio.algebra.shortest import operations, simplest
from assumptio.algebra.signs import positive_when
from assumptio.errors import InputError, Refused, listing
from assumptio.language.embedded import Declared
from assumptio.language.parameters import Parameter
from assumptio.language.sums import Index, SumWriter
from assumptio.language.symbolic import exact
from assumptio.language.terms import Quantity
from assumptio.results.condition import Condition
from assumptio.results.equations import symbol_of

_SHORT = 40  # operations, up to which one expression reads better than steps
_TOO_LONG = "The formula is too long to {}; give some of its inputs values with subs() first."


def domain_of(formula: Any) -> SymbolDomain:
    """Return what the formula states of its inputs, and what their being probabilities adds."""
    usual = {}
    for quantity in formula.quantities:
        node = quantity.node
        if node.op == "P":
            usual[quantity.symbol] = PROBABILITY
        elif node.op in ("cov", "noise") and len(set(node.args)) == 1:
            usual[quantity.symbol] = SymbolRange(0.0)
    return replace(formula.domain, ranges={**usual, **formula.domain.ranges})


def range_of(parameter: Parameter) -> SymbolRange:
    """Return a parameter's range."""
    return SymbolRange(parameter.lower, parameter.upper, parameter.neutral)


def used_steps(expr: sympy.Expr, steps: Steps) -> Steps:
    """Return the steps that an expression needs."""
    needed = set(expr.free_symbols)
    for symbol, part in reversed(steps):
        needed |= part.free_symbols if symbol in needed else set()
    return tuple(step for step in steps if step[0] in needed)


def simplified(formula: Any) -> Any:
    """Return the formula as one short expression if it has one, and else in its steps."""
    domain = domain_of(formula)
    steps = used_steps(formula.expr, formula.steps)
    try:
        whole = simplest(inlined(formula.expr, steps), domain)
    except OverBudget:
        return replace(formula, steps=steps)
    in_steps = sum(operations(part) + 1 for _, part in steps) + operations(formula.expr)
    if not steps or operations(whole) <= max(in_steps, _SHORT):
        return replace(formula, expr=whole, steps=())
    return replace(formula, steps=steps)


def with_value(formula: Any, value: Any) -> tuple[Any, sympy.Expr]:
    """Return a value as an expression, and the formula with what that tells of its symbols."""
    if isinstance(value, Real):
        if math.isnan(value):
            raise InputError("A value in a formula cannot be NaN.")
        return formula, exact(float(value))
    if isinstance(value, Quantity) and value.node.op in ("E", "P", "cov", "coef", "noise"):
        symbol = formula.inputs.symbol(value)
        return replace(formula, quantities=(value, *formula.quantities)), symbol
    if isinstance(value, Quantity):
        return _with_arithmetic(formula, value)
    if isinstance(value, str):
        return formula, sympy.Symbol(value)
    expr = value._sympy_() if isinstance(value, Parameter) else value
    if not isinstance(expr, sympy.Expr):
        raise InputError(
            f"Expected a number, a name, a Parameter, a quantity or a sympy expression; got {value!r}"
        )
    embedded = expr.atoms(Declared)
    declared = {node.args[0]: range_of(Parameter(**node.fields)) for node in embedded}
    domain = replace(formula.domain, ranges={**formula.domain.ranges, **declared})
    return replace(formula, domain=domain), expr.xreplace({n: n.args[0] for n in embedded})


_ARITHMETIC: dict[str, Callable[..., sympy.Expr]] = {
    "+": sympy.Add, "-": lambda a, b: a - b, "*": sympy.Mul, "/": lambda a, b: a / b,
    "**": sympy.Pow, "abs": sympy.Abs,
}  # fmt: skip


def _with_arithmetic(formula: Any, quantity: Quantity) -> tuple[Any, sympy.Expr]:
    operands = []
    for node in quantity.node.args:
        formula, operand = with_value(
            formula, node.args[0] if node.op == "const" else Quantity(node)
        )
        operands.append(operand)
    return formula, _ARITHMETIC[quantity.node.op](*operands)


@dataclass(frozen=True)
class _GuardAfterSwap:
    """Calls a guard with the values of inputs that were replaced."""

    guard: Callable[..., None]
    swap: Mapping[sympy.Symbol, sympy.Expr]

    def __call__(self, known: Mapping[sympy.Symbol, Any], result: Any) -> None:
        replaced = {
            s: value_at(e, known) for s, e in self.swap.items() if e.free_symbols <= set(known)
        }
        self.guard({**known, **replaced}, result)


def swapped(formula: Any, swap: Mapping[sympy.Symbol, sympy.Expr]) -> Any:
    """Return the formula with expressions in place of some inputs, and not simplified."""
    facts = (substituted(fact, swap) for fact in formula.domain.positive)
    implied = {s: e for s, e in formula.implied.items() if e.free_symbols.isdisjoint(swap)}
    return replace(
        formula,
        expr=substituted(formula.expr, swap),
        steps=tuple((symbol, substituted(part, swap)) for symbol, part in formula.steps),
        guard=formula.guard and _GuardAfterSwap(formula.guard, swap),
        domain=replace(formula.domain, positive=tuple(f for f in facts if f.free_symbols)),
        implied=implied,
        parameters=formula.parameters.difference(swap),
    )


def substitute(formula: Any, values: Mapping[Any, Any]) -> Any:
    """Return the formula, simplified, with these values for those of its inputs that they name."""
    swap = {}
    for key, value in values.items():
        symbol = formula.inputs.symbol(key)
        formula, swap[symbol] = with_value(formula, value)
        if isinstance(value, str) and swap[symbol] not in formula.symbols:
            ranges = {swap[symbol]: domain_of(formula).range_of(symbol), **formula.domain.ranges}
            formula = replace(formula, domain=replace(formula.domain, ranges=ranges))
    kept = set().union(*(expr.free_symbols for expr in swap.values()))
    gone = set(swap) - kept
    formula = swapped(formula, swap)
    values_left = {symbol: value for symbol, value in formula.values.items() if symbol not in gone}
    quantities = tuple(each for each in formula.quantities if each.symbol not in gone)
    return simplified(replace(formula, values=values_left, quantities=quantities))


@dataclass(frozen=True)
class _IsRoot:
    """Guards a solution, which holds only where the equation has one."""

    gap: sympy.Expr
    unknown: sympy.Symbol
    span: SymbolRange
    target: sympy.Expr
    before: Callable[..., None] | None

    def __call__(self, known: Mapping[sympy.Symbol, Any], result: Any) -> None:
        if not self.gap.free_symbols <= {*known, self.unknown}:
            inside = (result >= self.span.lower) & (result <= self.span.upper)
        else:
            inside = solves(self.gap, self.unknown, self.span, known, result)
        if not np.all(inside):
            raise Refused(
                f"At these values the expression for {self.unknown} is no solution between "
                f"{self.span.lower:g} and {self.span.upper:g}; there may be none."
            )
        if self.before is not None:
            self.before({**known, self.unknown: result}, value_at(self.target, known))


def solve(formula: Any, keys: Sequence[Any], equals: Any) -> Any:
    """Return the common value of some inputs at which the formula equals ``equals``."""
    unknown, *tied = symbols = [formula.inputs.require(key) for key in keys]
    formula, target = with_value(swapped(formula, dict.fromkeys(tied, unknown)), equals)
    domain = domain_of(formula)
    try:
        gap = inlined(formula.expr, formula.steps) - target
        root, everywhere = root_of(gap, unknown, domain, formula.values)
    except OverBudget:
        raise Refused(_TOO_LONG.format("solve")) from None
    except NoClosedRoot as reason:
        raise Refused(
            f"{formula.name} = {target} has no closed solution for {listing(map(str, symbols))}: "
            f"{reason}. Model.tipping_point finds one by search."
        ) from None
    names = " = ".join(map(str, symbols))
    notes = [f"The value of {names} at which {formula.name} = {target}."]
    notes += ["At some other values of the inputs, another root is the nearest."] * (not everywhere)
    return replace(
        formula,
        expr=root,
        steps=(),
        name=unknown.name,
        notes=(*notes, *formula.notes),
        values={symbol: value for symbol, value in formula.values.items() if symbol not in symbols},
        parameters=formula.parameters.difference(symbols),
        guard=_IsRoot(gap, unknown, domain.range_of(unknown), target, formula.guard),
        null=domain.range_of(unknown).neutral or 0.0,
    )


def condition(formula: Any, excess: sympy.Expr, statement: Any) -> Condition:
    """Return the condition under which ``excess``, an expression like the formula's, is positive."""
    steps: Steps = ()
    try:
        when = positive_when(inlined(excess, formula.steps), domain_of(formula))
    except OverBudget:
        when = sympy.StrictGreaterThan(excess, 0, evaluate=False)
        steps = formula.steps
    defined = {symbol for symbol, _ in steps}
    used = set().union(when.free_symbols, *(part.free_symbols for _, part in steps)) - defined
    others = dict.fromkeys(set(formula.symbols) - used, math.nan)
    inputs = replace(formula.inputs, values={**others, **formula.values})
    notes = ("It is too long to factor, so no factor was dropped.",) * bool(steps)
    return Condition(when, statement, inputs, formula.notations(), formula.labels, steps, notes)


def joined(
    first: Any, second: Any, join: Callable[[sympy.Expr, sympy.Expr], sympy.Expr], name: str
) -> Any:
    """Return a formula in the inputs of two. Where their default values differ, it has none."""
    if first.guard is not None or second.guard is not None:
        raise Refused("A formula that holds only at some values cannot be joined to another.")
    if ours := set(dict(first.steps)).intersection(second.symbols):
        raise Refused(f"One formula defines {listing(map(str, ours))}, and the other takes it.")
    taken = {*dict(first.steps), *first.symbols}
    apart = {s: sympy.Symbol(f"{s.name}'") for s, _ in second.steps if s in taken}
    notation = second.notations()
    primed = {
        new: replace(notation[old], latex=f"{{{notation[old].latex}}}'")
        for old, new in apart.items()
        if old in notation
    }
    steps = tuple((apart.get(s, s), substituted(part, apart)) for s, part in second.steps)
    values = {**first.values, **second.values}
    domain = SymbolDomain(
        {**second.domain.ranges, **first.domain.ranges},
        (*first.domain.positive, *second.domain.positive),
    )
    return simplified(
        replace(
            first,
            expr=join(first.expr, substituted(second.expr, apart)),
            steps=(*first.steps, *steps),
            values={s: value for s, value in values.items() if first.values.get(s, value) == value},
            quantities=tuple(dict.fromkeys([*first.quantities, *second.quantities])),
            notation={**notation, **first.notations(), **primed},
            notes=tuple(note for note in first.notes if note in second.notes),
            implied={**second.implied, **first.implied},
            domain=domain,
            name=name,
        )
    )


def written_out(formula: Any, levels: Callable[[Index], Iterable[Any]]) -> Any:
    """Return the formula with a term for each level of each sum."""
    writer = SumWriter(levels, formula.steps, rebuilt)
    expr = writer.write(formula.expr, {})
    origins = writer.origins.items()
    counts = Counter(writer.origins.values())
    short = {s: formula.notation[o] for s, o in origins if o in formula.notation and counts[o] == 1}
    ranges = {s: formula.domain.ranges[o] for s, o in origins if o in formula.domain.ranges}
    return replace(
        formula,
        expr=expr,
        steps=tuple(writer.steps.items()),
        quantities=tuple(dict.fromkeys([*writer.quantities, *formula.quantities])),
        notation={**formula.notation, **writer.notation, **short},
        domain=replace(formula.domain, ranges={**formula.domain.ranges, **ranges}),
        computed=None,
    )


def keys_of(parameter: Any) -> list[Any]:
    """Return one key or several as a list."""
    keys = list(parameter) if isinstance(parameter, list | tuple) else [parameter]
    if not keys or len({symbol_of(key) for key in keys}) < len(keys):
        raise InputError(f"Name one parameter, or a list of different ones; got {parameter!r}")
    return keys
