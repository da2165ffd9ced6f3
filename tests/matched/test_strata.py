"""Strata with several units in both arms, against recorded answers and enumeration."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import assumptio as asm
from tests import reference

RAW = asm.MTest(trim=np.inf)


def model(rows, test=None, graph="z -> y"):
    study = asm.Study(graph, asm.ATE("z", "y"), data=asm.Data(rows, sets="set"))
    return study.relax(asm.Rosenbaum() if test is None else asm.Rosenbaum(test))


def strata(shapes, seed=0, effect=1.0):
    generator = np.random.default_rng(seed)
    rows = [(s, int(j < n)) for s, (size, n) in enumerate(shapes) for j in range(size)]
    frame = pd.DataFrame(rows, columns=["set", "z"])
    return frame.assign(y=frame["set"] + effect * frame["z"] + generator.normal(size=len(frame)))


def test_smoking_and_homocysteine():
    case = reference.case("matched", "stratified_homocysteine")
    ranked = model(reference.frame("matched", case["data"]), asm.AlignedRanks())
    expected = case["expected"]
    for at, gamma in enumerate(case["settings"]["gamma"]):
        p_value = ranked.at(Gamma=gamma).p_value(asm.Above(0))
        assert p_value == pytest.approx(expected["p_taylor"][at], rel=1e-7)
        excess, variance = (each.sum() for each in ranked.surface.upward.scores(0.0).moments(gamma))
        assert excess == pytest.approx(expected["statistic"][at] - expected["expectation"][at])
        assert variance == pytest.approx(expected["variance"][at], rel=1e-7)


def moments(scores, count, hidden, gamma):
    samples = [list(each) for each in combinations(range(len(scores)), count)]
    chances = np.array([gamma ** np.sum(np.take(hidden, each)) for each in samples])
    sums = np.array([scores[each].sum() for each in samples])
    mean = np.average(sums, weights=chances)
    return mean, np.average((sums - mean) ** 2, weights=chances)


@settings(max_examples=10)
@given(st.integers(0, 10_000), st.sampled_from([1.0, 1.7, 4.0]), st.booleans())
def test_the_bound_is_near_the_worst_of_all_hidden_variables(seed, gamma, ranks):
    rows = strata([(5, 2), (5, 3), (4, 3)], seed, effect=3)
    scores = rows["y"] - rows.groupby("set")["y"].transform("mean")
    rows["q"] = scores.rank() if ranks else scores
    options = [
        [
            moments(part["q"].to_numpy(), part["z"].sum(), hidden, gamma)
            for hidden in product((0, 1), repeat=len(part))
        ]
        for _, part in rows.groupby("set")
    ]
    mean, variance = np.array(list(product(*options))).sum(axis=1).T
    worst = ((rows["q"] @ rows["z"] - mean) / np.sqrt(variance)).min()
    p_value = (
        model(rows, asm.AlignedRanks() if ranks else RAW).at(Gamma=gamma).p_value(asm.Above(0))
    )
    assert worst - 1e-9 <= stats.norm.isf(p_value) <= worst + (0.01 if gamma > 1 else 1e-9)


@pytest.mark.parametrize("test", [None, asm.Sign(), RAW])
def test_a_binary_outcome_gets_the_exact_bound(test):
    rows = pd.DataFrame(
        {"set": [0] * 8 + [1] * 8, "z": ([1] * 4 + [0] * 4) * 2, "y": [1, 1, 1, 0, 1, 0, 0, 0] * 2}
    )
    bounds = model(rows, test).at(Gamma=1.5)
    chances = stats.nchypergeom_fisher(8, 4, 4, 1.5).pmf(np.arange(5))
    assert bounds.p_value(asm.Above(0)) == pytest.approx(np.convolve(chances, chances)[6:].sum())
    assert round(bounds.p_value(asm.Above(0)), 3) == 0.158
    assert "Mantel-Haenszel" in bounds.estimator
    assert model(rows, test).baseline.lower == pytest.approx(0.5)
    assert 0 in model(rows, test).baseline.ci(0.9)  # the normal test would reject it


@pytest.mark.parametrize("gamma", [1.0, 3.0, 200.0])
def test_a_large_stratum_has_the_moments_of_a_biased_urn(gamma):
    rows = strata([(7000, 1000)]).assign(y=lambda f: 0.5 * (f["y"] > 0.5))
    urn = stats.nchypergeom_fisher(7000, (rows["y"] > 0).sum(), 1000, gamma)
    chances = urn.pmf(counts := np.arange(1001))
    mean = chances @ counts
    excess, variance = model(rows, RAW).surface.upward.scores(0.0).moments(gamma)
    assert excess[0] == pytest.approx(rows["y"] @ rows["z"] - mean / 2)
    assert variance[0] == pytest.approx(chances @ (counts - mean) ** 2 / 4)
    with pytest.raises(asm.InputError, match=r"20,000,000 differences.*AlignedRanks"):
        model(rows)


@pytest.mark.parametrize("treated", [5, 30])
def test_one_stratum_gives_the_exact_test_of_a_table(treated):
    rows = strata([(40, treated)]).assign(y=lambda f: (f["y"] > 1.2) * 1)
    table = pd.crosstab(rows["z"], rows["y"])
    for claim, side in (asm.Above(0), "greater"), (asm.Below(0), "less"):
        expected = stats.fisher_exact(table, alternative=side).pvalue
        assert model(rows).baseline.p_value(claim) == pytest.approx(expected)


@pytest.mark.parametrize("test", [None, asm.AlignedRanks()])
def test_intervals_invert_the_test_and_mirror(test):
    rows = strata([(30, 10), (25, 18), (12, 6), (3, 1), (4, 0)])
    fitted = model(rows, test)
    bounds = fitted.at(Gamma=1.4)
    lower, upper = bounds.ci().pieces[0]
    assert lower < bounds.lower < fitted.baseline.lower < bounds.upper < upper
    assert bounds.p_value(asm.Above(lower - 1e-6)) < 0.025 < bounds.p_value(asm.Above(lower + 1e-6))
    swapped = model(rows.assign(z=1 - rows["z"]).sample(frac=1, random_state=0), test)
    assert swapped.at(Gamma=1.4).ci().pieces[0] == pytest.approx((-upper, -lower))
    gamma = fitted.robustness().value
    assert fitted.at(Gamma=gamma).p_value() == pytest.approx(0.025, rel=1e-3)
    assert fitted.at(Gamma=np.inf).p_value(asm.Above(0)) >= 0.5


def test_equal_weights_for_the_treated_give_their_mean_effect():
    rows = strata([(30, 10), (25, 18), (3, 1)])
    means = rows.groupby(["z", "set"])["y"].mean()
    expected = np.average(means[1] - means[0], weights=[10, 18, 1])
    estimate = model(rows, asm.MTest(trim=np.inf, set_weights="treated")).baseline.lower
    assert estimate == pytest.approx(expected)


@pytest.mark.parametrize("test", [None, asm.AlignedRanks()])
def test_a_covariate_that_varies_within_strata_is_adjusted_for(test):
    rows = strata([(300, 100), (200, 120)])
    rows["x"] = rows["z"] + np.random.default_rng(1).normal(size=len(rows))
    rows["y"] += 2 * rows["x"]
    interval = model(rows, test, "x -> {z y}; z -> y").baseline.ci()
    assert 0.5 < interval.lower < 1 < interval.upper < 1.5


def test_subgroups_are_refused():
    rows = strata([(30, 10), (25, 18)]).assign(g=lambda f: f["set"])
    with pytest.raises(asm.Refused, match="many small sets"):
        model(rows).subgroups(asm.Submax("g"))
