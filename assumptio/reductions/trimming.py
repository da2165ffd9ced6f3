"""Keep the units whose propensity, after the earlier steps, is at least alpha from 0 and from 1."""

from collections.abc import Mapping
from typing import Any

from assumptio.engines.weighting.overlap import within
from assumptio.engines.weighting.trimming import POPULATION
from assumptio.estimation.cells import strata_of
from assumptio.estimation.store import nuisances_of
from assumptio.language.estimands import LATE, Effect
from assumptio.language.estimators.learned import IPW
from assumptio.language.relaxations.weighting import Trimming
from assumptio.problem.problem import Problem
from assumptio.reductions.correction import Correction
from assumptio.reductions.distribution import Distribution, Values
from assumptio.reductions.rows import rewritten
from assumptio_solvers.sampling import group_means


class Trim(Correction):
    """Change the population to the one in which the arms overlap (Crump et al. 2009)."""

    name = "trimming"
    takes = (Trimming,)
    refits_alone = False

    @property
    def notes(self) -> tuple[str, ...]:
        return POPULATION, "Intervals treat the trimmed population as known."

    def _assigned(self, problem: Problem) -> str:
        """Return the variable whose arms are compared."""
        estimand = problem.estimand
        return estimand.instrument if isinstance(estimand, LATE) else problem.treatment

    def accepts(self, problem: Problem) -> bool | str:
        if (verdict := super().accepts(problem)) is not True:
            return verdict
        declared: Any = self.relaxations[0]
        if declared.augmented is not None:
            return "augmented= picks an estimator for trimming alone; drop it"
        if not isinstance(problem.estimand, Effect | LATE):
            return "it needs an effect of one treatment"
        name = self._assigned(problem)
        if len(problem.read([name])[name].seen) != 2:
            return f"a propensity needs {name!r} to have two levels"
        return True

    def correct(self, recorded: Distribution, values: Values, *, apart: bool) -> list[Distribution]:
        masses = []
        for cell, mass in recorded.masses.items():
            control, treated = (recorded.totals[(arm, *cell.levels[1:])].value for arm in (0, 1))
            masses.append((cell, mass * within(treated / (control + treated), values["alpha"])))
        return [recorded.with_masses(masses)]

    def apply(self, problem: Problem, values: Mapping[str, float]) -> Problem:
        simpler = self.simplified(problem)
        if not values["alpha"]:
            return simpler
        name = self._assigned(problem)
        covariates = tuple(v for v in problem.adjustment.variables if v != name)
        table = problem.table(missing_outcome=problem.keeps_missing_outcomes, whole=True)
        level = table[name].seen[-1]
        if (strata := strata_of(table, covariates)) is not None:
            shares = group_means(strata, table.sampling.share, table[name].values == level)
            propensity = shares[strata]
        else:
            nuisances = nuisances_of(problem, table, None, IPW())
            table = nuisances.table
            propensity = nuisances.propensity(table[name].values == level, covariates)
        kept = within(propensity, values["alpha"])
        if len(set(table[name].values[kept])) < 2:
            return rewritten(simpler, table, impossible="Trimming leaves an arm with no one in it.")
        return rewritten(simpler, table, weights=kept * 1.0)
