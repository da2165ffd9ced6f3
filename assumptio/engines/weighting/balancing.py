"""Quantile balancing (Dorn and Guo 2023), solved as its dual: a quantile regression on the odds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from assumptio.engines.weighting.ends import Shifts
from assumptio.engines.weighting.quantile_fits import QuantileFits
from assumptio.engines.weighting.sharp import tail_slopes
from assumptio.engines.weighting.unseen import SIDES, Unseen
from assumptio.errors import InputError
from assumptio.estimation.nuisances import Nuisances
from assumptio.estimation.standardizers import InverseWeighting
from assumptio.inference.estimate import Estimate
from assumptio_solvers.arrays import Floats
from assumptio_solvers.envelopes import check_loss
from assumptio_solvers.quantiles import ColumnSpace, quantile_regression


class Balancing(Shifts):
    """The extremes of the weighted mean, over weights that keep some columns' means as they are.

    The columns are the covariates ``names`` with any learner's predictions or, if ``names`` is
    None, a fitted quantile.
    """

    def __init__(
        self,
        nuisances: Nuisances,
        part: Unseen,
        weighting: InverseWeighting,
        names: Sequence[str] | None,
    ) -> None:
        self.nuisances = nuisances
        self.part = part
        self.weighting = weighting
        self.rows = np.flatnonzero(part.rows)
        self.neutral = weighting.mean(nuisances.outcome)
        weights = (nuisances.table.sampling.share * weighting.odds)[self.rows]
        self.weights = weights / weights.sum()
        learned = nuisances.learners.outcome is not None
        self.offset = part.mean() if learned else np.zeros(len(part.rows))

        columns = nuisances.equation(
            part.variables if names is None else tuple(names)
        ).design.matrix
        self.basis: Floats | None = None
        if names is None:
            folds = nuisances.folds_for(part.variables)
            values = nuisances.outcome - self.offset
            self.first_stage = QuantileFits(
                nuisances, values, columns, part.rows, folds, part.where
            )
            return
        self.basis = self._basis(np.column_stack([columns, self.offset]))
        if len(self.basis) >= len(self.rows) and not nuisances.table.sampling.exact:
            raise InputError(
                f"The {len(self.rows)} rows{part.where} are too few to balance the covariates: no "
                "weight would be free to move. Name fewer in balance=, or use method='hajek'."
            )

    def _basis(self, columns: Floats) -> Floats:
        return ColumnSpace.of(columns[self.rows], self.weights)(columns[self.rows])

    def _losses(self, limit: float, start: Any) -> tuple[Floats, Any]:
        bases = [self.basis, self.basis]
        guesses = start or [None, None]
        first_stage = None
        if self.basis is None:
            fitted, _, first_stage = self.first_stage.at(limit, start)
            bases = [self._basis(line[:, None]) for line in fitted + np.outer(SIDES, self.offset)]
            guesses = [None, None]
        losses = np.zeros((2, len(self.offset)))
        fits = []
        for line, side, basis, guess in zip(losses, SIDES, bases, guesses, strict=True):
            assert basis is not None
            y = side * self.nuisances.outcome[self.rows]
            fits.append(quantile_regression(basis, y, self.weights, limit / (limit + 1), guess))
            line[self.rows] = check_loss(y - fits[-1] @ basis, limit)
        return losses, first_stage or fits

    def at(self, limit: float, start: Any) -> tuple[Estimate, Any]:
        weighting = self.weighting
        outcome = self.nuisances.outcome
        losses, fits = self._losses(limit, start)
        at = weighting.places
        extra = losses[:, at] * np.array(SIDES)[:, None]
        odds = np.broadcast_to(weighting.odds[at], extra.shape)
        ends = weighting.weighted_means(outcome[at], odds, weighting.own[at], extra)
        slopes = tail_slopes(self.nuisances, self.part, outcome, losses, limit)
        shifts = ends - self.neutral
        return shifts.with_skew(weighting.odds * self.part.weight, slopes), fits
