"""Covariates that a match leaves out of balance: adjusted for, or named in a refusal."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

import assumptio as asm
from benchmarks.coverage_matched import match_coverage
from tests.matched import studies
from tests.matched.studies import unmatched

MEAN = asm.MTest(trim=np.inf)


def confounded(seed, rows=600):
    """There is no effect and no hidden bias, and many treated units have no control like them."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    z = (rng.random(rows) < expit(1.5 * x - 1)) * 1
    return pd.DataFrame({"x": x, "z": z, "y": 2 * x + rng.normal(size=rows)})


def matched(rows, test=MEAN, names="x", adjust=True, **options):
    found = asm.match(unmatched(rows, names), **options)
    return found.study.relax(asm.Rosenbaum(test, adjust=adjust))


def meanings(model):
    return " ".join(model.assumptions().to_frame()["meaning"])


@pytest.mark.parametrize("test", [asm.MTest(), MEAN, asm.Wilcoxon(), asm.Sign()], ids=repr)
def test_imbalance_is_not_taken_for_an_effect(test):
    model = matched(confounded(0), test)
    assert 0 in model.baseline.ci()
    assert model.robustness().tipping_point.status == "already"
    assert "a regression removes" in meanings(model)


def test_adjust_false_takes_the_sets_as_exact_and_says_so():
    found = asm.match(unmatched(confounded(0), "x"))
    model = found.study.relax(asm.Rosenbaum(MEAN, adjust=False))
    means = found.to_frame().groupby("z")["y"].mean()
    assert model.baseline.lower == pytest.approx(means[1] - means[0])
    assert model.baseline.ci().lower > 0
    assert "differences within sets do not matter" in meanings(model)


@pytest.mark.parametrize("design", ["linear, poor overlap", "curved", "product"])
def test_a_default_match_covers(design):
    found = match_coverage(design, 30)
    assert found["covers"] >= 26 / 30
    assert found["length"] < 1.3 * found["right_length"]


def test_the_adjusted_mean_is_that_of_least_squares():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(rng.normal(size=(1500, 2)), columns=["a", "b"])
    rows["z"] = (rng.random(1500) < expit(rows["a"] / 2 - 1)) * 1
    rows["y"] = rows.eval("z + a + a**2 + a * b") + rng.normal(size=1500)
    found = asm.match(unmatched(rows, "ab", terms="a * b + I(a**2)"))
    fit = smf.ols("y ~ z + a * b + I(a**2)", found.to_frame()).fit()
    assert found.study.relax(asm.Rosenbaum(MEAN)).baseline.lower == pytest.approx(fit.params["z"])
    chosen = matched(rows, names="ab").baseline
    assert chosen.lower == pytest.approx(fit.params["z"], abs=0.5 * fit.bse["z"])
    assert "a curve in a" in chosen.reason
    assert "the product of a and b" in chosen.reason


@pytest.mark.parametrize("terms", [None, "x + z:x"])
def test_an_effect_that_varies_is_not_adjusted_away(terms):
    rows = confounded(9, 4000)
    rows["y"] += 2 * rows["z"] * rows["x"]
    model = asm.match(unmatched(rows, "x", terms=terms)).study.relax(asm.Rosenbaum(MEAN))
    assert model.baseline.lower == pytest.approx(2 * rows.query("z == 1")["x"].mean(), abs=0.15)


def test_a_factor_of_many_levels_is_adjusted_for():
    rng = np.random.default_rng(10)
    site, level = rng.integers(30, size=1500), rng.normal(size=30)
    rows = pd.DataFrame({"site": [f"s{k}" for k in site], "y": 3 * level[site]})
    rows["y"] += rng.normal(size=1500)
    rows["z"] = (rng.random(1500) < expit(1.5 * level[site] - 1)) * 1
    assert 0 in matched(rows, names=["site"]).baseline.ci()
    assert 0 not in matched(rows, names=["site"], adjust=False).baseline.ci()


def test_the_interval_allows_for_the_error_of_the_adjustment():
    rng = np.random.default_rng(2)
    rows = studies.long(np.zeros(400))
    rows["x"] = (rng.random(800) < 0.15 + 0.7 * rows["z"]) * 1
    rows["y"] = rows["x"] + 3 * rng.normal(size=400)[rows["set"]] + rng.normal(size=800)
    model = studies.study(rows, "x -> {z y}; z -> y").relax(asm.Rosenbaum(MEAN))
    gaps = rows[rows["z"] == 1].set_index("set") - rows[rows["z"] == 0].set_index("set")
    fit = smf.ols("y ~ x", gaps).fit(cov_type="HC2")
    limits = model.baseline.ci()
    assert model.baseline.lower == pytest.approx(fit.params["Intercept"])
    assert limits.upper - limits.lower == pytest.approx(2 * 1.96 * fit.bse["Intercept"], rel=0.03)


def test_sets_made_elsewhere_may_share_more_than_the_covariates():
    rng = np.random.default_rng(3)
    twins = studies.long(np.zeros(500))
    family = rng.normal(size=500)[twins["set"]]
    twins["x"] = family + twins["z"] / 2 + rng.normal(size=1000)
    twins["y"] = 4 * family + twins["x"] + rng.normal(size=1000)
    bounds = studies.study(twins, "x -> {z y}; z -> y").bounds()
    assert 0 in bounds.ci()
    assert 0 not in studies.study(twins).bounds().ci()
    assert bounds.balance.to_frame()["after"][0] > 0.2
    assert bounds.balance.plot().lines


def test_exact_sets_are_left_alone():
    rows = studies.long(np.random.default_rng(4).normal(1, 1, 12)).assign(x=lambda r: r["set"] % 3)
    relaxation = asm.Rosenbaum(asm.Wilcoxon())
    drawn = studies.study(rows, "x -> {z y}; z -> y").relax(relaxation)
    assert studies.p_value(drawn, 2) == studies.p_value(studies.study(rows).relax(relaxation), 2)
    assert "exact bound" in drawn.baseline.estimator


def test_signs_of_a_binary_outcome_are_refused_if_imbalance_matters():
    rows = confounded(5, 3000)
    rows["y"] = (rows["y"] > 2.5) * 1
    with pytest.raises(asm.Refused, match="leaves 'x' out of balance.*MTest"):
        matched(rows, asm.Sign())
    assert 0 in matched(rows).baseline.ci()
    close = [matched(rows, asm.Sign(), adjust=a, caliper=0.01) for a in (True, False)]
    assert studies.p_value(close[0], 1.2) == studies.p_value(close[1], 1.2)
    assert "not adjusted" in close[0].baseline.reason


def test_what_cannot_be_adjusted_for_is_named():
    rng = np.random.default_rng(6)
    rows = pd.DataFrame(rng.uniform(-1, 1, (600, 3)), columns=["a", "b", "y"])
    rows["z"] = (rows["b"] > 0.1) * 1
    with pytest.raises(asm.Refused, match="leaves 'b' so far out of balance"):
        matched(rows, names="ab")
    with pytest.raises(asm.Refused, match="'a', 'b', and there are too few sets"):
        matched(rows.head(7).assign(z=[1, 1, 1, 0, 0, 0, 0]), names="ab")


@pytest.mark.parametrize("method", [asm.Submax, asm.SubmaxPlus, asm.HSR])
def test_subgroups_are_adjusted_too(method):
    rows = confounded(7, 2000).assign(g=np.arange(2000) % 2)

    def smallest(adjust):
        model = matched(rows, asm.MTest(), adjust=adjust, almost_exact="g")
        return model.subgroups(method(["g"])).at(Gamma=1)["adjusted_p"].min()

    assert smallest(False) < 0.001
    assert smallest(True) > 0.05


def test_balance_goes_with_the_result(tmp_path):
    found = asm.match(unmatched(confounded(8), "x"))
    model, table = found.study.relax(asm.Rosenbaum()), found.balance().to_frame()
    for bounds in (found.study.bounds(), model.at(Gamma=2), model.fix(Gamma=2).at()):
        pd.testing.assert_frame_equal(bounds.balance.to_frame(), table)
        assert "after, in x." in bounds.reason
    report = asm.Report(model)
    assert report.to_dict()["sections"][0]["balance"] == table.to_dict("records")
    assert "Balance" in report.save(tmp_path / "report.md").read_text(encoding="utf-8")
    assert asm.published(1.0, se=1).bounds().balance is None
