"""The rows of a conditional study, their folds, and regressions that each fold learns from others.

Where duals tie, which one a fold picks is decided by the noise in its training rows. If two folds
trained on each other, their scores would be correlated, and the standard error too small. So the
folds stand in a circle, and each learns from the two that follow it. Of any two folds, one is then no
part of the other's training, and their centred scores are uncorrelated.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import special

from assumptio.data.table import Table
from assumptio.engines.convex.conditional.study import ConditionalStudy, merged_arms
from assumptio.engines.convex.thresholds import with_outcome_cut
from assumptio.errors import InputError
from assumptio.estimation.comparison import Comparison, comparison_of
from assumptio.estimation.folds import assign_folds
from assumptio.estimation.gaps import require_overlap
from assumptio.estimation.learners import cross_predict
from assumptio.estimation.nuisances import Nuisances
from assumptio.estimation.propensity import clipping_bounds
from assumptio.estimation.spline_learner import SplineFit
from assumptio.estimation.store import nuisances_of
from assumptio.inference.design import Arm, SamplingDesign
from assumptio.language.estimands import Query
from assumptio.language.estimators.learned import AIPW
from assumptio.language.terms import E, Var
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.sampling import group_sums

FOLDS = 5
MOST_DEALS = 3
_FEWEST_ROWS = 12  # of a group in the training folds, below which it gets a constant
_FEWEST_EVENTS = 2.0


def _counts_dealt(table: Table, seed: int) -> tuple[Table, Integers]:
    """Split each row's count among the folds, as if its units were dealt one by one."""
    counts = table.sampling.row_units.astype(np.int64)
    dealt = np.random.default_rng(seed).multinomial(counts, np.full(FOLDS, 1 / FOLDS))
    row, fold = np.nonzero(dealt)
    table = table.take(row)
    return replace(table, sampling=replace(table.sampling, counts=dealt[row, fold] * 1.0)), fold


class CyclicFolds:
    """The study's rows in canonical order, with one ``deal`` of them into folds.

    Attributes
    ----------
    instrument, arm : array
        Each row's level of the instrument (0 if there is none) and of the treatment.
    assigned : array
        The first of these if there is an instrument, and otherwise the second.
    strata : array or None
        Each row's stratum, if the covariates' own cells serve in place of a learner.
    """

    def __init__(self, study: ConditionalStudy, *, on_cells: bool, deal: int = 0) -> None:
        self.study = study
        layout = study.layout
        problem = layout.problem
        assert layout.table is not None
        # The canonical order is shuffled with the seed 0, which a deal with that seed would undo.
        self.seed = MOST_DEALS * problem.random_state + deal + 1
        dealt = None
        if on_cells:
            self.table = layout.table.canonical(
                [v for v in layout.table.columns if v != layout.outcome]
            )
            if self.table.sampling.counts is not None and self.table.sampling.cluster is None:
                self.table, dealt = _counts_dealt(self.table, self.seed)
        else:
            self.nuisances, self.table = self._shared_fits()
            if self.nuisances.comparison is not None and study.covariates:
                require_overlap(self.nuisances, study.covariates)
        self.sampling = self.table.sampling
        self.strata = self.table.strata(study.covariates)[0] if on_cells else None
        self.arm = merged_arms(study)[self._codes(layout.treatment)]
        self.instrument = self._codes(study.instrument) if study.instrument else 0 * self.arm
        self.assigned = self.instrument if study.instrument else self.arm
        # Dealing evenly by anything that is learned would make each fold's noise the others'.
        groups = [self.assigned]
        self.folds = (
            dealt
            if dealt is not None
            else assign_folds(self.sampling, FOLDS, self.seed, groups, whole=True)
        )
        self.notes: tuple[str, ...] = ()

    def _shared_fits(self) -> tuple[Nuisances, Table]:
        """Return the study's fitted functions, and the table in their order of the rows."""
        study = self.study
        layout = study.layout
        problem = layout.problem
        table = layout.table
        assert table is not None
        estimator = problem.estimator or AIPW()
        if study.merged or (study.cut and problem.estimand.given is not None):
            problem = problem.without_fits()  # these rows must not be taken for the study's own
        elif study.cut:
            # All thresholds share one propensity and one deal into folds, as a quantile needs many.
            level = layout.variables[layout.treatment].labels[0]
            mean = Query(E(Var(layout.outcome)(**{layout.treatment: level})))
            column = problem.read([layout.outcome])
            rows = np.searchsorted(column.origin, table.origin)
            uncut = {layout.outcome: column[layout.outcome].take(rows)}
            table = replace(table, columns={**table.columns, **uncut})
            nuisances = nuisances_of(
                replace(problem, estimand=mean), table, self._comparison(), estimator
            )
            return nuisances, with_outcome_cut(nuisances.table, layout)
        nuisances = nuisances_of(problem, table, self._comparison(), estimator)
        return nuisances, nuisances.table

    def _codes(self, name: str) -> Integers:
        return self.study.layout.variables[name].codes(self.table[name].values)

    def _comparison(self) -> Comparison | None:
        """Return the two levels of what was assigned, if it has two or the estimand compares two."""
        layout = self.study.layout
        levels = layout.variables[self.study.assigned].labels
        asked = comparison_of(layout.problem.estimand)
        if self.study.instrument is None and asked is not None and asked.control is not None:
            return asked
        return Comparison(self.study.assigned, *levels) if len(levels) == 2 else None  # type: ignore[arg-type]

    @cached_property
    def design(self) -> SamplingDesign:
        levels = self.assigned.max() + 1
        arms = tuple(Arm(self.assigned == level, " of one arm") for level in range(levels))
        return SamplingDesign(
            self.sampling, self.study.layout.problem.errors, arms if levels == 2 else ()
        )

    def splits(self) -> Iterator[tuple[Mask, Mask]]:
        """Yield each fold's training rows and its own. An exact population trains on itself."""
        if self.sampling.exact:
            yield np.ones((2, len(self.folds)), bool)  # type: ignore[misc]
            return
        for fold in range(FOLDS):
            yield np.isin((self.folds - fold) % FOLDS, (1, 2)), self.folds == fold

    @cached_property
    def propensities(self) -> Floats:
        """Each row's probability of each level of what was assigned."""
        levels = int(self.assigned.max()) + 1
        if self.strata is not None or not self.study.covariates:
            strata = 0 * self.arm if self.strata is None else self.strata
            masses = group_sums(
                strata, (self.assigned == np.arange(levels)[:, None]) * self.sampling.mass
            )
            return (masses / masses.sum(axis=0)).T[strata]
        probabilities = np.empty((len(self.arm), levels))
        remaining = np.ones(len(self.arm))
        for level in range(levels - 1, 0, -1):
            probabilities[:, level] = remaining * self._probability_of_last(level, levels)
            remaining = remaining - probabilities[:, level]
        probabilities[:, 0] = remaining
        shares = (float(self.sampling.mean(self.assigned == level)) for level in range(levels))
        floors = [clipping_bounds(self.nuisances.learners.clip, s, both=False)[0] for s in shares]
        if clipped := int((probabilities < floors).any(axis=1).sum()):
            self.notes += (f"{clipped:,} of {len(probabilities):,} propensities were clipped.",)
        probabilities = np.maximum(probabilities, np.maximum(floors, 1e-9))
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def _probability_of_last(self, level: int, levels: int) -> Floats:
        """Return the chance of a level, given that level or an earlier one."""
        nuisances = self.nuisances
        event = self.assigned == level
        if levels == 2:
            return nuisances.propensity(event, self.study.covariates)
        learner = nuisances.learners.propensity
        if isinstance(learner, tuple):
            raise InputError(
                "Supplied propensities are one column, for two levels; give a learner."
            )
        at_risk = self.assigned <= level
        probability = nuisances.predict(
            learner, event * 1.0, at_risk, self.study.covariates, probability=True
        )
        return np.clip(probability, 0, 1)

    def regress(self, values: Floats, groups: Integers, count: int, *, probability: bool) -> Floats:
        """Return, at each row, the regression of the values within each of ``count`` groups.

        A row whose group is negative takes no part in any fit.
        """
        fitted = np.empty((len(values), count))
        for training, held_out in self.splits():
            known = np.where(training, groups, -1)
            fitted[held_out] = self._fitted(values, known, count, probability)[held_out]
        return np.clip(fitted, 0, 1) if probability else fitted

    def _fitted(self, values: Floats, groups: Integers, count: int, probability: bool) -> Floats:
        fitted = np.empty((len(values), count))
        learnable = []
        for group in range(count):
            rows = groups == group
            weights = self.sampling.mass[rows] / self.sampling.mass.mean()
            total = weights @ values[rows]
            if probability:
                fitted[:, group] = (total + 0.5) / (max(weights.sum(), 0) + 1)
                varies = min(total, weights.sum() - total) >= _FEWEST_EVENTS
            else:
                fitted[:, group] = total / weights.sum() if rows.any() else values.mean()
                varies = rows.any() and np.ptp(values[rows]) > 0
            if varies and rows.sum() >= _FEWEST_ROWS and self.study.covariates:
                learnable.append(group)
        if learnable:
            fitted[:, learnable] = self._learned(values, groups, learnable, probability).T
        return fitted

    def _learned(
        self, values: Floats, groups: Integers, wanted: list[int], probability: bool
    ) -> Floats:
        nuisances = self.nuisances
        learner = nuisances.learners.outcome
        one_fold = np.zeros(len(values), np.int64)
        if learner is not None or nuisances.problem.terms is not None:
            design = nuisances.columns(learner, self.study.covariates)
            return np.array(
                [
                    cross_predict(
                        learner,
                        design,
                        values,
                        self.sampling,
                        one_fold,
                        groups == group,
                        probability=probability,
                    )
                    for group in wanted
                ]
            )
        # As for a study's own arms: the groups are fitted together, and then how each departs.
        basis = nuisances.basis(self.study.covariates)
        pooled = SplineFit(
            basis, values, np.isin(groups, wanted), one_fold, logistic=probability, groups=groups
        )
        shared = pooled.predictors()
        predictors = np.vstack(
            [
                SplineFit(
                    basis, values, groups == group, one_fold, logistic=probability, offsets=shared
                ).predictors()
                for group in wanted
            ]
        )
        return special.expit(predictors) if probability else predictors

    def cell_means(
        self, values: Floats, groups: Integers, count: int, *, in_sample: bool
    ) -> tuple[Floats, Integers]:
        """Return each cell's mean of each column, shaped (distributions, groups, columns).

        Also return which distribution is each row's. Out of sample there is one for each fold and
        stratum, and a cell is drawn towards its group's mean by the weight of two units.
        """
        assert self.strata is not None
        strata = int(self.strata.max()) + 1
        cell = self.strata * count + groups
        lines = np.vstack([np.ones(len(cell)), values.T]) * self.sampling.mass
        in_sample = in_sample or self.sampling.exact
        prior = 0.0 if in_sample else 2 * self.sampling.mass.sum() / self.sampling.units
        overall = self.sampling.mean(values)
        means = []
        for training in (
            [np.ones(len(cell), bool)] if in_sample else (rows for rows, _ in self.splits())
        ):
            sums = group_sums(cell, lines * training, strata * count).T.reshape(strata, count, -1)
            pooled = _shrunk(sums.sum(axis=0), overall, prior)
            means.append(_shrunk(sums, pooled, prior))
        return np.concatenate(means), self.strata + (0 if in_sample else strata * self.folds)


def _shrunk(sums: Floats, towards: Floats, prior: float) -> Floats:
    """Return means from sums whose first column is the mass. With no mass they are ``towards``."""
    mass = sums[..., :1] + prior
    return np.where(
        mass > 0, (sums[..., 1:] + prior * towards) / np.where(mass > 0, mass, 1), towards
    )
