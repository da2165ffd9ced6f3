"""Quantities built from E and P, as linear forms or ratios of them."""

from __future__ import annotations

from typing import NamedTuple

from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.unknowns import Unknowns
from assumptio.engines.convex.variables import Span, evaluate, span
from assumptio.language.terms import Node
from assumptio_solvers.cell_programs import AffineForms, reciprocal

MOST_PIECES = 256


class NotLinear(Exception):
    """The quantity is not of the form asked for."""


def ranges(layout: Layout) -> dict[str, Span]:
    """Return the range that each numeric variable is known to have."""
    spans = {}
    for name, variable in layout.variables.items():
        if not variable.levels.factor or variable.levels.scores is not None:
            spans[name] = float(variable.numbers.min()), float(variable.numbers.max())
    if layout.kind == "means" or layout.odds is not None or layout.outcome not in layout.variables:
        spans[layout.outcome] = layout.support
    return spans


def _number(node: Node) -> float | None:
    return None if node.variables else float(evaluate(node, lambda _: None))


class _RatioOfForms(NamedTuple):
    """A numerator, any denominator, and the tree that tells denominators apart."""

    top: AffineForms
    bottom: AffineForms | None = None
    key: Node | None = None

    def over(self, other: _RatioOfForms, number: float | None) -> _RatioOfForms:
        """Return it over the other's denominator, if it is a plain ``number``."""
        if number is None or other.bottom is None:
            return self
        return other._replace(top=other.bottom * number)


def _has_measure(node: Node) -> bool:
    return any(part.op in ("E", "P") for part in node.walk())


def _of_measure(unknowns: Unknowns, node: Node) -> _RatioOfForms:
    term, *conditions = node.args
    if not conditions:
        return _RatioOfForms(unknowns.mean(term))
    (given,) = conditions
    total = unknowns.mean(term, given)
    if unknowns.observes(given) and not unknowns.layout.at_every_row:
        return _RatioOfForms(total.times(reciprocal(unknowns.statistics.event(given))))
    return _RatioOfForms(total, unknowns.mean(given), given)


def _parts(unknowns: Unknowns, node: Node, positive: bool) -> _RatioOfForms:
    if not _has_measure(node):
        return _RatioOfForms(AffineForms.of(0, -1, _number(node)))
    if node.op in ("E", "P"):
        return _of_measure(unknowns, node)
    if node.op not in ("+", "-", "*", "/"):
        raise NotLinear
    a, b = (_parts(unknowns, side, positive) for side in node.args)
    left, right = (None if _has_measure(side) else _number(side) for side in node.args)
    if node.op == "*" and left is not None:
        return b._replace(top=b.top * left)
    if node.op == "*" and right is not None:
        return a._replace(top=a.top * right)
    if node.op == "/" and right:
        return a._replace(top=a.top * (1 / right))
    a = a.over(b, left)
    b = b.over(a, right)
    if node.op == "*" or a.key != b.key:
        raise NotLinear
    if node.op != "/":
        return a._replace(top=a.top + b.top if node.op == "+" else a.top - b.top)
    if positive and span(node.args[1], ranges(unknowns.layout))[0] < 0:
        raise NotLinear
    return _RatioOfForms(a.top, b.top, Node("/", (node.args[1],)))


def ratio_of(
    unknowns: Unknowns, node: Node, positive: bool = False
) -> tuple[AffineForms, AffineForms | None]:
    """Return a quantity's numerator and any denominator, which ``positive`` wants not negative."""
    return _parts(unknowns, node, positive)[:2]


def convex_pieces(unknowns: Unknowns, node: Node, sign: float = 1.0) -> list[AffineForms]:
    """Return the linear forms of which ``sign`` times the quantity is the largest."""
    if not any(part.op == "abs" and part.variables for part in node.walk()) or node.op in (
        "E",
        "P",
    ):
        top, bottom = ratio_of(unknowns, node)
        if bottom is not None:
            raise NotLinear
        return [top * sign]
    if node.op == "abs" and sign >= 0:
        return [
            piece for way in (sign, -sign) for piece in convex_pieces(unknowns, node.args[0], way)
        ]
    if node.op in ("+", "-"):
        left = convex_pieces(unknowns, node.args[0], sign)
        right = convex_pieces(unknowns, node.args[1], sign if node.op == "+" else -sign)
        if len(left) * len(right) <= MOST_PIECES:
            return [a + b for a in left for b in right]
    if node.op in ("*", "/") and (number := _number(node.args[1])):
        return convex_pieces(
            unknowns, node.args[0], sign * (number if node.op == "*" else 1 / number)
        )
    if node.op == "*" and (number := _number(node.args[0])):
        return convex_pieces(unknowns, node.args[1], sign * number)
    raise NotLinear
