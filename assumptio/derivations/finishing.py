"""A model's formula as its user gets it: with its notation and, if identified, what identifies it."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import sympy

from assumptio.algebra.rational import substituted
from assumptio.data.summaries import Published
from assumptio.derivations.identifying import identifying_expression
from assumptio.derivations.symbols import ESTIMATE, described, estimate_formula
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
    return float(sets.lower[0]) if np.isclose(sets.lower[0], sets.upper[0], 1e-9, 1e-12) else None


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
    notes = list(formula.notes)
    if problem.data is not None:
        notes.insert(0, f"It is estimated thus: {surface.basis.estimator}.")
    elif expr.has(Summed):
        notes.insert(0, _SUM_OR_INTEGRAL)
    shown = replace(formula, expr=expr, steps=(), notes=tuple(notes), computed=formula)
    return _with_risks(shown, problem)


def _identified(
    problem: Problem, surface: Surface, formula: Formula | BoundsFormula | None
) -> Formula | BoundsFormula | None:
    """Return the identifying formula, which is worked out as the surface's own is; or None."""
    if (
        problem.relaxations
        or isinstance(problem.data, Published)
        or not isinstance(problem.estimand, _OF_MEANS)
    ):
        return None
    ends = [formula.lower, formula.upper] if isinstance(formula, BoundsFormula) else [formula]
    if formula is not None and not all(map(_is_bare, ends)):  # type: ignore[arg-type]
        return None
    if (expr := identifying_expression(problem)) is None:
        return None
    if not isinstance(formula, Formula):
        if problem.data is not None and _point(surface) is None:
            return None
        # The graph alone does not rule out defiers.
        if (
            problem.data is None
            and isinstance(problem.estimand, LATE)
            and (formula is None or len(set(formula.expr)) > 1)
        ):
            return None
    if formula is None:
        formula = estimate_formula(
            None if problem.data is None else _point(surface), surface.basis.estimator
        )
    show = partial(_shown_as, problem=problem, surface=surface, expr=expr)
    return (
        show(formula)
        if isinstance(formula, Formula)
        else BoundsFormula(show(formula.lower), show(formula.upper))
    )


def model_formula(problem: Problem, surface: Surface) -> Formula | BoundsFormula:
    """Return the closed form of a model's sets."""
    try:
        own = surface.part(ClosedForms).formula()
    except Refused:
        with suppress(Refused):
            if (formula := _identified(problem, surface, None)) is not None:
                return _finished(formula, problem, surface)
        raise
    return _finished(_identified(problem, surface, own) or own, problem, surface)


def _finished(
    formula: Formula | BoundsFormula, problem: Problem, surface: Surface
) -> Formula | BoundsFormula:
    neutral = {each.name: each.neutral for each in surface.parameters if each.neutral is not None}
    null = surface.basis.null or 0.0
    return formula.given(neutral).changed(lambda each: replace(described(each, problem), null=null))
