"""Decision rules against reference answers and brute force."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import assumptio as asm
from tests import reference


def cases(name):
    case = reference.case("msm", name)
    return zip(case["data"], case["expected"], strict=True)


def between(low, high, se=None):
    """A model whose set at odds = 3 is [low, high]."""
    return asm.published((low + high) / 2, se=se).relax(asm.FixedGap(high - low))


def level(tip):
    """Spell a tipping point as the reference does."""
    return {"never": np.inf, "already": np.nan}.get(tip.status) or tip.at["odds"]


def test_flip_point():
    for data, expected in cases("flip-point"):
        model = asm.published(data["threshold"]).relax(
            asm.FixedGap(data["gap"] * data["grad_norm"])
        )
        found = level(model.tipping_point(claim=asm.AtLeast(0)))
        assert found == pytest.approx(float(expected), abs=1e-9, nan_ok=True)


def test_a_frozen_gap_overstates_robustness():
    gap = 4 * stats.norm.pdf(0)  # a normal outcome's gap at odds of 1; the MSM itself tips at 8.12
    found = asm.published(1.5).relax(asm.FixedGap(gap)).robustness()
    assert found.value == pytest.approx(32.3, abs=0.05)


def test_quadratic_reference():
    for data, expected in cases("minimax-action"):
        loss = asm.Quadratic(data["target"], data["effort"], data["curvature"])
        for criterion, key in (("worst", "cost"), ("regret", "regret")):
            found = between(data["b_lo"], data["b_hi"]).decide(loss, criterion=criterion, odds=3)
            wanted = expected[key]["action"], expected[key]["worst_case"]
            assert (found.action, found.worst) == pytest.approx(wanted, abs=1e-6)


def test_asymmetric_reference():
    for data, expected in cases("asymmetric-loss"):
        loss = asm.Asymmetric(data["target"], under=data["undershoot"], over=data["overshoot"])
        model = between(data["estimate"] - data["halfwidth"], data["estimate"] + data["halfwidth"])
        found = model.decide(loss, odds=3)
        ours = [found.action, found.worst, found.plug_in_worst, found.saves]
        assert ours == pytest.approx(list(expected.values()), abs=1e-9)


def test_move_reference():
    for data, expected in cases("minimax-regret-move"):
        model = asm.published(data["estimate"], se=data["se"]).relax(asm.FixedGap(data["gap"]))
        found = model.decide(asm.Move(), criterion="regret", odds=data["lam"])
        wanted = [
            float(expected[k]) for k in ("share", "worst_regret", "sign_regret", "full_move_gamma")
        ]
        ours = [found.action, found.worst, found.plug_in_worst, level(found.full_move())]
        assert ours == pytest.approx(wanted, abs=1e-6, nan_ok=True)


def test_barrier_reference():
    for data, expected in cases("barrier"):
        barrier = asm.Barrier(
            data["grad_h"],
            data["B"],
            drift=data["drift"],
            slack=data["alpha_h"],
            u_max=data["u_max"],
        )
        model = asm.published(1.0).relax(asm.FixedGap(data["gap"]))
        found = model.decide(barrier, odds=data["lam"])
        assert found.action == pytest.approx(expected["action"], abs=1e-9)
        ours = found.to_frame().iloc[0].to_dict() | {
            "lam_star": level(model.tipping_point(claim=barrier))
        }
        for key in ("channel", "radius", "margin", "threshold", "lam_star"):
            assert ours[key] == pytest.approx(float(expected[key]), abs=1e-9, nan_ok=True)


def test_regret_is_of_second_order():
    loss = asm.Quadratic(1.5, 1)
    assert loss.approximate_regret(2, 0.05 + 0.2) == pytest.approx(
        0.010125
    )  # causal-hybrid-control 0.22.0
    exact = between(2 - 1e-4, 2 + 1e-4).decide(loss, criterion="regret", odds=3).plug_in_worst
    assert exact == pytest.approx(loss.approximate_regret(2, 1e-4), rel=1e-3)


@settings(max_examples=80)
@given(st.integers(0, 10**6), st.sampled_from(["quadratic", "asymmetric", "move"]), st.booleans())
def test_rules_equal_brute_force(seed, kind, regret):
    rng = np.random.default_rng(seed)
    (low, high), target, (p, q) = (
        np.sort(rng.uniform(-2, 4, 2)),
        rng.normal(),
        rng.uniform(0.2, 3, 2),
    )
    loss, cost = {
        "quadratic": (
            asm.Quadratic(target, p, q),
            lambda u, b: q * (b * u - target) ** 2 + p * u**2,
        ),
        "asymmetric": (
            asm.Asymmetric(target, under=p, over=q),
            lambda u, b: np.maximum(q * (b * u - target), p * (target - b * u)),
        ),
        "move": (asm.Move(target), lambda u, b: -u * (b - target)),
    }[kind]
    effects = np.linspace(low, high, 801)
    best = {
        "quadratic": q * p * target**2 / (q * effects**2 + p),
        "asymmetric": 0,
        "move": np.minimum(target - effects, 0),
    }

    def worst(actions):
        return (cost(np.reshape(actions, (-1, 1)), effects) - regret * best[kind]).max(axis=1)

    found = between(low, high).decide(loss, criterion="regret" if regret else "worst", odds=3)
    actions = np.linspace(0, 1, 1001) if kind == "move" else np.linspace(-12, 12, 4001)
    assert worst(found.action)[0] <= worst(actions).min() + 1e-5
    if not (regret and kind == "move"):
        assert found.worst == pytest.approx(worst(found.action)[0], abs=1e-4)


def test_the_move_rule_attains_its_stated_regret_under_noise():
    estimates = np.linspace(-12, 12, 481)
    decisions = [
        between(d - 2, d + 2, se=1).decide(asm.Move(), criterion="regret", odds=3)
        for d in estimates
    ]
    centres = np.linspace(-6, 6, 121)[:, None]
    shares = stats.norm.pdf(estimates - centres) @ [each.action for each in decisions] * 0.05
    regrets = np.maximum((centres[:, 0] + 2) * (1 - shares), (2 - centres[:, 0]) * shares)
    assert regrets.max() == pytest.approx(decisions[0].worst, abs=1e-3)


@given(st.integers(0, 10**6))
def test_the_barrier_equals_brute_force_along_a_plan(seed):
    rng = np.random.default_rng(seed)
    gradients, channel, drift = rng.normal(size=(3, 2)), rng.normal(size=(2, 2)), -rng.random(3)
    found = between(0.5, 1.5).decide(asm.Barrier(gradients, channel, drift=drift, u_max=2), odds=3)
    angles = np.linspace(0, 2 * np.pi, 4000)
    actions = np.vstack([[0, 0], 2 * np.c_[np.cos(angles), np.sin(angles)]])
    for gradient, start, action, margin in zip(
        gradients, drift, found.action, found.to_frame()["margin"], strict=True
    ):
        guaranteed = (
            start
            + actions @ channel.T @ gradient
            - 0.5 * np.linalg.norm(gradient) * np.hypot(*actions.T)
        )
        assert margin == pytest.approx(guaranteed.max(), abs=1e-4)
        assert action == pytest.approx(actions[guaranteed.argmax()], abs=5e-3)


def test_empty_and_unbounded_sets():
    table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [3.5, 5, 1, 2]})
    study = asm.Study("t -> y; t <-> y", asm.ATE("t", "y"), data=table)
    for loss in (asm.Quadratic(1, 1), asm.Asymmetric(1, under=1, over=2), asm.Move()):
        for criterion in ("worst", "regret"):
            found = study.relax().decide(loss, criterion=criterion)
            assert (found.action, "unbounded" in repr(found)) == (0, True)
            assert not found.to_frame().isna().any(axis=None)
    assert not study.relax().decide(asm.Barrier(1, drift=-1, u_max=1)).certified
    # Four rows miss the assumptions only within noise; it takes more to reject them.
    rejected = asm.Study("t -> y; t <-> y", asm.ATE("t", "y"), data=pd.concat([table] * 20))
    with pytest.raises(asm.Refused, match="set is empty"):
        rejected.assuming(asm.MTR(), asm.MTS()).relax().decide(asm.Move())


@pytest.mark.parametrize(
    "engine, graph, relaxation, at",
    [
        ("program", "t -> y; t <-> y", asm.Violated(asm.MTR()), {"share": 0.01}),
        ("linear", "z -> t -> y; t <-> y", asm.Edge("z", "y"), {"delta": 0.02}),
        ("weight", "x -> {t y}; t -> y", asm.MSM(), {"Lambda": 1.5}),
    ],
)
def test_one_call_serves_every_engine(engine, graph, relaxation, at):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=1500), rng.integers(2, size=1500)
    t = (x / 2 + 2 * z + rng.normal(size=1500) > 1).astype(int)
    y = (x / 2 + 1.5 * t + rng.normal(size=1500) > 0.7).astype(int)
    frame = pd.DataFrame({"x": x, "z": z, "t": t, "y": y})
    assume = [relaxation.assumption] if engine == "program" else []
    model = asm.Study(graph, asm.ATE("t", "y"), data=frame, assume=assume).relax(relaxation)
    assert engine in model.explain().engine
    bounds, decision = model.at(**at), model.decide(asm.Quadratic(1, 0.1), **at)
    actions, effects = np.linspace(-1, 3, 40_001), np.array([[bounds.lower], [bounds.upper]])
    worst = ((effects * actions - 1) ** 2 + 0.1 * actions**2).max(axis=0)
    assert decision.action == pytest.approx(actions[worst.argmin()], abs=1e-4)
    assert decision.worst == pytest.approx(worst.min(), abs=1e-4)
    assert decision.plot().lines
