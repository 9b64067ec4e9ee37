"""Sources of tables as people save them: CSV files and workbooks."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any, Unpack

import polars as pl

from orca_core.audit.arguments import check
from orca_core.model import locations
from orca_core.model.digests import require_unchanged, version_of
from orca_core.model.frame import Frame
from orca_core.model.protocols import Pinned
from orca_core.model.selection import listed
from orca_core.model.types import Type
from orca_core.operators.kernel import Names
from orca_core.sources.root import RootSource, SourceOptions, TableReader, place_of, reader_fields
from orca_core.sources.text import read_csv, read_workbook

_PACKED = (".gz", ".zip")


@dataclass(frozen=True, kw_only=True)
class _SavedReader(TableReader):
    path: str
    parse: Callable[..., pl.DataFrame]
    dialect: Mapping[str, Any]
    expected: frozenset[str] = frozenset()

    def settings(self) -> object:
        return super().settings(), self.dialect, self.expected

    def expecting(self, names: Collection[str]) -> "_SavedReader":
        return replace(self, expected=frozenset(names))

    def pin(self) -> Pinned:
        stamp, version = version_of(self.path)

        def read(_: object) -> Frame:
            content = locations.read_bytes(self.path)
            require_unchanged(self.path, stamp)
            wanted = self.wanted and [name for name in self.wanted if name not in self.tag_columns]
            table = self.parse(
                content,
                self.path,
                tag_columns=self.tag_columns,
                columns=wanted,
                types={name: _cell_type(type_) for name, type_ in self.schema.items()},
                expected=[*self.expected, *filter(None, [self.record_id_column])],
                **self.dialect,
            )
            # A column with no values has no type to infer, and one of none fits any parameter.
            return self.frame_of(
                {c.name: c.cast(pl.Null) if c.null_count() == len(c) else c for c in table}
            )

        return Pinned(lambda: version, read)


class CSVSource(RootSource):
    """A CSV file, local or at a URL. docs/csv.md says what is inferred and what is not."""

    def __init__(
        self,
        path: locations.Location,
        tag_columns: Names = (),
        *,
        separator: str | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
        date_format: str | None = None,
        null_values: Collection[str | float] | None = None,
        header_row: int | None = None,
        storage_options: Mapping[str, str] | None = None,
        **options: Unpack[SourceOptions],
    ) -> None:
        path = place_of(path, storage_options).url
        dialect = {"separator": separator, "encoding": encoding}
        dialect |= _cell_options(decimal, date_format, null_values, header_row)
        super().__init__(_reader(self, path, tag_columns, read_csv, dialect, options), options)


class ExcelSource(RootSource):
    """One sheet of a workbook, by name or position. It needs the extra `excel`."""

    def __init__(
        self,
        path: locations.Location,
        tag_columns: Names = (),
        *,
        sheet: str | int | None = None,
        decimal: str | None = None,
        date_format: str | None = None,
        null_values: Collection[str | float] | None = None,
        header_row: int | None = None,
        storage_options: Mapping[str, str] | None = None,
        **options: Unpack[SourceOptions],
    ) -> None:
        path = place_of(path, storage_options).url
        dialect = {"sheet": sheet} | _cell_options(decimal, date_format, null_values, header_row)
        super().__init__(_reader(self, path, tag_columns, read_workbook, dialect, options), options)


def _cell_options(
    decimal: str | None,
    date_format: str | None,
    nulls: Collection[str | float] | None,
    header_row: int | None,
) -> dict[str, Any]:
    check(header_row=header_row)
    null_values = None if nulls is None else tuple(sorted(map(str, listed(nulls))))
    return {
        "decimal": decimal,
        "date_format": date_format,
        "null_values": null_values,
        "header_row": header_row,
    }


def _reader(
    source: object,
    path: str,
    tag_columns: Names,
    parse: Callable[..., pl.DataFrame],
    dialect: Mapping[str, Any],
    options: SourceOptions,
) -> _SavedReader:
    name = PurePosixPath(path)
    stem = (name.with_suffix("") if name.suffix in _PACKED else name).stem
    stem += f".{dialect['sheet']}" if dialect.get("sheet") is not None else ""
    return _SavedReader(
        path=path, parse=parse, dialect=dialect, **reader_fields(source, tag_columns, stem, options)
    )


def _cell_type(type_: Type) -> pl.DataType:
    """The type in which cells are parsed, to be cast to `type_` afterwards."""
    dtype = type_.to_polars(pl.Series(dtype=type_.storage)).dtype
    parsed = dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean
    return dtype if parsed else pl.String()
