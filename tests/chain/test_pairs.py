"""Every two relaxations combine, or are refused for a reason; and the manual says which."""

import re
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

import assumptio as asm
from tests.chain.pairs import DOUBTS, model, study_for

MANUAL = (Path(__file__).parents[2] / "docs/combining.md").read_text(encoding="utf-8")
HEAD, _, *LINES = (
    [cell.strip() for cell in line.split("|")[1:-1]] for line in re.findall(r"^\|.*", MANUAL, re.M)
)
TABLE = {
    (row, column): cell == "yes"
    for row, *cells in LINES
    for column, cell in zip(HEAD[1:], cells, strict=True)
}
STEPS = [row for row, *_ in LINES]
MISSING = {"OutcomeShift", "MSM(of=)", "worst case"}
STATED = {"Bias", "FixedGap", "BiasFactor"}
REASONS = (
    "count the same (hidden )?bias twice|same hidden bias would count twice|defined for one distribution|"
    "must rise with each outcome|restores only the covariances|fixes only covariances|is a ratio|"
    "is a difference|its bias is additive|needs a graph and a difference"
)


def one_doubt(a, b):
    """Whether they are two ways of stating one thing, so that no study has both."""
    return a[:15] == b[:15] or ("worst case" in (a, b) and {a, b} <= MISSING)


def promised(a, b):
    """Whether the manual says that two relaxations combine."""
    pair = {a, b}
    if (a, b) in TABLE or (b, a) in TABLE:
        return TABLE.get((a, b), TABLE.get((b, a)))
    if pair <= set(STEPS):
        return not pair <= MISSING
    if "Mismeasured" in pair:
        (other,) = pair - {"Mismeasured"}
        values = TABLE.get((other, "PartialR2")) or other == "worst case"
        return bool(values) or other in ("PartialR2", "Confounder", "Bias", "FixedGap")
    if "BiasFactor" in pair:
        return bool(pair & {"BinaryConfounder", "RiskRatioConfounder", "MSM", "Violated"})
    return bool(pair & STATED) or pair == {"MSM", "Violated"}


PAIRS = [pair for pair in combinations(DOUBTS, 2) if not one_doubt(*pair)]
COMBINING = [pair for pair in PAIRS if promised(*pair)]


def numbers(fitted, *names):
    bounds = fitted.at(**{k: v for name in names for k, v in DOUBTS[name].values.items()})
    return np.array([bounds.lower, bounds.upper, bounds.ci().lower, bounds.ci().upper])


def check(pair, **options):
    study = study_for(pair, **options)
    both = model(study, *pair)
    assert np.isfinite(numbers(both, *pair)).all()
    assert len(both.explain().chain) >= 1
    # A share of violators, even of 0, keeps confounding that the others start by denying.
    for one, other in (pair, pair[::-1]):
        denied = "Violated" in pair and bool(set(pair) & (STATED | {"MSM"}))
        if DOUBTS[other].relaxation is not None and not denied:
            together, alone = numbers(both, one), numbers(model(study, one), one)
            assert together[:2] == pytest.approx(alone[:2], abs=1e-9)
            assert together[2:] == pytest.approx(alone[2:], abs=1e-6)


@pytest.mark.parametrize("pair", COMBINING, ids=" + ".join)
def test_with_either_neutral_the_pair_is_the_other_alone(pair):
    check(pair)


@cache
def early_pairs(binary):
    solvers = {"MSM", "VarianceShares", "BinaryConfounder"}
    pairs = [p for p in COMBINING if set(p) <= {*STEPS, *solvers} and p[0] in STEPS]
    return [p for p in pairs if binary or not any("binary" in DOUBTS[name].needs for name in p)]


@pytest.mark.parametrize(
    ("pair", "binary"),
    [(pair, binary) for binary in (True, False) for pair in early_pairs(binary)[binary::4]],
    ids=str,
)
def test_so_it_is_with_learners(pair, binary):
    check(pair, learners=True, binary=binary)


@pytest.mark.parametrize("pair", [p for p in PAIRS if p not in COMBINING], ids=" + ".join)
def test_the_rest_are_refused_with_a_reason(pair):
    with pytest.raises(asm.Refused, match=REASONS):
        model(study_for(pair), *pair)


def test_the_order_of_declaring_them_does_not_matter():
    names = ["Bias", "MSM", "OutcomeShift", "Selected", "Misclassified(y)"]
    study = study_for(names)
    forward, backward = model(study, *names), model(study, *names[::-1])
    assert numbers(forward, *names) == pytest.approx(numbers(backward, *names), abs=1e-12)
    assert [p.name for p in forward.parameters][:3] == ["bias", "Lambda", "shift"]
    steps = [link.stage for link in forward.explain().chain]
    assert steps == ["measurement", "missingness", "selection", "identification", "stated bias"]
