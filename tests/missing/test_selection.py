"""The selection model, against its likelihood written out and maximised by a general optimiser."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy import stats

import assumptio as asm
from assumptio_solvers.selection import SelectionLikelihood
from tests.missing.studies import (
    GRAPH,
    derivative,
    design,
    drawn,
    half_width,
    maximise,
    row_logliks,
    selection,
    study,
)

FRAME, CUT = drawn(), stats.chi2.ppf(0.95, 1) / 2


def long_way(frame, w=("x", "z")):
    x, w, y = design(frame, ("x", "z")), design(frame, w), frame["y"].to_numpy()
    return lambda values: row_logliks(values, x, w, y)


def skewed(rows, seed):
    frame = drawn(rows, seed, c_y=0, c_x=1.2)
    noise = (np.random.default_rng(seed).gamma(4, size=rows) - 4) / 2
    return frame.assign(y=(0.6 * frame["x"] + 0.4 * frame["z"] + noise).where(frame["seen"] == 1))


@pytest.mark.parametrize("t", [-2.0, 0.0, 0.7])
def test_derivatives_equal_numerical_ones(t):
    x, w = FRAME[["x", "z"]].to_numpy(), FRAME[["x", "w"]].to_numpy()
    likelihood = SelectionLikelihood(x, w, FRAME["y"].to_numpy(), FRAME["weight"].to_numpy())
    at = np.append(likelihood.start() + np.random.default_rng(1).normal(0, 0.2, 7), t)

    def point(values):
        return likelihood.evaluate(values[:-1], values[-1])

    close = {"rtol": 1e-6, "atol": 1e-4}
    np.testing.assert_allclose(
        point(at).gradient, derivative(lambda v: point(v).loglik, at), **close
    )
    curvature = derivative(lambda v: point(v).gradient, at)
    np.testing.assert_allclose(point(at).information, -curvature, **close)
    scores = likelihood.scores(point(at), np.eye(8))
    np.testing.assert_allclose(FRAME["weight"] @ scores, point(at).gradient, atol=1e-8)


@pytest.mark.parametrize("c_y", [-1.5, 0.4, 3.0])
def test_fit_and_errors_at_a_posited_c_y(c_y):
    rows, seen = long_way(FRAME), FRAME["seen"].sum()

    def held(values):
        return rows(np.append(values, c_y))

    best, loglik = maximise(lambda v: held(v).sum(), np.zeros(7))
    model = selection(FRAME, errors="HC1")
    assert model.at(c_y=c_y).lower == pytest.approx(best[1], abs=1e-6)
    assert model.profile().at(c_y=c_y).loglik == pytest.approx(loglik, abs=1e-7)
    bread = np.linalg.inv(-derivative(lambda v: derivative(held, v).sum(axis=1), best))
    influence = bread[1] @ derivative(held, best)
    scale = stats.t.ppf(0.975, seen - 3) * np.sqrt(seen / (seen - 3))
    assert half_width(model.at(c_y=c_y)) == pytest.approx(
        scale * np.linalg.norm(influence), rel=1e-4
    )
    classical = selection(FRAME, errors="classical").at(c_y=c_y)
    assert half_width(classical) == pytest.approx(scale * np.sqrt(bread[1, 1]), rel=1e-4)


def test_peak_with_weights_and_clusters():
    rows, weight = long_way(FRAME, ("x", "z", "w")), FRAME["weight"].to_numpy()
    best, _ = maximise(lambda v: weight @ rows(v), np.append(np.zeros(8), 1.0))
    data = asm.Data(FRAME, weights="weight", cluster="village")
    profile = selection(data, recording="w", errors="HC1").profile()
    assert (profile.best.estimate, profile.best.c_y) == pytest.approx(best[[1, -1]], abs=1e-5)
    bread = np.linalg.inv(-derivative(lambda v: derivative(rows, v) @ weight, best))
    sums = np.bincount(FRAME["village"], bread[1] @ derivative(rows, best) * weight)
    assert profile.best.se == pytest.approx(np.linalg.norm(sums) * np.sqrt(25 / 24), rel=1e-4)
    assert "sandwich" in repr(profile)
    for question in (profile.test, profile.interval):
        with pytest.raises(asm.Refused, match="weights, clusters"):
            question()


@pytest.mark.parametrize("errors", ["HC1", "classical"])
def test_neutral_point_is_the_complete_case_fit(errors):
    graph = f"{GRAPH}; site -> y"
    fit = smf.ols("y ~ x + z + site", FRAME).fit(
        cov_type="HC1" if errors == "HC1" else "nonrobust", use_t=True
    )
    found = selection(FRAME, graph, errors=errors).baseline.ci().pieces[0]
    assert found == pytest.approx(tuple(fit.conf_int().loc["x"]), abs=1e-8)


@pytest.mark.parametrize("roles", [{}, {"cluster": "village", "weights": "weight"}])
@pytest.mark.parametrize("terms", [None, "z + I(z**2)"])
def test_neutral_point_is_least_squares_with_the_studys_terms_and_errors(roles, terms):
    data, options = asm.Data(FRAME, **roles), {"estimator": asm.OLS(), "terms": terms}
    expected = study(data, assume=asm.CompleteCases(), **options).bounds().ci().pieces[0]
    assert selection(data, **options).baseline.ci().pieces[0] == pytest.approx(expected, abs=1e-8)


def test_an_effect_that_varies_by_the_terms_is_averaged():
    options = {"estimator": asm.OLS(), "terms": "z + t:z"}
    for estimand in (asm.ATE("t", "y"), asm.ATT("t", "y")):
        expected = study(FRAME, "z -> {t y}; t -> y", estimand, **options).bounds()
        found = selection(FRAME, "z -> {t y}; t -> y", estimand, **options).baseline
        assert found.lower == pytest.approx(expected.lower, abs=1e-8)


@pytest.mark.parametrize("seed", [0, 3])
def test_profile_intervals_end_at_the_cut(seed):
    frame = drawn(300, seed)
    rows, profile = long_way(frame), selection(frame).profile()
    start, top = maximise(lambda v: rows(v).sum(), np.append(np.zeros(7), profile.best.c_y))
    assert profile.best.loglik == pytest.approx(top, abs=1e-7)
    for position, of in ((1, "effect"), (7, "c_y")):
        for end in np.ravel(profile.interval(of=of).pieces):
            starts = [np.delete(np.append(start[:-1], c_y), position) for c_y in (-1, start[-1])]
            best = max(
                maximise(lambda v, p=position, e=end: rows(np.insert(v, p, e)).sum(), s)[1]
                for s in starts
            )
            assert best == pytest.approx(top - CUT, abs=1e-4)


def test_sets_in_pieces_and_boundary_fits():
    profiles = [selection(skewed(200, seed)).profile() for seed in range(3)]
    profiles.append(selection(drawn(300, c_y=1e3)).profile())
    profiles.append(selection(skewed(400, 15)).profile())
    for profile in profiles:
        scan, accepted = profile.to_frame(), profile.interval(of="rho")
        over = scan["loglik"] > profile.best.loglik - CUT
        assert [rho in accepted for rho in scan["rho"]] == over.tolist()
        assert all(value in profile.interval() for value in scan["estimate"][over])
        assert (0.0 in accepted) == (profile.test().p_value > 0.05)
    assert any(len(profile.interval().pieces) > 1 for profile in profiles)
    boundary = next(profile for profile in profiles if profile.boundary)
    assert boundary.interval(of="c_y").upper == np.inf
    assert "no Wald interval" in repr(boundary)
    with pytest.raises(asm.Refused, match="boundary fit"):
        boundary.wald()


@pytest.mark.parametrize("seed", range(4))
def test_every_peak_of_a_dense_scan_is_found(seed):
    profile = selection(skewed(300, seed)).profile()
    t = np.arange(-6, 6, 0.04)
    loglik = np.array([profile.at(rho=rho).loglik for rho in np.tanh(t)])
    peaks = t[1:-1][(loglik[1:-1] > loglik[:-2]) & (loglik[1:-1] > loglik[2:])]
    found = np.sort(np.arctanh([peak.rho for peak in profile.peaks]))
    np.testing.assert_allclose(found[np.abs(found) < 6], peaks, atol=0.04)


def test_mean_allows_for_the_covariates():
    rows = long_way(FRAME)
    best, _ = maximise(lambda v: rows(v).sum(), np.append(np.zeros(7), 1.0))
    x, profile = design(FRAME, ("x", "z")), selection(FRAME, GRAPH, asm.Mean("y")).profile()
    covariance = np.linalg.inv(-derivative(lambda v: derivative(rows, v).sum(axis=1), best))
    variance = x.mean(axis=0) @ covariance[:3, :3] @ x.mean(axis=0) + np.var(x @ best[:3]) / len(x)
    assert profile.best.estimate == pytest.approx((x @ best[:3]).mean(), abs=1e-6)
    assert profile.best.se == pytest.approx(np.sqrt(variance), rel=1e-4)
    large = selection(drawn(4000, c_w=1.5), GRAPH, asm.Mean("y"), recording="w").profile()
    assert np.ptp(large.interval().pieces) == pytest.approx(np.ptp(large.wald().pieces), rel=0.01)


def test_recording_is_read_from_the_graph_or_named():
    frame = drawn(c_w=1.0)
    _, loglik = maximise(lambda v: long_way(frame, ("x", "z", "w"))(v).sum(), np.ones(9) / 2)
    models = [
        selection(frame, recording=["x", "z", "w"]),
        selection(frame, recording="w"),
        selection(frame, f"{GRAPH}; {{x z w}} -> seen"),
        selection(frame, f"{GRAPH}; {{y w}} -> seen"),
        selection(
            frame.assign(seen=1 - frame["seen"]), f"{GRAPH}; {{y w}} -> seen", recording="seen"
        ),
    ]
    for model in models:
        assert model.profile().best.loglik == pytest.approx(loglik, abs=1e-7)
        assert "recording alone, not y, depends on w" in str(model.assumptions().to_frame().values)
    assert "normal distribution alone" in selection(frame).baseline.reason
    assert "Heckman's form" in selection(frame, recording=["x", "w"]).baseline.reason


def test_it_says_what_identifies_and_what_is_tested():
    model = selection(FRAME)
    assert "the residual of y is normal" in str(model.assumptions().to_frame().values)
    assert "Joint test of missingness at random and normality" in repr(model.profile().test())


def test_twin_worlds_get_identical_fits():
    whole = FRAME.assign(y=FRAME["y"].fillna(0.0))
    twin = whole.assign(y=whole["y"] + (1 - whole["seen"]))
    first, second = (
        selection(w.assign(y=w["y"].where(w["seen"] == 1))).profile() for w in (whole, twin)
    )
    assert first.peaks == second.peaks
    assert first.to_frame().equals(second.to_frame())


@settings(max_examples=8)
@given(st.integers(0, 99), st.sampled_from([1e-6, -3.0, 1e7]), st.floats(-1e3, 1e3))
def test_units_and_row_order(seed, scale, level):
    frame = drawn(200, seed)
    moved = frame.assign(y=scale * (frame["y"] + level), z=2020 + frame["z"] / 100)
    first, second = selection(frame), selection(moved.sample(frac=1, random_state=0))
    ends = np.sort(np.array(first.at(c_y=0.8).ci().pieces[0]) * scale)
    np.testing.assert_allclose(second.at(c_y=0.8 / scale).ci().pieces[0], ends, rtol=1e-6)
    assert second.profile().best.estimate == pytest.approx(
        scale * first.profile().best.estimate, rel=1e-6
    )
    assert second.profile().test().statistic == pytest.approx(
        first.profile().test().statistic, abs=1e-6
    )


def test_counts_are_repeated_rows():
    counted = selection(asm.Data(FRAME, counts="count"))
    repeated = selection(FRAME.loc[FRAME.index.repeat(FRAME["count"])])
    np.testing.assert_allclose(counted.at(c_y=1).ci().pieces, repeated.at(c_y=1).ci().pieces)
    pd.testing.assert_frame_equal(
        counted.profile().best.to_frame(), repeated.profile().best.to_frame()
    )
    np.testing.assert_allclose(
        counted.profile().interval().pieces, repeated.profile().interval().pieces
    )


def test_a_saturated_design_is_flat_at_zero_whatever_the_data():
    (peak,) = selection(FRAME, "y", asm.Mean("y")).profile().peaks
    assert peak.rho > 0.5
    arms = selection(FRAME, "t -> y", asm.ATE("t", "y")).profile()
    assert [peak.rho for peak in arms.peaks] == [0]
    assert all(arms.at(rho=rho).loglik < arms.best.loglik for rho in (-0.05, 0.05, 0.9))


def test_a_peak_with_no_curvature_has_no_wald_limits():
    symmetric = pd.DataFrame({"y": [2, 1, 2, 0, -1, -1, 0, 1, None, None, None, None]})
    profile = selection(symmetric, "y", asm.Mean("y")).profile()
    assert [peak.se for peak in profile.peaks if peak.rho == 0] == [np.inf]


def test_planner_plot_and_report(tmp_path):
    model = selection(FRAME)
    tip = model.tipping_point(claim=asm.Above(0.25))
    assert model.at(**tip.at).lower == pytest.approx(0.25, abs=1e-8)
    profile = pickle.loads(pickle.dumps(model)).profile()
    upper, lower = profile.plot().figure.axes
    c_y, effect = lower.lines[0].get_data()
    assert effect[10] == pytest.approx(model.at(c_y=c_y[10]).lower)
    assert upper.lines[0].get_ydata().max() == pytest.approx(0, abs=1e-8)
    pyplot.close("all")
    text = (
        asm.Report(profile, study(FRAME, estimator=asm.OLS()))
        .save(tmp_path / "report.html")
        .read_text(encoding="utf-8")
    )
    assert "Joint test" in text


@pytest.mark.parametrize("roles", [{}, {"cluster": "village"}])
def test_with_no_excluded_variable_intervals_need_a_declared_normal(roles, tmp_path):
    data = asm.Data(drawn(), **roles)
    silent = selection(data, assume=asm.MissingAtRandom("y"))
    profile, declared = silent.profile(), selection(data).profile()
    pd.testing.assert_frame_equal(profile.to_frame(), declared.to_frame())
    assert [peak.estimate for peak in profile.peaks] == [peak.estimate for peak in declared.peaks]
    for ask in (profile.interval, profile.wald, lambda: profile.interval(of="c_y")):
        with pytest.raises(asm.Refused, match=r"moves recording only.*asm.Normal\('y'\)"):
            ask()
    assert np.isnan([profile.best.se, *profile.best.to_frame()["se"]]).all()
    assert declared.best.estimate in declared.wald()
    assert silent.at(c_y=1).ci().pieces == selection(data).at(c_y=1).ci().pieces
    assert not selection(data).at(c_y=1).unused
    assert "95% cut" not in profile.plot().get_legend_handles_labels()[1]
    text = asm.Report(silent, profile).save(tmp_path / "report.md").read_text(encoding="utf-8")
    assert "No interval is given" in text


def test_an_excluded_variable_must_be_seen_to_move_recording():
    def profile(c_w):
        assume = asm.MissingAtRandom("y")
        return selection(drawn(c_w=c_w), recording="w", assume=assume).profile()

    assert 0.6 in profile(1.0).interval()
    with pytest.raises(asm.Refused, match="do not show that recording depends on w"):
        profile(0.0).interval()
