"""The set at the nearest cells that fit, for a sample that noise alone has taken out of the model.

Nearest means the least total change to the cells' probabilities, or to their totals of the outcome.
The shares of the strata, the instruments and the arms stay as observed where they can. Several tables
may be equally near, and the set is the union of theirs, so no solver's choice decides it.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from assumptio.engines.convex.formulation import THE_DATA
from assumptio.engines.convex.program import Program
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.linear_programs import TOLERANCE, LinearProgram, Repair, Solver


class NearestFit(NamedTuple):
    """The program over all the nearest tables, and their ``distance`` from the data."""

    linear: LinearProgram
    distance: float


def observed_rows(program: Program) -> tuple[Mask, Integers]:
    """Return the rows that tie the unknowns to the cells, and the arm of each; -1 if it has none."""
    rows = np.zeros(len(program.parametrised.equal), bool)
    arms = np.full(len(rows), -1)
    for placed in program.constraints:
        stated = placed.constraint.rows
        if placed.constraint.source == THE_DATA and (stated.equal or stated.arms is not None):
            rows[placed.rows] = True
            if stated.arms is not None:
                arms[placed.rows] = arms.max() + 1 + stated.arms
    return rows & program.estimated_rows, arms


def nearest_fit(program: Program, point: Floats) -> NearestFit | None:
    """Return the nearest fit, or None if no change to the cells is enough."""
    rows, arms = observed_rows(program)
    linear = program.at(point)
    repair = Repair(linear, rows)
    free_to_move = repair.program
    options = [free_to_move]
    if (members := np.flatnonzero(arms >= 0)).size:
        sums = sparse.csr_array(
            (np.ones(len(members)), (arms[members], members)), (arms.max() + 1, len(arms))
        )
        before = sparse.csr_array((sums.shape[0], len(linear.free)))
        lines = sparse.hstack([before, sums @ repair.moves, before[:, :1]])
        options.insert(0, free_to_move.restricted(lines, equal=True))
    for moved in options:
        if not math.isnan(distance := Solver(replace(moved, divisor=None), repair.cost).solve()):
            room = -repair.cost
            room[-1] = distance + TOLERANCE * 1e-4
            return NearestFit(moved.restricted(room[None]), distance)
    return None
