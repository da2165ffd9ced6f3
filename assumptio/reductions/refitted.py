"""The surface of steps that rewrite the rows: any solver is run again at each of their values.

The solver's own parameters are swept without refitting. Where units are split into pieces, the
solver makes plain large-sample intervals. Their level is then raised by as much as the small-sample
corrections widen the interval at the neutral point.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from assumptio.errors import InputError, Refused
from assumptio.problem.engine import Solve
from assumptio.problem.problem import Problem
from assumptio.reductions.base import Reduction
from assumptio.results.normal import widened_level
from assumptio.results.protocols import Diagnostics
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, StandardErrors, Surface
from assumptio.results.wrapper import distinct
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats

_TOO_NEGATIVE = "At these values the corrected rows have too much negative weight for a regression."
_KEPT = 32  # fitted solvers, each of which holds its rows


class _Solved(NamedTuple):
    """The solver's surface at one value of the steps' parameters, or the error that it raised."""

    surface: Surface | None
    split: bool
    error: InputError | None = None


class Refitted(Surface):
    """The steps' parameters, and then the solver's, in the order of the problem's relaxations."""

    def __init__(self, problem: Problem, steps: Sequence[Reduction], solve: Solve) -> None:
        self.problem = problem
        self.steps = steps
        self.solve = solve
        step_parameters = [parameter for step in steps for parameter in step.parameters]
        self._own_names = [parameter.name for parameter in step_parameters]
        self._problems: Memo[Problem | InputError] = Memo(_KEPT)
        self._solved: Memo[_Solved] = Memo(_KEPT)
        self._verdicts: Memo[Any] = Memo(100_000)
        self._levels: Memo[float] = Memo()

        self._origin = np.array([parameter.start for parameter in step_parameters])
        self._unsplit = self._rewrite(self._origin)
        self.start = solve(self._unsplit)
        by_name = {
            parameter.name: parameter for parameter in (*step_parameters, *self.start.parameters)
        }
        self.parameters = tuple(by_name[name] for name in problem.in_order(list(by_name)))
        self._own = [self.names.index(name) for name in self._own_names]
        self._rest = [self.names.index(name) for name in self.start.names]
        self.basis = self.start.basis
        self.slow_sets = bool(step_parameters)
        self.slow_confidence = bool(step_parameters) or self.start.slow_confidence
        if all(parameter.kind == "value" for parameter in step_parameters):
            self.monotone = self.start.monotone
            self.monotone_confidence = self.start.monotone_confidence
            self.reaches_infinity = self.start.reaches_infinity

    def _rewrite(self, values: Floats) -> Problem:
        problem = self.problem
        named = dict(zip(self._own_names, values.tolist(), strict=True))
        for step in self.steps:
            problem = step.apply(problem, {each.name: named[each.name] for each in step.parameters})
        return problem

    def _problem_at(self, values: Floats) -> Problem | InputError:
        def rewrite() -> Problem | InputError:
            try:
                return self._rewrite(values)
            except InputError as error:
                return error

        return self._problems.get(values.tobytes(), rewrite)

    def _solve(self, values: Floats) -> _Solved:
        if np.array_equal(values, self._origin):
            return _Solved(self.start, False)
        if isinstance(problem := self._problem_at(values), InputError):
            return _Solved(None, False, problem)
        self._conflict(values)
        try:
            with np.errstate(all="ignore"):  # negative counts may make nonsense, judged apart
                return _Solved(self.solve(problem), getattr(problem.data, "split", False))
        except InputError as error:
            return _Solved(None, False, error)
        except np.linalg.LinAlgError:
            return _Solved(None, False, Refused(_TOO_NEGATIVE))

    def _at(self, values: Floats) -> _Solved:
        return self._solved.get(values.tobytes(), partial(self._solve, values))

    def _conflict(self, values: Floats) -> Any:
        """Return why no population fits, or the error that the steps raised, or None."""

        def find() -> Any:
            if isinstance(problem := self._problem_at(values), InputError):
                return problem
            conflicts = getattr(problem.data, "conflicts", ())
            return min(conflicts, key=lambda each: each.p_value, default=None)

        return self._verdicts.get(values.tobytes(), find)

    def p_values(self, points: Floats) -> Floats:
        """Return NaN where some population fits the point, and otherwise the p-value against it."""
        few, places = distinct(points[:, self._own])
        conflicts = map(self._conflict, few)
        return np.array([np.nan if c is None else getattr(c, "p_value", 0.0) for c in conflicts])[
            places
        ]

    def refutation(self, point: Floats) -> Any:
        if isinstance(conflict := self._conflict(point[self._own]), InputError):
            raise conflict
        surface = self._at(point[self._own]).surface if conflict is None else None
        return (
            conflict if surface is None else surface.part(Diagnostics).refutation(point[self._rest])
        )

    def _each(self, points: Floats, ask: Callable[[_Solved, Floats], Sets]) -> Sets:
        few, places = distinct(points[:, self._own])
        order = np.argsort(places, kind="stable")
        batches = [Sets(np.empty(0), np.empty(0))]
        for values, rows in zip(
            few, np.split(order, np.cumsum(np.bincount(places))[:-1]), strict=False
        ):
            conflict = self._conflict(values)
            hopeless = conflict is not None and not getattr(conflict, "p_value", 0.0)
            if hopeless or (solved := self._at(values)).surface is None:
                endless = np.full(len(rows), np.inf)
                batches.append(Sets(0 / endless if self.basis.null == 1 else -endless, endless))
            else:
                batches.append(ask(solved, points[rows][:, self._rest]))
        return Sets.joined(batches).take(np.argsort(order))

    def sets(self, points: Floats) -> Sets:
        return self._each(points, lambda solved, rest: solved.surface.sets(rest))  # type: ignore[union-attr]

    @cached_property
    def _plain(self) -> Surface:
        """The neutral point's solver, with the large-sample errors that pieces get."""
        return self.solve(replace(self._unsplit, errors="HC1"))

    def _widening(self, level: float, sides: int) -> float:
        """Return how many times wider the small-sample corrections make the neutral interval."""
        if self._unsplit.errors == "HC1":
            return 1.0
        plain = self._plain
        point = self.start.neutral[None]
        centre = self.start.sets(point)
        limits = [each.confidence(point, level, sides) for each in (self.start, plain)]
        with np.errstate(all="ignore"):
            widths = np.array([[centre.lower - c.lower, c.upper - centre.upper] for c in limits])
            ratios = widths[0] / widths[1]
        return float(max(ratios[np.isfinite(ratios)], default=1.0))

    def _level(self, solved: _Solved, level: float, sides: int) -> float:
        if not solved.split:
            return level
        ratio = self._levels.get((level, sides), partial(self._widening, level, sides))
        return widened_level(level, sides, ratio)

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        def ask(solved: Any, rest: Floats) -> Sets:
            return solved.surface.confidence(rest, self._level(solved, level, sides), sides)  # type: ignore[no-any-return]

        return self._each(points, ask)

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        def ask(solved: Any, rest: Floats) -> Sets:
            return solved.surface.parameter_confidence(rest, self._level(solved, level, 2))  # type: ignore[no-any-return]

        return self._each(points, ask)

    def _surface(self, point: Floats) -> Surface:
        solved = self._at(point[self._own])
        if solved.surface is None:
            raise solved.error  # type: ignore[misc]
        return solved.surface

    def standard_errors(self, point: Floats) -> StandardErrors | None:
        errors = self._surface(point).standard_errors(point[self._rest])
        if errors is None or not self._at(point[self._own]).split:
            return errors
        ratio = self._levels.get((0.95, 2), partial(self._widening, 0.95, 2))
        return StandardErrors(ratio * errors.lower, ratio * errors.upper, errors.dof)

    def account(self, point: Floats) -> Account:
        sharpness, reason = self._surface(point).account(point[self._rest])
        return Account(sharpness, f"On the corrected rows: {reason}")

    def offer(self, protocol: type, name: str) -> Callable[..., Any] | None:
        if (
            name != "refutation"
            and getattr(protocol, "pointwise", False)
            and protocol.__name__ != "DirectTests"
        ):
            return partial(self._pointwise, protocol, name)
        return super().offer(protocol, name)

    def _pointwise(self, protocol: Any, name: str, point: Floats, *more: Any) -> Any:
        return getattr(self._surface(point).part(protocol), name)(point[self._rest], *more)
