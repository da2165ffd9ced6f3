"""Matches against brute force, and what a match must never depend on."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import assumptio as asm
from benchmarks.workloads import matching_pool
from tests.matched.studies import unmatched


def people(seed, treated, controls, levels=4):
    rng, n = np.random.default_rng(seed), treated + controls
    columns = {name: rng.integers(0, levels, n) for name in "ab"}
    columns |= {"g": rng.integers(0, 2, n), "site": rng.integers(0, 3, n), "y": rng.normal(size=n)}
    return pd.DataFrame(columns).assign(z=(np.arange(n) < treated) * 1)


def distances(rows, names="ab"):
    x, n = rows[[name for name in names if rows[name].nunique() > 1]], len(rows)
    ranks = stats.rankdata(x, axis=0)
    covariance = np.atleast_2d(np.corrcoef(ranks.T)) * n * (n + 1) / 12
    gaps = ranks[rows["z"] == 1][:, None] - ranks[rows["z"] == 0]
    return np.einsum("ijk,kl,ijl->ij", gaps, np.linalg.pinv(covariance, 1.5e-8), gaps)


def edges(found):
    rows = found.to_frame().rename_axis("row").reset_index()
    return rows[rows["z"] == 1].merge(rows[rows["z"] == 0], on="matched_set")


@given(
    st.integers(0, 10_000),
    st.sampled_from([(1, 1, 3), (2, 2, 6), (1, 3, 5)]),
    st.booleans(),
    st.booleans(),
)
def test_ratio_matches_equal_brute_force(seed, counts, exact, fine):
    (least, most, total), rows = counts, people(seed, 3, 7)
    fine &= total % 3 == 0
    owners = np.array(list(itertools.product(range(4), repeat=7)))
    chosen = owners[:, None, :] == np.arange(3)[:, None]
    sizes = chosen.sum(axis=2)
    chosen = chosen[((sizes >= least) & (sizes <= most)).all(axis=1) & (sizes.sum(axis=1) == total)]
    g, site, costs = rows["g"].to_numpy(), np.eye(3)[rows["site"]], distances(rows)

    def merits(match):
        imbalance = np.abs(match.sum(axis=0) @ site[3:] - total / 3 * site[:3].sum(axis=0)).sum()
        unlike = (match * (g[:3, None] != g[3:])).sum()
        return fine * imbalance, exact * unlike, (match * costs).sum()

    found = asm.match(
        unmatched(rows, "ab"), controls=(least, most), total_controls=total,
        almost_exact=["g"] * exact, near_fine=["site"] * fine,
    )  # fmt: skip
    ours = np.zeros((3, 7))
    ours[edges(found)["row_x"], edges(found)["row_y"] - 3] = 1
    best = min(map(merits, chosen))
    assert merits(ours) == pytest.approx(best)
    assert found.total_distance == pytest.approx(best[2] + 10 * costs.max() * best[1])


@given(st.integers(0, 10_000), st.sampled_from([(3, 4), (4, 3), (2, 6)]), st.sampled_from([2, 9]))
def test_full_matches_equal_brute_force(seed, shape, levels):
    rows = people(seed, *shape, levels)
    rows.loc[:1, "a"] = [0, 1]
    graphs = np.array(list(itertools.product([0, 1], repeat=12))).reshape(-1, *shape)
    covers = graphs[graphs.any(axis=1).all(axis=1) & graphs.any(axis=2).all(axis=1)]
    found, costs = asm.match(unmatched(rows, "ab"), controls="full"), distances(rows)
    assert found.total_distance == pytest.approx((covers * costs).sum(axis=(1, 2)).min())
    assert costs[edges(found)["row_x"], edges(found)["row_y"] - shape[0]].sum() == pytest.approx(
        found.total_distance
    )
    arms = pd.crosstab(found.to_frame()["matched_set"], found.to_frame()["z"])
    assert (arms.min(axis=1) == 1).all()
    assert sorted(found.to_frame().index) == list(rows.index)


@given(st.integers(0, 10_000), st.sampled_from([1, 2]), st.sampled_from([3, 500]))
def test_a_match_on_one_covariate_equals_an_assignment(seed, controls, levels):
    rows = people(seed, 20, 40 + seed % 20, levels)
    rows["a"] += levels // 3 * rows["z"]
    found, costs = asm.match(unmatched(rows, "a"), controls=controls), distances(rows, "a")
    copies = np.repeat(costs, controls, axis=0)
    assert found.total_distance == pytest.approx(
        copies[optimize.linear_sum_assignment(copies)].sum()
    )
    assert found.to_frame().index.nunique() == 20 * (1 + controls)


def test_near_fine_balance_equals_a_padded_assignment():
    rows = matching_pool(150, 500).assign(y=0.0)
    names, site = [f"x{j}" for j in range(1, 11)], rows["site"].to_numpy()
    wanted, available = np.bincount(site[:150]), np.bincount(site[150:])
    spare = available - np.minimum(wanted, available)
    # Each level may lose only its spare controls; padding columns absorb the removers not needed.
    removers = np.where(np.repeat(np.arange(6), spare)[:, None] == site[150:], 0, np.inf)
    idle = 150 + spare.sum() - 500
    padded = np.block(
        [
            [distances(rows, names), np.full((150, idle), np.inf)],
            [removers, np.zeros((spare.sum(), idle))],
        ]
    )
    expected = padded[optimize.linear_sum_assignment(padded)].sum()
    assert idle > 0
    assert asm.match(unmatched(rows, names), near_fine="site").total_distance == pytest.approx(
        expected
    )


@pytest.mark.parametrize("scale", ["probability", "logit"])
def test_a_soft_caliper_is_a_penalty_on_the_fitted_propensity(scale):
    rows = people(1, 40, 60, 30)
    rows["a"] += 12 * rows["z"]
    fit = sm.Logit(rows["z"], sm.add_constant(rows[["a", "b"]])).fit(disp=0)
    e = np.asarray(fit.predict() if scale == "probability" else fit.fittedvalues)
    costs = distances(rows) + 1000 * np.maximum(
        np.abs(e[:40, None] - e[40:]) - 0.2 * e.std(ddof=1), 0
    )
    found = asm.match(unmatched(rows, "ab"), caliper=0.2, caliper_scale=scale, caliper_penalty=1000)
    assert found.total_distance == pytest.approx(costs[optimize.linear_sum_assignment(costs)].sum())


@pytest.mark.parametrize(
    "options", [{}, {"controls": (1, 3), "near_fine": "site"}, {"controls": "full"}]
)
def test_ties_follow_neither_row_order_nor_outcomes(options):
    rows = people(2, 60, 200, 3)
    found = asm.match(unmatched(rows, "ab"), **options)
    shuffled = asm.match(unmatched(rows.sample(frac=1, random_state=1), "ab"), **options)
    pd.testing.assert_frame_equal(found.to_frame(), shuffled.to_frame())
    other = asm.match(unmatched(rows.assign(y=-rows["y"]), "ab"), **options)
    design = [each.to_frame().drop(columns="y").to_numpy() for each in (found, other)]
    np.testing.assert_array_equal(*design)


@pytest.mark.parametrize(
    "options",
    [{}, {"caliper": 0.1}, {"controls": (1, 2), "near_fine": "site"}, {"controls": "full"}],
)
def test_names_of_levels_and_columns_change_nothing(options):
    rows = people(8, 61, 200, 3)
    rows["y"] += rows["a"] * rows["site"]
    results = []
    for levels, names in [("pqr", "abg"), ("rpq", "gab"), ("qpr", "bga")]:
        named = rows.assign(site=np.array([*levels])[rows["site"]])
        named["g"] = np.array([*levels])[rows["g"]]
        named = named.rename(columns=dict(zip("abg", names, strict=True)))
        named = named.sample(frac=1, random_state=len(results))
        found = asm.match(unmatched(named, [*"abg", "site"]), **options)
        limits = found.study.bounds().ci().pieces[0]
        results.append([*found.to_frame().index, *found.to_frame()["matched_set"], *limits])
    np.testing.assert_allclose(results[1:], [results[0]] * 2, rtol=1e-9)


def test_choosing_among_tied_controls_adds_no_bias():
    rows = people(3, 400, 3000, 2)
    for outcome in (rows["y"], (rows["y"] > 0) * 1):
        controls = asm.match(unmatched(rows.assign(y=outcome), "ab")).to_frame().query("z == 0")
        assert abs(controls["y"].mean() - outcome.mean()) < 3 * outcome.std() / 20


def test_balance_averages_controls_within_sets():
    rows = people(4, 30, 90, 20)
    found = asm.match(unmatched(rows, "ab"), controls=(1, 4))
    means = found.to_frame().groupby(["z", "matched_set"])["a"].mean().groupby("z").mean()
    spread = np.sqrt(rows.groupby("z")["a"].var().mean())
    table = found.balance().to_frame().set_index("covariate")
    assert table.loc["a", "after"] == pytest.approx((means[1] - means[0]) / spread)
    assert {label.get_text() for label in found.plot().get_yticklabels()} == {"a", "b"}


def test_missing_covariates_enter_by_indicators():
    rows = people(5, 30, 70, 20).astype(float)
    rows.loc[::7, "a"] = np.nan
    with pytest.raises(asm.InputError, match="MissingIndicators"):
        asm.match(unmatched(rows, "ab"))
    found = asm.match(unmatched(rows, "ab", assume=asm.MissingIndicators()), caliper=0.5)
    filled = rows.assign(a=rows["a"].fillna(rows["a"].mean()), m=rows["a"].isna())
    assert found.total_distance == pytest.approx(
        asm.match(unmatched(filled, "abm"), caliper=0.5).total_distance
    )
    assert "a missing" in found.balance().to_frame()["covariate"].tolist()
    assert "enter by indicators" in found.study.bounds().reason


def test_the_matched_study_recovers_a_known_effect():
    rows = people(6, 300, 3000, 3)
    rows.loc[:100, "a"] = 2
    rows["y"] += 3 * rows["a"] + rows["z"]
    before = rows.copy()
    for controls in (1, (1, 3), "full"):
        limits = asm.match(unmatched(rows, "ab"), controls=controls).study.bounds().ci(0.99)
        assert 0.6 < limits.lower < 1 < limits.upper < 1.4
    pd.testing.assert_frame_equal(rows, before)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"controls": 3}, "need 30 controls, and there are 25. Use controls=2"),
        ({"controls": (1, 2), "total_controls": 22}, "must be from 10 to 20"),
        ({"controls": (3, 2)}, "at least 3"),
        ({"controls": "all"}, "'full'"),
        ({"controls": "full", "near_fine": "site"}, "uses every control"),
        ({"almost_exact": "y"}, "precede 'z'"),
        ({"near_fine": "sight"}, "'sight' is not a column"),
        ({"caliper": -1}, "at least 0"),
    ],
)
def test_an_impossible_match_is_explained(options, message):
    with pytest.raises(asm.InputError, match=message):
        asm.match(unmatched(people(7, 10, 25), "ab"), **options)


def test_an_unused_instrument_and_the_population_are_named():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(90, 3)), columns=["x", "w", "y"]).assign(z=[1, 0, 0] * 30)
    study = asm.Study("x -> {z y}; w -> z -> y; z <-> y", asm.ATE("z", "y"), data=rows)
    paired, full = (
        asm.match(study, controls=controls).study.relax(asm.Rosenbaum()).at(Gamma=2)
        for controls in (1, "full")
    )
    assert paired.unused == (asm.Instrument("w"),)
    assert "resemble the treated" in paired.reason
    assert "resemble the treated" not in full.reason
