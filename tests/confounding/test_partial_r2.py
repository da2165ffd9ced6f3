"""Partial R², against reference values, long regressions and brute force."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy import stats

import assumptio as asm
from tests import reference

ATE = asm.ATE("t", "y")
DIAGONAL = asm.Along(lambda s: {"r2_treatment": s, "r2_outcome": s}, end=0.9999)


def typed(estimate, se, dof):
    return asm.published(estimate, se=se, dof=dof).relax(asm.PartialR2())


def check_error(model, d, y, se, dof):
    """Read the long regression's error from an interval whose worst case is at the corner."""
    critical = 0.5 * np.sqrt(d * (1 - y) / y * (dof - 1)) if y < 1 else 0
    level = 2 * stats.t.cdf(min(critical, 2), dof - 1) - 1
    if level > 0:
        bounds = model.at(r2_treatment=d, r2_outcome=y)
        margin = bounds.lower - bounds.ci(level).lower
        assert margin / min(critical, 2) == approx(se, rel=1e-7)


@pytest.mark.parametrize(
    "name",
    [
        "r2-darfur-female",
        "r2-darfur-factor-and-group",
        "r2-lalonde-groups",
        "r2-lalonde-q-away-from-zero",
        "r2-lalonde-weighted",
    ],
)
def test_reference_regressions(study, case, name):
    known = case(name)
    settings, expected = known["settings"], known["expected"]
    data = reference.frame("confounding", known["data"])
    if "weights" in settings:
        data = asm.Data(data.assign(w=1 + 3 * data.married), weights="w")
    estimand = asm.ATE(settings["treatment"], settings["outcome"])
    declared = study(data, estimand, settings["covariates"], errors="classical")
    models = {}
    for row in expected["bounds"]:
        ratio = row.get("ky", 1) / row.get("kd", 1)
        model = models[ratio] = models.get(ratio) or declared.relax(
            asm.PartialR2(outcome_ratio=ratio)
        )
        label = row.get("benchmark", "black")
        group = {label: settings["benchmarks"][label]}
        found = model.benchmark(group, times=row.get("kd", 1)).iloc[0]
        end = found.lower if settings.get("reduce", True) else found.upper
        assert [found.r2_treatment, found.r2_outcome, end] == approx(
            [row["r2_d"], row["r2_y"], row["estimate"]], rel=1e-7
        )
        assert (found.times >= found.r2_outcome_capped_from) == (row["r2_y"] == 1)
        check_error(model, row["r2_d"], row["r2_y"], row["se"], expected.get("dof", 604))
    if "rv" in expected:
        level, estimate = 1 - settings.get("alpha", 0.05), expected["estimate"]
        claim = asm.Below(1.8 * estimate) if "q" in settings else asm.Above(0)
        assert model.baseline.lower == approx(estimate, rel=1e-7)
        assert model.robustness(claim=claim).value == approx(expected["rv"], rel=1e-7)
        assert model.robustness(level, claim=claim).value == approx(expected["rv_alpha"], rel=1e-7)
        extreme = model.fix(r2_outcome=1)
        assert extreme.tipping_point().distance == approx(expected["r2_treatment_outcome"])
        tip = extreme.tipping_point(claim=claim, level=level)
        assert tip.distance == approx(expected["xrv_alpha"], rel=1e-7)


def test_robustness_values_at_the_corners_equal_the_generic_search(case):
    known = case("r2-robustness-corners")
    for given_, expected in zip(known["data"], known["expected"], strict=True):
        t, level = given_["t"], 1 - given_["alpha"] or None
        model = typed(t, 1, given_["dof"])
        claim = (asm.Above if t >= 0 else asm.Below)(t * (1 - given_["q"]))
        exact = model.robustness(level, claim=claim)
        assert exact.value == approx(expected["rv"], rel=1e-7, abs=1e-10)
        assert exact.tipping_point.guarantee == "exact" or exact.value == 0
        scanned = model.tipping_point(DIAGONAL, claim=claim, level=level)
        assert scanned.distance == approx(exact.value, rel=1e-8)
        extreme = model.fix(r2_outcome=1).tipping_point(claim=claim, level=level)
        assert extreme.distance == approx(expected["xrv"], rel=1e-7, abs=1e-10)


def test_adjusted_estimates_from_a_summary(case):
    known = case("r2-adjusted-from-summary")
    for row, expected in zip(known["data"], known["expected"], strict=True):
        model = typed(row["estimate"], row["se"], row["dof"])
        bounds = model.at(r2_treatment=row["r2_d"], r2_outcome=row["r2_y"])
        end = bounds.lower if row["estimate"] > 0 else bounds.upper
        assert end == approx(expected["estimate"], rel=1e-7)
        # The reference is at the corner, which is the worst case only up to a cap on r2_outcome.
        needed = (row["estimate"] - bounds.ci().lower) / row["se"]
        critical = stats.t.ppf(0.975, row["dof"] - 1) ** 2 / (row["dof"] - 1)
        if row["r2_y"] <= row["r2_d"] / (critical + row["r2_d"]):
            assert needed == approx(expected["critical_t_at_these_values"], rel=1e-7)
        else:
            assert needed > expected["critical_t_at_these_values"]
        if row["r2_d"] * row["r2_y"]:
            check_error(model, row["r2_d"], row["r2_y"], expected["se"], row["dof"])


def test_an_impossible_multiple_is_flagged(study, case):
    known = case("r2-impossible-kd")
    data = reference.frame("confounding", known["data"])
    model = study(data, asm.ATE("treat", "re78"), known["settings"]["covariates"])
    row = model.relax(asm.PartialR2()).benchmark("black", times=3).iloc[0]
    assert not row.feasible
    assert not row.survives
    assert row.max_times == approx(known["expected"]["kd_limit"])


@pytest.mark.parametrize("errors", ["classical", "robust", "clustered"])
def test_errors_never_move_the_bias(study, nhefs, errors):
    frame, covariates = nhefs
    data = asm.Data(frame, cluster="smokeyrs") if errors == "clustered" else frame
    kind = errors.replace("clustered", "robust")
    declared = study(
        data,
        asm.ATE("qsmk", "wt82_71"),
        covariates,
        straight=True,
        errors=kind,
        estimator=asm.OLS(),
    )
    model = declared.relax(asm.PartialR2())
    assert model.robustness().value == approx(0.174781, abs=1e-6)
    table = model.benchmark("age", times=[1, 100])
    assert table["lower"][0] == approx(2.99515, abs=1e-5)
    assert table["feasible"].tolist() == [True, False]
    assert table["max_times"][1] == approx(64.6, abs=0.05)
    assert model.baseline.ci().pieces[0] == approx(declared.bounds().ci().pieces[0])


def test_a_factor_is_benchmarked_with_all_its_dummies(study, nhefs):
    frame, covariates = nhefs
    frame = frame.astype({"education": "category"})
    model = study(frame, asm.ATE("qsmk", "wt82_71"), covariates, straight=True).relax(
        asm.PartialR2()
    )
    others = " + ".join(name for name in covariates if name != "education")
    row = model.benchmark("education").iloc[0]
    for left, found in (("qsmk ~", "treatment"), ("wt82_71 ~ qsmk +", "outcome")):
        long, short = (smf.ols(f"{left} {others}{x}", frame).fit() for x in (" + education", ""))
        assert long.df_model - short.df_model == 4
        assert row[f"covariate_r2_{found}"] == approx(1 - long.ssr / short.ssr)


def test_a_published_result_needs_no_data(nhefs):
    frame, covariates = nhefs
    outcome = smf.ols(f"wt82_71 ~ qsmk + {' + '.join(covariates)}", frame).fit()
    treatment = smf.ols(f"qsmk ~ {' + '.join(covariates)}", frame).fit()
    t = {"t_treatment": treatment.tvalues["age"], "t_outcome": outcome.tvalues["age"]}
    r2 = {
        "r2_treatment": t["t_treatment"] ** 2 / (t["t_treatment"] ** 2 + treatment.df_resid),
        "r2_outcome": t["t_outcome"] ** 2 / (t["t_outcome"] ** 2 + outcome.df_resid),
    }
    table = typed(3.348824, 0.441386, 1555).with_benchmarks({"t": t, "r2": r2}).benchmark()
    assert table["lower"].tolist() == approx([2.99515] * 2, abs=1e-5)
    assert table["r2_treatment"][0] == approx(table["r2_treatment"][1], rel=1e-12)


def test_a_real_omitted_variable_reaches_the_end_and_its_interval(study, frame):
    long = smf.ols("y ~ t + b + g + a", frame).fit()
    d = 1 - smf.ols("t ~ b + g + a", frame).fit().ssr / smf.ols("t ~ b + g", frame).fit().ssr
    y = 1 - long.ssr / smf.ols("y ~ t + b + g", frame).fit().ssr
    model = study(frame, ATE, ["b", "g"], errors="classical").relax(asm.PartialR2())
    bounds = model.at(r2_treatment=d, r2_outcome=y)
    assert bounds.sharpness == "sharp"
    assert bounds.lower == approx(long.params["t"])
    assert bounds.ci().lower == approx(long.conf_int().loc["t", 0])
    assert bounds.p_value(asm.Above(0)) == approx(long.pvalues["t"] / 2, rel=1e-6)
    assert model.formula().evaluate(r2_treatment=d, r2_outcome=y) == approx(bounds.pieces[0])


@given(st.floats(0.001, 0.95), st.floats(0.001, 0.999), st.integers(4, 60), st.floats(-3, 5))
def test_limits_and_p_values_are_the_worst_over_the_box(d, y, dof, value):
    bounds = typed(2.0, 0.5, dof).at(r2_treatment=d, r2_outcome=y)
    ds, ys = np.meshgrid(np.linspace(0, d**0.5, 500) ** 2, np.linspace(0, y**0.5, 500) ** 2)
    ends = 2 - 0.5 * np.sqrt(dof * ys * ds / (1 - ds))
    errors = 0.5 * np.sqrt((1 - ys) / (1 - ds) * dof / (dof - 1))
    lowest = (ends - stats.t.ppf(0.975, dof - 1) * errors).min()
    assert bounds.ci().lower == approx(lowest, abs=1e-3)
    worst = max(
        stats.t.sf(((ends - value) / errors).min(), dof - 1), stats.t.sf(4 - 2 * value, dof)
    )
    assert bounds.p_value(asm.Above(value)) == approx(worst, abs=1e-3)


@pytest.mark.parametrize("errors", ["classical", "robust"])
@pytest.mark.parametrize("level", [None, 0.95])
@pytest.mark.parametrize("claim", [asm.Above(0.2), asm.Below(4), asm.Excludes(0)])
def test_closed_forms_equal_the_generic_search(study, frame, errors, level, claim):
    model = study(frame, ATE, ["a", "b"], errors=errors).relax(asm.PartialR2())
    for d, y in ((1, 1), (0.5, 1)):
        path = asm.Along(lambda s, d=d, y=y: {"r2_treatment": d * s, "r2_outcome": y * s}, end=0.99)
        ray = model.tipping_point(asm.Ray(r2_treatment=d, r2_outcome=y), claim=claim, level=level)
        scanned = model.tipping_point(path, claim=claim, level=level)
        assert ray.distance == approx(scanned.distance, rel=1e-8)
    assert model.fix(r2_treatment=0).tipping_point(claim=claim, level=level).status == "never"


def test_counts_order_units_and_covariances_change_nothing(study, frame):
    def table(data):
        model = study(data, ATE, ["a", "b"], errors="classical").relax(asm.PartialR2())
        assert pickle.loads(pickle.dumps(model.surface)).names == ["r2_treatment", "r2_outcome"]
        return model.benchmark(times=[1, 2], level=0.9)

    repeated = frame.loc[frame.index.repeat(1 + frame.s)]
    expected = table(repeated)
    for data in (
        asm.Data(frame.assign(n=1 + frame.s), counts="n"),
        repeated.sample(frac=1, random_state=0).assign(a=lambda f: 1e6 * f.a + 1e7),
        asm.Covariance(repeated[["a", "b", "t", "y"]].cov(), n=len(repeated)),
    ):
        pd.testing.assert_frame_equal(table(data), expected, rtol=1e-7)


def test_like_stops_where_the_benchmark_table_says(study, frame):
    model = study(frame, ATE, ["a", "b", "g"]).relax(asm.PartialR2())
    tip = model.tipping_point(asm.Like("a"), level=0.95)
    assert model.benchmark("a", times=tip.distance, level=0.95)["ci_lower"][0] == approx(
        0, abs=1e-8
    )


def test_without_data_there_is_a_formula():
    model = asm.Study("x -> {t y}; t -> y", ATE).relax(asm.PartialR2())
    values = {"estimate": 2, "scale": 3, "r2_treatment": 0.5, "r2_outcome": 0.25}
    assert model.formula().evaluate(values) == approx((0.5, 3.5))
    with pytest.raises(asm.Refused, match="no data"):
        model.at()


@pytest.mark.parametrize("relaxation", [asm.PartialR2(), asm.VarianceShares(), asm.Confounder()])
def test_instruments_are_listed_as_unused(frame, relaxation):
    model = asm.Study("s -> t -> y; a -> {t y}; t <-> y", ATE, data=frame).relax(relaxation)
    assert model.baseline.unused == (asm.Instrument("s"),)
    assert model.baseline.sharpness == "conservative"
    assert "is zero" in model.baseline.reason


def test_what_does_not_apply_is_refused_with_what_does(study, frame):
    direct = asm.Study("t -> s -> y; t -> y", asm.NDE("t", "y", mediator="s"), data=frame)
    for declared, advice in (
        (direct, "Edge, Correlated"),
        (study(frame, ATE, ["a"], estimator=asm.AIPW()), "VarianceShares"),
        (study(frame, asm.RiskRatio("t", "event")), "RiskRatioConfounder"),
        (asm.published(2, se=0.1, dof=30, scale="OR"), "RiskRatioConfounder"),
        (asm.published(2, se=0.1), "dof="),
    ):
        with pytest.raises(asm.Refused, match=advice):
            declared.relax(asm.PartialR2())
