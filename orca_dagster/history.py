"""What Dagster's event log says of earlier runs and materialisations."""

from collections.abc import Collection, Iterable
from functools import lru_cache

import dagster as dg

import orca_core as orca
from orca_dagster.address import Recorded, last_recorded
from orca_dagster.layout import Layout

_DATA_VERSION, _INPUT_DATA_VERSION = "dagster/data_version", "dagster/input_data_version"
_UNFINISHED = [dg.DagsterRunStatus[name] for name in ("QUEUED", "STARTING", "STARTED", "CANCELING")]


def last_metadata(
    context: dg.AssetExecutionContext, layout: Layout, label: str, partition: str | None
) -> Recorded:
    """The metadata of a node's materialisation before this run, if it had one."""
    key = layout.keys[label]
    if partition is not None:
        return last_recorded(context.instance, key, [partition]).get(partition, {})
    event = _before_run(context.instance, layout, context.run.run_id).get(key)
    return event.asset_materialization.metadata if event and event.asset_materialization else {}


def behind(
    instance: dg.DagsterInstance,
    layout: Layout,
    store: orca.Store | None,
    outdated: Collection[str],
) -> dict[str, orca.Outdated]:
    """The unpartitioned nodes that Dagster must run, whatever the store says.

    Either a run outside Dagster changed them, so that their consumers have old rows, or the asset
    that feeds them has a new value. Each comes with the data version that it should catch up with.
    """
    whole = {label: key for label, key in layout.keys.items() if label not in layout.partitioned}
    events, found = _latest(instance, [*whole.values(), *layout.feeders.values()]), {}
    for label, key in whole.items():
        own = events.get(key)
        if own and label not in outdated:
            version = layout.pipeline.published(label, store=store).data_version
            if version != _tag(own, _DATA_VERSION):
                found[label] = orca.Outdated(version)
        if (feeder := layout.feeders.get(label)) and (fed := events.get(feeder)):
            taken = own and _tag(own, f"{_INPUT_DATA_VERSION}/{feeder.to_user_string()}")
            if not own or (fed.timestamp > own.timestamp and _tag(fed, _DATA_VERSION) != taken):
                found[label] = orca.Outdated(_tag(fed, _DATA_VERSION) or fed.run_id)
    return found


def is_running(instance: dg.DagsterInstance, keys: Collection[dg.AssetKey]) -> bool:
    """Whether an unfinished run is to materialise one of these assets."""
    plans = (
        instance.get_execution_plan_snapshot(run.execution_plan_snapshot_id)
        for run in instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED))
        if run.execution_plan_snapshot_id
    )
    return any(not plan.asset_selection.isdisjoint(keys) for plan in plans)


def has_failed(
    instance: dg.DagsterInstance, layout: Layout, label: str, partition: str | None
) -> bool:
    """Whether a node's last run failed or was terminated, and no input has been run since."""
    planned = instance.get_latest_planned_materialization_info(layout.keys[label], partition)
    run = planned and instance.get_run_by_id(planned.run_id)
    if not (planned and run and run.is_failure_or_canceled):
        return False
    for key, parent in layout.parents(layout.nodes[label]).items():
        parts = [partition] if partition and parent.label in layout.partitioned else None
        since = dg.AssetRecordsFilter(key, parts, after_storage_id=planned.storage_id)
        if any(r.run_id != run.run_id for r in instance.fetch_materializations(since, 1).records):
            return False
    return True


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
