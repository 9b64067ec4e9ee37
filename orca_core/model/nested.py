"""Column-wise access to the values inside lists and structs."""

from collections.abc import Callable, Sequence

import polars as pl
import pyarrow as pa

from orca_core.hashing.columns import series_of

Leaf = Callable[[pl.DataType], bool]


def flatten(lists: pl.Series) -> pl.Series:
    """All items of all lists."""
    return lists.explode(empty_as_null=False, keep_nulls=False)


def nest(items: pl.Series, lengths: pl.Series) -> pl.Series:
    """Cut `items` into consecutive lists; a null length gives a null list."""
    ends = lengths.fill_null(0).cast(pl.Int64).cum_sum()
    offsets = pl.concat([pl.Series([0], dtype=pl.Int64), ends], rechunk=True).to_arrow()
    mask = lengths.is_null().rechunk().to_arrow() if lengths.null_count() else None
    values = items.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    return series_of(pa.LargeListArray.from_arrays(offsets, values, mask=mask)).alias(items.name)


def null_where(column: pl.Series, mask: pl.Series) -> pl.Series:
    """`column`, with nulls where `mask` is true."""
    if not mask.any():
        return column
    return pl.select(pl.when(~mask).then(column)).to_series().alias(column.name)


def has_leaf(dtype: pl.DataType, is_leaf: Leaf) -> bool:
    """Whether `dtype` is, or holds, a type that `is_leaf` accepts."""
    if is_leaf(dtype):
        return True
    if isinstance(dtype, pl.List):
        return has_leaf(dtype.inner, is_leaf)  # type: ignore[arg-type]
    return isinstance(dtype, pl.Struct) and any(
        has_leaf(field.dtype, is_leaf)  # type: ignore[arg-type]
        for field in dtype.fields
    )


def map_leaves(column: pl.Series, is_leaf: Leaf, fn: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Replace each part of `column` whose type `is_leaf` accepts; `fn` sees it flattened."""
    if is_leaf(column.dtype):
        return fn(column).alias(column.name)
    if not has_leaf(column.dtype, is_leaf):
        return column
    if column.dtype == pl.List:
        return nest(map_leaves(flatten(column), is_leaf, fn), column.list.len())
    fields = [map_leaves(field, is_leaf, fn) for field in column.struct.unnest().get_columns()]
    return null_where(with_fields(column, fields), column.is_null())


def with_fields(like: pl.Series, fields: Sequence[pl.Series]) -> pl.Series:
    """A struct column of these fields, under the names that `like` has."""
    return pl.DataFrame(dict(zip(like.struct.fields, fields, strict=True))).to_struct(like.name)
