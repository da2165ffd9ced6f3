"""The constraints of the graph's independences, and of the marginal sensitivity model.

Write v_d(j, k) = P(Y(0) = j, Y(1) = k | T = d, x). No confounding says that v_0 = v_1. The MSM (Tan
2006) says that v_0 <= L v_1 and v_1 <= L v_0. With a share of units exempt, v_d = u_d + w_d with both
parts nonnegative: the limit binds u alone, and w has at most that share of the population's mass.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator

import numpy as np

from assumptio.engines.convex.formulation import Constraint, Formulation, ParameterRange
from assumptio.engines.convex.structure import Names
from assumptio.engines.convex.unknowns import ConstraintRows
from assumptio.language.terms import Node
from assumptio_solvers.cell_programs import AffineForms, parameter_factor, reciprocal

MOST_ODDS = 1e6  # the solver cannot hold 1 / Lambda beyond it
THE_MSM = "the marginal sensitivity model"
EXEMPT = "the share exempt from the marginal sensitivity model"


def of_treatment(formulation: Formulation) -> Iterator[Constraint]:
    """Yield what is assumed of the treatment's confounding."""
    layout = formulation.layout
    if layout.odds is not None:
        yield from _limit_on_odds(formulation, parameter_factor(layout.odds))
    elif layout.exchangeable is not None:
        rows = _independence(formulation, layout.exchangeable, (layout.treatment,))
        yield Constraint("no confounding", rows)


def of_instruments(formulation: Formulation) -> Iterator[Constraint]:
    """Yield the instruments' independence, unless the response types already hold it."""
    layout = formulation.layout
    if layout.kind in ("types", "generated"):
        return
    doubted = tuple(z for z, _ in layout.doubted_edges)
    if firm := tuple(z for z in layout.instruments if z not in doubted):
        given = (*layout.instrument_strata, *doubted)
        yield Constraint("the instrument", _independence(formulation, given, firm))


def _independence(formulation: Formulation, given: Names, varying: Names) -> ConstraintRows:
    """Return rows that make the potential outcomes, or their means, independent of ``varying``."""
    if formulation.layout.kind == "means":
        rises = formulation.rises_in_means(given, varying)
        return ConstraintRows(rises.form, rises.count, equal=True)
    lower, upper = formulation.joint_distributions(given, varying)
    return ConstraintRows(upper.form - lower.form, lower.count, equal=True)


def _limit_on_odds(formulation: Formulation, odds: int) -> Iterator[Constraint]:
    layout = formulation.layout
    arms = formulation.joint_distributions(layout.exchangeable or (), (layout.treatment,))
    count = arms[0].count
    if layout.exempt is None:
        control, treated = (arm.form for arm in arms)
    else:
        exempt = formulation.new_columns(2 * count).reshape(2, count)
        control, treated = (
            arm.form - AffineForms.of(np.arange(count), columns)
            for arm, columns in zip(arms, exempt, strict=True)
        )
        # The two rows below keep u from being negative only where Lambda exceeds 1.
        yield Constraint(EXEMPT, ConstraintRows(control, count))
        yield Constraint(EXEMPT, ConstraintRows(treated, count))
        mass = ConstraintRows(_exempt_mass(formulation, exempt) * -1, 1)
        yield Constraint(EXEMPT, mass, parameter_factor(layout.exempt), is_budget=True)
    for one, other in ((control, treated), (treated, control)):
        rows = ConstraintRows(one - other.times(reciprocal(odds)), count)
        yield Constraint(THE_MSM, rows, applies=ParameterRange(odds, 1.0, MOST_ODDS))
    if layout.exempt is None and not layout.imperfect_records:
        beyond = ParameterRange(odds, np.nextafter(MOST_ODDS, np.inf), sys.float_info.max)
        yield Constraint(THE_MSM, _same_support(formulation), applies=beyond)


def _exempt_mass(formulation: Formulation, columns: np.ndarray) -> AffineForms:
    """Return the population's share in these columns, which are shares within each arm and stratum."""
    layout = formulation.layout
    given = layout.exchangeable or ()
    names = (*given, layout.treatment)
    shares = formulation.statistics.probability(names, (), formulation.statistics.seen(names)[1])
    groups = np.array(formulation.pairs(given, (layout.treatment,)))
    each = columns.shape[1] // max(groups.shape[1], 1)
    return AffineForms.of(0, columns.ravel(), 1.0, np.repeat(shares[groups].ravel(), each))


def _same_support(formulation: Formulation) -> ConstraintRows:
    """Return what is left of any finite limit: an outcome that one arm never shows, the other lacks."""
    layout = formulation.layout
    statistics = formulation.statistics
    given = layout.exchangeable or ()
    levels = layout.variables[layout.outcome].labels
    forms = []
    for arm, potential in enumerate(formulation.unknowns.potential()):
        tests = [Node("==", (potential, Node("const", (y,)))) for y in levels]
        classes = formulation.unknowns.classes(tests, given)
        level = np.argmax(classes.values, axis=0)
        codes = {**classes.codes, layout.treatment: arm, layout.outcome: level}
        shown = statistics.probability([layout.outcome], (*given, layout.treatment), codes)
        never = (shown >= 0) & (statistics.values()[shown] == 0)
        forms.append(AffineForms.of(0, classes.column, -1.0 * never))
    return ConstraintRows(AffineForms.sum(forms), 1)
