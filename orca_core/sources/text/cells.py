"""Give each column of text its type: the declared one, or the one that all its cells fit."""

import re
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import polars as pl

from orca_core.errors import SourceError
from orca_core.sources.text.dates import has_time, infer_dates, read_moments
from orca_core.sources.text.grid import Column, Grid
from orca_core.sources.text.numbers import infer_numbers, plain_numbers, spell_plainly

MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", r"\N")

_BOOLEANS = {"true": True, "false": False}
_DECLARED_BOOLEANS = _BOOLEANS | {
    word: truth
    for truth, words in ((True, "yes y t 1"), (False, "no n f 0"))
    for word in words.split()
}
_SHEET_ERROR = r"^#(DIV/0!|NAME\?|(VALUE|REF|NUM|NULL|SPILL|CALC|UNCALCULATED)!|#{3,})$"
_TOTAL = r"(?i)^(grand )?(totals?|sum):?$"
# Every number, date and boolean starts in one of these ways, and most text does not.
_MAYBE_TYPED = r"^([0-9+.,\u2212-]|(?i-u:true|false|nan|inf)|[A-Za-z]{3,9} [0-9])"


def typed_columns(
    grid: Grid, tags: Collection[str], types: Mapping[str, pl.DataType]
) -> dict[str, pl.Series]:
    """The wanted columns as values, row for row."""
    # Polars releases the GIL, but runs an operation on one column on one core.
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        values = pool.map(_values, grid.columns(tags), map(types.get, grid.positions))
        return dict(zip(grid.positions, values, strict=True))


def refuse_totals(grid: Grid, row: int, declared: Collection[str]) -> None:
    """Raise if `row`, the last one, is labelled as the sum of the others."""
    for column in grid.columns():
        label = column.text[row] or ""
        if column.name not in declared and re.match(_TOTAL, label.strip()):
            column.refuse(
                (column.text == label) & column.text.is_unique(),
                "looks like a row of totals. Delete the row, or keep it as data with "
                + column.declare("str"),
            )


def _values(column: Column, declared: pl.DataType | None) -> pl.Series:
    notation = column.grid.notation
    given = notation.null_values
    if given is None and (plain := _plain(column, declared)) is not None:
        return plain
    written = _without(_stripped(column), ["", *(() if given is None else given)])
    if declared == pl.String:
        return written
    text = _without(written, MISSING) if given is None else _without_numbers(written, given)
    column = replace(column, text=text)
    if (plain := _plain(column, declared)) is not None:
        return plain
    if declared is not None:
        return _convert(column, declared)
    values = _infer(column)
    if values.dtype == pl.String and values.str.starts_with("#").any():
        column.refuse(
            values.str.contains(_SHEET_ERROR),
            "stands for a formula with no result. Recalculate and save the sheet, list it in "
            f"null_values=, or pass {column.declare('str')}",
        )
    if values.dtype != pl.String or values.count() == written.count():
        return values
    if column.is_tag:  # `NA` is Namibia
        return written
    if values.count() and values.str.contains("^[A-Z]{2}$").all():
        replace(column, text=written).refuse(
            written == "NA",
            "may be a code like the others, or a missing value. "
            f"Pass {column.declare('str')} to keep it, or null_values=['NA']",
        )
    return values


def _stripped(column: Column) -> pl.Series:
    """Without outer spaces, but for several lines of data, such as code, where they count."""
    text = column.text.str.strip_chars()
    if column.is_tag or not (padded := text.str.len_bytes() < column.text.str.len_bytes()).any():
        return text
    return column.text.zip_with(padded & text.str.contains("\n", literal=True), text)


def _without_numbers(text: pl.Series, markers: Collection[str]) -> pl.Series:
    """A marker such as `-999` also stands for `-999.0` and `-999,00`."""
    whole = [m for marker in markers if re.fullmatch("-?[0-9]+", m := marker.removesuffix(".0"))]
    if not whole:
        return text
    # Three zeros may be thousands.
    return text.set(text.str.contains(f"^({'|'.join(whole)})([.,](0?0|0000+))?$"), None)


def _without(text: pl.Series, markers: Collection[str]) -> pl.Series:
    missing = text.is_in(list(markers))
    return text.set(missing, None) if missing.any() else text


def _plain(column: Column, declared: pl.DataType | None) -> pl.Series | None:
    notation = column.grid.notation
    if declared not in (None, pl.Int64, pl.Float64) or notation.date_format:
        return None
    values = plain_numbers(column.text, floats=notation.decimal != "," and not column.is_tag)
    return values if values is None or declared in (None, values.dtype) else None


def _infer(column: Column) -> pl.Series:
    if column.grid.notation.date_format or column.is_mostly(column.text.str.contains(_MAYBE_TYPED)):
        for infer in (infer_dates, infer_numbers, _infer_booleans):
            if (values := infer(column)) is not None:
                return values
    return column.text


def _booleans(column: Column, words: Mapping[str, bool]) -> pl.Series:
    return column.text.str.to_lowercase().replace_strict(words, default=None)


def _infer_booleans(column: Column) -> pl.Series | None:
    values = _booleans(column, _BOOLEANS)
    if not column.is_mostly(values.is_not_null()):
        return None
    column.refuse(
        column.unread(values),
        "is not true or false like the rest of the column. Correct it, list it in null_values=, "
        f"or pass {column.declare('str')}",
    )
    return values


def _convert(column: Column, dtype: pl.DataType) -> pl.Series:
    """Every cell as a value of the declared type, refusing one that would lose anything."""
    if dtype.is_numeric():
        values = _convert_numbers(spell_plainly(column), dtype)
    elif dtype == pl.Boolean:
        values = _booleans(column, _DECLARED_BOOLEANS)
    elif dtype == pl.Date:
        moments = read_moments(column)
        values = moments.dt.date().set(has_time(moments), None)
    elif isinstance(dtype, pl.Datetime):
        values = _convert_moments(column, dtype)
    elif dtype == pl.Time:
        seconds = column.text.str.replace("^([0-9]+:[0-9]+)$", "${1}:00")
        values = seconds.str.to_time("%H:%M:%S%.f", strict=False)
    elif dtype in (pl.Categorical, pl.Enum, pl.Binary):
        values = column.text.cast(dtype, strict=False)
    else:
        raise SourceError(
            f"Column {column.name!r} is declared as {dtype}, which a cell cannot hold. "
            f"Pass {column.declare('str')} and parse it in a function."
        )
    column.refuse(
        column.unread(values),
        f"does not fit the declared type {dtype}. Correct it, list it in null_values=, "
        "or change schema=",
    )
    return values


def _convert_numbers(digits: pl.Series, dtype: pl.DataType) -> pl.Series:
    if dtype.is_integer():
        digits = digits.str.replace(r"\.0*$", "")
        floats = digits.cast(pl.Float64, strict=False)
        whole = floats.set((floats != floats.round()) | (floats.abs() >= 2**53), None)
        return digits.cast(dtype, strict=False).fill_null(whole.cast(dtype, strict=False))
    values = digits.cast(dtype, strict=False)
    if isinstance(dtype, pl.Decimal):
        return values.set(digits.str.contains(rf"\.[0-9]{{{dtype.scale}}}0*[1-9]|[eE]"), None)
    return values.set(values.is_infinite() & digits.str.contains("[0-9]"), None)


def _convert_moments(column: Column, dtype: pl.Datetime) -> pl.Series:
    moments = read_moments(column)
    assert isinstance(moments.dtype, pl.Datetime)
    if moments.dtype.time_zone is None:
        moments = moments.dt.replace_time_zone(
            dtype.time_zone, ambiguous="null", non_existent="null"
        )
    elif dtype.time_zone is not None:
        moments = moments.dt.convert_time_zone(dtype.time_zone)
    # Otherwise the cells state their zones and `datetime` names none: they stay in UTC.
    values = moments.dt.cast_time_unit(dtype.time_unit)
    return values.set(values.cast(moments.dtype) != moments, None)
