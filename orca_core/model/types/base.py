"""What every type can do."""

import json
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import polars as pl
import pyarrow as pa

from orca_core.errors import UnsupportedTypeError
from orca_core.model.indexing import nulls
from orca_core.model.types.layout import blank, plain_layout

MAX_DEPTH = 32

Misfits = dict[int, str]
"""Why the value at each position did not fit."""
Checked = tuple[pl.Series, Misfits]


@dataclass(frozen=True, eq=False, repr=False)
class Type(ABC):
    """The meaning of a column in storage form. Two types are equal when their specs are."""

    optional: bool = field(default=False, kw_only=True)

    @staticmethod
    def from_spec(spec: Any) -> "Type":
        """Rebuild a type without its classes: records decode as dicts, enums as their values."""
        from orca_core.model.types.specs import from_spec  # it imports every subclass

        return from_spec(spec)

    @property
    @abstractmethod
    def spec(self) -> Any:
        """The type as plain JSON values. Nullability and modules play no part."""

    @property
    @abstractmethod
    def storage(self) -> pl.DataType:
        """The dtype of the storage form, which Polars, Parquet and Delta all keep exactly."""

    @property
    @abstractmethod
    def arrow(self) -> pa.DataType:
        """The logical Arrow type."""

    @property
    @abstractmethod
    def annotation(self) -> Any:
        """The Python type of the values that are not null."""

    @property
    def python(self) -> Any:
        """The Python type that a schema shows."""
        return self.annotation | None if self.optional else self.annotation

    @property
    def children(self) -> tuple["Type", ...]:
        """The types directly inside this one."""
        return ()

    @property
    def item(self) -> "Type | None":
        """The type of a list's elements."""
        return None

    @property
    def scalar(self) -> bool:
        """Whether values can be tags."""
        return False

    @property
    def wide(self) -> bool:
        """Whether one value can be large."""
        return any(child.wide for child in self.children)

    @property
    def has_files(self) -> bool:
        """Whether values are, or hold, files or folders."""
        return any(child.has_files for child in self.children)

    @property
    def codecs(self) -> tuple[Callable[[Any], Any], ...]:
        """The converters of every registered type in this one."""
        return tuple(codec for child in self.children for codec in child.codecs)

    def or_none(self, optional: bool = True) -> Self:
        """The same type, allowing None or not."""
        return self if optional == self.optional else replace(self, optional=optional)

    def from_arrow(self, array: pa.Array | pa.ChunkedArray) -> pl.Series:
        """The storage form of Arrow values of this type, in any layout."""
        if array.null_count == len(array):
            return nulls(self.storage, len(array))
        if isinstance(array, pa.ChunkedArray):
            return pl.concat(map(self.from_arrow, array.chunks))
        return self._from_arrow(plain_layout(array))

    @abstractmethod
    def to_arrow(self, series: pl.Series) -> pa.Array:
        """A stored column as its logical Arrow type."""

    def to_polars(self, series: pl.Series) -> pl.Series:
        """A stored column as the nearest Polars type."""
        return series

    def to_python(self, series: pl.Series) -> list[Any]:
        """A stored column as fresh Python values."""
        return series.to_list()

    @property
    def freeze(self) -> Callable[[Any], Any] | None:
        """What takes a snapshot of one value for `from_frozen`; None if none is needed."""
        return self._freeze

    def from_frozen(self, values: list[Any]) -> Checked:
        """Store frozen values. Each one that does not fit becomes a null and a message."""
        series, misfits = self.encode(values)
        misfits = self.missing(series) | misfits
        return blank(series, misfits), misfits

    def from_python(self, values: list[Any]) -> pl.Series:
        """Store Python values, with None allowed anywhere. Raises on the first misfit."""
        series, misfits = self.convert(values)
        if misfits:
            row = min(misfits)
            raise UnsupportedTypeError(f"Row {row}: {misfits[row]}")
        return series

    def convert(self, values: list[Any]) -> Checked:
        """Freeze and encode Python values."""
        frozen, refused = each(self.freeze, values) if self.freeze else (values, {})
        series, misfits = self.encode(frozen)
        return series, misfits | refused

    @abstractmethod
    def encode(self, values: list[Any]) -> Checked:
        """Store frozen values, with None allowed anywhere. A misfit may be partly stored."""

    def missing(self, series: pl.Series) -> Misfits:
        """The rows of a stored column with a null, at any depth, where the annotation has none."""
        if not series.has_nulls():
            return self._missing_inside(series)
        rows = series.is_not_null().arg_true()
        found = {rows[at]: why for at, why in self._missing_inside(series.drop_nulls()).items()}
        if not self.optional:
            why = f"expected {self}, got None. Add `| None` to the annotation to allow it."
            found |= dict.fromkeys(series.is_null().arg_true().to_list(), why)
        return found

    def misfit(self, value: Any, fix: str = "") -> UnsupportedTypeError:
        """The error for a value that is not of this type."""
        huge = isinstance(value, int) and value.bit_length() > 256  # repr() refuses the largest
        shown = f"of {value.bit_length()} bits" if huge else reprlib.repr(value)
        got = f"expected {self}, got {type(value).__name__} {shown}."
        return UnsupportedTypeError(f"{got} {fix}".rstrip())

    @abstractmethod
    def _from_arrow(self, array: pa.Array) -> pl.Series: ...

    def _missing_inside(self, series: pl.Series) -> Misfits:
        return {}

    def _freeze(self, value: Any) -> Any:
        return None if value is None else self._snapshot(value)

    def _snapshot(self, value: Any) -> Any:
        return value

    @cached_property
    def _key(self) -> str:
        return json.dumps(self.spec, sort_keys=True)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __str__(self) -> str:
        return str(self.spec)

    def __repr__(self) -> str:
        return f"Type({self}{' | None' if self.optional else ''})"


def each(convert: Callable[[Any], Any], values: Iterable[Any]) -> tuple[list[Any], Misfits]:
    """Convert the values that are not None. One that is refused becomes None and a message."""
    converted: list[Any] = []
    misfits = {}
    for value in values:
        try:
            converted.append(None if value is None else convert(value))
        except UnsupportedTypeError as error:
            misfits[len(converted)] = str(error)
            converted.append(None)
    return converted, misfits


def deeper(depth: int) -> int:
    """Count one more level of nesting, and refuse to pass the limit."""
    if depth > MAX_DEPTH:
        raise UnsupportedTypeError(f"Values can be nested at most {MAX_DEPTH} levels deep.")
    return depth + 1
