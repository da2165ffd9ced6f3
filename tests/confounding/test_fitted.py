"""Studies read from statsmodels fits."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx  # noqa: PT013
from statsmodels.sandbox.regression.gmm import IV2SLS

import assumptio as asm


@pytest.mark.parametrize(
    "formula",
    ["y ~ t + a + g", "y ~ 0 + g + t + a", "y ~ C(t) + C(g, Sum) + I(a**2) + a:b + g:s", "y ~ t"],
)
@pytest.mark.parametrize("errors", ["nonrobust", "HC1", "cluster"])
def test_the_interval_is_the_fits_own(frame, formula, errors):
    data = frame.assign(y=frame.y.where(frame.index > 2))
    options = {"groups": data.site[3:]} if errors == "cluster" else None
    fit = smf.wls(formula, data, weights=data.w).fit(cov_type=errors, cov_kwds=options, use_t=True)
    expected = fit.conf_int().loc["C(t)[T.1]" if "C(t)" in formula else "t"].tolist()
    assert asm.fitted(fit, "t").bounds().ci().pieces[0] == approx(expected)


def test_benchmarks_are_those_of_the_declared_study(study, frame):
    expected = study(frame, asm.ATE("t", "y"), ["a", "g"], errors="classical")
    expected = expected.relax(asm.PartialR2()).benchmark(["a", "g"], level=0.95)
    found = asm.fitted(smf.ols("y ~ t + a + C(g)", frame).fit(), "t").relax(asm.PartialR2())
    assert found.benchmark(["a", "g"], level=0.95).ci_lower.tolist() == approx(expected.ci_lower)


def test_arrays_and_one_level_of_a_factor(frame):
    fit = sm.OLS(frame.y.to_numpy(), sm.add_constant(frame[["a", "t"]].to_numpy())).fit()
    assert asm.fitted(fit, "x1").bounds().lower == approx(fit.params[1])
    fit = smf.ols("y ~ g + a", frame).fit()
    assert asm.fitted(fit, "g[T.south]").bounds().lower == approx(fit.params["g[T.south]"])


def test_ratio_models_give_e_values(frame):
    for fit, scale in (
        (smf.logit("event ~ t + a", frame).fit(disp=0), "OR"),
        (smf.glm("event ~ t + a", frame, family=sm.families.Poisson()).fit(cov_type="HC0"), "RR"),
        (smf.phreg("w ~ t + a", frame).fit(), "HR"),
    ):
        at = fit.model.exog_names.index("t")
        ratio, limits = (np.exp(np.asarray(v)[at]) for v in (fit.params, fit.conf_int()))
        model = asm.fitted(fit, "t", rare=False).relax(asm.RiskRatioConfounder())
        expected = asm.evalue(ratio, tuple(limits), scale, rare=False)
        assert model.robustness().value == approx(expected.value)
        assert model.robustness(0.95).value == approx(expected.ci_value)


def test_what_cannot_be_read_is_refused(frame):
    x, z = (sm.add_constant(frame[[name]]) for name in ("t", "s"))
    lagged = smf.ols("y ~ t", frame).fit(cov_type="HAC", cov_kwds={"maxlags": 1})
    for fit, name, message in (
        (IV2SLS(frame.y, x, z).fit(), "t", "Edge or Correlated"),
        (smf.ols("y ~ t * a", frame).fit(), "t", "also enters 't:a'"),
        (smf.ols("y ~ a + I(a**2)", frame).fit(), "a", "also enters"),
        (smf.ols("y ~ 0 + t + a", frame).fit(), "t", "no intercept"),
        (smf.ols("y ~ t", frame).fit(), "T", "Did you mean 't'"),
        (smf.ols("y ~ g", frame).fit(), "g", "several columns"),
        (smf.ols("y ~ t", frame).fit_regularized(alpha=0.1), "t", "unpenalised"),
        (smf.ols("y ~ t", frame), "t", "fit\\(\\) returns"),
        (lagged, "t", "HAC"),
    ):
        with pytest.raises(asm.InputError, match=message):
            asm.fitted(fit, name)
