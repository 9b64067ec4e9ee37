"""Nulls, booleans, text, bytes and UUIDs."""

import sys
from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from types import NoneType
from typing import Any
from uuid import UUID

import polars as pl
import pyarrow as pa

from orca_core.model.types.base import Checked, Type, each
from orca_core.model.types.layout import MAX_OFFSET, as_arrow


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
        # These errors mean that a value is out of range. The slow route below says which.
        with suppress(TypeError, OverflowError, UnicodeEncodeError):
            if (series := self._at_once(values, set(map(type, values)) - {NoneType})) is not None:
                return series, {}
        checked, misfits = each(self._check, map(unwrap, values))
        return self._column(checked), misfits

    def to_arrow(self, series: pl.Series) -> pa.Array:
        return as_arrow(series.to_arrow(), self.arrow)

    def _from_arrow(self, array: pa.Array) -> pl.Series:
        return pl.Series(as_arrow(array, self.arrow)).cast(self.storage)

    def _at_once(self, values: list[Any], kinds: set[type]) -> pl.Series | None:
        """The column, if values of these classes need no check one by one."""
        return self._column(values) if all(map(self._trusts, kinds)) else None

    def _trusts(self, kind: type) -> bool:
        """Whether `_column` either keeps a class's values exactly or refuses them."""
        return False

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

    def _trusts(self, kind: type) -> bool:
        return kind is bool

    def _check(self, value: Any) -> bool:
        if not isinstance(value, bool):
            raise self.misfit(value)
        return value


class Varying(Scalar):
    """Text and bytes, whose plain Arrow types hold at most 2 GiB in one array."""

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

    def _trusts(self, kind: type) -> bool:
        return kind is str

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

    def _trusts(self, kind: type) -> bool:
        return kind is bytes and self.size is None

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


SCALARS: dict[str, Type] = {
    kind.spec: kind for kind in (Null(), Boolean(), Text(), Bytes(), Uuid())
}
"""The types of this module by spec."""
