"""Each kind of program, against a closed form or a second route to the same set."""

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
    MONOTONE,
    M,
    X,
    Y,
    Z,
    cells,
    confounded,
    study,
    wages,
)  # fmt: skip
from tests.convex.worlds import World

COUNTS = [420, 180, 160, 240]


def test_tian_and_pearl_with_an_experiment():
    p00, p01, p10, p11, e0, e1 = 0.42, 0.18, 0.16, 0.24, 0.35, 0.55
    shares = zip([(0, 0), (0, 1), (1, 0)], [p00, p01, p10], strict=True)
    seen = {asm.P((x == X) & (y == Y)): p for (x, y), p in shares}
    data = asm.Moments(seen | {asm.P(Y(X=0) == 1): e0, asm.P(Y(X=1) == 1): e1})
    py = p01 + p11
    expected = {
        asm.PNS: (
            max(0, e1 - e0, py - e0, e1 - py),
            min(e1, 1 - e0, p11 + p00, e1 - e0 + p10 + p01),
        ),
        asm.PN: (max(0, (py - e0) / p11), min(1, (1 - e0 - p00) / p11)),
        asm.PS: (max(0, (e1 - py) / p00), min(1, (e1 - p11) / p00)),
    }
    for kind, ends in expected.items():
        bounds = asm.Study(CONFOUNDED, kind("X", "Y"), data=data).bounds()
        assert bounds.pieces[0] == pytest.approx(ends)


@pytest.mark.parametrize(
    "estimand", [ATE, asm.LATE("X", "Y", instrument="Z"), asm.RiskRatio("X", "Y")]
)
def test_the_warm_sweep_equals_cvxpys_own_solve(estimand):
    relaxed = asm.Violated(DEFIERS, "defiers"), asm.Violated(DIRECT, "direct")
    exact = asm.Population(cells(np.divide(COMPLIANT, 2000)), probability="n")
    model = asm.Study(INSTRUMENT, estimand, data=exact).relax(*relaxed)
    for row in model.grid(defiers=[0.1, 0, 0.3], direct=[0.05, 0, 0.1]).itertuples():
        if np.isnan(row.lower):
            assert model.program(defiers=row.defiers, direct=row.direct).lower.solve() == np.inf
            continue
        ends = [p.solve("HIGHS") for p in model.program(defiers=row.defiers, direct=row.direct)]
        assert ends == pytest.approx([row.lower, row.upper], abs=1e-7)


def test_a_tipping_point_is_one_program():
    found = study(COMPLIANT).relax(asm.Violated(DIRECT)).tipping_point()
    assert (found.at["share"], found.guarantee) == (pytest.approx(0.3), "exact")


def test_five_levels_of_an_idle_instrument_give_the_bounds_without_one():
    """Four fifths of the units lack each arm, and their outcome may be anything from 0 to 4."""
    bounds = study(np.full(125, 10), asm.Levels("Y", range(5)), levels=(5, 5, 5)).bounds()
    assert bounds.pieces == (pytest.approx((-3.2, 3.2)),)
    assert bounds.certificate().verify()


def test_generated_columns_equal_the_full_program(monkeypatch):
    monkeypatch.setattr("assumptio.engines.convex.cell_layout._FEW", 100)
    world = World(INSTRUMENT, 1, {"Z": 4, "X": 3, "Y": 4}, classes=12)
    generated = world.study(ATE).bounds()
    listed = world.study(ATE, [asm.Always((X(Z=0) >= 0) | (X(Z=1) >= 0))]).bounds()
    assert "potential outcomes" in generated.estimator
    assert "response types" in listed.estimator
    assert generated.pieces[0] == pytest.approx(listed.pieces[0], abs=1e-9)
    assert generated.certificate().verify()
    units = generated.witness("lower").to_frame()
    effect = units["probability"] @ (units["Y(X=1)"] - units["Y(X=0)"])
    assert effect == pytest.approx(generated.lower)
    shown = units.groupby(["Z", "X", "Y"])["probability"].sum()
    assert shown.sub(world.cells().set_index(["Z", "X", "Y"])["p"], fill_value=0).abs().max() < 1e-9


def test_a_curved_restriction():
    disc = (asm.E(Y(X=1)) - 0.5) ** 2 + (asm.E(Y(X=0)) - 0.4) ** 2 <= 0.01
    bounds = confounded(COUNTS, asm.Restrict(disc)).bounds()
    assert bounds.pieces[0] == pytest.approx((0.1 - 0.02**0.5, 0.1 + 0.02**0.5), abs=1e-6)
    units = bounds.witness("upper").to_frame()
    effect = units["probability"] @ (units["E(Y(X=1))"] - units["E(Y(X=0))"])
    assert effect == pytest.approx(bounds.upper, abs=1e-6)
    assert bounds.ci().pieces[0] == pytest.approx(bounds.pieces[0], abs=0.05)


def test_the_msm_and_two_shares_at_once():
    relaxed = asm.MSM(), asm.Violated(asm.MTR(), "harmed"), asm.Violated(asm.MTS())
    model = confounded(COUNTS).relax(*relaxed)
    alone = confounded(COUNTS).relax(asm.MSM()).at(Lambda=3)
    assert model.at(Lambda=3, harmed=1, slack=1).pieces[0] == pytest.approx(alone.pieces[0])
    firm = confounded(COUNTS, asm.MTR(), asm.MTS()).relax(asm.MSM()).at(Lambda=3)
    assert model.at(Lambda=3).pieces[0] == pytest.approx(firm.pieces[0])
    between = model.at(Lambda=3, harmed=0.02, slack=0.05)
    assert alone.lower < between.lower < firm.lower < firm.upper < between.upper < alone.upper
    assert between.certificate().verify()


@pytest.mark.parametrize("rule", [asm.MTR(), asm.MTS(given="V")])
def test_the_msm_with_a_shape_on_a_continuous_outcome_moves_one_end(rule):
    frame = wages().assign(X=lambda t: (t["X"] > 0) * 1)
    plain = asm.Study("V -> {X Y}; X -> Y; X <-> Y", ATE, data=frame, assume=asm.Support(0, 10))
    alone, adjusted = (plain.relax(asm.MSM()).at(Lambda=odds) for odds in (200, 1))
    both = plain.assuming(rule).relax(asm.MSM()).at(Lambda=200)
    assert alone.lower < 0
    if rule == asm.MTR():
        assert 0 <= both.lower < adjusted.lower < both.upper == alone.upper
    else:
        assert both.pieces[0] == pytest.approx((alone.lower, adjusted.upper))
    assert (both.sharpness, both.unused) == ("sharp", ())
    assert both.ci().lower <= both.lower < both.upper < both.ci().upper


def test_an_instrument_for_a_continuous_outcome_uses_means_and_says_so():
    frame = wages().rename(columns={"V": "Z"})
    bounds = asm.Study(INSTRUMENT, asm.E(Y(X=1)), data=frame, assume=asm.Support(0, 10)).bounds()
    low, high = (
        frame["Y"].where(frame["X"] == 1, end).groupby(frame["Z"]).mean() for end in (0, 10)
    )
    assert bounds.pieces[0] == pytest.approx((low.max(), high.min()))
    assert bounds.sharpness == "conservative"
    assert "independence says more" in bounds.reason


def test_marginal_and_conditional_mts_differ():
    table = pd.DataFrame({"V": [0, 0, 1, 1], "X": [0, 1, 0, 1], "Y": [1.5, 2.5, 6.5, 7.5]})
    data = asm.Data(table.assign(n=[40, 10, 10, 40]), counts="n")
    plain = asm.Study("V -> {X Y}; X -> Y; X <-> Y", ATE, data=data, assume=asm.Support(0, 10))
    uppers = [plain.assuming(asm.MTS(given=given)).bounds().upper for given in ((), "V")]
    assert uppers == pytest.approx([4, 1])


@pytest.mark.parametrize(
    "rule", [asm.MTR(), asm.Monotone("X", "M"), asm.Monotone("M", "Y")], ids=str
)
def test_an_assumption_does_not_cost_the_front_door(rule):
    text = "X -> M -> Y; X <-> Y"
    worlds = (World(text, seed, rising=asm.Graph(text).edges, classes=5) for seed in range(99))
    world = next(each for each in worlds if len(each.cells()) == 8)
    truth = world.value(ATE.quantity)
    assert world.study(ATE, [rule]).bounds().pieces[0] == pytest.approx((truth, truth), abs=1e-9)


def test_the_independence_of_a_mediator_narrows_the_set():
    def necessity(graph):
        return study(COMPLIANT, graph=graph, estimand=asm.PNS("X", "Y"), names="XMY").bounds()

    apart = necessity("X -> M -> Y; X <-> Y")
    merged = necessity("U [latent]; U -> {X M Y}; X -> M -> Y")
    assert (apart.sharpness, merged.sharpness) == ("sharp", "sharp")
    assert merged.lower <= apart.lower < apart.upper < merged.upper


def test_a_mediator_can_narrow_the_set_under_mtr():
    def under_mtr(graph):
        return study(MONOTONE, asm.MTR(), graph=graph, names="XMY").bounds()

    apart = under_mtr("X -> M -> Y; X -> Y; X <-> Y")
    merged = under_mtr("U [latent]; U -> {X M Y}; X -> M -> Y; X -> Y")
    assert (apart.sharpness, merged.sharpness) == ("sharp", "sharp")
    assert merged.lower <= apart.lower <= apart.upper <= merged.upper


def test_a_monotone_instrument_that_acts_through_a_covariate():
    world = World("V -> W -> {X Y}; X -> Y; X <-> Y", 3, classes=5)
    bounds = world.study(ATE, [asm.MIV("V")]).bounds()
    assert bounds.sharpness == "sharp"
    for end in ("lower", "upper"):
        units = bounds.witness(end).to_frame()
        shares = units.groupby("V")["probability"].sum()
        for outcome in ("Y(X=0)", "Y(X=1)"):
            means = (units[outcome] * units["probability"]).groupby(units["V"]).sum() / shares
            assert means[1] >= means[0] - 1e-9


def test_the_levels_of_a_hidden_cause_are_used():
    graph = "U [latent]; U -> {X Y}; Z -> X -> Y"
    free = study(COMPLIANT, graph=graph).bounds()
    data = asm.Data(cells(COMPLIANT), counts="n")
    binary = asm.Study(graph, ATE, data=data, assume=asm.Levels("U", [0, 1]), budget=0.05).bounds()
    assert binary.unused == ()
    assert free.lower <= binary.lower <= binary.upper <= free.upper


def test_the_share_harmed_counts_units_at_their_own_covariates():
    world = World("C -> {X Y}; X -> Y", 732, classes=5)
    harmed = world.value(asm.P(Y(X=1) < Y(X=0)))
    relaxed = asm.Violated(asm.MTR(), "harmed"), asm.Violated(asm.Monotone("C", "X"), "idle")
    alone = world.study(asm.PNS("X", "Y")).relax(relaxed[0]).at(harmed=harmed)
    both = world.study(asm.PNS("X", "Y")).relax(*relaxed).at(harmed=harmed, idle=1)
    assert both.pieces[0] == pytest.approx(alone.pieces[0])


def test_defiers_are_counted_at_their_own_level_of_another_instrument():
    world = World("C -> X; Z -> X; X -> Y; X <-> Y", 2147, {"Y": 3})
    defiers = asm.P(X(Z=1) < X(Z=0))
    share = world.value(defiers) + 1e-12
    spelt = world.study(ATE, [asm.Restrict(defiers <= share)]).bounds()
    relaxed = world.study(ATE).relax(asm.Violated(DEFIERS)).at(share=share)
    assert relaxed.pieces[0] == pytest.approx(spelt.pieces[0])


def test_one_sided_compliance_identifies_the_effect_on_the_treated():
    counts = [74, 11514, 0, 0, 34, 2385, 12, 9663]
    offered = (2385 + 9663) / 12094 - 11514 / 11588
    for estimand in (asm.ATT("X", "Y"), asm.E(Y(X=1) - Y(X=0), (X == 1) & (Z == 1))):
        bounds = study(counts, estimand=estimand).bounds()
        assert bounds.pieces[0] == pytest.approx((offered * 12094 / 9675,) * 2)


def test_a_nested_query_is_the_natural_effect():
    def ends(estimand):
        graph = "X -> M -> Y; X -> Y; M <-> Y"
        return study(COMPLIANT, graph=graph, estimand=estimand, names="XMY").bounds().pieces[0]

    nested = asm.E(Y(X=1, M=M(X=0)) - Y(X=0))
    assert ends(nested) == pytest.approx(ends(asm.NDE("X", "Y", mediator="M")))
