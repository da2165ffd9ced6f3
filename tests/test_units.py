"""A change of the outcome's units, or of its origin, changes an answer in just that way."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import assumptio as asm

ATE = asm.ATE("t", "y")
LATE = asm.LATE("t", "y", instrument="z")
RATIO = asm.RiskRatio("t", "y")
ADJUSTED = "x -> {t y}; t -> y"
ON_CELLS = "c -> {t y}; t -> y"
CONFOUNDED = "t -> y; t <-> y"
INSTRUMENT = "z -> t -> y; t <-> y"
DEFIERS = asm.Violated(asm.Monotone("z", "t"))
EFFECT = asm.E(asm.Var("y")(t=1)) - asm.E(asm.Var("y")(t=0))
WIDEST = 10

#: The graph, the estimand, the assumptions, the relaxations and the point.
STUDIES = {
    "shapes at each row": (f"{ADJUSTED}; t <-> y", ATE, [asm.MTR(), asm.MTS(given=["x"])], [], {}),
    "exempt units": (ADJUSTED, ATE, [], [asm.MSM(exempt=True)], {"Lambda": 2, "exempt": 0.05}),
    "compliers": (INSTRUMENT, LATE, [], [], {}),
    "compliers at each row": (f"{INSTRUMENT}; x -> {{z t y}}", LATE, [], [DEFIERS], {"share": 0.02}),
    "a ratio on cells": (ON_CELLS, RATIO, [asm.MTR()], [asm.MSM()], {"Lambda": 5}),
    "a ratio at each row": (ADJUSTED, RATIO, [asm.MTR()], [asm.MSM()], {"Lambda": 5}),
    "the front door": ("t -> m -> y; t <-> y", ATE, [], [], {}),
    "two hidden causes": ("t -> m -> y; t <-> m; m <-> y", ATE, [], [], {}),
    "a selected sample": (f"{INSTRUMENT}; y -> s; s [selected]", ATE, [], [], {}),
    "limits on misreading": (
        ON_CELLS, ATE, [], [asm.Misclassified("t", at_least=True)], {"sensitivity": 0.95},
    ),
}  # fmt: skip
CASES = [(name, True) for name in STUDIES]
CASES.append(("a ratio at each row", False))


def study_of(graph, estimand, assume, *, few_levels, unit=1.0, origin=0.0):
    rng = np.random.default_rng(0)
    size = 600
    hidden, x, noise = rng.normal(size=(3, size))
    c = rng.integers(3, size=size)
    z = rng.integers(2, size=size)
    t = (rng.random(size) < expit(2 * z + 0.4 * (x + c + hidden) - 1.4)) * 1
    m = (rng.random(size) < 0.25 + 0.5 * t) * 1
    y = t + 0.5 * m + 0.3 * (x + c + hidden) + noise
    y = np.digitize(y, [0, 1.3]) if few_levels else np.abs(y)
    frame = pd.DataFrame({"x": x, "c": c, "z": z, "t": t, "m": m, "y": unit * (origin + y)})
    known = asm.Support(unit * origin, unit * (origin + WIDEST))
    if few_levels:
        known = asm.Levels("y", [unit * (origin + level) for level in range(3)])
    return asm.Study(graph, estimand, data=frame, assume=[*assume, known])


def limits_of(bounds):
    return np.array([*bounds.pieces[0], *bounds.ci().pieces[0]])


@cache
def answer(name, few_levels, unit=1.0, origin=0.0):
    graph, estimand, assume, relaxations, point = STUDIES[name]
    study = study_of(graph, estimand, assume, few_levels=few_levels, unit=unit, origin=origin)
    bounds = study.relax(*relaxations).at(**point)
    return limits_of(bounds) / (1 if estimand == RATIO else unit), bounds.sharpness


@pytest.mark.parametrize("unit", [1e-13, 1e11])
@pytest.mark.parametrize(("name", "few_levels"), CASES)
def test_the_set_its_interval_and_its_sharpness_follow_the_units(name, few_levels, unit):
    limits, sharpness = answer(name, few_levels, unit)
    expected, expected_sharpness = answer(name, few_levels)
    np.testing.assert_allclose(limits, expected, atol=2e-4)
    assert sharpness == expected_sharpness


@pytest.mark.parametrize(
    ("name", "few_levels"), [("exempt units", False), ("compliers at each row", True)]
)
def test_an_effect_does_not_move_with_the_origin(name, few_levels):
    moved = answer(name, few_levels, origin=1e6)[0]
    np.testing.assert_allclose(moved, answer(name, few_levels)[0], atol=2e-4)


@pytest.mark.parametrize("origin", [0, 100, 1e5])
def test_a_curved_restriction_binds_far_from_the_origin(origin):
    study = study_of(
        CONFOUNDED, ATE, [asm.Restrict(EFFECT**2 <= 1)], few_levels=False, origin=origin
    )
    np.testing.assert_allclose(limits_of(study.bounds()), [-1, 1, -1, 1], atol=1e-6)


@pytest.mark.parametrize("unit", [1e-13, 1e11])
def test_a_slack_tips_at_the_difference_of_the_arms_means(unit):
    study = study_of(CONFOUNDED, ATE, [], few_levels=False, unit=unit)
    unconfounded = study_of("t -> y", ATE, [], few_levels=False).bounds().lower
    tip = study.relax(asm.Violated(asm.MTS(decreasing=True))).tipping_point()
    assert tip.distance / unit == pytest.approx(unconfounded)
