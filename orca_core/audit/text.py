"""Values and rows as text, for answers that mix columns of many types."""

import polars as pl

from orca_core.model.display import Figure, Table, counted, printable
from orca_core.model.frame import Column, Frame
from orca_core.model.indexing import repeated
from orca_core.model.records import as_text


def spelled(column: Column) -> pl.Series:
    """Each value as text that loses nothing of a number."""
    values = column.loaded().values
    return values.cast(pl.String) if values.dtype.is_float() else as_text(values, column.type)


def tag_text(frame: Frame) -> pl.Series:
    """Each row's tags, such as `subject=3,trial=1`."""
    parts = [f"{name}=" + spelled(c).fill_null("null") for name, c in frame.tags.items()]
    if not parts:
        return repeated("", len(frame), pl.String)
    return pl.select(pl.concat_str(parts, separator=",")).to_series()


def table_from(title: str, rows: pl.DataFrame, total: int, widest: int | None) -> Table:
    """A table to print, of the first `rows` out of `total`."""

    def cell(value: object) -> str:
        if isinstance(value, int | float) and not isinstance(value, bool):
            return Figure(f"{value:.6g}" if isinstance(value, float) else value)
        return "null" if value is None else printable(str(value), widest)

    more = [f"and {counted(total - len(rows), 'more row')}"] if total > len(rows) else []
    return title, rows.columns, [list(map(cell, row)) for row in rows.iter_rows()], more
