"""Read a fit of pyfixest. It has no public way to its rows, so this leans on private attributes."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from assumptio.errors import InputError, Refused
from assumptio.shortcuts.fitted.design import factors_of
from assumptio.shortcuts.fitted.fit import (
    OutsideFit,
    not_a_result,
    not_converged,
    other_errors,
    unread,
)
from assumptio.shortcuts.fitted.outcomes import ratio_measure
from assumptio_solvers.arrays import Floats

_ERRORS = {
    "iid": "classical",
    "hetero": "HC1",
    "HC1": "HC1",
    "HC2": "HC2",
    "HC3": "robust",
    "CRV1": "HC1",
    "CRV3": "robust",
}
_LINKS = {"feols": None, "feglm-gaussian": None, "fepois": "log", "feglm-logit": "logit"}


def _interaction(data: pd.DataFrame, column: str) -> Floats:
    """Rebuild one column of pyfixest's ``i()``: a level's dummy, perhaps times another variable."""
    product = np.ones(len(data))
    for name, level in factors_of(column):
        if name not in data or (level is not None and not (data[name].astype(str) == level).any()):
            raise Refused(
                f"The column {column!r} cannot be rebuilt from the fit's data. Compute what i() is "
                "given as a column of the frame, and fit again."
            )
        values = data[name] if level is None else data[name].astype(str) == level
        product *= values.to_numpy(float)
    return product


def _columns(result: Any, stage: str, names: list[str]) -> pd.DataFrame:
    """Evaluate one stage's formula again, since the fit holds its columns only demeaned."""
    data = result._data
    spec = result._model_spec[stage].rhs
    others = [term for term in spec.terms if not str(term).startswith("i(")]
    matrix = spec.subset(others).get_model_matrix(data, context=dict(result._context))
    columns = {
        name: matrix[name].to_numpy(float) if name in matrix else _interaction(data, name)
        for name in names
    }
    return pd.DataFrame(columns)


def read_pyfixest(result: Any) -> OutsideFit:
    """Read the result of feols, fepois or a logistic feglm."""
    if not hasattr(result, "_coefnames"):
        raise not_a_result(result)
    if result._method not in _LINKS:
        raise unread(result._method)
    if not isinstance(getattr(result, "_data", None), pd.DataFrame):
        raise InputError(
            "The fit kept no data; fit it again without lean=True or store_data=False."
        )
    if not getattr(result, "convergence", True):
        raise not_converged()

    raw = result._data.reset_index(drop=True)
    names = [str(name) for name in result._coefnames]
    effects = result._fixef.split("+") if result._has_fixef else []
    fit = OutsideFit(
        _columns(result, "second_stage", names),
        pd.Series(result.coef().to_numpy(), names),
        result._depvar,
        result._Y_untransformed.to_numpy(float).ravel(),
        raw=raw,
        covariance=pd.DataFrame(result._vcov, names, names),
        effects={name.strip(): raw[name.strip().replace("^", "_")] for name in effects},
        clusters={name: raw[name] for name in result._clustervar or ()},
    )
    if result._weights_name is not None:
        weights = raw[result._weights_name].to_numpy(float)
        counted = result._weights_type == "fweights"
        fit = replace(fit, counts=weights) if counted else replace(fit, weights=weights)

    if (link := _LINKS[result._method]) is not None:
        exposure = result._offset_name is not None
        measure, event = ratio_measure(link, fit.outcome, fit.response, exposure=exposure)
        return replace(fit, measure=measure, event=event)
    if result._vcov_type_detail not in _ERRORS:
        raise other_errors(result._vcov_type_detail)
    fit = replace(fit, errors=_ERRORS[result._vcov_type_detail])
    if not result._is_iv:
        return fit
    first_stage = [str(name) for name in result._coefnames_z]
    return replace(
        fit,
        endogenous=tuple(name for name in names if name not in first_stage),
        instruments=_columns(result, "first_stage", [z for z in first_stage if z not in names]),
    )
