"""The bias of standardisation, against the two sides of its definition in enumerated populations."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import assumptio as asm
from tests import reference

GRAPH = "U [latent]; X -> U; {X U} -> {T Y}; T -> Y"


def population(joint, treated, means):
    cells = product(range(len(joint)), range(len(joint[0])), (0, 1))
    rows = [
        (x, u, t, means[t][x][u], joint[x][u] * (treated[x][u] if t else 1 - treated[x][u]))
        for x, u, t in cells
    ]
    return asm.Population(pd.DataFrame(rows, columns=["X", "U", "T", "Y", "probability"]))


def drawn(seed, levels):
    rng = np.random.default_rng(seed)
    joint = rng.dirichlet(np.ones(2 * levels)).reshape(2, levels)
    return joint, rng.uniform(0.1, 0.9, joint.shape), rng.normal(size=(2, *joint.shape))


def test_reference():
    case = reference.case("confounding", "master-decomposition-discrete")
    study = asm.Study(GRAPH, asm.ATE("T", "Y"), data=population(*case["data"].values()))
    assert study.bias(asm.Standardized()).evaluate() == pytest.approx(
        case["expected"]["bias"], abs=1e-9
    )


@pytest.mark.parametrize("kind", [asm.ATE, asm.ATT])
@pytest.mark.parametrize("seed", range(3))
def test_it_is_the_contrast_minus_the_effect(kind, seed):
    joint, treated, means = drawn(seed, 3)
    data, estimator = population(joint, treated, means), asm.Standardized(["X"])
    naive = asm.Study("X -> {T Y}; T -> Y", kind("T", "Y"), data=data, estimator=estimator)
    truth = np.average(means[1] - means[0], weights=joint * (treated if kind is asm.ATT else 1))
    bias = asm.Study(GRAPH, kind("T", "Y"), data=data).bias(estimator)
    assert bias.evaluate() == pytest.approx(naive.bounds().lower - truth)


@pytest.mark.parametrize("levels", [2, 4])
def test_a_linear_outcome_reduces_it_to_effect_times_imbalance(levels):
    joint, treated, _ = drawn(0, levels)
    t, x, u = np.indices((2, 2, levels))
    study = asm.Study(GRAPH, asm.ATE("T", "Y"), data=population(joint, treated, t - x + 1.5 * u))
    arms = [joint * share for share in (1 - treated, treated)]
    low, high = (arm @ np.arange(levels) / arm.sum(axis=1) for arm in arms)
    expected = 1.5 * joint.sum(axis=1) @ (high - low)
    reduced = study.assuming(asm.Linear()).bias(asm.Standardized())
    assert study.bias(asm.Standardized()).evaluate() == pytest.approx(expected)
    assert reduced.evaluate() == pytest.approx(expected)
    assert reduced.evaluate({asm.coef("U", "Y"): 3}) == pytest.approx(2 * expected)


def test_without_data_it_takes_typed_values():
    T, U = asm.Var("T"), asm.Var("U")
    study = asm.Study("U [latent]; U -> {T Y}; T -> Y", asm.ATE("T", "Y"))
    bias = study.assuming(asm.Linear(), asm.Levels("U", [0, 1])).bias(asm.Standardized())
    values = {asm.coef("U", "Y"): 4, asm.P(U == 1, T == 1): 0.6, asm.P(U == 1, T == 0): 0.3}
    assert bias.evaluate(values) == pytest.approx(1.2)
    assert "0 or 1" in study.bias(asm.Standardized()).notes[-1]


def test_zero_and_refusals():
    assert asm.Study("X -> {T Y}; T -> Y", asm.ATE("T", "Y")).bias(asm.Standardized()).expr == 0
    with pytest.raises(asm.Refused, match="causal path"):
        asm.Study("T -> M -> Y", asm.ATE("T", "Y")).bias(asm.Standardized(["M"]))
    joint, treated, means = drawn(0, 2)
    treated[0, 0] = 0
    with pytest.raises(asm.Refused, match="both arms"):
        asm.Study(GRAPH, asm.ATE("T", "Y"), data=population(joint, treated, means)).bias(
            asm.Standardized()
        )
