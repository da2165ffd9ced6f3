"""The bias of standardisation when the outcome is linear in a confounder U that is left out.

It is U's effect times its mean imbalance between the arms (VanderWeele and Arah 2011),

    γ Σ_X (E[U | T = 1, X] - E[U | T = 0, X]) P(X).
"""

from collections.abc import Sequence
from dataclasses import replace

import sympy

from assumptio.derivations.biases import adjusted_for, omitted_confounders
from assumptio.derivations.observed import ObservedCells
from assumptio.derivations.standardising import arms_of, target_of
from assumptio.derivations.stratum import SymbolicStratum
from assumptio.display.notation import Notation, Role
from assumptio.errors import Refused, listing
from assumptio.estimation.regression import regress
from assumptio.language.estimands import ATE, ATT
from assumptio.language.estimators.base import Estimator
from assumptio.language.notation import path_coefficient
from assumptio.language.terms import coef
from assumptio.problem.problem import Problem
from assumptio.results.formula import Formula


def _are_edges(problem: Problem, regressors: Sequence[str], omitted: Sequence[str]) -> bool:
    """Whether the confounders' slopes in the outcome's regression are coefficients of the graph."""
    parents = problem.graph.parents(problem.outcome)
    joined = any(problem.outcome in ends for ends in problem.graph.bidirected)
    return set(omitted) <= parents <= set(regressors) and not joined


def _slopes(cells: ObservedCells, regressors: Sequence[str], omitted: Sequence[str]) -> list[float]:
    """Return the confounders' slopes, which come first, if the rows hold the confounders."""
    table = cells.table
    if table is None or not cells.holds(*omitted):
        return []
    as_numbers = {u: replace(table[u], values=table[u].numbers(), labels=None) for u in omitted}
    design = replace(table, columns={**table.columns, **as_numbers}).design(regressors)
    return list(
        regress(design, table[cells.problem.outcome].numbers(), table.sampling).slopes.tolist()
    )


def _imbalance(stratum: SymbolicStratum, name: str) -> sympy.Expr:
    binary = stratum.cells.binary(name)
    control, treated = (
        stratum.probability({name: 1}, arm) if binary else stratum.mean(name, arm)
        for arm in arms_of(stratum)
    )
    gap = stratum.average(treated - control, target_of(stratum))
    notation = Notation(r"\delta_{@0}", "the mean imbalance in @0", (name,))
    return stratum.named(gap, f"imbalance({name})", notation, varies=False)


def linear_outcome_bias(problem: Problem, estimator: Estimator) -> Formula:
    """Return the standardised contrast minus the effect."""
    if not isinstance(problem.estimand, ATE | ATT) or problem.estimand.given is not None:
        raise Refused("Under Linear(), the bias is derived for an ATE or an ATT with no subgroup.")
    given = adjusted_for(problem, estimator)
    if not (omitted := omitted_confounders(problem, given)):
        return Formula(sympy.S.Zero, name="bias", notes=("The adjustment set is valid.",))
    outcome = problem.outcome
    regressors = [*omitted, problem.treatment, *given]
    cells = ObservedCells(problem, [*given, *omitted])
    stratum = SymbolicStratum(cells, given)
    edges = [coef(u, outcome) for u in omitted if _are_edges(problem, regressors, omitted)]
    effects = [edge.symbol for edge in edges] or [
        sympy.Symbol(f"slope({u}, {outcome})") for u in omitted
    ]
    for effect, u in zip(effects, omitted, strict=True):
        slope = Notation(r"\gamma_{@0}", "the slope of @1 on @0", (u, outcome), Role.PARAMETER)
        stratum.notation[effect] = path_coefficient(u, outcome) if edges else slope
    bias = sympy.Add(
        *(effect * _imbalance(stratum, u) for effect, u in zip(effects, omitted, strict=True))
    )
    note = f"The outcome is linear in {listing(omitted)}, the treatment and the covariates."
    formula = stratum.formula(bias, "bias", [note], from_data=True)
    formula = formula.changed(lambda each: replace(each, quantities=(*each.quantities, *edges)))
    return formula.given(dict(zip(effects, _slopes(cells, regressors, omitted), strict=False)))
