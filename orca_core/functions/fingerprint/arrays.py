"""The exact content of arrays, frames and random generators, whatever their layout in memory.

No library is imported for this: one that is not loaded has no instances.
"""

import random
import sys
from typing import Any

import xxhash

_TWISTER_WORDS = 624
# The generator is held so that its id stays its own.
_seeded: dict[int, tuple[object, object]] = {}


def content_of(value: Any) -> object | None:
    """Plain values that say all that `value` holds, or None if it is of another kind."""
    if type(value) is random.Random:
        _, (*words, position), _ = value.getstate()
        return "shared" if value is vars(random)["_inst"] else first_state(value, words, position)
    reader = _READERS.get(str(type(value).__module__).partition(".")[0])
    return reader(value) if reader else None


def first_state(generator: object, words: object, position: int = 0) -> object:
    """The state in which a generator was first seen, or last seen just after it was seeded.

    Calls advance it, and that must not cost their results.
    """
    if position == _TWISTER_WORDS or id(generator) not in _seeded:
        _seeded[id(generator)] = (generator, words and (words, position))
    return _seeded[id(generator)][1]


def _numpy(value: Any) -> object | None:
    numpy, kind = sys.modules["numpy"], type(value).__name__
    if kind in ("ndarray", "memmap"):
        if value.dtype.names:  # field by field, because the padding between them is arbitrary
            return [(name, value[name]) for name in value.dtype.names]
        if value.dtype.hasobject or value.dtype.kind == "T":
            return value.shape, value.ravel().tolist()
        data = numpy.ascontiguousarray(value).reshape(-1).view("u1") if value.nbytes else b""
        return value.dtype.str, value.shape, xxhash.xxh3_128_digest(data)
    if kind == "NpzFile":
        return dict(value)
    if kind == "Generator":
        return first_state(value, value.bit_generator.state)
    if kind == "RandomState":
        if value is numpy.random.mtrand._rand:
            return "shared"
        state = value.get_state(legacy=False)["state"]
        return first_state(value, state, state.get("pos", _TWISTER_WORDS))
    if kind == "vectorize":
        return value.pyfunc, value.otypes, value.excluded, value.signature
    return None


def _arrow(value: Any) -> object | None:
    arrow = sys.modules["pyarrow"]
    if isinstance(value, arrow.Array | arrow.ChunkedArray):
        value = arrow.table({"": value})
    if not isinstance(value, arrow.Table | arrow.RecordBatch):
        return None
    table, sink = arrow.table(value).combine_chunks(), arrow.BufferOutputStream()
    with arrow.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return xxhash.xxh3_128_digest(sink.getvalue())


def _polars(value: Any) -> object | None:
    polars = sys.modules["polars"]
    if isinstance(value, polars.DataFrame):
        return list(value.get_columns())
    if not isinstance(value, polars.Series):
        return None
    # A category's code depends on what else the process has seen, and an object is an address.
    by_item = value.dtype in (polars.Categorical, polars.Object)
    return value.name, str(value.dtype), value.to_list() if by_item else value.to_arrow()


def _pandas(value: Any) -> object | None:
    pandas = sys.modules["pandas"]
    if isinstance(value, pandas.DataFrame):
        return value.index, value.columns, value.attrs, [_column(c) for _, c in value.items()]
    if isinstance(value, pandas.Series):
        return value.index, value.name, value.attrs, _column(value)
    if isinstance(value, pandas.Index):
        return list(value.names), getattr(value, "freqstr", None), _column(value)
    return None


def _column(column: Any) -> object:
    dtype = column.dtype
    if isinstance(dtype, sys.modules["numpy"].dtype):
        return [column.to_numpy()]
    levels = (dtype.categories, dtype.ordered) if str(dtype) == "category" else None
    return str(dtype), levels, column.tolist()


def _scipy(value: Any) -> object | None:
    if not hasattr(type(value), "tocsr"):
        return None
    # A sparse matrix notes whether it is sorted when an operation first asks.
    return {name: held for name, held in sorted(vars(value).items()) if name[:5] != "_has_"}


_READERS = {
    "numpy": _numpy,
    "pyarrow": _arrow,
    "polars": _polars,
    "pandas": _pandas,
    "scipy": _scipy,
}
