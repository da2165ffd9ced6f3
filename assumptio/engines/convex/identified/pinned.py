"""An identified effect stays its own point when rules are added, unless the data refute them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from assumptio.display.digits import is_point
from assumptio.engines.convex.districts.certificates import graded, witness_of_point
from assumptio.engines.convex.identified.plug_in import NotIdentified, PlugIn
from assumptio.engines.convex.identified.surface import FormulaSurface
from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.possible import possible_range
from assumptio.errors import Refused
from assumptio.language.claims import Claim
from assumptio.results.conflict import MISFIT
from assumptio.results.programs import SingleSolves
from assumptio.results.protocols import (
    ClosedForms,
    Diagnostics,
    DirectTests,
    IntervalMethods,
    Proofs,
)
from assumptio.results.sets import Sets
from assumptio.results.surface import ONLY_POINT, Account, StandardErrors, Surface
from assumptio.results.wrapper import Wrapper
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats, Mask


class PinnedToPoint(Wrapper):
    """The set of the program ``inner``, cut down to a point wherever the graph identifies the effect.

    ``start`` gives that point for the ``layout``'s own graph. Where a share of units may have further
    edges, the ID algorithm is asked again. At a point, the program only says whether the data meet the
    rules. In a sample the two estimate by different fits, so larger sets are made to hold the point too.
    """

    passes = (Proofs, Diagnostics, SingleSolves)

    def __init__(self, inner: Surface, start: Surface, layout: Layout) -> None:
        self._inherit(inner)
        self.parameters = inner.parameters
        self.start = start
        self.layout = layout
        self._formulas: Memo[Surface | None] = Memo()
        notes = dict.fromkeys([*self.start.basis.notes, *inner.basis.notes])
        self.basis = replace(inner.basis, notes=tuple(notes), unused=())
        if not self.layout.doubted_edges:
            estimator = (
                f"{self.start.basis.estimator}, with a program to test the other assumptions"
            )
            self.basis = replace(self.basis, estimator=estimator)

    def lift(self, points: Floats) -> Floats:
        return points

    def _formula_at(self, point: Floats) -> Surface | None:
        layout = self.layout
        held = [rule for rule, at in layout.rules.items() if at is None or point[at] == 0]
        edges = tuple(layout.without(held).doubted_edges)

        def identified() -> Surface | None:
            graph = layout.graph.with_edges(edges)
            try:
                plug_in = PlugIn(layout, graph)
            except NotIdentified:
                return None
            return FormulaSurface(plug_in) if math.isfinite(plug_in.value) else None

        return self._formulas.get(edges, identified) if edges else self.start

    def _refuted(self, point: Floats) -> bool:
        if (quickly := getattr(self.inner, "refuted", None)) is not None:
            return bool(quickly(point))
        return bool(np.isnan(self.inner.sets(point[None]).lower[0]))

    def _value(self, formula: Surface, point: Floats) -> float:
        """Return the formula's estimate, moved to where the rules allow it if noise took it outside."""
        value = float(formula.sets(ONLY_POINT).lower[0])
        if self._refuted(point):
            return math.nan
        allowed = Sets(*possible_range(self.layout, point[None]))
        same_fit = isinstance(formula, FormulaSurface) and not formula.idle
        if same_fit and MISFIT in self.inner.part(Diagnostics).diagnostics(point):
            allowed = self.inner.sets(point[None])
        return float(np.clip(value, allowed.lower[0], allowed.upper[0]))

    def _pinned(self, points: Floats) -> Mask:
        return np.array([self._formula_at(point) is not None for point in points], dtype=bool)

    def _joined(
        self, points: Floats, ask: Callable[[Surface, Floats], Sets], estimates: bool = False
    ) -> Sets:
        ends = np.empty((len(points), 2))
        pinned = self._pinned(points)
        for row in np.flatnonzero(pinned):
            formula = self._formula_at(points[row])
            assert formula is not None
            value = self._value(formula, points[row])
            limits = ask(formula, ONLY_POINT)
            both = np.clip(
                [limits.lower[0], limits.upper[0]], *possible_range(self.layout, points[[row]])
            )
            ends[row] = (
                value if estimates else (np.minimum(both[0], value), np.maximum(both[1], value))
            )
        if not pinned.all():
            sets = ask(self.inner, points[~pinned])
            ends[~pinned] = np.column_stack([sets.lower, sets.upper])
            if self._is_sample and not math.isnan(value := self._value(self.start, self.neutral)):
                ends[~pinned, 0] = np.minimum(sets.lower, value)
                ends[~pinned, 1] = np.maximum(sets.upper, value)
        return Sets(ends[:, 0], ends[:, 1])

    @property
    def _is_sample(self) -> bool:
        return self.layout.table is not None and not self.layout.table.sampling.exact

    def sets(self, points: Floats) -> Sets:
        return self._joined(points, lambda surface, at: surface.sets(at), estimates=True)

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        return self._joined(points, lambda surface, at: surface.confidence(at, level, sides))

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        return self._joined(points, lambda surface, at: surface.parameter_confidence(at, level))

    tails = Surface.tails

    def standard_errors(self, point: Floats) -> StandardErrors | None:
        formula = self._formula_at(point)
        return None if formula is None else formula.standard_errors(point[:0])

    def account(self, point: Floats) -> Account:
        if self._formula_at(point) is None or self._refuted(point):
            return self.inner.account(point)
        reason = self.start.account(point[:0]).reason
        return Account("sharp", f"{reason} The other assumptions can only be refuted.")

    def solution(self, point: Floats) -> tuple[Sets, Account] | None:
        if self._formula_at(point) is not None:
            return None
        solved = self.inner.part(SingleSolves).solution(point)
        return (self.sets(point[None]), solved[1]) if solved and self._is_sample else solved

    def margins(
        self, points: Floats, claim: Claim, level: float | None, sides: int
    ) -> Floats | None:
        """Let the program skip what it can, where only its own limits count."""
        if level is None or self._pinned(points).any():
            return None
        margins = self.inner.part(DirectTests).margins(points, claim, level, sides)
        return None if margins is None else np.minimum(margins, self.sets(points).margin(claim))

    def witness(self, point: Floats, end: str) -> Any:
        if self._formula_at(point) is None:
            return self.inner.part(Proofs).witness(point, end)
        return witness_of_point(self.inner, point, end, float(self.sets(point[None]).lower[0]))

    def certificate(self, point: Floats) -> Any:
        if self._formula_at(point) is None:
            return self.inner.part(Proofs).certificate(point)
        return graded(self, point, [self.inner], "the identification formula")

    def using(self, method: str) -> Surface:
        return self.inner.part(IntervalMethods).using(method)

    def formula(self) -> Any:
        if self.layout.doubted_edges:
            return self.inner.part(ClosedForms).formula()
        formula = self.start.part(ClosedForms).formula()
        if self.layout.table is not None:
            estimate = self.start.sets(ONLY_POINT).lower[0]
            if not is_point(self._value(self.start, self.neutral), estimate):
                raise Refused(
                    "The data miss the assumptions, so the formula does not give the set."
                )
        return formula
