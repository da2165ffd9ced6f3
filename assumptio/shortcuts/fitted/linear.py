"""The study of a least-squares or two-stage fit, which is fitted again from its own rows."""

import numpy as np

from assumptio.errors import Refused, listing
from assumptio.language.estimands import ATE
from assumptio.language.estimators.adjustment import OLS
from assumptio.language.estimators.structural import TwoSLS
from assumptio.language.regressors import EncodedTerm
from assumptio.shortcuts.fitted.fit import OutsideFit
from assumptio.shortcuts.fitted.rows import FitRows
from assumptio.shortcuts.fitted.treatment import Treatment
from assumptio.study import Study

_AGREEMENT = 1e-4  # libraries absorb fixed effects by iteration, to about this share of the scale


def _has_intercept(fit: OutsideFit) -> bool:
    """Whether the design spans a constant, by itself or by a full set of dummies."""
    if fit.effects or ((fit.design.nunique() == 1) & (fit.design.iloc[0] != 0)).any():
        return True
    matrix = fit.design.to_numpy()
    ones = np.ones(len(matrix))
    return bool(np.allclose(matrix @ np.linalg.lstsq(matrix, ones)[0], ones))


def _slope(name: str) -> EncodedTerm:
    """Return the term that keeps a treatment of few values a straight line, as it was fitted."""
    from formulaic.parser.types import Factor, Term

    return EncodedTerm(name, (name,), (), Term([Factor(name, eval_method="lookup")]))


def _check_reproduced(study: Study, fit: OutsideFit, treatment: Treatment) -> None:
    """Refuse a fit with some feature that was not read, rather than answer for another model."""
    theirs = treatment.effect(fit.coefficients)
    ours = study.bounds().lower
    spread = fit.design[treatment.change.index].std().max()
    scale = np.std(fit.response) * treatment.change.abs().max() / spread
    if not abs(ours - theirs) <= _AGREEMENT * (abs(theirs) + 0.01 * scale):
        raise Refused(
            f"The fit gives {theirs:.6g} for {treatment.name!r}, but least squares on its rows gives "
            f"{ours:.6g}. It may be constrained or collinear, or its data may have changed since. "
            "Fit it again without that, or type the estimate into published()."
        )


def linear_study(fit: OutsideFit, treatment: Treatment) -> Study:
    """Return the study that has the fit's estimate, with its rows, terms and kind of errors."""
    if not _has_intercept(fit):
        raise Refused("The fit has no intercept; add one, and fit again.")
    if fit.endogenous and fit.endogenous != treatment.term.columns:
        raise Refused(
            f"The fit instruments {listing(fit.endogenous)}, and fitted reads only one in which the "
            f"treatment, {treatment.name!r}, is instrumented and nothing else is. Name that "
            "variable, or type the estimate into published()."
        )
    rows = FitRows(fit, treatment)
    terms = rows.terms
    if not treatment.term.levels and treatment.values.nunique() > 2:
        terms = [_slope(treatment.name), *terms]
    estimator = TwoSLS(rows.instruments, adjust=rows.covariates) if rows.instruments else OLS()
    study = Study(
        rows.graph(),
        ATE(treatment.name, rows.outcome, contrast=treatment.contrast),
        data=rows.data(),
        estimator=estimator,
        terms=tuple(terms),
        errors=fit.errors,
    )
    _check_reproduced(study, fit, treatment)
    return study
