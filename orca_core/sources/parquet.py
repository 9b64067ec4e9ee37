"""Parquet files, folders and globs."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import PurePosixPath
from typing import Any, Unpack
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from orca_core.errors import SourceError
from orca_core.hashing.values import hex_of
from orca_core.model import locations
from orca_core.model.digests import is_file, require_unchanged, version_at, version_of
from orca_core.model.frame import Column, Frame
from orca_core.model.indexing import repeated
from orca_core.model.protocols import Pinned
from orca_core.model.selection import Partition
from orca_core.model.tables import columns_of
from orca_core.operators.alignment import stacked, unified
from orca_core.operators.kernel import Names
from orca_core.sources.patterns import Pattern
from orca_core.sources.root import RootSource, SourceOptions, TableReader, place_of, reader_fields


@dataclass(frozen=True, kw_only=True)
class _ParquetReader(TableReader):
    path: str

    def pin(self) -> Pinned:
        if is_file(self.path):
            stamp, version = version_of(self.path)
            root, stamps = self.path, {"": stamp}
        else:
            root, stamps = _listing(self.path)
            version = hex_of({name: version_at(f"{root}/{name}", s) for name, s in stamps.items()})

        def read(partition: Partition | None, reader: _ParquetReader = self) -> Frame:
            parts = list(reader._parts(root, stamps, partition))
            return reader.frame_of(
                parts[0] if len(parts) == 1 else _stacked(parts, list(stamps)), cut=False
            )

        return Pinned(lambda: version, read, lambda: read(None, replace(self, at=0, take=0)))

    def _parts(
        self, root: str, stamps: Mapping[str, str], partition: Partition | None
    ) -> Iterator[dict[str, Column]]:
        at, take, keys = self.at, self.take, _folder_keys(list(stamps))
        for index, (name, stamp) in enumerate(stamps.items()):
            path = f"{root}/{name}" if name else root
            wanted = self.wanted and [column for column in self.wanted if column not in keys]
            try:
                with locations.reading(path):
                    if take is None:
                        table = self._whole(path, wanted, partition)
                    else:
                        table, held = _rows(path, wanted, at, take)
                        at, take = max(at - held, 0), take - len(table)
            except (pl.exceptions.PolarsError, pa.ArrowException) as error:
                require_unchanged(path, stamp)
                raise SourceError(
                    f"{path} is not readable as Parquet: {locations.first_line(error)}"
                ) from None
            require_unchanged(path, stamp)
            constants = {key: repeated(v[index], len(table), v.dtype) for key, v in keys.items()}
            yield columns_of(constants) | columns_of(table, wanted=wanted)

    def _whole(self, path: str, wanted: Any, partition: Partition | None) -> Any:
        source = locations.read_bytes(path) if locations.is_url(path) else path
        # From Python's file, since the first use of Arrow's allocator can take 10 ms.
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as handle:
            schema = pq.ParquetFile(handle).schema_arrow
        fields = [field for field in schema if wanted is None or field.name in wanted]
        names = [field.name for field in fields]
        complete = wanted is None or len(names) == len(wanted)
        if not all(_is_exact_in_polars(field.type) for field in fields):
            file = pq.ParquetFile(pa.BufferReader(source) if isinstance(source, bytes) else source)
            return file.read(names if complete else None)
        scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
        dtypes = scan.collect_schema() if partition else {}
        if partition and partition.tag in dtypes and partition.tag not in self.schema:
            predicate = partition.predicate(dtypes[partition.tag])
            scan = scan if predicate is None else scan.filter(predicate)
        return (scan.select(pl.selectors.by_name(names)) if wanted and complete else scan).collect()


class ParquetSource(RootSource):
    """A Parquet file, a folder of them or a glob, local or at a URL.

    Folders named `key=value` give the column `key`.
    """

    def __init__(
        self,
        path: locations.Location,
        tag_columns: Names = (),
        *,
        storage_options: Mapping[str, str] | None = None,
        **options: Unpack[SourceOptions],
    ) -> None:
        path = place_of(path, None).url
        stem = PurePosixPath(place_of(_split_glob(path)[0], storage_options).url).stem
        super().__init__(
            _ParquetReader(path=path, **reader_fields(self, tag_columns, stem, options)), options
        )


def _is_exact_in_polars(type_: pa.DataType) -> bool:
    """Polars reads faster than Arrow, but changes units, zones, and extension and sized types."""
    plain = (pa.string(), pa.large_string(), pa.bool_(), pa.date32(), pa.float32(), pa.float64())
    return type_ in plain or bool(pa.types.is_integer(type_))


def _split_glob(path: str) -> tuple[str, str]:
    """The folder before the first wildcard, and the rest."""
    root, _, _ = path.partition("*")[0].rpartition("/")
    return (root, path[len(root) + 1 :]) if "*" in path else (path, "")


def _listing(path: str) -> tuple[str, dict[str, str]]:
    root, glob = _split_glob(path)
    pattern = Pattern((glob or "**/*").replace("{", "{{").replace("}", "}}"))
    files = locations.walk(root, pattern.depth)
    if any(name.startswith("_delta_log/") for name in files):
        raise SourceError(
            f"{root} is a Delta table, whose old files are no rows. Use DeltaTableSource."
        )
    names = [n for n in files if pattern.match(n) and not re.search(r"(^|/)_[^=/]*(/|$)", n)]
    names = (
        names if glob else [name for name in names if name.endswith((".parquet", ".pq", ".parq"))]
    )
    if not names:
        raise SourceError(f"No Parquet file is at {path}. Check the path.")
    return root, {name: files[name] for name in sorted(names)}


def _folder_keys(names: list[str]) -> dict[str, pl.Series]:
    """For each `key=value` folder name, its value for each file."""
    found = [dict(re.findall(r"([^/=]+)=([^/]*)/", name)) for name in names]
    keys = {}
    for key in dict.fromkeys(key for pairs in found for key in pairs):
        texts = pl.Series([unquote(pairs[key]) if key in pairs else None for pairs in found])
        texts = texts.replace("__HIVE_DEFAULT_PARTITION__", None)
        whole = texts.str.contains(r"^(0|-?[1-9]\d{0,17})$").all()
        keys[key] = texts.cast(pl.Int64) if whole else texts
    return keys


def _rows(path: str, wanted: Any, at: int, take: int) -> tuple[pa.Table, int]:
    """A span of one file, from only the row groups that hold it; and the file's row count."""
    with closing(locations.open_binary(path)) as handle:
        file = pq.ParquetFile(handle)
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        starts = [0, *accumulate(sizes)]
        groups = [
            g for g in range(len(sizes)) if take and starts[g] < at + take and starts[g + 1] > at
        ]
        known = wanted and set(wanted) <= set(file.schema_arrow.names)
        table = file.read_row_groups(groups, wanted if known else None)
    return table.slice(at - starts[groups[0]], take) if groups else table, starts[-1]


def _stacked(parts: list[dict[str, Column]], names: list[str]) -> dict[str, Column]:
    for name, part in zip(names, parts, strict=True):
        if part.keys() != parts[0].keys():
            raise SourceError(
                f"{name} has the columns {list(part)}, and {names[0]} has {list(parts[0])}. "
                "Choose those that all files have with columns=."
            )
    return {name: stacked(unified(name, [part[name] for part in parts])) for name in parts[0]}
