"""A derived source's rows as a plain Delta table, for readers that know nothing of snapshots."""

import polars as pl

from orca_core.model.frame import Frame
from orca_core.store.bucket import Bucket, safe_name
from orca_core.store.delta import DeltaLog, write_file
from orca_core.store.layouts import stored_names

_WIDE_ROWS_PER_FILE = 256


def derived_folder(pipeline: str, source_id: str) -> str:
    """Where the table is."""
    return f"derived/{safe_name(pipeline)}/{safe_name(source_id)}"


def write_derived(bucket: Bucket, folder: str, frame: Frame) -> None:
    """Replace the table's rows in one commit."""
    log, names = DeltaLog(bucket, folder), stored_names(frame.columns)
    wide = any(column.load for column in frame.data.values())
    step, files = _WIDE_ROWS_PER_FILE if wide else len(frame) or 1, {}
    for at in range(0, len(frame) or 1, step):
        columns = frame.slice(at, step).columns.items()
        table = pl.DataFrame(
            [column.loaded().values.alias(names[name]) for name, column in columns]
        )
        name, files[name] = write_file(bucket, folder, table)
    log.commit(table.schema, files, alone=True)
