"""Delta tables of checksummed Parquet files.

The log is written here rather than through `deltalake`, for two things that it does not offer: a
commit that succeeds only if the writer has seen every earlier one, which decides races between
results, and a first commit that takes under a millisecond rather than tens.
"""

import io
import json
import secrets
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import polars as pl
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from orca_core.errors import DamagedStoreError
from orca_core.model.file_columns import FILE, with_paths
from orca_core.model.nested import has_leaf
from orca_core.store.bucket import Bucket

CHECKPOINT_EVERY = 16
INSIDE = "store://"
"""Stands for the store's root in the paths of files that it holds, so that it can be moved."""

_PROTOCOL = {"minReaderVersion": 1, "minWriterVersion": 2}
_NAMES: dict[Any, str] = {
    pl.Int8: "byte",
    pl.Int16: "short",
    pl.Int32: "integer",
    pl.Int64: "long",
    pl.Float32: "float",
    pl.Float64: "double",
    pl.Boolean: "boolean",
    pl.String: "string",
    pl.Binary: "binary",
    pl.Date: "date",
}


def write_file(bucket: Bucket, folder: str, rows: pl.DataFrame) -> tuple[str, int]:
    """Write rows under a name that holds their checksum. Gives the name and the size."""
    buffer = io.BytesIO()
    rows = _moved(rows, partial(to_inside, bucket))
    rows.write_parquet(buffer, compression="zstd", compression_level=1, statistics=False)
    content = buffer.getbuffer()
    name = f"{secrets.token_hex(4)}-{xxh3_128_hexdigest(content)}.parquet"
    bucket.put(f"{folder}/{name}", content)
    return name, len(content)


def read_checked(bucket: Bucket, key: str) -> bytes:
    """A data file's content, which is known to be what was written."""
    content = bucket.get(key)
    if content is None or not key.endswith(f"-{xxh3_128_hexdigest(content)}.parquet"):
        raise DamagedStoreError(bucket.location(key), "missing" if content is None else "damaged")
    return content


def read_file(bucket: Bucket, key: str, columns: Sequence[str] | None = None) -> pl.DataFrame:
    """The rows of a data file."""
    rows = pl.scan_parquet(read_checked(bucket, key))
    rows = rows if columns is None else rows.select(columns)
    return _moved(rows.collect(engine="in-memory"), partial(from_inside, bucket))


def to_inside(bucket: Bucket, path: str) -> str:
    """A path as it is stored."""
    root = bucket.location("")
    return INSIDE + path.removeprefix(root) if path.startswith(root) else path


def from_inside(bucket: Bucket, path: str) -> str:
    """The inverse of `to_inside`."""
    return bucket.location(path.removeprefix(INSIDE)) if path.startswith(INSIDE) else path


def _moved(rows: pl.DataFrame, move: Callable[[str], str]) -> pl.DataFrame:
    def holds_files(column: pl.Series) -> bool:
        return has_leaf(column.dtype, FILE.__eq__) and column.null_count() < len(column)

    moved = [with_paths(column, move) for column in rows.get_columns() if holds_files(column)]
    return rows.with_columns(moved) if moved else rows


class DeltaLog:
    """A table's files as of the last commit that was seen."""

    def __init__(self, bucket: Bucket, folder: str) -> None:
        self.bucket, self.folder = bucket, folder
        self.version = -1
        self.files: dict[str, int] = {}
        """Sizes by name."""
        self._metadata: dict[str, Any] | None = None

    def key(self, name: str) -> str:
        """A data file's key in the bucket."""
        return f"{self.folder}/{name}"

    def refresh(self) -> "DeltaLog":
        """Read the commits that were made since the last look."""
        if self.version < 0:
            self._read_checkpoint()
        while (content := self.bucket.get(key := self._log_key(self.version + 1))) is not None:
            try:
                self._apply([json.loads(line) for line in content.splitlines() or [b""]])
            except (ValueError, KeyError):
                raise DamagedStoreError(self.bucket.location(key), "damaged") from None
            self.version += 1
        return self

    def try_commit(
        self, schema: pl.Schema | None, add: dict[str, int], remove: Iterable[str] = ()
    ) -> bool:
        """Commit, unless another writer has since the last look. None keeps the schema."""
        now = time.time_ns() // 1_000_000
        actions: list[dict[str, Any]] = [
            {"commitInfo": {"timestamp": now, "operation": "WRITE", "engineInfo": "orca"}}
        ]
        text = schema and json.dumps(_delta_type(pl.Struct(schema)))
        if text and text != (self._metadata or {}).get("schemaString"):
            metadata = self._metadata or _new_metadata(now)
            actions += [{"protocol": _protocol(text)}]
            actions += [{"metaData": {**metadata, "schemaString": text}}]
        actions += [
            {"remove": {"path": name, "deletionTimestamp": now, "dataChange": True}}
            for name in remove
        ]
        actions += [{"add": _addition(name, size, now)} for name, size in add.items()]
        content = "".join(json.dumps(action) + "\n" for action in actions).encode()
        if not self.bucket.put(self._log_key(self.version + 1), content, replace=False):
            return False
        self._apply(actions)
        self.version += 1
        if self.version and self.version % CHECKPOINT_EVERY == 0:
            self._write_checkpoint(now)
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

    def _log_key(self, version: int, suffix: str = "json") -> str:
        return f"{self.folder}/_delta_log/{version:020}.{suffix}"

    def _apply(self, actions: Iterable[dict[str, Any]]) -> None:
        for action in actions:
            if "add" in action:
                self.files[action["add"]["path"]] = action["add"]["size"]
            elif "remove" in action:
                self.files.pop(action["remove"]["path"], None)
            elif "metaData" in action:
                self._metadata = action["metaData"]

    def _read_checkpoint(self) -> None:
        key = f"{self.folder}/_delta_log/_last_checkpoint"
        if (pointer := self.bucket.get(key)) is None:
            return
        try:
            version = json.loads(pointer)["version"]
            key = self._log_key(version, "checkpoint.parquet")
            rows = pl.read_parquet(self.bucket.get(key) or b"", columns=["add", "metaData"])
        except (ValueError, KeyError, pl.exceptions.PolarsError):
            raise DamagedStoreError(self.bucket.location(key), "damaged") from None
        added, stored = rows["add"].drop_nulls().struct, rows["metaData"].drop_nulls().struct
        self.files = dict(zip(added["path"], added["size"], strict=True))
        kept = {name: stored[name][0] for name in ("id", "schemaString", "createdTime")}
        self._metadata, self.version = _new_metadata(0) | kept, version

    def _write_checkpoint(self, now: int) -> None:
        import pyarrow.parquet as pq

        assert self._metadata
        actions = [{"protocol": _protocol(self._metadata["schemaString"])}]
        actions += [{"metaData": self._metadata}]
        actions += [{"add": _addition(name, size, now)} for name, size in self.files.items()]
        buffer = io.BytesIO()
        pq.write_table(pa.Table.from_pylist(actions, _checkpoint_schema()), buffer)
        self.bucket.put(self._log_key(self.version, "checkpoint.parquet"), buffer.getbuffer())
        pointer = json.dumps({"version": self.version, "size": len(actions)})
        self.bucket.put(f"{self.folder}/_delta_log/_last_checkpoint", pointer.encode())


def _addition(name: str, size: int, now: int) -> dict[str, Any]:
    return {
        "path": name,
        "partitionValues": {},
        "size": size,
        "modificationTime": now,
        "dataChange": True,
    }


def _new_metadata(now: int) -> dict[str, Any]:
    return {
        "id": str(uuid.uuid4()),
        "format": {"provider": "parquet", "options": {}},
        "partitionColumns": [],
        "configuration": {},
        "createdTime": now,
    }


def _protocol(schema: str) -> dict[str, Any]:
    if '"timestamp_ntz"' not in schema:
        return _PROTOCOL
    features = dict.fromkeys(("readerFeatures", "writerFeatures"), ("timestampNtz",))
    return {"minReaderVersion": 3, "minWriterVersion": 7, **features}


def _delta_type(dtype: Any) -> Any:
    if isinstance(dtype, pl.Struct):
        fields = [
            {"name": field.name, "type": _delta_type(field.dtype), "nullable": True, "metadata": {}}
            for field in dtype.fields
        ]
        return {"type": "struct", "fields": fields}
    if isinstance(dtype, pl.List):
        return {"type": "array", "elementType": _delta_type(dtype.inner), "containsNull": True}
    if isinstance(dtype, pl.Decimal):
        return f"decimal({dtype.precision},{dtype.scale})"
    if isinstance(dtype, pl.Datetime):
        return "timestamp" if dtype.time_zone else "timestamp_ntz"
    return _NAMES[dtype.base_type()]


def _checkpoint_schema() -> pa.Schema:
    text, number = pa.string(), pa.int64()
    pairs, texts = pa.map_(text, text), pa.list_(text)
    protocol = dict.fromkeys(_PROTOCOL, pa.int32()) | {
        "readerFeatures": texts,
        "writerFeatures": texts,
    }
    metadata = {
        "id": text,
        "format": pa.struct({"provider": text, "options": pairs}),
        "schemaString": text,
        "partitionColumns": texts,
        "configuration": pairs,
        "createdTime": number,
    }
    add = {
        "path": text,
        "partitionValues": pairs,
        "size": number,
        "modificationTime": number,
        "dataChange": pa.bool_(),
    }
    parts = {"protocol": protocol, "metaData": metadata, "add": add}
    return pa.schema({name: pa.struct(fields) for name, fields in parts.items()})
