"""Choosing rows by their values: `where=` and partitions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from orca_core.errors import InputValidationError
from orca_core.model.frame import Column, Frame
from orca_core.model.indexing import repeated
from orca_core.model.records import as_text
from orca_core.model.types import cast, infer_type

Where = Mapping[str, object]
"""Column names, each with the value that it must have or a list, tuple or set of such values."""
_SEVERAL = (list, tuple, set, frozenset, range, pl.Series)


def matches(frame: Frame, where: Where | None) -> pl.Series:
    """For each row, whether it has all the values of `where`."""
    mask = repeated(True, len(frame), pl.Boolean)
    for name, wanted in (where or {}).items():
        mask = mask & _is_in(name, frame.column(name).loaded(), listed(wanted))
    return mask


def listed(wanted: object) -> list[object]:
    """The values that one entry of a `Where` allows."""
    return list(wanted) if isinstance(wanted, _SEVERAL) else [wanted]


def _is_in(name: str, column: Column, values: list[object]) -> pl.Series:
    given = [value for value in values if value is not None]
    if all(isinstance(value, str) for value in given):
        # A command line or a partition key can only spell a value.
        distinct = column.values.unique()
        spelled = as_text(distinct, column.type).is_in(given)
        plain = column.type.to_polars(distinct)
        if plain.dtype.is_integer() or plain.dtype.is_float():  # "1" is 1.0, and "01" is 1
            numbers = pl.Series(given, dtype=pl.String).cast(plain.dtype, strict=False)
            spelled |= plain.is_in(numbers.implode())
        wanted = distinct.filter(spelled)
    else:
        type_ = infer_type(given)
        try:
            wanted, _ = cast(type_.from_python(given), type_, column.type)
        except TypeError:
            raise InputValidationError(
                f"where={{{name!r}: ...}} gives {type_}, but that column holds {column.type}."
            ) from None
    found = column.values.is_in(wanted.drop_nulls().implode()).fill_null(False)
    return found | column.values.is_null() if None in values else found


@dataclass(frozen=True)
class Partition:
    """The rows whose `tag` is spelled `key` or, for dates and times, lies in `window`."""

    tag: str
    key: str
    window: tuple[datetime, datetime] | None = None
    """From the first instant up to, and not including, the second."""

    def predicate(self, dtype: pl.DataType) -> pl.Expr | None:
        """The same choice on a Polars column named `tag`, if that type allows one."""
        column = pl.selectors.by_name(self.tag).as_expr()
        if self.window and dtype in (pl.Date, pl.Datetime):
            zone = getattr(dtype, "time_zone", None)
            start, end = (at if zone else at.replace(tzinfo=None) for at in self.window)
            if zone:
                column = column.dt.convert_time_zone("UTC")
                start, end = (pl.lit(at).dt.convert_time_zone("UTC") for at in self.window)  # type: ignore[assignment]
            return column.is_between(start, end, closed="left")
        if self.window and dtype == pl.String:
            # ISO dates and times sort as text, once the bounds lose their trailing zeros.
            low, high = (re.sub(r"([ :]00)+$", "", f"{at:%Y-%m-%d %H:%M:%S}") for at in self.window)
            within = column.str.replace("T", " ").is_between(pl.lit(low), pl.lit(high), "left")
            is_iso = column.str.contains(r"^\d{4}-\d\d-\d\d([T ]|$)")
            return pl.when(is_iso).then(within).otherwise(column == self.key)
        if dtype == pl.String:
            return column == self.key
        if dtype.is_integer() and self.key.removeprefix("-").isdecimal():
            return column == int(self.key)
        return None

    def matches(self, frame: Frame) -> pl.Series:
        """For each row, whether it belongs to this partition."""
        column = frame.column(self.tag)
        values = column.type.to_polars(column.values)
        if (predicate := self.predicate(values.dtype)) is None:
            return matches(frame, {self.tag: self.key})
        return values.to_frame(self.tag).select(predicate).to_series().fill_null(False)
