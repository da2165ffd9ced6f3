"""The effect in recorded quantities, under stated misreading, selection and confounding.

The recorded table of a stratum is corrected step by step, as the numbers are. A model of confounding
then gives the risks that are not seen, and the strata are averaged.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import sympy

from assumptio.algebra.shortest import operations
from assumptio.data.sources import Data
from assumptio.derivations.confounding import unseen_risks
from assumptio.derivations.observed import ObservedCells
from assumptio.derivations.standardising import arms_of, effect_of, standardised, target_of
from assumptio.derivations.stratum import Places, SymbolicStratum, recurs
from assumptio.derivations.tables import Step, SymbolicTable, cells_of
from assumptio.display.tables import assignments
from assumptio.errors import Refused, listing
from assumptio.language.assumptions.base import Levels, Support
from assumptio.language.assumptions.shape import MTR, MTS
from assumptio.language.estimands import ATE, ATT, Mean, OddsRatio, RiskRatio
from assumptio.language.relaxations.base import Relaxation
from assumptio.language.relaxations.confounding import BinaryConfounder, RiskRatioConfounder
from assumptio.language.relaxations.records import Misclassified, Selected
from assumptio.language.relaxations.weighting import MSM
from assumptio.problem.problem import NO_DATA, Problem
from assumptio.results.explicit import Guard
from assumptio.results.formula import BoundsFormula, Formula
from assumptio.results.sets import Sets
from assumptio.results.surface import Basis, Surface, lacks
from assumptio_solvers.arrays import Floats

#: Up to these sizes a derivation is tried as one expression, and kept if it is this short.
MOST_WHOLE_STEPS = 2
MOST_WHOLE_OPERATIONS = 36


def states_values(step: Step) -> bool:
    """Whether a step is a misreading or a selection whose rates are all stated."""
    return bool(step) and all(
        (isinstance(each, Misclassified) and not each.at_least)
        or (isinstance(each, Selected) and not each.odds_ratio)
        for each in step
    )


def _models(problem: Problem, steps: Sequence[Step]) -> list[Relaxation]:
    return [each for each in problem.relaxations if not any(each in step for step in steps)]


def _is_derived(model: Relaxation) -> bool:
    if isinstance(model, MSM):
        return model.of is None and not model.exempt and model.method in (None, "dvds")
    by_stratum = isinstance(model, RiskRatioConfounder) and model.by_stratum is not False
    return by_stratum or isinstance(model, BinaryConfounder)


def _why_not_shapes(problem: Problem, models: Sequence[Relaxation]) -> str | None:
    shapes = [
        a
        for a in problem.assumptions
        if not (a.about_estimation or isinstance(a, Support | Levels))
    ]
    if not shapes:
        return None
    kinds = [type(each) for each in shapes]
    within = all(set(each.given or ()) == set(problem.covariates) for each in problem.assumed(MTS))
    limited = bool(models) and isinstance(models[0], MSM)
    if limited and within and set(kinds) <= {MTR, MTS} and len(set(kinds)) == len(kinds):
        return None
    return f"none is derived under {listing(shapes)}"


def why_not_derived(problem: Problem, steps: Sequence[Step]) -> str | None:
    """Say, as a clause, why no formula is derived for a problem that has these steps, if none is."""
    estimand = problem.estimand
    models = _models(problem, steps)
    if not all(map(states_values, steps)):
        return "of the steps before the solver, only stated misreading and selection have one"
    if not isinstance(estimand, ATE | ATT | RiskRatio | OddsRatio | Mean) or estimand.event:
        return f"none is derived for {estimand!r}"
    if len(models) > 1 or not all(map(_is_derived, models)) or (models and not estimand.treatments):
        return f"none is derived for {listing(models)} beside these steps"
    if not isinstance(problem.data, Data | None) or (estimand.given and problem.data is None):
        return "it would need rows of data"
    if problem.keeps_missing_outcomes and problem.outcome_is_missing:
        return "some outcomes are missing"
    if problem.estimator is not None and not problem.estimator.adjusts:
        return f"none is derived for {problem.estimator!r}"
    adjustment = problem.adjustment
    if (
        adjustment.objection
        or not (adjustment.identifies or models)
        or problem.graph.tagged("selected")
    ):
        return "adjustment does not identify the corrected effect"
    if estimand.treatments and problem.outcome not in problem.graph.descendants(problem.treatment):
        return "the graph has no causal path"
    held = {*estimand.variables, *problem.covariates}
    if stray := [v for step in steps for each in step for v in each.variables if v not in held]:
        return f"{listing(stray)} is neither the treatment, the outcome nor adjusted for"
    return _why_not_shapes(problem, models) or _why_not_binary(problem, steps, models)


def _needs_risks(problem: Problem, steps: Sequence[Step], models: Sequence[Relaxation]) -> bool:
    """Whether the derivation holds only for an outcome that is 0 or 1."""
    read = any(problem.outcome in each.variables for step in steps for each in step)
    multiplied = bool(models) and (isinstance(models[0], MSM) or problem.estimand.null != 1)
    return read or multiplied or isinstance(problem.estimand, OddsRatio)


def _why_not_binary(
    problem: Problem, steps: Sequence[Step], models: Sequence[Relaxation]
) -> str | None:
    cells = ObservedCells(problem, problem.covariates)
    outcome = problem.outcome
    if _needs_risks(problem, steps, models) and not cells.binary(outcome):
        stated = cells.holds(outcome) or cells.declared(outcome) is not None
        if stated or problem.support not in ((0, 1), (-np.inf, np.inf)):
            return f"one is derived only if {outcome!r} is 0 or 1"
    for name in problem.estimand.treatments:
        if not cells.discrete(name) or (models and len(cells.levels(name)) != 2):
            return f"one is derived only if {name!r} has two levels"
    return None


def _recorded_table(
    stratum: SymbolicStratum, covariates: Sequence[str], risks: bool
) -> SymbolicTable:
    problem = stratum.problem
    treatments = problem.estimand.treatments

    def conditional(name: str, before: Places) -> Sequence[sympy.Expr]:
        given = {v: before[v] for v in (*treatments, *covariates) if v in before}
        if name != problem.outcome or risks:
            return stratum.distribution(cells_of(stratum, [name]), given)
        mean = stratum.mean(name, given)
        return 1 - mean, mean

    return SymbolicTable.factorised(
        stratum, [*covariates, *treatments, problem.outcome], conditional
    )


def _ends(
    problem: Problem, steps: Sequence[Step], *, in_steps: bool
) -> tuple[SymbolicStratum, list[sympy.Expr]]:
    """Return the effect, or its two ends, with the stratum whose symbols they hold."""
    models = _models(problem, steps)
    relaxations = [each for step in steps for each in step]
    tracked = [v for v in problem.covariates if any(v in each.variables for each in relaxations)]
    misread = [each.variable for each in relaxations if isinstance(each, Misclassified)]
    others = [name for name in problem.covariates if name not in tracked]
    cells = ObservedCells(problem, problem.covariates)
    stratum = SymbolicStratum(cells, others, misread, in_steps=in_steps)
    stratum.distorted = bool(steps)
    table = _recorded_table(stratum, tracked, _needs_risks(problem, steps, models))
    for count, step in enumerate(steps):
        if in_steps and len(steps) == 1:  # the risks, which are named later, are then steps enough
            stratum.in_steps = len(step) > 1
        table = table.corrected(step, count)
    stratum.in_steps = in_steps
    selected = any(isinstance(each, Selected) for each in relaxations)
    reweighted = selected or not set(target_of(stratum)).isdisjoint(misread)
    widens = bool(models) and not isinstance(models[0], BinaryConfounder)
    ends = []
    for side, mark in ((-1, "lower"), (1, "upper")) if widens else ((1, ""),):
        treated = sum(arms_of(stratum)[-1].values())
        unseen = unseen_risks(stratum, models[0], treated, side) if models else None
        ends.append(
            effect_of(stratum, standardised(table, tracked, unseen, reweighted=reweighted), mark)
        )
    return stratum, ends


def derived_formula(problem: Problem, steps: Sequence[Step]) -> Formula | BoundsFormula:
    """Return the effect or its bounds: as one expression if that is short, and else in steps."""
    if reason := why_not_derived(problem, steps):
        lacks(f"closed form: {reason}")
    whole = len(steps) <= MOST_WHOLE_STEPS and not _models(problem, steps)
    whole = whole and all(len(step) == 1 for step in steps)
    stratum, ends = _ends(problem, steps, in_steps=not whole)
    if whole and operations(ends[0]) > MOST_WHOLE_OPERATIONS:
        stratum, ends = _ends(problem, steps, in_steps=True)
    notes = ["A star marks a variable as it was recorded."] * bool(stratum.recorded)
    notes += ["Probabilities are those of the selected sample."] * bool(problem.relaxed(Selected))
    if steps or any(isinstance(each, MTR | MTS) for each in problem.assumptions):
        notes.append("It holds where the data fit the assumptions.")
    stratum.abbreviates = recurs(*ends, *stratum.steps.values())
    formulas = [stratum.formula(end, "effect", notes, from_data=True) for end in ends]
    return BoundsFormula(*formulas) if formulas[1:] else formulas[0]


@dataclass(frozen=True, eq=False)
class AgreesWithModel:
    """Guards one end (``side`` 0 or 1) of a formula, at the ``data``'s values, by the model's sets."""

    surface: Surface
    side: int
    data: Mapping[sympy.Symbol, Any]
    before: Guard | None

    def __call__(self, known: Mapping[sympy.Symbol, Any], result: Any) -> None:
        if self.before is not None:
            self.before(known, result)
        if not all(np.array_equal(known.get(s, value), value) for s, value in self.data.items()):
            return
        parameters = self.surface.parameters
        given = np.broadcast_arrays(result, *(known.get(p.symbol, p.start) for p in parameters))
        values, *columns = np.array(given, dtype=float).reshape(len(given), -1)
        for parameter, column in zip(parameters, columns, strict=True):
            parameter.check(column.min())
            parameter.check(column.max())
        points = np.array(columns).reshape(len(columns), len(values)).T
        sets = self.surface.sets(points)
        ends = (sets.lower, sets.upper)[self.side]
        size = max(map(abs, self.data.values()), default=1.0)
        if (wrong := ~np.isclose(values, ends, rtol=1e-8, atol=1e-9 * size)).any():
            at = assignments(dict(zip(self.surface.names, points[wrong.argmax()], strict=True)))
            why = (
                "the set is empty"
                if np.isnan(ends[wrong.argmax()])
                else "the model's estimate is not the formula at the data's cells"
            )
            raise Refused(f"At {at} {why}. Use model.at() or model.grid().")


def held_to(surface: Surface, formula: Formula | BoundsFormula) -> Formula | BoundsFormula:
    """Return the formula, made to refuse wherever it is not what the surface gives."""
    parameters = {each.symbol for each in surface.parameters}
    ends = [formula] if isinstance(formula, Formula) else [formula.lower, formula.upper]
    values = {s: value for end in ends for s, value in end.explicit.values.items()}
    data = {symbol: value for symbol, value in values.items() if symbol not in parameters}

    def guard(side: int, end: Formula) -> Formula:
        agrees = AgreesWithModel(surface, side, data, end.guard)
        return replace(end, guard=agrees, parameters=frozenset(parameters))

    guarded = [end.changed(partial(guard, side)) for side, end in enumerate(ends)]
    return BoundsFormula(*guarded) if guarded[1:] else guarded[0]


def formula_on_cells(
    problem: Problem, steps: Sequence[Step], surface: Surface
) -> Formula | BoundsFormula:
    """Return the formula of a fitted model, which must be a function of the data's cells."""
    if reason := why_not_derived(problem, steps):
        lacks(f"closed form: {reason}")
    try:
        if not ObservedCells(problem, problem.covariates).discrete(*problem.covariates):
            raise Refused("Some covariate is continuous.")
        formula = held_to(surface, derived_formula(problem, steps))
        formula.evaluate(dict(zip(surface.names, surface.neutral, strict=True)))
    except Refused:
        lacks(
            "closed form in these data, since its estimate comes from more than the means of cells. "
            "The same study without data gives the formula that it estimates"
        )
    return formula


class SymbolicSurface(Surface):
    """A model of a study without data: it has a formula, and no numbers."""

    def __init__(self, problem: Problem, steps: Sequence[Step]) -> None:
        self.problem = problem
        self.steps = steps
        self.parameters = problem.parameters
        shapes = (*problem.assumed(MTR), *problem.assumed(MTS), *problem.assumed(Support))
        self.basis = Basis("Standardisation, in symbols", uses=shapes)

    def sets(self, points: Floats) -> Sets:
        raise Refused(NO_DATA)

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        raise Refused(NO_DATA)

    def formula(self) -> Formula | BoundsFormula:
        return derived_formula(self.problem, self.steps)
