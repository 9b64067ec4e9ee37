"""Naming snapshots, and writing them in the background in the order in which they were made."""

import secrets
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import polars as pl

from orca_core.hashing.columns import digest_rows, sum_hashes
from orca_core.hashing.values import hex_of
from orca_core.model.file_columns import paths_included
from orca_core.model.frame import Frame, concat
from orca_core.model.indexing import rows_at
from orca_core.store.bucket import Bucket
from orca_core.store.chains import Chain, Difference, Segment, compare, whole_segment
from orca_core.store.delta import DeltaLog
from orca_core.store.layouts import describe, source_id_columns, to_table
from orca_core.store.leases import claim
from orca_core.store.replay import Own, Replay
from orca_core.store.results import KEY, with_keys_stored
from orca_core.store.snapshots import Snapshot, snapshot_key

_MANY_ROWS, _LONGEST_HOLD = 200_000, 0.5


@dataclass(frozen=True)
class Change:
    """How a source's records differ from those of the one before."""

    new: int
    changed: int
    removed: int


class Publisher:
    """Each write starts only if all before it succeeded, so a head never precedes its rows."""

    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        self._writer = ThreadPoolExecutor(1, "orca-publisher")
        self._last: Future[None] | None = None
        self._go_ahead = threading.Event()

    def go_ahead(self) -> None:
        """Start a large write that waits for this. Calls leave cores idle, and hashing does not."""
        self._go_ahead.set()

    def later(self, write: Callable[[], object]) -> None:
        """Queue a write."""
        before = self._last
        if before and before.done():
            before.result()

        def run() -> None:
            if before:
                before.result()
            write()

        self._last = self._writer.submit(run)

    def wait(self) -> None:
        """Return once all that is queued is written."""
        self.go_ahead()
        if self._last:
            self._last.result()

    def close(self) -> None:
        """Finish writing."""
        self.go_ahead()
        self._writer.shutdown()
        self.wait()

    def held(self, draft: Snapshot, own: Own | None = None, frame: Frame | None = None) -> Snapshot:
        """A snapshot that lasts only as long as this run, and so needs no hash."""
        snapshot = replace(draft, id=secrets.token_hex(16))
        self._replay.hold(snapshot, own, frame)
        return snapshot

    def replayed(self, draft: Snapshot, frame: Frame | None, write: bool) -> Snapshot:
        """A snapshot that stores no rows."""
        identity = hex_of(draft.kind, draft.pipeline_hash, draft.inputs, draft.detail)
        snapshot = replace(draft, id=draft.id or identity)
        self._replay.hold(snapshot, None, frame)
        if write:
            self.later(lambda: _put_manifest(self._replay.bucket, snapshot))
        return snapshot

    def stored(
        self, draft: Snapshot, own: Own, frame: Frame | None, previous: Snapshot | None, write: bool
    ) -> tuple[Snapshot, Change | None]:
        """A snapshot that stores `own`, as its difference from `previous` where that is smaller."""
        table = to_table(own.frame)
        table = table if own.keys is None else table.with_columns(own.keys.alias(KEY))
        draft = replace(draft, table=table_folder(draft.table or "", own.frame))
        chain = difference = change = None
        if previous and _continues(previous, draft):
            chain = self._replay.chain(previous)
            difference = compare(chain.table, table)
            self._replay.release(previous)
        if previous and chain and difference:
            gone = self._replay.own_of(previous, rows_at(chain.table, difference.removed)).frame
            moved, count = concat([gone, own.frame.take(difference.added)]), len(gone)
            digests = moved.row_digests()
            gained = sum_hashes(digests[count:]) - sum_hashes(digests[:count])
            row_sum = (int(previous.row_sum, 16) + gained) % 2**128
            if draft.kind == "source":
                changed = len(moved) - moved.identities().n_unique()
                change = Change(len(moved) - count - changed, changed, count - changed)
        else:
            row_sum = own.frame.row_sum()
        snapshot = _named(draft, own.frame, table, row_sum)
        self._replay.hold(snapshot, own, frame)
        if write and chain is None and len(table) > _MANY_ROWS:
            self._go_ahead.clear()
            self.later(lambda: self._go_ahead.wait(_LONGEST_HOLD))
        if write:
            self.later(lambda: self._write(snapshot, own.frame, table, chain, difference))
        return snapshot, change

    def _write(
        self,
        snapshot: Snapshot,
        frame: Frame,
        table: pl.DataFrame,
        chain: Chain | None,
        difference: Difference | None,
    ) -> None:
        assert snapshot.table
        bucket = self._replay.bucket
        log = DeltaLog(bucket, snapshot.table)
        claim(bucket, key := snapshot_key(snapshot.id))
        if bucket.get_document(key) is not None:
            return
        kept, rows, added = (
            chain.extend(table, difference) if chain else ([], whole_segment(table), len(table))
        )
        if len(rows) or not kept:
            rows = with_keys_stored(rows).with_columns(source_id_columns(frame, len(rows)))
            kept.append(Segment(log.append(rows), added, len(rows) - added))
        _put_manifest(bucket, replace(snapshot, segments=tuple(kept)))


def table_folder(folder: str, frame: Frame) -> str:
    """The table below `folder` for rows of this layout."""
    types = sorted((name, column.type.spec) for name, column in frame.columns.items())
    records = sorted(
        (name, str(dtype)) for name, dtype in to_table(Frame({}, {}, frame.records)).schema.items()
    )
    return f"{folder}/{hex_of(types, records)[:8]}"


def _continues(previous: Snapshot, draft: Snapshot) -> bool:
    """Whether `draft` holds a later state of the same rows as `previous`."""

    def shape(snapshot: Snapshot) -> object:
        layout = snapshot.stored or snapshot.layout
        scopes = [record["scope"] for record in layout["records"]]
        return snapshot.table, sorted(layout["tags"]), sorted(layout["data"]), scopes

    return bool(previous.segments) and hex_of(shape(previous)) == hex_of(shape(draft))


def _named(draft: Snapshot, frame: Frame, table: pl.DataFrame, row_sum: int) -> Snapshot:
    """Give a snapshot its data version and id.

    A source's records follow from its rows, and a function's from its input. Only an operator's
    records, and where files are, need hashing besides the data version.
    """
    version, exact = frame.version(row_sum), 0
    if draft.kind in ("operator", "errors") or any(
        c.type.has_files for c in frame.columns.values()
    ):
        exact = sum_hashes(digest_rows([paths_included(c) for c in table.get_columns()], None))
    if draft.stored:  # the rest of its rows come from its inputs
        version = hex_of(draft.data_version, version, exact if draft.kind == "operator" else 0)
    parts = (draft.table, describe(frame), draft.inputs, draft.detail, draft.files)
    identity = hex_of(draft.kind, parts, version, exact)
    return replace(draft, id=identity, data_version=version, row_sum=f"{row_sum:x}")


def _put_manifest(bucket: Bucket, snapshot: Snapshot) -> None:
    claim(bucket, key := snapshot_key(snapshot.id))
    bucket.put_document(key, snapshot.to_document(), replace=False)
