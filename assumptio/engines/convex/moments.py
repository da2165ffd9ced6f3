"""Fill the cells from stated moments or, with no data at all, with placeholders."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np
from scipy import linalg, sparse

from assumptio.data.summaries import Moments
from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.variables import Coded, Variable, affine, evaluate
from assumptio.errors import InputError, Refused, listing
from assumptio.language.terms import Node
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.linear_programs import LinearProgram, Solver, scale_of

MAX_CELLS = 1_000


class CrossClassification(Protocol):
    """Every combination of some variables' levels. Totals are of (outcome - centre) / scale."""

    layout: Layout
    variables: dict[str, Variable]
    codes: dict[str, Integers]
    size: int
    on_means: bool
    centre: float
    scale: float

    def holds(self, event: Node) -> Any:
        """Return whether the event holds in each cell."""


def _equation(cells: CrossClassification, key: Node, value: float) -> Floats | None:
    """Write a moment as a linear equation in the cells' masses and totals, if it is one."""
    outcome = cells.layout.outcome
    if key.op == "cov" or key.intervened or (cells.on_means and not affine(key, outcome)):
        return None
    if not set(key.variables) <= {*cells.codes, *[outcome] * cells.on_means}:
        return None

    def term(y: float) -> Any:
        def lookup(node: Node) -> Any:
            name = node.args[0]
            return Coded(cells.variables[name], cells.codes[name]) if name in cells.codes else y

        return evaluate(key.args[0], lookup)

    inside = cells.holds(key.args[1]) if key.args[1:] else np.ones(cells.size)
    slope = (term(1.0) - term(0.0)) * cells.scale
    line = np.concatenate([inside * (term(cells.centre) - value), inside * slope])
    return line / scale_of(line)


def fill(cells: CrossClassification) -> tuple[Floats, Floats, Floats | None, tuple[str, ...]]:
    """Return masses and totals that have the moments, and the directions that these leave open.

    Last comes a reason why the set is not sharp, if some moments are of no use to the program.
    """
    layout = cells.layout
    size = cells.size
    if not isinstance(data := layout.problem.data, Moments):
        return np.full(size, 1 / size), np.zeros(size), None, ()
    if size > MAX_CELLS:
        raise Refused(f"Moments may describe {MAX_CELLS:,} cells, not {size:,}; use a Population.")
    equations = {key: _equation(cells, key.node, value) for key, value in data.values}
    idle = [key for key, line in equations.items() if line is None and not key.node.intervened]
    not_sharp = (f"The program does not use {listing(idle, 4)}.",) if idle else ()
    lines = np.array(
        [np.repeat([1.0, 0.0], size), *(v for v in equations.values() if v is not None)]
    )
    # Spread the mass over as many cells as can hold any: maximise the least mass, as a last column.
    eye = np.eye(size)
    blank = np.zeros((size, size))
    ones = np.ones((size, 1))
    rows = [np.column_stack([lines, np.zeros(len(lines))]), np.hstack([eye, blank, -ones])]
    lo, hi = ((end - cells.centre) / cells.scale for end in layout.support)
    for end, sign in ((lo, 1), (hi, -1)) if cells.on_means else ():
        rows += [sign * np.hstack([-end * eye, eye, 0 * ones])] if np.isfinite(end) else []
    matrix = np.vstack(rows)
    index = np.arange(len(matrix))
    cost = np.append(np.zeros(2 * size), [-1.0, 0.0])
    free = np.arange(2 * size + 1) // size == 1
    linear = LinearProgram(
        sparse.csc_array(matrix), -1.0 * (index == 0), index < len(lines), free, cost
    )
    solver = Solver(linear, cost)
    if np.isnan(solver.solve()):
        raise InputError(
            "No distribution has these Moments, with the outcome in its range. Check them, and "
            "leave out any that follows from the others if it was rounded."
        )
    mass, totals = np.round(solver.primal()[:-1], 15).reshape(2, size)
    return np.where(mass > 1e-13, mass, 0.0), totals, linalg.null_space(lines), not_sharp
