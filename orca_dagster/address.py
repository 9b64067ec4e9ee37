"""From an asset to its rows: the metadata that says where they are, and the way back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg

import orca_core as orca

IO_MANAGER_KEY = "orca_io_manager"
STORE, PIPELINE, LABEL = "orca/store", "orca/pipeline", "orca/label"
PIPELINE_HASH, SNAPSHOT = "orca/pipeline_hash", "orca/snapshot"

Recorded = Mapping[str, dg.MetadataValue[Any]]
_RECORDS_AT_ONCE = 500


@dataclass(frozen=True)
class _DeclaredStore:
    """Carries a store to the IO manager. The UI gets only its path, and never its options."""

    store: orca.Store

    def __fspath__(self) -> str:
        return self.store.url


def declared_address(pipeline: orca.Pipeline, label: str) -> dict[str, object]:
    """For an asset's definition: its IO manager, and its node's name in the declared store."""
    address = {PIPELINE: pipeline.name, LABEL: label, STORE: _DeclaredStore(pipeline.store)}
    return {"dagster/io_manager_key": IO_MANAGER_KEY, **address}


def address_of(rows: orca.Published) -> dict[str, Any]:
    """For a materialisation: exactly which rows it stands for."""
    return {
        STORE: dg.MetadataValue.path(rows.store.url),
        PIPELINE_HASH: rows.pipeline_hash.to_hex(),
        SNAPSHOT: rows.snapshot,
    }


def last_recorded(
    instance: dg.DagsterInstance, key: dg.AssetKey, partitions: Sequence[str] | None
) -> dict[str | None, Recorded]:
    """The metadata of an asset's latest materialisation, or of that of each of `partitions`."""
    if partitions is None or len(partitions) == 1:
        wanted = dg.AssetRecordsFilter(key, asset_partitions=partitions)
        records = instance.fetch_materializations(wanted, limit=1).records
    else:
        kind = dg.DagsterEventType.ASSET_MATERIALIZATION
        ids = [*instance.get_latest_storage_id_by_partition(key, kind, {*partitions}).values()]
        records = [
            record
            for at in range(0, len(ids), _RECORDS_AT_ONCE)
            for record in instance.fetch_materializations(
                dg.AssetRecordsFilter(key, storage_ids=ids[at : at + _RECORDS_AT_ONCE]),
                limit=_RECORDS_AT_ONCE,
            ).records
        ]
    made = filter(None, (record.asset_materialization for record in records))
    # One that was reported by hand names no rows.
    return {each.partition: each.metadata for each in made if STORE in each.metadata}


def snapshot_in(store: orca.Store, key: dg.AssetKey, recorded: Recorded | None) -> str | None:
    """The snapshot that a materialisation names, unless it was made in another store."""
    if not recorded or recorded[STORE].value != store.url:
        return None
    rows = orca.Published(store, str(recorded[SNAPSHOT].value))
    if not rows.exists():
        raise orca.NotFoundError(
            f"The store at {store.url} no longer holds the rows of the last materialisation of "
            f"{key.to_user_string()}. Materialise that asset again."
        )
    return rows.snapshot
