"""E-values of published results."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

import assumptio as asm

DIAGONAL = asm.Along(lambda s: {"rr_tu": 1 + s, "rr_uy": 1 + s}, end=30)
SCALES = [
    {"scale": "RR"},
    {"scale": "OR", "rare": False},
    {"scale": "HR", "rare": False},
    {"scale": "SMD"},
    {"scale": "difference", "sd": 3, "dof": 12},
]


def model_of(estimate, **options):
    return asm.published(estimate, **{"scale": "RR"} | options).relax(asm.RiskRatioConfounder())


@pytest.mark.parametrize(
    "name",
    ["textbook-evalues", "evalue-rr-protective-and-targets", "evalue-or-hr", "evalue-continuous"],
)
def test_reference_e_values(case, name):
    known = case(name)
    for row, expected in zip(known["data"], known["expected"], strict=True):
        options = {"se": row.get("se"), "rare": row.get("rare"), "target": row.get("true")}
        scale = row["measure"]
        if scale == "OLS":  # the reference's target is in standard deviations
            scale, sd = "difference", row["sd"] / row["delta"]
            options |= {"sd": sd, "target": row.get("true", 0) * sd}
        limits = (row["lo"], row["hi"]) if "lo" in row else None
        found = asm.evalue(row["est"], limits, scale, **options)
        for value, key in zip(
            (found.risk_ratio, found.value, found.ci_value), expected, strict=True
        ):
            assert value == (expected[key] and approx(expected[key], rel=1e-7))


def test_the_bias_factor_and_the_partner_of_a_given_ratio(case):
    known = case("textbook-bias-factor")
    for (a, b), factor in zip(known["data"], known["expected"], strict=True):
        assert model_of(2.0).at(rr_tu=a, rr_uy=b).pieces[0] == approx((2 / factor, 2 * factor))
        assert model_of(factor).fix(rr_tu=a).tipping_point().at["rr_uy"] == approx(b)
    assert model_of(2.5).fix(rr_tu=2.4).tipping_point().status == "never"
    assert model_of(2.5).fix(rr_tu=np.inf).tipping_point().at["rr_uy"] == approx(2.5)


def test_the_limit_nearer_the_null_is_named():
    rare, common = (asm.evalue(0.524, (0.422, 0.649), "HR", rare=r) for r in (True, False))
    found = [rare.value, rare.ci_value, common.value, common.ci_value]
    assert found == approx([3.2251, 2.4537, 2.4984, 2.0341], abs=5e-5)
    assert "upper end of the 95% interval, 0.649" in repr(rare)
    assert "hazard ratio is treated as a risk ratio" in repr(rare)
    assert "already" in repr(asm.evalue(1.06, (0.93, 1.22)))


def test_a_tipping_point_with_nothing_held_asks_for_a_path():
    assert model_of(1.5).robustness().value == approx(2.3660, abs=5e-5)
    with pytest.raises(asm.InputError, match="Ray\\(rr_tu=1, rr_uy=1\\)"):
        model_of(1.5).tipping_point()


@pytest.mark.parametrize("options", SCALES)
@pytest.mark.parametrize("estimate", [0.4, 2.2])
@pytest.mark.parametrize("level", [None, 0.9])
def test_the_closed_form_equals_the_generic_search(options, estimate, level):
    model = model_of(estimate, se=0.1, **options)
    exact = model.robustness(level)
    assert exact.tipping_point.guarantee == "exact"
    assert exact.value == approx(model.tipping_point(DIAGONAL, level=level).at["rr_tu"], rel=1e-9)
    if level:
        assert model.at(**exact.tipping_point.at).p_value() == approx(0.05)


@pytest.mark.parametrize("options", SCALES)
def test_sets_are_nested_out_to_infinity_and_follow_the_formula(options):
    model = model_of(1.8, ci=(1.2, 2.9), **options)
    ratios = [1, 1 + 1e-6, 1.5, 4, 1e3, 1e12, np.inf]
    ends = np.array([model.at(rr_tu=r, rr_uy=r).ci().pieces[0] for r in ratios])
    assert ends[0].tolist() == [1.2, 2.9]
    assert (np.diff(ends * [-1, 1], axis=0) > 0).all()
    if options["scale"] != "HR":
        expected = model.at(rr_tu=2, rr_uy=3).pieces[0]
        assert model.formula().evaluate(rr_tu=2, rr_uy=3) == approx(expected)


@given(st.floats(1e-3, 1e3), st.floats(1, 1e4))
def test_a_common_hazard_ratio_converts_there_and_back(hazard, ratio):
    def risk(h):
        return np.expm1(np.log(0.5) * h**0.5) / np.expm1(np.log(0.5) * h**-0.5)

    bounds = model_of(hazard, scale="HR", rare=False).at(rr_tu=ratio, rr_uy=np.inf)
    assert risk(bounds.upper) == approx(risk(hazard) * ratio, rel=1e-11)


def test_typed_covariates_are_compared_on_the_e_value_scale():
    typed = {"age": {"bias_factor": 1.15}, "health": {"bias_factor": 1.6}}
    model = model_of(1.85, ci=(1.25, 2.7)).with_benchmarks(typed | {"x": {"rr_tu": 3, "rr_uy": 10}})
    table = model.benchmark(level=0.95)
    assert table["equivalent_evalue"].tolist() == approx([1.57, 2.58, 4.44], abs=0.005)
    assert table["survives"].tolist() == [True, False, False]
    assert model.benchmark()["survives"].tolist() == [True, True, False]
    tip = model.tipping_point(asm.Like("health"))
    assert tip.distance == approx(np.log(3.1039936) / np.log(2.5797959))


def test_observed_covariate_e_values(case):
    known = case("evalue-observed-covariate")
    for row, expected in zip(known["data"], known["expected"], strict=True):
        options = {"scale": row.get("common", "RR"), "rare": False}
        model = model_of(float(np.sqrt(np.prod(row["ci"]))), ci=row["ci"], **options)
        dropped = dict(zip(("dropped_lower", "dropped_upper"), row["ci_dropped"], strict=True))
        found = model.with_benchmarks({"x": dropped}).benchmark()["observed_evalue"][0]
        assert found == approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    "scale, message", [("OR", "rare="), ("HR", "rare="), ("difference", "raw difference.*sd=")]
)
def test_a_scale_that_cannot_be_converted_is_refused(scale, message):
    with pytest.raises(asm.Refused, match=message):
        asm.evalue(2.0, scale=scale)
