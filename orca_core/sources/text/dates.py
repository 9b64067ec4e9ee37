"""Dates and timestamps in the usual spellings."""

import re
from collections.abc import Sequence
from typing import Literal

import polars as pl

from orca_core.errors import SourceError
from orca_core.sources.text.grid import Column

_MONTH = "(?i-u:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_N, _YEAR = "[0-9]{1,2}", "[0-9]{4}"
_END = "( +[0-9]{1,2}:[0-9]{2}.*)?$"
# Where a spelling has two formats, the column must fit exactly one of them.
_SPELLINGS = {
    f"{_YEAR}-{_N}-{_N}": ["%Y-%m-%d"],
    f"{_YEAR}/{_N}/{_N}": ["%Y/%m/%d"],
    rf"{_YEAR}\.[0-9]{{2}}\.[0-9]{{2}}": ["%Y.%m.%d"],
    rf"{_N}\.{_N}\.{_YEAR}": ["%d.%m.%Y"],
    f"{_N}/{_N}/{_YEAR}": ["%d/%m/%Y", "%m/%d/%Y"],
    f"{_N}-{_N}-{_YEAR}": ["%d-%m-%Y", "%m-%d-%Y"],
    f"{_N} {_MONTH} {_YEAR}": ["%d %B %Y"],
    f"{_N}-{_MONTH}-{_YEAR}": ["%d-%B-%Y"],
    f"{_MONTH} {_N}, {_YEAR}": ["%B %d, %Y"],
    f"{_MONTH} {_N} {_YEAR}": ["%B %d %Y"],
}
_SHORT_YEAR = rf"({_N}/{_N}/|{_N}[ -]{_MONTH}[ -]|[0-3][0-9]\.[01][0-9]\.)[0-9]{{2}}"
_ANY_DATE = f"^({'|'.join([*_SPELLINGS, _SHORT_YEAR])}){_END}"
_CLOCKS = ["", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p"]
_ZONED_CLOCKS = [" %H:%M:%S%.f%#z", " %H:%M%#z"]
_ZONED = r":[0-9]{2}(\.[0-9]+)? ?(Z|UTC|[+-][0-9]{2}(:?[0-9]{2})?)$"


def infer_dates(column: Column) -> pl.Series | None:
    """Dates, or timestamps if any cell has a time; `None` unless the column is mostly dates."""
    text = _spaced(column.text)
    dated = text.str.contains(_ANY_DATE)
    if given := column.grid.notation.date_format:
        dated |= _by_given_format(column.text, given).is_not_null()
    if not column.is_mostly(dated):
        return None
    moments = read_moments(column)
    timed = text.str.contains(":", literal=True).any() or has_time(moments).any()
    return moments if timed else moments.dt.date()


def has_time(moments: pl.Series) -> pl.Series:
    """Mark the timestamps that a date cannot hold."""
    return moments != moments.dt.truncate("1d")


def read_moments(column: Column) -> pl.Series:
    """Every cell as a timestamp, in UTC if the cells state their zones."""
    text = _spaced(column.text)
    zoned = text.str.contains(_ZONED)
    clocks = _CLOCKS
    if zoned.any():
        column.refuse(
            ~zoned & text.str.contains(_ANY_DATE),
            f"has no time zone, unlike other cells. Add it, or pass {column.declare('str')}",
        )
        text, clocks = text.str.replace(" ?(Z|UTC)$", "+00:00"), _ZONED_CLOCKS
    fine = text.str.contains(r":[0-9]{2}\.[0-9]{6}0*[1-9]").any()
    unit: Literal["ns", "us"] = "ns" if fine else "us"
    moments = text.clear(len(text)).cast(pl.Datetime(unit, "UTC" if zoned.any() else None))

    spellings = _SPELLINGS
    if given := column.grid.notation.date_format:
        moments = _by_given_format(column.text, given).cast(moments.dtype)
        # The format also settles the order of day and month in cells with or without a time.
        day = re.split("[ T]*%[HIT]", given)[0]
        moments = moments.fill_null(_parse(text, day, clocks, moments.dtype))
        # Only spellings that cannot contradict the given one are still tried.
        spellings = {s: days for s, days in spellings.items() if re.match("%Y|.*%B", days[0])}
    for shape, days in spellings.items():
        if moments.count() == text.count():
            break
        cells = text.set(~text.str.contains(f"^{shape}{_END}"), None)
        if cells.count():
            readings = [_parse(cells, day, clocks, moments.dtype) for day in days]
            moments = moments.fill_null(_only_reading(column, readings, days))
    column.refuse(
        column.unread(moments),
        "cannot be read as a date. Correct it, list it in null_values=, give its spelling as in "
        f"date_format='%d/%m/%y', or pass {column.declare('str')}",
    )
    return moments


def _only_reading(column: Column, readings: Sequence[pl.Series], days: Sequence[str]) -> pl.Series:
    best = max(readings, key=pl.Series.count)
    if all(reading.count() == best.count() for reading in readings):
        options = " or ".join(f"date_format={day!r}" for day in days)
        column.refuse(
            readings[0] != readings[-1], f"has the day or the month first. Pass {options}"
        )
    return best


def _spaced(text: pl.Series) -> pl.Series:
    """Put a space for the `T` of ISO 8601."""
    iso = text.str.contains("^[0-9-]{10}T")
    return text.str.replace("T", " ", literal=True).zip_with(iso, text) if iso.any() else text


def _parse(text: pl.Series, day: str, clocks: Sequence[str], dtype: pl.DataType) -> pl.Series:
    assert isinstance(dtype, pl.Datetime)
    moments = text.clear(len(text)).cast(dtype)
    for clock in clocks:
        left = text.set(moments.is_not_null(), None)
        if (left.str.contains(":", literal=True) == bool(clock)).any():
            moments = moments.fill_null(left.str.strptime(dtype, day + clock, strict=False))
    return _four_digit_years(moments)


def _by_given_format(text: pl.Series, given: str) -> pl.Series:
    try:
        moments = _four_digit_years(text.str.to_datetime(given, time_unit="us", strict=False))
    except pl.exceptions.PolarsError as error:
        raise SourceError(f"date_format={given!r} is not a usable format: {error}") from error
    # `%Y%m%d` would also take the count 120011 for the first day of the year 1200.
    digits = text.str.contains("^[0-9]+$") & moments.is_not_null()
    return (
        moments.set(digits & (moments.dt.to_string(given) != text), None)
        if digits.any()
        else moments
    )


def _four_digit_years(moments: pl.Series) -> pl.Series:
    """`%Y` takes `24` for the year 24. The first of January of year 1 is a common placeholder."""
    return moments.set(moments.dt.year().is_between(2, 99), None)
