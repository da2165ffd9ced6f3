"""Solving, signing, comparing and substituting, each checked by numbers."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import assumptio as asm
from benchmarks.classic_formulas import ATE, HIDDEN, M_GRAPH, OMITTED, PLAIN, RATIO, T, U, Y
from benchmarks.speed_formulas import HARDER

TABLE = asm.Data(
    pd.DataFrame({"T": [0, 0, 1, 1], "Y": [0, 1, 0, 1], "n": [420, 180, 160, 240]}), counts="n"
)
K = asm.Parameter("k", lower=0)


@given(ratio=st.floats(0.05, 20).filter(lambda r: abs(r - 1) > 0.01))
@settings(max_examples=8)
def test_the_e_value_on_either_side_of_one(ratio):
    model = asm.published(ratio, scale="RR").relax(asm.RiskRatioConfounder())
    solved = model.formula().solve(["rr_tu", "rr_uy"])
    assert solved.evaluate() == pytest.approx(model.robustness().value)


@pytest.mark.parametrize("estimate", [0.0973, -0.5])
def test_the_robustness_value(estimate):
    model = asm.published(estimate, se=0.0233, dof=783).relax(asm.PartialR2())
    solved = model.formula().solve(["r2_treatment", "r2_outcome"])
    assert solved.evaluate() == pytest.approx(model.robustness().value)


@pytest.mark.parametrize(
    "study, doubt, claim",
    [
        (asm.Study(HIDDEN, ATE, data=TABLE), asm.MSM(), 0),
        (asm.Study(HIDDEN, ATE, data=TABLE), asm.MSM(), 0.1),
        (asm.Study(HIDDEN, RATIO, data=TABLE), asm.MSM(), 1),
        (asm.published(1.0), asm.FixedGap(2), 0),
        (asm.published(2.0), asm.Bias(sympy.exp(K) - 1), 0.5),
        (asm.published(2.0), asm.Bias(K**3), 0),
        (asm.published(2.0), asm.Bias(K**2 + sympy.sqrt(2) * K), 0),
        (asm.published(2e-9), asm.Bias(sympy.sqrt(K) * 1e-9), 0),
    ],
)
def test_solve_gives_the_tipping_point(study, doubt, claim):
    model = study.relax(doubt)
    ((name, expected),) = model.tipping_point(claim=asm.Above(claim)).at.items()
    solved = pickle.loads(pickle.dumps(model.formula().solve(name, equals=claim)))
    assert solved.evaluate() == pytest.approx(expected, rel=1e-6)


def test_a_solution_refuses_where_it_is_none():
    bounds = asm.published(2.0, scale="RR").relax(asm.RiskRatioConfounder()).formula()
    solved = bounds.lower.solve("rr_uy", equals="target")
    assert solved.evaluate(rr_tu=4, target=1) == pytest.approx(3)
    with pytest.raises(asm.Refused, match="no solution"):
        solved.evaluate(rr_tu=1.5, target=1)
    with pytest.raises(asm.Refused, match="degree 5"):
        asm.published(2.0).relax(asm.Bias(K**5 + K)).formula().solve("k")
    with pytest.raises(asm.InputError, match="Did you mean 'rr_uy'"):
        bounds.solve("rr_yu")


BIASES = [
    asm.Study(OMITTED, ATE).bias(asm.OLS()),
    asm.Study(M_GRAPH, ATE).bias(asm.OLS(["M"])),
    asm.Study(f"{M_GRAPH}; M -> {{T Y}}", ATE).bias(asm.OLS(["M"]), standardized=True),
    asm.Study("T -> Y; {T Y} -> W", ATE).bias(asm.OLS(["W"])),
    asm.Study(f"{OMITTED}; Z -> {{T Y}}", ATE).bias(asm.TwoSLS("Z")),
    asm.Study("T -> Y", ATE).bias(asm.OLS(), asm.Mismeasured("T")),
    asm.Study(OMITTED, RATIO).bias(PLAIN, asm.BinaryConfounder()),
    asm.Study("T -> Y", ATE).bias(PLAIN, asm.Misclassified("T")),
    asm.Study("T -> Y", RATIO).bias(PLAIN, asm.Selected()),
]


def scattered(formula):
    rng = np.random.default_rng(0)

    def drawn(name):
        if name.startswith(("coef", "E(")):
            return rng.uniform(-0.55, 0.55, 300)
        wide = name.startswith(("noise", "risk_ratio"))
        return rng.uniform(0.55 if name.startswith("s") else 0.05, 3 if wide else 0.95, 300)

    return {key: drawn(str(key)) for key in formula.keys}


@pytest.mark.parametrize("bias", BIASES, ids=range(len(BIASES)))
def test_the_condition_is_met_just_where_the_bias_is_positive(bias):
    values = scattered(bias)
    positive = bias.evaluate(values) > bias.null
    assert positive.any()
    assert not positive.all()
    np.testing.assert_array_equal(bias.sign().holds(values), positive)


def test_known_conditions():
    assert str(BIASES[1].sign()).startswith("bias > 0 if and only if β_UM·β_UT·β_VM·β_VY < 0")
    assert str(BIASES[7].sign()).startswith("bias > 0 if and only if E[Y | T = 1] < E[Y | T = 0]")
    attenuation = asm.Study("T -> Y", ATE).bias(asm.OLS(), asm.Mismeasured("T"), relative=True)
    assert attenuation.sign().expr == sympy.false


@pytest.mark.parametrize("standardized", [False, True])
def test_amplification(standardized):
    study = asm.Study(f"{OMITTED}; Z -> T", ATE)
    adjusted, crude = (study.bias(asm.OLS(z), standardized=standardized) for z in (["Z"], []))
    comparison = adjusted.compare(crude)
    values = scattered(crude) | scattered(adjusted)
    first, second = (each.evaluate(values) for each in (adjusted, crude))
    np.testing.assert_allclose(comparison.ratio.evaluate(values), first / second)
    np.testing.assert_allclose((adjusted - crude).evaluate(values), first - second)
    assert comparison.larger.expr == sympy.Ne(asm.coef("Z", "T").symbol, 0)


def test_adjusting_for_a_butterfly_may_help_or_harm():
    study = asm.Study(f"{M_GRAPH}; M -> {{T Y}}", ATE)
    adjusted, crude = (study.bias(asm.OLS(m), standardized=True) for m in (["M"], []))
    values = scattered(crude)
    larger = abs(adjusted.evaluate(values)) > abs(crude.evaluate(values))
    assert 0 < larger.mean() < 0.5
    np.testing.assert_array_equal(adjusted.compare(crude).larger.holds(values), larger)


def test_standardized_variables_against_a_correlation_matrix():
    study = asm.Study(f"{M_GRAPH}; M -> {{T Y}}", ATE)
    bias = study.bias(asm.OLS(["M"]), standardized=True)
    paths = {"UT": 0.3, "UM": 0.5, "VM": 0.4, "VY": 0.35, "MT": 0.2, "MY": 0.25, "TY": 0.1}
    order = "UVMTY"
    correlations = np.eye(5)
    for j, node in enumerate(order):
        slopes = np.array([paths.get(other + node, 0) for other in order[:j]])
        correlations[j, :j] = correlations[:j, j] = correlations[:j, :j] @ slopes
    slope = np.linalg.solve(correlations[2:4, 2:4], correlations[2:4, 4])[1]
    values = {asm.coef(*edge): value for edge, value in paths.items()}
    assert bias.evaluate(values) == pytest.approx(slope - paths["TY"])


def test_subs_simplifies():
    bias = asm.Study(OMITTED, ATE).bias(PLAIN)
    gamma = asm.Parameter("gamma")
    means = [[asm.E(Y, (u == U) & (t == T)) for u in (0, 1)] for t in (0, 1)]
    additive = bias.subs({high: low + gamma for low, high in means})
    shares = [asm.P(U == 1, t == T).symbol for t in (0, 1)]
    assert sympy.expand(additive.expr - gamma.symbol * (shares[1] - shares[0])) == 0
    assert sympy.count_ops(additive.expr) == 2


def test_subs_in_sums_and_in_bounds_and_never_as_code():
    study = asm.Study("X -> {T Y}; T -> Y", ATE)
    formula = study.relax(asm.Misclassified("Y")).formula().subs(specificity=1)
    assert "Sp" not in str(formula)
    assert "Σ" in str(formula)
    bounds = asm.Study(HIDDEN, ATE, data=TABLE).relax(asm.MSM()).formula()
    assert bounds.subs(Lambda=2).evaluate() == pytest.approx(bounds.evaluate(Lambda=2))
    assert bounds.subs(Lambda=1).lower.expr == bounds.subs(Lambda=1).upper.expr
    assert "1/0" in bounds.subs(Lambda="1/0").keys
    with pytest.raises(asm.InputError, match="not in the formula"):
        bounds.subs(Gamma=2)


def test_a_probability_that_was_used_up_may_still_be_given():
    bounds = asm.Study(HIDDEN, ATE, data=TABLE).formula()
    other = bounds.evaluate({asm.P(T == 1): 0.25})
    assert other != bounds.evaluate()
    assert bounds.evaluate({"P(T = 0)": 0.75}) == pytest.approx(other)
    with pytest.raises(asm.InputError, match="must equal"):
        bounds.evaluate({asm.P(T == 0): 0.5, asm.P(T == 1): 0.25})
    with pytest.raises(asm.InputError, match="not in the formula"):
        bounds.evaluate({asm.P((T == 1) & (Y == 1)): 0.1})


def test_past_the_budget_it_stays_in_steps():
    bias = HARDER["dense_graph"]()
    values = scattered(bias)
    key = next(iter(values))
    fewer = bias.subs({key: 0.5})
    assert bias.steps
    assert fewer.steps
    np.testing.assert_allclose(fewer.evaluate(values), bias.evaluate(values | {key: 0.5}))
    np.testing.assert_array_equal(bias.sign().holds(values), bias.evaluate(values) > 0)
    with pytest.raises(asm.Refused, match="too long"):
        bias.solve(key)
