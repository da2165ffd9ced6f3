"""Quantities built from E and P, as linear forms or ratios of them."""

from __future__ import annotations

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


def _parts(
    unknowns: Unknowns, node: Node, positive: bool
) -> tuple[AffineForms, AffineForms | None, Node | None]:
    """Return a numerator, any denominator, and the tree that tells denominators apart."""
    if not any(part.op in ("E", "P") for part in node.walk()):
        return AffineForms.of(0, -1, _number(node)), None, None
    if node.op in ("E", "P"):
        term = node.args[0]
        given = node.args[1] if node.args[1:] else None
        if given is None:
            return unknowns.mean(term), None, None
        if unknowns.observes(given) and not unknowns.layout.at_every_row:
            return (
                unknowns.mean(term, given).times(reciprocal(unknowns.statistics.event(given))),
                None,
                None,
            )
        return unknowns.mean(term, given), unknowns.mean(given), given
    if node.op not in ("+", "-", "*", "/"):
        raise NotLinear
    (a, over_a, key_a), (b, over_b, key_b) = (
        _parts(unknowns, side, positive) for side in node.args
    )
    left, right = (
        None if any(p.op in ("E", "P") for p in s.walk()) else _number(s) for s in node.args
    )
    if node.op == "*" and left is not None:
        return b * left, over_b, key_b
    if node.op in "*/" and right is not None and (right or node.op == "*"):
        return a * (right if node.op == "*" else 1 / right), over_a, key_a
    if left is not None and over_b is not None:
        a = over_b * left
        over_a = over_b
        key_a = key_b
    if right is not None and over_a is not None:
        b = over_a * right
        key_b = key_a
    if node.op == "*" or key_a != key_b:
        raise NotLinear
    if node.op != "/":
        return (a + b if node.op == "+" else a - b), over_a, key_a
    if positive and span(node.args[1], ranges(unknowns.layout))[0] < 0:
        raise NotLinear
    return a, b, Node("/", (node.args[1],))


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
