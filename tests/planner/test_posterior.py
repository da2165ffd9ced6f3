"""Posteriors against closed forms and direct simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import assumptio as asm

A, B, C = (asm.Parameter(name) for name in "abc")


@pytest.mark.parametrize("names, tolerance", [("a", 1e-6), ("ab", 1e-6), ("abc", 1e-3)])
def test_normal_priors_give_a_normal_posterior(names, tolerance):
    model = asm.published(2.0, se=0.5).relax(asm.Bias(A + B + C))
    found = model.posterior({name: stats.norm(0.3, 0.7) for name in names})
    truth = stats.norm(2 - 0.3 * len(names), np.sqrt(0.25 + 0.49 * len(names)))
    assert found.mean == pytest.approx(truth.mean(), abs=tolerance)
    assert found.interval(0.9) == pytest.approx(truth.interval(0.9), abs=5 * tolerance)
    assert found.probability(asm.Above(0)) == pytest.approx(truth.sf(0), abs=tolerance)


def test_noise_that_is_not_normal():
    model = asm.published(1.0, se=0.5, dof=6).relax(asm.Bias(A))
    found = model.posterior({"a": stats.uniform(0, 1)})
    rng = np.random.default_rng(0)
    draws = 1 + 0.5 * rng.standard_t(6, 10**6) - rng.random(10**6)
    assert found.probability(asm.Above(0)) == pytest.approx((draws > 0).mean(), abs=2e-3)


def test_without_noise_it_says_so():
    found = asm.published(1.0).relax(asm.Bias(A)).posterior({"a": stats.expon()})
    assert found.probability(asm.Above(0)) == pytest.approx(1 - np.exp(-1), abs=1e-4)
    assert "noise is left out" in repr(found)


def test_a_limit_gives_a_lower_and_an_upper_probability():
    model = asm.published(1.0, se=0.5).relax(asm.Bias(A)).limit(a="most")
    found = model.posterior({"most": stats.uniform(0, 2)})
    most = np.linspace(0, 2, 100_001)
    expected = [stats.norm.cdf((1 + sign * most) / 0.5).mean() for sign in (-1, 1)]
    assert found.probability(asm.Above(0)) == pytest.approx(expected, abs=1e-5)
    assert found.mean == pytest.approx((0, 2), abs=1e-6)
    with pytest.raises(asm.InputError, match="within that range"):
        model.posterior({"most": stats.norm()})


def test_a_programs_posterior_equals_the_mean_of_its_p_values():
    table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [210, 90, 80, 120]})
    study = asm.Study("t -> y", asm.ATE("t", "y"), data=asm.Data(table, counts="n"))
    model, prior = study.relax(asm.MSM()), stats.uniform(1, 4)
    tails = [model.at(Lambda=v).p_value(asm.Above(0)) for v in prior.ppf(np.arange(0.5, 40) / 40)]
    probability = model.posterior({"Lambda": prior}).probability(asm.Above(0))
    assert probability.lower == pytest.approx(1 - np.mean(tails), abs=2e-3)
