"""Subgroup tests against full closed testing, and the tree's blindness to signs."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.tree import DecisionTreeRegressor

import assumptio as asm
from benchmarks.workloads import matched_sets
from tests.matched.studies import long, model, p_value, unmatched


def pairs(seed=0, n=400, effects=(1.6, 0, 0.1, 0.8)):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.integers(0, 2, (n, 3)), columns=list("abc"))
    return np.take(effects, 2 * x["a"] + x["b"]) + rng.normal(size=n), x


def closed(count, test):
    sets = [c for size in range(1, count + 1) for c in itertools.combinations(range(count), size)]
    p_values = {chosen: test(list(chosen)) for chosen in sets}
    return [max(p for chosen, p in p_values.items() if k in chosen) for k in range(count)]


@pytest.mark.parametrize("gamma", [1.9, 2.6, 6])
def test_stepping_down_equals_full_closed_testing(gamma):
    d, x = pairs()
    fitted = model(long(d, x), asm.MTest(trim=np.inf))
    tests = fitted.subgroups(asm.Submax(["a", "b"]), asm.Above(0), True).at(Gamma=gamma)
    members = np.array([d == d, x["a"] == 0, x["a"] == 1, x["b"] == 0, x["b"] == 1]) * 1.0
    kappa = gamma / (1 + gamma)
    spread = np.sqrt(members @ d**2)
    deviates = members @ (np.abs(d) * ((d > 0) - kappa)) / spread / np.sqrt(kappa * (1 - kappa))
    draws = np.random.default_rng(0).multivariate_normal(
        np.zeros(5), (members * d**2) @ members.T, 300_000
    )
    expected = closed(
        5, lambda k: np.mean((draws[:, k] / spread[k]).max(axis=1) >= deviates[k].max())
    )
    np.testing.assert_allclose(tests["deviate"], deviates)
    noise = 4 * np.sqrt(np.multiply(expected, np.subtract(1, expected)) / 300_000) + 2e-5
    assert (np.abs(tests["adjusted_p"] - expected) <= noise).all()


@pytest.mark.parametrize("shift", [0.0, 0.3, 0.6, 0.9, 1.5])
def test_the_maximum_of_many_is_right_far_into_the_tail(shift):
    # With one factor, the levels are independent and "all" is far behind the leading level.
    rng = np.random.default_rng(1)
    site = np.arange(1500) % 15
    d = rng.normal(size=1500) + np.where(site == 0, shift, -0.4)
    tests = model(long(d, {"site": site})).subgroups(asm.Submax("site"), asm.Above(0), True).at()
    first = tests.loc[tests["deviate"].idxmax()]
    fifteen = -np.expm1(15 * np.log1p(-first["p_value"]))
    assert 0.98 * fifteen <= first["adjusted_p"] <= 16 * first["p_value"]


@pytest.mark.parametrize("gamma", [1, 2, 4])
def test_the_product_shortcut_equals_full_closed_testing(gamma):
    d, x = pairs(n=900, effects=(2.5, 0.1, 0.9, 1.6))
    found = model(long(d, x)).subgroups(asm.HSR(list("abc"), truncation=0.2))
    tests = found.at(Gamma=gamma)
    assert len(tests) == 4
    for _, row in tests.iterrows():
        leaf = model(d[x.eval(row["group"].replace("=", "==").replace(",", " and"))])
        assert row["p_value"] == pytest.approx(
            p_value(leaf, gamma, asm.Excludes(0)), rel=1e-9, abs=0
        )
    p_values = tests["p_value"].to_numpy()
    expected = closed(4, lambda chosen: asm.truncated_product(p_values[chosen], 0.2))
    np.testing.assert_allclose(tests["adjusted_p"], expected)
    table = found.table([gamma]).iloc[0]
    assert table["1 & 2 & 3 & 4"] == found.global_p(gamma)
    assert table["2 & 4"] == asm.truncated_product(p_values[[1, 3]], 0.2)


def test_the_truncated_product_has_its_stated_law():
    p_values = [0.03, 0.4, 0.15, 0.7]
    assert asm.truncated_product(p_values, 1) == pytest.approx(
        stats.combine_pvalues(p_values).pvalue
    )
    draws = np.random.default_rng(0).random((400_000, 4))
    simulated = np.mean(np.where(draws <= 0.2, draws, 1).prod(axis=1) <= 0.03 * 0.15)
    assert asm.truncated_product(p_values, 0.2) == pytest.approx(simulated, abs=0.0015)
    assert (asm.truncated_product([0, 0.5]), asm.truncated_product([0.06, 0.5])) == (0, 1)


@pytest.mark.parametrize("method", [asm.Submax, asm.SubmaxPlus, asm.HSR])
@pytest.mark.parametrize("one_sided", [False, True])
def test_each_group_tips_where_its_adjusted_p_reaches_alpha(method, one_sided):
    d, x = pairs(effects=(1.8, 0, 0, -1.2))
    rows = long(d, x)
    question = method(list("abc")), asm.Above(0) if one_sided else None, one_sided
    found = model(rows).subgroups(*question)
    tips = found.tipping_points(0.95)
    assert {"found", "already"} == set(tips["status"])
    assert ("below" in set(tips.query("status == 'found'")["direction"])) != one_sided
    for row, gamma in enumerate(tips["Gamma"]):
        assert found.at(Gamma=gamma * 1.0001)["adjusted_p"][row] > 0.05
        assert gamma == 1 or found.at(Gamma=gamma / 1.0001)["adjusted_p"][row] <= 0.05
    shuffled = model(rows.sample(frac=1, random_state=0)).subgroups(*question)
    pd.testing.assert_frame_equal(shuffled.at(Gamma=2), found.at(Gamma=2))
    assert found.plot().texts
    assert "M-test" in repr(found)


def test_tipping_points_in_sets_of_many_sizes():
    rows = matched_sets(300).assign(a=lambda r: r["set"] % 2, b=lambda r: r["set"] % 3)
    rows["y"] += 1.5 * rows["z"] * rows["a"]
    for method in (asm.Submax, asm.SubmaxPlus):
        found = model(rows).subgroups(method(["a", "b"]))
        for row, gamma in enumerate(found.tipping_points()["Gamma"]):
            around = [found.at(Gamma=gamma * k)["adjusted_p"][row] for k in (0.998, 1.002)]
            assert around[0] < 0.05 < around[1]
    with pytest.raises(asm.Refused, match="HSR needs pairs"):
        model(rows).subgroups(asm.HSR("a"))


def test_the_tree_never_sees_a_sign():
    d, x = pairs()
    flipped = d * np.random.default_rng(1).choice([-1, 1], len(d))
    one, other = (
        model(long(each, x)).subgroups(asm.SubmaxPlus(list("abc"))) for each in (d, flipped)
    )
    assert len(one.tree) > 1
    pd.testing.assert_frame_equal(one.tree, other.tree)
    assert one.plot_tree().texts


@pytest.mark.parametrize("seed", range(5))
def test_the_tree_equals_scikit_learns(seed):
    d, x = pairs(seed)
    x["age"] = np.random.default_rng(seed).integers(20, 80, len(d))
    d *= np.where(x["age"] > 55, 2, 1)
    peer = DecisionTreeRegressor(
        min_samples_split=20, min_samples_leaf=7, ccp_alpha=0.01 * np.abs(d).var()
    )
    leaves = pd.Series(np.abs(d)).groupby(peer.fit(x, np.abs(d)).apply(x)).mean()
    ours = model(long(d, x)).subgroups(asm.HSR(list(x))).tree.query("leaf")
    np.testing.assert_allclose(sorted(ours["mean_size"]), sorted(leaves))


def test_inexact_pairs_are_paired_again_within_leaves():
    d, x = pairs(effects=(0, 0, 3, 3))
    rows = long(d, x)
    rows.loc[400:439, "a"] = 1 - rows.loc[400:439, "a"]
    rows.loc[440:459, "c"] = 1 - rows.loc[440:459, "c"]
    found = model(rows).subgroups(asm.HSR(list("abc")))
    assert found.at()["group"].tolist() == ["a = 0", "a = 1"]
    assert found.tree["grown_on"][0] == 340
    assert found.at()["sets"].tolist() == pd.crosstab(rows["a"], rows["z"]).min(axis=1).tolist()
    shuffled = model(rows.sample(frac=1, random_state=2)).subgroups(asm.HSR(list("abc")))
    pd.testing.assert_frame_equal(shuffled.at(Gamma=2), found.at(Gamma=2))


def test_submax_plus_can_match_again_and_says_so():
    rng = np.random.default_rng(3)
    rows = pd.DataFrame(rng.integers(0, 2, (1200, 3)), columns=list("abc"))
    rows["z"] = (rng.random(1200) < 0.2) * 1
    rows["y"] = 3 * rows["z"] * rows["a"] + rng.normal(size=1200)
    matched = asm.match(unmatched(rows, "abc"), almost_exact=list("abc")).study
    found = matched.relax(asm.Rosenbaum()).subgroups(asm.SubmaxPlus(list("abc"), rematch=(1, 4)))
    tests = found.at().set_index("group")
    assert tests.loc["a = 1", "sets"] == (rows["z"] * rows["a"]).sum()
    assert tests.loc["a = 1", "mean_difference"] == pytest.approx(3, abs=0.3)
    assert "not proved" in found.headline()
    with pytest.raises(asm.Refused, match="unmatched rows"):
        model(long(*pairs())).subgroups(asm.SubmaxPlus("a", rematch=(1, 4)))


def test_without_a_split_only_all_is_tested():
    d, x = pairs(effects=(0.3,) * 4, n=2000)
    fitted = model(long(d, x))
    for method in (asm.HSR, asm.SubmaxPlus):
        tests = fitted.subgroups(method(list("abc"))).at(Gamma=1.5)
        assert tests["group"].tolist() == ["all"]
        assert tests["adjusted_p"][0] == pytest.approx(p_value(fitted, 1.5, asm.Excludes(0)))


def test_an_empty_subgroup_is_named_and_costs_nothing():
    d, x = pairs()
    rows = long(d, x).assign(rare=0)
    rows.loc[0, "rare"] = 1
    found = model(rows).subgroups(asm.Submax(["a", "rare"]))
    empty = found.at().set_index("group").loc["rare = 1"]
    assert (empty["sets"], empty["p_value"], empty["adjusted_p"]) == (0, 1, 1)
    assert "Not tested" in found.headline()
    assert found.tipping_points()["status"].iloc[-1] == "already"


def test_unusable_modifiers_are_explained():
    d, x = pairs()
    fitted = model(long(d, x).assign(age=np.arange(800) / 10))
    for method, message in [
        (asm.Submax("age"), "needs categories"),
        (asm.HSR("age"), "No set agrees"),
        (asm.HSR("y"), "precede 'z'"),
        (["a"], "Expected Submax"),
    ]:
        with pytest.raises(asm.InputError, match=message):
            fitted.subgroups(method)


def test_a_side_that_the_data_chose_is_said_to_be():
    fitted = model(long(-np.arange(1.0, 41), {"x": np.arange(40) % 2}))
    chosen = fitted.subgroups(asm.Submax(["x"]), one_sided=True)
    fixed = fitted.subgroups(asm.Submax(["x"]), asm.Below(0), one_sided=True)
    pd.testing.assert_frame_equal(chosen.at(Gamma=2), fixed.at(Gamma=2))
    assert "data chose the side" in repr(chosen)
    assert "data chose the side" not in repr(fixed)
