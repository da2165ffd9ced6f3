"""Rosenbaum's bounds against enumeration, their invariances, and their refusals."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import assumptio as asm
from benchmarks.workloads import matched_sets
from tests.matched.studies import long, model, p_value, study

TESTS = [
    asm.MTest(), asm.MTest(0.5, 2.5), asm.MTest(trim=np.inf), asm.MTest(m=(8, 6, 8)), asm.Sign(),
    asm.Wilcoxon(), asm.Wilcoxon(exact=False), asm.UStatistic(5, 4, 5),
]  # fmt: skip
DIFFERENCES = np.random.default_rng(0).normal(0.8, 1, 28).round(1)


def ends(fitted, gamma):
    bounds = fitted.at(Gamma=gamma)
    limits = bounds.ci()
    return np.array([limits.lower, bounds.lower, bounds.upper, limits.upper])


@given(st.lists(st.integers(-4, 6), min_size=1, max_size=9), st.floats(1, 8))
def test_exact_tests_equal_enumeration(differences, gamma):
    d, kappa = np.array(differences), gamma / (1 + gamma)
    signs = np.array(list(itertools.product([0, 1], repeat=len(d))))
    chances = np.where(signs, kappa, 1 - kappa).prod(axis=1)
    ranks, dropped = stats.rankdata(np.abs(d)) * (d != 0), np.zeros(len(d))
    dropped[d != 0] = stats.rankdata(np.abs(d[d != 0]))
    for test, scores in [
        (asm.Sign(), (d != 0) * 1.0),
        (asm.Wilcoxon(exact=True), ranks),
        (asm.Wilcoxon(exact=True, zeros="drop"), dropped),
    ]:
        for claim, side in ((asm.Above(0), d > 0), (asm.Below(0), d < 0)):
            expected = chances[signs @ scores >= scores[side].sum()].sum()
            assert p_value(model(d, test), gamma, claim) == pytest.approx(expected, rel=1e-10)


def test_exact_tails_keep_their_digits():
    exact = asm.Wilcoxon(exact=True)
    assert p_value(model(np.arange(1, 71), exact), 1) == pytest.approx(2.0**-70, rel=1e-12, abs=0)
    assert p_value(model(-np.arange(1, 6), exact), 1) == 1
    assert model(-np.arange(1, 9), exact).baseline.lower == -4.5


def test_finite_u_scores_count_subsets():
    d = np.random.default_rng(1).normal(0.5, 1, 10)
    scores = np.zeros(10)
    for subset in itertools.combinations(np.argsort(np.abs(d)), 5):
        scores[list(subset[2:4])] += 1
    deviate = (scores[d > 0].sum() - scores.sum() * 2 / 3) / np.sqrt(scores @ scores * 2 / 9)
    assert p_value(model(d, asm.UStatistic(5, 3, 4)), 2) == pytest.approx(stats.norm.sf(deviate))


def test_the_separable_bound_searches_every_hidden_covariate():
    rows, gamma, excess, variance = matched_sets(25), 2.5, 0.0, 0.0
    for _, members in rows.groupby("set"):
        q = (members["y"] - members["y"].mean()).to_numpy()
        odds = gamma ** np.array(list(itertools.product([0, 1], repeat=len(q))))
        chances = odds / odds.sum(axis=1, keepdims=True)
        worst = chances[(chances @ q).argmax()]
        excess, variance = excess + q[0] - worst @ q, variance + worst @ q**2 - (worst @ q) ** 2
    found = p_value(model(rows, asm.MTest(trim=np.inf)), gamma)
    assert found == pytest.approx(stats.norm.sf(excess / variance**0.5))


def test_treated_weights_give_the_mean_effect_on_the_treated_in_full_sets():
    rows = matched_sets(40)
    rows["z"] = np.where(rows["set"] % 3, rows["z"], 1 - rows["z"])
    controls = rows[rows["z"] == 0].groupby("set")["y"].mean()
    treated = rows[rows["z"] == 1]
    expected = (treated["y"] - treated["set"].map(controls)).mean()
    found = model(rows, asm.MTest(trim=np.inf, set_weights="treated")).baseline
    assert found.pieces == (pytest.approx((expected, expected)),)


@pytest.mark.parametrize("gamma", [1, 1.5, 3])
def test_hodges_lehmann_ends_are_ordered_averages(gamma):
    d, kappa = DIFFERENCES, gamma / (1 + gamma)
    averages = np.sort(np.add.outer(d, d)[np.triu_indices(len(d))] / 2)[::-1]
    n, ties = len(d), np.unique(d, return_counts=True)[1]
    squares = n * (n + 1) * (2 * n + 1) / 6 - (ties**3 - ties).sum() / 12
    place = kappa * len(averages)
    limit = place + stats.norm.isf(0.025) * np.sqrt(kappa * (1 - kappa) * squares)
    estimate = (averages[int(np.ceil(place)) - 1] + averages[int(place)]) / 2
    found = ends(model(d, asm.Wilcoxon(exact=False)), gamma)
    assert found[:2] == pytest.approx([averages[int(np.ceil(limit)) - 1], estimate])


@pytest.mark.parametrize("test", TESTS, ids=repr)
def test_intervals_invert_the_test_and_nest(test):
    fitted = model(DIFFERENCES, test)
    narrow, wide = ends(fitted, 1.2), ends(fitted, 1.9)
    assert (np.diff([wide[0], narrow[0], narrow[1], narrow[2], narrow[3], wide[3]]) >= 0).all()
    assert wide[1] <= narrow[1] <= narrow[2] <= wide[2]
    for end, claim, outward in ((wide[0], asm.Above, -1e-6), (wide[3], asm.Below, 1e-6)):
        assert p_value(fitted, 1.9, claim(end + outward)) < 0.025
        assert p_value(fitted, 1.9, claim(end - outward)) > 0.025
    star = fitted.robustness()
    assert p_value(fitted, star.value) == pytest.approx(0.025)
    assert (star.name, star.tipping_point.guarantee) == ("Γ*", "exact")
    for part in (test.words, "is above 0", "two-sided", "95%"):
        assert part in repr(star)


@pytest.mark.parametrize("test", TESTS, ids=repr)
@settings(max_examples=4)
@given(st.integers(0, 99), st.sampled_from([-3.7, 1e-9, 0.1, 1e7]), st.floats(-2, 2))
def test_order_labels_shift_and_scale(test, seed, scale, shift):
    rng, rows = np.random.default_rng(seed), long(DIFFERENCES)
    moved = rows.assign(set=rng.permutation(28)[rows["set"]])
    origins = rng.normal(0, 50, 28)[rows["set"]]
    moved["y"] = scale * (rows["y"] + shift * rows["z"] + origins)
    before, after = model(rows, test), model(moved.sample(frac=1, random_state=seed), test)
    assert np.sort(ends(after, 1.5) / scale - shift) == pytest.approx(ends(before, 1.5), abs=1e-7)
    claim = (asm.Above if scale > 0 else asm.Below)(scale * shift)
    assert p_value(after, 2, claim) == pytest.approx(p_value(before, 2))


@pytest.mark.parametrize("test", TESTS, ids=repr)
def test_extreme_gammas_and_tiny_samples(test):
    fitted = pickle.loads(pickle.dumps(model(DIFFERENCES, test).surface))
    far = fitted.sets(np.array([[1e12], [np.inf]]))
    assert (far.lower <= np.quantile(DIFFERENCES, 0.1)).all()
    assert fitted.confidence(np.array([[np.inf]]), 0.95, 2).pieces(0) == ((-np.inf, np.inf),)
    one = model([2.0], test)
    assert 2 in one.baseline
    assert one.baseline.ci().pieces == ((-np.inf, np.inf),)
    assert one.robustness().tipping_point.status == "already"


def test_the_truth_is_covered_under_confounding():
    rng, covered = np.random.default_rng(2), []
    for _ in range(60):
        noise = np.abs(rng.normal(size=150)) * np.where(rng.random(150) < 2 / 3, 1, -1)
        fitted = model(1 + noise)
        covered.append([1 in fitted.at(Gamma=gamma).ci() for gamma in (1, 2)])
    naive, allowed = np.mean(covered, axis=0)
    assert naive < 0.3
    assert allowed >= 0.93


def test_estimates_tip_where_the_statistic_meets_its_expectation():
    d = DIFFERENCES
    tip = model(d, asm.MTest(trim=np.inf)).tipping_point()
    assert tip.at["Gamma"] == pytest.approx(d[d > 0].sum() / -d[d < 0].sum())
    assert model(np.abs(d) + 1).tipping_point().status == "never"


@pytest.mark.parametrize("test", [asm.UStatistic(20, 12, 19), asm.MTest(m=(20, 12, 19))], ids=repr)
def test_redescending_scores_give_p_values_but_no_intervals(test):
    fitted = model(-DIFFERENCES, test)
    star = fitted.robustness(one_sided=True)
    assert star.tipping_point.claim == asm.Below(0)
    assert fitted.at(Gamma=star.value).p_value() == pytest.approx(0.05)
    with pytest.raises(asm.Refused, match="Redescending"):
        fitted.baseline.ci()


def test_outcomes_nearly_all_tied():
    treated, control = [0] * 15 + [1] * 3 + [0] * 90, [1] * 15 + [0] * 3 + [0] * 90
    rows = long(treated).assign(y=treated + control)
    with pytest.raises(asm.InputError, match="'y' is tied in 83.3%.*Sign"):
        model(rows)
    with pytest.raises(asm.InputError, match="tied within every set"):
        model(rows.assign(y=1))
    kappa = stats.beta.ppf(0.05, 15, 4)
    star = model(rows, asm.Sign()).robustness(one_sided=True)
    assert star.value == pytest.approx(kappa / (1 - kappa))
    assert star.tipping_point.claim == asm.Below(0)
    assert study(rows).bounds().lower == pytest.approx(-12 / 108)
    counts = model([0] * 90 + [2] * 15 + [-1] * 3, asm.Sign())
    assert counts.robustness(one_sided=True).value == pytest.approx(star.value)


def test_an_unrelaxed_study_of_sets_is_analysed_as_matched():
    rows = matched_sets(50)
    assert study(rows).bounds().ci().pieces == model(rows).baseline.ci().pieces
    assert study(rows).bounds().sharpness == "inferential"
    with pytest.raises(asm.Refused, match="unmeasured confounding"):
        study(rows, "z -> y; z <-> y").bounds()
    with pytest.raises(asm.Refused, match="Drop estimator"):
        study(rows, estimator=asm.OLS()).bounds()


def test_a_set_without_a_treated_unit_is_left_out_in_words():
    rows = matched_sets(30)
    lacking = model(rows.assign(z=rows["z"] * (rows["set"] != 7))).at(Gamma=2)
    assert lacking.pieces == model(rows[rows["set"] != 7]).at(Gamma=2).pieces
    assert "1 of 30 sets, with no treated unit: '7'" in lacking.reason
    with pytest.raises(asm.InputError, match="No set in 'set' has both"):
        model(rows.assign(set=rows["z"]))


def test_what_the_model_cannot_do_is_refused():
    rows = matched_sets(30)
    with pytest.raises(asm.Refused, match="one unit alone in its arm"):
        model(rows.assign(set=rows["set"] // 2), asm.MTest(m=(20, 12, 20)))
    with pytest.raises(asm.Refused, match="needs pairs"):
        model(rows, asm.Wilcoxon())
    with pytest.raises(asm.Refused, match="sets of one size"):
        model(rows, asm.MTest(m=(20, 12, 20)))
    with pytest.raises(asm.Refused, match="asm.match"):
        asm.Study("z -> y", asm.ATE("z", "y"), data=rows).relax(asm.Rosenbaum())
    weighted = asm.Data(rows.assign(w=2), sets="set", weights="w")
    with pytest.raises(asm.Refused, match="weights="):
        asm.Study("z -> y", asm.ATE("z", "y"), data=weighted).relax(asm.Rosenbaum())
    with pytest.raises(asm.InputError, match="with brackets"):
        asm.Rosenbaum(asm.Sign)


def test_a_reused_control_is_regrouped_or_refused():
    rng = np.random.default_rng(3)
    people = pd.DataFrame(rng.normal(size=(100, 3)), columns=["y", "a", "b"])
    people = people.assign(z=np.arange(100) < 50, id=np.arange(100))
    partners = np.append(np.arange(50, 98), [50, 51])
    rows = people.iloc[[*range(50), *partners]].assign(set=[*range(50)] * 2)
    with pytest.raises(asm.Refused, match="unit='id'"):
        model(rows.drop(columns="id"))
    with pytest.raises(asm.Refused, match="used more than once"):
        study(rows.drop(columns="id").reset_index(drop=True), "{a b} -> {z y}; z -> y").bounds()
    named = asm.Study("z -> y", asm.ATE("z", "y"), data=asm.Data(rows, sets="set", unit="id"))
    found = named.relax(asm.Rosenbaum()).at(Gamma=1.5)
    merged = rows.assign(set=np.tile(partners, 2)).drop_duplicates("id")
    assert found.ci().pieces[0] == pytest.approx(model(merged).at(Gamma=1.5).ci().pieces[0])
    assert "50 sets were regrouped into 48" in found.reason


def test_equal_rows_of_discrete_data_are_different_units():
    rng = np.random.default_rng(4)
    pairs = [
        pd.DataFrame({"set": i, "z": [1, 0], "y": rng.integers(0, 5, 2), "a": i % 4})
        for i in range(80)
    ]
    assert not study(pd.concat(pairs), "a -> {z y}; z -> y").bounds().notes


def test_amplification_solves_its_equation():
    curve = asm.amplify(1.8).to_frame()
    a, b = curve["treatment_odds"], curve["outcome_odds"]
    np.testing.assert_allclose((a * b + 1) / (a + b), 1.8)
    np.testing.assert_allclose(asm.amplify(1.8, treatment_odds=a), b)
    assert asm.amplify(1.8).plot().lines
    with pytest.raises(asm.InputError, match="exceed Gamma"):
        asm.amplify(2, treatment_odds=2)


@pytest.mark.parametrize("test", [*TESTS[:5], asm.UStatistic(20, 16, 19)], ids=repr)
def test_design_sensitivity_is_the_limit_of_gamma_star(test):
    law = stats.t(5, loc=0.6)
    large = model(law.ppf((np.arange(20_000) + 0.5) / 20_000), test)
    expected = large.robustness(0.5, one_sided=True).value
    assert asm.design_sensitivity(test, law) == pytest.approx(expected, rel=0.006)


def test_power_agrees_with_simulation():
    law, design = stats.norm(0.5), {"pairs": 200, "Gamma": 2, "one_sided": True, "draws": 1500}
    for test, twin, slack in [
        (asm.Wilcoxon(), asm.UStatistic(2, 2, 2), 0.03),
        (asm.Sign(), asm.UStatistic(1, 1, 1), 0.04),
    ]:
        assert asm.power(test, law, **design) == pytest.approx(
            asm.power(twin, law, **design), abs=slack
        )


def test_few_untied_pairs_get_an_exact_tail_or_a_warning():
    differences = np.append([1, 2, 3, 1, 2], np.zeros(195))
    ranked = model(differences, asm.Wilcoxon())
    assert p_value(ranked, 2) == pytest.approx((2 / 3) ** 5)
    assert ranked.robustness(one_sided=True).value == pytest.approx(1 / (20**0.2 - 1))
    assert "cling to 0" in ranked.at().reason
    assert "only 5 of the sets" in model(differences, asm.MTest(trim=np.inf)).at().reason


def test_one_repeated_control_among_distinct_outcomes_is_remarked_on():
    rows = long(np.zeros(50)).assign(y=np.random.default_rng(0).normal(size=100))
    assert not study(rows).bounds().notes
    rows.loc[99, "y"] = rows.loc[98, "y"]
    assert "if units were reused" in study(rows).bounds().reason


@pytest.mark.parametrize("digits", [2, 17])
def test_matching_with_replacement_is_refused_from_the_outcomes_alone(digits):
    rng = np.random.default_rng(5)
    x, y = rng.normal(size=(2, 400))
    z = rng.random(400) < 1 / (1 + np.exp(1 - 1.5 * x))
    nearest = np.abs(x[z, None] - x[~z]).argmin(axis=1)
    earnings = np.maximum(1000 * y + 700, 0).round(digits)
    rows = long(np.zeros(z.sum())).assign(y=[*earnings[z], *earnings[~z][nearest]])
    with pytest.raises(asm.Refused, match="used more than once.*unit='id'"):
        study(rows).bounds()


def test_two_repeated_controls_that_were_never_rounded_are_refused():
    rows = long(np.zeros(20)).assign(y=np.random.default_rng(0).normal(size=40))
    rows.loc[[38, 39], "y"] = rows.loc[[36, 37], "y"].to_numpy()
    with pytest.raises(asm.Refused, match="used more than once"):
        study(rows).bounds()


def test_that_no_unit_is_reused_is_listed_unless_units_are_named():
    def listed(rows):
        return "no unit is in two sets" in model(rows).assumptions().to_frame()["meaning"].tolist()

    rows = long(DIFFERENCES)
    assert listed(rows)
    assert not listed(rows.assign(id=range(len(rows))))
