import io
import sys
from datetime import date, datetime, time, timedelta

import openpyxl
import polars as pl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from orca_core.errors import SourceError
from orca_core.sources.text import grid, read_workbook

HEADER = ["id", "mass", "day", "ok"]
ROWS = [("007", 1.123456789012345, date(2024, 1, 2), True), ("012", 1e-12, None, False)]
TABLE = [HEADER, *ROWS]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def read(book, **options):
    buffer = io.BytesIO()
    book.save(buffer)
    return read_workbook(buffer.getvalue(), "f.xlsx", tag_columns=["id"], **options)


def column(cells, **options):
    """The values of a column `x`, in a table that does not start in the corner."""
    rows = [[], [None, "id", "x"], *([None, i, cell] for i, cell in enumerate(cells))]
    return read(workbook(data=rows), **options)["x"].to_list()


@pytest.mark.parametrize(
    "sheets",
    [
        {"data": TABLE},
        {"data": [["Mice"], [], [" ID", "Mass ", "day", "ok"], ROWS[0], [], [" "], ROWS[1]]},
        {"notes": [["Weighed on Monday"]], "empty": [], "data": TABLE},
        {"data": [HEADER, ["007", "1,123456789012345", "2 Jan 2024", "TRUE"], ROWS[1]]},
    ],
)
def test_each_layout_gives_the_clean_result(sheets):
    found = read(workbook(**sheets), expected=["mass"])
    assert (found.columns, found.rows()) == (HEADER, ROWS)


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        ([1, 2.0, "3", "NA", "#N/A"], {}, [1, 2, 3, None, None]),
        ([1.234, "2,5"], {}, [1.234, 2.5]),
        ([1.234, "1.234"], {"decimal": ","}, [1.234, 1234.0]),
        ([7, "007"], {}, ["7", "007"]),
        ([123456789012345, 1], {}, [123456789012345, 1]),
        (["12345678901234567890", 1], {}, ["12345678901234567890", "1"]),
        ([1, "#DIV/0!"], {"null_values": ["#DIV/0!"]}, [1, None]),
        ([1.5, "high"], {"types": {"x": pl.String()}}, ["1.5", "high"]),
        (
            [date(2024, 1, 2), datetime(2024, 1, 2, 3, 4, 5)],
            {},
            [datetime(2024, 1, 2), datetime(2024, 1, 2, 3, 4, 5)],
        ),
        ([date(2024, 1, 2), "02/01/2024"], {"date_format": "%d/%m/%Y"}, [date(2024, 1, 2)] * 2),
        ([time(3, 4), timedelta(hours=30)], {}, ["03:04:00", "30:00:00"]),
        ([date(1900, 1, 1), date(1950, 1, 1)], {}, [date(1900, 1, 1), date(1950, 1, 1)]),
        ([time(3, 4)], {"types": {"x": pl.Time()}}, [time(3, 4)]),
    ],
)
def test_cells_become_values(cells, options, values):
    found = column(cells, **options)
    assert found == values
    assert list(map(type, found)) == list(map(type, values))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([1, 2, "high"], "f.xlsx, sheet 'data', row 5, column 'x': 'high' is not a number"),
        ([1, "#DIV/0!"], "row 4, column 'x': '#DIV/0!'"),
        (["=1+1", "=2+2"], "row 3, column 'x'.*formula with no result"),
        ([1, 2, True], "'true' is not a number"),
        (["01/02/2024"], "date_format="),
        (["1,234"], "decimal="),
    ],
)
def test_doubtful_cells_are_refused(cells, message):
    with pytest.raises(SourceError, match=message):
        column(cells)


@pytest.mark.parametrize(
    ("sheets", "options", "message"),
    [
        ({"jan": TABLE, "feb": TABLE}, {}, r"\['jan', 'feb'\].*sheet="),
        ({"jan": TABLE}, {"sheet": "Jan"}, "no sheet 'Jan'. Available: 'jan'"),
        ({"jan": TABLE}, {"columns": ["mas"]}, "row 1.*no column 'mas'.*Did you mean 'mass'"),
        ({"jan": []}, {}, "is empty"),
        ({"jan": [*TABLE, ["Total", 1.1]]}, {}, "row 4.*row of totals"),
        ({"jan": [["id"], [1, "note"]]}, {}, "row 2.*right of the header.*columns="),
        ({"jan": [["id", "x", "x"]]}, {}, "both named 'x'"),
    ],
)
def test_faulty_workbooks_are_refused(sheets, options, message):
    with pytest.raises(SourceError, match=message):
        read(workbook(**sheets), **options)


def test_a_sheet_is_picked_by_name_position_or_visibility():
    book = workbook(old=[["id"], [1]], new=[["id"], [2]])
    book["old"].sheet_state = "hidden"
    assert [read(book, sheet=sheet).item() for sheet in (None, "old", 1)] == [2, 1, 2]


def test_header_row_counts_as_the_sheet_does():
    assert read(workbook(data=[[], ["id", "x"], ["id", "y"], [1, 2]]), header_row=3).to_dicts() == [
        {"id": 1, "y": 2}
    ]


def test_a_merged_cell_holds_for_all_its_rows():
    book = workbook(data=[[None, "id", "x"], [None, "a", 1], [None, None, 2], [None, "b", 3]])
    book["data"].merge_cells("B2:B3")
    assert read(book).rows() == [("a", 1), ("a", 2), ("b", 3)]


def test_the_date_system_of_old_macs():
    book = workbook(data=[["id", "day", "at"], [1, date(2024, 1, 2), time(3, 4)]])
    book.epoch = CALENDAR_MAC_1904
    assert read(book).row(0) == (1, date(2024, 1, 2), "03:04:00")


def test_a_header_alone_gives_no_rows():
    assert read(workbook(data=[HEADER])).shape == (0, 4)


def test_sizes_are_limited(monkeypatch):
    book = workbook(data=TABLE)
    book["data"]["XFD1048576"] = 1
    with pytest.raises(SourceError, match="spans 1,048,576 rows and 16,384 columns"):
        read(book)
    monkeypatch.setattr(grid, "MAX_UNPACKED_BYTES", 50)
    with pytest.raises(SourceError, match="limit of 50 bytes"):
        read(book)


@pytest.mark.parametrize("content", [b"", b"id,x\n1,2\n", b"PK\x03\x04 cut short"])
def test_other_files_are_refused(content):
    with pytest.raises(SourceError, match="cannot be read as a workbook"):
        read_workbook(content, "f.xlsx", tag_columns=["id"])


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    with pytest.raises(SourceError, match="extra `excel`"):
        read(workbook(data=TABLE))


def test_a_time_among_dates_is_refused():
    with pytest.raises(SourceError, match="'03:04:00' cannot be read as a date"):
        column([datetime(2024, 1, 2, 3), time(3, 4)])
