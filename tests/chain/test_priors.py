"""Probabilistic bias analysis, and E-values for several biases at once."""

import numpy as np
import pytest
from scipy import stats

import assumptio as asm
from tests import reference
from tests.chain.test_reference import case, study

PAIRS = [(f"{rate}_0", f"{rate}_1") for rate in ("sensitivity", "specificity")]


def percentiles(posterior):
    lower, upper = posterior.interval(0.95)
    return [lower, posterior.median, upper]


@pytest.mark.parametrize(("key", "estimand"), [("rr", asm.RiskRatio), ("or", asm.OddsRatio)])
def test_trapezoids_with_a_copula(key, estimand):
    recorded = case("priors-trapezoid-copula")
    expected = recorded["expected"]
    prior = {
        f"{rate}_{level}": asm.Trapezoid(*law["trapezoid"])
        for rate in ("sensitivity", "specificity")
        for level, law in enumerate(recorded["settings"][rate])
    }
    model = study(recorded["inputs"], estimand).relax(asm.Misclassified("t", by="y"))
    found = model.posterior(prior, correlation=dict.fromkeys(PAIRS, 0.8))
    assert percentiles(found) == pytest.approx(expected[f"{key}_total"], rel=0.01)
    assert percentiles(found.systematic) == pytest.approx(expected[f"{key}_systematic"], rel=0.01)
    assert found.refuted == expected["infeasible_share"]
    if key == "rr":
        independent = percentiles(model.posterior(prior).systematic)
        assert independent == pytest.approx(expected["rr_systematic_if_independent"], rel=0.01)


def test_the_refuted_share_is_reported():
    recorded = case("priors-beta-infeasible")
    expected = recorded["expected"]
    prior = {
        rate: stats.beta(*recorded["settings"][rate]["beta"])
        for rate in ("sensitivity", "specificity")
    }
    found = study(recorded["inputs"], asm.RiskRatio).relax(asm.Misclassified("y")).posterior(prior)
    assert found.refuted == pytest.approx(expected["infeasible_share"], abs=0.005)
    *others, upper = percentiles(found.systematic)
    assert others == pytest.approx(expected["rr_systematic"][:2], rel=0.01)
    assert upper == pytest.approx(expected["rr_systematic"][2], rel=0.1)
    assert "refute 32." in repr(found)


def test_a_trapezoid_is_scipys():
    shares = np.linspace(0, 1, 41)
    theirs = stats.trapezoid(0.25, 0.5, loc=2, scale=4).ppf(shares)
    assert asm.Trapezoid(2, 3, 4, 6).ppf(shares) == pytest.approx(theirs)


def test_correlated_normal_priors_add_their_covariance():
    a, b = asm.Parameter("a"), asm.Parameter("b")
    model = asm.published(2.0, se=0.5).relax(asm.Bias(a), asm.Bias(b))
    found = model.posterior(
        {"a": stats.norm(0, 1), "b": stats.norm(0, 2)}, correlation={("b", "a"): -0.6}
    )
    assert found.sd == pytest.approx(np.sqrt(0.25 + 1 + 4 - 2 * 0.6 * 2), rel=1e-6)


@pytest.mark.parametrize(
    ("correlation", "message"),
    [
        ({("a", "d"): 0.5}, "'d', which has no distribution"),
        ({("a", "a"): 0.5}, "pair of two"),
        ({("a", "b"): 1.5}, "at most 1"),
        ({("a", "b"): 0.9, ("a", "c"): 0.9}, "No distribution has these"),
        ({("a", "b"): 0.1, ("b", "a"): 0.2}, "two values"),
        (0.8, "for pairs of parameters"),
    ],
)
def test_bad_correlations(correlation, message):
    model = asm.published(2.0).relax(asm.Bias(sum(map(asm.Parameter, "abc"))))
    with pytest.raises(asm.InputError, match=message):
        model.posterior(dict.fromkeys("abc", stats.norm()), correlation=correlation)


BIASES = {
    "confounding": asm.RiskRatioConfounder(),
    "selection": asm.RiskRatioSelection(),
    "selection_increased_risk": asm.RiskRatioSelection(same_direction=True),
    "selection_s_equals_u": asm.RiskRatioSelection(direct=True),
    "selected_population": None,  # the confounder's own factor covers it
    "outcome_misclassification": asm.RiskRatioMisclassification(),
    "exposure_misclassification": asm.RiskRatioMisclassification("treatment"),
    "exposure_misclassification_rare": asm.RiskRatioMisclassification(
        "treatment", rare_treatment=True
    ),
}


@pytest.mark.parametrize("position", range(7))
def test_multi_bias(position):
    recorded = reference.case("confounding", "multi-bias")
    given, expected = recorded["data"][position], recorded["expected"][position]
    biases = [BIASES[name] for name in given["biases"] if BIASES[name]]
    model = asm.published(given["rr"], scale="RR").relax(*biases)
    for found in (asm.evalue(given["rr"], biases=biases), model.robustness()):
        assert found.value == pytest.approx(expected["evalue"], abs=2e-4)
    if "bound" in expected:
        values = np.hstack(list(given["parameters"].values()))
        if "exposure_misclassification" in given["biases"]:
            values[-1] **= 0.5
        bounds = model.at(**dict(zip((p.name for p in model.parameters), values, strict=True)))
        assert given["rr"] / bounds.lower == pytest.approx(expected["bound"])
        assert model.formula().evaluate(bounds.at) == pytest.approx(bounds.pieces[0])


def test_multi_bias_on_rows_is_that_of_their_ratio():
    rows = study(case("selection")["inputs"], asm.RiskRatio)
    biases = [asm.RiskRatioConfounder(), asm.RiskRatioSelection(), asm.RiskRatioMisclassification()]
    value = rows.relax(*biases).robustness(0.95).value
    assert value**7 / (2 * value - 1) ** 3 == pytest.approx(rows.bounds().ci().lower)
