"""Identifying formulas, worked out in the observed part of worlds whose effects are known."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import assumptio as asm
from tests.formulas.worlds import World, inputs, measured

T, Y, X, M = map(asm.Var, "TYXM")
ATE = asm.ATE("T", "Y")
ADJUSTED = "{X W} -> {T Y}; T -> Y"
FRONT_DOOR = "U [latent]; U -> {T Y}; T -> M -> Y"
MEDIATED = "X -> {T M Y}; T -> {M Y}; M -> Y"


def value(world, study):
    formula = study.formula().written_out()
    return np.ravel(formula.evaluate(inputs(world.frame(), formula)))


@pytest.mark.parametrize(
    "graph",
    [
        ADJUSTED,
        "{A B C D} -> {T Y}; T -> Y",
        FRONT_DOOR,
        f"{FRONT_DOOR}; X -> {{T M Y}}",
        "U [latent]; V [latent]; W -> R -> T -> Y; U -> {W T}; V -> {W Y}",
    ],
    ids=["adjustment", "many covariates", "front door", "front door given X", "napkin"],
)
def test_differences_and_ratios(graph):
    world = World(graph, 0)
    low, high = (world.mean(T=t) for t in (0, 1))
    assert value(world, asm.Study(graph, ATE)) == pytest.approx(high - low)
    assert value(world, asm.Study(graph, asm.RiskRatio("T", "Y"))) == pytest.approx(high / low)
    assert value(world, asm.Study(graph, asm.P(Y(T=1) == 1))) == pytest.approx(high)
    assert "Σ" in str(asm.Study(graph, ATE).formula())


@pytest.mark.parametrize("graph", [ADJUSTED, FRONT_DOOR])
def test_the_effect_on_the_treated(graph):
    world = World(graph, 1)
    seen = world.frame()
    share = measured(seen, asm.P(T == 1))
    untreated = (world.mean(T=0) - (1 - share) * measured(seen, asm.E(Y, T == 0))) / share
    expected = measured(seen, asm.E(Y, T == 1)) - untreated
    assert value(world, asm.Study(graph, asm.ATT("T", "Y"))) == pytest.approx(expected)


def test_an_odds_ratio_and_a_subgroup():
    world = World(ADJUSTED, 2)
    low, high = (world.mean(T=t) for t in (0, 1))
    odds_ratio = asm.Study(ADJUSTED, asm.OddsRatio("T", "Y"))
    assert value(world, odds_ratio) == pytest.approx(high / (1 - high) / (low / (1 - low)))
    low, high = (measured(world.frame(T=t), asm.E(Y, X == 1)) for t in (0, 1))
    assert value(world, asm.Study(ADJUSTED, asm.ATE("T", "Y", given=X == 1))) == pytest.approx(
        high - low
    )


def test_treatments_in_sequence():
    graph = "U [latent]; A -> L -> B -> Y; A -> {B Y}; U -> {L Y}"
    world = World(graph, 3)
    study = asm.Study(graph, asm.E(Y(A=1, B=1) - Y(A=0, B=0)))
    assert value(world, study) == pytest.approx(world.mean(A=1, B=1) - world.mean(A=0, B=0))


def test_mediation():
    world = World(MEDIATED, 4)

    def nested(direct, through):
        frame = world.frame(T=through)
        return frame["probability"] @ world.chance("Y", frame.assign(T=direct))

    expected = {
        asm.NIE: nested(1, 1) - nested(1, 0),
        asm.NDE: nested(1, 0) - nested(0, 0),
        asm.CDE: world.mean(T=1, M=0) - world.mean(T=0, M=0),
    }
    for kind, effect in expected.items():
        assert value(world, asm.Study(MEDIATED, kind("T", "Y", mediator="M"))) == pytest.approx(
            effect
        )


def test_the_wald_ratio():
    graph = "U [latent]; X -> {Z T Y}; Z -> T -> Y; U -> {T Y}"
    world = World(graph, 5)
    on_outcome, on_treatment = (
        measured(world.frame(Z=1), asm.E(v)) - measured(world.frame(Z=0), asm.E(v)) for v in "YT"
    )
    study = asm.Study(graph, asm.LATE("T", "Y", instrument="Z"))
    assert value(world, study) == pytest.approx(on_outcome / on_treatment)
    assert "no defiers" in study.formula().notes[0]


@pytest.mark.parametrize(
    "graph, estimand",
    [
        (ADJUSTED, ATE),
        (ADJUSTED, asm.OddsRatio("T", "Y")),
        (FRONT_DOOR, ATE),
        (MEDIATED, asm.NIE("T", "Y", mediator="M")),
    ],
)
def test_with_data_it_evaluates_to_the_estimate(graph, estimand):
    world = World(graph, 6)
    frame = world.frame()
    sample = frame.sample(2000, replace=True, weights="probability", random_state=0)
    study = asm.Study(graph, estimand, data=sample[list(world.graph.observed)])
    assert np.ravel(study.formula().evaluate()) == pytest.approx(study.bounds().lower)
    assert r"\sum" in study.formula().latex()


def test_a_continuous_covariate_is_integrated_and_missing_outcomes_show():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"X": rng.normal(size=300), "T": rng.integers(2, size=300)})
    frame["Y"] = frame["T"] + frame["X"] + rng.normal(size=300)
    study = asm.Study("X -> {T Y}; T -> Y", ATE, data=frame, estimator=asm.OLS())
    formula = study.formula()
    assert formula.latex() == r"\int (E[Y \mid T = 1, X] - E[Y \mid T = 0, X]) dP(X)"
    assert formula.evaluate() == pytest.approx(study.bounds().lower)
    assert formula.evaluate(estimate=3) == 3

    gaps = frame.assign(Y=frame["Y"].where(rng.random(300) < 0.8))
    study = asm.Study("X -> {T Y}; T -> Y", ATE, data=gaps, assume=asm.MissingAtRandom("Y"))
    assert "Y recorded = 1" in str(study.formula())
    assert study.formula().evaluate() == pytest.approx(study.bounds().lower)


def test_a_gap_in_overlap_is_not_called_identified():
    frame = World("X -> {T Y}; T -> Y", 0).frame().query("X == 0 or T == 1")
    frame["probability"] /= frame["probability"].sum()
    study = asm.Study("X -> {T Y}; T -> Y", ATE, data=asm.Population(frame))
    assert study.bounds().upper > study.bounds().lower
    with suppress(asm.Refused):
        assert "Σ" not in str(study.formula())
