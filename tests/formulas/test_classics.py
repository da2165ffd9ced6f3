"""Published results, each from its declaration alone."""

import pytest
import sympy

import assumptio as asm
from benchmarks import classic_formulas as classics
from benchmarks.classic_formulas import ATE, CLASSICS, M_GRAPH, T, Y
from tests import reference


@pytest.mark.parametrize("declare", CLASSICS, ids=lambda each: each.__name__)
def test_it_is_the_published_form_and_hardly_longer(declare):
    formula, published = declare()
    assert not formula.steps
    for ours, theirs in classics.ends(formula, published):
        assert classics.is_equal(ours, theirs)
        assert sympy.count_ops(ours) <= 1.5 * sympy.count_ops(theirs)


@pytest.mark.parametrize("standardized", [False, True])
def test_m_bias_is_short(standardized):
    bias = asm.Study(M_GRAPH, ATE).bias(asm.OLS(["M"]), standardized=standardized)
    assert len(bias.latex()) < 200


def test_the_reference_values():
    case = reference.case("epidemiology", "bias-formulas")
    given, settings, expected = (case[part] for part in ("inputs", "settings", "expected"))
    risks = {asm.P(Y == 1, t == T): given[f"p{t}"] for t in (0, 1)}

    rates = {
        f"{rate}_{t}": settings["outcome"][rate][t]
        for rate in ("sensitivity", "specificity")
        for t in (0, 1)
    }
    bias = classics.misread_outcome()[0].evaluate(risks, **rates)
    assert bias == pytest.approx(expected["outcome_rd_bias"], rel=1e-6)

    rates = {rate: settings["exposure"][rate] for rate in ("sensitivity", "specificity")}
    factor = classics.misread_exposure()[0].evaluate(
        {asm.P(T == 1): given["exposed_share"]}, **rates
    )
    assert factor == pytest.approx(expected["exposure_rd_factor"], rel=1e-6)

    r0, r1 = settings["selection"]["case_to_noncase_ratio_by_t"]
    factor = classics.selection()[0].evaluate(risks, p_00=0.5, p_01=r0 / 2, p_10=0.3, p_11=0.3 * r1)
    assert factor == pytest.approx(expected["selection_rr_factor"], rel=1e-6)
