"""Risk ratios and risk differences from data, under the bias factor."""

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

RATIO, ATE, ATT = (kind("t", "event") for kind in (asm.RiskRatio, asm.ATE, asm.ATT))
DIAGONAL = asm.Along(lambda s: {"rr_tu": 1 + s, "rr_uy": 1 + s}, end=30)
LOGISTIC = asm.Standardized(logistic=True)


def two_by_two(*counts):
    return asm.Data(pd.DataFrame({"t": [1, 1, 0, 0], "event": [1, 0] * 2, "n": counts}), counts="n")


def population(p_x_u, treated, risk):
    cells = pd.DataFrame(list(np.ndindex(2, *np.shape(p_x_u), 2)), columns=["t", "x", "u", "event"])
    e, r = np.array(treated)[cells.x, cells.u], np.array(risk)[cells.t, cells.x, cells.u]
    chance = np.where(cells.t, e, 1 - e) * np.where(cells.event, r, 1 - r)
    return asm.Population(cells.assign(p=np.array(p_x_u)[cells.x, cells.u] * chance), "p")


def test_a_crude_ratio_has_the_usual_log_interval(study):
    bounds = study(two_by_two(60, 40, 30, 90), RATIO, errors="HC1").bounds()
    margin = stats.norm.ppf(0.975) * np.sqrt(1 / 60 - 1 / 100 + 1 / 30 - 1 / 120)
    assert bounds.lower == approx(2.4)
    assert bounds.ci().pieces[0] == approx(2.4 * np.exp([-margin, margin]))
    model = study(two_by_two(60, 40, 30, 90), RATIO, errors="HC1").relax(asm.RiskRatioConfounder())
    expected = asm.evalue(2.4, bounds.ci().pieces[0])
    assert [model.robustness().value, model.robustness(0.95).value] == approx(
        [expected.value, expected.ci_value]
    )


def test_continuous_covariates_are_standardised_by_logistic_regression(study, frame):
    fits = (smf.logit("event ~ a + g", frame[frame.t == t]).fit(disp=0) for t in (0, 1))
    low, high = (fit.predict(frame).mean() for fit in fits)
    assert study(frame, RATIO, ["a", "g"], estimator=LOGISTIC).bounds().lower == approx(high / low)


@pytest.mark.parametrize("estimator", [asm.Standardized(), asm.AIPW()])
@pytest.mark.parametrize("estimand", [ATE, ATT])
def test_a_declared_estimator_keeps_its_estimate(study, frame, estimator, estimand):
    plain = study(frame, estimand, ["a", "g"], estimator=estimator)
    baseline = plain.relax(asm.RiskRatioConfounder()).baseline
    assert baseline.lower == approx(plain.bounds().lower)


@pytest.mark.parametrize("estimand", [RATIO, ATE, ATT])
@pytest.mark.parametrize(
    "covariate, estimator", [("s", None), ("a", LOGISTIC), ("a", asm.Standardized())]
)
def test_errors_equal_the_derivatives_in_the_row_weights(
    study, frame, estimand, covariate, estimator
):
    def bounds(weights):
        data = asm.Data(frame[:50].assign(w=weights), weights="w")
        model = study(data, estimand, [covariate], estimator=estimator, errors="HC1")
        return model.relax(asm.RiskRatioConfounder(by_stratum=True)).at(rr_tu=1.5, rr_uy=2)

    link = np.log if estimand == RATIO else float
    here = bounds(np.ones(50))
    slopes = [(link(bounds(1 + 1e-5 * row).lower) - link(here.lower)) / 1e-5 for row in np.eye(50)]
    error = (link(here.lower) - link(here.ci().lower)) / stats.norm.ppf(0.975)
    assert error == approx(np.linalg.norm(slopes), rel=1e-4)


@pytest.mark.parametrize("swap", [False, True])
def test_reference_risk_differences(study, case, swap):
    known = case("evalue-risk-difference")
    for row, expected in zip(known["data"], known["expected"], strict=True):
        *counts, target = row.values()
        estimand = asm.ATE("t", "event", contrast=(1, 0) if swap else (0, 1))
        model = study(two_by_two(*counts), estimand, errors="HC1").relax(asm.RiskRatioConfounder())
        claim = asm.Below(-target) if swap else asm.Above(target)
        found = [model.robustness(level, claim=claim).value for level in (None, 0.95)]
        assert found == approx([expected["evalue"], expected["evalue_ci"]], rel=2e-5)


def test_an_arm_without_events(study):
    model = study(two_by_two(20, 80, 0, 100), ATE).relax(asm.RiskRatioConfounder())
    assert model.robustness().value == np.inf
    factor = 2  # the lower end is 0.1 + 0.1 / B
    assert model.robustness(claim=asm.Above(0.15)).value == approx(factor + np.sqrt(2))
    with pytest.raises(asm.InputError, match="0 throughout the control arm"):
        study(two_by_two(20, 80, 0, 100), RATIO).bounds()


@pytest.mark.parametrize("estimand", [RATIO, ATE, ATT])
def test_stratum_bounds_follow_their_formula_and_the_generic_search(study, frame, estimand):
    model = study(frame, estimand, ["a", "s"]).relax(asm.RiskRatioConfounder(by_stratum=True))
    for claim in (None, asm.Below(3 if estimand == RATIO else 0.45)):
        scanned = model.tipping_point(DIAGONAL, claim=claim).at["rr_tu"]
        assert model.robustness(claim=claim).value == approx(scanned, rel=1e-9)
    assert model.formula().evaluate(rr_tu=2, rr_uy=3) == approx(
        model.at(rr_tu=2, rr_uy=3).pieces[0]
    )
    assert model.at(**model.robustness(0.9).tipping_point.at).p_value() == approx(0.05)
    assert model.at(rr_tu=np.inf, rr_uy=np.inf).ci().lower == (0 if estimand == RATIO else -1)
    assert pickle.loads(pickle.dumps(model.surface)).names == ["rr_tu", "rr_uy"]


def test_a_covariate_has_the_ratios_of_the_definition(study, case):
    known = case("master-decomposition-discrete")
    data, expected = population(*known["data"].values()), known["expected"]["by_x"]
    for x in (0, 1):
        estimand = asm.RiskRatio("t", "event", given=asm.Var("x") == x)
        short, long = (
            study(data, estimand, held).relax(asm.RiskRatioConfounder())
            for held in (["x"], ["x", "u"])
        )
        row = long.benchmark("u").iloc[0]
        lower = short.at(rr_tu=row.rr_tu, rr_uy=row.rr_uy).lower
        found = [row.rr_tu, row.rr_uy, short.baseline.lower, long.baseline.lower, lower]
        assert found == approx([values[x] for values in expected.values()])


@given(st.integers(0, 10_000))
def test_the_truth_lies_within_the_stratum_bounds(study, seed):
    rng = np.random.default_rng(seed)
    p_x_u = rng.dirichlet(np.ones(6)).reshape(3, 2)
    treated, risk = rng.uniform(0.02, 0.98, (3, 2)), rng.uniform(0.02, 0.98, (2, 3, 2))
    shares = [p / p.sum(axis=1, keepdims=True) for p in (p_x_u * treated, p_x_u * (1 - treated))]
    rr_tu = np.exp(np.abs(np.log(shares[0] / shares[1])).max())
    rr_uy = (risk.max(axis=2) / risk.min(axis=2)).max()
    low, high = (risk * p_x_u).sum(axis=(1, 2))
    on_treated = np.average(risk[1] - risk[0], weights=p_x_u * treated)
    for estimand, truth in ((RATIO, high / low), (ATE, high - low), (ATT, on_treated)):
        model = study(population(p_x_u, treated, risk), estimand, ["x"])
        assert truth in model.relax(asm.RiskRatioConfounder(by_stratum=True)).at(
            rr_tu=rr_tu, rr_uy=rr_uy
        )


def test_the_customary_bound_states_its_assumption_and_is_exact_under_it(study):
    risk = np.array([[[0.1], [0.3]], [[0.2], [0.6]]])
    plain = study(population([[0.3], [0.7]], [[0.1], [0.8]], risk), RATIO, ["x"])
    customary, exact = (plain.relax(asm.RiskRatioConfounder(by_stratum=b)) for b in (False, True))
    bounds = customary.at(rr_tu=2, rr_uy=3)
    assert bounds.pieces[0] == approx(exact.at(rr_tu=2, rr_uy=3).pieces[0])
    assert "same in every stratum" in bounds.reason


def test_benchmarks_from_a_sample_near_the_ratios_that_made_it(study):
    rng, n = np.random.default_rng(0), 40_000
    x, noise = rng.integers(2, size=n), rng.normal(size=n)
    t = (rng.random(n) < 0.25 + 0.5 * x) * 1
    event = (rng.random(n) < 0.05 * 2.0**x * 1.5**t) * 1
    data = pd.DataFrame({"x": x, "noise": noise, "t": t, "event": event})
    table = study(data, RATIO, ["x", "noise"]).relax(asm.RiskRatioConfounder()).benchmark()
    assert table["covariate"].tolist() == ["x", "noise"]
    assert [table["rr_tu"][0], table["rr_uy"][0]] == approx([3, 2], abs=0.15)
    cells = data.groupby(["t", pd.qcut(data.noise, 4), "x"], observed=True).event.mean().unstack()
    risks = (cells @ [1 - x.mean(), x.mean()]).unstack()
    assert table["rr_uy"][1] == approx((risks.max(axis=1) / risks.min(axis=1)).max())
    assert "quartiles" in table["custom"][1]
    limits = [study(data, RATIO, held).bounds().ci().lower for held in (["noise"], ["x", "noise"])]
    assert table["observed_evalue"][0] == approx(asm.evalue(limits[0] / limits[1]).value)


def test_missing_outcomes_are_dropped_only_when_told(study, frame):
    data = frame.assign(event=frame.event.where(frame.index >= 10))
    model = study(data, RATIO, ["a"], assume=asm.CompleteCases()).relax(asm.RiskRatioConfounder())
    assert model.baseline.lower == approx(study(frame[10:], RATIO, ["a"]).bounds().lower)
    assert "Dropped 10 of 400" in model.baseline.reason
    with pytest.raises(asm.InputError, match="CompleteCases"):
        study(data, RATIO, ["a"]).relax(asm.RiskRatioConfounder())


def test_a_level_seen_in_one_arm_is_named(study, frame):
    data = frame.assign(g=frame.g.where(frame.index > 0, "wild"))
    with pytest.raises(asm.InputError, match="level of 'g' never occurs where t = "):
        study(data, RATIO, ["a", "g"], estimator=LOGISTIC).bounds()


def test_what_a_ratio_cannot_answer_is_refused(study, frame):
    for estimand, options, message in (
        (asm.ATE("t", "y"), {}, "raw difference.*PartialR2"),
        (asm.RiskRatio("t", "y"), {}, "never negative"),
        (RATIO, {"estimator": asm.OLS()}, "Standardized or AIPW"),
        (asm.RiskRatio("a", "event"), {}, "continuous"),
    ):
        with pytest.raises(asm.Refused, match=message):
            study(frame, estimand, ["b"], **options).relax(asm.RiskRatioConfounder())
