"""The hashing and type conversion that every object shares, and the key that names them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import polars as pl
import pyarrow as pa

from orca_core.errors import InputValidationError, SourceError
from orca_core.hashing.columns import ROW_METHOD, TABLE_METHOD, hash_rows, sum_hashes
from orca_core.hashing.content_hash import ContentHash
from orca_core.hashing.values import VALUE_METHOD, hash_value
from orca_core.model.file_columns import with_digests
from orca_core.model.schema import Schema
from orca_core.model.types import type_of, type_of_arrow

CONTEXT_KEY = f"orca:{VALUE_METHOD}:{ROW_METHOD}:{TABLE_METHOD}:types_v1"


def row_hashes(columns: Mapping[str, pl.Series], schema: Schema) -> pl.Series:
    """The 16-byte content hash of each row of stored columns. Files count as they are now."""
    filled = [_with_digests(columns[name]) for name in sorted(schema)]
    return hash_rows(filled, schema.header)


def hash_table(table: pa.Table | pa.RecordBatch) -> ContentHash:
    """Hash a table's types and rows, whatever their order, chunking and layout."""
    schema = Schema({field.name: field.type for field in table.schema})
    columns = {name: kind.from_arrow(table[name]) for name, kind in schema.types.items()}
    total = sum_hashes(row_hashes(columns, schema))
    return ContentHash(TABLE_METHOD, hash_value([schema.header, len(table), total]).digest)


def _with_digests(column: pl.Series) -> pl.Series:
    column, _, missing = with_digests(column)
    if missing:
        raise SourceError(f"A file cannot be hashed: {next(iter(missing.values()))}")
    return column


class TypeConverter:
    """Translates between Python annotations and Arrow types."""

    def to_arrow(self, annotation: Any) -> pa.DataType:
        """The logical Arrow type of an annotation."""
        return type_of(annotation).arrow

    def to_python(self, arrow: pa.DataType) -> Any:
        """The Python type in which an Arrow column's values arrive."""
        return type_of_arrow(arrow).python


@dataclass(frozen=True)
class DataContext:
    """How values are hashed and converted. Hashes compare only under one `context_key`."""

    semantic_hasher: Callable[[object], ContentHash]
    arrow_hasher: Callable[[pa.Table | pa.RecordBatch], ContentHash]
    type_converter: TypeConverter
    context_key: str

    @staticmethod
    @cache
    def default() -> "DataContext":
        """The context of this version of the library."""
        return DataContext(hash_value, hash_table, TypeConverter(), CONTEXT_KEY)

    def check(self, key: str) -> None:
        """Raise unless data marked with `key` was hashed as this context hashes."""
        if key != self.context_key:
            raise InputValidationError(
                f"This data was hashed under the context {key!r}, but this version uses "
                f"{self.context_key!r}, so their hashes cannot be compared. "
                "Use the version that wrote it, or compute it again in a new store."
            )


class DataContextMixin:
    """Gives an object its data context."""

    __slots__ = ()

    @property
    def data_context(self) -> DataContext:
        """How this object's values are hashed and converted."""
        return DataContext.default()

    @property
    def data_context_key(self) -> str:
        """The key of `data_context`."""
        return self.data_context.context_key
