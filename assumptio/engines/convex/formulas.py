"""Bounds as a maximum and a minimum of terms: the vertices of the program's dual.

Source: Balke and Pearl (1997); Sachs, Jonzon, Sjölander and Gabriel (2023).
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
import sympy

from assumptio.algebra.rational import extreme
from assumptio.algebra.signs import undominated
from assumptio.derivations.corrections import derived_formula, held_to, why_not_derived
from assumptio.display.tables import assignments
from assumptio.engines.convex import closed_forms
from assumptio.engines.convex.cell_statistics import UNSEEN
from assumptio.engines.convex.constant_rows import with_constant_rows
from assumptio.engines.convex.program import Program
from assumptio.engines.convex.proofs import exact_program
from assumptio.engines.convex.sweep import Sweep
from assumptio.engines.convex.symbols import Symbols, number
from assumptio.errors import Refused
from assumptio.results.explicit import Guard
from assumptio.results.formula import BoundsFormula, Formula
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.cell_programs import COST, DIVISOR, FIRST_ROW
from assumptio_solvers.linear_programs import Solver, oriented
from assumptio_solvers.rational import ExactProgram, Line
from assumptio_solvers.vertices import TooMany, dual_vertices

MAX_TERMS = 5_000
_MAX_WORK = 3e10  # multiplications, in comparing rays
# Past these, no enumeration is begun.
_MAX_ROWS = 40
_MAX_COLUMNS = 5_000
_MOST_SIMPLIFIED = 16  # terms of one end
_FITS = "It gives the bounds where the data fit the assumptions, and does not itself test them."


@dataclass(frozen=True, eq=False)
class _Dense:
    """A program as an array of fractions, less the columns that a row forces to zero."""

    matrix: Any
    rows: Integers
    columns: Integers

    @classmethod
    def of(cls, program: Program, exact: ExactProgram) -> _Dense:
        entries = program.parametrised.entries
        size = len(exact.free)
        constant = set((entries.row[entries.column < 0] - FIRST_ROW).tolist())
        rows = []
        barred = set[int]()
        for row, line in enumerate(exact.rows):
            if row not in constant and all(v <= 0 and not exact.free[j] for j, v in line.items()):
                barred.update(j for j, value in line.items() if value)
            elif line:
                rows.append(row)
        if len(rows) > _MAX_ROWS or size > _MAX_COLUMNS or exact.choices is not None:
            raise TooMany
        matrix = np.zeros((len(rows), size + 1), object)
        for place, row in enumerate(rows):
            matrix[place, list(exact.rows[row])] = [_plain(v) for v in exact.rows[row].values()]
        columns = np.setdiff1d(np.arange(size), list(barred))
        return cls(matrix[:, columns], np.array(rows), columns)


def _plain(value: Fraction) -> Any:
    return value.numerator if value.denominator == 1 else value


def _terms(
    symbols: Symbols, exact: ExactProgram, dense: _Dense, line: int, sign: int
) -> list[sympy.Expr]:
    """Return the terms of a line's least value, or with a sign of -1 its greatest."""
    target: Line = exact.cost if line == COST else exact.divisor
    cost = np.array(
        [sign * _plain(target.get(j, Fraction(0))) for j in dense.columns.tolist()], object
    )
    equal = np.array(exact.equal)[dense.rows]
    free = np.array(exact.free)[dense.columns]
    kept, tops, bottoms = dual_vertices(dense.matrix, cost, equal, free, MAX_TERMS, _MAX_WORK)
    if not len(tops):
        return [-sign * sympy.oo]
    common = math.lcm(*set(bottoms.tolist()))
    weights = -sign * tops.astype(object) * (common // bottoms.astype(object))[:, None]
    start = symbols.lines([line]).get((line, -1), sympy.S.Zero)
    return symbols.combinations(
        weights, dense.rows[kept].tolist(), start, over=common, shortest=True
    )


def _held(program: Program) -> Integers:
    """Return the factors that multiply unknowns, which a term's numbers therefore hide."""
    parametrised = program.parametrised
    return np.setdiff1d(parametrised.plain_factors[parametrised.entries.column >= 0], [0])


def _by_arm(symbols: Symbols) -> dict[sympy.Expr, sympy.Expr]:
    """Write each P(T, Y) as P(T) P(Y | T), if the program has one stratum of potential outcomes."""
    layout = symbols.program.layout
    if layout.kind != "outcomes" or layout.strata or layout.imperfect_records:
        return {}
    pair = layout.treatment, layout.outcome
    swap = {}
    for levels in np.ndindex(*(len(layout.variables[name]) for name in pair)):
        codes = dict(zip(pair, levels, strict=True))
        factors = [
            symbols.statistics.probability(names, given, codes)
            for names, given in ((pair, ()), (pair[:1], ()), (pair[1:], pair[:1]))
        ]
        if UNSEEN not in factors:
            joint, arm, outcome = map(symbols.quantity, factors)
            swap[joint] = arm * outcome
    return swap


def _complete(
    symbols: Symbols, exact: ExactProgram, multiplier: Any = sympy.S.One
) -> list[sympy.Expr]:
    """Return both ends in full. A ratio has them only if its divisor is identified."""
    dense = _Dense.of(symbols.program, exact)
    divisor = sympy.S.One
    if symbols.program.parametrised.ratio:
        least, most = (_terms(symbols, exact, dense, DIVISOR, sign) for sign in (1, -1))
        if len(least) > 1 or least != most:
            raise TooMany
        if symbols.program.layout.problem.data is None:
            positive = min(exact.divisor.values()) >= 0 and not any(exact.free)
        else:
            positive = symbols.value(least[0]) > 0
        if not positive:
            raise TooMany
        (divisor,) = least
    ends = [_terms(symbols, exact, dense, COST, sign) for sign in (1, -1)]
    if divisor != 1 or multiplier != 1:
        ends = [[term * multiplier / divisor for term in terms] for terms in ends]
    on_means = symbols.program.layout.kind == "means"
    if (symbols.restated or on_means) and max(map(len, ends)) <= _MOST_SIMPLIFIED:
        swap = _by_arm(symbols)
        ends = [[symbols.used_up(term.xreplace(swap)) for term in terms] for terms in ends]
        domain = symbols.domain()
        ends = [undominated(terms, side, domain) for terms, side in zip(ends, (1, -1), strict=True)]
    return [extreme(sympy.Max, ends[0]), extreme(sympy.Min, ends[1])]


def _identified(symbols: Symbols) -> sympy.Expr:
    """Return the target of a program whose one unknown in each stratum is 1."""

    def total(line: int) -> sympy.Expr:
        return sympy.Add(
            *(v for part in (True, False) for v in symbols.lines([line], part).values())
        )

    return total(COST) / total(DIVISOR) if symbols.program.parametrised.ratio else total(COST)


def _active(symbols: Symbols, exact: ExactProgram, sign: int, value: float) -> sympy.Expr:
    """Return the one term that gives an end at the data."""
    program = symbols.program
    if math.isinf(value):
        return number(value)
    linear = program.parametrised.at(program.values(symbols.point))
    cost = linear.cost
    lines = [(COST, exact.cost)]
    if linear.divisor is not None:
        upright = oriented(linear)
        assert upright is not None
        assert upright.divisor is not None
        cost = upright.cost - value * upright.divisor
        lines = [*lines, (DIVISOR, exact.divisor)]
    solver = Solver(linear, sign * cost)
    parts = []
    solver.solve()
    for line, target in lines:
        prices = exact.prices(target, *solver.basis()) if exact.choices is None else None
        if prices is None and linear.divisor is None:
            prices = [Fraction(sign * y).limit_denominator(10**6) for y in solver.dual().tolist()]
        if prices is None:
            raise Refused("This ratio's program is too large for a formula.")
        start = symbols.lines([line]).get((line, -1), sympy.S.Zero)
        parts += symbols.combinations(-np.array([prices], dtype=object), range(len(prices)), start)
    if len(parts) == 2 and abs(symbols.value(parts[1])) < 1e-12:
        raise Refused("No one term gives this ratio, since its divisor can be zero.")
    return parts[0] if len(parts) == 1 else parts[0] / parts[1]


@dataclass(frozen=True)
class _Held:
    """Guards a formula whose coefficients hold some quantities at the data's ``values``."""

    values: Mapping[sympy.Symbol, float]
    why: str

    def __call__(self, known: Mapping[sympy.Symbol, Any], result: Any) -> None:
        for symbol, value in self.values.items():
            if not np.allclose(known.get(symbol, value), value, rtol=1e-9, atol=1e-12):
                raise Refused(
                    f"{self.why}, so it does not give the bounds at another {symbol}. Declare a "
                    "study of those data."
                )


@dataclass(frozen=True)
class _StillActive:
    """Guards one term of the lower (``side`` 0) or upper end, by solving the program."""

    sweep: Sweep
    side: int
    data: _Held

    def __call__(self, known: Mapping[sympy.Symbol, Any], result: Any) -> None:
        self.data(known, result)
        parameters = self.sweep.program.layout.problem.parameters
        given = np.broadcast_arrays(result, *(known[each.symbol] for each in parameters))
        table = np.array(given, dtype=float).reshape(len(given), -1).T
        values = table[:, 0]
        points = table[:, 1:]
        for parameter, column in zip(parameters, points.T, strict=True):
            parameter.check(column.min())
            parameter.check(column.max())
        ends = self.sweep.ends(points)[self.side]
        if (
            wrong := ~np.isclose(values, ends, rtol=1e-9, atol=1e-9 * self.sweep.program.size)
        ).any():
            at = dict(zip((p.name for p in parameters), points[wrong.argmax()], strict=True))
            raise Refused(
                f"This formula is one term of the {('lower', 'upper')[self.side]} end, and at "
                f"{assignments(at)} it is no longer the end. Use model.at() or model.grid()."
            )


@dataclass(frozen=True)
class _NotAtNearestFit:
    """Guards a formula on a sample, whose estimate is another where it takes the nearest fit."""

    surface: Any
    data: Mapping[sympy.Symbol, Any]
    other: Guard | None

    def __call__(self, known: Mapping[sympy.Symbol, Any], result: Any) -> None:
        if self.other is not None:
            self.other(known, result)
        if not all(
            np.array_equal(known.get(symbol, value), value) for symbol, value in self.data.items()
        ):
            return
        given = np.broadcast_arrays(
            result, *(known.get(p.symbol, p.start) for p in self.surface.parameters)
        )
        points = np.array(given, dtype=float).reshape(len(given), -1).T[:, 1:]
        for point in points[np.isnan(self.surface.sweep.ends(points)[0])]:
            if self.surface.diagnostics(point):
                raise Refused(
                    "The sample misses the assumptions within noise, so its set is taken at the nearest "
                    "distribution that fits, and the formula at the sample's own cells does not give it."
                )


def _on_sample(bounds: Formula | BoundsFormula, surface: Any) -> Formula | BoundsFormula:
    """Return the formula, made to refuse wherever the surface takes the nearest fit."""
    if not isinstance(bounds, BoundsFormula):
        return bounds
    data = {**bounds.lower.values, **bounds.upper.values}
    ends = bounds.lower, bounds.upper
    return BoundsFormula(
        *(replace(end, guard=_NotAtNearestFit(surface, data, end.guard)) for end in ends)
    )


def _data_values(symbols: Symbols, factors: Integers) -> dict[sympy.Symbol, float]:
    named = [symbols.quantity(factor) for factor in factors.tolist()]
    return {symbol: symbols.values[symbol] for symbol in named}


def _both(
    symbols: Symbols,
    ends: list[sympy.Expr],
    notes: Sequence[str],
    guards: Sequence[Guard | None] = (None, None),
) -> BoundsFormula:
    parts = zip(ends, ("lower", "upper"), guards, strict=True)
    return BoundsFormula(
        *(replace(symbols.formula(e, name, notes), guard=guard) for e, name, guard in parts)
    )


def _active_terms(
    sweep: Sweep, symbols: Symbols, neutral: Floats, notes: Sequence[str]
) -> BoundsFormula:
    """Return the one term of each end that is active at the data, where the whole is out of reach."""
    program = sweep.program
    why = f"The full formula is past the budget ({_MAX_ROWS} rows, {MAX_TERMS:,} candidate terms)"
    if program.parametrised.ratio:
        why = "The estimand is a ratio whose divisor is not identified, or has too many terms"
    if program.layout.problem.data is None:
        raise Refused(f"{why}. With data=, the term that is active there is given.")
    values = [float(end[0]) for end in sweep.ends(neutral[None])]
    if math.isnan(values[0]):
        raise Refused(f"{why}, and no term is active, since nothing fits these cells.")
    exact = exact_program(program, neutral)
    ends = [
        _active(symbols, exact, sign, value) for sign, value in zip((1, -1), values, strict=True)
    ]
    data = _Held(
        _data_values(symbols, program.used_statistics),
        "This formula is the one term active at the data",
    )
    only = f"{why}, so this is only the term active at the data and the neutral point"
    guards = [_StillActive(sweep, side, data) for side in (0, 1)]
    return _both(symbols, ends, [f"{only}; it evaluates only where it is the end.", *notes], guards)


def _from_program(sweep: Sweep, neutral: Floats) -> Formula | BoundsFormula:
    """Return the bounds in observed quantities: complete if that is within the budget."""
    program = sweep.program
    layout = program.layout
    symbols = Symbols(program, neutral)
    if (ends := closed_forms.ends(symbols)) is not None:
        refutable = len(layout.rules) > 1 or layout.instruments
        return _both(symbols, [*map(symbols.used_up, ends)], [_FITS] if refutable else [])
    if layout.structure is not None and not layout.structure.typed and not layout.rules:
        return symbols.formula(_identified(symbols), "effect")
    jumps = any(limit.most == 0 for limit in program.parametrised.applicability)
    if program.nonlinear or sweep.in_matrix.any() or jumps:
        raise Refused(
            "This program has no formula, since it is not linear in its parameters and its "
            "restrictions; program() gives the program itself."
        )
    notes = []
    guard = None
    exact = exact_program(program, neutral)
    held = _held(program)
    if held.size and (rewritten := with_constant_rows(symbols, exact)) is not None:
        with suppress(TooMany):
            return _both(symbols, _complete(symbols, *rewritten), [_FITS])
        symbols.restated = {}
    if held.size:
        shown = ", ".join(str(program.statistics.quantity(k)) for k in held[:4].tolist())
        shown += ", ..." if len(held) > 4 else ""
        if layout.problem.data is None:
            raise Refused(f"The terms of these bounds change with {shown}. Pass data= to get them.")
        notes.append(f"Its coefficients hold {shown} at the data's values.")
        guard = _Held(_data_values(symbols, held), f"This formula's coefficients hold {shown}")
    try:
        ends = _complete(symbols, exact)
    except TooMany:
        return _active_terms(sweep, symbols, neutral, notes)
    return _both(symbols, ends, [*notes, _FITS], (guard, guard))


def formula_of(surface: Any) -> Formula | BoundsFormula:
    """Return the formula of a program's surface."""
    layout = surface.sweep.program.layout
    problem = layout.problem
    plain = not (layout.dropped or layout.not_sharp or layout.instruments or layout.signed)
    if layout.odds is not None and plain and not why_not_derived(problem, ()):
        with suppress(Refused):  # too many strata, or one that lacks an arm
            return held_to(surface, derived_formula(problem, ()))
    bounds = _from_program(surface.sweep, surface.neutral)
    return _on_sample(bounds, surface) if surface.noisy else bounds
