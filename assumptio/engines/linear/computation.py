"""Arithmetic that is recorded once, and then run on arrays, differentiated or printed.

Each term carries a ``witness``: its value modulo a large prime in one model drawn at random. A
rational function that vanishes there vanishes everywhere, but for a chance of about its degree in
2**61 (Schwartz 1980), so no algebra is needed to know what is zero.
"""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

PRIME = 2**61 - 1
#: A kind of step of a printed formula, and then the variables that it concerns.
StepName = tuple[str, ...]


class TracedTerm:
    """One operation on earlier terms. A term with a ``name`` is a step of the printed formula."""

    __slots__ = ("args", "name", "op", "payload", "witness")

    def __init__(
        self, op: str, args: tuple[TracedTerm, ...], witness: int, payload: Any = None
    ) -> None:
        self.op = op
        self.args = args
        self.witness = witness % PRIME
        self.payload = payload
        self.name: StepName | None = None

    def called(self, *name: str) -> TracedTerm:
        if self.args and self.name is None:
            self.name = name
        return self

    def __add__(self, other: TracedTerm) -> TracedTerm:
        return total((self, other))

    def __neg__(self) -> TracedTerm:
        return self if self is ZERO else TracedTerm("neg", (self,), -self.witness)

    def __sub__(self, other: TracedTerm) -> TracedTerm:
        return total((self, -other))

    def __mul__(self, other: TracedTerm) -> TracedTerm:
        if self is ZERO or other is ONE:
            return self
        if other is ZERO or self is ONE:
            return other
        return TracedTerm("mul", (self, other), self.witness * other.witness)

    def __truediv__(self, other: TracedTerm) -> TracedTerm:
        if self is ZERO or other is ONE:
            return self
        inverse = pow(other.witness, -1, PRIME) if other.witness else 0
        return TracedTerm("div", (self, other), self.witness * inverse)


ZERO = TracedTerm("number", (), 0, Fraction(0))
ONE = TracedTerm("number", (), 1, Fraction(1))


def number(value: float) -> TracedTerm:
    """Return the constant that a float prints as."""
    if value in (0, 1):
        return ONE if value else ZERO
    exact = Fraction(repr(float(value)))
    return TracedTerm("number", (), exact.numerator * pow(exact.denominator, -1, PRIME), exact)


def leaf(key: Hashable, witness: int) -> TracedTerm:
    """Return an input."""
    return TracedTerm("leaf", (), witness, key)


def total(terms: Iterable[TracedTerm]) -> TracedTerm:
    """Return a sum."""
    parts = tuple(term for term in terms if term is not ZERO)
    if len(parts) < 2:
        return parts[0] if parts else ZERO
    return TracedTerm("add", parts, sum(part.witness for part in parts))


def dot(left: Iterable[TracedTerm], right: Iterable[TracedTerm]) -> TracedTerm:
    """Return a sum of products."""
    return total([a * b for a, b in zip(left, right, strict=True)])


def held(term: TracedTerm) -> TracedTerm:
    """Return the same value, as a weight whose own sampling error does not reach the result."""
    return TracedTerm("held", (term,), term.witness)


class Operation(NamedTuple):
    """A term whose arguments are positions in a computation."""

    op: str
    args: tuple[int, ...]
    payload: Any
    name: StepName | None


def _apply(op: str, values: list[Any]) -> Any:
    first = values[0]
    if op == "mul":
        return first * values[1]
    if op == "add":
        return sum(values[1:], first)
    if op == "div":
        return first / values[1]
    if op == "neg":
        return -first
    if op == "sqrt":
        return np.sqrt(first)
    return np.where(first > 0, first, np.nan) if op == "positive" else first


class Computation:
    """The operations that some terms need, in order."""

    def __init__(self, results: Sequence[TracedTerm]) -> None:
        self.operations: list[Operation] = []
        position: dict[TracedTerm, int] = {}
        stack = list(results[::-1])
        while stack:
            if (term := stack[-1]) in position:
                stack.pop()
            elif waiting := [arg for arg in term.args if arg not in position]:
                stack += waiting[::-1]
            else:
                position[term] = len(self.operations)
                args = tuple(position[arg] for arg in term.args)
                self.operations.append(Operation(term.op, args, term.payload, term.name))
        self.results = [position[term] for term in results]
        self.leaves = {o.payload: at for at, o in enumerate(self.operations) if o.op == "leaf"}

    def reached_from(self, keys: Iterable[Hashable]) -> list[int]:
        """Return the positions whose values depend on these inputs."""
        reached = {self.leaves[key] for key in keys if key in self.leaves}
        for at, operation in enumerate(self.operations):
            if not reached.isdisjoint(operation.args):
                reached.add(at)
        return sorted(reached)

    def run(
        self,
        inputs: Mapping[Any, Any],
        earlier: Sequence[Any] | None = None,
        changed: Iterable[int] = (),
    ) -> list[Any]:
        """Return every value; or, given an ``earlier`` run, compute only the ``changed`` ones."""
        values: list[Any] = list(earlier or [None] * len(self.operations))
        with np.errstate(all="ignore"):
            for at in changed if earlier else range(len(values)):
                op, args, payload, _ = self.operations[at]
                if args:
                    values[at] = _apply(op, [values[arg] for arg in args])
                else:
                    values[at] = inputs[payload] if op == "leaf" else np.float64(payload)
        return values

    def gradient(self, values: Sequence[Any]) -> dict[Any, Any]:
        """Return the first result's derivative by each input that moves it, in one pass back."""
        slopes: dict[int, Any] = {self.results[0]: 1.0}
        with np.errstate(all="ignore"):
            for at in range(self.results[0], -1, -1):
                op, args, _, _ = self.operations[at]
                if not args or at not in slopes or op == "held":
                    continue
                slope = slopes.pop(at)
                if op == "mul":
                    parts = [slope * values[args[1]], slope * values[args[0]]]
                elif op == "div":
                    parts = [slope / values[args[1]], -slope * values[at] / values[args[1]]]
                elif op == "sqrt":
                    parts = [slope / (2 * values[at])]
                else:
                    parts = [-slope if op == "neg" else slope] * len(args)
                for arg, part in zip(args, parts, strict=True):
                    slopes[arg] = slopes[arg] + part if arg in slopes else part
        return {key: slopes[at] for key, at in self.leaves.items() if at in slopes}

    def divides_by_zero(self, values: Sequence[Any], among: Iterable[int]) -> Any:
        """Return where a divisor ``among`` these positions is zero, or what rounding left of zero.

        A quotient under a square root is passed over: its pole is the edge of what is possible.
        """
        rooted = {o.args[0] for o in self.operations if o.op in ("sqrt", "positive")}
        quotients = (
            o for at, o in enumerate(self.operations) if o.op == "div" and at not in rooted
        )
        divisors = {o.args[1] for o in quotients}.intersection(among)
        zero = self._zeros(values, max(divisors, default=-1) + 1)
        return reduce(operator.or_, (zero[at] for at in divisors), np.False_)

    def _zeros(self, values: Sequence[Any], count: int) -> list[Any]:
        """Return where each of the first values is zero, but for rounding."""
        zero: list[Any] = []
        for value, (op, args, _, _) in zip(values[:count], self.operations, strict=False):
            if op == "add":
                cancels = abs(value) <= 1e-12 * sum(abs(values[arg]) for arg in args)
                zero.append(cancels | reduce(operator.and_, (zero[arg] for arg in args)))
            elif op == "mul":
                zero.append(zero[args[0]] | zero[args[1]])
            else:
                zero.append(zero[args[0]] if args else value == 0)
        return zero
