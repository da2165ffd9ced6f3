"""A continuous dose, whose density given hidden variables is within a factor Lambda of its own.

No unit took the dose asked about, so the whole conditional law is reweighted: the sharp bound is
the mean plus the premium (Frauen, Melnychuk and Feuerriegel 2023). Both are taken to be linear
in the dose and the covariates.
"""

from typing import Any

import numpy as np

from assumptio.engines.weighting.dvds import fit_quantiles
from assumptio.engines.weighting.ends import SIDES, ArmBounds, ArmEnds
from assumptio.engines.weighting.nuisance import Nuisance
from assumptio.engines.weighting.sample import Comparison
from assumptio.errors import InputError
from assumptio.estimation.ols import regress
from assumptio_solvers.envelopes import premium


class Doses(ArmBounds):
    """The bound on the mean at one dose, less the opposite bound at another if there is one."""

    def __init__(self, nuisance: Nuisance, treatment: str, comparison: Comparison) -> None:
        sample = nuisance.sample
        self.design = sample.table.design([treatment, *sample.covariates])
        self.y, self.sampling = sample.y, sample.sampling
        regress(self.design, self.y, self.sampling)  # it names any collinear columns
        self.folds = list(nuisance.folds(np.ones(len(self.y), bool), "", self.design.matrix))
        column = sample.table[treatment]
        asked = ((1, comparison.treated), (-1, comparison.control))
        self.doses = [(sign, column.code(dose)) for sign, dose in asked if dose is not None]
        for _, dose in self.doses:
            if not column.seen[0] <= dose <= column.seen[-1]:
                raise InputError(
                    f"{treatment!r} runs from {column.seen[0]:g} to {column.seen[-1]:g}, so the "
                    f"data say nothing of the dose {dose:g}. Choose doses in that range, with "
                    "contrast=(control, treated)."
                )

    def at(self, limit: float, start: Any) -> ArmEnds:
        tilted, fits = np.column_stack([self.y, self.y]), None
        if limit > 1:
            quantiles, _, fits = fit_quantiles(self.folds, self.design.matrix, self.y, limit, start)
            tilted += SIDES * premium(np.outer(self.y, SIDES) - quantiles.T, limit)
        fit = regress(self.design, tilted, self.sampling)
        values, influence = np.zeros(2), np.zeros((2, len(self.y)))
        for sign, dose in self.doses:
            step = np.zeros(len(fit.means))
            step[0] = dose - fit.means[0]
            means = fit.intercept + (fit.means + step) @ fit.slopes
            errors = (1 + fit.representer(step))[:, None] * fit.residuals
            errors += fit.centred[:, 1:] @ fit.slopes[1:]
            values += sign * means[::sign]
            influence += sign * errors.T[::sign]
        return ArmEnds(values, influence, fits)
