"""What a test does about covariates that differ within sets: adjust for them, or refuse."""

from dataclasses import replace

import numpy as np

from assumptio.display.tables import number
from assumptio.engines.matched.adjustment import fit_adjustment
from assumptio.engines.matched.data import MatchedData
from assumptio.engines.matched.sets import MatchedSets, read_sets
from assumptio.errors import Refused, listing
from assumptio.language.assumptions.base import Working
from assumptio.language.matched import MTest, Statistic
from assumptio.language.relaxations.matched import Rosenbaum
from assumptio.problem.problem import Problem

ADJUSTED = Working("a regression removes what the covariates' differences within sets explain")
EXACT_ENOUGH = Working("the covariates' differences within sets do not matter")
_MOST_TIED = 0.1  # of the comparisons within sets, if signs and ranks are to be adjusted
_NEGLIGIBLE = 0.3  # standard errors of bias, which leave a 95% interval 94%


def adjusts(problem: Problem) -> bool:
    """Whether the outcome is to be adjusted, as it is unless the relaxation says otherwise."""
    return all(relaxation.adjust for relaxation in problem.relaxed(Rosenbaum))


def read_with_covariates(problem: Problem, modifiers: list[str]) -> MatchedSets:
    """Return the sets, with every column that the tests will use."""
    covariates = problem.adjustment.variables if adjusts(problem) else ()
    return read_sets(problem, list(dict.fromkeys([*covariates, *modifiers])))


def _inexact(problem: Problem, sets: MatchedSets) -> bool:
    """Whether some covariate differs within some set."""
    for column in sets.covariates(problem).columns.values():
        values = np.nan_to_num(column.values, nan=np.inf)
        if any((values[block] != values[block[:, :1]]).any() for block in sets.rows):
            return True
    return False


def _unadjusted(sets: MatchedSets, adjusted: MatchedSets, statistic: Statistic) -> MatchedSets:
    """Return the sets as they are if the imbalance explains little, and otherwise refuse."""
    assert adjusted.adjustment is not None
    differences = sets.differences
    bias = differences.mean() - adjusted.differences.mean()
    if abs(bias) > _NEGLIGIBLE * sets.rough_error:
        culprit = adjusted.adjustment.culprit(sets.weights())
        raise Refused(
            f"The match leaves {listing(culprit)} out of balance, and imbalance explains "
            f"{number(bias)} of the mean difference {number(differences.mean())}. The outcome has "
            f"many ties, so {statistic!r} cannot be adjusted for it. Use MTest(trim=float('inf')), "
            "which can, or match more closely, with caliper= or almost_exact=."
        )
    note = (
        f"The covariates' imbalance explains only {number(bias)} of the mean difference, and the "
        "test is not adjusted for it."
    )
    return replace(sets, table=sets.table.noting(note), brings=(*sets.brings, EXACT_ENOUGH))


def for_imbalance(problem: Problem, sets: MatchedSets, statistic: Statistic) -> MatchedSets:
    """Return the sets on which the statistic has no bias from a measured covariate."""
    if not _inexact(problem, sets):
        return sets
    if not adjusts(problem):
        return replace(sets, brings=(*sets.brings, EXACT_ENOUGH))
    adjustment = fit_adjustment(
        problem,
        sets.table,
        sets.treated,
        sets.outcome,
        sets.numbers,
        within_sets=not isinstance(problem.data, MatchedData),
    )
    note = f"Outcomes are adjusted for the imbalance within sets. {adjustment.terms.words}"
    adjusted = replace(
        sets, table=sets.table.noting(note), adjustment=adjustment, brings=(*sets.brings, ADJUSTED)
    )
    # An adjustment breaks every tie in the direction of the imbalance, and signs and ranks would
    # count each as evidence.
    ties = np.concatenate([y[:, 1:] == y[:, :1] for y in sets.outcomes], axis=None)
    if not isinstance(statistic, MTest) and ties.mean() > _MOST_TIED:
        return _unadjusted(sets, adjusted, statistic)
    return adjusted
