"""Each arm's standardised risk, and the part of it that is seen in that arm itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from assumptio.data.summaries import Published
from assumptio.data.table import Design, Table
from assumptio.errors import InputError, Refused
from assumptio.estimation.debiased import LEARNERS_CONVERGE, predict_arms
from assumptio.estimation.estimate import adjusting
from assumptio.estimation.learners import fit_logistic
from assumptio.estimation.published import PublishedSurface
from assumptio.estimation.standardized import LINEAR_WITHIN_ARMS, cells_suffice, standardize
from assumptio.language.assumptions.base import Working
from assumptio.language.estimands import ATT, Effect
from assumptio.language.estimators.learned import AIPW
from assumptio.problem.problem import Problem
from assumptio.results.surface import Account, Basis
from assumptio_solvers.arrays import Floats, Mask

if TYPE_CHECKING:
    from assumptio.results.formula import Formula

_LOGISTIC = Working("within each arm, the outcome's log odds are linear in the covariates")


@dataclass(frozen=True, eq=False)
class Risks:
    """Four means over the target population, with their covariance.

    They are, for the control level and then the treated: E[Y; T = level], which is seen, and
    E[risk(level, X); T != level], which confounding can move. Each pair adds up to a risk.
    """

    means: Floats
    covariance: Floats
    dof: float
    basis: Basis
    needs: str

    def errors(self, gradients: Floats) -> Floats:
        """Return the standard error of a function of the means, for each row of its gradients."""
        return np.sqrt(np.maximum(((gradients @ self.covariance) * gradients).sum(axis=-1), 0))


def _logistic_score(table: Table, design: Design, y: Floats, arm: Mask, target: Floats) -> Floats:
    """Return values whose mean is the standardised risk, and which vary as its estimate does."""
    if not np.ptp(y[arm]):
        return target * y[arm][0]
    sampling, part = table.sampling, Design(design.matrix[arm], design.spans)
    for name in design.spans:
        if table[name].factor and len(table[name].take(arm).seen) < len(table[name].seen):
            raise InputError(
                f"Some level of {name!r} never occurs in one arm, so that arm's risk there is "
                "unknown. Merge it with another level."
            )
    fit = fit_logistic(part, y[arm], sampling.take(arm), " within one arm")
    x, risk = fit.standardised(design.matrix), fit.predict(design.matrix)
    slope = sampling.share * risk * (1 - risk)
    direction = np.linalg.lstsq((x.T * (slope * arm)) @ x, (slope * target) @ x, rcond=1e-9)[0]
    correction = arm * (x @ direction) * (y - risk)
    return target * risk + correction - sampling.mean(correction)


def _scores(
    problem: Problem, covariates: tuple[str, ...]
) -> tuple[Table, list[Floats], Basis, str]:
    """Return, for each arm, values whose mean is its risk times the target's share of the rows."""
    estimand, estimator = problem.estimand, problem.estimator
    assert isinstance(estimand, Effect)
    on_treated = isinstance(estimand, ATT)
    if isinstance(estimator, AIPW):
        table, arms, predicted, chance, name, notes = predict_arms(
            problem, estimator, covariates, problem.random_state
        )
        y, target = table[problem.outcome].numbers(), arms[1] if on_treated else 1.0
        odds = chance / (1 - chance)
        weights = (odds, np.ones(len(y))) if on_treated else (1 + odds, 1 / chance)
        scores = [
            target * risk + arm * weight * (y - risk)
            for arm, risk, weight in zip(arms, predicted, weights, strict=True)
        ]
        return table, scores, Basis(name, notes=notes), LEARNERS_CONVERGE
    table = problem.table()
    y, arms = table[problem.outcome].numbers(), table.arms(estimand.treatment, estimand.contrast)
    members = arms[1].astype(float) if on_treated else np.ones(len(table))
    cells = cells_suffice(table, estimand, covariates)
    if not cells and estimator is None and table[problem.outcome].binary:
        design = table.design(covariates)
        scores = [
            arm * y
            if on_treated and arm is arms[1]
            else _logistic_score(table, design, y, arm, members)
            for arm in arms
        ]
        name = f"Standardised logistic regressions {adjusting(covariates)}"
        needs = "The estimate further needs linear log odds."
        return table, scores, Basis(name, brings=(_LOGISTIC,)), needs
    scores, share = [], table.sampling.mean(members)
    for sign, arm in zip((-1, 1), arms, strict=True):
        # With the other arm's outcomes set to zero, the contrast is this arm's risk.
        value, influence, _ = standardize(table, estimand, covariates, y * arm, cells=cells)
        scores.append(sign * (share * influence + members * value))
    name = f"Standardised {'cell means' if cells else 'regressions'} {adjusting(covariates)}"
    if cells:
        return table, scores, Basis(name), "Every stratum has both arms."
    return (
        table,
        scores,
        Basis(name, brings=(LINEAR_WITHIN_ARMS,)),
        "The estimate further needs linear means.",
    )


def fit_risks(problem: Problem, covariates: Sequence[str]) -> Risks:
    """Estimate by cell means where they suffice, else by a regression in each arm, or by AIPW."""
    estimand = problem.estimand
    assert isinstance(estimand, Effect)
    table, scores, basis, needs = _scores(problem, tuple(covariates))
    sampling, y = table.sampling, table[problem.outcome].numbers()
    arms = table.arms(estimand.treatment, estimand.contrast)
    members = arms[1].astype(float) if isinstance(estimand, ATT) else np.ones(len(table))
    seen = [members * arm * y for arm in arms]
    parts = np.column_stack([seen[0], scores[0] - seen[0], seen[1], scores[1] - seen[1]])
    share = sampling.mean(members)
    means = sampling.mean(parts) / share
    means[np.abs(means) < 1e-14 * np.abs(means).max()] = 0.0
    covariance = sampling.covariance((parts - members[:, None] * means) / share)
    dof = np.inf if sampling.clusters is None else sampling.dof(0)
    return Risks(means, covariance, dof, basis, needs)


def require_events(risks: Risks) -> None:
    """Refuse a ratio with nothing above or below the line."""
    for arm, (seen, unseen) in zip(("control", "treated"), risks.means.reshape(2, 2), strict=True):
        if seen == 0:
            raise InputError(
                f"The outcome is 0 throughout the {arm} arm, so the risk ratio has no logarithm "
                "and no interval. Ask for the risk difference, with ATE."
            )
        if seen + unseen <= 0:
            raise Refused(
                f"The estimated risk of the {arm} arm is not positive. Leave estimator= out, or "
                "give it a learner that predicts probabilities."
            )


class RatioSurface(PublishedSurface):
    """An estimated risk ratio, whose logarithm is taken to be normal."""

    def __init__(self, risks: Risks) -> None:
        require_events(risks)
        control, treated = risks.means.reshape(2, 2).sum(axis=1)
        error = float(risks.errors(np.repeat([-1 / control, 1 / treated], 2)))
        super().__init__(Published(float(treated / control), se=error, dof=risks.dof, scale="RR"))
        self.basis, self.needs = risks.basis, risks.needs

    def account(self, point: Floats) -> Account:
        reason = "The covariates block every back-door path, so it is a point."
        return Account("sharp", f"{reason} {self.needs}")

    def formula(self) -> Formula:
        return replace(super().formula(), notes=(f"estimate: {self.basis.estimator}.",))
