"""The canonical encoding of rows, computed a column at a time.

Every cell becomes one or two 64-bit words, so a row has a fixed width and a whole table is
encoded by interleaving its columns.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from types import SimpleNamespace

import polars as pl
import polars_hash as plh
import pyarrow as pa

from orca_core.errors import UnsupportedTypeError
from orca_core.hashing.values import hash_value

ROW_METHOD = "row_v1"
TABLE_METHOD = "table_v1"
DIGEST_FIELD = "__orca_digest"
"""A struct with this field stands for content kept elsewhere, and is hashed as that field."""

_SLICE_BYTES = 6 << 20
_WORD = 2**64
_SHIFT = pl.lit(_WORD, pl.UInt128)
_LONG = 100_000


def digest_rows(columns: Sequence[pl.Series], header: object, height: int = 0) -> pl.Series:
    """One UInt128 per row. `header` names the columns and their types.

    A column of one value counts for each of `height` rows.
    """
    height = height or min(map(len, columns), default=0)
    seed = hash_value(header).to_int() % _WORD
    size = sum(column.estimated_size() for column in columns if len(column) == height)
    step = max(1, int(height * _SLICE_BYTES * (1 + len(columns) // 32) // (size + 1)))
    if step >= height:
        return _rows(columns, height, seed)

    def part(at: int) -> pl.Series:
        sliced = [column.slice(at, step) if len(column) > 1 else column for column in columns]
        return _rows(sliced, min(step, height - at), seed)

    with ThreadPoolExecutor(min(pl.thread_pool_size(), 8), "orca-hash") as pool:
        return pl.concat(pool.map(part, range(0, height, step)), rechunk=True)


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
    return _cut(_encoded([column], len(column), null_bits=False), len(column))


def split_words(digests: pl.Series) -> list[pl.Series]:
    """The low and the high half of 128-bit integers, as Int64."""
    return _evaluated([digests], _halves).get_columns()


def join_words(low: pl.Series, high: pl.Series) -> pl.Series:
    """The inverse of `split_words`."""

    def joined(*halves: pl.Expr) -> list[pl.Expr]:
        below, above = (half.reinterpret(signed=False).cast(pl.UInt128) for half in halves)
        return [above * _SHIFT + below]

    return _evaluated([low, high], joined).to_series()


def to_bytes(digests: pl.Series) -> pl.Series:
    """128-bit integers as 16 big-endian bytes each."""
    return digest_cells(digest_cells(digests).bin.reinterpret(dtype=pl.UInt128, endianness="big"))


def series_of(array: pa.Array) -> pl.Series:
    """An Arrow array as a Series, by a route that spares importing `pyarrow.compute` (45 ms)."""
    return pl.Series(SimpleNamespace(__arrow_c_array__=array.__arrow_c_array__))


def _rows(columns: Sequence[pl.Series], height: int, seed: int) -> pl.Series:
    if not height:
        return pl.Series(dtype=pl.UInt128)
    rows = _cut(_encoded(columns, height, null_bits=True), height).to_frame("row")
    return rows.select(_xxh3("row", seed)).to_series()


def _encoded(columns: Sequence[pl.Series], height: int, null_bits: bool) -> pl.Series:
    """The words of all rows, row after row."""
    flat = [_flat(column) for column in columns]
    flat = [c if len(c) == height else c.new_from_index(0, height) for c in flat]
    table = pl.DataFrame([column.alias(str(at)) for at, column in enumerate(flat)])
    if texts := [column.name for column in table if column.dtype in (pl.String, pl.Binary)]:
        table = table.with_columns(_xxh3(name) for name in texts)
    nulls = [(at, column.is_null()) for at, column in enumerate(columns) if column.has_nulls()]
    bits = [pl.repeat(0, height, dtype=pl.Int64) for _ in range(0, len(columns) or 1, 63)]
    for at, null in nulls:
        bits[at // 63] += pl.lit(null).cast(pl.Int64) * 2 ** (at % 63)
    words = [*bits * null_bits, *(word for column in table for word in _words(column))]
    together = words[0] if len(words) == 1 else pl.concat_arr(words).explode(empty_as_null=False)
    return table.select(together).to_series()


def _flat(column: pl.Series) -> pl.Series:
    """A list or struct column as its digests; any other as it is."""
    if column.dtype == pl.List:
        digests = _lists(column)
    elif column.dtype != pl.Struct:
        return column
    elif DIGEST_FIELD not in column.struct.fields:
        digests = _rows(column.struct.unnest().get_columns(), len(column), 0)
    elif (digests := column.struct.field(DIGEST_FIELD)).dtype == pl.Binary:
        digests = digests.bin.reinterpret(dtype=pl.UInt128, endianness="little")
    return digests.set(column.is_null(), None) if column.has_nulls() else digests


def _words(column: pl.Series) -> list[pl.Expr]:
    value, dtype = pl.col(column.name), column.dtype
    if dtype.is_float():
        value = value.cast(pl.Float64)
        value = value.fill_nan(float("nan")) if column.is_nan().any() else value
        words = [value.reinterpret(dtype=pl.Int64)]
    elif dtype == pl.UInt128 or dtype.is_decimal():
        words = _halves(value.to_physical().cast(pl.UInt128, wrap_numerical=True))
    elif dtype.is_integer() or dtype in (pl.Boolean, pl.Date, pl.Datetime):
        words = [value if dtype == pl.Int64 else value.to_physical().cast(pl.Int64)]
    else:
        raise UnsupportedTypeError(f"Cannot hash a column of type {dtype}.")
    return [word.fill_null(0) for word in words] if column.has_nulls() else words


def _lists(column: pl.Series) -> pl.Series:
    items = column.explode(empty_as_null=False, keep_nulls=False)
    lengths = column.list.len().fill_null(0).cast(pl.Int64)
    starts = pl.concat([pl.Series([0], dtype=pl.Int64), lengths.cum_sum()], rechunk=True)
    cells = _cut(_encoded([items], len(items), null_bits=False), len(items), starts)
    nulls = _cut(items.is_null().cast(pl.Int8), len(items), starts)
    return _rows([cells, nulls], len(column), 0)


def _cut(numbers: pl.Series, rows: int, starts: pl.Series | None = None) -> pl.Series:
    """The bytes of `rows` rows of equal width, cut at the rows `starts`, or else at every row."""
    values = numbers.rechunk().to_arrow()
    size = values.type.byte_width
    width = size * len(values) // (rows or 1)
    offsets = (
        pl.int_range(0, width * rows + 1, width or 1, eager=True)
        if starts is None
        else starts * width
    )
    buffers = [
        None,
        offsets.to_arrow().buffers()[1],
        values.buffers()[1].slice(values.offset * size),
    ]
    return series_of(pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers))


def _halves(value: pl.Expr) -> list[pl.Expr]:
    return [half.cast(pl.Int64, wrap_numerical=True) for half in (value, value // _SHIFT)]


def _evaluated(columns: Sequence[pl.Series], make: Callable[..., list[pl.Expr]]) -> pl.DataFrame:
    """Expressions on long columns, a cache-sized piece at a time."""
    table = pl.DataFrame([column.alias(str(at)) for at, column in enumerate(columns)])
    results = [each.alias(str(at)) for at, each in enumerate(make(*map(pl.col, table.columns)))]
    if len(table) < _LONG:
        return table.select(results)
    return table.lazy().select(results).collect(engine="streaming")


@lru_cache(maxsize=1024)
def _xxh3(name: str, seed: int = 0) -> pl.Expr:
    return plh.col(name).nchash.xxh3_128(seed=seed)
