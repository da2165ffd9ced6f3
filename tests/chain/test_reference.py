"""Recorded answers for misclassification, selection, a binary confounder, and their chains."""

import numpy as np
import pandas as pd
import pytest

import assumptio as asm
from tests import reference

ESTIMANDS = {"rd": asm.ATE, "rr": asm.RiskRatio, "odds_ratio": asm.OddsRatio}
ERRORS = {"rd": "se_rd", "rr": "se_log_rr", "odds_ratio": "se_log_or"}
GRAPH = "x -> {t y}; t -> y"


def case(name):
    return reference.case("epidemiology", name)


def table(inputs):
    return asm.Data(pd.DataFrame(inputs["rows"], columns=inputs["columns"]), counts="count")


def study(inputs, estimand=asm.ATE):
    varies = len({row[0] for row in inputs["rows"]}) > 1
    return asm.Study(
        GRAPH if varies else "t -> y", estimand("t", "y"), data=table(inputs), errors="HC1"
    )


def declared(steps):
    """Return the relaxations and the values that some recorded steps stand for."""
    relaxations, values = [], {}
    for step in steps:
        if step["step"] == "misclassification":
            name = step["variable"].removesuffix("_rec")
            relaxations.append(asm.Misclassified(name, by=step.get("by"), name=name))
            for rate in ("sensitivity", "specificity"):
                if "by" in step:
                    values |= {f"{name}_{rate}_{k}": v for k, v in enumerate(step[rate])}
                else:
                    values[f"{name}_{rate}"] = step[rate]
        elif step["step"] == "selection":
            on = [name.removesuffix("_recorded") for name in step["given"]]
            recorded = [a for a, b in zip(on, step["given"], strict=True) if a != b]
            relaxations.append(asm.Selected(on, as_recorded=recorded))
            values |= {f"p_{t}{y}": step["probability"][t][y] for t in (0, 1) for y in (0, 1)}
        else:
            relaxations.append(asm.BinaryConfounder())
            control, treated = step["prevalence_by_t"]
            values["risk_ratio"] = step["risk_ratio"]
            values |= {"prevalence_control": control, "prevalence_treated": treated}
    return relaxations, values


def bounds(inputs, steps, estimand=asm.ATE):
    relaxations, values = declared(steps)
    return study(inputs, estimand).relax(*relaxations).at(**values)


@pytest.mark.parametrize(
    ("name", "setting", "part"),
    [
        ("misclassified-table", "outcome", "outcome"),
        ("misclassified-table", "exposure", "exposure"),
        ("misclassified-confounder", "steps", None),
        ("selection", "probabilities", "probabilities"),
        ("binary-confounder", "steps", None),
        ("chain-three-steps", "steps", None),
        ("chain-selected-on-record", "steps", None),
        ("chain-no-order", "together", None),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_tables(name, setting, part, order):
    recorded = case(name)
    expected = recorded["expected"][part] if part else recorded["expected"]
    for key in ESTIMANDS.keys() & expected.keys():
        found = bounds(recorded["inputs"], recorded["settings"][setting][::order], ESTIMANDS[key])
        assert (found.lower, found.upper) == pytest.approx([expected[key]] * 2, rel=1e-6)
        assert found.sharpness == "sharp"
        # Alone, the confounder keeps HC1's factor n / (n - 2), which the record lacks.
        tolerance = 1e-3 if name == "binary-confounder" else 1e-6
        assert found.se[0] == pytest.approx(expected[ERRORS[key]], rel=tolerance)
        if key == "odds_ratio" and "odds_ratio_ci" in expected:
            assert found.ci().pieces[0] == pytest.approx(expected["odds_ratio_ci"], rel=1e-6)


def test_a_misread_confounder_among_the_treated():
    recorded = case("misclassified-confounder")
    inputs, steps = recorded["inputs"], recorded["settings"]["steps"]
    treated = 240 / 1200
    difference = bounds(inputs, steps, asm.ATT).lower
    assert treated / (treated - difference) == pytest.approx(
        recorded["expected"]["rr_among_treated"], rel=1e-6
    )


def test_infeasible_rates():
    recorded = case("infeasible-rates")
    expected = recorded["expected"]

    def at(name, estimand=asm.ATE):
        setting = recorded["settings"][name]
        return bounds(recorded["inputs"][setting["on"]], setting["steps"], estimand)

    negative = at("stratum_negative")
    assert negative.empty
    assert negative.refutation.cell == expected["stratum_negative"]["cell"]
    assert negative.refutation.count == pytest.approx(
        expected["stratum_negative"]["corrected_count"]
    )
    assert "x = 0, t = 0, y = 1" in negative.reason
    assert negative.refutation.status == "within noise"
    assert not negative.ci().empty
    assert at("on_the_edge", asm.RiskRatio).lower == pytest.approx(expected["on_the_edge"]["rr"])
    small = expected["small_cell"]
    assert at("small_cell").lower == pytest.approx(small["risk1"] - small["risk0"])
    with pytest.raises(asm.Refused, match="y_sensitivity \\+ y_specificity must be above 1"):
        at("worse_than_chance")


@pytest.mark.parametrize("key", ["rd", "rr"])
def test_rates_at_least(key):
    recorded = case("outcome-rates-at-least")
    expected = {name: pair[key] for name, pair in recorded["expected"].items()}
    plain = study(recorded["inputs"], ESTIMANDS[key])
    rates = {"sensitivity": (0.8, 1), "specificity": (0.95, 1)}
    free = plain.relax(asm.Misclassified("y", at_least=True)).at(sensitivity=0.8, specificity=0.95)
    assert free.pieces[0] == pytest.approx(expected["may_differ_by_arm_and_x"], rel=1e-6)
    assert free.sharpness == "sharp"
    same = plain.relax(asm.Misclassified("y")).over(**rates)
    assert same.pieces[0] == pytest.approx(expected["same_for_all"], rel=1e-6)
    by_arm = plain.relax(asm.Misclassified("y", by="t")).over(
        **{f"{rate}_{arm}": span for rate, span in rates.items() for arm in (0, 1)}
    )
    assert by_arm.pieces[0] == pytest.approx(expected["may_differ_by_arm"], rel=1e-6)


def test_a_selection_odds_ratio_alone():
    recorded = case("selection")
    expected = recorded["expected"]["odds_ratio_only"]
    wanted = {
        "odds_ratio": [expected["odds_ratio"]] * 2,
        "rr": expected["rr_set"],
        "rd": expected["rd_set"],
    }
    for key, ends in wanted.items():
        model = study(recorded["inputs"], ESTIMANDS[key]).relax(asm.Selected(odds_ratio=True))
        assert model.at(odds_ratio=1.75).pieces[0] == pytest.approx(ends, rel=1e-6)


def rows(misread):
    frame = reference.frame("epidemiology", "data/misclassified.csv")
    return frame.assign(**{misread.removesuffix("_rec"): frame[misread]})


@pytest.mark.parametrize("part", ["outcome", "exposure", "confounder"])
def test_rows_with_a_continuous_covariate(part):
    recorded = case("misclassified-rows")
    steps, expected = recorded["settings"][part], recorded["expected"][part]
    relaxations, values = declared(steps)

    def at(estimand, **options):
        graph = "{x c} -> {t y}; t -> y"
        plain = asm.Study(graph, estimand("t", "y"), data=rows(steps[0]["variable"]), **options)
        return plain.relax(*relaxations).at(**values)

    as_recorded = {"estimator": asm.AIPW(folds=1, clip=0), "terms": "x + c", "errors": "HC1"}
    for key in ("rd", "rr"):
        found = at(ESTIMANDS[key], **as_recorded)
        assert found.lower == pytest.approx(expected[key], rel=1e-6)
        assert found.se[0] == pytest.approx(expected[ERRORS[key]], rel=1e-3)
    default = at(asm.ATE)
    tolerance = recorded["tolerance"]
    assert default.lower == pytest.approx(expected["rd"], abs=tolerance["other_learners_rd_abs"])
    assert default.se[0] == pytest.approx(expected["se_rd"], rel=tolerance["other_learners_se_rel"])


def test_bias_formulas():
    """Each recorded bias is that of a population which the chain then corrects exactly."""
    recorded = case("bias-formulas")
    expected = recorded["expected"]
    risks = np.array([recorded["inputs"]["p0"], recorded["inputs"]["p1"]])
    exposed = recorded["inputs"]["exposed_share"]
    truth = np.array([1 - exposed, exposed])[:, None] * np.column_stack([1 - risks, risks])

    def both(cells, steps, estimand):
        frame = pd.DataFrame(
            {"t": [0, 0, 1, 1], "y": [0, 1, 0, 1], "p": cells.ravel() / cells.sum()}
        )
        plain = asm.Study("t -> y", estimand("t", "y"), data=asm.Population(frame, "p"))
        relaxations, values = declared(steps)
        return plain.bounds().lower, plain.relax(*relaxations).at(**values).lower

    step = recorded["settings"]["outcome"]
    cases = truth[:, 1] * step["sensitivity"] + truth[:, 0] * (1 - np.array(step["specificity"]))
    seen, true = both(np.column_stack([truth.sum(axis=1) - cases, cases]), [step], asm.ATE)
    assert seen - true == pytest.approx(expected["outcome_rd_bias"])

    step = recorded["settings"]["exposure"]
    takers = truth[1] * step["sensitivity"] + truth[0] * (1 - step["specificity"])
    seen, true = both(np.array([truth.sum(axis=0) - takers, takers]), [step], asm.ATE)
    assert seen / true == pytest.approx(expected["exposure_rd_factor"])

    ratios = recorded["settings"]["selection"]["case_to_noncase_ratio_by_t"]
    chances = np.array([[0.5, 0.5 * ratio] for ratio in ratios])
    step = {"step": "selection", "given": ["t", "y"], "probability": chances.tolist()}
    seen, true = both(truth * chances, [step], asm.RiskRatio)
    assert seen / true == pytest.approx(expected["selection_rr_factor"])


def test_corrections_of_one_table():
    recorded = reference.case("confounding", "table-bias-corrections")
    counts, settings, expected = (recorded[key] for key in ("data", "settings", "expected"))
    cells = {
        (t, y): f"{'un' * (not t)}exposed_{'non' * (not y)}cases" for t in (0, 1) for y in (0, 1)
    }
    inputs = {
        "columns": ["x", "t", "y", "count"],
        "rows": [[0, *c, counts[k]] for c, k in cells.items()],
    }
    ratios = {"rr": asm.RiskRatio, "or": asm.OddsRatio}
    chances = {f"p_{t}{y}": settings["selection"][key] for (t, y), key in cells.items()}
    misread = settings["exposure_misclassification"]
    rates = {
        f"{rate}_{y}": misread[f"{rate[:4]}_{group}"]
        for rate in ("sensitivity", "specificity")
        for y, group in enumerate(("noncases", "cases"))
    }
    for key, estimand in ratios.items():
        selected = study(inputs, estimand).relax(asm.Selected()).at(**chances)
        assert selected.lower == pytest.approx(expected["selection"][key], rel=1e-7)
        exposure = study(inputs, estimand).relax(asm.Misclassified("t", by="y")).at(**rates)
        assert exposure.lower == pytest.approx(
            expected["exposure_misclassification"][key], rel=1e-7
        )

    confounder = settings["confounder"]
    for plain in (study(inputs, asm.RiskRatio), asm.published(expected["crude_rr"], scale="RR")):
        model = plain.relax(asm.BinaryConfounder()).fix(
            prevalence_control=confounder["p0"], prevalence_treated=confounder["p1"]
        )
        adjusted = model.at(risk_ratio=confounder["rr_uy"]).lower
        assert adjusted == pytest.approx(expected["confounder_adjusted_rr"], rel=1e-7)
        tip = model.tipping_point().at["risk_ratio"]
        assert tip == pytest.approx(expected["tipping_rr_uy"], rel=1e-7)
