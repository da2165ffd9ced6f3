"""Cox's (1972) proportional hazards regression, with Breslow's (1974) treatment of ties.

Times are positions on a grid. A row is at risk from position 0 up to and including its ``last``,
and ``fails`` there or not. With s_i = exp(x_i'b), d_k the mass that fails at k, and R_k the sum of
mass times s over the rows at risk, the partial log likelihood is

    sum over failures of mass * x'b  -  sum_k d_k log R_k,

and the baseline hazard rises by d_k / R_k at k.
"""

import numpy as np

from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.sampling import group_sums

_STEPS = 50
_MOST_LOG_SCORE = 30.0
_HEAVY_TIES = 0.05  # of those at risk failing at once


def at_risk(last: Integers, values: Floats, size: int) -> Floats:
    """Sum the last axis of ``values`` over the rows at risk at each of ``size`` positions."""
    leaving = group_sums(np.clip(last + 1, 0, size), values, size + 1)
    return np.cumsum(leaving[..., :0:-1], axis=-1)[..., ::-1]


def risk_scores(columns: Floats, coefficients: Floats) -> Floats:
    """Return exp(x'b), kept finite."""
    return np.exp(np.clip(columns @ coefficients, -_MOST_LOG_SCORE, _MOST_LOG_SCORE))


def cox(columns: Floats, last: Integers, fails: Mask, mass: Floats, penalty: float = 0.0) -> Floats:
    """Return the coefficients of standardised ``columns``, by Newton's method.

    ``penalty`` / 2 times their sum of squares is taken from the log likelihood.
    """
    coefficients = np.zeros(columns.shape[1])
    if not fails.any() or not len(coefficients):
        return coefficients
    times = np.unique(last[fails])
    last = np.searchsorted(times, last, side="right") - 1
    failing = np.bincount(last[fails], mass[fails])
    failures_total = (mass * fails) @ columns

    def objective(trial: Floats) -> float:
        totals = at_risk(last, mass * risk_scores(columns, trial), len(times))
        if totals.min() <= 0:  # possible only with signed masses
            return -np.inf
        return float(
            failures_total @ trial - failing @ np.log(totals) - penalty * trial @ trial / 2
        )

    if np.isinf(current := objective(coefficients)):
        raise ArithmeticError("Signed masses leave less than nothing at risk.")
    for _ in range(_STEPS):
        weights = mass * risk_scores(columns, coefficients)
        totals = at_risk(last, weights, len(times))
        means = at_risk(last, columns.T * weights, len(times)) / totals
        expected = weights * np.append(np.cumsum(failing / totals), 0.0)[last]
        gradient = failures_total - expected @ columns - penalty * coefficients
        information = (columns.T * expected) @ columns - (means * failing) @ means.T
        information += penalty * np.eye(len(coefficients))
        step = np.linalg.lstsq(information, gradient, rcond=1e-12)[0]
        step /= max(np.abs(step).max() / 2, 1.0)
        while (trial := objective(coefficients + step)) < current - 1e-12 * abs(current):
            step /= 2
        coefficients = coefficients + step
        current = trial
        if gradient @ step < 1e-12 * failing.sum():
            break
    return coefficients


def baseline_hazard(scores: Floats, last: Integers, fails: Mask, mass: Floats, size: int) -> Floats:
    """Return the rise h at each position, where a row fails with probability 1 - exp(-score h).

    Breslow's rise is too small where many fail at once. There it is raised until the failures
    expected are those seen.
    """
    failing = np.bincount(last[fails], mass[fails], size)
    totals = at_risk(last, mass * scores, size)
    if (totals[failing != 0] <= 0).any():
        raise ArithmeticError("Signed masses leave less than nothing at risk.")
    rises = failing / np.where(totals > 0, totals, 1.0)
    for position in np.flatnonzero(failing > _HEAVY_TIES * at_risk(last, np.abs(mass), size)):
        present = last >= position
        weights = mass[present]
        for _ in range(_STEPS):
            surviving = weights * np.exp(-scores[present] * rises[position])
            shortfall = failing[position] - (weights - surviving).sum()
            if shortfall <= 1e-12 * failing[position]:
                break
            rises[position] += shortfall / (surviving @ scores[present])
    return rises
