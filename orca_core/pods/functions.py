"""Function pods: a data function, applied to each row of a stream."""

import copy
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, Generic, ParamSpec, TypeVar, overload

from orca_core.errors import InputValidationError, choices
from orca_core.functions.adapter import as_python
from orca_core.functions.config import NodeConfig
from orca_core.functions.fingerprint.starts import note_direct_call
from orca_core.functions.function import DataFunctionBase, Executor, PythonDataFunction
from orca_core.graph.nodes import FunctionNode
from orca_core.graph.tracker import TRACKER_MANAGER
from orca_core.hashing.content_hash import ContentHash
from orca_core.model.datagrams import Data
from orca_core.model.locations import Location
from orca_core.pods.base import Pod
from orca_core.pods.operators import Join
from orca_core.sources.memory import DictSource
from orca_core.store.store import Store, as_store
from orca_core.stream import Stream

P = ParamSpec("P")
R = TypeVar("R")
_SETTINGS = [field.name for field in fields(NodeConfig)]
_OF_POD = [*_SETTINGS, "multi_stream_handler", "node_config"]
_OF_FUNCTION = list(inspect.signature(PythonDataFunction).parameters)[1:]


class FunctionPodStream(Stream):
    """A function's results. Each read calls it only for arguments that it has not seen."""


class CachedDataFunction(DataFunctionBase):
    """A data function whose results are kept in `store`, also outside any pipeline."""

    def __init__(self, function: DataFunctionBase, store: Store | Location | None = None) -> None:
        self.function, self.store = as_python(function), as_store(store)

    def direct_call(self, data: Data) -> Data:
        """The stored result, computed first if there is none."""
        with TRACKER_MANAGER.no_tracking():
            source = DictSource([dict(data)], schema=data.schema().types, source_id="call")
            ((_, result),) = FunctionPod(self)(source)
        return result


class FunctionPod(Pod):
    """Calls a data function on the data of each row, and passes the tags on.

    Several streams are first combined by `multi_stream_handler`, which is `Join()` by default.
    `settings` are fields of `NodeConfig`.
    """

    _keeps_input = False

    def __init__(
        self,
        data_function: "DataFunctionBase | FunctionPod | PodFunction[..., Any]",
        multi_stream_handler: Callable[..., Stream] | None = None,
        node_config: NodeConfig | None = None,
        **settings: Any,
    ) -> None:
        given = data_function.pod if isinstance(data_function, PodFunction) else data_function
        if isinstance(given, FunctionPod):
            node_config = node_config or given.node_config
            multi_stream_handler = multi_stream_handler or given.multi_stream_handler
            given = given.data_function
        if not isinstance(given, DataFunctionBase):
            raise InputValidationError(
                f"{type(self).__name__} takes a data function, not {type(given).__name__}. "
                "Decorate the function with @orca.function_pod, or wrap it in PythonDataFunction."
            )
        self.data_function: DataFunctionBase = given
        self.multi_stream_handler: Callable[..., Stream] | None = multi_stream_handler
        self.node_config: NodeConfig = _configured(node_config or NodeConfig(), settings)

    @property
    def executor(self) -> Executor | None:
        """Where the calls run."""
        return self._plain.executor

    @executor.setter
    def executor(self, executor: Executor | None) -> None:
        self._plain.executor = executor

    def __call__(
        self,
        *streams: Stream,
        label: str | None = None,
        params: Mapping[str, Any] | None = None,
        executor: Executor | None = None,
        node_config: NodeConfig | None = None,
        **settings: Any,
    ) -> FunctionPodStream:
        """The results, as a lazy stream. `params` binds parameters to constants."""
        if not streams:
            raise InputValidationError("A pod takes its streams by position: `.pod(stream)`.")
        if len(streams) > 1:
            streams = ((self.multi_stream_handler or Join())(*streams),)
        function, cached = as_python(self._plain), self.data_function
        if executor:
            function = copy.copy(function)
            function.executor = executor
        node = FunctionNode(
            label=label or "",
            function=function,
            params=dict(params or {}),
            config=_configured(node_config or self.node_config, settings),
            keeps_input=self._keeps_input,
            place=cached.store.place if isinstance(cached, CachedDataFunction) else None,
        )
        return FunctionPodStream(self._declare(node, streams))

    process = __call__

    def identity_structure(self) -> tuple[ContentHash, bool]:
        """The data function's hash, and whether the input's columns are kept."""
        return as_python(self._plain).content_hash(), self._keeps_input

    @property
    def _plain(self) -> DataFunctionBase:
        given = self.data_function
        return given.function if isinstance(given, CachedDataFunction) else given

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._plain!r})"


class AddResult(FunctionPod):
    """A function pod that keeps its input's data columns beside the results."""

    _keeps_input = True


class PodFunction(Generic[P, R]):
    """A decorated function: call it as before, or call its `pod` on streams."""

    def __init__(self, function: Callable[P, R], pod: FunctionPod) -> None:
        functools.update_wrapper(self, function)
        self.__wrapped__, self.pod = function, pod

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call the plain function."""
        if args and isinstance(args[0], Stream):
            raise InputValidationError("To apply a function to a stream, call its `.pod(stream)`.")
        note_direct_call()
        return self.__wrapped__(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "PodFunction[..., R]":
        """On a method, `instance.method.pod` calls that instance, whose attributes are identity."""
        if instance is None:
            return self
        pod = copy.copy(self.pod)
        pod.data_function = method = as_python(pod.data_function).bound_to(instance)
        return PodFunction(method.function, pod)

    def __repr__(self) -> str:
        return f"PodFunction({self.pod._plain!r})"


@overload
def function_pod(output_keys: Callable[P, R], /) -> PodFunction[P, R]: ...
@overload
def function_pod(
    output_keys: str | Sequence[str] | None = None, **options: Any
) -> Callable[[Callable[P, R]], PodFunction[P, R]]: ...
def function_pod(output_keys: Any = None, **options: Any) -> Any:
    """Give a function a `pod`. `options` are those of `PythonDataFunction` and `FunctionPod`.

    `output_keys` names the output columns; by default they are the result's fields, or else the
    function's name.
    """
    if callable(output_keys):
        return function_pod(**options)(output_keys)
    for name in options.keys() - {*_OF_FUNCTION, *_OF_POD}:
        raise InputValidationError(
            f"function_pod has no option {name!r}. {choices(name, [*_OF_FUNCTION, *_OF_POD])}"
        )
    settings = {name: options.pop(name) for name in _OF_POD if name in options}

    def decorate(function: Callable[P, R]) -> PodFunction[P, R]:
        data_function = PythonDataFunction(function, output_keys, **options)
        return PodFunction(function, FunctionPod(data_function, **settings))

    return decorate


def _configured(config: NodeConfig, settings: Mapping[str, Any]) -> NodeConfig:
    for name in settings:
        if name in inspect.signature(PythonDataFunction).parameters:
            raise InputValidationError(
                f"{name}= belongs to the function: give it to @function_pod."
            )
        if name not in _SETTINGS:
            raise InputValidationError(
                f"A pod has no setting {name!r}. {choices(name, _SETTINGS)} "
                f"To pass a constant to the function, use params={{{name!r}: ...}}."
            )
    return replace(config, **settings) if settings else config
