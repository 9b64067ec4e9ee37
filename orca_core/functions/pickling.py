"""Pickle the project's code by value, so that a worker needs none of its files."""

import ast
import builtins
import functools
import importlib
import io
import itertools
import marshal
import pickle
import sys
import threading
import typing
from collections.abc import Callable, Iterator, Mapping
from enum import EnumType
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
from cloudpickle.cloudpickle import _dynamic_class_reduce, _get_or_create_tracker_id

from orca_core.functions.fingerprint.effects import cells_of
from orca_core.functions.fingerprint.flow import flow_of
from orca_core.functions.fingerprint.names import computed_lookups, look_up
from orca_core.functions.fingerprint.project import (
    SHIPPED,
    Namespace,
    absolute,
    is_named,
    is_project_function,
    is_project_module,
    is_project_namespace,
    plain,
    project_module,
    visible_names,
)
from orca_core.functions.fingerprint.state import MISSING, peek

UNPICKLABLE = (pickle.PicklingError, TypeError, ValueError, RuntimeError, AttributeError)

Binding = tuple[Any, str, Any]  # a module, a cell or a function; an attribute; its value
Substitute = Callable[[Any, str, Any, bool], Any]

_FRESH: dict[type, Callable[[], Any]] = {
    type(make()): make for make in (threading.Lock, threading.RLock, threading.local)
}
_VALIDATE_CALL = "pydantic._internal._validate_call"
_LRU_CACHE = type(functools.cache(int))
_MODULE_ATTRIBUTES = ("__name__", "__package__", "__file__")
_FUNCTION_ATTRIBUTES = (
    *("__name__", "__qualname__", "__module__", "__doc__", "__dict__"),
    *("__defaults__", "__kwdefaults__", "__annotations__"),
)


class _Made:
    """Unpickles as the result of a call, once however often it is referred to."""

    def __init__(self, function: Callable[..., Any], *args: object) -> None:
        self.call = (function, args)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.call


class CodePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Rebuilds each project module in the worker with just the names that are reached.

    The copies are private to one payload: they stay out of `sys.modules`, and imports inside the
    functions find them through their own builtins. `substitute` may replace the value of a global
    or a closure's variable, or drop it by giving MISSING.
    """

    def __init__(self, file: io.BytesIO, extra_builtins: Namespace, substitute: Substitute) -> None:
        super().__init__(file, protocol=pickle.HIGHEST_PROTOCOL)
        self._substitute = substitute
        self.builtins = _Made(_make_builtins, extra_builtins)
        self._copies: dict[int, _Made] = {}

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind in _FRESH:
            return _FRESH[kind], ()
        if (function := plain(value)) is not value:
            return _same, (function,)
        if kind is CodeType:  # cloudpickle drops the file's name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        if kind is FunctionType and (is_project_function(value) or not is_named(value)):
            return self._function(value)
        if kind is _LRU_CACHE and not is_named(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, type) and not is_named(value):
            return _class(value)
        if is_project_module(value):
            return _same, (self._copy(vars(value)),), [*self._all(vars(value))], None, None, _bind
        if kind is itertools.count:  # no longer picklable from Python 3.14
            return kind, ast.literal_eval(repr(value).removeprefix("count")[:-1] + ",)")
        if kind is typing.TypeVar:
            return _type_variable, (value.__name__, value.__bound__)
        if kind is typing.NewType:
            return kind, (value.__name__, value.__supertype__)
        return super().reducer_override(value)

    def _function(self, function: FunctionType) -> tuple[Any, ...]:
        if "dispatch" in vars(function) and "registry" in vars(function):
            return _dispatcher, (dict(vars(function)["registry"]),)
        cells = cells_of(function)
        if function.__globals__.get("__name__") == _VALIDATE_CALL and "wrapper" in cells:
            # Its validator holds every local of the code that declared it, so it is built anew.
            made = cells["wrapper"].cell_contents.__self__
            settings = made.config_wrapper.config_dict, made.validate_return
            return _validated, (made.function, *settings)
        closure = tuple(self._copy(cell) for cell in cells.values())
        bindings = [(function, name, getattr(function, name)) for name in _FUNCTION_ATTRIBUTES]
        if is_project_function(function):
            bindings += self._reached(function)
        else:
            for name, cell in cells.items():
                bindings += self._binding(cell, name, peek(cell, name))
        args = (function.__code__, self._copy(function.__globals__), closure)
        return _make_function, args, bindings, None, None, _bind

    def _reached(self, function: FunctionType) -> Iterator[Binding]:
        namespace, flow = function.__globals__, flow_of(function.__code__)
        assigned = [write.target._replace(steps=()) for write in flow.writes]
        for path in [*flow.reads, *(path for path in assigned if path.kind in ("global", "cell"))]:
            steps = look_up(function, path).steps
            if steps and path.kind == "import":
                yield from self._packages(absolute(path.root, namespace), namespace)
            for count, (owner, name, value) in enumerate(steps, 1):
                if count < len(steps):  # a module on the way, of which only the next name counts
                    value = self._copy(vars(value))
                if owner is not None:
                    yield from self._binding(owner, name, value)
                elif count == len(steps):
                    yield from self._all(vars(value))
        computed = computed_lookups(function, flow, ())
        for whole in [namespace] * computed.own + list(map(vars, computed.modules)):
            yield from self._all(whole)

    def _packages(self, name: str, namespace: Namespace) -> Iterator[Binding]:
        """Make `import a.b` leave `b` in `a`."""
        parent, _, child = name.rpartition(".")
        if parent and (package := project_module(parent, namespace)):
            module = project_module(name, namespace)
            if vars(package).get(child) is module:
                yield self._copy(vars(package)), child, self._copy(vars(module))
            yield from self._packages(parent, namespace)

    def _all(self, namespace: Namespace) -> Iterator[Binding]:
        for name in visible_names(namespace):
            yield from self._binding(namespace, name, namespace[name], optional=True)

    def _binding(self, owner: Any, name: str, value: Any, optional: bool = False) -> list[Binding]:
        if value is not MISSING and not isinstance(value, _Made):
            value = self._substitute(owner, name, value, optional)
        attribute = "cell_contents" if isinstance(owner, CellType) else name
        return [] if value is MISSING else [(self._copy(owner), attribute, value)]

    def _copy(self, owner: Namespace | CellType) -> _Made:
        """What stands for a cell or a module's globals: empty at first, and filled by bindings."""
        if id(owner) not in self._copies:
            if isinstance(owner, CellType):
                copy = _Made(_make_cell)
            elif not is_project_namespace(owner) and owner.get("__name__") in sys.modules:
                copy = _Made(importlib.import_module, owner["__name__"])
            else:
                attributes = {name: owner[name] for name in _MODULE_ATTRIBUTES if name in owner}
                copy = _Made(_make_module, attributes, self.builtins)
            self._copies[id(owner)] = copy
        return self._copies[id(owner)]


def _class(kind: Any) -> tuple[Any, ...]:
    """Reduce a class without cloudpickle's tracking, which would patch a warm worker's old copy."""
    make, args, (members, slots), *rest = _dynamic_class_reduce(kind)
    tracker = _get_or_create_tracker_id(kind)
    args = tuple(None if arg is tracker else arg for arg in args)
    members["__qualname__"] = kind.__qualname__
    if not isinstance(kind, EnumType):
        return make, args, (members, slots), *rest
    # What `__init__` gave each member is set directly, because the bare copy has no `__init__`.
    variants: Mapping[str, object] = kind.__members__
    own = [
        (member, name, value)
        for member in variants.values()
        for name, value in vars(member).items()
        if not name.endswith("_")
    ]
    return make, args, (rest[-1], (members, slots), own), None, None, _fill_enum


def _fill_enum(kind: type, state: tuple[Any, Any, list[Binding]]) -> None:
    fill, members, own = state
    fill(kind, members)
    _bind(kind, own)


def _same(value: object) -> object:
    return value


def _bind(_: object, bindings: list[Binding]) -> None:
    for owner, name, value in bindings:
        setattr(owner, name, value)


def _make_cell() -> CellType:
    return CellType()


def _make_function(code: CodeType, module: ModuleType, closure: tuple[CellType, ...]) -> object:
    return FunctionType(code, vars(module), closure=closure)


def _make_module(attributes: Namespace, own_builtins: Namespace) -> ModuleType:
    module = ModuleType(attributes.get("__name__", ""))
    vars(module).update(attributes, __builtins__=own_builtins)
    own_builtins[SHIPPED][module.__name__] = module
    return module


def _make_builtins(extra: Namespace) -> Namespace:
    modules: dict[str, ModuleType] = {}

    def import_shipped(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        full = absolute("." * level + name, globals or {})
        if full not in modules or full == "__main__":
            return __import__(name, globals, locals, fromlist, level)
        return modules[full if fromlist else full.partition(".")[0]]

    return vars(builtins) | extra | {SHIPPED: modules, "__import__": import_shipped}


def _type_variable(name: str, bound: Any) -> object:
    return typing.TypeVar(name, bound=bound)


def _cached(function: Callable[..., Any], settings: dict[str, Any]) -> object:
    return functools.lru_cache(**settings)(function)


def _validated(function: Callable[..., Any], config: Any, validate_return: bool) -> object:
    """Made on the first call, since `function` may not be whole until all is unpickled."""

    @functools.cache
    def validator() -> Any:
        from pydantic import validate_call

        return validate_call(config=config, validate_return=validate_return)(function)

    return functools.wraps(function)(lambda *args, **kwargs: validator()(*args, **kwargs))


def _dispatcher(registry: dict[type, Any]) -> object:
    dispatcher = functools.singledispatch(registry[object])
    for kind, function in registry.items():
        dispatcher.register(kind, function)
    return dispatcher
