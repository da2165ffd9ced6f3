"""What a report says, and what it leaves alone."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import sympy
from matplotlib import pyplot
from matplotlib.contour import ContourSet
from scipy.spatial.distance import pdist
from scipy.special import expit

import assumptio as asm


@pytest.fixture(scope="module")
def data(frame):
    return frame.iloc[:, :4].set_axis(["t", "y", "x", "w"], axis=1)


def study_of(data, **options):
    return asm.Study("{x w} -> {t y}; t -> y", asm.ATE("t", "y"), data=data, **options)


def test_the_hash_follows_the_values_and_not_their_order(data):
    def record(rows):
        (only,) = asm.Report(study_of(rows, random_state=7)).to_dict()["data"]
        return only

    assert record(data) == record(data.sample(frac=1, random_state=0).assign(unused=1))
    assert record(data)["sha256"] != record(data.assign(x=data["x"] + 1e-9))["sha256"]
    assert (record(data)["rows"], record(data)["random_state"]) == (400, 7)


def test_the_hash_covers_columns_outside_the_graph(data):
    def digest(guess):
        supplied = asm.AIPW(("x", "guess"), "half")
        study = study_of(data.assign(guess=guess, half=0.5), estimator=supplied)
        return asm.Report(study).to_dict()["data"][0]["sha256"]

    assert digest(0.0) != digest(1.0)


def test_the_paragraph_sets_the_benchmark_on_the_tipping_points_scale():
    model = asm.published(2.5, ci=(1.8, 3.5), scale="RR").relax(asm.RiskRatioConfounder())
    model = model.with_benchmarks({"smoking": {"rr_tu": 4, "rr_uy": 3}})
    told = asm.Report(model).paragraph()
    assert "an E-value of 4.44 for the estimate, and no earlier than 3.00 for the 95%" in told
    # The benchmark's bias factor is 2, whose E-value is 2 + sqrt(2).
    assert "smoking, which is worth 3.41 on that scale" in told
    assert "could overturn the 95% confidence interval, but not the estimate" in told


def test_baselines_that_differ_are_flagged(data):
    study = study_of(data, estimator=asm.OLS())
    alike = asm.Report(study.relax(asm.PartialR2()), study.relax(asm.Confounder()))
    assert alike.to_dict()["flags"] == []
    (flag,) = asm.Report(study, study_of(data, estimator=asm.AIPW())).to_dict()["flags"]
    assert "OLS" in flag
    assert "AIPW" in flag


def test_a_study_without_data_reports_its_formula(tmp_path):
    study = asm.Study("z -> t -> y; t <-> y", asm.ATE("t", "y"))
    page = asm.Report(study.relax(asm.Edge("z", "y"))).save(tmp_path / "report.html")
    assert r"\frac" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("suffix", ["html", "md", "tex", "json"])
def test_a_failed_run_leaves_the_earlier_report(suffix, tmp_path):
    s, target = asm.Parameter("s"), tmp_path / f"report.{suffix}"
    good = asm.published(1.8).relax(asm.Bias(sympy.sin(s) + s))
    asm.Report(good).save(target)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(asm.InputError, match="no parameter 'z'"):
        asm.Report(good, asm.Section(good, path=asm.Ray(z=1))).save(target)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before
    asm.Report(good).save(target)  # and the same run gives the same bytes
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_notebook_views_escape_names(report):
    model = report.sections[0].model
    for shown in (model.baseline, model.assumptions(), model.robustness(), model.explain()):
        assert "<script>" not in shown._repr_html_()
    assert "&lt;script&gt;" in model.assumptions()._repr_html_()


def test_a_formula_gives_long_names_letters_and_says_what_they_are(tmp_path):
    study = asm.Study("offer -> took -> lived; took <-> lived", asm.ATE("took", "lived"))
    model = study.labelled({"lived": "survival"}).relax()
    text = asm.Report(model).save(tmp_path / "report.md").read_text(encoding="utf-8")
    letters = {"lived": "Y", "took": "T", "offer": "Z"}
    assert re.findall(r"\$\$\n(.*)\n\$\$", text) == model.formula().lines(letters, letters)
    assert all(line in text for line in ("$Y$: survival", "$T$: took", "$Z$: offer"))


def test_two_parameters_get_a_frontier_and_their_own_tipping_points_unasked():
    a, b = (asm.Parameter(name, lower=0) for name in "ab")
    report = asm.Report(asm.published(2.0).relax(asm.Bias(a + 4 * b)))
    assert "at a = 2.00 or at b = 0.500" in report.paragraph()
    frontier = pd.DataFrame(report.to_dict()["sections"][0]["frontier"])
    assert len(frontier) > 10
    np.testing.assert_allclose(frontier["a"] + 4 * frontier["b"], 2)


def test_of_three_parameters_the_frontier_takes_a_pair_that_can_overturn_the_claim():
    model = asm.published(1.5, scale="RR").relax(asm.BinaryConfounder())
    frontier = pd.DataFrame(asm.Report(model).to_dict()["sections"][0]["frontier"])
    bias = 1 + (frontier["risk_ratio"] - 1) * frontier["prevalence_treated"]
    np.testing.assert_allclose(bias, 1.5)


def test_a_frontier_has_contours_of_the_adjusted_estimate_and_lettered_benchmarks():
    typed = {name: {"effect": 1 + at / 100, "imbalance": 0.1} for at, name in enumerate("uvw")}
    model = asm.published(2.0).relax(asm.Confounder()).with_benchmarks(typed)
    ax = model.frontier("effect", "imbalance", over={"effect": (0, 4), "imbalance": (0, 1)}).plot()
    (contours,) = [each for each in ax.collections if isinstance(each, ContourSet)]
    assert len(contours.levels) > 3
    for level, path in zip(contours.levels, contours.get_paths(), strict=True):
        np.testing.assert_allclose(2 - path.vertices.prod(axis=1), level, atol=1e-3)
    places = [text.get_position() for text in ax.texts if text.get_text() in "ABC"]
    assert len(places) == 3
    assert pdist(places).min() > 0.05
    assert "A: w" in ax.get_legend_handles_labels()[1]
    pyplot.close(ax.figure)


def test_a_floor_of_zero_is_no_failure():
    table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [420, 180, 160, 240]})
    study = asm.Study("t -> y; t <-> y", asm.ATE("t", "y"), data=asm.Data(table, counts="n"))
    assert "rule out an effect below 0" in asm.Report(study.assuming(asm.MTR())).paragraph()
    model = study.relax(asm.Violated(asm.MTR()))
    told = asm.Report(model).paragraph()
    assert "is at least 0 is lost as soon as the share of exceptions leaves 0%" in told
    assert "ends at that value, and does not cross it" in repr(model.tipping_point())


def test_models_that_disagree_are_explained():
    rng = np.random.default_rng(1)
    x = rng.normal(size=1500)
    t = (rng.random(1500) < expit(0.7 * x)) * 1
    rows = pd.DataFrame({"age": x, "t": t, "y": t + 0.3 * x + 2 * rng.normal(size=1500)})
    study = asm.Study("age -> {t y}; t -> y", asm.ATE("t", "y"), data=rows, terms="age")
    report = asm.Report(study.relax(asm.PartialR2()), study.relax(asm.MSM()))
    with_age, without = (sm.Logit(t, sm.add_constant(x)[:, :k]).fit(disp=0) for k in (2, 1))
    factors = np.exp(np.abs(with_age.fittedvalues - without.fittedvalues))
    typical, extreme = (f"{value:#.3g}" for value in (np.median(factors), factors.max()))
    assert f"age: {extreme} (typical unit {typical})" in report.summary(140)
    explanation = report.to_dict()["flags"][0]
    assert "Sections 1 and 2 disagree" in explanation
    assert "Both can be true, because the first measures a covariate by the variance" in explanation
    assert f"at the typical unit's factor, {typical}, the estimate survives" in explanation


def test_one_effect_has_one_number_of_decimals_and_is_not_rounded_to_the_null():
    model = asm.published(1.4567, ci=(1.0021, 2.1), scale="RR").relax(asm.RiskRatioConfounder())
    assert "is 1.46 (95% confidence interval 1.002 to 2.10)" in asm.Report(model).paragraph()


def test_an_outside_method_brings_its_own_words_and_references():
    class Shrunk(asm.Bias):
        @property
        def description(self):
            entry = "Doe J (2001). On shrinking. A Journal 1, 1-2."
            return asm.Description("shrinkage", "We shrank it (Doe 2001).", {"s": "σ"}, (entry,))

    report = asm.Report(asm.published(2.0).relax(Shrunk(asm.Parameter("s"))))
    assert "σ = 2.00" in report.paragraph()
    assert "We shrank it (Doe 2001)." in report.methods()
    assert report.methods().endswith("References\nDoe J (2001). On shrinking. A Journal 1, 1-2.")
