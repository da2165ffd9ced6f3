"""terms=, IPW and OddsRatio, against statsmodels and Hernán and Robins's (2020) programs."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from causaldata import nhefs
from pytest import approx  # noqa: PT013
from scipy.special import expit, logit

import assumptio as asm

ATE, GRAPH = asm.ATE("t", "y"), "{x g} -> {t y}; t -> y"
QUIT = asm.ATE("qsmk", "wt82_71")
SMOKING = """
{sex race age education smokeintensity smokeyrs exercise active wt71} -> {qsmk wt82_71}
qsmk -> wt82_71
"""
BOOK = (
    "sex + race + age + I(age**2) + C(education) + smokeintensity + I(smokeintensity**2) + smokeyrs"
    " + I(smokeyrs**2) + C(exercise) + C(active) + wt71 + I(wt71**2)"
)


@pytest.mark.parametrize(
    ("estimator", "more", "expected"),
    [(asm.OLS(), "", 3.463), (asm.OLS(), " + qsmk:smokeintensity", 3.517), (asm.IPW(), "", 3.441)],
)
def test_nhefs_as_the_book_prints_it(estimator, more, expected):
    """Programs 15.1, 13.3 and 12.2."""
    frame = nhefs.load_pandas().data
    study = asm.Study(
        SMOKING,
        QUIT,
        data=frame,
        assume=asm.CompleteCases(),
        estimator=estimator,
        terms=BOOK + more,
    )
    assert study.bounds().lower == approx(expected, abs=5e-4)
    assert "I(age ** 2)" in study.bounds().reason


def sample(rows=400):
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=rows), rng.choice(list("abc"), rows)
    t = (rng.random(rows) < expit(x / 2 + (g == "a"))) * 1
    y = t * (1 + x) + np.sin(2 * x) + (g == "b") + rng.normal(size=rows)
    return pd.DataFrame({"x": x, "g": g, "t": t, "y": y, "event": (y > 1) * 1})


@pytest.mark.parametrize("estimand", [asm.ATE, asm.ATT])
@pytest.mark.parametrize(
    "terms",
    [
        "x + g",
        "cr(x, df=4) + C(g, Sum)",
        "bs(x, df=5) + g + t:x",
        "t * (x + g)",
        "np.exp(x):g + g + C(t):x",
    ],
)
def test_ols_standardises_the_formula(terms, estimand):
    frame = sample()
    fit = smf.ols(f"y ~ t + {terms}", frame).fit()
    target = frame if estimand is asm.ATE else frame.query("t == 1")
    expected = (fit.predict(target.assign(t=1)) - fit.predict(target.assign(t=0))).mean()
    study = asm.Study(GRAPH, estimand("t", "y"), data=frame, estimator=asm.OLS(), terms=terms)
    assert study.bounds().lower == approx(expected)


def test_aipw_uses_each_equations_own_terms():
    frame = sample()
    e = smf.logit("t ~ x + g", frame).fit(disp=0).predict()
    means = [
        smf.ols("y ~ x + g + I(x**2)", frame[frame["t"] == arm]).fit().predict(frame)
        for arm in (0, 1)
    ]
    means[0] = smf.ols("y ~ x + g", frame[frame["t"] == 0]).fit().predict(frame)
    t, y = frame["t"], frame["y"]
    score = means[1] - means[0] + t * (y - means[1]) / e - (1 - t) * (y - means[0]) / (1 - e)
    options = {"estimator": asm.AIPW(folds=1), "terms": "x + g + t:I(x**2)", "errors": "HC1"}
    bounds = asm.Study(GRAPH, ATE, data=frame, **options).bounds()
    assert (bounds.lower, bounds.se[0]) == approx((score.mean(), score.std(ddof=0) / 20))


@pytest.mark.parametrize("estimand", [asm.ATE, asm.ATT])
def test_ipw_has_the_error_of_refitting(estimand):
    frame = sample(250)

    def weighted(rows):
        e = smf.logit("t ~ x + g", rows).fit(disp=0).predict()
        weights = np.where(rows["t"], 1 / e, 1 / (1 - e)) * (e if estimand is asm.ATT else 1)
        return np.diff(
            [np.average(rows["y"], weights=weights * (rows["t"] == arm)) for arm in (0, 1)]
        )[0]

    bounds = asm.Study(
        GRAPH, estimand("t", "y"), data=frame, estimator=asm.IPW(), terms="x + g"
    ).bounds()
    left_out = [weighted(frame.drop(row)) for row in frame.index]
    assert bounds.lower == approx(weighted(frame))
    assert bounds.se[0] == approx(np.std(left_out) * np.sqrt(249), rel=0.05)


def test_the_odds_ratio_is_marginal():
    frame = sample()
    graph, ratio = "{x g} -> {t event}; t -> event", asm.OddsRatio("t", "event")
    risks = [
        smf.logit("event ~ x + g", frame[frame["t"] == arm]).fit(disp=0).predict(frame).mean()
        for arm in (0, 1)
    ]
    study = asm.Study(graph, ratio, data=frame, estimator=asm.Standardized(logistic=True))
    assert study.bounds().lower == approx(np.exp(np.diff(logit(risks))[0]))
    model = study.relax(asm.RiskRatioConfounder())
    assert model.baseline.ci().pieces[0] == approx(study.bounds().ci().pieces[0])
    assert model.formula().evaluate({"rr_tu": 1.5, "rr_uy": 1.5}) == approx(
        model.at(rr_tu=1.5, rr_uy=1.5).pieces[0]
    )

    crude = asm.Study("t -> event", ratio, data=frame, errors="HC1").bounds()
    fit = smf.logit("event ~ t", frame).fit(disp=0)
    assert crude.ci().pieces[0] == approx(np.exp(fit.conf_int().loc["t"]).tolist())
    with pytest.raises(asm.Refused, match="0 or 1"):
        asm.Study(GRAPH, asm.OddsRatio("t", "y"), data=frame).bounds()


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("x", "leaves out 'g'"),
        ("x + g + agee", "agee"),
        ("y ~ x + g", "right side"),
        ("x + g + y", "cannot name 'y'"),
        ("x + g - 1", "intercept"),
        ("x + (g", "cannot be read"),
        ("np.log(x) + g", r"np.log\(x\) is not a finite number"),
        ("x + g + nothing(x)", "cannot be computed"),
        (["x", "g"], "right side of a formula"),
    ],
)
def test_bad_terms_are_named(terms, message):
    with pytest.raises(asm.InputError, match=message):
        asm.Study(GRAPH, ATE, data=sample(), terms=terms).bounds()


def test_odd_names_stay_names():
    frame = sample().rename(columns={"x": "__import__('os') + x", "g": "scale"})
    graph = """{"__import__('os') + x" scale} -> {t y}; t -> y"""
    plain = asm.Study(GRAPH, ATE, data=sample(), estimator=asm.OLS()).bounds().lower
    for terms in (None, "`__import__('os') + x` + scale"):
        assert asm.Study(
            graph, ATE, data=frame, estimator=asm.OLS(), terms=terms
        ).bounds().lower == approx(plain)
