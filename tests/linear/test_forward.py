"""Bias formulas derived from the graph alone, against those of Cinelli, Forney and Pearl (2022)."""

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import assumptio as asm
from benchmarks.linear_models import model_of, random_model
from tests import reference

COEFFICIENT = st.floats(-3, 3)


@given(COEFFICIENT, COEFFICIENT)
def test_confounder(a, b):
    bias = asm.Study("U [latent]; U -> {T Y}; T -> Y", asm.ATE("T", "Y")).bias(asm.OLS())
    values = {asm.coef("U", "T"): a, asm.coef("U", "Y"): b}
    assert bias.evaluate(values) == pytest.approx(a * b / (1 + a**2))


@given(COEFFICIENT, COEFFICIENT, COEFFICIENT, COEFFICIENT)
def test_m_bias(a, b, c, d):
    study = asm.Study("{U V} [latent]; U -> {T W}; V -> {W Y}; T -> Y", asm.ATE("T", "Y"))
    values = {
        asm.coef(*edge): v for edge, v in zip(["UT", "VY", "UW", "VW"], [a, b, c, d], strict=True)
    }
    expected = -a * b * c * d / (1 + a**2 + c**2 + d**2 + a**2 * d**2)
    assert study.bias(asm.OLS(["W"])).evaluate(values) == pytest.approx(expected)
    assert study.bias(asm.OLS([])).expr == 0


def named(case):
    return {asm.coef(a, b).symbol: sympy.Symbol(name) for a, b, name in case["data"]["edges"]}


@pytest.mark.parametrize(
    ("name", "estimator"),
    [
        ("confounder", asm.OLS([])),
        ("m_bias", asm.OLS(["W"])),
        ("amplification", asm.OLS(["Z"])),
        ("amplification_unadjusted", asm.OLS([])),
        ("over_control", asm.OLS(["M"])),
        ("mediator_child", asm.OLS(["W"])),
        ("outcome_child", asm.OLS(["W"])),
        ("proxy", asm.OLS(["W"])),
        ("measurement_error", asm.OLS(proxy="W")),
        ("collider", asm.OLS(["W"])),
        ("selection", asm.OLS([])),
        ("leaky_instrument", asm.TwoSLS("Z")),
        ("confounded_instrument", asm.TwoSLS("Z")),
        ("mediator_outcome", asm.ProductOfCoefficients("M")),
        ("induced_confounder", asm.ProductOfCoefficients("M")),
        ("front_door_leaky", asm.FrontDoor("M")),
    ],
)
def test_reference(name, estimator):
    case = reference.case("designs", f"graph_{name}")
    data, expected = case["data"], case["expected"]
    text = "; ".join(f"{a} -> {b}" for a, b, _ in data["edges"]) + "; W [selected]" * (
        name == "selection"
    )
    mediated = isinstance(estimator, asm.ProductOfCoefficients)
    estimand = asm.NIE("T", "Y", mediator="M") if mediated else asm.ATE("T", "Y")
    bias = asm.Study(asm.Graph(text, latent=data["latent"]), estimand).bias(estimator)
    values = {asm.coef(a, b): data["values"][key] for a, b, key in data["edges"]}
    values |= {"k": 2 / np.pi} if name == "selection" else {}
    truth = expected["estimator_limit"] - expected["target_value"]
    assert bias.evaluate(values) == pytest.approx(truth, abs=1e-9)
    assert not bias.steps
    in_letters = bias.expr.subs(dict.fromkeys(bias.values, 1)).subs(named(case))
    assert sympy.cancel(in_letters - sympy.parse_expr(expected["bias_formula"])) == 0


def slopes(covariance, regressors, outcome):
    return np.linalg.solve(
        covariance.loc[regressors, regressors], covariance.loc[regressors, outcome]
    )


@pytest.mark.parametrize("seed", range(24))
def test_each_estimator_on_random_graphs(seed):
    rng = np.random.default_rng(seed)
    model = random_model(rng, [5, 8, 12, 20][seed % 4], parents=3.5)
    t, y, m, z1, z2, *rest = map(str, rng.permutation(model.names))
    given, s = rest[:3], model.covariance
    study = asm.Study(model.text, asm.ATE(t, y, contrast=(1, 3)), adjust=given)
    limits = {
        asm.OLS(given): slopes(s, [t, *given], y)[0],
        asm.FrontDoor(m): slopes(s, [t, *given], m)[0] * slopes(s, [m, t, *given], y)[0],
    }
    first = slopes(s, [z1, z2, *given], t)
    if np.abs(first[:2]).max() > 1e-9:
        every = [z1, z2, *given]
        fitted = np.linalg.solve(s.loc[every, every], s.loc[every, [t, *given]]).T
        normal, side = fitted @ s.loc[every, [t, *given]].values, fitted @ s.loc[every, y].values
        limits[asm.TwoSLS([z1, z2], given)] = np.linalg.solve(normal, side)[0]
    for estimator, limit in limits.items():
        expected = 2 * (limit - model.at(model.effects, t, y))
        bias = study.bias(estimator)
        assert bias.evaluate(model.values()) == pytest.approx(expected, rel=1e-7, abs=1e-9)
        assert (bias.expr == 0) == (abs(expected) < 1e-10)


def test_selection_matches_a_truncated_sample():
    model = model_of({"T Y": 0.3, "T W": 0.7, "Y W": 0.9})
    rows = model.sample(np.random.default_rng(0), 400_000).query("W > 0")
    bias = asm.Study(model.text + "; W [selected]", asm.ATE("T", "Y")).bias(asm.OLS([]))
    found = slopes(rows.cov(), ["T"], "Y")[0] - 0.3
    assert bias.evaluate(model.values(), k=2 / np.pi) == pytest.approx(found, abs=0.006)


def test_a_large_bias_comes_in_steps():
    model = random_model(np.random.default_rng(1), 40, parents=4)
    t, y = model.directed[-1]
    given = [v for v in model.names[20:30] if v not in (t, y)]
    bias = asm.Study(model.text + f"; {t} <-> {y}", asm.ATE(t, y)).bias(asm.OLS(given))
    expected = slopes(model.covariance, [t, *given], y)[0] - model.at(model.effects, t, y)
    assert bias.steps
    assert bias.evaluate({asm.noise(t, y): 0} | model.values()) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("graph", "estimator", "message"),
    [
        ("T -> Y; Z", asm.TwoSLS("Z"), "no limit"),
        ("T -> Y; U [latent]; U -> Y", asm.OLS(["U"]), "latent"),
        ("T -> Y", asm.OLS(["T"]), "two roles"),
        ("T -> M -> Y", asm.ProductOfCoefficients("M", interaction=True), "interaction"),
        ("T -> Y", asm.AIPW(), "derived for OLS"),
    ],
)
def test_refusals(graph, estimator, message):
    with pytest.raises(asm.Refused, match=message):
        asm.Study(graph, asm.ATE("T", "Y")).bias(estimator)
