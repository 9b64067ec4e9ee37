"""Sorting, matching and gathering of bare Series.

Columns get positional names here, since Polars reads some of the names that users give as patterns.
"""

from collections.abc import Callable, Iterator, Sequence

import polars as pl

from orca_core.hashing.columns import digest_rows, series_of
from orca_core.model.nested import null_where, with_fields

INDEX = pl.get_index_type()
_SAMPLE, _STRIDE = 4096, 16


def table_of(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """A frame whose columns are named by position."""
    return pl.DataFrame([column.alias(str(at)) for at, column in enumerate(columns)])


def positions(count: int) -> pl.Series:
    """0, 1, ... `count` - 1."""
    return pl.int_range(count, dtype=INDEX, eager=True)


def repeated(value: object, count: int, dtype: pl.DataType | type[pl.DataType]) -> pl.Series:
    """`count` times `value`."""
    return pl.Series([value], dtype=dtype).new_from_index(0, count)


def nulls(dtype: pl.DataType, count: int = 0) -> pl.Series:
    """`count` nulls. Polars is slow to build even an empty Series of a nested type."""
    return pl.Series([None]).cast(dtype).new_from_index(0, count)


def order_by(keys: Sequence[pl.Series]) -> pl.Series:
    """The stable permutation that sorts by `keys`, nulls last."""
    # The sort is stable, so trailing keys that are already in order need not take part.
    settled = max(_ascending_tails(keys, strictly=False), default=0)
    if settled == len(keys):
        return positions(len(keys[0]))
    table = table_of(keys[: len(keys) - settled])
    names = table.columns
    if len(table) > _SAMPLE and table.sample(_SAMPLE, seed=0).n_unique() < _SAMPLE * 0.8:
        # Few distinct keys: collecting each one's rows is several times faster than sorting rows.
        groups = table.with_row_index("at").group_by(names).agg("at")
        return groups.sort(names, nulls_last=True)["at"].explode()
    return table.select(pl.arg_sort_by(names, nulls_last=True, maintain_order=True)).to_series()


def sort_keys(columns: Sequence[pl.Series]) -> list[pl.Series]:
    """Plainer keys for these columns: a list sorts by its first item, a struct by its fields."""
    keys = []
    for column in columns:
        if column.dtype == pl.List:
            keys += sort_keys([column.list.first()])
        elif column.dtype == pl.Struct:
            keys += sort_keys(column.struct.unnest().get_columns())
        else:
            keys.append(column)
    return keys


def with_rows(
    columns: Sequence[pl.Series], choose: Callable[[pl.DataFrame], pl.DataFrame]
) -> list[pl.Series]:
    """Choose rows of all columns at once. `choose` may repeat rows, but makes up none.

    Structs go field by field, which is many times faster. A record's fields are usually the very
    memory of the tags, and are then chosen only once.
    """
    parts = [[_by_memory(piece) for piece in _apart(column)] for column in columns]
    distinct = dict(pair for part in parts for pair in part)
    chosen = dict(zip(distinct, choose(table_of(list(distinct.values()))), strict=True))
    return [
        _together([chosen[memory] for memory, _ in part], column)
        for column, part in zip(columns, parts, strict=True)
    ]


def rows_at(table: pl.DataFrame, at: pl.Series) -> pl.DataFrame:
    """`table[at]`, for which Polars would first copy every struct column whole."""
    columns = with_rows(table.get_columns(), lambda pieces: pieces[at])
    return pl.DataFrame(list(map(pl.Series.alias, columns, table.columns)))


def _by_memory(column: pl.Series) -> tuple[object, pl.Series]:
    """A key that columns of one length share only if they are one, and what keeps it valid."""
    plain = column.dtype == pl.Int64 and column.n_chunks() == 1 and not column.has_nulls()
    if not plain or len(column) < _SAMPLE:
        return id(column), column
    array = column.to_arrow()
    return (array.buffers()[1].address, array.offset), series_of(array)


def _apart(column: pl.Series) -> list[pl.Series]:
    if column.dtype != pl.Struct or len(column) < _SAMPLE:
        return [column]
    return [*column.struct.unnest(), *([column.is_null()] if column.has_nulls() else [])]


def _together(pieces: list[pl.Series], like: pl.Series) -> pl.Series:
    if like.dtype != pl.Struct or len(like) < _SAMPLE:
        return pieces[0]
    count = len(like.struct.fields)
    whole = with_fields(like, pieces[:count])
    return null_where(whole, pieces[count]) if like.has_nulls() else whole


def ascends(keys: Sequence[pl.Series]) -> bool:
    """A quick test that is true only if the rows are sorted by `keys` with no two equal."""
    return len(keys) in _ascending_tails(keys, strictly=True)


def _ascending_tails(keys: Sequence[pl.Series], *, strictly: bool) -> Iterator[int]:
    """Each number of trailing keys by which the rows are sorted. It stops at nulls and nesting."""
    less = pl.Series([not strictly])
    for count, key in enumerate(reversed(keys), 1):
        if key.has_nulls() or key.dtype.is_nested():
            return
        before, after = key[:-1], key[1:]
        less = (before < after) | ((before == after) & less)
        if less.all():
            yield count


def run_starts(keys: Sequence[pl.Series], height: int) -> pl.Series:
    """For each row, whether its keys differ from those of the row before."""
    starts = repeated(False, max(height - 1, 0), pl.Boolean)
    for key in keys:
        starts |= key[1:].ne_missing(key[:-1])
    return pl.concat([pl.Series([True]), starts], rechunk=True).head(height)


def differs(before: pl.DataFrame, after: pl.DataFrame) -> pl.Series:
    """For each row of two tables of one shape, whether it is not exactly the same in both."""
    found = repeated(False, len(before), pl.Boolean)
    for old, new in zip(before, after, strict=True):
        has_nulls = old.has_nulls() or new.has_nulls()
        if old.dtype == pl.Struct:
            found |= old.is_null() != new.is_null() if has_nulls else False
            found |= differs(old.struct.unnest(), new.struct.unnest())
        elif old.dtype == pl.List:
            found |= digest_rows([old], None) != digest_rows([new], None)
        elif old.dtype.is_float():  # by bits: Polars takes 0.0 and -0.0 for equal
            bits = pl.Int64 if old.dtype == pl.Float64 else pl.Int32
            found |= old.reinterpret(dtype=bits).ne_missing(new.reinterpret(dtype=bits))
        else:
            found |= old.ne_missing(new) if has_nulls else old != new
    return found


def distinct_count(rows: pl.Series, height: int) -> int:
    """How many of the positions below `height` are among `rows`."""
    if rows.is_sorted():
        return len(rows) - int((rows[1:] == rows[:-1]).sum())
    return int(repeated(0, height, pl.UInt8).scatter(rows, 1).sum())


def locate(keys: pl.Series, among: pl.Series) -> pl.Series:
    """For each key, a position of that key in `among`, or null.

    The two are mostly versions of one column. So each key is first tried at its own position, then
    as far from it as a key shortly before was found, and only the rest are searched for.
    """
    if not len(among) or not len(keys):
        return repeated(None, len(keys), INDEX)
    at, shared = positions(len(keys)), min(len(keys), len(among))
    wrong = (keys.head(shared) != among.head(shared)).fill_null(True).arg_true()
    if len(wrong) > max(len(keys) // _STRIDE, _SAMPLE):
        probes = _search(keys.gather_every(_STRIDE), among).forward_fill().fill_null(0)
        at = (probes.gather(at // _STRIDE) + at % _STRIDE).clip(upper_bound=len(among) - 1)
        wrong = (keys != among.gather(at)).fill_null(True).arg_true()
    else:
        wrong.append(at.slice(shared))
    return at.scatter(wrong, _search(keys.gather(wrong), among)) if len(wrong) else at


def _search(keys: pl.Series, among: pl.Series) -> pl.Series:
    candidates = among.to_frame("key").with_row_index("at")
    if len(keys) * 4 < len(among):
        candidates = candidates.filter(among.is_in(keys.implode()))
    if candidates["key"].n_unique() < len(candidates):
        candidates = candidates.unique("key", keep="first")
    return keys.to_frame("key").join(candidates, "key", "left", maintain_order="left")["at"]
