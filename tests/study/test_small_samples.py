"""Default intervals in small arms and few clusters."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep

import assumptio as asm

ATE = asm.ATE("t", "y")
CLUSTERS = np.repeat(np.arange(12), [5, 10, 80] + [25] * 9)


def clustered(rng, treated=3):
    noise = 0.5 * rng.normal(size=12)[CLUSTERS] + rng.normal(size=len(CLUSTERS))
    frame = pd.DataFrame(
        {
            "g": CLUSTERS,
            "x": rng.normal(size=len(CLUSTERS)),
            "t": (treated > CLUSTERS) * 1,
            "y": noise,
        }
    )
    return frame.assign(
        event=(frame["y"] > 0) * 1, dose=frame["t"] + rng.normal(size=len(frame)) / 9
    )


def coverage(ask, samples):
    return np.mean([0 in ask(np.random.default_rng(seed)).ci() for seed in range(samples)])


def test_few_unequal_clusters():
    def ask(rng, **options):
        return asm.Study(
            "t -> y", ATE, data=asm.Data(clustered(rng), cluster="g"), **options
        ).bounds()

    assert coverage(ask, 200) >= 0.93
    assert coverage(lambda rng: ask(rng, errors="HC1"), 200) < 0.8


def test_an_instrument_assigned_to_few_clusters():
    def ask(rng):
        data = asm.Data(clustered(rng, 5), cluster="g")
        return asm.Study("t -> dose -> y; dose <-> y", asm.ATE("dose", "y"), data=data).bounds()

    assert coverage(ask, 200) >= 0.93


@pytest.mark.parametrize(
    ("graph", "estimand", "relaxation"),
    [
        ("t -> y", ATE, None),
        ("x -> {t y}; t -> y", ATE, None),
        ("x -> {t y}; t -> y", ATE, asm.MSM()),
        ("x -> {t y}; t -> y", ATE, asm.MSM("hajek")),
        ("x -> {t y}; t -> y", ATE, asm.PartialR2()),
        ("t -> y", ATE, asm.VarianceShares()),
        ("t -> y", ATE, asm.Correlated("t", "y")),
        ("t -> event", asm.ATE("t", "event"), asm.MSM()),
        ("t -> event", asm.RiskRatio("t", "event"), None),
        ("t -> dose -> y; dose <-> y", asm.ATE("dose", "y"), None),
    ],
)
def test_one_treated_cluster_has_no_interval(graph, estimand, relaxation):
    data = asm.Data(clustered(np.random.default_rng(0), 1).eval("t = (g == 2) * 1"), cluster="g")
    study = asm.Study(graph, estimand, data=data)
    bounds = study.bounds() if relaxation is None else study.relax(relaxation).baseline
    assert np.isfinite(bounds.lower)
    with pytest.raises(asm.Refused, match="one cluster"):
        bounds.ci()


def test_one_treated_unit_in_a_panel_has_no_interval():
    rng = np.random.default_rng(0)
    unit, year = np.divmod(np.arange(120), 6)
    frame = pd.DataFrame(
        {"unit": unit, "year": year, "t": ((unit == 0) & (year > 2)) * 1, "y": rng.normal(size=120)}
    )
    study = asm.Study(
        "{unit year} -> {t y}; t -> y",
        ATE,
        data=asm.Data(frame, cluster="unit"),
        estimator=asm.OLS(),
    )
    with pytest.raises(asm.Refused, match="one cluster"):
        study.bounds().ci()


def table_interval(events, sizes):
    counts = [events[0], sizes[0] - events[0], events[1], sizes[1] - events[1]]
    frame = pd.DataFrame({"t": [0, 0, 1, 1], "y": [1, 0, 1, 0], "n": counts})
    return asm.Study("t -> y", ATE, data=asm.Data(frame, counts="n")).bounds().ci()


@pytest.mark.parametrize(
    ("events", "sizes"),
    [((60, 0), (2_000, 30)), ((0, 0), (50, 50)), ((0, 50), (50, 50)), ((3, 1), (80, 100))],
)
def test_rare_events_get_at_least_newcombes_interval(events, sizes):
    lower, upper = confint_proportions_2indep(
        events[1], sizes[1], events[0], sizes[0], method="newcomb"
    )
    interval = table_interval(events, sizes)
    slack = 0.1 * (upper - lower)
    assert interval.lower <= lower + slack
    assert interval.upper >= upper - slack
    assert interval.upper - interval.lower < 1.5 * (upper - lower)


def test_a_rare_outcome_in_a_small_arm_is_covered():
    """The exact coverage, summed over the tables that can occur."""
    treated, controls = np.arange(9), np.arange(20, 61, 4)
    chance = np.outer(stats.binom.pmf(treated, 100, 0.02), stats.binom.pmf(controls, 2_000, 0.02))
    covered = [[0 in table_interval((c, t), (2_000, 100)) for c in controls] for t in treated]
    assert (chance * covered).sum() / chance.sum() >= 0.95


def test_a_skewed_outcome_in_a_small_arm_is_covered():
    def ask(rng):
        return asm.Study(
            "t -> y",
            ATE,
            data=pd.DataFrame({"t": np.arange(500) < 25, "y": rng.lognormal(size=500)}),
        ).bounds()

    assert coverage(ask, 300) >= 0.93


def test_p_values_invert_skewed_intervals():
    frame = pd.DataFrame({"t": [0, 0, 1, 1], "y": [1, 0, 1, 0], "n": [60, 1940, 1, 29]})
    bounds = asm.Study("t -> y", ATE, data=asm.Data(frame, counts="n")).bounds()
    interval = bounds.ci(0.9)
    assert interval.upper - bounds.upper > 1.5 * (bounds.lower - interval.lower)
    assert bounds.p_value(asm.Below(interval.upper)) == approx(0.05)
    assert bounds.p_value(asm.Above(interval.lower)) == approx(0.05)


def test_ends_that_are_not_normal_have_no_standard_error():
    frame = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [420, 180, 160, 240]})
    bounds = asm.Study("t -> y; t <-> y", ATE, data=asm.Data(frame, counts="n")).bounds()
    assert (bounds.se, bounds.dof) == (None, None)
