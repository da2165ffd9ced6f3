"""Labels name variables in what is printed and drawn, and change nothing else."""

import pickle

import pandas as pd
import pytest
from matplotlib import pyplot

import assumptio as asm
from tests.report.studies import ADJUSTED, ATE, people, study


def test_printed_results_and_plots_use_labels():
    labelled = study(estimator=asm.OLS())
    model = labelled.relax(asm.PartialR2())
    assert repr(labelled.bounds()).startswith("ATE of the programme on weight (kg): ")
    for answer in (labelled.bounds(), model.baseline, model.explain(), labelled):
        assert "baseline age" in repr(answer)
        assert "cov_x" not in repr(answer)
    assert "the programme and weight (kg) share no" in repr(model.assumptions())
    assert "like baseline age" in repr(model.tipping_point(asm.Like("cov_x")))
    ax = model.curve(asm.Like("cov_x")).plot()
    assert ax.get_xlabel() == "times as strong as baseline age"
    assert ax.get_ylabel() == "ATE of the programme on weight (kg)"
    legend = model.frontier("r2_treatment", "r2_outcome").plot().get_legend_handles_labels()[1]
    assert "A: baseline age" in legend
    pyplot.close("all")


def test_numbers_and_frames_are_as_without_labels():
    plain = asm.Study(ADJUSTED, ATE, data=people()).relax(asm.MSM())
    labelled = pickle.loads(pickle.dumps(study().relax(asm.MSM())))
    pd.testing.assert_frame_equal(labelled.benchmark(level=0.95), plain.benchmark(level=0.95))


def test_a_name_that_is_an_ordinary_word_is_left_alone_in_prose():
    names = {"cov_x": "a", "grp": "point", "trt": "treatment", "wtg": "effect"}
    labels = {"a": "AGE", "point": "PLACE", "treatment": "DRUG", "effect": "PAIN"}
    graph = "{a point} -> {treatment effect}; treatment -> effect"
    options = {"data": people().rename(columns=names), "estimator": asm.OLS()}
    named = asm.Study(graph, asm.ATE("treatment", "effect"), labels=labels, **options)
    printed = repr(named.bounds())
    assert printed.startswith("ATE of DRUG on PAIN")
    assert "adjusting for AGE, PLACE." in printed
    assert "so it is a point" in printed
    assert "AGE by a straight line" in printed
    told = asm.Report(named.relax(asm.PartialR2())).paragraph()
    assert "The conclusion that the effect is above 0 is lost at a robustness value" in told


def test_a_fitted_or_published_study_takes_labels_afterwards():
    paper = asm.published(2.0).labelled({"outcome": "weight (kg)"})
    assert "the effect is 2.00 kg" in asm.Report(paper).paragraph()


@pytest.mark.parametrize(
    "labels, message",
    [
        ({"cov_xx": "age"}, "neither the graph nor the data. Did you mean 'cov_x'"),
        ({"cov_x": "grp"}, "would both be shown as 'grp'"),
        ({"cov_x": 3}, "must be some text"),
        ({"cov_x": " "}, "must be some text"),
        (["age"], "must map names to text"),
    ],
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(asm.InputError, match=message):
        asm.Study(ADJUSTED, ATE, data=people(), labels=labels)


def test_a_codebook_may_label_columns_that_the_study_does_not_use():
    codebook = {"med": "diet", "wtg": "weight (kg)"}
    assert "weight (kg)" in repr(asm.Study(ADJUSTED, ATE, data=people(), labels=codebook))
