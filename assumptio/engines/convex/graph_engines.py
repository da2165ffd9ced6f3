"""The engines for any discrete graph: the identification formula, and programs by district."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

from assumptio.data.sources import Data
from assumptio.engines.convex.canonicalisation import check_selection, names_only_cells
from assumptio.engines.convex.declarations import declared
from assumptio.engines.convex.districts.limits import TooLargeByDistrict
from assumptio.engines.convex.identified.plug_in import NotIdentified, PlugIn, hedges_of
from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.routes import choose_route
from assumptio.errors import InputError, Refused
from assumptio.graph.id_algorithm import Identification
from assumptio.language.estimands import Effect, Query, Reported
from assumptio.language.quantile_effect import QTE
from assumptio.language.relaxations.violated import Violated
from assumptio.problem.engine import Engine, Solve
from assumptio.problem.problem import Problem
from assumptio.results.surface import Surface

if TYPE_CHECKING:
    from assumptio.engines.convex.districts.compiling import DistrictProgram


def _on_a_graph(problem: Problem) -> bool:
    """Whether the estimand is a quantity of the graph's variables, with rows of data or none."""
    estimand = problem.estimand
    if not isinstance(estimand, Effect | Query) or isinstance(estimand, Reported | QTE):
        return False
    return isinstance(problem.data, Data | None)


def not_identified(problem: Problem) -> tuple[Identification, ...]:
    """Return the distributions under intervention that the estimand needs and a hedge denies it."""
    if not isinstance(problem.estimand, Effect | Query) or isinstance(
        problem.estimand, Reported | QTE
    ):
        return ()
    try:
        return tuple(hedges_of(declared(problem.without(*problem.relaxations))))
    except InputError:
        return ()


def _adjustment_answers(layout: Layout) -> bool:
    """Whether one treatment's covariates identify the effect, which other engines then estimate."""
    if not layout.target.intervened:
        return True
    on_cells = bool(layout.treatment) and names_only_cells(layout, layout.target)
    return on_cells and layout.problem.adjustment.identifies


def _program_of(problem: Problem, solve: Solve) -> Surface:
    from assumptio.engines.convex.compiling import surface_of

    try:
        route = choose_route(problem)
    except Refused:
        return Districts(solve).compile(problem)
    return surface_of(route, solve)


class Formulas(Engine):
    """The ID and IDC algorithms, for an effect that no adjustment identifies."""

    name = "identification formula"
    takes = (Violated,)
    unrelaxed = True
    defers_to = ("linear model", "quantiles")
    signed = True

    def __init__(self, solve: Solve) -> None:
        self._solve = solve
        self._accepted: PlugIn | None = None

    def accepts(self, problem: Problem) -> bool | str:
        if not _on_a_graph(problem) or problem.estimator is not None:
            return False
        if problem.graph.tagged("selected") or (problem.relaxations and problem.data is None):
            return False
        try:
            if _adjustment_answers(layout := declared(problem)):
                return False
            self._accepted = PlugIn(layout)
        except NotIdentified as reason:
            return str(reason) or False
        except InputError:  # the next engine says what is wrong
            return False
        return problem.data is None or math.isfinite(self._accepted.value) or "its divisor is 0"

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.convex.identified.pinned import PinnedToPoint
        from assumptio.engines.convex.identified.surface import FormulaSurface

        plug_in = self._accepted
        if plug_in is None or plug_in.declared.problem is not problem:
            plug_in = PlugIn(declared(problem))
        program = partial(_program_of, problem, self._solve)
        if not plug_in.declared.shaped or problem.data is None:
            return FormulaSurface(plug_in, program)
        try:
            return PinnedToPoint(program(), FormulaSurface(plug_in), plug_in.layout)
        except Refused:
            if problem.relaxations:
                raise
            return FormulaSurface(plug_in, program)  # the rules are then named as unused


class Districts(Engine):
    """A program by district, for a selected sample or for too many response types to list."""

    name = "program by district"
    takes = (Violated,)
    unrelaxed = True
    defers_to = ("adjustment",)
    signed = True

    def __init__(self, solve: Solve) -> None:
        self._solve = solve
        self._accepted: DistrictProgram | TooLargeByDistrict | None = None
        self._problem: Problem | None = None

    def _compiled(self, problem: Problem) -> DistrictProgram | TooLargeByDistrict:
        if self._accepted is None or self._problem is not problem:
            try:
                self._accepted = _by_district(problem)
            except TooLargeByDistrict as refusal:
                self._accepted = refusal
            self._problem = problem
        return self._accepted

    def accepts(self, problem: Problem) -> bool | str:
        from assumptio.engines.convex.districts.nesting import droppable

        if not _on_a_graph(problem) or problem.estimator is not None or problem.data is None:
            return False
        selected = bool(problem.graph.tagged("selected"))
        try:
            compiled = self._compiled(problem)
        except Refused as refusal:
            return selected and str(refusal).rstrip(".")
        except InputError:  # compiling it says what is wrong, if the study is of this kind
            return selected
        if not isinstance(compiled, TooLargeByDistrict):
            return True
        relaxed = [each.assumption for each in problem.relaxed(Violated)]
        return any(rule not in relaxed for rule in droppable(problem)) or str(compiled)

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.convex.districts.choice import by_district, without_rules

        if isinstance(compiled := self._compiled(problem), TooLargeByDistrict):
            return without_rules(problem, self._solve, str(compiled))
        return by_district(compiled, problem, self._solve)


def _by_district(problem: Problem) -> DistrictProgram:
    """Compile a study that the one linear program declined."""
    from assumptio.engines.convex.districts.compiling import DistrictProgram

    model = DistrictProgram.of(problem)
    layout = model.program.layout
    inputs = layout.table.columns.values() if layout.table else ()
    if continuous := [
        each.name for each in inputs if each.name not in layout.variables and not each.discrete
    ]:
        raise Refused(f"it works on discrete cells, and {continuous[0]!r} is continuous")
    check_selection(layout, problem.adjustment)
    return model
