"""Read a Cox fit of lifelines.

It keeps no covariates, only the rule that encodes them. So the design here is made up: one row at
the covariates' central values, and one more for each other level of each factor.
"""

from typing import Any

import numpy as np
import pandas as pd

from assumptio.shortcuts.fitted.design import terms_of
from assumptio.shortcuts.fitted.fit import HAZARD_RATIO, OutsideFit, not_a_result, penalised, unread


def _made_up_rows(result: Any) -> pd.DataFrame:
    centre = result._central_values.iloc[:1].reset_index(drop=True)
    rows = [centre]
    encoders = getattr(result.regressors.mappings["beta_"], "encoder_state", {})
    for factor, (_, state) in encoders.items():
        (term,) = terms_of([factor], list(centre.columns))
        name = term.variables[0]
        # The categories of C(age > 60) are no values of age.
        if name in centre and centre[name].iloc[0] in state.get("categories", ()):
            rows += [centre.assign(**{name: level}) for level in state["categories"]]
    return pd.concat(rows, ignore_index=True)


def read_lifelines(result: Any) -> OutsideFit:
    """Read a fitted CoxPHFitter."""
    if type(result).__name__ != "CoxPHFitter":
        raise unread(type(result).__name__)
    if not hasattr(result, "params_"):
        raise not_a_result(result)
    if result.baseline_estimation_method != "breslow":
        raise unread(f"Cox model with a {result.baseline_estimation_method} baseline")
    if np.any(result.penalizer):
        raise penalised()

    names = list(result.params_.index)
    covariance = result.variance_matrix_.to_numpy()
    if result.robust or result.cluster_col is not None:  # of these errors it keeps no covariances
        covariance = np.where(np.eye(len(names)), result.standard_errors_.to_numpy() ** 2, np.nan)
    raw = _made_up_rows(result)
    design = result.regressors.transform_df(raw)["beta_"]
    return OutsideFit(
        design[names].astype(float).reset_index(drop=True),
        result.params_,
        str(result.event_col or result.duration_col),
        result.event_observed.to_numpy(float),
        raw=raw,
        measure=HAZARD_RATIO,
        covariance=pd.DataFrame(covariance, names, names),
        weights=result.weights.to_numpy(float),
        event=f"{result.event_col} = 1"
        if result.event_col
        else f"an event at {result.duration_col}",
        own_rows=False,
    )
