"""The commands that read what a store holds."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

import orca_core as orca
from orca_core.cli.common import (
    Where,
    columns_option,
    emit,
    find_node,
    find_pipeline,
    json_option,
    limit_option,
    open_store,
    pipeline_option,
    require_suffix,
    run_option,
    save,
    store_option,
    warn_if_behind,
    where_option,
)
from orca_core.cli.loading import load_pipeline
from orca_core.errors import InputValidationError
from orca_core.model.display import counted, printable, text_table

if TYPE_CHECKING:
    from orca_core.model.frame import Frame


@click.command()
@click.argument("node", required=False)
@where_option
@columns_option
@run_option
@limit_option
@store_option
@json_option
def show(
    node: str | None,
    where: Where,
    columns: tuple[str, ...],
    run: str | None,
    limit: int | None,
    store: str | None,
    as_json: bool,
) -> None:
    """Print a node's published rows, or list the nodes."""
    from orca_core.cli import tables
    from orca_core.model.views import to_polars

    opened = open_store(store)
    if node is None:
        if where or columns or run:
            raise click.UsageError("--where, --column and --run need a NODE.")
        nodes = tables.nodes_of(opened)
        tables.emit_rows("", nodes, len(nodes) if limit is None else limit, as_json)
        return
    frame = tables.only(_rows(opened, node, where, run), columns)
    first = to_polars(frame.slice(0, tables.shown(limit, as_json)))
    tables.emit_rows(f"{node}: {counted(len(frame), 'row')}", first, limit, as_json, len(frame))


@click.command()
@pipeline_option
@limit_option
@store_option
@json_option
def runs(pipeline: str | None, limit: int | None, store: str | None, as_json: bool) -> None:
    """List the recorded runs, the latest last."""
    from orca_core.cli.tables import shown

    opened = open_store(store)
    found = opened.runs(pipeline and find_pipeline(opened, pipeline).pipeline)
    found = found[::-1][: shown(limit, as_json)][::-1]
    counts = ["computed", "cached", "failed"]
    rows = [
        [
            *(each.run_id, each.pipeline, each.status),
            *(sum(node[name] for node in each.nodes.values()) for name in counts),
            each.seconds,
        ]
        for each in found
    ]
    header = ["run", "pipeline", "status", *counts, "seconds"]
    emit(as_json, lambda: text_table("", header, rows), lambda: found)


@click.command()
@click.argument("node")
@limit_option
@store_option
@json_option
def errors(node: str, limit: int | None, store: str | None, as_json: bool) -> None:
    """Print the rows that failed when a node last ran."""
    from orca_core.cli.tables import emit_rows

    opened = open_store(store)
    failed = opened.errors(*find_node(opened, node))
    title = f"{node}: {counted(len(failed), 'row')} failed"
    emit_rows(title, failed if as_json else failed.drop("traceback"), limit, as_json)
    if len(failed) and not as_json:
        first = failed["traceback"][0] or failed["error"][0]
        click.echo("\n".join(["", "The first:", *map(printable, first.splitlines())]))


@click.command()
@click.argument("node")
@click.argument("path")
@where_option
@columns_option
@run_option
@click.option("--force", "-f", is_flag=True, help="Replace a table's file that exists.")
@store_option
@json_option
def export(
    node: str,
    path: str,
    where: Where,
    columns: tuple[str, ...],
    run: str | None,
    force: bool,
    store: str | None,
    as_json: bool,
) -> None:
    """Write a node's rows to a table, or each row to a file.

    PATH ends in .csv, .parquet or .json, or has tags in it for one file per row:
    "figures/{subject}.png".
    """
    from orca_core.cli.tables import only, write_table
    from orca_core.store.export import export as export_files

    frame = _rows(open_store(store), node, where, run)
    if "{" in path:
        if len(columns) > 1:
            raise InputValidationError("A path with tags in it takes one --column.")
        written = export_files(frame, path, columns[0] if columns else None)
    elif Path(path).is_file() and not force:
        # A source is labelled after its file, so `export mice mice.csv` is an easy slip.
        raise InputValidationError(f"{path} exists. Give another path, or --force to replace it.")
    else:
        written = [write_table(only(frame, columns), path)]
    text = f"Wrote {counted(len(frame), 'row')} to {printable(path)}"
    emit(as_json, lambda: text, lambda: {"rows": len(frame), "files": written})


@click.command()
@click.argument("code", required=False)
@pipeline_option
@click.option("--output", "-o", type=click.Path(dir_okay=False), help="Instead of printing it.")
@store_option
def graph(code: str | None, pipeline: str | None, output: str | None, store: str | None) -> None:
    """Draw a pipeline as SVG: from its code, or as it was published."""
    require_suffix(output, ".svg")
    drawn = load_pipeline(code) if code else find_pipeline(open_store(store), pipeline)
    save(drawn.to_svg(), output)


def _rows(store: orca.Store, node: str, where: Where, run: str | None) -> Frame:
    from orca_core.audit.text import unmatched
    from orca_core.model.selection import matches

    replay, names = store.replay(), find_node(store, node)
    frame = replay.frame(store.snapshot(*names, replay, run).id)
    if run is None:
        warn_if_behind(store, *names)
    chosen = frame.filter(matches(frame, where))
    for line in () if len(chosen) else unmatched(frame, where):
        click.echo(line, err=True)
    return chosen


COMMANDS = (show, runs, errors, export, graph)
