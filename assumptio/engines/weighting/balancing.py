"""Quantile balancing (Dorn and Guo 2023), solved as its dual: a quantile regression on the odds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from assumptio.engines.weighting.dvds import fit_quantiles
from assumptio.engines.weighting.ends import SIDES, ArmBounds, ArmEnds
from assumptio.engines.weighting.nuisance import Nuisance
from assumptio.engines.weighting.sample import Arm
from assumptio.errors import InputError
from assumptio_solvers.arrays import Floats
from assumptio_solvers.envelopes import premium
from assumptio_solvers.quantiles import Span, quantile_regression


class Balancing(ArmBounds):
    """The extremes of the weighted mean, over weights that keep some columns' means as they are.

    The columns are the covariates ``names`` with any learner's predictions or, if ``names`` is
    None, a fitted quantile.
    """

    def __init__(self, nuisance: Nuisance, arm: Arm, names: Sequence[str] | None) -> None:
        sample, self.rows = nuisance.sample, np.flatnonzero(arm.rows)
        self.y, self.share = sample.y[self.rows], sample.sampling.share[self.rows]
        self.odds, self.own = nuisance.odds(arm)[self.rows], float(arm.everyone)
        self.weights = self.share * self.odds / (self.share @ self.odds)
        self.refit, self.size = nuisance.propensity_influence(arm), len(sample.y)
        learned = nuisance.estimator.outcome is not None
        self.offset = nuisance.mean(arm) if learned else np.zeros(self.size)
        self.basis: Floats | None = None
        if names is None:
            self.design, self.residuals = sample.design.matrix, sample.y - self.offset
            self.folds = list(nuisance.folds(arm.rows, arm.where))
            return
        columns = np.column_stack([sample.table.design(names).matrix, self.offset])
        self.basis = self._basis(columns)
        if len(self.basis) >= len(self.rows) and not sample.sampling.exact:
            raise InputError(
                f"The {len(self.rows)} rows{arm.where} are too few to balance the covariates: no "
                "weight would be free to move. Name fewer in balance=, or use method='hajek'."
            )

    def _basis(self, columns: Floats) -> Floats:
        return Span.of(columns[self.rows], self.weights)(columns[self.rows])

    def _premiums(self, limit: float, start: Any) -> tuple[list[Floats], Any]:
        if limit == 1:
            return [np.zeros(len(self.y))] * 2, None
        bases, guesses, first_stage = [self.basis, self.basis], start or [None, None], None
        if self.basis is None:
            fitted, _, first_stage = fit_quantiles(
                self.folds, self.design, self.residuals, limit, start
            )
            columns = fitted + np.outer(SIDES, self.offset)
            bases, guesses = [self._basis(column[:, None]) for column in columns], [None, None]
        premiums, fits = [], []
        for side, basis, guess in zip(SIDES, bases, guesses, strict=True):
            assert basis is not None
            y = side * self.y
            fits.append(quantile_regression(basis, y, self.weights, limit / (limit + 1), guess))
            premiums.append(side * premium(y - fits[-1] @ basis, limit))
        return premiums, first_stage or fits

    def at(self, limit: float, start: Any) -> ArmEnds:
        premiums, fits = self._premiums(limit, start)
        mass = self.share @ (self.own + self.odds)
        values, influence = np.empty(2), np.zeros((2, self.size))
        for end, extra in enumerate(premiums):
            values[end] = self.share @ (self.own * self.y + self.odds * (self.y + extra)) / mass
            weighted = self.odds * (self.y + extra - values[end])
            influence[end, self.rows] = self.own * (self.y - values[end]) + weighted
            if self.refit is not None:
                influence[end] += self.refit(weighted)
        return ArmEnds(values, influence / mass, fits)
