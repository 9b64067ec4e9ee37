"""Frames as the columns of a stored table, and their layouts as JSON."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import polars as pl

from orca_core.hashing.values import hex_of
from orca_core.model.frame import Column, Frame, Record
from orca_core.model.indexing import nulls, repeated
from orca_core.model.types import Type
from orca_core.store.bucket import Bucket, Document
from orca_core.store.values import Loader

RECORD = "__orca_record::"
SOURCE_ID = "_tag_source_id::"


def stored_names(names: Iterable[str]) -> dict[str, str]:
    """Each column's name in a table: its own, unless Delta or Polars would misread that."""
    names = list(names)
    cases = Counter(name.lower() for name in names)
    return {
        name: f"__orca_column_{hex_of(name)[:16]}"
        if cases[name.lower()] > 1 or name in ("", "*") or name.startswith("^")
        else name
        for name in names
    }


def describe(frame: Frame) -> Document:
    """A frame's layout."""
    return {
        "tags": [[name, column.type.spec] for name, column in frame.tags.items()],
        "data": [[name, column.type.spec] for name, column in frame.data.items()],
        "records": [
            {
                "path": record.path,
                "source_id": record.source_id,
                "scope": record.scope,
                "fields": [[name, type_.spec] for name, type_ in record.fields],
                "storage": _dtype_spec(record.values.dtype),
            }
            for record in frame.records
        ],
    }


def to_table(frame: Frame) -> pl.DataFrame:
    """The tags, data and records as one table."""
    names = [*stored_names(frame.columns).values(), *_record_names(frame)]
    values = [c.values for c in frame.columns.values()] + [r.values for r in frame.records]
    return pl.DataFrame([series.alias(name) for name, series in zip(names, values, strict=True)])


def source_id_columns(frame: Frame, count: int) -> list[pl.Series]:
    """What tells apart the rows of sources that share a table."""
    return [
        repeated(record.source_id, count, pl.String).alias(SOURCE_ID + record.path)
        for record in frame.records
        if record.path
    ]


def from_table(layout: Document, table: pl.DataFrame | None, bucket: Bucket) -> Frame:
    """The inverse of `describe` and `to_table`. With no table, a frame with no rows."""
    names = stored_names(name for name, _ in (*layout["tags"], *layout["data"]))

    def column(name: str, spec: Any) -> Column:
        type_ = Type.from_spec(spec)
        if table is None:
            return Column(type_, nulls(type_.storage))
        values = table.get_column(names[name])
        apart = values.dtype != type_.storage
        return Column(type_, values, Loader(bucket, type_.storage) if apart else None)

    def record(at: int, spec: Document) -> Record:
        if table is None:
            values = nulls(_dtype_of(spec["storage"]))
        else:
            values = table.get_column(RECORD + (spec["path"] or str(at)))
        fields = tuple((name, Type.from_spec(type_)) for name, type_ in spec["fields"])
        return Record(values, spec["path"], spec["source_id"], spec["scope"], fields)

    tags, data = ({n: column(n, spec) for n, spec in layout[part]} for part in ("tags", "data"))
    return Frame(tags, data, tuple(record(at, spec) for at, spec in enumerate(layout["records"])))


def _record_names(frame: Frame) -> list[str]:
    return [RECORD + (record.path or str(at)) for at, record in enumerate(frame.records)]


def _dtype_spec(dtype: Any) -> Any:
    if isinstance(dtype, pl.Struct):
        return {"Struct": [[field.name, _dtype_spec(field.dtype)] for field in dtype.fields]}
    if isinstance(dtype, pl.List):
        return {"List": _dtype_spec(dtype.inner)}
    if isinstance(dtype, pl.Decimal):
        return ["Decimal", dtype.precision, dtype.scale]
    if isinstance(dtype, pl.Datetime):
        return ["Datetime", dtype.time_unit, dtype.time_zone]
    return [dtype.base_type().__name__]


def _dtype_of(spec: Any) -> Any:
    if isinstance(spec, list):
        kinds = {kind.__name__: kind for kind in _SCALARS}
        return kinds[spec[0]](*spec[1:])
    if "List" in spec:
        return pl.List(_dtype_of(spec["List"]))
    return pl.Struct({name: _dtype_of(inner) for name, inner in spec["Struct"]})


_SCALARS = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Float32, pl.Float64, pl.Boolean, pl.String)
_SCALARS += (pl.Binary, pl.Date, pl.Datetime, pl.Decimal)  # type: ignore[assignment]
