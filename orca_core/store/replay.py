"""Rebuilding the rows of any snapshot, with no user code."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import polars as pl

from orca_core.errors import DamagedStoreError
from orca_core.graph.nodes import as_source, upstream_first
from orca_core.hashing.columns import to_bytes
from orca_core.model.frame import Column, Frame, Record, concat
from orca_core.model.indexing import nulls
from orca_core.model.locations import Place
from orca_core.model.records import record_ids, tokens
from orca_core.operators import columns, groups, joins  # noqa: F401  (they register their kinds)
from orca_core.operators.kernel import Kept, Kernel, extended
from orca_core.operators.recovery import with_cells
from orca_core.store.bucket import Bucket, Document, open_bucket
from orca_core.store.chains import Chain
from orca_core.store.layouts import from_table, stored_names, to_table
from orca_core.store.leases import claim
from orca_core.store.results import KEY
from orca_core.store.snapshots import Snapshot, snapshot_key


@dataclass(frozen=True)
class Own:
    """The rows that a snapshot stores itself."""

    frame: Frame
    keys: pl.Series | None = None
    """A function's result key for each row."""


Stamp = Callable[[Snapshot, Own, str], pl.Series | None]
"""Gives the cells of one column of a source or function; None keeps those that came with it."""


class Replay:
    """Reads each snapshot and builds each frame at most once."""

    def __init__(self, bucket: Bucket) -> None:
        self.bucket = bucket
        self._snapshots: dict[str, Snapshot] = {}
        self._chains: dict[str, Chain] = {}
        self._own: dict[str, Own] = {}
        self._frames: dict[tuple[str, Stamp | None], Frame] = {}

    def hold(self, snapshot: Snapshot, own: Own | None = None, frame: Frame | None = None) -> None:
        """Take in a snapshot that was just made, and whatever is at hand of its rows."""
        self._snapshots[snapshot.id] = snapshot
        if own is not None:
            self._own[snapshot.id] = own
        if frame is not None:
            self._frames[snapshot.id, None] = frame

    def snapshot(self, snapshot_id: str) -> Snapshot:
        """A manifest."""
        if snapshot_id not in self._snapshots:
            claim(self.bucket, key := snapshot_key(snapshot_id))
            if (document := self.bucket.get_document(key)) is None:
                raise DamagedStoreError(self.bucket.location(key), "missing")
            self._snapshots[snapshot_id] = Snapshot.from_document(document)
        return self._snapshots[snapshot_id]

    def layout(self, snapshot: Snapshot) -> Frame:
        """A snapshot's columns and records, with no rows."""
        return from_table(snapshot.layout, None, self.bucket)

    def chain(self, snapshot: Snapshot) -> Chain:
        """Read the segments of a snapshot that stores rows."""
        assert snapshot.table
        if snapshot.id not in self._chains:
            layout = from_table(snapshot.stored or snapshot.layout, None, self.bucket)
            names = to_table(layout).columns + ([KEY] if snapshot.kind == "function" else [])
            self._chains[snapshot.id] = Chain(self.bucket, snapshot.table, snapshot.segments, names)
        return self._chains[snapshot.id]

    def release(self, snapshot: Snapshot) -> None:
        """Free the rows that were read for a snapshot that has been superseded."""
        self._chains.pop(snapshot.id, None)
        self._own.pop(snapshot.id, None)

    def own(self, snapshot: Snapshot) -> Own:
        """The rows that a snapshot stores itself."""
        if snapshot.id not in self._own:
            self._own[snapshot.id] = self.own_of(snapshot, self.chain(snapshot).table)
        return self._own[snapshot.id]

    def own_of(self, snapshot: Snapshot, table: pl.DataFrame) -> Own:
        """Rows of a snapshot's table, in its layout."""
        frame = from_table(snapshot.stored or snapshot.layout, table, self.results_of(snapshot))
        return Own(frame, table.get_column(KEY, default=None))

    def results_of(self, snapshot: Snapshot) -> Bucket:
        """Where a function's results are, wide values included."""
        if not (url := snapshot.notes.get("results_store")):
            return self.bucket
        return open_bucket(Place(url, self.bucket.place.options))

    def frame(self, snapshot_id: str, stamp: Stamp | None = None) -> Frame:
        """A snapshot's rows. With `stamp`, every column also says where its cells came from."""

        def needs(each: str) -> tuple[str, ...]:
            snapshot = self.snapshot(each)
            done = (each, stamp) in self._frames or (stamp is None and _stands_alone(snapshot))
            return () if done else snapshot.inputs

        for each in upstream_first([snapshot_id], needs):
            if (each, stamp) not in self._frames:
                inputs = [self._frames[parent, stamp] for parent in needs(each)]
                self._frames[each, stamp] = self._build(self.snapshot(each), inputs, stamp)
        return self._frames[snapshot_id, stamp]

    def values(self, snapshot: Snapshot) -> Frame:
        """A snapshot's tags and data, for showing: records that need not be read are blank."""
        layout: Document = snapshot.layout | {"records": []}
        names = list(stored_names(name for name, _ in (*layout["tags"], *layout["data"])).values())
        if not (names and snapshot.table and snapshot.segments and _stands_alone(snapshot)):
            return self.frame(snapshot.id)
        table = Chain(self.bucket, snapshot.table, snapshot.segments, names).table
        frame = from_table(layout, table, self.results_of(snapshot))
        return replace(frame, records=(Record(nulls(pl.Null(), len(table))),))

    def _build(self, snapshot: Snapshot, inputs: list[Frame], stamp: Stamp | None) -> Frame:
        if snapshot.kind == "parts":
            return concat(inputs).sorted()
        if snapshot.kind == "operator":
            return self._operate(
                snapshot, extended(inputs, snapshot.detail["suffixes"][: len(inputs)])
            )
        derived = snapshot.kind == "derived"
        own = (
            Own(as_source(inputs[0], snapshot.detail["source_id"]))
            if derived
            else self.own(snapshot)
        )
        frame = own.frame

        def stamped(name: str, column: Column) -> Column:
            made = snapshot.kind != "function" or name in frame.data
            cells = stamp(snapshot, own, name) if stamp and made else None
            return column if cells is None else replace(column, cells=cells)

        frame = frame.map_columns(stamped)
        if snapshot.kind != "function" or not inputs:
            return frame
        parent = inputs[0].take(inputs[0].positions_of(frame))
        kept = parent.data if snapshot.detail["keeps_input"] else {}
        return replace(parent, data={**kept, **frame.data})

    def _operate(self, snapshot: Snapshot, inputs: list[Frame]) -> Frame:
        detail = snapshot.detail
        if detail["kept"] == Kept.SETTINGS.name:
            return Kernel.kinds[detail["operator"]](**detail["settings"]).apply(*inputs)
        own = self.own(snapshot).frame
        if detail["kept"] == Kept.RECORDS.name:
            return inputs[0].take(inputs[0].positions_of(own))
        return with_cells(own, inputs) if inputs else own


def _stands_alone(snapshot: Snapshot) -> bool:
    """Whether the snapshot stores all of its rows' values."""
    return snapshot.table is not None and snapshot.stored is None


def source_info(snapshot: Snapshot, own: Own, name: str) -> pl.Series | None:
    """The stamp that gives source-info tokens."""
    if own.keys is None:
        record = own.frame.records[0]
        return tokens(record.source_id, record_ids(record), name)
    return tokens(function_owner(snapshot), to_bytes(own.keys).bin.encode("hex"), name)


def function_owner(snapshot: Snapshot) -> str:
    """What stands for a source id in the tokens of a function's outputs."""
    return f"{snapshot.detail['name']}@{snapshot.detail['identity']}"
