"""Taking list and struct columns apart and putting them together, without touching a value.

Nothing here calls `pa.array` or `pa.scalar`: either would import pandas, which takes a second.
"""

from collections.abc import Collection, Mapping

import polars as pl
import pyarrow as pa

from orca_core.model.nested import flatten, nest, null_where

MAX_OFFSET = 2**31 - 1


def plain_layout(array: pa.Array) -> pa.Array:
    """The values of a dictionary, run-end or extension array."""
    if isinstance(array, pa.DictionaryArray):
        values = array.dictionary
        if pa.types.is_string_view(values.type):  # `take` has no kernel for views
            values = values.cast(pa.large_string())
        return plain_layout(values.take(array.indices))
    if isinstance(array, pa.RunEndEncodedArray):
        from pyarrow.compute import run_end_decode  # slow to import

        return plain_layout(run_end_decode(array))
    return plain_layout(array.storage) if isinstance(array, pa.ExtensionArray) else array


def as_arrow(array: pa.Array, type: pa.DataType) -> pa.Array:
    """Cast an array. One that needs no cast does not load Arrow's kernels."""
    return array if array.type == type else array.cast(type)


def blank(series: pl.Series, rows: Collection[int]) -> pl.Series:
    """The column with nulls at the given rows."""
    if not rows:
        return series
    return series.gather(pl.int_range(len(series), eager=True).scatter(sorted(rows), None))


def split_list(series: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The length of each list (null for a null list), and all their elements."""
    return series.list.len(), flatten(series)


def offsets(lengths: pl.Series) -> pl.Series:
    """Where each list starts among the elements, and where the last one ends."""
    return pl.concat([pl.Series([0]), lengths.fill_null(0).cast(pl.Int64)]).cum_sum()


def owners(lengths: pl.Series) -> pl.Series:
    """The row of each element."""
    rows = pl.int_range(len(lengths), eager=True)
    return flatten(pl.select(pl.lit(rows).repeat_by(lengths.fill_null(0))).to_series())


def null_mask(series: pl.Series) -> pa.Array | None:
    """The nulls of a column, as the `mask` of Arrow's constructors."""
    return series.is_null().to_arrow() if series.has_nulls() else None


def arrow_list(lengths: pl.Series, elements: pa.Array) -> pa.Array:
    """Cut Arrow elements into lists."""
    bounds, mask = offsets(lengths), null_mask(lengths)
    if len(elements) > MAX_OFFSET:
        return pa.LargeListArray.from_arrays(bounds.to_arrow(), elements, mask=mask)
    return pa.ListArray.from_arrays(bounds.cast(pl.Int32).to_arrow(), elements, mask=mask)


def join_list(lengths: pl.Series, elements: pl.Series) -> pl.Series:
    """The inverse of `split_list`."""
    return nest(elements, lengths).alias(lengths.name)


def split_struct(series: pl.Series) -> list[pl.Series]:
    """The fields of a struct column, in order."""
    return series.struct.unnest().get_columns()


def join_struct(fields: Mapping[str, pl.Series], present: pl.Series) -> pl.Series:
    """A struct column with the name of `present`, null where that is false."""
    return null_where(pl.DataFrame(dict(fields)).to_struct(present.name), ~present)
