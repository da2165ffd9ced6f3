"""Why a program's set may be wider than the identified set: what the graph says that it leaves out."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.structure import Structure
from assumptio.engines.convex.variables import affine
from assumptio.errors import listing
from assumptio.language.assumptions.shape import Always


def of_cells(layout: Layout, *, both_arms: bool) -> Iterator[str]:
    """Yield the reasons of a program on cells of strata, which may each have ``both_arms``."""
    measured = Structure.of(layout.graph, layout.graph.observed)
    yield from _of_mediators(layout, measured)
    if layout.exchangeable is not None:
        if layout.odds is None:
            yield from _of_adjustment(layout, measured, both_arms)
    elif not layout.direct_and_confounded or (layout.mediators and layout.instruments):
        yield (
            f"The program lets {layout.treatment!r} affect {layout.outcome!r} directly, with any "
            "confounding; the graph has more independence than that."
        )
    elif not layout.instruments and not layout.unused:
        yield from _of_absent_edges(layout, measured)
    if layout.instruments:
        yield from _of_instruments(layout, measured)


def of_variables(layout: Layout, too_free: Collection[str], held: Collection[str]) -> Iterator[str]:
    """Yield the reasons that come from strata that are ``too_free``, and variables not ``held``."""
    if too_free:
        yield (
            f"Every response may depend on {listing(sorted(set(too_free)))} in the program, while "
            "the graph has more independence than that."
        )
    measured = Structure.of(layout.graph, {*layout.graph.observed, *held})
    tied = {other for name in held for other in measured.district[name]}
    if left_out := [
        name for name in measured.ordered(measured.ancestors(tied)) if name not in held
    ]:
        yield f"The program leaves out {listing(left_out)}, which might narrow the set."


def _of_mediators(layout: Layout, measured: Structure) -> Iterator[str]:
    """A mediator with noise of its own keeps a unit's potential outcomes from moving together."""
    mediators = layout.mediators
    in_means = all(affine(tree, layout.outcome) for tree in layout.every_tree)
    on_units = any(layout.edge(rule) or isinstance(rule, Always) for rule in layout.rules)
    if not mediators or (in_means and not on_units):
        return
    if not measured.confounded(layout.treatment, layout.outcome, *mediators):
        yield f"The program does not use the mediator {listing(mediators)}."


def _of_adjustment(layout: Layout, measured: Structure, both_arms: bool) -> Iterator[str]:
    assert layout.exchangeable is not None
    district = measured.district[layout.outcome]
    near = {name for member in district for name in (member, *measured.parents[member])}
    used = {layout.treatment, layout.outcome, *layout.mediators, *layout.exchangeable}
    if apart := sorted({*near, *layout.strata} - used):
        yield f"The program does not adjust for {listing(apart)}."
    if not both_arms:
        yield "Some strata lack an arm; only the outcome's range bounds them."


def _of_absent_edges(layout: Layout, measured: Structure) -> Iterator[str]:
    treatment = layout.treatment
    outcome = layout.outcome
    causes = set(measured.parents[outcome])
    apart = {
        name
        for name in set(measured.parents[treatment]) - causes
        if not measured.confounded(name, treatment, outcome)
    }
    apart |= {
        name
        for name in set(layout.strata) - causes
        if not (measured.confounded(name, outcome) and causes.issuperset(measured.parents[name]))
    }
    if apart:
        yield f"It does not use that {listing(sorted(apart))} has no edge to {outcome!r}."


def _of_instruments(layout: Layout, measured: Structure) -> Iterator[str]:
    if layout.kind == "means":
        yield (
            "It uses only that the instrument leaves the means of the potential outcomes alone, "
            "and independence says more (Kitagawa 2021)."
        )
        return
    of_treatment = set(measured.parents[layout.treatment])
    of_both = of_treatment.intersection(measured.parents[layout.outcome])
    too_free = [
        name
        for name in layout.strata
        if name not in layout.instruments
        and (name not in of_both or name not in layout.instrument_strata)
    ]
    if len(layout.instruments) > 1:
        too_free += [z for z in layout.instruments if z not in of_treatment]
    yield from of_variables(layout, too_free, (*layout.strata, layout.treatment, layout.outcome))
