"""Nulls, booleans, numbers, text and bytes."""

import math
import struct
import sys
from abc import abstractmethod
from dataclasses import dataclass, field
from decimal import Context, Decimal
from functools import cached_property
from types import NoneType
from typing import Any
from uuid import UUID

import polars as pl
import pyarrow as pa

from orca_core.errors import UnsupportedTypeError
from orca_core.model.types.base import Checked, Type, each
from orca_core.model.types.layout import MAX_OFFSET, as_arrow

MAX_DIGITS = 38
_ROOMY = Context(prec=MAX_DIGITS, traps=[])


def is_numpy(value: Any, kind: str = "generic") -> bool:
    """Whether a value is a `numpy.<kind>`, without importing NumPy."""
    return isinstance(value, getattr(sys.modules.get("numpy"), kind, ()))


def unwrap(value: Any) -> Any:
    """A NumPy scalar as the Python value that it equals. Times are left: some would become ints."""
    return value.item() if is_numpy(value) and value.dtype.kind not in "mM" else value


class Scalar(Type):
    """A type of single, immutable values."""

    @property
    def scalar(self) -> bool:
        return True

    @property
    def freeze(self) -> None:
        return None

    def encode(self, values: list[Any]) -> Checked:
        if set(map(type, values)) - {NoneType} <= self._trusted:
            try:
                return self._column(values), {}
            except (TypeError, OverflowError, UnicodeEncodeError):
                pass  # some value is out of range, and the slow route below says which
        checked, misfits = each(self._check, map(unwrap, values))
        return self._column(checked), misfits

    def to_arrow(self, series: pl.Series) -> pa.Array:
        return as_arrow(series.to_arrow(), self.arrow)

    def _from_arrow(self, array: pa.Array) -> pl.Series:
        return pl.Series(as_arrow(array, self.arrow)).cast(self.storage)

    @property
    def _trusted(self) -> set[type]:
        """The classes whose values `_column` either keeps exactly or refuses."""
        return set()

    def _column(self, values: list[Any]) -> pl.Series:
        return pl.Series(values, dtype=self.storage)

    @abstractmethod
    def _check(self, value: Any) -> Any:
        """One value as `_column` takes it. Raises if anything would be lost."""


@dataclass(frozen=True, eq=False, repr=False)
class Null(Scalar):
    """The type of a column that holds nothing but None."""

    optional: bool = field(default=True, kw_only=True)
    spec = "null"
    storage = pl.Boolean()
    arrow = pa.null()
    annotation = NoneType

    def to_arrow(self, series: pl.Series) -> pa.Array:
        return pa.nulls(len(series))

    def to_polars(self, series: pl.Series) -> pl.Series:
        return pl.Series(series.name, dtype=pl.Null).clear(len(series))

    def _check(self, value: Any) -> None:
        raise self.misfit(value)


class Boolean(Scalar):
    """True or False."""

    spec = "bool"
    storage = pl.Boolean()
    arrow = pa.bool_()
    annotation = bool

    @property
    def _trusted(self) -> set[type]:
        return {bool}

    def _check(self, value: Any) -> bool:
        if not isinstance(value, bool):
            raise self.misfit(value)
        return value


class Number(Scalar):
    """Integers, floats and decimals, which cast to one another when nothing is lost."""

    @property
    @abstractmethod
    def dtype(self) -> pl.DataType:
        """The logical Polars dtype."""

    def to_polars(self, series: pl.Series) -> pl.Series:
        return series if series.dtype == self.dtype else series.cast(self.dtype)

    def to_arrow(self, series: pl.Series) -> pa.Array:
        return self.to_polars(series).to_arrow()


@dataclass(frozen=True, eq=False, repr=False)
class Integer(Number):
    """A whole number. Delta has no unsigned types, so those are stored one size up."""

    bits: int = 64
    signed: bool = True
    annotation = int

    @property
    def spec(self) -> str:
        return f"{'' if self.signed else 'u'}int{self.bits}"

    @cached_property
    def dtype(self) -> pl.DataType:
        dtype: pl.DataType = getattr(pl, f"{'' if self.signed else 'U'}Int{self.bits}")()
        return dtype

    @property
    def storage(self) -> pl.DataType:
        if self.signed:
            return self.dtype
        return pl.Decimal(20, 0) if self.bits == 64 else Integer(self.bits * 2).dtype

    @property
    def arrow(self) -> pa.DataType:
        return pa.type_for_alias(self.spec)

    @cached_property
    def bounds(self) -> range:
        """Every value of the type."""
        low = -(2 ** (self.bits - 1)) if self.signed else 0
        return range(low, low + 2**self.bits)

    @property
    def _trusted(self) -> set[type]:
        return {int}

    def to_python(self, series: pl.Series) -> list[Any]:
        return self.to_polars(series).to_list()

    def _column(self, values: list[Any]) -> pl.Series:
        return pl.Series(values, dtype=self.dtype).cast(self.storage)

    def _check(self, value: Any) -> int:
        if not isinstance(value, int | float | Decimal) or value != value:
            raise self.misfit(value)
        if not self.bounds.start <= value < self.bounds.stop:
            raise self.misfit(value, "It is out of range.")
        if value != int(value):
            raise self.misfit(value, "Round it, or use float.")
        return int(value)


@dataclass(frozen=True, eq=False, repr=False)
class Float(Number):
    """A binary floating-point number."""

    bits: int = 64
    annotation = float

    @property
    def spec(self) -> str:
        return f"float{self.bits}"

    @property
    def dtype(self) -> pl.DataType:
        return {16: pl.Float16, 32: pl.Float32, 64: pl.Float64}[self.bits]()

    @property
    def storage(self) -> pl.DataType:
        return pl.Float64() if self.bits == 64 else pl.Float32()

    @property
    def arrow(self) -> pa.DataType:
        return getattr(pa, self.spec)()

    def encode(self, values: list[Any]) -> Checked:
        kinds = set(map(type, values)) - {NoneType}
        if all(issubclass(kind, float) or _is_narrow_float(kind) for kind in kinds):
            exact = pl.Series(values, dtype=pl.Float64)
            if self.bits == 64:
                return exact, {}
            narrow = exact.cast(self.dtype).cast(self.storage)
            if narrow.cast(pl.Float64).equals(exact):
                return narrow, {}
        return super().encode(values)

    def _check(self, value: Any) -> float:
        if not isinstance(value, int | float | Decimal):
            raise self.misfit(value)
        code = {16: "e", 32: "f", 64: "d"}[self.bits]
        try:
            kept: float = struct.unpack(code, struct.pack(code, float(value)))[0]
        except OverflowError:
            raise self.misfit(value, "It is out of range.") from None
        if kept != value and not math.isnan(kept):
            raise self.misfit(value, f"It would be rounded: convert it to {self} yourself.")
        return kept


def _is_narrow_float(kind: type) -> bool:
    return kind.__module__ == "numpy" and kind.__name__ in ("float16", "float32")


@dataclass(frozen=True, eq=False, repr=False)
class Fixed(Number):
    """A decimal with a set number of digits, `scale` of them after the point."""

    precision: int
    scale: int
    annotation = Decimal

    def __post_init__(self) -> None:
        if not 0 <= self.scale <= self.precision <= MAX_DIGITS:
            raise UnsupportedTypeError(
                f"{self} cannot be stored: a decimal has at most {MAX_DIGITS} digits, and a scale "
                "from 0 to its precision. Cast the column to a smaller decimal or to text."
            )

    @property
    def spec(self) -> str:
        return f"decimal({self.precision},{self.scale})"

    @property
    def dtype(self) -> pl.DataType:
        return pl.Decimal(self.precision, self.scale)

    @property
    def storage(self) -> pl.DataType:
        return self.dtype

    @property
    def arrow(self) -> pa.DataType:
        return pa.decimal128(self.precision, self.scale)

    def _check(self, value: Any) -> Decimal:
        if not isinstance(value, int | Decimal) or not Decimal(value).is_finite():
            raise self.misfit(value)
        kept = _ROOMY.quantize(value, Decimal((0, (1,), -self.scale)))
        if kept != value or (kept and kept.adjusted() >= self.precision - self.scale):
            raise self.misfit(value, "It has too many digits.")
        return kept


class Varying(Scalar):
    """Text and bytes, whose plain Arrow types hold at most 2 GiB in one array."""

    @property
    def _trusted(self) -> set[type]:
        return {self.annotation}

    def to_arrow(self, series: pl.Series) -> pa.Array:
        large = series.to_arrow()
        return large if large.nbytes > MAX_OFFSET else large.cast(self.arrow)

    def _from_arrow(self, array: pa.Array) -> pl.Series:
        return pl.Series(array).cast(self.storage)


class Text(Varying):
    """Unicode text."""

    spec = "str"
    storage = pl.String()
    arrow = pa.string()
    annotation = str

    def _check(self, value: Any) -> str:
        if not isinstance(value, str):
            raise self.misfit(value)
        try:
            return value.encode().decode()
        except UnicodeEncodeError:
            raise self.misfit(value, "It holds a lone surrogate: use bytes.") from None


@dataclass(frozen=True, eq=False, repr=False)
class Bytes(Varying):
    """Bytes, of any length or of exactly `size`."""

    size: int | None = None
    storage = pl.Binary()
    annotation = bytes
    wide = True

    @property
    def spec(self) -> str:
        return "bytes" if self.size is None else f"bytes({self.size})"

    @property
    def arrow(self) -> pa.DataType:
        return pa.binary(-1 if self.size is None else self.size)

    @property
    def _trusted(self) -> set[type]:
        return {bytes} if self.size is None else set()

    def _check(self, value: Any) -> bytes:
        if not isinstance(value, bytes) or self.size not in (None, len(value)):
            raise self.misfit(value)
        return bytes(value)


class Uuid(Scalar):
    """A UUID, stored as its usual text, which sorts as UUIDs do."""

    spec = "uuid"
    storage = pl.String()
    arrow = pa.uuid()
    annotation = UUID

    def to_python(self, series: pl.Series) -> list[Any]:
        return [text and UUID(text) for text in series.to_list()]

    def to_arrow(self, series: pl.Series) -> pa.Array:
        raw = series.str.replace_all("-", "", literal=True).str.decode("hex")
        return self.arrow.wrap_array(raw.to_arrow().cast(pa.binary(16)))

    def _from_arrow(self, array: pa.Array) -> pl.Series:
        digits = pl.Series(array).bin.encode("hex")
        return digits.str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")

    def _check(self, value: Any) -> str:
        if not isinstance(value, UUID | str):
            raise self.misfit(value)
        try:
            return str(UUID(value) if isinstance(value, str) else value)
        except ValueError:
            raise self.misfit(value) from None


NAMED: dict[str, Type] = {
    kind.spec: kind
    for kind in (
        *(Null(), Boolean(), Text(), Bytes(), Uuid()),
        *(Integer(bits, signed) for bits in (8, 16, 32, 64) for signed in (True, False)),
        *(Float(bits) for bits in (16, 32, 64)),
    )
}
"""The scalar types that take no parameters, by spec. Numbers are named as NumPy names them."""
