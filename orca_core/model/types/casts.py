"""Changing the type of a column without losing anything."""

from typing import Any

import polars as pl

from orca_core.errors import UnsupportedTypeError
from orca_core.model.indexing import nulls
from orca_core.model.types.arrays import NdArray
from orca_core.model.types.base import Checked, Type, each
from orca_core.model.types.containers import Dict, List, Repeated
from orca_core.model.types.layout import blank, offsets, split_list
from orca_core.model.types.numbers import Fixed, Float, Integer, Number
from orca_core.model.types.paths import Location
from orca_core.model.types.records import Record, Tuple
from orca_core.model.types.scalars import Boolean, Bytes, Null, Text, Uuid
from orca_core.model.types.temporal import NANOSECONDS, Date, Ticks, Timestamp, comparable
from orca_core.model.types.unbounded import AnyDatetime, AnyDecimal
from orca_core.model.types.wrappers import Choice, Custom


def cast(series: pl.Series, source: Type, target: Type) -> Checked:
    """A stored column as another type. Each value that would change becomes a null and a message.

    Raises `UnsupportedTypeError` if no value of `source` could ever fit.
    """
    if source == target:
        return series, {}
    converted, misfits = _cast(series, source, target)
    return blank(converted, misfits).alias(series.name), misfits


def can_cast(source: Type, target: Type) -> bool:
    """Whether some values of `source` fit `target`."""
    try:
        cast(pl.Series(dtype=source.storage), source, target)
    except UnsupportedTypeError:
        return False
    return True


def _cast(series: pl.Series, source: Type, target: Type) -> Checked:
    match source, target:
        case Null(), _:
            return nulls(target.storage, len(series)), {}
        case (Date(), Date()) | (Bytes(), Bytes(size=None)) | (Uuid(), Text()):
            return series, {}
        case (Location(), Location(kind="path")) | (Location(kind="path"), Location()):
            return series, {}
        case Number() | Boolean(), Number():
            return _numbers(series, source, target)
        case Ticks(), Ticks() if comparable(source, target):
            return _ticks(series, source, target)
        case Choice() | Custom(), _ if not isinstance(target, Custom):
            return cast(series, source.stored, target)
        case _, Custom() if not isinstance(source, Custom):
            return cast(series, source, target.stored)
        case Text() | Boolean() | Number(), Choice() if _could_choose(source, target):
            return _distinct_values(series, source, target)
        case Text(), Uuid() | Location():
            return _distinct_values(series, source, target)
        case Repeated(), Repeated() if type(source) is type(target):
            return _lists(series, source, target)
        case Record(), Record():
            return _records(series, source, target)
        case List(), NdArray():
            return _list_to_array(series, source, target)
        case _ if _converts_in_python(source, target):
            return target.convert(source.to_python(series))
        case Float(), AnyDecimal():
            return AnyDecimal().from_arrow(series.cast(pl.String).to_arrow()), {}
    raise _never(source, target)


def _never(source: Type, target: Type) -> UnsupportedTypeError:
    return UnsupportedTypeError(f"{source} cannot be converted to {target}.")


def _could_choose(source: Type, target: Choice) -> bool:
    return can_cast(source, target.stored) or (isinstance(source, Text) and bool(target.labels))


def _converts_in_python(source: Type, target: Type) -> bool:
    """Whether this is one of the rarer pairs, whose values are decoded and encoded again."""
    match source, target:
        case (AnyDatetime(), Timestamp()) | (Timestamp(), AnyDatetime()):
            return True
        case (AnyDecimal(), Number()) | (Integer() | Fixed(), AnyDecimal()):
            return True
        case (NdArray(), NdArray() | List()) | (Bytes(), Bytes()):
            return True
        case Tuple(), List():
            return all(can_cast(part, target.element) for part in source.children)
        case List(unordered=False), Tuple():
            return all(can_cast(source.element, part) for part in target.children)
        case Record(cls=None), Dict(key=Text()) if not isinstance(source, Tuple):
            return all(can_cast(part, target.value) for part in source.children)
        case Dict(key=Text()), Record():
            return all(can_cast(source.value, part) for part in target.children)
    return False


def _changed(series: pl.Series, source: Type, target: Type, lost: pl.Series) -> dict[int, str]:
    rows = lost.arg_true()
    values = source.to_python(series.gather(rows))
    return {
        row: f"{value} cannot be converted to {target} exactly."
        for row, value in zip(rows, values, strict=True)
    }


def _numbers(series: pl.Series, source: Type, target: Number) -> Checked:
    before = source.to_polars(series)
    if isinstance(source, Boolean):
        before = before.cast(pl.Int8)
    after = before.cast(target.dtype, strict=False)
    lost = after.cast(before.dtype, strict=False).ne_missing(before)
    return after.cast(target.storage), _changed(series, source, target, lost)


def _ticks(series: pl.Series, source: Ticks, target: Ticks) -> Checked:
    nanoseconds = pl.lit(series.to_physical()).cast(pl.Int128) * source.step
    steps = (nanoseconds // target.step).cast(pl.Int64, strict=False)
    changed = (nanoseconds % NANOSECONDS[target.unit] != 0) | steps.is_null()
    after, lost = pl.select(after=steps, lost=changed & nanoseconds.is_not_null()).get_columns()
    return after.cast(target.storage), _changed(series, source, target, lost)


def _distinct_values(series: pl.Series, source: Type, target: Type) -> Checked:
    """Convert each distinct value once."""
    converted, refused = target.convert(source.to_python(series.drop_nulls().unique().sort()))
    places = series.rank("dense").cast(pl.Int64) - 1
    rows = places.is_in(list(refused)).arg_true()
    misfits = {row: refused[at] for row, at in zip(rows, places.gather(rows), strict=True)}
    return converted.gather(places), misfits


def _lists(series: pl.Series, source: Repeated, target: Repeated) -> Checked:
    lengths, elements = split_list(series)
    return target.join(lengths, cast(elements, source.element, target.element))


def _records(series: pl.Series, source: Record, target: Record) -> Checked:
    """Match fields by name, or by position if either side is a plain tuple."""
    names = source.names
    if isinstance(source, Tuple) or isinstance(target, Tuple):
        if len(source.fields) != len(target.fields):
            raise _never(source, target)
        names = target.names
    absent = (Null(), nulls(pl.Boolean(), len(series)))
    given = dict.fromkeys(target.omissible, absent) | dict(
        zip(names, source.split(series), strict=True)
    )
    if not given.keys() >= set(target.names):
        raise _never(source, target)
    fields = (cast(given[name][1], given[name][0], kind) for name, kind in target.fields)
    return target.join(fields, series.is_not_null())


def _list_to_array(series: pl.Series, source: List, target: NdArray) -> Checked:
    import numpy as np

    def stack(rows: Any) -> Any:
        try:
            return np.asarray(rows)
        except ValueError:
            raise target.misfit(rows, "Its lists differ in length.") from None

    dense = _dense(source)
    arrays, ragged = each(stack, _slices(series, dense))
    converted, misfits = target.convert(arrays)
    return converted, misfits | ragged | dense.or_none().missing(series)


def _dense(kind: Type) -> Type:
    """The same nested lists of numbers, with no null allowed."""
    if isinstance(kind, List):
        return List(_dense(kind.element))
    if not isinstance(kind, Integer | Float | Boolean | Null):
        raise _never(kind, NdArray())
    return kind.or_none(False)


def _slices(series: pl.Series, kind: Type) -> Any:
    """Nested lists as views of one NumPy array, so that Python touches no element."""
    if kind.item is None:
        if isinstance(kind, Null):
            return series.cast(pl.Float64).to_numpy()
        return kind.to_polars(series).fill_null(strategy="zero").to_numpy()
    lengths, elements = split_list(series)
    values, starts = _slices(elements, kind.item), offsets(lengths).to_list()
    return [
        None if length is None else values[start : start + length]
        for start, length in zip(starts, lengths.to_list(), strict=False)
    ]
