"""Sorting, matching and gathering of bare Series.

Columns get positional names here, since Polars reads some of the names that users give as patterns.
"""

from collections.abc import Sequence

import polars as pl

INDEX = pl.get_index_type()


def table_of(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """A frame whose columns are named by position."""
    return pl.DataFrame([column.alias(str(at)) for at, column in enumerate(columns)])


def positions(count: int) -> pl.Series:
    """0, 1, ... `count` - 1."""
    return pl.int_range(count, dtype=INDEX, eager=True)


def repeated(value: object, count: int, dtype: pl.DataType | type[pl.DataType]) -> pl.Series:
    """`count` times `value`."""
    return pl.repeat(value, count, dtype=dtype, eager=True)  # type: ignore[call-overload,no-any-return]


def order_by(keys: Sequence[pl.Series]) -> pl.Series:
    """The stable permutation that sorts by `keys`, nulls last."""
    table = table_of(keys)
    return table.select(
        pl.arg_sort_by(table.columns, nulls_last=True, maintain_order=True)
    ).to_series()


def ascends(keys: Sequence[pl.Series]) -> bool:
    """A quick test that is true only if the rows are sorted by `keys` with no two equal."""
    if not keys or any(key.null_count() or key.dtype.is_nested() for key in keys):
        return False
    less = None
    for key in reversed(keys):
        before, after = key[:-1], key[1:]
        less = before < after if less is None else (before < after) | ((before == after) & less)
    return less is not None and bool(less.all())


def run_starts(keys: Sequence[pl.Series], height: int) -> pl.Series:
    """For each row, whether its keys differ from those of the row before."""
    differs = repeated(False, max(height - 1, 0), pl.Boolean)
    for key in keys:
        differs = differs | key[1:].ne_missing(key[:-1])
    return pl.concat([pl.Series([True]), differs], rechunk=True).head(height)


def locate(keys: pl.Series, among: pl.Series) -> pl.Series:
    """For each key, a position of that key in `among`, or null.

    Keys that stand at the same position in both are not searched for, so the cost follows the
    difference between two versions of one column.
    """
    if not len(among) or not len(keys):
        return repeated(None, len(keys), INDEX)
    if len(keys) != len(among):
        return _search(keys, among)
    moved = (keys != among).fill_null(True).arg_true()
    found = positions(len(keys))
    return found.scatter(moved, _search(keys.gather(moved), among)) if len(moved) else found


def _search(keys: pl.Series, among: pl.Series) -> pl.Series:
    candidates = among.to_frame("key").with_row_index("at")
    if len(keys) * 4 < len(among):
        candidates = candidates.filter(among.is_in(keys.implode()))
    if candidates["key"].n_unique() < len(candidates):
        candidates = candidates.unique("key", keep="first")
    return keys.to_frame("key").join(candidates, "key", "left", maintain_order="left")["at"]
