"""Gather a study's assumptions and relaxations, before any data are read."""

from __future__ import annotations

from dataclasses import replace

from assumptio.data.summaries import Moments
from assumptio.engines.convex.layout import ON_MEANS, RESTRICTING, Layout
from assumptio.errors import InputError, Refused
from assumptio.graph import Graph
from assumptio.language.assumptions.base import Assumption, NoConfounding, NoEdge
from assumptio.language.assumptions.shape import MIV, MTR, Instrument, MeanIndependent
from assumptio.language.relaxations.records import Misclassified
from assumptio.language.relaxations.violated import Violated
from assumptio.language.relaxations.weighting import MSM
from assumptio.problem.adjustment import Adjustment
from assumptio.problem.problem import Problem


def declared(problem: Problem, dropped: frozenset[Assumption] = frozenset()) -> Layout:
    """Return the layout of what is declared, less the ``dropped`` assumptions. It has no cells yet."""
    imposed = RESTRICTING | NoEdge | NoConfounding
    rules: dict[Assumption, int | None] = dict.fromkeys(problem.assumed(imposed))  # type: ignore[arg-type]
    odds = exempt = dropout = least_rates = None
    for relaxation in problem.relaxations:
        position = problem.parameters.index(relaxation.parameters[0])
        if isinstance(relaxation, Misclassified):
            least_rates = position + 1, position
        elif isinstance(relaxation, MSM) and relaxation.of is not None:
            dropout = position
        elif isinstance(relaxation, MSM):
            odds = position
            exempt = position + 1 if relaxation.exempt else None
        elif isinstance(relaxation, Violated):
            if rules.get(relaxation.assumption) is not None:
                raise InputError(f"{relaxation.assumption!r} is relaxed twice; keep one Violated.")
            rules[relaxation.assumption] = position

    treatment = problem.treatment if len(problem.estimand.treatments) == 1 else ""
    if treatment and NoConfounding(treatment, problem.outcome) in dropped:
        odds = exempt = None
    moments = problem.data.values if isinstance(problem.data, Moments) else ()
    layout = Layout(
        problem,
        problem.graph,
        problem.estimand.quantity.node,
        treatment,
        problem.outcome,
        rules,
        odds=odds,
        exempt=exempt,
        dropout=dropout,
        least_rates=least_rates,
        dropped=dropped,
        known=tuple((key.node, value) for key, value in moments if key.node.intervened),
    ).without(dropped)
    for rule in layout.rules:
        if not treatment and isinstance(rule, MTR | ON_MEANS | Instrument):
            raise Refused(f"{rule!r} needs an estimand with one treatment; try Monotone.")
    return _with_dropped_edges(_without_declared_edges(layout))


def adjustment_in(layout: Layout) -> Adjustment:
    """Return the adjustment set in the layout's own graph."""
    problem = layout.problem
    if layout.graph is problem.graph:
        return problem.adjustment
    return replace(problem, graph=layout.graph).adjustment


def _as_instrument(graph: Graph, z: str, treatment: str, outcome: str) -> Graph:
    """Return the graph without whatever keeps z from being an instrument."""
    if z in graph.descendants(treatment) | graph.latent or z == outcome:
        raise InputError(f"The instrument {z!r} must be measured, and precede {treatment!r}.")
    if graph.is_instrument(z, treatment, outcome, graph.ancestors(z) - graph.latent - {z}):
        return graph
    around = graph.ancestors(outcome, avoid=treatment) - {treatment}
    cut = [(z, child) for child in graph.children(z) & around]
    cut += [(parent, z) for parent in graph.parents(z) & graph.latent]
    hidden = [pair for pair in graph.bidirected if z in pair]
    return graph.without_edges(cut, hidden).with_edges([(z, treatment)])


def _without_declared_edges(layout: Layout) -> Layout:
    """Take out of the graph what the rules say is absent."""
    graph = layout.graph
    for rule in layout.rules:
        if isinstance(rule, Instrument):
            graph = _as_instrument(graph, rule.variable, layout.treatment, layout.outcome)
        elif isinstance(rule, NoEdge) and (rule.a, rule.b) in graph.edges:
            graph = graph.without_edges([(rule.a, rule.b)])
        elif isinstance(rule, NoConfounding):
            graph = graph.without_edges(bidirected=[(rule.a, rule.b)])
            if {rule.a, rule.b} in map(set, graph.project().bidirected):
                layout = layout.without([rule])  # a latent node still joins them
    return replace(layout, graph=graph)


def _with_dropped_edges(layout: Layout) -> Layout:
    """Draw in the edges whose absence is given up."""
    graph = layout.graph
    directed = [(each.a, each.b) for each in layout.dropped if isinstance(each, NoEdge)]
    hidden = [(each.a, each.b) for each in layout.dropped if isinstance(each, NoConfounding)]
    for relaxation in layout.problem.relaxed(Violated):
        rule = relaxation.assumption
        if not isinstance(rule, MIV | MeanIndependent) or not layout.treatment:
            continue
        # A doubt about the means at an instrument's levels is a doubt about the instrument.
        drawn = rule.variable in graph.instruments(layout.treatment, layout.outcome)
        if drawn and Instrument(rule.variable) not in layout.rules:
            directed.append((rule.variable, layout.outcome))
            layout = layout.noting(
                f"{rule.variable!r} is not used as an instrument, being in doubt."
            )
    if not directed and not hidden:
        return layout
    return replace(layout, graph=graph.with_edges(directed, hidden))
