"""One node in one Dagster run."""

from collections.abc import Iterator, Mapping, Set
from typing import Any

import dagster as dg
import polars as pl

import orca_core as orca
from orca_dagster import checks, metadata
from orca_dagster.address import SNAPSHOT
from orca_dagster.failures import reported
from orca_dagster.history import last_metadata
from orca_dagster.inputs import Inputs
from orca_dagster.layout import Layout
from orca_dagster.resource import RESOURCE_KEY, OrcaResource

Event = (
    dg.MaterializeResult[orca.Published]
    | dg.AssetCheckEvaluation
    | dg.Output[None]
    | dg.AssetObservation
)


class Step:
    """Runs a node on its inputs' latest materialisations, and tells Dagster what happened."""

    def __init__(self, context: dg.AssetExecutionContext, layout: Layout, label: str) -> None:
        self._context, self._layout, self._label = context, layout, label
        self._node, self._key = layout.nodes[label], layout.keys[label]
        self._settings: OrcaResource = getattr(context.resources, RESOURCE_KEY)
        self._override = self._settings.override()
        self._store = self._override or layout.pipeline.store
        self._checks = {key.name for key in context.selected_asset_check_keys}
        self._materialises = self._key in context.selected_asset_keys
        partitioned = self._materialises and label in layout.partitioned
        self._partition_key = context.partition_key if partitioned else None
        self._inputs = Inputs(context, layout, label, self._store, self._partition_key)

    def feed(self, value: Any) -> None:
        """Bind an upstream asset's value to the dataset that this source reads."""
        name = orca.dataset_of(self._node) or ""
        if self._partition_key is not None:
            name = f"{name}/{self._partition_key}"
        # Dagster's file-based IO managers give several partitions as a dict of values.
        parts = list(value.values()) if isinstance(value, Mapping) else []
        with reported(), self._node.blamed():
            if parts and all(hasattr(part, "columns") for part in parts):
                value = pl.concat(map(pl.DataFrame, parts))
            self._store.put(name, value)

    def events(self) -> Iterator[Event]:
        """Do what the run selected: the asset with its row check, or checks alone."""
        if self._materialises:
            yield from self._materialise()
        else:
            yield from self._row_check()
            if checks.REPRODUCIBLE in self._checks:
                with reported():
                    pipeline = self._layout.pipeline
                    check = checks.reproducible(self._key, pipeline, self._label, self._override)
                yield check
        # Dagster complains of a check with no output, even one that was evaluated or left out.
        for name, spec in self._context.assets_def.check_specs_by_output_name.items():
            if spec.name in self._checks:
                yield dg.Output(None, name)

    def _materialise(self) -> Iterator[Event]:
        with reported():
            if self._settings.where and isinstance(self._node, orca.FunctionNode):
                self._require_tags(self._settings.where.keys())
            report, error = self._attempt()
            result = None if error else self._outcome(report)
        for note in report.notes:
            self._context.log.warning(note)
        if report.errors and (
            trace := orca.Published(self._store, report.errors).to_polars(1)[0, -1]
        ):
            self._context.log.warning(
                f"The traceback of the first failed row:\n{orca.redact(trace)}"
            )
        if result:
            yield result
        if report.status != "partial":
            yield from self._row_check()
        if error:
            raise dg.Failure(error, metadata=metadata.counts(report))

    def _require_tags(self, names: Set[str]) -> None:
        """A step sees only its own node, so a misspelt tag would turn a trial into a full run."""
        tags: set[str] = set()
        for node in self._layout.nodes.values():
            if isinstance(node, orca.SourceNode):
                tags.update(node.reader.tag_columns)
            elif rows := self._inputs.published(node):
                tags.update(rows.schemas[0])
        if unknown := names - tags:
            raise orca.InputValidationError(
                f"where names {min(unknown)!r}, but the pipeline's tags are {sorted(tags)}."
            )

    def _attempt(self) -> tuple[orca.NodeReport, str | None]:
        """The node's report, and the message if rows failed."""
        shared = self._inputs.shared  # whichever run publishes last must have seen the others' rows
        while True:
            before = self._inputs.snapshots() if shared else None
            try:
                report = self._run([self._label])[self._label]
            except orca.RowsFailedError as error:
                return error.report[self._label], orca.redact(str(error))
            if not shared or before == self._inputs.snapshots():
                return report, None

    def _run(self, labels: list[str]) -> orca.RunReport:
        key, settings = self._partition_key, self._settings
        return self._layout.pipeline.run(
            labels,
            upstream=self._inputs.pinned,
            store=self._override,
            run_id=self._context.run.run_id,
            partition=None if key is None else self._layout.partition(key),
            where=settings.where,
            limit=settings.limit,
            workers=settings.workers,
            progress=lambda progress: self._context.log.info(str(progress)),
        )

    def _outcome(self, report: orca.NodeReport) -> Event:
        if report.snapshot is None or report.data_version is None:
            return self._trial(report)
        rows = orca.Published(self._store, report.snapshot)
        # A result's own metadata would be logged twice: with the output and with the asset.
        shown = metadata.counts(report) | self._description(rows, report)
        self._context.add_asset_metadata(shown, self._key)
        return dg.MaterializeResult(value=rows, data_version=dg.DataVersion(report.data_version))

    def _trial(self, report: orca.NodeReport) -> dg.AssetObservation:
        """Nothing was published, so Dagster skips the steps downstream: try their nodes here."""
        layout, reached = self._layout, {self._node}
        selected = self._context.job_def.asset_layer.selected_asset_keys
        for label, node in layout.nodes.items():
            alike = (label in layout.partitioned) == (self._label in layout.partitioned)
            wanted = alike and layout.keys[label] in selected and reached & set(node.inputs)
            if wanted and all(map(self._inputs.published, set(node.inputs) - reached)):
                reached.add(node)
        trial = self._run([node.label for node in reached])
        self._context.log.info(f"A trial publishes no node that lacks rows.\n{trial}")
        tried = {f"trial/{k.split('/')[-1]}": v for k, v in metadata.counts(report).items()}
        return dg.AssetObservation(self._key, partition=self._partition_key, metadata=tried)

    def _row_check(self) -> Iterator[Event]:
        if checks.FAILED_ROWS in self._checks and isinstance(self._node, orca.FunctionNode):
            yield checks.failed_rows(self._key, self._node, self._store)

    def _description(self, rows: orca.Published, report: orca.NodeReport) -> metadata.Metadata:
        """The preview, schema and lineage. An unchanged node keeps its own, and reads no rows."""
        if report.status == "unchanged":
            last = last_metadata(self._context, self._layout, self._label, self._partition_key)
            if SNAPSHOT in last and last[SNAPSHOT].value == rows.snapshot:
                return {name: last[name] for name in metadata.DESCRIPTION if name in last}
        inputs = self._inputs.behind(rows)
        return metadata.describe(self._node, rows, inputs, self._settings.url_prefix)
