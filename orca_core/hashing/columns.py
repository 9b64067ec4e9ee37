"""The canonical encoding of rows, computed a column at a time.

Every cell becomes one or two 64-bit words, so a row has a fixed width and a whole table is
encoded by interleaving its columns.
"""

from collections.abc import Sequence

import polars as pl
import polars_hash as plh
import pyarrow as pa

from orca_core.errors import UnsupportedTypeError
from orca_core.hashing.values import hash_value

ROW_METHOD = "row_v1"
TABLE_METHOD = "table_v1"
DIGEST_FIELD = "__orca_digest"
"""A struct with this field stands for content kept elsewhere, and is hashed as that field."""

_SLICE_BYTES = 16 << 20
_WORD = 2**64
_SHIFT = pl.Series([_WORD], dtype=pl.UInt128)


def digest_rows(columns: Sequence[pl.Series], header: object, height: int = 0) -> pl.Series:
    """One UInt128 per row. `header` names the columns and their types.

    A column of one value counts for each of `height` rows.
    """
    height = height or min(map(len, columns), default=0)
    seed = hash_value(header).to_int() % _WORD
    size = sum(column.estimated_size() for column in columns if len(column) == height)
    step = max(1, int(height * _SLICE_BYTES // (size + 1)))
    if step >= height:
        return _rows(columns, height, seed)
    slices = (
        _rows(
            [c.slice(at, step) if len(c) > 1 else c for c in columns], min(step, height - at), seed
        )
        for at in range(0, height, step)
    )
    return pl.concat(slices, rechunk=True)


def hash_rows(columns: Sequence[pl.Series], header: object) -> pl.Series:
    """`digest_rows` as 16 big-endian bytes per row."""
    digests = digest_rows(columns, header, max(map(len, columns), default=1))
    return to_bytes(digests)


def sum_hashes(digests: pl.Series) -> int:
    """The sum of row hashes modulo 2**128: it ignores order, and is updated by difference."""
    if digests.dtype == pl.Binary:
        digests = digests.bin.reinterpret(dtype=pl.UInt128, endianness="big")
    return int(digests.sum()) % _WORD**2


def digest_cells(column: pl.Series) -> pl.Series:
    """The 16 bytes that stand for each value of a binary, list or struct column."""
    return _concatenated(_words(column), None)


def split_words(digests: pl.Series) -> list[pl.Series]:
    """The low and the high half of 128-bit integers, as Int64."""
    halves = [digests, digests // _SHIFT]
    return [half.cast(pl.Int64, wrap_numerical=True) for half in halves]


def join_words(low: pl.Series, high: pl.Series) -> pl.Series:
    """The inverse of `split_words`."""
    low, high = (half.reinterpret(signed=False).cast(pl.UInt128) for half in (low, high))
    return high * _SHIFT + low


def to_bytes(digests: pl.Series) -> pl.Series:
    """128-bit integers as 16 big-endian bytes each."""
    swapped = _concatenated(split_words(digests), None).bin.reinterpret(
        dtype=pl.UInt128, endianness="big"
    )
    return _concatenated(split_words(swapped), None)


def _rows(columns: Sequence[pl.Series], height: int, seed: int) -> pl.Series:
    if not height:
        return pl.Series(dtype=pl.UInt128)
    words = [_null_bits(columns[at : at + 63]) for at in range(0, len(columns) or 1, 63)]
    words += [word for column in columns for word in _words(column)]
    words = [word if len(word) == height else word.new_from_index(0, height) for word in words]
    return _xxh3(_concatenated(words, None), seed)


def _null_bits(columns: Sequence[pl.Series]) -> pl.Series:
    bits = pl.Series([0], dtype=pl.Int64)
    for position, column in enumerate(columns):
        if column.null_count():
            bits = column.is_null().cast(pl.Int64) * 2**position + bits
    return bits


def _words(column: pl.Series) -> list[pl.Series]:
    words = _present_words(column)
    if column.null_count():
        present = column.is_not_null().cast(pl.Int64)
        return [(word * present).fill_null(0) for word in words]
    return [word.fill_null(0) if word.null_count() else word for word in words]


def _present_words(column: pl.Series) -> list[pl.Series]:
    dtype = column.dtype
    if dtype.is_float():
        column = column.cast(pl.Float64)
        if (nan := column.is_nan()).any():
            column = column.set(nan.fill_null(False), float("nan"))
        return [column.reinterpret(dtype=pl.Int64)]
    if dtype in (pl.String, pl.Binary):
        return split_words(_xxh3(column))
    if dtype == pl.UInt128 or dtype.is_decimal():
        return split_words(column.to_physical().cast(pl.UInt128, wrap_numerical=True))
    if dtype.is_integer() or dtype in (pl.Boolean, pl.Date, pl.Datetime):
        return [column.to_physical().cast(pl.Int64)]
    if dtype == pl.List:
        return split_words(_lists(column))
    if dtype == pl.Struct:
        if DIGEST_FIELD not in column.struct.fields:
            return split_words(_rows(column.struct.unnest().get_columns(), len(column), 0))
        digest = column.struct.field(DIGEST_FIELD)
        if digest.dtype == pl.Binary:
            digest = digest.bin.reinterpret(dtype=pl.UInt128, endianness="little")
        return _present_words(digest)
    raise UnsupportedTypeError(f"Cannot hash a column of type {dtype}.")


def _lists(column: pl.Series) -> pl.Series:
    items = column.explode(empty_as_null=False, keep_nulls=False)
    lengths = column.list.len().fill_null(0).cast(pl.Int64)
    starts = pl.concat([pl.Series([0], dtype=pl.Int64), lengths.cum_sum()], rechunk=True)
    cells = _concatenated(_words(items), starts)
    nulls = _concatenated([items.is_null().cast(pl.Int8)], starts)
    return _rows([cells, nulls], len(column), 0)


def _concatenated(words: Sequence[pl.Series], starts: pl.Series | None) -> pl.Series:
    """The bytes of `words`, row after row, cut at the rows `starts` (by default, at every row)."""
    flat = words[0]
    if len(words) > 1:
        table = pl.DataFrame([word.alias(str(at)) for at, word in enumerate(words)])
        flat = table.select(pl.concat_arr(pl.all()).explode(empty_as_null=False)).to_series()
    values = flat.rechunk().to_arrow()
    size = values.type.byte_width
    if starts is None:
        starts = pl.int_range(len(words[0]) + 1, eager=True)
    offsets = (starts * (size * len(words))).to_arrow().buffers()[1]
    data = values.buffers()[1].slice(values.offset * size)
    return pl.Series(
        pa.Array.from_buffers(pa.large_binary(), len(starts) - 1, [None, offsets, data])
    )


def _xxh3(column: pl.Series, seed: int = 0) -> pl.Series:
    return column.to_frame("v").select(plh.col("v").nchash.xxh3_128(seed=seed)).to_series()
