"""Build a study's Program on the unknowns of its districts, and that program's linear relaxation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from assumptio.engines.convex.districts.conjunctions import BlockFlows
from assumptio.engines.convex.districts.limits import MAX_FLOWS, TooLargeByDistrict
from assumptio.engines.convex.districts.mechanisms import Mechanisms
from assumptio.engines.convex.districts.reach import Reach
from assumptio.engines.convex.districts.unknowns import DistrictUnknowns, NeedsTypes
from assumptio.engines.convex.formulation import Constraint
from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.program import PlacedConstraint, Program
from assumptio.engines.convex.unknowns import ConstraintRows
from assumptio.errors import Refused
from assumptio.language.assumptions.base import Assumption
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.cell_programs import FIRST_ROW, AffineForms
from assumptio_solvers.polynomial_programs import PolynomialProgram
from assumptio_solvers.product_relaxation import product_relaxation

#: The least share of the population that a witness selects. At 0 any table would fit.
_LEAST_SELECTED = 1e-6


def _with_rows(program: Program, source: str, rows: ConstraintRows) -> Program:
    """Return the program with more rows, which are written in its own columns."""
    parametrised = program.parametrised
    start = len(parametrised.equal)
    placed = PlacedConstraint(Constraint(source, rows), range(start, start + rows.count), 1.0)
    wider = replace(
        parametrised,
        entries=parametrised.entries + rows.form.shifted(FIRST_ROW + start),
        equal=np.append(parametrised.equal, np.full(rows.count, rows.equal)),
    )
    return replace(program, parametrised=wider, constraints=(*program.constraints, placed))


@dataclass(frozen=True, eq=False)
class DistrictProgram:
    """A ``program`` whose first columns are the monomials of ``blocks``, and whose others are flows."""

    program: Program
    unknowns: DistrictUnknowns
    blocks: BlockFlows

    @classmethod
    def of(cls, problem: Problem, dropped: frozenset[Assumption] = frozenset()) -> DistrictProgram:
        """Compile a study. Raises Refused, with the reason as a clause, if that cannot be done."""
        reach = Reach(problem, dropped)
        try:
            return cls._with_fewest_types(reach, with_mates=True)
        except TooLargeByDistrict:
            return cls._with_fewest_types(reach, with_mates=False)

    @classmethod
    def _with_fewest_types(cls, reach: Reach, with_mates: bool) -> DistrictProgram:
        typed: set[str] = set()
        while True:
            try:
                return cls.on(*reach.laid_out(typed, with_mates))
            except NeedsTypes as need:
                typed.add(need.name)

    @classmethod
    def on(
        cls,
        layout: Layout,
        mechanisms: Mechanisms,
        *,
        strict: bool = False,
        most_flows: int = MAX_FLOWS,
    ) -> DistrictProgram:
        """State every constraint, and then give the products that they use their unknowns.

        A ``strict`` program selects some of the population.
        """
        unknowns = DistrictUnknowns(layout, mechanisms)
        program = Program.of(layout, unknowns)
        if program.nonlinear:
            raise Refused("a program by district takes no Restrict that is not linear")
        if strict and mechanisms.selected:
            floor = AffineForms.of(0, unknowns.data_rows.share_selected())
            floor -= AffineForms.of(0, -1, _LEAST_SELECTED)
            program = _with_rows(program, "some are selected", ConstraintRows(floor, 1))
        entries = program.parametrised.entries
        used, place = np.unique(entries.column[entries.column >= 0], return_inverse=True)
        blocks, monomial = unknowns.conjunctions.compiled(used, most_flows)
        monomial = np.where(blocks.monomials.degrees[monomial] > 0, monomial, -1)
        column = entries.column.copy()
        column[column >= 0] = monomial[place]
        count = len(blocks.monomials)
        matrix, supply = blocks.balance()
        free = np.zeros(count + matrix.shape[1], bool)
        renumbered = replace(
            program.parametrised, entries=replace(entries, column=column), free=free
        )
        balance = AffineForms.of(matrix.row, count + matrix.col, matrix.data)
        balance -= AffineForms.of(np.arange(len(supply)), -1, supply)
        rows = ConstraintRows(balance, len(supply), equal=True)
        return cls(
            _with_rows(replace(program, parametrised=renumbered), "shares", rows), unknowns, blocks
        )

    @property
    def mechanisms(self) -> Mechanisms:
        return self.unknowns.mechanisms

    @property
    def cell_rows(self) -> int:
        """The number of the first rows, which are those of the cells."""
        return len(self.program.constraints[0].rows)

    @cached_property
    def movable(self) -> Mask:
        """The rows that a nearest fit may change: those that hold the data alone."""
        of_data = (
            np.arange(len(self.program.estimated_rows)) < self.program.constraints[1].rows.stop
        )
        return of_data & self.program.estimated_rows

    def at(self, point: Floats, shifts: Floats | None = None) -> PolynomialProgram:
        """Return the program at a point, with the first rows' constants moved by any ``shifts``."""
        linear = self.program.at(point)
        if shifts is not None:
            moves = np.append(shifts, np.zeros(len(linear.constant) - len(shifts)))
            linear = replace(linear, constant=linear.constant + moves)
        return PolynomialProgram(linear, self.blocks.monomials)

    @cached_property
    def relaxation(self) -> tuple[Program, bool]:
        """The linear program that contains this one, and whether it writes out every product."""
        program = self.program
        wider, _, complete = product_relaxation(program.parametrised, self.blocks.monomials)
        rows = range(len(program.parametrised.equal), len(wider.equal))
        none = ConstraintRows(AffineForms.of(0, -1, 0.0), len(rows))
        placed = PlacedConstraint(Constraint("the districts' independence", none), rows, 1.0)
        return replace(
            program, parametrised=wider, constraints=(*program.constraints, placed)
        ), complete
