"""Each arm's chance and mean given the covariates, from the study's learners or by regression."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from assumptio.engines.weighting.sample import Arm, Sample
from assumptio.errors import InputError, Refused, listing
from assumptio.estimation.learners import (
    assign_folds,
    check_propensity,
    clip_propensity,
    cross_predict,
    fit_logistic,
    least_chances,
)
from assumptio.language.estimators.learned import AIPW
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.logistic import Logistic
from assumptio_solvers.quantiles import Span

#: What a study with no estimator gets from the methods that only weight.
IN_SAMPLE = AIPW(folds=1, clip=0)
_NO_CHANCE = 1e-9
_FEW_UNMATCHED = 0.05  # the share of rows with no counterpart that clipping may paper over


def is_augmented(problem: Problem, asked: bool | None) -> bool:
    """Whether weighting is augmented by an outcome model: by default, if AIPW was declared."""
    declared = problem.estimator
    if asked is False and isinstance(declared, AIPW) and declared.outcome is not None:
        raise Refused("augmented=False would ignore the outcome model that AIPW names; drop one.")
    return isinstance(declared, AIPW) if asked is None else asked


@dataclass(frozen=True, eq=False)
class Fold:
    """Rows to learn from, with their shares and a basis on them, and the rows to predict."""

    train: Integers
    share: Floats
    span: Span
    held_out: Integers

    def bases(self, design: Floats) -> tuple[Floats, Floats]:
        return self.span(design[self.train]), self.span(design[self.held_out])


@dataclass(eq=False)
class Nuisance:
    """Fits for one sample, each made once. ``notes`` gathers what was done along the way."""

    sample: Sample
    estimator: AIPW
    seed: int
    notes: list[str] = field(default_factory=list)
    _chances: dict[Arm, Floats] = field(default_factory=dict)
    _whole_fits: dict[int, Logistic] = field(default_factory=dict)

    @cached_property
    def labels(self) -> Integers:
        """Each row's fold."""
        sample, folds = self.sample, self.estimator.folds
        if folds == 1 or sample.sampling.exact:
            return np.zeros(len(sample.table), dtype=np.int64)
        arm = sample.treated if sample.arms else None
        return assign_folds(sample.sampling, folds, self.seed, arm)

    @cached_property
    def cross_fitted(self) -> bool:
        return bool(self.labels.any())

    @property
    def fitting(self) -> str:
        return f"cross-fitted in {self.estimator.folds} folds" if self.cross_fitted else "in sample"

    def folds(self, rows: Mask, where: str, design: Floats | None = None) -> Iterator[Fold]:
        """Yield the folds of a regression that learns from ``rows`` and predicts every row."""
        design = self.sample.design.matrix if design is None else design
        for label in range(self.labels.max() + 1):
            if not (held_out := self.labels == label).any():
                continue
            train = np.flatnonzero(rows & ~held_out if self.cross_fitted else rows)
            if len(train) <= design.shape[1]:
                kept = " in a fold's training set" * self.cross_fitted
                raise InputError(
                    f"There are {len(train)} rows{where}{kept} for {design.shape[1] + 1} "
                    "coefficients. Use fewer covariates, more data, or MSM(method='hajek')."
                )
            mass = self.sample.sampling.mass[train]
            span = Span.of(design[train], mass / mass.sum())
            if not span.complete:
                self.notes.append(
                    f"Some covariates do not vary freely among the rows fitted{where}, so that "
                    "regression does without them."
                )
            yield Fold(train, mass / mass.sum(), span, np.flatnonzero(held_out))

    def _learn(self, learner: Any, target: Floats, rows: Mask, probability: bool) -> Floats:
        design, sampling = self.sample.design, self.sample.sampling
        return cross_predict(
            learner, design, target, sampling, self.labels, train=rows, probability=probability
        )

    def _event(self, arm: Arm) -> Mask:
        """Return the rows whose chance is modelled for this arm: with two arms, the treated."""
        return ~arm.rows if self.sample.two_arms and not arm.position else arm.rows

    def whole_fit(self, arm: Arm) -> Logistic:
        """Return the logistic regression, on all rows, of being in the arm."""
        sample = self.sample
        key = 1 if sample.two_arms else arm.position
        if key not in self._whole_fits:
            event = self._event(arm).astype(float)
            self._whole_fits[key] = fit_logistic(sample.design, event, sample.sampling)
        fit = self._whole_fits[key]
        sign = 1 if self._event(arm) is arm.rows else -1
        return Logistic(fit.means, fit.scales, sign * fit.coefficients, fit.separated)

    @cached_property
    def standardised(self) -> Floats:
        """The regressors of every ``whole_fit``, one to a row."""
        design = self.whole_fit(self.sample.arms[0]).standardised(self.sample.design.matrix)
        return np.ascontiguousarray(design.T)

    def chance(self, arm: Arm) -> Floats:
        """Return each row's chance of being in the arm, not clipped."""
        if arm not in self._chances:
            known = self._chances.values() if self.sample.two_arms else ()
            other = next(iter(known), None)
            self._chances[arm] = self._fit_chance(arm) if other is None else 1 - other
        return self._chances[arm]

    def _fit_chance(self, arm: Arm) -> Floats:
        sample, learner, event = self.sample, self.estimator.propensity, self._event(arm)
        everyone = np.ones(len(event), dtype=bool)
        if isinstance(learner, tuple):
            if len(learner) != 1 or not sample.two_arms:
                raise Refused(
                    "Supplied propensities are one column, for a treatment with two levels; "
                    "otherwise give a learner."
                )
            chance = sample.table[learner[0]].numbers()
        elif learner is not None:
            chance = self._learn(learner, event.astype(float), everyone, True)
        else:
            whole = self.whole_fit(arm)  # it names any collinear covariates
            if not self.cross_fitted:
                return special.expit(whole.logit(sample.design.matrix))
            chance = self._learn(None, event.astype(float), everyone, True)
        check_propensity(chance)
        return chance if event is arm.rows else 1 - chance

    def floors(self, arm: Arm) -> tuple[float, float]:
        """Return the least chances that clipping allows: of being in the arm, and outside it."""
        share = self.sample.sampling.share[arm.rows].sum()
        return least_chances(self.estimator.clip, share, weighted=(True, arm.everyone))

    def odds(self, arm: Arm) -> Floats:
        """Return each row's odds against being in the arm; refuse if some rows never could be."""
        chance, clip = self.chance(arm), self.estimator.clip
        never = (chance < _NO_CHANCE) & (clip == 0)
        if self.estimator.propensity is None:
            never |= self.whole_fit(arm).predict(self.sample.design.matrix) < _NO_CHANCE
        if never.any():
            apart = (
                f"The covariates ({listing(self.sample.covariates)}) separate the rows{arm.where} "
                f"from {never.sum():,} others, whose propensity is 0 or 1"
            )
            if clip == 0 or self.sample.sampling.share[never].sum() > _FEW_UNMATCHED:
                raise InputError(
                    f"{apart}, so there is no overlap. Drop or coarsen the covariate at fault, or "
                    "leave those rows out; for a treatment, see study.overlap() and study.trimming()."
                )
            self.notes.append(f"{apart}; their outcomes are extrapolated.")
        if clip != 0:
            own, other = self.floors(arm)
            # The note speaks of the treated arm's chance, whichever arm is weighted.
            mirrored = self._event(arm) is not arm.rows
            shown = (1 - chance, (other, own)) if mirrored else (chance, (own, other))
            self.notes += clip_propensity(*shown)[1]
            chance = np.clip(chance, own, 1 - other)
        return (1 - chance) / chance

    def mean(self, arm: Arm, *, probability: bool = False) -> Floats:
        """Return the arm's mean outcome at each row's covariates."""
        sample, learner = self.sample, self.estimator.outcome
        if learner is None:
            list(self.folds(arm.rows, arm.where))  # it checks for too few rows, and rare levels
            return self._learn(None, sample.y, arm.rows, probability)
        if not isinstance(learner, tuple):
            return self._learn(learner, sample.y, arm.rows, sample.binary)
        if len(learner) not in (len(sample.arms), 2):
            raise InputError(
                f"outcome= must name two columns of predictions, (control, treated); got {learner}."
            )
        return sample.table[learner[arm.position if len(learner) == 2 else 0]].numbers()

    def propensity_influence(self, arm: Arm) -> "PropensityError | None":
        """Return how fitting the propensity moves a weighted sum; None if it is taken as known."""
        if self.estimator.propensity is not None:
            self.notes.append("Intervals treat the propensities as known.")
            return None
        columns, sampling = self.standardised, self.sample.sampling
        fitted = special.expit(self.whole_fit(arm).coefficients @ columns)
        curvature = (columns * (sampling.share * fitted * (1 - fitted))) @ columns.T
        chance, (own, other) = self.chance(arm)[arm.rows], self.floors(arm)
        free = sampling.share[arm.rows] * ((chance >= own) & (chance <= 1 - other))
        inverse = np.linalg.pinv(curvature, rcond=1e-13, hermitian=True)
        weighted = columns.compress(arm.rows, axis=1) * free
        return PropensityError(weighted, inverse, columns, fitted - arm.rows)


@dataclass(frozen=True, eq=False)
class PropensityError:
    """The influence, through a logistic fit, on the mean of terms that are multiples of the odds."""

    weighted: Floats
    inverse_curvature: Floats
    columns: Floats
    excess: Floats

    def __call__(self, terms: Floats) -> Floats:
        """Take the terms on the arm's rows, and return an influence value for every row."""
        return self.excess * (self.inverse_curvature @ (self.weighted @ terms) @ self.columns)
