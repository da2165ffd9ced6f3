"""Formulas, checked by evaluating them against the programs and the textbooks."""

import pickle
from itertools import product

import numpy as np
import pytest

import assumptio as asm
from tests.convex.tables import (
    ATE,
    COMPLIANT,
    CONFOUNDED,
    DEFIERS,
    DIRECT,
    INSTRUMENT,
    MONOTONE,
    X,
    Y,
    Z,
    confounded,
    study,
    wages,
)


def shares(counts):
    table = np.reshape(counts, (2, 2, 2))
    table = table / table.sum(axis=(1, 2), keepdims=True)
    return {
        asm.P((x == X) & (y == Y), z == Z): table[z, x, y] for z, x, y in product((0, 1), repeat=3)
    }


def test_balke_and_pearl_without_data():
    formula = asm.Study(INSTRUMENT, ATE).formula()
    assert len(formula.lower.terms) == len(formula.upper.terms) == 8
    assert r"\max" in formula.latex()
    assert formula.evaluate(shares(COMPLIANT)) == pytest.approx((0.3, 0.7))
    for counts in np.random.default_rng(0).integers(20, 100, (10, 8)):
        assert formula.evaluate(shares(counts)) == pytest.approx(study(counts).bounds().pieces[0])


@pytest.mark.parametrize(
    "rule, estimand",
    [(DIRECT, asm.E(Y(X=1, Z=0) - Y(X=0, Z=0))), (DEFIERS, ATE), (asm.MTR(), ATE)],
    ids=str,
)
def test_a_share_is_a_symbol(rule, estimand):
    formula = asm.Study(INSTRUMENT, estimand).relax(asm.Violated(rule)).formula()
    model = study(MONOTONE, estimand=estimand).relax(asm.Violated(rule))
    for share in (0, 0.03, 0.2, 1):
        found = formula.evaluate(shares(MONOTONE), share=share)
        assert found == pytest.approx(model.at(share=share).pieces[0], abs=1e-9)


def test_terms_that_change_with_the_data_need_data():
    with pytest.raises(asm.Refused, match=r"change with P\(Z = 0\)"):
        asm.Study(INSTRUMENT, ATE).relax(asm.Violated(DIRECT)).formula()
    model = study(COMPLIANT).relax(asm.Violated(DIRECT))
    for share in (0, 0.1, 0.6):
        found = model.formula().evaluate(share=share)
        assert found == pytest.approx(model.at(share=share).pieces[0], abs=1e-9)


def test_no_defiers_give_the_wald_ratio():
    formula = asm.Study(INSTRUMENT, asm.LATE("X", "Y", instrument="Z"), assume=DEFIERS).formula()
    values = shares(MONOTONE)
    assert np.ravel(formula.evaluate(values)) == pytest.approx((0.6 - 0.4) / (0.8 - 0.4))


@pytest.mark.parametrize("estimand", [asm.ATE, asm.ATT])
@pytest.mark.parametrize("contrast", [(0, 1), (0, 2), (2, 1)])
@pytest.mark.parametrize(
    "assume",
    [
        [],
        [asm.MTR()],
        [asm.MTR(decreasing=True)],
        [asm.MTS(given=())],
        [asm.MTS(given="V", decreasing=True)],
        [asm.MTR(), asm.MTS(given="V")],
        [asm.MIV("V")],
        [asm.MeanIndependent("V")],
    ],
    ids=str,
)
def test_formulas_in_means_equal_the_program(estimand, contrast, assume):
    graph, assume = "V -> {X Y}; X -> Y; X <-> Y", [asm.Support(0, 10), *assume]
    declared = asm.Study(graph, estimand("X", "Y", contrast=contrast), data=wages(), assume=assume)
    assert declared.formula().evaluate() == pytest.approx(declared.bounds().pieces[0], abs=1e-9)


def test_manski_without_data():
    formula = asm.Study(CONFOUNDED, ATE, assume=asm.Support(0, 10)).formula()
    values = {asm.P(X == 1): 0.3, asm.P(X == 0): 0.7, asm.E(Y, X == 1): 7, asm.E(Y, X == 0): 4}
    assert formula.evaluate(values) == pytest.approx((2.1 - 2.8 - 3, 2.1 + 7 - 2.8))


def test_the_msm_in_lambda():
    model = confounded([420, 180, 160, 240]).relax(asm.MSM())
    for odds in (1, 1.3, 2, 10):
        found = model.formula().evaluate(Lambda=odds)
        assert found == pytest.approx(model.at(Lambda=odds).pieces[0], abs=1e-9)


def test_past_the_budget_the_active_term_is_given():
    counts = np.random.default_rng(0).integers(50, 100, (2, 64))
    first = study(counts[0], asm.Levels("Y", range(4)), levels=(4, 4, 4))
    formula = first.formula()
    assert len(formula.terms) == 2
    assert "only the term active at the data" in formula.notes[0]
    assert formula.evaluate() == pytest.approx(first.bounds().pieces[0], abs=1e-9)
    table = (counts[1].reshape(4, -1) / counts[1].reshape(4, -1).sum(axis=1)[:, None]).ravel()
    keys = [asm.P((x == X) & (y == Y), z == Z) for z, x, y in product(range(4), repeat=3)]
    with pytest.raises(asm.Refused, match="one term active at the data.*at another P"):
        formula.evaluate(dict(zip(keys, table, strict=True)))
    with pytest.raises(asm.Refused, match="budget"):
        asm.Study(INSTRUMENT, ATE, assume=[asm.Levels(v, range(3)) for v in "ZXY"]).formula()


def test_one_term_evaluates_only_where_it_is_the_end():
    late = asm.LATE("X", "Y", instrument="Z")
    model = study(MONOTONE, estimand=late).relax(asm.Violated(DEFIERS))
    formula, refused = model.formula(), []
    assert "only the term active" in formula.notes[0]
    for share in (0, 0.001, 0.01, 0.05, 0.2, 0.5):
        for found, values in ((formula, {"share": share}), (model.fix(share=share).formula(), {})):
            try:
                ends = found.evaluate(values)
            except asm.Refused:
                refused.append(share)
            else:
                assert ends == pytest.approx(model.at(share=share).pieces[0], abs=1e-9)
    assert 0 not in refused
    with pytest.raises(asm.Refused, match="share = 0.5 it is no longer the end"):
        pickle.loads(pickle.dumps(formula)).evaluate(share=np.array([0, 0.5]))


def test_a_quantity_that_the_coefficients_hold_cannot_be_changed():
    model = study(COMPLIANT).relax(asm.Violated(DIRECT))
    formula = model.formula()
    assert formula.evaluate(share=0.1) == pytest.approx(model.at(share=0.1).pieces[0])
    with pytest.raises(asm.Refused, match="coefficients hold"):
        formula.evaluate({asm.P(Z == 1): 0.3}, share=0.1)
