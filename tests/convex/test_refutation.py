"""Empty sets: the conflict, the inequality, the least relaxation, and the verdict."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

import assumptio as asm
from tests.convex.tables import (
    ATE,
    COMPLIANT,
    DEFIERS,
    DIRECT,
    INSTRUMENT,
    X,
    Y,
    cells,
    confounded,
    study,
)

FALLING = [200, 300, 300, 200]
BROKEN = np.array([70, 10, 10, 10, 10, 50, 20, 20])  # P(00|0) + P(01|1) = 1.2


def test_a_set_that_is_not_empty_has_no_refutation():
    assert study(COMPLIANT).bounds().refutation is None


def test_the_instrumental_inequality():
    bounds = study(10 * BROKEN).bounds()
    found = bounds.refutation
    assert (found.conflict, found.status) == ((DIRECT,), "rejected")
    assert found.excess == pytest.approx(0.2)
    assert {str(each) for each in found.inequality.free_symbols} == {
        "P(X = 0 and Y = 0 | Z = 0)",
        "P(X = 0 and Y = 1 | Z = 1)",
    }
    assert found.inequality.rhs == 1
    assert bounds.ci().empty
    assert not bounds.supports(asm.Above(-5))


def test_the_least_relaxation_is_where_the_set_begins():
    least = study(BROKEN).bounds().refutation.relaxations[DIRECT]
    exact = asm.Population(cells(BROKEN / 200), probability="n")
    model = asm.Study(INSTRUMENT, ATE, data=exact).relax(asm.Violated(DIRECT))
    assert least == pytest.approx(0.2)
    assert model.at(share=least - 1e-6).empty
    assert not model.at(share=least + 1e-9).empty
    assert model.at(share=0.1).refutation.relaxations[DIRECT] == pytest.approx(least)


def test_a_near_miss_is_within_noise_and_keeps_its_interval():
    near = np.array([60, 15, 15, 10, 18, 42, 15, 25])
    bounds = study(near).bounds()
    assert (bounds.empty, bounds.refutation.status) == (False, "within noise")
    assert "nearest" in bounds.reason
    assert bounds.ci().lower < bounds.ci().upper
    assert study(1000 * near).bounds().refutation.status == "rejected"
    exact = asm.Population(cells(near / near.sum()), probability="n")
    assert asm.Study(INSTRUMENT, ATE, data=exact).bounds().refutation.rejected


@pytest.mark.parametrize(
    ("counts", "odds"),
    [
        ([30, 74, 37, 9, 6, 21, 17, 6, 10, 22, 10, 4, 18, 50, 59, 27], 1.0000000031622776),
        ([29, 80, 32, 9, 5, 21, 18, 6, 9, 22, 11, 4, 17, 54, 57, 26], 1.000000001),
        ([29, 80, 32, 9, 5, 21, 18, 6, 9, 22, 11, 4, 17, 54, 57, 26], 1.0000001),
    ],
)
def test_a_nearest_fit_with_almost_no_interior_is_close_to_that_with_none(counts, odds):
    table = pd.DataFrame(product((0, 1), (0, 1), range(4)), columns=["z", "t", "y"])
    model = asm.Study(
        "z -> t -> y; t <-> y",
        asm.LATE("t", "y", instrument="z"),
        data=table.loc[table.index.repeat(counts)],
        assume=asm.Monotone("z", "t"),
    ).relax(asm.MSM())
    bounds = model.at(Lambda=odds)
    np.testing.assert_allclose(bounds.pieces, model.at(Lambda=1).pieces, atol=1e-5)
    assert bounds.ci().lower < bounds.lower <= bounds.upper < bounds.ci().upper


def test_the_conflict_is_minimal():
    idle = [asm.Restrict(asm.E(Y(X=0)) <= 0.99), asm.Always((Y(X=0) >= 0) | (X == 1))]
    found = confounded(FALLING, idle[0], asm.MTR(), idle[1], asm.MTS()).bounds().refutation
    assert set(found.conflict) == {asm.MTR(), asm.MTS()}
    assert found.relaxations == pytest.approx({asm.MTR(): 0.2, asm.MTS(): 0.2})
    assert found.to_frame()["by"].tolist() == ["share", "slack"]
    for each in found.conflict:
        assert not confounded(FALLING, *idle, each).bounds().empty


def test_defiers_conflict_with_the_exclusion():
    counts = [300, 200, 100, 400, 100, 100, 500, 300]  # P(11|z) falls from 0.4 to 0.3
    found = study(counts, DEFIERS).bounds().refutation
    assert set(found.conflict) == {DEFIERS, DIRECT}
    assert found.relaxations[DEFIERS] == pytest.approx(0.1)


def test_the_least_lambda():
    found = confounded([240, 360, 240, 160], asm.MTR()).relax(asm.MSM()).at(Lambda=1.2).refutation
    assert found.relaxations[asm.NoConfounding("X", "Y")] == pytest.approx(1.5, abs=1e-6)


def test_emptiness_is_proved():
    proof = confounded(FALLING, asm.MTR(), asm.MTS()).bounds().certificate()
    assert proof.empty
    assert proof.verify()
    assert not replace(proof, lower_multipliers=tuple(-y for y in proof.lower_multipliers)).verify()
    with pytest.raises(asm.Refused, match="empty"):
        confounded(FALLING, asm.MTR(), asm.MTS()).bounds().witness("lower")


def test_an_estimand_with_no_one_in_it_is_not_a_refutation():
    late = asm.LATE("X", "Y", instrument="Z")
    bounds = study([30, 20, 20, 30] * 2, DEFIERS, estimand=late).bounds()
    assert (bounds.empty, bounds.refutation) == (True, None)
    assert "undefined" in bounds.reason
