"""Bias formulas derived from the graph alone, against those of Cinelli, Forney and Pearl (2022)."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import assumptio as asm

COEFFICIENT = st.floats(-3, 3)


@given(COEFFICIENT, COEFFICIENT)
def test_confounder(a, b):
    bias = asm.Study("U [latent]; U -> {T Y}; T -> Y", asm.ATE("T", "Y")).bias(asm.OLS())
    values = {asm.coef("U", "T"): a, asm.coef("U", "Y"): b}
    assert bias.evaluate(values) == pytest.approx(a * b / (1 + a**2))


@given(COEFFICIENT, COEFFICIENT, COEFFICIENT, COEFFICIENT)
def test_m_bias(a, b, c, d):
    study = asm.Study("{U V} [latent]; U -> {T W}; V -> {W Y}; T -> Y", asm.ATE("T", "Y"))
    values = {
        asm.coef(*edge): v for edge, v in zip(["UT", "VY", "UW", "VW"], [a, b, c, d], strict=True)
    }
    expected = -a * b * c * d / (1 + a**2 + c**2 + d**2 + a**2 * d**2)
    assert study.bias(asm.OLS(["W"])).evaluate(values) == pytest.approx(expected)
    assert study.bias(asm.OLS([])).expr == 0
