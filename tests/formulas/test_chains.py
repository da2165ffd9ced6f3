"""Formulas under misreading, selection and confounding: against the models, and brute force."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import assumptio as asm
from tests.formulas.worlds import World, cells, inputs

GRAPH = "X -> {T Y}; T -> Y"
ESTIMANDS = [asm.ATE, asm.ATT, asm.RiskRatio, asm.OddsRatio]
MISREAD = asm.Misclassified
CHAINS = [
    [MISREAD("Y")],
    [MISREAD("Y", by="T")],
    [MISREAD("T")],
    [MISREAD("X")],
    [asm.Selected()],
    [asm.Selected(["X", "Y"])],
    [MISREAD("T", by="Y"), asm.Selected()],
    [MISREAD("Y"), asm.Selected(["T", "Y"], as_recorded="Y")],
    [MISREAD("Y", name="y"), MISREAD("T"), asm.Selected(), asm.BinaryConfounder()],
    [MISREAD("Y"), asm.MSM()],
    [asm.Selected(), asm.RiskRatioConfounder()],
    [asm.BinaryConfounder()],
    [asm.MSM()],
]
seeds = st.integers(0, 10**6)


def near_neutral(model, rng):
    def drawn(parameter):
        if parameter.name.startswith("p_"):
            return rng.uniform(0.5, 1)
        step = rng.uniform(0, 0.08 if parameter.upper == 1 == parameter.neutral else 0.3)
        return parameter.neutral + (-step if parameter.neutral == parameter.upper else step)

    return {parameter.name: drawn(parameter) for parameter in model.parameters}


def ends(value):
    return np.broadcast_to(value, 2)


@pytest.mark.parametrize("chain", CHAINS, ids=str)
@settings(max_examples=3)
@given(seed=seeds, kind=st.sampled_from(ESTIMANDS), contrast=st.sampled_from([(0, 1), (1, 0)]))
def test_a_formula_is_what_at_returns(chain, seed, kind, contrast):
    frame = cells(seed, X=2, T=2, Y=2)
    estimand = kind("T", "Y", contrast=contrast)
    model = asm.Study(GRAPH, estimand, data=asm.Population(frame)).relax(*chain)
    point = near_neutral(model, np.random.default_rng(seed))
    expected = pytest.approx(model.at(**point).pieces[0], abs=1e-8)
    assert ends(model.formula().evaluate(point)) == expected
    alone = asm.Study(GRAPH, estimand).relax(*chain).formula()
    assert ends(alone.evaluate(inputs(frame, alone), **point)) == expected


def test_two_variables_misread_in_terms_of_each_other():
    frame = cells(0, T=2, Y=2)
    study = asm.Study("T -> Y", asm.ATE("T", "Y"), data=asm.Population(frame))
    model = study.relax(MISREAD("Y", by="T", name="y"), MISREAD("T", by="Y", name="t"))
    point = near_neutral(model, np.random.default_rng(0))
    assert model.formula().steps
    assert model.formula().evaluate(point) == pytest.approx(model.at(**point).lower)


def test_a_sample_with_labels_a_continuous_outcome_and_a_stated_bias():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"X": rng.choice(["north", "south", "west"], 900), "T": rng.random(900) < 0.4}
    )
    frame["Y"] = frame["T"] + rng.normal(size=900)
    study = asm.Study(GRAPH, asm.ATE("T", "Y"), data=frame)
    model = study.relax(MISREAD("T"), asm.Bias(asm.Parameter("b")))
    expected = model.at(sensitivity=0.9, specificity=0.95, b=0.1).lower
    formula = pickle.loads(pickle.dumps(model.fix(specificity=0.95).formula()))
    assert formula.evaluate(sensitivity=0.9, b=0.1) == pytest.approx(expected)
    with pytest.raises(asm.Refused, match="the set is empty"):
        formula.evaluate(sensitivity=0.2)


def test_a_mean():
    model = asm.Study("Y", asm.Mean("Y")).relax(MISREAD("Y"))
    found = model.formula().evaluate({asm.E("Y"): 0.3}, sensitivity=0.9, specificity=0.8)
    assert found == pytest.approx(0.1 / 0.7)
    with pytest.raises(asm.Refused, match="no data"):
        model.at()


def test_what_has_no_formula_is_refused():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"X": rng.normal(size=200), "T": rng.integers(2, size=200), "Y": rng.integers(2, size=200)}
    )
    study = asm.Study(GRAPH, asm.ATE("T", "Y"), data=frame, estimator=asm.OLS())
    with pytest.raises(asm.Refused, match="without data"):
        study.relax(MISREAD("Y")).formula()
    on_cells = asm.Study("T -> Y", asm.ATE("T", "Y"), data=frame)
    with pytest.raises(asm.Refused, match="only stated misreading"):
        on_cells.relax(MISREAD("Y", at_least=True)).formula()


def misread(frame, name, rates):
    """Return the frame with a variable as it is recorded at this sensitivity and specificity."""
    right = np.where(frame[name], *rates)
    wrong = frame.assign(**{name: 1 - frame[name]}, probability=frame["probability"] * (1 - right))
    return pd.concat(
        [frame.assign(probability=frame["probability"] * right), wrong], ignore_index=True
    )


def standardised(frame, kind, covariates):
    """Return the estimand in a frame, by the mean of each arm's means over the strata."""
    among = frame[frame["T"] == 1] if kind is asm.ATT else frame
    frame = frame.assign(events=frame["probability"] * frame["Y"])
    sums = frame.groupby(["T", *covariates])[["events", "probability"]].sum()
    shares = among.groupby(covariates)["probability"].sum() / among["probability"].sum()
    low, high = (((sums["events"] / sums["probability"])[t] * shares).sum() for t in (0, 1))
    if kind is asm.OddsRatio:
        return high / (1 - high) / (low / (1 - low))
    return high / low if kind is asm.RiskRatio else high - low


@pytest.mark.parametrize(
    "kind, biases",
    [
        *product(ESTIMANDS, ["U", "Y", "T", "S", "UYTS"]),
        *zip(ESTIMANDS, ["X", "X", "TS", "UY"], strict=True),
    ],
)
def test_a_bias_is_the_limit_against_the_truth(kind, biases):
    graph = f"{GRAPH}; U [latent]; X -> U" + "; U -> {T Y}" * ("U" in biases)
    true = World(graph, 0).frame()
    seen = true
    values = {}
    if "S" in biases:
        chances = np.array([[0.4, 0.7], [0.5, 0.95]])
        seen = seen.assign(probability=seen["probability"] * chances[seen["T"], seen["Y"]])
        values |= {f"p_{t}{y}": chances[t, y] for t, y in np.ndindex(2, 2)}
        graph += "; {T Y} -> S; S [selected]"
    names = [name for name in biases if name in "YTX"]
    for place, name in enumerate(names):
        seen = misread(seen, name, (0.8 + place / 10, 0.95))
        values |= {f"{name}_sensitivity": 0.8 + place / 10, f"{name}_specificity": 0.95}
    limit = standardised(seen, kind, ["X"])
    truth = standardised(true, kind, ["X", "U"])

    study = asm.Study(graph, kind("T", "Y"))
    doubts = [MISREAD(name, name=name) for name in names]
    bias = study.bias(asm.Standardized(["X"]), *doubts)
    expected = limit - truth if kind in (asm.ATE, asm.ATT) else limit / truth
    assert bias.evaluate(inputs(true, bias), **values) == pytest.approx(expected, abs=1e-12)


def test_selection_on_a_mediator_and_a_bias_on_the_other_scale():
    graph = "T -> M -> Y; T -> Y; M -> S; S [selected]"
    true = World("T -> M -> Y; T -> Y", 1).frame().assign(X=0)
    seen = true.assign(probability=true["probability"] * np.where(true["M"], 0.9, 0.3))
    bias = asm.Study(graph, asm.RiskRatio("T", "Y")).bias(asm.Standardized(), relative=False)
    limit, truth = (standardised(each, asm.RiskRatio, ["X"]) for each in (seen, true))
    assert bias.evaluate(inputs(true, bias), p_0=0.3, p_1=0.9) == pytest.approx(limit - truth)


def test_the_graph_decides_what_a_bias_depends_on():
    study = asm.Study("T -> Y; T -> S; S [selected]", asm.ATE("T", "Y"))
    assert study.bias(asm.Standardized()).expr == 0
    no_effect = asm.Study("T; Y; {T Y} -> S; S [selected]", asm.ATE("T", "Y")).bias(
        asm.Standardized()
    )
    assert asm.P(asm.Var("Y") == 1) in no_effect.keys


def test_a_confounder_of_many_levels():
    frame = cells(0, U=30, T=2, Y=2).assign(X=0)
    study = asm.Study(
        "U [latent]; U -> {T Y}; T -> Y", asm.ATE("T", "Y"), assume=asm.Levels("U", range(30))
    )
    bias = study.bias(asm.Standardized())
    expected = standardised(frame, asm.ATE, ["X"]) - standardised(frame, asm.ATE, ["X", "U"])
    assert bias.evaluate(inputs(frame, bias)) == pytest.approx(expected)


def test_biases_that_are_not_derived():
    study = asm.Study("T -> Y", asm.ATE("T", "Y"))
    with pytest.raises(asm.Refused, match="not under MSM"):
        study.bias(asm.Standardized(), asm.MSM())
    with pytest.raises(asm.Refused, match="bias of Standardized"):
        study.bias(asm.OLS(), MISREAD("Y"))
    with pytest.raises(asm.Refused, match="2 levels, and it has 3"):
        study.assuming(asm.Levels("T", range(3))).bias(asm.Standardized(), MISREAD("T"))
    with pytest.raises(asm.InputError, match="linear model"):
        study.bias(asm.Standardized(), standardized=True)
