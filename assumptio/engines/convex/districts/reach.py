"""Lay out a study for a program by district: the variables that bear on it, and their mechanisms."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from assumptio.data.sources import Data
from assumptio.engines.convex.canonicalisation import with_outcome_range
from assumptio.engines.convex.declarations import declared
from assumptio.engines.convex.districts.limits import MAX_DISTRICT_CELLS, TooLargeByDistrict
from assumptio.engines.convex.districts.mechanisms import Mechanisms
from assumptio.engines.convex.inputs import Inputs
from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.structure import Structure
from assumptio.engines.convex.type_layout import (
    named_variables,
    structure_of_rules,
    with_designs_noted,
)
from assumptio.errors import InputError, Refused, listing
from assumptio.graph import Graph
from assumptio.graph.id_algorithm import MixedGraph
from assumptio.language.assumptions.base import Assumption, Levels
from assumptio.problem.problem import Problem


def _selected_node(problem: Problem) -> str | None:
    nodes = sorted(problem.graph.tagged("selected"))
    if len(nodes) > 1:
        raise Refused(f"it takes one selected node; draw {listing(nodes)} as one")
    if nodes and (effects := sorted(problem.graph.children(nodes[0]))):
        raise Refused(
            f"the selected node {nodes[0]!r} must cause nothing, and causes {effects[0]!r}"
        )
    return nodes[0] if nodes else None


def _with_selection_unrecorded(problem: Problem, selected: str | None) -> Problem:
    """Return the problem in which the selected node is a 0/1 variable with no column."""
    if selected is None:
        return problem
    declared_levels = [each for each in problem.assumed(Levels) if each.variable == selected]
    others = (each for each in problem.assumptions if each not in declared_levels)
    return replace(
        problem,
        graph=Graph(problem.graph.to_dagitty(), latent=selected),
        assumptions=(*others, Levels(selected, (0, 1))),
        adjust=None,
    )


class Reach:
    """The variables that a program by district must hold. Raises Refused if it cannot take the study."""

    def __init__(self, problem: Problem, dropped: frozenset[Assumption]) -> None:
        self.selected = _selected_node(problem)
        layout = declared(_with_selection_unrecorded(problem, self.selected), dropped)
        if (
            not isinstance(problem.data, Data)
            or layout.odds is not None
            or layout.imperfect_records
        ):
            raise Refused("a program by district needs rows of data, and takes only Violated")
        self.problem = problem
        self.graph = layout.graph.with_edges(layout.doubted_edges)
        self.inputs = inputs = Inputs(replace(layout, graph=self.graph), whole=True)
        self.named = named_variables(layout) | {self.selected or layout.outcome}
        if inputs.cut or not inputs.discrete(*self.named):
            raise Refused(
                "a program by district needs variables that are discrete and always recorded"
            )
        self.layout = replace(with_outcome_range(layout, inputs), kind="types")
        #: The latent variables whose levels are known.
        self.finite = self.graph.latent & {*self.named, *inputs.declared}
        self.unrestricted = self.graph.latent - self.finite
        self._measured = Structure.of(self.graph, set(self.graph.nodes) - self.unrestricted)
        self._rules = structure_of_rules(self.layout, inputs)

    def _usable(self, name: str) -> bool:
        """Whether a variable is discrete and, unless its rows are read anyway, never missing."""
        if name in self.finite:
            return True
        if self.inputs.table is not None and name not in self.inputs.table.columns:
            try:
                if self.problem.read([name])[name].missing.any():
                    return False
            except InputError:
                return False
        return self.inputs.discrete(name)

    def _grown(self, typed: Collection[str], with_mates: bool) -> tuple[set[str], set[str]]:
        """Return all variables that bear on the study, and those of them that are typed."""
        whole = self._measured
        typed = {*typed, *whole.ancestors([self.selected] if self.selected else [])}
        while True:
            held = whole.ancestors({*self.named, *typed})
            more = held & self.finite
            more |= {name for name in whole.parents if more.intersection(whole.parents[name])}
            mates = {mate for name in typed for mate in whole.district[name]}
            more |= mates if with_mates else mates & held
            if more <= typed:
                return held, typed
            typed |= more

    def laid_out(self, typed: Collection[str], with_mates: bool) -> tuple[Layout, Mechanisms]:
        """Return the layout and the mechanisms in which at least these variables are typed."""
        inputs = self.inputs
        held, typed = self._grown(typed, with_mates)
        kept = {name for name in sorted(held) if self._usable(name)}
        cells = 1
        for name in kept - self.finite:
            cells *= len(inputs.variable(name))
        if cells > MAX_DISTRICT_CELLS:
            raise TooLargeByDistrict(f"{cells:,} cells", MAX_DISTRICT_CELLS)
        mechanisms = self._mechanisms(kept, typed)
        for name in mechanisms.structure.ordered(mechanisms.typed):
            if not inputs.closed(name):
                inputs.take_levels(inputs.variable(name))
        layout = replace(self.layout, structure=self._rules)
        layout = replace(with_designs_noted(layout, replace(self._rules, strata=())), unused=())
        mates = {mate for name in typed for mate in self._measured.district[name]}
        if left_out := sorted((held | mates) - kept):
            layout = layout.conservative(
                f"The program treats {listing(left_out)} as unmeasured, being continuous, sometimes "
                "missing or too much to hold; using it might narrow the set."
            )
        layout = inputs.attached_to(layout)
        distinct = {
            name: tuple(dict.fromkeys(getattr(layout, name))) for name in ("notes", "brings")
        }
        return replace(layout, **distinct), mechanisms  # type: ignore[arg-type]

    def _mechanisms(self, kept: set[str], typed: set[str]) -> Mechanisms:
        projected = Structure.of(self.graph, kept)
        early = projected.ancestors([self.selected] if self.selected else [])
        needed = projected.ancestors(self.named)
        # The variables that the terms read come first, so that their pillows hold no others.
        order = sorted(
            self.inputs.ordered(kept),
            key=lambda name: (name not in early, name not in needed, name == self.selected),
        )
        structure = Structure(
            {name: tuple(v for v in order if v in projected.parents[name]) for name in order},
            projected.sources,
            projected.latent,
        )
        shown = [name for name in order if name not in self.finite or name == self.selected]
        mixed = _mixed(Structure.of(self.graph, shown), shown)
        pillows = {
            name: tuple(v for v in mixed.pillow(name, frozenset(shown)) if v != self.selected)
            for name in shown
            if name != self.selected
        }
        children = (name for name in kept if structure.latent.intersection(structure.parents[name]))
        members = {mate for name in {*typed & kept, *children} for mate in structure.district[name]}
        sizes = {name: len(self.inputs.variable(name)) for name in order}
        return Mechanisms(structure, sizes, pillows, frozenset(members), self.selected)


def _mixed(structure: Structure, order: list[str]) -> MixedGraph:
    siblings = {a: [b for b in order if b != a and structure.confounded(a, b)] for a in order}
    return MixedGraph(tuple(order), structure.parents, siblings)
