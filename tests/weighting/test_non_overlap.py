"""Bounds without overlap, against recorded answers and populations with a known effect."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import assumptio as asm
from tests import reference

GRAPH = "x -> {t y}; t -> y"


def test_recorded_answers():
    case = reference.case("confounding", "non-overlap-lalonde")
    frame = reference.frame("confounding", case["data"])
    study = asm.Study(
        "m -> {treat employed}; treat -> employed",
        asm.ATE("treat", "employed"),
        data=frame,
        estimator=asm.AIPW(outcome=("q0", "q1"), propensity="m", clip=0),
        errors="HC1",
    )
    for at, expected in zip(case["settings"]["grid"], case["expected"], strict=True):
        model = study.relax(asm.NonOverlap(smoothness=at["smoothness"]))
        bounds = model.at(threshold=at["threshold"])
        assert bounds.pieces[0] == pytest.approx((expected["lower"], expected["upper"]), rel=1e-7)
        # The recorded errors divide by n - 1.
        errors = np.array(bounds.se) * np.sqrt(len(frame) / (len(frame) - 1))
        assert errors == pytest.approx([expected["se_lower"], expected["se_upper"]], rel=1e-7)


@given(st.integers(0, 10_000), st.sampled_from([0, 0.05, 0.2, 0.5]), st.sampled_from([0, 0.1]))
def test_a_population_is_bounded_by_its_rare_strata(seed, threshold, smoothness):
    generator = np.random.default_rng(seed)
    propensity = np.array([0, 0.03, 0.1, 0.45, 0.97])
    share = generator.dirichlet(np.ones(5))
    high = generator.uniform(size=(2, 5))
    cells = [
        (x, t, 2 + 5 * y, share[x] * abs(1 - t - propensity[x]) * abs(1 - y - high[t, x]))
        for x, t, y in np.ndindex(5, 2, 2)
    ]
    data = asm.Population(pd.DataFrame(cells, columns=["x", "t", "y", "probability"]))
    study = asm.Study(GRAPH, asm.ATE("t", "y"), data=data, assume=asm.Support(2, 7))
    bounds = study.relax(asm.NonOverlap(smoothness=smoothness)).at(threshold=threshold)
    assert bounds.lower - 1e-9 <= 5 * share @ (high[1] - high[0]) <= bounds.upper + 1e-9
    if not smoothness:
        rare = (propensity <= threshold) * 1.0 + (1 - propensity <= threshold)
        assert bounds.upper - bounds.lower == pytest.approx(5 * share @ rare)
    if not threshold:
        assert bounds.pieces[0] == pytest.approx(study.bounds().pieces[0])


def sample(gap):
    generator = np.random.default_rng(0)
    x = generator.normal(size=600)
    t = (generator.uniform(size=600) < 1 / (1 + np.exp(-1.5 * x))) & (x > -gap)
    y = generator.uniform(size=600) < 0.2 + 0.5 * t + 0.2 * (x > 0)
    return pd.DataFrame({"x": x, "t": t * 1, "y": y * 1})


@pytest.mark.parametrize("gap", [np.inf, 0.2])
def test_no_threshold_is_the_study_itself(gap):
    study = asm.Study(GRAPH, asm.ATE("t", "y"), data=sample(gap))
    model = study.relax(asm.NonOverlap(smoothness=0.02))
    np.testing.assert_allclose(model.baseline.pieces, study.bounds().pieces)
    np.testing.assert_allclose(model.baseline.ci().pieces, study.bounds().ci().pieces, rtol=1e-3)
    assert 0.5 in model.at(threshold=0.1).ci()


def test_the_planner_finds_the_threshold_that_loses_the_claim():
    model = asm.Study(GRAPH, asm.ATE("t", "y"), data=sample(np.inf)).relax(asm.NonOverlap())
    threshold = model.tipping_point(level=0.95).at["threshold"]
    assert (
        model.at(threshold=threshold).ci().lower
        <= 0
        < model.at(threshold=threshold - 1e-6).ci().lower
    )


def test_an_outcome_with_no_range_is_refused():
    frame = sample(np.inf).assign(y=lambda f: f["y"] + f["x"])
    with pytest.raises(asm.Refused, match="Support"):
        asm.Study(GRAPH, asm.ATE("t", "y"), data=frame).relax(asm.NonOverlap())
