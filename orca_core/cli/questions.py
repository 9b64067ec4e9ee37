"""The commands that ask a store where values came from and what changed."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import click

import orca_core as orca
from orca_core.cli.common import (
    Where,
    column_option,
    emit,
    find_node,
    find_pipeline,
    finish,
    json_option,
    limit_option,
    open_store,
    pipeline_option,
    require_suffix,
    run_option,
    save,
    store_option,
    where_option,
)
from orca_core.model.display import counted, printable

if TYPE_CHECKING:
    import polars as pl

_node = click.argument("node")
_rows = click.option("--rows", is_flag=True, help="List rows instead of summing up.")


@click.command()
@_node
@where_option
@column_option
@run_option
@_rows
@limit_option
@click.option("--svg", type=click.Path(dir_okay=False), help="Also draw it in this file.")
@store_option
@json_option
def trace(
    node: str,
    where: Where,
    column: str | None,
    run: str | None,
    rows: bool,
    limit: int | None,
    svg: str | None,
    store: str | None,
    as_json: bool,
) -> None:
    """Follow rows back to the source cells that they used."""
    require_suffix(svg, ".svg")
    provenance, label = _named(store, node)
    found = provenance.trace(label, where=where, column=column, run=run)
    if svg:
        save(found.to_svg(), svg)
    if rows:
        _list(found.to_polars(), limit, as_json)
    else:
        emit(
            as_json,
            lambda: found,
            lambda: {
                "rows": found.rows,
                "cells": found.to_polars()[:limit].to_dicts(),
                "executions": found.executions,
                "deciding": found.deciding,
            },
        )
    finish(found.rows > 0)


@click.command()
@_node
@where_option
@column_option
@_rows
@limit_option
@store_option
@json_option
def impact(
    node: str,
    where: Where,
    column: str | None,
    rows: bool,
    limit: int | None,
    store: str | None,
    as_json: bool,
) -> None:
    """Find every published row that rests on some rows."""
    provenance, label = _named(store, node)
    found = provenance.impact(label, where=where, column=column)
    if rows or as_json:
        _list(found.to_polars(), limit, as_json)
    else:
        click.echo(found)
    finish(found.rows > 0)


@click.command()
@click.argument("before", required=False)
@click.argument("after", required=False)
@pipeline_option
@click.option("--node", "label", metavar="LABEL", help="List the changes of this node.")
@_rows
@limit_option
@click.option("--exit-code", is_flag=True, help="Exit with 1 if any row differs.")
@store_option
@json_option
def diff(
    before: str | None,
    after: str | None,
    pipeline: str | None,
    label: str | None,
    rows: bool,
    limit: int | None,
    exit_code: bool,
    store: str | None,
    as_json: bool,
) -> None:
    """Say what changed between two runs, and why.

    AFTER is by default the last run, and BEFORE the one before it.
    """
    found = find_pipeline(open_store(store), pipeline, before).diff(before, after)
    if rows or as_json or label is not None:
        _list(found.to_polars(label), limit, as_json)
    else:
        click.echo(found)
    finish(not (exit_code and found))


@click.command()
@click.argument("token")
@run_option
@store_option
@json_option
def resolve(token: str, run: str | None, store: str | None, as_json: bool) -> None:
    """Print the value that a source-info token names."""
    value = orca.resolve(token, open_store(store), run=run)
    emit(as_json, lambda: printable(str(value)), lambda: value)


@click.command()
@click.argument("run", required=False)
@pipeline_option
@click.option("--output", "-o", type=click.Path(dir_okay=False), help="Instead of printing it.")
@store_option
def prov(run: str | None, pipeline: str | None, output: str | None, store: str | None) -> None:
    """Export a run, by default the last, as W3C PROV-JSON."""
    document = find_pipeline(open_store(store), pipeline, run).to_prov(run)
    save(json.dumps(document, indent=2), output)


def _named(store: str | None, node: str) -> tuple[orca.Provenance, str]:
    opened = open_store(store)
    pipeline, label = find_node(opened, node)
    return orca.Provenance(pipeline, opened), label


def _list(rows: pl.DataFrame, limit: int | None, as_json: bool) -> None:
    from orca_core.cli.tables import emit_rows

    emit_rows(counted(len(rows), "row"), rows, limit, as_json, widest=240)


COMMANDS = (trace, impact, diff, resolve, prov)
