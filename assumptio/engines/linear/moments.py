"""The covariances and means that a derivation reads, and their sampling covariance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from assumptio.data.sources import Data
from assumptio.data.summaries import Covariance, Moments
from assumptio.data.table import Table
from assumptio.engines.linear.derivation import Derivation
from assumptio.errors import InputError, Refused, listing
from assumptio.estimation.regression import ONE_CLUSTER, Regression
from assumptio.estimation.terms import Equation
from assumptio.inference.design import TOO_FEW_ROWS, SamplingDesign
from assumptio.language.estimands import Effect
from assumptio.language.terms import cov
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.regression import Collinear, independent_columns, invert_covariance

_MOST_JUDGED = 5  # coefficients whose degrees of freedom are worked out


@dataclass(frozen=True, eq=False)
class ResidualRows:
    """The variables' ``residuals`` given the covariates, one line each, and what errors need.

    ``corrected`` holds them corrected for the leverage of the derivation's regressions, with an
    axis for the design's groupings. ``centred`` holds the variables less their means. ``dof`` are
    those of the coefficients of interest, unless the errors are plain.
    """

    design: SamplingDesign
    residuals: Floats
    corrected: Floats
    centred: Floats | None
    dof: float
    uncounted: int
    obstacle: str | None
    notes: tuple[str, ...]
    plain_covariates: bool


@dataclass(frozen=True, eq=False)
class Observed:
    """The covariance ``matrix`` of ``names`` given covariates that take ``fitted`` coefficients.

    A sample's covariances have the divisor n - 1. ``units`` is infinite if they are exact.
    """

    names: list[str]
    matrix: Floats
    fitted: int
    units: float
    means: Floats | None = None
    rows: ResidualRows | None = None

    @property
    def exact(self) -> bool:
        return bool(np.isinf(self.units))

    def value(self, key: Sequence[str]) -> Any:
        at = tuple(self.names.index(name) for name in key[1:])
        assert key[0] == "cov" or self.means is not None
        return self.matrix[at] if key[0] == "cov" else self.means[at]  # type: ignore[index]

    def combined(self, weights: Floats, names: list[str]) -> "Observed":
        """Return the moments of linear combinations, one for each column of ``weights``."""
        rows = self.rows
        if rows is not None:
            corrected = np.tensordot(weights.T, rows.corrected, 1)
            rows = replace(
                rows, residuals=weights.T @ rows.residuals, corrected=corrected, centred=None
            )
        return replace(self, names=names, matrix=weights.T @ self.matrix @ weights, rows=rows)

    def dof(self, lost: int | None) -> float:
        """Return the degrees of freedom after so many coefficients; None if those are not counted."""
        if self.rows is None:
            return np.inf if lost is None else self.units - lost
        return min(self.rows.dof, self.rows.design.residual_dof(lost))

    def sampling_covariance(self, keys: Sequence[Sequence[str]], robust: bool, lost: int) -> Floats:
        """Return the sampling covariance of these moments, with ``lost`` degrees of freedom gone.

        The classical form is that of normal theory, which for a regression slope asks only for
        equal variances.
        """
        if self.exact or not keys:
            return np.zeros((len(keys), len(keys)))
        if self.units <= lost:
            raise Refused(TOO_FEW_ROWS)
        a, b = (np.array([self.names.index(key[at]) for key in keys]) for at in (1, -1))
        mean = np.array([key[0] == "mean" for key in keys])
        rows = self.rows
        if robust and rows is not None:
            if rows.obstacle:
                raise Refused(rows.obstacle)
            covariance = rows.design.covariance(partial(self._influence, a, b, mean), len(keys))
            return covariance * rows.design.correction(max(lost - rows.uncounted, 1))
        s = self.matrix
        products = s[np.ix_(a, a)] * s[np.ix_(b, b)] + s[np.ix_(a, b)] * s[np.ix_(b, a)]
        products *= np.outer(~mean, ~mean)
        if mean.any():
            assert rows is not None
            assert rows.centred is not None
            lines = rows.centred[a[mean]]
            products[np.ix_(mean, mean)] = (lines * rows.design.sampling.share) @ lines.T
        return products / (self.units - lost)

    def _influence(self, a: Integers, b: Integers, mean: Mask, block: slice) -> Floats:
        rows = self.rows
        assert rows is not None
        products = rows.residuals[a, None, block] * rows.corrected[b, :, block]
        influence = products * _unbiasing(self.units) - self.matrix[a, b, None, None]
        if rows.centred is not None and mean.any():
            influence[mean] = rows.centred[a[mean], None, block]
        return influence


def _unbiasing(units: float) -> float:
    return 1 / (1 - 1 / units)


def numbers(problem: Problem, table: Table, name: str) -> Floats:
    """Return a variable as numbers. Of two labels, the treated one or else the later one is 1."""
    column = table[name]
    estimand = problem.estimand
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
    problem = derivation.setting.problem
    design = derivation.design
    sources = [
        design.dummies.get(v, (v,))[0] for v in derivation.variables if v not in design.products
    ]
    roles = problem.estimand.variables
    return problem.table(
        list(dict.fromkeys([*design.covariates, *(v for v in sources if v not in roles)]))
    )


def columns_of(derivation: Derivation, names: Sequence[str], table: Table) -> Floats:
    """Return a column of numbers for each node of the system."""
    problem = derivation.setting.problem
    design = derivation.design

    def column(name: str) -> Floats:
        if name in design.products:
            return np.multiply(column(problem.treatment), column(design.products[name]))
        if name in design.dummies:
            factor, code = design.dummies[name]
            numbers(problem, table, factor)  # refuses missing values
            return (table[factor].values == code).astype(float)
        return numbers(problem, table, name)

    return np.array([column(name) for name in names]).reshape(len(names), len(table)).T


def _check_terms(derivation: Derivation) -> None:
    """Refuse a term that the linear model has no place for."""
    problem = derivation.setting.problem
    products = [{*problem.estimand.treatments, m} for m in derivation.design.products.values()]
    for term in problem.terms.terms if problem.terms else ():
        nodes = set(term.variables).intersection(derivation.variables)
        interaction = nodes in products and term.label in (
            ":".join(term.variables), ":".join(term.variables[::-1])
        )  # fmt: skip
        if nodes and not term.is_bare_variable and not interaction:
            raise Refused(
                f"In a linear model {listing(sorted(nodes))} enters by one coefficient, so the term "
                f"{term.label} cannot be used. Keep terms= to the covariates."
            )


def _small_sample(
    derivation: Derivation, regression: Regression, residuals: Floats
) -> tuple[Floats, float, str | None]:
    """Return the residuals corrected for leverage, the degrees of freedom, and any obstacle."""
    design = regression.design
    lines = residuals.T
    if design.sampling.exact or not (design.power or design.clustered):
        return lines[:, None], np.inf, None
    names = derivation.variables
    regressors = [v for v in names if any(v == y for s in derivation.solves for y, _ in s.rows)]
    columns = residuals[:, [names.index(v) for v in regressors]]
    kept = independent_columns(columns, design.sampling.share)
    columns = columns[:, kept]
    precision = np.linalg.inv((columns.T * design.sampling.share) @ columns)
    leverage = regression.leverage_with(columns, precision)

    chief = {*derivation.setting.roles, *derivation.instruments}
    judged = [at for at, j in enumerate(kept) if regressors[j] in chief] or list(range(len(kept)))
    representers = [columns @ precision[at] for at in judged[:_MOST_JUDGED]]
    dof = min((leverage.dof(each, 1) for each in representers if design.power), default=np.inf)
    alone = any(map(leverage.rests_on_one_cluster, representers))
    return leverage.corrected(lines), dof, ONE_CLUSTER if alone else design.obstacle


def _from_rows(derivation: Derivation) -> tuple[Observed, Floats]:
    problem = derivation.setting.problem
    table = table_of(derivation)
    _check_terms(derivation)
    columns = columns_of(derivation, derivation.variables, table)
    covariates = varying(problem, table, derivation.design.covariates)
    equation = Equation(problem, table, covariates, absorb=True)
    regression = Regression(equation.design, SamplingDesign(table.sampling, problem.errors))
    residuals = regression.fit(columns).residuals
    if regression.rows is not None:
        columns = columns[regression.rows]

    sampling = regression.design.sampling
    units = np.inf if sampling.exact else sampling.units
    means = sampling.mean(columns)
    centred = columns - means
    corrected, dof, obstacle = _small_sample(derivation, regression, residuals)
    rows = ResidualRows(
        regression.design, residuals.T, corrected, centred.T if derivation.inputs("mean") else None,
        dof, regression.coefficients - regression.counted, obstacle,
        (*equation.describe(), *regression.notes),
        plain_covariates=not equation.factors and problem.terms is None,
    )  # fmt: skip
    matrix = (residuals.T * sampling.share) @ residuals * _unbiasing(units)
    floors = 1e-11 * sampling.mean(centred**2) + (1e-12 * means) ** 2
    return Observed(
        derivation.variables, matrix, regression.coefficients, units, means, rows
    ), floors


def raw_covariances(data: Covariance | Moments, names: list[str]) -> Floats:
    """Return a summary's covariance matrix, with NaN for what it does not give."""
    if isinstance(data, Covariance):
        return data.covariances(names)
    entries = [data.get(cov(a, b)) for a in names for b in names]
    return np.array(entries, dtype=float).reshape(len(names), len(names))


def _from_summary(derivation: Derivation, data: Covariance | Moments) -> tuple[Observed, Floats]:
    names = derivation.variables
    given = list(derivation.design.covariates)
    if derivation.design.products or derivation.setting.problem.estimand.given is not None:
        raise Refused("An interaction or a subgroup needs rows of data, not a summary.")
    wanted = [key[1:] for key in derivation.inputs("cov")]
    wanted += [(a, b) for a in given for b in (*given, *names)]
    if isinstance(data, Moments):
        if absent := [
            k for k in dict.fromkeys(cov(*ends) for ends in wanted) if data.get(k) is None
        ]:
            raise Refused(f"This needs {listing(absent)}; add it to the Moments.")
        _check_possible(raw_covariances(data, [*given, *names]))
    raw = raw_covariances(data, [*given, *names])
    k = len(given)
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
    sds = np.sqrt(np.diag(raw)[known])
    correlations = raw[np.ix_(known, known)] / np.outer(sds, sds)
    whole = known.size and not np.isnan(correlations).any()
    if (np.abs(correlations) > 1 + 1e-9).any() or (
        whole and np.linalg.eigvalsh(correlations)[0] < -1e-9
    ):
        raise InputError(
            "No data have these Moments: the covariances are not positive semi-definite."
        )


def _without_rounding(matrix: Floats) -> Floats:
    """Make zero the covariances that only rounding keeps from it, so that none is divided by."""
    sds = np.sqrt(np.maximum(np.diag(matrix), 0))
    return np.where(np.abs(matrix) < 1e-13 * np.outer(sds, sds), 0.0, matrix)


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
