"""The commands that load a pipeline's code."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

import orca_core as orca
from orca_core.cli.common import (
    NEGATIVE,
    Where,
    emit,
    fail,
    finish,
    json_option,
    pairs,
    require_suffix,
    save,
    store_option,
    where_option,
)
from orca_core.cli.loading import load, load_pipeline, users_code
from orca_core.errors import RowsFailedError
from orca_core.model.display import printable

_code = click.argument("code")
_targets = click.argument("targets", nargs=-1, metavar="[LABEL]...")


@click.command()
@_code
@_targets
@where_option
@click.option("--limit", "-n", type=click.IntRange(0), help="Try only the first so many rows.")
@click.option("--workers", "-j", type=click.IntRange(1), help="Call in so many processes.")
@store_option
@json_option
def run(
    code: str,
    targets: tuple[str, ...],
    where: Where,
    limit: int | None,
    workers: int | None,
    store: str | None,
    as_json: bool,
) -> None:
    """Bring a pipeline, or some of its nodes, up to date."""
    trial = {"where": where or None, "limit": limit}
    with running(
        load_pipeline(code), targets=targets or None, workers=workers, store=store, **trial
    ) as report:
        emit(as_json, lambda: report, lambda: report)


@contextmanager
def running(pipeline: orca.Pipeline, **options: Any) -> Iterator[orca.RunReport]:
    """Run, let the block print the report, and then end with an error if rows failed."""
    try:
        with users_code("The run"):
            report = pipeline.run(**options)
    except RowsFailedError as error:
        report = error.report
    yield report
    if failed := [label for label, node in report.items() if node.status == "failed"]:
        fail(f"Rows failed. `orca errors {pipeline.name}/{failed[0]}` shows why.", NEGATIVE)


@click.command()
@_code
@_targets
@store_option
@json_option
def plan(code: str, targets: tuple[str, ...], store: str | None, as_json: bool) -> None:
    """Say what a run would compute, and why."""
    with users_code("Planning"):
        found = load_pipeline(code).plan(targets or None, store=store)
    emit(as_json, lambda: found, lambda: found)


@click.command()
@_code
@_targets
@click.option("--sample", type=click.IntRange(1), help="Call each function on so many rows.")
@click.option("--seed", type=int, help="Draw the same sample again.")
@click.option(
    "--equivalence",
    multiple=True,
    metavar="LABEL=FILE:FUNCTION",
    callback=pairs,
    help="The measure for a function that is not deterministic.",
)
@click.option("--output", "-o", type=click.Path(dir_okay=False), help="Save the certificate.")
@store_option
@json_option
def verify(
    code: str,
    targets: tuple[str, ...],
    sample: int | None,
    seed: int | None,
    equivalence: Where,
    output: str | None,
    store: str | None,
    as_json: bool,
) -> None:
    """Compute published rows again, and compare.

    Given a saved certificate (a .json file) for CODE, check that the store still agrees with it.
    """
    if code.endswith(".json"):
        saved = orca.Certificate.from_json(Path(code).read_bytes())
        problems = [*([] if saved.ok else ["Not every node was verified."]), *saved.check(store)]
        text = "\n".join(map(printable, problems)) or "The store agrees with the certificate."
        emit(as_json, lambda: text, lambda: {"ok": not problems, "problems": problems})
        return finish(not problems)
    require_suffix(output, ".json")
    pipeline = load_pipeline(code)
    measures = {label: load(named[-1]) for label, named in equivalence.items()}
    with users_code("Verifying"):
        certificate = pipeline.verify(
            targets or None, sample=sample, equivalence=measures, seed=seed, store=store
        )
    click.echo(certificate.to_json() if as_json else certificate)
    if output:
        save(certificate.to_json(), output)
    return finish(certificate.ok)


@click.command()
@_code
@click.argument("label")
@store_option
@json_option
def adopt(code: str, label: str, store: str | None, as_json: bool) -> None:
    """Let earlier results count for code after a harmless edit."""
    adopted = load_pipeline(code).adopt(label, store=store)
    text = f"The results of {label!r} {'now' if adopted else 'already'} count for its code."
    emit(as_json, lambda: text, lambda: {"adopted": adopted})


COMMANDS = (run, plan, verify, adopt)
