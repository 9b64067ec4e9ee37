"""Finding the type of a column from its values."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from enum import Enum
from itertools import chain
from types import NoneType
from typing import Any

import polars as pl

from orca_core.errors import UnsupportedTypeError
from orca_core.model.types.annotations import field_annotations, type_of
from orca_core.model.types.base import Type, deeper
from orca_core.model.types.containers import Dict, List
from orca_core.model.types.numbers import MAX_DIGITS, Fixed, Float, Integer
from orca_core.model.types.records import Record, Tuple
from orca_core.model.types.scalars import Null, Text
from orca_core.model.types.tabular import HUGE_INTEGERS, type_of_polars
from orca_core.model.types.temporal import Duration, Timestamp, zone_name
from orca_core.model.types.unbounded import AnyDatetime, AnyDecimal
from orca_core.model.types.wrappers import REGISTERED

MAX_INFERRED_FIELDS = 64
_FAMILIES = (datetime, timedelta, Decimal, Mapping, list, tuple, set, frozenset, str, bytes)
_NUMPY_TIMES = {"datetime64": datetime, "timedelta64": timedelta}


def from_polars(series: pl.Series) -> tuple[Type, pl.Series]:
    """The type and the storage form of a Polars column."""
    if series.dtype == pl.Object or series.dtype in HUGE_INTEGERS:
        values = series.to_list()
        kind = infer_type(values) if series.dtype == pl.Object else type_of_polars(series.dtype)
        return kind, kind.from_python(values).alias(series.name)
    kind = type_of_polars(series.dtype)
    if kind.storage == series.dtype:
        return kind, series
    return kind, kind.from_arrow(series.to_arrow()).alias(series.name)


def infer_type(values: list[Any], depth: int = 0) -> Type:
    """The type that holds all of a column's values."""
    depth = deeper(depth)
    classes = set(map(type, values))
    if NoneType in classes:
        classes.remove(NoneType)
        values = [value for value in values if value is not None]
    if not classes:
        return Null()
    families = set(map(_family, classes))
    if families == {list, tuple}:
        families = {list}
    if len(families) > 1 or families == {int}:
        return _mixture(families, values)
    family = families.pop()
    if family in (datetime, timedelta):
        return _temporal(family, values)
    if family is Decimal:
        return _decimal(values)
    if family in (Mapping, list, tuple, set, frozenset):
        # Looking at each object once keeps a list that holds itself from doubling at each level.
        distinct = {id(value): value for value in values}.values()
        return _dict(distinct, depth) if family is Mapping else _list(family, distinct, depth)
    return type_of(family)


def _family(cls: type) -> type:
    """The class that stands for this one: a subclass of `str` is text, unless it is an enum."""
    for base in cls.__mro__:
        if base in REGISTERED:
            return base
    if issubclass(cls, Enum) or (issubclass(cls, tuple) and field_annotations(cls)):
        return cls
    if cls.__name__ in _NUMPY_TIMES:
        return _NUMPY_TIMES[cls.__name__]
    return next((family for family in _FAMILIES if issubclass(cls, family)), cls)


def _mixture(families: set[type], values: list[Any]) -> Type:
    names = " and ".join(sorted(family.__name__ for family in families))
    if families == {int, Decimal}:
        return _decimal(list(map(Decimal, values)))
    kinds = {type_of(family) for family in families if family not in _FAMILIES}
    if families.isdisjoint(_FAMILIES):
        if all(isinstance(kind, Integer) for kind in kinds):
            return Integer(signed=bool(max(values) < 2**63 or min(values) < 0))
        if all(isinstance(kind, Integer | Float) for kind in kinds):
            Float().from_python(values)  # raises for an int that a float would round
            return Float()
        if len(kinds) == 1:
            return kinds.pop()
    raise UnsupportedTypeError(f"A column has one type, but this one mixes {names}.")


def _temporal(family: type, values: list[Any]) -> Type:
    values = [value for value in values if value == value]  # drop NaT
    fine = any(
        getattr(value, "nanosecond", 0)
        or getattr(value, "nanoseconds", 0)
        or str(getattr(value, "dtype", "")).endswith("[ns]")
        for value in values
    )
    unit = "ns" if fine else "us"
    if family is timedelta:
        return Duration(unit)
    zones = {zone_name(value) if isinstance(value, datetime) else None for value in values}
    if len(zones) <= 1:
        return Timestamp(unit, *zones)
    if None in zones:
        raise UnsupportedTypeError("A column cannot mix naive and aware datetimes.")
    return AnyDatetime()


def _decimal(values: list[Decimal]) -> Type:
    if not all(value.is_finite() for value in values):
        return AnyDecimal()
    scale = max(0, *(-int(value.as_tuple().exponent) for value in values))
    whole = max(0, *(value.adjusted() + 1 for value in values))
    return Fixed(MAX_DIGITS, scale) if whole + scale <= MAX_DIGITS else AnyDecimal()


def _list(container: type, values: Collection[Any], depth: int) -> Type:
    lengths = set(map(len, values))
    if container is tuple and len(lengths) == 1 and 0 < min(lengths) <= MAX_INFERRED_FIELDS:
        return Tuple.of(infer_type(list(items), depth) for items in zip(*values, strict=True))
    return List(_infer_all(values, depth), container)


def _dict(values: Collection[Mapping[Any, Any]], depth: int) -> Type:
    """A struct if every dict has the same few text keys, and a map if not."""
    keys = next(iter(values)).keys()
    few = 0 < len(keys) <= MAX_INFERRED_FIELDS and all(type(key) is str for key in keys)
    if few and all(value.keys() == keys for value in values):
        columns = {key: [value[key] for value in values] for key in sorted(keys)}
        return Record(tuple((key, infer_type(column, depth)) for key, column in columns.items()))
    key = _infer_all(values, depth)
    item = _infer_all((value.values() for value in values), depth)
    return Dict.of(Text() if isinstance(key, Null) else key, item)


def _infer_all(groups: Iterable[Iterable[Any]], depth: int) -> Type:
    return infer_type(list(chain.from_iterable(groups)), depth)
