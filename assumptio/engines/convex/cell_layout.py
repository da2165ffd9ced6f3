"""Lay out a program on cells of strata by treatment: its instruments, its unknowns and its size."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

from assumptio.engines.convex import sharpness
from assumptio.engines.convex.inputs import Inputs
from assumptio.engines.convex.layout import MAX_UNKNOWNS, Layout, too_large
from assumptio.engines.convex.structure import Names, Structure
from assumptio.engines.convex.variables import named
from assumptio.errors import Refused, listing
from assumptio.language.assumptions.base import NoEdge
from assumptio.language.assumptions.shape import Instrument
from assumptio.problem.adjustment import Adjustment

MAX_GENERATED = 2_000_000  # combinations of potential outcomes, times the cells of the table
_FEW = 5_000  # unknowns, up to which the plainest form is also the fastest


def _named_by_rules(layout: Layout) -> set[str]:
    exclusions = (rule for rule in layout.rules if isinstance(rule, Instrument | NoEdge))
    return {name for rule in exclusions for name in rule.variables}


def instruments_to_use(
    layout: Layout, inputs: Inputs, adjustment: Adjustment, *, any_covariates: bool = False
) -> tuple[Names, Names]:
    """Return as many instruments as hold together, and as many covariates as keep them valid.

    The covariates are discrete, unless ``any_covariates``.
    """
    graph = layout.graph
    pair = layout.treatment, layout.outcome
    asked = _named_by_rules(layout)
    if adjustment.identifies and not asked:
        return (), ()
    later = graph.descendants(layout.treatment)
    needs = graph.instruments(*pair)

    def admitted(*covariates: str) -> bool:
        return not later.intersection(covariates) and (
            any_covariates or inputs.discrete(*covariates)
        )

    wanted = [z for z in reversed(graph.order) if z in needs and z not in later]
    if layout.exchangeable is not None:
        wanted = [z for z in wanted if z in asked]
    usable = [z for z in wanted if admitted(*needs[z]) and inputs.discrete(z)]
    if not usable:
        return (), ()

    needed = {name for z in usable for name in needs[z]}
    best: tuple[Names, Names] = (), ()
    for held in (
        needed.union(filter(admitted, adjustment.variables)),
        needed,
        *map(needs.get, usable),
    ):
        strata = set(held or ()).difference(usable)
        chosen: list[str] = []
        for z in usable:
            beside_others = z in asked or graph.is_instrument(z, *pair, {*strata, *chosen})
            if beside_others and graph.is_instrument(z, *pair, strata):
                chosen.append(z)
        if len(chosen) > len(best[0]):
            best = tuple(sorted(chosen)), tuple(sorted(strata))
        if len(chosen) == len(usable):
            break
    return best


def _with_instruments(layout: Layout, inputs: Inputs, adjustment: Adjustment) -> Layout:
    if adjustment.identifies and not _named_by_rules(layout):
        return layout
    instruments, strata = instruments_to_use(layout, inputs, adjustment)
    layout = replace(layout, instruments=instruments, instrument_strata=strata)
    if instruments:
        within = f", given {listing(strata)}" if strata else ""
        layout = layout.noting(f"It uses the instrument {listing(instruments)}{within}.")
    for rule, position in layout.rules.items():
        if not isinstance(rule, Instrument | NoEdge) or rule.variables[0] in instruments:
            continue
        if position is not None:
            raise Refused(f"{rule.variables[0]!r} is not an instrument given discrete covariates")
        if isinstance(rule, Instrument):
            layout = layout.without([rule])
    if adjustment.identifies:
        return layout
    drawn = layout.graph.instruments(layout.treatment, layout.outcome)
    layout = layout.not_using(NoEdge(z, layout.outcome) for z in drawn if z not in instruments)
    if layout.exchangeable is None and (continuous := [z for z in drawn if not inputs.discrete(z)]):
        return layout.noting(
            f"{listing(continuous)} is continuous; cut it into bands, or give Levels."
        )
    return layout


def _instrument_types(layout: Layout) -> Structure:
    """Return the structure in which the treatment responds to the instruments alone."""
    typed = layout.treatment, layout.outcome
    parents = dict.fromkeys(layout.strata, ()) | {
        layout.treatment: layout.instruments,
        layout.outcome: (layout.treatment,),
    }
    sources = {
        name: frozenset[object]([layout.outcome] if name in typed else ()) for name in parents
    }
    return Structure(
        parents, sources, frozenset(), layout.instrument_strata, layout.instruments, typed
    )


def _smallest_for_instruments(
    layout: Layout, inputs: Inputs, sizes: Mapping[str, int], log_size: float
) -> Layout:
    """Choose among the three equal ways to state a discrete outcome's instrument model."""
    structure = _instrument_types(layout)
    strata = layout.instrument_strata
    log_types = structure.log_types(sizes) + math.log10(inputs.combinations(strata))
    # A program that is solved again at every row must be as small as can be, and whole.
    if log_types <= (log_size + 1e-9 if layout.at_every_row else math.log10(_FEW)):
        return replace(layout, kind="types", structure=structure)
    natural = {v.args[0] for tree in layout.every_tree for v in named(tree) if not v.children}
    if log_size > math.log10(_FEW) and natural <= set(strata) and not layout.at_every_row:
        return replace(layout, kind="generated")
    return layout


def _with_unknowns(layout: Layout, inputs: Inputs, spelt: set[str], on_means: bool) -> Layout:
    sizes = {name: len(inputs.variable(name)) for name in (*layout.strata, layout.treatment)}
    arms = sizes[layout.treatment]
    log_cells = math.log10(inputs.combinations(layout.strata) * arms)
    if on_means:
        layout = replace(layout, kind="means")
        log_size = log_cells + math.log10(arms)
    else:
        sizes[layout.outcome] = len(inputs.variable(layout.outcome))
        layout = replace(layout, kind="outcomes")
        log_size = log_cells + arms * math.log10(sizes[layout.outcome])
        only_instruments = spelt <= {*layout.instruments, *layout.instrument_strata}
        if layout.instruments and only_instruments and layout.exchangeable is None:
            layout = _smallest_for_instruments(layout, inputs, sizes, log_size)
    if layout.kind == "generated":
        if log_size > math.log10(MAX_GENERATED):
            raise too_large(
                "pairs of a cell and a set of potential outcomes", log_size, MAX_GENERATED
            )
    elif log_size > math.log10(MAX_UNKNOWNS):
        raise too_large("unknowns", log_size, MAX_UNKNOWNS)
    return layout


def on_cells(layout: Layout, inputs: Inputs, adjustment: Adjustment, means: bool | None) -> Layout:
    """Lay out cells of strata by treatment. ``means`` is None if they do unless instruments exist."""
    for name in layout.exchangeable or ():
        if not inputs.discrete(name):
            raise Refused(f"it works on discrete cells, and {name!r} is continuous")
    layout = _with_instruments(layout, inputs, adjustment)
    spelt = {name for tree in layout.every_tree for name in tree.variables}
    spelt -= {layout.treatment, layout.outcome}
    held = {*spelt, *(layout.exchangeable or ()), *layout.instruments, *layout.instrument_strata}
    inputs.need(held)
    layout = replace(layout, strata=inputs.ordered(held))
    if layout.exchangeable is not None:
        layout = replace(layout, exchangeable=inputs.ordered(layout.exchangeable))
    on_means = not layout.instruments if means is None else means
    layout = _with_unknowns(layout, inputs, spelt, on_means)

    pair = layout.treatment, layout.outcome
    if layout.mediators and not adjustment.identifies and layout.graph.front_door_set(*pair):
        layout = layout.not_using([NoEdge(*pair)])
    adjusted = layout.exchangeable is not None and layout.odds is None
    both_arms = not adjusted or inputs.all_seen(layout.exchangeable or (), (layout.treatment,))
    return layout.conservative(*sharpness.of_cells(layout, both_arms=both_arms))
