"""What the commands share: options, exit codes and output."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import NoReturn

import click

import orca_core as orca
from orca_core.errors import InputValidationError, NotFoundError, choices
from orca_core.model.display import printable

NEGATIVE, MISTAKE, FAULT, INTERRUPTED = 1, 2, 3, 130
Where = dict[str, list[str]]


def pairs(_context: object, _parameter: object, given: tuple[str, ...]) -> Where:
    """Options of the form NAME=VALUE, with all the values of each name."""
    found: Where = {}
    for each in given:
        name, equals, value = each.partition("=")
        if not equals:
            raise click.BadParameter(f"{each!r} is not of the form NAME=VALUE.")
        found.setdefault(name, []).append(value)
    return found


store_option = click.option(
    "--store",
    metavar="PATH",
    help="A folder or URL. The default is the pipeline's, else ORCA_STORE, else .orca.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
run_option = click.option(
    "--run", metavar="ID", help="A past run, by the start or the end of its id."
)
column_option = click.option("--column", "-c", metavar="NAME", help="Only this column.")
columns_option = click.option(
    "--column", "-c", "columns", multiple=True, metavar="NAME", help="Only these, and the tags."
)
pipeline_option = click.option(
    "--pipeline", "-p", metavar="NAME", help="Needed if the store has several."
)
where_option = click.option(
    "--where",
    "-w",
    multiple=True,
    metavar="COLUMN=VALUE",
    callback=pairs,
    help="Only rows with this value. Repeat it for more columns or more values.",
)
limit_option = click.option(
    "--limit",
    "-n",
    type=click.IntRange(0),
    help="Print so many rows: by default 20, or in JSON all.",
)


def emit(as_json: bool, text: Callable[[], object], document: Callable[[], object]) -> None:
    """Print one of the two forms of an answer."""
    click.echo(json.dumps(plain(document()), indent=2) if as_json else str(text()))


def plain(value: object) -> object:
    """A value in JSON's types. What has none, such as NaN or a date, becomes text."""
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return value.hex() if isinstance(value, bytes) else str(value)


def require_suffix(path: str | None, suffix: str) -> None:
    """Refuse to write a file under a name that promises another format."""
    if path and not path.endswith(suffix):
        raise InputValidationError(f"{path!r} should end in {suffix}.")


def destination(path: str) -> Path:
    """A file to write, in a folder that exists."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path)


def save(text: str, path: str | None) -> None:
    """Write a document to `path`, or else print it."""
    if path:
        destination(path).write_text(text, "utf-8")
    else:
        click.echo(text)


def fail(message: str, code: int) -> NoReturn:
    """End with a message that cannot drive the terminal."""
    click.echo("Error: " + "\n".join(map(printable, message.split("\n"))), err=True)
    raise click.exceptions.Exit(code)


def finish(ok: bool) -> None:
    """End with the exit code for a negative answer, unless `ok`."""
    if not ok:
        raise click.exceptions.Exit(NEGATIVE)


def open_store(location: str | None) -> orca.Store:
    """The store at `location`, which has to exist."""
    store = orca.Store(location)
    if not store.exists():
        raise NotFoundError(f"There is no store at {store.url}. Run a pipeline, or give --store.")
    return store


def find_node(store: orca.Store, name: str) -> tuple[str, str]:
    """The pipeline and label that "label" or "pipeline/label" names."""
    heads = (head for folder in ("heads", "failures") for head in store.catalog.heads(None, folder))
    known = {f"{head.pipeline}/{head.label}": (head.pipeline, head.label) for head in heads}
    found = [name] if name in known else [full for full in known if known[full][1] == name]
    if len(found) > 1:
        raise NotFoundError(f"Several pipelines have a node {name!r}. Name one of {sorted(found)}.")
    if not found:
        raise NotFoundError(f"No node {name!r} has published rows. {choices(name, sorted(known))}")
    return known[found[0]]


def warn_if_behind(store: orca.Store, pipeline: str, label: str) -> None:
    """Say so if the node's last run left its published rows as they were, since rows failed."""
    runs = (run for run in reversed(store.runs(pipeline)) if label in run.nodes)
    if (last := next(runs, None)) and last.status == "failed" and not last.nodes[label]["snapshot"]:
        click.echo(f"These rows are from before run {last.run_id}, in which rows failed.", err=True)


def find_pipeline(store: orca.Store, name: str | None, run: str | None = None) -> orca.Provenance:
    """The pipeline with this name, or else that of `run`, or else the store's only one."""
    if name is None and run is not None:
        name = store.catalog.run(run).pipeline
    known = sorted({head.pipeline for head in store.catalog.heads()})
    if name is None and len(known) == 1:
        name = known[0]
    if name is None or name not in known:
        problem = (
            "Say which pipeline with --pipeline." if name is None else f"No pipeline {name!r}."
        )
        raise NotFoundError(f"{problem} {choices(name or '', known)}")
    return orca.Provenance(name, store)
