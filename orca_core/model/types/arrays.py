"""NumPy arrays and data frames."""

import ast
import json
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import polars as pl
import pyarrow as pa

from orca_core.model.types.base import Type
from orca_core.model.types.containers import List
from orca_core.model.types.layout import join_list
from orca_core.model.types.numbers import NUMBERS, Integer
from orca_core.model.types.records import Record
from orca_core.model.types.scalars import Bytes, Text, is_numpy
from orca_core.model.types.wrappers import Wrapper

_ARRAY = Record((("dtype", Text()), ("shape", List(Integer())), ("data", Bytes())))
FRAMES = {"polars": "DataFrame", "pandas": "DataFrame", "pyarrow": "Table"}


@dataclass(frozen=True, eq=False, repr=False)
class NdArray(Wrapper):
    """A NumPy array of any shape, and of any dtype or of exactly `dtype`."""

    stored: Type = _ARRAY
    dtype: str | None = None

    @property
    def spec(self) -> str:
        return f"ndarray({self.dtype})" if self.dtype else "ndarray"

    @property
    def annotation(self) -> Any:
        return import_module("numpy").ndarray

    def to_python(self, series: pl.Series) -> list[Any]:
        import numpy as np

        dtypes, shapes, data = (kind.to_python(field) for kind, field in _ARRAY.split(series))
        known = {text: _dtype(text) for text in set(dtypes) - {None}}
        return [
            dtype and np.ndarray(shape, known[dtype], bytearray(raw))
            for dtype, shape, raw in zip(dtypes, shapes, data, strict=True)
        ]

    def to_polars(self, series: pl.Series) -> pl.Series:
        """Vectors of one numeric dtype become lists. Anything else stays as it is stored."""
        import numpy as np

        (_, dtypes), (_, shapes), (_, data) = _ARRAY.split(series)
        found = [_dtype(text) for text in dtypes.drop_nulls().unique()]
        vectors = len(found) == 1 and (shapes.list.len() == 1).all()
        if not (vectors and found[0].isnative and found[0].name in NUMBERS):
            return series
        elements = np.frombuffer(b"".join(data.drop_nulls().to_list()), found[0])
        return join_list(shapes.list.first().alias(series.name), pl.Series(elements))

    def _snapshot(self, value: Any) -> tuple[str, tuple[int, ...], bytes]:
        import numpy as np

        if type(value) not in (np.ndarray, np.memmap) and not is_numpy(value):
            raise self.misfit(value, "Pass it through `np.asarray`, if that loses nothing.")
        if value.dtype.hasobject:
            raise self.misfit(value, "An array of Python objects cannot be stored: use a list.")
        if self.dtype and value.dtype != self.dtype:
            value = self._as_dtype(value)
        dtype = repr(np.lib.format.dtype_to_descr(value.dtype)) if value.dtype.names else None
        return dtype or value.dtype.str, value.shape, value.tobytes()

    def _as_dtype(self, value: Any) -> Any:
        import numpy as np

        if value.dtype.kind in "biuf":
            with np.errstate(all="ignore"):
                kept = value.astype(self.dtype)
                back = kept.real.astype(value.dtype)
            if all(np.array_equal(value, other, equal_nan=True) for other in (kept, back)):
                return kept
        raise self.misfit(value, f"Its dtype is {value.dtype}: convert it with `astype`.")


def _dtype(text: str) -> Any:
    import numpy as np

    if text[0] != "[":
        return np.dtype(text)
    return np.lib.format.descr_to_dtype(ast.literal_eval(text))


@dataclass(frozen=True, eq=False, repr=False)
class Frame(Wrapper):
    """A table from one of the libraries in `FRAMES`, stored as an Arrow IPC stream."""

    stored: Type = Bytes()  # noqa: RUF009
    library: str = "polars"
    scalar = False

    @property
    def spec(self) -> str:
        return f"frame({self.library})"

    @property
    def annotation(self) -> Any:
        return getattr(import_module(self.library), FRAMES[self.library])

    def to_python(self, series: pl.Series) -> list[Any]:
        return [raw and self._restore(pa.ipc.open_stream(raw).read_all()) for raw in series]

    def _restore(self, table: pa.Table) -> Any:
        if self.library == "pandas":
            return table.to_pandas().copy()  # Arrow's buffers are read-only
        return pl.DataFrame(table) if self.library == "polars" else table

    def _snapshot(self, value: Any) -> bytes:
        if not isinstance(value, self.annotation):
            raise self.misfit(value)
        try:
            table = _compact(self._table(value))
        except (pa.ArrowException, ValueError, OverflowError) as error:
            raise self.misfit(value, f"Arrow cannot hold it: {error}") from error
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return bytes(sink.getvalue())

    def _table(self, value: Any) -> pa.Table:
        if self.library == "pyarrow":
            return value
        if self.library == "polars":
            if pl.Object in value.dtypes:
                raise ValueError("it has a column of Python objects.")
            return value.to_arrow()
        table = pa.Table.from_pandas(value)
        versions = ("creator", "pandas_version")  # an upgrade must not change the bytes
        notes = {k: v for k, v in table.schema.pandas_metadata.items() if k not in versions}
        return table.replace_schema_metadata({"pandas": json.dumps(notes)})


def _compact(table: pa.Table) -> pa.Table:
    """A copy in one chunk, without what slices and nulls leave behind in the buffers."""
    views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    fields = [field.with_type(views.get(field.type, field.type)) for field in table.schema]
    plain = table.cast(pa.schema(fields, table.schema.metadata)).combine_chunks()
    return plain.take(pl.int_range(len(table), eager=True).to_arrow()).cast(table.schema)
