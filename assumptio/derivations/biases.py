"""The bias of standardisation, with no model for the outcome.

The estimator's limit and the effect are both written in the true distribution of a stratum. The effect
standardises over the covariates and whatever confounders the graph says were omitted. The limit
standardises over the covariates alone, after the table has been misread and selected as declared.
With m(t, u) = E[Y | t, u] and only a confounder U omitted, their difference is

    Σ_u m(1, u) (P(u | 1) - P(u)) - m(0, u) (P(u | 0) - P(u))        (VanderWeele and Arah 2011).
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import sympy

from assumptio.algebra.shortest import operations
from assumptio.derivations.corrections import MOST_WHOLE_OPERATIONS, MOST_WHOLE_STEPS, states_values
from assumptio.derivations.observed import ObservedCells
from assumptio.derivations.standardising import (
    StratumRisks,
    arms_of,
    contrast,
    effect_of,
    standardised,
    target_of,
)
from assumptio.derivations.stratum import Places, SymbolicStratum, recurs
from assumptio.derivations.tables import Step, SymbolicTable, cells_of
from assumptio.display.notation import Notation
from assumptio.errors import Refused, listing
from assumptio.language.estimands import ATE, ATT, Mean, OddsRatio, RiskRatio
from assumptio.language.estimators.base import Estimator
from assumptio.language.relaxations.confounding import BinaryConfounder
from assumptio.language.relaxations.records import Misclassified, Selected
from assumptio.problem.problem import Problem
from assumptio.results.formula import Formula

MAX_CONFOUNDER_CELLS = 2_000


def adjusted_for(problem: Problem, estimator: Estimator) -> tuple[str, ...]:
    """Return the covariates that standardisation would use, valid or not."""
    given = estimator.covariates if estimator.covariates is not None else problem.adjust
    given = replace(problem, estimator=None).adjustment.variables if given is None else given
    if hidden := problem.graph.latent.intersection([*given, *problem.estimand.variables]):
        raise Refused(f"Standardized cannot use {listing(sorted(hidden))}, which is latent.")
    return given


def omitted_confounders(problem: Problem, given: Sequence[str]) -> list[str]:
    """Return nodes, latent or not, that make the covariates valid and of which none is spare."""
    if not problem.estimand.treatments:
        return []
    drawn = problem.graph.to_networkx()
    for node in drawn:
        drawn.nodes[node].pop("latent", None)
        drawn.nodes[node].pop("observed", None)
    door = problem.graph.from_networkx(drawn).back_door(problem.treatment, problem.outcome)
    held = frozenset(given)
    if door.objection(held) is None:
        return []
    more = (door.dag.ancestors(door.x | door.y | held) & door.allowed) - held
    if objection := door.objection(held | more):
        raise Refused(
            f"No omitted variable accounts for the bias of adjusting for {list(given)}: {objection}. "
            "Draw each '<->' as a latent node, or use bias(OLS(...)) for a linear model."
        )
    for node in sorted(more, key=lambda v: (v in problem.graph.latent, v)):
        if door.objection(held | more - {node}) is None:
            more -= {node}
    return sorted(more)


def _by_confounding(stratum: SymbolicStratum, omitted: Sequence[str]) -> list[StratumRisks]:
    """Return the risks that are seen and the true ones: the same means, under two sets of weights."""
    if (
        count := math.prod(len(stratum.cells.levels(name)) for name in omitted)
    ) > MAX_CONFOUNDER_CELLS:
        raise Refused(
            f"The confounders have {count:,} cells; the limit is {MAX_CONFOUNDER_CELLS:,}."
        )
    cells = cells_of(stratum, omitted)
    target = target_of(stratum)

    def risk(arm: Places, among: Places) -> sympy.Expr:
        means = (stratum.mean(stratum.problem.outcome, {**arm, **cell}) for cell in cells)
        shares = stratum.distribution(cells, among)
        return sympy.Add(*(mean * share for mean, share in zip(means, shares, strict=True)))

    arms = arms_of(stratum)
    seen = [risk(arm, arm) for arm in arms]
    return [StratumRisks(seen, target), StratumRisks([risk(arm, target) for arm in arms], target)]


def _needed(stratum: SymbolicStratum, name: str, before: Places) -> dict[str, int]:
    """Return the variables before one, less any that the graph says it does not then depend on."""
    graph = stratum.problem.graph
    held = () if stratum.index is None else stratum.index.names
    kept = dict(before)
    for other in reversed(list(before)):
        rest = [v for v in (*kept, *held) if v != other]
        if set(before) <= set(graph.nodes) and graph.d_separated(name, other, rest):
            del kept[other]
    treatments = stratum.problem.estimand.treatments
    return dict(sorted(kept.items(), key=lambda entry: entry[0] not in treatments))


def _true_conditional(
    stratum: SymbolicStratum, stated: str | None, risks: bool, name: str, before: Places
) -> Sequence[sympy.Expr]:
    """Return a variable's true distribution; ``stated`` is the name of a BinaryConfounder."""
    ratio, *prevalences = (each.symbol for each in BinaryConfounder().parameters)
    if name == stated:
        is_treated = arms_of(stratum)[1].items() <= before.items()
        return 1 - prevalences[is_treated], prevalences[is_treated]
    given = _needed(stratum, name, before)
    if name != stratum.problem.outcome:
        return stratum.distribution(cells_of(stratum, [name]), given)
    factor = 1
    if stated is not None:
        factor = ratio ** given[stated]
        given[stated] = 0
    risk = stratum.probability({name: 1}, given) if risks else stratum.mean(name, given)
    return 1 - factor * risk, factor * risk


def _by_steps(
    stratum: SymbolicStratum, tracked: Sequence[str], omitted: Sequence[str], steps: Sequence[Step]
) -> list[StratumRisks]:
    """Return the risks of the table as it is recorded, and those of the true table."""
    problem = stratum.problem
    relaxations = [each for step in steps for each in step]
    named = [v for each in relaxations for v in each.variables]
    variables = dict.fromkeys([*tracked, *problem.estimand.treatments, *omitted, *named])
    order = [*(name for name in variables if name != problem.outcome), problem.outcome]
    stated = omitted[0] if problem.relaxed(BinaryConfounder) else None
    conditional = partial(_true_conditional, stratum, stated, problem.outcome in named)
    table = SymbolicTable.factorised(stratum, order, conditional)
    in_steps = stratum.in_steps
    stratum.in_steps = False
    truth = standardised(table, [*tracked, *omitted], reweighted=False)
    stratum.in_steps = in_steps
    for count, step in enumerate(reversed(steps)):
        table = table.distorted(step, count)
    misread = [each.variable for each in relaxations if isinstance(each, Misclassified)]
    reweighted = bool(problem.relaxed(Selected)) or not set(target_of(stratum)).isdisjoint(misread)
    return [standardised(table, tracked, reweighted=reweighted, kind="recorded"), truth]


def _bias(
    stratum: SymbolicStratum, seen: StratumRisks, true: StratumRisks, relative: bool
) -> sympy.Expr:
    estimand = stratum.problem.estimand
    alike = seen.weight == 1 and estimand.null != 1 and not relative
    if not stratum.in_steps and (stratum.index is None or alike):
        limit, effect = (
            contrast(estimand, [*map(stratum.simplest, each.risks)]) for each in (seen, true)
        )
        return stratum.average(
            stratum.simplest(limit / effect if relative else limit - effect), true.among
        )
    parts = [
        stratum.named(effect_of(stratum, risks, mark), name, Notation(latex, meaning), varies=False)
        for risks, mark, name, latex, meaning in (
            (seen, "recorded", "limit", r"\tau^*", "the estimator's limit"),
            (true, "true", "truth", r"\tau", "the effect"),
        )
    ]
    return parts[0] / parts[1] if relative else parts[0] - parts[1]


def _check(problem: Problem, steps: Sequence[Step]) -> None:
    estimand = problem.estimand
    if (
        not isinstance(estimand, ATE | ATT | RiskRatio | OddsRatio | Mean)
        or estimand.given is not None
        or estimand.event
    ):
        raise Refused(
            "The bias of Standardized is derived for a mean, an ATE, an ATT, a risk ratio or an odds "
            "ratio, with no subgroup."
        )
    taken = [each for step in steps if states_values(step) for each in step]
    taken += problem.relaxed(BinaryConfounder) * bool(estimand.treatments)
    if others := [each for each in problem.relaxations if each not in taken]:
        raise Refused(
            "The bias of Standardized is derived under stated values of Misclassified, Selected and "
            f"BinaryConfounder, not under {listing(others)}. study.relax(...).formula() may give the "
            "corrected effect."
        )


def _stated_confounder(problem: Problem, given: Sequence[str]) -> str:
    """Return a name for a BinaryConfounder, which stands for whatever the graph draws."""
    if objection := replace(problem, estimator=None, adjust=tuple(given)).adjustment.objection:
        raise Refused(
            f"No confounder accounts for the bias of adjusting for {list(given)}: {objection}."
        )
    return next(
        name for count in range(99) if (name := "U" + "'" * count) not in problem.graph.observed
    )


def standardisation_bias(
    problem: Problem, estimator: Estimator, steps: Sequence[Step], *, relative: bool
) -> Formula:
    """Return the limit of standardisation less the effect or, if ``relative``, over it."""
    _check(problem, steps)
    given = adjusted_for(problem, estimator)
    stated = bool(problem.relaxed(BinaryConfounder))
    omitted = (
        [_stated_confounder(problem, given)] if stated else omitted_confounders(problem, given)
    )
    if not omitted and not steps:
        none = sympy.Integer(relative)
        return Formula(none, name="bias", notes=("The adjustment set is valid.",), null=float(none))
    named = [v for step in steps for each in step for v in each.variables]
    tracked = [name for name in given if name in named]
    for in_steps in (False, True)[len(steps) > MOST_WHOLE_STEPS :]:
        cells = ObservedCells(problem, [*given, *omitted, *named])
        stratum = SymbolicStratum(cells, [v for v in given if v not in named], in_steps=in_steps)
        seen, true = (
            _by_steps(stratum, tracked, omitted, steps)
            if steps or stated
            else _by_confounding(stratum, omitted)
        )
        bias = _bias(stratum, seen, true, relative)
        if not steps or operations(bias) <= MOST_WHOLE_OPERATIONS:
            break
    notes = [f"It is the estimator's limit {'over' if relative else 'less'} the effect."]
    notes += [f"Adjusting also for {listing(omitted)} would remove the confounding."] * bool(
        omitted
    )
    notes += ["Probabilities are of the true values, in the whole population."] * bool(steps)
    stratum.abbreviates = recurs(bias, *stratum.steps.values())
    formula = stratum.formula(bias, "bias", notes, from_data=not steps and not stated)
    neutral = {each.name: each.neutral for each in problem.parameters if each.neutral is not None}
    return formula.given(neutral).changed(lambda each: replace(each, null=float(relative)))
