"""Every reference case of the family that is linear or linear-fractional."""

import numpy as np
import pandas as pd
import pytest

import assumptio as asm
from tests import reference

Z, X, M, Y = map(asm.Var, "ZXMY")
RISK_DIFFERENCE = asm.P(Y(X=1) == 1) - asm.P(Y(X=0) == 1)
ATE = asm.ATE("X", "Y")
DEFIERS = asm.P((X(Z=0) == 1) & (X(Z=1) == 0))

PROGRAMS = {
    "confounded-ate": (ATE, []),
    "confounded-ate-mtr": (ATE, [asm.MTR()]),
    "three-level-mtr": (asm.ATE("X", "Y", contrast=(1, 2)), [asm.MTR()]),
    "iv-vitamin-a": (ATE, []),
    "iv-222": (ATE, []),
    "iv-222-no-defiers": (ATE, [asm.Monotone("Z", "X")]),
    "iv-222-mtr": (ATE, [asm.MTR()]),
    "iv-222-pns": (asm.PNS("X", "Y"), []),
    "iv-322": (ATE, []),
    "iv-422": (ATE, []),
    "iv-232": (ATE, []),
    "iv-223": (RISK_DIFFERENCE, []),
    "iv-333-numeric": (RISK_DIFFERENCE, []),
    "mediation-nde": (asm.NDE("X", "Y", mediator="M"), []),
    "mediation-cde": (asm.CDE("X", "Y", mediator="M", at=0), []),
    "mismeasured-outcome": (ATE, [asm.Monotone("Y", "W")]),
    "late-defier-share": (asm.LATE("X", "Y", instrument="Z"), [asm.Restrict(DEFIERS <= 0.05)]),
    "iv-risk-ratio": (asm.RiskRatio("X", "Y"), []),
    "effect-given-observed-mediator": (asm.ATE("X", "Y", given=M == 1), []),
}
MEANS = {
    "manski-att": (asm.ATT("X", "Y"), []),
    "mts": (ATE, [asm.MTS()]),
    "mtr-mts": (ATE, [asm.MTR(), asm.MTS()]),
    "miv": (ATE, [asm.MIV("V")]),
    "mean-independent-iv": (ATE, [asm.MeanIndependent("V")]),
    "miv-mtr": (ATE, [asm.MIV("V"), asm.MTR()]),
    "miv-marginal-mts": (ATE, [asm.MIV("V"), asm.MTS(given=())]),
}


def study_of(name, estimand, assume=()):
    case = reference.case("bounds", name)
    settings, table = case["settings"], case["data"]
    edges = settings.get("edges", ["X->Y", *["V->{X Y}"] * ("V" in table["columns"])])
    hidden = ["<->".join(pair) for pair in settings.get("latent_groups", [["X", "Y"]])]
    graph = asm.Graph("; ".join([*edges, *hidden]), latent=settings.get("unobserved", ()))
    data = asm.Data(pd.DataFrame(table["rows"], columns=table["columns"]), counts="count")
    return asm.Study(graph, estimand, data=data, assume=assume), case


def check(bounds, case):
    expected = case["expected"]["lower"], case["expected"]["upper"]
    assert (bounds.lower, bounds.upper) == pytest.approx(expected, abs=case["tolerance"])
    assert bounds.sharpness == "sharp"
    proof = bounds.certificate()
    assert proof.verify()
    assert (proof.lower, proof.upper) == pytest.approx(bounds.pieces[0], abs=1e-9)


def term_values(end):
    return sorted(float(term.xreplace(end.values)) for term in end.terms)


@pytest.mark.parametrize("name", [*PROGRAMS, *MEANS])
def test_bounds_proofs_and_terms(name):
    study, case = study_of(name, *(PROGRAMS | MEANS)[name])
    bounds, expected = study.bounds(), case["expected"]
    check(bounds, case)
    assert [p.solve("HIGHS") for p in study.relax().program()] == pytest.approx(bounds.pieces[0])
    limits = bounds.ci()
    assert limits.lower <= bounds.lower <= bounds.upper <= limits.upper
    if name == "iv-333-numeric":
        return
    formula = study.formula()
    assert formula.evaluate() == pytest.approx(bounds.pieces[0], abs=1e-9)
    for side, end in (("lower", formula.lower), ("upper", formula.upper)):
        if f"n_{side}_terms" in expected:
            assert len(end.terms) == expected[f"n_{side}_terms"]
            assert term_values(end) == pytest.approx(
                expected[f"{side}_term_values_sorted"], abs=1e-9
            )


def test_vitamin_a_risks():
    for estimand, key in (
        (asm.P(Y(X=0) == 1), "P[Y(X=0)=1]"),
        (asm.P(Y(X=1) == 1), "P[Y(X=1)=1]"),
        (asm.RiskRatio("X", "Y"), "risk_ratio"),
    ):
        study, case = study_of("iv-vitamin-a", estimand)
        assert study.bounds().pieces[0] == pytest.approx(case["expected"][key], abs=1e-9)


def test_refuted_instrument():
    study, case = study_of("iv-222-refuted", ATE)
    bounds, expected = study.bounds(), case["expected"]
    assert bounds.empty
    assert bounds.certificate().verify()
    assert study.formula().evaluate() == pytest.approx(
        (expected["largest_lower_term"], expected["smallest_upper_term"])
    )
    found = bounds.refutation
    assert found.conflict == (asm.NoEdge("Z", "Y"),)
    assert found.relaxations == {asm.NoEdge("Z", "Y"): pytest.approx(0.2)}
    assert found.excess == pytest.approx(0.2)


def test_shares():
    study, case = study_of("iv-direct-effect-share", ATE)
    check(study.relax(asm.Violated(asm.NoEdge("Z", "Y"))).at(share=0.1), case)
    study, case = study_of("late-defier-share", asm.LATE("X", "Y", instrument="Z"))
    check(study.relax(asm.Violated(asm.Monotone("Z", "X"))).at(share=0.05), case)


def test_moments():
    case = reference.case("bounds", "manski-textbook-problem-6")
    keys = {"P(X=1)": asm.P(X == 1), "E[Y|X=1]": asm.E(Y, X == 1), "E[Y|X=0]": asm.E(Y, X == 0)}
    data = asm.Moments({keys[key]: value for key, value in case["data"].items()})
    study = asm.Study("X -> Y; X <-> Y", ATE, data=data, assume=asm.Support(0, 10))
    check(study.bounds(), case)
    assert np.isclose(study.assuming(asm.MTR(), asm.MTS()).bounds().upper, 2.5)
