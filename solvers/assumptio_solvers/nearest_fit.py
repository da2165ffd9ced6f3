"""The nearest point of a polyhedron to a normal estimate, and whether it is too far to be noise.

The distance is Mahalanobis's. Its square is referred to a chi-squared distribution with as many
degrees of freedom as the rank of the rows that bind there. Where one row binds, the level is raised
toward that of a one-sided test, by how far the other rows are from binding.

Source: Cox and Shi (2023), Review of Economic Studies 90, 201-228: the refined conditional test.
"""

import numpy as np
from scipy import optimize, special

from assumptio_solvers.arrays import Floats


def nearest_fit(
    estimate: Floats, covariance: Floats, rows: Floats, limits: Floats, dof: float = np.inf
) -> tuple[Floats, float]:
    """Return the nearest x with rows @ x <= limits, and the p-value of the estimate's distance.

    The covariance is positive definite, and was estimated with ``dof`` degrees of freedom. Some x
    must meet the rows, and the estimate must not.
    """
    root = np.linalg.cholesky(covariance)
    errors = np.linalg.norm(rows @ root, axis=1)
    normals = rows @ root / errors[:, None]
    excess = (rows @ estimate - limits) / errors

    # The least-distance problem, through its dual (Lawson and Hanson 1974, chapter 23).
    worst = excess.max()
    dual = np.vstack([-normals.T, np.maximum(excess / worst, -1e8)])
    target = np.append(np.zeros(len(estimate)), 1.0)
    multipliers = optimize.nnls(dual, target, maxiter=100 * len(rows))[0]
    residual = dual @ multipliers - target
    move = -worst * residual[:-1] / residual[-1]

    slack = -(excess + normals @ move)
    binding = slack < 1e-8 * max(worst, 1.0)
    rank = int(np.linalg.matrix_rank(normals[binding], tol=1e-8))
    squared = float(move @ move)
    if np.isinf(dof):
        p_value = special.chdtrc(rank, squared)
    else:  # Hotelling's distribution
        spare = dof - rank + 1
        p_value = special.fdtrc(rank, spare, squared * spare / (dof * rank))
    if rank == 1:
        apart = 1 - normals @ normals[multipliers.argmax()]
        others = apart > 1e-10
        nearest = (np.maximum(slack[others], 0) / apart[others]).min(initial=np.inf)
        p_value /= 2 * special.ndtr(nearest)
    return estimate + root @ move, float(p_value)
