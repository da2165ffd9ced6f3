"""Pooling over stacked imputations."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import assumptio as asm
from assumptio.inference.pooling import pool
from tests import reference
from tests.cohorts.worlds import INDEPENDENT, cohort

GRAPH = "x -> {t y}; t -> y"


def rubin(values, errors, complete):
    """Return the estimate, its error and its degrees of freedom, as Barnard and Rubin write them."""
    count = len(values)
    between = (1 + 1 / count) * np.var(values, ddof=1)
    total = np.mean(np.square(errors)) + between
    old = (count - 1) * (total / between) ** 2
    observed = (complete + 1) / (complete + 3) * complete * (1 - between / total)
    return np.mean(values), np.sqrt(total), old * observed / (old + observed)


def test_one_number_is_pooled_as_mice_does():
    case = reference.case("epidemiology", "imputation")
    values, errors = map(np.array, case["inputs"]["scalar"].values())
    answers = case["expected"]["scalar"]
    assert pool(values, errors, 17) == pytest.approx([answers[k] for k in ("estimate", "se", "df")])
    assert pool(values, errors, np.inf).dof == pytest.approx(answers["df_if_complete_df_infinite"])
    assert pool(0 * values, errors, 17).dof == pytest.approx(answers["df_if_estimates_all_equal"])


def tables(**options):
    case = reference.case("epidemiology", "imputation")
    frames = [pd.DataFrame(t["rows"], columns=t["columns"]) for t in case["inputs"]["tables"]]
    stacked = pd.concat(frames, keys=range(5), names=["m", None]).reset_index("m")
    data = asm.Data(stacked, counts="count", imputation="m")
    return asm.Study(GRAPH, asm.ATE("t", "y"), data=data, errors="HC1", **options), case["expected"]


def test_each_end_is_pooled_and_tipping_points_follow_the_pooled_curve():
    study, answers = tables(estimator=asm.AIPW(folds=1), terms="x")
    model = study.relax(asm.MSM())
    bounds = model.at(Lambda=1.5)
    ends = answers["lower_end"], answers["upper_end"]
    assert bounds.pieces[0] == pytest.approx([end["estimate"] for end in ends])
    assert model.tipping_point().at["Lambda"] == pytest.approx(answers["tipping_Lambda"])
    # HC1 divides by n - 1 where the reference divides by n, and takes the normal law for its 999.
    assert bounds.se == pytest.approx([end["se"] for end in ends], rel=5e-4)
    assert bounds.dof == pytest.approx(ends[1]["df"], rel=0.04)
    assert bounds.ci().pieces[0] == pytest.approx(answers["interval"], abs=2e-4)
    tip = model.tipping_point(level=0.95).at["Lambda"]
    assert tip == pytest.approx(answers["tipping_Lambda_ci"], rel=1e-3)


def test_the_default_solver_is_pooled_too():
    study, answers = tables()
    model = study.relax(asm.MSM())
    assert model.tipping_point().at["Lambda"] == pytest.approx(answers["tipping_Lambda"])
    assert model.at(Lambda=1.5).ci().pieces[0] == pytest.approx(answers["interval"], abs=0.01)


@cache
def stacked():
    """A cohort whose covariate is drawn afresh, in two rows of five, for each data set."""
    rng = np.random.default_rng(0)
    frame = cohort(1500, 1)
    frame["y"] = frame["t"] + frame["x"] + rng.normal(size=1500)
    frame["stratum"], frame["psu"] = rng.integers([[6], [2]], size=(2, 1500))
    hidden = rng.random(1500) < 0.4
    draws = [frame["x"] + hidden * rng.normal(size=1500) for _ in range(4)]
    return pd.concat([frame.assign(x=x, m=m) for m, x in enumerate(draws, 1)])


def each_and_pooled(build, **design):
    parts = [build(asm.Data(rows, **design)) for _, rows in stacked().groupby("m")]
    return parts, build(asm.Data(stacked(), imputation="m", **design))


def test_imputed_covariates_with_a_risk_at_a_horizon_and_its_e_value():
    def build(data):
        estimand = asm.RiskRatio("t", asm.Risk("time", "status", by=1))
        return asm.Study("x -> {t time}; t -> time", estimand, data=data, assume=INDEPENDENT)

    parts, pooled = each_and_pooled(build)
    own = [study.bounds() for study in parts]
    value, error, dof = rubin(
        np.log([b.lower for b in own]), [b.se[0] for b in own], np.mean([b.dof for b in own])
    )
    limits = np.exp(stats.t.interval(0.95, dof, value, error))
    assert pooled.bounds().lower == pytest.approx(np.exp(value))
    assert pooled.bounds().ci().pieces[0] == pytest.approx(limits, rel=1e-4)

    model = pooled.relax(asm.RiskRatioConfounder(by_stratum=False))
    for level, ratio in ((None, np.exp(-value)), (0.95, 1 / limits[1])):
        e_value = ratio + np.sqrt(ratio * (ratio - 1))
        assert model.robustness(level).value == pytest.approx(e_value, rel=1e-3)
    steps = [link.step for link in model.explain().chain]
    assert steps == ["multiple imputation", "censoring", "risk-ratio confounder"]


def test_a_survey_gives_the_complete_degrees_of_freedom():
    def build(data):
        study = asm.Study(GRAPH, asm.ATE("t", "y"), data=data, errors="HC1", estimator=asm.OLS())
        return study.relax(asm.PartialR2())

    parts, pooled = each_and_pooled(build, strata="stratum", cluster="psu")

    def lower_limit(share):
        own = [model.at(r2_treatment=share, r2_outcome=share) for model in parts]
        value, error, dof = rubin([b.lower for b in own], [b.se[0] for b in own], 6)
        return value - stats.t.ppf(0.975, dof) * error

    assert pooled.robustness(0.95).value == pytest.approx(optimize.brentq(lower_limit, 0, 0.9))
    table = pooled.benchmark()
    assert table["r2_outcome"][0] == pytest.approx(
        np.mean([model.benchmark()["r2_outcome"][0] for model in parts])
    )


def test_a_stated_bias_moves_the_pooled_interval():
    study = asm.Study(GRAPH, asm.ATE("t", "y"), data=asm.Data(stacked(), imputation="m"))
    moved = study.relax(asm.Confounder()).at(effect=1, imbalance=0.25).ci()
    assert moved.pieces[0] == pytest.approx(np.subtract(study.bounds().ci().pieces[0], 0.25))


def test_empty_sets_are_counted_and_not_pooled():
    fits = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [600, 400, 400, 600], "m": 1})
    denies = fits.assign(n=[400, 600, 600, 400], m=2)
    data = asm.Data(pd.concat([fits, denies, fits.assign(m=3)]), counts="n", imputation="m")
    study = asm.Study(
        "t -> y; t <-> y", asm.ATE("t", "y"), data=data, assume=[asm.MTR(), asm.MTS()]
    )
    assert study.bounds().empty
    assert "1 of the 3 completed data sets" in study.bounds().reason


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (lambda f: f.iloc[:-1], "1,499 units where m = 4, and 1,500 where m = 1"),
        (lambda f: f.query("m == 2"), "two or more imputations"),
        (lambda f: f.assign(x=f["x"].where((f["m"] > 1) | (f["psu"] > 0))), "before imputation"),
    ],
)
def test_bad_stacks_are_errors(frame, message):
    data = asm.Data(frame(stacked()), imputation="m")
    with pytest.raises(asm.InputError, match=message):
        asm.Study(GRAPH, asm.ATE("t", "y"), data=data, assume=asm.CompleteCases()).bounds()


def test_nothing_takes_the_stack_for_one_sample():
    study = asm.Study(GRAPH, asm.ATE("t", "y"), data=asm.Data(stacked(), imputation="m"))
    with pytest.raises(asm.Refused, match="imputations"):
        asm.match(study)
    with pytest.raises(asm.Refused, match="imputations"):
        study.overlap()


def test_benchmarks_are_pooled_by_name_where_their_order_differs():
    frames = []
    for number, (first, second) in enumerate([(1.0, 0.2), (0.2, 0.7)]):
        rng = np.random.default_rng(number)
        a, b = rng.normal(size=(2, 800))
        t = first * a + second * b + rng.normal(size=800)
        y = t + first * a + second * b + rng.normal(size=800)
        frames.append(pd.DataFrame({"m": number, "a": a, "b": b, "t": t, "y": y}))

    def shares(data):
        study = asm.Study("{a b} -> {t y}; t -> y", asm.ATE("t", "y"), data=data)
        table = study.relax(asm.PartialR2()).benchmark()
        return table.set_index("covariate")["r2_treatment"].sort_index()

    pooled = shares(asm.Data(pd.concat(frames), imputation="m"))
    assert pooled.to_numpy() == pytest.approx(np.mean([shares(each) for each in frames], axis=0))
