"""The contract of every family: one baseline, and answers that only the values decide."""

import gc
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

import assumptio as asm

B = asm.Parameter("b")
ANY = [asm.Confounder(), asm.Bias(B), asm.FixedGap(1.0)]
WEIGHTING = [
    asm.MSM(),
    asm.MSM("hajek", draws=50),
    asm.MSM("balancing"),
    asm.MSM("balancing", balance="quantile"),
]
LINEAR = [asm.PartialR2(), asm.VarianceShares(), asm.Correlated("t", "y"), asm.Mismeasured("y")]
MSM, SHARES, RATIO = asm.MSM(), asm.VarianceShares(), asm.RiskRatioConfounder()
SHIFT, MAR = asm.OutcomeShift(), {"assume": asm.MissingAtRandom("y")}
SMOOTH, CELLS = "x w g k", "g b"
AIPW, OLS = {"estimator": asm.AIPW()}, {"estimator": asm.OLS()}
OUTSIDE = {"estimator": asm.AIPW(LinearRegression(), LogisticRegression(tol=1e-10))}

#: The covariates, the outcome, the estimand, the study's options, and relaxations that must apply.
STUDIES = {
    "default": (SMOOTH, "y", asm.ATE, {}, [*ANY, MSM, SHARES, "trimming"]),
    "default att": (SMOOTH, "y", asm.ATT, {}, [MSM, SHARES, "trimming"]),
    "default binary": (SMOOTH, "event", asm.ATE, {}, [ANY[0], MSM, SHARES, RATIO]),
    "default ratio": (
        SMOOTH, "event", asm.RiskRatio, {}, [RATIO, asm.RiskRatioConfounder(by_stratum=False)],
    ),
    "default odds": (SMOOTH, "event", asm.OddsRatio, {}, [RATIO]),
    "default cells": (CELLS, "y", asm.ATE, {}, [MSM, asm.MSM("balancing"), SHARES, "trimming"]),
    "default binary cells": (CELLS, "event", asm.ATE, {}, [MSM, asm.MSM("dvds"), RATIO]),
    "default sparse cells": ("g k b", "y", asm.ATT, {}, [MSM, SHARES]),
    "default missing": (SMOOTH, "lossy", asm.ATE, MAR, [SHIFT, MSM, ANY[0]]),
    "default missing cells": (CELLS, "lossy", asm.ATE, MAR, [SHIFT, MSM]),
    "aipw": (SMOOTH, "y", asm.ATE, AIPW, [*ANY, *WEIGHTING, SHARES, "trimming"]),
    "aipw binary": (SMOOTH, "event", asm.ATT, AIPW, [*WEIGHTING[:2], SHARES, RATIO]),
    "aipw on cells": (CELLS, "event", asm.ATE, AIPW, [MSM, RATIO]),
    "aipw learners": (SMOOTH, "y", asm.ATE, OUTSIDE, [*WEIGHTING[:2], SHARES]),
    "ipw": (SMOOTH, "y", asm.ATE, {"estimator": asm.IPW()}, [*ANY, *WEIGHTING, "trimming"]),
    "ols": (SMOOTH, "y", asm.ATE, OLS, [*ANY, *LINEAR]),
    "linear": (SMOOTH, "y", asm.ATE, {"assume": asm.Linear()}, [*LINEAR, MSM]),
    "ols missing": (SMOOTH, "lossy", asm.ATE, OLS | MAR, [SHIFT, asm.OutcomeSelection()]),
    "standardised": (CELLS, "event", asm.ATE, {"estimator": asm.Standardized()}, [MSM, SHARES, RATIO]),
    "partially linear": (SMOOTH, "y", asm.ATE, {"estimator": asm.PartiallyLinear()}, [SHARES, ANY[0]]),
}  # fmt: skip
CASES = [
    (name, at) for name, (*_, relaxations) in STUDIES.items() for at in range(len(relaxations))
]
RENAMED = {"x": "zeta", "w": "alpha", "g": "mu", "k": "beta", "b": "omega"}


@cache
def simulated():
    rng = np.random.default_rng(3)
    x, w, noise = rng.normal(size=(3, 600))
    g, k, b = rng.choice(["a", "b", "c"], 600), rng.integers(4, size=600), rng.integers(2, size=600)
    t = (rng.random(600) < expit(x / 2 + (g == "a") / 2 - b / 2)) * 1
    y = t + x + w / 2 + (g == "b") + k / 4 + noise
    frame = pd.DataFrame({"x": x.round(1), "w": w.round(1), "g": g, "k": k, "b": b, "t": t, "y": y})
    return frame.assign(
        event=(y > 1) * 1, lossy=frame["y"].where(rng.random(600) < expit(1.5 + x / 2))
    )


@cache
def study_of(name, disguised=False):
    covariates, outcome, estimand, options, _ = STUDIES[name]
    frame = simulated().assign(y=simulated()[outcome])
    if disguised:
        frame = frame.assign(g=frame["g"].map({"a": "z", "b": "a", "c": "m"})).rename(
            columns=RENAMED
        )
        frame = frame.sample(frac=1, random_state=1).iloc[:, ::-1]
        covariates = " ".join(RENAMED[each] for each in covariates.split())
    return asm.Study(
        f"{{{covariates}}} -> {{t y}}; t -> y", estimand("t", "y"), data=frame, **options
    )


def model_of(name, at, disguised=False):
    study, relaxation = study_of(name, disguised), STUDIES[name][-1][at]
    return study.trimming() if relaxation == "trimming" else study.relax(relaxation)


def answers(model, step=0.2):
    bounds = model.at(**{p.name: p.start + step for p in model.parameters})
    return [bounds.lower, bounds.upper, *bounds.ci().pieces[0]]


@pytest.mark.parametrize(("name", "at"), CASES)
def test_the_neutral_point_is_the_studys_estimate(name, at):
    estimate = study_of(name).bounds().lower
    assert model_of(name, at).baseline.pieces[0] == pytest.approx((estimate, estimate), abs=1e-9)


@pytest.mark.parametrize(("name", "at"), CASES)
def test_row_order_and_names_change_nothing(name, at):
    model = model_of(name, at)
    tolerance = 1e-9
    if isinstance(getattr(model.problem.estimator, "propensity", None), LogisticRegression):
        tolerance = 1e-6  # that solver's own
    assert answers(model_of(name, at, disguised=True)) == pytest.approx(
        answers(model), abs=tolerance
    )


@pytest.mark.parametrize(("name", "at"), CASES)
def test_threads_and_pickling_change_nothing(name, at):
    steps = [0.3, 0.05, 0.25, 0.1]
    model = model_of(name, at)
    shared = pickle.loads(pickle.dumps(model))
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda step: answers(shared, step), steps))
    assert together == [answers(model, step) for step in steps]


def test_models_made_in_threads_equal_those_made_in_turn():
    relaxations = [asm.MSM(), asm.VarianceShares(), asm.MSM(), asm.Confounder()]
    study = asm.Study("{x w g k} -> {t y}; t -> y", asm.ATE("t", "y"), data=simulated())
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda each: answers(study.relax(each)), relaxations))
    assert together == [answers(study_of("default").relax(each)) for each in relaxations]


class Counting(LinearRegression):
    fits = 0

    def fit(self, x, y):
        Counting.fits += 1
        return super().fit(x, y)


def test_a_second_relaxation_refits_nothing():
    estimator = asm.AIPW(Counting(), LogisticRegression())
    study = asm.Study(
        "{x w} -> {t y}; t -> y", asm.ATE("t", "y"), data=simulated(), estimator=estimator
    )
    study.bounds().ci()
    assert Counting.fits == 10
    for relaxation in (asm.VarianceShares(), asm.MSM(), asm.MSM("hajek", draws=20), *ANY):
        answers(study.relax(relaxation))
    assert Counting.fits == 10


def test_fits_go_with_their_study_and_wait_for_no_collector():
    def ask():
        study = asm.Study("{x w} -> {t y}; t -> y", asm.ATE("t", "y"), data=simulated())
        return answers(study.relax(asm.MSM()))

    ask()
    gc.disable()
    tracemalloc.start()
    try:
        ask()
        left, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert left < peak / 10
