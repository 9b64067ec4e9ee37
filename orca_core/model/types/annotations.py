"""Reading Python annotations as types."""

import dataclasses
import inspect
import os
import sys
import typing
from collections import abc
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NewType, TypeVar, Union, get_args, get_origin

import polars as pl
import pyarrow as pa

from orca_core.errors import UnsupportedTypeError
from orca_core.model.files import Directory, File
from orca_core.model.types.arrays import FRAMES, Frame, NdArray
from orca_core.model.types.base import Type, deeper
from orca_core.model.types.casts import can_cast
from orca_core.model.types.containers import Dict, List
from orca_core.model.types.numbers import NUMBERS, Fixed, Float, Integer
from orca_core.model.types.paths import Location
from orca_core.model.types.records import Record, Tuple
from orca_core.model.types.scalars import SCALARS, Null, Text
from orca_core.model.types.tabular import type_of_arrow, type_of_polars
from orca_core.model.types.temporal import Date, Duration, Time, Timestamp
from orca_core.model.types.unbounded import AnyDatetime, AnyDecimal
from orca_core.model.types.wrappers import REGISTERED, Choice, Codec, Custom

_BY_CLASS: dict[type, Type] = {
    **{kind.annotation: kind for kind in SCALARS.values()},
    int: Integer(),
    float: Float(),
    date: Date(),
    datetime: AnyDatetime(),
    time: Time(),
    timedelta: Duration(),
    Decimal: AnyDecimal(),
    File: Location("file"),
    Directory: Location("directory"),
}
# The columns that supply what an annotation leaves open: a unit, a zone or a scale.
_COMPLETED_BY = {datetime: Timestamp, time: Time, timedelta: Duration, Decimal: Fixed}
_CONTAINERS: dict[Any, type] = {
    **dict.fromkeys([list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable], list),
    **dict.fromkeys([set, abc.Set, abc.MutableSet], set),
    frozenset: frozenset,
    tuple: tuple,
}
_OPEN = (Any, object, inspect.Parameter.empty)


def type_of(annotation: Any) -> Type:
    """The type that a Python annotation, an Arrow type or a Polars dtype describes."""
    return _Reader().read(annotation, None)


def parameter_type(annotation: Any, column: Type) -> Type:
    """The type in which a parameter receives a column, which fills in what the annotation omits."""
    target = _Reader().read(annotation, column)
    if not can_cast(column, target):
        raise UnsupportedTypeError(
            f"A column of {column} cannot be passed as {target}. "
            "Change the annotation, or convert the column first."
        )
    return target


def register_type(
    cls: type,
    *,
    to_stored: Callable[[Any], Any],
    from_stored: Callable[[Any], Any],
    stored_as: Any,
    name: str | None = None,
) -> None:
    """Let instances of `cls` be arguments and results, stored as the annotation `stored_as`.

    `name` identifies the type in hashes and in the store. It defaults to the class's name.
    """
    kind = Custom(type_of(stored_as), name or cls.__name__, Codec(cls, to_stored, from_stored))
    REGISTERED.pop(cls, None)
    REGISTERED[cls] = kind


def field_annotations(cls: type) -> dict[str, Any] | None:
    """The fields of a dataclass, pydantic model, `NamedTuple` or `TypedDict`; else None."""
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
    elif issubclass(cls, getattr(sys.modules.get("pydantic"), "BaseModel", ())):
        fields = typing.cast(Any, cls).model_fields
        return {name: field.rebuild_annotation() for name, field in fields.items()}
    elif hasattr(cls, "__required_keys__") or hasattr(cls, "_fields"):
        names = list(getattr(cls, "_fields", cls.__annotations__))
    else:
        return None
    try:
        hints = typing.get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)
    except NameError as error:
        raise UnsupportedTypeError(
            f"The annotations of {cls.__name__} cannot be read: {error}. "
            "Define what they name at the top level of its module."
        ) from error
    return {name: hints.get(name, Any) for name in names}


@dataclasses.dataclass(frozen=True)
class _Reader:
    """Reads an annotation `depth` levels down, inside the classes in `within`."""

    depth: int = 0
    within: tuple[type, ...] = ()

    def read(self, annotation: Any, column: Type | None) -> Type:
        if (explicit := _explicit(annotation)) is not None:
            return explicit
        origin, args = get_origin(annotation) or annotation, get_args(annotation)
        if origin is Annotated:
            stated = [kind for kind in map(_explicit, args[1:]) if kind is not None]
            if stated:
                return stated[-1].or_none(stated[-1].optional or NoneType in get_args(args[0]))
            return self.read(args[0], column)
        if origin in (typing.Required, typing.NotRequired, typing.Final):
            return self.read(args[0], column)
        if isinstance(origin, NewType):
            return self.read(origin.__supertype__, column)
        if type(origin).__name__ == "TypeAliasType":
            return self._inner().read(origin.__value__[args] if args else origin.__value__, column)
        if origin in (Union, UnionType):
            return self._union([arg for arg in args if arg is not NoneType], column, args)
        if origin is Literal:
            return Choice.of(tuple(arg for arg in args if arg is not None)).or_none(None in args)
        if origin in _OPEN or isinstance(origin, TypeVar):
            if column is None:
                raise UnsupportedTypeError(
                    "An annotation is missing or too vague to store. Give the whole type, "
                    "such as float, list[float], dict[str, int] or a dataclass."
                )
            return column.or_none()
        return self._class(NoneType if origin is None else origin, args, column)

    def _inner(self, *classes: type) -> "_Reader":
        return _Reader(deeper(self.depth + 1) - 1, self.within + classes)

    def _union(self, members: list[Any], column: Type | None, args: tuple[Any, ...]) -> Type:
        optional = NoneType in args
        if len(members) == 1:
            kind = self.read(members[0], column)
            return kind.or_none(optional or kind.optional)
        if column is None:
            if set(members) == {int, float}:
                return Float(optional=optional)
            raise UnsupportedTypeError(
                f"A column has one type, not any of {members}. Choose one, or return a dataclass."
            )
        fitting, refusals = [], []
        for member in members:
            try:
                fitting.append(parameter_type(member, column))
            except UnsupportedTypeError as error:
                refusals.append(str(error))
        if not fitting:
            raise UnsupportedTypeError(" ".join(refusals))
        nearest = max(fitting, key=lambda kind: (kind == column, type(kind) is type(column)))
        return nearest.or_none(optional)

    def _class(self, cls: Any, args: tuple[Any, ...], column: Type | None) -> Type:
        if not isinstance(cls, type):
            raise UnsupportedTypeError(f"{cls!r} is not a type. Use one like float or list[str].")
        if cls in REGISTERED:
            return REGISTERED[cls]
        if column is not None and isinstance(column, _COMPLETED_BY.get(cls, ())):
            return column.or_none(False)
        if cls in _BY_CLASS:
            return _BY_CLASS[cls]
        if cls in _CONTAINERS:
            return self._list(_CONTAINERS[cls], args, column)
        if cls in (dict, abc.Mapping, abc.MutableMapping):
            return self._dict(args, column)
        if issubclass(cls, Enum):
            return Choice.of_enum(cls)
        if issubclass(cls, PurePath) or cls is os.PathLike:
            return Location("path")
        if (kind := _library_type(cls, args, column)) is not None:
            return kind
        if (fields := field_annotations(cls)) is not None:
            return self._record(cls, fields, column)
        raise UnsupportedTypeError(
            f"{cls.__name__} cannot be stored. Use a dataclass, or describe it with "
            f"`register_type({cls.__name__}, to_stored=..., from_stored=..., stored_as=...)`."
        )

    def _list(self, container: type, args: tuple[Any, ...], column: Type | None) -> Type:
        inner = self._inner()
        if container is tuple and not args and isinstance(column, Tuple):
            return column.or_none(False)
        if container is tuple and args and args[-1] is not ...:
            parts = column.children if isinstance(column, Record) else ()
            hints = parts if len(parts) == len(args) else [column and column.item] * len(args)
            return Tuple.of(map(inner.read, args, hints))
        item = column if isinstance(column, Null) else column and column.item
        if column is not None and item is None and not args:
            raise UnsupportedTypeError(
                f"A column of {column} cannot be passed as a bare {container.__name__}."
            )
        return List(inner.read(args[0] if args else Any, item), container)

    def _dict(self, args: tuple[Any, ...], column: Type | None) -> Type:
        key, value = args or (Any, Any)
        if isinstance(column, Record) and value in _OPEN:
            return Record(column.fields)
        hints: tuple[Type | None, Type | None]
        hints = column and Text(), column if isinstance(column, Null) else None
        if isinstance(column, Dict):
            hints = column.key, column.value
        return Dict.of(*map(self._inner().read, (key, value), hints))

    def _record(self, cls: type, annotations: dict[str, Any], column: Type | None) -> Type:
        if cls in self.within:
            raise UnsupportedTypeError(
                f"{cls.__name__} contains itself, so it has no fixed columns. "
                "Flatten it, or store it as text with `register_type`."
            )
        inner, hints = self._inner(cls), dict(column.fields if isinstance(column, Record) else ())
        fields = []
        for name, annotation in annotations.items():
            try:
                kind = inner.read(annotation, hints.get(name))
            except UnsupportedTypeError as error:
                raise UnsupportedTypeError(f"{cls.__name__}.{name}: {error}") from None
            omissible = name in getattr(cls, "__optional_keys__", ())
            fields.append((name, kind.or_none(kind.optional or omissible)))
        return Record(tuple(fields), cls.__name__, cls)


def _explicit(annotation: Any) -> Type | None:
    """The type of something that is a column type already."""
    if isinstance(annotation, Type):
        return annotation
    if isinstance(annotation, pa.DataType):
        return type_of_arrow(annotation)
    if isinstance(annotation, pl.DataType | type(pl.DataType)):
        return type_of_polars(annotation)
    return None


def _library_type(cls: type, args: tuple[Any, ...], column: Type | None) -> Type | None:
    """The type of a class from NumPy or a data frame library."""
    library, name = cls.__module__.partition(".")[0], cls.__name__
    if FRAMES.get(library) == name:
        return Frame(library=library)
    if (library, name) == ("numpy", "ndarray"):
        scalar = next(iter(get_args(args[1])), None) if len(args) == 2 else None
        dtype = getattr(scalar, "__name__", None)
        if dtype in NUMBERS or dtype == "bool":
            return NdArray(dtype=dtype)
        return column.or_none(False) if isinstance(column, NdArray) else NdArray()
    if library == "numpy":
        return NUMBERS.get(name.replace("longlong", "int64")) or SCALARS.get(name.rstrip("_"))
    return None
