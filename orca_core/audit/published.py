"""`Published`: one snapshot of a node, read from the store alone."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from orca_core.audit.lineage import Lineage, made_columns, name_of, names
from orca_core.audit.picture import Box, draw
from orca_core.engine.run import content_hash_of
from orca_core.hashing.content_hash import ContentHash
from orca_core.hashing.values import VALUE_METHOD
from orca_core.model import views
from orca_core.model.locations import Location
from orca_core.model.nested import has_leaf
from orca_core.model.schema import Schema
from orca_core.store.catalog import Address, joined
from orca_core.store.replay import Replay
from orca_core.store.snapshots import Snapshot, snapshot_key
from orca_core.store.store import Store, as_store


class Published:
    """The rows that a node had, and facts about them. Nothing is read until it is asked for."""

    def __init__(self, store: Store | Location | None, snapshot_id: str) -> None:
        self.store, self.snapshot = as_store(store), snapshot_id

    @classmethod
    def at(cls, store: Store, pipeline: str, label: str, partition: str | None) -> "Published":
        """What a node last published: one partition, or with None all of them."""
        replay = store.replay()
        snapshot = store.catalog.require(Address(pipeline, label, partition), replay)
        return cls._held(store, snapshot, replay)

    @classmethod
    def of_partitions(cls, store: Store, label: str, snapshot_ids: Sequence[str]) -> "Published":
        """The rows of several snapshots of one node, together and in canonical order."""
        if len(snapshot_ids) == 1:
            return cls(store, *snapshot_ids)
        replay = store.replay()
        return cls._held(
            store, joined([*map(replay.snapshot, snapshot_ids)], label, replay), replay
        )

    @classmethod
    def _held(cls, store: Store, snapshot: Snapshot, replay: Replay) -> "Published":
        found = cls(store, snapshot.id)
        found._replay = replay  # it alone holds the snapshot that joins partitions
        return found

    def exists(self) -> bool:
        """Whether the store still holds the snapshot, which `Store.gc` may have freed."""
        return self.store.bucket.get(snapshot_key(self.snapshot)) is not None

    @property
    def rows(self) -> int:
        """The number of rows."""
        return self._manifest.rows

    @property
    def data_version(self) -> str:
        """A hash that changes when the rows do."""
        return self._manifest.data_version

    @property
    def pipeline_hash(self) -> ContentHash:
        """As `Stream.pipeline_hash` was then."""
        return ContentHash(VALUE_METHOD, bytes.fromhex(self._manifest.pipeline_hash))

    @property
    def content_hash(self) -> ContentHash:
        """As `Stream.content_hash` was then."""
        link = content_hash_of(self._manifest, self._replay)
        return ContentHash(VALUE_METHOD, bytes.fromhex(link))

    @property
    def schemas(self) -> tuple[Schema, Schema]:
        """The tag and the data schema."""
        return self._replay.layout(self._manifest).schemas()

    def to_polars(self, limit: int | None = None) -> pl.DataFrame:
        """The rows, or the first `limit`, as a Polars frame."""
        return views.to_polars(self._replay.values(self._manifest).slice(0, limit))

    def to_lazy(self) -> pl.LazyFrame:
        """The rows as a Polars query, which reads the columns that it uses when it is collected."""
        layout = self._replay.layout(self._manifest)

        @cache
        def structs() -> dict[str, pl.Series]:
            """Arrays, date-times and decimals take their Polars type from their values."""
            stored = {name: column.type.storage for name, column in layout.columns.items()}
            return self._read([n for n in stored if has_leaf(stored[n], lambda t: t == pl.Struct)])

        def schema() -> pl.Schema:
            found = {name: series.dtype for name, series in structs().items()}
            return pl.Schema({**views.to_polars(layout).schema, **found})

        def scan(
            names: list[str] | None, where: pl.Expr | None, limit: int | None, _: int | None
        ) -> Iterator[pl.DataFrame]:
            names = names or list(layout.columns)
            found = structs() | self._read([name for name in names if name not in structs()])
            rows = pl.DataFrame({name: found[name] for name in names}).slice(0, limit)
            yield rows if where is None else rows.filter(where)

        return register_io_source(scan, schema=schema, is_pure=True)

    def as_table(self) -> pa.Table:
        """The rows as an Arrow table, in their exact types."""
        return views.to_arrow(self._replay.values(self._manifest))

    def column_lineage(self) -> dict[str, list[tuple[str, str]]]:
        """For each column, the input snapshots and columns that its values come from."""
        lineage, whole = Lineage(self._replay), self._manifest
        parts = [part.id for part in lineage.parts(whole)]
        return {
            name: list(dict.fromkeys(p for part in parts for p in lineage.parents(part)[name]))
            for name in names(whole)
        }

    def provenance_svg(self) -> str:
        """A picture of the sources and functions that the values come from."""
        lineage, whole = Lineage(self._replay), self._manifest
        used = set(lineage.closure(lineage.chosen(whole, None)))

        def key(snapshot_id: str) -> Hashable:  # one box for all partitions
            snapshot = self._replay.snapshot(snapshot_id)
            return name_of(snapshot), snapshot.pipeline_hash

        boxes: dict[Hashable, Box] = {}
        for each in lineage.upstream(whole.id):
            if columns := [name for name in made_columns(each) if (each.id, name) in used]:
                taken = lineage.arguments(each) if each.kind == "function" else []
                inputs = [key(maker) for maker, _ in lineage.makers(taken)]
                lines = [name_of(each), ", ".join(columns)]
                boxes.setdefault(key(each.id), Box(each.kind, lines, inputs))
        return draw(f"Provenance of {name_of(whole)}", boxes)

    def __repr__(self) -> str:
        return f"Published({self.store!r}, {self.snapshot!r})"

    def _read(self, names: Sequence[str]) -> dict[str, pl.Series]:
        """Only these columns, in their Polars types."""
        if not names:
            return {}
        # Names that differ only in case are stored under others, so they must stay together.
        wanted, layout = {name.lower() for name in names}, dict(self._manifest.layout)
        for part in ("tags", "data"):
            layout[part] = [column for column in layout[part] if column[0].lower() in wanted]
        frame = self._replay.values(replace(self._manifest, layout=layout))
        frame = replace(frame, tags={}, data={name: frame.column(name) for name in names})
        return views.to_polars(frame).to_dict()

    @cached_property
    def _replay(self) -> Replay:
        return self.store.replay()

    @property
    def _manifest(self) -> Snapshot:
        return self._replay.snapshot(self.snapshot)
