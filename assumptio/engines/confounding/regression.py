"""What each covariate does in a least-squares fit, read from one inverse with no refits.

With A the inverse covariance of the regressors, b their slopes, c the contrast and J a
covariate's columns, leaving J out moves the estimate by -c'A[:, J] A[J, J]^-1 b[J].
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from assumptio.data.summaries import Covariance, Moments
from assumptio.data.table import Design
from assumptio.errors import Refused
from assumptio.estimation.ols import OLSFit
from assumptio.estimation.regression import collinearity
from assumptio.language.declaration import check_number
from assumptio.language.estimands import Contrast, Effect
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats
from assumptio_solvers.regression import Collinear, invert_covariance


class Strength(NamedTuple):
    """A covariate's two partial R², and the estimate without it minus the estimate with it."""

    r2_treatment: float
    r2_outcome: float
    bias: float


@dataclass(frozen=True, eq=False)
class RegressionSummary:
    """A fit without its rows. ``dof`` is the classical residual count, infinite if exact."""

    spans: Mapping[str, Sequence[int]]
    precision: Floats
    slopes: Floats
    contrast: Floats
    residual_variance: float
    dof: float

    @classmethod
    def of(cls, ols: OLSFit) -> "RegressionSummary":
        fit = ols.fit
        regression = ols.regression
        variance = float(fit.residual_variance)
        spans = regression.columns.spans
        return cls(
            spans, fit.precision, fit.slopes, ols.contrast, variance, regression.residual_dof
        )

    @classmethod
    def from_covariances(cls, problem: Problem) -> "RegressionSummary":
        data = problem.data
        estimand = problem.estimand
        assert isinstance(data, Covariance | Moments)
        if estimand.given is not None:
            raise Refused("A subgroup needs rows of data, not covariances.")
        names = [*estimand.treatments, *problem.covariates]
        spans = {name: range(at, at + 1) for at, name in enumerate(names)}
        matrix = data.covariances([*names, problem.outcome])
        try:
            precision = invert_covariance(matrix[:-1, :-1])
        except Collinear as error:
            raise collinearity(Design(matrix, spans), error.columns) from None
        contrast = np.zeros(len(names))
        if isinstance(estimand, Contrast):
            contrast[: len(estimand.weights)] = [weight for _, weight in estimand.weights]
        else:
            assert isinstance(estimand, Effect)
            control, treated = (check_number("A level in contrast", v) for v in estimand.contrast)
            contrast[0] = treated - control
        slopes = precision @ matrix[:-1, -1]
        variance = max(float(matrix[-1, -1] - slopes @ matrix[:-1, -1]), 0.0)
        dof = (getattr(data, "n", None) or np.inf) - len(names) - 1
        return cls(spans, precision, slopes, contrast, variance, dof)

    @property
    def estimate(self) -> float:
        return float(self.contrast @ self.slopes)

    @property
    def leverage(self) -> float:
        """The representer's mean square: for one treatment, 1 over its residual variance."""
        return float(self.contrast @ self.precision @ self.contrast)

    def columns(self, names: Sequence[str]) -> list[int]:
        return sorted({column for name in names for column in self.spans.get(name, ())})

    def strength(self, names: Sequence[str]) -> Strength:
        """Return what some covariates do together, given all the others."""
        if not (columns := self.columns(names)):
            return Strength(0.0, 0.0, 0.0)
        sides = np.column_stack([self.precision[columns] @ self.contrast, self.slopes[columns]])
        block = self.precision[np.ix_(columns, columns)]
        scale = np.sqrt(np.diag(block))[:, None]
        sides = sides / scale
        forms = sides.T @ np.linalg.solve(block / scale / scale.T, sides)
        explained = forms[1, 1]
        return Strength(
            float(forms[0, 0] / self.leverage),
            float(explained / (explained + self.residual_variance)) if explained > 0 else 0.0,
            float(-forms[0, 1]),
        )
