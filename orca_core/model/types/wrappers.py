"""Types that are stored as another type: enums, literals and users' own."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, Flag
from functools import cached_property
from typing import Any, Literal

import polars as pl
import pyarrow as pa

from orca_core.errors import UnsupportedTypeError
from orca_core.model.types.base import Checked, Misfits, Type
from orca_core.model.types.numbers import Float, Integer
from orca_core.model.types.scalars import Boolean, Text, unwrap

_PLAIN: dict[type, Type] = {str: Text(), int: Integer(), float: Float(), bool: Boolean()}


@dataclass(frozen=True, eq=False, repr=False)
class Wrapper(Type):
    """A type whose columns are those of `stored`."""

    stored: Type

    @property
    def children(self) -> tuple[Type, ...]:
        return (self.stored,)

    @property
    def storage(self) -> pl.DataType:
        return self.stored.storage

    @property
    def arrow(self) -> pa.DataType:
        return self.stored.arrow

    @property
    def scalar(self) -> bool:
        return self.stored.scalar

    def encode(self, values: list[Any]) -> Checked:
        return self.stored.encode(values)

    def to_arrow(self, series: pl.Series) -> pa.Array:
        return self.stored.to_arrow(series)

    def to_polars(self, series: pl.Series) -> pl.Series:
        return self.stored.to_polars(series)

    def _from_arrow(self, array: pa.Array) -> pl.Series:
        return self.stored.from_arrow(array)

    def _missing_inside(self, series: pl.Series) -> Misfits:
        return self.stored.missing(series)


@dataclass(frozen=True, eq=False, repr=False)
class Choice(Wrapper):
    """One of some `values`: a `Literal`, or an enum called `name` whose members are `labels`."""

    values: tuple[Any, ...]
    name: str | None = None
    labels: tuple[str, ...] = ()
    flags: bool = False
    cls: Any = None

    @classmethod
    def of(cls, values: tuple[Any, ...], /, **enum: Any) -> "Choice":
        """A choice among values of one plain type."""
        if (stored := _plain_type(values)) is None:
            raise UnsupportedTypeError(
                f"The choices {values} must all be str, all int, all float or all bool."
            )
        return cls(stored, values, **enum)

    @classmethod
    def of_enum(cls, enum: type[Enum]) -> "Choice":
        """An enum, stored by value if its values are of one plain type, and by name if not."""
        labels = tuple(enum.__members__)
        values = tuple(member.value for member in enum.__members__.values())
        stored = values if _plain_type(values) else tuple(enum[label].name for label in labels)
        flags = issubclass(enum, Flag)
        return cls.of(stored, name=enum.__name__, labels=labels, flags=flags, cls=enum)

    @property
    def spec(self) -> Any:
        if self.name is None:
            return {"literal": sorted(self.values)}
        members = [list(member) for member in zip(self.labels, self.values, strict=True)]
        return {"flags" if self.flags else "enum": members, "name": self.name}

    @property
    def annotation(self) -> Any:
        if self.name is None:
            return Literal[self.values]
        return self.cls or self.stored.annotation

    def to_python(self, series: pl.Series) -> list[Any]:
        values = series.to_list()
        if self.cls is None:
            return values
        if self.flags:
            return [None if value is None else self.cls(value) for value in values]
        members = {value: self.cls[label] for label, value in self._by_label.items()}
        return list(map(members.get, values))

    @cached_property
    def _by_label(self) -> dict[str, Any]:
        return dict(zip(self.labels, self.values, strict=False))

    def _snapshot(self, value: Any) -> Any:
        if isinstance(value, Enum) and type(value).__name__ == self.name:
            return value.value if self.flags else self._by_label[value.name]
        value = unwrap(value)
        if isinstance(value, str | int | float):
            if value in self.values:
                return value
            if value in self._by_label:
                return self._by_label[str(value)]
            if self.flags and isinstance(value, int) and value == self._known_bits(value):
                return value
        raise self.misfit(value, f"The choices are {list(self.values)}.")

    def _known_bits(self, value: int) -> int:
        known = 0
        for flag in self.values:
            known |= flag & value
        return known

    def __str__(self) -> str:
        return self.name or f"Literal{list(self.values)}"


def _plain_type(values: tuple[Any, ...]) -> Type | None:
    kinds = set(map(type, values))
    return _PLAIN.get(kinds.pop()) if len(kinds) == 1 else None


@dataclass(frozen=True)
class Codec:
    """How the values of a user's class are stored and restored."""

    cls: type
    to_stored: Callable[[Any], Any]
    from_stored: Callable[[Any], Any]


@dataclass(frozen=True, eq=False, repr=False)
class Custom(Wrapper):
    """A type from `register_type`. Without a codec, values are in their stored form."""

    name: str
    codec: Codec | None = None

    @property
    def spec(self) -> Any:
        return {"custom": self.stored.spec, "name": self.name}

    @property
    def annotation(self) -> Any:
        return self.codec.cls if self.codec else self.stored.annotation

    @property
    def codecs(self) -> tuple[Callable[[Any], Any], ...]:
        own = (self.codec.to_stored, self.codec.from_stored) if self.codec else ()
        return own + self.stored.codecs

    def to_python(self, series: pl.Series) -> list[Any]:
        values = self.stored.to_python(series)
        if self.codec is None:
            return values
        return [None if value is None else self.codec.from_stored(value) for value in values]

    def _snapshot(self, value: Any) -> Any:
        if self.codec:
            if not isinstance(value, self.codec.cls):
                raise self.misfit(value)
            value = self.codec.to_stored(value)
        return self.stored.freeze(value) if self.stored.freeze else value

    def __str__(self) -> str:
        return self.name


REGISTERED: dict[type, Custom] = {}
"""The types from `register_type`, oldest first."""
