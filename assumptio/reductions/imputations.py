"""Multiple imputation: run the rest of the chain in each completed data set, and pool each end.

The pooling is done at each value of the parameters, so a tipping point is where the pooled curve
crosses, not the mean of the data sets' own. Ratios are pooled in logarithms.

An end's variance within a data set is read from its confidence limit, as (margin / critical
value)^2. For a normal end that is its variance. For any other, the pooled interval keeps whatever
allowance the method made for skewness or for a minimum over cells.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from assumptio.data.derived import completed_sets
from assumptio.data.sources import Data
from assumptio.errors import InputError, Refused
from assumptio.inference.pooling import pool
from assumptio.language.assumptions.base import Assumption
from assumptio.language.assumptions.imputation import ProperImputations
from assumptio.language.claims import Claim
from assumptio.language.estimands import Contrast
from assumptio.problem.engine import Solve
from assumptio.problem.problem import Problem
from assumptio.reductions.base import Reduction
from assumptio.results.normal import quantile
from assumptio.results.protocols import Benchmarks, Diagnostics, Headline, IntervalMethods
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Benchmark, Convention, StandardErrors, Surface, lacks
from assumptio_solvers.arrays import Floats

_LEAST_CRITICAL = 1e-6  # a margin of zero shows no variance


def _ends(sets: Sequence[Sets]) -> Floats:
    """Return an array shaped (data sets, 2, points)."""
    return np.array([[each.lower, each.upper] for each in sets])


def _mean_point(parts: Sequence[Benchmark], times: Floats) -> dict[str, Floats]:
    points = [part.at(times) for part in parts]
    return {name: np.mean([point[name] for point in points], axis=0) for name in points[0]}


def _mean_details(details: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Average the numbers, and take anything else from the first data set."""
    return {
        name: float(np.mean([each.get(name, np.nan) for each in details]))
        if isinstance(value, float)
        else value
        for name, value in details[0].items()
    }


def _pooled_benchmark(same: Sequence[Benchmark]) -> Benchmark:
    """Average one covariate's benchmarks over the data sets."""
    factors = [each.unit_factors for each in same if each.unit_factors]
    return replace(
        same[0],
        unit_factors=tuple(np.mean(factors, axis=0).tolist()) if factors else None,
        at=partial(_mean_point, same),
        most=min(each.most for each in same),
        details=_mean_details([each.details for each in same]),
    )


class PooledSurface(Surface):
    """The surfaces of the completed data sets, pooled. ``ratio`` says that the effect is one."""

    def __init__(self, parts: Sequence[Surface], *, ratio: bool) -> None:
        self.parts = parts
        first = parts[0]
        self.parameters = first.parameters
        self.extent = first.extent
        self.covers = first.covers
        self.monotone = all(part.monotone for part in parts)
        # The variance between data sets may fall as a limit grows.
        self.monotone_confidence = not first.parameters
        self.reaches_infinity = all(part.reaches_infinity for part in parts)
        self.slow_confidence = any(part.slow_confidence for part in parts)
        self.slow_sets = any(part.slow_sets for part in parts)
        self.logarithmic = ratio
        brings = (each for part in parts for each in part.basis.brings)
        pooled = f"Each end is pooled over {len(parts)} completed data sets, by Rubin's rules."
        if any(part.basis.notes != first.basis.notes for part in parts):
            pooled += " What follows describes the first."
        self.basis = replace(
            first.basis,
            estimator=f"{first.basis.estimator}, pooled over {len(parts)} imputations",
            brings=(*dict.fromkeys(brings), ProperImputations()),
            notes=(pooled, *first.basis.notes),
        )

    def _linked(self, ask: Callable[[Surface], Sets]) -> Floats:
        ends = _ends([ask(part) for part in self.parts])
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(ends, 0)) if self.logarithmic else ends

    def _shown(self, ends: Floats) -> Sets:
        with np.errstate(over="ignore"):
            return Sets(*(np.exp(ends) if self.logarithmic else ends))

    def sets(self, points: Floats) -> Sets:
        with np.errstate(invalid="ignore"):
            return self._shown(self._linked(lambda part: part.sets(points)).mean(axis=0))

    @cached_property
    def _complete_dof(self) -> float:
        errors = [part.standard_errors(self.neutral) for part in self.parts]
        return float(np.mean([np.inf if each is None else each.dof for each in errors]))

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        if abs(quantile(level, sides)) < _LEAST_CRITICAL:
            return self.sets(points)
        ends = self._linked(lambda part: part.sets(points))
        limits = self._linked(lambda part: part.confidence(points, level, sides))
        finite = (np.isfinite(ends) & np.isfinite(limits)).all(axis=0)
        ends = np.where(finite, ends, 0.0)
        margins = np.where(finite, limits, 0.0) - ends
        dof = self._complete_dof
        pooled = pool(ends, margins / quantile(level, sides, dof), dof)
        reach = -special.stdtrit(pooled.dof, (1 - level) / sides) * pooled.se
        # Empty or unbounded sets cannot be averaged, so the interval then holds every data set's.
        hull = np.array([np.fmin.reduce(limits[:, 0]), np.fmax.reduce(limits[:, 1])])
        return self._shown(np.where(finite, pooled.value + reach * [[-1], [1]], hull))

    def standard_errors(self, point: Floats) -> StandardErrors | None:
        by_data_set = [part.standard_errors(point) for part in self.parts]
        ends = self._linked(lambda part: part.sets(point[None]))[..., 0]
        if None in by_data_set or not np.isfinite(ends).all():
            return None
        errors = np.array(by_data_set, dtype=float)
        pooled = pool(ends, errors[:, :2], float(errors[:, 2].mean()))
        return StandardErrors(float(pooled.se[0]), float(pooled.se[1]), float(pooled.dof.min()))

    def account(self, point: Floats) -> Account:
        pieces = [len(part.sets(point[None]).pieces(0)) for part in self.parts]
        accounts = [part.account(point) for part in self.parts]
        if 0 in pieces:
            sharpness, reason = accounts[pieces.index(0)]
            count = f"{pieces.count(0)} of the {len(pieces)} completed data sets"
            return Account(sharpness, f"The set is empty in {count}, so none is pooled. {reason}")
        if max(pieces) > 1:
            return Account("conservative", "Some data sets' sets have gaps, which pooling fills.")
        return next((each for each in accounts if each.sharpness != "sharp"), accounts[0])

    def formula(self) -> Any:
        lacks("closed form, since it pools several data sets; ask one of them for its own")

    def convention(self) -> Convention | None:
        return self.parts[0].part(Headline).convention()

    def diagnostics(self, point: Floats) -> Mapping[str, float]:
        return _mean_details([part.part(Diagnostics).diagnostics(point) for part in self.parts])

    def refutation(self, point: Floats) -> Any:
        conflicts = (part.part(Diagnostics).refutation(point) for part in self.parts)
        return next((each for each in conflicts if each is not None), None)

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        lists = [part.part(Benchmarks).benchmarks(covariates, claim) for part in self.parts]
        # Each data set may rank the covariates in another order, or leave one out.
        by_name = [{each.covariate: each for each in listed} for listed in lists]
        shared = [name for name in by_name[0] if all(name in named for named in by_name)]
        return [_pooled_benchmark([named[name] for named in by_name]) for name in shared]

    def typed_benchmark(
        self, covariate: str, values: Mapping[str, float], claim: Claim
    ) -> Benchmark | None:
        return self.parts[0].part(Benchmarks).typed_benchmark(covariate, values, claim)

    def using(self, method: str) -> Surface:
        parts = [part.part(IntervalMethods).using(method) for part in self.parts]
        twin = PooledSurface(parts, ratio=self.logarithmic)
        twin.basis = replace(self.basis, estimator=twin.basis.estimator)
        return twin


class MultipleImputation(Reduction):
    """The first step for stacked imputations, which no solver may take for one sample."""

    name = "multiple imputation"

    @classmethod
    def find(cls, problem: Problem) -> list[Reduction]:
        stacked = isinstance(problem.data, Data) and "imputation" in problem.data.roles
        return [cls(problem)] if stacked else []

    @property
    def nodes(self) -> tuple[Assumption, ...]:
        return (ProperImputations(),)

    def _completed(self, problem: Problem) -> list[Problem]:
        data = problem.data
        assert isinstance(data, Data)
        measured = sorted(set(problem.graph.observed) - problem.graph.tagged("selected"))
        return [replace(problem, data=each) for each in completed_sets(data, measured)]

    def apply(self, problem: Problem, values: Mapping[str, float]) -> Problem:
        return self._completed(problem)[0]

    def compile(self, problem: Problem, solve: Solve) -> Surface:
        parts = []
        for place, each in enumerate(self._completed(problem), 1):
            try:
                parts.append(solve(each))
            except (InputError, Refused) as error:
                error.add_note(f"This arose in completed data set {place}.")
                raise
        ratio = parts[0].basis.null == 1 and not isinstance(problem.estimand, Contrast)
        positive = not any(part.sets(part.neutral[None]).lower[0] < 0 for part in parts)
        return PooledSurface(parts, ratio=ratio and positive)
