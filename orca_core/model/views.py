"""A frame as users see it: Polars, Arrow or datagrams, with the provenance that they ask for."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from itertools import repeat

import polars as pl
import pyarrow as pa

from orca_core.hashing.columns import ROW_METHOD, hash_rows
from orca_core.model.context import CONTEXT_KEY
from orca_core.model.datagrams import Data, Tag
from orca_core.model.frame import Column, Frame
from orca_core.model.indexing import repeated
from orca_core.model.records import system_tags, text_column
from orca_core.model.schema import ColumnConfig, Schema

PLAIN = ColumnConfig()
_ROWS_AT_ONCE = 4096
_WIDE_ROWS_AT_ONCE = 64


def shown(frame: Frame, config: ColumnConfig) -> tuple[dict[str, Column], dict[str, Column]]:
    """The tag and data columns that `config` asks for. Source info needs a traced frame."""
    tags, data = dict(frame.tags), dict(frame.data)
    if config.system_tags:
        tags |= system_tags(frame)
    if config.source:
        data |= {f"_source_{name}": column for name, column in _source_info(frame).items()}
    if config.context:
        data["_context_key"] = text_column(repeated(CONTEXT_KEY, len(frame), pl.String))
    if config.content_hash or config.meta:
        hashes = text_column(f"{ROW_METHOD}:" + _data_hashes(frame).bin.encode("hex"))
        data |= {"_content_hash": hashes} if config.content_hash else {}
    if config.meta:
        identities = hash_rows([record.values for record in frame.records], None)
        data["__record_id"] = text_column(identities.bin.encode("hex"))
    return tags, data


def schemas(frame: Frame, config: ColumnConfig) -> tuple[Schema, Schema]:
    """The schemas of `shown`."""
    tags, data = (Schema({n: c.type for n, c in part.items()}) for part in shown(frame, config))
    return tags, data


def to_polars(frame: Frame, config: ColumnConfig = PLAIN) -> pl.DataFrame:
    """The rows in the nearest Polars types."""
    columns = {name: column for part in shown(frame, config) for name, column in part.items()}
    return pl.DataFrame({n: c.type.to_polars(c.loaded().values) for n, c in columns.items()})


def to_arrow(frame: Frame, config: ColumnConfig = PLAIN) -> pa.Table:
    """The rows in their exact Arrow types."""
    columns = {name: column for part in shown(frame, config) for name, column in part.items()}
    arrays = [column.type.to_arrow(column.loaded().values) for column in columns.values()]
    return pa.Table.from_arrays(arrays, names=list(columns))


def iter_pairs(
    frame: Frame, traced: Callable[[], Frame] | None = None
) -> Iterator[tuple[Tag, Data]]:
    """The rows as datagrams, decoded a slice at a time. `traced` gives them with source info."""
    tag_schema, data_schema = frame.schemas()
    wide = any(column.load for column in frame.data.values())
    step = _WIDE_ROWS_AT_ONCE if wide else _ROWS_AT_ONCE

    def system_of(start: int) -> list[dict[str, object]]:
        part = frame.slice(start, step)
        return _dicts(system_tags(part), len(part))

    def info_of(start: int) -> list[dict[str, object]]:
        part = (traced() if traced else frame).slice(start, step)
        return _dicts(_source_info(part), len(part))

    for start in range(0, len(frame), step):
        part = frame.slice(start, step)
        system, info = cache(partial(system_of, start)), cache(partial(info_of, start))
        rows = zip(_dicts(part.tags, len(part)), _dicts(part.data, len(part)), strict=True)
        for at, (tags, data) in enumerate(rows):
            yield (
                Tag(tags, schema=tag_schema, system_tags=partial(_item, system, at)),
                Data(data, schema=data_schema, source_info=partial(_item, info, at)),
            )


def _item(rows: Callable[[], list[dict[str, object]]], at: int) -> dict[str, object]:
    return rows()[at]


def _dicts(columns: Mapping[str, Column], height: int) -> list[dict[str, object]]:
    values = [column.to_python() for column in columns.values()]
    rows = zip(*values, strict=True) if values else repeat((), height)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _source_info(frame: Frame) -> dict[str, Column]:
    unknown = repeated(None, len(frame), pl.String)
    return {
        name: text_column(unknown if column.cells is None else column.cells)
        for name, column in frame.data.items()
    }


def _data_hashes(frame: Frame) -> pl.Series:
    data = Frame({}, frame.data, frame.records)
    hashes = hash_rows([c.values for _, c in sorted(frame.data.items())], data.header())
    return hashes if frame.data else hashes.new_from_index(0, len(frame))
