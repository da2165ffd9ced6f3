"""An identified effect as a Surface: by its formula alone, or beside a program that holds more rules."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from assumptio.engines.convex.identified.plug_in import NotIdentified, PlugIn
from assumptio.engines.convex.layout import RESTRICTING
from assumptio.engines.convex.possible import possible_range
from assumptio.errors import Refused, listing
from assumptio.inference.estimate import JointMoments
from assumptio.inference.intervals import Uncertainty
from assumptio.inference.surface import NormalSurface
from assumptio.language.assumptions.base import Linear, Support
from assumptio.problem.problem import NO_DATA
from assumptio.results.conflict import MISFIT
from assumptio.results.programs import SingleSolves
from assumptio.results.protocols import ClosedForms, Diagnostics, IntervalMethods, Proofs
from assumptio.results.sets import Sets
from assumptio.results.surface import ONLY_POINT, Account, Basis, StandardErrors, Surface
from assumptio.results.wrapper import Wrapper
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats, Mask

if TYPE_CHECKING:
    from assumptio.results.formula import Formula

_IDENTIFIED = (
    "The graph identifies the effect (Shpitser and Pearl 2006), and every cell that the formula needs "
    "has units, so it is a point."
)


class FormulaSurface(NormalSurface):
    """The formula's estimate. Witnesses and proofs come from a program, built when first asked for."""

    monotone = monotone_confidence = True

    def __init__(self, plug_in: PlugIn, program: Callable[[], Surface] | None = None) -> None:
        self.plug_in = plug_in
        self._build_program = program
        layout = plug_in.layout
        self.logarithmic = layout.target.op == "/" and plug_in.value > 0
        idle = [name for each in plug_in.means.values() for name in each.mean.identification.idle]
        notes = list(layout.notes)
        if idle:
            notes.append(
                f"The formula holds at each level of {listing(sorted({*idle}))}; they are averaged."
            )
        problem = layout.problem
        if problem.errors == "classical" or problem.terms is not None:
            notes.append(
                "It takes each cell as it is, with no regression, and its errors are robust."
            )
        in_graph = [rule for rule in layout.rules if not isinstance(rule, RESTRICTING)]
        self.basis = Basis(
            "The identification formula, on cell means",
            uses=(*in_graph, *problem.assumed(Support), *problem.assumed(Linear)),
            brings=layout.brings,
            notes=tuple(notes),
        )

    @cached_property
    def moments(self) -> JointMoments:
        estimate = self.plug_in.combine(lambda each: each.mean.estimate(each.rows))
        if self.logarithmic:
            estimate = estimate.map(np.log, np.reciprocal).without_skew()
        return estimate.moments  # type: ignore[no-any-return]

    def dof_at(self, points: Floats) -> float:
        return self.moments.dof

    def sets(self, points: Floats) -> Sets:
        if self.plug_in.design is None:
            raise Refused(NO_DATA)
        value = np.full(len(points), round(self.plug_in.value, 14) + 0.0)
        return Sets(value, value.copy())

    def estimates(self, points: Floats) -> tuple[Sets, Uncertainty, Uncertainty]:
        value = self.sets(points).lower
        errors = self.moments.uncertainty(np.ones((len(points), 1)))
        value = np.log(value) if self.logarithmic else value
        return Sets(value, value), errors, errors

    def account(self, point: Floats) -> Account:
        return Account("sharp", _IDENTIFIED)

    def formula(self) -> Formula:
        from assumptio.engines.convex.identified.formula import written_out

        return written_out(self.plug_in)

    @cached_property
    def _program(self) -> Surface:
        assert self._build_program is not None
        return self._build_program()

    def offer(self, protocol: type, name: str) -> Callable[..., Any] | None:
        if protocol is Proofs and name != "attained":
            return partial(self._from_program, protocol, name)
        if name in ("shadow_prices", "using"):
            return partial(self._from_program, protocol, name)
        return super().offer(protocol, name)

    def _from_program(self, protocol: type, name: str, *arguments: Any) -> Any:
        return getattr(self._program.part(protocol), name)(*arguments)


class PinnedByFormula(Wrapper):
    """A program's set, cut down to the formula's point wherever the graph identifies the effect.

    That is wherever the edges that a share of units may have leave it identified. The program then
    only says whether the data meet the rules. In a sample the formula and the program estimate by
    different fits, so larger sets are made to hold the point too.
    """

    passes = (Proofs, Diagnostics, SingleSolves)

    def __init__(self, inner: Surface, plug_in: PlugIn) -> None:
        self._inherit(inner)
        self.parameters = inner.parameters
        self.start = FormulaSurface(plug_in)
        self.layout = plug_in.layout
        self._formulas: Memo[FormulaSurface | None] = Memo()
        notes = dict.fromkeys([*self.start.basis.notes, *inner.basis.notes])
        self.basis = replace(inner.basis, notes=tuple(notes), unused=())
        if not self.layout.doubted_edges:
            estimator = (
                f"{self.start.basis.estimator}, with a program to test the other assumptions"
            )
            self.basis = replace(self.basis, estimator=estimator)

    def lift(self, points: Floats) -> Floats:
        return points

    def _formula_at(self, point: Floats) -> FormulaSurface | None:
        layout = self.layout
        held = [rule for rule, at in layout.rules.items() if at is None or point[at] == 0]
        edges = tuple(layout.without(held).doubted_edges)

        def identified() -> FormulaSurface | None:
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

    def _value(self, formula: FormulaSurface, point: Floats) -> float:
        """Return the formula's estimate, moved to where the rules allow it if noise took it outside."""
        value = float(formula.sets(ONLY_POINT).lower[0])
        if self._refuted(point):
            return math.nan
        allowed = Sets(*possible_range(self.layout, point[None]))
        has_idle = any(each.mean.identification.idle for each in formula.plug_in.means.values())
        if not has_idle and MISFIT in self.inner.part(Diagnostics).diagnostics(point):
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
        return None if formula is None else formula.standard_errors(point)

    def account(self, point: Floats) -> Account:
        if self._formula_at(point) is None or self._refuted(point):
            return self.inner.account(point)
        return Account("sharp", f"{_IDENTIFIED} The other assumptions can only be refuted.")

    def solution(self, point: Floats) -> tuple[Sets, Account] | None:
        if self._formula_at(point) is not None:
            return None
        solved = self.inner.part(SingleSolves).solution(point)
        return (self.sets(point[None]), solved[1]) if solved and self._is_sample else solved

    def using(self, method: str) -> Surface:
        return self.inner.part(IntervalMethods).using(method)

    def formula(self) -> Any:
        if self.layout.doubted_edges:
            return self.inner.part(ClosedForms).formula()
        formula = self.start.formula()
        if self.layout.table is not None:
            estimate = self.start.sets(ONLY_POINT).lower[0]
            if not abs(self._value(self.start, self.neutral) - estimate) < 1e-9:
                raise Refused(
                    "The data miss the assumptions, so the formula does not give the set."
                )
        return formula
