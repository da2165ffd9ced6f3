"""The study of a logistic, log-linear or Cox fit, whose own estimate and interval are kept."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd

from assumptio.errors import InputError, Refused
from assumptio.estimation.published import FittedEffect, FittedResult
from assumptio.language.estimands import RiskRatio
from assumptio.problem.problem import Problem
from assumptio.results.normal import quantile
from assumptio.shortcuts.fitted.fit import (
    HAZARD_RATIO,
    ODDS_RATIO,
    RISK_RATIO,
    OutsideFit,
    not_converged,
)
from assumptio.shortcuts.fitted.rows import FitRows, confounded_graph
from assumptio.shortcuts.fitted.treatment import Treatment
from assumptio.study import Study
from assumptio_solvers.arrays import Floats

# An outcome is rare under about 15%. Between these two shares, the user's word stands.
_SURELY_RARE = 0.10
_SURELY_COMMON = 0.20
# A log ratio, or its standard error, past this for the usual spread of the treatment has run away.
_RUNAWAY = 10

_Rows = TypeVar("_Rows", pd.DataFrame, pd.Series)


def _mass(fit: OutsideFit) -> Floats:
    masses = [each for each in (fit.weights, fit.counts) if each is not None]
    return np.prod([np.ones(len(fit.response)), *masses], axis=0)


def _check_rare(fit: OutsideFit, rare: bool | None) -> tuple[str, ...]:
    """Refuse a ``rare`` that the rows contradict, and otherwise say what they show."""
    if fit.measure not in (ODDS_RATIO, HAZARD_RATIO):
        return ()
    share = round(float(np.average(fit.response, weights=_mass(fit))), 9)
    seen = f"{share:.0%} of the fit's units have {fit.event}"
    if rare and share > _SURELY_COMMON:
        raise InputError(
            f"rare=True says that the outcome is rare (under about 15%), but {seen}. Give "
            "rare=False. If cases were oversampled from a population in which it is rare, type the "
            "ratio into published(..., rare=True)."
        )
    if rare is not None and not rare and share < _SURELY_RARE:
        raise InputError(f"rare=False says that the outcome is common, but {seen}. Give rare=True.")
    return (f"{seen}.",)


def _check_separation(fit: OutsideFit, treatment: Treatment, effect: float, error: float) -> None:
    """Refuse a ratio whose maximum is at infinity, where a fit can stop and call it converged."""
    if treatment.arms and fit.own_rows:
        design = fit.design[treatment.change.index].to_numpy() @ treatment.change.to_numpy()
        for arm in (design == design.min(), design == design.max()):
            outcomes = fit.response[arm]
            if not outcomes.any() or (fit.measure == ODDS_RATIO and (outcomes == 1).all()):
                raise Refused(
                    f"The fit did not converge: {fit.outcome!r} is the same in every row with "
                    f"{treatment.name} = {treatment.values[arm].iloc[0]}, so the ratio is 0 or "
                    "infinite. Declare a Study of the risk difference, asm.ATE, instead."
                )
    spread = 1.0
    if not treatment.arms:
        spread = float(treatment.values.std() / abs(treatment.change.iloc[0])) * fit.own_rows
    if not max(abs(effect), error) * spread < _RUNAWAY:
        raise not_converged()


def _limits_without(
    fit: OutsideFit, treatment: Treatment, names: Sequence[str]
) -> tuple[float, float]:
    """Return the ratio's 95% limits when every term in these variables is left out."""
    assert fit.refit is not None
    gone = {c for term in fit.terms if set(term.variables) & set(names) for c in term.columns}
    coefficients, covariance = fit.refit([name for name in fit.design.columns if name not in gone])
    effect = treatment.effect(coefficients)
    margin = quantile(0.95, 2, fit.dof or np.inf) * treatment.standard_error(covariance)
    return float(np.exp(effect - margin)), float(np.exp(effect + margin))


def _one_outcome_a_row(fit: OutsideFit, treatment: Treatment) -> tuple[OutsideFit, Treatment]:
    """Split each row that holds a share of events into its events and its non-events."""
    if np.isin(fit.response, (0, 1)).all():
        return fit, treatment
    twice = np.tile(np.arange(len(fit.response)), 2)

    def doubled(rows: _Rows) -> _Rows:
        return rows.iloc[twice].reset_index(drop=True)

    split = replace(
        fit,
        design=doubled(fit.design),
        raw=None if fit.raw is None else doubled(fit.raw),
        response=np.repeat([1.0, 0.0], len(fit.response)),
        weights=_mass(fit)[twice] * np.concatenate([fit.response, 1 - fit.response]),
        counts=None,
    )
    return split, replace(treatment, values=doubled(treatment.values))


def _risks(fit: OutsideFit, treatment: Treatment) -> Problem | None:
    """Return the problem of the fit's rows, if they give each arm's risk."""
    if not (fit.own_rows and treatment.arms and fit.measure in (ODDS_RATIO, RISK_RATIO)):
        return None
    rows = FitRows(*_one_outcome_a_row(replace(fit, clusters={}), treatment))
    estimand = RiskRatio(treatment.name, rows.outcome, contrast=treatment.contrast)
    return Study(rows.graph(), estimand, data=rows.data(), terms=tuple(rows.terms)).problem


def _label(fit: OutsideFit, treatment: Treatment) -> str:
    assert fit.measure is not None
    control, treated = treatment.contrast
    compared = f"for {treatment.name} = {treated} against {control}"
    if not treatment.arms and treatment.contrast == (0, 1):
        compared = f"for each unit of {treatment.name}"
    return f"{fit.measure.words} of {fit.event or fit.outcome} {compared}"


def reported_study(fit: OutsideFit, treatment: Treatment, rare: bool | None) -> Study:
    """Return the study of the fit's own estimate. A ratio keeps the covariates, as benchmarks."""
    assert fit.measure is not None
    assert fit.covariance is not None
    ratio = fit.measure.scale != "difference"
    effect = treatment.effect(fit.coefficients)
    error = treatment.standard_error(fit.covariance)
    if np.isnan(error):
        raise Refused(
            f"The fit gives no standard error for this contrast of {treatment.name!r}. Refit with "
            "the control as the reference level, and with no collinear terms."
        )
    if ratio:
        _check_separation(fit, treatment, effect, error)
    others = [term for term in fit.terms if term.label != treatment.term.label]
    covariates = list(dict.fromkeys(v for term in others for v in term.variables)) if ratio else []
    result = FittedResult(
        float(np.exp(effect)) if ratio else effect,
        se=error,
        dof=fit.dof,
        scale=fit.measure.scale,
        rare=rare,
        notes=(*fit.notes, *_check_rare(fit, rare)),
        risks=_risks(fit, treatment) if covariates else None,
        limits_without=partial(_limits_without, fit, treatment) if fit.refit and ratio else None,
    )
    outcome = fit.outcome
    while outcome in (treatment.name, *covariates):
        outcome += "_"
    estimand = FittedEffect(
        treatment.name, outcome, scale=fit.measure.scale, description=_label(fit, treatment)
    )
    return Study(confounded_graph(treatment.name, outcome, covariates), estimand, data=result)
