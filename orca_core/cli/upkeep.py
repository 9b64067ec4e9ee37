"""The commands that look after a store."""

from contextlib import nullcontext

import click

import orca_core as orca
from orca_core.cli.common import emit, find_node, finish, json_option, open_store, store_option
from orca_core.cli.computing import running
from orca_core.cli.loading import load_pipeline
from orca_core.model.display import printable


@click.command()
@click.option("--keep", default="30d", show_default=True, help="Keep the history of so long.")
@click.option("--dry-run", is_flag=True, help="Only say what would be freed.")
@store_option
@json_option
def gc(keep: str, dry_run: bool, store: str | None, as_json: bool) -> None:
    """Free what neither published rows nor recent runs need."""
    freed = open_store(store).gc(keep=keep, dry_run=dry_run)
    emit(as_json, lambda: freed, freed.to_dict)


@click.command()
@store_option
@json_option
def du(store: str | None, as_json: bool) -> None:
    """Say what takes space in the store."""
    usage = open_store(store).du()
    emit(as_json, lambda: usage, usage.to_dict)


@click.command()
@click.argument("code", required=False)
@click.option("--repair", is_flag=True, help="Drop what is damaged. Given CODE, then run it.")
@store_option
@json_option
def check(code: str | None, repair: bool, store: str | None, as_json: bool) -> None:
    """Read the whole store, and name what is missing or damaged."""
    pipeline = load_pipeline(code) if code else None
    opened = pipeline.store if pipeline and store is None else orca.Store(store)
    checked = opened.check(repair=repair)
    with running(pipeline, store=opened) if pipeline and repair else nullcontext() as report:
        text = f"{checked}\n\n{report}" if report else checked
        emit(as_json, lambda: text, lambda: {**checked.to_dict(), "run": report})
    finish(checked.ok)


@click.command()
@click.argument("nodes", nargs=-1, required=True)
@store_option
@json_option
def unpublish(nodes: tuple[str, ...], store: str | None, as_json: bool) -> None:
    """Withdraw nodes that the code no longer has, so that gc can free them."""
    opened = open_store(store)
    found = dict.fromkeys(find_node(opened, node) for node in nodes)
    for pipeline, label in found:
        opened.unpublish(pipeline, label)
    names = [f"{pipeline}/{label}" for pipeline, label in found]
    emit(as_json, lambda: printable(f"Unpublished {', '.join(names)}."), lambda: names)


COMMANDS = (gc, du, check, unpublish)
