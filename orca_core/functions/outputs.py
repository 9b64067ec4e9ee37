"""From a return annotation to output columns, and from a returned value to their cells."""

import dataclasses
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from orca_core.errors import InputValidationError, UnsupportedTypeError, choices
from orca_core.functions.batches import Container, container_of, rows_of
from orca_core.model.frame import check_names
from orca_core.model.types import Type, type_of


@dataclass(frozen=True)
class Outputs:
    """A function's output columns."""

    types: Mapping[str, Type]
    fields: tuple[str | int, ...] | None = None
    """Where each column's value is in a returned one; None if that is the one column's value."""
    by_column: bool = False
    """Whether a batch comes back as a tuple of columns rather than a column of rows."""

    def freezer(self) -> Callable[[Any], Any] | None:
        """What makes a returned value safe to keep: its cell, or a tuple of its cells."""
        freezers = [type_.freeze for type_ in self.types.values()]
        if (fields := self.fields) is None:
            return freezers[0]

        def freeze(value: Any) -> tuple[Any, ...]:
            cells = zip(freezers, _cells(value, fields), strict=True)
            return tuple([freezer(cell) if freezer else cell for freezer, cell in cells])

        return freeze

    def columns(self, frozen: list[Any]) -> list[list[Any]]:
        """Frozen values, column by column. None stands for a row that failed."""
        if self.fields is None:
            return [frozen]
        return [[row and row[at] for row in frozen] for at in range(len(self.fields))]

    def rows(self, batch: Any, count: int) -> list[Any]:
        """A batch's result, as one returned value per row."""
        if self.by_column:
            return list(zip(*(rows_of(column, count) for column in batch), strict=True))
        if (
            getattr(batch, "ndim", 1) > 1
            and not self.fields
            and all(t.scalar for t in self.types.values())
        ):
            raise UnsupportedTypeError(
                "The batch came back as a matrix, but its annotation says one number per row. "
                "For an array per row, annotate the result as plain `np.ndarray`."
            )
        return rows_of(batch, count)


def _cells(value: Any, fields: Sequence[str | int]) -> Sequence[Any]:
    if value is None:
        return [None] * len(fields)
    if isinstance(value, Mapping) and isinstance(fields[0], str):
        return [value.get(field) for field in fields]
    if isinstance(value, tuple | list) and len(value) == len(fields) and fields[0] == 0:
        return value
    if all(isinstance(field, str) and hasattr(value, field) for field in fields):
        return [getattr(value, str(field)) for field in fields]
    raise UnsupportedTypeError(
        f"The function returned a {type(value).__name__} that does not hold its "
        f"{len(fields)} outputs as the return annotation says."
    )


def outputs_of(
    name: str, annotation: Any, keys: str | Sequence[str] | None, batched: bool, declared: Any
) -> Outputs:
    """Read a return annotation, or `declared` (the type of one row's result) in its place."""
    by_column = batched and get_origin(annotation) is tuple
    if declared is not None:
        annotation = declared
    elif by_column:
        annotation = tuple[*(_row_annotation(part) for part in get_args(annotation))]  # type: ignore[misc]
    elif batched:
        annotation = _row_annotation(annotation)
    if annotation in (Parameter.empty, None, NoneType):
        raise InputValidationError(
            "The type of its result is unknown. Add a return annotation such as `-> float`"
            + (" (in a batch, `-> list[float]`)" if batched else "")
            + ", or pass returns=float."
        )
    names = [keys] if isinstance(keys, str) else list(keys or ())
    parts = {} if isinstance(keys, str) else _parts(annotation, names)
    if not parts or (len(names) == 1 and len(parts) > 1 and names[0] not in parts):
        if len(names) > 1:
            raise InputValidationError(
                f"output_keys names {len(names)} columns, but {annotation!r} is one value. "
                "Return a tuple, dataclass, TypedDict or NamedTuple."
            )
        check_names(names := names or [name])
        return Outputs({names[0]: type_of(annotation)})
    fields: list[str | int] = list(names) if names and set(names) <= set(parts) else list(parts)
    names = names or [field for field in fields if isinstance(field, str)]
    if len(names) != len(fields):
        known = choices("", map(str, parts)) if isinstance(fields[0], str) else ""
        raise InputValidationError(
            f"It returns {len(fields)} values, and output_keys names {len(names)}. "
            f"Give one name for each. {known}".strip()
        )
    check_names(names)
    types = {key: type_of(parts[field]) for key, field in zip(names, fields, strict=True)}
    return Outputs(types, tuple(fields), by_column)


def _row_annotation(annotation: Any) -> Any:
    container, item = container_of(annotation, "the result")
    if container is Container.NUMPY and item is Parameter.empty:
        return sys.modules["numpy"].ndarray
    return item


def _parts(annotation: Any, names: Sequence[str]) -> dict[str | int, Any]:
    """The annotations of the separate values in a result, by field name or position."""
    origin, args = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType) and len(args) == 2 and NoneType in args:
        inner = _parts(args[args[0] is NoneType], names)
        return {field: part | None for field, part in inner.items()}
    if isinstance(annotation, Mapping):
        return dict(annotation)
    if origin is tuple and ... not in args:
        return dict(enumerate(args))
    if origin is dict and len(names) > 1:
        return dict.fromkeys(names, args[1])
    if not isinstance(annotation, type):
        return {}
    if fields := getattr(annotation, "model_fields", None):
        return {name: field.annotation for name, field in fields.items()}
    if dataclasses.is_dataclass(annotation):
        hints = get_type_hints(annotation)
        return {field.name: hints[field.name] for field in dataclasses.fields(annotation)}
    if hasattr(annotation, "_fields") or hasattr(annotation, "__total__"):
        absent = getattr(annotation, "__optional_keys__", ())
        hints = get_type_hints(annotation)
        return {name: hint | None if name in absent else hint for name, hint in hints.items()}
    return {}
