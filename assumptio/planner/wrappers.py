"""Surfaces made from other surfaces by renaming, holding or annotating their parameters."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from assumptio.errors import InputError, Refused, listing, suggestion
from assumptio.language.claims import Claim
from assumptio.language.declaration import check_number
from assumptio.planner.question import parameter_of, position
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Benchmark, Convention, StandardErrors, Surface
from assumptio_solvers.arrays import Floats

if TYPE_CHECKING:
    from assumptio.results.formula import BoundsFormula, Formula


class Fixed(Surface):
    """``inner`` with some parameters held at stated values."""

    def __init__(self, inner: Surface, values: Mapping[str, float]) -> None:
        self.inner = inner
        self.values = {name: parameter_of(inner, name).check(v) for name, v in values.items()}
        self.parameters = tuple(p for p in inner.parameters if p.name not in values)
        self.basis, self.reaches_infinity = inner.basis, inner.reaches_infinity
        self.monotone, self.monotone_confidence = inner.monotone, inner.monotone_confidence

    def _lift(self, points: Floats, held: bool = True) -> Floats:
        """Add the held columns to one point or many; zeros instead if it is a direction."""
        whole = np.zeros((*points.shape[:-1], len(self.inner.parameters)))
        whole[..., [position(self.inner, name) for name in self.names]] = points
        for name, value in self.values.items():
            whole[..., position(self.inner, name)] = value if held else 0.0
        return whole

    @property
    def root(self) -> Surface:
        return self.inner.root

    def sets(self, points: Floats) -> Sets:
        return self.inner.sets(self._lift(points))

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        return self.inner.confidence(self._lift(points), level, sides)

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        return self.inner.parameter_confidence(self._lift(points), level)

    def standard_errors(self, point: Floats) -> StandardErrors | None:
        return self.inner.standard_errors(self._lift(point))

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        return self.inner.tails(self._lift(points), value)

    def point_p_value(self, points: Floats, value: float) -> Floats | None:
        return self.inner.point_p_value(self._lift(points), value)

    def margins(
        self, points: Floats, claim: Claim, level: float | None, sides: int
    ) -> Floats | None:
        return self.inner.margins(self._lift(points), claim, level, sides)

    def diagnostics(self, point: Floats) -> Mapping[str, float]:
        return self.inner.diagnostics(self._lift(point))

    def account(self, point: Floats) -> Account:
        return self.inner.account(self._lift(point))

    def using(self, method: str) -> Surface:
        twin = copy.copy(self)
        Fixed.__init__(twin, self.inner.using(method), self.values)
        twin.basis = self.basis
        return twin

    def formula(self) -> Formula | BoundsFormula:
        return self.inner.formula().fixing(self.values)

    def ends(self, level: float | None, sides: int) -> tuple[Any, Any] | None:
        if (ends := self.inner.ends(level, sides)) is None or np.isinf(
            list(self.values.values())
        ).any():
            return None
        from assumptio.language.symbolic import exact

        held = {parameter_of(self.inner, name).symbol: exact(v) for name, v in self.values.items()}
        return ends[0].xreplace(held), ends[1].xreplace(held)

    def exact_tipping(
        self, origin: Floats, direction: Floats, claim: Claim, level: float | None, sides: int
    ) -> float | None:
        heading = self._lift(direction, held=False)
        return self.inner.exact_tipping(self._lift(origin), heading, claim, level, sides)

    def convention(self) -> Convention | None:
        custom = self.inner.convention()
        return None if custom is None or self.values.keys() & custom.direction else custom

    def _unheld(self, benchmark: Benchmark) -> Benchmark:
        if held := sorted(self.values.keys() & benchmark.at(np.ones(1)).keys()):
            raise Refused(
                f"A benchmark sets {listing(held)}, which is fixed; benchmark before fixing it."
            )
        return benchmark

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        return [self._unheld(each) for each in self.inner.benchmarks(covariates, claim)]

    def typed_benchmark(
        self, covariate: str, values: Mapping[str, float], claim: Claim
    ) -> Benchmark | None:
        benchmark = self.inner.typed_benchmark(covariate, values, claim)
        return None if benchmark is None else self._unheld(benchmark)

    def program(self, point: Floats) -> Any:
        return self.inner.program(self._lift(point))

    def witness(self, point: Floats, end: str) -> Any:
        return self.inner.witness(self._lift(point), end)

    def certificate(self, point: Floats) -> Any:
        return self.inner.certificate(self._lift(point))

    def refutation(self, point: Floats) -> Any:
        return self.inner.refutation(self._lift(point))

    def subgroups(self, method: Any, claim: Claim | None, one_sided: bool) -> Any:
        return self.inner.subgroups(method, claim, one_sided)

    def profile(self) -> Any:
        return self.inner.profile()


class Benchmarked(Fixed):
    """``inner`` with typed-in benchmarks, which take the place of any from data."""

    def __init__(self, inner: Surface, typed: Mapping[str, Mapping[str, float]]) -> None:
        super().__init__(inner, {})
        if not isinstance(typed, Mapping) or not all(
            isinstance(v, Mapping) for v in typed.values()
        ):
            raise InputError(
                "Give each benchmark's values, as in {'age': {'effect': 1, 'imbalance': 0.2}}."
            )
        self.typed = {
            name: {key: check_number(f"{key} of {name!r}", value) for key, value in values.items()}
            for name, values in typed.items()
        }

    def _read(self, name: str, claim: Claim) -> Benchmark:
        values = self.typed[name]
        if (own := self.inner.typed_benchmark(name, values, claim)) is not None:
            return own
        starts = {key: parameter_of(self, key).start for key in values}
        steps = {key: parameter_of(self, key).check(values[key]) - starts[key] for key in values}
        return Benchmark(
            name,
            lambda times: {key: starts[key] + times * step for key, step in steps.items()},
            "k times each parameter's distance from neutral",
        )

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        found = []
        for name in self.typed if covariates is None else covariates:
            if isinstance(name, str) and name in self.typed:
                found.append(self._read(name, claim))
                continue
            try:
                found += self.inner.benchmarks([name], claim)
            except Refused:
                raise InputError(
                    f"{name!r} is not a benchmark. {suggestion(name, self.typed)}"
                ) from None
        return found


def with_intervals(surface: Surface, method: str) -> Surface:
    """Return the surface with another way of making intervals, and the same account of itself."""
    other = surface.using(method)
    ours, theirs = surface.basis, other.basis
    other.basis = replace(
        ours,
        estimator=theirs.estimator or ours.estimator,
        notes=tuple(dict.fromkeys([*ours.notes, *theirs.notes])),
    )
    return other
