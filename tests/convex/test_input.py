"""Bad input, labels, size limits, and assumptions that a program cannot use."""

import numpy as np
import pandas as pd
import pytest

import assumptio as asm
from tests.convex.tables import (
    ATE,
    COMPLIANT,
    CONFOUNDED,
    DEFIERS,
    DIRECT,
    INSTRUMENT,
    X,
    Y,
    cells,
    confounded,
    study,
    wages,
)

COUNTS, COVARIATE = [420, 180, 160, 240], "V -> {X Y}; X -> Y; X <-> Y"


def continuous(*assume, estimand=ATE, frame=None):
    frame = wages() if frame is None else frame
    return asm.Study(COVARIATE, estimand, data=frame, assume=[asm.Support(0, 10), *assume])


@pytest.mark.parametrize(
    "ask, words",
    [
        (lambda: continuous(asm.MTS()).bounds(), "which MTS is meant"),
        (lambda: continuous(asm.MIV("W")), "'W'"),
        (lambda: continuous(asm.MIV("Y")).bounds(), "cannot name the outcome"),
        (lambda: continuous(asm.Support(0, 3)), "outside Support"),
        (lambda: continuous(estimand=asm.P(Y(X=1) > Y(X=0))).bounds(), "discrete"),
        (lambda: continuous(estimand=asm.E(Y(X=7))).bounds(), "No row has X = 7"),
        (lambda: continuous(estimand=asm.E(Y(X=1), asm.Var("V") == 9)).bounds(), "V = 9"),
        (lambda: confounded(COUNTS).relax(asm.MSM()).at(Lambda=0.5), "at least 1"),
        (lambda: study(COMPLIANT).relax(asm.Violated(DIRECT)).at(share=1.5), "share"),
        (lambda: study(COMPLIANT).relax(asm.Violated(DIRECT), asm.Violated(DEFIERS)), "rename"),
        (lambda: study(COMPLIANT).relax(asm.Violated(DIRECT), asm.Violated(DIRECT, "b")), "twice"),
        (lambda: study(COMPLIANT).relax(asm.Violated(DIRECT), asm.PartialR2()), "same unknowns"),
        (lambda: study(COMPLIANT, asm.Monotone("Y", "X")).bounds(), "does not affect"),
        (lambda: study(COMPLIANT, asm.Instrument("Y")).bounds(), "precede"),
        (lambda: confounded(COUNTS, asm.Restrict(asm.E(Y(X=1)) ** 2 >= 0.2)).bounds(), "convex"),
        (lambda: confounded(COUNTS, estimand=asm.E(Y(X=1)) * asm.E(Y(X=0))).bounds(), "linear"),
        (lambda: asm.Study(INSTRUMENT, ATE).bounds(), "no data"),
        (lambda: asm.Violated(asm.Support(0, 1)), "Violated takes"),
        (lambda: asm.Restrict(Y(X=1) >= Y(X=0)), "asm.E and asm.P"),
        (lambda: asm.Monotone("X", "X"), "two different"),
    ],
)
def test_errors_name_their_cause(ask, words):
    with pytest.raises(asm.InputError, match=words):
        ask()


def test_labels_need_an_order_and_then_give_the_same_answer():
    names = ["none", "low", "high"]
    frame = wages().assign(X=lambda t: np.array(names)[t["X"]])
    effect, shapes = asm.ATE("X", "Y", contrast=("none", "high")), [asm.MTR(), asm.MTS(given=())]
    with pytest.raises(asm.InputError, match="no order"):
        continuous(*shapes, estimand=effect, frame=frame).bounds()
    labelled = continuous(*shapes, asm.Levels("X", names), estimand=effect, frame=frame)
    numbered = continuous(*shapes, estimand=asm.ATE("X", "Y", contrast=(0, 2)))
    assert labelled.bounds().pieces == numbered.bounds().pieces


def test_moments_that_fall_short_or_disagree():
    def bounds(moments):
        data = asm.Moments(moments)
        return asm.Study(CONFOUNDED, ATE, data=data, assume=asm.Support(0, 10)).bounds()

    means = {asm.E(Y, X == 1): 7, asm.E(Y, X == 0): 4}
    with pytest.raises(asm.Refused, match="add to the Moments"):
        bounds(means)
    with pytest.raises(asm.InputError, match="No distribution has these Moments"):
        bounds({**means, asm.P(X == 1): 0.5, asm.E(Y): 9})


@pytest.mark.parametrize(
    "levels, assume, size",
    [
        ((7, 7, 7), [DEFIERS], "40,353,607 pairs"),
        ((9, 9, 9), [], "31,381,059,609 pairs"),
    ],
)
def test_a_program_past_the_limit_is_refused_with_its_size(levels, assume, size):
    with pytest.raises(asm.Refused, match=f"{size}.* the limit is"):
        study(
            np.full(np.prod(levels), 10), asm.Levels("Y", range(levels[2])), *assume, levels=levels
        ).bounds()


@pytest.mark.parametrize(
    "rule", [asm.MIV("V"), asm.Always(Y(X=1) >= Y(X=0) + 1), asm.Monotone("V", "X")], ids=str
)
def test_an_assumption_that_cannot_be_used_is_named(rule):
    frame = wages().assign(V=np.random.default_rng(0).normal(size=600))
    bounds = continuous(rule, frame=frame).bounds()
    assert bounds.pieces == continuous(frame=frame).bounds().pieces
    assert (bounds.sharpness, bounds.unused) == ("conservative", (rule,))
    with pytest.raises(asm.Refused, match="cannot be relaxed here"):
        continuous(frame=frame).relax(asm.Violated(rule))


def test_an_instrument_with_very_many_levels_needs_them_declared():
    counts, levels = np.random.default_rng(0).integers(50, 99, 200), (50, 2, 2)
    assert "give Levels" in study(counts, levels=levels).bounds().reason
    bounds = study(counts, asm.Levels("Z", range(50)), levels=levels).bounds()
    assert (bounds.sharpness, bounds.certificate().verify()) == ("sharp", True)


def test_levels_taken_from_the_sample_are_stated():
    frame = cells([20] * 6, "XY", (2, 3))
    bounds = asm.Study(CONFOUNDED, asm.P(Y(X=1) > Y(X=0)), data=frame).bounds()
    assert "Levels declares others" in bounds.reason


def test_the_frame_is_left_alone():
    frame = wages()
    continuous(asm.MIV("V"), frame=frame).bounds().ci()
    pd.testing.assert_frame_equal(frame, wages())
