"""Printing and writing rows. This imports Polars, so commands import it only when they run."""

import json
from dataclasses import replace
from pathlib import Path

import polars as pl

from orca_core.audit.lineage import Lineage
from orca_core.audit.provenance import published
from orca_core.audit.text import table_from
from orca_core.cli.common import destination, emit, plain, save
from orca_core.errors import InputValidationError
from orca_core.model import views
from orca_core.model.display import text_table
from orca_core.model.frame import Frame
from orca_core.store.store import Store

_FORMULA = r"^(\s*[=+\-@]|[\t\r\n])"


def shown(limit: int | None, as_json: bool) -> int | None:
    """How many rows to print."""
    return 20 if limit is None and not as_json else limit


def emit_rows(
    title: str,
    rows: pl.DataFrame,
    limit: int | None,
    as_json: bool,
    total: int | None = None,
    widest: int | None = 80,
) -> None:
    """Print the first rows, of `total` if these are not all, with text cut to `widest`."""
    first = rows[: shown(limit, as_json)]
    emit(
        as_json,
        lambda: text_table(*table_from(title, first, total or len(rows), widest)),
        first.to_dicts,
    )


def nodes_of(store: Store) -> pl.DataFrame:
    """Each published node's name, kind and number of rows."""
    lineage = Lineage(store.replay())
    rows = [
        (f"{pipeline}/{label}", lineage.parts(snapshot)[0].kind, snapshot.rows)
        for (pipeline, label), snapshot in sorted(published(store, lineage).items())
    ]
    return pl.DataFrame(rows, ["node", "kind", "rows"], orient="row")


def only(frame: Frame, columns: tuple[str, ...]) -> Frame:
    """The tags and some columns, or with none everything."""
    data = {name: frame.column(name) for name in columns if name not in frame.tags}
    return replace(frame, data=data) if columns else frame


def write_table(frame: Frame, path: str) -> Path:
    """Write the rows in the format that the path ends in."""
    match Path(path).suffix.lower():
        case ".parquet":
            views.to_polars(frame).write_parquet(destination(path))
        case ".json":
            save(json.dumps(plain(views.to_polars(frame).to_dicts())), path)
        case ".csv":
            _write_csv(views.to_polars(frame), destination(path))
        case _:
            raise InputValidationError(
                f"{path!r} should end in .csv, .parquet or .json, or name tags in braces."
            )
    return Path(path)


def _write_csv(rows: pl.DataFrame, target: Path) -> None:
    """Text is quoted, and gets an apostrophe where a spreadsheet would take it for a formula."""
    header = _as_cells(pl.Series(rows.columns)).to_list()
    if len(set(header)) < len(header):
        raise InputValidationError(f"In CSV, two of the columns {header} would share a name.")
    columns = [_as_cells(values).alias(name) for name, values in zip(header, rows, strict=True)]
    # Excel takes a file with no byte order mark for the system's legacy encoding.
    pl.DataFrame(columns).write_csv(target, include_bom=True, quote_style="non_numeric")


def _as_cells(values: pl.Series) -> pl.Series:
    if values.dtype.is_nested():
        texts = [
            v if v is None else json.dumps(plain(v), ensure_ascii=False) for v in values.to_list()
        ]
        return pl.Series(texts, dtype=pl.String)
    if values.dtype in (pl.Binary, pl.Duration, pl.Object):
        values = pl.Series(list(map(plain, values)), dtype=pl.String)
    if values.dtype in (pl.String, pl.Categorical, pl.Enum):
        return values.cast(pl.String).str.replace(_FORMULA, "'$1")
    return values
