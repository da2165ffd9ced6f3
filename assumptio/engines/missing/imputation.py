"""Fill each missing outcome with its mean under missingness at random."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from assumptio.data.table import Design, Table
from assumptio.engines.missing.functional import Average, Slope, Standardised
from assumptio.engines.missing.recording import (
    at_random,
    at_random_given,
    indicator,
    regressors,
    related,
)
from assumptio.errors import InputError, Refused
from assumptio.estimation.ols import regress
from assumptio.language.assumptions.base import Assumption, Linear, Working
from assumptio.language.estimators.adjustment import OLS
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats, Mask

_BEYOND_CHANCE = 10  # rows on each side of a gap, for it to count as separating them


@dataclass(frozen=True)
class Auxiliary:
    """Variables outside the regression that the imputation needs, and what leaving any out takes."""

    names: tuple[str, ...] = ()
    brings: tuple[Assumption, ...] = ()
    notes: tuple[str, ...] = ()


def auxiliary(problem: Problem) -> Auxiliary:
    """Find the variables, such as mediators, on which both recording and the outcome may depend."""
    marker, held, y = indicator(problem), regressors(problem), problem.outcome
    graph, notes = at_random(problem, marker) if marker else (problem.graph, ())
    subgroup = problem.estimand.given.variables if problem.estimand.given else ()
    if marker and graph.d_separated(marker, y, {*held, *subgroup} - {marker}):
        return Auxiliary(notes=notes)
    wanted = related(problem, graph, marker)
    columns = problem.data.table(wanted) if wanted else None  # type: ignore[union-attr]
    names = tuple(v for v in wanted if columns and not columns[v].missing.any())
    if marker and not graph.d_separated(marker, y, {*held, *subgroup, *names} - {marker}):
        raise Refused(
            f"In the graph, the fully recorded variables do not block every path between {y!r} and "
            f"{marker!r}, which marks the recorded rows, so {y!r} is not missing at random given "
            "them. Use Support for bounds, or correct the graph."
        )
    if marker or len(names) == len(wanted):
        return Auxiliary(names, notes=notes)
    left = ", ".join(v for v in wanted if v not in names)
    note = f"The imputation leaves out {left}, for having missing values."
    return Auxiliary(names, (at_random_given(problem, (*held, *names)),), (*notes, note))


def separation(problem: Problem, table: Table, names: Sequence[str], recorded: Mask) -> list[str]:
    """Refuse a variable that parts the recorded rows from the rest, unless Linear() spans the gap."""
    notes = []
    for name in names:
        values = table[name].values
        seen, unseen = (values[rows & ~table[name].missing] for rows in (recorded, ~recorded))
        if table[name].factor or min(len(seen), len(unseen)) < _BEYOND_CHANCE:
            continue
        if seen.max() < unseen.min() or unseen.max() < seen.min():
            found = (
                f"{name!r} separates recording: it runs from {seen.min():g} to {seen.max():g} where "
                f"{problem.outcome!r} is recorded, and from {unseen.min():g} to {unseen.max():g} "
                "where it is missing"
            )
            if not problem.assumed(Linear):
                raise InputError(
                    f"{found}, so no recorded row is like a missing one. Assume Linear() to "
                    "extrapolate, or use Support for bounds."
                )
            notes.append(f"{found}; Linear() spans the gap.")
    return notes


@dataclass(frozen=True, eq=False)
class Imputed:
    """The completed outcome, and each row's influence on the estimate through the imputed means."""

    values: Floats
    influence: Floats
    fitted: int
    brings: tuple[Assumption, ...]
    words: str


def _by_cells(average: Average, names: Sequence[str], y: Floats, recorded: Mask) -> Imputed | None:
    table, share = average.table, average.table.sampling.share
    if not all(table[name].discrete for name in names):
        return None
    cells, first = table.strata(names)
    seen, total, wanted = (
        np.bincount(cells, share * values, len(first))
        for values in (recorded, y, average.weights * ~recorded)
    )
    if ((seen == 0) & (wanted != 0)).any():
        return None
    divisor = np.where(seen > 0, seen, 1.0)
    means = (total / divisor)[cells]
    influence = recorded * (wanted / divisor)[cells] * (y - means)
    filled = np.where(recorded, y, means)
    return Imputed(filled, influence, int((seen > 0).sum()), (), "the means of their cells")


def _by_regression(
    problem: Problem, average: Average, names: Sequence[str], y: Floats, recorded: Mask
) -> tuple[Floats, Floats, int]:
    design, sampling = average.table.design(names), average.table.sampling
    filled, influence, fitted = y.copy(), np.zeros(len(y)), 0
    for rows, where in average.parts():
        seen, unseen = rows & recorded, rows & ~recorded
        place = f"{where} and" if where else " where"
        try:
            fit = regress(
                Design(design.matrix[seen], design.spans),
                y[seen],
                sampling.take(seen),
                f"{place} {problem.outcome!r} is recorded",
            )
        except InputError:
            check_levels(problem, average.table.take(rows), names, where)
            raise
        filled[unseen] = fit.predict(design.matrix[unseen])
        pull = (average.weights * sampling.share)[unseen]
        gap = pull @ (design.matrix[unseen] - fit.means)
        own = pull.sum() * fit.residuals + fit.influence(gap)
        influence[seen], fitted = own / sampling.share[seen].sum(), fitted + fit.parameters
    return filled, influence, fitted


def check_levels(problem: Problem, table: Table, names: Sequence[str], where: str = "") -> None:
    """Name a level of a factor, or of a variable with two values, that has no recorded outcome."""
    recorded = ~table[problem.outcome].missing
    for column in (table[name] for name in names):
        if column.factor or len(column.seen) == 2:
            for level in np.setdiff1d(column.seen, column.values[recorded])[:1]:
                raise InputError(
                    f"{column.name!r} separates recording{where}: {problem.outcome!r} is missing in "
                    f"every row with {column.name} = {column.label(level)!r}, so nothing shows what "
                    "it is like there. Merge or drop that level, or use Support for bounds."
                )


def impute(problem: Problem, average: Average, more: Sequence[str], recorded: Mask) -> Imputed:
    """Impute by cell means where no model is needed or declared, and otherwise by regression."""
    y = np.where(recorded, average.table[problem.outcome].numbers(), 0.0)
    names = (*regressors(problem), *more)
    modelled = bool(average.brings or problem.assumed(Linear)) or isinstance(problem.estimator, OLS)
    if not modelled and (imputed := _by_cells(average, names, y, recorded)):
        return imputed
    by_arm = isinstance(average, Standardised)
    if by_arm:
        names = names[1:]
    within = " within each arm" * by_arm
    linear = Working(
        f"{within.strip()}{', ' * by_arm}the mean of {problem.outcome} is linear in {', '.join(names)}"
    )
    implied = not names or (not more and (bool(average.brings) or isinstance(average, Slope)))
    return Imputed(
        *_by_regression(problem, average, names, y, recorded),
        () if implied else (linear,),
        f"a regression{within} on {', '.join(names)}" if names else f"the recorded mean{within}",
    )
