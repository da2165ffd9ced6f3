"""Fits of pyfixest, linearmodels and lifelines give their own estimates and errors."""

import subprocess
import sys

import lifelines
import numpy as np
import pandas as pd
import pyfixest as pf
import pytest
from linearmodels import IV2SLS, IVLIML, PanelOLS
from pytest import approx  # noqa: PT013

import assumptio as asm

pytestmark = pytest.mark.filterwarnings("ignore:::pyfixest", "ignore:::linearmodels")


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"firm": np.repeat(range(60), 8), "year": np.tile(range(8), 60)})
    own = rng.normal(size=60)[frame.firm]
    frame["a"], frame["z"], frame["z2"], hidden = rng.normal(size=(4, 480))
    frame["g"] = rng.choice(["east", "north", "south"], 480)
    frame["w"] = rng.integers(1, 4, 480)
    frame["t"] = (frame.z + frame.z2 + own + hidden + frame.a > 0) * 1
    frame["y"] = frame.t + frame.a**2 + own + hidden + rng.normal(size=480)
    frame["died"] = (frame.y > 2) * 1
    frame["days"] = rng.exponential(np.exp(-frame.t / 2))
    frame.loc[3, "a"] = np.nan
    return frame.set_axis(2 * frame.index + 5)


@pytest.mark.parametrize(
    "formula, options",
    [
        ("y ~ t + a + g", {"vcov": "iid"}),
        ("y ~ t + a + g", {"vcov": "HC3"}),
        ("y ~ t + a + I(a**2) + i(g) | firm", {"vcov": "hetero", "weights": "w"}),
        ("y ~ t + a | firm + year", {"vcov": {"CRV1": "firm"}}),
        ("y ~ t + a | firm + year", {"vcov": {"CRV1": "firm+year"}}),
        ("y ~ t + i(g, a) | firm + g^year", {"vcov": "iid"}),
        ("y ~ t + a | firm", {"vcov": "iid", "weights": "w", "weights_type": "fweights"}),
        ("y ~ a + g | t ~ z", {"vcov": "hetero"}),
        ("y ~ a + I(a**2) | firm | t ~ z + z2", {"vcov": {"CRV1": "firm"}, "weights": "w"}),
    ],
)
def test_pyfixest(panel, formula, options):
    fit = pf.feols(formula, panel, **options)
    study = asm.fitted(fit, "t")
    assert study.bounds().lower == approx(fit.coef()["t"], rel=1e-6)
    surplus = np.sqrt(479 / 474) if options["vcov"] == "HC3" else 1  # it adds HC1's factor
    assert study.bounds().se[0] * surplus == approx(fit.se()["t"], rel=1e-6)


def test_a_fixed_effect_is_no_benchmark(panel):
    fit = pf.feols("y ~ t + a + I(a**2) + g | firm + year", panel)
    assert set(asm.fitted(fit, "t").relax(asm.PartialR2()).benchmark()["covariate"]) == {"a", "g"}


def test_pyfixest_ratios(panel):
    for fit, words in (
        (pf.fepois("died ~ t + a | year", panel), "risk ratio"),
        (pf.feglm("died ~ t + a", panel, family="logit", vcov={"CRV1": "firm"}), "odds ratio"),
    ):
        study = asm.fitted(fit, "t", rare=False)
        assert study.bounds().ci().pieces[0] == approx(np.exp(fit.confint().loc["t"]).tolist())
        assert words in repr(study.bounds())
        assert study.relax(asm.RiskRatioConfounder()).benchmark(["a"])["rr_uy"][0] > 1


@pytest.mark.parametrize(
    "effects, options, tolerance",
    [
        ("+ EntityEffects", {}, 1e-8),
        ("+ EntityEffects + TimeEffects", {"cov_type": "robust"}, 1e-8),
        (
            "+ EntityEffects",
            {"cov_type": "clustered", "cluster_entity": True, "group_debias": True},
            1e-8,
        ),
        ("+ EntityEffects", {"cov_type": "clustered", "cluster_entity": True}, 0.01),
    ],
)
def test_panel_ols(panel, effects, options, tolerance):
    """By default linearmodels leaves out the factor G / (G - 1), here 60 / 59."""
    data = panel.set_index(["firm", "year"])
    formula = f"y ~ 1 + t + a + I(a**2) + g {effects}"
    fit = PanelOLS.from_formula(formula, data, weights=data.w).fit(**options)
    study = asm.fitted(fit, "t")
    assert study.bounds().lower == approx(fit.params["t"])
    assert study.bounds().se[0] == approx(fit.std_errors["t"], rel=tolerance)
    assert set(study.relax(asm.PartialR2()).benchmark()["covariate"]) == {"a", "g"}
    assert asm.fitted(fit, "g[T.south]").bounds().lower == approx(fit.params["g[T.south]"])


@pytest.mark.parametrize("errors", ["unadjusted", "robust", "clustered"])
def test_two_stages(panel, errors):
    data = panel.dropna()
    options = {"clusters": data.firm} if errors == "clustered" else {}
    model = IV2SLS.from_formula("y ~ 1 + a + I(a**2) + g + [t ~ z + z2]", data, weights=data.w)
    fit = model.fit(cov_type=errors, debiased=True, **options)
    study = asm.fitted(fit, "t")
    assert study.bounds().lower == approx(fit.params["t"])
    assert study.bounds().se[0] == approx(fit.std_errors["t"])


@pytest.mark.parametrize("options", [{}, {"cluster_col": "firm", "strata": "year"}])
def test_cox(panel, options):
    def cox(formula):
        return lifelines.CoxPHFitter().fit(
            panel.dropna(), "days", "died", formula=formula, **options
        )

    plain = cox("t + a + g")
    expected = np.exp(plain.confidence_intervals_.loc["t"]).tolist()
    for fit in (plain, cox("C(t, contr.sum) + bs(a, df=1, degree=1) + g")):
        found = asm.fitted(fit, "t", rare=False).bounds()
        assert found.ci().pieces[0] == approx(expected, rel=1e-4)
        assert "hazard ratio of died = 1" in repr(found)
    found = asm.fitted(plain, "g", contrast=("east", "south")).bounds().lower
    assert found == approx(np.exp(plain.params_["g[T.south]"]))
    with pytest.raises(asm.InputError, match="rare=True says"):
        asm.fitted(plain, "t", rare=True)


def test_what_cannot_be_read_is_refused(panel):
    data = panel.dropna()
    survival = data[["days", "died", "t"]]
    by_firm = PanelOLS.from_formula("y ~ t + EntityEffects", data.set_index(["firm", "year"]))
    for fit, message in (
        (pf.feols("y ~ t * a | firm", data), "also enters 't:a'"),
        (pf.feols("y ~ t + i(g, t) | firm", data), "also enters"),
        (pf.feols("y ~ t | firm", data, lean=True), "lean=True"),
        (pf.feols("y + a ~ t", data), "one at a time"),
        (pf.feols("y ~ t | a ~ z", data), "instruments 'a'"),
        (by_firm, r"fit\(\) returns"),
        (by_firm.fit(cov_type="kernel"), "Driscoll-Kraay"),
        (IVLIML.from_formula("y ~ 1 + [t ~ z + z2]", data).fit(), "IVLIML"),
        (lifelines.CoxPHFitter(penalizer=0.1).fit(survival, "days", "died"), "penalised"),
        (lifelines.CoxPHFitter(), r"fit\(\) returns"),
        (lifelines.WeibullAFTFitter().fit(survival, "days", "died"), "WeibullAFTFitter"),
        (data, "got DataFrame"),
    ):
        with pytest.raises(asm.InputError, match=message):
            asm.fitted(fit, "t")


def test_none_of_them_is_imported():
    code = "import sys, assumptio; assumptio.fitted; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    libraries = {"statsmodels", "pyfixest", "linearmodels", "lifelines", "sklearn"}
    assert not libraries & set(loaded.stdout.split())
