"""Short ways into the marginal sensitivity model."""

import math
from typing import Any

import numpy as np
import pandas as pd

from assumptio.data.columns import read_column
from assumptio.errors import InputError
from assumptio.language.declaration import check_number
from assumptio.language.relaxations.weighting import MSM
from assumptio.results.envelopes import Bracket, CVaRGap
from assumptio_solvers.arrays import Floats
from assumptio_solvers.envelopes import cvar_gaps


def _numbers(role: str, values: Any) -> Floats:
    if np.ndim(values) != 1 or not len(values):
        raise InputError(f"{role} must be a list or a column of numbers, and not empty.")
    column = read_column(role, pd.Series(np.asarray(values)))
    if column.missing.any():
        raise InputError(f"{column.missing.sum():,} of the {role} are missing; drop or fill them.")
    return column.numbers()


def cvar_gap(values: Any, Lambda: float, *, weights: Any = None) -> CVaRGap:
    """Return how far a sample's mean moves under a density ratio within [1 / Lambda, Lambda].

    The gap above is the mean of the top 1 / (Λ + 1) share less the mean of the rest, and the mean
    can rise by (Λ - 1) / (Λ + 1) times that (Dorn and Guo 2023); likewise below. This bounds the
    mean among those who did not get a treatment, within one stratum. The gap changes with Λ, so
    holding it fixed does not give the model's tipping point.

    Parameters
    ----------
    values : array
        The sample.
    Lambda : float
        The limit on the density ratio.
    weights : array, optional
        Sampling weights.

    Returns
    -------
    CVaRGap
        The mean, and the gap and the greatest move on each side.

    References
    ----------
    Dorn and Guo (2023). Sharp sensitivity analysis for inverse propensity weighting via quantile
    balancing. Journal of the American Statistical Association 118(544).

    Examples
    --------
    >>> gap = asm.cvar_gap([0, 1, 5], Lambda=2)
    >>> round(gap.gap_above, 9), round(gap.lower, 9), round(gap.upper, 9)
    (4.5, 1.0, 3.5)
    """
    limit = MSM().parameters[0].check(Lambda)
    sample = _numbers("values", values)
    mass = None if weights is None else _numbers("weights", weights)
    if mass is not None:
        if len(mass) != len(sample) or mass.min() < 0 or mass.max() == 0:
            raise InputError("Give one weight for each value, none negative and not all zero.")
        sample = sample[mass > 0]
        mass = mass[mass > 0]
    mean, *rest = cvar_gaps(sample, np.array([limit]), mass)
    return CVaRGap(limit, mean, *(float(each[0]) for each in rest))


def rosenbaum_bracket(*, Lambda: float | None = None, Gamma: float | None = None) -> Bracket:
    """Return where a tipping point in one model puts that of the other; neither converts.

    The MSM compares a unit's odds with the average, and Rosenbaum's model two units' odds, so
    MSM(√Γ) ⊆ Rosenbaum(Γ) ⊆ MSM(Γ) (Zhao, Small and Bhattacharya 2019). A conclusion that
    survives the one given survives the other up to the bracket's ``lower`` end.

    Parameters
    ----------
    Lambda : float, optional
        A tipping point of the marginal sensitivity model.
    Gamma : float, optional
        A tipping point of Rosenbaum's model. Give just one of the two.

    Returns
    -------
    Bracket
        The range of the other model's tipping point.

    References
    ----------
    Zhao, Small and Bhattacharya (2019). Sensitivity analysis for inverse probability weighting
    estimators via the percentile bootstrap. Journal of the Royal Statistical Society B 81(4).

    Examples
    --------
    >>> bracket = asm.rosenbaum_bracket(Gamma=4)
    >>> bracket.parameter, bracket.lower, bracket.upper
    ('Lambda', 2.0, 4.0)
    """
    if (Lambda is None) == (Gamma is None):
        raise InputError("Give either Lambda= or Gamma=.")
    if Lambda is not None:
        value = check_number("Lambda", Lambda, 1, finite=False)
        return Bracket(f"Lambda = {value:.4g}", "Gamma", value, value * value)
    value = check_number("Gamma", Gamma, 1, finite=False)
    return Bracket(f"Gamma = {value:.4g}", "Lambda", math.sqrt(value), value)
