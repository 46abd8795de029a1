"""Every format gives the same cells, whatever the file is called."""

import bz2
import gzip
import io
import lzma
import zipfile
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from nearkin.readers.formats import decoding
from nearkin.readers.inference.times import read_times
from nearkin.readers.options import ReadOptions
from nearkin.readers.sources import read_table
from nearkin.utils.errors import InputError

FRAME = pl.DataFrame(
    {"size": [1.234, None, 0.100000000001], "count": [1, 2, 30], "kind": ["007", "é, b", "c"]}
)
CSV = FRAME.write_csv().encode()


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def zipped(file, names=("a.csv",)):
    with zipfile.ZipFile(file, "w") as archive:
        for name in names:
            archive.writestr(name, CSV)


def workbook(file):
    with xlsxwriter.Workbook(file) as book:
        book.add_worksheet("cover").write("A1", "Our data")
        sheet = book.add_worksheet("data")
        for line, row in enumerate([["A title"], [], FRAME.columns, *FRAME.rows()], 1):
            sheet.write_row(line, 1, row)


FORMATS = {
    "gzip": gzip.compress(CSV),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zip": written(zipped),
    "excel": written(workbook),
    "parquet": written(FRAME.write_parquet),
    "arrow": written(FRAME.write_ipc),
    "json lines": written(FRAME.write_ndjson),
    "compressed json": gzip.compress(written(FRAME.write_json)),
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "data").write_bytes(content)
        return read_table(tmp_path / "data", ReadOptions(**options))

    return read


def assert_is_the_frame(table):
    assert table.columns == FRAME.columns
    np.testing.assert_array_equal(table.numbers("size")[0], FRAME["size"])
    assert table.cells("count").to_list() == ["1", "2", "30"]
    assert table.cells("kind").to_list() == FRAME["kind"].to_list()


@pytest.mark.parametrize("name", FORMATS)
def test_formats(read, name):
    assert_is_the_frame(read(FORMATS[name]))


def test_frames_and_folders_of_parquet(tmp_path):
    for number, row in ((1, 0), (2, 1), (10, 2)):
        FRAME[row].write_parquet(tmp_path / f"part.{number}.parquet")
    for source in (FRAME, pd.DataFrame(FRAME.to_dict(as_series=False)), tmp_path):
        assert_is_the_frame(read_table(source))


def test_a_list_of_numbers_becomes_columns(read):
    frame = pl.DataFrame({"v": [[1, 2], [3, 4]]})
    for table in (read_table(frame), read(written(frame.write_ndjson))):
        assert table.frame.to_dict(as_series=False) == {"v.1": [1, 3], "v.2": [2, 4]}


@pytest.mark.parametrize("name", FORMATS)
def test_a_cut_file_is_refused(read, name):
    with pytest.raises(InputError, match=r"^data"):
        read(FORMATS[name][:-9])


def test_what_is_in_doubt_is_named(read, monkeypatch):
    assert "--sheet picks another: 'cover'" in read(FORMATS["excel"]).notes[0]
    with pytest.raises(InputError, match="It has 'cover', 'data'"):
        read(FORMATS["excel"], sheet="third")
    with pytest.raises(InputError, match=r"holds 'a\.csv', 'b\.csv'"):
        read(written(lambda file: zipped(file, ["a.csv", "b.csv"])))
    monkeypatch.setattr(decoding, "MOST_BYTES", 1000)
    with pytest.raises(InputError, match="which is the limit"):
        read(gzip.compress(CSV * 100))


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y 12:00",
        "%b %d, %Y",
        "%d %B %Y",
        "%Y%m%d",
        "%Y-%m-%dT08:00:00+02:00",
    ],
)
def test_date_spellings_give_one_order(form):
    days = [date(2024, 2, 1), date(2023, 12, 25), date(2024, 1, 2)]
    table = read_table(pl.DataFrame({"t": [day.strftime(form) for day in days]}))
    assert read_times(table, "t").argsort().tolist() == [1, 2, 0]


@pytest.mark.parametrize("form", ["%b-%y", "%m.%Y", "%Y.%m", "%m/%Y", "%B %Y"])
def test_months(form):
    months = [date(2020, 10, 1), date(2019, 12, 1), date(2020, 1, 1)]
    table = read_table(pl.DataFrame({"t": [month.strftime(form) for month in months]}))
    assert read_times(table, "t").argsort().tolist() == [1, 2, 0]


def test_dates_in_doubt():
    for cells, message in (
        (["20-02-01", "19-12-30"], "ymd"),
        (["24/01/31", "23/12/25"], "ymd"),
        (["5 Dec", "2 Jan"], "with a year"),
    ):
        with pytest.raises(InputError, match=message):
            read_times(read_table(pl.DataFrame({"t": cells})), "t")
    frame = pl.DataFrame({"t": ["01/02/2024", "02/01/2024"]})
    with pytest.raises(InputError, match="--dates dmy"):
        read_times(read_table(frame), "t")
    assert read_times(read_table(frame, ReadOptions(dates="dmy")), "t").argmax() == 0
    with pytest.raises(InputError, match="'soon' is not a date"):
        read_times(read_table(pl.DataFrame({"t": ["2024-01-01", "soon"]})), "t")


def test_names_that_polars_would_take_for_patterns(read):
    frame = pl.DataFrame({"^a$": [1], "*": [2], "b": [3]})
    for table in (read_table(frame), read(b"^a$,*,b\n1,2,3"), read(b'{"^a$": 1, "*": 2, "b": 3}')):
        assert table.columns == ["^a$ (column 1)", "* (column 2)", "b"]
        assert [table.numbers(name)[0].item() for name in table.columns] == [1, 2, 3]


def test_stray_quotes_are_refused_and_proper_ones_are_not(read):
    rows = [f"ham,text {n}" for n in range(30)]
    for strays in ([3], [3, 9]):
        lines = [row.replace(",", ',"') if n in strays else row for n, row in enumerate(rows)]
        with pytest.raises(InputError, match="line 5: a quote opens"):
            read("\n".join(["label,said", *lines]).encode())
    frame = pl.DataFrame(
        {"n": [1, 2], "said": ["Great.\nCheap, fast, and good.", "Bad"], "k": ["a", "b"]}
    )
    assert read(frame.write_csv().encode()).cells("said").equals(frame["said"])


@pytest.mark.parametrize(
    ("cells", "odd"),
    [("1.2k 950 3k 2.5k", [1]), ("5% 0.5 0 50%", [1]), ("$5 6 $7 €8", [3]), ("3mm 4 5mm", [])],
)
def test_cells_in_another_unit_are_no_numbers(cells, odd):
    assert read_table(pl.DataFrame({"a": cells.split()})).numbers("a")[1].tolist() == odd


def test_typed_numbers_ignore_the_decimal_mark():
    table = read_table(pl.DataFrame({"a": [1.234], "b": ["1,5"]}), ReadOptions(decimal="comma"))
    assert [table.numbers(name)[0].item() for name in "ab"] == [1.234, 1.5]


def test_a_short_header_and_empty_cells_are_never_silent(read):
    with pytest.raises(InputError, match="one name fewer"):
        read(b"price,rooms\n" + b"100,500,3\n" * 4)
    assert "2 rows of empty cells" in read(b"x,z\n1,0\n,\n,\n2,0\n").notes[0]


def test_partitions_become_columns(tmp_path):
    FRAME[:, :2].with_columns(k=pl.Series(["a", None, "b"])).write_parquet(
        tmp_path, partition_by="k"
    )
    assert read_table(tmp_path).text("k").sort().to_list() == [None, "a", "b"]


def test_a_cell_merged_down_a_column_holds_for_its_rows(read):
    def merged(file):
        with xlsxwriter.Workbook(file) as book:
            sheet = book.add_worksheet()
            sheet.merge_range("B2:D2", "Trees")
            sheet.merge_range("B4:B5", "oak")
            for cell, row in {"B3": ["kind", "a", "b"], "C4": [1, 2], "C5": [3, 4]}.items():
                sheet.write_row(cell, row)

    assert read(written(merged)).frame.rows() == [("oak", 1, 2), ("oak", 3, 4)]


@pytest.mark.parametrize(
    "cells",
    [
        "1022024 25122023 2012024",
        "02012024 12252023 01022024",
        "2024.24 2023.52 2024.9",
        "2024Q3 2023Q4 2024Q1",
        "01/02/24 25/12/23 02/01/24 26/12/24 27/12/24",
    ],
)
def test_more_spellings_of_time(cells):
    table = read_table(pl.DataFrame({"t": cells.split()}))
    assert read_times(table, "t")[:3].argsort().tolist() == [1, 2, 0]


def test_a_pandas_frame_keeps_its_named_index_and_types():
    columns = {"grade": pd.Categorical([1, 2]), "wait": pd.to_timedelta([1, 2], "min"), "ok": True}
    table = read_table(pd.DataFrame(columns, pd.Index([7, 8], name="patient")))
    assert [table.cell(name, 1) for name in table.columns] == ["8", "2", "120.0", "True"]
    assert [*map(table.type_of, table.columns)] == ["int", "category", "float", "bool"]


def test_a_duration_is_its_seconds_or_a_gap():
    waits = pd.to_timedelta([-90.5, None, 200_000], "s")
    assert read_table(pd.DataFrame({"wait": waits})).cells("wait").to_list() == [
        "-90.5",
        "",
        "200000.0",
    ]


def test_parts_come_in_the_order_of_their_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "_temporary").mkdir()
    for name in ("Rome10", "Amsterdam", "Rome9", "_temporary/left"):
        pl.DataFrame({"name": [name]}).write_parquet(f"{name}.parquet")
    assert read_table(".").cells("name").to_list() == ["Amsterdam", "Rome9", "Rome10"]


@pytest.mark.parametrize(
    ("cells", "hours"),
    [
        (["2023-11-05 01:30 EDT", "2023-11-05 01:10 EST"], 2 / 3),
        (["2024-01-01 12:00 UTC+03:00", "2024-01-01 10:00 UTC"], 1),
        (["13/01/76", "14/01/77"], 367 * 24),
        (["13/01/68", "14/01/78"], 3654 * 24),
    ],
)
def test_zones_and_centuries(cells, hours):
    assert np.diff(read_times(read_table(pl.DataFrame({"t": cells})), "t")) == hours * 3600


def test_a_hidden_sheet_is_passed_over_and_errors_are_counted(read):
    def book_with_both(file):
        with xlsxwriter.Workbook(file) as book:
            shown, hidden = book.add_worksheet(), book.add_worksheet()
            hidden.write_column("A1", range(99))
            hidden.hide()
            for line, row in enumerate([["a", "b"], [1.234, "1,5"], [None, "2,5"]]):
                shown.write_row(line, 0, row)
            shown.write_formula("A3", "=#REF!", None, "#REF!")

    table = read(written(book_with_both))
    np.testing.assert_array_equal(table.numbers("a")[0], [1.234, np.nan])
    assert table.notes == ("Read as gaps: 1 cell of '#REF!'.",)


def far_cell(file):
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1000000", 1)


@pytest.mark.parametrize(
    "write",
    [
        far_cell,
        lambda file: pl.select(a=pl.repeat(True, 60_000_000)).write_parquet(file),
        lambda file: pl.DataFrame({"a": ["x" * 17_000_000]}).write_parquet(file),
        lambda file: pl.DataFrame({"a": ["x" * 17_000_000]}).write_ndjson(file),
        lambda file: pl.DataFrame({"a": ["x" * 17_000_000], "b": 1}).write_csv(file),
    ],
)
def test_a_small_file_past_a_limit_is_refused(read, write):
    with pytest.raises(InputError, match="limit"):
        read(written(write))
