"""Ratios read from fits: their contrast, their event, their kind and their benchmarks."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx  # noqa: PT013
from statsmodels.genmod.families import Binomial, Gamma, Poisson, links

import assumptio as asm

pytestmark = pytest.mark.filterwarnings("ignore:::statsmodels")
DIED = [True] * 10 + [False] * 90 + [True] * 30 + [False] * 70
TRIAL = pd.DataFrame({"t": [0] * 100 + [1] * 100, "died": DIED, "n": np.array(DIED) * 1})
ODDS_RATIO = (30 / 70) / (10 / 90)


@pytest.mark.parametrize(
    "formula",
    [
        "n ~ t",
        "died ~ t",
        "n ~ C(t, Sum)",
        "n ~ C(t, Helmert)",
        "n ~ C(t, Treatment(1))",
        "n ~ I(2 * t)",
        "n ~ 0 + C(t)",
    ],
)
def test_the_ratio_does_not_depend_on_the_coding(formula):
    found = asm.fitted(smf.glm(formula, TRIAL, family=Binomial()).fit(), "t", rare=True).bounds()
    error = np.sqrt(1 / 10 + 1 / 90 + 1 / 30 + 1 / 70)
    assert found.lower == approx(ODDS_RATIO)
    assert found.ci().lower == approx(ODDS_RATIO * np.exp(-1.959964 * error), rel=1e-5)


def said(fit, treatment="t", **options):
    return repr(asm.fitted(fit, treatment, **options).bounds())


def test_the_event_and_the_kind_of_ratio_are_named(frame):
    log_binomial = Binomial(links.Log())
    data = TRIAL.assign(
        state=np.where(DIED, "dead", "alive"), visits=TRIAL.index % 4, cost=TRIAL.index + 0.5
    )
    gamma = Gamma(links.Log())
    for fit, words in (
        (
            smf.glm("died ~ t", data, family=Binomial()),
            "odds ratio of died = True for t = 1 against 0",
        ),
        (smf.glm("state ~ t", data, family=Binomial()), "odds ratio of state = alive"),
        (smf.glm("died ~ t", data, family=log_binomial), "risk ratio of died = False"),
        (smf.glm("n ~ t", data, family=Poisson()), "risk ratio of n = 1"),
        (smf.glm("n ~ t", data, family=Poisson(), exposure=data.cost), "rate ratio of n"),
        (smf.glm("visits ~ t", data, family=Poisson()), "rate ratio of visits"),
        (smf.glm("cost ~ t", data, family=gamma), "ratio of means of cost"),
    ):
        assert words in said(fit.fit())
    assert "for each unit of a" in said(smf.logit("event ~ a", frame).fit(disp=0), "a")


def test_fits_that_give_no_ratio_are_refused():
    separated = TRIAL.assign(n=TRIAL.n * TRIAL.t, x=TRIAL.index % 7)
    coded = TRIAL.assign(n=TRIAL.n + 1)
    probit = Binomial(links.Probit())
    for fit, message in (
        (smf.logit("n ~ t", separated).fit(disp=0), "did not converge"),
        (smf.glm("n ~ t + x", separated, family=Binomial()).fit(), "did not converge.*t = 0"),
        (smf.glm("n ~ t", separated, family=Poisson()).fit(cov_type="HC0"), "did not converge"),
        (smf.logit("n ~ t", TRIAL).fit(maxiter=1, disp=0), "did not converge"),
        (smf.phreg("x ~ t", separated, status="n").fit(), "did not converge"),
        (smf.logit("n ~ t", TRIAL).fit_regularized(alpha=1, disp=0), "penalised"),
        (smf.glm("n ~ t", TRIAL, family=Binomial()).fit_regularized(alpha=0.01), "penalised"),
        (
            smf.glm("n ~ t", TRIAL, family=Binomial()).fit_regularized(alpha=0.01, refit=True),
            "penalised",
        ),
        (smf.glm("n ~ t", coded, family=Poisson()).fit(), "'n' runs from 1 to 2"),
        (smf.glm("n ~ t", TRIAL, family=probit).fit(), "probit link"),
    ):
        with pytest.raises(asm.Refused, match=message):
            asm.fitted(fit, "t")


def test_rare_is_checked_against_the_rows():
    common, rare = (TRIAL.assign(n=(TRIAL.index % 100 < k) * 1) for k in (43, 3))
    with pytest.raises(asm.InputError, match=r"43% of the fit's units have n = 1.*rare=False"):
        asm.fitted(smf.logit("n ~ t", common).fit(disp=0), "t", rare=True)
    with pytest.raises(asm.InputError, match=r"3% of the fit's units.*rare=True"):
        asm.fitted(smf.logit("n ~ t", rare).fit(disp=0), "t", rare=False)


def test_benchmarks_are_those_of_the_declared_study(frame):
    fit = smf.glm("event ~ t + a + I(a**2) + g", frame, family=Binomial()).fit()
    model = asm.fitted(fit, "t", rare=False).relax(asm.RiskRatioConfounder())
    graph, effect = "{a g} -> {t event}; t -> event", asm.RiskRatio("t", "event")
    declared = asm.Study(graph, effect, data=frame, terms="a + I(a**2) + g")
    expected = declared.relax(asm.RiskRatioConfounder()).benchmark(["a", "g"])
    found = pickle.loads(pickle.dumps(model)).benchmark(["a", "g"])
    for column in ("rr_tu", "rr_uy"):
        assert found[column].tolist() == approx(expected[column].tolist(), rel=1e-6)
    shorter = smf.glm("event ~ t + g", frame, family=Binomial()).fit()
    limit = int(fit.params["t"] < 0)
    move = np.exp(abs(fit.conf_int().loc["t", limit] - shorter.conf_int().loc["t", limit]) / 2)
    assert found["observed_evalue"][0] == approx(move + np.sqrt(move * (move - 1)))
    assert "strongest benchmark" in asm.Report(model).paragraph()


def test_grouped_rows_give_the_units_own_answer(frame):
    cells = frame.groupby(["t", "g"], observed=True).event.agg(yes="sum", size="size").reset_index()
    cells["no"] = cells["size"] - cells["yes"]
    found, expected = (
        asm.fitted(smf.glm(formula, data, family=Binomial()).fit(), "t", rare=False)
        .relax(asm.RiskRatioConfounder())
        .benchmark()[["rr_tu", "rr_uy", "observed_evalue"]]
        for formula, data in (("yes + no ~ t + g", cells), ("event ~ t + g", frame))
    )
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize(
    "fitter",
    [
        lambda terms, d: smf.poisson(f"site ~ {terms}", d, exposure=d.w).fit(
            disp=0, cov_type="HC1"
        ),
        lambda terms, d: smf.negativebinomial(f"site ~ {terms}", d).fit(disp=0, maxiter=200),
        lambda terms, d: smf.phreg(f"w ~ {terms}", d, status=d.event, ties="efron").fit(),
    ],
)
def test_rates_and_hazards_are_benchmarked_by_refitting(frame, fitter):
    study = asm.fitted(fitter("t + a + g", frame), "t", rare=False)
    shorter = asm.fitted(fitter("t + g", frame), "t").bounds().ci()
    model = study.relax(asm.RiskRatioConfounder())
    typed = {"typed": {"dropped_lower": shorter.lower, "dropped_upper": shorter.upper}}
    expected = model.with_benchmarks(typed).benchmark(["typed"])["observed_evalue"][0]
    assert model.benchmark(["a"])["observed_evalue"][0] == approx(expected, rel=1e-3)
