"""Tables and pictures for the UI. Users' text stays text, and secrets stay out."""

import base64
import re
from collections.abc import Iterable, Sequence

import dagster as dg
import polars as pl

import orca_core as orca

_CELL_WIDTH = 80
_LIST_ITEMS = 4
_TABLE_ROWS = 100
_TABLE_CELL_WIDTH = 2000


def text(value: object, width: int = _CELL_WIDTH) -> str:
    """A value as short text without secrets."""
    if isinstance(value, list) and len(value) > _LIST_ITEMS:
        value = f"{str(value[:_LIST_ITEMS])[:-1]}, … {len(value):,} items]"
    elif isinstance(value, float):
        value = f"{value:.6g}"
    whole = "null" if value is None else orca.redact(str(value))
    return whole if len(whole) <= width else whole[: width - 1] + "…"


def escaped(value: object, width: int = _CELL_WIDTH) -> str:
    """A value as one line of Markdown that has no markup."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", " ".join(text(value, width).split()))


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> dg.MetadataValue[str]:
    """A table of cells that are Markdown already."""
    lines = (header, ["---"] * len(header), *rows)
    return dg.MetadataValue.md("\n".join(f"| {' | '.join(line)} |" for line in lines))


def table(rows: pl.DataFrame) -> dg.TableMetadataValue:
    """The first rows of a frame, as a table that the UI shows as plain text."""
    records = [
        dg.TableRecord({name: text(value, _TABLE_CELL_WIDTH) for name, value in row.items()})
        for row in rows.head(_TABLE_ROWS).iter_rows(named=True)
    ]
    return dg.MetadataValue.table(records, dg.TableSchema([*map(dg.TableColumn, rows.columns)]))


def picture(svg: str) -> dg.MetadataValue[str]:
    """An SVG drawing as an image, in which no script can run."""
    encoded = base64.b64encode(orca.redact(svg).encode()).decode()
    return dg.MetadataValue.md(f"![provenance](data:image/svg+xml;base64,{encoded})")
