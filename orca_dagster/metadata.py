"""What an asset's page shows about a materialisation."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import dagster as dg

import orca_core as orca
from orca_dagster.markup import escaped, markdown_table, picture, text
from orca_dagster.names import job_name

Metadata = dict[str, Any]
DESCRIPTION = (
    "preview",
    "provenance",
    "dagster/column_schema",
    "dagster/column_lineage",
    "orca/content_hash",
)
"""The entries that `describe` makes."""

_PREVIEW_ROWS = 5
_LINE_WIDTH = 1000


def counts(report: orca.NodeReport) -> Metadata:
    """What this run did. The UI plots the numbers over time."""
    found: Metadata = {"dagster/row_count": report.rows - report.failed}
    if report.kind == "function":
        found |= {"computed": report.computed, "cached": report.cached, "failed": report.failed}
        found["seconds_saved"] = round(float(report.seconds_saved), 2)
    if report.unmatched:
        found["unmatched"] = report.unmatched
    for name, lines in (("why", report.reasons), ("notes", report.notes)):
        if lines:
            found[name] = "; ".join(text(line, _LINE_WIDTH) for line in lines)
    return found


def describe(
    node: orca.Node, rows: orca.Published, inputs: Mapping[str, dg.AssetKey], url_prefix: str
) -> Metadata:
    """What a snapshot holds and where it came from. `inputs` has each input snapshot's asset."""
    lineage = {
        name: [dg.TableColumnDep(inputs[at], column) for at, column in origins if at in inputs]
        for name, origins in rows.column_lineage().items()
    }
    columns = [
        dg.TableColumn(name, str(type_), _origins(lineage[name]), tags={role: ""})
        for role, schema in zip(("tag", "data"), rows.schemas, strict=True)
        for name, type_ in schema.types.items()
    ]
    return {
        "preview": _preview(node, rows, url_prefix),
        "provenance": picture(rows.provenance_svg()),
        "dagster/column_schema": dg.TableSchema(columns),
        "dagster/column_lineage": dg.TableColumnLineage(lineage),
        "orca/content_hash": rows.content_hash.to_hex(),
    }


def _origins(deps: list[dg.TableColumnDep]) -> str | None:
    """A column's lineage in words, since the open-source UI does not draw it."""
    names = ", ".join(f"{dep.asset_key.to_user_string()}.{dep.column_name}" for dep in deps)
    return f"from {escaped(names, _LINE_WIDTH)}" if names else None


def _preview(node: orca.Node, rows: orca.Published, url_prefix: str) -> dg.MetadataValue[str]:
    """The first rows, each with a link that opens the trace job on that row."""
    job, first = job_name(node.pipeline or "", "trace"), rows.to_polars(_PREVIEW_ROWS)
    lines = []
    for row in first.iter_rows(named=True):
        where = {tag: None if row[tag] is None else str(row[tag]) for tag in rows.schemas[0]}
        config = {"ops": {"trace": {"config": {"label": node.label, "where": where}}}}
        query = quote(orca.redact(json.dumps(config, indent=2, ensure_ascii=False)), safe="")
        link = f"[trace]({url_prefix}/guess/{job}/playground/setup?config={query})"
        lines.append([link, *map(escaped, row.values())])
    return markdown_table(["", *map(escaped, first.columns)], lines)
