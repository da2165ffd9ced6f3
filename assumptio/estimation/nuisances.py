"""A study's nuisance functions: its folds, its regressors, and each fitted mean and probability.

Each is fitted once, however many models of the study ask for it. Nothing here changes once it is
stored, so that threads may share it: at worst, two of them fit the same thing.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from scipy import special

from assumptio.data.ordering import by_first_appearance
from assumptio.data.table import Design, Table
from assumptio.errors import InputError, Refused, listing
from assumptio.estimation.basis import SplineBasis
from assumptio.estimation.comparison import Comparison
from assumptio.estimation.external import check_learner
from assumptio.estimation.folds import assign_folds
from assumptio.estimation.learners import cross_predict, learner_columns, refuse_overfit, splits
from assumptio.estimation.propensity import LogisticPropensity, Odds, clipped_odds, clipping_bounds
from assumptio.estimation.regression import regress
from assumptio.estimation.spline_learner import SplineFit
from assumptio.estimation.terms import MANY_LEVELS, Equation, declared_factors, level_codes
from assumptio.inference.design import Arm, SamplingDesign
from assumptio.language.estimators.base import Estimator
from assumptio.language.estimators.learned import AIPW, IPW, PartiallyLinear
from assumptio.problem.problem import Problem
from assumptio_solvers import fixed_effects
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.regression import independent_columns

_Result = TypeVar("_Result")
Names = tuple[str, ...]


def _key(part: object) -> object:
    if isinstance(part, np.ndarray):
        data = np.packbits(part) if part.dtype == bool else np.ascontiguousarray(part)
        return hashlib.sha1(data.data, usedforsecurity=False).digest()
    return part


class Nuisances:
    """The fits on one set of rows. Get one from :func:`~assumptio.estimation.store.nuisances_of`.

    Attributes
    ----------
    table : Table
    comparison : Comparison or None
        The arms compared; None for a dose, or where there is no treatment.
    learners : AIPW
        The learners, folds and clipping of the study's estimator, or else the defaults.
    design : SamplingDesign
    """

    def __init__(
        self,
        problem: Problem,
        table: Table,
        comparison: Comparison | None,
        estimator: Any,
        seed: int,
    ) -> None:
        self.problem = problem
        self.table = table
        self.comparison = comparison
        self.seed = seed
        self.weighting_only = isinstance(estimator, IPW)
        self.learners = learners_of(estimator)
        check_learner("the outcome", self.learners.outcome, probability=False)
        check_learner("the treatment", self.learners.propensity, comparison is not None)
        self.everyone = np.ones(len(table), dtype=bool)
        if comparison is not None:
            arms = comparison.arms(table)
        else:
            arms = () if problem.estimand.treatments else (Arm(self.everyone),)
        self.design = SamplingDesign(table.sampling, problem.errors, arms)
        self._stored: dict[object, Any] = {}

    def once(self, key: tuple[object, ...], compute: Callable[[], _Result]) -> _Result:
        """Return what is stored under ``key``, computing it first if need be."""
        hashable = tuple(map(_key, key))
        stored = self._stored
        if hashable not in stored:
            stored.setdefault(hashable, compute())
        return stored[hashable]  # type: ignore[no-any-return]

    def forget(self) -> None:
        """Let go of the fits. Any that is asked for again is fitted again, to the same result."""
        self._stored = {}

    @cached_property
    def outcome(self) -> Floats:
        """The outcome, with 0 where it is missing."""
        return np.nan_to_num(self.table[self.problem.outcome].numbers())

    @cached_property
    def recorded(self) -> Mask:
        return ~self.table[self.problem.outcome].missing

    @property
    def binary(self) -> bool:
        return self.table[self.problem.outcome].binary

    @property
    def population(self) -> Mask:
        """The rows whose effect is asked for."""
        on_treated = self.comparison is not None and self.comparison.on_treated
        return self.design.arms[-1].rows if on_treated else self.everyone

    @cached_property
    def _levels(self) -> Integers:
        """Each row's arm, among all of the treatment's."""
        if self.comparison is None:
            return np.zeros(len(self.table), dtype=np.int64)
        return by_first_appearance(self.table[self.comparison.treatment].values)

    @cached_property
    def folds(self) -> Integers:
        """Each row's fold. A large factor's levels are spread over the folds, to be learned."""
        table = self.table
        declared = declared_factors(self.problem)
        factors = [c for c in table.columns.values() if c.factor or c.name in declared]
        large = [level_codes(column) for column in factors if len(column.seen) > MANY_LEVELS]
        # A held-out cluster's own effect could not be learned; adjusting for it removes that tie.
        cluster = table.sampling.cluster
        nested = [
            codes
            for codes in (level_codes(column) for column in factors)
            if cluster is not None and fixed_effects.nested(codes, cluster) and codes.max() > 1
        ]
        strata = [2 * self._levels + self.recorded, *sorted(large + nested, key=np.max)[-1:]]
        folds = self.learners.folds
        return assign_folds(table.sampling, folds, self.seed, strata, whole=not nested)

    def folds_for(self, variables: Names) -> Integers:
        """Return the folds of a regression. A plain mean has nothing to overfit, and gets one."""
        return self.folds if variables else np.zeros(len(self.table), dtype=np.int64)

    def fitting(self, variables: Names) -> str:
        crossed = self.folds_for(variables).any()
        return f"cross-fitted in {self.learners.folds} folds" if crossed else "in sample"

    def equation(
        self, variables: Sequence[str], *, absorb: bool = False, arms: bool = False
    ) -> Equation:
        build = partial(Equation, self.problem, self.table, variables, absorb=absorb, arms=arms)
        return self.once(("equation", tuple(variables), absorb, arms), build)

    def basis(self, variables: Names) -> SplineBasis:
        def build() -> SplineBasis:
            equation = self.equation(variables, absorb=True, arms=self.comparison is not None)
            if equation.design.matrix.shape[1] < len(self.table):
                regress(equation.design, None, self.table.sampling)  # names any that are collinear
            return SplineBasis(
                Equation(self.problem, self.table, variables, arms=self.comparison is not None)
            )

        return self.once(("basis", variables), build)

    def describe(self, variables: Names, *learners: Any) -> tuple[str, ...]:
        """Say how the variables entered these learners."""
        if not variables or all(isinstance(learner, tuple) for learner in learners):
            return ()
        if self.problem.terms is not None:
            return self.equation(variables).describe()
        notes: tuple[str, ...] = ()
        if any(learner is None for learner in learners):
            notes += self.equation(variables).describe("by penalised splines, with products")
        if any(not isinstance(learner, tuple | None) for learner in learners):
            notes += ("The learner given takes each number as it is, and a dummy for each level.",)
        return notes

    def with_curves(self, variables: Names, targets: Sequence[tuple[Floats, Mask, bool]]) -> Design:
        """Return the curves and products that any of some in-sample regressions admit.

        Each target is (values, rows, logistic). Under the study's ``terms`` there are none.
        """
        if self.problem.terms is not None or not variables:
            return Design(np.empty((len(self.table), 0)), {})
        basis = self.basis(variables)
        one_fold = np.zeros(len(self.table), dtype=np.int64)
        admitted = []
        for values, rows, logistic in targets:
            groups = None if logistic else self._levels
            fit = SplineFit(basis, values, rows, one_fold, logistic=logistic, groups=groups)
            admitted += fit.admitted
        return basis.as_design(list(dict.fromkeys(admitted)))

    def _held_out(self, predictors: Floats, probability: bool) -> Floats:
        held_out = predictors[self.folds, np.arange(len(self.table))]
        return special.expit(held_out) if probability else held_out

    def columns(self, learner: Any, variables: Names) -> Design:
        """Return the columns that a learner, or the study's terms, are fitted on."""
        if self.problem.terms is not None or not variables:
            design = self.equation(variables).design
            if learner is None:
                regress(design, None, self.table.sampling)  # names any that are collinear
            return design
        factors = declared_factors(self.problem) | {v for v in variables if self.table[v].factor}
        return learner_columns(self.table, variables, factors)

    def predict(
        self, learner: Any, values: Floats, rows: Mask, variables: Names, *, probability: bool
    ) -> Floats:
        """Return the regression of ``values`` on the variables among ``rows``, at every row."""

        def fit() -> Floats:
            if learner is None and variables and self.problem.terms is None:
                list(splits(self.folds, rows))  # refuses a fold with nothing to learn from
                model = SplineFit(
                    self.basis(variables), values, rows, self.folds,
                    logistic=probability, undersmooth=not probability,
                )  # fmt: skip
                return self._held_out(model.predictors(), probability)
            design = self.columns(learner, variables)
            folds = self.folds_for(variables)
            sampling = self.table.sampling
            return cross_predict(
                learner, design, values, sampling, folds, rows, probability=probability
            )

        role = "outcome" if learner is self.learners.outcome else "propensity"
        return self.once(("predict", role, values, rows, variables, probability), fit)

    def arm_mean(
        self, values: Floats, arm: int, variables: Names, known: Mask | None = None
    ) -> Floats:
        """Return one arm's regression of ``values`` at every row, fitted where they are ``known``.

        The default learner fits all arms together, and then how this one departs from them. A
        small arm so borrows the shape that the others show.
        """
        assert self.comparison is not None
        learner = self.learners.outcome
        known = self.everyone if known is None else known
        rows = self.design.arms[arm].rows & known
        probability = self.binary and values.min() >= 0 and values.max() <= 1
        if isinstance(learner, tuple):
            return self.supplied_means()[arm]
        if learner is not None or not variables:
            return self.predict(learner, values, rows, variables, probability=probability)

        def by_terms() -> Floats:
            assert self.comparison is not None
            treatment = self.comparison.treatment
            level = self.table[treatment].values[rows.argmax()]
            design = self.equation((treatment, *variables), arms=True).at({treatment: level})
            design = design.keeping(independent_columns(design.matrix, self.table.sampling.share))
            sampling = self.table.sampling
            return cross_predict(
                None, design, values, sampling, self.folds, rows, probability=probability
            )

        def pooled() -> Floats:
            return SplineFit(
                self.basis(variables), values, known, self.folds,
                logistic=probability, groups=self._levels, undersmooth=True,
            ).predictors()  # fmt: skip

        def by_splines() -> Floats:
            shared = self.once(("pooled", values, known, variables), pooled)
            # An arm with one row, or one cluster, has no other folds to learn from.
            if len(shared) > 1 and not np.ptp(self.folds[rows]):
                return np.full(len(rows), self.table.sampling.take(rows).mean(values[rows]))
            model = SplineFit(
                self.basis(variables),
                values,
                rows,
                self.folds,
                logistic=probability,
                offsets=shared,
            )
            return self._held_out(model.predictors(), probability)

        fit = by_splines if self.problem.terms is None else by_terms
        return self.once(("arm", values, rows, variables), fit)

    def recorded_mean(self, values: Floats, variables: Names) -> Floats:
        """Return the regression of ``values`` among the rows whose outcome is recorded."""
        learner = self.learners.outcome
        if isinstance(learner, tuple):
            return self.supplied_means()[0]
        return self.predict(learner, values, self.recorded, variables, probability=self.binary)

    def supplied(self, role: str, names: Names, wanted: Sequence[str]) -> Floats:
        """Return the user's columns of predictions, one line for each."""
        if len(names) != len(wanted):
            raise InputError(
                f"{role}= must name {len(wanted)} column{'s' * (len(wanted) > 1)} of predictions, "
                f"for {' and '.join(wanted)}; got {listing(names)}."
            )
        return np.array([self.table[name].numbers() for name in names])

    def supplied_means(self) -> Floats:
        """Return the user's predictions of the outcome, one line for each arm compared."""
        names = self.learners.outcome
        if len(self.design.arms) == 1 and len(names) == 1:
            return self.supplied("outcome", names, ["the mean"])
        both = self.supplied("outcome", names, ["the control arm", "the treated arm"])
        return (
            both
            if len(self.design.arms) == 2
            else both[[int(self._event(self.design.arms[0].rows)[1])]]
        )

    def _event(self, rows: Mask) -> tuple[Mask, bool]:
        """Return the event whose probability is fitted, and whether ``rows`` are it or the rest.

        Of two arms, only the treated one's is fitted.
        """
        if self.comparison is None or self._levels.max() != 1:
            return rows, True
        treated = self.design.arms[-1].rows
        if len(self.design.arms) == 1:
            column = self.table[self.comparison.treatment]
            treated = column.values == column.seen[-1]
        return (treated, False) if (rows != treated).all() else (rows, True)

    def logistic(self, rows: Mask, variables: Names) -> tuple[LogisticPropensity, int]:
        """Return the in-sample logistic regression for ``rows``, with the sign of their log odds."""
        event, same = self._event(rows)

        def fit() -> LogisticPropensity:
            design = self.equation(variables).design
            targets = [(event * 1.0, self.everyone, True)]
            if not self.table[self.problem.outcome].factor:
                targets.append((self.outcome, self.recorded, False))
            curves = self.with_curves(variables, targets)
            if curves.matrix.size:
                regress(design, None, self.table.sampling)  # names any that are collinear
                design = design.joined(curves)
                design = design.keeping(
                    independent_columns(design.matrix, self.table.sampling.share)
                )
            return LogisticPropensity(design, event, self.table.sampling)

        return self.once(("logistic", event, variables), fit), 1 if same else -1

    @property
    def fits_logistic(self) -> bool:
        """Whether propensities come from :meth:`logistic`."""
        unpenalised = self.problem.terms is not None and self.learners.folds == 1
        return self.learners.propensity is None and (self.weighting_only or unpenalised)

    def propensity(self, rows: Mask, variables: Names) -> Floats:
        """Return each row's probability of being among ``rows``, not clipped."""
        if self.fits_logistic:
            model, sign = self.logistic(rows, variables)
            return model.propensity if sign > 0 else special.expit(-model.logit)
        learner = self.learners.propensity
        event, same = self._event(rows)
        if isinstance(learner, tuple):
            if self._levels.max() > 1:
                raise Refused(
                    "Supplied propensities are one column, for a treatment with two levels; "
                    "otherwise give a learner."
                )
            (scores,) = self.supplied("propensity", learner, ["the chance of treatment"])
        else:
            scores = self.predict(learner, event * 1.0, self.everyone, variables, probability=True)
        if scores.min() < 0 or scores.max() > 1:
            raise InputError("Propensities must lie between 0 and 1; use a classifier for them.")
        if learner is None and self.problem.terms is not None:
            refuse_overfit(self.equation(variables).design, event * 1.0, scores)
        return scores if same else 1 - scores

    @property
    def normalises(self) -> bool:
        """Whether the odds are scaled so that an arm's weights add up to its population's size.

        A penalised or cross-fitted propensity lacks the balance that an in-sample fit comes near.
        """
        return self.learners.propensity is None and self.problem.terms is None

    def odds(self, rows: Mask, variables: Names, *, both: bool = True) -> Odds:
        """Return each row's odds against being among ``rows``. See ``clipping_bounds``."""

        def compute() -> Odds:
            sampling = self.table.sampling
            share = float(sampling.mean(rows))
            bounds = clipping_bounds(self.learners.clip, share, both=both)
            mirrored = not self._event(rows)[1]
            odds = clipped_odds(self.propensity(rows, variables), bounds, mirrored=mirrored)
            if not self.normalises or self.weighting_only:
                return odds
            return replace(
                odds, values=odds.values * ((1 - share) / sampling.mean(odds.values * rows))
            )

        return self.once(("odds", rows, variables, both), compute)


def learners_of(estimator: Estimator | None) -> AIPW:
    """Return an estimator's learners, folds and clipping; the defaults if it has none."""
    if isinstance(estimator, AIPW):
        return estimator
    if isinstance(estimator, IPW):
        return AIPW(None, estimator.propensity, estimator.folds, clip=estimator.clip)
    if isinstance(estimator, PartiallyLinear):
        return AIPW(estimator.outcome, estimator.treatment, estimator.folds)
    return AIPW()
