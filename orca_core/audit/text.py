"""Values and rows as text, for answers that mix columns of many types."""

import polars as pl

from orca_core.model.display import Figure, Table, counted, printable
from orca_core.model.frame import Column, Frame
from orca_core.model.indexing import repeated
from orca_core.model.records import as_text
from orca_core.model.selection import Where, listed, matches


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


def unmatched(frame: Frame, where: Where | None) -> list[str]:
    """A line for each entry of `where` that no row has, with some values that rows do have."""
    lines = []
    for name, wanted in (where or {}).items():
        if len(frame) and not matches(frame, {name: wanted}).any():
            some = spelled(frame.slice(0, 100).column(name)).unique(maintain_order=True).head(5)
            examples = ", ".join(printable(repr(each), 40) for each in some)
            asked = " or ".join(map(repr, listed(wanted)))
            lines.append(f"No row's {name!r} is {asked}. It has values such as {examples}.")
    return lines


def table_from(title: str, rows: pl.DataFrame, total: int, widest: int | None) -> Table:
    """A table to print, of the first `rows` out of `total`."""

    def cell(value: object) -> str:
        if isinstance(value, int | float) and not isinstance(value, bool):
            return Figure(f"{value:.6g}" if isinstance(value, float) else value)
        return "null" if value is None else printable(str(value), widest)

    more = [f"and {counted(total - len(rows), 'more row')}"] if total > len(rows) else []
    return title, rows.columns, [list(map(cell, row)) for row in rows.iter_rows()], more
