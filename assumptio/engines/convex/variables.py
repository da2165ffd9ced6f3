"""Discrete variables, and the values that terms take over arrays of their levels."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from assumptio.data.columns import Column
from assumptio.data.table import OPERATIONS
from assumptio.errors import InputError, listing
from assumptio.language.declaration import Level
from assumptio.language.terms import COMPARISONS, Node
from assumptio_solvers.arrays import Floats, Integers

Span = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Variable:
    """A variable's levels in order, as a column with one row for each. NaN may be the last."""

    levels: Column

    @classmethod
    def of(cls, column: Column, more: Iterable[Level] = ()) -> Variable:
        """Take the levels seen in a column, and ``more``."""
        codes = [column.find(level) for level in more]
        values = np.union1d(column.seen, [value for value in codes if value is not None])
        return cls(replace(column, values=np.append(values, [np.nan] * bool(column.missing.any()))))

    @classmethod
    def listed(cls, name: str, levels: Iterable[Level], ordered: bool = True) -> Variable:
        labels = tuple(levels)
        if not any(isinstance(label, str) for label in labels):
            numbers = Column(name, np.unique(np.array(labels, dtype=float)))
            return cls.of(numbers.restricted(labels) if ordered else numbers)
        return cls(Column(name, np.arange(len(labels), dtype=float), labels, None, ordered))

    def __len__(self) -> int:
        return len(self.levels.values)

    @property
    def name(self) -> str:
        return self.levels.name

    @cached_property
    def labels(self) -> tuple[Level, ...]:
        return tuple("missing" if np.isnan(v) else self.levels.label(v) for v in self.levels.values)

    @property
    def numbers(self) -> Floats:
        return self.levels.numbers()

    def code(self, level: Level) -> int:
        """Return the position of a level."""
        if level in self.labels:
            return self.labels.index(level)
        if not (hits := np.flatnonzero(self.levels.values == self.levels.find(level))).size:
            raise InputError(
                f"No row has {self.name} = {level!r}; it takes {listing(self.labels, 6)}. "
                "Correct the level (for an effect, with contrast=(control, treated)), or declare "
                "it with Levels."
            )
        return int(hits[0])

    def codes(self, values: Floats) -> Integers:
        """Return the position of each entry of a column's values."""
        order = np.argsort(self.levels.values)
        return order[np.searchsorted(self.levels.values[order], values)]

    def set_to(self, value: Node, lookup: Callable[[Node], Any]) -> Any:
        """Return the position of the level to which an intervention sets the variable."""
        if value.op == "const":
            return self.code(value.args[0])
        matches = np.asarray(evaluate(value, lookup))[..., None] == self.numbers
        if not matches.any(axis=-1).all():
            raise InputError(
                f"{self.name!r} is set to {value}, which is not always one of its levels."
            )
        return matches.argmax(axis=-1)

    def check_rises_with_numbers(self, rule: object) -> None:
        """A mean is of the numbers, so a rule that bounds it must share their order."""
        if self.levels.reordered:
            raise InputError(
                f"The levels of {self.name!r} are declared in the order {listing(self.labels)}, but "
                f"the effect is on the mean of their numbers, so {rule!r} could point either way. "
                "Declare the levels rising, with decreasing=True if the numbers fall; or recode."
            )

    def check_order(self) -> None:
        if not self.levels.ordered:
            raise InputError(f"The levels of {self.name!r} have no order; give Levels.")
        if self.levels.missing.any():
            raise InputError(f"{self.name!r} has missing values, so its levels have no order.")


@dataclass(frozen=True, eq=False)
class Coded:
    """An array of a variable's levels."""

    variable: Variable
    codes: Integers


def _numbers(value: Any) -> Any:
    if isinstance(value, str):
        raise InputError(f"The label {value!r} can only be compared with a variable.")
    return value.variable.numbers[value.codes] if isinstance(value, Coded) else value


def _compared(op: str, left: Any, right: Any) -> Any:
    """Compare levels by position where they are labels, and otherwise by number."""
    coded = left if isinstance(left, Coded) else right
    other = right if coded is left else left
    if isinstance(coded, Coded) and isinstance(other, str) and coded.variable.levels.value_labels:
        levels = coded.variable.levels
        other = levels.label(levels.code(other))
        left, right = (coded, other) if coded is left else (other, coded)
    if isinstance(coded, Coded) and (variable := coded.variable).levels.factor:
        alike = isinstance(other, Coded) and other.variable is variable
        scored = variable.levels.scores is not None and not variable.levels.reordered
        if alike or isinstance(other, str) or (isinstance(other, int | float) and not scored):
            if op not in ("==", "!="):
                variable.check_order()
            sides = (s.codes if isinstance(s, Coded) else variable.code(s) for s in (left, right))
            return OPERATIONS[op](*sides)
    return OPERATIONS[op](_numbers(left), _numbers(right))


def evaluate(node: Node, lookup: Callable[[Node], Any]) -> Any:
    """Return a term's numbers, when ``lookup`` gives each variable in it as Coded or as numbers."""

    def value(part: Node) -> Any:
        if part.op == "const":
            return part.args[0]
        if part.op == "var":
            return lookup(part)
        sides = [value(child) for child in part.args]
        if part.op in COMPARISONS:
            return _compared(part.op, *sides) * 1.0
        with np.errstate(all="ignore"):
            return OPERATIONS[part.op](*(np.asarray(_numbers(side), float) for side in sides)) * 1.0

    if not np.isfinite(numbers := _numbers(value(node))).all():
        raise InputError(f"{node} is not a finite number for every unit; rewrite it.")
    return numbers


def span(node: Node, ranges: Mapping[str, Span]) -> Span:
    """Return an interval that holds a term or a quantity, whatever the data."""
    if node.op == "const":
        return node.args[0], node.args[0]
    if node.op == "var":
        return ranges.get(node.args[0], (-np.inf, np.inf))
    if node.op == "E":
        return span(node.args[0], ranges)
    if node.op in (*COMPARISONS, "&", "|", "~", "P"):
        return 0.0, 1.0
    if node.op in ("+", "-", "*", "/"):
        (a, b), (c, d) = (span(side, ranges) for side in node.args)
        if node.op in "+-":
            return (a + c, b + d) if node.op == "+" else (a - d, b - c)
        if node.op == "/" and c >= 0 and d > 0:
            greatest = 1 / c if c else np.inf
            c = 1 / d
            d = greatest
        elif node.op == "/":
            return -np.inf, np.inf
        corners = [x * y if x and y else 0.0 for x in (a, b) for y in (c, d)]
        return min(corners), max(corners)
    return -np.inf, np.inf


def named(node: Node) -> list[Node]:
    """Return every variable in a tree, with its interventions."""
    return [part for part in node.walk() if part.op == "var"]


def affine(node: Node, name: str) -> bool:
    """Whether every term in the tree is linear in the variable and its potential values."""
    holding = [child for child in node.children if name in child.variables]
    if not holding:
        return True
    if node.op in ("E", "P"):
        return holding == [node.args[0]] and affine(node.args[0], name)
    population = any(part.op in ("E", "P") for part in node.walk())
    scaled = holding == [node.args[0]] if node.op == "/" else node.op == "*" and len(holding) == 1
    return (population or scaled or node.op in ("+", "-")) and all(affine(c, name) for c in holding)


def pieces(term: Node, sign: float = 1.0) -> list[tuple[float, Node]]:
    """Split a term into the parts that it adds up, each with its multiple."""
    if term.op in ("+", "-"):
        return pieces(term.args[0], sign) + pieces(term.args[1], -sign if term.op == "-" else sign)
    for number, other in (term.args, term.args[::-1]) if term.op == "*" else ():
        if number.op == "const" and not isinstance(number.args[0], str):
            return pieces(other, sign * number.args[0])
    return [(sign, term)]


def variable(name: str, settings: Mapping[str, Level] | None = None) -> Node:
    """Return the tree of a variable, with others set to levels."""
    pairs = sorted((settings or {}).items())
    return Node("var", (name, *((key, Node("const", (level,))) for key, level in pairs)))
