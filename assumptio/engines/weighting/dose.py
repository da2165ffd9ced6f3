"""A continuous dose, whose density given hidden variables is within a factor Lambda of its own.

No unit took the dose asked about, so the whole conditional distribution is reweighted: the sharp
bound is the mean plus the mean check loss (Frauen, Melnychuk and Feuerriegel 2023). The residuals'
quantiles, and that loss, are taken to be linear in the dose and the covariates.
"""

from typing import Any

import numpy as np

from assumptio.engines.weighting.ends import Shifts
from assumptio.engines.weighting.quantile_fits import QuantileFits
from assumptio.engines.weighting.unseen import SIDES
from assumptio.errors import InputError
from assumptio.estimation.comparison import Comparison
from assumptio.estimation.nuisances import Names, Nuisances
from assumptio.estimation.regression import Regression
from assumptio.inference.estimate import Estimate
from assumptio_solvers.arrays import Floats
from assumptio_solvers.envelopes import check_loss


class DoseRegression:
    """The regression on the dose and the covariates, averaged over the covariates at any dose."""

    def __init__(self, nuisances: Nuisances, comparison: Comparison, covariates: Names) -> None:
        self.nuisances = nuisances
        self.equation = nuisances.equation((comparison.treatment, *covariates))
        self.regression = Regression(self.equation.design, nuisances.design)
        column = nuisances.table[comparison.treatment]
        self.doses = [column.code(level) for level in comparison.levels]
        for dose in self.doses:
            if not column.seen[0] <= dose <= column.seen[-1]:
                raise InputError(
                    f"{column.name!r} runs from {column.seen[0]:g} to {column.seen[-1]:g}, so the "
                    f"data say nothing of the dose {dose:g}. Choose doses in that range, with "
                    "contrast=(control, treated)."
                )
        self.columns = [self.equation.at({column.name: dose}).matrix for dose in self.doses]

    def representer(self, position: int) -> Floats:
        solver = self.regression.solver
        return 1 + solver.representer(solver.sampling.mean(self.columns[position]) - solver.means)

    def mean(self, values: Floats, position: int) -> Estimate:
        """Return the mean of ``values`` at one of the doses."""
        fit = self.regression.fit(values)
        plug_in = Estimate.mean(self.nuisances.design, fit.predict(self.columns[position]))
        return plug_in + self.regression.error(self.representer(position), fit.residuals)


class DoseShifts(Shifts):
    """How far the mean at one dose can move, less the opposite move at another if there is one."""

    def __init__(self, doses: DoseRegression, comparison: Comparison, residuals: Floats) -> None:
        nuisances = doses.nuisances
        self.doses = doses
        self.signs = comparison.signs
        columns = doses.equation.design.matrix
        self.fits = QuantileFits(
            nuisances, residuals, columns, nuisances.everyone, nuisances.folds, ""
        )

    def at(self, limit: float, start: Any) -> tuple[Estimate, Any]:
        quantiles, _, fits = self.fits.at(limit, start)
        losses = check_loss(np.outer(SIDES, self.fits.values) - quantiles, limit)
        shifts = Estimate.of(self.doses.nuisances.design, np.zeros(2), 0.0)
        for position, sign in enumerate(self.signs):
            radii = Estimate.stack([self.doses.mean(line, position) for line in losses])
            shifts = shifts + radii[::sign] * np.array(SIDES, dtype=float)
        return shifts, fits
