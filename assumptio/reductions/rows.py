"""Hand a solver rewritten rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from assumptio.data.rewritten import RewrittenData
from assumptio.data.sources import Data
from assumptio.data.table import Table
from assumptio.errors import InputError
from assumptio.inference.design import SamplingDesign
from assumptio.problem.fit_store import FitStore
from assumptio.problem.problem import Problem
from assumptio.reductions.distribution import CovariateRows, Distribution, level_values
from assumptio.reductions.outcomes import PointMass
from assumptio.reductions.recorded import design_effect
from assumptio.results.infeasible import Infeasible
from assumptio_solvers.arrays import Floats, Integers


def rewritten(
    problem: Problem,
    table: Table,
    values: Mapping[str, Floats] | None = None,
    *,
    weights: Floats | None = None,
    rows: Integers | None = None,
    impossible: str | Sequence[Infeasible] = (),
) -> Problem:
    """Return the problem on other rows, for a step of the chain to pass on.

    Parameters
    ----------
    problem : Problem
        The problem before the step.
    table : Table
        Rows of the problem, from ``problem.table(whole=True)``.
    values : mapping, optional
        New values of some columns.
    weights : array, optional
        What multiplies each row's weight.
    rows : array of int, optional
        The row of ``table`` that each new row comes from; by default, each once. A unit that comes
        several times is still one unit, in pieces. The weight of a piece may be negative.
    impossible : str, optional
        Why no population fits the step's values, if none does. The set is then empty.

    Returns
    -------
    Problem

    Examples
    --------
    >>> frame = pd.DataFrame({"t": [0, 0, 1, 1], "y": [1.0, 2.0, 4.0, 5.0]})
    >>> problem = asm.Study("t -> y", asm.ATE("t", "y"), data=frame).problem
    >>> table = problem.table(whole=True)
    >>> doubled = asm.rewritten(problem, table, {"y": 2 * table["y"].values})
    >>> round(asm.Study.of(doubled).bounds().lower, 9)
    6.0
    """
    assert isinstance(problem.data, Data)
    whole = problem.data.table(list(table.columns))
    rows = np.arange(len(table)) if rows is None else np.asarray(rows)
    weights = np.ones(len(rows)) if weights is None else np.asarray(weights, dtype=float)
    columns = {name: np.asarray(column, dtype=float) for name, column in (values or {}).items()}
    if any(np.shape(array) != rows.shape for array in (weights, *columns.values())):
        raise InputError(
            f"Each column of values, and the weights, must have {len(rows):,} entries."
        )
    for name in columns.keys() & table.columns.keys():
        if table[name].labels != whole[name].labels:  # Levels has put them in another order
            codes = [whole[name].find(label) for label in table[name].labels or ()]
            columns[name] = np.array([*codes, np.nan], dtype=float)[
                np.nan_to_num(columns[name], nan=-1).astype(int)
            ]
    places = np.searchsorted(whole.origin, table.origin[rows])
    data = RewrittenData(problem.data, whole, places, columns, weights)
    data.conflicts += (
        (Infeasible(impossible),) if isinstance(impossible, str) else tuple(impossible)
    )
    # Leverage has no meaning for a piece of a unit.
    errors = "HC1" if data.split else problem.errors
    return replace(problem, data=data, errors=errors, fits=FitStore())


def covariate_rows(problem: Problem, apart: Sequence[str] = ()) -> CovariateRows:
    """Return the problem's rows, with every covariate but those set ``apart``."""
    table = problem.table(missing_outcome=problem.keeps_missing_outcomes, whole=True)
    covariates = tuple(name for name in problem.adjustment.variables if name not in apart)
    design = SamplingDesign(table.sampling, "HC1")
    effect = design_effect(design, np.nan_to_num(table[problem.outcome].values))
    return CovariateRows(table, problem.outcome, covariates, design_effect=effect)


def written_out(problem: Problem, corrected: Distribution) -> Problem:
    """Return the problem with one row for each cell in which a unit has weight."""
    table = corrected.rows.table
    outcome = table[problem.outcome]
    names = (*corrected.variables, problem.outcome)
    rows = []
    weights = []
    values: list[list[Floats]] = []
    for cell, mass in corrected.masses.items():
        weights_in_cell = np.broadcast_to(mass.score, (1, len(table)))[0]
        members = np.flatnonzero(weights_in_cell)
        levels = zip(corrected.variables, cell.levels, strict=True)
        line = [np.full(len(members), level_values(table[v])[code]) for v, code in levels]
        if isinstance(cell.outcome, PointMass) and outcome.binary:
            line.append(np.full(len(members), level_values(outcome)[int(cell.outcome.value)]))
        else:
            line.append(outcome.values[members])
        rows.append(members)
        weights.append(weights_in_cell[members])
        values.append(line)
    columns = dict(zip(names, map(np.concatenate, zip(*values, strict=True)), strict=True))
    faults = [check.explain() for check in corrected.checks if not np.isnan(check.p_values[0])]
    return rewritten(
        problem,
        table,
        columns,
        weights=np.concatenate(weights),
        rows=np.concatenate(rows),
        impossible=faults,
    )
