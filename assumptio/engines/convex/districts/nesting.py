"""Keep an added assumption from widening a set.

Sharp sets nest by themselves. A conservative one need not, since an assumption can make a program too
large or too hard. But every set that rests on fewer assumptions is valid too, so it is cut down to those.
Below a sharp one there is no need to look further.
"""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from assumptio.data.sources import Data
from assumptio.display.digits import is_point
from assumptio.engines.convex.districts.certificates import graded, same_ends
from assumptio.engines.convex.districts.search import MEETS
from assumptio.engines.convex.joint_surface import widened_to
from assumptio.errors import InputError, Refused
from assumptio.language.assumptions.base import Assumption, Levels, NoConfounding, NoEdge
from assumptio.language.assumptions.shape import (
    MIV,
    MTR,
    MTS,
    Always,
    Instrument,
    MeanIndependent,
    Monotone,
    Restrict,
)
from assumptio.language.claims import Claim
from assumptio.language.relaxations.violated import Violated
from assumptio.problem.engine import Solve
from assumptio.problem.problem import Problem
from assumptio.results.programs import SingleSolves
from assumptio.results.protocols import (
    Benchmarks,
    ClosedForms,
    Diagnostics,
    DirectTests,
    Headline,
    IntervalMethods,
    Proofs,
)
from assumptio.results.sets import Sets, magnitude
from assumptio.results.surface import Account, Surface
from assumptio.results.wrapper import Wrapper
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats

_MOST_SUBSETS = 256
_SAME = 1e-9
#: To drop one of these along with its Violated only weakens a model. Others also reshape the graph.
_ONLY_RESTRICT = MTR | MTS | Monotone | Always | Restrict
_FEWER = "The set is cut down to that under fewer assumptions, which a smaller program gives."


def droppable(problem: Problem) -> list[Assumption]:
    """Return the assumptions without each of which the problem assumes strictly less."""
    relaxed = [each.assumption for each in problem.relaxed(Violated)]
    others = [each for each in (*problem.assumptions, *relaxed) if not isinstance(each, Levels)]
    named = {*problem.estimand.variables, *(name for each in others for name in each.variables)}

    def weakens(rule: Assumption) -> bool:
        if isinstance(rule, _ONLY_RESTRICT):
            return True
        if isinstance(rule, Levels):
            return rule.variable in problem.graph.latent - named
        if isinstance(rule, Instrument):  # otherwise it draws an edge to the treatment
            return rule not in relaxed and problem.treatment in problem.graph.children(
                rule.variable
            )
        return rule not in relaxed and isinstance(
            rule, MIV | MeanIndependent | NoEdge | NoConfounding
        )

    return [rule for rule in dict.fromkeys((*problem.assumptions, *relaxed)) if weakens(rule)]


def _is_settled(surface: Surface, point: Floats) -> bool:
    if (settled := getattr(surface, "is_settled", None)) is not None:
        return bool(settled(point))
    return surface.account(point).sharpness == "sharp" and not surface.basis.unused


class _Narrowed(NamedTuple):
    """A set, with the weaker model and its point if it is empty because that model's set is."""

    lower: float
    upper: float
    refuted: tuple[Surface, Floats] | None = None


class WithinWeakerModels(Wrapper):
    """The set of ``inner``, cut down to those of the same problem with fewer assumptions.

    Unless ``holds_all``, ``inner`` itself leaves some of the problem's assumptions out.
    """

    passes = (Proofs, Diagnostics, SingleSolves, Benchmarks, Headline)

    def __init__(
        self, inner: Surface, problem: Problem, solve: Solve, holds_all: bool = True
    ) -> None:
        self._inherit(inner)
        self.holds_all = holds_all
        self.parameters = inner.parameters
        self.problem = problem
        self.solve = solve
        self._weaker: Memo[Surface | None] = Memo()
        self._ends: Memo[_Narrowed] = Memo()

    def lift(self, points: Floats) -> Floats:
        return points

    def __getattr__(self, name: str) -> Any:
        if name in ("layout", "refuted"):
            return getattr(self.inner, name)
        raise AttributeError(name)

    def _without(self, dropped: frozenset[Assumption]) -> Surface | None:
        problem = self.problem
        loosened = [each for each in problem.relaxed(Violated) if each.assumption in dropped]
        kept = tuple(each for each in problem.assumptions if each not in dropped)
        try:
            surface = self.solve(replace(problem.without(*loosened), assumptions=kept))
        except InputError:
            return None
        assumed = (*problem.assumptions, *self.basis.brings)
        same_question = surface.basis.label == problem.estimand.label
        if not same_question or any(each not in assumed for each in surface.basis.brings):
            return None
        if isinstance(surface, WithinWeakerModels):  # its own subsets are among these
            return surface.inner if surface.holds_all else None
        return surface

    def _narrow(self, point: Floats) -> _Narrowed:
        sets = self.inner.sets(point[None])
        lower = float(sets.lower[0])
        upper = float(sets.upper[0])
        is_final = not lower < upper or (self.holds_all and _is_settled(self.inner, point))
        rules = [] if is_final else droppable(self.problem)
        waiting = deque(frozenset([rule]) for rule in rules)
        seen = set(waiting)
        while waiting and lower < upper:
            dropped = waiting.popleft()
            surface = self._weaker.get(dropped, partial(self._without, dropped))
            if surface is not None:
                there = point[[self.names.index(name) for name in surface.names]]
                sets = surface.sets(there[None])
                if np.isnan(sets.lower[0]):
                    return _Narrowed(np.nan, np.nan, (surface, there))
                size = magnitude(lower, upper, sets.lower, sets.upper)
                is_apart = max(sets.lower[0] - upper, lower - sets.upper[0]) > MEETS * size
                if is_apart and self._is_exact:
                    return _Narrowed(np.nan, np.nan)
                # In a sample each set has its own nearest fit, so two may miss each other.
                if not is_apart and sets.lower[0] > lower + _SAME * size:
                    lower = min(float(sets.lower[0]), upper)
                if not is_apart and sets.upper[0] < upper - _SAME * size:
                    upper = max(float(sets.upper[0]), lower)
                if _is_settled(surface, there):
                    continue
            further = [dropped | {rule} for rule in rules if dropped | {rule} not in seen]
            waiting += further[: max(_MOST_SUBSETS - len(seen), 0)]
            seen.update(waiting)
        return _Narrowed(lower, upper)

    def _narrowed(self, point: Floats) -> _Narrowed:
        return self._ends.get(point.tobytes(), partial(self._narrow, point))

    def sets(self, points: Floats) -> Sets:
        ends = [self._narrowed(point)[:2] for point in points]
        return Sets(*np.array(ends, dtype=float).reshape(-1, 2).T)

    def refutation(self, point: Floats) -> Any:
        surface, there = self._narrowed(point).refuted or (self.inner, point)
        return surface.part(Diagnostics).refutation(there)

    @property
    def _is_exact(self) -> bool:
        graph = self.problem.graph
        measured = sorted(set(graph.observed) - graph.tagged("selected"))[:1]
        return not isinstance(self.problem.data, Data) or self.problem.read(measured).sampling.exact

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        if self._is_exact:
            return self.sets(points)
        return self.inner.confidence(points, level, sides)

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        if self._is_exact:
            return self.sets(points)
        return widened_to(self.inner.parameter_confidence(points, level), self.sets(points))

    tails = Surface.tails

    def margins(
        self, points: Floats, claim: Claim, level: float | None, sides: int
    ) -> Floats | None:
        if level is None or self._is_exact:
            return None
        return self.inner.part(DirectTests).margins(points, claim, level, sides)

    def solution(self, point: Floats) -> tuple[Sets, Account] | None:
        solved = self.inner.part(SingleSolves).solution(point)
        if getattr(self.inner, "was_stopped", lambda _: False)(point):
            return solved
        try:
            return solved if same_ends(self, self.inner, point) else None
        except KeyboardInterrupt:
            if solved is None:
                raise
            return solved

    def account(self, point: Floats) -> Account:
        inner = self.inner.account(point)
        if same_ends(self, self.inner, point):
            return inner
        sets = self.sets(point[None])
        ends = np.array([sets.lower[0], sets.upper[0]])
        if np.isnan(ends[0]):
            return Account("sharp", f"{_FEWER} That leaves no value.")
        attained = self.attained(point)
        if is_point(*ends):
            return Account("sharp", f"{_FEWER} That leaves one value.")
        if attained is not None and np.allclose(attained, ends, 0, MEETS * magnitude(np.ptp(ends))):
            return Account("sharp", f"{_FEWER} Structural models attain both ends.")
        return Account("conservative", f"{inner.reason} {_FEWER}")

    def attained(self, point: Floats) -> tuple[float, float] | None:
        return self.inner.part(Proofs).attained(point) if self.holds_all else None

    def witness(self, point: Floats, end: str) -> Any:
        if not self.holds_all:
            raise Refused("No program holds every assumption here, so there is no witness.")
        return self.inner.part(Proofs).witness(point, end)

    def certificate(self, point: Floats) -> Any:
        if same_ends(self, self.inner, point):
            return self.inner.part(Proofs).certificate(point)
        return graded(self, point, [self.inner], "the sets under fewer assumptions")

    def using(self, method: str) -> Surface:
        other = self.inner.part(IntervalMethods).using(method)
        return WithinWeakerModels(other, self.problem, self.solve, self.holds_all)

    def formula(self) -> Any:
        if not same_ends(self, self.inner, self.neutral):
            raise Refused(f"{_FEWER} It has no formula of its own.")
        return self.inner.part(ClosedForms).formula()
