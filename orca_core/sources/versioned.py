"""Sources that state their own versions: Delta tables, and a store's named datasets."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Unpack

import polars as pl

from orca_core.audit.arguments import check
from orca_core.errors import NotFoundError, SourceError
from orca_core.graph.nodes import Node, SourceNode
from orca_core.hashing.values import hex_of
from orca_core.model import locations
from orca_core.model.files import scratch
from orca_core.model.frame import Frame
from orca_core.model.protocols import Pinned
from orca_core.model.selection import Partition
from orca_core.operators.kernel import Names
from orca_core.sources.root import RootSource, SourceOptions, TableReader, place_of, reader_fields
from orca_core.store import datasets
from orca_core.store.store import Store, as_store


@dataclass(frozen=True, kw_only=True)
class _DeltaReader(TableReader):
    place: locations.Place
    version: int | None

    def pin(self) -> Pinned:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError

        url = self.place.url
        try:
            with locations.reading(url):
                table = DeltaTable(_plain_path(url), self.version, dict(self.place.options) or None)
        except DeltaError as error:
            raise SourceError(
                f"No Delta table can be read at {url}: {locations.first_line(error)}"
            ) from None

        def read(partition: Partition | None, rows: int | None = None) -> Frame:
            scan = pl.scan_delta(table)
            dtypes = scan.collect_schema()
            if self.wanted and set(self.wanted) <= set(dtypes):
                scan = scan.select(pl.selectors.by_name(self.wanted))
            if self.take is not None:  # Delta has no order of its own
                scan = scan.sort(
                    pl.selectors.by_name(self.tag_columns, require_all=False), pl.all()
                )
                scan = scan.slice(self.at, self.take)
            elif not self.tag_columns:
                scan = scan.sort(pl.all())
            elif partition and partition.tag in dtypes and partition.tag not in self.schema:
                predicate = partition.predicate(dtypes[partition.tag])
                scan = scan if predicate is None else scan.filter(predicate)
            with locations.reading(url):
                return self.frame_of(scan.slice(0, rows).collect(), cut=False)

        version = f"{table.metadata().id}@{table.version()}"
        return Pinned(lambda: version, read, lambda: read(None, 0))


class DeltaTableSource(RootSource):
    """A Delta table, local or at a URL: its latest version, or `version`."""

    def __init__(
        self,
        path: locations.Location,
        tag_columns: Names = (),
        *,
        version: int | None = None,
        storage_options: Mapping[str, str] | None = None,
        **options: Unpack[SourceOptions],
    ) -> None:
        check(version=version)
        place = place_of(path, storage_options)
        fields = reader_fields(self, tag_columns, PurePosixPath(place.url).stem, options)
        super().__init__(_DeltaReader(place=place, version=version, **fields), options)


@dataclass(frozen=True, kw_only=True)
class _DatasetReader(TableReader):
    store: Store | None
    name: str
    partition: Partition | None = None

    def within(self, store: Store, partition: Partition | None) -> "_DatasetReader":
        return self if self.store else replace(self, store=store, partition=partition)

    def pin(self) -> Pinned:
        bucket = as_store(self.store).bucket
        binding = None
        if self.partition:
            with suppress(NotFoundError):  # then the whole dataset holds the partition's rows
                binding = datasets.resolve(bucket, f"{self.name}/{self.partition.key}")
        binding = binding or datasets.resolve(bucket, self.name)

        def read(take: int | None) -> Frame:
            return self.frame_of(datasets.read(bucket, binding, self.at, take), cut=False)

        return Pinned(lambda: binding["version"], lambda _: read(self.take), lambda: read(0))


class DatasetSource(RootSource):
    """The table that `store.put(name, data)` last bound to `name`. Its version is its digest.

    With None for `store`, it is looked for in the store that the run uses. A run for a partition
    then prefers the name `<name>/<partition key>` if that is bound.
    """

    def __init__(
        self,
        store: Store | locations.Location | None,
        name: str,
        tag_columns: Names = (),
        **options: Unpack[SourceOptions],
    ) -> None:
        check(name=name)
        fields = reader_fields(self, tag_columns, name, options)
        given = None if store is None else as_store(store)
        super().__init__(_DatasetReader(store=given, name=name, **fields), options)


def dataset_of(node: Node) -> str | None:
    """The name that a node reads from the run's own store, if it is such a `DatasetSource`."""
    reader = node.reader if isinstance(node, SourceNode) else None
    return reader.name if isinstance(reader, _DatasetReader) and not reader.store else None


def _plain_path(url: str) -> str:
    """The path, or a link to it if it holds characters that make `deltalake` panic."""
    if locations.is_url(url) or not any(character in url for character in "[]|^"):
        return url
    if not (link := Path(scratch().name, hex_of(url))).is_symlink():
        os.symlink(url, link)
    return str(link)
