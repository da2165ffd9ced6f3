"""A study from a regression that statsmodels has already fitted."""

import re
from collections.abc import Iterable
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from assumptio.data.sources import Data
from assumptio.errors import InputError, Refused, listing, suggestion
from assumptio.graph import Graph
from assumptio.language.declaration import check_name
from assumptio.language.estimands import ATE
from assumptio.language.estimators.adjustment import OLS
from assumptio.shortcuts.published import published
from assumptio.study import Study

# How a formula names a factor's dummy: g[T.b], C(g)[T.b] or C(g, Treatment("a"))[T.b].
_DUMMY = re.compile(r"(?:C\((\w+)(?:,[^:]*)?\)|(\w+))\[(?:T\.)?[^\[\]]*\]")
_RATIOS = {"Logit": "OR", "Log": "RR", "Poisson": "RR", "NegativeBinomial": "RR", "PHReg": "HR"}


def _variable(column: str) -> str:
    """Return the factor of which a column is a dummy, or else the column's own name."""
    match = _DUMMY.fullmatch(column)
    return column if match is None else match[1] or match[2]


def _treatment_column(columns: list[str], treatment: str) -> str:
    found = [c for c in columns if treatment in (c, _variable(c), c.partition("[")[0])]
    if not found:
        raise InputError(f"{treatment!r} is not in the fit. {suggestion(treatment, columns)}")
    if len(found) > 1:
        raise InputError(f"{treatment!r} has several columns; name one of {listing(found)}.")
    name = _variable(found[0])
    inside = re.compile(rf"(?<![\w.\[]){re.escape(name)}(?![\w.(])")
    terms = [c for c in columns if _variable(c) != name and re.search(r"[:(]", c)]
    if mixed := [c for c in terms if inside.search(c)]:
        raise Refused(
            f"{name!r} also enters {listing(mixed)}, so its coefficient is not its effect. Declare "
            "a Study with estimator=asm.Standardized() or asm.AIPW(), which let the effect vary."
        )
    return found[0]


def _unused(name: str, taken: Iterable[str]) -> str:
    names = set(taken)
    while name in names:
        name += "_"
    return name


def _regressors(design: pd.DataFrame, treatment: str) -> dict[str, Any]:
    """Return the treatment and then the covariates, each factor's dummies put back together."""
    groups: dict[str, list[str]] = {}
    for column in design.columns.drop(treatment):
        groups.setdefault(_variable(column), []).append(column)
    own = _variable(treatment)
    columns = {treatment if own in groups else own: design[treatment]}
    for name, members in groups.items():
        dummies = design[members].to_numpy()
        factor = np.isin(dummies, (0, 1)).all() and dummies.sum(axis=1).max() == 1
        if len(members) == 1:
            columns[name] = dummies[:, 0]
        elif factor:
            columns[name] = pd.Categorical(dummies @ np.arange(1, len(members) + 1))
        else:
            columns |= {column: design[column] for column in members}
    return columns


def _least_squares(result: Any, design: pd.DataFrame, treatment: str) -> Study:
    model, errors = result.model, str(result.cov_type).lower()
    clusters = np.asarray(result.cov_kwds["groups"]) if errors == "cluster" else None
    two_way = clusters is not None and clusters.size != len(design)
    if two_way or errors not in ("nonrobust", "hc0", "hc1", "hc2", "hc3", "cluster"):
        raise Refused(
            f"Errors of type {result.cov_type!r}{' in two ways' * two_way} cannot be carried over. "
            "Refit with classical, HC or one-way clustered errors."
        )
    if not model.k_constant:
        raise Refused("The fit has no intercept; add one, and fit again.")

    columns = _regressors(design.loc[:, design.nunique() > 1], treatment)
    cause, *covariates = columns
    outcome = _unused(str(model.endog_names), columns)
    columns[outcome] = model.endog
    roles = {}
    for role, values in (("weights", getattr(model, "weights", None)), ("cluster", clusters)):
        if values is not None and np.size(values) > 1 and (role == "cluster" or np.ptp(values)):
            roles[role] = _unused(role, columns)
            columns[roles[role]] = np.ravel(values)
    edges = [(cause, outcome), *((name, end) for name in covariates for end in (cause, outcome))]
    levels = np.unique(columns[cause]).tolist()
    return Study(
        Graph.from_networkx(nx.DiGraph(edges)),
        ATE(cause, outcome, contrast=tuple(levels) if len(levels) == 2 else (0, 1)),
        data=Data(pd.DataFrame(columns), **roles),
        estimator=OLS(),
        errors="classical" if errors == "nonrobust" else "robust",
    )


def fitted(result: Any, treatment: str, *, rare: bool | None = None) -> Study:
    """Return the study behind one coefficient of a statsmodels fit.

    An OLS or WLS fit brings its rows, weights, clusters and covariates, so that benchmarks work;
    any HC errors become HC1. The effect is that of one unit of the treatment or, if it has two
    values, of moving from the lower to the higher. A logistic, log-linear or Cox fit becomes a
    published odds, risk or hazard ratio, for which ``rare`` says whether the outcome is rare.

    >>> import statsmodels.formula.api as smf
    >>> table = pd.DataFrame({"x": [0, 1, 2, 0, 1, 3], "t": [0, 0, 0, 1, 1, 1], "y": [1, 1, 3, 4, 4, 7]})
    >>> asm.fitted(smf.ols("y ~ t + x", table).fit(), "t").adjustment
    ('x',)
    """
    model = getattr(result, "model", None)
    if not hasattr(model, "exog_names") or not hasattr(result, "params"):
        raise InputError(
            f"fitted takes what a statsmodels model's fit() returns; got {type(result).__name__}"
        )
    assert model is not None
    kind = type(model).__name__
    if hasattr(model, "family") and kind in ("GLM", "GEE"):
        kind = type(model.family.link).__name__
    if kind not in ("OLS", "WLS", *_RATIOS) or not hasattr(result, "bse"):
        raise Refused(
            f"fitted reads unpenalised OLS, WLS, logistic, log-linear and Cox fits, not this "
            f"{type(model).__name__}. For instruments, declare a Study with TwoSLS and relax it "
            "with Edge or Correlated; for any estimate, published() works with Bias."
        )
    columns = [str(name) for name in model.exog_names][: model.exog.shape[1]]
    column = _treatment_column(columns, check_name("The treatment", treatment))
    if kind in _RATIOS:
        slope, error = (np.asarray(v)[columns.index(column)] for v in (result.params, result.bse))
        return published(float(np.exp(slope)), se=float(error), scale=_RATIOS[kind], rare=rare)
    if np.ptp(model.exog[:, columns.index(column)]) == 0:
        raise InputError(f"{column!r} is constant, so it cannot be the treatment.")
    return _least_squares(result, pd.DataFrame(model.exog, columns=columns), column)
