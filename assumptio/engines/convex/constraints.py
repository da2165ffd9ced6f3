"""The constraints of each declared assumption. A new assumption registers its own here.

``slack`` is the factor of the parameter that relaxes the assumption, or None. For a rule on units it
limits the share who break the rule (Duarte et al. 2024). For a rule on means it loosens each
inequality (Manski and Pepper 2018).
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import singledispatch
from itertools import pairwise, product

import numpy as np

from assumptio.engines.convex.cells import Means
from assumptio.engines.convex.formulation import (
    Constraint,
    Formulation,
    NonlinearConstraint,
    ParameterRange,
    ScaledTerm,
)
from assumptio.engines.convex.quantities import NotLinear, convex_pieces, ranges, ratio_of
from assumptio.engines.convex.unknowns import ConstraintRows, Unknowns
from assumptio.engines.convex.variables import Variable, span, variable
from assumptio.errors import InputError, Refused
from assumptio.language.assumptions.base import Assumption, NoConfounding, NoEdge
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
from assumptio.language.estimands import Effect
from assumptio.language.terms import Node
from assumptio_solvers.arrays import Integers
from assumptio_solvers.cell_programs import AffineForms
from assumptio_solvers.linear_programs import scale_of

MOST_SLACK = 1e9  # in a row's own units; a row with more is dropped, which only widens the set
Constraints = Iterator[Constraint | NonlinearConstraint]


@singledispatch
def constraints_of(rule: Assumption, formulation: Formulation, slack: int | None) -> Constraints:
    """Yield the constraints that an assumption puts on the unknowns."""
    raise Refused(f"No program here can state {rule!r}.")


@constraints_of.register
def _no_confounding(
    rule: NoConfounding, formulation: Formulation, slack: int | None
) -> Constraints:
    yield from ()  # the layout's graph has lost the edge


@constraints_of.register
def _monotone_response(
    rule: MTR | Monotone, formulation: Formulation, slack: int | None
) -> Constraints:
    layout = formulation.layout
    cause, effect = (
        (layout.treatment, layout.outcome) if isinstance(rule, MTR) else (rule.a, rule.b)
    )
    layout.variables[cause].check_order()
    on_means = layout.kind == "means" or isinstance(layout.problem.estimand, Effect)
    if on_means and effect == layout.outcome:
        if effect in layout.variables:
            layout.variables[effect].check_rises_with_numbers(rule)
        elif layout.table is not None:  # a program on means lists no levels of the outcome
            Variable.of(layout.table[effect]).check_rises_with_numbers(rule)
    if layout.kind == "means":
        yield from _response_in_means(rule, formulation, slack)
    else:
        breaches = _breaches(rule, formulation, cause, effect, ">" if rule.decreasing else "<")
        yield _share_breaking(rule, formulation, breaches, slack)


@constraints_of.register
def _exclusion(
    rule: NoEdge | Instrument, formulation: Formulation, slack: int | None
) -> Constraints:
    if slack is None:
        return  # the layout's graph has lost the edge
    cause, effect = (
        (rule.a, rule.b)
        if isinstance(rule, NoEdge)
        else (rule.variable, formulation.layout.outcome)
    )
    if formulation.layout.kind == "means":
        yield from _exclusion_in_means(rule, formulation, cause, slack)
    else:
        breaches = _breaches(rule, formulation, cause, effect, "!=")
        yield _share_breaking(rule, formulation, breaches, slack)


@constraints_of.register
def _always(rule: Always, formulation: Formulation, slack: int | None) -> Constraints:
    yield _share_breaking(rule, formulation, [Node("~", (rule.event,))], slack)


@constraints_of.register
def _monotone_means(rule: MTS | MIV, formulation: Formulation, slack: int | None) -> Constraints:
    varying = formulation.layout.treatment if isinstance(rule, MTS) else rule.variable
    rises = _rises(rule, formulation, varying, every=False)
    formulation.layout.variables[varying].check_order()
    yield Constraint(
        rule, ConstraintRows(rises.form * (-1 if rule.decreasing else 1), rises.count), slack
    )


@constraints_of.register
def _level_means(rule: MeanIndependent, formulation: Formulation, slack: int | None) -> Constraints:
    rises = _rises(rule, formulation, rule.variable, every=slack is not None)
    if slack is None:
        yield Constraint(rule, ConstraintRows(rises.form, rises.count, equal=True))
    else:
        for sign in (1, -1):
            yield Constraint(rule, ConstraintRows(rises.form * sign, rises.count), slack)


@constraints_of.register
def _restriction(rule: Restrict, formulation: Formulation, slack: int | None) -> Constraints:
    for inequality in rule.inequalities:
        excess = Node("-", (inequality.smaller, inequality.larger))
        try:
            top, bottom = ratio_of(formulation.unknowns, excess, positive=True)
        except NotLinear:
            yield from _convex_restriction(rule, formulation, excess, slack)
            continue
        if bottom is None or slack is None:
            yield Constraint(rule, ConstraintRows(top * -1, 1), slack)
        else:
            rows = ConstraintRows(bottom.times(slack) - top, 1)
            yield Constraint(rule, rows, applies=ParameterRange(slack, 0.0, MOST_SLACK))


def _rises(
    rule: MTS | MIV | MeanIndependent, formulation: Formulation, varying: str, *, every: bool
) -> ConstraintRows:
    given = formulation.layout.given(rule)
    if formulation.layout.outcome in (varying, *given):
        raise InputError(f"{rule!r} cannot name the outcome.")
    return formulation.rises_in_means(given, (varying,), every=every)


def _other_causes(
    rule: Assumption, formulation: Formulation, cause: str, effect: str
) -> tuple[str, ...]:
    """Return the variables at all of whose levels a rule on a response must hold."""
    layout = formulation.layout
    if (structure := layout.structure) is None:
        return ()
    path = structure.between(cause, effect)
    if not path:
        raise InputError(f"{rule!r} says nothing: {cause!r} does not affect {effect!r}.")
    if cause in structure.parents[effect] and not isinstance(rule, MTR):
        path = {effect}
    varied = {parent for name in path for parent in structure.inputs(name)} - path - {cause}
    # A unit keeps its own covariates, whether or not the layout makes them strata.
    kept = varied if isinstance(rule, MTR) else set(structure.settled) - {layout.treatment}
    return structure.ordered(varied - (kept - {z for z, _ in layout.doubted_edges}))


def _breaches(
    rule: Assumption, formulation: Formulation, cause: str, effect: str, op: str
) -> list[Node]:
    """Return the events by any of which a unit breaks a rule: a response ``op`` the one before it."""
    variables = formulation.layout.variables
    others = _other_causes(rule, formulation, cause, effect)
    events = []
    for setting in product(*(variables[name].labels for name in others)):
        held = dict(zip(others, setting, strict=True))
        responses = [variable(effect, held | {cause: level}) for level in variables[cause].labels]
        events += [Node(op, (after, before)) for before, after in pairwise(responses)]
    return events


def _share_breaking(
    rule: Assumption, formulation: Formulation, breaches: list[Node], slack: int | None
) -> Constraint:
    if slack is None and formulation.unknowns.lazy and len(breaches) > 1:
        # No unit may meet any breach, so they need not be told apart all at once.
        forms = [_share_breaking(rule, formulation, [each], None).rows.form for each in breaches]
        return Constraint(rule, ConstraintRows(AffineForms.sum(forms), 1), is_budget=True)
    classes = formulation.unknowns.classes(breaches)
    broken = np.any(np.broadcast_arrays(0 * classes.column, *classes.values), axis=0)
    if slack is None and not classes.factors:  # those unknowns are 0, whatever their weights
        return Constraint(
            rule, ConstraintRows(AffineForms.of(0, np.unique(classes.column[broken]), -1.0), 1)
        )
    share = formulation.unknowns.form(classes, 1.0 * broken)
    return Constraint(rule, ConstraintRows(share * -1, 1), slack, is_budget=True)


def _loosened_by_range(
    rule: Assumption, formulation: Formulation, rows: ConstraintRows, shares: Integers, slack: int
) -> Constraint:
    """Loosen each row on means by a share of units times the outcome's range."""
    lo, hi = formulation.layout.support
    if math.isinf(hi - lo):  # the least share of units can then move a mean anywhere
        return Constraint(rule, rows, applies=ParameterRange(slack, 0.0, 0.0))
    allowance = AffineForms.of(np.arange(rows.count), shares, hi - lo)
    return Constraint(rule, ConstraintRows(rows.form + allowance, rows.count))


def _response_in_means(
    rule: MTR | Monotone, formulation: Formulation, slack: int | None
) -> Constraints:
    means = formulation.unknowns
    assert isinstance(means, Means)
    if slack is None:
        arms = np.arange(means.arms - 1), np.arange(1, means.arms)
    else:  # the allowance is for the whole rise, and not again at each step
        arms = np.triu_indices(means.arms, 1)
    before, after = (means.columns[:, each].ravel() for each in arms)
    row = np.arange(len(before))
    scale = formulation.statistics.scale * (-1 if rule.decreasing else 1)
    rises = ConstraintRows(
        (AffineForms.of(row, after) - AffineForms.of(row, before)) * scale, len(row)
    )
    if slack is None:
        yield Constraint(rule, rises)
        return
    shares = formulation.new_columns(means.cells)
    yield _loosened_by_range(rule, formulation, rises, shares[before // means.arms], slack)
    yield Constraint(
        rule,
        ConstraintRows(AffineForms.of(0, shares, -1.0, means.stratum), 1),
        slack,
        is_budget=True,
        not_sharp=f"The units that break {rule!r} may move by the outcome's whole range.",
    )


def _exclusion_in_means(
    rule: Assumption, formulation: Formulation, instrument: str, slack: int
) -> Constraints:
    layout = formulation.layout
    statistics = formulation.statistics
    given = (*layout.instrument_strata, *(z for z in layout.instruments if z != instrument))
    rises = formulation.rises_in_means(given, (instrument,), every=True)
    keys, strata = statistics.seen(layout.instrument_strata)
    shares = formulation.new_columns(len(keys))

    groups = statistics.seen((*given, instrument))[1]
    group_keys = statistics.key(layout.instrument_strata, groups) + 0 * groups[instrument]
    first_of_pair, _ = formulation.pairs(given, (instrument,), every=True)
    of_rows = np.resize(shares[np.searchsorted(keys, group_keys)[first_of_pair]], rises.count)
    for sign in (1, -1):
        yield _loosened_by_range(
            rule, formulation, ConstraintRows(rises.form * sign, rises.count), of_rows, slack
        )
    weights = statistics.probability(layout.instrument_strata, (), strata)
    yield Constraint(
        rule, ConstraintRows(AffineForms.of(0, shares, -1.0, weights), 1), slack, is_budget=True
    )


def _convex_restriction(
    rule: Restrict, formulation: Formulation, excess: Node, slack: int | None
) -> Constraints:
    try:
        parts = convex_pieces(formulation.unknowns, excess)
    except NotLinear:
        yield from _nonlinear_restriction(rule, formulation, excess, slack)
    else:
        stacked = AffineForms.sum([part.shifted(row) for row, part in enumerate(parts)])
        yield Constraint(rule, ConstraintRows(stacked * -1, len(parts)), slack)


def _linear_parts(
    rule: Restrict, unknowns: Unknowns, node: Node
) -> Iterator[tuple[Node, AffineForms]]:
    """Yield the largest parts of a tree that are linear in E and P terms, with their forms."""
    if not node.variables:
        return
    with suppress(NotLinear):
        top, bottom = ratio_of(unknowns, node)
        if bottom is None:
            yield node, top.collected()
            return
    if node.op in ("E", "P"):
        raise Refused(f"In {rule!r}, {node} is a ratio; compare it with a number alone.")
    for side in node.args:
        yield from _linear_parts(rule, unknowns, side)


def _nonlinear_restriction(
    rule: Restrict, formulation: Formulation, excess: Node, slack: int | None
) -> Constraints:
    """Give each linear part an unknown, scaled to lie near 1. A difference loses the origin."""
    from assumptio.engines.convex.nonlinear import check_convex

    measures = {}
    for node, form in dict(_linear_parts(rule, formulation.unknowns, excess)).items():
        column = int(formulation.new_columns(1, free=True)[0])
        size = scale_of(form.coefficient[form.column >= 0])
        measures[node] = ScaledTerm(column, size, span(node, ranges(formulation.layout))[0] >= 0)
        definition = form - AffineForms.of(0, column, size)
        yield Constraint(rule, ConstraintRows(definition, 1, equal=True))
    yield check_convex(NonlinearConstraint(rule, excess, measures, slack))
