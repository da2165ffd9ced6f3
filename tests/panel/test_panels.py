"""Event studies from rows, against regressions and refitting; and what is refused."""

import numpy as np
import pandas as pd
import pytest

import assumptio as asm
from tests.panel.panels import GRAPH, panel, study, typed

STAGGERED = [2] * 4 + [4] * 7 + [5] + [None] * 8


def events(built, column="estimate"):
    return built.event_study().to_frame().set_index("time")[column]


def by_hand(frame, time, not_yet=False, adjusted=False):
    wide = frame.pivot(index="id", columns="year", values="y")
    starts = frame[frame["d"] == 1].groupby("id")["year"].min().reindex(wide.index).fillna(np.inf)
    effects = []
    for start in starts[np.isfinite(starts)].unique():
        if start + time in wide:
            changes = (wide[start + time] - wide[start - 1]).dropna()
            later = starts > max(start + time, start) if not_yet else np.isinf(starts)
            controls, treated = changes[later], changes[starts == start]
            if adjusted:
                x = frame[frame["year"] == start - 1].set_index("id")["x"]
                line = np.polyfit(x[controls.index], controls, 1)
                effects += list(treated - np.polyval(line, x[treated.index]))
            else:
                effects += list(treated - controls.mean())
    return np.mean(effects)


def jackknife(frame, statistic, by="id"):
    without = [statistic(frame[frame[by] != each]) for each in frame[by].unique()]
    return np.sqrt(np.square(np.array(without) - statistic(frame)).sum())


def test_one_date_gives_the_regression_on_leads_and_lags():
    frame = panel([4] * 9 + [None] * 12)
    treated = frame.groupby("id")["d"].transform("max")
    leads = [treated * (frame["year"] == 2004 + time) for time in (-4, -3, -2, 0, 1, 2, 3)]
    columns = np.column_stack([*leads, pd.get_dummies(frame["id"]), pd.get_dummies(frame["year"])])
    fit = np.linalg.lstsq(columns.astype(float), frame["y"], rcond=None)[0]
    np.testing.assert_allclose(events(study(frame)), fit[:7], atol=1e-10)


@pytest.mark.parametrize("controls", ["never", "not_yet"])
def test_effects_that_grow_are_recovered_under_staggered_dates(controls):
    built = study(panel(STAGGERED, noise=0), trends=asm.ParallelTrends(controls=controls))
    found = events(built)
    np.testing.assert_allclose(found, np.maximum(found.index + 1, 0), atol=1e-12)
    assert built.event_study().to_frame()["treated"].min() >= 2


def test_not_yet_treated_controls_and_their_errors():
    frame = panel([2] * 12 + [4] * 15 + [6] * 12)
    built = study(frame, trends=asm.ParallelTrends((-2, 1), "not_yet"))
    frame = frame.assign(d=frame["d"] * (frame["id"] < 27))  # the last cohort has no controls
    for time in -2, 0, 1:
        assert events(built)[time] == pytest.approx(by_hand(frame, time, not_yet=True))
    refitted = jackknife(frame, lambda part: by_hand(part, 1, not_yet=True))
    assert events(built, "se")[1] == pytest.approx(refitted, rel=0.02)


def test_the_error_is_the_jackknife_of_clusters():
    frame = panel([2] * 4 + [4] * 6 + [None] * 10).assign(state=lambda f: f["id"] // 2)
    built = study(frame, 1, roles={"cluster": "state"})
    assert built.bounds().se[0] == pytest.approx(jackknife(frame, lambda f: by_hand(f, 1), "state"))


def test_covariates_are_taken_before_treatment():
    frame = panel(STAGGERED)
    frame["x"] = np.random.default_rng(1).normal(size=len(frame)) + frame["id"] / 10
    frame["y"] += frame["x"] * (frame["year"] - 2000)
    graph = f"{GRAPH}; x -> {{d y}}; id -> {{d y}}"
    built = study(frame, 1, graph=graph, estimator=asm.Standardized())
    assert built.bounds().lower == pytest.approx(by_hand(frame, 1, adjusted=True))
    refitted = jackknife(frame, lambda part: by_hand(part, 1, adjusted=True))
    assert built.bounds().se[0] == pytest.approx(refitted)
    assert study(frame, 1, graph=graph, terms="x").bounds().lower == pytest.approx(
        built.bounds().lower
    )
    assert study(frame, 1, graph=graph, adjust=[]).bounds().lower == pytest.approx(
        by_hand(frame, 1)
    )
    with pytest.raises(asm.Refused, match=r"adjusts for 'x'.*Standardized"):
        study(frame, graph=graph).bounds()


def test_trends_may_be_parallel_only_within_strata():
    frame = panel([3] * 8 + [None] * 8, noise=0)
    frame["region"] = np.where(frame["id"].isin([0, 1, 2, 3, 4, 5, 8, 9]), "north", "south")
    frame["y"] += (frame["region"] == "north") * frame["year"]
    assert study(frame).bounds().lower == pytest.approx(1.5)
    assert study(frame, graph=f"{GRAPH}; region -> {{d y}}").bounds().lower == pytest.approx(1)


def test_weights_and_counts_stand_for_repeated_units():
    frame = panel(STAGGERED).assign(n=lambda f: 1 + f["id"] % 3)
    copies = [frame[frame["n"] > k].assign(id=lambda f, k=k: f["id"] + 100 * k) for k in range(3)]
    repeated = study(pd.concat(copies), [0, 1]).bounds()
    assert study(frame, [0, 1], roles={"weights": "n"}).bounds().lower == pytest.approx(
        repeated.lower
    )
    counted = study(frame, [0, 1], roles={"counts": "n"}).bounds()
    np.testing.assert_allclose(counted.ci().pieces, repeated.ci().pieces)


def test_an_unbalanced_panel_needs_an_assumption():
    frame = panel(STAGGERED).drop(index=[3, 38, 100, 101])
    frame.loc[130, "y"] = np.nan
    with pytest.raises(asm.InputError, match=r"5 of its 160 outcomes.*id = 0, year = 2003"):
        study(frame).bounds()
    built = study(frame, 1, assume=[asm.CompleteCases()])
    assert built.bounds().lower == pytest.approx(by_hand(frame, 1))


def test_units_treated_from_the_start_are_left_out_and_named():
    frame = panel([*STAGGERED, 0])
    bounds = study(frame).bounds()
    assert bounds.lower == pytest.approx(by_hand(frame[frame["id"] < 20], 0))
    assert "Left out 1 treated units" in bounds.reason


def test_order_names_and_kinds_of_time_do_not_matter(tmp_path):
    frame = panel(STAGGERED)
    expected = study(frame).relax(asm.RelativeMagnitudes()).at(Mbar=1).ci().pieces
    months = pd.date_range("2020-01-01", periods=8, freq="MS")[frame["year"] - 2000]
    frame.to_csv(tmp_path / "panel.csv", index=False)
    for other in (
        frame.sample(frac=1, random_state=0).assign(id=lambda f: "u" + (99 - f["id"]).astype(str)),
        frame.assign(year=months, d=frame["d"] == 1),
        frame.assign(year=months.to_period("M")),
        frame.assign(year=months.date),
        frame.assign(year=months.strftime("%Y-%m-%d")),
        frame.assign(year=5 * frame["year"], d=frame["d"].map({0: "no", 1: "yes"})),
        tmp_path / "panel.csv",
    ):
        found = study(other).relax(asm.RelativeMagnitudes()).at(Mbar=1).ci().pieces
        np.testing.assert_allclose(found, expected, atol=1e-10)


def test_one_treated_unit_has_an_estimate_and_no_interval():
    built = study(panel([4] + [None] * 10, noise=0.01))
    for bounds in built.bounds(), built.relax(asm.Smoothness()).at(M=0):
        assert bounds.lower == pytest.approx(1, abs=0.1)
        with pytest.raises(asm.Refused, match="rests on one treated unit"):
            bounds.ci()
    assert events(built, "se").isna().all()


def test_few_treated_units_with_no_events_do_not_rule_out_an_effect():
    frame = panel([2] * 10 + [None] * 100, periods=3)
    frame["y"] = (frame["id"] >= 10) & (frame.index % 20 == 0)
    assert 0.15 in study(frame).bounds().ci()  # which gives no events in ten one time in nine
    assert 0.15 not in study(frame, errors="HC1").bounds().ci()


BASE = panel(STAGGERED)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.concat([BASE, BASE.iloc[[10]]]), "id = 1, year = 2002 is repeated"),
        (
            BASE.assign(d=BASE["d"].mask(BASE.index == 6, 0)),
            "'d' switches off at id = 0, year = 2006",
        ),
        (BASE.assign(d=(BASE["id"] < 5) * 1), "no earlier period"),
        (BASE.assign(d=BASE["d"] * BASE["id"]), "must be 0 before a unit is treated"),
        (BASE[BASE["year"] != 2006], "not evenly spaced: it goes from 2005 to 2007"),
        (BASE.assign(year="wave " + BASE["year"].astype(str)), "labels with no order"),
        (BASE.assign(year=BASE["year"].mask(BASE.index == 3)), "'year' has missing values"),
        (BASE[BASE["id"] < 12], "controls='not_yet'"),
    ],
)
def test_a_faulty_panel_is_named(frame, message):
    with pytest.raises(asm.InputError, match=message):
        study(frame).bounds()


def test_what_a_panel_cannot_answer_is_refused():
    data = asm.Data(BASE, unit="id", time="year")
    binary = BASE.assign(y=BASE["y"] > 1)
    gaps = BASE.assign(y=BASE["y"].mask(BASE.index == 5))
    dynamic = asm.DynamicATT("d", "y")
    for call, message in [
        (lambda: study(BASE, 6).bounds(), "At event time 6 no treated unit is seen"),
        (lambda: study(BASE, 3, trends=asm.ParallelTrends((-2, 2))).bounds(), "widen the window"),
        (lambda: study(BASE, roles={"weights": "year"}).bounds(), "'year' changes over time"),
        (lambda: study(BASE, estimator=asm.OLS()).bounds(), "drop estimator=OLS"),
        (lambda: study(BASE).relax(asm.MSM()), "parallel trends"),
        (lambda: study(BASE).relax(asm.Smoothness(), asm.RelativeMagnitudes()), "Smoothness"),
        (lambda: study(panel([1] * 3 + [None] * 3)).relax(asm.Smoothness()), "no earlier period"),
        (lambda: asm.Study(GRAPH, dynamic, data=data).bounds(), "ParallelTrends"),
        (lambda: asm.Study(GRAPH, dynamic, data=BASE).bounds(), "needs a panel"),
        (lambda: asm.Study("d -> y", asm.ATE("d", "y"), data=data).bounds(), "cluster="),
        (lambda: asm.Study("d -> y", asm.ATE("d", "y"), data=data).relax(asm.MSM()), "periods"),
        (lambda: study(binary).relax(asm.Selected(on="y")), "rows as they were recorded"),
        (lambda: study(gaps, assume=[asm.MissingAtRandom("y")]).bounds(), "CompleteCases"),
        (lambda: asm.DynamicATT("d", "y", -1), "at least 0"),
    ]:
        with pytest.raises(asm.InputError, match=message):
            call()


@pytest.mark.parametrize(
    ("coefficients", "cov", "message"),
    [
        ({-2: 0.1, 0: 1}, [[1, 2], [2, 1]], "not positive definite"),
        ({-2: 0.1, 0: 1}, [[1, 1], [1, 1]], "not positive definite"),
        ({-2: 0.1, 0: 1}, [[1, 0], [0, -1]], "variance at event time 0"),
        ({-2: 0.1, 0: 1}, [[1, 0.5], [0.2, 1]], "not symmetric"),
        ({-2: 0.1, 0: 1}, [0.1, 0.2], "Standard errors are not enough"),
        ({-3: 0.1, 0: 1}, np.eye(2), "no coefficient at event time -2"),
        ({-1: 0.1, 0: 1}, np.eye(2), "-1 is the reference"),
        ({0: 0.1, 1: 1}, np.eye(2), "no earlier period"),
        ({-2: np.nan, 0: 1}, np.eye(2), "at event time -2 must be a number"),
    ],
)
def test_a_faulty_typed_study_is_named(coefficients, cov, message):
    with pytest.raises(asm.InputError, match=message):
        asm.event_study(coefficients, cov).relax(asm.RelativeMagnitudes())


def test_a_covariance_follows_its_coefficients_or_its_labels():
    built, values, covariance = typed(0)
    times = built.event_study().covariance.index
    series = pd.Series(values, times)
    padded = np.insert(np.insert(covariance, 0, 0, axis=0), 0, 0, axis=1)
    for coefficients, cov in [
        (series[::-1].to_dict(), covariance[::-1, ::-1]),
        (series[::-1], pd.DataFrame(covariance, times, times)),
        ({-1: 0, **series}, padded),
        ({-1: 0, **series}, covariance),
    ]:
        assert asm.event_study(coefficients, cov).problem.data == built.problem.data
