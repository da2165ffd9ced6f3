"""Doubly-valid, doubly-sharp scores (Dorn, Guo and Kallus 2021).

With h the outcome plus its premium over a conditional quantile, and kappa the regression of h in
the arm, a row in the arm scores odds * (h - kappa), and any other row scores kappa.
"""

from typing import Any

import numpy as np

from assumptio.engines.weighting.ends import SIDES, Imputing
from assumptio.engines.weighting.nuisance import Fold, Nuisance
from assumptio.engines.weighting.sample import Arm
from assumptio.errors import InputError
from assumptio_solvers.arrays import Floats
from assumptio_solvers.envelopes import premium
from assumptio_solvers.quantiles import quantile_regression


def fit_quantiles(
    folds: list[Fold], design: Floats, y: Floats, limit: float, start: Any
) -> tuple[Floats, Floats, list[list[Floats]]]:
    """Predict, for each side, the quantile of side * y and the mean premium over it."""
    quantiles, premiums, fits = np.empty((2, len(y))), np.empty((2, len(y))), []
    for index, fold in enumerate(folds):
        (known, unknown), pair = fold.bases(design), []
        for end, side in enumerate(SIDES):
            seen, guess = side * y[fold.train], None if start is None else start[index][end]
            pair.append(quantile_regression(known, seen, fold.share, limit / (limit + 1), guess))
            slopes = known @ (fold.share * premium(seen - pair[end] @ known, limit))
            quantiles[end, fold.held_out] = pair[end] @ unknown
            premiums[end, fold.held_out] = slopes @ unknown
        fits.append(pair)
    return quantiles, premiums, fits


class Regressions(Imputing):
    """Linear quantiles and premiums, around the mean from the study's learner if it has one."""

    def __init__(self, nuisance: Nuisance, arm: Arm) -> None:
        sample = nuisance.sample
        super().__init__(sample, arm)
        self.odds, self.others = nuisance.odds(arm) * arm.rows, ~arm.rows
        mean = nuisance.mean(arm)
        self.baseline = self.odds * (sample.y - mean) + self.others * mean
        self.y = sample.y if nuisance.estimator.outcome is None else sample.y - mean
        self.design, self.folds = sample.design.matrix, list(nuisance.folds(arm.rows, arm.where))

    def unseen(self, limit: float, start: Any) -> tuple[Floats, Any]:
        scores = np.array([self.baseline, self.baseline])
        if limit == 1:
            return scores, None
        quantiles, means, fits = fit_quantiles(self.folds, self.design, self.y, limit, start)
        for score, side, quantile, mean in zip(scores, SIDES, quantiles, means, strict=True):
            surprise = premium(side * self.y - quantile, limit) - mean
            score += side * (self.odds * surprise + self.others * mean)
        return scores, fits


class Risks(Imputing):
    """A binary outcome, whose risk settles its quantiles and their premiums."""

    def __init__(self, nuisance: Nuisance, arm: Arm) -> None:
        super().__init__(nuisance.sample, arm)
        odds, self.others = nuisance.odds(arm) * arm.rows, ~arm.rows
        self.risk = nuisance.mean(arm, probability=True)
        if outside := int(((self.risk < 0) | (self.risk > 1)).sum()):
            if isinstance(nuisance.estimator.outcome, tuple):
                raise InputError(
                    f"The outcome is 0 or 1, but {outside:,} of its supplied predictions are not "
                    "between them. Supply probabilities."
                )
            nuisance.notes.append(f"{outside:,} predicted risks{arm.where} were clipped to [0, 1].")
            self.risk = np.clip(self.risk, 0, 1)
        self.surprise = odds * (nuisance.sample.y - self.risk)

    def _greatest(self, risk: Floats, surprise: Floats, limit: float) -> Floats:
        common = risk > 1 / (limit + 1)
        mean = np.where(common, 1 - (1 - risk) / limit, limit * risk)
        return np.where(common, 1 / limit, limit) * surprise + self.others * mean

    def unseen(self, limit: float, start: Any) -> tuple[Floats, Any]:
        least = self.others - self._greatest(1 - self.risk, -self.surprise, limit)
        return np.array([least, self._greatest(self.risk, self.surprise, limit)]), None
