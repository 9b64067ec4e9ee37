"""From the rows below a header to the typed table: the steps that files and workbooks share."""

from collections.abc import Callable, Mapping

import polars as pl

from orca_core.sources.text.cells import refuse_totals, typed_columns
from orca_core.sources.text.grid import Grid, Notation
from orca_core.sources.text.header import Names, Row


def blank_rows(cells: pl.DataFrame) -> pl.Series:
    """Mark the rows that hold nothing but spaces."""
    blank = pl.repeat(True, cells.height, eager=True)
    for text in cells:
        blank &= text.str.strip_chars().fill_null("") == ""
        if not blank.any():
            break
    return blank


def build_table(
    header: Row,
    body: pl.DataFrame,
    place: Callable[[int], str],
    names: Names,
    types: Mapping[str, pl.DataType],
    notation: Notation,
    stored_numbers: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """Name, select and type the columns of `body`. To `place`, the header is row -1."""
    positions = names.select(header, place(-1))
    for name, position in names.unnamed(header, positions).items():
        if not blank_rows(body[:, [position]]).all():
            positions[name] = position
    grid = Grid(body, positions, notation, place, stored_numbers)
    filled = ~blank_rows(body)
    if filled.any():
        refuse_totals(grid, filled.arg_true()[-1], types)
    table = pl.DataFrame(typed_columns(grid, names.tags, types))
    return table if filled.all() or not positions else table.filter(filled)
