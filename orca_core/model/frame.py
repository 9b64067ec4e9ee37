"""`Frame`: the table that moves through a pipeline. One with no rows serves as a layout."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import polars as pl

from orca_core.errors import InputValidationError, choices
from orca_core.hashing.columns import digest_rows, sum_hashes
from orca_core.hashing.values import hex_of
from orca_core.model.indexing import (
    ascends,
    locate,
    order_by,
    positions,
    run_starts,
    sort_keys,
    with_rows,
)
from orca_core.model.schema import Schema
from orca_core.model.types import Type, list_of

if TYPE_CHECKING:
    from orca_core.model.datagrams import Data, Tag

MAX_COLUMNS = 10_000
RESERVED = ("__orca_", "__record_id", "_source_", "_tag_", "_context_key", "_content_hash")


@dataclass(frozen=True, eq=False)
class Column:
    """A typed column in storage form."""

    type: Type
    values: pl.Series
    load: Callable[[pl.Series], pl.Series] | None = None
    """If set, `values` holds references to wide values, and this fetches them."""
    cells: pl.Series | None = None
    """While tracing: where each value came from. Operators move it along with `values`."""
    origins: frozenset[tuple[int, str]] = frozenset()
    """While taking column lineage: the input columns that this one was made of."""

    def loaded(self) -> "Column":
        """This column with its values in memory."""
        return replace(self, values=self.load(self.values), load=None) if self.load else self

    def to_python(self) -> list[object]:
        """The values as Python objects."""
        return self.type.to_python(self.loaded().values)


@dataclass(frozen=True, eq=False)
class Record:
    """For each row, the record of one source that it rests on, or lists of them once grouped.

    A value is a struct of the identifying values and a copy number. A record with no `path` is
    not a source's: it only tells apart the rows that an operator made of one.
    """

    values: pl.Series
    path: str | None = None
    """The system tags' common suffix."""
    source_id: str = ""
    scope: str = ""
    """The source id, unless that is a content hash and so moves with every edit."""
    fields: tuple[tuple[str, Type], ...] = ()
    """The identifying columns; none if the position identifies."""


@dataclass(frozen=True, eq=False)
class Frame:
    """Rows of tags and data. Their records, taken together, are unique."""

    tags: Mapping[str, Column]
    data: Mapping[str, Column]
    records: tuple[Record, ...]

    def __len__(self) -> int:
        return len(self.records[0].values)

    def __iter__(self) -> "Iterator[tuple[Tag, Data]]":
        from orca_core.model.views import iter_pairs

        return iter_pairs(self)

    @property
    def columns(self) -> dict[str, Column]:
        """Tags, then data."""
        return {**self.tags, **self.data}

    def column(self, name: str) -> Column:
        """The tag or data column of that name."""
        if name not in self.columns:
            raise InputValidationError(f"No column {name!r}. {choices(name, self.columns)}")
        return self.columns[name]

    def schemas(self) -> tuple[Schema, Schema]:
        """The tag and the data schema."""
        return _schema(self.tags), _schema(self.data)

    def series(self) -> list[pl.Series]:
        """Every Series that has one value per row."""
        columns = self.columns.values()
        return [
            *(column.values for column in columns),
            *(column.cells for column in columns if column.cells is not None),
            *(record.values for record in self.records),
        ]

    def with_series(self, series: Sequence[pl.Series]) -> Self:
        """The same layout around other rows, given in the order of `series()`."""
        values, rest = iter(series), iter(series[len(self.tags) + len(self.data) :])

        def refill(columns: Mapping[str, Column]) -> dict[str, Column]:
            return {
                name: Column(
                    c.type, next(values), c.load, None if c.cells is None else next(rest), c.origins
                )
                for name, c in columns.items()
            }

        tags, data = refill(self.tags), refill(self.data)
        return type(self)(tags, data, tuple(replace(r, values=next(rest)) for r in self.records))

    def map_columns(self, fn: Callable[[str, Column], Column]) -> Self:
        """Replace every tag and data column."""
        tags = {name: fn(name, column) for name, column in self.tags.items()}
        return replace(self, tags=tags, data={n: fn(n, c) for n, c in self.data.items()})

    def take(self, rows: pl.Series) -> Self:
        """The rows at these positions; a null gives a row of nulls."""
        if len(rows) == len(self) and rows.equals(positions(len(rows))):
            return self
        if rows.has_nulls():
            return self.with_series([series.gather(rows) for series in self.series()])
        return self.with_series(with_rows(self.series(), lambda table: table[rows]))

    def filter(self, keep: pl.Series) -> Self:
        """The rows where `keep` is true."""
        if keep.all(ignore_nulls=False):
            return self
        return self.with_series(with_rows(self.series(), lambda table: table.filter(keep)))

    def slice(self, at: int, count: int | None = None) -> Self:
        """`count` rows from position `at` on."""
        return self.with_series([series.slice(at, count) for series in self.series()])

    def layout(self) -> Self:
        """This frame without its rows."""
        return self.with_series([series.clear() for series in self.series()])

    def tag_keys(self) -> list[pl.Series]:
        """What sorts rows by their tags. A batch stands where its first row did."""
        return sort_keys([self.tags[name].values for name in sorted(self.tags)])

    def sorted(self) -> Self:
        """The rows in canonical order: by tags, nulls last, then by records."""
        if len(self) < 2 or ascends(tags := self.tag_keys()):
            return self
        records = [record.values for record in self.records]
        ties = sort_keys(records)
        if tags:
            order = order_by(tags)
            if ascends(ties) or run_starts([tag.gather(order) for tag in tags], len(self)).all():
                return self.take(order)
        lists = [values for values in records if values.dtype == pl.List]
        return self.take(order_by([*tags, *ties, *lists]))

    def identities(self) -> pl.Series:
        """A digest of each row's records."""
        return digest_rows([r.values for r in self.records], [r.scope for r in self.records])

    def positions_of(self, subset: "Frame") -> pl.Series:
        """Where the rows of `subset`, which shares this frame's records and order, stand."""
        if len(subset) == len(self):
            return positions(len(self))
        return locate(subset.identities(), self.identities())

    def header(self) -> list[list[object]]:
        """Names and types in the order in which rows are hashed."""
        return [[name, column.type.spec] for name, column in sorted(self.columns.items())]

    def row_digests(self) -> pl.Series:
        """A digest of each row's tags and data."""
        values = [column.values for _, column in sorted(self.columns.items())]
        return digest_rows(values, self.header(), len(self))

    def row_sum(self) -> int:
        """The sum of the row digests."""
        return sum_hashes(self.row_digests())

    def version(self, row_sum: int) -> str:
        """The data version: it covers the schema and the multiset of rows."""
        return hex_of(sorted(self.tags), self.header(), row_sum)

    def revived(self, known: Mapping[Type, Type]) -> Self:
        """Swap types that were read from a store for equal ones that know their Python classes."""

        def revive(type_: Type) -> Type:
            return known.get(type_) or (list_of(revive(type_.item)) if type_.item else type_)

        return self.map_columns(lambda _, column: replace(column, type=revive(column.type)))


def concat(frames: Sequence[Frame]) -> Frame:
    """The rows of frames that share a layout."""
    if len(frames) == 1:
        return frames[0]
    columns = zip(*(frame.series() for frame in frames), strict=True)
    return frames[0].with_series([pl.concat(parts, rechunk=True) for parts in columns])


def check_names(names: Sequence[str]) -> None:
    """Refuse column names that repeat, are reserved, or are too many."""
    if len(names) > MAX_COLUMNS:
        raise InputValidationError(f"{len(names):,} columns are over the limit of {MAX_COLUMNS:,}.")
    seen = set()
    for name in names:
        if not isinstance(name, str) or name.startswith(RESERVED):
            raise InputValidationError(
                f"Column {name!r} needs another name: a name is text that does not start with "
                f"{', '.join(RESERVED)}."
            )
        if name in seen:
            raise InputValidationError(f"Two columns would be named {name!r}. Rename or drop one.")
        seen.add(name)


def _schema(columns: Mapping[str, Column]) -> Schema:
    return Schema({name: column.type for name, column in columns.items()})
