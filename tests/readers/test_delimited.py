"""However a table was saved, it reads as the clean file does, or the error names the cause."""

import re

import numpy as np
import pytest

from nearkin.readers.options import ReadOptions
from nearkin.readers.sources import read_table
from nearkin.utils.errors import InputError

HEADER = "length,mass,kind\n"
BODY = "1.5,1200,café\n2.25,950,thé\n-3.5,1800,café\n4.75,700,thé\n5.5,2100,café\n"
CLEAN = HEADER + BODY
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")

SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "space after comma": CLEAN.replace(",", ", "),
    "decimal commas": EUROPEAN,
    "points for thousands": re.sub(r";(\d)(\d{3});", r";\1.\2;", EUROPEAN),
    "commas for thousands": re.sub(r",(\d)(\d{3}),", r',"\1,\2",', CLEAN),
    "units": re.sub(r"0,", "0 g,", CLEAN),
    "typographic minus": CLEAN.replace("-", "−"),
    "all quoted": re.sub(r"([^,\n]+)", r'"\1"', CLEAN),
    "all in apostrophes": re.sub(r"([^,\n]+)", r"'\1'", CLEAN),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the data": HEADER + BODY.replace("\n", ",\n"),
    "title": "Drinks\n\n" + CLEAN,
    "padded title": "Drinks,,\n,,\n" + CLEAN,
    "two-cell title": "Exported,today\n" + CLEAN,
    "footnote": CLEAN + "\nSource: our own scales\n",
    "short footnote": CLEAN + "\nSource: ONS\n",
    "totals": CLEAN + "Total,6750,\n",
    "totals and means": CLEAN + "Summe,6750,\nAverage,1350,\n",
    "stale totals": CLEAN + "Total,9999,\n",
    "subtotals": CLEAN.replace("-3.5", "3.75,2150,East total\n-3.5") + "6.75,4600,West total\n",
    "header of two rows": "Size,,kind\nlength,mass,\n" + BODY,
    "currency codes": re.sub(r",(\d+),", r",CHF \1,", CLEAN),
    "rupees": re.sub(r",(\d+),", r",₹\1,", CLEAN),
    "no header": BODY,
    "title and no header": "Drinks\n" + BODY,
    "numbers for names": "0,1,2\n" + BODY,
    "double colons": BODY.replace(",", "::"),
    "a row of units": HEADER + "m,g,\n" + BODY,
    "a survey's three rows": HEADER
    + "Long?,Heavy?,Which?\n"
    + ",".join(['"{""ImportId"":1}"'] * 3)
    + "\n"
    + BODY,
    "repeated header": CLEAN.replace("4.75", HEADER + "4.75"),
}


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(encoding))
        return read_table(path, ReadOptions(**options))

    return read


def assert_is_clean(table):
    length, mass, kind = table.columns
    assert table.numbers(length)[0].tolist() == [1.5, 2.25, -3.5, 4.75, 5.5]
    assert table.numbers(mass)[0].tolist() == [1200, 950, 1800, 700, 2100]
    assert table.text(kind).to_list() == ["café", "thé", "café", "thé", "café"]
    assert table.rows.tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("form", SAVED_AS)
def test_saved_forms_read_alike(read, form):
    assert_is_clean(read(SAVED_AS[form]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings_read_alike(read, encoding):
    table = read(CLEAN, encoding)
    assert table.columns == ["length", "mass", "kind"]
    assert_is_clean(table)


@pytest.mark.parametrize(
    ("form", "note"),
    [
        ("title", "'Drinks'"),
        ("footnote", "line 8"),
        ("totals", "line 7"),
        ("no header", "--header"),
    ],
)
def test_what_is_skipped_or_assumed_is_noted(read, form, note):
    assert note in read(SAVED_AS[form]).notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "no data rows"),
        (CLEAN + "6.5,tea\n", "line 7 has 2 cells"),
        (CLEAN + "6,5,800,tea\n", "line 7 has 4 cells"),
        (CLEAN.replace(",thé", ',"thé', 1), "line 3: a quote"),
        (CLEAN * 20 + "1,2,t\0a\n", "NUL|not a text file"),
    ],
)
def test_damage_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_an_ambiguous_number_needs_the_decimal_option(read):
    text = "x;y\n1,234;a\n5,678;b\n"
    with pytest.raises(InputError, match=r"line 2 .*'1,234' could be 1234 or 1.234.*--decimal"):
        read(text).numbers("x")
    assert read(text, decimal="comma").numbers("x")[0].tolist() == [1.234, 5.678]
    assert read(text, decimal="point").numbers("x")[0].tolist() == [1234, 5678]


def test_na_is_missing_except_among_country_codes(read):
    table = read("x,country,sex\n1,NA,male\nNA,ZA,NA\n?,BW,female\n4,NA,male\n")
    values, other_text = table.numbers("x")
    np.testing.assert_array_equal(values, [1, np.nan, np.nan, 4])
    assert not len(other_text)
    assert table.text("country").to_list() == ["NA", "ZA", "BW", "NA"]
    assert table.text("sex").to_list() == ["male", None, "female", "male"]


def test_quotes(read):
    assert read('ham\t"Hi\nspam\tWin" it\nham\tOk\nham\tNo\n', header=False).frame.height == 4
    assert read('x,note\n1,"two\nlines, ""quoted"""\n2,b\n').frame[0, 1] == 'two\nlines, "quoted"'
    assert read("1,2,'-1'\n3,4,'1'\n5,6,'-1'\n").frame[0, 2] == "'-1'"


def test_row_names_without_a_heading_do_not_shift_the_header(read):
    table = read('"x" "y"\n"1" 0.5 "a"\n"2" 0.7 "b"\n"3" 0.1 "a"\n')
    assert table.columns == ["column 1", "x", "y"]


@pytest.mark.parametrize("header", [None, True])
@pytest.mark.parametrize("name", ["co2", "0", "mean of the week"])
@pytest.mark.parametrize(
    "body", ["0,1\n1,5\n2,3", "Ohio,7.1\nIowa,3\nUtah,2", "1958-03-29,3\n1958-04-05,\n1958-04-12,4"]
)
def test_pandas_header_for_one_column(read, header, name, body):
    table = read(f",{name}\n{body}\n", header=header)
    assert (table.columns, len(table)) == (["column 1", name], 3)


def test_a_title_over_the_second_of_two_columns(read):
    assert read(",Rates\nstate,rate\nOhio,7.1\nIowa,3\nUtah,2\n").columns == ["state", "rate"]


def test_the_header_can_be_declared(read):
    assert read(BODY, header=True).columns == ["1.5", "1200", "café"]
    assert len(read(CLEAN, header=False)) == 6


def test_columns_by_name_or_number(read):
    table = read("Body Mass,3,x,x\n1,2,3,4\n")
    assert table.column("body_mass") == table.column("1") == "Body Mass"
    assert table.column("3") == "3"
    assert table.column("4") == "x (column 4)"
    with pytest.raises(InputError, match=r"no column '5'.*'Body Mass'"):
        table.column("5")


def test_sums_without_a_label_are_totals(read):
    table = read(HEADER + BODY * 3 + "31.5,20250,\n")
    assert len(table) == 15
    assert "1 row of totals: line 17" in table.notes[0]


def test_rows_that_only_look_like_totals_or_remarks_are_kept(read):
    rows = ["Ann Lee,3,1", "Mary Jane Watson,,", "Total loss,5,2", "Bo Chan,4,1", "Total,6,9"]
    assert len(read("\n".join(["name,a,b", *rows, "Source: our own survey,,"]))) == 5


def test_years_are_names(read):
    assert read("land,2019,2020,2021\nPeru,1,2,3\nChad,4,5,6\n").columns[1] == "2019"


def test_accountants_numbers(read):
    table = read('a,b\n$ -,x\n($5.50),x\n"$12,00,000",x\n')
    assert table.numbers("a")[0].tolist() == [0, -5.5, 1_200_000]


@pytest.mark.parametrize("separator", [" ", ","])
def test_numpys_header(read, separator):
    table = read("# made by us\n# a b\n1 2\n3 4\n5 7\n".replace(" ", separator).replace("#,", "# "))
    assert (table.columns, len(table)) == (["a", "b"], 3)


def test_one_column_of_names_is_not_split_at_spaces(read):
    names = ["Microsoft Corp", "Apple Inc", "Tesla Motors"]
    assert read("\n".join(["name", *names])).cells("name").to_list() == names


def test_a_quoted_line_break_among_commas(read):
    table = read('age,address,kind\n31,"12 High St, Flat 3\nLeeds, UK",a\n40,York,b\n')
    assert table.cell("address", 0) == "12 High St, Flat 3\nLeeds, UK"


@pytest.mark.parametrize("place", [0, 1, 3])
def test_a_row_with_nothing_but_a_name_is_kept(read, place):
    rows = ["Heat,170,8.3", "Casino,178,8.2", "Up,96,8.3"]
    rows.insert(place, "The Big Sleep,,")
    assert read("\n".join(["title,minutes,score", *rows])).cell("title", place) == "The Big Sleep"


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("shift_jis", "りんご 果物 にんじん 野菜"),
        ("gbk", "苹果 水果 胡萝卜 蔬菜"),
        ("cp1251", "яблоко фрукт морковь овощ"),
        ("cp1252", "£5 5°C José Zoë"),
    ],
)
def test_other_scripts(read, encoding, words):
    text = "n,word\n" + "".join(f"{n},{word}\n" for n, word in enumerate(words.split()))
    assert read(text, encoding).cells("word").to_list() == words.split()


def test_an_encoding_can_be_given(tmp_path):
    (path := tmp_path / "t.csv").write_bytes("n,town\n1,Plzeň\n".encode("cp1250"))
    assert read_table(path, ReadOptions(encoding="cp1250")).cell("town", 0) == "Plzeň"
    with pytest.raises(InputError, match="--encoding"):
        read_table(path, ReadOptions(encoding="klingon"))


def test_one_column_of_decimal_commas(read):
    assert read("Preis\n1,5\n2,25\n9\n4,2\n").numbers("Preis")[0].tolist() == [1.5, 2.25, 9, 4.2]
