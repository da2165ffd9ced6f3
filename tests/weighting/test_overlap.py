"""Overlap and trimming."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import assumptio as asm


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x = rng.normal(size=5_000)
    e = special.expit(2 * x - 1)
    z = (rng.random(5_000) < e).astype(int)
    return pd.DataFrame({"x": x, "e": e, "z": z, "y": x + z * (1 + x) + rng.normal(size=5_000)})


def test_the_threshold_has_the_least_variance(study_of, frame):
    overlap = study_of(frame, estimator=asm.AIPW(propensity="e")).overlap()
    e = frame["e"].to_numpy()
    edge, spread = np.minimum(e, 1 - e), 1 / (e * (1 - e))
    best = min(edge, key=lambda alpha: spread[edge >= alpha].sum() / (edge >= alpha).sum() ** 2)
    assert overlap.kept == (edge >= best).sum() == (edge >= overlap.threshold).sum()
    assert overlap.to_frame()["units"].tolist() == [frame["z"].sum(), (1 - frame["z"]).sum()]
    assert "changes the population" in repr(overlap)
    tilted = np.average(1 + frame["x"], weights=e * (1 - e))
    assert overlap.weighted_estimate == pytest.approx(tilted, abs=3 * overlap.weighted_se)
    assert overlap.plot().get_xlabel() == "propensity"


def test_good_overlap_needs_no_trimming(study_of, gaussian):
    overlap = study_of(gaussian(500)).overlap()
    assert (overlap.threshold, overlap.kept, overlap.share_kept) == (0, 500, pytest.approx(1))


@pytest.mark.parametrize("kind", [asm.ATE, asm.ATT])
@pytest.mark.parametrize("estimator", [None, asm.AIPW()])
def test_trimming_estimates_the_effect_among_those_kept(study_of, frame, kind, estimator):
    model = study_of(frame, kind("z", "y"), estimator=estimator).trimming()
    kept = frame[frame["e"].between(0.2, 0.8) & ((frame["z"] == 1) | (kind is asm.ATE))]
    bounds = model.at(alpha=0.2)
    assert 1 + kept["x"].mean() in bounds.ci(0.99)
    assert bounds.ci().upper - bounds.upper < 0.15
    for text in (repr(bounds), repr(model), model.curve(end=0.3).plot().get_ylabel()):
        assert "trimmed population" in text
    assert model.at(alpha=0.5).empty


def test_separation_is_a_finding(study_of, frame):
    frame = frame.assign(w=(frame["z"] == 0) & (frame.index < 500))
    study = study_of(frame, None, ("x", "w"), straight=True, estimator=asm.IPW())
    assert f"{frame['w'].sum()} rows have a propensity of 0 or 1" in repr(study.overlap())
    assert study.trimming().baseline.pieces == ((-np.inf, np.inf),)
    assert study_of(frame, None, ("x", "w")).trimming().baseline.pieces == ((-np.inf, np.inf),)
    rest = study_of(frame[~frame["w"]], straight=True, estimator=asm.IPW()).trimming().at(alpha=0.1)
    assert study.trimming().at(alpha=0.1).lower == pytest.approx(rest.lower)


def test_refusals(study_of, frame):
    with pytest.raises(asm.Refused, match="two levels"):
        study_of(frame.assign(z=frame["e"])).overlap()
    confounded = asm.Study("x -> {z y}; z -> y; z <-> y", asm.ATE("z", "y"), data=frame)
    assert confounded.trimming().at(alpha=0.1).pieces == ((-np.inf, np.inf),)
    assert np.isnan(confounded.overlap().weighted_estimate)


def test_a_lone_unit_gives_no_interval(study_of):
    frame = pd.DataFrame({"z": [1, 1, 0, 0], "e": [0.4, 0.1, 0.4, 0.4], "y": [1.0, 2, 3, 4]})
    study = study_of(frame, None, (), estimator=asm.AIPW(propensity="e", folds=1))
    bounds = study.trimming(augmented=False).at(alpha=0.2)
    assert (bounds.lower, bounds.ci().pieces) == (pytest.approx(-2.5), ((-np.inf, np.inf),))


def test_every_answer_says_that_trimming_changes_the_population(study_of, frame):
    model = study_of(frame).trimming()
    for answer in (model, model.at(alpha=0.1), model.curve(end=0.2), model.tipping_point()):
        assert "population" in repr(answer)
