"""What is promised of every model, put to one model of each kind."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats

import assumptio as asm

ADJUSTED, INSTRUMENT = "{x g} -> {t y}; t -> y", "z -> t -> y; t <-> y"
ATE, CLOSE = asm.ATE("t", "y"), {"rel": 1e-6, "abs": 1e-8}


def simulated():
    rng = np.random.default_rng(5)
    x, u, noise = rng.normal(size=(3, 900))
    g, z = rng.choice(["a", "b", "c"], 900), rng.integers(2, size=900)
    t = (x / 2 + (g == "a") / 2 + 2 * z + u / 3 + rng.normal(size=900) > 1.8).astype(int)
    m = t + rng.normal(size=900)
    y = t + m / 2 + x / 2 + (g == "b") / 2 + u / 3 + noise
    return pd.DataFrame({"x": x, "g": g, "z": z, "t": t, "m": m, "y": y})


def relax(graph, *relaxations, estimand=ATE, change=lambda frame: frame, **options):
    return lambda frame: asm.Study(graph, estimand, data=change(frame), **options).relax(
        *relaxations
    )


def binary(frame):
    return frame.assign(y=(frame["y"] > 1).astype(int))


def lossy(frame):
    return frame.assign(y=frame["y"].where(frame["m"] - frame["t"] < 1))


def matched(frame):
    study = asm.Study(ADJUSTED, asm.ATT("t", "y"), data=frame)
    return asm.match(study).study.relax(asm.Rosenbaum())


RECORDED = {"change": lossy, "assume": asm.MissingAtRandom("y")}
#: How each is built, and a point away from neutral.
MODELS = {
    "confounder": (relax(ADJUSTED, asm.Confounder()), {"effect": 1, "imbalance": 0.3}),
    "partial r2": (relax(ADJUSTED, asm.PartialR2()), {"r2_treatment": 0.1, "r2_outcome": 0.2}),
    "variance shares": (relax(ADJUSTED, asm.VarianceShares()), {"cf_y": 0.1, "cf_d": 0.2}),
    "risk ratio": (
        relax(ADJUSTED, asm.RiskRatioConfounder(), estimand=asm.RiskRatio("t", "y"), change=binary),
        {"rr_tu": 2, "rr_uy": 2},
    ),
    "fixed gap": (relax(ADJUSTED, asm.FixedGap(4)), {"odds": 1.5}),
    "sharp msm": (relax(ADJUSTED, asm.MSM()), {"Lambda": 1.5}),
    "balancing msm": (relax(ADJUSTED, asm.MSM("balancing")), {"Lambda": 1.5}),
    "hajek msm": (relax(ADJUSTED, asm.MSM("hajek", draws=200)), {"Lambda": 1.5}),
    "msm on cells": (relax("g -> {t y}; t -> y", asm.MSM(), change=binary), {"Lambda": 1.5}),
    "violated edge": (
        relax(INSTRUMENT, asm.Violated(asm.NoEdge("z", "y")), change=binary),
        {"share": 0.02},
    ),
    "leaky instrument": (relax(INSTRUMENT, asm.Edge("z", "y")), {"delta": 0.2}),
    "mediation": (
        relax(
            "x -> {t y}; t -> m -> y; t -> y",
            asm.Correlated("m", "y"),
            estimand=asm.NIE("t", "y", mediator="m"),
        ),
        {"rho": 0.2},
    ),
    "rosenbaum": (matched, {"Gamma": 1.5}),
    "outcome shift": (relax(ADJUSTED, asm.OutcomeShift(), **RECORDED), {"shift": 0.5}),
    "outcome selection": (relax(ADJUSTED, asm.OutcomeSelection(), **RECORDED), {"c_y": 0.5}),
    "misread and confounded": (
        relax(ADJUSTED, asm.Misclassified("y"), asm.BinaryConfounder(), change=binary),
        {
            "specificity": 0.99,
            "sensitivity": 0.99,
            "risk_ratio": 1.05,
            "prevalence_control": 0.1,
            "prevalence_treated": 0.6,
        },
    ),
    "dropout and confounding": (
        relax(
            ADJUSTED, asm.MSM(), asm.MSM(of=asm.MissingAtRandom("y"), name="dropout"), change=lossy
        ),
        {"Lambda": 1.5, "dropout": 1.3},
    ),
}
pytestmark = pytest.mark.parametrize("kind", MODELS)


@cache
def fitted(kind):
    build, at = MODELS[kind]
    return build(simulated()), at


def numbers(model, at):
    bounds = model.at(**at)
    return [bounds.lower, bounds.upper, bounds.ci().lower, bounds.ci().upper]


def test_row_order_and_pickling_change_nothing(kind):
    model, at = fitted(kind)
    shuffled = simulated().sample(frac=1, random_state=1)
    before = shuffled.copy()
    assert numbers(MODELS[kind][0](shuffled), at) == pytest.approx(numbers(model, at), **CLOSE)
    assert numbers(pickle.loads(pickle.dumps(model)), at) == pytest.approx(numbers(model, at))
    pd.testing.assert_frame_equal(shuffled, before)


def test_it_passes_the_checks_put_to_outside_methods(kind):
    model, at = fitted(kind)
    asm.check_surface(model, [at])


def test_the_formula_and_the_grid_are_the_computation(kind):
    model, at = fitted(kind)
    row = model.grid(0.95, **{name: [value] for name, value in at.items()}).iloc[0]
    expected = numbers(model, at)
    assert row[["lower", "upper", "ci_lower", "ci_upper"]].tolist() == pytest.approx(expected)
    try:
        value = model.formula().evaluate(at)
    except asm.Refused:
        return
    assert np.broadcast_to(value, 2) == pytest.approx(expected[:2], **CLOSE)


def test_intervals_nest_and_agree_with_p_values(kind):
    model, at = fitted(kind)
    bounds = model.at(**at)
    wide, narrow = bounds.ci(0.95), bounds.ci(0.8)
    assert wide.lower < narrow.lower < bounds.lower <= bounds.upper < narrow.upper < wide.upper
    assert bounds.p_value(asm.Above(narrow.lower)) == pytest.approx(0.1, abs=0.01)
    assert bounds.reason


@pytest.mark.parametrize("level", [None, 0.95])
def test_the_tipping_point_recovers_a_posited_point(kind, level):
    model, at = fitted(kind)
    lower, upper = numbers(model, at)[2:] if level else numbers(model, at)[:2]
    claim = asm.Above(lower) if lower < numbers(model, {})[2 if level else 0] else asm.Below(upper)
    path = asm.Ray(**{p.name: at[p.name] - p.neutral for p in model.parameters})
    assert model.tipping_point(path, claim=claim, level=level).at == pytest.approx(at, rel=1e-4)


def test_a_tight_prior_gives_the_interval_and_a_decision_uses_the_set(kind):
    model, at = fitted(kind)
    name = next(iter(at))
    posterior = model.posterior(at | {name: stats.uniform(at[name], 1e-7)})
    lower, upper, ci_lower, ci_upper = numbers(model, at)
    width = ci_upper - ci_lower
    assert posterior.interval(0.95) == pytest.approx((ci_lower, ci_upper), abs=0.02 * width)
    assert model.decide(asm.Move(lower - 1e-6), **at).action == 1
    assert model.decide(asm.Move(upper + 1e-6), **at).action == 0


def test_it_is_shown_and_reported(kind, tmp_path):
    model, at = fitted(kind)
    for answer in (model.at(**at), model.assumptions()):
        assert "<table" in answer._repr_html_()
        assert answer.plot().figure.axes
    pyplot.close("all")
    record = asm.Report(asm.Section(model, at=at)).to_dict()["sections"][0]
    assert record["posited"]["lower"] == pytest.approx(model.at(**at).lower)
    assert "relaxed" in {row["status"] for row in record["assumptions"]}
