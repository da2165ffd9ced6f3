"""What every surface of a program shares: the MSM's benchmarks, and each assumption's shadow price."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from assumptio.data.rewritten import RewrittenData
from assumptio.engines.convex.layout import RESTRICTING, Layout
from assumptio.engines.convex.refutation import suspects, with_relaxed
from assumptio.errors import InputError
from assumptio.estimation.odds_benchmarks import OddsBenchmarks, typed_odds_benchmark
from assumptio.estimation.store import nuisances_of
from assumptio.language.assumptions.base import NoConfounding, NoEdge
from assumptio.language.assumptions.missing import MissingAtRandom
from assumptio.language.claims import Claim
from assumptio.language.estimands import ATE, ATT, RiskRatio
from assumptio.language.relaxations.violated import Violated
from assumptio.language.relaxations.weighting import MSM
from assumptio.problem.problem import Problem
from assumptio.results.normal import distribution, imbens_manski
from assumptio.results.protocols import NO_BENCHMARKS, Benchmarks
from assumptio.results.sets import Sets
from assumptio.results.surface import Benchmark, Convention, Surface, lacks
from assumptio_solvers.arrays import Floats


def unshaped_problem(layout: Layout) -> Problem | None:
    """Return the same effect under the MSM alone, or by adjustment; None if there is no such model."""
    problem = layout.problem
    if layout.signed:
        return None  # the weighting methods take no negative weights
    if layout.exchangeable is None or not isinstance(problem.estimand, ATE | ATT | RiskRatio):
        return None
    limits = tuple(
        replace(each, exempt=False) if isinstance(each, MSM) else each
        for each in problem.relaxations
        if not isinstance(each, Violated)
    )
    plain = tuple(
        each for each in problem.assumptions if not isinstance(each, RESTRICTING | NoEdge)
    )
    adjust = problem.adjust if layout.graph is problem.graph else layout.exchangeable
    if isinstance(problem.data, RewrittenData) and problem.data.incomplete is not None:
        # The study's own estimate fills in missing outcomes, where these rows were reweighted.
        plain += (MissingAtRandom(problem.outcome),)
        problem = replace(problem, data=problem.data.incomplete)
    return replace(
        problem, graph=layout.graph, assumptions=plain, relaxations=limits, adjust=adjust
    )


def widened_to(limits: Sets, estimates: Sets) -> Sets:
    """Return confidence sets that hold the estimates too, unless they are empty."""
    empty = np.isnan(limits.lower)
    lower = np.where(empty, np.nan, np.fmin(limits.lower, estimates.lower))
    return Sets(lower, np.where(empty, np.nan, np.fmax(limits.upper, estimates.upper)))


class JointSurface(Surface):
    """A surface whose assumptions are those of a ``layout``."""

    NEAREST_FIT = (
        "The sample misses the assumptions, but within noise, so this is the set at the nearest "
        "distribution that fits; see .refutation."
    )
    layout: Layout
    #: The model with no shape restriction, if it is at hand.
    unshaped: Surface | None = None
    #: The step over which a shadow price is taken.
    price_step = 1e-2

    @abstractmethod
    def relaxed(self, problem: Problem) -> Surface:
        """Return the same kind of surface for the problem with one more relaxation."""

    @property
    @abstractmethod
    def dof(self) -> float:
        """The degrees of freedom of its intervals."""

    def tails_for_parameter(self, points: Floats, level: float) -> Floats:
        """Return each end's chance of error in an interval for the effect (Imbens and Manski 2004)."""
        ends = self.sets(points)
        one_error = self.confidence(points, float(special.ndtr(1.0)), 1)
        with np.errstate(invalid="ignore"):
            error = np.fmax(ends.lower - one_error.lower, one_error.upper - ends.upper)
            width = np.nan_to_num(ends.upper - ends.lower, posinf=np.inf)
        critical = imbens_manski(width, np.nan_to_num(error, posinf=np.inf), level, self.dof)
        return distribution(-critical, self.dof)

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        tails = self.tails_for_parameter(points, level)
        pairs = zip(points, tails, strict=True)
        return Sets.joined([self.confidence(point[None], 1 - tail, 1) for point, tail in pairs])

    def shadow_prices(self, point: Floats) -> pd.DataFrame:
        """Return the rate at which each end moves as each assumption alone is relaxed.

        That is the dual of the assumption's rows. Where an assumption holds exactly, many duals are
        optimal and the rate is the least of them, so it is taken from a small step.
        """
        rows = []
        for assumption, position in self._priced():
            try:
                problem, origin, position = with_relaxed(self.layout, point, assumption, position)
                surface = self if problem is self.layout.problem else self.relaxed(problem)
                parameter = problem.parameters[position]
                step = self.price_step * (
                    self._outcome_unit() if parameter.unit == "outcome" else 1.0
                )
                further = origin + step * (np.arange(len(origin)) == position)
                sets = surface.sets(
                    np.array([origin, np.minimum(further, [p.upper for p in problem.parameters])])
                )
            except InputError:  # it has no relaxation here
                continue
            with np.errstate(invalid="ignore"):
                moves = [
                    0.0 if end[0] == end[1] else (end[1] - end[0]) / step
                    for end in (sets.lower, sets.upper)
                ]
            per = {"share of units": "share", "outcome": "slack"}.get(
                parameter.unit or "", parameter.name
            )
            rows.append((assumption, per, *(float(f"{move:.5g}") for move in moves)))
        frame = pd.DataFrame(rows, columns=["assumption", "per", "lower", "upper"])
        return frame.assign(assumption=frame["assumption"].map(repr))

    def _priced(self) -> list[tuple[Any, int | None]]:
        layout = self.layout
        priced = [
            (each, layout.odds if isinstance(each, NoConfounding) else layout.rules.get(each))
            for each in dict.fromkeys(suspects(layout))
        ]
        if layout.exempt is not None:
            priced.append((NoConfounding(layout.treatment, layout.outcome), layout.exempt))
        return priced

    def _outcome_unit(self) -> float:
        layout = self.layout
        if math.isfinite(width := layout.support[1] - layout.support[0]):
            return width or 1.0
        column = None if layout.table is None else layout.table.columns.get(layout.outcome)
        return 1.0 if column is None else float(np.nanstd(column.values)) or 1.0

    def convention(self) -> Convention | None:
        if self.layout.odds is None or len(self.parameters) > 1:
            return None
        name = self.names[0]
        meaning = f"the least {name} at which the marginal sensitivity model overturns the claim"
        return Convention(f"{name}*", {}, meaning)

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        layout = self.layout
        if layout.odds is None or layout.table is None:
            lacks(NO_BENCHMARKS)
        if self.unshaped is not None:
            return self.unshaped.part(Benchmarks).benchmarks(covariates, claim)
        nuisances = nuisances_of(layout.problem.without_fits(), layout.table, None, None)
        treatment = nuisances.table[layout.treatment].values
        treated = layout.variables[layout.treatment].codes(treatment) == 1
        varying = tuple(v for v in layout.exchangeable or () if len(layout.table[v].seen) > 1)
        limit = next(each for each in layout.problem.relaxed(MSM) if each.of is None)
        benchmarks = OddsBenchmarks(
            nuisances, varying, [treated], limit.benchmark_quantile, limit.name
        )
        return benchmarks(covariates)

    def typed_benchmark(
        self, covariate: str, values: Mapping[str, float], claim: Claim
    ) -> Benchmark | None:
        if self.layout.odds is None or set(values) != {name := self.names[self.layout.odds]}:
            return None
        return typed_odds_benchmark(covariate, values, name)
