"""Sources of data in memory. Each takes its rows as they are when it is declared."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Unpack

import pyarrow as pa

from orca_core.audit.arguments import check
from orca_core.errors import InputValidationError
from orca_core.graph.nodes import SourceNode
from orca_core.graph.slots import Slot
from orca_core.hashing.columns import digest_rows, sum_hashes
from orca_core.hashing.values import hex_of
from orca_core.model.file_columns import paths_included
from orca_core.model.frame import Column, Frame
from orca_core.model.protocols import Pinned
from orca_core.model.tables import columns_of
from orca_core.model.types import Type
from orca_core.operators.kernel import Names
from orca_core.sources.root import RootSource, SourceOptions, TableReader, reader_fields
from orca_core.stream import Stream


@dataclass(frozen=True, kw_only=True)
class _MemoryReader(TableReader):
    table: Mapping[str, Column] | Frame = field(repr=False)

    @cached_property
    def frame(self) -> Frame:
        return self.table if isinstance(self.table, Frame) else self.frame_of(self.table)

    @property
    def types(self) -> Sequence[Type]:
        return [column.type for column in self.frame.columns.values()]

    def pin(self) -> Pinned:
        return Pinned(lambda: self._version, lambda _: self.frame)

    @cached_property
    def _version(self) -> str:
        values = [paths_included(column.values) for column in self.frame.columns.values()]
        return hex_of(
            list(self.frame.columns), sum_hashes(digest_rows(values, self.frame.header()))
        )


class DataFrameSource(RootSource):
    """The rows of a Polars or pandas frame. A named pandas index counts as columns."""

    def __init__(
        self, frame: Any, tag_columns: Names = (), **options: Unpack[SourceOptions]
    ) -> None:
        reader = _MemoryReader(table={}, **reader_fields(self, tag_columns, "", options))
        table = columns_of(frame, reader.schema, reader.wanted, expected=reader.tag_columns)
        super().__init__(replace(reader, table=table), options)


class ArrowTableSource(DataFrameSource):
    """The rows of an Arrow table."""

    def __init__(
        self, table: pa.Table, tag_columns: Names = (), **options: Unpack[SourceOptions]
    ) -> None:
        super().__init__(table, tag_columns, **options)


class ArrowTableStream(ArrowTableSource):
    """An immutable Arrow table as a stream, with the named columns as its tags."""


class DictSource(DataFrameSource):
    """Rows given as dicts. A key that a row lacks is null there."""

    def __init__(
        self,
        rows: Iterable[Mapping[str, Any]],
        tag_columns: Names = (),
        **options: Unpack[SourceOptions],
    ) -> None:
        super().__init__(rows, tag_columns, **options)


class ListSource(DataFrameSource):
    """Values as the column `name`, tagged by `tag_function(value, position)` or by position."""

    def __init__(
        self,
        values: Iterable[Any],
        name: str = "value",
        tag_function: Callable[[Any, int], Mapping[str, Any]] | None = None,
        **options: Unpack[SourceOptions],
    ) -> None:
        # A set's order, and so each value's tag, would differ from one process to the next.
        if isinstance(values, str | bytes | dict | set | frozenset) or not isinstance(
            values, Iterable
        ):
            raise InputValidationError(
                f"ListSource takes a list of values first, not {type(values).__name__}."
            )
        check(name=name)
        values = list(values)
        tags = [tag_function(value, at) for at, value in enumerate(values)] if tag_function else []
        names = list(dict.fromkeys(key for row in tags for key in row))
        table = {key: [row.get(key) for row in tags] for key in names} | {name: values}
        super().__init__(table, names, **options)


def stream_of(frame: Frame) -> Stream:
    """A frame as a stream that no tracker records."""
    reader = _MemoryReader(kind="Frame", source_id="", tag_columns=tuple(frame.tags), table=frame)
    return Stream(Slot(SourceNode(reader=reader), layout=frame.layout()))
