"""Proportional selection, against recorded answers and omitted variables that are known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import assumptio as asm
from tests import reference


def model_of(frame, covariates, t="t", y="y", always=(), **options):
    graph = f"{{{' '.join(covariates)}}} -> {{{t} {y}}}; {t} -> {y}"
    study = asm.Study(graph, asm.ATE(t, y), data=frame, estimator=asm.OLS(), **options)
    return study.relax(asm.ProportionalSelection(always=always))


def points(bounds):
    assert all(lower == upper for lower, upper in bounds.pieces)
    return [lower for lower, _ in bounds.pieces]


@pytest.mark.parametrize("name", ["oster-lalonde", "oster-darfur"])
def test_recorded_answers(name):
    case = reference.case("confounding", name)
    settings, expected = case["settings"], case["expected"]
    frame = reference.frame("confounding", case["data"])
    model = model_of(frame, settings["covariates"], settings["treatment"], settings["outcome"])
    assert model.baseline.at["r_max"] == pytest.approx(expected["r_max"])
    for key in "r2_controlled", "delta_explain_away", "delta_sign_change":
        assert model.baseline.diagnostics[key] == pytest.approx(expected[key])
    for each in expected["by_delta"]:
        bounds = model.at(delta=each["delta"], r_max=expected["r_max"])
        assert points(bounds) == pytest.approx(each["all_roots"])
        assert bounds.diagnostics["oster_estimate"] == pytest.approx(each["chosen"], abs=1e-6)
    away = model.robustness(claim=asm.Excludes(0))
    assert away.value == pytest.approx(expected["delta_explain_away"])
    assert away.tipping_point.guarantee == "exact"
    assert model.robustness().value == pytest.approx(expected["delta_sign_change"])
    fixed = model.fix(r_max=expected["r_max"])
    assert fixed.tipping_point().at["delta"] == pytest.approx(expected["delta_sign_change"])


def residual(values, columns):
    columns = np.column_stack([np.ones(len(values)), columns])
    return values - columns @ np.linalg.lstsq(columns, values, rcond=None)[0]


def world(seed, count, held=0, rows=200):
    """Return data, with the delta, the r_max and the effect of the regression that sees all."""
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(rows, count + held))
    u = residual(generator.normal(size=rows), x)
    causes = np.column_stack([x, u])
    t = causes @ generator.normal(size=count + held + 1) + generator.normal(size=rows)
    y = t + causes @ generator.normal(size=count + held + 1) + generator.normal(size=rows)
    slopes = np.linalg.lstsq(np.column_stack([t, causes, np.ones(rows)]), y, rcond=None)[0]
    seen = residual(x @ slopes[1:-2], x[:, :held])
    unseen = u * slopes[-2]
    delta = (unseen @ t / (unseen @ unseen)) / (seen @ t / (seen @ seen))
    r_max = 1 - residual(y, np.column_stack([t, causes])).var() / y.var()
    frame = pd.DataFrame(x).add_prefix("x").assign(t=t, y=y)
    return frame, delta, r_max, slopes[0]


@given(st.integers(0, 10_000), st.integers(1, 3), st.integers(0, 1), st.sampled_from([1, 1e6]))
def test_the_true_coefficient_is_in_the_set(seed, count, held, scale):
    frame, delta, r_max, effect = world(seed, count, held)
    frame["y"] *= scale
    model = model_of(frame, list(frame.columns[:-2]), always=["x0"] * held)
    bounds = model.at(delta=delta, r_max=r_max)
    assert min(abs(each / scale - effect) for each in points(bounds)) < 1e-6
    assert len(bounds.pieces) <= 2 + (count > 1)
    assert all(each in bounds.ci() for each in points(bounds))


@pytest.mark.parametrize("seed", range(6))
def test_the_sign_is_lost_where_a_grid_says(seed):
    frame = world(seed, 1 + seed % 3)[0]
    model = model_of(frame, list(frame.columns[:-2]))
    grid = model.grid(delta=np.linspace(-1.1, 1.1, 441))
    lost = grid[grid["lower" if model.baseline.lower > 0 else "upper"] * model.baseline.lower < 0]
    assert abs(model.robustness().value) == pytest.approx(lost["delta"].abs().min(), abs=0.006)


@pytest.mark.parametrize("errors", ["robust", "classical"])
def test_no_selection_is_the_regression(errors):
    model = model_of(world(0, 2)[0], ["x0", "x1"], errors=errors)
    baseline = asm.Study.of(model.problem.baseline()).bounds()
    assert model.baseline.pieces == baseline.pieces
    assert model.baseline.ci().pieces == baseline.ci().pieces
    if errors == "robust":
        np.testing.assert_allclose(model.at(delta=1e-9).ci().pieces, baseline.ci().pieces, 1e-6)


def test_a_tight_prior_gives_the_interval():
    model = model_of(world(0, 2)[0], ["x0", "x1"])
    interval = model.at(delta=0.05).ci()
    posterior = model.posterior({"delta": stats.uniform(0.05, 1e-7)})
    assert posterior.interval(0.95) == pytest.approx(interval.pieces[0], abs=1e-3)
    assert model.at(delta=0.05).p_value(asm.Above(interval.lower)) == pytest.approx(0.025)


def test_the_frontier_is_where_zero_is_in_the_set():
    frame = world(0, 2)[0]
    model = model_of(frame.assign(y=frame["y"] + 3 * np.sin(frame.index)), ["x0", "x1"])
    traced = model.frontier("delta", "r_max", claim=asm.Excludes(0), points=12).to_frame()
    assert len(traced) > 5
    for delta, r_max in traced[["delta", "r_max"]].to_numpy():
        assert min(map(abs, points(model.at(delta=delta, r_max=r_max)))) < 1e-5


def test_a_skewed_outcome_keeps_its_interval_near_no_selection():
    frame = world(0, 2)[0].assign(t=lambda f: (f["t"] > 2) * 1, y=lambda f: np.exp(f["y"] / 3))
    model = model_of(frame, ["x0", "x1"])
    np.testing.assert_allclose(model.at(delta=1e-9).ci().pieces, model.baseline.ci().pieces, 1e-6)


def test_fixed_effects_can_stay_in_both_regressions():
    frame = world(1, 2, rows=300)[0].assign(site=[f"s{row % 30}" for row in range(300)])
    dummies = pd.get_dummies(frame["site"], drop_first=True, dtype=float)
    absorbed = model_of(frame, ["x0", "x1", "site"], always="site")
    written = model_of(frame.join(dummies), ["x0", "x1", *dummies], always=list(dummies))
    assert points(absorbed.at(delta=1)) == pytest.approx(points(written.at(delta=1)))


def test_a_report_gives_both_deltas(tmp_path):
    model = model_of(world(0, 2)[0], ["x0", "x1"])
    text = asm.Report(model).save(tmp_path / "oster.md").read_text(encoding="utf-8")
    for figure in model.baseline.diagnostics["delta_explain_away"], model.robustness().value:
        assert f"{figure:.4g}" in text


def test_what_has_no_delta_is_refused():
    frame = world(0, 2)[0]
    with pytest.raises(asm.InputError, match="r_max must be at least"):
        model_of(frame, ["x0", "x1"]).at(delta=1, r_max=0.01)
    with pytest.raises(asm.Refused, match="none to compare"):
        model_of(frame, ["x0"], always="x0")
    with pytest.raises(asm.Refused, match="explain nothing of the treatment"):
        model_of(frame.assign(t=residual(frame["t"], frame["x0"])), ["x0"])
    with pytest.raises(asm.Refused, match="one coefficient"):
        model_of(frame, ["x0"], terms="x0 + t:x0")
    with pytest.raises(asm.Refused, match="needs rows"):
        asm.published(1.0).relax(asm.ProportionalSelection())
