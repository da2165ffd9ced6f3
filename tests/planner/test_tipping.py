"""The first crossing, on curves chosen to mislead a search."""

import math

import numpy as np
import pandas as pd
import pytest
import sympy

import assumptio as asm

S = asm.Parameter("s", lower=0, upper=1)
ANY = asm.Parameter("s")
UP = asm.Parameter("s", lower=0)


def model(bias, estimate=1.0):
    return asm.published(estimate, se=0.1).relax(asm.Bias(bias))


def test_a_narrow_crossing_is_found():
    found = model(1.001 * sympy.exp(-(((S - 0.37) / 0.002) ** 2))).tipping_point()
    half = 0.002 * math.sqrt(math.log(1.001))
    assert (found.status, found.guarantee) == ("found", "exact")
    assert found.crossings == pytest.approx((0.37 - half, 0.37 + half), abs=1e-10)


@pytest.mark.parametrize(
    "bias, distance",
    [
        (1 - 5 * (S - 0.3) ** 2, 0.3),  # touches
        (sympy.exp(-50 * (S - 0.3) ** 2), 0.3),  # touches, and is not rational
        (0.1 * S / (S - 0.5), 0.5),  # a pole, through which the estimate changes sign
        (sympy.Piecewise((0, S < 0.4), (2, True)), 0.4),  # jumps
        (1.5 * sympy.sin(20 * S), math.asin(2 / 3) / 20),
        (sympy.Max(S, 3 * S - 1), 2 / 3),
        (sympy.sqrt(UP) / 1000, 1e6),
        (1e9 * UP, 1e-9),
    ],
)
def test_awkward_curves(bias, distance):
    exact = model(bias).tipping_point()
    assert (exact.status, exact.distance) == ("found", pytest.approx(distance, rel=1e-6))
    scanned = model(bias).tipping_point(
        asm.Along(lambda s: {"s": s}, end=min(1.37 * distance, 1e7))
    )
    assert (scanned.guarantee, scanned.distance) == ("scanned", pytest.approx(distance, rel=1e-6))


def test_touching_does_not_overturn_a_weak_claim():
    assert model(1 - 5 * (S - 0.3) ** 2).tipping_point(claim=asm.AtLeast(0)).status == "never"


@pytest.mark.parametrize("bias", [S / 2, UP / (1 + UP), sympy.tanh(UP) / 2])
def test_never_needs_proof(bias):
    assert model(bias).tipping_point().status == "never"
    missed = model(bias).tipping_point(asm.Along(lambda s: {"s": s}, end=1))
    assert (missed.status, missed.resolution) == ("not_found", 1 / 256)


def test_both_directions_are_searched():
    assert model(-2 * ANY).tipping_point().at == {"s": -0.5}
    assert model(ANY, estimate=-3).tipping_point().at == {"s": -3}
    assert model(ANY**2 - 1.5 * ANY).tipping_point().at == {"s": -0.5}


def test_already():
    found = model(ANY, estimate=0.1).tipping_point(level=0.95)
    assert (found.status, found.distance, found.at) == ("already", 0, {"s": 0})


def test_excludes_and_one_sided():
    assert model(3 * S).tipping_point(claim=asm.Excludes(0)).distance == pytest.approx(1 / 3)
    found = model(ANY).tipping_point(level=0.95, one_sided=True)
    assert found.distance == pytest.approx(1 - 0.1644853627)


def test_curve_and_formula_agree_with_at():
    fitted = model(S**2 + S)
    frame = fitted.curve(level=0.9).to_frame()
    assert frame["lower"].to_numpy() == pytest.approx(fitted.formula().evaluate(s=frame["s"]))
    assert frame["ci_lower"].iloc[7] == pytest.approx(fitted.at(s=frame["s"][7]).ci(0.9).lower)
    assert np.ptp(np.sign(frame["lower"])) == 2


def test_a_curve_draws_the_gap_between_two_rays():
    z, u, v = np.random.default_rng(3).normal(size=(3, 200))
    frame = pd.DataFrame({"z": z, "t": z / 20 + u, "y": 5 * u + v})
    model = asm.Study("z -> t -> y; t <-> y", asm.ATE("t", "y"), data=frame).relax(
        asm.Edge("z", "y")
    )
    assert len(model.at(delta=-1).ci().pieces) == 2
    axes = model.curve(asm.Ray(delta=-1), 0.95, end=1.5).plot()
    assert "gap in the confidence set" in axes.get_legend_handles_labels()[1]
