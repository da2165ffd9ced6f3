"""A program by district as a Surface. Its set is the proved one, and sharp if witnesses meet it."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from assumptio.engines.convex.districts.accounts import account_of
from assumptio.engines.convex.districts.certificates import graded, same_ends
from assumptio.engines.convex.districts.compiling import DistrictProgram
from assumptio.engines.convex.districts.intervals import DistrictIntervals
from assumptio.engines.convex.districts.search import INTERRUPTED, MEETS, DistrictSearch, Progress
from assumptio.engines.convex.districts.witness_search import WitnessSearch
from assumptio.engines.convex.districts.witnesses import units_of
from assumptio.engines.convex.joint_surface import JointSurface, widened_to
from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.refutation import Refutation, suspects
from assumptio.engines.convex.surface import ProgramSurface
from assumptio.errors import InputError, Refused
from assumptio.language.assumptions.base import Assumption
from assumptio.language.claims import Claim
from assumptio.problem.engine import Solve
from assumptio.problem.problem import Problem
from assumptio.results.conflict import MISFIT
from assumptio.results.proofs import Witness
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis, Surface
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats
from assumptio_solvers.polynomial_programs import Allowance

_MERGED = "one linear program on all response types"
_TAIL = 0.025  # of the test that tells a rejection from noise


class _Merged:
    """Builds, once and only if asked, the linear program that merges the districts."""

    def __init__(self, layout: Layout | None, solve: Solve) -> None:
        self._layout = layout
        self._solve = solve

    @cached_property
    def _surface(self) -> ProgramSurface | None:
        try:
            return None if self._layout is None else ProgramSurface(self._layout, self._solve)
        except Refused:
            return None

    def __call__(self) -> ProgramSurface | None:
        return self._surface


class DistrictSurface(JointSurface):
    """``merged`` is the layout of one linear program that holds the same study, if there is one."""

    monotone = reaches_infinity = slow_confidence = True

    def __init__(self, model: DistrictProgram, merged: Layout | None, solve: Solve) -> None:
        self.model = model
        self.layout = layout = model.program.layout
        self.solve = solve
        self.parameters = layout.problem.parameters
        self.search = DistrictSearch(model)
        self.witness_search = WitnessSearch(self.search)
        self.merged = _Merged(merged, solve)
        self.intervals = DistrictIntervals(self.search, self.merged, solve)
        self.noisy = layout.table is not None and not layout.table.sampling.exact
        self.monotone_confidence = not self.noisy
        self.method: str | None = None
        self.slow_sets = bool(model.at(self.neutral).simplified().nonlinear.any())
        self.price_step = 1e-2 if self.slow_sets else 1e-6
        declared = layout.problem.assumptions
        self.basis = Basis(
            "A program on each district's response types",
            uses=layout.uses,
            brings=(*layout.brings, *(rule for rule in layout.rules if rule not in declared)),
            notes=layout.notes,
        )
        self._known: Memo[list[Progress]] = Memo()

    @property
    def dof(self) -> float:
        return self.intervals.linear.dof if self.noisy else math.inf

    def relaxed(self, problem: Problem) -> Surface:
        return self.solve(problem)

    def rejects(self, point: Floats, tail: float) -> bool:
        return not self.noisy or self.intervals.rejects(point, self.neutral, tail)

    def refuted(self, point: Floats) -> bool:
        """Whether the set is empty, which takes less work than its ends do."""
        fits = self.search.may_fit(self.model.program.at(point), self.search.allowance())
        return not fits and self.rejects(point, _TAIL)

    def _cut_to_merged(self, point: Floats, progress: Progress) -> None:
        """Take any better bound from the merged program. In a sample it estimates by another fit."""
        if progress.empty or (merged := self.merged()) is None:
            return
        sets = merged.sets(point[None])
        if not np.isnan(sets.lower[0]):
            lower, upper = progress.ends
            scale = self.search.scale
            lower.prove(min(sets.lower[0] / scale, lower.inner, -upper.outer), _MERGED)
            upper.prove(min(-sets.upper[0] / scale, upper.inner, -lower.outer), _MERGED)
        elif not self.noisy:
            progress.ends[0].prove(np.inf, _MERGED)

    def _hint(self, point: Floats, progress: Progress) -> None:
        if not self.noisy:
            self._cut_to_merged(point, progress)

    def _prove(self, point: Floats, progress: Progress, allowance: Allowance) -> None:
        """Work on the ends; in a sample that noise alone takes out of the model, at the nearest fit."""
        search = self.search
        hint = partial(self._hint, point, progress)
        search.prove(point, progress, allowance, hint)
        if not progress.empty or not self.noisy:
            return
        empty = progress.ends
        progress.ends = search.start(point)
        if self.rejects(point, _TAIL) or self._undefined(point):
            progress.ends = empty
            return
        with progress.timed():
            progress.shifts = search.nearest_fit(point, allowance)
        if progress.shifts is not None:
            search.prove(point, progress, allowance, hint)
        if progress.empty:  # rounding has lost a fit that lies on the model's edge
            progress.ends = search.start(point)

    def _undefined(self, point: Floats) -> bool:
        program = self.model.program
        ratio = program.parametrised.ratio
        return ratio and self.search.may_fit(program.at(point), self.search.allowance())

    def _is_open(self, progress: Progress) -> bool:
        gap = max(end.gap for end in progress.ends)
        return not progress.empty and gap > MEETS

    def _progress(self, point: Floats, *, witnesses: bool, afresh: bool = False) -> Progress:
        """Return what is known at a point. If ``afresh``, Ctrl-C ends the search and not the call."""
        known = self._known.get(point.tobytes(), list)
        reusable = bool(known) and not (afresh and known[-1].stopped == INTERRUPTED)
        progress = copy.copy(known[-1]) if reusable else Progress(self.search.start(point))
        allowance = self.search.allowance()
        try:
            if not reusable:
                self._prove(point, progress, allowance)
            if witnesses and progress.witnesses is None and not progress.empty:
                self.witness_search.run(point, progress, allowance)
        except KeyboardInterrupt:
            if not afresh:
                raise
            progress.stopped = INTERRUPTED
        if not reusable and self._is_open(progress):
            self._cut_to_merged(point, progress)
        known[:] = [progress]
        return progress

    def _ends(self, progress: Progress) -> tuple[float, float]:
        ends = np.array(self.search.span(progress))
        lower, upper = np.sort(self.model.program.snapped(ends, 11))
        return lower, upper

    def sets(self, points: Floats) -> Sets:
        ends = [self._ends(self._progress(point, witnesses=False)) for point in points]
        return Sets(*np.array(ends, dtype=float).reshape(-1, 2).T)

    def solution(self, point: Floats) -> tuple[Sets, Account]:
        self._progress(point, witnesses=not self.layout.not_sharp, afresh=True)
        return self.sets(point[None]), self.account(point)

    def is_settled(self, point: Floats) -> bool:
        """Whether the program is exact and its ends are found, so that nothing can narrow the set."""
        exact = not (self.layout.not_sharp or self.model.unknowns.data_rows.inexact)
        return exact and not self._is_open(self._progress(point, witnesses=False))

    def was_stopped(self, point: Floats) -> bool:
        """Whether Ctrl-C or the time limit cut the work short."""
        return bool(self._progress(point, witnesses=False).stopped)

    def attained(self, point: Floats) -> tuple[float, float] | None:
        if self.layout.not_sharp:  # a witness would lack the variables that were left out
            return None
        witnesses = self._progress(point, witnesses=True).witnesses or ()
        if not (values := [self.search.scale * each.value for each in witnesses if each]):
            return None
        ends = self._ends(self._progress(point, witnesses=True))
        least, most = np.clip(
            self.model.program.snapped(np.array([min(values), max(values)]), 11), *ends
        )
        return float(least), float(most)

    def account(self, point: Floats) -> Account:
        progress = self._progress(point, witnesses=not self.layout.not_sharp)
        if progress.empty and self._undefined(point):
            return Account("sharp", "The estimand is undefined: its divisor must be zero.")
        sharpness, reason = account_of(self.search, progress, self.attained(point), self.slow_sets)
        strained = progress.shifts is not None
        return Account(sharpness, f"{self.NEAREST_FIT} {reason}" if strained else reason)

    def diagnostics(self, point: Floats) -> Mapping[str, float]:
        shifts = self._progress(point, witnesses=False).shifts
        return (
            {} if shifts is None else {MISFIT: float(np.abs(shifts[: self.model.cell_rows]).sum())}
        )

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        if not self.noisy:
            return self.sets(points)
        if self.method == "projection":
            return self.intervals.projection(points, (1 - level) / 2, guaranteed=True)
        limits = self.intervals.limits(points, level, sides)
        if (1 - level) / sides > 0.25:
            return limits
        sets = self.sets(points)
        limits = widened_to(limits, sets)
        empty = np.isnan(sets.lower)
        return Sets(np.where(empty, np.nan, limits.lower), np.where(empty, np.nan, limits.upper))

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        if not self.noisy or self.method == "projection" or self.intervals.needs_projection:
            return self.confidence(points, level, 2)
        return super().parameter_confidence(points, level)

    def margins(
        self, points: Floats, claim: Claim, level: float | None, sides: int
    ) -> Floats | None:
        """Skip the confidence limits that cannot change the verdict."""
        if level is None or not self.noisy or not claim.zonal or (1 - level) / sides > 0.25:
            return None
        if self.method != "projection" and not self.intervals.needs_projection:
            return self.intervals.linear.margins(points, claim, level, sides)
        margins = np.array(self.sets(points).margin(claim))
        if (undecided := ~(margins < 0)).any():
            margins[undecided] = self.confidence(points[undecided], level, sides).margin(claim)
        return margins

    def using(self, method: str) -> Surface:
        self.intervals.relaxation.using(method)  # it refuses a method that does not apply
        twin = copy.copy(self)
        twin.method = method
        return twin

    def witness(self, point: Floats, end: str) -> Witness:
        progress = self._progress(point, witnesses=True)
        if progress.empty:
            raise Refused("The set is empty, so it has no witness; see .refutation.")
        known = [each for each in progress.witnesses or () if each is not None]
        if not known:
            raise Refused("No witness was found within the budget; raise budget= in Study.")
        best = (min if end == "lower" else max)(known, key=lambda each: each.value)
        value = float(self.model.program.snapped(np.array(self.search.scale * best.value), 11))
        return Witness(end, value, units_of(best.model, best.x))

    def _linear_surfaces(self) -> Iterator[ProgramSurface]:
        """Yield the linear programs that contain this one, the plainer first."""
        if (merged := self.merged()) is not None:
            yield merged
        yield self.intervals.relaxation

    def certificate(self, point: Floats) -> Any:
        proofs = dict.fromkeys(end.proof for end in self._progress(point, witnesses=False).ends)
        return graded(self, point, self._linear_surfaces(), " and ".join(filter(None, proofs)))

    def program(self, point: Floats) -> Any:
        same = (each for each in self._linear_surfaces() if same_ends(self, each, point))
        return next(same, self.intervals.relaxation).program(point)

    def formula(self) -> Any:
        from assumptio.engines.convex.districts.closed_form import formula_of

        return formula_of(self, self.merged())

    def _fits_without(self, dropped: frozenset[Assumption], point: Floats) -> bool:
        try:
            model = DistrictProgram.of(self.layout.problem, dropped)
        except InputError:  # no program holds the rest, so it cannot be cleared
            return True
        search = DistrictSearch(model)
        return search.may_fit(model.program.at(point), search.allowance())

    def refutation(self, point: Floats) -> Any:
        if self._undefined(point):
            return None
        if (merged := self.merged()) is not None and not merged.sweep.fits(point):
            return merged.refutation(point)
        conflict = []
        dropped: frozenset[Assumption] = frozenset()
        for suspect in dict.fromkeys(suspects(self.layout)):
            if self._fits_without(dropped | {suspect}, point):
                conflict.append(suspect)
            else:
                dropped |= {suspect}
        test = partial(self.rejects, point) if self.noisy else None
        return Refutation(tuple(conflict), None, math.nan, {}, test)
