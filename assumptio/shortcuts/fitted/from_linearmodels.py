"""Read a fit of linearmodels."""

from typing import Any

import numpy as np
import pandas as pd

from assumptio.shortcuts.fitted.fit import OutsideFit, not_a_result, other_errors, unread

_ERRORS = {"unadjusted": "classical", "homoskedastic": "classical"} | dict.fromkeys(
    ("robust", "heteroskedastic", "clustered"), "HC1"
)


def _errors(kind: str) -> str:
    if kind.lower() not in _ERRORS:
        raise other_errors(kind)
    return _ERRORS[kind.lower()]


def _clusters(labels: Any) -> dict[str, Any]:
    ways = np.asarray(labels).reshape(len(labels), -1).T
    return {f"cluster{way or ''}": each for way, each in enumerate(ways)}


def _plain(frame: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(frame.to_numpy(float), columns=[str(name) for name in frame.columns])


def _panel(result: Any) -> OutsideFit:
    model = result.model
    outcome = model.dependent.dataframe
    effects = {}
    for level, kind in enumerate(("entity", "time")):
        if getattr(model, f"{kind}_effects", False):
            effects[str(outcome.index.names[level] or kind)] = outcome.index.get_level_values(level)
    if getattr(model, "other_effects", False):
        effects |= {str(name): v for name, v in model._other_effect_cats.dataframe.items()}
    errors = _errors(result._cov_type)
    # The results keep their clusters only inside the estimator of the covariance.
    labels = getattr(result._deferred_cov.__self__, "_clusters", None)
    clustered = labels is not None and len(np.unique(labels)) < len(outcome)
    return OutsideFit(
        _plain(model.exog.dataframe)[list(result.params.index)],
        result.params,
        str(outcome.columns[0]),
        outcome.to_numpy(float).ravel(),
        weights=model.weights.dataframe.to_numpy(float).ravel(),
        effects=effects,
        clusters=_clusters(labels) if clustered else {},
        errors=errors,
    )


def _two_stage(result: Any) -> OutsideFit:
    model = result.model
    labels = result.cov_config.get("clusters")
    return OutsideFit(
        pd.concat([_plain(model.exog.pandas), _plain(model.endog.pandas)], axis=1),
        result.params,
        str(model.dependent.cols[0]),
        model.dependent.ndarray.astype(float).ravel(),
        weights=model.weights.ndarray.ravel(),
        clusters={} if labels is None else _clusters(labels),
        errors=_errors(result.cov_type),
        endogenous=tuple(map(str, model.endog.cols)),
        instruments=_plain(model.instruments.pandas),
    )


def read_linearmodels(result: Any) -> OutsideFit:
    """Read the results of PanelOLS, PooledOLS or IV2SLS."""
    if not hasattr(result, "params") or not hasattr(result, "model"):
        raise not_a_result(result)
    kind = type(result.model).__name__
    if kind in ("PanelOLS", "PooledOLS"):
        return _panel(result)
    if kind == "IV2SLS":
        return _two_stage(result)
    raise unread(kind)
