"""A file, however it was saved, gives the frame's numbers or a message that names the cause."""

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import statsmodels.formula.api as smf

import assumptio as asm

GRAPH = "{Größe region} -> {d y}; d -> y"


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(3)
    size, d = rng.normal(1700, 900, 60).round(2), rng.integers(0, 2, 60)
    region = rng.choice(["Nord", "Süd", "East side"], 60)
    y = (d + size / 1000 + rng.normal(size=60)).round(4)
    return pd.DataFrame({"id": range(60), "Größe": size, "region": region, "d": d, "y": y})


@pytest.fixture(scope="module")
def truth(frame):
    return pytest.approx(smf.ols("y ~ d + Größe + region", frame).fit().params["d"], rel=1e-10)


def bounds(data, **options):
    return asm.Study(GRAPH, asm.ATE("d", "y", **options), data=data, estimator=asm.OLS()).bounds()


def saved(folder, text, encoding="utf-8", name="data.csv"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


def with_rows(text, position, *rows):
    lines = text.splitlines()
    return "\n".join([*lines[:position], *rows, *lines[position:]]) + "\n"


EDITS = {
    "as written": lambda text, mark: text,
    "windows line ends": lambda text, mark: text.replace("\n", "\r\n"),
    "old mac line ends": lambda text, mark: text.replace("\n", "\r"),
    "a separator line": lambda text, mark: f"sep={mark}\n{text}",
    "a title": lambda text, mark: with_rows(text, 0, f"Survey of y, 2024{mark * 4}", "", "Table 1"),
    "empty rows": lambda text, mark: with_rows(text, 9, "", mark * 4, "  ") + f"{mark * 4}\n\n",
    "a second header": lambda text, mark: with_rows(text, 30, text.splitlines()[0]),
    "a footnote": lambda text, mark: f"{text}\nSource: our own survey\n",
    "other names": lambda text, mark: text.replace("region", " REGION ").replace("y\n", "Y \n"),
    "spare columns": lambda text, mark: text.replace("\n", f"{mark * 2}\n"),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize(
    "separator, decimal, encoding",
    [
        (",", ".", "utf-8"),
        (",", ",", "utf-8-sig"),
        (";", ",", "cp1252"),
        (";", ".", "utf-8"),
        ("\t", ",", "utf-16"),
        ("|", ".", "cp1252"),
    ],
)
def test_text_as_spreadsheets_save_it(frame, truth, tmp_path, edit, separator, decimal, encoding):
    text = frame.to_csv(index=False, sep=separator, decimal=decimal, lineterminator="\n")
    assert bounds(saved(tmp_path, EDITS[edit](text, separator), encoding)).lower == truth


def test_the_result_says_how_the_file_was_read(frame, tmp_path):
    path = saved(tmp_path, frame.to_csv(index=False, sep=";", decimal=","), "cp1252")
    assert "separator ';', decimal mark ',' and encoding cp1252" in bounds(path).reason


@pytest.mark.parametrize("style", ["{:,.2f}", "$ {:,.2f}", "{:.2f} €", "{:.6E}"])
def test_formatted_numbers(frame, truth, tmp_path, style):
    dressed = frame.assign(Größe=frame["Größe"].map(style.format))
    assert bounds(saved(tmp_path, dressed.to_csv(index=False))).lower == truth


def test_a_long_file_equals_its_frame(frame, tmp_path):
    long = frame.sample(5000, replace=True, random_state=0)
    long["y"] += np.random.default_rng(0).normal(size=5000)
    assert bounds(saved(tmp_path, long.to_csv())).lower == pytest.approx(bounds(long).lower, 1e-12)


def test_thousands_or_a_fraction_is_asked(frame, tmp_path):
    whole = frame.assign(Größe=range(1001, 1061), y=(frame["y"] * 10).round().astype(int))
    path = saved(tmp_path, whole.assign(y=whole["y"].abs() + 1000).to_csv(index=False, sep=";"))
    expected = bounds(path).lower
    dotted = whole.assign(y=[f"1.{abs(value):03}" for value in whole["y"]])
    path = saved(tmp_path, dotted.to_csv(index=False, sep=";"))
    with pytest.raises(asm.InputError, match=r"'y', line 2.*decimal="):
        bounds(path)
    assert bounds(asm.Data(path, decimal=",")).lower == pytest.approx(expected)
    assert bounds(asm.Data(path, decimal=".")).lower == pytest.approx(expected / 1000)


@pytest.mark.parametrize(
    "row, message",
    [
        ("61,1500.5,Nord,1,see note", r"'y' holds numbers, but line 12 has 'see note'"),
        ('61,"1500,5",Nord,1,2.5', r"'Größe', mixes decimal marks.*line 12"),
        ("61,1500,5,Nord,1,2.5", r"line 12, has 6 fields"),
        ('61,1500.5,"Nord,1,2.5', r"line 12.*stray quote"),
        ("61,1500.5,nord,1,2.5", r"both 'Nord' and 'nord'"),
        ("61,1500.5,Nord,1,", r"missing in 'y' \(1 of 61"),
    ],
)
def test_a_bad_row_is_named(frame, tmp_path, row, message):
    with pytest.raises(asm.InputError, match=message):
        bounds(saved(tmp_path, with_rows(frame.to_csv(index=False), 11, row)))


def test_a_total_is_not_a_unit(frame, tmp_path):
    with pytest.raises(asm.InputError, match="line 62, is a summary"):
        bounds(saved(tmp_path, frame.to_csv(index=False) + "Total,99000.5,,31,120.5\n"))


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("data.csv", "", "is empty"),
        ("data.csv", "Größe,region,d,y\n", "no rows"),
        ("data.csv", "Größe,regoin,d,y\n1,a,0,1\n", "Did you mean 'regoin'"),
        ("data.csv", "Größe,region,d,y,y\n1,a,0,1,2\n", "several columns for 'y'"),
        ("data.xlsx", "not a workbook", "cannot be read as a .xlsx"),
        ("data.docx", "a letter", "save it as"),
    ],
)
def test_an_unusable_file(tmp_path, name, text, message):
    with pytest.raises(asm.InputError, match=message):
        bounds(saved(tmp_path, text, name=name))


def test_a_mistyped_path_is_offered_its_neighbour(tmp_path):
    saved(tmp_path, "a,b", name="survey.csv")
    with pytest.raises(asm.InputError, match=r"Did you mean 'survey\.csv'"):
        bounds(tmp_path / "survy.csv")


def test_a_workbook_is_searched_for_the_columns(frame, truth, tmp_path):
    path = tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["y is the outcome"]}).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="Wave 1", startrow=3, startcol=1, index=False)
        book.sheets["Wave 1"]["A1"] = "A title"
    assert bounds(path).lower == truth
    with pd.ExcelWriter(path, mode="a") as book:
        frame.assign(y=0).to_excel(book, sheet_name="Wave 2")
    with pytest.raises(asm.InputError, match=r"'Wave 1', 'Wave 2'.*sheet="):
        bounds(path)
    assert bounds(asm.Data(path, sheet="Wave 1")).lower == truth


def as_text(rows):
    return [[str(cell) for cell in row] for row in rows]


SHEET_EDITS = {
    "numbers stored as text": as_text,
    "one column stored as text": lambda rows: [[*row[:4], str(row[4])] for row in rows],
    "some cells stored as text": lambda rows: [*rows[:20], *as_text(rows[20:25]), *rows[25:]],
    "decimal commas in text": lambda rows: [
        [c.replace(".", ",") for c in r] for r in as_text(rows)
    ],
    "a title and a margin": lambda rows: [["Table 1: y"], [], *([None, *row] for row in rows)],
    "empty rows": lambda rows: [*rows[:9], [], [" "], *rows[9:]],
    "a second header": lambda rows: [*rows[:30], rows[0], *rows[30:]],
    "footnotes": lambda rows: [*rows, [], ["Source: our own survey"], [None, None, "Draft"]],
    "padded cells": lambda rows: [[*row[:2], f" {row[2]}\xa0", *row[3:]] for row in rows],
    "booleans": lambda rows: [rows[0], *([*row[:3], bool(row[3]), row[4]] for row in rows[1:])],
    "other names": lambda rows: [[f"{name.upper()} " for name in rows[0]], *rows[1:]],
}


@pytest.mark.parametrize("edit", SHEET_EDITS)
def test_a_workbook_as_people_save_it(frame, truth, tmp_path, edit):
    book = openpyxl.Workbook()
    for row in SHEET_EDITS[edit]([list(frame), *frame.to_numpy().tolist()]):
        book.active.append(row)
    book.save(tmp_path / "data.xlsx")
    assert bounds(tmp_path / "data.xlsx").lower == truth


def test_parquet(frame, truth, tmp_path):
    frame.to_parquet(tmp_path / "data.parquet")
    assert bounds(tmp_path / "data.parquet").lower == truth


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_labelled_values_keep_their_codes(frame, truth, tmp_path, suffix):
    path, plain = tmp_path / f"data.{suffix}", frame.astype({"region": object})
    labels = {"d": {0: "untreated", 1: "drug"}}  # sorting by label would swap the arms
    if suffix == "sav":
        pyreadstat.write_sav(plain, str(path), variable_value_labels=labels)
    else:
        plain.to_stata(path, write_index=False, value_labels=labels, version=118)
    assert bounds(path).lower == truth


@pytest.mark.parametrize("suffix", ["sav", "dta", "parquet"])
def test_a_coded_factor_is_not_taken_as_a_number(frame, truth, tmp_path, suffix):
    path, names = tmp_path / f"data.{suffix}", {1: "Nord", 2: "Süd", 9: "East side"}
    coded = frame.assign(region=frame["region"].map({v: k for k, v in names.items()}).astype(int))
    if suffix == "sav":
        pyreadstat.write_sav(coded, str(path), variable_value_labels={"region": names})
    elif suffix == "dta":
        coded.to_stata(path, write_index=False, value_labels={"region": names}, version=118)
    else:
        coded.astype({"region": "str"}).astype({"region": "category"}).to_parquet(path)
    assert bounds(path).lower == truth


def test_a_declared_missing_code_is_missing(frame, tmp_path):
    coded = frame.assign(y=frame["y"].where(frame.index > 1, 99)).astype({"region": object})
    pyreadstat.write_sav(coded, str(tmp_path / "data.sav"), missing_ranges={"y": [99]})
    with pytest.raises(asm.InputError, match=r"missing in 'y' \(2 of 60"):
        bounds(tmp_path / "data.sav")


@pytest.mark.parametrize(
    "labels", [(False, True), ("no", "yes"), ("No", "YES"), ("control", "treated"), ("0", "1")]
)
def test_evident_codings_give_the_same_numbers(frame, truth, tmp_path, labels):
    coded = frame.assign(d=[labels[value] for value in frame["d"]])
    path = saved(tmp_path, coded.to_csv(index=False))
    for data in (coded, pl.DataFrame(coded.to_dict("list")), path):
        assert bounds(data).lower == truth


def test_two_other_labels_need_a_contrast(frame, truth):
    coded = frame.assign(d=[("old", "new")[value] for value in frame["d"]])
    with pytest.raises(asm.InputError, match="contrast="):
        bounds(coded)
    assert bounds(coded, contrast=("old", "new")).lower == truth
