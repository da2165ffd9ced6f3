"""Read a study, and choose the smallest program that holds all of it."""

from __future__ import annotations

import math
from dataclasses import replace

from assumptio.data.summaries import Moments
from assumptio.engines.convex import layout
from assumptio.engines.convex.inputs import Inputs
from assumptio.engines.convex.plan import Plan
from assumptio.engines.convex.variables import affine, named
from assumptio.errors import InputError, Refused
from assumptio.estimation.cells import cells_suffice
from assumptio.estimation.comparison import comparison_of
from assumptio.graph import Graph
from assumptio.language.assumptions.base import Assumption, Levels, NoConfounding, NoEdge
from assumptio.language.assumptions.shape import (
    MIV,
    MTR,
    MTS,
    Always,
    Instrument,
    MeanIndependent,
    Monotone,
    Restrict,
)
from assumptio.language.estimands import ATE, ATT, Effect, RiskRatio
from assumptio.language.relaxations.violated import Violated
from assumptio.language.terms import Node
from assumptio.problem.adjustment import Adjustment
from assumptio.problem.problem import Problem

ON_MEANS = MTS | MIV | MeanIndependent
RESTRICTING = MTR | ON_MEANS | Monotone | Always | Restrict | Instrument


class Unjoined(Refused):
    """No one program holds the MSM and the other assumptions, though each has its own answer."""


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


def _edited(plan: Plan) -> Graph:
    """Return the graph with the declared absences taken out and the waived ones drawn in."""
    graph, problem = plan.graph, plan.problem
    for rule in list(plan.rules):
        if isinstance(rule, Instrument):
            graph = _as_instrument(graph, rule.variable, plan.treatment, plan.outcome)
        elif isinstance(rule, NoEdge) and (rule.a, rule.b) in graph.edges:
            graph = graph.without_edges([(rule.a, rule.b)])
        elif isinstance(rule, NoConfounding):
            graph = graph.without_edges(bidirected=[(rule.a, rule.b)])
            if {rule.a, rule.b} in map(set, graph.project().bidirected):
                del plan.rules[rule]  # a latent node still joins them
    directed = [(each.a, each.b) for each in plan.waived if isinstance(each, NoEdge)]
    for each in problem.relaxed(Violated):
        # A doubt about the means of an instrument's levels is a doubt about the instrument.
        if isinstance(rule := each.assumption, MIV | MeanIndependent) and plan.treatment:
            drawn = rule.variable in graph.instruments(plan.treatment, plan.outcome)
            if drawn and Instrument(rule.variable) not in plan.rules:
                directed.append((rule.variable, plan.outcome))
                plan.notes.append(
                    f"{rule.variable!r} is not used as an instrument, being in doubt."
                )
    hidden = [(each.a, each.b) for each in plan.waived if isinstance(each, NoConfounding)]
    return graph.with_edges(directed, hidden) if directed or hidden else graph


def _start(problem: Problem, waived: frozenset[Assumption]) -> Plan:
    taken = RESTRICTING | NoEdge | NoConfounding
    rules: dict[Assumption, int | None] = {
        a: None for a in problem.assumptions if isinstance(a, taken)
    }
    odds = None
    for position, relaxation in enumerate(problem.relaxations):
        if not isinstance(relaxation, Violated):
            odds = position
        elif rules.get(relaxation.assumption) is not None:
            raise InputError(f"{relaxation.assumption!r} is relaxed twice; keep one Violated.")
        else:
            rules[relaxation.assumption] = position
    rules = {rule: position for rule, position in rules.items() if rule not in waived}
    estimand, data = problem.estimand, problem.data
    treatment = problem.treatment if len(estimand.treatments) == 1 else ""
    if not treatment:
        for rule in rules:
            if isinstance(rule, MTR | ON_MEANS | Instrument):
                raise Refused(f"{rule!r} needs an estimand with one treatment; try Monotone.")
    if odds is not None and NoConfounding(treatment or " ", problem.outcome) in waived:
        odds = None
    given = data.values if isinstance(data, Moments) else ()
    known = [(key.node, value) for key, value in given if key.node.intervened]
    plan = Plan(
        problem, problem.graph, estimand.quantity.node, treatment, problem.outcome, rules, odds,
        waived, known,
    )  # fmt: skip
    plan.graph = _edited(plan)
    return plan


def _subgroup_alone(plan: Plan, adjustment: Adjustment) -> bool:
    """Whether the subgroup's rows can be solved by themselves, since nothing ties them to others."""
    problem, given = plan.problem, plan.problem.estimand.given
    if given is None or not isinstance(problem.estimand, ATE | ATT | RiskRatio):
        return False
    later = plan.graph.descendants(plan.treatment) | plan.graph.latent
    if given.intervened or later.intersection(given.variables) or problem.data is None:
        return False
    within = all(isinstance(rule, MTR) and at is None for rule, at in plan.rules.items())
    adjusted = plan.odds is not None or adjustment.identifies
    return (
        within
        and not isinstance(problem.data, Moments)
        and (
            adjusted
            or not (adjustment.objection or plan.graph.instruments(plan.treatment, plan.outcome))
        )
    )


def _on_cells(plan: Plan, node: Node) -> bool:
    """Whether a tree names only potential outcomes, the treatment, and what precedes it."""
    later = plan.graph.descendants(plan.treatment) | plan.graph.latent
    for name, *settings in (part.args for part in named(node)):
        if settings:
            (key, value), *others = settings
            if others or (name, key, value.op) != (plan.outcome, plan.treatment, "const"):
                return False
        elif name in later - {plan.treatment, plan.outcome}:
            return False
    return True


def _needs(plan: Plan, rule: Assumption, mediated: bool) -> str:
    """Return the least that a program must hold to impose a rule sharply."""
    relaxed = plan.rules[rule] is not None
    if isinstance(rule, Monotone) and (
        mediated or (rule.a, rule.b) != (plan.treatment, plan.outcome)
    ):
        return "types"
    if isinstance(rule, NoEdge | Instrument) and relaxed:
        return "types"
    trees = layout.trees(plan, rule)
    if not all(_on_cells(plan, tree) for tree in trees):
        return "types"
    unitwise = isinstance(rule, Always) or (isinstance(rule, MTR | Monotone) and relaxed)
    return "outcomes" if unitwise or not all(affine(t, plan.outcome) for t in trees) else "means"


def _drop(plan: Plan, rule: Assumption, why: str) -> None:
    if plan.rules.pop(rule) is not None:
        raise Refused(f"{rule!r} cannot be relaxed here: {why}.")
    plan.notes.append(f"{rule!r} is left out: {why}.")


def _keep_to_means(plan: Plan, needs: dict[Assumption, str]) -> None:
    """Drop the rules that say nothing that a program on means can use."""
    for rule, need in needs.items():
        exclusion = isinstance(rule, Instrument) or (
            isinstance(rule, NoEdge)
            and rule.b == plan.outcome
            and rule.a in plan.graph.instruments(plan.treatment, plan.outcome)
        )
        response = isinstance(rule, MTR | Monotone) and need != "types"
        if need != "means" and not (exclusion or response):
            _drop(plan, rule, f"it needs {plan.outcome!r} to be discrete, with known Levels")


def _check_odds(plan: Plan, inputs: Inputs, adjustment: Adjustment) -> None:
    """Refuse the MSM where its program would not be exact."""
    estimand, table = plan.problem.estimand, plan.table
    if adjustment.objection:
        raise Refused(adjustment.objection)
    if not plan.treatment or not inputs.discrete(plan.treatment):
        raise Refused("the MSM's program needs one binary treatment")
    if len(inputs.variable(plan.treatment)) != 2:
        raise Refused("the MSM's program needs a binary treatment")
    shaped = any(isinstance(rule, RESTRICTING) or at is not None for rule, at in plan.rules.items())
    usual = isinstance(estimand, ATE | ATT)
    refusal = Unjoined if shaped and usual else Refused
    assert plan.exchangeable is not None
    for name in (*plan.exchangeable, plan.outcome):
        if not inputs.discrete(name):
            raise refusal(f"the MSM's program works on discrete cells, and {name!r} is continuous")
    if table is None:
        if plan.problem.data is None and usual and not shaped:
            raise Refused("there are no data")
        return
    if not inputs.all_seen(plan.exchangeable, (plan.treatment,)):
        comparison = comparison_of(estimand) if isinstance(estimand, Effect) else None
        covered = comparison is not None and cells_suffice(table, comparison, plan.exchangeable)
        if not covered and (plan.open_ended or (usual and not shaped)):
            raise refusal("some strata lack an arm")
        if not covered:
            plan.doubts.append("Some strata lack an arm; the MSM says nothing there.")


def _check_selection(plan: Plan, adjustment: Adjustment) -> None:
    if not any(isinstance(rule, MTS) and rule.given is None for rule in plan.rules):
        return
    others = {*adjustment.variables, *plan.strata, *plan.instruments}
    others |= {rule.variable for rule in plan.rules if isinstance(rule, MIV | MeanIndependent)}
    if others:
        raise InputError(
            f"With {sorted(others)} in play, say which MTS is meant: MTS(given=[...]) within their "
            "levels, or MTS(given=()) over everyone. Neither implies the other."
        )


def read(problem: Problem, waived: frozenset[Assumption] = frozenset()) -> Plan:
    """Return the plan of a problem's program, without the ``waived`` assumptions.

    Raises Refused, with the reason as a clause, if no program here answers it.
    """
    plan = _start(problem, waived)
    treatment, outcome, graph = plan.treatment, plan.outcome, plan.graph
    adjustment = (problem if graph is problem.graph else replace(problem, graph=graph)).adjustment
    alone = _subgroup_alone(plan, adjustment)
    if alone:
        plan.target = replace(problem.estimand, given=None).quantity.node  # type: ignore[type-var]
    inputs = Inputs(plan, whole=not alone)
    plan.support = inputs.outcome_range()
    plan.open_ended = not inputs.closed(outcome) and not all(map(math.isfinite, plan.support))
    if treatment and (plan.odds is not None or adjustment.identifies):
        early = set(plan.target.variables) - graph.descendants([treatment, outcome])
        held = {*adjustment.variables, *early}
        valid = held == set(adjustment.variables) or (
            not held & graph.latent and adjustment.graph.is_adjustment_set(treatment, outcome, held)
        )
        plan.exchangeable = tuple(sorted(held if valid else adjustment.variables))
    if plan.odds is not None:
        _check_odds(plan, inputs, adjustment)
    for rule in list(plan.rules):
        if loose := [
            v for v in layout.mentioned(plan, rule) if v != outcome and not inputs.discrete(v)
        ]:
            _drop(plan, rule, f"{loose[0]!r} is continuous; cut it into bands")
    for name in plan.target.variables:
        if name != outcome and not inputs.discrete(name):
            raise Refused(f"it works on discrete cells, and {name!r} is continuous")

    trees = [plan.target, *(node for node, _ in plan.known)]
    cells = bool(treatment) and not adjustment.objection and all(_on_cells(plan, t) for t in trees)
    in_means = cells and all(affine(tree, outcome) for tree in trees)
    mediators = layout.mediators(plan) if treatment else set()
    needs = {rule: _needs(plan, rule, bool(mediators)) for rule in plan.rules if treatment}
    discrete = inputs.discrete(outcome)
    routed = cells and plan.exchangeable is None and bool(mediators) and not layout.direct(plan)
    routed = routed and discrete and inputs.discrete(*mediators)
    gridless = not discrete or (plan.open_ended and plan.odds is None and not routed)
    if in_means and gridless:
        _keep_to_means(plan, needs)
        layout.on_cells(plan, inputs, adjustment, means=True)
    elif not discrete:
        raise Refused(
            f"bounds on anything but the means of potential outcomes need {outcome!r} to be "
            "discrete and always recorded"
        )
    elif not cells or routed or "types" in needs.values():
        layout.on_types(plan, inputs)
    else:
        enough = (
            in_means and inputs.in_means and plan.odds is None and "outcomes" not in needs.values()
        )
        layout.on_cells(plan, inputs, adjustment, means=None if enough else False)
    if plan.kind != "means" and plan.open_ended and plan.odds is None:
        inputs.take_levels(inputs.variable(outcome))
    _check_selection(plan, adjustment)
    hidden = graph.latent.difference(plan.variables)  # a hidden cause may have any number of levels
    plan.unused += [each for each in problem.assumed(Levels) if each.variable in hidden]
    return plan
