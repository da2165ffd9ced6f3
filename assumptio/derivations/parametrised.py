"""The formula of a model whose Support or Restrict holds parameters, from that of a plain one.

A parameter that only adds to one side of a Restrict is a slack in it, and the terms of a linear
program's bounds are the same at any slack. Bounds on means move with the outcome's units, so those on
any range [a, b] follow from those on one range, by the affine map between the two.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import sympy

from assumptio.algebra.domain import SymbolDomain, SymbolRange
from assumptio.algebra.rational import extreme
from assumptio.algebra.shortest import simplest
from assumptio.data.sources import Data
from assumptio.derivations.corrections import held_to
from assumptio.derivations.observed import ObservedCells
from assumptio.errors import Refused
from assumptio.language.assumptions.base import Levels, Support
from assumptio.language.assumptions.shape import (
    MIV,
    MTR,
    MTS,
    Instrument,
    MeanIndependent,
    Restrict,
)
from assumptio.language.estimands import ATE, ATT
from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.parametrised import Parametrised, filled_in
from assumptio.language.relaxations.violated import Violated
from assumptio.language.symbolic import exact
from assumptio.language.terms import Node, Quantity
from assumptio.problem.engine import Solve
from assumptio.problem.problem import Problem
from assumptio.results.formula import BoundsFormula, Formula
from assumptio.results.manipulation import domain_of, swapped, with_value
from assumptio.results.protocols import ClosedForms
from assumptio.results.surface import Surface, lacks

_ON_MEANS = MTR | MTS | MIV | MeanIndependent | Instrument


def whole_range(problem: Problem) -> tuple[int, int]:
    """Return whole numbers that enclose the outcomes; 0 and 1 if there are none."""
    if not isinstance(problem.data, Data):
        means = [v for key, v in getattr(problem.data, "values", ()) if key.node.op == "E"]
        return math.floor(min([0, *means])), math.ceil(max([1, *means]))
    column = problem.read([problem.outcome])[problem.outcome]
    numbers = column.numbers()[~column.missing]
    return math.floor(numbers.min()), math.floor(numbers.max()) + 1


def _plain_formula(problem: Problem, solve: Solve) -> BoundsFormula:
    formula = solve(problem).part(ClosedForms).formula()
    return formula if isinstance(formula, BoundsFormula) else BoundsFormula(formula, formula)


def _with_slacks(problem: Problem, opened: Parametrised, solve: Solve) -> BoundsFormula:
    start = {each.name: each.start for each in opened.parameters}
    slacks = {}
    doubts: list[Violated] = []
    for rule in opened.assumptions:
        assert isinstance(rule, Restrict)
        numeric: Any = filled_in(rule, start)
        for open_one, plain in zip(rule.inequalities, numeric.inequalities, strict=True):
            doubts.append(Violated(Restrict(plain), name=f"slack of restriction {len(doubts)}"))
            room = [Quantity(Node("-", (each.larger, each.smaller))) for each in (open_one, plain)]
            slacks[doubts[-1].parameters[0].symbol] = room[0] - room[1]
    others = problem.without(opened)
    bounds = _plain_formula(replace(others, relaxations=(*others.relaxations, *doubts)), solve)
    return bounds.changed(lambda end: _with_slack_values(end, problem, slacks))


def _with_slack_values(
    end: Formula, problem: Problem, slacks: Mapping[sympy.Symbol, Quantity]
) -> Formula:
    swap = {}
    for symbol, slack in slacks.items():
        end, expr = with_value(end, slack)
        swap[symbol] = sympy.expand(expr)
    used = set().union(*(expr.free_symbols for expr in swap.values()))
    measures = [each for each in end.quantities if each.symbol in used]
    if any(
        each.node.intervened or (each.node.op == "E" and each.node.args[0].op != "var")
        for each in measures
    ):
        lacks("closed form, since a parameter multiplies a quantity that the data do not give")
    cells = ObservedCells(problem, [name for each in measures for name in each.node.variables])
    values = {
        each.symbol: cells.value(each) for each in measures if cells.holds(*each.node.variables)
    }
    end = swapped(replace(end, values={**end.values, **values}), swap)
    return replace(end, expr=simplest(end.expr, domain_of(end)))


def _affine(expr: sympy.Expr, scale: sympy.Expr, shift: sympy.Expr) -> sympy.Expr:
    """Return shift + scale * expr for a positive scale, which goes inside each maximum."""
    if isinstance(expr, sympy.Max | sympy.Min):
        return extreme(expr.func, (_affine(term, scale, shift) for term in expr.args))
    if expr.is_Add and expr.has(sympy.Max, sympy.Min):
        return shift + sympy.Add(*(_affine(term, scale, sympy.S.Zero) for term in expr.args))
    for factor in expr.args if expr.is_Mul else ():
        if factor.has(sympy.Max, sympy.Min):
            return shift + expr / factor * _affine(factor, scale, sympy.S.Zero)
    return shift + scale * expr


def _is_one_mean(problem: Problem) -> bool:
    node = problem.estimand.quantity.node
    return node.op == "E" and node.args[0].op == "var" and node.args[0].args[0] == problem.outcome


def _moves_with_units(problem: Problem) -> bool:
    """Whether all that is declared is unchanged by a change of the outcome's units."""
    rules = [a for a in problem.assumptions if not a.about_estimation and not isinstance(a, Levels)]
    rules += [getattr(each, "assumption", None) for each in problem.relaxations]  # type: ignore[misc]
    listed = any(each.variable == problem.outcome for each in problem.assumed(Levels))
    of_means = isinstance(problem.estimand, ATE | ATT) or _is_one_mean(problem)
    return of_means and not listed and all(isinstance(rule, _ON_MEANS) for rule in rules)


def _on_any_range(problem: Problem, opened: Parametrised, solve: Solve) -> BoundsFormula:
    support: Any = opened.assumptions[0]
    others = problem.without(opened)
    ends = [
        end.symbol if isinstance(end, Parameter) else exact(end) for end in (support.lo, support.hi)
    ]
    if (
        len(opened.assumptions) > 1
        or not _moves_with_units(others)
        or any(e.is_infinite for e in ends)
    ):
        lacks("closed form: one is derived for a finite Support, with assumptions on means alone")
    least, most = whole_range(problem)
    bounds = _plain_formula(
        replace(others, assumptions=(*others.assumptions, Support(least, most))), solve
    )
    scale = (ends[1] - ends[0]) / (most - least)
    shift = ends[0] - scale * least if _is_one_mean(problem) else sympy.S.Zero
    slacks = [each.parameters[0].symbol for each in problem.relaxed(Violated) if not each.by_share]

    def moved(end: Formula) -> Formula:
        used = [each for each in end.quantities if each.symbol in end.symbols]
        if not all(
            each.node.op == "E" or problem.outcome not in each.node.variables for each in used
        ) or len(used) + len(others.parameters) < len(end.symbols):
            lacks("closed form, since its bounds rest on more than the outcome's means")
        swap = {
            each.symbol: least + (each.symbol - ends[0]) / scale
            for each in used
            if each.node.op == "E"
        }
        end = swapped(end, swap | {slack: slack / scale for slack in slacks})
        facts = (*end.domain.positive, ends[1] - ends[0])
        end = replace(end, domain=replace(end.domain, positive=facts))
        # Differences are turned as they are for a low first end and a high second one.
        apart = {ends[0]: SymbolRange(upper=-1.0), ends[1]: SymbolRange(lower=2.0)}
        domain = SymbolDomain({**domain_of(end).ranges, **apart})
        return replace(end, expr=simplest(_affine(end.expr, scale, shift), domain))

    return bounds.changed(moved)


def parametrised_formula(
    surface: Surface, problem: Problem, solve: Solve
) -> Formula | BoundsFormula:
    """Return the bounds, with the assumptions' parameters as symbols."""
    (opened,) = problem.relaxed(Parametrised)
    ranged = [each for each in opened.assumptions if isinstance(each, Support)]
    if ranged and len(opened.assumptions) > 1:
        lacks("closed form with parameters in both a Support and another assumption")
    bounds = (_on_any_range if ranged else _with_slacks)(problem, opened, solve)
    if problem.data is None:
        return bounds
    formula = held_to(surface, bounds)
    if ranged:  # an outcome whose levels are known has no use for a wider range
        least, most = whole_range(problem)
        wider = {
            end.name: v
            for end, v in zip((ranged[0].lo, ranged[0].hi), (least - 1, most + 1), strict=True)
            if isinstance(end, Parameter) and end.lower <= v <= end.upper
        }
        try:
            formula.evaluate({**dict(zip(surface.names, surface.neutral, strict=True)), **wider})
        except Refused as refusal:
            lacks(f"closed form in the ends of its Support. {str(refusal).rstrip('.')}")
    return formula
