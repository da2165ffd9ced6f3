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
from assumptio.results.programs import SingleSolves
from assumptio.results.protocols import (
    Benchmarks,
    ClosedForms,
    Diagnostics,
    DirectTests,
    Headline,
    IntervalMethods,
    Likelihood,
    MatchedDesign,
    Proofs,
)
from assumptio.results.surface import Benchmark, Convention, Surface
from assumptio.results.wrapper import Wrapper
from assumptio_solvers.arrays import Floats

if TYPE_CHECKING:
    from assumptio.results.formula import BoundsFormula, Formula


class Fixed(Wrapper):
    """``inner`` with some parameters held at stated values."""

    passes = (Proofs, Diagnostics, DirectTests, MatchedDesign, Likelihood, SingleSolves)

    def __init__(self, inner: Surface, values: Mapping[str, float]) -> None:
        self._inherit(inner)
        self.values = {name: parameter_of(inner, name).check(v) for name, v in values.items()}
        self.parameters = tuple(p for p in inner.parameters if p.name not in values)

    def lift(self, points: Floats, held: bool = True) -> Floats:
        """Add the held columns to one point or many; zeros instead if it is a direction."""
        whole = np.zeros((*points.shape[:-1], len(self.inner.parameters)))
        whole[..., [position(self.inner, name) for name in self.names]] = points
        for name, value in self.values.items():
            whole[..., position(self.inner, name)] = value if held else 0.0
        return whole

    @property
    def root(self) -> Surface:
        return self.inner.root

    def using(self, method: str) -> Surface:
        twin = copy.copy(self)
        Fixed.__init__(twin, self.inner.part(IntervalMethods).using(method), self.values)
        twin.basis = self.basis
        return twin

    def formula(self) -> Formula | BoundsFormula:
        return self.inner.part(ClosedForms).formula().fixing(self.values)

    def ends(self, level: float | None, sides: int) -> tuple[Any, Any] | None:
        if (ends := self.inner.part(ClosedForms).ends(level, sides)) is None or np.isinf(
            list(self.values.values())
        ).any():
            return None
        from assumptio.language.symbolic import exact

        held = {parameter_of(self.inner, name).symbol: exact(v) for name, v in self.values.items()}
        return ends[0].xreplace(held), ends[1].xreplace(held)

    def exact_tipping(
        self, origin: Floats, direction: Floats, claim: Claim, level: float | None, sides: int
    ) -> float | None:
        heading = self.lift(direction, held=False)
        return self.inner.part(ClosedForms).exact_tipping(
            self.lift(origin), heading, claim, level, sides
        )

    def convention(self) -> Convention | None:
        convention = self.inner.part(Headline).convention()
        return (
            None if convention is None or self.values.keys() & convention.direction else convention
        )

    def _unheld(self, benchmark: Benchmark) -> Benchmark:
        if held := sorted(self.values.keys() & benchmark.at(np.ones(1)).keys()):
            raise Refused(
                f"A benchmark sets {listing(held)}, which is fixed; benchmark before fixing it."
            )
        return benchmark

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        return [
            self._unheld(each) for each in self.inner.part(Benchmarks).benchmarks(covariates, claim)
        ]

    def typed_benchmark(
        self, covariate: str, values: Mapping[str, float], claim: Claim
    ) -> Benchmark | None:
        benchmark = self.inner.part(Benchmarks).typed_benchmark(covariate, values, claim)
        return None if benchmark is None else self._unheld(benchmark)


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
        if (typed := self.inner.part(Benchmarks).typed_benchmark(name, values, claim)) is not None:
            return typed
        starts = {key: parameter_of(self, key).start for key in values}
        steps = {key: parameter_of(self, key).check(values[key]) - starts[key] for key in values}
        return Benchmark(
            name,
            lambda times: {key: starts[key] + times * step for key, step in steps.items()},
            "k times each parameter's distance from neutral",
        )

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        benchmarks = []
        for name in self.typed if covariates is None else covariates:
            if isinstance(name, str) and name in self.typed:
                benchmarks.append(self._read(name, claim))
                continue
            try:
                benchmarks += self.inner.part(Benchmarks).benchmarks([name], claim)
            except Refused:
                raise InputError(
                    f"{name!r} is not a benchmark. {suggestion(name, self.typed)}"
                ) from None
        return benchmarks


def with_intervals(surface: Surface, method: str) -> Surface:
    """Return the surface with another way of making intervals, and the same account of itself."""
    other = surface.part(IntervalMethods).using(method)
    ours = surface.basis
    theirs = other.basis
    other.basis = replace(
        ours,
        estimator=theirs.estimator or ours.estimator,
        notes=tuple(dict.fromkeys([*ours.notes, *theirs.notes])),
    )
    return other
