"""Worked numbers from chapter 9, "Sensitivity Analysis and Partial Identification"."""

import pandas as pd
import pytest

import assumptio as asm


def test_example_9_1():
    model = asm.published(1.8, ci=(1.1, 2.5)).relax(asm.Bias(2.0 * asm.Parameter("lambda")))
    assert model.tipping_point().at == {"lambda": 0.9}
    assert model.tipping_point(level=0.95).at == {"lambda": 0.55}


def test_sensitivity_table():
    model = asm.published(2.0).relax(asm.Confounder(binary=True))
    table = model.grid(effect=[2, 4, 8], imbalance=[0.1, 0.3, 0.5])
    assert table["lower"].tolist() == pytest.approx([1.8, 1.4, 1, 1.6, 0.8, 0, 1.2, -0.4, -2])


def test_problem_2():
    model = asm.published(2.0).relax(asm.Confounder(binary=True))
    assert model.at(effect=4, imbalance=0.3).lower == pytest.approx(0.8)
    assert model.fix(imbalance=0.3).tipping_point().at == pytest.approx({"effect": 20 / 3})
    assert model.fix(effect=4).tipping_point().at == pytest.approx({"imbalance": 0.5})


def test_problem_3():
    model = asm.published(1.5, se=0.3).relax(asm.Bias(0.4 * asm.Parameter("s")))
    assert model.tipping_point().distance == pytest.approx(3.75)
    assert model.tipping_point(level=0.95).distance == pytest.approx(2.2800270115949592)


@pytest.mark.parametrize(
    "treated, means, support, expected",
    [(0.4, (0.3, 0.6), (0, 1), (-0.34, 0.66)), (0.3, (4.0, 6.5), (0, 10), (-3.85, 6.15))],
)
def test_example_9_3_and_problem_6(treated, means, support, expected):
    cells = pd.DataFrame({"t": [0, 1], "y": means, "p": [1 - treated, treated]})
    data = asm.Population(cells, probability="p")
    bounds = asm.Study(
        "t -> y; t <-> y", asm.ATE("t", "y"), data=data, assume=[asm.Support(*support)]
    ).bounds()
    assert (bounds.lower, bounds.upper) == pytest.approx(expected)
    assert bounds.sharpness == "sharp"
