"""What must hold of every method: nesting, equivariance, and errors that match the estimates."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import assumptio as asm

METHODS = [
    asm.MSM(),
    asm.MSM("balancing"),
    asm.MSM("hajek", draws=50),
    asm.MSM("hajek", augmented=True, draws=50),
]
COLUMNS = ["lower", "upper", "ci_lower", "ci_upper"]
every_method = pytest.mark.parametrize("relaxation", METHODS, ids=repr)


def table(model, limits=(1, 1.7, 3)):
    return model.grid(0.9, Lambda=limits)[COLUMNS].to_numpy()


@every_method
@settings(max_examples=4)
@given(seed=st.integers(0, 1000), binary=st.booleans())
def test_sets_and_limits_are_nested(study_of, gaussian, relaxation, seed, binary):
    frame = gaussian(120, seed)
    frame["y"] = frame["y"] > 0 if binary else frame["y"]
    limits = [1, 1 + 1e-9, *np.geomspace(1.001, 500, 40), 1e6, 1e12, np.inf]
    outward = table(study_of(frame).relax(relaxation), limits) * [-1, 1, -1, 1]
    assert (outward[1:] >= outward[:-1] - 1e-8).all()
    assert (outward[:, 0] + outward[:, 1] >= 0).all()
    assert not binary or np.abs(outward).max() <= 1


@pytest.mark.parametrize("estimator", [None, asm.AIPW(folds=1)])
@every_method
def test_an_answer_ignores_what_else_was_asked(study_of, gaussian, relaxation, estimator):
    study = study_of(gaussian(4_000).round(1), estimator=estimator)
    busy = pickle.loads(pickle.dumps(study.relax(relaxation)))
    assert (table(busy, [9, 1.1, 2.3, 2.2])[2] == table(study.relax(relaxation), [2.3])[0]).all()


@every_method
def test_row_order_shift_and_scale(study_of, gaussian, relaxation):
    frame = gaussian(300)
    plain = table(study_of(frame).relax(relaxation))
    shuffled = frame.sample(frac=1, random_state=1)
    assert (table(study_of(shuffled).relax(relaxation)) == plain).all()
    moved = frame.assign(y=1e6 + 9 * frame["y"], x=1e4 + frame["x"] / 100)
    np.testing.assert_allclose(table(study_of(moved).relax(relaxation)), 9 * plain, atol=1e-5)


@pytest.mark.parametrize("method", ["dvds", "balancing", "hajek"])
def test_counts_are_repeated_rows(study_of, gaussian, method):
    frame = gaussian(200).assign(n=1 + np.arange(200) % 3)
    sources = asm.Data(frame, counts="n"), frame.loc[frame.index.repeat(frame["n"])]
    models = [study_of(each).relax(asm.MSM(method)) for each in sources]
    models = [each.using("influence") if method == "hajek" else each for each in models]
    np.testing.assert_allclose(table(models[0]), table(models[1]), atol=1e-6)
    np.testing.assert_allclose(*(each.benchmark()["Lambda_95"] for each in models))


@pytest.mark.parametrize("method", ["dvds", "balancing", "hajek"])
def test_copies_within_clusters_add_no_precision(study_of, gaussian, method):
    frame = gaussian(400).assign(family=np.arange(400))
    sources = frame, asm.Data(pd.concat([frame] * 4), cluster="family")
    found = [
        table(study_of(each, estimator=asm.AIPW(folds=1)).relax(asm.MSM(method)))
        for each in sources
    ]
    np.testing.assert_allclose(*found, atol=0.04)


@pytest.mark.parametrize("kind", [asm.ATE, asm.ATT])
@pytest.mark.parametrize("relaxation", METHODS[1:], ids=repr)
def test_errors_equal_the_infinitesimal_jackknife(study_of, gaussian, relaxation, kind):
    frame, step = gaussian(40, 3), 1e-5

    def fit(weights):
        data = asm.Data(frame.assign(w=weights), weights="w")
        return study_of(data, kind("z", "y"), straight=True).relax(relaxation).at(Lambda=2)

    bounds = fit(1.0)
    slopes = np.array([fit(1 + step * row).pieces[0] for row in np.eye(40)]) - bounds.pieces[0]
    expected = np.sqrt(((slopes / step) ** 2).sum(axis=0) * 40 / 39)
    limits = bounds.ci(0.95, method="influence" if relaxation.method == "hajek" else None)
    found = np.abs(np.subtract(limits.pieces[0], bounds.pieces[0])) / 1.959964
    np.testing.assert_allclose(found, expected, rtol=2e-3)


@pytest.mark.parametrize("kind", [asm.ATE, asm.ATT])
@pytest.mark.parametrize("estimator", [None, asm.AIPW()])
def test_the_bootstrap_agrees_with_the_influence_function(study_of, gaussian, kind, estimator):
    model = study_of(gaussian(1_500), kind("z", "y"), estimator=estimator).relax(asm.MSM("hajek"))
    other = model.using("influence")
    np.testing.assert_allclose(table(model), table(other), atol=0.02)
    assert "bootstrap" in model.baseline.estimator
    assert "influence" in other.at().estimator


@every_method
def test_p_values_invert_the_limits(study_of, gaussian, relaxation):
    bounds = study_of(gaussian(500)).relax(relaxation).at(Lambda=1.8)
    limits, near = bounds.ci(0.8), 0.03 if relaxation.draws else 1e-7
    assert bounds.p_value(asm.Above(limits.lower)) == pytest.approx(0.1, abs=near)
    assert bounds.p_value(asm.Below(limits.upper)) == pytest.approx(0.1, abs=near)
    assert limits.lower <= bounds.ci(0.8, covers="parameter").lower < bounds.lower


def test_effects_on_the_treated_and_on_controls_agree(study_of, gaussian):
    frame = gaussian(10_000)
    on_treated, on_controls = (
        study_of(frame, asm.ATT("z", "y", contrast=pair)).relax(asm.MSM()).at(Lambda=1.5)
        for pair in ((0, 1), (1, 0))
    )
    assert on_treated.lower == pytest.approx(-on_controls.upper, abs=0.05)


def test_far_limits_are_conservative_and_a_support_caps_them(study_of, gaussian):
    frame = gaussian(200)
    far = study_of(frame).relax(asm.MSM())
    assert far.at(Lambda=1e4).sharpness == "conservative"
    assert "few most extreme" in far.at(Lambda=50).reason
    assert far.at(Lambda=np.inf).pieces == ((-np.inf, np.inf),)
    capped = study_of(frame, assume=asm.Support(-9, 9)).relax(asm.MSM()).at(Lambda=np.inf)
    worst = asm.Study("z -> y; z <-> y", asm.ATE("z", "y"), data=frame, assume=asm.Support(-9, 9))
    assert capped.pieces[0] == pytest.approx(worst.bounds().pieces[0])


def test_side_by_side(study_of, gaussian):
    both = asm.sharp_and_conservative(study_of(gaussian(500)), [1, 2], sharp="balancing")
    frame = both.to_frame()
    assert frame["method"].tolist() == ["balancing", "hajek"] * 2
    assert frame["sharpness"].tolist() == ["sharp", "sharp", "sharp", "conservative"]
    assert frame["lower"][3] < frame["lower"][2] < frame["upper"][2] < frame["upper"][3]
    assert len(both.plot().get_yticklabels()) == 4
    assert "different estimates" not in repr(both)
    assert "different estimates" in repr(asm.sharp_and_conservative(study_of(gaussian(500)), 2))
