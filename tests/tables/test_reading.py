import csv
import gzip
import io
import os
import re
import threading
from datetime import date, datetime, time

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from talweg.tables import Dialect, naming, open_source, read_table, refuse_doubts

CLEAN = "y,size,town\n1.5,1200,Köln\n2.25,30,São Tomé\n-3,4,Köln\n"
VALUES = {"y": [1.5, 2.25, -3], "size": [1200, 30, 4], "town": ["Köln", "São Tomé", "Köln"]}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def columns_of(path, **dialect):
    source = open_source(path, ["y"], Dialect(**dialect))
    table = read_table(source, dict.fromkeys(filter(None, source.names)))
    with naming(path):
        refuse_doubts(table, ())
    found = {}
    for column, values in zip(table.columns, np.hstack(list(table.blocks)), strict=False):
        decode = [*column.labels].__getitem__
        found[column.name.lower()] = [
            None if np.isnan(one) else decode(int(one)) if column.labels else one for one in values
        ]
    return found


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **dialect):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return columns_of(path, **dialect)

    return read


SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "thousands spaces": SEMICOLONS.replace("1200", "1\u202f200"),
    "tabs": CLEAN.replace(",", "\t"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": SEMICOLONS.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Survey; 2024\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\nExported,today,\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("Tomé\n", "Tomé\n\n,,\n  \n") + "\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "capitals": CLEAN.replace("y,size", "Y,SIZE"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": CLEAN.replace("\n", ",\n").replace("town,", "town"),
    "unnamed index": ",y,size,town\n0,1.5,1200,Köln\n1,2.25,30,São Tomé\n2,-3,4,Köln",
    "minus sign": CLEAN.replace("-", "−"),
    "decomposed accent": CLEAN.replace("ö", "o\u0308", 1),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_values(read, way):
    assert read(SAVED[way]) == VALUES


def test_file_names(read):
    read("y\n7\n", "g1.csv")
    assert read(CLEAN, "g[1].csv") == read(gzip.compress(CLEAN.encode()), "g.csv.gz") == VALUES


def test_a_stated_encoding(read):
    assert read("y,a\n1,Москва\n".encode("cp1251"), encoding="cp1251")["a"] == ["Москва"]


def test_spellings_of_missing(read):
    text = "y,a\n1,None\nNA,x\n n/a ,NULL\n#DIV/0!,\n-,?\nNone,-\n"
    assert read(text) == {"y": [1, *[None] * 5], "a": ["None", "x", None, None, None, "-"]}


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%y",
        "%d %b %Y",
        "%B %d, %Y",
        "%d-%b-%y",
        "%d/%b/%Y",
        "%d%b%Y",
        "%Y-%b-%d",
        "%b-%d-%Y",
    ],
)
@pytest.mark.parametrize(
    ("time", "share"), [("", 0), (" 18:00", 0.75), (" 6:00:00 PM", 0.75), ("T08:00:00+02:00", 0.25)]
)
def test_dates_count_days_as_spreadsheets_do(read, spelling, time, share):
    days = [f"{date(2024, 2, 1):{spelling}}{time}", f"{date(2024, 1, 31):{spelling}}{time}"]
    found = read(f"y;day\n1;{days[0]}\n2;{days[1]}\n")["day"]
    assert found == pytest.approx([45323 + share, 45322 + share], abs=1e-9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y,a\n1,2\n2,twelve\n3,4\n", "row 3, column 'a': 'twelve'"),
        ("T\n\ny,a\n1,2\n\n \n2,3\n3,4 kg\n", "row 8, column 'a': '4 kg'"),
        ("y,a\n1,$2\n2,€3\n3,$2\n", "row 3, column 'a': '€3'"),
        ("y,a\n1,2%\n2,3\n3,2%\n", "row 3, column 'a': '3'"),
        ("y,a\n1,2\n2,3%\n3,2\n", "row 3, column 'a': '3%'"),
        ("y,a\n1,1/15/67\n2,1/15/68\n3,1/15/69\n4,1/15/90\n", "column 'a'.*four digits"),
        ("y,a\n1,2 sq ft\n2,3 sq ft\n3,2 sq ft\n", "row 2, column 'a'"),
        ("y,a\n1,x\n2,x\n3,x\n4,x\n5,1\n6,2\n", "row 2, column 'a': 'x'"),
        ("y,a\n1,2\n2,inf\n", "row 3, column 'a': 'inf' is infinite"),
        ("y;a\n1;2,5\n2;3.5\n", "row 3, column 'a': '3.5'"),
        ("y;a\n1;2.500\n2;3.125\n", "row 2, column 'a': '2.500' .*--decimal"),
        ('y,a\n1,"2,500"\n2,3\n', "row 2, column 'a': '2,500' .*--decimal"),
        ("y,a\n1,01/01/2024\n2,01/02/2024\n", "row 3, column 'a': '01/02/2024' .*--dates"),
        ("y,a\n1,2024-01-01\n2,2024-02-31\n", "row 3, column 'a': '2024-02-31'"),
        ("y,a\n1,2\n3\n4,5\n", "row 3 has 1 cells where the header has 2"),
        ("T\n\ny,a\n1,2\n\n3,4,5\n4,5\n", "row 6 has 3 cells"),
        ("y,a\n1,1,2\n2,3,4\n", "row 2 has 3 cells"),
        ("y,a\n1,2,\n3,4,\n5,6,7\n", "row 4, column 3 has a value"),
        ('y,a\n1,x\n2,"x\n3,z\n4,z\n', "row 3, column 2 opens a quote"),
        ('y,a,b,c\n1,x,1,1\n2,",1,1\n3,",1,1\n', "row 3, column 2 opens a quote"),
        ("y,a\n1,x\n2,x\n3,Total\n4,x\n", "row 4 .*totals row"),
        ("y,a\n1,2\n2,2\n4,5\n4,1\n5,1\n3.2,2.2\n1.6,1.6\n", "row 7, column 'y': 3.2 is the mean"),
        ("y,a\n1,2\n2,2\n3,5\n4,1\n5,1\n15,11\n", "row 7, column 'y': 15.0 .*totals row"),
        ("y,a\n15,11\n1,2\n2,2\n3,5\n4,1\n5,1\n", "row 2, column 'y': 15.0 .*totals row"),
        ("y,a\n1,2\n2,2\n3,5\n4,1\n5,1\n15,11\n5,5\n", "row 7, column 'y': 15.0 is the sum"),
        ("y,a\n1,2\n2,2\n3,5\n4,1\n5,1\n1.58,1.64\n", "row 7, .* is the standard deviation"),
        ("y,a\n1,b\n2,b\n4,c\n4,c\n5,b\n\n3.2,Promedio\n", "row 8, column 'y': 3.2 is the mean"),
        ("y,a\n1,Al\n2,Bo\n3,Cy\n4,Di\n5,Ed\n", "column 'a'.*unique names.*--exclude"),
        ("y,a\n" + "".join(f"{n},W0{n}/24\n" for n in range(6)), "spelling is not known"),
        ("y,a\n6,2\n" + "1.5,2.5\n3.5,1.5\n" * 3, "row 2, column 'y': 6 is the number of rows"),
        ("y,a\n1,red\n2,Red\n3,red\n", "row 3, column 'a': 'Red' may be a slip for 'red'"),
        ("y,a,a\n1,2,3\n", "columns 2 and 3 are both named 'a'"),
        ("", "is empty"),
        (" \n\n", "holds no table"),
    ],
)
def test_what_is_ambiguous_is_named(read, text, message):
    with pytest.raises(ValueError, match=f"table.csv.*{message}"):
        read(text)


def written(values):
    return "y,a\n" + "".join(f"{y:.2f},{a:.2f}\n" for y, a in values)


@pytest.mark.parametrize("count", [14, 15, 100])
@pytest.mark.parametrize(
    ("name", "formulas"),
    [
        ("median", [np.median]),
        ("maximum", [np.max]),
        ("minimum", [np.min, np.max]),
        ("mean", [np.mean, np.ptp]),
    ],
)
def test_closing_statistics_need_no_label(read, count, name, formulas):
    values = np.random.default_rng(1).normal(50, 10, (count, 2)).round(2)
    values[:, 1] = np.roll(values[:, 1], 1)  # So that no row holds both maxima.
    with pytest.raises(ValueError, match=f"row {count + 2}, .* is the {name} of the rows above"):
        read(written([*values, *(formula(values, axis=0) for formula in formulas)]))


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("formula", [np.mean, np.median])
def test_closing_statistics_are_those_of_all_blocks(read, formula):
    values = np.random.default_rng(1).normal(50, 10, (300, 2)).round(2)
    assert len(read(written(values))["y"]) == 300
    with pytest.raises(ValueError, match=f"row 302, .* is the {formula.__name__} of the rows"):
        read(written([*values, formula(values, axis=0)]))


RISING = np.sort(np.random.default_rng(2).uniform(1, 90, (15, 2)).round(2), axis=0)


def test_a_last_row_that_copies_the_medians_is_in_doubt(read):
    with pytest.raises(ValueError, match=r"row 17, .* is the median.*if it is an observation"):
        read(written([*RISING, RISING[7]]))
    assert len(read(written([RISING[7], *RISING]))["y"]) == 16


@pytest.mark.parametrize("again", [[0], [4], [14], [14, 14, 14]])
def test_any_other_point_of_a_rising_curve_may_be_repeated(read, again):
    assert len(read(written([*RISING, *RISING[again]]))["y"]) == 15 + len(again)


def test_a_median_may_come_again_among_round_prices(read):
    prices = [1500, 2000, 2250, 3100, 5000, 5900, 9900, 3100]
    assert read("y\n" + "".join(f"{price}\n" for price in prices))["y"] == prices
    assert len(read(written([*RISING[[0, -1]], *RISING, RISING[7]]))["y"]) == 18


def test_round_prices_may_end_with_both_their_maxima(read):
    prices = np.array([350, 700, 1500, 2250, 3100, 5000, 5900, 9900])
    values = [*zip([*prices, *prices], [*prices[::-1], *np.roll(prices, 3)], strict=True)]
    assert len(read(written([*values, (9900, 9900)]))["y"]) == 17


def test_a_step_of_an_even_grid_may_be_repeated(read):
    assert len(read(written((1.37 * x, x * x / 7) for x in [*range(9), 4]))["y"]) == 10


def test_the_middle_of_a_grid_may_come_last(read):
    values = [(x / 4, 0.37 * x) for x in [*range(20), *range(21, 41), 20]]
    assert len(read(written(values))["y"]) == 41


def test_options_settle_doubts(read):
    assert read("y;a\n1;2.500\n", decimal="comma")["a"] == [2500]
    assert read("y;a\n1;2.500\n", decimal="point")["a"] == [2.5]
    assert read("y,a\n1,01/02/2024\n", dates="day-first")["a"] == [45323]
    assert read("y,a\n1,01/02/2024\n", dates="month-first")["a"] == [45293]


def test_quoted_cells_may_span_lines(read):
    assert read('y,a\n1,"Main St 1\nTown, State"\n2,x\n')["a"] == ["Main St 1 Town, State", "x"]


def test_codes_with_digits_are_categories(read):
    found = read("y,a,b,c\n1,1st,Q1,<18\n2,2nd,Q2,18+\n")
    assert [found[name][0] for name in "abc"] == ["1st", "Q1", "<18"]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("early", "late", "values"),
    [
        ("2", "2.7", [2, 2.7]),
        ("1.250", "2,5", [1250, 2.5]),
        ("01/02/2024", "01/31/2024", [45293, 45322]),
        ("", "4", [None, 4]),
        ("-", "4", [None, 4]),
        ("-", "x", ["-", "x"]),
    ],
)
def test_a_late_row_decides_how_early_ones_are_read(read, early, late, values):
    found = read("y;a\n" + f"1;{early}\n" * 300 + f"1;{late}\n")["a"]
    assert found == [values[0]] * 300 + [values[1]]


@pytest.mark.usefixtures("small_blocks")
def test_late_faults_have_their_row(read):
    rows = "y,a\n" + "1,2\n \n" * 200
    with pytest.raises(ValueError, match="row 402, column 'a'"):
        read(rows + "1,x\n")
    with pytest.raises(ValueError, match="row 402 has 3 cells"):
        read(rows + "1,2,3\n")
    with pytest.raises(ValueError, match="row 2, column 'a': 'x'"):
        read("y,a\n" + "1,x\n" * 200 + "1,2\n" * 300)


def test_bytes_of_another_encoding_are_refused(read):
    with pytest.raises(ValueError, match="--encoding"):
        read(CLEAN.encode("cp1252"), encoding="utf-8")


def test_parquet(tmp_path):
    moments = pa.array([datetime(2024, 2, 1, 6), None], pa.timestamp("ns", "UTC"))
    towns = pa.array(["a", None]).dictionary_encode()
    content = {
        "y": [1, None],
        "at": moments,
        "day": [date(2024, 2, 1)] * 2,
        "town": towns,
        "ok": [True, False],
    }
    pa.parquet.write_table(pa.table(content), tmp_path / "t.parquet")
    assert columns_of(tmp_path / "t.parquet") == {
        "y": [1, None],
        "at": [45323.25, None],
        "day": [45323, 45323],
        "town": ["a", None],
        "ok": ["true", "false"],
    }


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["y", "the response"])
    book.active.append(["day", "when it was seen"])
    sheet = book.create_sheet("Data")
    rows = [
        ["Title"],
        [],
        [None, "y", "day", "ok"],
        [None, 1.5, date(2024, 2, 1), True],
        [],
        [None, "NA", datetime(2024, 2, 1, 12), False],
    ]
    for row in rows:
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    expected = {"y": [1.5, None], "day": [45323, 45323.5], "ok": ["true", "false"]}
    assert columns_of(tmp_path / "t.xlsx") == expected
    book.copy_worksheet(sheet)["B4"] = "1.5 kg"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(ValueError, match="--sheet"):
        columns_of(tmp_path / "t.xlsx")
    with pytest.raises(ValueError, match="row 4, column 'y'"):
        columns_of(tmp_path / "t.xlsx", sheet="Data Copy")


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.csv", "t.csv.gz"])
def test_a_damaged_file_is_named(read, name):
    with pytest.raises(ValueError, match=name):
        read(b"PK\x03\x04\0\0\xff\xfe\x81" * 20, name)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.floats(allow_nan=False, allow_infinity=False),
            st.sampled_from(["a,b", "c;d", 'e "f" g', "h|i"]),
        ),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_comes_back_exactly(tmp_path_factory, rows, delimiter, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("y", "a"), *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    found = columns_of(path, decimal="point")
    assert list(zip(found["y"], found["a"], strict=True)) == rows


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,200.50", "-$3", "$-4", "($5.25)", "$ (6)", " $ -  "], [1200.5, -3, -4, -5.25, -6, 0]),
        (["1.200,50 €", "-3\xa0€", "NA"], [1200.5, -3, None]),
        (["CHF 1’200.50", "CHF −2’000"], [1200.5, -2000]),
        (["1.200,50-", "3,25"], [-1200.5, 3.25]),
        (["USD 5", "USD 1,000.5"], [5, 1000.5]),
        (["12.5%", "-3 %", "(50%)"], [0.125, -0.03, -0.5]),
        (["(1,200.5)", "3"], [-1200.5, 3]),
        (["1.5D+00", "-.25d-1", "2E1"], [1.5, -0.025, 20]),
        (["1", "..", "...", "*", "*******", "---", ":"], [1, *[None] * 6]),
        (["2024-02", "2023/12", "2024M01"], [45323, 45261, 45292]),
        (["Feb 2024", "December-2023", "2024 JAN", "02/2024"], [45323, 45261, 45292, 45323]),
        (["2024m1", "2023m12"], [45292, 45261]),
        (["20231231", "20240101", "NA", "20240201"], [45291, 45292, None, 45323]),
        (["20231231.0", "2.024010100e+07", "20240201.0"], [45291, 45292, 45323]),
        (["20231231", "20240152", "20241701", "19000000"], [20231231, 20240152, 20241701, 19e6]),
        (["Monday, January 1, 2024", "Thu 1 Feb 2024 06:00"], [45292, 45323.25]),
        (["2024-Q1", "2023Q4", "Q2 2024"], [45292, 45200, 45383]),
        (["06:00", "18:00:00", "6:00 PM", "36:00:00"], [0.25, 0.75, 0.75, 1.5]),
        (["00:00:43.2", "14:24.0"], [0.0005, 0.01]),
        (["1/15/99", "1/15/01"], [36175, 36906]),
        (["9:36", "12:00"], [0.4, 0.5]),
        (["1:12", "2:24", "3:36", "4:48", "7:12"], [0.05, 0.1, 0.15, 0.2, 0.3]),
        (["1.5D0", "2d-1"], [1.5, 0.2]),
        (["2010-11", "2010-12"], [40483, 40513]),
    ],
)
def test_cells_as_people_write_them(read, cells, values):
    found = read("y\ta\n" + "".join(f"1\t{cell}\n" for cell in cells))["a"]
    assert found == pytest.approx(values)


@pytest.mark.parametrize(
    "labels",
    [
        "2018-19 2019-20",
        "2010-11 2011-12 2012-13",
        "2001/02 2002/03",
        "1:10 1:20 1:50",
        "1D2 2D1 3D1",
        "#fff red #000",
        "#general dm",
        "none low high",
    ],
)
def test_labels_stay_categories(read, labels):
    cells = labels.split() * 2
    text = "a,y\n" + "".join(f"{cell},{at % 2}\n" for at, cell in enumerate(cells))
    assert read(text)["a"] == read(text, missing=("none",))["a"] == cells


@pytest.mark.parametrize(
    ("rest", "far", "is_code"),
    [
        (40, [99, 99], False),
        (4, [99, 99], True),
        (400, [999], False),
        (360, [999, 999], True),
        (70, [9999.9], True),
        (-30, [-99.9], True),
    ],
)
def test_nines_are_a_code_only_far_from_the_rest(read, rest, far, is_code):
    values = [1, 2, *far, rest, 1, 3]
    text = "y\n" + "".join(f"{value}\n" for value in values)
    if is_code:
        with pytest.raises(ValueError, match=f"row 4.*--missing {far[0]}"):
            read(text, missing=("MM",))
    else:
        assert read(text)["y"] == values


@pytest.mark.usefixtures("small_blocks")
def test_a_sign_holds_in_every_block(read):
    assert read("y,a\n" + "1,50%\n" * 300)["a"] == [0.5] * 300
    with pytest.raises(ValueError, match="column 'a': '50'"):
        read("y,a\n" + "1,50%\n" * 300 + "1,50\n" * 200)


def test_a_code_for_a_missing_value_must_be_stated(read):
    text = "y,a\n" + "".join(f"1,{cell}\n" for cell in (3, 1, "-999.00", 4, 1, 5, "MM"))
    with pytest.raises(ValueError, match=r"row 4, column 'a': '-999' .*--missing -999"):
        read(text.replace("MM", "9"))
    assert read(text, missing=("-999", "MM"))["a"] == [3, 1, None, 4, 1, 5, None]
    assert read(text.replace("MM", "9"), missing=("none",))["a"][2] == -999
    with pytest.raises(ValueError, match=r"row 8, column 'a': .*--missing 9.9e\+37"):
        read(text.replace("-999.00", "2").replace("MM", "9.9E+37"))
    assert read(text.replace("MM", "-800"))["a"][2] == -999


def test_a_cell_merged_downwards_is_in_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    heading = [["site", "size", None, "y"], [None, "width", "depth"]]
    for row in [*heading, ["A", 1, 5, 2.5], [None, 2, 6, 3], ["B", 3, 7, 4], [None, 4, 9, 1]]:
        book.active.append(row)
    book.active["A8"] = "Source: a survey."
    for cells in ("A1:A2", "B1:C1", "D1:D2", "A3:A4", "A5:A6", "A8:D10"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    assert columns_of(tmp_path / "t.xlsx") == {
        "site": ["A", "A", "B", "B"],
        "width": [1, 2, 3, 4],
        "depth": [5, 6, 7, 9],
        "y": [2.5, 3, 4, 1],
    }


def test_a_sheet_keeps_its_numbers_beside_text(tmp_path):
    book = openpyxl.Workbook()
    rows = [["y", "a", "at"], [1.125, 1.5, time(6)], ["2,5", "b", time(18)], [-4e-7, "c", None]]
    for row in [*rows, [3000, "b", time(12)], [], ["Source: us"]]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert columns_of(tmp_path / "t.xlsx") == {
        "y": [1.125, 2.5, -4e-7, 3000],
        "a": ["1.5", "b", "c", "b"],
        "at": [0.25, 0.75, None, 0.5],
    }


def test_a_named_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    writer = threading.Thread(target=path.write_bytes, args=[CLEAN.encode()])
    writer.start()
    assert columns_of(path) == VALUES
    writer.join()


def test_whole_numbers_of_a_typed_file_may_be_dates(tmp_path):
    pa.parquet.write_table(pa.table({"y": [20231231, 20240101, 20240201]}), tmp_path / "t.pq")
    assert columns_of(tmp_path / "t.pq") == {"y": [45291, 45292, 45323]}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (
            "20240101 20240102 20240103 20240230",
            "row 5, column 'y': '20240230' is not a plain date",
        ),
        ("1.5±0.1 1.5±0.1 2.5±0.1 2.5±0.1", "row 2, column 'y': '1.5±0.1' is not a plain number"),
    ],
)
def test_a_column_keeps_its_kind_despite_cells_that_cannot_be_read(read, cells, message):
    with pytest.raises(ValueError, match=message):
        read("\n".join(["y", *cells.split()]))


@pytest.mark.parametrize(
    ("times", "rows"), [("23:00 23:30 00:00 00:30", ["4"]), ("23:00 08:00 07:00 09:30", [])]
)
def test_a_clock_that_passes_midnight_is_in_a_note(tmp_path, times, rows):
    (path := tmp_path / "log.csv").write_text("\n".join(["y", *times.split()]))
    notes = read_table(open_source(path, ["y"], Dialect()), {"y": None}).notes
    assert re.findall(r"passes midnight in row (\d+)", " ".join(notes)) == rows
