"""Each family's formula, at random points, is what its model returns there."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import assumptio as asm

INSTRUMENTED = "x -> {z t y}; z -> t -> y; t <-> y"


@cache
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(600, 2)), columns=["x", "z"])
    frame["t"] = (rng.random(600) < 0.2 + 0.5 * frame["z"] + 0.1 * frame["x"]) * 1
    frame["y"] = frame["t"] + frame["x"] + rng.normal(size=600)
    frame["b"] = (rng.random(600) < 0.2 + 0.2 * frame["t"]) * 1
    return frame.assign(gaps=frame["y"].where(rng.random(600) < 0.8))


def study(graph, estimand, *assume):
    return asm.Study(graph, estimand, data=rows(), assume=assume)


def adjusted(kind, outcome, *assume):
    return study(f"x -> {{t {outcome}}}; t -> {outcome}", kind("t", outcome), *assume)


MODELS = {
    "confounder": lambda: adjusted(asm.ATE, "y").relax(asm.Confounder(), asm.FixedGap(1)),
    "partial R2": lambda: adjusted(asm.ATE, "y").relax(asm.PartialR2()),
    "variance shares": lambda: adjusted(asm.ATE, "y").relax(asm.VarianceShares(0.5)),
    "risk ratios": lambda: adjusted(asm.RiskRatio, "b").relax(asm.RiskRatioConfounder()),
    "odds ratio": lambda: adjusted(asm.OddsRatio, "b").relax(asm.BinaryConfounder()),
    "published": lambda: asm.published(0.4, scale="SMD").relax(asm.RiskRatioConfounder()),
    "odds": lambda: adjusted(asm.ATT, "b").relax(asm.MSM(), asm.Bias(asm.Parameter("k"))),
    "shift": lambda: adjusted(asm.ATE, "gaps").relax(asm.OutcomeShift()),
    "noise": lambda: adjusted(asm.ATE, "y").relax(asm.Mismeasured("y"), asm.Correlated("t", "y")),
    "leak": lambda: study(INSTRUMENTED, asm.ATE("t", "y"), asm.Linear()).relax(
        asm.Edge("z", "y"), asm.Correlated("z", "y")
    ),
    "defiers": lambda: study(INSTRUMENTED, asm.LATE("t", "y", instrument="z")).relax(asm.Defiers()),
    "violated": lambda: study("t -> b; t <-> b", asm.ATE("t", "b")).relax(
        asm.Violated(asm.MTR()), asm.Violated(asm.MTS())
    ),
    "trends": lambda: asm.event_study({-3: 0.1, -2: -0.05, 0: 1.0}, np.eye(3) / 100).relax(
        asm.RelativeMagnitudes()
    ),
}


@cache
def fitted(name):
    model = MODELS[name]()
    return model, model.formula()


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=5)
@given(steps=st.lists(st.floats(0.01, 0.15), min_size=3, max_size=3))
def test_it_evaluates_to_at(name, steps):
    model, formula = fitted(name)
    point = {p.name: p.neutral + step for p, step in zip(model.parameters, steps, strict=False)}
    expected = model.at(**point).pieces[0]
    assert np.broadcast_to(formula.evaluate(point), 2) == pytest.approx(expected, abs=1e-8)
    assert set(formula.legend()["key"]) >= {name for name in point if name in formula.keys}
