"""Baseline estimates against statsmodels, and the rules that choose them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st

import assumptio as asm

GRAPH, EFFECT = "{x g} -> {t y}; t -> y", asm.ATE("t", "y")


def sample(seed=0, n=300):
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=n), rng.choice(list("abc"), n)
    t = (x + rng.normal(size=n) > 0).astype(int)
    y = t * (1 + x) + x + (g == "b") + rng.normal(size=n) * (1 + t)
    design = {
        "w": rng.uniform(0.5, 2, n),
        "c": rng.integers(30, size=n),
        "n": rng.integers(1, 4, n),
    }
    return pd.DataFrame({"x": x, "g": g, "t": t, "y": y, **design})


def numbers(study):
    bounds = study.bounds()
    return np.array([bounds.lower, *bounds.ci().pieces[0]])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", ["nonrobust", "HC1", "cluster"])
def test_ols_equals_statsmodels(kind, weighted):
    frame = sample()
    extra = {"cov_kwds": {"groups": frame["c"]}} if kind == "cluster" else {}
    model = smf.wls("y ~ t + x + g", frame, weights=frame["w"] if weighted else 1.0)
    fit = model.fit(cov_type=kind, use_t=True, **extra)
    data = asm.Data(frame, weights="w" if weighted else None, cluster="c" if extra else None)
    study = asm.Study(
        GRAPH,
        EFFECT,
        data=data,
        estimator=asm.OLS(),
        errors="classical" if kind == "nonrobust" else "HC1",
    )
    assert numbers(study) == pytest.approx([fit.params["t"], *fit.conf_int().loc["t"]])
    assert study.bounds().p_value() == pytest.approx(fit.pvalues["t"] / 2)


@pytest.mark.parametrize("estimator", [asm.OLS(), asm.Standardized()])
def test_counts_equal_repeated_rows(estimator):
    frame = sample()
    counted, repeated = asm.Data(frame, counts="n"), frame.loc[frame.index.repeat(frame["n"])]
    first, second = (
        asm.Study(GRAPH, EFFECT, data=d, estimator=estimator) for d in (counted, repeated)
    )
    assert numbers(first) == pytest.approx(numbers(second))


@given(st.integers(0, 99), st.floats(-1e6, 1e6), st.floats(0.01, 100))
def test_equivariance_and_row_order(seed, shift, scale):
    frame = sample(seed)
    moved = frame.assign(y=shift + scale * frame["y"]).sample(frac=1, random_state=seed)
    first, second = (numbers(asm.Study(GRAPH, EFFECT, data=data)) for data in (frame, moved))
    assert second == pytest.approx(scale * first, rel=1e-5)


@pytest.mark.parametrize("graph", [GRAPH, "g -> {t y}; t -> y"])
@pytest.mark.parametrize("estimand", [EFFECT, asm.ATT("t", "y")])
def test_standardised_error_equals_the_jackknife(graph, estimand):
    frame = sample(n=200)

    def study(rows):
        return asm.Study(graph, estimand, data=rows, estimator=asm.Standardized())

    left_out = [study(frame.drop(row)).bounds().lower for row in frame.index]
    estimate, lower, _ = numbers(study(frame))
    assert (estimate - lower) / 1.972 == pytest.approx(np.std(left_out) * np.sqrt(199), rel=0.06)


def test_default_on_discrete_cells_is_the_ate_even_when_effects_vary():
    cells = pd.DataFrame(
        {"x": [0, 0, 1, 1], "t": [0, 1, 0, 1], "y": [0, 1, 0, 5], "p": [0.25, 0.25, 0.45, 0.05]}
    )
    data = asm.Population(cells, probability="p")
    assert asm.Study("x -> {t y}; t -> y", EFFECT, data=data).bounds().lower == pytest.approx(3)
    treated = asm.Study("x -> {t y}; t -> y", asm.ATT("t", "y"), data=data).bounds()
    assert treated.lower == pytest.approx(0.5 / 0.3)


def test_codings_and_frames_agree():
    frame = sample()
    expected = numbers(asm.Study(GRAPH, EFFECT, data=frame))
    for data, contrast in [
        (pl.DataFrame(frame.to_dict("list")), (0, 1)),
        (frame.assign(t=frame["t"] == 1), (0, 1)),
        (frame.assign(t=frame["t"].map({0: "No", 1: "Yes"})), (0, 1)),
        (frame.assign(t=frame["t"].map({0: "placebo", 1: "drug"})), ("placebo", "drug")),
    ]:
        study = asm.Study(GRAPH, asm.ATE("t", "y", contrast=contrast), data=data)
        assert numbers(study) == pytest.approx(expected)


def test_subgroup_equals_its_rows():
    frame = sample()
    within = asm.Study(GRAPH, asm.ATE("t", "y", given=asm.Var("g") == "b"), data=frame)
    alone = asm.Study("x -> {t y}; t -> y", EFFECT, data=frame[frame["g"] == "b"])
    assert numbers(within) == pytest.approx(numbers(alone))


@pytest.mark.parametrize(
    "graph, expected",
    [
        ("x -> {t y}; z -> t -> y; p -> y", ("p", "x")),
        ("u [latent]; u -> {w y}; w -> t -> y", ("w",)),
        ("x -> {t y}; z -> t -> y; t <-> y", ("x",)),
        ("x [adjusted]; x -> {t y}; t -> y; p -> y", ("x",)),
    ],
)
def test_adjustment_rule(graph, expected):
    assert asm.Study(graph, EFFECT).adjustment == expected


def test_nothing_is_ignored_or_dropped_in_silence():
    frame = sample()
    frame.loc[:4, "x"] = np.nan
    bounds = asm.Study(GRAPH, EFFECT, data=frame, assume=[asm.CompleteCases()]).bounds()
    assert "Dropped 5 of 300 rows" in bounds.reason
    model = asm.Study(f"{GRAPH}; t <-> y", EFFECT, data=sample(), assume=asm.MTR()).relax(
        asm.Confounder()
    )
    assert (model.at().sharpness, model.at().unused) == ("conservative", (asm.MTR(),))
    assert "is zero" in model.at().reason
    assert model.assumptions().nodes[asm.NoConfounding("t", "y")]["status"] == "relaxed"
