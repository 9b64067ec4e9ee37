"""The names and types of a group of columns, and which hidden columns to show."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from types import MappingProxyType
from typing import Any

import pyarrow as pa

from orca_core.errors import InputValidationError, UnsupportedTypeError, choices
from orca_core.hashing.content_hash import ContentHash
from orca_core.hashing.values import hash_value
from orca_core.model.types import Type, type_of


class Schema(Mapping[str, Any]):
    """An immutable mapping from column names to Python types.

    Built from annotations or `Type`s. A column in `optional_fields` may be absent altogether,
    which is not the same as holding None. Column order is kept, but is no part of identity.
    """

    __slots__ = ("_optional", "_types")

    def __init__(
        self,
        columns: Mapping[str, Any] | None = None,
        /,
        optional_fields: Iterable[str] = (),
        **named: Any,
    ) -> None:
        optional = frozenset(optional_fields)
        if isinstance(columns, Schema):
            optional |= columns.optional_fields
            columns = columns.types
        given = {**(columns or {}), **named}
        self._types: dict[str, Type] = {name: _column_type(name, given[name]) for name in given}
        self._optional: frozenset[str] = frozenset(self.require(optional))

    @property
    def types(self) -> Mapping[str, Type]:
        """The full type of each column."""
        return MappingProxyType(self._types)

    @property
    def optional_fields(self) -> frozenset[str]:
        """The columns that may be absent."""
        return self._optional

    @property
    def required_fields(self) -> frozenset[str]:
        """The columns that must be present."""
        return frozenset(self._types) - self._optional

    @property
    def header(self) -> list[list[Any]]:
        """`[name, spec]` of each column, sorted by name: what a row's hash knows of its schema."""
        return [[name, self._types[name].spec] for name in sorted(self._types)]

    def has_exactly(self, values: Mapping[str, Any]) -> bool:
        """Whether a row has all these columns and no others."""
        return values.keys() == self._types.keys()

    def require(self, names: Iterable[str | Iterable[str]]) -> list[str]:
        """The given names, and those in any given list. Raises for one that is not a column."""
        flat = [one for name in names for one in ([name] if isinstance(name, str) else name)]
        for name in flat:
            if name not in self._types:
                raise InputValidationError(f"There is no column {name!r}. {choices(name, self)}")
        return flat

    def select(self, *names: str | Iterable[str]) -> "Schema":
        """Only these columns, in this order."""
        kept = {name: self._types[name] for name in self.require(names)}
        return Schema(kept, self._optional.intersection(kept))

    def drop(self, *names: str | Iterable[str]) -> "Schema":
        """All but these columns."""
        dropped = set(self.require(names))
        return self.select(name for name in self if name not in dropped)

    def rename(self, names: Mapping[str, str]) -> "Schema":
        """The same columns, with old names mapped to new."""
        self.require(names)
        renamed = {names.get(name, name): kind for name, kind in self._types.items()}
        if len(renamed) < len(self):
            raise InputValidationError(f"Renaming by {dict(names)} gives two columns one name.")
        return Schema(renamed, [names.get(name, name) for name in self._optional])

    def merge(self, other: Mapping[str, Any]) -> "Schema":
        """The columns of both. One that is in both must have one type."""
        other = Schema(other)
        merged = dict(self._types)
        for name, theirs in other._types.items():
            ours = merged.get(name, theirs)
            if ours != theirs:
                raise InputValidationError(f"Column {name!r} cannot be both {ours} and {theirs}.")
            merged[name] = ours.or_none(ours.optional or theirs.optional)
        return Schema(merged, merged.keys() - self.required_fields - other.required_fields)

    def is_compatible_with(self, other: Mapping[str, Any]) -> bool:
        """Whether `other` has every required column, and the same type for each one they share."""
        theirs = Schema(other)
        shared = self._types.keys() & theirs.keys()
        same = all(self._types[name] == theirs._types[name] for name in shared)
        return same and self.required_fields <= theirs.required_fields

    def content_hash(self) -> ContentHash:
        """A hash of the names, the types and which columns are optional."""
        return hash_value(["schema", self.header, sorted(self._optional)])

    def to_arrow(self) -> pa.Schema:
        """The logical Arrow schema."""
        return pa.schema([(name, kind.arrow) for name, kind in self._types.items()])

    def __or__(self, other: Mapping[str, Any]) -> "Schema":
        return self.merge(other)

    def __ror__(self, other: Mapping[str, Any]) -> "Schema":
        return Schema(other).merge(self)

    def __getitem__(self, name: str) -> Any:
        return self._types[name].python

    def __contains__(self, name: object) -> bool:
        return name in self._types

    def __iter__(self) -> Iterator[str]:
        return iter(self._types)

    def __len__(self) -> int:
        return len(self._types)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Schema):
            return (self._types, self._optional) == (other._types, other._optional)
        if not isinstance(other, Mapping):
            return NotImplemented
        return self.keys() == other.keys() and all(
            self[name] == other[name] or _describes(other[name], kind)
            for name, kind in self._types.items()
        )

    def __hash__(self) -> int:
        return hash(frozenset(self._types.items()))

    def __repr__(self) -> str:
        columns = (
            f"{name!r}: {kind}{' | None' if kind.optional else ''}"
            for name, kind in self._types.items()
        )
        optional = f", optional_fields={sorted(self._optional)}" if self._optional else ""
        return f"Schema({{{', '.join(columns)}}}{optional})"


def _column_type(name: str, annotation: Any) -> Type:
    if not isinstance(name, str):
        raise InputValidationError(f"A column's name must be text, not {name!r}.")
    try:
        return annotation if isinstance(annotation, Type) else type_of(annotation)
    except UnsupportedTypeError as error:
        raise UnsupportedTypeError(f"Column {name!r}: {error}") from None


def _describes(annotation: Any, kind: Type) -> bool:
    try:
        return type_of(annotation) == kind
    except UnsupportedTypeError:
        return False


@dataclass(frozen=True)
class ColumnConfig:
    """Which hidden columns a table or schema includes, and whether rows are sorted by tags."""

    meta: bool = False
    context: bool = False
    source: bool = False
    system_tags: bool = False
    content_hash: bool = False
    sort_by_tags: bool = False

    @classmethod
    def all(cls) -> "ColumnConfig":
        """Everything switched on."""
        return cls(*[True] * len(fields(cls)))

    @classmethod
    def of(
        cls, columns: "ColumnConfig | Mapping[str, bool] | None" = None, all_info: bool = False
    ) -> "ColumnConfig":
        """Read a `columns=` argument. `all_info` switches everything on."""
        if all_info:
            return cls.all()
        if columns is None or isinstance(columns, ColumnConfig):
            return columns or cls()
        known = [field.name for field in fields(cls)]
        if not isinstance(columns, Mapping):
            raise InputValidationError(f"`columns` is a ColumnConfig or a dict of {known}.")
        for name in columns.keys() - known:
            raise InputValidationError(f"{name!r} is not a column option. {choices(name, known)}")
        return cls(**columns)
