"""The covariances and means that a derivation reads, and their sampling covariance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from assumptio.data.sources import Data
from assumptio.data.summaries import Covariance, Moments
from assumptio.data.table import Table
from assumptio.engines.linear.derivation import Derivation
from assumptio.errors import InputError, Refused, listing
from assumptio.estimation.ols import regress
from assumptio.language.estimands import Effect, Mediated
from assumptio.language.terms import cov
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats
from assumptio_solvers.regression import Collinear, invert_covariance
from assumptio_solvers.sampling import Sampling

_BLOCK = 4_000_000  # influence values held at once


@dataclass(frozen=True, eq=False)
class Observed:
    """The covariance ``matrix`` of ``names`` given covariates that take ``fitted`` coefficients.

    A sample's covariances have the divisor n - 1. ``units`` is infinite if they are exact. With
    rows, ``residuals`` holds them given the covariates, and ``centred`` holds them less their means.
    """

    names: list[str]
    matrix: Floats
    fitted: int
    units: float
    means: Floats | None = None
    sampling: Sampling | None = None
    residuals: Floats | None = None
    centred: Floats | None = None

    @property
    def exact(self) -> bool:
        return bool(np.isinf(self.units))

    def value(self, key: Sequence[str]) -> Any:
        at = tuple(self.names.index(name) for name in key[1:])
        assert key[0] == "cov" or self.means is not None
        return self.matrix[at] if key[0] == "cov" else self.means[at]  # type: ignore[index]

    def combined(self, weights: Floats, names: list[str]) -> "Observed":
        """Return the moments of linear combinations, one for each column of ``weights``."""
        residuals = None if self.residuals is None else self.residuals @ weights
        matrix = weights.T @ self.matrix @ weights
        return replace(self, names=names, matrix=matrix, residuals=residuals, centred=None)

    def spread(self, keys: Sequence[Sequence[str]], robust: bool, lost: int) -> Floats:
        """Return the sampling covariance of these moments, with ``lost`` degrees of freedom gone.

        The classical form is that of normal theory, which for a regression slope asks only for
        equal variances.
        """
        if self.exact or not keys:
            return np.zeros((len(keys), len(keys)))
        if self.units <= lost:
            raise Refused("There are too few rows to judge sampling error; use more data.")
        a, b = (np.array([self.names.index(key[at]) for key in keys]) for at in (1, -1))
        mean = np.array([key[0] == "mean" for key in keys])
        if robust and self.sampling is not None:
            return self._sandwich(a, b, mean) * self.sampling.correction(lost)
        s = self.matrix
        spread = s[np.ix_(a, a)] * s[np.ix_(b, b)] + s[np.ix_(a, b)] * s[np.ix_(b, a)]
        spread *= np.outer(~mean, ~mean)
        if mean.any():
            assert self.centred is not None
            assert self.sampling is not None
            columns = self.centred[:, a[mean]]
            spread[np.ix_(mean, mean)] = (columns.T * self.sampling.share) @ columns
        return spread / (self.units - lost)

    def _sandwich(self, a: Any, b: Any, mean: Any) -> Floats:
        sampling, residuals = self.sampling, self.residuals
        assert sampling is not None
        assert residuals is not None
        blocks = 1 + sampling.rows * len(a) // _BLOCK
        groups = np.arange(sampling.rows) if sampling.cluster is None else sampling.cluster
        spread = np.zeros((len(a), len(a)))
        for block in range(blocks):
            if not (rows := groups % blocks == block).any():
                continue
            part = residuals[rows]
            influence = part[:, a] * part[:, b] * _unbiasing(self.units) - self.matrix[a, b]
            if self.centred is not None and mean.any():
                influence[:, mean] = self.centred[rows][:, a[mean]]
            scores = sampling.take(rows).scores(influence) * sampling.share[rows].sum()
            spread += scores.T @ scores
        return spread


def _unbiasing(units: float) -> float:
    return 1 / (1 - 1 / units)


def numbers(problem: Problem, table: Table, name: str) -> Floats:
    """Return a variable as numbers. Of two labels, the treated one or else the later one is 1."""
    column, estimand = table[name], problem.estimand
    if column.missing.any():
        raise InputError(
            f"Values are missing in {name!r}, which is not only a covariate here, so "
            "MissingIndicators() does not cover it. Fill them, or assume CompleteCases()."
        )
    if not column.factor or column.scores is not None or name == problem.outcome:
        return column.numbers()
    if isinstance(estimand, Effect) and name == estimand.treatment:
        return table.arms(name, estimand.contrast)[1].astype(float)
    return (column.values == column.seen[-1]).astype(float)


def varying(problem: Problem, table: Table, covariates: Sequence[str]) -> list[str]:
    """Return the covariates, less those that the estimand's subgroup holds constant."""
    given = problem.estimand.given
    held = () if given is None else given.variables
    return [v for v in covariates if v not in held or len(table[v].seen) > 1]


def table_of(derivation: Derivation) -> Table:
    """Return the rows that a derivation reads."""
    problem, design = derivation.setting.problem, derivation.design
    sources = [design.dummies.get(v, (v,))[0] for v in derivation.variables if v != design.product]
    own = problem.estimand.variables
    return problem.table(
        list(dict.fromkeys([*design.covariates, *(v for v in sources if v not in own)]))
    )


def columns_of(derivation: Derivation, names: Sequence[str]) -> Floats:
    """Return a column of numbers for each node of the system."""
    problem, design, table = derivation.setting.problem, derivation.design, table_of(derivation)

    def column(name: str) -> Floats:
        if name == design.product:
            assert isinstance(problem.estimand, Mediated)
            return np.multiply(column(problem.treatment), column(problem.estimand.mediator))
        if name in design.dummies:
            factor, code = design.dummies[name]
            numbers(problem, table, factor)  # refuses missing values
            return (table[factor].values == code).astype(float)
        return numbers(problem, table, name)

    return np.array([column(name) for name in names]).reshape(len(names), len(table)).T


def _from_rows(derivation: Derivation) -> tuple[Observed, Floats]:
    problem, names, table = derivation.setting.problem, derivation.variables, table_of(derivation)
    sampling, columns = table.sampling, columns_of(derivation, names)
    design = table.design(varying(problem, table, derivation.design.covariates))
    fit = regress(design, columns, sampling)
    units, means = np.inf if sampling.exact else sampling.units, sampling.mean(columns)
    matrix = (fit.residuals.T * sampling.share) @ fit.residuals * _unbiasing(units)
    centred = columns - means
    floors = 1e-11 * sampling.mean(centred**2) + (1e-12 * means) ** 2
    kept = centred if derivation.inputs("mean") else None
    return Observed(
        names, matrix, fit.parameters, units, means, sampling, fit.residuals, kept
    ), floors


def raw_covariances(data: Covariance | Moments, names: list[str]) -> Floats:
    """Return a summary's covariance matrix, with NaN for what it does not give."""
    if isinstance(data, Covariance):
        return data.covariances(names)
    entries = [data.get(cov(a, b)) for a in names for b in names]
    return np.array(entries, dtype=float).reshape(len(names), len(names))


def _from_summary(derivation: Derivation, data: Covariance | Moments) -> tuple[Observed, Floats]:
    names, given = derivation.variables, list(derivation.design.covariates)
    if derivation.design.product or derivation.setting.problem.estimand.given is not None:
        raise Refused("An interaction or a subgroup needs rows of data, not a summary.")
    wanted = [key[1:] for key in derivation.inputs("cov")]
    wanted += [(a, b) for a in given for b in (*given, *names)]
    if isinstance(data, Moments):
        if absent := [
            k for k in dict.fromkeys(cov(*ends) for ends in wanted) if data.get(k) is None
        ]:
            raise Refused(f"This needs {listing(absent)}; add it to the Moments.")
        _check_possible(raw_covariances(data, [*given, *names]))
    raw, k = raw_covariances(data, [*given, *names]), len(given)
    try:
        precision = invert_covariance(raw[:k, :k])
    except Collinear as error:
        collinear = listing(given[j] for j in error.columns)
        raise InputError(f"{collinear} are collinear; drop one from the graph.") from None
    matrix = raw[k:, k:] - raw[k:, :k] @ precision @ raw[:k, k:]
    units = getattr(data, "n", None) or np.inf
    return Observed(names, matrix, k + 1, units), 1e-11 * np.diag(raw)[k:]


def _check_possible(raw: Floats) -> None:
    known = np.flatnonzero(np.diag(raw) > 0)
    spreads = np.sqrt(np.diag(raw)[known])
    correlations = raw[np.ix_(known, known)] / np.outer(spreads, spreads)
    whole = known.size and not np.isnan(correlations).any()
    if (np.abs(correlations) > 1 + 1e-9).any() or (
        whole and np.linalg.eigvalsh(correlations)[0] < -1e-9
    ):
        raise InputError(
            "No data have these Moments: the covariances are not positive semi-definite."
        )


def _without_rounding(matrix: Floats) -> Floats:
    """Make nil the covariances that only rounding keeps from it, so that none is divided by."""
    spreads = np.sqrt(np.maximum(np.diag(matrix), 0))
    return np.where(np.abs(matrix) < 1e-13 * np.outer(spreads, spreads), 0.0, matrix)


def observe(derivation: Derivation) -> Observed | None:
    """Read the moments, if there are data, and refuse variables that repeat one another."""
    problem = derivation.setting.problem
    if isinstance(problem.data, Data):
        observed, floors = _from_rows(derivation)
    elif isinstance(problem.data, Covariance | Moments):
        observed, floors = _from_summary(derivation, problem.data)
    else:
        return None
    observed = replace(observed, matrix=_without_rounding(observed.matrix))
    given = " given the covariates" * bool(derivation.design.covariates)
    for solve in derivation.solves:
        for group in (solve.columns, [y for y, _ in solve.rows]):
            at = [observed.names.index(v) for v in group if v in observed.names]
            if np.isnan(block := observed.matrix[np.ix_(at, at)]).any():
                continue
            try:
                invert_covariance(block, floors[at])
            except Collinear as error:
                names = listing(observed.names[at[j]] for j in error.columns)
                fault = "are collinear" if len(error.columns) > 1 else "is constant"
                raise InputError(
                    f"{names} {fault}{given}, so the equation for {solve.node!r} cannot be solved. "
                    "Drop a variable that repeats the others."
                ) from None
    return observed
