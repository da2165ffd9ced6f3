"""A fitted regression, in the same shape whichever library made it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from assumptio.errors import InputError, Refused
from assumptio.shortcuts.fitted.design import DesignTerm, terms_of
from assumptio_solvers.arrays import Floats

# The coefficients and their covariance, from a fit on only some columns of the design.
Refit = Callable[[Sequence[str]], tuple[pd.Series, pd.DataFrame]]


class Measure(NamedTuple):
    """What a coefficient measures: its name in words, and the scale on which it is reported."""

    words: str
    scale: str


ODDS_RATIO = Measure("odds ratio", "OR")
RISK_RATIO = Measure("risk ratio", "RR")
HAZARD_RATIO = Measure("hazard ratio", "HR")
RATE_RATIO = Measure("rate ratio", "RR")
MEAN_RATIO = Measure("ratio of means", "RR")
DIFFERENCE = Measure("mean difference", "difference")


@dataclass(frozen=True, eq=False)
class OutsideFit:
    """The rows that a regression used, and what it found.

    Attributes
    ----------
    design : frame
        The regressors under the library's own names, before any demeaning or weighting.
    raw : frame or None
        The variables from which a formula made them, at the same rows, if the library kept those.
    measure : Measure or None
        None for least squares, which is fitted again here. Any other fit is taken as reported.
    effects, clusters : mapping
        The labels of each absorbed fixed effect, and of each way of clustering.
    errors : str
        The nearest of our kinds of standard error.
    endogenous, instruments
        Of a two-stage fit: the instrumented columns of the design, and the excluded instruments.
    event : str
        What an outcome of 1 means, in the user's names.
    own_rows : bool
        False if the library kept no rows, so that ``design`` holds one made-up row for each level.
    """

    design: pd.DataFrame
    coefficients: pd.Series
    outcome: str
    response: Floats
    raw: pd.DataFrame | None = None
    measure: Measure | None = None
    covariance: pd.DataFrame | None = None
    dof: float | None = None
    weights: Floats | None = None
    counts: Floats | None = None
    effects: Mapping[str, Any] = field(default_factory=dict)
    clusters: Mapping[str, Any] = field(default_factory=dict)
    errors: str = "classical"
    endogenous: tuple[str, ...] = ()
    instruments: pd.DataFrame | None = None
    event: str = ""
    notes: tuple[str, ...] = ()
    refit: Refit | None = None
    own_rows: bool = True

    @cached_property
    def terms(self) -> list[DesignTerm]:
        """The design's terms, less its intercept."""
        varying = list(self.design.columns)
        if self.own_rows:
            varying = [name for name in varying if self.design[name].nunique() != 1]
        return terms_of(varying, None if self.raw is None else list(self.raw.columns))


def not_a_result(model: object) -> InputError:
    """Return the error for a model that was passed before it was fitted."""
    return InputError(
        f"fitted takes what a model's fit() returns, one at a time; got {type(model).__name__}."
    )


def unread(kind: str) -> Refused:
    """Return the refusal of a kind of model."""
    return Refused(
        f"fitted reads least squares, two-stage, logistic, log-linear and Cox fits, not this {kind}. "
        "For instruments, declare a Study with TwoSLS and relax it with Edge or Correlated; for any "
        "estimate, published() works with Bias."
    )


def penalised() -> Refused:
    """Return the refusal of a fit whose coefficients were shrunk."""
    return Refused(
        "The fit is penalised, so its coefficients are shrunk and its standard errors do not hold. "
        "Pass an unpenalised fit, or declare a Study and give AIPW a penalised learner."
    )


def not_converged() -> Refused:
    """Return the refusal of a fit that stopped short of its maximum."""
    return Refused(
        "The fit did not converge, so its coefficients are no estimates. Fit it again with more "
        "iterations; if some level or covariate predicts the outcome perfectly, merge or drop it."
    )


def other_errors(kind: str) -> Refused:
    """Return the refusal of a kind of standard error that we do not have."""
    return Refused(
        f"Standard errors of type {kind!r} cannot be carried over. Refit with classical, HC or clustered "
        "errors, or keep these by typing the estimate into published()."
    )
