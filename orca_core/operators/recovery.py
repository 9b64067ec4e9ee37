"""Provenance for the rows of a user-defined operator.

An operator creates no values, so an output row is matched to the input rows that hold its values.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from orca_core.hashing.columns import digest_rows
from orca_core.model.frame import Column, Frame, Record
from orca_core.model.indexing import locate
from orca_core.model.records import copy_numbers, summarised
from orca_core.model.types import from_polars


def restored(columns: Mapping[str, Column], inputs: Sequence[Frame]) -> dict[str, Column]:
    """Give each column back the type that `to_polars` took from it, such as `File` or an enum."""

    def original(name: str, column: Column) -> Column:
        namesakes = [frame.columns[name] for frame in inputs if name in frame.columns]
        for given in (each.loaded() for each in namesakes if each.type != column.type):
            type_, shown = from_polars(given.type.to_polars(given.values))
            if type_ == column.type:
                at = locate(digest_rows([column.values], None), digest_rows([shown], None))
                if not (at.is_null() & column.values.is_not_null()).any():
                    return Column(given.type, given.values.gather(at))
        return column

    return {name: original(name, column) for name, column in columns.items()}


def with_records(output: Frame, inputs: Sequence[Frame]) -> Frame:
    """`output`, read as a source of its own, with the records of the input rows that it shows."""
    records = [
        replace(record, values=record.values.gather(rows))
        for frame in inputs
        for rows in [_matched(output, frame)]
        for record in summarised(frame).records
    ]
    own = Record(output.records[0].values)
    return replace(output, records=(*records, own)).sorted()


def with_cells(output: Frame, inputs: Sequence[Frame]) -> Frame:
    """`output`, where each column has the cells of its namesakes in the traced `inputs`."""
    rows = [_matched(output, frame) for frame in inputs]

    def traced(name: str, column: Column) -> Column:
        found = [
            cells.gather(at)
            for frame, at in zip(inputs, rows, strict=True)
            if name in _shared(output, frame) and (cells := frame.columns[name].cells) is not None
        ]
        found = [cells for cells in found if cells.dtype == found[0].dtype]
        return replace(column, cells=pl.select(pl.coalesce(found)).to_series() if found else None)

    return output.map_columns(traced)


def _shared(output: Frame, frame: Frame) -> list[str]:
    theirs = frame.columns
    return [n for n, c in output.columns.items() if n in theirs and theirs[n].type == c.type]


def _matched(output: Frame, frame: Frame) -> pl.Series:
    """For each output row, the row of `frame` that is equal in all shared columns, or null."""
    names = _shared(output, frame)
    if not names or not len(frame) or not len(output):
        return locate(output.identities(), output.identities().clear())
    ours, theirs = (
        digest_rows([f.columns[n].values for n in names], None) for f in (output, frame)
    )
    # Equal rows pair off in order; an output that repeats a row falls back on its first.
    paired = locate(*(digest_rows([d, copy_numbers([d])], None) for d in (ours, theirs)))
    return paired.fill_null(locate(ours, theirs))
