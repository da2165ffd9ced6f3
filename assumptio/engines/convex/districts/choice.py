"""Choose between the one linear program and a program by district."""

from __future__ import annotations

from assumptio.engines.convex.districts.compiling import DistrictProgram
from assumptio.engines.convex.districts.conjunctions import TooLargeByDistrict
from assumptio.engines.convex.districts.nesting import WithinWeakerModels, droppable
from assumptio.engines.convex.districts.surface import DistrictSurface
from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.surface import ProgramSurface
from assumptio.errors import Refused
from assumptio.problem.engine import Solve
from assumptio.problem.problem import Problem
from assumptio.results.surface import Surface


def _nested(surface: Surface, problem: Problem, solve: Solve) -> Surface:
    return WithinWeakerModels(surface, problem, solve) if droppable(problem) else surface


def by_district(model: DistrictProgram, problem: Problem, solve: Solve) -> Surface:
    """Return the surface of a study that no one linear program holds."""
    return _nested(DistrictSurface(model, None, solve), problem, solve)


def tightest(layout: Layout, solve: Solve) -> Surface:
    """Return the layout's own linear program if that is sharp, and else one by district if possible."""
    problem = layout.problem
    if not (layout.not_sharp or layout.unused) or problem.data is None:
        return ProgramSurface(layout, solve)
    exact = layout.table is None or layout.table.sampling.exact
    if layout.kind != "means" or not layout.open_ended:
        try:
            model = DistrictProgram.of(problem)
        except TooLargeByDistrict as refusal:
            surface = ProgramSurface(layout.conservative(f"To use that, {refusal}."), solve)
            return _nested(surface, problem, solve) if exact or layout.kind == "types" else surface
        except Refused:
            pass
        else:
            if layout.kind == "types" or not model.program.layout.not_sharp:
                return _nested(DistrictSurface(model, layout, solve), problem, solve)
    surface = ProgramSurface(layout, solve)
    return _nested(surface, problem, solve) if exact else surface
