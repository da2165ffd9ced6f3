"""Confidence sets, against closed forms and a short simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import assumptio as asm
from tests.convex.tables import (
    ATE,
    COMPLIANT,
    CONFOUNDED,
    DEFIERS,
    DIRECT,
    INSTRUMENT,
    MONOTONE,
    Y,
    cells,
    confounded,
    study,
    wages,
)

Z95 = stats.norm.ppf(0.975)
LATE = asm.LATE("X", "Y", instrument="Z")


def test_imbens_and_manski():
    counts = np.array([420, 180, 380, 220])
    bounds = confounded(counts, asm.MTS(), asm.Restrict(asm.E(Y(X=1) - Y(X=0)) >= -1)).bounds()
    whole, one = bounds.ci(), bounds.ci(covers="parameter")
    assert whole.lower < one.lower < bounds.lower < bounds.upper < one.upper < whole.upper
    assert one.pieces[0] == pytest.approx(bounds.ci(0.9).pieces[0], abs=1e-6)  # the set is wide

    # With few outcomes unknown the set is narrow, and the critical value lies in between.
    frame = pd.DataFrame({"X": [0, 1, 1], "Y": [0, 0, 1], "n": [15, 500, 485]})
    risk = asm.Study(
        CONFOUNDED, asm.E(Y(X=1)), data=asm.Data(frame, counts="n"), errors="HC1"
    ).bounds()
    errors = np.sqrt(np.array([0.485 * 0.515, 0.25]) / 1000)
    critical = optimize.brentq(
        lambda c: stats.norm.cdf(c + 0.015 / errors.max()) - stats.norm.cdf(-c) - 0.95, 1, 3
    )
    expected = 0.485 - critical * errors[0], 0.5 + critical * errors[1]
    assert risk.ci(covers="parameter").pieces[0] == pytest.approx(expected, abs=2e-4)


def test_a_continuous_outcome_has_the_errors_of_a_filled_in_mean():
    frame = wages()
    bounds = asm.Study(
        CONFOUNDED, asm.E(Y(X=1)), data=frame, assume=asm.Support(0, 10), errors="HC1"
    ).bounds()
    low, high = (frame["Y"].where(frame["X"] == 1, end) for end in (0, 10))
    expected = low.mean() - Z95 * low.sem(ddof=0), high.mean() + Z95 * high.sem(ddof=0)
    assert bounds.ci().pieces[0] == pytest.approx(expected, abs=1e-6)


def test_a_complier_effect_has_fiellers_interval():
    counts = 10 * np.array(MONOTONE)
    rows = cells(counts).loc[lambda t: t.index.repeat(t["n"])]

    def deviate(effect):
        arms = (rows["Y"] - effect * rows["X"]).groupby(rows["Z"])
        return np.diff(arms.mean())[0] / np.sqrt((arms.var(ddof=0) / arms.size()).sum())

    expected = [optimize.brentq(lambda r, z=z: deviate(r) - z, -1, 1) for z in (Z95, -Z95)]
    limits = study(counts, DEFIERS, estimand=LATE).bounds().ci()
    assert limits.pieces[0] == pytest.approx(expected, abs=1e-4)


def test_projection_is_the_bounds_over_clopper_and_pearsons_box():
    counts = np.array([420, 180, 160, 240])
    bounds = confounded(counts, estimand=asm.PNS("X", "Y")).bounds()
    boxes = [stats.binomtest(k, 1000).proportion_ci(1 - 0.05 / 4) for k in counts]
    most = min(boxes[0].high + boxes[3].high, 1 - boxes[1].low - boxes[2].low)
    assert bounds.ci(method="projection").pieces[0] == pytest.approx((0, most), abs=1e-8)


def test_intervals_cover_where_terms_tie():
    flat, rng = [[0.3, 0.2, 0.2, 0.3]] * 4, np.random.default_rng(0)
    limits = [study(rng.multinomial(500, flat), levels=(4, 2, 2)).bounds().ci() for _ in range(60)]
    assert np.mean([each.lower <= -0.4 and each.upper >= 0.6 for each in limits]) >= 0.9
    assert np.mean([each.upper - each.lower for each in limits]) < 1.11


def test_a_limit_does_not_fall_below_what_a_share_allows():
    model = study([70, 68, 33, 29, 69, 66, 30, 35]).relax(asm.Violated(asm.MTR()))
    shares = np.array([0, 0.002, 0.004, 0.01, 0.03])
    assert model.grid(0.95, share=shares)["ci_lower"].tolist() == pytest.approx(-shares)


def test_rows_counts_order_and_history_change_nothing():
    table = cells(COMPLIANT)
    rows = table.loc[table.index.repeat(table["n"])].sample(frac=1, random_state=1)
    fresh = asm.Study(INSTRUMENT, ATE, data=rows).relax(asm.Violated(DIRECT)).at(share=0.1)
    model = study(COMPLIANT).relax(asm.Violated(DIRECT))
    model.grid(0.95, share=[0.5, 0.02])
    model.at(share=0.1).witness("lower")
    model.formula()
    assert model.at(share=0.1).ci().pieces[0] == pytest.approx(fresh.ci().pieces[0], abs=1e-9)


def test_an_interval_follows_a_witness():
    graph, estimand = "X -> M -> Y; X -> Y; M <-> Y", asm.NDE("X", "Y", mediator="M")
    one, other = (study(COMPLIANT, graph=graph, estimand=estimand, names="XMY") for _ in range(2))
    one.bounds().witness("lower")
    assert one.bounds().ci() == other.bounds().ci()


def test_copies_within_a_cluster_add_no_precision():
    frame = wages().assign(family=range(600))
    assume = [asm.Support(0, 10), asm.MTR(), asm.MTS()]
    plain, copied = (
        asm.Study(CONFOUNDED, ATE, data=data, assume=assume).bounds().ci()
        for data in (frame, asm.Data(pd.concat([frame] * 4), cluster="family"))
    )
    assert copied.upper == pytest.approx(plain.upper, abs=2e-3)


@pytest.mark.parametrize("scale, shift", [(1e-6, 0), (1e6, 0), (3, -1e4)])
@pytest.mark.parametrize("estimand", [ATE, asm.ATT("X", "Y")])
def test_units_of_the_outcome(estimand, scale, shift):
    def answers(a, b):
        frame = wages().assign(Y=lambda t: a * t["Y"] + b)
        assume = [asm.Support(b, 10 * a + b), asm.MIV("V"), asm.MTS(given=())]
        bounds = asm.Study(
            f"V -> {{X Y}}; {CONFOUNDED}", estimand, data=frame, assume=assume
        ).bounds()
        return np.array([*bounds.pieces, *bounds.ci().pieces]) / a

    assert answers(scale, shift) == pytest.approx(answers(1, 0), abs=1e-6)


@pytest.mark.parametrize("claim, end", [(asm.Above(0), "lower"), (asm.Below(0.745), "upper")])
@pytest.mark.parametrize("intervals", ["intersection", "projection"])
def test_a_limit_meets_the_threshold_at_its_tipping_point(claim, end, intervals):
    model = study(10 * np.array(COMPLIANT)).relax(asm.Violated(DIRECT)).using(intervals)
    at = model.tipping_point(claim=claim, level=0.95).at
    assert 0 < at["share"] < model.tipping_point(claim=claim).at["share"]
    assert getattr(model.at(**at).ci(), end) == pytest.approx(0.745 * (end == "upper"), abs=5e-4)


def test_the_p_value_agrees_with_the_limit():
    bounds = study(COMPLIANT).bounds()
    assert bounds.p_value(asm.Above(bounds.ci(0.9).lower)) == pytest.approx(0.05, abs=1e-3)


def test_projection_is_refused_where_it_has_no_guarantee():
    data = asm.Data(cells(COMPLIANT), weights="n")
    with pytest.raises(asm.Refused, match="equal weight"):
        asm.Study(INSTRUMENT, ATE, data=data).bounds().ci(method="projection")
