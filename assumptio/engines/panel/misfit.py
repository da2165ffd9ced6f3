"""Earlier coefficients that break a restriction: the nearest that do not, and a test."""

import numpy as np

from assumptio.engines.panel.coefficients import Coefficients
from assumptio.engines.panel.intervals import MANY_DOF
from assumptio.results.event_study import TrendConflict
from assumptio.results.normal import distribution
from assumptio_solvers.arrays import Floats
from assumptio_solvers.nearest_fit import nearest_fit
from assumptio_solvers.trends import TrendRestriction

_ROUNDOFF = 1e-11  # of the largest coefficient


class Misfit:
    """What ``trend`` says of the earlier coefficients, at any value of the parameter ``name``."""

    def __init__(self, coefficients: Coefficients, trend: TrendRestriction, name: str) -> None:
        self.coefficients = coefficients
        self.name = name
        self.rows, self.multiples = trend.testable_rows
        self.dofs = np.array([coefficients.dof_of(row) for row in self.rows])
        self.seen = self.rows @ coefficients.values
        scaled = self.multiples > 0
        self._tolerance = _ROUNDOFF * np.abs(coefficients.values).max()
        #: The least limit that the coefficients fit as they are.
        self.fits_from = float(self.seen[scaled].max(initial=0.0))
        if (self.seen[~scaled] > self._tolerance).any():
            self.fits_from = np.inf

    def fits(self, limit: float) -> bool:
        return bool(np.isfinite(self.fits_from) and limit >= self.fits_from - self._tolerance)

    def _nearest(self, limit: float) -> tuple[Floats, float]:
        values = self.coefficients.values
        covariance = self.coefficients.covariance
        kept = (self.multiples == 0) | np.isfinite(limit)
        rows = self.rows[kept]
        room = self.multiples[kept] * (limit if np.isfinite(limit) else 0.0)
        dof = self.dofs.min()
        identity = np.eye(len(values))
        untestable = self.coefficients.obstacle(rows)
        if not untestable and not covariance.any():
            return values, 0.0
        if not untestable and dof - self.coefficients.earlier >= MANY_DOF:
            ridge = 1e-12 * covariance.max() * identity
            return nearest_fit(values, covariance + ridge, rows, room, dof)

        # Few units cannot support a whole matrix. Measure distance as for independent noise in
        # each period, and test the rows one by one, with Bonferroni's correction.
        fit = nearest_fit(values, identity + 1, rows, room)[0]
        errors = np.sqrt(np.maximum(self.coefficients.variance(rows), 1e-300))
        tails = distribution((room - self.seen[kept]) / errors, self.dofs[kept])
        return fit, 1.0 if untestable else min(1.0, len(rows) * float(tails.min()))

    def at(self, limit: float) -> tuple[Floats, TrendConflict | None]:
        """Return the nearest coefficients that fit, and the conflict if these are not the data's."""
        if self.fits(limit):
            return self.coefficients.values, None
        fit, p_value = self._nearest(limit)
        return fit, TrendConflict(self.name, self.fits_from, p_value)
