"""Integers, floats and decimals."""

import math
import struct
from abc import abstractmethod
from dataclasses import dataclass
from decimal import Context, Decimal
from functools import cached_property
from typing import Any

import polars as pl
import pyarrow as pa

from orca_core.errors import UnsupportedTypeError
from orca_core.model.types.base import Type
from orca_core.model.types.scalars import Scalar

MAX_DIGITS = 38
_FLOATS = {"float16": "e", "float32": "f", "float64": "d"}  # with their `struct` codes
_ROOMY = Context(prec=MAX_DIGITS, traps=[])


def _numpy_name(kind: type) -> str | None:
    return kind.__name__ if kind.__module__ == "numpy" else None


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

    def to_python(self, series: pl.Series) -> list[Any]:
        return self.to_polars(series).to_list()

    def _trusts(self, kind: type) -> bool:
        return kind is int or _numpy_name(kind) == self.spec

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

    def _at_once(self, values: list[Any], kinds: set[type]) -> pl.Series | None:
        if not all(kind in (int, float) or _numpy_name(kind) in _FLOATS for kind in kinds):
            return None
        exact = pl.Series(values, dtype=pl.Float64)
        if int in kinds and (exact.abs() >= 2.0**53).any():
            return None
        if self.bits == 64:
            return exact
        narrow = exact.cast(self.dtype).cast(self.storage)
        return narrow if narrow.cast(pl.Float64).equals(exact) else None

    def _check(self, value: Any) -> float:
        if not isinstance(value, int | float | Decimal):
            raise self.misfit(value)
        code = _FLOATS[self.spec]
        try:
            kept: float = struct.unpack(code, struct.pack(code, float(value)))[0]
        except OverflowError:
            raise self.misfit(value, "It is out of range.") from None
        if kept != value and not math.isnan(kept):
            raise self.misfit(value, f"It would be rounded: convert it to {self} yourself.")
        return kept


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


NUMBERS: dict[str, Type] = {
    kind.spec: kind
    for kind in (
        *(Integer(bits, signed) for bits in (8, 16, 32, 64) for signed in (True, False)),
        *(Float(bits) for bits in (16, 32, 64)),
    )
}
"""The integers and floats by spec, which is also NumPy's name for them."""
