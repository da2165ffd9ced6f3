"""A model's formula as its user gets it: with its notation and, if identified, what identifies it."""

from contextlib import suppress
from dataclasses import replace

import sympy

from assumptio.algebra.rational import substituted
from assumptio.data.summaries import Published
from assumptio.derivations.identifying import identifying_expression
from assumptio.derivations.symbols import ESTIMATE, described, estimate_formula
from assumptio.display.digits import is_point
from assumptio.display.notation import Notation
from assumptio.errors import Refused
from assumptio.language.estimands import ATE, ATT, LATE, Contrast, Mean, OddsRatio, Query, RiskRatio
from assumptio.language.mediation import Mediated
from assumptio.language.sums import Summed
from assumptio.problem.problem import Problem
from assumptio.results.formula import BoundsFormula, Formula
from assumptio.results.protocols import ClosedForms
from assumptio.results.surface import ONLY_POINT, Surface

_OF_MEANS = ATE | ATT | RiskRatio | OddsRatio | Mean | LATE | Contrast | Mediated | Query
_SUM_OR_INTEGRAL = "A sum over a continuous variable is an integral."


def _point(surface: Surface) -> float | None:
    """Return the one value in the estimated set, or None if it has more."""
    sets = surface.sets(ONLY_POINT)
    return float(sets.lower[0]) if is_point(sets.lower[0], sets.upper[0]) else None


def _is_bare(formula: Formula) -> bool:
    """Whether a formula is just the estimate, or a sum over cells that one sign could stand for."""
    cells = {each.symbol for each in formula.quantities if each.node.op in ("E", "P")}
    return (
        formula.computed is None
        and bool(formula.symbols)
        and set(formula.symbols) <= {ESTIMATE, *cells}
    )


def _with_risks(formula: Formula, problem: Problem) -> Formula:
    """Write an odds ratio in its two risks, which it would otherwise repeat."""
    over, under = (
        [each for each in sympy.Mul.make_args(half) if isinstance(each, Summed)]
        for half in sympy.fraction(formula.expr)
    )
    if not isinstance(problem.estimand, OddsRatio) or len(over + under) != 2:
        return formula
    symbols = [sympy.Symbol(f"risk {arm}") for arm in (0, 1)]
    meanings = "the risk under control", "the risk under treatment"
    notation = {symbol: Notation(f"R_{arm}", meanings[arm]) for arm, symbol in enumerate(symbols)}
    return replace(
        formula,
        expr=substituted(formula.expr, zip(under + over, symbols, strict=True)),
        steps=tuple(zip(symbols, under + over, strict=True)),
        notation={**formula.notation, **notation},
    )


def _shown_as(formula: Formula, problem: Problem, surface: Surface, expr: sympy.Expr) -> Formula:
    notes = [_SUM_OR_INTEGRAL] * expr.has(Summed)
    if problem.data is not None:
        notes = [f"It is estimated thus: {surface.basis.estimator}."]
    shown = replace(formula, expr=expr, steps=(), notes=tuple(notes), computed=formula)
    return _with_risks(shown, problem)


def _may_be_identified(problem: Problem) -> bool:
    asks_means = isinstance(problem.estimand, _OF_MEANS) and not isinstance(problem.data, Published)
    return asks_means and not problem.relaxations


def _identified(
    problem: Problem, surface: Surface, formula: Formula | BoundsFormula
) -> Formula | BoundsFormula:
    """Return the identifying formula, if there is one, to be worked out as the surface's own is."""
    ends = [formula.lower, formula.upper] if isinstance(formula, BoundsFormula) else [formula]
    if not _may_be_identified(problem):
        return formula
    if (expr := identifying_expression(problem)) is None or not all(map(_is_bare, ends)):
        return formula
    if isinstance(formula, Formula):
        return _shown_as(formula, problem, surface, expr)
    if problem.data is not None:
        one_value = _point(surface) is not None
    else:  # the graph alone does not rule out defiers
        one_value = not isinstance(problem.estimand, LATE) or ends[0].expr == ends[1].expr
    if not one_value:
        return formula
    return BoundsFormula(*(_shown_as(end, problem, surface, expr) for end in ends))


def _identified_alone(problem: Problem, surface: Surface) -> Formula | None:
    """Return the identifying formula of a study whose surface has no closed form, if it has one."""
    if not _may_be_identified(problem) or (expr := identifying_expression(problem)) is None:
        return None
    if problem.data is not None:
        if (value := _point(surface)) is None:
            return None
        return _shown_as(estimate_formula(value, surface.basis.estimator), problem, surface, expr)
    shown = _shown_as(Formula(expr), problem, surface, expr)
    notes = ["It takes there to be no defiers."] * isinstance(problem.estimand, LATE)
    shown = replace(shown, computed=None, notes=(*notes, *shown.notes))
    return shown if expr.has(Summed) else replace(shown, computed=shown.written_out())


def model_formula(problem: Problem, surface: Surface) -> Formula | BoundsFormula:
    """Return the closed form of a model's sets."""
    try:
        formula = surface.part(ClosedForms).formula()
    except Refused:
        with suppress(Refused):
            if (identified := _identified_alone(problem, surface)) is not None:
                return _finished(identified, problem, surface)
        raise
    return _finished(_identified(problem, surface, formula), problem, surface)


def _finished(
    formula: Formula | BoundsFormula, problem: Problem, surface: Surface
) -> Formula | BoundsFormula:
    neutral = {each.name: each.neutral for each in surface.parameters if each.neutral is not None}
    null = surface.basis.null or 0.0
    symbols = frozenset(each.symbol for each in surface.parameters)
    return formula.given(neutral).changed(
        lambda each: replace(described(each, problem), null=null, parameters=symbols)
    )
