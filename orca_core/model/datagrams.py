"""Single rows: immutable mappings with a schema, an Arrow form and a content hash."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias

import polars as pl
import pyarrow as pa

from orca_core.errors import InputValidationError, UnsupportedTypeError
from orca_core.hashing.columns import ROW_METHOD
from orca_core.hashing.content_hash import ContentHash
from orca_core.model.context import DataContextMixin, row_hashes
from orca_core.model.schema import ColumnConfig, Schema
from orca_core.model.types import Type, cast, infer_type, type_of_arrow

META_PREFIX = "__"
SOURCE_PREFIX = "_source_"
SYSTEM_TAG_PREFIX = "_tag_"
CONTEXT_COLUMN = "_context_key"
HASH_COLUMN = "_content_hash"

Row: TypeAlias = Mapping[str, Any] | pa.Table | pa.RecordBatch
Columns = ColumnConfig | Mapping[str, bool] | None
Provenance = Mapping[str, Any] | Callable[[], Mapping[str, Any]] | None


class Datagram(Mapping[str, Any], DataContextMixin):
    """One row, built from a dict or a one-row Arrow table. The other form is made when needed.

    Without a schema, types are inferred. Columns that start with `__` are meta columns: they are
    hidden unless `columns=` asks for them, and are no part of the content hash.
    """

    _HIDDEN: ClassVar[tuple[str, ...]] = (META_PREFIX,)
    # Most rows set none of these, which keeps them as cheap to make as a dict.
    _table: pa.Table | None = None
    _provenance: Provenance = None
    _given_hidden: Mapping[str, Any] = {}

    def __init__(self, values: Row, schema: Mapping[str, Any] | None = None) -> None:
        if type(values) is dict and type(schema) is Schema and schema.has_exactly(values):
            self._values, self._schema = values.copy(), schema
        elif isinstance(values, pa.Table | pa.RecordBatch):
            self._read_table(values, schema)
        elif isinstance(values, Mapping):
            self._read_dict(values, schema)
        else:
            raise InputValidationError(
                f"A {type(self).__name__} is built from a dict or a one-row Arrow table, "
                f"not from {type(values).__name__}."
            )

    def as_dict(self, columns: Columns = None, *, all_info: bool = False) -> dict[str, Any]:
        """The values as a new dict, with the hidden columns that `columns` asks for."""
        if columns is None and not all_info:
            return dict(self._values)
        return self._values | self._extras(ColumnConfig.of(columns, all_info))

    def as_table(self, columns: Columns = None, *, all_info: bool = False) -> pa.Table:
        """The values as a one-row Arrow table, with the hidden columns that `columns` asks for."""
        table = self._arrow
        for name, value in self._extras(ColumnConfig.of(columns, all_info)).items():
            kind = _hidden_type(name, value)
            array = kind.to_arrow(kind.from_python([value]))
            table = table.append_column(name, array) if table.shape[1] else pa.table({name: array})
        return table

    def schema(self, columns: Columns = None, *, all_info: bool = False) -> Schema:
        """The columns' types, with those of the hidden columns that `columns` asks for."""
        extras = self._extras(ColumnConfig.of(columns, all_info))
        hidden = {name: _hidden_type(name, value) for name, value in extras.items()}
        return self._schema | hidden if hidden else self._schema

    def content_hash(self) -> ContentHash:
        """A hash of the visible columns' names, types and values. Their order plays no part."""
        return ContentHash(ROW_METHOD, row_hashes(self._stored, self._schema)[0])

    def meta(self) -> dict[str, Any]:
        """The meta columns."""
        return self._hidden(META_PREFIX)

    def with_meta(self, **values: Any) -> Self:
        """A copy with these meta columns. A name gets the `__` prefix if it lacks one."""
        added = {META_PREFIX + name.removeprefix(META_PREFIX): v for name, v in values.items()}
        return self._derive(self._values | added, self._schema)

    def select(self, *names: str | Iterable[str]) -> Self:
        """A copy with only these columns."""
        schema = self._schema.select(*names)
        return self._derive({name: self[name] for name in schema}, schema)

    def drop(self, *names: str | Iterable[str]) -> Self:
        """A copy without these columns."""
        return self.select(self._schema.drop(*names))

    def rename(self, names: Mapping[str, str]) -> Self:
        """A copy with old names mapped to new."""
        schema = self._schema.rename(names)
        return self._derive({names.get(k, k): v for k, v in self.items()}, schema, names)

    def update(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> Self:
        """A copy with new values, of the same types, in existing columns."""
        changed = {**(values or {}), **named}
        for name in self._schema.require(changed):
            _store(name, self._schema.types[name], changed[name])
        return self._derive(self._values | changed, self._schema, dict.fromkeys(changed))

    def with_columns(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> Self:
        """A copy with further columns."""
        added = {**(values or {}), **named}
        if taken := sorted(added.keys() & self.keys()):
            raise InputValidationError(f"The columns {taken} exist already. Use `update`.")
        return self._derive(self._values | added, self._schema | type(self)(added).schema())

    def _derive(
        self, values: dict[str, Any], schema: Schema, moved: Mapping[str, str | None] | None = None
    ) -> Self:
        """A row with these values and our hidden columns. `moved` renames, or to None drops."""
        return type(self)(self._carried(moved or {}) | values, schema)

    def _carried(self, moved: Mapping[str, str | None]) -> dict[str, Any]:
        return self.meta()

    def _read_dict(self, values: Mapping[str, Any], schema: Mapping[str, Any] | None) -> None:
        hidden = self._hidden_names(values, schema)
        self._values = {name: value for name, value in values.items() if name not in hidden}
        self._keep_hidden({name: values[name] for name in hidden})
        if schema is not None:
            self._schema = _fitted(Schema(schema), self._values)

    def _read_table(self, table: pa.Table, schema: Mapping[str, Any] | None) -> None:
        names = table.column_names
        if len(table) != 1 or len(set(names)) < len(names):
            raise InputValidationError(
                f"A {type(self).__name__} takes one row with distinct column names, "
                f"but this table has {len(table)} rows of {names}."
            )
        hidden = self._hidden_names(names, schema)
        self._table = table.drop_columns(hidden)
        self._keep_hidden({name: table[name][0].as_py() for name in hidden})
        if schema is not None:
            self._schema = _fitted(Schema(schema), self._table.column_names)

    def _hidden_names(self, names: Iterable[str], schema: Mapping[str, Any] | None) -> list[str]:
        return [
            name
            for name in names
            if name not in (schema or ())
            and (name in (CONTEXT_COLUMN, HASH_COLUMN) or str(name).startswith(self._HIDDEN))
        ]

    def _keep_hidden(self, hidden: dict[str, Any]) -> None:
        self.data_context.check(hidden.get(CONTEXT_COLUMN, self.data_context_key))
        self._given_hidden = hidden

    def _hidden(self, prefix: str) -> dict[str, Any]:
        return {k: value for k, value in self._given_hidden.items() if k.startswith(prefix)}

    def _extras(self, config: ColumnConfig) -> dict[str, Any]:
        extras = self.meta() if config.meta else {}
        if config.context:
            extras[CONTEXT_COLUMN] = self.data_context_key
        if config.content_hash:
            extras[HASH_COLUMN] = self.content_hash().to_string()
        return extras

    @cached_property
    def _resolved_provenance(self) -> dict[str, Any]:
        return dict(self._provenance() if callable(self._provenance) else self._provenance or {})

    @cached_property
    def _values(self) -> dict[str, Any]:
        types = self._schema.types
        return {name: types[name].to_python(column)[0] for name, column in self._stored.items()}

    @cached_property
    def _schema(self) -> Schema:
        if self._table is None:
            return Schema({name: infer_type([value]) for name, value in self._values.items()})
        return Schema({field.name: field.type for field in self._table.schema})

    @cached_property
    def _stored(self) -> dict[str, pl.Series]:
        types = self._schema.types
        if self._table is None:
            return {name: _store(name, kind, self[name]) for name, kind in types.items()}
        return {name: _store_arrow(name, kind, self._table[name]) for name, kind in types.items()}

    @cached_property
    def _arrow(self) -> pa.Table:
        types = self._schema.types
        return pa.table({name: types[name].to_arrow(cell) for name, cell in self._stored.items()})

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._values!r})"


class Tag(Datagram):
    """The columns that name a row, and its hidden system tags."""

    _HIDDEN = (META_PREFIX, SYSTEM_TAG_PREFIX)

    def __init__(
        self, values: Row, schema: Mapping[str, Any] | None = None, system_tags: Provenance = None
    ) -> None:
        Datagram.__init__(self, values, schema)
        self._provenance = system_tags

    def system_tags(self) -> dict[str, Any]:
        """The `_tag_` columns, which say what source records this row came from."""
        return self._hidden(SYSTEM_TAG_PREFIX) | self._resolved_provenance

    def _carried(self, moved: Mapping[str, str | None]) -> dict[str, Any]:
        return self.meta() | self.system_tags()

    def _extras(self, config: ColumnConfig) -> dict[str, Any]:
        return (self.system_tags() if config.system_tags else {}) | super()._extras(config)

    def __hash__(self) -> int:
        return hash(frozenset(self._values.items()))


class Data(Datagram):
    """The columns that functions compute on, and where each value came from."""

    _HIDDEN = (META_PREFIX, SOURCE_PREFIX)

    def __init__(
        self, values: Row, schema: Mapping[str, Any] | None = None, source_info: Provenance = None
    ) -> None:
        Datagram.__init__(self, values, schema)
        self._provenance = source_info

    def source_info(self) -> dict[str, Any]:
        """Each column's provenance token; None for a value that was put there by hand."""
        given, known = self._given_hidden, self._resolved_provenance
        return {name: known.get(name, given.get(SOURCE_PREFIX + name)) for name in self}

    def _carried(self, moved: Mapping[str, str | None]) -> dict[str, Any]:
        tokens = {moved.get(name, name): token for name, token in self.source_info().items()}
        return self.meta() | {SOURCE_PREFIX + k: v for k, v in tokens.items() if k is not None}

    def _extras(self, config: ColumnConfig) -> dict[str, Any]:
        tokens = self.source_info() if config.source else {}
        return {SOURCE_PREFIX + k: token for k, token in tokens.items()} | super()._extras(config)


def _fitted(schema: Schema, names: Iterable[str]) -> Schema:
    """The part of a schema that a row has."""
    present = schema.select(names)
    if missing := sorted(schema.required_fields - present.keys()):
        raise InputValidationError(f"The row lacks the required columns {missing}.")
    return present


def _hidden_type(name: str, value: Any) -> Type:
    unknown_source = value is None and name.startswith(SOURCE_PREFIX)
    return infer_type(["" if unknown_source else value])


def _store(name: str, kind: Type, value: Any) -> pl.Series:
    return _checked(name, *kind.convert([value]))


def _store_arrow(name: str, kind: Type, array: pa.Array) -> pl.Series:
    if array.type == kind.arrow:
        return kind.from_arrow(array)
    found = type_of_arrow(array.type)
    return _checked(name, *cast(found.from_arrow(array), found, kind))


def _checked(name: str, cell: pl.Series, misfits: Mapping[int, str]) -> pl.Series:
    if misfits:
        raise UnsupportedTypeError(f"Column {name!r}: {misfits[0]}")
    return cell
