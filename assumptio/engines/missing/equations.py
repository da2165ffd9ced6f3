"""The selection model's two equations, read from the study and checked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from assumptio.data.table import Design, Table
from assumptio.errors import InputError, Refused, listing
from assumptio.estimation.default import brought_note
from assumptio.estimation.regression import collinearity, regress
from assumptio.estimation.terms import Equation
from assumptio.language.assumptions.base import Assumption, Working
from assumptio.language.estimators.adjustment import OLS
from assumptio.language.relaxations.missing import OutcomeSelection
from assumptio.problem.missingness import (
    at_random,
    at_random_given,
    check_levels,
    indicator,
    recorded_rows,
    regressors,
    related,
)
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.logistic import logistic
from assumptio_solvers.regression import Collinear

MAX_COEFFICIENTS = 400
_RELEVANCE = 0.05  # the level at which excluded variables must be seen to move recording


@dataclass(frozen=True, eq=False)
class SelectionEquations:
    """The rows, the designs of the outcome (``x``) and of recording (``w``), and what they assume.

    ``no_exclusion`` says why the normal distribution alone identifies c_y, if it does.
    """

    table: Table
    outcome_equation: Equation
    x: Design
    w: Design
    y: Floats
    brings: tuple[Assumption, ...]
    notes: tuple[str, ...]
    no_exclusion: str | None

    def terms(self, design: Design) -> list[str]:
        """Name the constant and each column."""
        return ["(intercept)", *(re.sub(r"\[(.*)\]$", r" = \1", name) for name in design.names)]


def _recording(problem: Problem, marker: str | None) -> tuple[str, ...]:
    """Return the variables of the recording equation."""
    x = regressors(problem)
    y = problem.outcome
    listed = problem.relaxed(OutcomeSelection)[0].recording
    graph = problem.graph.project()
    if listed is not None and listed != (marker,):
        if y in listed:
            raise InputError(f"Leave {y!r} out of recording=; c_y is its coefficient there.")
        return listed if set(listed) & set(x) else (*x, *listed)
    if marker is None:
        return x
    causes = graph.parents(marker)
    given = problem.estimand.given
    held = set(problem.adjustment.variables) - set(x) if given else set()
    named = tuple(sorted(causes - {y} - held))
    # Where the outcome itself moves recording, so does everything that moves the outcome.
    return tuple(dict.fromkeys((*x, *named))) if y in causes or not named else named


def _check_separation(problem: Problem, table: Table, w: Design, recorded: Mask) -> None:
    def separated(columns: Sequence[int]) -> bool:
        return logistic(w.matrix[:, columns], recorded.astype(float), table.sampling).separated

    try:
        if not separated(range(w.matrix.shape[1])):
            return
    except Collinear as error:
        raise collinearity(w, error.columns, " in the recording equation") from None
    culprits = [name for name, span in w.spans.items() if separated(span)]
    who = f"{culprits[0]!r} separates" if culprits else f"Together, {listing(w.spans)} separate"
    raise InputError(
        f"{who} recording: at some values {problem.outcome!r} is always recorded, or never, so the "
        "recording equation has no finite fit. Merge those values with others, name other "
        "variables with OutcomeSelection(recording=...), or use OutcomeShift()."
    )


def _check_outcome(problem: Problem, table: Table, x: Design, recorded: Mask) -> Floats:
    name = problem.outcome
    column = table[problem.outcome]
    y = column.numbers()
    if len(column.seen) <= 2:
        raise Refused(
            f"{name!r} takes at most two values, and the selection model needs a normal outcome. "
            "Use OutcomeShift() or MSM()."
        )
    check_levels(problem, table, list(x.spans))
    seen = Design(x.matrix[recorded], x.spans)
    sampling = table.sampling.take(recorded)
    fit = regress(seen, y[recorded], sampling, f" where {name!r} is recorded")
    if fit.residual_variance <= 1e-20 * np.var(y[recorded]):
        raise InputError(
            f"{listing(x.spans)} fit {name!r} exactly, so it has no residual to model."
        )
    return y


def _no_exclusion(table: Table, w: Design, only: Sequence[str], recorded: Mask) -> str | None:
    """Say so if no variable moves recording only. One that is named must be seen to, by an F-test."""
    if not only:
        return "No variable moves recording only"
    excluded = w.columns(only)
    shared = w.keeping([j for j in range(w.matrix.shape[1]) if j not in excluded])
    short, long = (regress(each, recorded.astype(float), table.sampling) for each in (shared, w))
    gain = max(float(short.residual_variance / long.residual_variance) - 1, 0.0)
    if table.sampling.exact:
        relevant = gain > 1e-10
    else:
        added = long.parameters - short.parameters
        dof = table.sampling.units - long.parameters
        relevant = bool(special.fdtrc(added, dof, gain * dof / added) < _RELEVANCE)
    return None if relevant else f"The data do not show that recording depends on {', '.join(only)}"


def _check_size(x: Design, w: Design) -> None:
    if (size := x.matrix.shape[1] + w.matrix.shape[1] + 4) > MAX_COEFFICIENTS:
        raise InputError(
            f"The selection model would have {size:,} coefficients and the limit is "
            f"{MAX_COEFFICIENTS}. Merge the levels of its factors, or use OutcomeShift()."
        )


def _check_excluded(linked: Sequence[str], outcome: str, adjusted: Sequence[str]) -> None:
    if linked:
        raise Refused(
            f"{listing(linked)} would move recording only, but in the graph it is related to "
            f"{outcome!r} beyond {listing(adjusted) or 'chance'}. Adjust for it if it precedes the "
            "treatment; otherwise use OutcomeShift(), which can impute from it."
        )


def equations(problem: Problem) -> SelectionEquations:
    """Read the two equations, and refuse those that cannot be fitted."""
    recorded_rows(problem, problem.table(missing_outcome=True))
    marker = indicator(problem)
    outcome = problem.outcome
    names = regressors(problem)
    graph, notes = at_random(problem, marker) if marker else (problem.graph, ())
    recording = _recording(problem, marker)
    telling = related(problem, graph, marker)
    only = [name for name in recording if name not in names]
    _check_excluded([name for name in only if name in telling], outcome, names)
    table = problem.table((*problem.adjustment.variables, *only), missing_outcome=True)
    recorded = recorded_rows(problem, table)
    outcome_equation = Equation(problem, table, names)
    lost = table.take(~recorded)
    # A level that is always recorded would separate the probit, so its column stays a number.
    spanning = [v for v in recording if len(lost[v].seen) == len(table[v].seen)]
    recording_equation = Equation(problem, table, recording, numbers=set(recording) - set(spanning))
    x = outcome_equation.design
    w = recording_equation.design
    notes += tuple(dict.fromkeys((*outcome_equation.describe(), *recording_equation.describe())))
    _check_size(x, w)
    y = _check_outcome(problem, table, x, recorded)
    _check_separation(problem, table, w, recorded)
    # Linear() is not tested: selection itself bends the regression among the recorded rows.
    if problem.estimand.treatments:
        notes += brought_note(problem, OLS(), table)
    brings: list[Assumption] = [
        Working(f"recording is a probit in {', '.join((*recording, outcome))}")
    ]
    if only:
        brings.append(Working(f"recording alone, not {outcome}, depends on {', '.join(only)}"))
    if no_exclusion := _no_exclusion(table, w, only, recorded):
        notes += (
            f"{no_exclusion}, so the normal distribution alone tells the values of c_y apart.",
        )
    if omitted := [name for name in names if name not in recording]:
        brings[0] = Working(
            f"recording is a probit in {', '.join(recording)} and the residual of {outcome}"
        )
        notes += (
            f"The recording equation leaves out {', '.join(omitted)}, so c_y multiplies the "
            f"residual of {outcome}, as in Heckman's form.",
        )
    if telling and not (marker and graph.d_separated(marker, outcome, {*names, *only})):
        brings.append(at_random_given(problem, (*names, *only)))
        notes += (f"The model takes recording not to depend on {', '.join(telling)}.",)
    return SelectionEquations(table, outcome_equation, x, w, y, tuple(brings), notes, no_exclusion)
