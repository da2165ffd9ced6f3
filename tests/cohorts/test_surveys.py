"""Every family's errors follow a survey's design."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import assumptio as asm
from tests import reference

GRAPH = "x -> {t y}; t -> y"
DESIGN = {"strata": "stratum", "cluster": "psu", "weights": "weight"}
FINITE = {**DESIGN, "fpc": "psus_in_stratum"}
IN_SAMPLE = asm.AIPW(folds=1, clip=0)


def recorded():
    return reference.frame("epidemiology", "data/survey.csv")


def expected(name):
    return reference.case("epidemiology", name)["expected"]


def bounds(frame, design, estimator=None, graph=GRAPH, given=None):
    return asm.Study(
        graph, asm.ATE("t", "y", given=given), data=asm.Data(frame, **design), adjust="x",
        estimator=estimator or asm.OLS(), terms="x", errors="HC1",
    ).bounds()  # fmt: skip


def test_linearised_errors_match_the_survey_package():
    answers = expected("survey-linearised")
    ols = bounds(recorded(), FINITE)
    assert (ols.lower, ols.se[0], ols.dof) == pytest.approx(
        [answers["ols"][key] for key in ("estimate", "se", "df")]
    )
    assert bounds(recorded(), DESIGN).se[0] == pytest.approx(answers["ols"]["se_without_fpc"])
    aipw = bounds(recorded(), FINITE, IN_SAMPLE)
    assert (aipw.lower, aipw.se[0]) == pytest.approx(list(answers["aipw"].values()))


def test_a_file_gives_the_frames_design(tmp_path):
    recorded().rename(columns=str.upper).to_csv(
        tmp_path / "s.csv", sep=";", decimal=",", index=False
    )
    assert bounds(tmp_path / "s.csv", FINITE).se == pytest.approx(bounds(recorded(), FINITE).se)


def test_a_domain_keeps_every_psu():
    answers = expected("survey-linearised")["domain_ols"]
    domain = bounds(recorded(), FINITE, None, f"{GRAPH}; domain", asm.Var("domain") == 1)
    assert (domain.lower, domain.se[0], domain.dof) == pytest.approx(
        [answers[key] for key in ("estimate", "se", "df")]
    )
    zeroed = bounds(recorded().eval("weight = weight * domain"), FINITE)
    assert (zeroed.se[0], zeroed.dof) == pytest.approx((answers["se"], answers["df"]))


def test_a_lonely_psu_is_refused_until_it_is_declared():
    answers = expected("survey-linearised")["lonely_ols"]
    frame = recorded().query("stratum != 1 or psu != 2")
    with pytest.raises(asm.InputError, match=r"one PSU in stratum 1 of 'stratum'.*lonely="):
        bounds(frame, FINITE)
    for rule in ("certainty", "adjust", "average"):
        result = bounds(frame, {**FINITE, "lonely": rule})
        assert (result.lower, result.se[0]) == pytest.approx(
            (answers["estimate"], answers[f"se_{rule}"])
        )


def jackknife(frame, population=None):
    """Return the frame with a replicate that drops each PSU, and their constants."""
    columns, constants = {}, []
    for (stratum, psu), rows in frame.groupby(["stratum", "psu"]):
        inside = frame["stratum"] == stratum
        count = frame.loc[inside, "psu"].nunique()
        factor = np.where(inside, (frame["psu"] != psu) * count / (count - 1), 1.0)
        columns[f"r{stratum}_{psu}"] = frame["weight"] * factor
        sampled = count / rows[population].iloc[0] if population else 0
        constants.append((1 - sampled) * (count - 1) / count)
    dof = len(columns) - frame["stratum"].nunique()
    replicates = asm.Replicates(list(columns), scale=constants, dof=dof)
    return frame.assign(**columns), {"weights": "weight", "replicates": replicates}


def test_jackknife_replicates():
    answers = expected("survey-replicates")["jackknife"]
    frame, design = jackknife(recorded(), "psus_in_stratum")
    result = bounds(frame, design)
    assert (result.se[0], result.dof) == pytest.approx((answers["ols_se_without_refits"], 17))
    # The reference refits each replicate, which first-order changes come near.
    assert result.se[0] == pytest.approx(answers["ols_se"], rel=0.005)
    assert bounds(frame, design, IN_SAMPLE).se[0] == pytest.approx(answers["aipw_se"], rel=0.005)


def test_fays_replicates():
    case = reference.case("epidemiology", "survey-replicates")
    frame = recorded().query("psu <= 2")
    signs = np.array(case["settings"]["fay"]["sign_by_stratum_and_replicate"])
    factors = 1 + 0.7 * signs[frame["stratum"] - 1] * np.where(frame[["psu"]] == 1, 1, -1)
    columns = {f"r{r}": frame["weight"] * factor for r, factor in enumerate(factors.T)}
    replicates = asm.Replicates(list(columns), fay=0.3, dof=8)
    result = bounds(frame.assign(**columns), {"weights": "weight", "replicates": replicates})
    answers = case["expected"]["fay"]
    assert (result.lower, result.se[0]) == pytest.approx(
        (answers["ols"], answers["ols_se_without_refits"])
    )


@cache
def simulated():
    rng = np.random.default_rng(1)
    rows = 2400
    stratum, psu = rng.integers(10, size=rows), rng.integers(3, size=rows)
    shared = rng.normal(size=(10, 3))[stratum, psu]
    x, noise = rng.normal(size=(2, rows))
    g, z = rng.integers(2, size=(2, rows))
    t = (rng.random(rows) < expit(x / 2 + g / 2 + 2 * z - 1)) * 1
    y = t * (1 + shared / 2) + x / 2 + g / 2 + noise
    return pd.DataFrame({
        "stratum": stratum, "psu": psu, "weight": rng.uniform(1, 3, rows), "x": x, "g": g, "z": z,
        "t": t, "y": y, "event": (y > 1) * 1,
        "lossy": np.where(rng.random(rows) < 0.8 - t / 10, y, np.nan),
        "population": 4,
    })  # fmt: skip


MAR = {"assume": asm.MissingAtRandom("lossy")}
SMOOTH, CELLS = "x -> {t Y}; t -> Y", "g -> {t Y}; t -> Y"
#: The graph, the outcome, the study's options, its relaxations, and a point.
FAMILIES = {
    "aipw": (SMOOTH, "y", {}, [], {}),
    "ipw": (SMOOTH, "y", {"estimator": asm.IPW()}, [], {}),
    "msm": (SMOOTH, "y", {}, [asm.MSM()], {"Lambda": 2}),
    "msm on cells": (CELLS, "y", {}, [asm.MSM()], {"Lambda": 2}),
    "hajek": (SMOOTH, "y", {}, [asm.MSM("hajek")], {"Lambda": 2}),
    "partial r2": (SMOOTH, "y", {}, [asm.PartialR2()], {"r2_treatment": 0.1, "r2_outcome": 0.1}),
    "linear": (SMOOTH, "y", {}, [asm.Correlated("t", "y")], {}),
    "instrument": ("z -> t -> Y; t <-> Y", "y", {"assume": asm.Linear()}, [], {}),
    "program": ("t -> Y; t <-> Y", "event", {"assume": asm.MTS()}, [], {}),
    "shift": (SMOOTH, "lossy", MAR, [asm.OutcomeShift()], {}),
    "selection": (SMOOTH, "lossy", MAR, [asm.OutcomeSelection()], {}),
    "worst case": ("t -> Y", "lossy", {"assume": asm.Support(-7, 9)}, [], {}),
}


def margins(family, frame, design, errors="HC1"):
    graph, outcome, options, relaxations, point = FAMILIES[family]
    study = asm.Study(
        graph.replace("Y", outcome), asm.ATE("t", outcome), data=asm.Data(frame, **design),
        errors=errors, **options,
    )  # fmt: skip
    result = study.relax(*relaxations).at(**point)
    interval = result.ci()
    return np.array([result.lower - interval.lower, interval.upper - result.upper])


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_follows_the_design(family):
    """Sampling three PSUs of four halves every standard error."""
    infinite = margins(family, simulated(), DESIGN)
    finite = margins(family, simulated(), {**DESIGN, "fpc": "population"})
    assert finite.sum() == pytest.approx(infinite.sum() / 2, rel=0.01)


@pytest.mark.parametrize("family", ["ipw", "msm on cells", "linear", "worst case"])
def test_replicates_agree_with_their_design(family):
    by_replicates = margins(family, *jackknife(simulated()))
    assert by_replicates == pytest.approx(margins(family, simulated(), DESIGN), rel=1e-9)


def test_a_programs_interval_follows_replicates():
    """Its critical values are simulated, so it agrees with the design only to their error."""
    by_replicates = margins("program", *jackknife(simulated()))
    assert by_replicates == pytest.approx(margins("program", simulated(), DESIGN), rel=0.06)
    assert by_replicates[1] > 1.3 * margins("program", simulated(), {"weights": "weight"})[1]


def test_the_default_is_near_the_plain_error_in_an_even_design():
    plain = margins("aipw", simulated(), DESIGN)
    assert margins("aipw", simulated(), DESIGN, "robust") == pytest.approx(plain, rel=0.03)


def test_strata_of_units_give_the_textbook_variance_with_or_without_counts():
    frame = simulated().assign(weight=lambda f: 1.0 + f["stratum"], share=0.2)
    groups = frame.groupby("stratum")
    shares = groups["weight"].sum() / frame["weight"].sum()
    textbook = np.sqrt((0.8 * shares**2 * groups["event"].var() / groups.size()).sum())
    cells = frame.value_counts(["stratum", "weight", "share", "event"]).reset_index()
    for rows, counts in ((frame, None), (cells, "count")):
        data = asm.Data(rows, counts=counts, strata="stratum", weights="weight", fpc="share")
        assume = asm.MissingAtRandom("event")
        study = asm.Study("event", asm.Mean("event"), data=data, assume=assume, errors="HC1")
        result = study.bounds()
        assert (result.se[0], result.dof) == pytest.approx((textbook, 2390))


@pytest.mark.parametrize("design", [DESIGN, {"strata": "stratum"}])
def test_the_order_of_rows_does_not_matter(design):
    frame = simulated().round({"x": 0, "y": 0}).assign(x=lambda f: f["x"] / 3)
    shuffled = frame.sample(frac=1, random_state=0)
    assert margins("aipw", shuffled, design) == pytest.approx(
        margins("aipw", frame, design), rel=1e-9
    )


def test_methods_that_would_ignore_the_design_refuse():
    data = asm.Data(simulated(), strata="stratum")
    study = asm.Study(GRAPH, asm.ATE("t", "y"), data=data)
    with pytest.raises(asm.Refused, match="survey's design"):
        study.relax(asm.MSM("hajek", draws=50)).at().ci()
    with pytest.raises(asm.Refused, match="survey's design"):
        asm.match(study)
    with pytest.raises(asm.InputError, match="survey's design"):
        asm.Study(GRAPH, asm.ATE("t", "y"), data=data, errors="classical")


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"strata": "psu", "cluster": "psu"}, "one PSU in each of the strata 0, 1, 2 of 'psu'"),
        ({"lonely": "adjust"}, "give strata= too"),
        ({"strata": "stratum", "cluster": ("psu", "g")}, "primary sampling units alone"),
        ({**DESIGN, "fpc": "weight"}, "'weight' varies in each of the strata"),
        ({"strata": "stratum", "fpc": "population"}, "population of 4 PSUs in stratum 0"),
        ({"weights": "weight", "replicates": ["g", "z"]}, "asm.Replicates"),
        ({"weights": "weight", "replicates": asm.Replicates(["g", "z"], fay=0, dof=1)}, "factors"),
    ],
)
def test_a_design_that_cannot_be_right_is_an_error(design, message):
    with pytest.raises(asm.InputError, match=message):
        bounds(simulated(), design)
