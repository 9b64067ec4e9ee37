"""The types of a bare `datetime` or `Decimal`, which name no zone and no scale.

Each value is stored with a number to sort by and the text that restores it exactly. In a table, a
column takes the ordinary type if that holds all its values, and is text if not.
"""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import polars as pl
import pyarrow as pa

from orca_core.model.types.layout import join_struct, split_struct
from orca_core.model.types.numbers import Fixed
from orca_core.model.types.scalars import Scalar, Text, is_numpy
from orca_core.model.types.temporal import Timestamp, zone_name, zone_named


class Unbounded(Scalar):
    """A scalar stored as a struct of `order` and `detail`."""

    def to_arrow(self, series: pl.Series) -> pa.Array:
        shown = self.to_polars(series)
        return Text().to_arrow(shown) if shown.dtype == pl.String else shown.to_arrow()

    def _column(self, values: list[Any]) -> pl.Series:
        dtype = split_struct(pl.Series(dtype=self.storage))[0].dtype
        order = pl.Series([value and value[0] for value in values], dtype=dtype)
        detail = pl.Series([value and value[1] for value in values], dtype=pl.String)
        return join_struct({"order": order, "detail": detail}, detail.is_not_null())


class AnyDatetime(Unbounded):
    """A datetime that is naive or has a zone of its own."""

    spec = "datetime"
    storage = pl.Struct({"order": pl.Datetime("us"), "detail": pl.String})
    arrow = pa.timestamp("us")
    annotation = datetime

    def to_python(self, series: pl.Series) -> list[Any]:
        moments, zones = (field.to_list() for field in split_struct(series))
        return [
            moment.replace(tzinfo=UTC).astimezone(zone_named(zone)) if zone else moment
            for moment, zone in zip(moments, zones, strict=True)
        ]

    def to_polars(self, series: pl.Series) -> pl.Series:
        moments, zones = split_struct(series)
        naive = zones == ""
        if naive.all():
            return moments.alias(series.name)
        if not naive.any():
            return moments.dt.replace_time_zone("UTC").alias(series.name)
        return pl.Series(series.name, [v and v.isoformat() for v in self.to_python(series)])

    def _from_arrow(self, array: pa.Array) -> pl.Series:
        if pa.types.is_timestamp(array.type):
            return self.from_python(array.to_pylist())
        return self.from_python([v and datetime.fromisoformat(v) for v in array.to_pylist()])

    def _check(self, value: Any) -> tuple[int, str] | None:
        if not isinstance(value, datetime) and not is_numpy(value, "datetime64"):
            raise self.misfit(value)
        zone = zone_name(value) if isinstance(value, datetime) and value == value else None
        micros = (_AWARE if zone else _NAIVE)._check(value)
        return None if micros is None else (micros, zone or "")


class AnyDecimal(Unbounded):
    """A decimal with digits and an exponent of its own. 1.5 and 1.50 differ, so it is no tag."""

    spec = "decimal"
    storage = pl.Struct({"order": pl.Float64, "detail": pl.String})
    arrow = pa.decimal128(38, 18)
    annotation = Decimal
    scalar = False

    def to_python(self, series: pl.Series) -> list[Any]:
        return [text and Decimal(text) for text in split_struct(series)[1].to_list()]

    def to_polars(self, series: pl.Series) -> pl.Series:
        fixed, misfits = Fixed(38, 18).encode(self.to_python(series))
        return (split_struct(series)[1] if misfits else fixed).alias(series.name)

    def _from_arrow(self, array: pa.Array) -> pl.Series:
        return self.from_python([None if v is None else Decimal(v) for v in array.to_pylist()])

    def _check(self, value: Any) -> tuple[float, str]:
        if not isinstance(value, int | Decimal) or Decimal(value).is_snan():
            raise self.misfit(value)
        return float(Decimal(value)), str(Decimal(value))


_NAIVE, _AWARE = Timestamp(), Timestamp(zone="UTC")
