"""Bounds in their sensitivity parameters, derived with no data and checked against the programs."""

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import assumptio as asm
from tests.formulas.worlds import cells, inputs

T, Y = map(asm.Var, "TY")
ATE = asm.ATE("T", "Y")
HIDDEN = "T -> Y; T <-> Y"
A, B, CAP = (asm.Parameter(name, None) for name in ("a", "b", "cap"))
seeds = st.integers(0, 10**6)


def agree(formula, frame, bounds, **point):
    assert formula.evaluate(inputs(frame, formula), **point) == pytest.approx(
        bounds.pieces[0], abs=1e-7
    )


@pytest.mark.parametrize("response", [None, False, True])
@pytest.mark.parametrize("selection", [None, False, True])
@settings(max_examples=3)
@given(
    seed=seeds,
    odds=st.floats(1.05, 6),
    kind=st.sampled_from([asm.ATE, asm.ATT, asm.RiskRatio]),
    contrast=st.sampled_from([(0, 1), (1, 0)]),
)
def test_the_marginal_sensitivity_model_with_shapes(
    response, selection, seed, odds, kind, contrast
):
    assume = [asm.MTR(decreasing=response)] * (response is not None)
    assume += [asm.MTS(given="X", decreasing=selection)] * (selection is not None)
    frame = cells(seed, X=2, T=2, Y=2)
    # The data must fit: the arms differ in the direction of MTR if MTS has it too.
    if response is not None:
        frame["probability"] *= np.where((frame["T"] == frame["Y"]) != response, 2.5, 1)
        frame["probability"] /= frame["probability"].sum()
    declared = ("X -> {T Y}; T -> Y", kind("T", "Y", contrast=contrast))
    formula = asm.Study(*declared, assume=assume).relax(asm.MSM()).formula()
    model = asm.Study(*declared, assume=assume, data=asm.Population(frame)).relax(asm.MSM())
    agree(formula, frame, model.at(Lambda=odds), Lambda=odds)
    assert model.formula().evaluate(Lambda=odds) == pytest.approx(
        model.at(Lambda=odds).pieces[0], abs=1e-7
    )


@pytest.mark.parametrize("selection", [None, True])
def test_a_difference_against_mtr_that_the_limit_can_explain(selection):
    frame = cells(0, T=2, Y=2).assign(probability=[0.25, 0.25, 0.3, 0.2])
    assume = [asm.MTR(), *[asm.MTS(decreasing=True)] * bool(selection)]
    formula = asm.Study(HIDDEN, ATE, assume=assume).relax(asm.MSM()).formula()
    model = asm.Study(HIDDEN, ATE, assume=assume, data=asm.Population(frame)).relax(asm.MSM())
    agree(formula, frame, model.at(Lambda=2), Lambda=2)
    with pytest.raises(asm.Refused, match="empty"):
        model.formula().evaluate(Lambda=1.01)


@pytest.mark.parametrize("kind", [asm.ATE, asm.ATT])
@pytest.mark.parametrize(
    "graph, rules, assume",
    [
        (HIDDEN, [asm.MTR(), asm.MTS()], []),
        (HIDDEN, [asm.MTR(), asm.MTS(decreasing=True)], []),
        (HIDDEN, [asm.MTR(), asm.MTS()], [asm.Support(-1, 3)]),
        (HIDDEN, [asm.MTS(), asm.Restrict(asm.E(Y(T=1)) <= 0.55)], []),
    ],
)
@settings(max_examples=2)
@given(seed=seeds, first=st.floats(0.1, 0.4), second=st.floats(0.3, 0.5))
def test_several_violated(kind, graph, rules, assume, seed, first, second):
    frame = cells(seed, T=2, Y=2)
    if assume:
        frame["Y"] = frame["Y"] * 1.5 + frame["T"] * 0.1
    doubts = [
        asm.Violated(rule, name) for rule, name in zip(rules, ("first", "second"), strict=True)
    ]
    formula = asm.Study(graph, kind("T", "Y"), assume=assume).relax(*doubts).formula()
    model = asm.Study(graph, kind("T", "Y"), assume=assume, data=asm.Population(frame)).relax(
        *doubts
    )
    agree(formula, frame, model.at(first=first, second=second), first=first, second=second)


def test_two_shares_with_an_instrument():
    graph = "Z -> T -> Y; T <-> Y"
    doubts = asm.Violated(asm.MTR(), "harmed"), asm.Violated(asm.Monotone("Z", "T"), "defiers")
    formula = asm.Study(graph, ATE).relax(*doubts).formula()
    frame = cells(1, Z=2, T=2, Y=2)
    model = asm.Study(graph, ATE, data=asm.Population(frame)).relax(*doubts)
    agree(formula, frame, model.at(harmed=0.15, defiers=0.3), harmed=0.15, defiers=0.3)


def spread_out(seed):
    frame = cells(seed, V=2, T=2, Y=2)
    return frame.assign(Y=2.5 * frame["Y"] + 1.7 * frame["T"] + 0.4 * frame["V"] - 3)


@pytest.mark.parametrize("estimand", [ATE, asm.ATT("T", "Y"), asm.E(Y(T=1))], ids=str)
@pytest.mark.parametrize(
    "assume, doubts",
    [([], []), ([asm.MTR()], [asm.Violated(asm.MTS())]), ([], [asm.Violated(asm.MTR())])],
    ids=str,
)
def test_a_support_with_symbolic_ends(estimand, assume, doubts):
    frame = spread_out(0)
    data = asm.Population(frame)
    point = {each.parameters[0].name: 0.2 for each in doubts}
    plain = asm.Study(HIDDEN, estimand, data=data, assume=[*assume, asm.Support(-4.5, 7)])
    expected = plain.relax(*doubts).at(**point)
    point |= {"a": -4.5, "b": 7}
    study = asm.Study(HIDDEN, estimand, assume=[*assume, asm.Support(A, B)])
    agree(study.relax(*doubts).formula(), frame, expected, **point)
    model = asm.Study(HIDDEN, estimand, data=data, assume=assume).relax(asm.Support(A, B), *doubts)
    assert model.at(**point).pieces[0] == pytest.approx(expected.pieces[0])
    assert model.formula().evaluate(point) == pytest.approx(expected.pieces[0])


def test_a_monotone_instrument_with_one_symbolic_end():
    frame = spread_out(1)
    graph = f"{HIDDEN}; V -> {{T Y}}"
    formula = asm.Study(
        graph, ATE, assume=[asm.MIV("V"), asm.Support(-5, sympy.Symbol("b"))]
    ).formula()
    plain = asm.Study(
        graph, ATE, data=asm.Population(frame), assume=[asm.MIV("V"), asm.Support(-5, 4)]
    )
    agree(formula, frame, plain.bounds(), b=4)


@pytest.mark.parametrize(
    "restriction, value",
    [
        (lambda cap: asm.E(Y(T=1)) <= cap, 0.5),
        (lambda cap: cap >= asm.E(Y(T=1)) - asm.E(Y(T=0)), -0.1),
        (lambda cap: asm.E(Y(T=0), T == 1) == 2 * cap, 0.2),
        (lambda cap: asm.E(Y(T=1), T == 0) <= cap * asm.E(Y, T == 1), 0.8),
        (lambda cap: asm.P(Y(T=1) < Y(T=0)) <= cap**2, 0.4),
    ],
)
def test_a_restriction_with_a_parameter(restriction, value):
    frame = cells(2, T=2, Y=2)
    study = asm.Study(HIDDEN, ATE, data=asm.Population(frame))
    expected = study.assuming(asm.Restrict(restriction(value))).bounds()
    opened = asm.Restrict(restriction(CAP))
    agree(asm.Study(HIDDEN, ATE).relax(opened).formula(), frame, expected, cap=value)
    for model in (study.relax(opened), study.assuming(opened).relax()):
        assert model.at(cap=value).pieces[0] == pytest.approx(expected.pieces[0])
        assert model.formula().evaluate(cap=value) == pytest.approx(expected.pieces[0])


def test_a_restriction_s_parameter_has_a_tipping_point_and_intervals():
    frame = cells(0, T=2, Y=2).assign(n=[420, 180, 160, 240])
    study = asm.Study(HIDDEN, ATE, data=asm.Data(frame, counts="n"))
    gap = asm.Parameter("gap", lower=0, upper=1, kind="limit")
    model = study.relax(
        *(asm.Restrict(asm.E(Y(T=t), T == 1) - asm.E(Y(T=t), T == 0) <= gap) for t in (0, 1))
    )
    assert model.tipping_point().at["gap"] == pytest.approx(0.3, abs=1e-6)
    assert model.formula().solve("gap").evaluate() == pytest.approx(0.3)
    assert model.at(gap=0.1).ci().lower < model.at(gap=0.1).lower
    assert "gap" in str(model.explain())


def test_parameters_that_have_no_place():
    study = asm.Study(HIDDEN, ATE, data=asm.Population(cells(0, T=2, Y=2)))
    product = study.relax(asm.Restrict(asm.E(Y(T=1)) <= CAP * asm.E(Y(T=0))))
    plain = study.assuming(asm.Restrict(asm.E(Y(T=1)) <= 1.1 * asm.E(Y(T=0))))
    assert product.at(cap=1.1).pieces[0] == pytest.approx(plain.bounds().pieces[0])
    with pytest.raises(asm.Refused, match="multiplies"):
        product.formula()
    with pytest.raises(asm.InputError, match="no neutral value"):
        study.assuming(asm.Support(A, B)).bounds()
    with pytest.raises(asm.InputError, match="no range"):
        asm.Restrict(asm.E(Y(T=1)) <= sympy.Symbol("c"))
    with pytest.raises(asm.InputError, match="An estimand"):
        asm.Study(HIDDEN, asm.E(Y(T=1)) - CAP)
