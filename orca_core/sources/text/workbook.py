"""Read a sheet of a workbook as text that loses nothing, to be typed like a CSV file's."""

import io
import zlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Literal
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import polars as pl

from orca_core.errors import SourceError, choices
from orca_core.sources.text import xlsx
from orca_core.sources.text.grid import Notation, check_unpacked_size
from orca_core.sources.text.header import SEARCHED_ROWS, Names, rows_to_skip, width
from orca_core.sources.text.table import blank_rows, build_table

if TYPE_CHECKING:
    from fastexcel import ExcelReader, ExcelSheet

_EPOCHS = {datetime(1899, 12, 31): "^(1899-12-31|1900-0[12])", datetime(1904, 1, 1): "^1904-0[12]"}
_ERRORS = {"NA": "#N/A", "Div0": "#DIV/0!", "Name": "#NAME?"}


def read_workbook(
    content: bytes,
    name: str,
    *,
    tag_columns: Sequence[str],
    columns: Sequence[str] | None = None,
    types: Mapping[str, pl.DataType] | None = None,
    expected: Collection[str] = (),
    sheet: str | int | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    null_values: Collection[str] | None = None,
    header_row: int | None = None,
) -> pl.DataFrame:
    """Read one sheet of a workbook by the rules of `read_csv`.

    `sheet` is a name or a position from 0. By default it is the one visible sheet that has the
    columns. `decimal` and `date_format` apply to cells that hold text.
    """
    try:
        import fastexcel
    except ImportError as error:
        raise SourceError(
            f"Reading {name} needs fastexcel. Install orca-dagster with the extra `excel`."
        ) from error

    names = Names(tag_columns, columns, types or {}, expected)
    notation = Notation(decimal, date_format, null_values)
    try:
        archive = ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
        if archive:
            check_unpacked_size(sum(member.file_size for member in archive.infolist()), name)
        book = fastexcel.read_excel(content)
        titles = _titles(book, name, sheet)
        for title in titles:
            xlsx.check_extent(xlsx.sheet_xml(archive, title), f"{name}, sheet {title!r}")
        found, index = _find_table(book, name, titles, names, header_row)
        cells, stored_numbers = _cells(book, found, xlsx.sheet_xml(archive, found.name))
    except (fastexcel.FastExcelError, BadZipFile, KeyError, ParseError, zlib.error) as error:
        reason = str(error).splitlines()[0]
        raise SourceError(f"{name} cannot be read as a workbook: {reason}.") from error

    def place(row: int) -> str:
        return f"{name}, sheet {found.name!r}, row {index + row + 2}"

    header, body = [cell or "" for cell in cells.row(index)], cells[index + 1 :]
    if header_row is None:
        names.refuse_values(header, place(-1))
    beyond = ~blank_rows(body[:, width(header) :])
    if columns is None and names.are_in(header) and beyond.any():
        raise SourceError(
            f"{place(beyond.arg_true()[0])}: a cell lies to the right of the header in row "
            f"{index + 1}. Name its column, leave it out with columns=, or pass header_row=."
        )
    return build_table(
        header, body, place, names, types or {}, notation, stored_numbers[index + 1 :]
    )


def _load(
    book: "ExcelReader", sheet: str, dtype: Literal["string", "float", "boolean"]
) -> "ExcelSheet":
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)


def _titles(book: "ExcelReader", name: str, sheet: str | int | None) -> list[str]:
    """The sheets that may hold the table."""
    titles = book.sheet_names
    if sheet is None:
        return titles
    if isinstance(sheet, int) and 0 <= sheet < len(titles):
        return [titles[sheet]]
    if sheet not in titles:
        raise SourceError(f"{name} has no sheet {sheet!r}. {choices(str(sheet), titles)}")
    return [str(sheet)]


def _find_table(
    book: "ExcelReader", name: str, titles: Sequence[str], names: Names, header_row: int | None
) -> tuple["ExcelSheet", int]:
    """The sheet to read, and the index of its header row."""
    skip = rows_to_skip(header_row)
    tables = []
    for title in titles:
        loaded = _load(book, title, "string")
        if loaded.width and (len(titles) == 1 or loaded.visible == "visible"):
            top = (
                loaded.to_polars()
                .slice(skip, 1 if header_row else SEARCHED_ROWS)
                .fill_null("")
                .rows()
            )
            if (index := names.find_header(top)) is not None:
                tables.append((loaded, skip + index, top[index]))
    if not tables:
        where = f"in row {header_row}" if header_row else f"in its first {SEARCHED_ROWS} rows"
        raise SourceError(f"{name} is empty, or has no header {where}.")
    fitting = [loaded.name for loaded, _, header in tables if names.are_in(header)]
    if len(fitting) > 1:
        raise SourceError(f"{name} has several sheets that fit: {fitting}. Pick one with sheet=.")
    return max(tables, key=lambda table: names.count_in(table[2]))[:2]


def _cells(
    book: "ExcelReader", sheet: "ExcelSheet", xml: bytes
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The cells as text, and which of them hold numbers.

    fastexcel gives a column one type and rounds numbers to nine decimals when that type is text,
    so the sheet is read as three types. Only numbers and booleans can be read as booleans.
    """
    batch, errors = sheet.to_arrow_with_errors()
    height, left = batch.num_rows, sheet.selected_columns[0].absolute_index
    # fastexcel gives nulls for errors, unsaved results and the lower rows of a merged cell.
    faults: defaultdict[int, dict[int, str]] = defaultdict(dict)
    for error in errors.errors if errors else ():
        row, position = error.offset_position
        kind = error.detail.partition("Error(")[2].partition(")")[0]
        faults[position][row] = _ERRORS.get(kind, f"#{kind.upper()}!")
    for row, column in xlsx.uncalculated(xml):
        if row < height:
            faults[column - left][row] = "#UNCALCULATED!"
    shown_row: defaultdict[int, dict[int, int]] = defaultdict(dict)
    for rows, column in xlsx.merged_rows(xml):
        shown_row[column - left].update(
            dict.fromkeys(range(height)[rows.start : rows.stop], rows.start)
        )

    floats, truths = (_load(book, sheet.name, dtype).to_polars() for dtype in ("float", "boolean"))
    cells, stored = [], []
    for position, text in enumerate(pl.DataFrame(batch)):
        is_number = truths[:, position].is_not_null() & ~text.is_in(["true", "false"])
        exact = floats[:, position].cast(pl.String).str.strip_suffix(".0")
        shown = _patched(exact.zip_with(is_number, _as_displayed(text)), faults[position])
        order = _patched(pl.int_range(height, eager=True), shown_row[position])
        cells.append(shown.gather(order))
        stored.append(is_number.gather(order))
    return pl.DataFrame(cells), pl.DataFrame(stored)


def _patched(values: pl.Series, changes: Mapping[int, str] | Mapping[int, int]) -> pl.Series:
    return values.scatter(list(changes), pl.Series(list(changes.values()))) if changes else values


def _as_displayed(text: pl.Series) -> pl.Series:
    """Dates without their midnight; times and durations without the day that Excel counts from."""
    stamped = text.str.contains("^[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9]{2}:")
    for day_zero, first_weeks in _EPOCHS.items():
        if stamped.any() and text.filter(stamped).str.contains(first_weeks).all():
            moments = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False)
            hours = (moments - day_zero).dt.total_hours().cast(pl.String).str.zfill(2)
            return (hours + text.str.slice(13)).zip_with(stamped, text)
    text = text.str.replace("^1899-12-31 ", "")  # a time among dates, which is no day in 1899
    return text.str.replace("^([0-9]{4}-[0-9]{2}-[0-9]{2}) 00:00:00$", "${1}")
