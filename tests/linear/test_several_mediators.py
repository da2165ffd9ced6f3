"""A list of mediators, against regressions by hand and models whose effects are known."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import assumptio as asm

PARALLEL = "x -> {t a b y}; t -> {a b y}; {a b} -> y"
SERIAL = f"{PARALLEL}; a -> b"
BOTH = ["a", "b"]


def world(rows=4000, link=0.7, interaction=0.5, rho=0.0, of="a"):
    x, u, *noise = np.random.default_rng(0).normal(size=(5, rows))
    t = (x + u > 0.3) * 1.0
    a = 1 + t + x + noise[0]
    b = -0.5 * t + link * a + x + noise[1]
    error = rho * noise[BOTH.index(of)] + np.sqrt(1 - rho**2) * noise[2]
    y = 0.3 * t + a + 2 * b + interaction * t * (a - b) + x + error
    return pd.DataFrame({"x": x, "t": t, "a": a, "b": b, "y": y})


def study(kind, frame, graph=SERIAL, mediator=BOTH, at=None, **options):
    return asm.Study(graph, kind("t", "y", mediator=mediator, at=at), data=frame, **options)


def by_hand(frame):
    """Return the NDE, the NIE and the CDE at a = 1, b = 2, by predicting for every row."""
    x, t, a, b, y = frame.to_numpy().T

    def outcome_columns(t, a, b):
        return np.column_stack(np.broadcast_arrays(1, x, t, a, b, t * a, t * b))

    def mediators(level):
        fit = np.linalg.lstsq(np.column_stack([x**0, x, t]), frame[BOTH], rcond=None)[0]
        return (np.column_stack([x**0, x, level * x**0]) @ fit).T

    slopes = np.linalg.lstsq(outcome_columns(t, a, b), y, rcond=None)[0]

    def mean(level, held):
        return (outcome_columns(level, *held) @ slopes).mean()

    crossed = mean(1, mediators(0))
    controlled = mean(1, (1, 2)) - mean(0, (1, 2))
    return np.array([crossed - mean(0, mediators(0)), mean(1, mediators(1)) - crossed, controlled])


@pytest.mark.parametrize("graph", [SERIAL, PARALLEL, f"{SERIAL}; a <-> b"])
def test_joint_effects_are_those_of_the_regressions(graph):
    frame = world()
    found = [
        study(asm.NDE, frame, graph).bounds(),
        study(asm.NIE, frame, graph, ["b", "a"]).bounds(),
        study(asm.CDE, frame, graph, at={"b": 2, "a": 1}).bounds(),
    ]
    np.testing.assert_allclose([each.lower for each in found], by_hand(frame))
    for bounds, truth in zip(found, [0.45, 1.8, -0.2], strict=True):
        assert truth in bounds.ci(0.99)
    assert study(asm.NDE, frame, graph).formula().evaluate() == pytest.approx(found[0].lower)


def test_errors_are_near_those_of_refitting():
    frame = world(300)
    refitted = np.array([by_hand(frame.drop(index=row)) for row in frame.index]) - by_hand(frame)
    errors = [study(kind, frame).bounds().se[0] for kind in (asm.NDE, asm.NIE)]
    np.testing.assert_allclose(errors, np.sqrt((refitted**2).sum(axis=0))[:2], rtol=0.03)


@pytest.mark.parametrize("interaction", [0.0, 0.5])
@pytest.mark.parametrize("of", BOTH)
@pytest.mark.parametrize(("graph", "link"), [(SERIAL, 0.7), (PARALLEL, 0.0)])
def test_the_true_correlation_gives_the_true_effect(graph, link, of, interaction):
    frame = world(100_000, link, interaction, 0.5, of)
    estimator = asm.ProductOfCoefficients(BOTH, interaction=bool(interaction))
    model = study(asm.NIE, frame, graph, estimator=estimator).relax(asm.Correlated(of, "y"))
    truth = 1 + interaction + (link - 0.5) * (2 - interaction)
    assert model.at(rho=0.5).lower == pytest.approx(truth, abs=0.05)
    assert abs(model.baseline.lower - truth) > 0.2


def test_direct_and_indirect_add_up_in_any_linear_graph():
    frame = world(interaction=0).assign(w=lambda f: f["a"] + np.sin(np.arange(len(f))))
    graph = f"{SERIAL}; {{x t a}} -> w -> {{b y}}"
    parts = [study(kind, frame, graph, assume=asm.Linear()).bounds() for kind in (asm.NDE, asm.NIE)]
    total = asm.Study(graph, asm.ATE("t", "y"), data=frame, estimator=asm.OLS()).bounds()
    assert parts[0].lower + parts[1].lower == pytest.approx(total.lower)
    with pytest.raises(asm.Refused, match=r"'w' descends from the treatment.*Add it to mediator="):
        study(asm.NDE, frame, graph).bounds()


def test_an_interaction_that_the_data_show_is_not_left_out():
    with pytest.raises(asm.Refused, match="no interaction of t with a, b"):
        study(asm.NIE, world(link=0, interaction=2), "t -> {a b y}; {a b} -> y").relax(
            asm.Correlated("t", "y")
        )


def test_discrete_mediators_get_the_mediation_formula():
    generator = np.random.default_rng(0)
    mediators = generator.dirichlet(np.ones(4), 2).reshape(2, 2, 2)
    risk = generator.uniform(size=(2, 2, 2))
    cells = [
        (t, a, b, y, 0.5 * mediators[t, a, b] * abs(1 - y - risk[t, a, b]))
        for t, a, b, y in product((0, 1), repeat=4)
    ]
    data = asm.Population(pd.DataFrame(cells, columns=["t", "a", "b", "y", "probability"]))
    bounds = study(asm.NDE, data, "t -> {a b y}; {a b} -> y; a -> b").bounds()
    expected = (mediators[0] * (risk[1] - risk[0])).sum()
    assert (bounds.lower, bounds.upper) == pytest.approx((expected, expected))


def test_declarations():
    assert asm.NDE("t", "y", mediator=["m"]) == asm.NDE("t", "y", mediator="m")
    assert asm.CrossWorld("b") in study(asm.NDE, world(200)).assumptions()
    with pytest.raises(asm.InputError, match="a level for each"):
        asm.CDE("t", "y", mediator=BOTH, at={"a": 1})
    with pytest.raises(asm.InputError, match="at least one"):
        asm.NDE("t", "y", mediator=[])
