"""What a report says, and what it leaves alone."""

import re

import numpy as np
import pytest
import sympy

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
    assert "4.436 for the estimate and 3 for the two-sided 95% confidence set" in told
    # The benchmark's bias factor is 2, whose E-value is 2 + sqrt(2).
    assert "smoking; on the scale of the E-value it is worth 3.414" in told
    assert "the estimate survives and the confidence limit does not survive" in told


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
    assert "<mfrac>" in page.read_text(encoding="utf-8")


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


def test_a_long_formula_is_printed_with_a_key_and_keeps_its_value(tmp_path):
    formula = asm.Study(
        "offer -> took -> lived; took <-> lived", asm.ATE("took", "lived")
    ).formula()
    text = asm.Report(formula).save(tmp_path / "report.md").read_text(encoding="utf-8")
    key = {
        short: name.replace("\\", "") for short, name in re.findall(r"\| (p\d) \| (.*) \|", text)
    }
    values = dict(zip(key, np.random.default_rng(0).random(len(key)), strict=True))
    printed = []
    for line in re.findall(r"\$\$\n(.*)\n\$\$", text):
        parts = re.findall(r"(-?) ?(?:(\d)\\cdot )?(?:\\text\{(p\d)\}|(\d))", line)
        printed.append(sum(int(s + (k or n or "1")) * values.get(p, 1) for s, k, p, n in parts))
    ends = formula.evaluate({key[short]: value for short, value in values.items()})
    assert (len(printed), max(printed[:8]), min(printed[8:])) == pytest.approx((16, *ends))
