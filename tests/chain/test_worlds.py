"""In a known world with two or three biases, the set at the true parameters holds the truth."""

from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import assumptio as asm
from tests.chain.worlds import CONFOUNDING, MISREAD, MISSING, compatible, world

BIASES = (*CONFOUNDING, *MISSING, *MISREAD, "selected")
STATED = {"binary", "at random", "shift", "y", "t", "c", "selected"}
RISKS_ONLY = {"y", "y at least", "binary", "ratio"}
LEVELS = (1, 2.5, 4, 7)
ESTIMANDS = (asm.ATE, asm.RiskRatio, asm.ATT, asm.OddsRatio)
PAIRS = [pair for pair in combinations(BIASES, 2) if compatible(pair)]
PAST_THE_LIMIT = [
    *((lost, "y at least", "c at least") for lost in ("at random", "shift", "dropout", "worst")),
    *((lost, "c at least", "selected") for lost in ("dropout", "worst")),
]
# Limits on both the treatment and a covariate have too many extreme cases to take a third.
TRIPLES = [
    triple
    for triple in combinations(BIASES, 3)
    if compatible(triple)
    and not {"t at least", "c at least"} <= set(triple)
    and triple not in PAST_THE_LIMIT
]


def check(made, biases, estimand):
    found, truth = made.at_truth(estimand), made.truth(estimand)
    assert found.lower - 1e-9 <= truth <= found.upper + 1e-9
    if set(biases) <= STATED:
        assert found.pieces[0] == pytest.approx([truth, truth], abs=1e-9)
        assert found.sharpness == "sharp"


@pytest.mark.parametrize(("seed", "biases"), list(enumerate(PAIRS)), ids=str)
def test_every_two(seed, biases):
    check(world(seed, biases), biases, ESTIMANDS[seed % 4])
    if RISKS_ONLY.isdisjoint(biases):
        check(world(seed, biases, LEVELS), biases, ESTIMANDS[seed % 3])


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from(TRIPLES), st.sampled_from(ESTIMANDS))
def test_any_three(seed, biases, estimand):
    check(world(seed, biases), biases, estimand)


@pytest.mark.parametrize("biases", PAST_THE_LIMIT, ids=str)
def test_too_many_extreme_cases_are_refused(biases):
    with pytest.raises(asm.Refused, match="more than 256 extreme cases"):
        world(0, biases).at_truth(asm.ATE)


@pytest.mark.parametrize("biases", [p for p in PAIRS if set(p) <= STATED], ids=str)
def test_refitted_regressions_find_the_truth_too(biases):
    """Saturated regressions on the rewritten rows are a second way to the same point."""
    made = world(7, biases)
    found = made.at_truth(asm.ATE, estimator=asm.Standardized(), terms="x * c")
    assert found.lower == pytest.approx(made.truth(asm.ATE), abs=1e-8)
