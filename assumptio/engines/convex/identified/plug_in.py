"""Identify each mean of an estimand, and estimate it from the cells."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from assumptio.engines.convex.identified.worlds import (
    SeveralWorlds,
    WorldMean,
    combined,
    means_in,
)
from assumptio.engines.convex.inputs import Inputs
from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.variables import Coded, Variable, evaluate
from assumptio.errors import Refused, listing
from assumptio.estimation.formula_cells import FormulaCells, PartlyDefined
from assumptio.estimation.interventional import CodedRows, InterventionalMean, probabilities_in
from assumptio.estimation.store import nuisances_of
from assumptio.graph import Graph
from assumptio.graph.id_algorithm import Identification, exchangeable_conditions, identify
from assumptio.inference.design import Arm, SamplingDesign
from assumptio.language.terms import Node
from assumptio.results.sets import magnitude
from assumptio_solvers.arrays import Floats

MAX_FORMULA_CELLS = 2_000_000


class NotIdentified(Refused):
    """The ID algorithm gives no estimate; the message is a clause that says why."""


@dataclass(frozen=True, eq=False)
class IdentifiedMean:
    """One mean of the estimand, with its formula and, if there are data, the ``rows``."""

    asked: WorldMean
    mean: InterventionalMean
    variables: Mapping[str, Variable]
    averaged: str | None
    rows: CodedRows | None


def _averaged_outcome(graph: Graph, asked: WorldMean) -> str | None:
    """Return the one variable of the term, if it can come last and so need not be discrete."""
    if len(asked.outcomes) != 1 or graph.descendants(asked.outcomes).intersection(asked.given):
        return None
    return asked.outcomes[0]


def _identification(
    graph: Graph, asked: WorldMean, order: list[str], idc: bool, verdict_only: bool = False
) -> Identification:
    treatments = frozenset(name for name, _ in asked.setting)
    outcomes = frozenset(asked.outcomes)
    given = frozenset(asked.given) - outcomes
    exchanged = exchangeable_conditions(graph.dag, treatments, outcomes, given) if idc else ()
    mixed = graph.mixed(order)
    return identify(
        mixed, [*treatments], [*outcomes], [*given], exchanged, verdict_only=verdict_only
    )


def hedges_of(layout: Layout) -> list[Identification]:
    """Return the interventional distributions that the target needs and the graph does not give."""
    graph = layout.graph
    if graph.tagged("selected") or graph.latent.intersection(layout.target.variables):
        return []
    try:
        means = means_in(graph, layout.target)
    except SeveralWorlds:
        return []
    results = (
        _identification(graph, asked, list(graph.order), True, verdict_only=True) for asked in means
    )
    return list(dict.fromkeys(result for result in results if not result))


class PlugIn:
    """A layout's target by its identification formula. Raises NotIdentified if there is none."""

    def __init__(self, layout: Layout, graph: Graph | None = None) -> None:
        self.graph = layout.graph if graph is None else graph
        self.declared = replace(layout, graph=self.graph)
        if self.graph.latent.intersection(layout.target.variables):
            raise NotIdentified("")
        try:
            asked = means_in(self.graph, layout.target)
            combined(self.graph, layout.target, lambda _: np.float64(np.pi))
        except SeveralWorlds:
            raise NotIdentified("") from None
        if hedges_of(self.declared):
            raise NotIdentified("the graph has a hedge")
        self.inputs = Inputs(self.declared, whole=True)
        measured = self.graph.ancestors(layout.target.variables) - self.graph.latent
        self.inputs.need(measured)
        self.continuous = sorted(name for name in measured if not self.inputs.discrete(name))
        self.order = self.inputs.ordered(self.graph.order)
        self.design = self._design(asked)
        self.means = {each: self._identified(each) for each in asked}

    def _design(self, asked: list[WorldMean]) -> SamplingDesign | None:
        """Return the sampling design, whose arms are the rows that follow each intervention."""
        if (table := self.inputs.table) is None:
            return None
        if table[self.declared.outcome].missing.any():
            raise NotIdentified(f"{self.declared.outcome!r} has missing values")
        settings = list(dict.fromkeys(each.setting for each in asked))
        if dose := sorted({name for each in settings for name, _ in each} & {*self.continuous}):
            raise NotIdentified(f"it works on discrete cells, and {dose[0]!r} is continuous")
        nuisances = nuisances_of(self.declared.problem, table, None, None, ordered=False)
        if len({tuple(name for name, _ in each) for each in settings}) > 1:
            return replace(nuisances.design, arms=())
        arms = []
        for setting in filter(None, settings):
            levels = [
                (self._codes(name), self.inputs.variable(name).code(at)) for name, at in setting
            ]
            where = " and ".join(f"{name} = {level}" for name, level in setting)
            arms.append(Arm(np.all([codes == at for codes, at in levels], 0), f" where {where}"))
        return replace(nuisances.design, arms=tuple(arm for arm in arms if arm.rows.any()))

    def _codes(self, name: str) -> Any:
        assert self.inputs.table is not None
        return self.inputs.variable(name).codes(self.inputs.table[name].values)

    def _identified(self, asked: WorldMean) -> IdentifiedMean:
        """Try the joint distribution of the outcomes and the conditions, and then IDC."""
        averaged = _averaged_outcome(self.graph, asked)
        hidden = [name for name in self.continuous if name != averaged]
        needed = [name for name in hidden if name in (*asked.outcomes, *asked.given)]
        graph = self.graph.project(hidden) if hidden else self.graph
        order = sorted(self.order, key=lambda name: name == averaged)
        why = (
            f"its formula needs {listing(needed or hidden)}, which is continuous; cut it into bands"
        )
        for idc in (False, True)[: 0 if needed else 1 + bool(asked.given)]:
            if identification := _identification(graph, asked, order, idc):
                result = self._on_cells(asked, identification, averaged)
                if self._picks_one_level(result) and result.mean.divisor > 0:
                    return result
                why = self._positivity(result)
        raise NotIdentified(why)

    def _on_cells(
        self, asked: WorldMean, identification: Identification, averaged: str | None
    ) -> IdentifiedMean:
        assert identification.kernel is not None
        leaves = probabilities_in(identification.kernel, identification.idle_weights)
        used = {name for leaf in leaves for name in leaf.free}
        used |= {*identification.treatments, *identification.given}
        names = [name for name in self.order if name in used]
        variables = {name: self.inputs.variable(name) for name in names if name != averaged}
        sizes = {name: 2 if name == averaged else len(variables[name]) for name in names}
        if (count := math.prod(sizes.values())) > MAX_FORMULA_CELLS:
            raise NotIdentified(
                f"its formula has {count:,} cells and the limit is {MAX_FORMULA_CELLS:,}"
            )
        rows = None
        if self.design is None:  # any positive table shows which terms the formula has
            shapes = {leaf: [sizes[v] if v in leaf.free else 1 for v in names] for leaf in leaves}
            tables = {
                leaf: PartlyDefined(np.ones(shape), np.ones(shape, bool))
                for leaf, shape in shapes.items()
            }
        else:
            codes = {name: self._codes(name) for name in variables}
            outcome = None if averaged is None else self._row_values(asked.term, averaged)
            rows = CodedRows(self.design, codes, sizes, averaged, outcome)
            tables = {leaf: rows.table(leaf) for leaf in leaves}
        term, event = _cell_weights(asked, variables, sizes, averaged)
        mean = InterventionalMean(identification, FormulaCells(names, tables), term, event)
        return IdentifiedMean(asked, mean, variables, averaged, rows)

    def _row_values(self, term: Node, name: str) -> Floats:
        assert self.inputs.table is not None
        if name in self.continuous:
            column: Any = self.inputs.table[name].numbers()
        else:
            column = Coded(self.inputs.variable(name), self._codes(name))
        return np.asarray(evaluate(term, lambda _: column), dtype=float)

    @staticmethod
    def _picks_one_level(result: IdentifiedMean) -> bool:
        """Whether the condition fixes the variables that IDC turned into interventions."""
        mean = result.mean
        exchanged = mean.identification.exchanged
        others = mean.tables.axes([name for name in mean.tables.names if name not in exchanged])
        return bool((mean.event != 0).any(others).sum() == 1)

    @staticmethod
    def _positivity(result: IdentifiedMean) -> str:
        """Name a cell that the formula needs and the data lack."""
        mean = result.mean
        if not mean.undefined.any():
            return "its condition holds for no unit, or at several levels that it cannot weigh"
        axes = {name: axis for axis, name in enumerate(mean.tables.names)}
        for leaf in probabilities_in(mean.kernel):
            empty = ~mean.tables.of(leaf).defined
            cells = np.argwhere(empty & (mean.event != 0))
            if len(cells := cells if len(cells) else np.argwhere(empty)):
                levels = (result.variables[v].labels[cells[0][axes[v]]] for v in leaf.given)
                cell = ", ".join(f"{v} = {at}" for v, at in zip(leaf.given, levels, strict=True))
                return f"its formula needs units with {cell}, and there are none"
        return "its formula divides by a probability that is 0 in these data"

    @cached_property
    def layout(self) -> Layout:
        """What was declared, with the rows and the levels that were read."""
        return self.inputs.attached_to(replace(self.declared, support=self.inputs.outcome_range()))

    def combine(self, mean_of: Any) -> Any:
        """Return the target, when ``mean_of`` maps each IdentifiedMean to a value of any kind."""
        values = {asked: mean_of(mean) for asked, mean in self.means.items()}
        return combined(self.graph, self.declared.target, values.__getitem__)

    @cached_property
    def value(self) -> float:
        """The estimate; not finite if a ratio's divisor is 0."""
        with np.errstate(all="ignore"):
            value = float(self.combine(lambda each: np.float64(each.mean.value)))
        # Round off noise, so that an effect of 0 cannot pass for positive.
        is_ratio = self.declared.target.op == "/"
        means = [] if is_ratio else [each.mean.value for each in self.means.values()]
        size = magnitude(value, means) or 1.0
        return round(value, 14 - math.ceil(math.log10(size))) + 0.0


def _cell_weights(
    asked: WorldMean,
    variables: Mapping[str, Variable],
    sizes: Mapping[str, int],
    averaged: str | None,
) -> tuple[Floats, Floats]:
    """Return the term at each cell that the mean concerns, and a 1 at each such cell."""
    grids = dict(zip(sizes, np.indices(tuple(sizes.values()), sparse=True), strict=True))

    def at_cells(node: Node) -> Floats:
        return evaluate(node, lambda v: Coded(variables[v.args[0]], grids[v.args[0]]))

    event = np.ones((1,) * len(sizes))
    for name, level in asked.setting:
        event = event * (grids[name] == variables[name].code(level))
    if asked.condition is not None:
        event = event * at_cells(asked.condition)
    if averaged is None:
        return event * at_cells(asked.term), event
    return event * (grids[averaged] == 0), event * (grids[averaged] == 1)
