"""Risk ratios and odds ratios of two arms' means, whose logarithms are asymptotically normal."""

import numpy as np
from scipy import special

from assumptio.errors import InputError, Refused
from assumptio.inference.estimate import Estimate
from assumptio.language.estimands import Estimand, OddsRatio, RiskRatio
from assumptio_solvers.arrays import Floats


def link(estimand: Estimand, risks: Floats) -> tuple[Floats, Floats]:
    """Return the log risks or, for an odds ratio, the log odds; and their derivatives."""
    with np.errstate(divide="ignore"):
        if isinstance(estimand, OddsRatio):
            capped = np.minimum(risks, 1.0)
            return special.logit(capped), np.where(capped < 1, 1 / (risks * (1 - capped)), 0.0)
        return np.log(risks), 1 / risks


def contrast_of(estimand: Estimand, risks: Floats) -> tuple[Floats, Floats]:
    """Return the difference, or the log ratio, of each pair of risks; and its two derivatives."""
    signs = np.array([-1.0, 1.0])
    if not isinstance(estimand, RiskRatio | OddsRatio):
        return risks[:, 1] - risks[:, 0], np.broadcast_to(signs, risks.shape)
    linked, slopes = link(estimand, risks)
    return linked[:, 1] - linked[:, 0], slopes * signs


def log_ratio(estimand: Estimand, control: Estimate, treated: Estimate) -> Estimate:
    """Return the logarithm of the estimand. That scale needs no further care for skewness."""
    low, high = (
        mean.map(lambda v: link(estimand, v)[0], lambda v: link(estimand, v)[1])
        for mean in (control, treated)
    )
    return (high - low).without_skew()


def require_events(estimand: Estimand, observed: Floats, risks: Floats) -> None:
    """Refuse a ratio with nothing above or below the line. Give each arm's mean, and its estimate."""
    odds = isinstance(estimand, OddsRatio)
    for arm, seen, risk in zip(("control", "treated"), observed, risks, strict=True):
        if seen == 0 or (odds and seen > 1 - 1e-12):
            raise InputError(
                f"The outcome is {seen:.0f} throughout the {arm} arm, so the ratio has no logarithm "
                "and no interval. Ask for the risk difference, with ATE."
            )
        if risk <= 0 or (odds and risk >= 1):
            raise Refused(
                f"The estimated risk of the {arm} arm is {risk:.3g}, which no risk can be: it has "
                "too few events for this estimator. Use estimator=asm.Standardized(logistic=True), "
                "or ask for the risk difference, with ATE."
            )
