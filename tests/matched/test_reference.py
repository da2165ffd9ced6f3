"""The peers' answers."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import assumptio as asm
from tests import reference
from tests.matched import studies


def load(name):
    case = reference.case("matched", name)
    data = case["data"]
    data = reference.frame("matched", data) if isinstance(data, str) else data
    return case, case["settings"], case["expected"], data


def agree(case, field, got):
    limits = case["tolerance"]
    absolute = limits.get(field, limits.get("abs", 0))
    np.testing.assert_allclose(got, case["expected"][field], limits.get("rel", 0), absolute)


def statistic(settings):
    method = settings["method"]
    if method in ("sign", "mcnemar"):
        return asm.Sign()
    if method in ("wilcoxon", "hodges_lehmann", "wilcoxon_exact"):
        return asm.Wilcoxon(method == "wilcoxon_exact", zeros=settings.get("zeros", "drop"))
    if method == "u_statistic":
        return asm.UStatistic(*settings["m"], scores=settings["scores"])
    return asm.MTest(
        settings["inner"],
        float(settings["trim"]),
        quantile=settings["lambda"],
        set_weights=settings.get("set_weights", "efficient"),
        m=settings.get("m"),
    )


def rows_of(data):
    if "treated_only" in data:
        treated = [1] * data["treated_only"] + [0] * data["control_only"] + [0, 1] * 20
        control = [0] * data["treated_only"] + [1] * data["control_only"] + [0, 1] * 20
        return studies.long(treated).assign(y=treated + control)
    if "control_row" in data:  # the peer takes a control that is used again for a new unit
        rows = studies.long(data["d"]).assign(y=[*data["treated"], *data["control"]])
        return rows.assign(id=range(len(rows)))
    if "treated" in data:
        return studies.long(data["d"]).assign(y=[*data["treated"], *data["control"]])
    return studies.long(data["d"]) if "d" in data else data


@pytest.mark.parametrize(
    "name",
    [
        "sign_lead", "mcnemar_8_2", "wilcoxon_lead_ties_zero", "wilcoxon_lead_drop_zero",
        "wilcoxon_exact", "u_878_finite", "u_20_12_19_limit", "m_welders_trim1",
        "m_tb_variable_tau", "m_tb_mean", "m_mercury_inner", "m_mercury_weighted_20_12_19",
        "m_triples_weighted_20_12_19", "m_full", "lalonde_nn_gamma_star",
    ],
)  # fmt: skip
def test_worst_case_p_values_and_gamma_star(name):
    case, settings, expected, data = load(name)
    model = studies.model(rows_of(data), statistic(settings))
    one_sided = settings.get("alternative") != "two-sided"
    claim = (asm.Above if one_sided else asm.Excludes)(settings.get("tau", 0))
    p_values = [studies.p_value(model, gamma, claim) for gamma in settings["gamma"]]
    agree(case, "p_upper", p_values)
    if "deviate" in expected:
        agree(case, "deviate", -special.ndtri(p_values))
    if "gamma_star" in expected:
        agree(case, "gamma_star", model.robustness(claim=claim, one_sided=one_sided).value)


def test_the_frozen_lalonde_pairs():
    case, *_, data = load("lalonde_nn_gamma_star")
    rows = rows_of(data)
    mean = studies.model(rows, asm.MTest(trim=np.inf)).baseline
    agree(case, "mean_difference", mean.lower)
    with pytest.raises(asm.Refused, match="used more than once"):
        studies.model(rows.drop(columns="id"))
    tip = studies.model(rows, asm.Wilcoxon(zeros="drop")).tipping_point(level=0.95, one_sided=True)
    assert round(tip.at["Gamma"], 2) == 1.21
    people = reference.frame("matched", "data/lalonde.csv")
    rows["id"] = [*data["treated_row"], *data["control_row"]]
    named = asm.Study("z -> y", asm.ATT("z", "y"), data=asm.Data(rows, sets="set", unit="id"))
    assert round(named.relax(asm.Rosenbaum()).robustness(one_sided=True).value, 2) == 1.10
    full = rows.join(people[["age", "educ", "re74"]], on="id").drop(columns="id")
    with pytest.raises(asm.Refused, match="used more than once"):
        studies.study(full, "{age educ re74} -> {z y}; z -> y").bounds()


@pytest.mark.parametrize(
    "name", ["hl_welders", "m_interval_weighted", "m_interval_tb", "m_interval_full"]
)
def test_estimates_and_intervals(name):
    case, settings, _, data = load(name)
    grid = studies.model(rows_of(data), statistic(settings)).grid(0.95, Gamma=settings["gamma"])
    for field, column in zip(
        case["expected"], ["lower", "upper", "ci_lower", "ci_upper"], strict=True
    ):
        agree(case, field, grid[column])


def test_amplification():
    case, *_, data = load("amplify")
    pairs = zip(data["gamma"], data["lambda"], strict=True)
    agree(case, "delta", [asm.amplify(gamma, treatment_odds=odds) for gamma, odds in pairs])


def test_design_sensitivity():
    case, settings, *_ = load("design_sensitivity_normal")
    found = [asm.design_sensitivity(asm.UStatistic(*m), stats.norm(0.5)) for m in settings["m"]]
    agree(case, "design_sensitivity", found)


@pytest.mark.parametrize(
    "name", ["submax_active_1.77", "submax_active_1.4", "submax_mercury_inexact"]
)
def test_submax(name):
    case, settings, _, data = load(name)
    if "d" in data:
        model = studies.model(studies.long(data["d"], data), asm.MTest(trim=np.inf))
        names, claim = ["male", "poor", "smoker"], asm.Below(0)
        order = [f"{name} = {level}" for name in names for level in (1, 0)]
    else:
        model, names, claim = studies.model(data), settings["modifiers"], asm.Above(0)
        order = [f"{name} = {level}" for level in (1, 0) for name in names]
    found = model.subgroups(asm.Submax(names), claim, one_sided=True)
    tests = found.at(Gamma=settings["gamma"]).set_index("group").loc[["all", *order]]
    agree(case, "deviates", tests["deviate"])
    agree(case, "adjusted_p", tests["adjusted_p"])
    agree(case, "critical", found.table(settings["gamma"])["critical"].iloc[0])


def test_truncated_product():
    case, settings, _, data = load("truncated_product")
    agree(case, "p", [asm.truncated_product(data["p"], t) for t in settings["truncation"]])


def test_combined_columns_of_duan_table_2():
    case, _, expected, data = load("truncated_product_duan_table2")
    for field in expected:
        chosen = [int(digit) - 1 for digit in field[1:]]
        agree(case, field, [asm.truncated_product(np.take(row, chosen)) for row in data["p"]])


def test_hsr():
    case, settings, expected, data = load("hsr_tree")
    model = studies.model(studies.long(data["d"], data), statistic(settings))
    found = model.subgroups(asm.HSR(settings["covariates"]))
    leaves = found.tree[found.tree["leaf"]]
    order = pd.Index(leaves["grown_on"]).get_indexer(expected["leaf_sizes"])
    agree(case, "leaf_sizes", leaves["grown_on"].iloc[order])
    agree(case, "leaf_mean_abs", leaves["mean_size"].iloc[order])
    tests = [found.at(Gamma=gamma).iloc[order] for gamma in settings["gamma"]]
    agree(case, "leaf_p", [each["p_value"] for each in tests])
    agree(case, "adjusted_p", [each["adjusted_p"] for each in tests])
    agree(case, "global_p", [found.global_p(gamma) for gamma in settings["gamma"]])


def lalonde(settings, data):
    data = data.assign(black=data["race"] == "black", hispan=data["race"] == "hispan")
    return studies.unmatched(data, settings["covariates"], "treat", "re78")


def test_standardised_differences():
    case, settings, _, data = load("standardised_differences_before")
    table = asm.match(lalonde(settings, data)).balance("treated").to_frame().set_index("covariate")
    agree(case, "smd", table.loc[settings["covariates"], "before"])


@pytest.mark.parametrize(
    "name, options",
    [
        ("match_pairs", {}),
        (
            "match_caliper_almost_exact",
            {"caliper": 0.2, "caliper_penalty": 1000, "almost_exact": "married"},
        ),
        ("match_two_controls", {"controls": 2}),
        ("match_variable_ratio", {"controls": (1, 4), "total_controls": 370}),
        ("match_variable_ratio", {"controls": (1, 4)}),
        ("match_full", {"controls": "full"}),
        ("match_near_fine_race", {"near_fine": "race"}),
        ("match_fine_nodegree", {"near_fine": ["nodegree"]}),
    ],
)
def test_matches(name, options):
    case, settings, expected, data = load(name)
    found = asm.match(lalonde(settings, data), **options)
    agree(case, "total_distance", found.total_distance)
    if "control_counts" in expected:
        agree(case, "control_counts", found.to_frame().query("treat == 0").groupby("race").size())
