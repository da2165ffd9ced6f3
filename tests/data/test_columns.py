"""A frame's types are its owner's word, in every frame library, and so is a declared order."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf

import assumptio as asm

CODES = {
    "leading zeros": [f"{i:03d}" for i in range(50)],
    "plain digits": [str(100 + i) for i in range(50)],
    "trailing zeros": [f"{250 + i // 2}.1{'0' * (i % 2)}" for i in range(50)],
    "with and without a zero": [f"{'0' * (i % 2)}{1 + i // 2}" for i in range(50)],
    "eighteen digits": [str(10**17 + i) for i in range(50)],
    "underscores": [f"{1 + i // 5}_{i % 5}" for i in range(50)],
}
LIBRARIES = {
    "pandas": lambda frame: frame,
    "pandas categorical": lambda frame: frame.astype({"x": "category"}),
    "pandas on Arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "pandas on an Arrow dictionary": lambda frame: pa.table(
        frame.astype({"x": "category"})
    ).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda frame: pl.DataFrame(frame.to_dict("list")),
    "polars categorical": lambda frame: pl.DataFrame(frame.to_dict("list")).cast(
        {"x": pl.Categorical}
    ),
    "Arrow": pa.table,
    "Arrow dictionary": lambda frame: pa.table(frame.astype({"x": "category"})),
}


@pytest.fixture(scope="module")
def sites():
    """Fifty sites that confound an effect of nil."""
    rng = np.random.default_rng(0)
    site = rng.integers(50, size=1500)
    level = rng.normal(size=50)[site]
    t = (level + rng.normal(size=1500) > 0) * 1
    return pd.DataFrame({"x": site, "t": t, "y": 2 * level + rng.normal(size=1500)})


@pytest.fixture(scope="module")
def truth(sites):
    return pytest.approx(smf.ols("y ~ t + C(x)", sites).fit().params["t"])


def estimate(data):
    graph = "x -> {t y}; t -> y"
    return asm.Study(graph, asm.ATE("t", "y"), data=data, estimator=asm.OLS()).bounds().lower


def coded(sites, kind):
    return sites.assign(x=[CODES[kind][site] for site in sites["x"]])


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("kind", CODES)
def test_text_is_labels(sites, truth, kind, library):
    assert estimate(LIBRARIES[library](coded(sites, kind))) == truth


@pytest.mark.parametrize("kind", CODES)
def test_codes_in_a_text_file(sites, truth, tmp_path, kind):
    path, frame = tmp_path / "data.csv", coded(sites, kind)
    frame.to_csv(path, index=False, quoting=2)  # only text is quoted, as by R
    assert estimate(path) == truth
    frame.to_csv(path, index=False)
    assert estimate(asm.Data(path, factors="x")) == truth
    assert asm.Data(path, cluster="x").table(["y"]).sampling.clusters == 50
    if kind not in ("plain digits", "trailing zeros"):
        assert estimate(path) == truth


def test_quotes_on_every_value_say_nothing(sites, tmp_path):
    sites.to_csv(tmp_path / "data.csv", quoting=1)
    assert estimate(tmp_path / "data.csv") == pytest.approx(estimate(sites))


def test_one_code_far_down_a_file_is_seen(sites, tmp_path):
    frame = sites.astype({"x": str})
    frame.loc[1400:, "x"] = "07"
    frame.to_csv(tmp_path / "data.csv")
    assert estimate(tmp_path / "data.csv") == pytest.approx(estimate(frame))


def test_long_integers_with_a_gap_stay_apart(sites):
    frame = pl.DataFrame({"x": [None, *(10**17 + sites["x"]).tolist()]})
    assert len(asm.Data(frame, factors="x").table(["x"])["x"].seen) == 50


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("style", ["{:.4f}", "${:,.2f}"])
def test_a_measurement_as_text_is_refused(sites, library, style):
    frame = sites.assign(x=(sites["y"].abs() * 1000).map(style.format))
    with pytest.raises(asm.InputError, match="'x'.*measurements.*numeric.*factors='x'"):
        estimate(LIBRARIES[library](frame))


def test_numbers_with_a_stray_word_have_both_ways_on(sites, truth):
    frame = sites.assign(x=sites["x"].astype(str).replace("7", "other"))
    with pytest.raises(asm.InputError, match=r"'x' holds numbers.*'other'.*numeric.*factors='x'"):
        estimate(frame)
    assert estimate(asm.Data(frame, factors="x")) == truth


def test_an_accent_is_one_level_however_it_is_composed():
    frame = pd.DataFrame({"x": ["Orl\u00e9ans", "Orle\u0301ans", "Paris"]})
    column = asm.Data(frame).table(["x"])["x"]
    assert column.labels == ("Orl\u00e9ans", "Paris")
    assert column.find("Orle\u0301ans") == 0


def graded(labels, how):
    """A grade whose first label is the lowest, and which raises the outcome."""
    rng = np.random.default_rng(0)
    rank = rng.integers(3, size=3000)
    frame = pd.DataFrame(
        {"g": np.array(labels)[rank], "t": (rng.random(3000) < 0.3 + 0.2 * rank) * 1}
    )
    frame["y"] = (rng.random(3000) < 0.1 + 0.2 * rank + 0.3 * frame["t"]) * 1
    if how == "Levels":
        return frame, [asm.Levels("g", labels)]
    frame["g"] = pd.Categorical.from_codes(rank, labels, ordered=True)
    if how == "Enum":
        frame = pl.DataFrame(frame.astype({"g": str}).to_dict("list"))
        frame = frame.cast({"g": pl.Enum(list(map(str, labels)))})
    return (pa.table(frame) if how == "Arrow" else frame), []


G, Y = asm.Var("g"), asm.Var("y")
QUESTIONS = {
    "MTR": lambda v: ("g -> y; g <-> y", asm.ATE("g", "y", contrast=v[:2]), [asm.MTR()]),
    "MTS": lambda v: ("g -> y; g <-> y", asm.ATE("g", "y", contrast=v[:2]), [asm.MTS()]),
    "MIV": lambda v: ("g -> {t y}; t -> y; t <-> y", asm.ATE("t", "y"), [asm.MIV("g")]),
    "a subgroup": lambda v: ("g -> {t y}; t -> y", asm.ATE("t", "y", given=v[1] <= G), []),
    "an event": lambda v: ("t -> g; t <-> g", asm.P(G(t=1) >= v[1]), [asm.MTR()]),
}


@pytest.mark.parametrize("how", ["Levels", "categorical", "Enum", "Arrow"])
@pytest.mark.parametrize("question", QUESTIONS)
def test_a_declared_order_rules_over_a_numeric_one(question, how):
    def bounds(labels):
        data, declared = graded(labels, how)
        graph, estimand, assumed = QUESTIONS[question](labels)
        found = asm.Study(graph, estimand, data=data, assume=[*declared, *assumed]).bounds()
        return found.lower, found.upper

    assert bounds((3, 2, 1)) == pytest.approx(bounds(("a", "b", "c")))
    assert bounds((2, 9, 1)) == pytest.approx(bounds(("a", "b", "c")))


def test_a_falling_scale_under_mtr_has_the_textbook_bounds():
    frame, declared = graded((3, 2, 1), "Levels")
    effect = asm.ATE("g", "y", contrast=(3, 2))
    found = asm.Study("g -> y; g <-> y", effect, data=frame, assume=[*declared, asm.MTR()]).bounds()
    lowest = frame["g"] == 3
    upper = np.where(lowest, 1 - frame["y"], frame["y"]).mean()
    assert (found.lower, found.upper) == pytest.approx((0, upper))


def test_an_outcome_ordered_against_its_numbers_leaves_mtr_without_a_direction():
    frame, declared = graded((3, 2, 1), "Levels")
    study = asm.Study("t -> g; t <-> g", asm.ATE("t", "g"), data=frame, assume=declared)
    with pytest.raises(asm.InputError, match=r"'g' are declared in the order 3, 2, 1.*decreasing"):
        study.assuming(asm.MTR()).bounds()


def test_compliers_follow_the_declared_order():
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=2000)
    taken = rng.random(2000) < 0.2 + 0.6 * z
    frame = pd.DataFrame({"z": z, "t": 2 - taken, "y": taken + rng.normal(size=2000)})
    effect = asm.LATE("t", "y", instrument="z", contrast=(2, 1))
    assumed = [asm.Levels("t", [2, 1]), asm.Monotone("z", "t")]
    study = asm.Study("z -> t -> y; t <-> y", effect, data=frame, assume=assumed)
    rises = frame.groupby("z")[["t", "y"]].mean().diff().iloc[1]
    assert study.bounds().lower == pytest.approx(-rises["y"] / rises["t"])


ADJUSTED = "x -> {t y}; t -> y"
FAMILIES = {
    "default": (ADJUSTED, asm.ATE("t", "y"), lambda s: s.bounds()),
    "MSM": (ADJUSTED, asm.ATE("t", "y"), lambda s: s.relax(asm.MSM()).at(Lambda=1.5)),
    "partial R2": (ADJUSTED, asm.ATE("t", "y"), lambda s: s.relax(asm.PartialR2()).baseline),
    "instrument": ("x -> {z t y}; z -> t -> y; t <-> y", asm.ATE("t", "y"), lambda s: s.bounds()),
    "compliers": (
        "x -> {z t y}; z -> t -> y; t <-> y",
        asm.LATE("t", "y", instrument="z"),
        lambda s: s.bounds(),
    ),
    "mediation": (
        "x -> {t m y}; t -> m -> y; t -> y",
        asm.NIE("t", "y", mediator="m"),
        lambda s: s.bounds(),
    ),
    "correlated": (
        ADJUSTED,
        asm.ATE("t", "y"),
        lambda s: s.relax(asm.Correlated("t", "y")).at(rho=0.2),
    ),
    "matched": (
        ADJUSTED,
        asm.ATT("t", "y"),
        lambda s: asm.match(s).study.relax(asm.Rosenbaum()).at(Gamma=1),
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_labels_that_are_digits_adjust_as_letters_do(family):
    rng = np.random.default_rng(0)
    site = rng.integers(25, size=2000)
    level = rng.normal(size=25)[site] / 2
    z = (level + rng.normal(size=2000) > 0) * 1
    t = (level + z + rng.normal(size=2000) > 1.2) * 1
    m = t + level + rng.normal(size=2000)
    frame = pd.DataFrame({"z": z, "t": t, "m": m, "y": m + 2 * level + rng.normal(size=2000)})
    graph, estimand, ask = FAMILIES[family]
    digits, letters = (
        ask(asm.Study(graph, estimand, data=frame.assign(x=[f"{mark}{k:03}" for k in site]))).lower
        for mark in ("", "s")
    )
    assert digits == pytest.approx(letters)
