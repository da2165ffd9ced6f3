"""Read a fit of statsmodels."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from assumptio.data.columns import read_column
from assumptio.data.frames import snapshot
from assumptio.errors import InputError
from assumptio.shortcuts.fitted.design import terms_of
from assumptio.shortcuts.fitted.fit import (
    DIFFERENCE,
    HAZARD_RATIO,
    ODDS_RATIO,
    OutsideFit,
    not_a_result,
    not_converged,
    other_errors,
    penalised,
    unread,
)
from assumptio.shortcuts.fitted.outcomes import ratio_measure
from assumptio_solvers.arrays import Floats

_ERRORS = {
    "nonrobust": "classical",
    "hc0": "HC1",
    "hc1": "HC1",
    "hc2": "HC2",
    "hc3": "robust",
    "cluster": "HC1",
}
_LINKS = {"Logit": "logit", "Poisson": "log", "NegativeBinomial": "log", "NegativeBinomialP": "log"}
_REFIT_ARGUMENTS = (
    "offset", "exposure", "freq_weights", "var_weights", "loglike_method", "p",
    "status", "entry", "strata", "ties",
)  # fmt: skip


def _raw(model: Any) -> pd.DataFrame | None:
    """Return the frame that a formula was read from, at the rows that the fit kept."""
    frame = getattr(model.data, "frame", None)
    if frame is None:
        return None
    frame = pd.DataFrame(frame) if isinstance(frame, Mapping) else snapshot(frame)
    dropped = getattr(model.data, "missing_row_idx", ())
    frame = frame.iloc[np.setdiff1d(np.arange(len(frame)), dropped)]
    frame = frame.loc[:, ~frame.columns.duplicated()].reset_index(drop=True)
    return frame if len(frame) == len(model.exog) else None


def _converged(result: Any) -> bool:
    flags = (
        getattr(result, "converged", True),
        getattr(result, "mle_retvals", {}).get("converged"),
    )
    if type(result.model).__name__ == "PHReg":  # it keeps no flag, so take one more Newton step
        params = np.asarray(result.params)
        hessian = result.model.hessian(params)
        score = result.model.score(params)
        return bool(np.isfinite(params).all() and -score @ np.linalg.pinv(hessian) @ score < 1e-3)
    return all(flag is None or flag for flag in flags)


def _least_squares(result: Any, fit: OutsideFit) -> OutsideFit:
    model = result.model
    kind = str(result.cov_type).lower()
    if kind not in _ERRORS:
        raise other_errors(result.cov_type)
    clusters = {}
    if kind == "cluster":
        groups = np.asarray(result.cov_kwds["groups"])
        ways = groups.reshape(len(groups), -1).T if len(groups) == len(fit.design) else groups
        clusters = {f"cluster{way or ''}": labels for way, labels in enumerate(ways)}
    if type(model).__name__ == "WLS":
        fit = replace(fit, weights=np.broadcast_to(model.weights, len(fit.design)))
    if getattr(model, "offset", None) is not None:
        fit = replace(fit, response=fit.response - model.offset)
    return replace(fit, clusters=clusters, errors=_ERRORS[kind])


def _estimates(result: Any, names: Sequence[str]) -> tuple[pd.Series, pd.DataFrame]:
    """Return the coefficients and their covariance, less any parameter of dispersion."""
    size = len(names)
    covariance = np.asarray(result.cov_params())[:size, :size]
    index = pd.Index(names)
    coefficients = pd.Series(np.asarray(result.params)[:size], index)
    return coefficients, pd.DataFrame(covariance, index, index)


def _refit(
    kind: type,
    response: Floats,
    design: pd.DataFrame,
    arguments: dict[str, Any],
    options: dict[str, Any],
    columns: Sequence[str],
    *,
    sign: int = 1,
) -> tuple[pd.Series, pd.DataFrame]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = kind(response, design[list(columns)].to_numpy(), **arguments).fit(**options)
    coefficients, covariance = _estimates(result, columns)
    return sign * coefficients, covariance


def _refitter(result: Any, fit: OutsideFit) -> Any:
    """Return the same fit as a function of its columns, or None if it cannot be made again."""
    model = result.model
    kind = type(model).__name__
    errors = getattr(result, "cov_type", "nonrobust")
    if kind == "GEE" or errors.lower() not in _ERRORS or hasattr(result, "constraints"):
        return None
    arguments = {key: getattr(model, key, None) for key in _REFIT_ARGUMENTS}
    arguments = {key: value for key, value in arguments.items() if value is not None}
    if "exposure" in arguments:  # the model holds its logarithm
        arguments["exposure"] = np.exp(model.exposure)
    if kind == "NegativeBinomialP":
        arguments["p"] = model.parameterization
    options: dict[str, Any] = {"cov_type": errors}
    if kind == "PHReg":  # before statsmodels 0.15, only the model holds the groups
        options = {"groups": getattr(result, "groups", model.groups)}
    if errors == "cluster":
        options["cov_kwds"] = {"groups": result.cov_kwds["groups"]}
    if kind in _LINKS:
        options |= {"disp": 0, "maxiter": 200}
    if kind == "GLM":
        options["scale"] = model.scaletype
        arguments["family"] = copy.deepcopy(model.family)  # a fit writes to it
    return partial(_refit, type(model), model.data.endog, fit.design, arguments, options)


def _named_event(fit: OutsideFit, names: Sequence[str]) -> OutsideFit:
    """Name the event of a two-column outcome, which statsmodels takes to be the first column."""
    terms = terms_of(names, None)
    if len(terms) > 1 or len(terms[0].levels) != 2:
        return replace(fit, event=names[0])
    outcome = terms[0].variables[0]
    first, second = terms[0].levels
    fit = replace(fit, outcome=outcome, event=f"{outcome} = {first}")
    scores = read_column(outcome, pd.Series([first, second]), factor=True)
    if not (fit.measure == ODDS_RATIO and scores.binary and scores.numbers()[0] == 0):
        return fit
    # The odds of an event are the inverse of its absence's, so no other fit is needed.
    return replace(
        fit,
        coefficients=-fit.coefficients,
        response=1 - fit.response,
        event=f"{outcome} = {second}",
        refit=fit.refit and partial(fit.refit, sign=-1),  # type: ignore[call-arg]
        notes=(f"statsmodels modelled {outcome} = {first}, so this is the inverse of its ratio.",),
    )


def _link(model: Any) -> str | None:
    kind = type(model).__name__
    if kind in ("GLM", "GEE"):
        return type(model.family.link).__name__.lower()
    return {"OLS": "identity", "WLS": "identity", "PHReg": "hazard", **_LINKS}.get(kind)


def _check_readable(result: Any) -> None:
    model = getattr(result, "model", None)
    if model is None or not hasattr(result, "params"):
        raise not_a_result(result)
    shrunk = any(word in type(result).__name__ for word in ("Regularized", "L1"))
    if shrunk or getattr(result, "regularized", False) or hasattr(model, "penal"):
        raise penalised()
    kind = type(model).__name__
    link = _link(model)
    if link not in ("identity", "logit", "log", "hazard"):
        raise unread(f"{kind} with a {link} link" if link else kind)
    if model.exog is None:
        raise InputError("The fit's data were removed from it; fit it again, and pass that.")
    if not _converged(result):
        raise not_converged()


def read_statsmodels(result: Any) -> OutsideFit:
    """Read OLS, WLS, GLM, GEE, Logit, Poisson, negative binomial or Cox results."""
    _check_readable(result)
    model = result.model
    kind = type(model).__name__
    link = str(_link(model))
    names = [str(name) for name in model.exog_names][: model.exog.shape[1]]
    coefficients, covariance = _estimates(result, names)
    outcomes = model.endog_names if isinstance(model.endog_names, list) else [model.endog_names]
    fit = OutsideFit(
        pd.DataFrame(model.exog, columns=names, dtype=float),
        coefficients,
        str(outcomes[0]),
        np.asarray(model.endog, dtype=float),
        raw=_raw(model),
        covariance=covariance,
        dof=float(getattr(result, "df_resid_inference", result.df_resid)) if result.use_t else None,
    )
    family = type(getattr(model, "family", None)).__name__
    if kind == "GLM":
        weights = model.var_weights * model.n_trials
        if (model.freq_weights == np.round(model.freq_weights)).all():
            fit = replace(fit, weights=weights, counts=model.freq_weights.astype(float))
        else:
            fit = replace(fit, weights=weights * model.freq_weights)
    if kind in ("OLS", "WLS") or (kind, family, link) == ("GLM", "Gaussian", "identity"):
        return _least_squares(result, fit)

    fit = replace(fit, refit=_refitter(result, fit))
    if link == "hazard":
        status = np.asarray(model.status, dtype=float)
        return replace(
            fit, measure=HAZARD_RATIO, response=status, event=f"an event at {fit.outcome}"
        )
    if link == "identity":
        fit = replace(fit, measure=DIFFERENCE)
    else:
        offsets = (getattr(model, key, None) for key in ("offset", "exposure"))
        exposure = any(each is not None and np.any(each) for each in offsets)
        measure, event = ratio_measure(
            link, fit.outcome, fit.response, binomial=family == "Binomial", exposure=exposure
        )
        fit = replace(fit, measure=measure, event=event)
    return _named_event(fit, outcomes) if len(outcomes) > 1 else fit
