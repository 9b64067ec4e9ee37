"""Lists, sets and dicts."""

from collections import deque
from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from types import GenericAlias
from typing import Any

import polars as pl
import pyarrow as pa

from orca_core.errors import UnsupportedTypeError
from orca_core.model.types.base import Checked, Misfits, Type
from orca_core.model.types.layout import (
    arrow_list,
    join_list,
    null_mask,
    offsets,
    owners,
    split_list,
    split_struct,
)
from orca_core.model.types.records import Tuple
from orca_core.model.types.scalars import is_numpy

_ORDERED = (list, tuple, range, deque)


@dataclass(frozen=True, eq=False, repr=False)
class Repeated(Type):
    """Any number of values of one type, stored as a list."""

    element: Type
    wide = True

    @property
    def children(self) -> tuple[Type, ...]:
        return (self.element,)

    @property
    def storage(self) -> pl.DataType:
        return pl.List(self.element.storage)

    def join(self, lengths: pl.Series, elements: Checked) -> Checked:
        """Store elements as lists of the given lengths, and move their misfits to their rows."""
        return join_list(lengths, elements[0]), _by_row(lengths, elements[1])

    def encode(self, values: list[Any]) -> Checked:
        lengths = pl.Series([None if v is None else len(v) for v in values], dtype=pl.Int64)
        elements = list(chain.from_iterable(filter(None, values)))
        return self.join(lengths, self.element.encode(elements))

    def to_polars(self, series: pl.Series) -> pl.Series:
        lengths, elements = split_list(series)
        shown = self.element.to_polars(elements)
        return series if shown is elements else join_list(lengths, shown)

    def to_python(self, series: pl.Series) -> list[Any]:
        lengths, elements = split_list(series)
        values = self.element.to_python(elements)
        rows: list[Any] = [values[start:end] for start, end in pairwise(offsets(lengths).to_list())]
        for row in series.is_null().arg_true():
            rows[row] = None
        return rows

    def _from_arrow(self, array: pa.Array) -> pl.Series:
        elements = self.element.from_arrow(array.flatten())
        series, misfits = self.join(pl.Series(array.value_lengths()), (elements, {}))
        for row, why in misfits.items():
            raise UnsupportedTypeError(f"Row {row}: {why}")
        return series

    def _missing_inside(self, series: pl.Series) -> Misfits:
        lengths, elements = split_list(series)
        return _by_row(lengths, self.element.missing(elements))


@dataclass(frozen=True, eq=False, repr=False)
class List(Repeated):
    """A list, tuple, set or frozenset, of any length or of exactly `size`. Sets are kept sorted."""

    container: type = list
    size: int | None = None

    def __post_init__(self) -> None:
        if self.unordered:
            _require_hashable(self.element, "A set's elements")

    @property
    def unordered(self) -> bool:
        """Whether this is a set."""
        return self.container in (set, frozenset)

    @property
    def item(self) -> Type:
        return self.element

    @property
    def spec(self) -> Any:
        name = "tuple_of" if self.container is tuple else self.container.__name__
        return {name: self.element.spec} | ({} if self.size is None else {"size": self.size})

    @property
    def arrow(self) -> pa.DataType:
        return pa.list_(self.element.arrow, -1 if self.size is None else self.size)

    @property
    def annotation(self) -> Any:
        item = self.element.python
        return GenericAlias(self.container, (item, ...) if self.container is tuple else item)

    def join(self, lengths: pl.Series, elements: Checked) -> Checked:
        if self.unordered:
            return _join_sorted(lengths, elements, keys=elements[0])
        series, misfits = super().join(lengths, elements)
        if self.size is not None:
            for row in (lengths != self.size).arg_true():
                misfits[row] = f"expected {self.size} elements, got {lengths[row]}."
        return series, misfits

    def to_arrow(self, series: pl.Series) -> pa.Array:
        lengths, elements = split_list(series)
        array = arrow_list(lengths, self.element.to_arrow(elements))
        return array if self.size is None else array.cast(pa.list_(array.values.type, self.size))

    def to_polars(self, series: pl.Series) -> pl.Series:
        shown = super().to_polars(series)
        return shown if self.size is None else shown.list.to_array(self.size)

    def to_python(self, series: pl.Series) -> list[Any]:
        rows = super().to_python(series)
        if self.container is list:
            return rows
        return [None if row is None else self.container(row) for row in rows]

    def _snapshot(self, value: Any) -> list[Any]:
        if is_numpy(value, "ndarray") and value.ndim:
            value = list(value) if value.dtype.kind in "mM" else value.tolist()
        elif hasattr(value, "to_list"):  # a Series of Polars or pandas
            value = value.to_list()
        if not isinstance(value, Set if self.unordered else ()) and not isinstance(value, _ORDERED):
            raise self.misfit(value)
        freeze = self.element.freeze
        return list(map(freeze, value) if freeze else value)

    def __str__(self) -> str:
        count = ", ..." if self.container is tuple else f", {self.size}" if self.size else ""
        return f"{self.container.__name__}[{self.element}{count}]"


class Dict(Repeated):
    """A dict, stored as a list of entries sorted by key."""

    @classmethod
    def of(cls, key: Type, value: Type) -> "Dict":
        """The dict from one type to another."""
        _require_hashable(key, "A dict's keys")
        return cls(Tuple((("key", key.or_none(False)), ("value", value))))

    @cached_property
    def key(self) -> Type:
        """The type of the keys."""
        return self.element.children[0]

    @cached_property
    def value(self) -> Type:
        """The type of the values."""
        return self.element.children[1]

    @property
    def spec(self) -> Any:
        return {"dict": [self.key.spec, self.value.spec]}

    @property
    def arrow(self) -> pa.DataType:
        return pa.map_(self.key.arrow, self.value.arrow)

    @property
    def annotation(self) -> Any:
        return GenericAlias(dict, (self.key.python, self.value.python))

    def join(self, lengths: pl.Series, elements: Checked) -> Checked:
        return _join_sorted(lengths, elements, keys=split_struct(elements[0])[0])

    def to_arrow(self, series: pl.Series) -> pa.Array:
        lengths, entries = split_list(series)
        bounds = offsets(lengths).cast(pl.Int32).to_arrow()
        keys, values = self.element.to_arrow(entries).flatten()
        return pa.MapArray.from_arrays(bounds, keys, values, mask=null_mask(series))

    def to_polars(self, series: pl.Series) -> pl.Series:
        entries = super().to_polars(series)
        key, value = split_struct(split_list(entries.clear())[1])
        return entries.cast(pl.Map(key.dtype, value.dtype))

    def to_python(self, series: pl.Series) -> list[Any]:
        return [None if row is None else dict(row) for row in super().to_python(series)]

    def _from_arrow(self, array: pa.Array) -> pl.Series:
        entry = pa.struct([array.type.key_field, array.type.item_field])
        return super()._from_arrow(array.cast(pa.list_(entry)))

    def _snapshot(self, value: Any) -> list[Any]:
        if not isinstance(value, Mapping):
            raise self.misfit(value)
        if None in value:
            raise self.misfit(value, "A key cannot be None.")
        if self.key.freeze or self.value.freeze:
            return list(map(self.element._snapshot, value.items()))
        return list(value.items())

    def __str__(self) -> str:
        return f"dict[{self.key}, {self.value}]"


def list_of(item: Type) -> Type:
    """The type of lists of `item`."""
    return List(item)


def _hashable(kind: Type) -> bool:
    if isinstance(kind, Tuple) or (isinstance(kind, List) and kind.container in (tuple, frozenset)):
        return all(map(_hashable, kind.children))
    return kind.scalar or not (kind.wide or kind.children)


def _require_hashable(kind: Type, role: str) -> None:
    if not _hashable(kind):
        raise UnsupportedTypeError(f"{role} must be scalars or plain tuples of them, not {kind}.")


def _by_row(lengths: pl.Series, misfits: Misfits) -> Misfits:
    """The first misfit among the elements of each row."""
    if not misfits:
        return {}
    rows, starts = owners(lengths), offsets(lengths)
    first = {rows[at]: at for at in sorted(misfits, reverse=True)}
    return {row: f"element {at - starts[row]}: {misfits[at]}" for row, at in first.items()}


def _join_sorted(lengths: pl.Series, elements: Checked, keys: pl.Series) -> Checked:
    """Store each row's elements in the order of their keys, which must not repeat."""
    places = pl.DataFrame({"row": owners(lengths), "key": keys})
    order = places.select(pl.arg_sort_by("row", "key", nulls_last=True)).to_series()
    repeated = places.filter(places.is_duplicated())["row"]
    misfits = dict.fromkeys(repeated, "a key or a set's element is there twice.")
    return join_list(lengths, elements[0].gather(order)), misfits | _by_row(lengths, elements[1])
