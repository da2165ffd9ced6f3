"""A point of a polynomial program at which the target has a given value, as a root of its rows.

Write each unknown as a square, x = z^2, so that z is free. There are far more unknowns than rows, so take
the shortest step in z that would zero the rows' tangents, damped as by Levenberg (1944) and Marquardt
(1963). An inequality counts only while it is broken. A root proves that the value is attained, and a
failure proves nothing.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from assumptio_solvers.arrays import Floats
from assumptio_solvers.polynomial_programs import Allowance, PolynomialProgram

_MOST_STEPS = 50
_ROOT = 1e-12
_PATIENCE = 8  # steps in which the residual must halve
_DENSE = 300  # rows


def _residuals(program: PolynomialProgram, x: Floats, goal: float | None) -> Floats:
    values = program.lines(x, goal)
    return np.where(np.append(program.linear.equal, False), values, np.minimum(values, 0))


def _solved(gram: sparse.csr_array, damping: float, right: Floats) -> Floats:
    if len(right) <= _DENSE:
        dense = gram.toarray()
        dense[np.diag_indices(len(right))] += damping
        return linalg.lu_solve(
            linalg.lu_factor(dense, check_finite=False), right, check_finite=False
        )
    damped = sparse.csc_array(gram + damping * sparse.eye_array(len(right)))
    options = {"SymmetricMode": True}
    return splu(damped, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options=options).solve(right)


def root_near(
    program: PolynomialProgram, x: Floats, goal: float | None, allowance: Allowance
) -> Floats:
    """Return the point reached from x, in search of one that fits with a target of at most ``goal``."""
    z = np.sqrt(x)
    residuals = _residuals(program, x, goal)
    norms = [float(np.linalg.norm(residuals))]
    caution = 1.0
    gram = None
    for _ in range(_MOST_STEPS):
        allowance.seconds_left()
        stalled = len(norms) > _PATIENCE and norms[-1] > 0.5 * norms[-1 - _PATIENCE]
        if np.abs(residuals).max() <= _ROOT or stalled:
            break
        if gram is None:
            counted = np.append(program.linear.equal, False) | (residuals < 0)
            slopes = program.tangents(z * z, goal)
            slopes.data *= 2 * z[slopes.indices] * np.repeat(counted, np.diff(slopes.indptr))
            gram = slopes @ slopes.T
        damping = max(caution * norms[-1] * 0.01, 1e-14)
        moved = z - _solved(gram, damping, residuals) @ slopes
        after = _residuals(program, moved * moved, goal)
        if (norm := float(np.linalg.norm(after))) < norms[-1]:
            z = moved
            residuals = after
            gram = None
            caution = max(caution / 3, 1e-4)
        else:
            caution *= 5
        norms.append(min(norm, norms[-1]))
    return z * z
