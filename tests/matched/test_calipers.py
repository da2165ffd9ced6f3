"""A caliper is kept, and whoever it leaves out is counted."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import assume, given
from hypothesis import strategies as st

import assumptio as asm
from tests.matched.studies import unmatched
from tests.matched.test_imbalance import confounded
from tests.matched.test_matching import distances, edges, people


def propensities(rows, names):
    return sm.Logit(rows["z"], sm.add_constant(rows[list(names)])).fit(disp=0).predict()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"controls": 2},
        {"controls": (1, 3), "near_fine": "site", "almost_exact": "g"},
        {"controls": "full"},
    ],
)
def test_no_comparison_lies_beyond_the_caliper(options):
    rows = confounded(0).assign(site=np.arange(600) % 3, g=np.arange(600) % 2)
    found = asm.match(unmatched(rows, "x"), caliper=0.05, **options)
    e, pairs = propensities(rows, "x"), edges(found)
    assert np.abs(e[pairs["row_x"]] - e[pairs["row_y"]]).max() <= 0.05 * e.std(ddof=1)
    kept, treated = pairs["row_x"].nunique(), rows["z"].sum()
    assert found.treated_left_out == treated - kept > 0
    assert f"Left out {treated - kept} of {treated} treated units" in repr(found)
    bounds = found.study.bounds()
    assert f"ATT of z on y among the matched treated ({kept} of {treated})" in repr(bounds)
    means = found.to_frame().groupby("z")["x"].mean()
    assert found.balance().to_frame()["kept_mean"][0] == pytest.approx(means[1])


@pytest.mark.filterwarnings("ignore")  # some of these tiny samples are separated, and skipped
@given(st.integers(0, 10_000), st.sampled_from([1, 2]), st.booleans())
def test_the_most_units_are_kept_at_the_least_distance(seed, controls, fine):
    rows = people(seed, 3, 7, 9)
    e = propensities(rows, "ab")
    assume(e.min() > 0.01 and e.max() < 0.99 and e.std() > 0.01)
    allowed = np.abs(e[:3, None] - e[3:]) <= 0.6 * e.std(ddof=1)
    assume(allowed.any())
    owners = np.array(list(itertools.product(range(4), repeat=7)))
    chosen = owners[:, None, :] == np.arange(3)[:, None]
    chosen = chosen[(chosen.sum(axis=2) <= controls).all(axis=1) & (chosen <= allowed).all((1, 2))]
    found = asm.match(unmatched(rows, "ab"), caliper=0.6, controls=controls, near_fine=["g"] * fine)
    ours = np.zeros((3, 7), bool)
    ours[edges(found)["row_x"], edges(found)["row_y"] - 3] = True
    kept, g, costs = ours.any(axis=1), np.eye(2)[rows["g"]], distances(rows)
    assert kept.sum() == chosen.any(axis=2).sum(axis=1).max()
    if controls > 1 or fine:  # the best pairs settle who is kept
        chosen = chosen[(chosen.any(axis=2) == kept).all(axis=1)]

    def merits(match):
        short = np.maximum(controls * g[:3][kept].sum(axis=0) - match.sum(axis=0) @ g[3:], 0)
        return -match.sum(), fine * short.sum(), (match * costs).sum()

    assert merits(ours) == pytest.approx(min(map(merits, chosen)))


def test_a_soft_caliper_keeps_everyone_and_counts_who_is_beyond_it():
    rows = confounded(0)
    found = asm.match(unmatched(rows, "x"), caliper=0.2, caliper_penalty=1000)
    e, pairs = propensities(rows, "x"), edges(found)
    beyond = (np.abs(e[pairs["row_x"]] - e[pairs["row_y"]]) > 0.2 * e.std(ddof=1)).sum()
    assert found.treated_left_out == 0
    said = repr(found.study.bounds())
    assert f"{beyond} of {rows['z'].sum()} treated-control comparisons lie beyond" in said
    assert said.startswith("ATT of z on y: ")


def test_the_propensity_takes_the_studys_terms():
    rows = confounded(3).assign(square=lambda rows: rows["x"] ** 2)
    rows["z"] = (np.random.default_rng(0).random(600) < 0.1 + 0.6 * (rows["square"] > 1)) * 1
    pairs = edges(asm.match(unmatched(rows, "x", terms="x + I(x**2)"), caliper=0.02))
    e = propensities(rows, ["x", "square"])
    assert np.abs(e[pairs["row_x"]] - e[pairs["row_y"]]).max() <= 0.02 * e.std(ddof=1)


def test_a_caliper_lets_the_treated_outnumber_the_controls():
    rows = confounded(1).assign(z=lambda rows: 1 - rows["z"])
    found = asm.match(unmatched(rows, "x"), caliper=0.2)
    assert found.treated_left_out >= 2 * rows["z"].sum() - len(rows) > 0


def test_a_caliper_that_no_one_meets_is_refused():
    rows = pd.DataFrame({"x": np.arange(40.0), "y": 0.0}).assign(z=lambda rows: rows["x"] > 25)
    with pytest.raises(asm.Refused, match="do not overlap in 'x'"):
        asm.match(unmatched(rows, "x"), caliper=0.2)


def test_pairs_formed_again_within_leaves_keep_the_caliper():
    rows = confounded(2, 1000).assign(g=np.arange(1000) % 2)
    tested = []
    for penalty in (None, 1000):
        found = asm.match(unmatched(rows, "x"), caliper=0.01, caliper_penalty=penalty)
        groups = found.study.relax(asm.Rosenbaum()).subgroups(asm.HSR(["g"], complexity=1))
        tested.append(groups.at(Gamma=1)["sets"].sum())
    e, treated = propensities(rows, "x"), rows["z"] == 1
    reachable = (np.abs(e[treated][:, None] - e[~treated]) <= 0.01 * e.std(ddof=1)).any(axis=1)
    assert tested[0] <= reachable.sum() < tested[1]
