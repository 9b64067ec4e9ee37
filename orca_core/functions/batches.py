"""The containers in which a batched function takes and returns many rows."""

import sys
from collections.abc import Iterable, Mapping, Sequence, Set
from enum import Enum, auto
from inspect import Parameter
from typing import Annotated, Any, get_args, get_origin

import polars as pl
import pyarrow as pa

from orca_core.errors import InputValidationError, UnsupportedTypeError
from orca_core.model.types import Type


class Container(Enum):
    """What holds one column of a batch."""

    LIST = auto()
    NUMPY = auto()
    ARROW = auto()
    POLARS = auto()

    def pack(self, values: pl.Series, type_: Type) -> Any:
        """A column in storage form, as this container."""
        match self:
            case Container.POLARS:
                return type_.to_polars(values)
            case Container.ARROW:
                return type_.to_arrow(values.rechunk())
            case Container.NUMPY if type_.scalar:
                return type_.to_polars(values).to_numpy(writable=True)
            case Container.NUMPY:
                return sys.modules["numpy"].stack(type_.to_python(values))
        return type_.to_python(values)


def container_of(annotation: Any, what: str) -> tuple[Container, Any]:
    """The container that `annotation` names, and the annotation of one row in it, if it says."""
    if get_origin(annotation) is Annotated:
        outer, item, *_ = get_args(annotation)
        return container_of(outer, what)[0], item
    origin, args = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (list, Sequence, Parameter.empty, Any):
        return Container.LIST, args[0] if args else Parameter.empty
    if origin is pl.Series:
        return Container.POLARS, Parameter.empty
    if origin in (pa.Array, pa.ChunkedArray):
        return Container.ARROW, Parameter.empty
    if (numpy := sys.modules.get("numpy")) and origin is numpy.ndarray:
        item = get_args(args[1])[0] if args else None
        is_named = isinstance(item, type) and item is not Any
        return Container.NUMPY, item if is_named else Parameter.empty
    raise InputValidationError(
        f"With batch_size=, {what} holds many rows, so it cannot be {annotation!r}. "
        "Annotate it as list[...], a NumPy array, a pyarrow.Array or a polars.Series."
    )


def rows_of(batch: Any, count: int) -> list[Any]:
    """One value per row of what a batched function returned."""
    if isinstance(batch, pa.Array | pa.ChunkedArray | pa.Table):
        rows = batch.to_pylist()
    elif isinstance(batch, pl.DataFrame):
        rows = batch.to_dicts()
    elif isinstance(batch, pl.Series):
        rows = batch.to_list()
    elif hasattr(batch, "columns"):  # pandas, which iterates over its column names
        rows = batch.to_dict("records")
    elif getattr(batch, "ndim", None) == 1:
        rows = batch.tolist()
    elif isinstance(batch, Iterable) and not isinstance(batch, str | bytes | Mapping | Set):
        rows = list(batch)
    else:
        raise UnsupportedTypeError(
            f"A batch returned a {type(batch).__name__}. Return a list or an array of rows."
        )
    if len(rows) != count:
        raise ValueError(
            f"A batch of {count} rows returned {len(rows)} values. Return one per row."
        )
    return rows  # type: ignore[no-any-return]
