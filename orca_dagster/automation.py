"""Runs that start by themselves: when the world changes, or when an upstream asset's data does."""

import json
from collections.abc import Collection, Iterator
from hashlib import sha256
from typing import Any

import dagster as dg

from orca_dagster.history import behind
from orca_dagster.layout import Layout
from orca_dagster.names import job_name
from orca_dagster.resource import RESOURCE_KEY

_UNFINISHED = [dg.DagsterRunStatus[name] for name in ("QUEUED", "STARTING", "STARTED", "CANCELING")]
_WHOLE = ""
"""Stands for the unpartitioned nodes among partition keys."""


def on_change() -> dg.AutomationCondition[Any]:
    """Materialise an asset that is missing, or whose code or upstream data version has changed.

    Unlike `AutomationCondition.eager()`, it stops where a run left the data as it was.
    """
    when = dg.AutomationCondition
    new_data: dg.AutomationCondition[Any] = when.any_deps_match(
        when.data_version_changed() & ~when.executed_with_root_target()
    )
    changed = (new_data | when.code_version_changed()).since_last_handled()
    untried = when.missing() & ~when.execution_failed()
    ready = ~when.any_deps_missing() & ~when.any_deps_in_progress() & ~when.in_progress()
    return ((changed | (untried & when.in_latest_time_window())) & ready).with_label("on_change")


def schedule(
    layout: Layout, job: Any, cron: str, status: dg.DefaultScheduleStatus
) -> dg.ScheduleDefinition:
    """Runs the pipeline at set times: each partition, or of time partitions only the latest."""

    @dg.schedule(
        cron, name=job_name(layout.pipeline.name, "schedule"), job=job, default_status=status
    )
    def tick(context: dg.ScheduleEvaluationContext) -> list[dg.RunRequest]:
        if not (partitions := layout.partitions_def):
            return [dg.RunRequest()]
        keys = partitions.get_partition_keys(context.scheduled_execution_time, context.instance)
        timed = isinstance(partitions, dg.TimeWindowPartitionsDefinition)
        return [dg.RunRequest(key, partition_key=key) for key in (keys[-1:] if timed else keys)]

    return tick


def change_sensor(layout: Layout, job: Any, status: dg.DefaultSensorStatus) -> dg.SensorDefinition:
    """Launches the nodes whose source version, files or code changed, and those downstream."""

    @dg.sensor(
        name=job_name(layout.pipeline.name, "sensor"),
        description="Runs what a changed source, file or function affects. It reads no rows.",
        job=job,
        default_status=status,
        required_resource_keys={RESOURCE_KEY},
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        if _is_running(context.instance, layout.keys.values()):
            return dg.SensorResult(skip_reason="A run is under way.")
        # Run keys would not do: they are spent for ever, and data can change back and forth.
        tried, seen = json.loads(context.cursor or "{}"), {}
        requests: list[dg.RunRequest] = []
        for key, tokens in _outdated(context, layout):
            if key == _WHOLE and requests:
                break  # the partitions' runs bring the rest up to date
            seen[key] = sha256(json.dumps(tokens, sort_keys=True).encode()).hexdigest()[:16]
            if tried.get(key) != seen[key]:
                requests.append(_request(context, layout, tokens, key))
        reason = None if requests else "Nothing has changed."
        return dg.SensorResult(requests, reason, cursor=json.dumps(seen))

    return sensor


def _is_running(instance: dg.DagsterInstance, keys: Collection[dg.AssetKey]) -> bool:
    """Whether an unfinished run is to materialise one of these assets."""
    plans = (
        instance.get_execution_plan_snapshot(run.execution_plan_snapshot_id)
        for run in instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED))
        if run.execution_plan_snapshot_id
    )
    return any(not plan.asset_selection.isdisjoint(keys) for plan in plans)


def _outdated(
    context: dg.SensorEvaluationContext, layout: Layout
) -> Iterator[tuple[str, dict[str, str]]]:
    """The outdated nodes of each partition that has been started, then the unpartitioned ones."""
    pipeline, store = layout.pipeline, getattr(context.resources, RESOURCE_KEY).override()
    started = _started_partitions(context.instance, layout)
    for key in started:
        if tokens := _own(layout, pipeline.outdated(partition=layout.partition(key), store=store)):
            yield key, tokens
    if started or not layout.partitioned:
        tokens = _own(layout, pipeline.outdated(store=store))
        tokens = behind(context.instance, layout, store) | tokens
        if tokens := {k: v for k, v in tokens.items() if k not in layout.partitioned}:
            yield _WHOLE, tokens


def _own(layout: Layout, tokens: dict[str, str]) -> dict[str, str]:
    return {label: token for label, token in tokens.items() if label in layout.nodes}


def _started_partitions(instance: dg.DagsterInstance, layout: Layout) -> list[str]:
    """New partitions are left to schedules and backfills: there may be thousands."""
    if not layout.partitions_def:
        return []
    keys = (layout.keys[label] for label in layout.partitioned)
    started = set().union(*map(instance.get_materialized_partitions, keys))
    defined = layout.partitions_def.get_partition_keys(dynamic_partitions_store=instance)
    return [key for key in defined if key in started]


def _request(
    context: dg.SensorEvaluationContext, layout: Layout, labels: Collection[str], key: str
) -> dg.RunRequest:
    assert context.repository_def
    changed = dg.AssetSelection.assets(*(layout.keys[label] for label in labels))
    graph = context.repository_def.asset_graph
    assets = (changed.downstream() & layout.selection).resolve(graph)
    if key == _WHOLE:
        assets = {asset for asset in assets if not graph.get(asset).is_partitioned}
    return dg.RunRequest(asset_selection=sorted(assets), partition_key=key or None)
