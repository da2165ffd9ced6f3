"""An effect whose outcome is sometimes missing, with the limit on the odds of being recorded.

Within a treatment arm, the scores that bound a mean have, given the covariates, the sharp bound
on that arm's conditional mean as their expectation. The treatment is unconfounded, so augmented
weighting carries those scores, as if they were outcomes, to the target population.
"""

from typing import Any

import numpy as np

from assumptio.engines.weighting.ends import ArmBounds, ArmEnds, Imputing
from assumptio.engines.weighting.nuisance import Nuisance
from assumptio.engines.weighting.sample import Arm
from assumptio_solvers.arrays import Floats, Integers


class Carried(ArmBounds):
    """The mean of ``inner``'s scores, which exist on the arm's rows, over the target population.

    ``inner`` is None if every outcome in the arm was recorded. With ``strata`` the odds and means
    are the cells' own. ``itself`` says that the arm is the target, as for the treated in an ATT.
    """

    def __init__(
        self,
        nuisance: Nuisance,
        arm: Arm,
        inner: Imputing | None,
        strata: Integers | None = None,
        *,
        itself: bool = False,
    ) -> None:
        sample, self.inner, self.rows, self.strata = nuisance.sample, inner, arm.rows, strata
        self.y, self.share, self.itself = sample.y, sample.sampling.share, itself
        self.target = arm.rows / self.share[arm.rows].sum() if itself else sample.target(arm)
        if itself:
            return
        if strata is None:
            odds, self.design = nuisance.odds(arm), sample.design.matrix
            self.folds = list(nuisance.folds(arm.rows, arm.where))
        else:
            inside = np.bincount(strata, self.share * arm.rows)[strata]
            odds = np.bincount(strata, self.share * ~arm.rows)[strata] / inside
            self.within = self.share * arm.rows / inside
        self.weights = arm.rows * (arm.everyone + odds) * self.target.max()

    def _means(self, scores: Floats) -> Floats:
        if self.strata is not None:
            return np.array(
                [np.bincount(self.strata, self.within * s)[self.strata] for s in scores]
            )
        centre = scores[:, self.rows].mean()
        means, scores = np.empty_like(scores), scores - centre
        for fold in self.folds:
            known, unknown = fold.bases(self.design)
            means[:, fold.held_out] = (scores[:, fold.train] * fold.share) @ known.T @ unknown
        return centre + means

    def at(self, limit: float, start: Any) -> ArmEnds:
        scores, fits = np.array([self.y, self.y]), None
        if self.inner is not None:
            scores[:, self.rows], fits = self.inner.scores(limit, start)
        if self.itself:
            carried = self.target * scores
        else:
            means = self._means(scores)
            carried = self.target * means + self.weights * (scores - means)
        values = carried @ self.share
        return ArmEnds(values, carried - values[:, None] * self.target, fits)
