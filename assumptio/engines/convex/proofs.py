"""Proof with every bound: a distribution that attains it, and multipliers that forbid more."""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from assumptio.engines.convex.program import Program
from assumptio.engines.convex.sweep import Sweep
from assumptio.errors import Refused
from assumptio.results.proofs import Certificate, Multipliers, Witness
from assumptio_solvers.arrays import Floats
from assumptio_solvers.linear_programs import LinearProgram, Repair, Solver, orientation, oriented
from assumptio_solvers.rational import ExactProgram, Line, fraction

_NEAR = 1e-9  # how far, in the target's own size, a proved end may lie outside the reported one


def witness(sweep: Sweep, point: Floats, end: str) -> Witness:
    """Return a distribution at one end."""
    program = sweep.program
    side = int(end == "upper")
    value = float(sweep.ends(point[None])[side][0])
    if math.isnan(value):
        raise Refused(
            "The set at these very cells is empty, so it has no witness; see .refutation."
        )
    if math.isinf(value):
        raise Refused(f"The {end} end is infinite, so no distribution attains it.")
    linear = program.at(point)
    solver = None
    if program.nonlinear:
        from assumptio.engines.convex import in_cvxpy

        x = in_cvxpy.solve(program, linear, point)[side].unknowns
        assert x is not None
    else:
        upright = linear if linear.divisor is None else oriented(linear)
        assert upright is not None
        flat = upright if upright.divisor is None else upright.homogeneous
        solver = Solver(flat, (1 - 2 * side) * flat.cost)
        solver.solve()
        x = solver.primal()
        if linear.divisor is not None:
            if x[-1] <= 0:
                raise Refused(f"The {end} end is a limit, which no distribution attains.")
            x = x[:-1] / x[-1]
    return Witness(end, value, program.unknowns.frame(x, solver))


def exact_program(program: Program, point: Floats) -> ExactProgram:
    """Return the program at a point, in fractions of the cells' masses."""
    exact = program.statistics.exact_values()
    exact[1 : len(point) + 1] = (fraction(min(value, 1e300)) for value in point.tolist())
    # Every unknown is a probability, or a part of a mean that lies in [0, 1] centred and scaled.
    cap = None if program.parametrised.free.any() else 1.0
    return ExactProgram.of(program.parametrised, program.values(point), exact.__getitem__, cap)


def _candidates(exact: ExactProgram, solver: Solver, target: Line) -> Iterator[Multipliers]:
    """Yield rational versions of a solver's dual, the simplest first."""
    dual = np.where(solver.program.equal, solver.dual(), np.maximum(solver.dual(), 0)).tolist()
    simple = {y: Fraction(y).limit_denominator(1000) for y in set(dual)}
    yield tuple(simple[y] for y in dual)
    if exact.choices is None and (prices := exact.prices(target, *solver.basis())) is not None:
        yield tuple(prices)
    yield tuple(map(Fraction, dual))


def _best_floor(
    exact: ExactProgram, linear: LinearProgram, target: Line
) -> tuple[Fraction, Multipliers] | None:
    """Return the least value of a target that multipliers prove, within rounding of the optimum."""
    cost = np.zeros(len(linear.free) + 1)
    cost[list(target)] = [float(value) for value in target.values()]
    solver = Solver(linear, cost)
    if not math.isfinite(value := solver.solve()):
        return None
    proved = []
    for multipliers in _candidates(exact, solver, target):
        if (floor := exact.floor(target, multipliers)) is not None:
            proved.append((floor, multipliers))
            if floor >= value - 1e-14 * np.abs(cost).max():
                break
    return max(proved, key=lambda pair: pair[0], default=None)


def contradiction(
    exact: ExactProgram, linear: LinearProgram, loose: np.ndarray | None = None
) -> Multipliers:
    """Return multipliers under which the rows add up to something false (Farkas 1902)."""
    for rows in (loose, np.ones(len(linear.equal), bool)):
        repair = None if rows is None else Repair(linear, rows)
        if repair is not None and repair.nearest(linear.constant) is not None:
            break
    assert repair is not None
    dual = np.where(
        linear.equal, repair.solver.dual(), np.maximum(repair.solver.dual(), 0)
    ).tolist()
    options = [tuple(Fraction(y).limit_denominator(1000) for y in dual), tuple(map(Fraction, dual))]
    if exact.choices is None and not any((exact.floor({}, each) or 0) > 0 for each in options):
        # A free unknown needs its column to cancel exactly, so solve for that on the basis.
        columns, tight = repair.solver.basis()
        moved = repair.moved(columns)
        fixed = {row: options[0][row] for row in moved.tolist()}
        target: Line = {}
        for row, y in fixed.items():
            for column, value in exact.rows[row].items():
                target[column] = target.get(column, Fraction(0)) - y * value
        prices = exact.prices(
            target, columns[columns < len(linear.free)], np.setdiff1d(tight, moved)
        )
        options += [tuple(fixed.get(row, y) for row, y in enumerate(prices))] if prices else []
    return next((each for each in options if (exact.floor({}, each) or 0) > 0), options[-1])


def _ratio_end(
    exact: ExactProgram, linear: LinearProgram, sign: int, way: int, value: float
) -> tuple[Fraction, Multipliers] | None:
    """Prove the simple fraction that the end rounds to if it can be, else an end just outside."""
    simple = Fraction(value).limit_denominator(10**6)
    scale = max(abs(value), 1.0)
    bounds = [Fraction(value - sign * step * scale) for step in (1e-11, _NEAR)]
    for bound in [simple] * (abs(simple - value) < 1e-11 * scale) + bounds:
        floor = _best_floor(exact, linear, exact.against(sign * way, bound))
        if floor is not None and floor[0] >= 0:
            return bound, floor[1]
    return None


def certificate(sweep: Sweep, point: Floats) -> Certificate:
    """Return the proof of both ends, or of emptiness."""
    program = sweep.program
    if program.nonlinear:
        raise Refused("A Restrict that is not linear leaves no linear program to certify.")
    linear = program.at(point)
    exact = exact_program(program, point)
    labels = tuple(each.label for each in program.constraints for _ in each.rows)
    values = [float(end[0]) for end in sweep.ends(point[None])]
    if math.isnan(values[0]):
        if not math.isnan(Solver(linear, 0 * linear.cost).solve()):
            raise Refused("The estimand is undefined here, so there is no bound to prove.")
        return Certificate(None, None, contradiction(exact, linear), (), True, exact, labels)
    sign_proof = None
    way = 1 if linear.divisor is None else orientation(linear)
    plain = exact.floor(exact.divisor, [Fraction(0)] * len(labels))
    if way < 0 or (way and (plain is None or plain < 0)):
        signed = _best_floor(exact, linear, {k: way * v for k, v in exact.divisor.items()})
        sign_proof = None if signed is None else (way, signed[1])
    ends: list[tuple[Fraction | None, Multipliers]] = []
    for sign, value in zip((1, -1), values, strict=True):
        if math.isinf(value):
            ends.append((None, ()))
            continue
        if linear.divisor is not None:
            proof = _ratio_end(exact, linear, sign, way, value)
        elif (proof := _best_floor(exact, linear, exact.against(sign, Fraction(0)))) is not None:
            proof = sign * proof[0], proof[1]
        if proof is None or abs(proof[0] - value) > 2 * _NEAR * max(program.size, abs(value)):
            raise Refused("The solver's answer is too near a tie to be proved in exact arithmetic.")
        ends.append(proof)
    (lower, below), (upper, above) = ends
    return Certificate(lower, upper, below, above, False, exact, labels, sign_proof)
