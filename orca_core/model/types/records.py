"""Values with named or numbered fields."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, is_dataclass
from functools import cached_property
from types import GenericAlias
from typing import Any

import polars as pl
import pyarrow as pa

from orca_core.errors import UnsupportedTypeError
from orca_core.model.types.base import Checked, Misfits, Type
from orca_core.model.types.layout import join_struct, null_mask, split_struct


@dataclass(frozen=True, eq=False, repr=False)
class Record(Type):
    """An Arrow struct, or a dataclass, pydantic model, `NamedTuple` or `TypedDict` called `name`.

    Without `cls`, values are dicts.
    """

    fields: tuple[tuple[str, Type], ...]
    name: str | None = None
    cls: Any = None

    def __post_init__(self) -> None:
        if not self.fields or len(set(self.names)) < len(self.names):
            raise UnsupportedTypeError(
                f"{self} cannot be stored: it needs at least one field, and no name twice."
            )

    @cached_property
    def names(self) -> list[str]:
        """The names of the fields."""
        return [name for name, _ in self.fields]

    @cached_property
    def omissible(self) -> frozenset[str]:
        """The keys that a `TypedDict` may leave out."""
        return frozenset(getattr(self.cls, "__optional_keys__", ()))

    @cached_property
    def stored_names(self) -> list[str]:
        """The names in storage, numbered if Delta could not tell them apart or they look ours."""
        clash = len({name.lower() for name in self.names}) < len(self.names)
        if clash or any(not name or name.startswith("__orca") for name in self.names):
            return [f"{at}_{name}" for at, name in enumerate(self.names)]
        return self.names

    @property
    def children(self) -> tuple[Type, ...]:
        return tuple(kind for _, kind in self.fields)

    @property
    def spec(self) -> Any:
        spec = {"struct": [[name, kind.spec] for name, kind in self.fields]}
        return spec if self.name is None else {**spec, "name": self.name}

    @property
    def storage(self) -> pl.DataType:
        dtypes = (kind.storage for kind in self.children)
        return pl.Struct(dict(zip(self.stored_names, dtypes, strict=True)))

    @property
    def arrow(self) -> pa.DataType:
        return pa.struct([(name, kind.arrow) for name, kind in self.fields])

    @property
    def annotation(self) -> Any:
        return self.cls or dict

    def split(self, series: pl.Series) -> Iterable[tuple[Type, pl.Series]]:
        """The type and the stored column of each field."""
        return zip(self.children, split_struct(series), strict=True)

    def join(self, fields: Iterable[Checked], present: pl.Series) -> Checked:
        """Store the fields' columns as one, and name the field in their misfits."""
        columns, misfits = zip(*fields, strict=True)
        series = join_struct(dict(zip(self.stored_names, columns, strict=True)), present)
        return series, self._named(misfits)

    def encode(self, values: list[Any]) -> Checked:
        fields = (
            kind.encode([None if value is None else value[at] for value in values])
            for at, kind in enumerate(self.children)
        )
        return self.join(fields, pl.Series([v is not None for v in values], dtype=pl.Boolean))

    def to_arrow(self, series: pl.Series) -> pa.Array:
        arrays = [kind.to_arrow(column) for kind, column in self.split(series)]
        return pa.StructArray.from_arrays(arrays, self.names, mask=null_mask(series))

    def to_polars(self, series: pl.Series) -> pl.Series:
        columns = (kind.to_polars(column) for kind, column in self.split(series))
        return join_struct(dict(zip(self.names, columns, strict=True)), series.is_not_null())

    def to_python(self, series: pl.Series) -> list[Any]:
        rows = zip(*(kind.to_python(column) for kind, column in self.split(series)), strict=True)
        present = series.is_not_null().to_list()
        return [self._build(row) if kept else None for row, kept in zip(rows, present, strict=True)]

    def _from_arrow(self, array: pa.Array) -> pl.Series:
        arrays = zip(self.children, array.flatten(), strict=True)
        fields = ((kind.from_arrow(child), Misfits()) for kind, child in arrays)
        return self.join(fields, pl.Series(array.is_valid()))[0]

    def _missing_inside(self, series: pl.Series) -> Misfits:
        return self._named(kind.missing(column) for kind, column in self.split(series))

    def _named(self, misfits: Iterable[Misfits]) -> Misfits:
        return {
            row: f"field {name!r}: {why}"
            for name, found in zip(self.names, misfits, strict=True)
            for row, why in found.items()
        }

    def _build(self, row: tuple[Any, ...]) -> Any:
        """Restore a value as it was stored: `__post_init__` and validators must not run twice."""
        fields = dict(zip(self.names, row, strict=True))
        if self.omissible:
            return {k: v for k, v in fields.items() if v is not None or k not in self.omissible}
        if self.cls is None or issubclass(self.cls, dict):
            return fields
        if issubclass(self.cls, tuple):
            return tuple.__new__(self.cls, row)
        if not is_dataclass(self.cls):
            return self.cls.model_construct(**fields)
        value: Any = object.__new__(self.annotation)
        for name, field in fields.items():
            object.__setattr__(value, name, field)
        return value

    @cached_property
    def _freezers(self) -> list[Callable[[Any], Any] | None]:
        return [kind.freeze for kind in self.children]

    def _snapshot(self, value: Any) -> tuple[Any, ...]:
        frozen = []
        for name, freeze, field in zip(self.names, self._freezers, self._read(value), strict=True):
            try:
                frozen.append(freeze(field) if freeze else field)
            except UnsupportedTypeError as error:
                raise UnsupportedTypeError(f"field {name!r}: {error}") from None
        return tuple(frozen)

    def _read(self, value: Any) -> Iterable[Any]:
        if isinstance(value, Mapping):
            if value.keys() | self.omissible != set(self.names):
                raise self.misfit(value, f"Its keys must be {self.names}.")
            return map(value.get, self.names)
        if type(value).__name__ != self.name:
            if type(value) is tuple and len(value) == len(self.names):
                return value
            raise self.misfit(value)
        held = (*getattr(value, "__dict__", ()), *(getattr(value, "model_extra", None) or ()))
        if lost := [key for key in held if key not in self.names and not hasattr(type(value), key)]:
            raise self.misfit(value, f"{lost} would be lost: declare them as fields.")
        return [getattr(value, name) for name in self.names]

    def __str__(self) -> str:
        return self.name or f"struct[{', '.join(f'{name}: {kind}' for name, kind in self.fields)}]"


class Tuple(Record):
    """A tuple with one type for each position."""

    @classmethod
    def of(cls, items: Iterable[Type]) -> "Tuple":
        """The tuple of these types."""
        return cls(tuple((f"_{at}", item) for at, item in enumerate(items)))

    @property
    def spec(self) -> Any:
        return {"tuple": [kind.spec for kind in self.children]}

    @property
    def annotation(self) -> Any:
        return GenericAlias(tuple, tuple(kind.python for kind in self.children))

    def _build(self, row: tuple[Any, ...]) -> Any:
        return row

    def _read(self, value: Any) -> Iterable[Any]:
        if not isinstance(value, tuple | list) or len(value) != len(self.fields):
            raise self.misfit(value)
        return value

    def __str__(self) -> str:
        return f"tuple[{', '.join(map(str, self.children))}]"
