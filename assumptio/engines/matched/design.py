"""Optimal matching of a study's rows, blind to their outcomes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from assumptio.data.notes import RowsNote
from assumptio.data.ordering import by_first_appearance
from assumptio.data.table import Table
from assumptio.engines.matched.balance import Arms
from assumptio.engines.matched.covariates import blind_order, covariate_matrix
from assumptio.engines.matched.data import MatchedData, Plan
from assumptio.engines.matched.distance import Caliper, Distance
from assumptio.engines.matched.sets import check_design, check_modifiers, two_arms
from assumptio.errors import InputError, Refused, listing
from assumptio.estimation.terms import Equation
from assumptio.language.assumptions.base import CompleteCases
from assumptio.problem.problem import Problem
from assumptio_solvers import matching
from assumptio_solvers.arrays import Floats, Integers, Mask

MAX_DISTANCES = 250_000_000
_MISMATCH = 10  # times the largest distance: what a mismatch adds to the reported total


@dataclass(frozen=True, eq=False)
class Matching:
    """An optimal match, with a count of its treated-control ``comparisons``."""

    data: MatchedData
    total_distance: float
    comparisons: int
    mismatched: int


def _total_controls(plan: Plan, treated: int, controls: int) -> int:
    """Return how many controls to use, or say why no match is possible."""
    assert plan.ratio is not None
    least, most = plan.ratio
    if treated * least > controls:
        if plan.keeps_caliper and plan.total is None:
            return controls
        fewer = f"controls={controls // treated}, " * (controls >= treated)
        raise InputError(
            f"No such match exists: {treated:,} treated units with {least} each need "
            f"{treated * least:,} controls, and there are {controls:,}. Use {fewer}controls='full', "
            "or a caliper=, or swap the arms with contrast=."
        )
    limit = min(treated * most, controls)
    if plan.total is None:
        middle = (least + most) // 2
        return min(limit, treated * middle if middle > least else treated * (least + most) // 2)
    if not treated * least <= plan.total <= limit:
        raise InputError(
            f"No such match exists: total_controls must be from {treated * least:,} to {limit:,} "
            f"for {treated:,} treated units and {controls:,} controls; got {plan.total:,}."
        )
    return plan.total


def _read(problem: Problem, plan: Plan) -> tuple[Table, Mask, list[str]]:
    """Return the rows in a blind order, which are treated, and the variables matched on."""
    check_design(problem, "Matching")
    if "sets" in problem.data.roles:  # type: ignore[union-attr]
        raise Refused("These data are matched already; match a study whose data have no sets=.")
    constraints = [*plan.almost_exact, *plan.near_fine]
    check_modifiers(problem, constraints)
    if not (names := list(dict.fromkeys([*problem.covariates, *constraints]))):
        raise InputError(
            "There is nothing to match on: the adjustment set is empty. Draw the covariates in "
            "the graph, or name them with adjust=."
        )
    table = problem.table(names, missing_outcome=not problem.assumed(CompleteCases))
    for name in plan.near_fine:
        if not table[name].discrete and 2 * len(table[name].seen) > len(table):
            raise InputError(
                f"Near-fine balance needs categories, and {name!r} takes "
                f"{len(table[name].seen):,} values. Cut it into bands first."
            )
    table, treated = two_arms(problem, table)
    order = blind_order(problem, table)
    return table.take(order), treated[order], names


def _solve(
    costs: Floats, plan: Plan, total: int, levels: tuple[Integers, Integers] | None
) -> matching.Edges:
    """Return the best edges. A kept caliper first settles which treated units can be matched."""
    if plan.ratio is None:
        return matching.full_match(costs)
    if not plan.keeps_caliper:
        return matching.ratio_match(costs, plan.ratio, total, levels)
    kept, partners = matching.pair_match(costs)
    if plan.ratio == (1, 1) and levels is None:
        return kept, partners
    if plan.total is None:
        total = _total_controls(plan, len(kept), costs.shape[1])
    levels = None if levels is None else (levels[0][kept], levels[1])
    rows, columns = matching.extend_pairs(costs[kept], partners, plan.ratio, total, levels)
    return kept[rows], columns


def _set_numbers(size: int, edges: Integers) -> Integers:
    """Return each row's set, numbered from 0, or -1 if it is in none."""
    shared = np.bincount(edges[:, 1])[edges[:, 1]] > 1
    centres = np.where(shared, edges[:, 1], edges[:, 0])
    sets = np.full(size, -1)
    sets[edges] = np.unique(centres, return_inverse=True)[1][:, None]
    return sets


def _caliper_notes(caliper: Caliper, plan: Plan, treated: Mask, edges: Integers) -> Iterator[str]:
    """Say what the caliper cost: units, controls, or comparisons beyond it."""
    if caliper.separated:
        yield "Some fitted propensities are 0 or 1: those units have no like in the other arm."
    counts = np.bincount(edges[:, 0], minlength=len(treated))[treated]
    if left_out := (counts == 0).sum():
        yield RowsNote(
            f"Left out {left_out:,} of {len(counts):,} treated units, for want of a control within "
            "the caliper. The effect is that among the others."
        )
    if plan.ratio and (short := ((counts > 0) & (counts < plan.ratio[0])).sum()):
        yield f"The caliper leaves {short:,} treated units with fewer than {plan.ratio[0]} controls."
    if plan.total and len(edges) < plan.total:
        yield f"Only {len(edges):,} of the {plan.total:,} controls asked for could be matched."
    if beyond := np.count_nonzero(caliper.excess(*edges.T)):
        yield f"{beyond:,} of {len(edges):,} treated-control comparisons lie beyond the soft caliper."


def _caliper(
    problem: Problem, plan: Plan, table: Table, treated: Mask, regressors: Floats
) -> Caliper | None:
    """Fit the propensity score of the caliper, on the study's terms if it has them."""
    if plan.caliper is None:
        return None
    if problem.terms is not None:
        regressors = Equation(problem, table, problem.covariates).design.matrix
    return Caliper.fit(regressors, treated, plan.caliper, plan.caliper_scale, plan.caliper_penalty)


def optimal_match(problem: Problem, plan: Plan, alike: Sequence[Integers] = ()) -> Matching:
    """Match a problem's rows. ``alike`` adds almost-exact codes, one for each row of the data."""
    table, treated, names = _read(problem, plan)
    rows, columns = np.flatnonzero(treated), np.flatnonzero(~treated)
    if len(rows) * len(columns) > MAX_DISTANCES:
        raise InputError(
            f"{len(rows):,} treated units by {len(columns):,} controls is more than the limit of "
            f"{MAX_DISTANCES:,} distances. Match within strata, one at a time, and join the sets."
        )
    total = len(table) if plan.ratio is None else _total_controls(plan, len(rows), len(columns))
    covariates = covariate_matrix(table, problem.covariates)
    caliper = _caliper(problem, plan, table, treated, covariates)
    distance = Distance(covariates, caliper)
    exact = [table.strata([name])[0] for name in plan.almost_exact]
    exact += [codes[table.origin] for codes in alike]
    levels = None
    if plan.near_fine:
        codes = by_first_appearance(table.strata(plan.near_fine)[0])
        levels = codes[rows], codes[columns]
    fixed = plan.ratio is not None and plan.ratio[0] == plan.ratio[1]
    if fixed and distance.points.shape[1] == 1 and not (caliper or exact or levels):
        # On a line every treated unit competes for the same controls, and an assignment is cubic.
        line = distance.points[:, 0]
        chosen = matching.line_match(line[rows], line[columns], total // len(rows))
        largest = 0.0  # it prices mismatches, and there are none
    else:
        costs = distance.between(rows, columns)
        if (largest := matching.largest_finite(costs)) < 0:
            raise Refused(
                f"No treated unit has a control within a caliper of {plan.caliper:g}: the arms do "
                f"not overlap in {listing(problem.covariates)}. Widen the caliper."
            )
        for codes in exact:  # one mismatch outweighs any total of distances
            unlike = codes[rows, None] != codes[columns]
            np.add(costs, (total + 1) * (largest or 1.0), out=costs, where=unlike)
        chosen = _solve(costs, plan, total, levels)
    edges = np.column_stack([rows[chosen[0]], columns[chosen[1]]])
    misses = sum(
        (codes[edges[:, 0]] != codes[edges[:, 1]] for codes in exact), np.zeros(len(edges))
    )
    notes = [*table.notes]
    if caliper is not None:
        notes += _caliper_notes(caliper, plan, treated, edges)
    arms = Arms(table, treated, _set_numbers(len(table), edges), names)
    summed = distance.along(edges).sum() + _MISMATCH * largest * misses.sum()
    data = MatchedData(problem, plan, arms, caliper, notes)
    return Matching(data, float(summed), len(edges), int((misses > 0).sum()))
