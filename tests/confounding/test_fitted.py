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


def test_the_kind_of_errors_carries_over(frame):
    two_ways = {"groups": np.column_stack([frame.site, frame.index % 17])}
    for kind, options in (("HC2", None), ("HC3", None), ("cluster", two_ways)):
        fit = smf.ols("y ~ t + a + g", frame).fit(cov_type=kind, cov_kwds=options)
        tolerance = 0.03 if options else 1e-8  # the two-way factors for few clusters differ
        assert asm.fitted(fit, "t").bounds().se[0] == approx(fit.bse["t"], rel=tolerance)


@pytest.mark.parametrize("values", [(0, 1, 2), (1, 2, 3, 4), (10, 20, 40)])
def test_a_few_doses_stay_the_slope_that_was_fitted(frame, values):
    data = frame.assign(dose=np.resize(values, len(frame)))
    fit = smf.ols("y ~ dose + a", data).fit()
    study = asm.fitted(fit, "dose")
    assert study.bounds().ci().pieces[0] == approx(fit.conf_int().loc["dose"].tolist())
    paper = asm.published(fit.params["dose"], se=fit.bse["dose"], dof=fit.df_resid)
    found, expected = (s.relax(asm.PartialR2()).robustness().value for s in (study, paper))
    assert found == approx(expected)


@pytest.mark.parametrize("coding", ["g", "C(g, Sum)", "C(g, Helmert)", "C(g, Poly)", "0 + g"])
def test_any_two_levels_under_any_coding(frame, coding):
    first, second = sorted(set(frame.g))[:2]
    for model, formula, link in ((smf.ols, "y", float), (smf.logit, "event", np.exp)):
        plain = model(f"{formula} ~ C(g, Treatment({second!r})) + a", frame).fit(disp=0)
        name = next(name for name in plain.params.index if name.endswith(f"[T.{first}]"))
        fit = model(f"{formula} ~ {coding} + a", frame).fit(disp=0)
        found = asm.fitted(fit, "g", contrast=(second, first)).bounds().ci().pieces[0]
        assert found == approx([link(end) for end in plain.conf_int().loc[name]], rel=1e-6)


def test_a_transformed_treatment_is_named_as_it_enters(frame):
    fit = smf.ols("y ~ np.log(w) + bs(a, df=4)", frame).fit()
    assert asm.fitted(fit, "np.log(w)").bounds().lower == approx(fit.params["np.log(w)"])
    assert asm.fitted(fit, "np.log(w)").adjustment == ("a",)
    with pytest.raises(asm.InputError, match=r"enters the fit as 'np.log\(w\)'"):
        asm.fitted(fit, "w")
    with pytest.raises(asm.Refused, match="no two levels"):
        asm.fitted(fit, "a")


def test_a_product_named_as_the_treatment(frame):
    fit = smf.ols("y ~ t * event", frame).fit()
    assert asm.fitted(fit, "t:event").bounds().lower == approx(fit.params["t:event"])


def test_odd_names_of_columns(frame):
    columns = {"t": "t", "a": "weight(kg)", "b": "dose [mg]", "w": "note: w"}
    design = sm.add_constant(frame[list(columns)].rename(columns=columns))
    study = asm.fitted(sm.OLS(frame.y, design).fit(), "t")
    assert set(study.adjustment) == {"weight(kg)", "dose [mg]", "note: w"}


def test_a_gaussian_glm_is_least_squares(frame):
    glm = smf.glm("y ~ t + a + g", frame, var_weights=frame.w).fit()
    wls = smf.wls("y ~ t + a + g", frame, weights=frame.w).fit()
    found, expected = (asm.fitted(f, "t").relax(asm.PartialR2()).robustness() for f in (glm, wls))
    assert found.value == approx(expected.value)


def test_a_benchmark_takes_a_variable_with_its_square():
    data = pytest.importorskip("causaldata").nhefs.load_pandas().data
    curves = "+".join(f"{v}+I({v}**2)" for v in ["age", "wt71", "smokeyrs", "smokeintensity"])
    fit = smf.ols("wt82_71~qsmk+sex+race+education+exercise+active+" + curves, data).fit()
    model = asm.fitted(fit, "qsmk").relax(asm.PartialR2())
    assert model.tipping_point(asm.Like("age")).distance == approx(8.7, abs=0.05)
    assert "The strongest benchmark is age" in asm.Report(model).paragraph()
