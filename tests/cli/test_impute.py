"""`nearkin impute` writes its input back, and only the gaps differ."""

import csv
import io
import json
import tempfile
from datetime import date
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin.cli import main
from nearkin.readers.options import ReadOptions
from nearkin.readers.sources import read_table


def imputed(content, suffix=".csv", options="--k 1"):
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, f"in{suffix}"), Path(folder, f"out{suffix}")
        source.write_bytes(content.encode() if isinstance(content, str) else content)
        assert main(["impute", str(source), "--out", str(out), *options.split()]) == 0
        return out.read_bytes(), *(read_table(p, ReadOptions(header=True)) for p in (source, out))


@pytest.mark.parametrize(
    ("text", "fill"),
    [
        ("kilos;metres\n61,5;1,250\n§;1,375\n82,5;2,125\n", "61,5"),
        (
            'Our shop\r\n\r\n"x", "cost"\r\n"1", $1.50\r\n"2", §\r\n"9", "$1,200"',
            "$1.5",
        ),
        ("x\ttemp\tphone\n1\t-5 °C\t+44 20 7900\n2\t§\t+44 20 7901\n9\t7 °C\t+1 555\n", "-5 °C"),
        ("x,region,y\n1,NA,4\n2,EMEA,§\n9,APAC,7\n8,NA,7\n", "4"),
        ("x,region,y\n1,NA,4\n2,Europe,§\n9,Asia,7\n8,NA,7\n", "4"),
        ('x,place\n1,"Leeds, UK"\n2,§\n9,York\n8,York\n', '"Leeds, UK"'),
        ('\ufeffx,said,y\n1,"a\nb",4\n2,"c,\n d",§\n9,"a\nb",7', "4"),
        ("x,zip\n1,02134\n2,§\n9,00501\n", "02134"),
        ("x,same\n1,7\n2,§\n9,7\n", "7"),
    ],
)
def test_only_the_gap_differs(text, fill):
    assert imputed(text.replace("§", ""))[0].decode() == text.replace("§", fill)


def test_dates_count_and_lonely_fills_are_counted(capsys):
    months = (
        "month,sold\n2020-01-01,10\n2020-02-01,{}\n2020-03-01,30\n2020-11-01,110\n2020-12-01,120\n"
    )
    assert imputed(months.format(""), options="")[0].decode() == months.format(20)
    assert imputed("film,a,b\nThe Big Sleep,,\nUp,1,2\nHeat,3,6\n")[2].frame.row(0)[1:] == (
        "2",
        "4",
    )
    assert "For 2 gaps, the row shares no column" in capsys.readouterr().err


def test_typed_cells_keep_their_types():
    frame = pl.DataFrame(
        {
            "big": pl.Series([2**63 + 1, 2**63 + 2, 2**64 - 1], dtype=pl.UInt64),
            "small": pl.Series([3, None, 90], dtype=pl.Int8),
            "narrow": pl.Series([0.1, 0.2, 9], dtype=pl.Float32),
            "price": [Decimal("1.50"), None, Decimal("9.25")],
            "ok": [True, None, False],
            "grade": pl.Series(["a", None, "b"], dtype=pl.Enum(["b", "a"])),
            " day ": [date(2020, 1, 1), date(2020, 1, 2), None],
            "blob": [b"\xff", None, b""],
            "vector": [[1.0, 2.0], None, [3.0, 4.0]],
            "record": [{"a": 1}, {"a": 1}, {"a": 9}],
        }
    )
    expected = frame.with_columns(pl.col("small", "price", "ok", "grade").forward_fill())
    for suffix, write, read in (
        (".parquet", frame.write_parquet, pl.read_parquet),
        (".arrow", frame.write_ipc, pl.read_ipc),
    ):
        write(file := io.BytesIO())
        found = read(imputed(file.getvalue(), suffix)[0])
        assert found.equals(expected) and found.schema == expected.schema


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
def test_json_keeps_its_layout(orient):
    frame = pd.DataFrame(
        {"x": [1, 2, 9, 8], "y": [1.5, None, 7.5, 7.5], "k": ["a", None, "b", "b"]}
    )
    found = imputed(frame.to_json(orient=orient), ".json")[0]
    assert json.loads(found) == json.loads(frame.ffill().to_json(orient=orient))


def test_a_workbook_keeps_its_other_sheets_and_its_text():
    book = openpyxl.Workbook()
    for row in (["A title"], [], ["x", "y", "k"], [1, 1.5, "=A1"], [2], [9, 7, "b"], [8, 7, "b"]):
        book.active.append(row)
    book.active["C4"].data_type = "s"
    book.create_sheet("notes")["A1"] = "kept"
    book.save(file := io.BytesIO())
    found = openpyxl.load_workbook(io.BytesIO(imputed(file.getvalue(), ".xlsx")[0]))
    assert [(c.value, c.data_type) for c in found.active[5]] == [(2, "n"), (1.5, "n"), ("=A1", "s")]
    assert (found.active["A1"].value, found["notes"]["A1"].value) == ("A title", "kept")


KINDS = [
    st.integers(-99, 99).map(str),
    st.floats(-99, 99).map("{:.2f}".format),
    st.floats(-99, 99).map(lambda x: f"{x:.1f} kg".replace(".", ",")),
    st.sampled_from(["NA", "EMEA", "APAC"]),
    st.sampled_from(["=1+1", "@a", "+ve", "-x", "a;b", 'say "hi"', "a\nb", "é, ü", " padded "]),
]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.data(), st.lists(st.sampled_from(KINDS), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_known_cells_never_change(data, kinds, separator):
    rows = data.draw(
        st.lists(st.tuples(*(kind | st.just("") for kind in kinds)), min_size=3, max_size=12)
    )
    rows = [["x", *"abcd"[: len(kinds)]], *([str(n * n % 7), *row] for n, row in enumerate(rows))]
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(rows)
    content, before, after = imputed(text.getvalue(), ".txt", "--header")
    written = csv.reader(io.StringIO(content.decode()), delimiter=separator)
    for old, new in zip(sum(rows, []), sum(written, []), strict=True):  # noqa: RUF017
        assert not new.startswith(("=", "@", "+v", "-x")) and old in ("", new.removeprefix("'"))
    for name in before.columns:
        is_known = before.cells(name) != ""
        assert before.cells(name).filter(is_known).equals(after.cells(name).filter(is_known))
        old, new = (pl.Series(t.numbers(name)[0]).filter(is_known) for t in (before, after))
        assert old.equals(new) and before.unit(name) == after.unit(name)


def test_a_pandas_file_keeps_its_index_and_categories():
    grades = pd.Categorical(["lo", None, "hi", "hi"], ["lo", "mid", "hi"], True)
    columns = {"x": [1, 2, 9, 8], "grade": grades, "n": pd.array([1, None, 7, 7], "Int64")}
    frame = pd.DataFrame(columns, index=[10, 12, 15, 11])
    found = pd.read_parquet(io.BytesIO(imputed(frame.to_parquet(), ".parquet")[0]))
    pd.testing.assert_frame_equal(found, frame.ffill())


def test_arff_keeps_its_declarations():
    text = "%\n@relation r\n@attribute x real\n@attribute n integer\n@data\n1.5,1\n2.5,{}\n9.5,4\n"
    assert imputed(text.format("?"), ".arff", "--k 2")[0].decode() == text.format(2)
