"""Any frame, saved in each format and read back, gives the frame's own answer."""

import csv
import gzip
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata
from hypothesis import given, settings
from hypothesis import strategies as st

import assumptio as asm
from assumptio.data import archives

HERE = Path(__file__).parent
QUOTED = {"index": False, "quoting": csv.QUOTE_NONNUMERIC}


def for_r(frame):
    return frame.astype(
        dict.fromkeys([name for name in frame if frame[name].dtype == object], "string[python]")
    )


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, **QUOTED),
    "tsv": lambda frame, path: frame.to_csv(path, sep="\t", encoding="utf-16", **QUOTED),
    "txt": lambda frame, path: frame.to_csv(path, sep=" ", index_label=False, quoting=2),
    "csv.gz": lambda frame, path: frame.to_csv(path, **QUOTED),
    "csv.bz2": lambda frame, path: frame.to_csv(path, **QUOTED),
    "csv.xz": lambda frame, path: frame.to_csv(path, **QUOTED),
    "csv.zip": lambda frame, path: frame.to_csv(path, **QUOTED),
    "xlsx": lambda frame, path: frame.to_excel(path),
    "ods": lambda frame, path: frame.to_excel(path),
    "dta": lambda frame, path: frame.to_stata(path, version=118),
    "dta.gz": lambda frame, path: frame.to_stata(path, version=118),
    "sav": lambda frame, path: pyreadstat.write_sav(frame, str(path)),
    "zsav": lambda frame, path: pyreadstat.write_sav(frame, str(path), compress=True),
    "xpt": lambda frame, path: pyreadstat.write_xport(frame, str(path)),
    "rds": lambda frame, path: rdata.write_rds(path, for_r(frame)),
    "rda": lambda frame, path: rdata.write_rda(path, {"k": np.ones(2), "d": for_r(frame)}),
    "parquet": lambda frame, path: frame.set_index("g").to_parquet(path),
    "feather": lambda frame, path: frame.to_feather(path),
}
LEVELS = [
    ["Nord", "Süd", "≥65"],
    ["01", "1", "001", "10"],
    ["250.1", "250.10", "250.2"],
    ["100000000000000001", "100000000000000002", "100000000000000003"],
    ["3", "1", "2"],
    ["#1", "a, b", 'say "no"', "None"],
    ["no", "yes"],
]


@st.composite
def frames(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    rows, levels = draw(st.integers(40, 300)), draw(st.sampled_from(LEVELS))
    group = np.arange(rows) % len(levels)
    x = rng.normal(size=rows).round(draw(st.integers(0, 12))) * 10.0 ** draw(st.integers(-9, 9))
    t = rng.permutation(rows) % 2
    frame = pd.DataFrame({"g": np.array(levels, dtype=object)[group], "x": x, "t": t})
    frame["y"] = t + np.sin(3 * group) + x / x.std() + rng.normal(size=rows)
    frame["c"] = rng.integers(12, size=rows)
    for name in draw(st.sets(st.sampled_from(["g", "x", "y"]))):
        frame.loc[rng.choice(rows, 3), name] = None
    return frame.astype({"g": object})


def answer(source):
    data = asm.Data(source, cluster="c")
    options = {"data": data, "assume": asm.CompleteCases(), "estimator": asm.OLS()}
    found = asm.Study("{g x} -> {t y}; t -> y", asm.ATE("t", "y"), **options).bounds()
    return found.lower, found.ci().lower, len(data.table(["g"]))


@pytest.mark.parametrize("suffix", WRITERS)
@settings(max_examples=12)
@given(frame=frames())
def test_a_saved_frame_gives_its_own_answer(tmp_path_factory, suffix, frame):
    path = tmp_path_factory.mktemp("saved") / f"data.{suffix}"
    WRITERS[suffix](frame, path)
    assert answer(path) == pytest.approx(answer(frame), rel=1e-8)


def test_files_that_no_python_library_writes():
    """ReadStat 1.1 wrote the first and R the second, each from the rows below."""
    table = asm.Data(HERE / "tiny.sas7bdat.gz").frame(["g", "y"])
    assert table["g"].tolist() == ["01", "1", "b"]
    np.testing.assert_array_equal(table["y"], [0.5, np.nan, 0])
    data = asm.Data(HERE / "tiny.rds")
    table = data.table(["grade", "arm", "n", "scaled"])
    assert table["grade"].labels == ("3", "2", "1")
    assert (table["arm"].find("drug"), table["arm"].missing.tolist()) == (2, [False, False, True])
    np.testing.assert_array_equal(table["n"].values, [4, np.nan, 6])
    np.testing.assert_allclose(table["scaled"].values, [-1, 0, 1])
    with pytest.raises(asm.InputError, match="'day' holds date"):
        data.table(["day"])


@pytest.mark.parametrize("suffix", ["dta", "sav", "parquet", "feather", "rds"])
def test_a_row_that_is_missing_in_every_column_is_kept(tmp_path, suffix):
    frame, path = pd.DataFrame({"g": [1, np.nan, 3], "y": [0, np.nan, 1]}), tmp_path / f"d.{suffix}"
    if suffix == "dta":
        frame.to_stata(path, write_index=False)
    else:
        WRITERS[suffix](frame, path)
    found = asm.Study("y", asm.Mean("y"), data=path, assume=asm.Support(0, 1)).bounds()
    assert (found.lower, found.upper) == pytest.approx((1 / 3, 2 / 3))


def test_a_named_range_index_is_a_column(tmp_path):
    pd.DataFrame({"y": [5, 6]}, pd.RangeIndex(1990, 1992, name="year")).to_parquet(
        tmp_path / "d.pq"
    )
    assert asm.Data(tmp_path / "d.pq").frame(["year", "y"])["year"].tolist() == [1990, 1991]


def test_one_odd_date_spoils_nothing(tmp_path):
    frame = pd.DataFrame({"day": [1.3e10, 1e15], "y": [1.0, 2.0]})
    pyreadstat.write_sav(frame, str(tmp_path / "d.sav"), variable_format={"day": "DATE11"})
    for names in (["y"], ["day", "y"]):
        assert asm.Data(tmp_path / "d.sav").frame(names)["y"].tolist() == [1, 2]


@pytest.fixture(scope="module", params=["sav", "dta"])
def labelled(request, tmp_path_factory):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.integers(1, 3, 300) for name in ("arm", "sex")})
    frame["dose"] = rng.integers(1, 4, 300)
    frame["y"] = (rng.random(300) < 0.2 * frame["arm"] + 0.1 * frame["dose"]) * 1
    labels = {
        "arm": {1: "placebo", 2: "drug"},
        "sex": {1: "male", 2: "female"},
        "dose": {1: "low", 2: "medium", 3: "high"},
    }
    path = tmp_path_factory.mktemp("labelled") / f"data.{request.param}"
    write = getattr(pyreadstat, f"write_{request.param}")
    write(frame, str(path), variable_value_labels=labels)
    return frame, path


@pytest.mark.parametrize(
    "ask",
    [
        lambda study: study.bounds(),
        lambda study: study.relax(asm.MSM()).at(Lambda=1.5),
        lambda study: study.assuming(asm.MTR()).relax(asm.MSM()).at(Lambda=1.5),
        lambda study: study.relax(asm.PartialR2()).at(r2_treatment=0.1, r2_outcome=0.1),
    ],
)
def test_value_labels_stand_for_their_codes(labelled, ask):
    frame, path = labelled
    graph, sex = "sex -> {arm y}; arm -> y", asm.Var("sex")
    by_code = asm.ATE("arm", "y", contrast=(1, 2), given=sex == 2)
    by_label = asm.ATE("arm", "y", contrast=("placebo", "Drug"), given=sex == "female")
    expected = ask(asm.Study(graph, by_code, data=frame)).lower
    assert ask(asm.Study(graph, by_label, data=path)).lower == pytest.approx(expected)


def test_value_labels_of_a_factor_and_in_errors(labelled):
    frame, path = labelled
    means = frame.groupby("dose")["y"].mean()
    study = asm.Study("dose -> y", asm.ATE("dose", "y", contrast=("low", "high")), data=path)
    assert study.bounds().lower == pytest.approx(means[3] - means[1])
    with pytest.raises(asm.InputError, match=r"1 \('placebo'\), 2 \('drug'\).*contrast="):
        asm.Study("arm -> y", asm.ATE("arm", "y"), data=path)


def test_one_of_several_tables_is_picked_by_name(tmp_path):
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as archive:
        for name, text in {"a.csv": "y\n1", "b.csv": "y\n2", "README.txt": "y"}.items():
            archive.writestr(name, text)
    rdata.write_rda(
        tmp_path / "d.rda",
        {f"{k}.csv": pd.DataFrame({"y": [v]}) for k, v in zip("ab", (1.0, 2.0), strict=True)},
    )
    for path in tmp_path.iterdir():
        with pytest.raises(asm.InputError, match=r"'a.csv', 'b.csv'.*sheet="):
            asm.Data(path).frame(["y"])
        assert asm.Data(path, sheet="b.csv").frame(["y"])["y"].tolist() == [2]


@pytest.mark.parametrize("suffix", ["csv.gz", "rds"])
def test_a_stream_past_the_real_limit_is_refused_unheld(tmp_path, suffix):
    path = tmp_path / f"data.{suffix}"
    path.write_bytes(gzip.compress(b"0" * 2**24) * 300)  # 4.7 GB, whose last member says 16 MB
    tracemalloc.start()
    with pytest.raises(asm.InputError, match=f"data.{suffix} holds over 4 GB"):
        asm.Data(path).frame(["y"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**29


@pytest.mark.parametrize("suffix", ["csv.zip", "csv.xz", "xlsx", "parquet", "feather", "zsav"])
def test_the_limit_holds_in_every_compressed_format(tmp_path, monkeypatch, suffix):
    path = tmp_path / f"data.{suffix}"
    WRITERS[suffix](pd.DataFrame({"g": 1.125, "y": np.full(10_000, 1.125)}), path)
    monkeypatch.setattr(archives, "MAX_BYTES", max(path.stat().st_size, 50_000))
    with pytest.raises(asm.InputError, match="once unpacked"):
        asm.Data(path).frame(["g", "y"])
