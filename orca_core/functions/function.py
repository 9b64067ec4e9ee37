"""Data functions: a user's function, with its signature and its identity."""

import asyncio
import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import MethodType
from typing import Any, Protocol, get_type_hints

from orca_core.errors import FingerprintError, InputValidationError, OrcaError
from orca_core.functions.batches import container_of
from orca_core.functions.config import require_count
from orca_core.functions.fingerprint import Fingerprint, fingerprint
from orca_core.functions.outputs import outputs_of
from orca_core.hashing.content_hash import ContentHash
from orca_core.hashing.values import VALUE_METHOD, hex_of
from orca_core.model.context import DataContextMixin
from orca_core.model.datagrams import Data
from orca_core.model.schema import Schema
from orca_core.model.types import Type, infer_type, parameter_type

PYTHON_FUNCTION = "python.function.v0"


class Executor(Protocol):
    """What a data function asks of its executor."""

    executor_type_id: str

    def supported_function_type_ids(self) -> frozenset[str]: ...
    def execute(self, function: "DataFunctionBase", data: Data) -> Data: ...
    async def async_execute(self, function: "DataFunctionBase", data: Data) -> Data: ...


class DataFunctionBase(DataContextMixin, ABC):
    """A computation from one `Data` to another, routed through an executor if it has one.

    A subclass implements `direct_call`. To be used in a pod, it also has `input_schema` and
    `output_schema`; its code and attributes are then its identity.
    """

    data_function_type_id = PYTHON_FUNCTION
    _executor: Executor | None = None

    @property
    def executor(self) -> Executor | None:
        """Where calls run. One that does not support this kind of function is refused."""
        return self._executor

    @executor.setter
    def executor(self, executor: Executor | None) -> None:
        if executor is not None and (
            isinstance(executor, type) or not hasattr(executor, "execute")
        ):
            raise InputValidationError(
                f"executor is {executor!r}. Give one such as orca.ProcessExecutor(4)."
            )
        supported = executor.supported_function_type_ids() if executor else ()
        if executor and supported and self.data_function_type_id not in supported:
            raise InputValidationError(
                f"The executor {executor.executor_type_id!r} runs {sorted(supported)}, "
                f"not {self.data_function_type_id!r}. Choose another executor."
            )
        self._executor = executor

    def call(self, data: Mapping[str, Any]) -> Data:
        """Compute one result."""
        data = data if isinstance(data, Data) else Data(data)
        return self.executor.execute(self, data) if self.executor else self.direct_call(data)

    async def async_call(self, data: Mapping[str, Any]) -> Data:
        """Compute one result without blocking the event loop."""
        data = data if isinstance(data, Data) else Data(data)
        if self.executor:
            return await self.executor.async_execute(self, data)
        return await self.direct_async_call(data)

    @abstractmethod
    def direct_call(self, data: Data) -> Data:
        """Compute one result here and now."""

    async def direct_async_call(self, data: Data) -> Data:
        """`direct_call`, in a thread."""
        return await asyncio.to_thread(self.direct_call, data)


@dataclass(frozen=True)
class Identity:
    """A function's identity at one moment."""

    hash: str
    code: Fingerprint | None
    """None if the function is pinned and its code cannot be fingerprinted."""
    parts: Mapping[str, str]
    """The digests that `hash` is made of, under names that can explain a change."""


class PythonDataFunction(DataFunctionBase):
    """A Python function whose parameters are data columns and whose result makes new ones.

    `output_keys` names the output columns, and `returns` stands in for the return annotation.
    `version` pins the identity by hand, `ignore` leaves names out of it, and `depends_on` adds
    files, packages or values. With `deterministic=False`, rows with equal arguments are separate
    calls. With `batch_size`, each parameter holds up to that many rows.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        output_keys: str | Sequence[str] | None = None,
        *,
        name: str | None = None,
        returns: Any = None,
        version: str | None = None,
        ignore: Collection[str] = (),
        depends_on: Sequence[object] = (),
        deterministic: bool = True,
        batch_size: int | None = None,
        executor: Executor | None = None,
    ) -> None:
        require_count("batch_size", batch_size, 1)
        inner = _innermost(function)
        self.function = function
        own = getattr(inner, "__qualname__", "").removesuffix(".__call__").split(".")[-1]
        self.name = name or own.strip("<>")
        self.description = inspect.getdoc(inner)
        self.code = getattr(inner, "__code__", None)
        self.version = None if version is None else str(version)
        self.ignore = (ignore,) if isinstance(ignore, str) else tuple(ignore)
        self.depends_on = (
            tuple(depends_on) if isinstance(depends_on, list | tuple) else (depends_on,)
        )
        self.deterministic = deterministic
        self.batch_size = batch_size
        self.is_async = any(map(inspect.iscoroutinefunction, (function, inner)))
        self.executor = executor
        try:
            hints = _hints(inner)
            self.parameters = {
                key: parameter.replace(annotation=hints.get(key, parameter.empty))
                for key, parameter in inspect.signature(function).parameters.items()
                if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            }
            returned = hints.get("return", inspect.Parameter.empty)
            self.outputs = outputs_of(self.name, returned, output_keys, bool(batch_size), returns)
        except OrcaError as error:
            raise type(error)(f"Function {self.name!r}: {error}") from None

    @property
    def output_schema(self) -> Schema:
        """The columns that it makes."""
        return Schema(self.outputs.types)

    @property
    def input_schema(self) -> Schema:
        """The annotated parameters; those with a default are optional."""
        annotated = {n: p for n, p in self.parameters.items() if p.annotation is not p.empty}
        optional = [name for name, p in annotated.items() if p.default is not p.empty]
        return Schema({n: p.annotation for n, p in annotated.items()}, optional_fields=optional)

    @property
    def uri(self) -> tuple[str, str, str, str]:
        """The name, the output schema's hash, the version, and the kind of function."""
        outputs = hex_of({name: type_.spec for name, type_ in self.outputs.types.items()})
        return self.name, outputs, f"v{self.version or 0}", self.data_function_type_id

    def identify(self) -> Identity:
        """Take the identity of the code as it is loaded now."""
        code: Fingerprint | None
        converters = codecs_of(self.outputs.types.values())
        try:
            code = fingerprint(
                self.function, ignore=self.ignore, depends_on=(*self.depends_on, *converters)
            )
        except FingerprintError:
            if self.version is None:
                raise
            code = None  # a pin is the way out for such code; the report says that it is unchecked
        parts = {
            "the output schema": hex_of(self.uri[1], list(self.outputs.types), self.outputs.fields),
            "the function's name": hex_of(self.name),
            "deterministic=": hex_of(self.deterministic),
        }
        if code and self.version is None:
            return Identity(hex_of(self.uri, parts, code.digest), code, {**parts, **code.parts})
        parts["version="] = hex_of(self.version)
        declared = fingerprint(None, depends_on=self.depends_on).parts
        parts |= {name: digest for name, digest in declared.items() if name != "Python"}
        return Identity(hex_of(self.uri, parts), code, parts)

    def identity_structure(self) -> tuple[tuple[str, ...], Mapping[str, str]]:
        """The URI, and a digest of each thing that the identity covers, by name."""
        return self.uri, self.identify().parts

    def content_hash(self) -> ContentHash:
        """The identity, as a hash."""
        return ContentHash(VALUE_METHOD, bytes.fromhex(self.identify().hash))

    pipeline_hash = content_hash

    def bound_to(self, instance: object) -> "PythonDataFunction":
        """This function as a method of `instance`."""
        method = copy.copy(self)
        method.function = MethodType(self.function, instance)
        method.parameters = dict(list(self.parameters.items())[1:])
        return method

    def takes_by_position(self, names: Sequence[str]) -> bool:
        """Whether just these arguments can be passed by position, through any decorators."""
        leading = [name for name, p in self.parameters.items() if p.kind is not p.KEYWORD_ONLY]
        strictest = inspect.unwrap(self.function, stop=_takes_only_keywords)
        return list(names) == leading[: len(names)] and not _takes_only_keywords(strictest)

    def direct_call(self, data: Data) -> Data:
        """Call the function here and now, and check its result."""
        result = self._start(data)
        return self._finish(asyncio.run(result) if self.is_async else result)

    async def direct_async_call(self, data: Data) -> Data:
        """Await an `async def` function, or call a plain one in a thread."""
        if self.is_async:
            return self._finish(await self._start(data))
        return await super().direct_async_call(data)

    def _start(self, data: Data) -> Any:
        arguments = {name: data[name] for name in self.parameters if name in data}
        for name, value in arguments.items() if self.batch_size else ():
            container, item = container_of(self.parameters[name].annotation, name)
            type_ = parameter_type(item, infer_type([value]))
            arguments[name] = container.pack(type_.from_python([value]), type_)
        if self.takes_by_position(list(arguments)):
            return self.function(*arguments.values())
        return self.function(**arguments)

    def _finish(self, result: Any) -> Data:
        result = self.outputs.rows(result, 1)[0] if self.batch_size else result
        freeze = self.outputs.freezer()
        columns = self.outputs.columns([freeze(result) if freeze else result])
        values = {}
        for (name, type_), column in zip(self.outputs.types.items(), columns, strict=True):
            series, misfits = type_.from_frozen(column)
            if misfits:
                raise InputValidationError(f"Output {name!r} of {self.name!r}: {misfits[0]}")
            values[name] = type_.to_python(series)[0]
        return Data(values, schema=self.output_schema)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r} -> {list(self.outputs.types)})"


def codecs_of(types: Collection[Type]) -> tuple[object, ...]:
    """The users' converters that values of these types pass through."""
    return tuple(codec for type_ in types for codec in type_.codecs)


def _innermost(function: Callable[..., Any]) -> Any:
    """The plain function that holds the annotations."""
    function = inspect.unwrap(function)
    if isinstance(function, partial):
        return _innermost(function.func)
    return function if inspect.isroutine(function) else type(function).__call__


def _takes_only_keywords(function: Any) -> bool:
    code = getattr(function, "__code__", None)
    return code is not None and not code.co_argcount and not code.co_flags & inspect.CO_VARARGS


def _hints(function: Any) -> dict[str, Any]:
    try:
        return get_type_hints(function, include_extras=True)
    except NameError as error:
        raise InputValidationError(
            f"An annotation cannot be resolved: {error}. Define or import that name at the top "
            "of the module, before the function."
        ) from None
