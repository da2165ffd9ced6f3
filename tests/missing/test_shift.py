"""Missingness at random and the twin line, against imputation done by statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import assumptio as asm
from tests.missing.studies import GRAPH, MAR, drawn, half_width, jackknife_error, study

FRAME, T = drawn(), asm.Var("t")
TRIAL = "{z site} -> {t y}; t -> y"
# For each design: the graph, the estimand, the estimator, the imputation and its coefficients.
DESIGNS = {
    "slope": (GRAPH, asm.ATE("x", "y"), asm.OLS(), "y ~ x + z", 3),
    "mean": (GRAPH, asm.Mean("y"), asm.OLS(), "y ~ x + z", 3),
    "mean of cells": ("{t site} -> y", asm.Mean("y"), None, "y ~ t * site", 6),
    "cells": ("site -> {t y}; t -> y", asm.ATE("t", "y"), None, "y ~ t * site", 6),
    "arms": (TRIAL, asm.ATE("t", "y"), asm.Standardized(), "y ~ t * (z + site)", 8),
    "treated": (TRIAL, asm.ATT("t", "y"), asm.Standardized(), "y ~ t * (z + site)", 8),
    "mediator": ("t -> x -> y; t -> y", asm.ATE("t", "y"), asm.OLS(), "y ~ t + x", 3),
    "contrast": (GRAPH, asm.Contrast({"x": 2, "z": -1}, "y"), asm.OLS(), "y ~ x + z", 3),
}


def shifted(data, name, errors="robust"):
    graph, estimand, estimator, *_ = DESIGNS[name]
    return study(data, graph, estimand, estimator=estimator, errors=errors).relax(
        asm.OutcomeShift()
    )


@pytest.mark.parametrize("name", DESIGNS)
def test_line_is_the_estimate_from_completed_data(name):
    graph, estimand, estimator, formula, _ = DESIGNS[name]
    guess = smf.wls(formula, FRAME, weights=FRAME["weight"]).fit().predict(FRAME)
    whole = FRAME.assign(y=FRAME["y"].fillna(guess + 0.7))
    if isinstance(estimand, asm.Mean):
        expected = np.average(whole["y"], weights=whole["weight"])
    else:
        data = asm.Data(whole, weights="weight")
        expected = asm.Study(graph, estimand, data=data, estimator=estimator).bounds().lower
    model = shifted(asm.Data(FRAME, weights="weight"), name)
    assert model.at(shift=0.7).pieces[0] == pytest.approx((expected, expected), abs=1e-10)
    assert model.formula().evaluate({"shift": 0.7}) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("name", ["slope", "mean", "cells", "treated", "mediator"])
def test_errors_equal_numerical_influence(name):
    frame, fitted = drawn(60, 2), DESIGNS[name][-1]
    error = jackknife_error(frame, lambda data: shifted(data, name).at(shift=-2).lower)
    seen = frame["seen"].sum()
    scale = stats.t.ppf(0.975, seen - fitted) * np.sqrt(seen / (seen - fitted))
    assert half_width(shifted(frame, name, "HC1").at(shift=-2)) == pytest.approx(
        scale * error, rel=1e-5
    )


@pytest.mark.parametrize("kind", ["HC1", "nonrobust", "cluster"])
def test_baseline_is_the_complete_case_fit(kind):
    seen = FRAME.dropna()
    options = {"groups": seen["village"]} if kind == "cluster" else {}
    fit = smf.ols("y ~ x + z + site", seen).fit(cov_type=kind, cov_kwds=options, use_t=True)
    data = asm.Data(FRAME, cluster="village" if options else None)
    own = study(
        data,
        f"{GRAPH}; site -> y",
        estimator=asm.OLS(),
        errors="classical" if kind == "nonrobust" else "HC1",
    )
    for bounds in (own.bounds(), own.relax(asm.OutcomeShift()).baseline):
        assert bounds.ci().pieces[0] == pytest.approx(tuple(fit.conf_int().loc["x"]), abs=1e-10)
        assert bounds.sharpness == "sharp"


def test_recording_through_a_mediator_is_undone():
    rng = np.random.default_rng(0)
    t, (first, second, u) = rng.integers(2, size=40_000), rng.normal(size=(3, 40_000))
    m = t + first
    frame = pd.DataFrame({"t": t, "m": m, "seen": 2 * m + u > 0, "y": m + second})
    frame["y"] = frame["y"].where(frame["seen"])
    assert frame.groupby("t")["y"].mean().diff().iloc[1] < 0.7
    for graph in ("t -> m -> y", "t -> m -> {y seen}"):
        assert study(frame, graph, asm.ATE("t", "y")).bounds().lower == pytest.approx(1, abs=0.04)


def test_tipping_points_are_exact():
    model = shifted(FRAME, "slope")
    slope = smf.ols("y ~ x + z", FRAME).fit().params["x"]
    q = smf.ols("I(1 - seen) ~ x + z", FRAME).fit().params["x"]
    tip, limit = model.tipping_point(), model.tipping_point(level=0.95)
    assert tip.at["shift"] == pytest.approx(-slope / q)
    assert (tip.guarantee, limit.guarantee) == ("exact", "exact")
    assert model.at(**limit.at).ci().lower == pytest.approx(0, abs=1e-9)
    assert model.tipping_point(asm.Ray(shift=-1), level=0.95).status == "never"


def test_a_shift_for_each_arm():
    shifts = (
        asm.OutcomeShift(where=T == 1, name="treated"),
        asm.OutcomeShift(where=T == 0, name="control"),
    )
    trial = study(FRAME, "t -> y", asm.ATE("t", "y"))
    model, lost = trial.relax(*shifts), 1 - FRAME.groupby("t")["seen"].mean()
    expected = trial.bounds().lower - lost[1] - 2 * lost[0]
    assert model.at(treated=-1, control=2).lower == pytest.approx(expected)
    both = trial.relax(asm.OutcomeShift()).at(shift=3).ci().pieces
    np.testing.assert_allclose(model.at(treated=3, control=3).ci().pieces, both)
    point = model.frontier("treated", "control").to_frame().iloc[20]
    assert model.at(treated=point["treated"], control=point["control"]).lower == pytest.approx(
        0, abs=1e-7
    )


def test_a_binary_outcome_stays_between_its_values():
    frame = FRAME.assign(y=(FRAME["y"] > 0.5).astype(float).where(FRAME["seen"] == 1))
    trial, risks = study(frame, "t -> y", asm.ATE("t", "y")), frame.groupby("t")["y"].mean()
    (shift,) = trial.relax(asm.OutcomeShift()).parameters
    assert (shift.lower, shift.upper) == pytest.approx((-risks.min(), 1 - risks.max()))
    model = trial.relax(
        asm.OutcomeShift(where=T == 1, name="a"), asm.OutcomeShift(where=T == 0, name="b")
    )
    worst = asm.Study("t -> y", asm.ATE("t", "y"), data=frame, assume=asm.Support(0, 1)).bounds()
    assert model.at(a=-risks[1], b=1 - risks[0]).lower == pytest.approx(worst.lower)
    assert model.at(a=-risks[1] - 0.01).empty


@given(st.integers(0, 999), st.sampled_from(list(DESIGNS)), st.sampled_from([1e-6, 3.0, 1e8]))
def test_units_row_order_and_counts(seed, name, scale):
    frame = drawn(150, seed)
    repeated = frame.loc[frame.index.repeat(frame["count"])].sample(frac=1, random_state=0)
    first = shifted(asm.Data(frame, counts="count"), name).at(shift=1).ci()
    second = shifted(repeated.assign(y=scale * repeated["y"]), name).at(shift=scale).ci()
    np.testing.assert_allclose(np.array(second.pieces) / scale, first.pieces, atol=1e-9)


def test_subgroup_and_formula_without_data():
    north = asm.ATE("x", "y", given=asm.Var("site") == "north")
    by_ols = study(FRAME, f"{GRAPH}; site -> y", north, estimator=asm.OLS())
    found = by_ols.relax(asm.OutcomeShift()).at(shift=1)
    assert found.lower == pytest.approx(
        shifted(FRAME.query("site == 'north'"), "slope").at(shift=1).lower
    )
    formula = asm.Study(GRAPH, asm.ATE("x", "y"), assume=MAR).relax(asm.OutcomeShift()).formula()
    assert formula.evaluate({"estimate": 0.6, "q": -0.25, "shift": 2}) == pytest.approx(0.1)
