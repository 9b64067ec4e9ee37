"""Users' tables, in whatever library they hold them, as typed columns."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import polars as pl
import pyarrow as pa

from orca_core.errors import InputValidationError, UnsupportedTypeError, choices
from orca_core.model.frame import Column, check_names
from orca_core.model.types import Type, cast, from_polars, infer_type, type_of_arrow

_COLUMNS = (Column, pl.Series, pa.Array, pa.ChunkedArray)


def columns_of(
    data: Any,
    types: Mapping[str, Type] | None = None,
    wanted: Iterable[str] | None = None,
    expected: Iterable[str] = (),
) -> dict[str, Column]:
    """The columns of a Polars, Arrow or pandas table, a dict of lists, or an iterable of dicts.

    `types` overrides inference, and `wanted` leaves other columns unread. A list of no rows has
    those columns and the `expected` ones.
    """
    types = types or {}
    raw = _raw_columns(data, [*expected, *(wanted or ()), *types])
    for name in (*(wanted := list(wanted or raw)), *types):
        if name not in raw:
            raise InputValidationError(f"No column {name!r}. {choices(name, raw)}")
    check_names(wanted)
    columns = {}
    for name in wanted:
        with _blamed(name):
            columns[name] = _column(raw[name], types.get(name))
    if len({len(column.values) for column in columns.values()}) > 1:
        lengths = {name: len(column.values) for name, column in columns.items()}
        raise InputValidationError(f"The columns differ in length: {lengths}.")
    return columns


def _raw_columns(data: Any, expected: list[str]) -> Mapping[str, Any]:
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if isinstance(data, pl.DataFrame):
        return {series.name: series for series in data.get_columns()}
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        data = data.reset_index(drop=not any(data.index.names))
        check_names(list(data.columns))
        return {name: _from_pandas(data[name]) for name in data.columns}
    if isinstance(data, pa.Table | pa.RecordBatch):
        check_names(data.column_names)
        return dict(zip(data.column_names, data.columns, strict=True))
    if isinstance(data, Mapping):
        return {name: _listed(name, values) for name, values in data.items()}
    rows = list(data) if isinstance(data, Iterable) else [data]
    if odd := [type(row).__name__ for row in rows if not isinstance(row, Mapping)]:
        raise InputValidationError(f"Expected a table, or rows as dicts, but got {odd[0]}.")
    names = dict.fromkeys(name for row in rows for name in row) if rows else expected
    return {name: [row.get(name) for row in rows] for name in names}


def _listed(name: str, values: Any) -> Any:
    if isinstance(values, _COLUMNS):
        return values
    # Text would be split into letters, a dict would lose its values, and a set has no order.
    if isinstance(values, str | bytes | Mapping | set | frozenset) or not isinstance(
        values, Iterable
    ):
        raise InputValidationError(
            f"Column {name!r} takes a list of values, not {type(values).__name__}. "
            "Give a dict of lists, or a list with a dict for each row."
        )
    return list(values)


def _from_pandas(series: Any) -> Any:
    if series.dtype != object:
        return pa.Array.from_pandas(series)
    absent = series.isna().tolist()
    return [None if gone else value for value, gone in zip(series.tolist(), absent, strict=True)]


def _column(values: Any, declared: Type | None) -> Column:
    if isinstance(values, Column):
        type_, series = values.type, values.values
    elif isinstance(values, pl.Series):
        type_, series = from_polars(values)
    elif isinstance(values, list):
        if declared and not (checked := declared.convert(values))[1]:
            return Column(declared, checked[0])
        type_ = infer_type(values)
        series = type_.from_python(values)
    else:
        type_ = type_of_arrow(values.type)
        series = type_.from_arrow(values)
    if declared:
        series, misfits = cast(series, type_, declared)
        if misfits:
            raise UnsupportedTypeError(f"Row {min(misfits)}: {misfits[min(misfits)]}")
    return Column(declared or type_, series.rechunk())


@contextmanager
def _blamed(name: str) -> Iterator[None]:
    try:
        yield
    except UnsupportedTypeError as error:
        raise UnsupportedTypeError(f"Column {name!r}: {error}") from None
