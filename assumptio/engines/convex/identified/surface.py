"""An identified effect as a Surface, which its formula answers."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from assumptio.engines.convex.districts.certificates import graded, witness_of_point
from assumptio.engines.convex.identified.plug_in import PlugIn
from assumptio.engines.convex.layout import RESTRICTING
from assumptio.errors import Refused, listing
from assumptio.inference.estimate import JointMoments
from assumptio.inference.intervals import Uncertainty
from assumptio.inference.surface import NormalSurface
from assumptio.language.assumptions.base import Linear, Support
from assumptio.problem.problem import NO_DATA
from assumptio.results.programs import SingleSolves
from assumptio.results.protocols import IntervalMethods, Proofs
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis, Surface
from assumptio_solvers.arrays import Floats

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
        self.idle = idle = [
            name for each in plug_in.means.values() for name in each.mean.identification.idle
        ]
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
        value = np.full(len(points), self.plug_in.value)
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

    def witness(self, point: Floats, end: str) -> Any:
        return witness_of_point(self._program, point, end, self.plug_in.value)

    def certificate(self, point: Floats) -> Any:
        try:
            programs = [self._program]
        except Refused:
            programs = []
        return graded(self, point, programs, "the identification formula")

    def program(self, point: Floats) -> Any:
        return self._program.part(Proofs).program(point)

    def shadow_prices(self, point: Floats) -> Any:
        return self._program.part(SingleSolves).shadow_prices(point)

    def using(self, method: str) -> Surface:
        return self._program.part(IntervalMethods).using(method)
