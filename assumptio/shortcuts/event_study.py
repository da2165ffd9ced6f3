"""A study from the coefficients of an event study that was fitted elsewhere."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from assumptio.data.event_studies import TypedEventStudy
from assumptio.errors import InputError, listing
from assumptio.language.declaration import check_count, check_number
from assumptio.language.panel import MOST_PERIODS, DynamicATT, ParallelTrends
from assumptio.study import Study
from assumptio_solvers.arrays import Floats

_ROUNDING = 1e-6  # of a correlation


def _coefficients(given: Any) -> dict[int, float]:
    """Return the coefficients in the order typed, with the reference if it was."""
    if not isinstance(given, Mapping | pd.Series) or not len(given):
        raise InputError(
            "Give each event time's coefficient, as in {-3: 0.01, -2: -0.02, 0: 0.2, 1: 0.3}."
        )
    typed = {}
    for key, value in given.items():
        time = check_count("An event time", key, -MOST_PERIODS, MOST_PERIODS)
        typed[time] = check_number(f"The coefficient at event time {time}", value)
    if len(typed) < len(given):
        raise InputError("An event time has two coefficients; give each once.")
    if typed.get(-1):
        raise InputError(
            f"Event time -1 is the reference, so its coefficient is 0; got {typed[-1]:g}. Fit the "
            "event study with the last period before treatment left out."
        )
    span = range(min(*typed, 0), max(*typed, 0) + 1)
    if absent := [time for time in span if time not in typed and time != -1]:
        raise InputError(
            f"There is no coefficient at event time {listing(absent)}. The times must run without "
            "a gap through 0, the first treated period; only the reference, -1, is left out."
        )
    return typed


def _matrix(cov: Any, typed: list[int], times: list[int]) -> Floats:
    """Return the covariance of the coefficients at ``times``, in that order."""
    labels = typed
    if isinstance(cov, pd.DataFrame):
        if set(times) <= set(cov.index) & set(cov.columns):
            labels = times
            cov = cov.loc[times, times]
        elif not cov.index.equals(cov.columns):
            raise InputError("The rows and columns of cov must have the same labels, in one order.")
    try:
        matrix = np.asarray(cov, dtype=float)
    except (TypeError, ValueError):
        raise InputError("cov must be a square matrix of numbers.") from None
    if matrix.shape != (len(labels), len(labels)):
        labels = [time for time in labels if time != -1]
    if matrix.shape != (len(labels), len(labels)):
        raise InputError(
            f"cov must be the {len(times)} by {len(times)} covariance matrix of the coefficients; "
            f"got the shape {matrix.shape}. Standard errors are not enough, because coefficients "
            "that share a reference period are correlated."
        )
    places = [labels.index(time) for time in times]
    return matrix[np.ix_(places, places)]


def _check_covariance(matrix: Floats, times: list[int]) -> None:
    if not np.isfinite(matrix).all():
        raise InputError("cov must be finite; it holds a missing or an infinite entry.")
    variances = np.diag(matrix)
    if flat := [time for time, variance in zip(times, variances, strict=True) if variance <= 0]:
        raise InputError(
            f"The covariance matrix is not positive definite: the variance at event time "
            f"{listing(flat)} is not positive. Check cov for a mistyped entry."
        )
    correlations = matrix / np.sqrt(np.outer(variances, variances))
    if not np.allclose(correlations, correlations.T, rtol=0, atol=_ROUNDING):
        raise InputError("The covariance matrix is not symmetric; check cov for a mistyped entry.")
    if np.linalg.eigvalsh(correlations)[0] < 1e-10:
        raise InputError(
            "The covariance matrix is not positive definite: some combination of the coefficients "
            "would have no variance, or a negative one. Check cov for a mistyped or rounded entry. "
            "If the fit had fewer clusters than coefficients, keep fewer event times."
        )


def event_study(
    coefficients: Any, cov: Any, periods: Any = 0, *, dof: float | None = None
) -> Study:
    """Return the study behind an event study's coefficients, assuming parallel trends.

    Parameters
    ----------
    coefficients : dict or Series
        The coefficient at each event time. Time 0 is the first treated period. Every coefficient
        must be measured from time -1, the reference, which is left out.
    cov : array or DataFrame
        Their covariance matrix, in the order in which they were given, or labelled by event time.
    periods : int, list or dict, default 0
        The effect asked for, as in :class:`DynamicATT`.
    dof : float, optional
        The degrees of freedom of ``cov``. Give them if there were few clusters.

    Returns
    -------
    Study

    References
    ----------
    Rambachan and Roth (2023). A more credible approach to parallel trends. Review of Economic
    Studies 90, 2555-2591.

    Examples
    --------
    >>> cov = 0.005 * (np.eye(4) + 1)
    >>> study = asm.event_study({-3: 0.05, -2: -0.05, 0: 0.6, 1: 0.8}, cov, periods=0)
    >>> round(study.relax(asm.RelativeMagnitudes()).tipping_point().at["Mbar"], 6)
    6.0
    """
    typed = _coefficients(coefficients)
    times = sorted(time for time in typed if time != -1)
    matrix = _matrix(cov, list(typed), times)
    _check_covariance(matrix, times)
    estimand = DynamicATT("treatment", "outcome", periods)
    if absent := [time for time in estimand.weights if time not in times]:
        raise InputError(
            f"periods asks for event time {listing(absent)}, but the coefficients end at {times[-1]}."
        )
    summary = TypedEventStudy(
        tuple(times),
        tuple(typed[time] for time in times),
        tuple(map(tuple, ((matrix + matrix.T) / 2).tolist())),
        math.inf if dof is None else check_number("dof", dof, 1, finite=False),
    )
    graph = "treatment -> outcome; treatment <-> outcome"
    return Study(graph, estimand, data=summary, assume=ParallelTrends())
