"""The built-in steps before the solver, each of which is a map of the recorded distribution."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from assumptio.data.sources import Data
from assumptio.errors import InputError, Refused, listing
from assumptio.language.declaration import Level
from assumptio.language.estimands import Effect
from assumptio.problem.problem import Problem
from assumptio.reductions.base import Reduction
from assumptio.reductions.distribution import Cell, Distribution, Values, level_name, level_values
from assumptio.reductions.recorded import empirical
from assumptio.reductions.rows import covariate_rows, written_out
from assumptio_solvers.duals import Dual

MAX_LEVELS = 10
MAX_CORNERS = 256


def levels_of(problem: Problem, name: str, role: str) -> tuple[Level, ...]:
    """Return the levels of a variable that indexes a step's parameters."""
    if name in problem.graph.latent:
        raise InputError(f"{role} names {name!r}, which is latent; it must be a column.")
    column = problem.read([name])[name]
    if len(column.seen) > MAX_LEVELS:
        raise InputError(
            f"{role} names {name!r}, which takes {len(column.seen):,} values. Each needs a "
            f"parameter, so the limit is {MAX_LEVELS}; group them in a new column."
        )
    estimand = problem.estimand
    if isinstance(estimand, Effect) and name == estimand.treatment and not column.binary:
        control, treated = map(column.find, estimand.contrast)
        if (
            len(column.seen) == 2
            and control is not None
            and treated is not None
            and treated < control
        ):
            raise InputError(
                f"{role} would number the treated level of {name!r} 0, and the control level 1. "
                f"Assume Levels({name!r}, {list(estimand.contrast)}) to put them in order."
            )
    return tuple(level_name(column, code) for code in range(len(level_values(column))))


class Correction(Reduction):
    """A step that can act on a fitted distribution, for all its parameters' values at once.

    Attributes
    ----------
    variables : tuple of str
        Those that it reads.
    restores : tuple of str
        Those that it changes.
    """

    variables: tuple[str, ...] = ()
    restores: tuple[str, ...] = ()

    @property
    def mixes_outcomes(self) -> bool:
        """Whether the outcome's distribution in one cell moves another cell, or any cell's mass."""
        return False

    def accepts(self, problem: Problem) -> bool | str:
        if not isinstance(problem.data, Data):
            return (
                "it corrects rows or a table of counts; for a published result use Bias, "
                "BiasFactor, RiskRatioSelection or RiskRatioMisclassification"
            )
        if "sets" in problem.data.roles:
            return "corrected rows are no longer matched; use the unmatched data"
        if problem.errors == "classical":
            return "corrected rows do not have equal variances; drop errors="
        if hidden := problem.graph.latent.intersection(problem.estimand.variables):
            return (
                f"it corrects measured variables, and {listing(sorted(hidden))} is latent; draw this "
                "bias in the graph too, and limit it with Restrict"
            )
        if problem.graph.tagged("selected") and not problem.adjustment.identifies:
            return "the sample is selected on a node; add Selected(), or draw this bias in the graph too"
        table = problem.table(missing_outcome=problem.keeps_missing_outcomes, whole=True)
        for name in self.variables:
            if name != problem.outcome and table[name].missing.any():
                return f"it needs every value of {name!r}, and an indicator cannot stand in for one"
        return True

    def correct(self, recorded: Distribution, values: Values, *, apart: bool) -> list[Distribution]:
        """Return the corrected distribution or, under a limit, the corners of the set of them.

        Two corners, every outcome at its lowest and then at its highest, do unless the cells must
        be taken ``apart`` because a later step mixes them.
        """
        raise NotImplementedError

    def apply(self, problem: Problem, values: Mapping[str, float]) -> Problem:
        simpler = self.simplified(problem)
        if all(values[each.name] == each.neutral for each in self.parameters):
            return simpler
        rows = covariate_rows(problem, apart=self.variables)
        table = rows.table
        arms = [v for v in problem.estimand.treatments if len(table[v].seen) <= MAX_LEVELS]
        tracked = dict.fromkeys(v for v in (*arms, *self.variables) if v != problem.outcome)
        atoms = rows.binary or problem.outcome in self.variables
        recorded = empirical(rows, tuple(tracked), atoms=atoms)
        columns = {name: np.full((1, 1), value) for name, value in values.items()}
        (corrected,) = self.correct(recorded, columns, apart=False)
        return written_out(simpler, corrected)


def corners(
    recorded: Distribution, options: list[Any], kept: list[tuple[Cell, Dual]], *, together: bool
) -> list[Distribution]:
    """Return a distribution for each way of choosing one of each group's options.

    An option is a list of masses. If ``together``, all groups take their first, then their second.
    """
    if together:
        choices: Any = [[group[end] for group in options] for end in (0, 1)]
    elif np.prod([float(len(group)) for group in options]) > MAX_CORNERS:
        raise Refused(
            f"These limits have more than {MAX_CORNERS} extreme cases at each value of the "
            "covariates. State some of the rates as values."
        )
    else:
        choices = product(*options)
    return [
        recorded.with_masses([*kept, *(mass for option in choice for mass in option)])
        for choice in choices
    ]
