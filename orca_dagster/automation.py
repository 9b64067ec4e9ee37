"""Runs that start by themselves: at set times, or when an upstream asset's data changes."""

from typing import Any

import dagster as dg

from orca_dagster.layout import Layout
from orca_dagster.names import job_name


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
