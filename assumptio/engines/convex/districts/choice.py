"""Choose between the one linear program and a program by district."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from assumptio.display.digits import is_point
from assumptio.engines.convex.districts.compiling import DistrictProgram
from assumptio.engines.convex.districts.limits import TooLargeByDistrict
from assumptio.engines.convex.districts.nesting import WithinWeakerModels, droppable
from assumptio.engines.convex.districts.surface import DistrictSurface
from assumptio.engines.convex.identified.pinned import PinnedToPoint
from assumptio.engines.convex.layout import RESTRICTING, Layout
from assumptio.engines.convex.surface import ProgramSurface
from assumptio.engines.convex.variables import affine, named
from assumptio.errors import InputError, Refused
from assumptio.language.assumptions.base import Levels
from assumptio.language.estimands import ATE, ATT, RiskRatio
from assumptio.language.relaxations.violated import Violated
from assumptio.problem.engine import Solve
from assumptio.problem.problem import Problem
from assumptio.results.surface import Surface
from assumptio_solvers.arrays import Floats


class _SharpOnTypes(ProgramSurface):
    """A sharp linear program, whose own witnesses give no types to a variable that is read once."""

    def witness(self, point: Floats, end: str) -> Any:
        plain = super().witness(point, end)
        if {str(node) for node in named(self.layout.target)} <= set(plain.to_frame()):
            return plain
        try:
            model = DistrictProgram.of(self.layout.problem)
            fuller = DistrictSurface(model, None, self.solve).witness(point, end)
        except Refused:
            return plain
        same = math.isclose(fuller.value, plain.value, abs_tol=1e-9 * self.compiled.size)
        return fuller if same else plain


def _nested(surface: Surface, problem: Problem, solve: Solve) -> Surface:
    return WithinWeakerModels(surface, problem, solve) if droppable(problem) else surface


def by_district(model: DistrictProgram, problem: Problem, solve: Solve) -> Surface:
    """Return the surface of a study that no one linear program holds."""
    return _nested(DistrictSurface(model, None, solve), problem, solve)


def without_rules(problem: Problem, solve: Solve, why: str) -> Surface:
    """Return the best set under fewer assumptions, for a study that is too large with all of them."""
    relaxed = [each.assumption for each in problem.relaxed(Violated)]
    rules = [rule for rule in droppable(problem) if rule not in relaxed]
    kept = tuple(each for each in problem.assumptions if each not in rules)
    weakest = solve(replace(problem, assumptions=kept))
    surface = WithinWeakerModels(weakest, problem, solve, holds_all=False)
    note = f"With every assumption, {why}."
    surface.basis = replace(surface.basis, notes=(note, *surface.basis.notes))
    return surface


def _is_point(surface: Surface) -> bool:
    """Whether the set at the neutral point is one value, or none."""
    sets = surface.sets(surface.neutral[None])
    return math.isnan(sets.lower[0]) or is_point(sets.lower[0], sets.upper[0])


def _adjusted(layout: Layout, solve: Solve) -> Surface | None:
    """Return the adjusted estimate that a sample's rules on response types must not move, if any."""
    problem = layout.problem
    estimand = problem.estimand
    if layout.kind != "types" or not layout.shaped or layout.odds is not None:
        return None
    if layout.table is None or layout.table.sampling.exact or layout.graph != problem.graph:
        return None
    if not isinstance(estimand, ATE | ATT | RiskRatio) or not problem.adjustment.identifies:
        return None
    kept = tuple(each for each in problem.assumptions if not isinstance(each, RESTRICTING))
    try:
        surface = solve(replace(problem, assumptions=kept, relaxations=()))
    except InputError:
        return None
    only_levels = all(isinstance(each, Levels) for each in surface.basis.brings)
    return surface if only_levels and _is_point(surface) else None


def _by_district_if_possible(layout: Layout, solve: Solve) -> Surface:
    problem = layout.problem
    exact = layout.table is None or layout.table.sampling.exact
    if layout.kind != "means" or not layout.open_ended:
        try:
            model = DistrictProgram.of(problem)
        except TooLargeByDistrict as refusal:
            layout = layout.conservative(f"To use all of the graph, {refusal}.")
        except Refused:
            pass
        else:
            if layout.kind == "types" or not model.program.layout.not_sharp:
                return _nested(DistrictSurface(model, layout, solve), problem, solve)
    surface = ProgramSurface(layout, solve)
    return _nested(surface, problem, solve) if exact else surface


def tightest(layout: Layout, solve: Solve) -> Surface:
    """Return the layout's own linear program if that is sharp, and else one by district if possible."""
    if not (layout.not_sharp or layout.unused) or layout.problem.data is None:
        return (_SharpOnTypes if layout.kind == "types" else ProgramSurface)(layout, solve)
    adjusts = layout.exchangeable is not None and layout.odds is None
    if adjusts and affine(layout.target, layout.outcome):
        surface: Surface = ProgramSurface(layout, solve)
        if _is_point(surface):
            return surface
    surface = _by_district_if_possible(layout, solve)
    start = _adjusted(layout, solve)
    return surface if start is None else PinnedToPoint(surface, start, layout)
