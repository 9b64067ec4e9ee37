"""A function's results, by key. Every pipeline that calls the function shares them."""

import copy
import random
import threading
import time
from collections.abc import Callable, Mapping
from itertools import count

import polars as pl

from orca_core.errors import DamagedStoreError
from orca_core.hashing.columns import join_words, split_words
from orca_core.model.file_columns import FILE
from orca_core.model.indexing import nulls
from orca_core.model.types import Type
from orca_core.store.bucket import Bucket, safe_name
from orca_core.store.delta import DeltaLog, read_files, write_file
from orca_core.store.layouts import stored_names
from orca_core.store.values import REFERENCE, Loader, is_kept_apart, write_values

KEY, FILES, SECONDS = "__orca_key", "__orca_files", "__orca_seconds"
EXECUTION, GENERATION, TIME = "__orca_execution", "__orca_generation", "__orca_time"
_SMALL_FILE, _SMALL_FILES = 4 << 20, 16

Holds = Callable[[pl.DataFrame], pl.Series]
"""Says of each result whether the files that it rests on are unchanged."""


def results_folder(name: str, identity: str) -> str:
    """Where the results of a function with this name and identity are."""
    return f"results/{safe_name(name)}/{identity}"


def identity_of(folder: str) -> str:
    """The identity of the function whose results are in `folder`."""
    return folder.rpartition("/")[2]


def shared_key(identity: str) -> str:
    """Where it says that results are used by others than this store's pipelines."""
    return f"shared/{identity}.json"


def with_keys_stored(rows: pl.DataFrame) -> pl.DataFrame:
    """Any 128-bit keys as two integers, which Parquet writes several times faster than bytes."""
    if KEY not in rows.columns:
        return rows
    low, high = split_words(rows[KEY])
    return rows.with_columns(pl.DataFrame({"low": low, "high": high}).to_struct(KEY))


def with_keys_read(rows: pl.DataFrame) -> pl.DataFrame:
    """The inverse of `with_keys_stored`."""
    if KEY not in rows.columns:
        return rows
    keys = join_words(*rows[KEY].struct.unnest()).alias(KEY)
    return pl.DataFrame([keys if column.name == KEY else column for column in rows])


class Results:
    """One function's table.

    Rows in and out have `KEY` as UInt128, one column per output under `names`, `FILES`, `SECONDS`
    and `EXECUTION`. A commit succeeds only on top of all earlier ones, and leaves out the keys that
    those hold, so the earliest result wins and a key gets a second row only when its files change.
    """

    def __init__(self, bucket: Bucket, folder: str, types: Mapping[str, Type]) -> None:
        self.bucket, self.folder = bucket, folder
        self._types = dict(zip(stored_names(types).values(), types.values(), strict=True))
        self.names = list(self._types)
        self._log = DeltaLog(bucket, folder)
        self._values = {
            name: DeltaLog(bucket, f"values/{identity_of(folder)}/{at}")
            for at, (name, type_) in enumerate(self._types.items())
            if is_kept_apart(type_)
        }
        self._keys: dict[tuple[str, ...], pl.Series] = {}
        """The low half of each key in the files that were searched, grouped as they were read."""
        self._cleared: set[str] | None = None
        """Files that cannot hold a rival: every look-up has searched them, or they are our own."""
        self._lock = threading.RLock()
        outputs = {n: REFERENCE if n in self._values else t.storage for n, t in self._types.items()}
        extras = {FILES: pl.List(FILE), SECONDS: pl.Float32, EXECUTION: pl.Int64}
        self.schema = pl.Schema({KEY: pl.UInt128, **outputs, **extras})  # type: ignore[arg-type]

    def fork(self) -> "Results":
        """This table for another node of the same run, which need not read its keys again."""
        other = copy.copy(self)
        other._cleared = None
        return other

    def empty(self) -> pl.DataFrame:
        """No results."""
        return pl.DataFrame([nulls(dtype).alias(name) for name, dtype in self.schema.items()])

    def loader(self, name: str) -> Loader | None:
        """What loads the output `name`, if it is kept apart."""
        return Loader(self.bucket, self._types[name].storage) if name in self._values else None

    def share(self) -> None:
        """Keep upkeep off these results: no snapshot in this store says which ones are in use."""
        if self.bucket.get(key := shared_key(identity_of(self.folder))) is None:
            self.bucket.put_document(key, {"table": self.folder})

    def lookup(self, keys: pl.Series, holds: Holds) -> pl.DataFrame:
        """The results that hold for `keys`, one for each key that has any."""
        with self._lock:
            found = self._find(keys, holds, set())
            if self._cleared is None:
                self._cleared = set(self._log.files)
            return found

    def commit(self, rows: pl.DataFrame, holds: Holds) -> pl.DataFrame:
        """Store results whose keys `lookup` did not find, and give the ones that won."""
        won, file = [], None
        with self._lock:
            rows = rows.with_columns(
                write_values(log, rows[name]) for name, log in self._values.items()
            )
            cleared = self._cleared = self._cleared or set()
            for attempt in count(1):
                rivals = self._find(rows[KEY], holds, cleared)
                if len(rivals):
                    # The log names the file if this writer's commit landed unacknowledged.
                    if file and file[0] not in self._log.files:
                        self.bucket.delete(self._log.key(file[0]))
                    won.append(rivals)
                    rows, file = rows.filter(~rows[KEY].is_in(rivals[KEY].implode())), None
                if rows.is_empty():
                    break
                stored = with_keys_stored(rows).with_columns(
                    pl.lit(self._log.version + 1, pl.Int64).alias(GENERATION),
                    pl.lit(time.time_ns() // 1000, pl.Datetime("us", "UTC")).alias(TIME),
                )
                file = file or write_file(self.bucket, self.folder, stored)
                if self._log.try_commit(stored.schema, dict([file])):
                    self._keys[file[:1]] = stored[KEY].struct.field("low")
                    cleared.add(file[0])
                    self._compact()
                    break
                time.sleep(random.random() * min(attempt, 50) * 0.002)
        return pl.concat([*won, rows])

    def loaded(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Results with their wide values in place, as `commit` takes them."""
        return rows.with_columns(
            Loader(self.bucket, self._types[name].storage)(rows[name]) for name in self._values
        )

    def _find(self, keys: pl.Series, holds: Holds, seen: set[str]) -> pl.DataFrame:
        found = self._log.read(
            lambda names: [self._matches(group, keys) for group in self._grouped(set(names) - seen)]
        )
        if not (parts := [part for part in found if part is not None]):
            return self.empty()
        rows = pl.concat(parts)
        rows = rows.filter(holds(rows))
        if rows[KEY].n_unique() < len(rows):
            rows = rows.sort(GENERATION, EXECUTION).unique(KEY, keep="last")
        return rows.select(self.schema.names())

    def _grouped(self, names: set[str]) -> list[tuple[str, ...]]:
        """Files as they are best read: small ones together, since a scan costs more than one."""
        groups = []
        for group in self._keys:
            if names.issuperset(group):
                groups.append(group)
                names.difference_update(group)
        small = tuple(name for name in names if self._log.files[name] < _SMALL_FILE)
        return [*groups, *((name,) for name in names.difference(small)), *filter(None, [small])]

    def _matches(self, group: tuple[str, ...], keys: pl.Series) -> pl.DataFrame | None:
        files = [self._log.key(name) for name in group]
        if group not in self._keys:
            low_half = pl.col(KEY).struct.field("low")
            self._keys[group] = read_files(self.bucket, files, [low_half]).to_series()
        held, low = self._keys[group], keys.cast(pl.Int64, wrap_numerical=True)
        if len(held) * 4 < len(low):  # a set is built of the argument, so that is the small side
            keys, low = keys.filter(near := low.is_in(held.implode())), low.filter(near)
        if not (likely := held.is_in(low.implode())).any():
            return None
        rows = with_keys_read(read_files(self.bucket, files).filter(likely))
        return rows.filter(rows[KEY].is_in(keys.implode()))

    def _compact(self) -> None:
        """Merge small files once there are many: all but the largest, unless they outweigh it."""
        small = sorted((size, name) for name, size in self._log.files.items() if size < _SMALL_FILE)
        if len(small) < _SMALL_FILES:
            return
        while small[-1][0] > sum(size for size, _ in small[:-1]) and len(small) > _SMALL_FILES // 2:
            small.pop()
        names = [name for _, name in small]
        try:
            rows = read_files(self.bucket, [self._log.key(name) for name in names])
        except DamagedStoreError:
            if set(names) <= DeltaLog(self.bucket, self.folder).refresh().files.keys():
                raise
            return  # another writer has merged them
        merged, size = write_file(self.bucket, self.folder, rows)
        if self._log.try_commit(None, {merged: size}, names):
            for group in [group for group in self._keys if set(group) & set(names)]:
                del self._keys[group]
            for name in names:
                self.bucket.delete(self._log.key(name))
        elif merged not in self._log.refresh().files:
            self.bucket.delete(self._log.key(merged))
