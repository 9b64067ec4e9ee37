"""Everything that a table has ever held, across snapshots and sources."""

import polars as pl

from orca_core.errors import InputValidationError
from orca_core.hashing.columns import digest_rows
from orca_core.model import views
from orca_core.model.file_columns import paths_included
from orca_core.model.frame import Frame
from orca_core.model.nested import null_where
from orca_core.model.schema import ColumnConfig
from orca_core.store.bucket import Bucket
from orca_core.store.chains import AT, ID, whole_segment
from orca_core.store.delta import DeltaLog, read_files
from orca_core.store.layouts import SOURCE_ID, from_table, source_id_columns, to_table
from orca_core.store.replay import Replay
from orca_core.store.snapshots import Snapshot


def all_rows(bucket: Bucket, folder: str) -> pl.DataFrame | None:
    """Each distinct row that any segment added; None if the table has no files."""
    log = DeltaLog(bucket, folder)
    rows = log.read(lambda names: read_files(bucket, [*map(log.key, names)]) if names else None)
    if rows is None:
        return None
    rows = rows.filter(pl.col(AT).is_not_null()).drop(ID, AT)
    return rows.filter(_digests(rows).is_first_distinct())


def log_rows(bucket: Bucket, folder: str, frame: Frame) -> None:
    """Append those rows of `frame` that the table does not hold yet."""
    rows = to_table(frame)
    if (known := all_rows(bucket, folder)) is not None:
        known = pl.DataFrame([known.get_column(name) for name in rows.columns])
        rows = rows.filter(~_digests(rows).is_in(_digests(known).implode()))
    if len(rows) or known is None:
        rows = whole_segment(rows).with_columns(source_id_columns(frame, len(rows)))
        DeltaLog(bucket, folder).append(rows)


def _digests(rows: pl.DataFrame) -> pl.Series:
    return digest_rows([paths_included(column) for column in rows.get_columns()], None)


def history_of(snapshot: Snapshot, replay: Replay) -> pl.DataFrame:
    """All rows of the table that `snapshot` is kept in or logged to, with their system tags."""
    if snapshot.kind == "parts":
        snapshot = replay.snapshot(snapshot.inputs[0])
    log = snapshot.notes.get("log")
    folder, layout = (
        (log, snapshot.layout) if log else (snapshot.table, snapshot.stored or snapshot.layout)
    )
    if folder is None or (snapshot.kind == "operator" and snapshot.stored and not log):
        raise InputValidationError("It keeps no history. An operator does with cache_mode='log'.")
    table = all_rows(replay.bucket, folder)
    shown = views.to_polars(
        from_table(layout, table, replay.results_of(snapshot)), ColumnConfig(system_tags=True)
    )
    if table is None:
        return shown
    # The layout knows only the latest source's id.
    ids = [name for name in table.columns if name.startswith(SOURCE_ID)]
    return shown.with_columns(null_where(table[name], shown[name].is_null()) for name in ids)
