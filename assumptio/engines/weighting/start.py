"""Where the marginal sensitivity model starts, at Lambda = 1, and how far it can ever go."""

from dataclasses import dataclass, replace

import numpy as np

from assumptio.engines.weighting.ends import Ends, whole_range, worst_case
from assumptio.engines.weighting.unseen import Unseen, unseen_arms, unseen_outcomes
from assumptio.errors import InputError, Refused
from assumptio.estimation.arms import (
    CellContrast,
)
from assumptio.estimation.cells import cells_suffice, strata_of
from assumptio.estimation.comparison import comparison_of
from assumptio.estimation.default import (
    brought_note,
    fit_estimator,
)
from assumptio.estimation.imputation import impute
from assumptio.estimation.nuisances import Names, Nuisances
from assumptio.estimation.standardizers import CellMeans
from assumptio.inference.estimate import Estimate
from assumptio.language.assumptions.base import Linear
from assumptio.language.estimators.learned import IPW
from assumptio.language.relaxations.weighting import MSM
from assumptio.problem.problem import Problem
from assumptio.results.surface import Basis
from assumptio_solvers.arrays import Floats


@dataclass(frozen=True, eq=False)
class Start:
    """The estimate at Lambda = 1, and the unseen means that the model doubts."""

    nuisances: Nuisances
    estimate: Estimate
    representer: Floats
    parts: list[Unseen]
    on_cells: bool
    recording: bool
    basis: Basis

    @property
    def variables(self) -> Names:
        return self.parts[0].variables

    @property
    def units(self) -> float:
        """The effective size of the smallest group whose outcomes are reweighted."""
        return min(self.nuisances.table.sampling.effective_units(part.rows) for part in self.parts)

    def finish(self, ends: Estimate) -> Estimate:
        """Give the ends their degrees of freedom: the baseline's own, or for HC1 the normal's."""
        if self.nuisances.design.power:
            return replace(ends, dof=self.estimate.dof)
        return ends.with_dof(self.representer, 1, normal=True)


def _support(problem: Problem, nuisances: Nuisances) -> Floats:
    return np.array(problem.outcome_range(binary=nuisances.binary))


def outcome_range(problem: Problem, nuisances: Nuisances) -> Ends:
    """Return the bounds that the outcome's range gives by itself."""
    comparison = comparison_of(problem.estimand)
    return whole_range(
        (1,) if comparison is None else comparison.signs, _support(problem, nuisances)
    )


def widest_ends(problem: Problem, start: Start) -> Ends | None:
    """Return bounds that hold at any Lambda, if the outcome has a range."""
    support = _support(problem, start.nuisances)
    if not np.isfinite(support).any():
        return None
    if start.recording and start.nuisances.comparison is not None:
        widest = outcome_range(problem, start.nuisances)
    else:
        widest = worst_case(start.nuisances, start.parts, support)
    # An estimate that noise has carried past them is still the baseline.
    value = float(start.estimate.value)
    values = np.array([min(widest.values[0], value), max(widest.values[1], value)])
    return Ends(replace(widest.moments, values=values))


def _brought(problem: Problem, relaxation: MSM) -> IPW | None:
    """Return the estimator that a weighting method needs, unless cells make it needless."""
    if relaxation.method not in ("balancing", "hajek") or problem.estimator is not None:
        return None
    if relaxation.method == "hajek" or relaxation.balance is not None or problem.terms is not None:
        return IPW()
    table = problem.table(missing_outcome=relaxation.of is not None)
    comparison = comparison_of(problem.estimand)
    if comparison is None:
        return IPW() if strata_of(table, problem.covariates) is None else None
    cells = cells_suffice(table, comparison, problem.covariates) and not problem.assumed(Linear)
    return None if cells else IPW()


def start_of(problem: Problem, relaxation: MSM) -> Start:
    """Fit the study's estimator, and list the means that it takes from other rows."""
    brought = _brought(problem, relaxation)
    if relaxation.of is None:
        fitted = fit_estimator(problem, brought, ordered=True)
        nuisances = fitted.nuisances
        on_cells = isinstance(fitted, CellContrast) or (not problem.covariates and fitted.linear)
        notes = fitted.notes + (() if brought is None else brought_note(problem, brought))
        parts = unseen_arms(nuisances, problem.covariates)
        basis = replace(fitted.basis, notes=notes)
        return Start(nuisances, fitted.estimate, fitted.representer, parts, on_cells, False, basis)

    if not problem.outcome_is_missing:
        raise InputError(
            f"No value of {problem.outcome!r} is missing, so there are no odds of being recorded "
            "to limit. Keep the rows that lack it or, to limit the odds of treatment, drop of=."
        )
    if problem.estimand.treatments and relaxation.method not in (None, "dvds"):
        raise Refused("With missing outcomes, an effect is bounded by method='dvds' alone.")
    imputation, notes = impute(problem, brought, ordered=True)
    on_cells = all(isinstance(each, CellMeans) for each in imputation.imputers)
    notes += (f"{relaxation.name} limits the odds of being recorded, not those of treatment.",)
    basis = Basis(imputation.name, brings=imputation.brings, notes=notes)
    parts = unseen_outcomes(imputation)
    return Start(
        imputation.nuisances,
        imputation.estimate,
        imputation.representer,
        parts,
        on_cells,
        True,
        basis,
    )
