"""Unions of sets over a box of parameter values: plausibility regions, and values made limits."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from assumptio.errors import InputError, Refused
from assumptio.language.claims import Claim
from assumptio.language.declaration import check_name
from assumptio.language.parameters import Parameter
from assumptio.planner.grid import limits_of
from assumptio.planner.paths import ray_from
from assumptio.planner.question import Question, parameter_of, position, require_start
from assumptio.planner.search import search
from assumptio.results.protocols import Benchmarks, ClosedForms, IntervalMethods
from assumptio.results.sets import Sets, magnitude
from assumptio.results.surface import Account, Benchmark, Surface
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats
from assumptio_solvers.boxes import minimise

MAX_DIMENSIONS = 10
_WEAKEST = ("searched", "conservative", "inferential", "sharp")


def _reaches(sets: Sets) -> Floats:
    """Return four numbers to minimise: the two ends, and the two edges of the widest gap."""
    gaps = np.tile([np.inf, -np.inf], (len(sets.lower), 1))
    for row, pieces in enumerate(sets.parts or ()):
        between = [(left[1], right[0]) for left, right in pairwise(pieces)]
        gaps[row] = max(between, key=lambda gap: gap[1] - gap[0], default=gaps[row])
    gaps[np.isnan(sets.lower)] = np.nan
    return np.column_stack([sets.lower, -sets.upper, -gaps[:, 0], gaps[:, 1]])


class Region(Surface):
    """At each point, the union of ``inner``'s sets over a box.

    Nested sets are taken at the top of each limit. The other extremes are searched for, and then
    proved by interval arithmetic where ``inner`` has a closed form.
    """

    def __init__(self, inner: Surface, moving: int) -> None:
        self.covers = inner.covers
        if moving > MAX_DIMENSIONS:
            raise InputError(f"A region may span at most {MAX_DIMENSIONS} parameters; fix some.")
        self.inner = inner
        self.basis = inner.basis
        self._floors: Memo[list[Any]] = Memo()

    @abstractmethod
    def boxes(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the least and greatest corners, in ``inner``'s parameters."""

    @property
    def root(self) -> Surface:
        return self.inner.root

    def _provers(self, level: float | None, sides: int) -> list[Any]:
        """Return what bounds the lower end, and minus the upper one; nothing with no closed form."""

        def build() -> list[Any]:
            if (ends := self.inner.part(ClosedForms).ends(level, sides)) is None:
                return []
            from assumptio.planner.enclosure import Floor

            symbols = [parameter.symbol for parameter in self.inner.parameters]
            return [Floor(end, symbols) for end in (ends[0], -ends[1])]

        return self._floors.get((level, sides), build)

    def _prove(
        self, level: float | None, sides: int, low: Floats, high: Floats, least: Floats
    ) -> str:
        """Widen one box's ``least`` values, in place, to what can be proved. Say how it went."""
        # Where every set that was tried is empty, one between them may not be.
        if least[0] == np.inf or not (floors := self._provers(level, sides)):
            return "searched"
        from assumptio.planner.enclosure import Unsettled

        slack = 1e-9 * magnitude(least[:2])
        verdict = "proved"
        for side in np.flatnonzero(np.isfinite(least[:2])):
            try:
                bound, attained = floors[side].prove(low, high, least[side], slack)
            except Unsettled:
                return "searched"
            tight = bound >= attained - slack
            least[side], verdict = (attained, verdict) if tight else (bound, "enclosed")
        return verdict

    def _union(
        self, evaluate: Callable[[Floats], Sets], points: Floats, level: float | None, sides: int
    ) -> tuple[Sets, Floats, list[str]]:
        inner = self.inner
        low, high = self.boxes(points)
        if inner.monotone if level is None else inner.monotone_confidence:
            low = np.where([parameter.kind == "limit" for parameter in inner.parameters], high, low)
        if (low == high).all():
            return evaluate(high), np.stack([high, high], axis=1), ["proved"] * len(points)
        if not np.isfinite(high - np.where(low == high, 0, low)).all():
            raise InputError("A region must have finite ends, except in the limit of nested sets.")
        least, where = minimise(lambda at: _reaches(evaluate(at)), low, high)
        verdicts = [self._prove(level, sides, *each) for each in zip(low, high, least, strict=True)]
        ends = least * [1, -1, -1, 1]
        ends[least[:, 0] == np.inf] = np.nan
        if not (ends[:, 2] < ends[:, 3]).any():
            return Sets(ends[:, 0], ends[:, 1]), where, verdicts
        # A gap survives only where every set in the box has it.
        pieces = [
            [(a, left), (right, b)] if a <= left < right <= b else [(a, b)]
            for a, b, left, right in ends
        ]
        return Sets.of(pieces), where, verdicts

    def sets(self, points: Floats) -> Sets:
        return self._union(self.inner.sets, points, None, 2)[0]

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        return self._union(partial(limits_of, self.inner, level, sides), points, level, sides)[0]

    def account(self, point: Floats) -> Account:
        _, where, (verdict,) = self._union(self.inner.sets, point[None], None, 2)
        accounts = [self.inner.account(at) for at in where[0, :2]]
        sharpness, reason = min(accounts, key=lambda account: _WEAKEST.index(account.sharpness))
        how = {
            "proved": "Its ends are attained there, and are proved to be the extremes.",
            "searched": "A numerical search found this much of it, and may have missed members.",
            "enclosed": "Its ends are outer bounds from interval arithmetic.",
        }[verdict]
        if verdict != "proved" and sharpness != "searched":
            sharpness = "conservative" if verdict == "enclosed" else "searched"
        return Account(
            sharpness, f"The union of the sets over a region. {how} At each point: {reason}"
        )

    def using(self, method: str) -> Surface:
        twin = copy.copy(self)
        twin.inner = self.inner.part(IntervalMethods).using(method)
        twin._floors = Memo()
        return twin


class Over(Region):
    """One box. A parameter is given a (lower, upper) range or one value, or else is neutral."""

    def __init__(self, inner: Surface, ranges: Mapping[str, Any]) -> None:
        self.corners = np.array([inner.neutral, inner.neutral])
        for name, given in ranges.items():
            pair = given if isinstance(given, Sequence | np.ndarray) else (given, given)
            ends = [parameter_of(inner, name).check(end) for end in pair]
            if len(ends) != 2 or ends[0] > ends[1]:
                raise InputError(f"The range of {name} must be (lower, upper); got {given!r}")
            self.corners[:, position(inner, name)] = ends
        require_start(inner, ranges)
        super().__init__(inner, int((self.corners[0] < self.corners[1]).sum()))
        shown = dict(zip(inner.names, self.corners.T, strict=True))
        spans = [f"{name} from {shown[name][0]:g} to {shown[name][1]:g}" for name in ranges]
        self.basis = replace(inner.basis, label=f"{inner.basis.label} over {', '.join(spans)}")

    def boxes(self, points: Floats) -> tuple[Floats, Floats]:
        return np.tile(self.corners[0], (len(points), 1)), np.tile(
            self.corners[1], (len(points), 1)
        )


class Limited(Region):
    """Some values become limits: each may lie anywhere within that distance of neutral."""

    def __init__(self, inner: Surface, names: Mapping[str, str]) -> None:
        super().__init__(inner, len(names))
        parameters = list(inner.parameters)
        for old, new in names.items():
            value = parameter_of(inner, old)
            if value.kind == "limit":
                raise InputError(f"{old} is a limit already.")
            most = max(value.upper - value.start, value.start - value.lower)
            parameters[position(inner, old)] = Parameter(
                check_name(f"The new name of {old}", new), 0, 0, most,
                kind="limit", open=value.open, unit=value.unit,
            )  # fmt: skip
        self.parameters = tuple(parameters)
        if len(set(self.names)) < len(parameters):
            raise InputError(f"The parameters would be {self.names}; give each its own name.")
        self.limited = np.isin(inner.names, list(names))
        others = any(p.kind == "limit" for p in inner.parameters)
        self.monotone = inner.monotone or not others
        self.monotone_confidence = inner.monotone_confidence or not others
        with suppress(Refused):  # with no data there is nothing to search
            start = inner.neutral
            if self._prove(None, 2, start, start, np.zeros(2)) == "searched":
                caveat = "Each set is a union found by search, so the claim may be lost earlier."
                self.basis = replace(self.basis, caveat=f"{self.basis.caveat} {caveat}".strip())

    def boxes(self, points: Floats) -> tuple[Floats, Floats]:
        least, greatest = np.array([parameter.reach for parameter in self.inner.parameters]).T
        low, high = (
            np.where(
                self.limited, np.clip(self.inner.neutral + sign * points, least, greatest), points
            )
            for sign in (-1, 1)
        )
        return low, high

    def exact_tipping(
        self, origin: Floats, direction: Floats, claim: Claim, level: float | None, sides: int
    ) -> float | None:
        """One growing limit first fails where its value does, in one direction or the other."""
        if (
            origin[self.limited].any()
            or np.count_nonzero(direction) != 1
            or not direction[self.limited].any()
        ):
            return None
        question = Question(self.inner, claim, level, sides)
        start = self.boxes(origin[None])[0][0]
        routes = [ray_from(self.inner, start, sign * direction) for sign in (1, -1)]
        searches = [search(question, route) for route in routes if route.end > 0]
        sure = all(each.guarantee == "exact" and not np.isnan(each.failure) for each in searches)
        return min(each.failure for each in searches) if sure else None

    def _sized(self, benchmark: Benchmark, times: Floats) -> Mapping[str, Floats]:
        values = benchmark.at(times)
        return {
            new: np.abs(values[old.name] - old.start) if limited else values[old.name]
            for old, new, limited in zip(
                self.inner.parameters, self.names, self.limited, strict=True
            )
            if old.name in values
        }

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        return [
            replace(b, at=partial(self._sized, b))
            for b in self.inner.part(Benchmarks).benchmarks(covariates, claim)
        ]
