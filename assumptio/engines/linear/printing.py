"""Write a recorded computation in sympy: as one fraction if that is small, else in steps."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import flint
import sympy

from assumptio.engines.linear.program import Program

Steps = tuple[tuple[sympy.Symbol, sympy.Expr], ...]

# Cancelling is tried only within these sizes, so that it never takes long.
_MAX_INPUTS = 40
_MAX_OPERATIONS = 800
_MAX_TERMS = 400


def _factored(polynomial: Any, symbols: Sequence[sympy.Expr]) -> tuple[list[sympy.Expr], int]:
    """Return a polynomial's factors, and the number of terms in them."""
    content, factors = polynomial.factor()
    written = [sympy.Integer(int(content))]
    for factor, power in factors:
        terms = [
            sympy.Mul(int(c), *(s ** int(e) for s, e in zip(symbols, powers, strict=True) if e))
            for powers, c in factor.terms()
        ]
        written.append(sympy.Add(*terms) ** int(power))
    return written, sum(len(factor) for factor, _ in factors)


def fraction(program: Program, symbols: Mapping[Any, sympy.Expr], most: int) -> sympy.Expr | None:
    """Return the result in lowest terms, or None if that has over ``most`` terms or a root."""
    operations = program.operations[: program.results[0] + 1]
    keys = [operation.payload for operation in operations if operation.op == "leaf"]
    if len(keys) > _MAX_INPUTS or len(operations) > _MAX_OPERATIONS:
        return None
    ring = flint.fmpz_mpoly_ctx.get(("x", max(len(keys), 1)), "lex")
    generators, one = dict(zip(keys, ring.gens(), strict=False)), ring.constant(1)
    values: list[tuple[Any, Any]] = []
    for op, args, payload, _ in operations:
        if op in ("sqrt", "positive"):
            return None
        if op == "leaf":
            top, bottom = generators[payload], one
        elif op == "number":
            top, bottom = one * payload.numerator, one * payload.denominator
        else:
            top, bottom = values[args[0]]
            top = -top if op == "neg" else top
        for above, below in (values[arg] for arg in args[1:]):
            if op == "add":
                top, bottom = top * below + above * bottom, bottom * below
            elif op == "mul":
                top, bottom = top * above, bottom * below
            else:
                top, bottom = top * below, bottom * above
            if len(top) + len(bottom) > 10 * _MAX_TERMS:
                return None
            common = top.gcd(bottom)
            top, bottom = top / common, bottom / common
            if len(top) + len(bottom) > _MAX_TERMS:
                return None
        values.append((top, bottom))
    inputs = [symbols[key] for key in keys] or [sympy.S.One]
    (over, first), (under, second) = (_factored(part, inputs) for part in values[-1])
    if first + second > most:
        return None
    if over[0] * under[0] < 0 and (sums := [i for i, factor in enumerate(over) if factor.is_Add]):
        over[0], over[sums[0]] = -over[0], -over[sums[0]]
    return sympy.Mul(*over, *(1 / factor for factor in under))


_SYMPY: dict[str, Callable[..., sympy.Expr]] = {
    "add": sympy.Add,
    "mul": sympy.Mul,
    "div": lambda a, b: a / b,
    "neg": lambda a: -a,
    "held": lambda a: a,
    "sqrt": sympy.sqrt,
    "positive": lambda a: sympy.Piecewise((a, a > 0), (sympy.nan, True)),
}


def staged(
    program: Program, symbols: Mapping[Any, sympy.Expr], prefix: str = "s"
) -> tuple[list[sympy.Expr], Steps]:
    """Return the results, with a step for each named part and each sum that is used again."""
    uses = Counter(arg for operation in program.operations for arg in operation.args)
    taken = {str(symbol) for symbol in symbols.values()}
    values: list[sympy.Expr] = []
    has_sum: list[bool] = []
    steps: list[tuple[sympy.Symbol, sympy.Expr]] = []
    unnamed = 0
    for at, (op, args, payload, name) in enumerate(program.operations):
        if args:
            value = _SYMPY[op](*(values[arg] for arg in args))
        else:
            value = symbols[payload] if op == "leaf" else sympy.Rational(payload)
        long = op == "add" or any(has_sum[arg] for arg in args)
        if uses[at] and (name or (long and uses[at] > 1)):
            while name is None or name in taken:
                unnamed += 1
                name = f"{prefix}{unnamed}"
            taken.add(name)
            steps.append((sympy.Symbol(name), value))
            value, long = steps[-1][0], False
        values.append(value)
        has_sum.append(long)
    return [values[at] for at in program.results], tuple(steps)


def written(
    program: Program, symbols: Mapping[Any, sympy.Expr], most: int
) -> tuple[sympy.Expr, Steps]:
    """Return one fraction of at most ``most`` terms if there is one, and else steps."""
    if (whole := fraction(program, symbols, most)) is not None:
        return whole, ()
    results, steps = staged(program, symbols)
    return results[0], steps
