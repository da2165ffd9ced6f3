"""Lay out a program on response types: which variables get types, and which become strata."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from assumptio.engines.convex import sharpness
from assumptio.engines.convex.inputs import Inputs
from assumptio.engines.convex.layout import MAX_UNKNOWNS, ON_MEANS, Layout, too_large
from assumptio.engines.convex.structure import Structure
from assumptio.engines.convex.variables import pieces
from assumptio.errors import Refused, listing
from assumptio.language.assumptions.base import NoEdge
from assumptio.language.assumptions.shape import Instrument
from assumptio.language.terms import Node


def _edges(layout: Layout) -> list[tuple[str, str]]:
    return [pair for rule in layout.rules if (pair := layout.edge(rule))]


def _declared_instruments(layout: Layout) -> set[str]:
    return {rule.variable for rule in layout.rules if isinstance(rule, Instrument)}


def _products(layout: Layout) -> Iterator[list[Node]]:
    """Yield the terms that are multiplied together for a unit, and so need a joint distribution."""
    for tree in layout.every_tree:
        measures = [node for node in tree.walk() if node.op in ("E", "P")]
        if not measures:
            yield [tree]
        for term, *given in (node.args for node in measures):
            yield from ([part, *given] for _, part in pieces(term))


def named_variables(layout: Layout) -> set[str]:
    """Return the variables that the target and the rules name."""
    spelt = {name for tree in layout.every_tree for name in tree.variables}
    spelt |= {name for pair in _edges(layout) for name in pair}
    return spelt | _declared_instruments(layout)


def _projected(layout: Layout, inputs: Inputs) -> tuple[Structure, list[str]]:
    """Return the graph on the variables that bear on the study, and the continuous ones left out."""
    graph = layout.graph
    limited = layout.odds is not None
    if limited or layout.doubted_edges:
        hidden = [(layout.treatment, layout.outcome)] if limited else []
        graph = graph.with_edges(layout.doubted_edges, hidden)
    spelt = named_variables(layout)
    if limited:
        spelt |= set(layout.exchangeable or ())
    proxies = graph.descendants(spelt & graph.latent) - graph.latent
    optional = sorted(graph.ancestors(spelt | proxies) - graph.latent - spelt)
    inputs.need([*optional, *spelt])
    continuous = [name for name in optional if not inputs.discrete(name)]
    if not limited and set(continuous).intersection(layout.exchangeable or ()):
        raise Refused(f"it works on discrete cells, and {continuous[0]!r} is continuous")
    return Structure.of(graph, spelt.union(optional).difference(continuous)), continuous


def _divisions(layout: Layout, inputs: Inputs, structure: Structure) -> Iterator[Structure]:
    """Yield the structure with the fewest strata, and then with the most."""
    edges = _edges(layout)
    intervened = {name for tree in layout.every_tree for name in tree.intervened}
    intervened |= {cause for cause, _ in edges}
    responding = {name for a, b in edges for name in (b, *structure.between(a, b))}
    if layout.odds is not None or any(isinstance(rule, ON_MEANS) for rule in layout.rules):
        intervened.add(layout.treatment)
        responding |= structure.between(layout.treatment, layout.outcome)
    early = set(structure.parents) - structure.descendants(intervened | structure.latent)
    if layout.odds is None:
        # What reaches the outcome only through an intervention is an instrument, not a stratum.
        around = structure.ancestors([layout.outcome], avoid=intervened)
        needed = {name for name in early if name in around or not structure.district[name] <= early}
    else:
        needed = early - _declared_instruments(layout)

    products = list(_products(layout))
    for strata in (structure.ancestors(needed), early):
        yield structure.divided(strata, intervened, products, responding, inputs.all_seen)


def structure_of_rules(layout: Layout, inputs: Inputs) -> Structure:
    """Return the structure that says which causes a rule on units varies, whatever its size."""
    return next(_divisions(layout, inputs, _projected(layout, inputs)[0]))


def _divided(layout: Layout, inputs: Inputs, structure: Structure) -> Structure:
    """Take the fewest strata that keep the program within its size."""
    sizes = {name: len(inputs.variable(name)) for name in structure.parents}
    for divided in _divisions(layout, inputs, structure):
        log_size = divided.log_types(sizes) + math.log10(inputs.combinations(divided.strata))
        if log_size <= math.log10(MAX_UNKNOWNS):
            return divided
    raise too_large("response types", log_size, MAX_UNKNOWNS)


def with_designs_noted(layout: Layout, structure: Structure) -> Layout:
    """Say which instruments and which front door the program uses."""
    graph = layout.graph
    pair = layout.treatment, layout.outcome
    if layout.treatment not in structure.typed or layout.outcome not in structure.parents:
        return layout
    if layout.outcome in graph.latent:
        return layout
    drawn = {} if layout.treatment in graph.latent else graph.instruments(*pair)
    if used := [z for z in drawn if z in structure.parents and z not in structure.strata]:
        layout = layout.noting(f"It uses the instrument {listing(used)}.")
    if door := graph.front_door_set(*pair):
        layout = layout.noting(f"It uses the front door {listing(sorted(door))}.")
    return layout.not_using(NoEdge(z, layout.outcome) for z in drawn if z not in used)


def on_types(layout: Layout, inputs: Inputs) -> Layout:
    """Lay out response types for the variables that need them, within strata."""
    projected, continuous = _projected(layout, inputs)
    structure = _divided(layout, inputs, projected)
    layout = replace(layout, kind="types", structure=structure, strata=structure.strata)
    if layout.odds is None:
        layout = replace(layout, exchangeable=None)  # the structure holds it
    typed = structure.typed
    for name in typed:
        if name != layout.outcome and not inputs.closed(name):
            inputs.take_levels(inputs.variable(name))
    layout = with_designs_noted(layout, structure)
    layout = layout.without([Instrument(name) for name in structure.strata])

    if continuous:
        layout = layout.conservative(
            f"{listing(continuous)} is continuous, so is treated as unmeasured; cut it into bands."
        )
    if len(typed) > 1 and not structure.confounded(*typed):
        layout = layout.conservative(
            f"The program lets one hidden cause reach all of {listing(typed)}, while the graph "
            "has more independence than that."
        )
    too_free = [s for s in structure.strata for name in typed if s not in structure.parents[name]]
    held = [*structure.parents, *continuous]
    return layout.conservative(*sharpness.of_variables(layout, too_free, held))
