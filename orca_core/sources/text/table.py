"""From the rows below a header to the typed table: the steps that files and workbooks share."""

from collections.abc import Callable, Mapping

import polars as pl

from orca_core.errors import SourceError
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


def _refuse_second_header(header: Row, body: pl.DataFrame, place: Callable[[int], str]) -> None:
    """Files that were put end to end leave one. In a single column, it may well be a value."""
    same = pl.repeat(sum(map(bool, header)) > 1, body.height, eager=True)
    for name, text in zip(header, body, strict=False):
        if name and same.any():
            same &= text.eq_missing(name)
    if same.any():
        raise SourceError(f"{place(same.arg_true()[0])} repeats the header. Delete it.")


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
    _refuse_second_header(header, body, place)
    for name, position in names.unnamed(header, positions).items():
        if not blank_rows(body[:, [position]]).all():
            positions[name] = position
    grid = Grid(body, positions, notation, place, stored_numbers)
    filled = ~blank_rows(body)
    if filled.any():
        refuse_totals(grid, filled.arg_true()[-1], types)
    table = pl.DataFrame(typed_columns(grid, names.tags, types))
    return table if filled.all() or not positions else table.filter(filled)
