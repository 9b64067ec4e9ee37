"""A pipeline's jobs: to materialise it, to verify it, and to ask where values come from."""

from collections.abc import Callable, Iterator
from typing import Any

import dagster as dg
import polars as pl
from pydantic import Field

import orca_core as orca
from orca_dagster.checks import REPRODUCIBLE, reproducible
from orca_dagster.failures import reported
from orca_dagster.layout import Layout
from orca_dagster.markup import picture, table
from orca_dagster.metadata import Metadata
from orca_dagster.names import job_name
from orca_dagster.resource import RESOURCE_KEY


class Rows(dg.Config):
    """Some rows of a node."""

    label: str = Field(description="The node.")
    where: dict[str, Any] = Field(
        default={}, description="The tags of the rows; all rows if empty."
    )


class Cells(Rows):
    """Some values of a node."""

    column: str | None = Field(default=None, description="One data column, in place of all.")


class Part(dg.Config):
    """All of a pipeline, or one partition."""

    partition: str | None = Field(default=None, description="A partition's key, in place of all.")


def materialise_job(layout: Layout) -> Any:
    """Brings the pipeline up to date."""
    on_demand = (dg.AssetCheckKey(key, REPRODUCIBLE) for key in _functions(layout).values())
    return dg.define_asset_job(
        job_name(layout.pipeline.name, "job"),
        layout.selection - dg.AssetSelection.checks(*on_demand),
        description="Bring the pipeline up to date.",
        executor_def=dg.in_process_executor,
    )


def verify_job(layout: Layout) -> dg.JobDefinition:
    """Evaluates every check `reproducible`. An asset job would slow each load of the code."""
    name = job_name(layout.pipeline.name, "verify")

    @dg.op(name=f"{name}_op", required_resource_keys={RESOURCE_KEY}, out={})
    def verify(context: dg.OpExecutionContext) -> Iterator[dg.AssetCheckEvaluation]:
        """Call each function again on a sample, and compare with the stored results."""
        store = getattr(context.resources, RESOURCE_KEY).override()
        for label, key in _functions(layout).items():
            with reported():
                check = reproducible(key, layout.pipeline, label, store)
            yield check

    return _job(name, verify.alias("verify"), verify.description)


def audit_jobs(layout: Layout) -> list[dg.JobDefinition]:
    """The jobs `trace`, `impact` and `plan`. Each answers in its op's output metadata."""
    pipeline = layout.pipeline

    def trace(store: orca.Store | None, config: Cells) -> Metadata:
        """Show the source cells and the code that made some values."""
        found = pipeline.trace(config.label, where=config.where, column=config.column, store=store)
        cells = found.to_polars()
        return {"picture": picture(found.to_svg()), "cells": len(cells), "sources": table(cells)}

    def impact(store: orca.Store | None, config: Rows) -> Metadata:
        """List the result rows that depend on some rows."""
        rows = pipeline.impact(config.label, where=config.where, store=store).to_polars()
        return {"rows": len(rows), "affected": table(rows)}

    def plan(store: orca.Store | None, config: Part) -> Metadata:
        """Say what a run would compute and why, without calling or writing anything."""
        part = None if config.partition is None else layout.partition(config.partition)
        nodes = [
            {"node": label, "to_compute": node.to_compute, "why": "; ".join(node.reasons)}
            for label, node in pipeline.plan(partition=part, store=store).items()
        ]
        return {"plan": table(pl.DataFrame(nodes, infer_schema_length=None))}

    questions = (trace, Cells), (impact, Rows), (plan, Part)
    return [_question(pipeline.name, answer, schema) for answer, schema in questions]


def _question(
    pipeline: str, answer: Callable[[orca.Store | None, Any], Metadata], schema: type[dg.Config]
) -> dg.JobDefinition:
    name = job_name(pipeline, answer.__name__)

    @dg.op(
        name=f"{name}_op",
        config_schema=schema.to_config_schema().as_field(),
        required_resource_keys={RESOURCE_KEY},
        out=dg.Out(dg.Nothing),
    )
    def ask(context: dg.OpExecutionContext) -> None:
        store = getattr(context.resources, RESOURCE_KEY).override()
        with reported():
            context.add_output_metadata(answer(store, schema(**context.op_config)))

    return _job(name, ask.alias(answer.__name__), answer.__doc__)


def _job(name: str, step: Callable[[], object], description: str | None) -> dg.JobDefinition:
    @dg.job(name=name, description=description, executor_def=dg.in_process_executor)
    def job() -> None:
        step()

    return job


def _functions(layout: Layout) -> dict[str, dg.AssetKey]:
    nodes = layout.nodes.items()
    return {label: layout.keys[label] for label, n in nodes if isinstance(n, orca.FunctionNode)}
