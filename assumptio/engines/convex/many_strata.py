"""Intervals for a program on many strata, from the same program solved one stratum at a time."""

from __future__ import annotations

from assumptio.engines.convex.conditional.canonicalisation import read_conditional
from assumptio.engines.convex.conditional.surface import ConditionalSurface
from assumptio.engines.convex.layout import Layout
from assumptio.errors import Refused
from assumptio.problem.engine import Solve
from assumptio.results.surface import Surface

MANY_STRATA = 8


def cross_fitted_intervals(layout: Layout, solve: Solve) -> Surface | None:
    """Return a surface with the same sets and cross-fitted intervals, if the strata are many."""
    problem = layout.problem
    covariates = [name for name in layout.strata if name not in layout.instruments]
    if layout.table is None or layout.dropped or layout.signed:
        return None
    if len(layout.table.strata(covariates)[1]) < MANY_STRATA:
        return None
    try:
        study = read_conditional(problem)
        held = {*study.covariates, study.assigned, layout.treatment, layout.outcome}
        same = held == {*layout.variables, layout.outcome} and set(study.covariates) <= set(
            covariates
        )
        exact_form = study.outcome_form in ("levels", "means", "closed form")
        if not (same and exact_form and study.on_cells) or study.left_out:
            return None
        if layout.odds is None and layout.exchangeable is not None:
            return None  # the shapes then only test the adjusted estimate, or bound what it cannot
        return ConditionalSurface(study, solve, on_cells=True)
    except Refused:
        return None
