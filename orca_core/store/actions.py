"""The Delta protocol's actions, as the JSON of a commit and the rows of a checkpoint."""

import io
import json
import time
import uuid
from collections.abc import Sequence
from typing import Any

import polars as pl
from xxhash import xxh3_64_hexdigest

Action = dict[str, Any]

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
_PAIRS, _TEXTS = pl.Map(pl.String, pl.String), pl.List(pl.String)
_CHECKPOINT: dict[str, dict[str, Any]] = {
    "protocol": {
        "minReaderVersion": pl.Int32,
        "minWriterVersion": pl.Int32,
        "readerFeatures": _TEXTS,
        "writerFeatures": _TEXTS,
    },
    "metaData": {
        "id": pl.String,
        "format": pl.Struct({"provider": pl.String, "options": _PAIRS}),
        "schemaString": pl.String,
        "partitionColumns": _TEXTS,
        "configuration": _PAIRS,
        "createdTime": pl.Int64,
    },
    "add": {
        "path": pl.String,
        "partitionValues": _PAIRS,
        "size": pl.Int64,
        "modificationTime": pl.Int64,
        "dataChange": pl.Boolean,
    },
}


def addition(name: str, size: int) -> Action:
    """Adds a data file."""
    facts = {"partitionValues": {}, "modificationTime": _now(), "dataChange": True}
    return {"add": {"path": name, "size": size, **facts}}


def removal(name: str) -> Action:
    """Removes a data file."""
    return {"remove": {"path": name, "deletionTimestamp": _now(), "dataChange": True}}


def definition(table_id: str | None, schema: str) -> list[Action]:
    """Gives a table its schema, and a new one its id."""
    protocol: Action = {"minReaderVersion": 1, "minWriterVersion": 2}
    if '"timestamp_ntz"' in schema:
        features = {name: ["timestampNtz"] for name in ("readerFeatures", "writerFeatures")}
        protocol = {"minReaderVersion": 3, "minWriterVersion": 7, **features}
    metadata = {
        "id": table_id or str(uuid.uuid4()),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": schema,
        "partitionColumns": [],
        "configuration": {},
        "createdTime": _now(),
    }
    return [{"protocol": protocol}, {"metaData": metadata}]


def schema_string(schema: pl.Schema) -> str:
    """A schema as Delta spells it."""
    return json.dumps(_delta_type(pl.Struct(schema)))


def to_commit(actions: Sequence[Action]) -> bytes:
    """A commit whose first line holds the checksum of the others."""
    body = "".join(json.dumps(action) + "\n" for action in actions).encode()
    info = {"timestamp": _now(), "operation": "WRITE", "orcaChecksum": xxh3_64_hexdigest(body)}
    return json.dumps({"commitInfo": info}).encode() + b"\n" + body


def from_commit(content: bytes) -> list[Action]:
    """The inverse of `to_commit`. Damage is a ValueError or a KeyError."""
    first, _, body = content.partition(b"\n")
    if json.loads(first)["commitInfo"]["orcaChecksum"] != xxh3_64_hexdigest(body):
        raise ValueError("wrong checksum")
    return [json.loads(line) for line in body.splitlines()]


def to_checkpoint(defined: Sequence[Action], files: dict[str, int]) -> bytes:
    """A checkpoint's Parquet file, from a table's definition and the sizes of its files."""
    schema = {name: pl.Struct(fields) for name, fields in _CHECKPOINT.items()}
    paths, sizes = (
        pl.Series([*files], dtype=pl.String),
        pl.Series([*files.values()], dtype=pl.Int64),
    )
    added = pl.DataFrame([addition("", 0)], schema)[pl.zeros(len(files), pl.UInt32, eager=True)]
    added = added.with_columns(pl.col("add").struct.with_fields(path=paths, size=sizes))
    rows = pl.concat([pl.DataFrame(defined, schema), added], rechunk=True)
    rows.write_parquet(buffer := io.BytesIO(), statistics=False)
    return buffer.getvalue()


def from_checkpoint(content: bytes) -> tuple[Action, dict[str, int]]:
    """A checkpoint's metadata, and the sizes of its files by name."""
    rows = pl.read_parquet(content, columns=["add", "metaData"])
    added = rows["add"].drop_nulls().struct
    files = zip(added["path"].to_list(), added["size"].to_list(), strict=True)
    return rows["metaData"].drop_nulls().item(), dict(files)


def _now() -> int:
    return time.time_ns() // 1_000_000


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
