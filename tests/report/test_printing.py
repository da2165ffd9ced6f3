"""The words in which results print."""

import pandas as pd

import assumptio as asm

TABLE = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [420, 180, 160, 240]})
DATA = asm.Data(TABLE, counts="n")


def test_a_point_is_identified_and_only_bounds_are_sharp():
    point = asm.Study("t -> y", asm.ATE("t", "y"), data=DATA).bounds()
    assert repr(point).startswith("ATE of t on y: 0.3 (identified)\n")
    assert repr(point.ci()).startswith("95% confidence interval: [")
    bounds = asm.Study("t -> y; t <-> y", asm.ATE("t", "y"), data=DATA).bounds()
    assert repr(bounds).startswith("ATE of t on y: [-0.34, 0.66] (sharp bounds)\n")
    assert "interval for the bounds as a whole: [" in repr(bounds.ci())
    assert "interval for the effect itself: [" in repr(bounds.ci(covers="parameter"))


def test_a_tipping_point_names_its_path_in_words():
    printed = repr(asm.published(2.0, se=0.5, dof=100).relax(asm.PartialR2()).robustness())
    assert "The path: r2_treatment and r2_outcome upward together." in printed
    assert "Ray(" not in printed
    assert "guarantee" not in printed


def test_a_tipping_point_from_conservative_bounds_is_no_earlier_than():
    study = asm.Study("t -> y", asm.ATE("t", "y"), data=DATA)
    assert "is lost at Lambda" in repr(study.relax(asm.MSM()).tipping_point())
    assert "is lost no earlier than cf_y" in repr(study.relax(asm.VarianceShares()).robustness())


def test_a_column_is_rounded_alike():
    model = asm.published(2.0).relax(asm.Bias(asm.Parameter("b", lower=0)))
    rows = [line.split() for line in repr(model.curve(end=1.5, points=3)).splitlines()[2:]]
    assert [row[2] for row in rows] == ["2.000", "1.250", "0.500"]
