"""Read a study, and choose the smallest program that holds all of it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from assumptio.data.sources import Data
from assumptio.engines.convex.cell_layout import on_cells
from assumptio.engines.convex.declarations import adjustment_in, declared
from assumptio.engines.convex.inputs import Inputs
from assumptio.engines.convex.layout import ON_MEANS, Kind, Layout
from assumptio.engines.convex.type_layout import on_types
from assumptio.engines.convex.variables import affine, named
from assumptio.errors import InputError, Refused
from assumptio.estimation.cells import cells_suffice
from assumptio.estimation.comparison import comparison_of
from assumptio.language.assumptions.base import Assumption, Levels, NoEdge
from assumptio.language.assumptions.shape import (
    MIV,
    MTR,
    MTS,
    Always,
    Instrument,
    MeanIndependent,
    Monotone,
)
from assumptio.language.estimands import ATE, ATT, Effect, RiskRatio
from assumptio.language.terms import Node
from assumptio.problem.adjustment import Adjustment
from assumptio.problem.problem import Problem


class BeyondCells(Refused):
    """The MSM needs a model for a covariate or for the outcome, so no program on cells holds it."""


def read(problem: Problem, dropped: frozenset[Assumption] = frozenset()) -> Layout:
    """Return the layout of a problem's program on cells, without the ``dropped`` assumptions.

    Raises Refused, with the reason as a clause, if no such program answers it.
    """
    layout = declared(problem, dropped)
    adjustment = adjustment_in(layout)
    if alone := _subgroup_stands_alone(layout, adjustment):
        layout = for_everyone(layout)
    return laid_out(layout, Inputs(layout, whole=not alone), adjustment)


def for_everyone(layout: Layout) -> Layout:
    """Return the layout whose target is the same effect, in all of the rows that it is given."""
    estimand = layout.problem.estimand
    if estimand.given is None:
        return layout
    return replace(layout, target=replace(estimand, given=None).quantity.node)  # type: ignore[type-var]


def with_outcome_range(layout: Layout, inputs: Inputs) -> Layout:
    """Return the layout with what is known of the outcome's range."""
    support = inputs.outcome_range()
    open_ended = not inputs.closed(layout.outcome) and not all(map(math.isfinite, support))
    return replace(layout, support=support, open_ended=open_ended)


def with_exchangeability(layout: Layout, adjustment: Adjustment) -> Layout:
    """Return the layout with the covariates given which confounding is absent or limited."""
    if not layout.treatment or (layout.odds is None and not adjustment.identifies):
        return layout
    graph = layout.graph
    pair = layout.treatment, layout.outcome
    early = set(layout.target.variables) - graph.descendants(pair)
    held = {*adjustment.variables, *early}
    if held != set(adjustment.variables) and (
        held & graph.latent or not adjustment.graph.is_adjustment_set(*pair, held)
    ):
        held = set(adjustment.variables)
    return replace(layout, exchangeable=tuple(sorted(held)))


def laid_out(layout: Layout, inputs: Inputs, adjustment: Adjustment) -> Layout:
    """Complete the layout of what is declared, with its cells and its unknowns."""
    layout = with_exchangeability(with_outcome_range(layout, inputs), adjustment)
    if layout.odds is not None:
        layout = _checked_for_msm(layout, inputs, adjustment)
    layout = _with_least_unknowns(_without_continuous(layout, inputs), inputs, adjustment)
    if layout.imperfect_records:
        _check_records(layout, inputs)
    if inputs.cut and (layout.shaped or layout.kind != "outcomes" or layout.instruments):
        layout = layout.conservative(
            f"The program holds only which side of each threshold {layout.outcome!r} is on."
        )
    needs_levels = layout.odds is None or layout.exempt is not None
    if layout.kind != "means" and layout.open_ended and needs_levels:
        inputs.take_levels(inputs.variable(layout.outcome))
    check_selection(layout, adjustment)
    # A hidden cause that the program does not hold may have any number of levels.
    hidden = layout.graph.latent.difference(inputs.variables)
    layout = layout.not_using(a for a in layout.problem.assumed(Levels) if a.variable in hidden)
    return inputs.attached_to(layout)


def _subgroup_stands_alone(layout: Layout, adjustment: Adjustment) -> bool:
    """Whether the subgroup's rows can be solved by themselves, since nothing ties them to others."""
    problem = layout.problem
    given = problem.estimand.given
    if given is None or not isinstance(problem.estimand, ATE | ATT | RiskRatio):
        return False
    later = layout.graph.descendants(layout.treatment) | layout.graph.latent
    if (
        given.intervened
        or later.intersection(given.variables)
        or not isinstance(problem.data, Data)
    ):
        return False
    if layout.exempt is not None:
        return False
    if not all(isinstance(rule, MTR) and at is None for rule, at in layout.rules.items()):
        return False
    if layout.odds is not None or adjustment.identifies:
        return True
    return not (adjustment.objection or layout.graph.instruments(layout.treatment, layout.outcome))


def _checked_for_msm(layout: Layout, inputs: Inputs, adjustment: Adjustment) -> Layout:
    """Refuse the MSM where its program would not be exact."""
    estimand = layout.problem.estimand
    treatment = layout.treatment
    if adjustment.objection:
        raise Refused(adjustment.objection)
    if not treatment or not inputs.discrete(treatment):
        raise Refused("a program under MSM() needs one binary treatment")
    if len(inputs.variable(treatment)) != 2:
        raise Refused("a program under MSM() needs a binary treatment")
    assert layout.exchangeable is not None
    for name in (*layout.exchangeable, layout.outcome):
        if not inputs.discrete(name):
            raise BeyondCells(
                f"a program under MSM() works on discrete cells, and {name!r} is continuous"
            )
    weighting_serves = isinstance(estimand, ATE | ATT) and not layout.shaped
    if layout.problem.data is None and weighting_serves and not layout.at_every_row:
        raise Refused("there are no data")
    if inputs.table is None or inputs.all_seen(layout.exchangeable, (treatment,)):
        return layout
    comparison = comparison_of(estimand) if isinstance(estimand, Effect) else None
    if comparison is not None and cells_suffice(inputs.table, comparison, layout.exchangeable):
        return layout
    if layout.open_ended or weighting_serves:
        raise BeyondCells("some strata lack an arm")
    return layout.conservative("Some strata lack an arm; Lambda says nothing there.")


def _check_records(layout: Layout, inputs: Inputs) -> None:
    """Refuse a missing or misread outcome beside anything but cells of the covariates."""
    same_strata = layout.exchangeable is not None and set(layout.strata) == set(layout.exchangeable)
    if layout.kind != "outcomes" or layout.instruments or not same_strata:
        raise Refused(
            "an outcome that is missing or misread needs a program on the covariates' cells"
        )
    if inputs.table is None:
        return
    cells = inputs.table.strata((*layout.strata, layout.treatment))[0]
    recorded = np.bincount(cells, ~inputs.table[layout.outcome].missing)
    if not recorded.all() or not inputs.all_seen(layout.strata, (layout.treatment,)):
        raise BeyondCells("some strata lack a recorded outcome in an arm")


def _leaving_out(layout: Layout, rule: Assumption, why: str) -> Layout:
    if layout.rules[rule] is not None:
        raise Refused(f"{rule!r} cannot be relaxed here: {why}.")
    return layout.without([rule]).noting(f"{rule!r} is left out: {why}.")


def _without_continuous(layout: Layout, inputs: Inputs) -> Layout:
    """Leave out the rules that cells cannot state, and refuse such a target."""
    outcome = layout.outcome
    for rule in layout.rules:
        names = [name for name in layout.mentioned(rule) if name != outcome]
        spells_outcome = any(outcome in tree.variables for tree in layout.trees(rule))
        if continuous := [name for name in names if not inputs.discrete(name)]:
            why = f"{continuous[0]!r} is continuous; cut it into bands"
            layout = _leaving_out(layout, rule, why)
        elif inputs.cut and (isinstance(rule, ON_MEANS) or spells_outcome):
            why = f"the program holds only which side of each threshold {outcome!r} is on"
            layout = _leaving_out(layout, rule, why)
    for name in layout.target.variables:
        if name != outcome and not inputs.discrete(name):
            raise Refused(f"it works on discrete cells, and {name!r} is continuous")
    return layout


def names_only_cells(layout: Layout, node: Node) -> bool:
    """Whether a tree names only potential outcomes, the treatment, and what precedes it."""
    later = layout.graph.descendants(layout.treatment) | layout.graph.latent
    for name, *settings in (part.args for part in named(node)):
        if settings:
            (key, value), *others = settings
            if others or (name, key, value.op) != (layout.outcome, layout.treatment, "const"):
                return False
        elif name in later - {layout.treatment, layout.outcome}:
            return False
    return True


def _needs(layout: Layout, rule: Assumption) -> Kind:
    """Return the least that a program must hold to impose a rule sharply."""
    relaxed = layout.rules[rule] is not None
    if isinstance(rule, Monotone):
        if layout.mediators or (rule.a, rule.b) != (layout.treatment, layout.outcome):
            return "types"
    elif isinstance(rule, NoEdge | Instrument) and relaxed:
        return "types"
    trees = layout.trees(rule)
    if not all(names_only_cells(layout, tree) for tree in trees):
        return "types"
    on_units = isinstance(rule, Always) or (isinstance(rule, MTR | Monotone) and relaxed)
    in_means = all(affine(tree, layout.outcome) for tree in trees)
    return "means" if in_means and not on_units else "outcomes"


def _kept_to_means(layout: Layout, needs: Mapping[Assumption, Kind]) -> Layout:
    """Leave out the rules that say nothing that a program on means can use."""
    for rule, need in needs.items():
        exclusion = isinstance(rule, Instrument) or (
            isinstance(rule, NoEdge)
            and rule.b == layout.outcome
            and rule.a in layout.graph.instruments(layout.treatment, layout.outcome)
        )
        response = isinstance(rule, MTR | Monotone) and need != "types"
        if need != "means" and not (exclusion or response):
            why = f"it needs {layout.outcome!r} to be discrete, with known Levels"
            layout = _leaving_out(layout, rule, why)
    return layout


def _with_least_unknowns(layout: Layout, inputs: Inputs, adjustment: Adjustment) -> Layout:
    """Choose among cell means, potential outcomes and response types."""
    outcome = layout.outcome
    trees = [layout.target, *(node for node, _ in layout.known)]
    cells = bool(layout.treatment) and not adjustment.objection
    cells = cells and all(names_only_cells(layout, tree) for tree in trees)
    in_means = cells and all(affine(tree, outcome) for tree in trees)
    needs = {rule: _needs(layout, rule) for rule in layout.rules if layout.treatment}
    discrete = inputs.discrete(outcome)
    through_mediators = (
        cells
        and discrete
        and layout.exchangeable is None
        and bool(layout.mediators)
        and not layout.direct_and_confounded
        and inputs.discrete(*layout.mediators)
    )
    if layout.imperfect_records and (not discrete or layout.open_ended):
        raise BeyondCells(f"the levels of {outcome!r} are not known")
    levels_unknown = layout.open_ended and layout.odds is None and not through_mediators
    if in_means and (not discrete or levels_unknown):
        return on_cells(_kept_to_means(layout, needs), inputs, adjustment, means=True)
    if not discrete:
        raise BeyondCells(
            f"bounds on anything but the means of potential outcomes need {outcome!r} to be "
            "discrete and always recorded"
        )
    if not cells or through_mediators or "types" in needs.values():
        return on_types(layout, inputs)
    means_do = in_means and inputs.in_means and layout.odds is None
    means_do = means_do and "outcomes" not in needs.values() and not layout.imperfect_records
    return on_cells(layout, inputs, adjustment, means=None if means_do else False)


def check_selection(layout: Layout, adjustment: Adjustment) -> None:
    """Refuse an MTS that could mean two things."""
    if not any(isinstance(rule, MTS) and rule.given is None for rule in layout.rules):
        return
    others = {*adjustment.variables, *layout.strata, *layout.instruments}
    others |= {rule.variable for rule in layout.rules if isinstance(rule, MIV | MeanIndependent)}
    if others:
        raise InputError(
            f"With {sorted(others)} in play, say which MTS is meant: MTS(given=[...]) within their "
            "levels, or MTS(given=()) over everyone. Neither implies the other."
        )
