"""Fit a formula to the page."""

from itertools import count
from typing import Any

import pandas as pd

from assumptio.report.blocks import MOST_ROWS, Block, table_block

_MOST_EQUATIONS = 50
_MOST_STEPS = 8
_LINE, _LONGEST = 100, 300  # characters: what fits across a page, and what is worth scrolling
_LONG_NAME = 14


def _length(expr: Any) -> int:
    import sympy

    return len(sympy.sstr(expr, order="none"))


def _short_names(equations: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """Return p1, p2, ... for the inputs with long names, if some line would not otherwise fit."""
    import sympy

    if all(_length(right) <= _LINE for _, right in equations):
        return {}
    defined = {left for left, _ in equations}
    used = set().union(*(right.free_symbols for _, right in equations))
    long = sorted((each for each in used - defined if len(each.name) > _LONG_NAME), key=str)
    fresh = (sympy.Symbol(f"p{number}") for number in count(1))
    return dict(zip(long, (each for each in fresh if each not in used | defined), strict=False))


def formula_blocks(formula: Any) -> list[Block]:
    """Return the equations, with a line for each term of a long maximum or minimum."""
    import sympy

    equations, notes = formula.equations(), list(formula.notes)
    if len(formula.steps) > _MOST_STEPS or any(_length(p) > _LONGEST for _, p in formula.steps):
        equations = equations[: -len(formula.steps)]
        notes.append("formula().steps defines its parts.")
    lines: list[tuple[Any, Any]] = []
    openings = {}
    for left, right in equations:
        if isinstance(right, sympy.Max | sympy.Min) and len(right.args) > 2:
            which = "greatest" if isinstance(right, sympy.Max) else "least"
            openings[len(lines)] = f"{left.name} is the {which} of {len(right.args)} terms:"
            lines += [(None, term) for term in right.args]
        else:
            lines.append((left, right))
    short = _short_names(lines)
    too_long = [Block("text", "The closed form is too long to print here; formula() returns it.")]
    if len(lines) > _MOST_EQUATIONS or len(short) > MOST_ROWS:
        return too_long
    blocks = []
    for position, (left, right) in enumerate(lines):
        with sympy.evaluate(False):  # simplifying a maximum compares every pair of its terms
            written = right.xreplace(short)
        if _length(written) > _LONGEST:
            return too_long
        blocks += [Block("text", openings[position])] if position in openings else []
        blocks.append(Block("equation", content=(left, written)))
    if short:
        key = [(new.name, old.name) for old, new in short.items()]
        blocks.append(table_block(pd.DataFrame(key, columns=["symbol", "stands for"]), ""))
    return blocks + [Block("text", " ".join(notes))] * bool(notes)
