"""The columns that Data names: factors and clusters."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import assumptio as asm


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    site = rng.integers(30, size=600)
    level = rng.normal(size=30)[site]
    t = (level + rng.normal(size=600) > 0) * 1
    y = 2 * level + rng.normal(size=600)
    return pd.DataFrame({"site": site, "year": np.arange(600) % 7, "t": t, "y": y})


def estimate(data):
    graph = "site -> {t y}; t -> y"
    return asm.Study(graph, asm.ATE("t", "y"), data=data, estimator=asm.OLS()).bounds().lower


def test_a_named_factor_enters_by_its_levels(frame, tmp_path):
    expected = smf.ols("y ~ t + C(site)", frame).fit().params["t"]
    frame.to_csv(tmp_path / "data.csv")
    for source in (frame, tmp_path / "data.csv"):
        assert estimate(asm.Data(source, factors="site")) == pytest.approx(expected)
        assert estimate(asm.Data(source, factors=["site", "t"])) == pytest.approx(expected)


def test_a_mistyped_factor_is_named(frame):
    with pytest.raises(asm.InputError, match="'sites'.*Did you mean 'site'"):
        estimate(asm.Data(frame, factors="sites"))


def test_two_ways_of_clustering(frame):
    data = asm.Data(frame, cluster=["site", "year"])
    sampling = data.table(["y"]).sampling
    assert len(set(zip(sampling.cluster, frame["site"], strict=True))) == 30
    assert len(set(zip(sampling.second_cluster, frame["year"], strict=True))) == 7
    assert repr(data) == "Data(<600 rows>, cluster=('site', 'year'))"
    with pytest.raises(asm.InputError, match="one column or two"):
        asm.Data(frame, cluster=["site", "year", "t"])
