"""The sensor: a run when a source version, a tracked file or code changes, and only then."""

import json
from collections.abc import Iterable
from typing import Any

import dagster as dg

import orca_core as orca
from orca_dagster.history import behind, has_failed, is_running
from orca_dagster.layout import Layout
from orca_dagster.names import job_name
from orca_dagster.resource import RESOURCE_KEY

Changes = dict[str, orca.Outdated]
_WHOLE = ""
"""Stands for the unpartitioned nodes among partition keys."""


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
        if is_running(context.instance, layout.keys.values()):
            return dg.SensorResult(skip_reason="A run is under way.")
        return _Tick(context, layout).result()

    return sensor


class _Tick:
    """One look at the pipeline.

    The cursor holds the changes that have been dealt with, by partition and label. Run keys would
    not do: they are spent for ever, and data can change back and forth.
    """

    def __init__(self, context: dg.SensorEvaluationContext, layout: Layout) -> None:
        assert context.repository_def
        self._layout, self._instance = layout, context.instance
        self._graph = context.repository_def.asset_graph
        self._store = getattr(context.resources, RESOURCE_KEY).override()
        self._before: dict[str, dict[str, list[str]]] = json.loads(context.cursor or "{}")
        self._cursor: dict[str, dict[str, list[str]]] = {}
        self._runs: dict[str, set[dg.AssetKey]] = {}
        self._missing: dict[str, str] = {}

    def result(self) -> dg.SensorResult:
        """The runs to launch, or the reason for none."""
        layout, started = self._layout, self._started_partitions()
        for part in started:
            found = layout.pipeline.outdated(partition=layout.partition(part), store=self._store)
            self._consider(part, {label: found[label] for label in layout.nodes if label in found})
        try:
            if started or not layout.partitioned:
                self._consider(_WHOLE, self._unpartitioned_changes())
        except orca.InputValidationError:
            if not self._runs:  # they may be the very runs that give all partitions equal columns
                raise
        requests = [
            dg.RunRequest(asset_selection=sorted(assets), partition_key=part or None)
            for part, assets in self._runs.items()
        ]
        waits = " ".join(f"Waiting for {label!r}: {why}" for label, why in self._missing.items())
        reason = None if requests else orca.redact(waits) or "Nothing has changed."
        return dg.SensorResult(requests, reason, json.dumps(self._cursor))

    def _consider(self, part: str, changes: Changes) -> None:
        """Ask for a run of what is due, and remember what has been dealt with."""
        missing = {label: each.missing for label, each in changes.items() if each.missing}
        self._missing |= missing
        keys, waiting = self._layout.keys, self._downstream(missing)
        changes = {label: each for label, each in changes.items() if keys[label] not in waiting}
        due = [label for label, each in changes.items() if self._is_due(part, label, each)]
        if part == _WHOLE and self._runs:  # what the partitions' runs leave out is for a later tick
            covered = set().union(*self._runs.values())
            changes = {k: v for k, v in changes.items() if k not in due or keys[k] in covered}
        elif due:
            assets = self._downstream(due) - waiting
            self._runs[part] = {a for a in assets if part or not self._graph.get(a).is_partitioned}
        if changes:
            self._cursor[part] = {label: [each.own, each.inputs] for label, each in changes.items()}

    def _is_due(self, part: str, label: str, change: orca.Outdated) -> bool:
        own, inputs = self._before.get(part, {}).get(label, ("", ""))
        if change.own not in ("", own):
            return True
        # A run that fails halfway gives new inputs to the very nodes that it could not finish.
        return change.inputs != inputs and not has_failed(
            self._instance, self._layout, label, part or None
        )

    def _unpartitioned_changes(self) -> Changes:
        found = self._layout.pipeline.outdated(store=self._store)
        found |= behind(self._instance, self._layout, self._store, found)
        whole = self._layout.nodes.keys() - self._layout.partitioned
        return {label: each for label, each in found.items() if label in whole}

    def _started_partitions(self) -> list[str]:
        """New partitions are left to schedules and backfills: there may be thousands."""
        layout, instance = self._layout, self._instance
        if not layout.partitions_def:
            return []
        keys = (layout.keys[label] for label in layout.partitioned)
        started = set().union(*map(instance.get_materialized_partitions, keys))
        defined = layout.partitions_def.get_partition_keys(dynamic_partitions_store=instance)
        return [key for key in defined if key in started]

    def _downstream(self, labels: Iterable[str]) -> set[dg.AssetKey]:
        """These nodes, and what comes after them in the pipeline's job."""
        if not (keys := [self._layout.keys[label] for label in labels]):
            return set()
        selection = dg.AssetSelection.assets(*keys).downstream() & self._layout.selection
        return set(selection.resolve(self._graph))
