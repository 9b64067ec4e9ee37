"""Dates, timestamps, times of day and durations."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl
import pyarrow as pa

from orca_core.model.types.base import Type
from orca_core.model.types.layout import as_arrow
from orca_core.model.types.numbers import Integer
from orca_core.model.types.scalars import Scalar, is_numpy

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_INT64 = Integer().bounds


def zone_name(value: datetime) -> str | None:
    """The name of a datetime's zone, or failing that its offset. None if it is naive."""
    if value.utcoffset() is None:
        return None
    if name := getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None):
        return str(name)
    offset = value.strftime("%z")
    seconds = f":{offset[5:]}" if offset[5:] else ""
    return f"{offset[:3]}:{offset[3:5]}{seconds}" if value.utcoffset() else "UTC"


@cache
def zone_named(name: str) -> tzinfo | None:
    """The inverse of `zone_name`."""
    if name[0] in "+-":
        return datetime.strptime(name, "%z").tzinfo
    return UTC if name == "UTC" else ZoneInfo(name)


@dataclass(frozen=True, eq=False, repr=False)
class Date(Scalar):
    """A calendar day. Arrow has two types for it, of 32 and 64 `bits`."""

    bits: int = 32
    storage = pl.Date()
    annotation = date

    @property
    def spec(self) -> str:
        return "date" if self.bits == 32 else "date64"

    @property
    def arrow(self) -> pa.DataType:
        return pa.date32() if self.bits == 32 else pa.date64()

    def _trusts(self, kind: type) -> bool:
        return kind is date

    def _check(self, value: Any) -> date:
        day = value.item() if is_numpy(value) else value
        if not isinstance(day, date) or isinstance(day, datetime):
            raise self.misfit(value)
        return day


@dataclass(frozen=True, eq=False, repr=False)
class Ticks(Scalar):
    """A count of seconds, milliseconds, microseconds or nanoseconds."""

    unit: str = "us"

    @property
    def storage(self) -> pl.DataType:
        return pl.Int64()

    @property
    def step(self) -> int:
        """The nanoseconds in one step of the storage form."""
        return NANOSECONDS[self.unit]

    def to_arrow(self, series: pl.Series) -> pa.Array:
        counts = series.to_physical() // (NANOSECONDS[self.unit] // self.step)
        return counts.cast(Integer(self.arrow.bit_width).dtype).to_arrow().view(self.arrow)

    def to_polars(self, series: pl.Series) -> pl.Series:
        return pl.Series(series.name, self.to_arrow(series))

    def to_python(self, series: pl.Series) -> list[Any]:
        values = self._values(series)
        if self.unit == "ns":
            # Python stops at microseconds. Arrow gives these as the subclasses from pandas.
            rows = (series % 1000 != 0).arg_true()
            if len(rows):
                for row, value in zip(rows, self.to_arrow(series[rows]).to_pylist(), strict=True):
                    values[row] = value
        return values

    def _values(self, series: pl.Series) -> list[Any]:
        return self.to_polars(series).to_list()

    def _from_arrow(self, array: pa.Array) -> pl.Series:
        counts = as_arrow(array, self.arrow).view(Integer(self.arrow.bit_width).arrow)
        return pl.Series(counts).cast(pl.Int64)

    def _column(self, values: list[Any]) -> pl.Series:
        return pl.Series(values, dtype=pl.Int64).cast(self.storage)

    def _check(self, value: Any) -> int | None:
        extra = getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0)
        if is_numpy(value):
            coarse = value.astype(f"{value.dtype.kind}8[us]")
            extra = 0 if value != value else int((value - coarse).astype("m8[ns]").astype(int))
            value = coarse.item()
        if value is None or value != value:  # NaT is how NumPy and pandas spell None
            return None
        if not isinstance(value, self.annotation):
            raise self.misfit(value)
        count = self._elapsed(value) // _MICROSECOND * 1000 + extra
        if count % NANOSECONDS[self.unit] or count // self.step not in _INT64:
            raise self.misfit(value, "That unit cannot hold it.")
        return int(count // self.step)

    @abstractmethod
    def _elapsed(self, value: Any) -> timedelta:
        """How far a value is from the type's zero."""


@dataclass(frozen=True, eq=False, repr=False)
class Timestamp(Ticks):
    """A moment in a `zone`, or a naive date and time."""

    zone: str | None = None
    annotation = datetime

    @property
    def spec(self) -> str:
        return f"timestamp({self.unit},{self.zone})" if self.zone else f"timestamp({self.unit})"

    @property
    def storage(self) -> pl.DataType:
        return pl.Int64() if self.unit == "ns" else pl.Datetime("us", self.zone and "UTC")

    @property
    def arrow(self) -> pa.DataType:
        return pa.timestamp(self.unit, self.zone)

    @property
    def step(self) -> int:
        return 1 if self.unit == "ns" else 1000

    def to_polars(self, series: pl.Series) -> pl.Series:
        if self.zone and self.zone[0] in "+-":  # Polars has no fixed offsets
            return replace(self, zone="UTC").to_polars(series)
        if self.unit == "us" and self.zone in (None, "UTC"):
            return series
        return super().to_polars(series)

    def _values(self, series: pl.Series) -> list[Any]:
        micros = series // 1000 if self.unit == "ns" else series.to_physical()
        values = micros.cast(pl.Datetime("us")).to_list()
        if not self.zone:
            return values
        zone = zone_named(self.zone)
        return [value and value.replace(tzinfo=UTC).astimezone(zone) for value in values]

    def _from_arrow(self, array: pa.Array) -> pl.Series:
        stored = pa.timestamp("ns" if self.unit == "ns" else "us", self.zone)
        return pl.Series(as_arrow(array, stored).view(pa.int64())).cast(self.storage)

    def _elapsed(self, value: datetime) -> timedelta:
        if (value.utcoffset() is None) != (self.zone is None):
            raise self.misfit(value, "Naive and aware datetimes do not mix.")
        return datetime.__sub__(value, _UTC_EPOCH if self.zone else _EPOCH)


class Time(Ticks):
    """A time of day."""

    annotation = time

    @property
    def spec(self) -> str:
        return f"time({self.unit})"

    @property
    def arrow(self) -> pa.DataType:
        return (pa.time32 if self.unit in ("s", "ms") else pa.time64)(self.unit)

    def _elapsed(self, value: time) -> timedelta:
        if value.tzinfo is not None:
            raise self.misfit(value, "A time of day cannot keep a zone: use datetime.")
        return datetime.combine(_EPOCH, value) - _EPOCH


class Duration(Ticks):
    """A length of time."""

    annotation = timedelta

    @property
    def spec(self) -> str:
        return f"duration({self.unit})"

    @property
    def arrow(self) -> pa.DataType:
        return pa.duration(self.unit)

    def _values(self, series: pl.Series) -> list[Any]:
        return super()._values(series - series % 1000 if self.unit == "ns" else series)

    def _elapsed(self, value: timedelta) -> timedelta:
        return timedelta(value.days, value.seconds, value.microseconds)


def comparable(a: Type, b: Type) -> bool:
    """Whether two types count the same thing, and differ at most in unit and zone."""
    if isinstance(a, Timestamp) and isinstance(b, Timestamp):
        return (a.zone is None) == (b.zone is None)
    return isinstance(a, Ticks) and type(a) is type(b)
