"""The distribution of the instrument, the treatment and the outcome at each value of the covariates."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from assumptio.engines.convex.conditional.cross_fitting import CyclicFolds
from assumptio.engines.convex.knots import one_hot
from assumptio_solvers.arrays import Floats, Integers, Mask

_LEAST_PROBABILITY = 1e-4  # a chance of exactly 0 would leave its cell's dual undetermined
_LEAST_PROPENSITY = 0.01


@dataclass(frozen=True, eq=False)
class FittedDistributions:
    """Distributions, along the first axis, and ``which`` of them is each row's.

    Attributes
    ----------
    instrument : array
        P(z), shaped (distributions, instrument levels); one level if there is no instrument.
    arm : array
        P(t | z), with one more axis.
    outcome : array
        P(y | z, t), with one more axis. For a program on means that axis holds the mean alone.
    """

    instrument: Floats
    arm: Floats
    outcome: Floats
    which: Integers

    def take(self, distributions: Integers | Mask) -> FittedDistributions:
        instrument, arm, outcome = (
            part[distributions] for part in (self.instrument, self.arm, self.outcome)
        )
        return FittedDistributions(instrument, arm, outcome, self.which[:0])

    @property
    def masses(self) -> Floats:
        """P(z, t)."""
        return self.instrument[:, :, None] * self.arm

    def pooled(self, outcomes: Floats, arms: Floats) -> FittedDistributions:
        """Pool each distribution's outcomes over (z, t), and its arms over z, by these shares.

        All the way on both counts, nothing has any effect and nothing is confounded, so every
        assumption holds.
        """
        masses = self.masses
        outcome = np.einsum("izt,izty->iy", masses, self.outcome)[:, None, None]
        arm = masses.sum(axis=1, keepdims=True)
        return replace(
            self,
            arm=self.arm + arms[:, None, None] * (arm - self.arm),
            outcome=self.outcome + outcomes[:, None, None, None] * (outcome - self.outcome),
        )


def _floored(probabilities: Floats, least: Floats | float) -> Floats:
    raised = np.maximum(probabilities, least)
    return raised / raised.sum(axis=-1, keepdims=True)


def _learned_probabilities(
    folds: CyclicFolds, observed: Floats, groups: Integers, count: int
) -> Floats:
    """Fit the chance of each level given that level or an earlier one, and multiply them out.

    A row that is split between two neighbouring levels is given to one of them, by chance.
    """
    draws = np.random.default_rng([folds.seed, 1]).uniform(1e-6, 1 - 1e-6, len(groups))
    level = (observed.cumsum(axis=1) < draws[:, None]).sum(axis=1)
    probabilities = np.empty((len(groups), count, observed.shape[1]))
    remaining = np.ones((len(groups), count))
    for last in range(observed.shape[1] - 1, 0, -1):
        at_risk = np.where(level <= last, groups, -1)
        probabilities[:, :, last] = remaining * folds.regress(
            (level == last) * 1.0, at_risk, count, probability=True
        )
        remaining = remaining - probabilities[:, :, last]
    probabilities[:, :, 0] = remaining
    return probabilities


def fit_distributions(
    folds: CyclicFolds, outcome: Floats, arms: int, *, in_sample: bool = False
) -> FittedDistributions:
    """Fit the distributions. ``outcome`` holds each row's probability of each level, or its value."""
    levels = int(folds.instrument.max()) + 1
    exact = in_sample or folds.sampling.exact

    def fitted(values: Floats, groups: Integers, count: int) -> tuple[Floats, Integers]:
        if folds.strata is not None:
            return folds.cell_means(values, groups, count, in_sample=in_sample)
        rows = np.arange(len(groups))
        if values.shape[1] == 1:
            return folds.regress(values[:, 0], groups, count, probability=False)[:, :, None], rows
        return _learned_probabilities(folds, values, groups, count), rows

    outcomes, which = fitted(outcome, folds.instrument * arms + folds.arm, levels * arms)
    outcomes = outcomes.reshape(len(outcomes), levels, arms, -1)
    if outcome.shape[1] > 1 and not exact:
        outcomes = _floored(outcomes, _LEAST_PROBABILITY)
    elif not exact:  # no distribution has a mean outside the outcome's range
        lo, hi = folds.study.layout.support
        margin = _LEAST_PROBABILITY * float(np.ptp(outcome))
        outcomes = np.clip(outcomes, lo + margin, hi - margin)
    if folds.study.instrument is None:
        instrument: Floats = np.ones((len(folds.arm), 1))
        arm = folds.propensities[:, None]
    else:
        instrument = folds.propensities
        arm = fitted(one_hot(folds.arm, arms), folds.instrument, levels)[0][which]
        if not exact:  # an arm that a level of the instrument never shows is ruled out by design
            occurs = np.bincount(folds.instrument * arms + folds.arm, minlength=levels * arms) > 0
            occurs = occurs.reshape(levels, arms)
            arm = _floored(arm * occurs, _LEAST_PROPENSITY * occurs)
    used, first, which = np.unique(which, return_index=True, return_inverse=True)
    return FittedDistributions(instrument[first], arm[first], outcomes[used], which)
