"""Lay out a program's cells or types, check its size, and note why it may not be sharp."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator

from assumptio.engines.convex.inputs import Inputs
from assumptio.engines.convex.plan import MAX_GENERATED, MAX_UNKNOWNS, Plan
from assumptio.engines.convex.structure import Names, Structure
from assumptio.engines.convex.variables import affine, named, pieces, variable
from assumptio.errors import Refused, listing
from assumptio.language.assumptions.base import Assumption, NoEdge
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
from assumptio.language.terms import Node
from assumptio.problem.adjustment import Adjustment

_FEW = 5_000  # unknowns, up to which the plainest form is also the fastest


def trees(plan: Plan, rule: Assumption) -> list[Node]:
    """Return the terms that a rule spells out."""
    if isinstance(rule, Always):
        return [rule.event]
    if isinstance(rule, Restrict):
        return [rule.inequality.smaller, rule.inequality.larger]
    if isinstance(rule, MTS | MIV | MeanIndependent):
        own = plan.treatment if isinstance(rule, MTS) else rule.variable
        return [variable(name) for name in (own, *plan.given(rule))]
    return []


def edge(plan: Plan, rule: Assumption) -> tuple[str, str] | None:
    """Return the cause and the effect, if the rule limits how one variable responds to another."""
    if isinstance(rule, MTR):
        return plan.treatment, plan.outcome
    if isinstance(rule, Monotone) or (isinstance(rule, NoEdge) and plan.rules[rule] is not None):
        return rule.a, rule.b
    if isinstance(rule, Instrument) and plan.rules[rule] is not None:
        return rule.variable, plan.outcome
    return None


def doubted(plan: Plan) -> list[tuple[str, str]]:
    """Return the absent edges that a share of units may have."""
    pairs = (edge(plan, rule) for rule in plan.rules if isinstance(rule, NoEdge | Instrument))
    return [pair for pair in pairs if pair]


def mentioned(plan: Plan, rule: Assumption) -> list[str]:
    """Return the variables that a program must hold to impose a rule."""
    names = [name for tree in trees(plan, rule) for name in tree.variables]
    return [*names, *(edge(plan, rule) or ()), *(rule.variables * isinstance(rule, Instrument))]


def _every_tree(plan: Plan) -> list[Node]:
    ruled = (tree for rule in plan.rules for tree in trees(plan, rule))
    return [plan.target, *(node for node, _ in plan.known), *ruled]


def mediators(plan: Plan) -> set[str]:
    """Return the measured variables on paths from the treatment to the outcome."""
    graph = plan.graph
    between = graph.descendants(plan.treatment) & graph.ancestors(plan.outcome)
    return set(between - graph.latent - {plan.treatment, plan.outcome})


def direct(plan: Plan) -> bool:
    """Whether the treatment and the outcome are joined by both an edge and a hidden cause."""
    if plan.graph.latent & {plan.treatment, plan.outcome}:
        return False
    seen = Structure.of(plan.graph, plan.graph.observed)
    return plan.treatment in seen.parents[plan.outcome] and seen.confounded(
        plan.treatment, plan.outcome
    )


def _too_large(what: str, log_size: float, limit: int) -> Refused:
    size = f"{round(10**log_size):,}" if log_size < 12 else f"about 10^{log_size:.0f}"
    return Refused(
        f"the program needs {size} {what} and the limit is {limit:,}; merge levels, or leave out "
        "variables"
    )


def _choose_instruments(plan: Plan, inputs: Inputs, adjustment: Adjustment) -> None:
    """Take as many instruments as hold together, given as many covariates as keep them valid."""
    graph, treatment, outcome = plan.graph, plan.treatment, plan.outcome
    asked = {
        v for rule in plan.rules if isinstance(rule, Instrument | NoEdge) for v in rule.variables
    }
    if adjustment.identifies and not asked:
        return
    later = graph.descendants(treatment)
    found = graph.instruments(treatment, outcome)
    usable = [
        z
        for z in reversed(graph.order)
        if z in found and (plan.exchangeable is None or z in asked)
        and not later & {z, *found[z]} and inputs.discrete(z, *found[z])
    ]  # fmt: skip
    options: list[tuple[Names, Names]] = []
    covariates = (
        {v for v in adjustment.variables if v not in later and inputs.discrete(v)}
        if usable
        else set()
    )
    needed = {v for z in usable for v in found[z]}
    for held in (covariates | needed, needed, *(found[z] for z in usable)) if usable else ():
        strata, chosen = set(held).difference(usable), list[str]()
        for z in usable:
            if graph.is_instrument(z, treatment, outcome, strata) and (
                not chosen
                or z in asked
                or graph.is_instrument(z, treatment, outcome, {*strata, *chosen})
            ):
                chosen.append(z)
        options.append((tuple(sorted(chosen)), tuple(sorted(strata))))
        if len(chosen) == len(usable):
            break
    if options and (best := max(options, key=lambda pair: len(pair[0])))[0]:
        plan.instruments, plan.instrument_strata = best
        within = f", given {listing(plan.instrument_strata)}" if plan.instrument_strata else ""
        plan.notes.append(f"It uses the instrument {listing(plan.instruments)}{within}.")
    for rule, position in list(plan.rules.items()):
        if not isinstance(rule, Instrument | NoEdge):
            continue
        if (z := rule.variables[0]) not in plan.instruments:
            if position is not None:
                raise Refused(f"{z!r} is not an instrument given discrete covariates")
            if isinstance(rule, Instrument):
                del plan.rules[rule]
    if not adjustment.identifies:
        plan.unused += [NoEdge(z, outcome) for z in found if z not in plan.instruments]
        if plan.exchangeable is None and (loose := [z for z in found if not inputs.discrete(z)]):
            plan.notes.append(f"{listing(loose)} is continuous; cut it into bands, or give Levels.")


def _informative(plan: Plan, held: Collection[str]) -> list[str]:
    """Return the measured variables left out that might say more about the hidden ones."""
    seen = Structure.of(plan.graph, {*plan.graph.observed, *held})
    tied = {v for name in held for v in seen.district[name]}
    return [name for name in seen.ordered(seen.ancestors(tied)) if name not in held]


def _doubt_cells(plan: Plan, inputs: Inputs, adjustment: Adjustment) -> None:
    graph, treatment, outcome = plan.graph, plan.treatment, plan.outcome
    seen, between = Structure.of(graph, graph.observed), sorted(mediators(plan))
    if between and not adjustment.identifies and graph.front_door_set(treatment, outcome):
        plan.unused.append(NoEdge(treatment, outcome))
    joint = not all(affine(tree, outcome) for tree in _every_tree(plan)) or any(
        edge(plan, rule) or isinstance(rule, Always) for rule in plan.rules
    )
    # A mediator with noise of its own keeps a unit's potential outcomes from moving together.
    if between and joint and not seen.confounded(treatment, outcome, *between):
        plan.doubts.append(f"The program does not use the mediator {listing(between)}.")
    if plan.exchangeable is not None:
        near = {p for v in seen.district[outcome] for p in (v, *seen.parents[v])}
        apart = sorted({*near, *plan.strata} - {treatment, outcome, *between, *plan.exchangeable})
        if apart and plan.odds is None:
            plan.doubts.append(f"The program does not adjust for {listing(apart)}.")
        if plan.odds is None and not inputs.all_seen(plan.exchangeable, (treatment,)):
            plan.doubts.append("Some strata lack an arm; only the outcome's range bounds them.")
    elif not direct(plan) or (between and plan.instruments):
        plan.doubts.append(
            f"The program lets {treatment!r} affect {outcome!r} directly, with any confounding; "
            "the graph has more independence than that."
        )
    elif not plan.instruments and not plan.unused:
        near = set(seen.parents[outcome])
        causes = set(seen.parents[treatment]) - near
        apart = sorted(
            {v for v in causes if not seen.confounded(v, treatment, outcome)}
            | {
                v
                for v in set(plan.strata) - near
                if not (seen.confounded(v, outcome) and near.issuperset(seen.parents[v]))
            }
        )
        if apart:
            plan.doubts.append(f"It does not use that {listing(apart)} has no edge to {outcome!r}.")
    if not plan.instruments:
        return
    if plan.kind == "means":
        plan.doubts.append(
            "It uses only that the instrument leaves the means of the potential outcomes alone, "
            "and independence says more (Kitagawa 2021)."
        )
        return
    parents = [set(seen.parents[treatment]), set(seen.parents[outcome])]
    partial = [
        v for v in plan.strata if v not in plan.instruments and not all(v in p for p in parents)
    ]
    partial += [v for v in plan.strata if v not in (*plan.instruments, *plan.instrument_strata)]
    if len(plan.instruments) > 1:
        partial += [z for z in plan.instruments if z not in parents[0]]
    _doubt_variables(plan, partial, (*plan.strata, treatment, outcome))


def _doubt_variables(plan: Plan, partial: Collection[str], held: Collection[str]) -> None:
    if partial:
        plan.doubts.append(
            f"Every response may depend on {listing(sorted(set(partial)))} in the program, while "
            "the graph has more independence than that."
        )
    if left := _informative(plan, held):
        plan.doubts.append(f"The program leaves out {listing(left)}, which might narrow the set.")


def on_cells(plan: Plan, inputs: Inputs, adjustment: Adjustment, means: bool | None) -> None:
    """Lay out cells of strata by treatment. ``means`` is None if they do unless instruments exist."""
    treatment, outcome = plan.treatment, plan.outcome
    if loose := [v for v in plan.exchangeable or () if not inputs.discrete(v)]:
        raise Refused(f"it works on discrete cells, and {loose[0]!r} is continuous")
    _choose_instruments(plan, inputs, adjustment)
    spelt = {name for tree in _every_tree(plan) for name in tree.variables} - {treatment, outcome}
    held = {*spelt, *(plan.exchangeable or ()), *plan.instruments, *plan.instrument_strata}
    inputs.need(held)
    plan.strata = plan.ordered(held)
    if plan.exchangeable is not None:
        plan.exchangeable = plan.ordered(plan.exchangeable)
    sizes = {name: len(inputs.variable(name)) for name in (*plan.strata, treatment)}
    arms, cells = sizes[treatment], inputs.combinations(plan.strata) * sizes[treatment]
    if means or (means is None and not plan.instruments):
        plan.kind, log_size = "means", math.log10(cells * arms)
    else:
        sizes[outcome] = len(inputs.variable(outcome))
        plan.kind, log_size = "outcomes", math.log10(cells) + arms * math.log10(sizes[outcome])
    if (
        plan.kind == "outcomes"
        and plan.instruments
        and spelt <= {*plan.instruments, *plan.instrument_strata}
        and plan.exchangeable is None
    ):
        before = plan.instrument_strata
        parents = dict.fromkeys(plan.strata, ()) | {
            treatment: plan.instruments,
            outcome: (treatment,),
        }
        sources = {v: frozenset[object](() if v in plan.strata else [outcome]) for v in parents}
        reduced = Structure(
            parents, sources, frozenset(), before, plan.instruments, (treatment, outcome)
        )
        natural = [v.args[0] for tree in _every_tree(plan) for v in named(tree) if not v.children]
        if reduced.log_types(sizes) + math.log10(inputs.combinations(before)) <= math.log10(_FEW):
            plan.kind, plan.structure = "types", reduced
        elif log_size > math.log10(_FEW) and set(natural) <= set(before):
            plan.kind = "generated"
    if plan.kind == "generated" and log_size > math.log10(MAX_GENERATED):
        raise _too_large("pairs of a cell and a set of potential outcomes", log_size, MAX_GENERATED)
    if plan.kind != "generated" and log_size > math.log10(MAX_UNKNOWNS):
        raise _too_large("unknowns", log_size, MAX_UNKNOWNS)
    _doubt_cells(plan, inputs, adjustment)


def _products(plan: Plan) -> Iterator[list[Node]]:
    """Yield the terms that are multiplied together for a unit, and so need a joint law."""
    for tree in _every_tree(plan):
        measures = [node for node in tree.walk() if node.op in ("E", "P")]
        if not measures:
            yield [tree]
        for term, *given in (node.args for node in measures):
            yield from ([part, *given] for _, part in pieces(term))


def on_types(plan: Plan, inputs: Inputs) -> None:
    """Lay out response types for the variables that need them, within strata."""
    treatment, outcome = plan.treatment, plan.outcome
    edges = [pair for rule in plan.rules if (pair := edge(plan, rule))]
    drawn, hidden = doubted(plan), [(treatment, outcome)] * (plan.odds is not None)
    graph = plan.graph.with_edges(drawn, hidden) if drawn or hidden else plan.graph
    every = _every_tree(plan)
    spelt = {name for tree in every for name in tree.variables} | {
        v for pair in edges for v in pair
    }
    spelt |= {v for rule in plan.rules if isinstance(rule, Instrument) for v in rule.variables}
    spelt |= set(plan.exchangeable or ()) if plan.odds is not None else set()
    reach = graph.ancestors(spelt | (graph.descendants(spelt & graph.latent) - graph.latent))
    optional = sorted(reach - graph.latent - spelt)
    inputs.need([*optional, *spelt])
    structure = Structure.of(graph, spelt | {v for v in optional if inputs.discrete(v)})
    if loose := [name for name in optional if name not in structure.parents]:
        if plan.exchangeable and plan.odds is None and set(loose) & set(plan.exchangeable):
            raise Refused(f"it works on discrete cells, and {loose[0]!r} is continuous")
        plan.doubts.append(
            f"{listing(loose)} is continuous, so is treated as unmeasured; cut it into bands."
        )
    sizes = {name: len(inputs.variable(name)) for name in structure.parents}

    intervened = {name for tree in every for name in tree.intervened} | {a for a, _ in edges}
    forced = {v for a, b in edges for v in (b, *structure.between(a, b))}
    averaged = [rule for rule in plan.rules if isinstance(rule, MTS | MIV | MeanIndependent)]
    if averaged or plan.odds is not None:
        intervened.add(treatment)
        forced |= structure.between(treatment, outcome)
    early = set(structure.parents) - structure.descendants(intervened | structure.latent)
    # What reaches the outcome only through an intervention is an instrument, and is not a stratum.
    around = structure.ancestors([outcome], avoid=intervened)
    tied = {v for v in early if v in around or not structure.district[v] <= early}
    asked = {rule.variable for rule in plan.rules if isinstance(rule, Instrument)}
    fewest = structure.ancestors(early - asked if plan.odds is not None else tied)
    products = list(_products(plan))
    for strata in (fewest, early):
        plan.structure = structure.divided(strata, intervened, products, forced, inputs.all_seen)
        plan.strata = plan.structure.strata
        log_size = plan.structure.log_types(sizes) + math.log10(inputs.combinations(plan.strata))
        if log_size <= math.log10(MAX_UNKNOWNS):
            break
    else:
        raise _too_large("response types", log_size, MAX_UNKNOWNS)
    plan.kind, typed = "types", plan.structure.typed
    if plan.odds is None:
        plan.exchangeable = None  # the structure holds it
    for name in typed:
        if name != outcome and not inputs.closed(name):
            inputs.take_levels(inputs.variable(name))
    if len(typed) > 1 and not structure.confounded(*typed):
        plan.doubts.append(
            f"The program lets one hidden cause reach all of {listing(typed)}, while the graph "
            "has more independence than that."
        )
    if treatment in typed and outcome in structure.parents and outcome not in graph.latent:
        found = plan.graph.instruments(treatment, outcome) if treatment not in graph.latent else {}
        if used := [z for z in found if z in structure.parents and z not in plan.strata]:
            plan.notes.append(f"It uses the instrument {listing(used)}.")
        plan.unused += [NoEdge(z, outcome) for z in found if z not in used]
        if door := plan.graph.front_door_set(treatment, outcome):
            plan.notes.append(f"It uses the front door {listing(sorted(door))}.")
    for rule in list(plan.rules):
        if isinstance(rule, Instrument) and rule.variable in plan.strata:
            del plan.rules[rule]
    partial = [v for v in plan.strata for name in typed if v not in structure.parents[name]]
    _doubt_variables(plan, partial, [*structure.parents, *loose])
