"""No data row is lost or shifted, no other row is taken for one, and each drop is counted."""

import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import assumptio as asm


def read(path, names, **options):
    return asm.Data(path, **options).frame(names)


def notes(path, names):
    return " ".join(asm.Data(path).table(names).notes)


@pytest.fixture
def save(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "data.csv").write_bytes(text.encode(encoding))
        return tmp_path / "data.csv"

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("level", ["≥65", "é", "Ã©", "中"])
def test_valid_utf8_is_utf8(save, encoding, level):
    assert read(save(f"x,y\n{level},1\nb,2\n", encoding), ["x"])["x"].tolist() == [level, "b"]


def test_other_encodings_are_named(save):
    for text, encoding in (("Ѓорче", "cp1251"), ("Wien", "utf-16-le")):
        path = save(f"x,y\n{text},1\nb,2\n", encoding)
        with pytest.raises(asm.InputError, match=r"data.csv is not text.*encoding="):
            read(path, ["x"])
        assert read(path, ["x"], encoding=encoding)["x"].tolist() == [text, "b"]


def test_ids_that_look_like_remarks_are_rows(save):
    rows = [f"#{i},{i},{'' if i % 2 else 'ok'}" for i in range(20)]
    frame = read(save("\n".join(["id,y,note", *rows, "#20,,", "#21,,"])), ["y"])
    np.testing.assert_array_equal(frame["y"], [*range(20), np.nan, np.nan])


def test_a_last_row_that_holds_only_a_name_is_a_row(save):
    assert len(read(save("name,t,y\nAnn,0,1\nBo,1,2\nCy,0,3\nDi Lee,,\n"), ["y"])) == 4


def test_each_drop_is_counted(save):
    text = (
        "A title\nid,y\n1,2\n\n,\n# checked by Ann, twice, in May\n2,3\nid,y\n3,5\n\nSource: us,\n"
    )
    assert read(save(text), ["y"])["y"].to_dict() == {3: 2, 7: 3, 9: 5}
    said = notes(save(text), ["y"])
    for count in ("1 row above", "3 empty rows", "2 remarks", "1 repeated header"):
        assert f"Passed over {count}" in said


def test_an_empty_line_in_a_single_column_is_a_missing_value(save):
    np.testing.assert_array_equal(read(save("y\n1\n\n3\n\n"), ["y"])["y"], [1, np.nan, 3])


@pytest.mark.parametrize("separator", [" ", "\t", ","])
@pytest.mark.parametrize("quoting", [csv.QUOTE_NONNUMERIC, csv.QUOTE_MINIMAL])
@pytest.mark.parametrize("first", ["x", "id"])
def test_row_names_as_r_writes_them(save, separator, quoting, first):
    frame = pd.DataFrame({first: [7, 8, 9], "y": [0.5, 1.5, 2], "z": "a b"}, index=["1", "2", "3"])
    path = save(frame.to_csv(sep=separator, index_label=False, quoting=quoting))
    assert read(path, list(frame)).to_dict("list") == frame.to_dict("list")


def test_r_escapes_a_quote_by_a_backslash_and_quotes_a_level_called_na(save):
    frame = read(save('"x" "y"\n"1" "a \\"b\\" c" 1\n"2" "NA" 2\n"3" NA 3\n'), ["x", "y"])
    assert frame.fillna("").to_dict("list") == {"x": ['a "b" c', "NA", ""], "y": [1, 2, 3]}


@pytest.mark.parametrize(
    "text", ["id,x,y\n1,2,5,0\n2,3,5,1\n3,4,5,1\n", "id,x,y\n1,2.5,0,a\n2,3.5,1,b\n3,1.5,1,c\n"]
)
def test_a_surplus_field_is_not_taken_for_a_row_name(save, text):
    with pytest.raises(asm.InputError, match="line 2, has 4 fields"):
        read(save(text), ["x", "y"])


def test_a_separator_at_the_end_of_each_row_shifts_nothing(save):
    assert read(save("x,y\n1,5,\n2,6,\n"), ["x", "y"]).to_dict("list") == {"x": [1, 2], "y": [5, 6]}


def test_aligned_columns(save):
    frame = read(save("  x     y \n  1   2.5 \n 10  -3.5 \n"), ["x", "y"])
    assert frame.to_dict("list") == {"x": [1, 10], "y": [2.5, -3.5]}


def test_a_dot_is_missing_and_an_accent_is_one_level(save):
    column = asm.Data(save("x,y\n\u00e9t\u00e9,1\ne\u0301te\u0301,2\n.,3\n")).table(["x"])["x"]
    assert (column.labels, column.missing.tolist()) == (("\u00e9t\u00e9",), [False, False, True])


@pytest.mark.parametrize("style", ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%d.%m.%Y", "%m/%d/%y"])
def test_dates_are_no_factor_in_text_or_in_a_workbook(save, tmp_path, style):
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=100), "y": range(100)})
    frame.to_excel(tmp_path / "data.xlsx")
    for path in (save(frame.to_csv(date_format=style)), tmp_path / "data.xlsx"):
        with pytest.raises(asm.InputError, match=r"'day' holds date.*factors='day'"):
            asm.Data(path).table(["day"])
        assert asm.Data(path, cluster="day").table(["y"]).sampling.clusters == 100


@pytest.mark.parametrize(
    "note",
    ["average", "total", '"a, b, c, d\ne, f, g, h"', "x" * 200_000, "5'10\""],
    ids=lambda note: note[:9],
)
def test_what_an_unused_column_holds_does_no_harm(save, note):
    rows = [f"{i},{i * i},good" for i in range(9)]
    path = save("\n".join(["x,y,note", *rows, f"9,81,{note}"]))
    assert read(path, ["x", "y"])["y"].tolist() == [i * i for i in range(10)]


@pytest.mark.parametrize(
    "last, line",
    [("Total,45,285", 12), ("Mean,4.5,28.5", 12), (",45,285", 12), ("Subtotal,1,2", 7)],
)
def test_a_summary_is_refused(save, last, line):
    rows = ["name,x,y", *(f"p{i},{i},{i * i}" for i in range(10))]
    rows.insert(line - 1, last)
    with pytest.raises(asm.InputError, match=f"line {line}, is a summary"):
        read(save("\n".join(rows)), ["x", "y"])


def test_two_stray_quotes_do_not_swallow_the_rows_between(save):
    with pytest.raises(asm.InputError, match=r"line 4.*stray quote"):
        read(save('x,note,y\n7,a,1\n8,a,1\n1,",2\n2,b,3\n3,",4\n4,c,5\n'), ["x", "y"])


def test_ticked_boxes_are_not_fractions(save):
    path = save('x,y\n"1,2",0.5\n1,1.5\n"2,3",2.5\n')
    with pytest.raises(asm.InputError, match=r"'x', line 4.*list of choices"):
        read(path, ["x", "y"])
    assert read(path, ["x", "y"], factors="x")["x"].tolist() == ["1,2", "1", "2,3"]


QUALTRICS = [
    ["StartDate", "ResponseId", "Q1", "y"],
    ["Start Date", "Response ID", "How old are you, in years?\nBe honest.", "y"],
    [
        '{"ImportId":"startDate","timeZone":"Z"}',
        '{"ImportId":"_recordId"}',
        '{"ImportId":"QID1"}',
        '{"ImportId":"y"}',
    ],
    ["2024-01-01 10:00:00", "R_1", 31, 2],
    ["2024-01-01 11:00:00", "R_2", 45, 3],
]


def test_qualtrics_exports(save, tmp_path):
    rows = pd.DataFrame(QUALTRICS)
    rows.drop(2).to_excel(tmp_path / "data.xlsx", header=False, index=False)
    for path in (save(rows.to_csv(header=False, index=False)), tmp_path / "data.xlsx"):
        assert read(path, ["Q1", "y"]).to_dict("list") == {"Q1": [31, 45], "y": [2, 3]}
        assert "survey heading" in notes(path, ["y"])


def test_merged_cells_hold_their_value(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["A title"],
        ["site", "y"],
        ["a", 1],
        [None, 2],
        ["b", 3],
        [None, 4],
        [],
        ["By us"],
    ):
        book.active.append(row)
    for cells in ("A1:B1", "A3:A4", "A5:A6", "A8:B9"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "data.xlsx")
    frame = read(tmp_path / "data.xlsx", ["site", "y"])
    assert frame.to_dict("list") == {"site": list("aabb"), "y": [1, 2, 3, 4]}


def test_tiny_numbers_in_a_long_file_keep_their_digits(save):
    path = save("x,y\n" + "1,0.00000000000000000123\n" * 150_000)
    assert set(read(path, ["x", "y"])["y"]) == {1.23e-18}


@settings(max_examples=150)
@given(
    notes=st.lists(st.text('ab ,;\t"\n#\\é', max_size=8), min_size=3, max_size=8),
    separator=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    first=st.booleans(),
    repeats=st.sampled_from([1, 1, 1, 3000]),
)
def test_any_text_beside_the_numbers_leaves_them_whole(
    tmp_path_factory, notes, separator, ending, quoting, first, repeats
):
    rows = [["note", "x", "y"], *([note, i, i + 0.5] for i, note in enumerate(notes * repeats))]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerows(row if first else row[::-1] for row in rows)
    path = tmp_path_factory.mktemp("text") / "data.csv"
    path.write_bytes(text.getvalue().encode())
    frame = read(path, ["x", "y"])
    assert frame.to_numpy().tolist() == [row[1:] for row in rows[1:]]
