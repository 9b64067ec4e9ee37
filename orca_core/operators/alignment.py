"""Bringing columns of several inputs to one form, so that they can be compared or stacked."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from orca_core.errors import InputValidationError
from orca_core.hashing.columns import digest_rows
from orca_core.model.frame import Column, Frame
from orca_core.model.indexing import nulls
from orca_core.model.nested import flatten, nest, null_where
from orca_core.model.types import cast, common_type


def in_canonical_order(inputs: Sequence[Frame]) -> list[Frame]:
    """Commuting inputs in an order that wiring does not affect, the finest-grained first."""
    return sorted(
        inputs,
        key=lambda f: (-len(f.tags), sorted(f.tags), sorted(f.data), [r.scope for r in f.records]),
    )


def unified(name: str, columns: Sequence[Column]) -> list[Column]:
    """Columns of one name, cast without loss to one type."""
    type_ = columns[0].type
    for column in columns[1:]:
        if (common := common_type(type_, column.type)) is None:
            raise InputValidationError(
                f"Column {name!r} holds {type_} in one input and {column.type} in another. "
                "Give both one type, for example with schema= on a source."
            )
        type_ = common
    result = []
    for column in columns:
        if column.type != type_:
            values, misfits = cast(column.loaded().values, column.type, type_)
            if misfits:
                raise InputValidationError(f"Column {name!r}: {next(iter(misfits.values()))}")
            column = replace(column, values=values, load=None)
        result.append(replace(column, type=type_))
    return result


def key_of(column: Column) -> pl.Series:
    """What a column is matched on. A null matches nothing."""
    if not (column.type.wide or column.values.dtype.is_nested()):
        return column.values
    return null_where(digest_rows([column.values], None), column.values.is_null())


def stacked(columns: Sequence[Column]) -> Column:
    """The values of columns of one type, one column after the other."""
    first = columns[0]
    if not all(c.load == first.load and c.values.dtype == first.values.dtype for c in columns):
        columns = [column.loaded() for column in columns]
    cells = None
    if traced := [column.cells for column in columns if column.cells is not None]:
        deepest = max((c.dtype for c in traced), key=lambda dtype: str(dtype).count("List"))
        cells = pl.concat([_spread(c.cells, c.values, deepest) for c in columns], rechunk=True)
    return replace(
        columns[0],
        values=pl.concat([column.values for column in columns], rechunk=True),
        cells=cells,
        origins=frozenset().union(*(column.origins for column in columns)),
    )


def owners(lengths: pl.Series) -> pl.Series:
    """For each item of lists of these lengths, the position of its list."""
    items = pl.int_ranges(lengths.fill_null(0), dtype=pl.UInt32, eager=True).to_frame("item")
    return items.with_row_index("list").explode("item", empty_as_null=False)["list"]


def _spread(cells: pl.Series | None, values: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Cells of type `dtype`: a list that is one cell lends that cell to each of its items."""
    if cells is None:
        return nulls(dtype, len(values))
    if cells.dtype == dtype or not isinstance(dtype, pl.List):
        return cells
    lengths = values.list.len()
    items = flatten(cells) if cells.dtype == pl.List else cells.gather(owners(lengths))
    return nest(_spread(items, flatten(values), dtype.inner), lengths)  # type: ignore[arg-type]
