"""What Dagster's event log says of earlier materialisations."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import dagster as dg

import orca_core as orca
from orca_dagster.layout import Layout

_DATA_VERSION, _INPUT_DATA_VERSION = "dagster/data_version", "dagster/input_data_version"


def last_metadata(
    context: dg.AssetExecutionContext, layout: Layout, label: str, partition: str | None
) -> Mapping[str, dg.MetadataValue[Any]]:
    """The metadata of a node's materialisation before this run, if it had one."""
    key = layout.keys[label]
    if partition is None:
        event = _before_run(context.instance, layout, context.run.run_id).get(key)
    else:
        wanted = dg.AssetRecordsFilter(key, asset_partitions=[partition])
        records = context.instance.fetch_materializations(wanted, limit=1).records
        event = records[0].event_log_entry if records else None
    return event.asset_materialization.metadata if event and event.asset_materialization else {}


def behind(
    instance: dg.DagsterInstance, layout: Layout, store: orca.Store | None
) -> dict[str, str]:
    """The unpartitioned nodes that Dagster must run although the store is up to date.

    Either a run outside Dagster changed them, so that their consumers have old rows, or the asset
    that feeds them has a new value. Each comes with the data version that it should catch up with.
    """
    whole = {label: key for label, key in layout.keys.items() if label not in layout.partitioned}
    events, found = _latest(instance, [*whole.values(), *layout.feeders.values()]), {}
    for label, key in whole.items():
        if not (own := events.get(key)):
            continue
        with suppress(orca.NotFoundError):  # then `Pipeline.outdated` lists it
            version = layout.pipeline.published(label, store=store).data_version
            if version != _tag(own, _DATA_VERSION):
                found[label] = version
        if (feeder := layout.feeders.get(label)) and (fed := events.get(feeder)):
            taken = _tag(own, f"{_INPUT_DATA_VERSION}/{feeder.to_user_string()}")
            if fed.timestamp > own.timestamp and _tag(fed, _DATA_VERSION) != taken:
                found[label] = _tag(fed, _DATA_VERSION)
    return found


@lru_cache(maxsize=1)
def _before_run(
    instance: dg.DagsterInstance, layout: Layout, run_id: str
) -> dict[dg.AssetKey, dg.EventLogEntry]:
    """One query for all steps of a run: a query costs as much as an unchanged node."""
    return _latest(instance, layout.keys.values())


def _latest(
    instance: dg.DagsterInstance, keys: Iterable[dg.AssetKey]
) -> dict[dg.AssetKey, dg.EventLogEntry]:
    events = instance.get_latest_materialization_events(list(keys))
    return {key: event for key, event in events.items() if event}


def _tag(event: dg.EventLogEntry, name: str) -> str:
    tags = event.asset_materialization.tags if event.asset_materialization else None
    return (tags or {}).get(name, "")
