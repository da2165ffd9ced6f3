"""Properties that hold for any model, checked on random ones whose truth is known."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import assumptio as asm
from tests.convex.worlds import World

C, Z, X, M, Y = map(asm.Var, "CZXMY")
EFFECTS = [
    asm.ATE("X", "Y"), asm.ATT("X", "Y"), asm.RiskRatio("X", "Y"), asm.PNS("X", "Y"),
    asm.PN("X", "Y"), asm.PS("X", "Y"),
]  # fmt: skip
MEDIATED = [kind("X", "Y", mediator="M") for kind in (asm.NDE, asm.NIE, asm.CDE)]
MEDIATED.append(asm.ATE("X", "Y", given=M == 1))
LATE = asm.LATE("X", "Y", instrument="Z")
GRAPHS = {
    "X -> Y; X <-> Y": EFFECTS,
    "C -> {X Y}; X -> Y; X <-> Y": [*EFFECTS, asm.ATE("X", "Y", given=C == 1)],
    "C -> {X Y}; X -> Y": EFFECTS[3:],
    "Z -> X -> Y; X <-> Y": [*EFFECTS, LATE],
    "Z <-> X; X -> Y; X <-> Y": EFFECTS,
    "C -> {Z X Y}; Z -> X -> Y; X <-> Y": [*EFFECTS, LATE],
    "Z -> {C X}; C -> Y; X -> Y; X <-> Y": [*EFFECTS, LATE],
    "Z -> X -> Y; X <-> Y; C <-> Y; C <-> X": [*EFFECTS, LATE],
    "C -> X; Z -> X; X -> Y; X <-> Y": [*EFFECTS, LATE],
    "X -> M -> Y; X <-> Y": EFFECTS,
    "Z -> X -> M -> Y; X <-> Y": [*EFFECTS, LATE],
    "Z -> X -> M -> Y; X <-> M": [*EFFECTS, *MEDIATED],
    "X -> M -> Y; X -> Y": MEDIATED,
    "X -> M -> Y; X -> Y; M <-> Y": MEDIATED,
    "C -> {X M Y}; X -> M -> Y; X -> Y; X <-> M": MEDIATED,
    "X -> M -> Y; X -> Y; X <-> M; M <-> Y": [*EFFECTS, *MEDIATED],
    "Y [latent]; X -> Y -> M; Y <-> M": EFFECTS[:2],
}
seeded = settings(deadline=None, derandomize=True, database=None)


def means(world, by, level):
    return np.array([world.value(asm.E(Y(X=t), by == level)) for t in range(world.levels["X"])])


def truths(world):
    """Yield assumptions, each with how far the world is from meeting it."""
    arms = range(world.levels["X"])
    falls = [world.value(Y(X=t + 1) < Y(X=t)) for t in arms[:-1]]
    yield asm.MTR(), world.mass @ np.any(falls, axis=0)
    if "Y" not in world.graph.latent:
        steps = np.diff([means(world, X, d) for d in arms], axis=0)
        if np.isfinite(steps).all():
            yield asm.MTS(given=()), max(-steps.min(), 0)
    for name in {"C", "Z"} & set(world.levels) & {min(world.levels)}:
        steps = means(world, asm.Var(name), 1) - means(world, asm.Var(name), 0)
        if np.isfinite(steps).all():
            yield asm.MIV(name, given=()), max(-steps.min(), 0)
            yield asm.MeanIndependent(name, given=()), np.abs(steps).max()
    if ("Z", "X") in world.graph.edges:
        yield asm.Monotone("Z", "X"), world.value(asm.P(X(Z=1) < X(Z=0)))
    yield asm.Always((Y(X=0) == 0) | (Y(X=1) > 0)), world.value(asm.P((Y(X=0) > 0) & (Y(X=1) == 0)))
    gap = abs(asm.E(Y(X=0)) - 0.4)
    yield asm.Restrict(gap <= 0.05), max(world.value(gap) - 0.05, 0)


@st.composite
def cases(draw):
    text = draw(st.sampled_from(list(GRAPHS)))
    estimand, seed = draw(st.sampled_from(GRAPHS[text])), draw(st.integers(0, 10**6))
    levels = {draw(st.sampled_from("XY")): draw(st.integers(2, 3))} if "M" not in text else {}
    edges = asm.Graph(text).edges
    world = World(text, seed, levels, rising=edges if draw(st.booleans()) else ())
    truth = world.value(estimand.quantity)
    assume(np.isfinite(truth) and world.cells()["X"].nunique() > 1)
    options = list(truths(world))
    chosen = draw(st.lists(st.sampled_from(options), max_size=3, unique_by=lambda pair: pair[0]))
    return world, estimand, truth, chosen


def solved(world, estimand, chosen):
    """Assume what the world meets, and relax the rest by just as much as it needs."""
    relaxed = {f"v{i}": (rule, miss) for i, (rule, miss) in enumerate(chosen) if miss > 0}
    study = world.study(estimand, [rule for rule, _ in chosen])
    model = study.relax(*(asm.Violated(rule, name) for name, (rule, _) in relaxed.items()))
    at = {
        name: min(miss + 1e-12, model.parameters[i].upper)
        for i, (name, (_, miss)) in enumerate(relaxed.items())
    }
    return model, at


@settings(seeded, max_examples=120)
@given(cases())
def test_the_truth_is_inside_and_the_ends_are_proved(case):
    world, estimand, truth, chosen = case
    model, at = solved(world, estimand, chosen)
    bounds = model.at(**at)
    assert bounds.lower - 1e-8 <= truth <= bounds.upper + 1e-8
    wider, wider_at = solved(world, estimand, chosen[:-1])
    wider = wider.at(**wider_at)
    if (
        not any(isinstance(rule, asm.MIV | asm.MeanIndependent) for rule, _ in chosen[-1:])
        or not at
    ):
        assert wider.lower - 1e-8 <= bounds.lower <= bounds.upper <= wider.upper + 1e-8
    if "program" not in bounds.estimator:
        return
    ends = [problem.solve("HIGHS") for problem in model.program(**at)]
    assert ends == pytest.approx(bounds.pieces[0], abs=1e-6, rel=1e-6)
    proof = bounds.certificate()
    assert proof.verify()
    assert float(proof.lower) == pytest.approx(bounds.lower, abs=1e-8, rel=1e-8)
    assert not replace(proof, lower=proof.lower + Fraction(1, 10**6)).verify()


def from_witness(units, node):
    node = getattr(node, "node", node)
    if node.op == "var":
        return units[str(node)].to_numpy()
    stand_in = World.__new__(World)
    stand_in.mass = units["probability"].to_numpy()
    stand_in.value = lambda part: from_witness(units, part)
    return World.value(stand_in, node)


@settings(seeded, max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from([*EFFECTS, LATE]),
    st.sampled_from([{}, {"Z": 3}, {"Y": 3}, {"X": 3}]),
    st.sets(st.sampled_from([asm.MTR(), asm.Monotone("Z", "X")])),
)
def test_witnesses_have_the_data_meet_the_assumptions_and_attain_the_ends(
    seed, estimand, levels, rules
):
    world = World("Z -> X -> Y; X <-> Y", seed, levels, rising=[("Z", "X"), ("X", "Y")], classes=4)
    assume(np.isfinite(world.value(estimand.quantity)) and world.cells()["X"].nunique() > 1)
    bounds, cells = world.study(estimand, rules).bounds(), world.cells().set_index(["Z", "X", "Y"])
    for end, value in zip(("lower", "upper"), bounds.pieces[0], strict=True):
        if np.isinf(value):
            continue
        units = bounds.witness(end).to_frame()
        shown = units.groupby(["Z", "X", "Y"])["probability"].sum()
        assert shown.sub(cells["p"], fill_value=0).abs().max() < 1e-9
        assert from_witness(units, estimand.quantity) == pytest.approx(value, abs=1e-8)
        if asm.MTR() in rules:
            assert (units["Y(X=1)"] >= units["Y(X=0)"]).all()
        if asm.Monotone("Z", "X") in rules:
            assert (units["X(Z=1)"] >= units["X(Z=0)"]).all()
        laws = [
            from_witness(units, asm.P((Y(X=1) == 1) & (Y(X=0) == 0), given))
            for given in (Z == 0, Z == 1)
        ]
        assert laws[0] == pytest.approx(laws[1], abs=1e-9)


@pytest.mark.parametrize(
    "text, estimand",
    [
        ("X -> M -> Y; X <-> Y", asm.ATE("X", "Y")),
        ("X -> M -> Y; X <-> Y", asm.ATT("X", "Y")),
        ("C -> {X M Y}; X -> M -> Y; X <-> Y", asm.RiskRatio("X", "Y")),
        ("C -> {X M Y}; X -> M -> Y; X -> Y", MEDIATED[0]),
        ("X -> M -> Y; X -> Y", MEDIATED[1]),
        ("X -> M -> Y; X -> Y; X <-> M", MEDIATED[2]),
    ],
)
def test_what_the_graph_identifies_is_a_point(text, estimand):
    worlds = (World(text, seed, classes=5) for seed in range(200))
    world = next(each for each in worlds if len(each.cells()) == 2 ** len(each.levels))
    study, truth = world.study(estimand), world.value(estimand.quantity)
    assert study.bounds().pieces[0] == pytest.approx((truth, truth), abs=1e-9)
    assert study.bounds().sharpness == "sharp"
    assert np.ravel(study.formula().evaluate()) == pytest.approx(truth, abs=1e-9)
