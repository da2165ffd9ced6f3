"""The program: a target and constraints, whose coefficients are parameters and statistics.

It is linear in its unknowns, but for any nonlinear ``Restrict``. Each coefficient is a number times
a product of factors. Factor 0 is 1, the next are the model's parameters, and the rest are
probabilities and means of cells. The program does not care where those come from: the cells of a
table give them once, and a fitted distribution gives them at each value of the covariates.

Its back ends are :mod:`.in_cvxpy` for one solve, :mod:`.sweep` for many, :mod:`.conditional` for
one at each row, :mod:`.districts` for unknowns that multiply, and :mod:`.formulas` for symbols.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from assumptio.engines.convex import confounding, observed_outcomes
from assumptio.engines.convex.cell_statistics import CellStatistics
from assumptio.engines.convex.cells import Generated, Means, Outcomes, WithinArms
from assumptio.engines.convex.constraints import MOST_SLACK, Constraints, constraints_of
from assumptio.engines.convex.formulation import (
    Constraint,
    Formulation,
    NonlinearConstraint,
)
from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.quantities import NotLinear, ratio_of
from assumptio.engines.convex.responses import Responses
from assumptio.engines.convex.sampling_error import undetermined
from assumptio.engines.convex.unknowns import ConstraintRows, Unknowns
from assumptio.errors import Refused, listing
from assumptio.language.assumptions.shape import MTR
from assumptio.language.terms import Node
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.cell_programs import (
    COST,
    DIVISOR,
    FIRST_ROW,
    AffineForms,
    Applicability,
    ParametrisedProgram,
    parameter_factor,
)
from assumptio_solvers.linear_programs import LinearProgram, scale_of

_UNKNOWNS = {
    "means": Means,
    "outcomes": Outcomes,
    "arms": WithinArms,
    "generated": Generated,
    "types": Responses,
}


@dataclass(frozen=True, eq=False)
class PlacedConstraint:
    """A constraint's ``rows`` in the program, where they are divided by ``scale``."""

    constraint: Constraint
    rows: range
    scale: float

    @property
    def label(self) -> str:
        return str(self.constraint.source)


@dataclass(frozen=True, eq=False)
class Program:
    """A study's program. Build one with :meth:`of`."""

    layout: Layout
    unknowns: Unknowns
    parametrised: ParametrisedProgram
    constraints: tuple[PlacedConstraint, ...]
    nonlinear: tuple[NonlinearConstraint, ...]
    estimates: Floats

    @classmethod
    def of(cls, layout: Layout, unknowns: Unknowns | None = None) -> Program:
        """Gather the constraints of the data, the graph and each assumption, and then the target."""
        unknowns = unknowns or _UNKNOWNS[layout.kind](layout)  # type: ignore[abstract]
        formulation = Formulation(unknowns)
        stated = list(_every_constraint(formulation))
        nonlinear = tuple(each for each in stated if isinstance(each, NonlinearConstraint))
        placed = _placed([each for each in stated if isinstance(each, Constraint)])
        try:
            top, bottom = ratio_of(unknowns, layout.target)
        except NotLinear:
            raise Refused(
                f"{layout.target} is neither linear in the E and P terms nor a ratio of two that are."
            ) from None
        if bottom is not None and nonlinear:
            raise Refused("A Restrict that is not linear needs an estimand that is not a ratio.")
        target = top if bottom is None else _ratio(top, bottom)
        parametrised = ParametrisedProgram(
            AffineForms.sum([target, *map(_entries, placed)]),
            np.array([each.constraint.rows.equal for each in placed for _ in each.rows]),
            np.array(formulation.free),
            ratio=bottom is not None,
            applicability=tuple(limit for each in placed for limit in _applicability(each)),
            choices=unknowns.choices,
        )
        unknowns.statistics.close()
        reasons = filter(None, (each.constraint.not_sharp for each in placed))
        layout = layout.conservative(*reasons, *unknowns.statistics.not_sharp)
        program = cls(
            layout, unknowns, parametrised, placed, nonlinear, unknowns.statistics.values()
        )
        if absent := undetermined(unknowns.statistics, program.used_statistics):
            raise Refused(f"This needs {listing(absent, 4)}; add to the Moments what gives them.")
        return program

    @property
    def statistics(self) -> CellStatistics:
        return self.unknowns.statistics

    @cached_property
    def first_statistic(self) -> int:
        """The number of the first factor that is no parameter."""
        return parameter_factor(len(self.layout.problem.parameters))

    @cached_property
    def used_statistics(self) -> Integers:
        """The statistics that some coefficient holds."""
        used = np.flatnonzero(np.bincount(self.parametrised.plain_factors.ravel(), minlength=1))
        return used[used >= self.first_statistic]

    @cached_property
    def estimated_rows(self) -> Mask:
        """The rows that hold a statistic."""
        return self.parametrised.rows_with(np.arange(len(self.estimates)) >= self.first_statistic)

    @cached_property
    def size(self) -> float:
        """The magnitude of the target, against which rounding is judged."""
        entries = self.parametrised.entries
        cost, divisor = (
            scale_of(entries.coefficient[entries.row == line]) for line in (COST, DIVISOR)
        )
        return cost / divisor

    def values(self, point: Floats) -> Floats:
        """Return every factor's value at a point."""
        values = self.estimates.copy()
        values[1 : self.first_statistic] = point
        return values

    def at(self, point: Floats) -> LinearProgram:
        """Return the linear part of the program at a point, on the table's own cells."""
        return self.parametrised.at(self.values(point))

    def snapped(self, values: Floats, digits: int = 12) -> Floats:
        """Round off a solver's noise, so that an end that is 0 cannot pass for positive."""
        kept = min(digits, 8) if self.nonlinear else digits
        return np.round(values, kept - math.ceil(math.log10(self.size))) + 0.0


def _ratio(top: AffineForms, bottom: AffineForms) -> AffineForms:
    """Return the cost and the divisor, with the outcome's units cancelled. A power of 2 is exact."""
    return (top + bottom.shifted(DIVISOR)) * 2.0 ** -round(math.log2(scale_of(bottom.coefficient)))


def _every_constraint(formulation: Formulation) -> Constraints:
    layout = formulation.layout
    yield from observed_outcomes.of_data(formulation)
    yield from confounding.of_treatment(formulation)
    if layout.kind != "types" and layout.outcome not in layout.graph.descendants(layout.treatment):
        for rule in (MTR(), MTR(decreasing=True)):  # with no path, a unit has one outcome
            yield from constraints_of(rule, formulation, None)
    yield from confounding.of_instruments(formulation)
    for assumption, position in layout.rules.items():
        slack = None if position is None else parameter_factor(position)
        yield from constraints_of(assumption, formulation, slack)
    for node, value in layout.known:
        gap, _ = ratio_of(formulation.unknowns, Node("-", (node, Node("const", (value,)))))
        yield Constraint(f"{node} = {value:g}", ConstraintRows(gap, 1, equal=True))


def _placed(constraints: list[Constraint]) -> tuple[PlacedConstraint, ...]:
    """Number the rows, and scale each constraint by a power of 2 to coefficients near 1."""
    placed = []
    start = 0
    for constraint in constraints:
        form = constraint.rows.form
        largest = scale_of(form.coefficient[form.column >= 0])
        rows = range(start, start + constraint.rows.count)
        placed.append(PlacedConstraint(constraint, rows, 2.0 ** round(math.log2(largest))))
        start = rows.stop
    return tuple(placed)


def _entries(placed: PlacedConstraint) -> AffineForms:
    constraint = placed.constraint
    form = constraint.rows.form
    if constraint.slack is not None:
        form += AffineForms.of(np.arange(len(placed.rows)), -1, 1.0, constraint.slack)
    return (form * (1 / placed.scale)).shifted(FIRST_ROW + placed.rows.start)


def _applicability(placed: PlacedConstraint) -> Iterator[Applicability]:
    constraint = placed.constraint
    if constraint.slack is not None:
        yield Applicability(placed.rows, constraint.slack, 0.0, max(MOST_SLACK * placed.scale, 1.0))
    if constraint.applies is not None:
        yield Applicability(placed.rows, *constraint.applies)
