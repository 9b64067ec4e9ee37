"""Named datasets: a name is bound to the digest of a table, and the table is kept under that."""

from collections.abc import Mapping

import polars as pl
from xxhash import xxh3_128_hexdigest

from orca_core.errors import NotFoundError, choices
from orca_core.hashing.columns import digest_rows, split_words
from orca_core.hashing.values import hex_of
from orca_core.model.file_columns import paths_included
from orca_core.model.frame import Column
from orca_core.model.types import Type
from orca_core.store.bucket import Bucket, Document, safe_name
from orca_core.store.delta import DeltaLog, read_file, write_file
from orca_core.store.layouts import stored_names
from orca_core.store.leases import claim

ROWS_PER_FILE = 65_536


def put(bucket: Bucket, name: str, columns: Mapping[str, Column]) -> str:
    """Store a table unless an equal one is there, bind `name` to it, and give its digest."""
    names = stored_names(columns)
    table = pl.DataFrame([column.values.alias(names[key]) for key, column in columns.items()])
    header = [[key, column.type.spec] for key, column in columns.items()]
    digests = digest_rows([paths_included(column) for column in table.get_columns()], header)
    halves = [half.rechunk().to_arrow().buffers()[1] for half in split_words(digests)]
    version = hex_of(header, [xxh3_128_hexdigest(half) for half in halves if len(table)])
    log = DeltaLog(bucket, table_of(version))
    if (listing := bucket.get_document(version_key(version))) is None:
        parts = table.iter_slices(ROWS_PER_FILE) if len(table) else [table]
        # Named by position, so that racing writers write the same files.
        files = dict(write_file(bucket, log.folder, part, at) for at, part in enumerate(parts))
        log.commit(table.schema, files, alone=True)
        listing = {"version": version, "columns": header, "rows": len(table), "files": list(files)}
        bucket.put_document(version_key(version), listing)
    bucket.put_document(_name_key(name), {"name": name, **listing})
    return version


def resolve(bucket: Bucket, name: str) -> Document:
    """What `name` is bound to now, in one look-up."""
    if binding := bucket.get_document(_name_key(name)):
        return resolve(bucket, name) if claim(bucket, table_of(binding["version"])) else binding
    known = [document["name"] for document in bucket.documents("datasets/names")]
    raise NotFoundError(
        f"No dataset is named {name!r} in {bucket.place.url}. Bind it with "
        f"store.put({name!r}, data). {choices(name, known)}"
    )


def read(bucket: Bucket, binding: Document, at: int, take: int | None) -> dict[str, Column]:
    """Rows of the version in `binding`, from only the files that hold them."""
    end = binding["rows"] if take is None else min(at + take, binding["rows"])
    first, names = at // ROWS_PER_FILE, stored_names(name for name, _ in binding["columns"])
    files = binding["files"][first : -(-end // ROWS_PER_FILE)] if end > at else []
    parts = [read_file(bucket, f"{table_of(binding['version'])}/{name}") for name in files]
    table = pl.concat(parts).slice(at - first * ROWS_PER_FILE, end - at) if parts else None
    types = {name: Type.from_spec(spec) for name, spec in binding["columns"]}
    return {
        name: Column(
            t, pl.Series(dtype=t.storage) if table is None else table.get_column(names[name])
        )
        for name, t in types.items()
    }


def table_of(version: str) -> str:
    """Where a version's rows are."""
    return f"datasets/tables/{version}"


def version_key(version: str) -> str:
    """Where a version's columns and files are listed."""
    return f"datasets/versions/{version}.json"


def _name_key(name: str) -> str:
    return f"datasets/names/{safe_name(name)}.json"
