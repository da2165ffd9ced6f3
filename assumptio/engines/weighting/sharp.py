"""Sharp bounds, by the doubly-valid scores of Dorn, Guo and Kallus (2021).

With q the L / (L + 1) quantile of the outcome given the covariates, the greatest mean among the
other rows exceeds the observed mean by the expected check loss

    (L - 1) (Y - q)+ + (1 - 1/L) (q - Y)+.

Any other q gives more, so a wrong quantile only widens the set. That loss is an outcome like any
other: it is regressed on the covariates, and carried to the other rows with its residuals weighted
by their odds. The least mean is minus the greatest of minus the outcome.
"""

from abc import abstractmethod
from typing import Any

import numpy as np

from assumptio.engines.weighting.ends import Shifts
from assumptio.engines.weighting.quantile_fits import QuantileFits
from assumptio.engines.weighting.unseen import SIDES, Unseen
from assumptio.errors import InputError
from assumptio.estimation.nuisances import Nuisances
from assumptio.estimation.standardizers import AugmentedWeighting, CellMeans, Standardizer
from assumptio.inference.estimate import Estimate
from assumptio.inference.skewness import variance_slope
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.envelopes import check_loss, risk_loss

_SYMMETRIC_ENOUGH = 2_000  # units in the tail, past which its skewness cannot matter
_BY_SIDE = np.array(SIDES, dtype=float)


def tail_slopes(
    nuisances: Nuisances, part: Unseen, residuals: Floats, surprises: Floats, limit: float
) -> Floats:
    """Return what reweighting a tail adds to each arm's skewness, for the fall and the rise.

    ``surprises`` are the check losses less their fitted means.
    """
    design = nuisances.design
    sampling = design.sampling
    slopes = np.zeros((2, len(design.arms)))
    if not design.power or sampling.effective_units(part.rows) > _SYMMETRIC_ENOUGH * (limit + 1):
        return slopes
    if nuisances.binary:
        risk = sampling.mean(nuisances.outcome * part.rows) / sampling.mean(part.rows)
        common = np.array([1 - risk, risk]) > 1 / (limit + 1)
        slopes[:, part.arm] = (np.where(common, 1 / limit, limit) - 1) * (1 - 2 * risk)
    elif not design.clustered:
        plain = variance_slope(sampling, residuals, part.rows, test=False)
        for end, (side, surprise) in enumerate(zip(SIDES, surprises, strict=True)):
            tilted = residuals + side * surprise
            slopes[end, part.arm] = variance_slope(sampling, tilted, part.rows, test=False) - plain
    return slopes


class SharpShifts(Shifts):
    """The mean check loss among the other rows. A subclass says how it is fitted."""

    standardizer: Standardizer
    residuals: Floats
    notes: tuple[str, ...] = ()

    def __init__(self, nuisances: Nuisances, part: Unseen) -> None:
        self.nuisances = nuisances
        self.part = part

    def _weighting(self) -> AugmentedWeighting:
        part = self.part
        both = part.with_rows and part.event is part.rows and self.nuisances.comparison is not None
        odds = self.nuisances.odds(part.event, part.variables, both=both)
        self.notes += odds.notes
        return AugmentedWeighting(
            self.nuisances.design, part.rows, part.others, odds.values, np.zeros_like,
            normalised=self.nuisances.normalises and part.event is part.rows,
        )  # fmt: skip

    @abstractmethod
    def losses(self, limit: float, start: Any) -> tuple[Floats, Floats, Any]:
        """Return each side's check losses, their fitted means at every row, and the fits."""

    def at(self, limit: float, start: Any) -> tuple[Estimate, Any]:
        part = self.part
        losses, means, fits = self.losses(limit, start)
        radii = part.total(means * part.others) + self.standardizer.remainder(
            losses, means, part.scale
        )
        slopes = tail_slopes(self.nuisances, part, self.residuals, losses - means, limit)
        shifts = radii / part.size * _BY_SIDE
        return shifts.with_skew(
            self.standardizer.weights(part.weight), slopes
        ) if slopes.any() else shifts, fits


class CellShifts(SharpShifts):
    """Discrete covariates: each cell's own quantiles, means and odds, with no model."""

    def __init__(self, nuisances: Nuisances, part: Unseen, strata: Integers) -> None:
        super().__init__(nuisances, part)
        self.standardizer = CellMeans(nuisances.design, part.rows, part.others, strata)
        self.residuals = nuisances.outcome - self.standardizer.predict(nuisances.outcome)
        rows = np.flatnonzero(part.rows)
        share = nuisances.table.sampling.share
        occupied, cells = np.unique(strata[rows], return_inverse=True)
        self.cell = np.minimum(np.searchsorted(occupied, strata), len(occupied) - 1)
        within = np.zeros(len(strata))
        within[rows] = share[rows] / np.bincount(cells, share[rows])[cells]
        self.orders = [rows[np.lexsort((side * nuisances.outcome[rows], cells))] for side in SIDES]
        self.reached = [np.cumsum(within[order]) for order in self.orders]
        self.last = np.cumsum(np.bincount(cells)) - 1

    def losses(self, limit: float, start: Any) -> tuple[Floats, Floats, Any]:
        first = np.append(0, self.last[:-1] + 1)
        # The allowance keeps a quantile that falls exactly on a row from slipping by rounding.
        tail = 1 / (limit + 1) * (1 + 1e-10)
        losses = np.empty((2, len(self.cell)))
        for line, side, order, reached in zip(
            losses, SIDES, self.orders, self.reached, strict=True
        ):
            y = side * self.nuisances.outcome
            ranks = np.clip(np.searchsorted(reached, reached[self.last] - tail), first, self.last)
            line[:] = check_loss(y - y[order[ranks]][self.cell], limit) * self.part.rows
        return losses, self.standardizer.predict(losses), None


class QuantileShifts(SharpShifts):
    """A continuous outcome: quantile regressions of its residuals."""

    def __init__(self, nuisances: Nuisances, part: Unseen) -> None:
        super().__init__(nuisances, part)
        self.standardizer = self._weighting()
        self.fits = QuantileFits.around(
            nuisances, part.mean(), part.rows, part.variables, part.where
        )
        self.residuals = self.fits.values
        self.notes += self.fits.notes

    def losses(self, limit: float, start: Any) -> tuple[Floats, Floats, Any]:
        quantiles, means, fits = self.fits.at(limit, start)
        return check_loss(np.outer(SIDES, self.fits.values) - quantiles, limit), means, fits


class RiskShifts(SharpShifts):
    """A 0/1 outcome, whose risk r settles its quantiles: the greatest is min(L r, 1 - (1 - r) / L)."""

    def __init__(self, nuisances: Nuisances, part: Unseen) -> None:
        super().__init__(nuisances, part)
        self.standardizer = self._weighting()
        risk = part.mean()
        self.residuals = nuisances.outcome - risk
        if outside := int(((risk < 0) | (risk > 1)).sum()):
            if isinstance(nuisances.learners.outcome, tuple):
                raise InputError(
                    f"The outcome is 0 or 1, but {outside:,} of its supplied predictions are not "
                    "between them. Supply probabilities."
                )
            self.notes += (f"{outside:,} predicted risks{part.where} were clipped to [0, 1].",)
        self.risk = np.clip(risk, 0, 1)

    def losses(self, limit: float, start: Any) -> tuple[Floats, Floats, Any]:
        risks = np.array([1 - self.risk, self.risk])
        outcome = self.nuisances.outcome
        losses = risk_loss(np.array([1 - outcome, outcome]), risks, limit)
        return losses, risk_loss(risks, risks, limit), None
