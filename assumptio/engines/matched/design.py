"""Optimal matching of a study's rows, blind to their outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special
from scipy.spatial.distance import cdist

from assumptio.data.sources import Data
from assumptio.data.table import Table
from assumptio.engines.matched.data import MatchedData, Plan
from assumptio.engines.matched.sets import check_design, check_modifiers, two_arms
from assumptio.errors import InputError, Refused
from assumptio.language.assumptions.base import CompleteCases
from assumptio.problem.problem import Problem
from assumptio_solvers import matching
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.logistic import logistic
from assumptio_solvers.sampling import Sampling

MAX_DISTANCES = 250_000_000
_MISMATCH = 10  # times the largest distance: what a mismatch adds to the reported total


def blind_order(problem: Problem, table: Table) -> Integers:
    """Return an order of the rows that depends neither on how they came nor on their outcomes.

    Sorting alone would hand every tie between equally good controls to the lowest outcome, so the
    sorted rows are shuffled. The outcome only tells apart rows that are otherwise the same.
    """
    graph, data = problem.graph, problem.data
    assert isinstance(data, Data)
    others = [name for name in graph.observed if name not in table.columns]
    columns = {**data.table(others).take(table.origin).columns} if others else {}
    columns |= table.columns
    later = {problem.outcome, *graph.descendants(problem.treatment)} - {problem.treatment}
    names = sorted(columns, key=lambda name: (name in later, name))
    keys = [columns[name].values for name in names]
    keys += [] if table.sets is None else [table.sets.values]
    return np.random.default_rng(problem.random_state).permutation(np.lexsort(keys[::-1]))


def _propensity(covariates: Floats, treated: Mask, plan: Plan) -> tuple[Floats, bool]:
    """Return the fitted propensity on the plan's scale, and whether the arms are separated."""
    varying = covariates[:, np.ptp(covariates, axis=0) > 0]
    if not varying.size:
        return np.zeros(len(treated)), False
    # An orthogonal basis gives the same fit, and does not mind redundant columns.
    basis = linalg.orth((varying - varying.mean(axis=0)) / varying.std(axis=0), rcond=1e-7)
    fit = logistic(basis, treated.astype(float), Sampling(len(treated)))
    logit = fit.logit(basis)
    return logit if plan.caliper_scale == "logit" else special.expit(logit), fit.separated


class Distance:
    """Squared rank-based Mahalanobis distances, with a penalty beyond a propensity caliper."""

    def __init__(self, covariates: Floats, treated: Mask, plan: Plan) -> None:
        self.points, self.plan, self.separated = matching.rank_coordinates(covariates), plan, False
        if plan.caliper is not None:
            self.propensity, self.separated = _propensity(covariates, treated, plan)
            self.width = plan.caliper * self.propensity.std(ddof=1)

    def between(self, treated: Integers, controls: Integers) -> Floats:
        costs = cdist(self.points[treated], self.points[controls], "sqeuclidean")
        if self.plan.caliper is not None:
            for row, own in zip(costs, treated, strict=True):
                row += self._penalty(own, controls)
        return costs

    def along(self, edges: Integers) -> Floats:
        """Return the distance of each (treated, control) edge."""
        costs = ((self.points[edges[:, 0]] - self.points[edges[:, 1]]) ** 2).sum(axis=1)
        return costs if self.plan.caliper is None else costs + self._penalty(*edges.T)

    def _penalty(self, treated: Integers, controls: Integers) -> Floats:
        gaps = np.abs(self.propensity[treated] - self.propensity[controls])
        return self.plan.caliper_penalty * np.maximum(gaps - self.width, 0)


@dataclass(frozen=True, eq=False)
class Matching:
    """An optimal match: its ``edges`` are rows of ``table``, as (treated, control)."""

    data: MatchedData
    table: Table
    treated: Mask
    edges: Integers
    total_distance: float
    mismatched: int


def _total_controls(plan: Plan, treated: int, controls: int) -> int:
    """Return how many controls to use, or say why no match is possible."""
    assert plan.ratio is not None
    least, most = plan.ratio
    if treated * least > controls:
        fewer = f"controls={controls // treated}, " * (controls >= treated)
        raise InputError(
            f"No such match exists: {treated:,} treated units with {least} each need "
            f"{treated * least:,} controls, and there are {controls:,}. Use {fewer}controls='full', "
            "or swap the arms with contrast=."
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


def _read(problem: Problem, plan: Plan) -> tuple[Table, Mask]:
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
    return two_arms(problem, table.take(blind_order(problem, table)))


def optimal_match(problem: Problem, plan: Plan, alike: Sequence[Integers] = ()) -> Matching:
    """Match a problem's rows. ``alike`` adds almost-exact codes, one for each row of the data."""
    table, treated = _read(problem, plan)
    rows, columns = np.flatnonzero(treated), np.flatnonzero(~treated)
    if len(rows) * len(columns) > MAX_DISTANCES:
        raise InputError(
            f"{len(rows):,} treated units by {len(columns):,} controls is more than the limit of "
            f"{MAX_DISTANCES:,} distances. Match within strata, one at a time, and join the sets."
        )
    total = len(table) if plan.ratio is None else _total_controls(plan, len(rows), len(columns))
    distance = Distance(table.design(sorted(problem.covariates)).matrix, treated, plan)
    costs = distance.between(rows, columns)
    largest = float(costs.max())
    exact = [table.strata([name])[0] for name in plan.almost_exact]
    exact += [codes[table.origin] for codes in alike]
    for codes in exact:  # one mismatch outweighs any total of distances
        unlike = codes[rows, None] != codes[columns]
        np.add(costs, (total + 1) * (largest or 1.0), out=costs, where=unlike)
    if plan.ratio is None:
        chosen = matching.full_match(costs)
    else:
        codes = table.strata(plan.near_fine)[0]
        levels = (codes[rows], codes[columns]) if plan.near_fine else None
        chosen = matching.ratio_match(costs, plan.ratio, total, levels)
    edges = np.column_stack([rows[chosen[0]], columns[chosen[1]]])
    misses = sum(
        (codes[edges[:, 0]] != codes[edges[:, 1]] for codes in exact), np.zeros(len(edges))
    )
    notes = [*table.notes]
    if distance.separated:
        notes.append(
            "Some fitted propensities are 0 or 1: those units have no like in the other arm."
        )
    data = MatchedData(problem, plan, *_members(table, edges), notes)
    summed = distance.along(edges).sum() + _MISMATCH * largest * misses.sum()
    return Matching(data, table, treated, edges, float(summed), int((misses > 0).sum()))


def _members(table: Table, edges: Integers) -> tuple[Integers, Integers]:
    """Return the matched rows' places in the data, set by set, and their sets' numbers."""
    shared = np.bincount(edges[:, 1])[edges[:, 1]] > 1
    centres = np.full(len(table), -1)
    centres[edges] = np.where(shared, edges[:, 1], edges[:, 0])[:, None]
    members = np.concatenate([np.unique(edges[:, 0]), np.unique(edges[:, 1])])
    members = members[np.argsort(centres[members], kind="stable")]
    return table.origin[members], np.unique(centres[members], return_inverse=True)[1] + 1
