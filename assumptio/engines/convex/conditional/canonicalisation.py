"""Read a study for a program at each value of its covariates."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from assumptio.data.sources import Data
from assumptio.engines.convex import sharpness
from assumptio.engines.convex.canonicalisation import (
    check_selection,
    for_everyone,
    with_exchangeability,
    with_outcome_range,
)
from assumptio.engines.convex.cell_layout import instruments_to_use
from assumptio.engines.convex.conditional.study import (
    MOST_LEVELS,
    ConditionalStudy,
    OutcomeForm,
    nonmissing_outcomes,
)
from assumptio.engines.convex.declarations import adjustment_in, declared
from assumptio.engines.convex.inputs import Inputs
from assumptio.engines.convex.knots import distinct_values
from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.structure import Names
from assumptio.engines.convex.variables import affine
from assumptio.errors import Refused, listing
from assumptio.language.assumptions.base import Assumption, NoConfounding, NoEdge
from assumptio.language.assumptions.shape import MTR, MTS, Instrument, Monotone
from assumptio.language.estimands import Effect
from assumptio.language.estimators.learned import AIPW
from assumptio.language.terms import Node
from assumptio.problem.adjustment import Adjustment
from assumptio.problem.problem import Problem

MOST_INSTRUMENT_LEVELS = 6
MOST_BUDGETS = 3


def read_conditional(problem: Problem) -> ConditionalStudy:
    """Return what to solve at each value of the covariates. Raises Refused, with a clause."""
    layout = declared(problem)
    adjustment = adjustment_in(layout)
    _check_kind(layout, adjustment)
    layout = for_everyone(layout)
    inputs = Inputs(layout, whole=False, most_levels=MOST_LEVELS)
    layout = with_exchangeability(with_outcome_range(layout, inputs), adjustment)
    instruments, covariates = _instruments_and_covariates(layout, inputs, adjustment)
    used = instruments[:1]
    inputs.need((*covariates, *used))
    layout = replace(layout, table=inputs.table, strata=(*covariates, *used), instruments=used)
    if used:
        within = f", given {listing(covariates)}" if covariates else ""
        layout = replace(layout, instrument_strata=covariates)
        layout = layout.noting(f"It uses the instrument {listing(used)}{within}.")
    check_selection(layout, adjustment)
    _check_variables(layout, inputs, covariates)

    layout, left_out = _with_rules_at_each_value(layout, inputs, adjustment)
    study = ConditionalStudy(
        layout,
        covariates,
        instrument=used[0] if used else None,
        outcome_form="levels",
        left_out=left_out,
        on_cells=_every_cell_occurs(layout, inputs, covariates),
        discrete_covariates=inputs.discrete(*covariates),
        cut=inputs.cut,
        merged=bool(inputs.merged),
    )
    study = replace(study, outcome_form=_outcome_form(study, inputs))
    _check_size(study, inputs)
    layout = replace(layout, kind="means" if study.outcome_form == "means" else "outcomes")
    reasons = *sharpness.of_cells(layout, both_arms=True), *_losses(study, inputs)
    return replace(study, layout=inputs.attached_to(layout.conservative(*reasons)))


def _with_rules_at_each_value(
    layout: Layout, inputs: Inputs, adjustment: Adjustment
) -> tuple[Layout, tuple[Assumption, ...]]:
    """Return the layout with the rules that a program at each value holds, and all that it does not."""
    left_out = [rule for rule in layout.rules if not _holds_at_each_value(rule, layout, inputs)]
    layout = layout.without(left_out)
    if any(isinstance(rule, MTR | MTS | Monotone) for rule in layout.rules):
        inputs.variable(layout.treatment).check_order()
    drawn = (
        () if adjustment.identifies else layout.graph.instruments(layout.treatment, layout.outcome)
    )
    unused = [NoEdge(z, layout.outcome) for z in drawn if z not in layout.instruments]
    if layout.exchangeable is None:  # the MSM sets aside an instrument that is not declared
        left_out += unused
    return layout.not_using(unused), tuple(left_out)


def _every_cell_occurs(layout: Layout, inputs: Inputs, covariates: Names) -> bool:
    """Whether each stratum has a recorded outcome at each level of what was assigned."""
    assert layout.table is not None
    exact = layout.table.sampling.exact
    assigned = layout.instruments or (layout.treatment,)
    inputs.variable(assigned[0])
    if not exact and not inputs.discrete(*covariates):
        return False
    cells = layout.table.strata((*covariates, *assigned))[0]
    observed = np.bincount(cells, ~layout.table[layout.outcome].missing).all()
    occur = bool(observed) and inputs.all_seen(covariates, assigned)
    if exact and not occur:
        raise Refused(f"some strata lack a level of {listing(assigned)}")
    return occur


def _check_kind(layout: Layout, adjustment: Adjustment) -> None:
    problem = layout.problem
    if not isinstance(problem.data, Data) or not layout.treatment:
        raise Refused("it needs rows of data, and one treatment")
    if adjustment.objection:
        raise Refused(adjustment.objection)
    estimator = problem.estimator
    if estimator is not None and (
        not isinstance(estimator, AIPW) or isinstance(estimator.outcome, tuple)
    ):
        raise Refused(f"it fits distributions with the learners of an AIPW, not with {estimator!r}")


def _instruments_and_covariates(
    layout: Layout, inputs: Inputs, adjustment: Adjustment
) -> tuple[Names, Names]:
    """Return the instruments that can be used, the first being the one that is, and the covariates."""
    instruments, strata = instruments_to_use(layout, inputs, adjustment, any_covariates=True)
    if layout.open_ended and layout.odds is None:
        instruments = strata = ()  # an instrument bounds no mean of an outcome without limits
    named = {*layout.target.variables, *(v for rule in layout.rules for v in rule.variables)}
    instruments = tuple(sorted(inputs.ordered(instruments), key=lambda z: z not in named))
    selections = [rule.given for rule in layout.rules if isinstance(rule, MTS) and rule.given]
    if layout.exchangeable is not None:
        strata = layout.exchangeable
    elif selections:
        strata = max(selections, key=len)
    covariates = tuple(name for name in strata if name not in instruments[:1])
    pair = layout.treatment, layout.outcome
    if not instruments or not layout.graph.is_instrument(instruments[0], *pair, covariates):
        return (), strata
    z = instruments[0]
    small = inputs.discrete(layout.treatment) and len(inputs.variable(layout.treatment)) == 2
    small = small and len(inputs.variable(z)) <= MOST_INSTRUMENT_LEVELS
    # The MSM and MTS compare the arms at each level of the instrument, so both must occur there.
    compares_arms = z in strata and (layout.exchangeable is not None or bool(selections))
    if small and (not compares_arms or inputs.all_seen((z,), (layout.treatment,))):
        return instruments, covariates
    return (), strata if layout.exchangeable is not None or selections else ()


def _check_variables(layout: Layout, inputs: Inputs, covariates: Names) -> None:
    """Refuse a target or a column that a program at each value cannot hold."""
    outcome = layout.outcome
    treatment = layout.treatment
    assert inputs.table is not None
    if layout.imperfect_records and (layout.exchangeable is None or layout.instruments):
        raise Refused(
            "an outcome that is missing or misread needs MSM() or adjustment, and no instrument"
        )
    if inputs.table[outcome].missing.any() and layout.dropout is None:
        raise Refused(f"{outcome!r} has missing values")
    if inputs.table[outcome].reordered:
        raise Refused(
            f"the levels of {outcome!r} are declared in another order than their numbers'"
        )
    if not inputs.discrete(treatment):
        raise Refused(f"{treatment!r} is continuous")
    if layout.graph.descendants([treatment, outcome]).intersection(covariates):
        raise Refused(f"some of {listing(covariates)} come after the treatment")
    if others := set(layout.target.variables) - {treatment, outcome, *layout.instruments}:
        raise Refused(
            f"with continuous columns, the estimand cannot name {listing(sorted(others))}"
        )
    moved = set(layout.target.intervened) - {treatment}
    if moved and not _causes_treatment_alone(layout):
        raise Refused(f"{listing(sorted(moved))} must be an unconfounded cause of {treatment!r}")
    given = layout.problem.estimand.given
    if given is not None and not set(given.variables) <= set(covariates):
        raise Refused("a subgroup must be defined by the covariates")


def _causes_treatment_alone(layout: Layout) -> bool:
    """Whether the instrument's association with the treatment is its direct effect."""
    if not layout.instruments:
        return False
    graph = layout.graph
    (z,) = layout.instruments
    path = graph.descendants(z) & graph.ancestors(layout.treatment)
    direct = path - graph.latent == {z, layout.treatment}
    return direct and graph.is_adjustment_set(z, layout.treatment, layout.instrument_strata)


def _holds_at_each_value(rule: Assumption, layout: Layout, inputs: Inputs) -> bool:
    relaxed = layout.rules[rule] is not None
    if isinstance(rule, MTR):
        return True
    if isinstance(rule, MTS):
        covariates = set(layout.strata).difference(layout.instruments)
        in_means = not inputs.cut and not _binned(layout, inputs)
        return in_means and set(rule.given or ()).difference(layout.instruments) == covariates
    if isinstance(rule, Monotone):
        if (rule.a, rule.b) == (layout.treatment, layout.outcome):
            return not layout.mediators
        on_uptake = rule.a in layout.instruments and rule.b == layout.treatment
        return on_uptake and _causes_treatment_alone(layout)
    if isinstance(rule, Instrument):
        return rule.variable in layout.instruments
    if isinstance(rule, NoEdge):
        return not relaxed or (rule.a in layout.instruments and rule.b == layout.outcome)
    return isinstance(rule, NoConfounding)


def _compared_outcomes(layout: Layout) -> Node | None:
    """Return the event, if the target is the chance that one potential outcome exceeds another."""
    if layout.target.op != "P":
        return None
    event, *given = layout.target.args
    if event.op not in ("<", "<=", ">", ">=") or any(layout.outcome in g.variables for g in given):
        return None
    both = all(side.op == "var" and side.args[0] == layout.outcome for side in event.args)
    if not both or not all(side.children for side in event.args) or event.args[0] == event.args[1]:
        return None
    return event  # type: ignore[no-any-return]


def _levels(layout: Layout, inputs: Inputs) -> float:
    return len(inputs.variable(layout.outcome)) if inputs.discrete(layout.outcome) else math.inf


def _binned(layout: Layout, inputs: Inputs) -> bool:
    return _compared_outcomes(layout) is not None and _levels(layout, inputs) > MOST_LEVELS


def _outcome_form(study: ConditionalStudy, inputs: Inputs) -> OutcomeForm:
    layout = study.layout
    outcome = layout.outcome
    levels = _levels(layout, inputs)
    if _binned(layout, inputs):
        return "bins"
    if not affine(layout.target, outcome):
        if math.isinf(levels):
            raise Refused(
                f"for a continuous {outcome!r} it bounds means, chances of passing a number, and the "
                "chance that one potential outcome exceeds the other"
            )
        if layout.open_ended and (layout.odds is None or layout.exempt is not None):
            inputs.take_levels(inputs.variable(outcome))
        return "levels"
    if study.one_sided_shapes and not (layout.imperfect_records and study.responses):
        # With a share of violators the closed form is only valid, so a small program is preferred.
        exact_for_less = levels > 2 and not study.budgets and bool(study.responses)
        return "closed form" if levels > MOST_LEVELS or exact_for_less else "levels"
    if layout.open_ended and (layout.exempt is not None or (layout.odds is None and study.budgets)):
        raise Refused(
            f"a share of units could move the mean of {outcome!r} anywhere; declare its Support"
        )
    if layout.odds is None and study.instrument is None and not layout.imperfect_records:
        two_arms = len(inputs.variable(layout.treatment)) == 2
        if not (study.budgets and two_arms):
            return "means"
    return "levels" if levels <= MOST_LEVELS else "rounded"


def _check_size(study: ConditionalStudy, inputs: Inputs) -> None:
    layout = study.layout
    estimand = layout.problem.estimand
    arms = len(inputs.variable(layout.treatment))
    relaxed = any(position is not None for position in layout.rules.values())
    if arms != 2 and (study.outcome_form != "means" or relaxed or not isinstance(estimand, Effect)):
        raise Refused(f"with continuous columns this needs {layout.treatment!r} to have two levels")
    if len(study.budgets) > MOST_BUDGETS:
        raise Refused(
            f"with continuous columns at most {MOST_BUDGETS} shares may be relaxed at once"
        )
    if study.budgets and estimand.given is not None:
        raise Refused("with continuous columns a share of all units cannot be spent on a subgroup")


def _losses(study: ConditionalStudy, inputs: Inputs) -> list[str]:
    """Return the reasons why the program says less than the assumptions."""
    layout = study.layout
    outcome = layout.outcome
    assert inputs.table is not None
    reasons = []
    if study.outcome_form == "bins":
        reasons.append(f"{outcome!r} is cut into bins, within which a unit may gain or lose.")
    elif study.outcome_form == "rounded":
        few = distinct_values(nonmissing_outcomes(layout)[0], MOST_LEVELS - 2)
        if few is None:
            reasons.append(
                f"{outcome!r} is rounded to a few values, in a way that keeps its means."
            )
    elif inputs.cut and (layout.shaped or study.instrument):
        reasons.append(f"The program holds only which side of each threshold {outcome!r} is on.")
    selections = study.rules(MTS)
    opposed = len({rule.decreasing for rule in (*study.responses, *selections)}) > 1  # type: ignore[attr-defined]
    if study.one_sided_shapes:
        if study.outcome_form == "closed form" and study.budgets:
            reasons.append(
                "The share who break MTR limits each potential outcome's distribution alone."
            )
        if opposed or any(position is not None for position in selections.values()):
            reasons.append("MTS is applied to the average over the covariates.")
    elif opposed and len(inputs.variable(layout.treatment)) > 2:
        reasons.append(f"Levels of {layout.treatment!r} outside the contrast are merged.")
    if layout.mediators and layout.exchangeable is None:
        reasons.append(f"The program does not use the mediator {listing(layout.mediators)}.")
    return reasons
