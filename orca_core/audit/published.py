"""`Published`: one snapshot of a node, read from the store alone."""

from collections.abc import Hashable
from functools import cached_property

import polars as pl
import pyarrow as pa

from orca_core.audit.lineage import Lineage, made_columns, name_of, names
from orca_core.audit.picture import Box, draw
from orca_core.engine.run import content_hash_of
from orca_core.hashing.content_hash import ContentHash
from orca_core.hashing.values import VALUE_METHOD
from orca_core.model import views
from orca_core.model.locations import Location
from orca_core.model.schema import Schema
from orca_core.store.catalog import Address
from orca_core.store.replay import Replay
from orca_core.store.snapshots import Snapshot
from orca_core.store.store import Store, as_store


class Published:
    """The rows that a node had, and facts about them. Nothing is read until it is asked for."""

    def __init__(self, store: Store | Location | None, snapshot_id: str) -> None:
        self.store, self.snapshot = as_store(store), snapshot_id

    @classmethod
    def at(cls, store: Store, pipeline: str, label: str, partition: str | None) -> "Published":
        """What a node last published: one partition, or with None all of them."""
        replay = store.replay()
        found = cls(store, store.catalog.require(Address(pipeline, label, partition), replay).id)
        found._replay = replay  # it alone holds the snapshot that joins partitions
        return found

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
        return views.to_polars(self._replay.frame(self.snapshot).slice(0, limit))

    def as_table(self) -> pa.Table:
        """The rows as an Arrow table, in their exact types."""
        return views.to_arrow(self._replay.frame(self.snapshot))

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

    @cached_property
    def _replay(self) -> Replay:
        return self.store.replay()

    @property
    def _manifest(self) -> Snapshot:
        return self._replay.snapshot(self.snapshot)
