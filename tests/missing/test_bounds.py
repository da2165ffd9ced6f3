"""Horowitz-Manski and Lee bounds, against brute force and linear programs."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import assumptio as asm
from tests.missing.studies import drawn, jackknife_error, study

EFFECT, RANGE, MONOTONE = asm.ATE("t", "y"), asm.Support(0, 4), asm.Monotone("t", "s")
TRIAL, STRATA = "t -> {y s}; y <-> s", "g -> {t y s}; t -> {y s}; y <-> s"


def bounds(data, *assume, graph=TRIAL, estimand=EFFECT, **options):
    return asm.Study(graph, estimand, data=data, assume=assume, **options).bounds()


def trial(rows=600, seed=0, *, tied=True):
    """Return a study with two strata, in which treatment only ever raises recording."""
    rng = np.random.default_rng(seed)
    g, u = rng.integers(2, size=rows), rng.random(rows)
    t = (rng.random(rows) < 0.35 + 0.3 * g).astype(int)
    y = np.clip(0.5 * t + g + 2 * u + rng.normal(0, 0.5, rows), 0, 4)
    s = u < 0.45 + (0.2 + 0.2 * g) * t
    frame = pd.DataFrame({"g": g, "t": t, "s": s.astype(int), "x": rng.normal(size=rows)})
    return frame.assign(
        y=np.where(s, y.round() if tied else y, np.nan), weight=rng.uniform(0.5, 2, rows)
    )


@pytest.mark.parametrize(
    "graph, estimand",
    [("t -> y", EFFECT), ("g -> {t y}; t -> y", asm.ATT("t", "y")), ("x -> {t y}; t -> y", EFFECT),
     ("x -> y", asm.ATE("x", "y")), ("x -> {t y}; t -> y", asm.ATT("t", "y"))],
)  # fmt: skip
def test_worst_case_is_the_range_over_all_fillings(graph, estimand):
    frame = trial(60).pipe(lambda f: pd.concat([f.dropna(), f[f["s"] == 0].head(5)]))
    estimator = asm.Standardized() if isinstance(estimand, asm.ATT) else asm.OLS()
    filled = []
    for values in product((0, 4), repeat=5):
        whole = frame.assign(y=[*frame["y"].dropna(), *values])
        filled.append(
            asm.Study(graph, estimand, data=asm.Data(whole, weights="weight"), estimator=estimator)
            .bounds()
            .lower
        )
    own = asm.Study(
        graph, estimand, data=asm.Data(frame, weights="weight"), assume=RANGE, estimator=estimator
    )
    assert own.bounds().pieces[0] == pytest.approx((min(filled), max(filled)))
    assert own.formula().lower.evaluate({}) == pytest.approx(min(filled))
    assert own.formula().upper.evaluate({}) == pytest.approx(max(filled))
    assert own.bounds().sharpness == ("conservative" if "x" in graph else "sharp")


def test_worst_case_of_a_mean_and_with_an_open_end():
    frame = trial()
    mean = bounds(frame, RANGE, graph="t -> y", estimand=asm.Mean("y"))
    assert mean.pieces[0] == pytest.approx([frame["y"].fillna(end).mean() for end in (0, 4)])
    half = bounds(frame, asm.Support(0, None), graph="t -> y", estimand=asm.Mean("y"))
    assert half.ci().pieces == ((mean.ci().lower, np.inf),)


def test_worst_case_with_clusters():
    frame = trial().assign(village=np.arange(600) % 20)
    worst = frame.assign(y=frame["y"].fillna(4 - 4 * frame["t"]))
    fit = smf.ols("y ~ t", worst).fit(
        cov_type="cluster", cov_kwds={"groups": frame["village"]}, use_t=True
    )
    found = bounds(asm.Data(frame, cluster="village"), RANGE, errors="HC1").ci()
    assert found.lower == pytest.approx(fit.conf_int().loc["t", 0])


def test_worst_case_with_confounding_or_shape():
    frame = trial()
    lo, hi = (
        [frame["y"].where(frame["t"] == arm).fillna(end).mean() for arm in (0, 1)] for end in (0, 4)
    )
    found = bounds(frame, RANGE, graph="t -> y; t <-> y")
    assert found.pieces[0] == pytest.approx((lo[1] - hi[0], hi[1] - lo[0]))
    plain, shaped = (bounds(frame, RANGE, *more, graph="t -> y") for more in ((), (asm.MTR(),)))
    assert plain.lower < 0
    assert shaped.pieces[0] == pytest.approx((0, plain.upper), abs=1e-9)


def lee_by_program(frame, strata, treated_only=False):
    """Choose which part of each recorded treated row is always recorded."""
    ends, always = np.zeros(2), 0.0
    for _, rows in frame.groupby(strata):
        size = rows["weight"][(rows["t"] == 1) | (not treated_only)].sum()
        control, treated = (rows[rows["t"] == arm] for arm in (0, 1))
        control, treated = (
            a.assign(p=a["weight"] / a["weight"].sum()).dropna() for a in (control, treated)
        )
        for end, sign in enumerate((1, -1)):
            limits = [(0, p) for p in treated["p"]]
            ones, rate = np.ones((1, len(treated))), [control["p"].sum()]
            best = optimize.linprog(sign * treated["y"], A_eq=ones, b_eq=rate, bounds=limits).fun
            ends[end] += size * (sign * best - control["p"] @ control["y"])
        always += size * control["p"].sum()
    return tuple(ends / always)


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_lee_equals_the_linear_program(seed, tied):
    frame = trial(seed=seed, tied=tied).assign(one=1)
    data = asm.Data(frame, weights="weight")
    assert bounds(data, MONOTONE).pieces[0] == pytest.approx(lee_by_program(frame, "one"))
    for estimand in (EFFECT, asm.ATT("t", "y")):
        found = bounds(data, MONOTONE, graph=STRATA, estimand=estimand)
        assert found.pieces[0] == pytest.approx(lee_by_program(frame, "g", estimand != EFFECT))
        assert found.sharpness == "sharp"


def test_lee_errors_equal_numerical_influence():
    frame = trial(90, 1, tied=False)
    errors = jackknife_error(frame, lambda data: np.array(bounds(data, MONOTONE).pieces[0]))
    found = bounds(frame, MONOTONE, errors="HC1")
    margins = np.abs(np.subtract(found.ci().pieces[0], found.pieces[0]))
    np.testing.assert_allclose(
        margins, stats.norm.ppf(0.975) * errors * np.sqrt(90 / 88), rtol=1e-4
    )


@settings(max_examples=12)
@given(st.integers(0, 999), st.booleans(), st.sampled_from([TRIAL, STRATA]))
def test_lee_in_either_direction_any_units_and_order(seed, tied, graph):
    frame = trial(seed=seed, tied=tied)
    first = bounds(frame, MONOTONE, graph=graph)
    ends = np.array([first.pieces[0], first.ci().pieces[0]])
    falling = asm.Monotone("t", "s", decreasing=True)
    for other, expected in (
        (bounds(frame.assign(t=1 - frame["t"]), falling, graph=graph), -ends[:, ::-1]),
        (bounds(frame.assign(s=1 - frame["s"]), falling, graph=graph), ends),
        (
            bounds(frame, MONOTONE, graph=graph, estimand=asm.ATE("t", "y", contrast=(1, 0))),
            -ends[:, ::-1],
        ),
        (
            bounds(frame.assign(y=1e4 - 7 * frame["y"])[::-1], MONOTONE, graph=graph),
            -7 * ends[:, ::-1],
        ),
    ):
        np.testing.assert_allclose([other.pieces[0], other.ci().pieces[0]], expected, atol=1e-7)


def test_lee_holds_the_effect_among_the_always_recorded():
    found = bounds(trial(20_000, tied=False), MONOTONE, graph=STRATA)
    assert found.lower < 0.5 < found.upper
    assert found.lower > found.ci(covers="parameter").lower > found.ci().lower


def counted(*cells):
    frame = pd.DataFrame(cells, columns=["g", "t", "y", "n"])
    return asm.Data(frame.assign(s=frame["y"].notna()), counts="n")


def arm(g, t, low, high, lost):
    return (g, t, 0, low), (g, t, 1, high), (g, t, None, lost)


def test_a_contradicted_direction_is_a_refutation():
    found = bounds(trial(), asm.Monotone("t", "s", decreasing=True))
    assert found.empty
    assert found.ci().empty
    assert found.refutation.status == "rejected"
    near = bounds(counted(*arm(0, 0, 50, 31, 19), *arm(0, 1, 30, 50, 20)), MONOTONE)
    assert near.empty
    assert near.refutation.status == "within noise"
    assert 50 / 80 - 31 / 81 in near.ci()


def test_a_stratum_against_the_direction():
    clear = (*arm(0, 0, 300, 200, 500), *arm(0, 1, 400, 500, 100), *arm(1, 0, 50, 31, 19))
    noise = bounds(counted(*clear, *arm(1, 1, 30, 50, 20)), MONOTONE, graph=STRATA)
    assert noise.sharpness == "conservative"
    assert "where g = 1" in noise.reason
    rejected = bounds(counted(*clear, *arm(1, 1, 20, 20, 60)), MONOTONE, graph=STRATA)
    assert rejected.empty
    assert "where g = 1" in repr(rejected.refutation)


def test_ties_at_the_cut_widen_the_interval():
    """The trimmed share ends just where the zeros do, so the upper end is at a kink."""
    found = bounds(counted(*arm(0, 0, 300, 300, 400), *arm(0, 1, 200, 600, 200)), MONOTONE)
    assert found.upper == pytest.approx(0.5)
    assert found.ci().upper - found.upper > 2.1 * np.sqrt(0.25 / 600)


def test_what_the_bounds_leave_unused_is_named():
    frame = trial()
    for assumption in (RANGE, MONOTONE):
        at_random = bounds(frame, assumption, graph="t -> {y s}")
        assert (at_random.sharpness, at_random.unused) == (
            "conservative",
            (asm.NoConfounding("s", "y"),),
        )
        assert bounds(frame, assumption, graph=f"{TRIAL}; g -> s").unused == (asm.NoEdge("g", "y"),)
    ignored = bounds(frame, MONOTONE, graph=f"{TRIAL}; x -> y")
    assert ignored.pieces[0] == pytest.approx(bounds(frame, MONOTONE).pieces[0], abs=1e-12)
    assert ignored.sharpness == "conservative"
    with pytest.raises(asm.Refused, match="Bin the continuous"):
        bounds(frame, MONOTONE, graph=f"{TRIAL}; x -> {{t y}}")


def test_the_ways_of_doubting_nest():
    frame = drawn().assign(y=lambda f: f["y"].clip(-3, 3))
    graph = "site -> {t y}; t -> y"
    at_random = study(frame, graph, EFFECT)
    limited = at_random.relax(asm.MSM(of=asm.MissingAtRandom("y")))
    worst = bounds(frame, asm.Support(-3, 3), graph=graph)
    assert limited.baseline.lower == pytest.approx(at_random.bounds().lower)
    assert worst.lower < limited.at(Lambda=50).lower < limited.at(Lambda=50).upper < worst.upper


def test_a_column_that_does_not_mark_recording_is_named():
    frame = trial()
    with pytest.raises(asm.InputError, match="only if 's' takes one value"):
        bounds(frame.assign(s=frame["s"].where(frame.index > 3, 1 - frame["s"])), MONOTONE)


def test_the_lattice_is_of_the_whole_effect():
    frame = trial()
    found = asm.Study(TRIAL, EFFECT, data=frame, assume=[RANGE, MONOTONE]).lattice().to_frame()
    assert found["lower"].max() == pytest.approx(bounds(frame, RANGE).lower)
    assert bounds(frame, RANGE, MONOTONE).lower > found["lower"].max()
