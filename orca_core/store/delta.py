"""Delta tables of checksummed Parquet files.

The log is written here rather than through `deltalake`, for two things that it does not offer: a
commit that succeeds only if the writer has seen every earlier one, which decides races between
results, and a first commit that takes under a millisecond rather than tens.
"""

import hashlib
import io
import json
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import starmap
from typing import IO, TypeVar

import polars as pl
from xxhash import xxh3_128, xxh3_128_hexdigest

from orca_core.errors import DamagedStoreError, InputValidationError, StoreError
from orca_core.model.file_columns import FILE, with_paths
from orca_core.model.nested import has_leaf
from orca_core.store import actions
from orca_core.store.bucket import Bucket
from orca_core.store.leases import claim

Read = TypeVar("Read")
Columns = Sequence[str | pl.Expr] | Callable[[str, pl.DataType], bool] | None
"""Which to read: those named, those that a test accepts, or all."""

CHECKPOINT_EVERY = 16
MAX_VALUE_BYTES = 2**30
"""Parquet cannot hold a value of twice this size."""
LOG = "_delta_log"
INSIDE = "store://"
"""Stands for the store's root in the paths of files that it holds, so that it can be moved."""


def write_file(
    bucket: Bucket,
    folder: str,
    rows: pl.DataFrame,
    number: int | None = None,
    *,
    dense: bool = False,
) -> tuple[str, int]:
    """Write rows under a number, by default random, and their checksum. Gives name and size.

    `dense` rows seldom compress, so they get the codec that gives up soonest.
    """
    for column in rows.get_columns() if rows.estimated_size() > MAX_VALUE_BYTES else ():
        for _, why in oversized(column):
            raise InputValidationError(
                f"Column {column.name!r} of {bucket.location(folder)}: {why}"
            )
    buffer = io.BytesIO()
    rows = _moved(rows, partial(to_inside, bucket))
    if dense:
        rows.write_parquet(buffer, compression="snappy", statistics=False)
    else:
        rows.write_parquet(buffer, compression="zstd", compression_level=1, statistics=False)
    content = buffer.getbuffer()
    number = secrets.randbits(32) if number is None else number
    name = f"{number:08x}-{xxh3_128_hexdigest(content)}.parquet"
    bucket.put(f"{folder}/{name}", content)
    return name, len(content)


@contextmanager
def checked(bucket: Bucket, key: str) -> Iterator[IO[bytes]]:
    """A data file whose content is known to be what was written."""
    if (file := bucket.open(key)) is None:
        raise DamagedStoreError(bucket.location(key), "missing")
    with file:
        with bucket.doing("read", key):
            checksum = hashlib.file_digest(file, xxh3_128).hexdigest()
        if not key.endswith(f"-{checksum}.parquet"):
            raise DamagedStoreError(bucket.location(key), "damaged")
        file.seek(0)
        yield file


def read_file(bucket: Bucket, key: str, columns: Columns = None) -> pl.DataFrame:
    """The rows of a data file."""
    return read_files(bucket, [key], columns)


def read_files(bucket: Bucket, keys: Sequence[str], columns: Columns = None) -> pl.DataFrame:
    """The rows of some of a table's files, in order."""
    with ExitStack() as stack:
        rows = pl.scan_parquet([stack.enter_context(checked(bucket, key)) for key in keys])
        if callable(columns):
            columns = [each[0] for each in rows.collect_schema().items() if columns(*each)]
        rows = rows if columns is None else rows.select(columns)
        return _moved(rows.collect(engine="in-memory"), partial(from_inside, bucket))


def to_inside(bucket: Bucket, path: str) -> str:
    """A path as it is stored."""
    root = bucket.location("")
    return INSIDE + path.removeprefix(root) if path.startswith(root) else path


def from_inside(bucket: Bucket, path: str) -> str:
    """The inverse of `to_inside`."""
    return bucket.location(path.removeprefix(INSIDE)) if path.startswith(INSIDE) else path


def oversized(column: pl.Series, start: int = 0) -> Iterator[tuple[int, str]]:
    """The position of each value that is too large to store, and what to say of it."""
    if (size := column.estimated_size()) <= MAX_VALUE_BYTES:
        return
    if half := len(column) // 2:
        yield from oversized(column.head(half), start)
        yield from oversized(column.slice(half), start + half)
    else:
        yield (
            start,
            (
                f"a value has {size:,} bytes, and the limit is {MAX_VALUE_BYTES:,}. "
                "Keep it in a file, such as one in `orca.output_dir()`."
            ),
        )


def _moved(rows: pl.DataFrame, move: Callable[[str], str]) -> pl.DataFrame:
    def holds_files(column: pl.Series) -> bool:
        return has_leaf(column.dtype, FILE.__eq__) and column.null_count() < len(column)

    moved = [with_paths(column, move) for column in rows.get_columns() if holds_files(column)]
    return rows.with_columns(moved) if moved else rows


class DeltaLog:
    """A table's files as of the last commit that was seen."""

    def __init__(self, bucket: Bucket, folder: str) -> None:
        claim(bucket, folder)
        self.bucket, self.folder = bucket, folder
        self.version = -1
        self.files: dict[str, int] = {}
        """Sizes by name."""
        self.schema = ""
        """As Delta spells it."""
        self._id: str | None = None
        self._half_dropped = False
        """Whether an interrupted `drop` left only the pointer to the last checkpoint."""
        self._pointer = self.key(f"{LOG}/_last_checkpoint")

    def key(self, name: str) -> str:
        """A data file's key in the bucket."""
        return f"{self.folder}/{name}"

    def log_key(self, version: int, suffix: str = "json") -> str:
        """A commit's or a checkpoint's key."""
        return self.key(f"{LOG}/{version:020}.{suffix}")

    def refresh(self) -> "DeltaLog":
        """Read the commits that were made since the last look."""
        if self.version >= 0:
            self._read_commits()
            return self
        latest = self.bucket.get(self._pointer)
        while True:  # until no checkpoint came meanwhile, before which upkeep may have cut the log
            pointer, self.version, self.files = latest, -1, {}
            whole = pointer is None or self._read_checkpoint(pointer)
            self._read_commits()
            if (latest := self.bucket.get(self._pointer)) == pointer:
                break
        if not whole:
            self.version = -1
            raise DamagedStoreError(
                self.bucket.location(self._pointer), "damaged, or its checkpoint is"
            )
        return self

    def read(self, job: Callable[[list[str]], Read]) -> Read:
        """What `job` makes of the current files' names, even if they are compacted meanwhile."""
        while True:
            names = list(self.refresh().files)
            try:
                return job(names)
            except DamagedStoreError:
                self.version = -1
                if set(names) <= self.refresh().files.keys():
                    raise

    def try_commit(
        self, schema: pl.Schema | None, add: dict[str, int], remove: Iterable[str] = ()
    ) -> bool:
        """Commit, unless another writer has since the last look. None keeps the schema."""
        claim(self.bucket, self.folder)  # a run that has lost its lease stops here
        text = self.schema if schema is None else actions.schema_string(schema)
        changes = [] if text == self.schema else actions.definition(self._id, text)
        changes += [*map(actions.removal, remove), *starmap(actions.addition, add.items())]
        content = actions.to_commit(changes)
        if not self.bucket.put(self.log_key(self.version + 1), content, replace=False):
            return False
        self._apply(changes)
        if self._half_dropped and self.version == 0:
            self.bucket.delete(self._pointer)
        if self.version and self.version % CHECKPOINT_EVERY == 0:
            self._write_checkpoint()
        return True

    def commit(self, schema: pl.Schema, add: dict[str, int], *, alone: bool = False) -> None:
        """Add files whatever others have committed. If `alone`, they replace all others."""
        while not self.refresh().try_commit(schema, add, self.files.keys() - add if alone else ()):
            pass

    def append(self, rows: pl.DataFrame) -> str:
        """Add rows as one file, and give its name."""
        name, size = write_file(self.bucket, self.folder, rows)
        self.commit(pl.Schema(sorted(rows.schema.items())), {name: size})
        return name

    def restart(self, schema: pl.Schema | None, files: dict[str, int]) -> None:
        """Make `files` the table's, and cut the log before that. For upkeep: no one else writes."""
        earlier = [file.key for file in self.bucket.list(self.key(LOG))]
        self.version = max([self.version, *map(version_of, earlier)])
        added = {name: size for name, size in files.items() if name not in self.files}
        if not self.try_commit(schema, added, self.files.keys() - files):
            raise StoreError(f"{self.bucket.location(self.folder)} was written to during upkeep.")
        if self.version % CHECKPOINT_EVERY or not self.version:  # or the commit has written one
            self._write_checkpoint()
        for key in sorted(set(earlier) - {self._pointer}):
            self.bucket.delete(key)

    def drop(self) -> None:
        """Remove the table. At each step on the way, it reads as it was or as empty."""
        if self.version >= 0:
            self.restart(None, {})
            self.bucket.delete(self.log_key(self.version))
            self.bucket.delete(self.log_key(self.version, "checkpoint.parquet"))
        self.bucket.delete_folder(self.folder)

    def _apply(self, commit: Iterable[actions.Action]) -> None:
        for action in commit:
            if "add" in action:
                self.files[action["add"]["path"]] = action["add"]["size"]
            elif "remove" in action:
                self.files.pop(action["remove"]["path"], None)
            elif "metaData" in action:
                self._id, self.schema = action["metaData"]["id"], action["metaData"]["schemaString"]
        self.version += 1

    def _read_commits(self) -> None:
        while (content := self.bucket.get(key := self.log_key(self.version + 1))) is not None:
            try:
                self._apply(actions.from_commit(content))
            except (ValueError, KeyError):
                raise DamagedStoreError(self.bucket.location(key), "damaged") from None

    def _read_checkpoint(self, pointer: bytes) -> bool:
        try:
            stated = json.loads(pointer)
            version, checksum = int(stated["version"]), stated["tags"]["orcaChecksum"]
        except (ValueError, KeyError):
            return False
        content = self.bucket.get(self.log_key(version, "checkpoint.parquet"))
        if content is None and stated["tags"].get("orcaEmpty"):
            self._half_dropped = True
            return True
        if content is None or xxh3_128_hexdigest(content) != checksum:
            return False
        metadata, self.files = actions.from_checkpoint(content)
        self._id, self.schema, self.version = metadata["id"], metadata["schemaString"], version
        return True

    def _write_checkpoint(self) -> None:
        defined = actions.definition(self._id, self.schema)
        content = actions.to_checkpoint(defined, self.files)
        self.bucket.put(self.log_key(self.version, "checkpoint.parquet"), content)
        tags = {"orcaChecksum": xxh3_128_hexdigest(content)}
        tags |= {} if self.files else {"orcaEmpty": "true"}
        pointer = {"version": self.version, "size": len(defined) + len(self.files), "tags": tags}
        self.bucket.put(self._pointer, json.dumps(pointer).encode())


def version_of(key: str) -> int:
    """The version of a commit or a checkpoint; -1 for any other file of a log."""
    number = key.rpartition("/")[2].partition(".")[0]
    return int(number) if number.isdigit() else -1
