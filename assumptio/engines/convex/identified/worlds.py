"""Read an estimand as arithmetic on means, each of which concerns a single intervention."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from assumptio.engines.convex.variables import named, pieces
from assumptio.graph import Graph
from assumptio.language.declaration import Level
from assumptio.language.terms import Node

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


class SeveralWorlds(Exception):
    """The estimand compares a unit with itself under other interventions, which ID does not cover."""


class WorldMean(NamedTuple):
    """The mean of ``term``, among the units that meet ``condition``, under one ``setting``."""

    term: Node
    condition: Node | None
    setting: tuple[tuple[str, Level], ...]

    @property
    def outcomes(self) -> tuple[str, ...]:
        return _read(self.term)

    @property
    def given(self) -> tuple[str, ...]:
        return () if self.condition is None else _read(self.condition)


def _read(node: Node) -> tuple[str, ...]:
    return tuple(dict.fromkeys(part.args[0] for part in named(node)))


def _in_one_world(graph: Graph, term: Node, condition: Node | None) -> WorldMean:
    variables = [*named(term), *(() if condition is None else named(condition))]
    setting: dict[str, Level] = {}
    for name, value in (pair for variable in variables for pair in variable.args[1:]):
        if value.op != "const" or setting.setdefault(name, value.args[0]) != value.args[0]:
            raise SeveralWorlds
    for name, *pairs in (variable.args for variable in variables):
        # A variable need not name the interventions that cannot reach it.
        if graph.ancestors(name, avoid=[key for key, _ in pairs]).intersection(setting):
            raise SeveralWorlds
    return WorldMean(term, condition, tuple(sorted(setting.items())))


def combined(graph: Graph, node: Node, mean_of: Callable[[WorldMean], Any]) -> Any:
    """Return a quantity's value, when ``mean_of`` gives that of each mean in it."""
    if node.op == "const":
        return node.args[0]
    if node.op in _ARITHMETIC:
        left, right = (combined(graph, side, mean_of) for side in node.args)
        if node.op == "/" and not node.args[0].variables:
            return right / right / right * left  # an Estimate has no reflected division
        return _ARITHMETIC[node.op](left, right)
    if node.op not in ("E", "P"):
        raise SeveralWorlds
    condition = node.args[1] if len(node.args) > 1 else None
    total: Any = 0
    for multiple, term in pieces(node.args[0]):
        is_number = term.op == "const"
        mean = term.args[0] if is_number else mean_of(_in_one_world(graph, term, condition))
        total = total + (int(multiple) if multiple == int(multiple) else multiple) * mean
    return total


def means_in(graph: Graph, node: Node) -> list[WorldMean]:
    """Return the distinct means of a quantity."""
    means: dict[WorldMean, None] = {}
    for measure in node.walk():
        if measure.op in ("E", "P"):
            condition = measure.args[1] if len(measure.args) > 1 else None
            terms = (term for _, term in pieces(measure.args[0]) if term.op != "const")
            means |= dict.fromkeys(_in_one_world(graph, term, condition) for term in terms)
    return list(means)
