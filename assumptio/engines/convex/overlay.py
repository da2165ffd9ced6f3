"""The MSM and other assumptions, answered apart and laid over each other."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from assumptio.engines.convex.reading import RESTRICTING, read
from assumptio.engines.convex.surface import ProgramSurface
from assumptio.language.assumptions.base import NoConfounding
from assumptio.language.assumptions.shape import MTS
from assumptio.language.claims import Claim
from assumptio.language.estimands import Effect
from assumptio.language.relaxations.violated import Violated
from assumptio.language.relaxations.weighting import MSM
from assumptio.problem.engine import Solve
from assumptio.problem.problem import Problem
from assumptio.results.protocols import Benchmarks, Headline
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis, Benchmark, Convention, Surface
from assumptio_solvers.arrays import Floats


def _limits(surface: Surface, points: Floats, level: float, sides: int) -> Sets:
    return surface.confidence(points, level, sides)


class Overlay(Surface):
    """The intersection of the MSM's set with that of a program for the rest: valid, not sharp.

    MTS within the MSM's own covariates needs no cells: it says that the adjusted estimate, which
    is the MSM's at Lambda = 1, errs in a known direction.
    """

    def __init__(self, problem: Problem, solve: Solve, why: str) -> None:
        estimand, self.why = problem.estimand, why
        assert isinstance(estimand, Effect)
        (limit,) = problem.relaxed(MSM)
        self.parameters, self.odds = problem.parameters, problem.relaxations.index(limit)
        plain = tuple(a for a in problem.assumptions if not isinstance(a, RESTRICTING))
        self.limited = solve(replace(problem, assumptions=plain, relaxations=(limit,)))
        doubted = {
            r.assumption: at for at, r in enumerate(problem.relaxations) if isinstance(r, Violated)
        }
        held = set(problem.adjustment.variables)
        subgroup = estimand.given.variables if estimand.given else ()
        self.selections = {
            rule: doubted.get(rule)
            for rule in (*problem.assumptions, *doubted)
            if isinstance(rule, MTS)
            and rule.given is not None
            and set(rule.given) == held >= set(subgroup)
        }
        waived = frozenset({NoConfounding(estimand.treatment, estimand.outcome), *self.selections})
        self.rest = ProgramSurface(read(problem, waived))
        control, treated = map(self.rest.plan.variables[estimand.treatment].code, estimand.contrast)
        self.rising = control < treated
        self.monotone, self.reaches_infinity = self.limited.monotone, self.limited.reaches_infinity
        self.monotone_confidence = self.limited.monotone_confidence and self.rest.inference is None
        one, other = self.limited.basis, self.rest.basis
        self.basis = Basis(
            f"{one.estimator}, cut down to what the other assumptions allow",
            uses=(*one.uses, *other.uses, *self.selections),
            brings=(*one.brings, *other.brings),
            notes=(*one.notes, *other.notes),
        )

    def _parts(self, points: Floats, ask: Callable[[Surface, Floats], Sets]) -> list[Sets]:
        """Return the MSM's set, cut down by any MTS on its covariates, and then the program's."""
        limited = ask(self.limited, points[:, [self.odds]])
        lower, upper = limited.lower, limited.upper
        for rule, position in self.selections.items():
            slack = 0.0 if position is None else points[:, position]
            adjusted = ask(self.limited, np.ones((1, 1)))
            if rule.decreasing == self.rising:
                lower = np.maximum(lower, adjusted.lower - slack)
            else:
                upper = np.minimum(upper, adjusted.upper + slack)
        distinct = np.where(np.arange(points.shape[1]) == self.odds, 1.0, points)
        distinct, which = np.unique(distinct, axis=0, return_inverse=True)
        rest = ask(self.rest, distinct)
        return [Sets(lower, upper), Sets(rest.lower[which.ravel()], rest.upper[which.ravel()])]

    @staticmethod
    def _met(lowers: list[Floats], uppers: list[Floats], may_cross: bool = False) -> Sets:
        lower, upper = np.max(lowers, axis=0), np.min(uppers, axis=0)
        apart = (lower - upper > 1e-12 * np.maximum(np.abs(lower), np.abs(upper))) & (not may_cross)
        upper = upper if may_cross else np.maximum(lower, upper)
        return Sets(np.where(apart, np.nan, lower), np.where(apart, np.nan, upper))

    def sets(self, points: Floats) -> Sets:
        parts = self._parts(points, lambda surface, at: surface.sets(at))
        return self._met([part.lower for part in parts], [part.upper for part in parts])

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        """Share each end's chance of error among its limits that have noise (Bonferroni)."""
        estimate = self._parts(points[:1], lambda surface, at: surface.sets(at))[1]
        probe = self.rest.confidence(points[:1], 0.95, 2)
        steady = len(self.parameters) == 1
        slackened = [r.decreasing == self.rising for r in self.selections]
        ends = []
        for end, cuts in (("lower", any(slackened)), ("upper", not all(slackened))):
            fixed = steady and getattr(probe, end)[0] == getattr(estimate, end)[0]
            shared = 1 - (1 - level) / (1 + cuts + (not fixed))
            parts = self._parts(points, partial(_limits, level=shared, sides=sides))
            ends.append([getattr(part, end) for part in parts])
        return self._met(ends[0], ends[1], may_cross=(1 - level) / sides > 0.25)

    def convention(self) -> Convention | None:
        return self.limited.part(Headline).convention() if len(self.parameters) == 1 else None

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        return self.limited.part(Benchmarks).benchmarks(covariates, claim)

    def typed_benchmark(
        self, covariate: str, values: Mapping[str, float], claim: Claim
    ) -> Benchmark | None:
        alone = set(values) == {"Lambda"}
        return (
            self.limited.part(Benchmarks).typed_benchmark(covariate, values, claim)
            if alone
            else None
        )

    def account(self, point: Floats) -> Account:
        return Account(
            "conservative",
            f"This is where the MSM's set meets that of the other assumptions, since {self.why}. "
            "Solved jointly they might allow less.",
        )
