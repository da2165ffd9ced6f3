"""Test the Linear() that a derivation brings, where the user declared neither it nor an estimator."""

from collections.abc import Iterator

import numpy as np

from assumptio.data.sources import Data
from assumptio.data.table import Design
from assumptio.engines.linear.derivation import Derivation, value_of
from assumptio.engines.linear.moments import columns_of, table_of, varying
from assumptio.estimation.default import nuisances_for
from assumptio.estimation.gaps import require_overlap
from assumptio.estimation.linearity import averaged_slope, check_linearity, refuse_if_apart
from assumptio.estimation.nuisances import Names, Nuisances
from assumptio.estimation.ols import OLSFit
from assumptio.inference.estimate import Estimate
from assumptio.language.assumptions.base import Linear
from assumptio.language.estimators.adjustment import OLS
from assumptio.language.mediation import CDE, NDE, NIE
from assumptio_solvers.arrays import Floats

_WAYS_ON = "Give the curves with terms=, or assume Linear() to keep the straight lines."


def _regressions(derivation: Derivation) -> Iterator[tuple[str, list[str]]]:
    """Yield each regression that the derivation rests on; with instruments, the reduced forms."""
    for solve in derivation.solves:
        regressors = [name for name, _ in solve.rows]
        for node in dict.fromkeys([solve.node, *solve.columns]):
            if node not in regressors:
                yield node, regressors


def _slope(
    nuisances: Nuisances, regressors: Floats, rest: Design, weights: Floats, values: Floats
) -> Estimate | None:
    columns = Design(regressors, {}).joined(rest)
    changes = np.pad(weights, (0, columns.matrix.shape[1] - len(weights)))
    return averaged_slope(nuisances, columns, changes, values)


def _check_curves(derivation: Derivation, nuisances: Nuisances, covariates: Names) -> None:
    """Refuse straight lines in the covariates if curves would move a coefficient."""
    plain = nuisances.equation(covariates, absorb=True).design
    for node, names in _regressions(derivation):
        columns = columns_of(derivation, [node, *names], nuisances.table)
        targets = [(line, nuisances.everyone, False) for line in columns.T]
        curves = nuisances.with_curves(covariates, targets)
        if not curves.matrix.size:
            continue
        for name, weights in zip(names, np.eye(len(names)), strict=True):
            straight, curved = (
                _slope(nuisances, columns[:, 1:], rest, weights, columns[:, 0])
                for rest in (plain, plain.joined(curves))
            )
            what = (
                f"straight lines in the covariates, judged by the coefficient of {name} for {node}"
            )
            refuse_if_apart(straight, curved, what, _WAYS_ON)


def _check_interaction(derivation: Derivation, nuisances: Nuisances, covariates: Names) -> None:
    """Refuse to leave out the product of the treatment and the mediator, if it moves the answer."""
    problem = derivation.setting.problem
    estimand = problem.estimand
    assert isinstance(estimand, NIE | NDE | CDE)
    names = estimand.mediators
    columns = columns_of(
        derivation, [estimand.treatment, *names, estimand.outcome], nuisances.table
    )
    t = columns[:, 0]
    mediators = columns[:, 1:-1]
    y = columns[:, -1]
    rest = nuisances.equation(covariates, absorb=True).design
    zeros = np.zeros(len(names))
    if isinstance(estimand, CDE):
        weights = np.r_[1, zeros, [value_of(problem, m, estimand.levels[m]) for m in names]]
    else:
        held = value_of(problem, estimand.treatment, estimand.held)
        intercepts, slopes = np.polynomial.polynomial.polyfit(t - held, mediators, 1)
        through = slopes if len(names) > 1 else np.ones(1)
        indirect = isinstance(estimand, NIE)
        weights = np.r_[0, through, held * through] if indirect else np.r_[1, zeros, intercepts]
    plain = columns[:, :-1]
    correlated = f"Correlated({names[0]!r}, {estimand.outcome!r})"
    refuse_if_apart(
        _slope(nuisances, plain, rest, weights[: 1 + len(names)], y),
        _slope(nuisances, np.hstack([plain, t[:, None] * mediators]), rest, weights, y),
        f"no interaction of {estimand.treatment} with {', '.join(names)}, which this model needs",
        f"{correlated} by itself allows the interaction. Assume Linear() to leave it out.",
    )


def check_brought(derivation: Derivation) -> None:
    """Refuse a derivation from rows whose straight lines, or constant effect, the data reject."""
    problem = derivation.setting.problem
    design = derivation.design
    if not isinstance(problem.data, Data) or problem.estimator or problem.assumed(Linear):
        return
    table = table_of(derivation)
    nuisances = nuisances_for(problem, table, OLS())
    covariates = tuple(varying(problem, table, design.covariates))
    if design.method == "OLS":
        noisy = [v for v in derivation.setting.stated.errors if v not in derivation.setting.roles]
        covariates = tuple(sorted({*covariates, *noisy}))
        if covariates and nuisances.comparison is not None:
            require_overlap(nuisances, covariates)
        if (ols := OLSFit(nuisances, covariates, arms=False)).brings:
            check_linearity(ols)
        return
    if covariates:
        _check_curves(derivation, nuisances, covariates)
    direct = (problem.estimand.treatments[0], problem.outcome) in problem.graph.edges
    if isinstance(problem.estimand, NIE | NDE | CDE) and direct and not design.products:
        _check_interaction(derivation, nuisances, covariates)
