"""Binding a function's parameters to a stream's columns, and the keys that follow from it."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, get_args

import polars as pl

from orca_core.errors import InputValidationError, UnsupportedTypeError, choices
from orca_core.functions.batches import Container, container_of
from orca_core.functions.constants import read_only
from orca_core.functions.fingerprint import Fingerprint, fingerprint
from orca_core.functions.function import PythonDataFunction
from orca_core.functions.secrets import mask, revealed
from orca_core.hashing.columns import digest_rows
from orca_core.hashing.values import hex_of
from orca_core.model.file_columns import with_digests, with_place
from orca_core.model.files import PathUse
from orca_core.model.frame import Column, Frame
from orca_core.model.types import Type, cast, infer_type, parameter_type

_NULL = "the value is, or holds, a null. Add `| None` to the annotation, or filter out such rows."
_PLAIN = {"builtins", "types", "typing", "datetime", "decimal", "uuid", "pathlib", "orca_core"}
_PLAIN |= {"numpy", "polars", "pandas", "pyarrow"}


@dataclass(frozen=True)
class Argument:
    """One parameter, and the type in which it takes its column or constant."""

    name: str
    type: Type
    container: Container | None = None
    constant: pl.Series | None = None

    def fit(self, column: Column) -> tuple[pl.Series, dict[int, str]]:
        """A column's values in this type, and the rows that it cannot take."""
        values, misfits = cast(column.loaded().values, column.type, self.type)
        return values, dict.fromkeys(self.type.missing(values), _NULL) | misfits


@dataclass(frozen=True)
class Arguments:
    """The arguments for some rows."""

    keys: pl.Series
    columns: list[Column]
    """One per `Argument`. A constant has one value; a wide column is not yet loaded or cast."""
    rejected: dict[int, str]
    """Rows that cannot be called, with the reason."""
    files: dict[str, str | None]
    """Files that were named by text, and whose digests no input snapshot covers."""


@dataclass(frozen=True)
class Binding:
    """A function's parameters, resolved against one layout."""

    function: PythonDataFunction
    arguments: tuple[Argument, ...]
    objects: Mapping[str, Any]
    """Constants that no column could hold, such as a resource. They are passed uncast."""
    place: PathUse = None
    """How much of a file's path the function looks at, and so how much of it is in a key."""

    def columns(self) -> list[str]:
        """The data columns that the function takes."""
        return [argument.name for argument in self.arguments if argument.constant is None]

    def callable(self) -> Callable[..., Any]:
        """The function with `objects` filled in."""
        objects = {name: read_only(value) for name, value in self.objects.items()}
        return partial(self.function.function, **objects) if objects else self.function.function

    def is_positional(self) -> bool:
        """Whether the arguments can be passed by position, which is the fastest way."""
        return self.function.takes_by_position([argument.name for argument in self.arguments])

    def carried(self) -> Fingerprint | None:
        """The code that travels with the arguments: objects, classes and codecs."""
        classes = [(a.type.python, a.type.codecs) for a in self.arguments if _has_code(a.type)]
        carried = [dict(sorted(self.objects.items())), classes]
        return fingerprint(carried, ignore=self.function.ignore) if any(carried) else None

    @cached_property
    def constants_digest(self) -> str:
        """A digest of the constants, files by content."""
        return hex_of(
            {
                a.name: digest_rows([self._keyed(a, with_digests(a.constant)[0])], a.type.spec)[0]
                for a in self.arguments
                if a.constant is not None
            }
        )

    def of(self, frame: Frame, salt: str) -> Arguments:
        """Cast the columns of `frame` and key its rows."""
        columns: list[Column] = []
        rejected: dict[int, str] = {}
        files: dict[str, str | None] = {}
        for argument in self.arguments:
            column, problems = self._column(argument, frame, files)
            if argument.constant is not None and problems:
                raise InputValidationError(f"params[{argument.name!r}]: {problems[0]}")
            columns.append(column)
            rejected = {at: f"{argument.name!r}: {why}" for at, why in problems.items()} | rejected
        named = sorted(zip(self.arguments, columns, strict=True), key=lambda pair: pair[0].name)
        header = [[a.name, a.type.spec, column.type.spec] for a, column in named]
        hashed = [self._keyed(a, column.values) for a, column in named]
        if not self.function.deterministic:
            hashed.append(frame.identities())
        keys = digest_rows(hashed, [header, salt], len(frame)).head(len(frame))
        return Arguments(keys.alias("key"), columns, rejected, files)

    def _keyed(self, argument: Argument, values: pl.Series) -> pl.Series:
        return with_place(values, self.place) if argument.type.has_files else values

    def _column(
        self, argument: Argument, frame: Frame, files: dict[str, str | None]
    ) -> tuple[Column, dict[int, str]]:
        if argument.constant is not None:
            column = Column(argument.type, argument.constant)
        else:
            column = frame.data[argument.name]
        if column.load and not argument.type.has_files:
            nulls = () if argument.type.optional else column.values.is_null().arg_true()
            return column, dict.fromkeys(nulls, _NULL)
        values, misfits = argument.fit(column)
        if argument.type.has_files:
            values, digested, missing = with_digests(values)
            files |= digested
            misfits |= missing
        return Column(argument.type, values), misfits


def bind(function: PythonDataFunction, layout: Frame, params: Mapping[str, Any]) -> Binding:
    """Match each parameter to a constant, a data column or its default."""
    for name in params:
        if name not in function.parameters:
            raise InputValidationError(
                f"{function.name}() has no parameter {name!r}. {choices(name, function.parameters)}"
            )
    arguments, objects = [], {}
    for name, parameter in function.parameters.items():
        if name in params:
            if argument := _constant(function, parameter, params[name]):
                arguments.append(argument)
            else:
                objects[name] = params[name]
        elif name in layout.data:
            arguments.append(_from_column(function, parameter, layout.data[name].type))
        elif name in layout.tags:
            raise InputValidationError(
                f"Parameter {name!r} of {function.name}() names a tag, and functions see only "
                f"data. Pass it with TagsAsData: stream.tags_as_data({name!r}) moves it, and "
                f"stream.tags_as_data({{{name!r}: 'new_name'}}) copies it."
            )
        elif parameter.default is parameter.empty:
            raise InputValidationError(
                f"Parameter {name!r} of {function.name}() matches no data column. "
                f"{choices(name, layout.data)} Rename a column, or pass params={{{name!r}: ...}}."
            )
    return Binding(function, tuple(arguments), objects)


def _from_column(
    function: PythonDataFunction, parameter: inspect.Parameter, held: Type
) -> Argument:
    container, annotation = None, parameter.annotation
    if function.batch_size:
        container, annotation = container_of(annotation, f"parameter {parameter.name!r}")
        if container is Container.NUMPY and held.wide:  # the rows of a matrix
            annotation = parameter.annotation
    try:
        type_ = parameter_type(annotation, held)
    except UnsupportedTypeError as error:
        raise InputValidationError(
            f"Parameter {parameter.name!r} of {function.name}() does not fit its column: {error}"
        ) from None
    if container is Container.NUMPY or parameter.default is None:
        type_ = type_.or_none(container is not Container.NUMPY)
    return Argument(parameter.name, type_, container)


def _constant(
    function: PythonDataFunction, parameter: inspect.Parameter, value: Any
) -> Argument | None:
    """A constant as a column of one value, or None if it is to be passed as it is."""
    if isinstance(value, str) and mask(value, revealed()) != value:
        return None  # a column's value would count, where an object's secrets do not
    try:
        given = infer_type([value])
        values = given.from_python([value])
    except UnsupportedTypeError:
        return None
    if not (given.scalar or given.has_files) or value is None:
        return None
    try:
        type_ = parameter_type(parameter.annotation, given)
        values, misfits = cast(values, given, type_)
    except UnsupportedTypeError as error:
        misfits = {0: str(error)}
    if misfits:
        raise InputValidationError(f"params[{parameter.name!r}] of {function.name}(): {misfits[0]}")
    return Argument(parameter.name, type_, constant=values)


def _has_code(type_: Type) -> bool:
    """Whether values of this type can be instances of a user's class."""

    def foreign(annotation: Any) -> bool:
        module = getattr(annotation, "__module__", "builtins").partition(".")[0]
        return module not in _PLAIN or any(map(foreign, get_args(annotation)))

    return bool(type_.codecs) or foreign(type_.python)
