"""Hear of the calls of a library's function, for what raises no audit event.

A Python function's code is swapped, so it stays the same object, and is heard under whatever name
it was imported, however early. A compiled one can only be replaced in its module.
"""

import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from importlib.machinery import ModuleSpec
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

Listener = Callable[[Any, dict[str, Any]], None]

_waiting: dict[str, list[tuple[str, Listener]]] = defaultdict(list)


def tap(module: str, names: str, listener: Listener) -> None:
    """Pass the arguments of each call of these functions to `listener` first.

    It gets the first one, `self` only if there is no other, and a dict of the rest by name.
    A module that is not loaded is tapped when it is. Names that its version lacks are passed over.
    """
    _waiting[module] += [(name, listener) for name in names.split()]
    if module in sys.modules:
        _tap_module(module, sys.modules[module])


def _tap_module(title: str, module: object) -> None:
    for name, listener in _waiting.pop(title, ()):
        found: Any = module
        for part in name.split("."):
            owner, found = found, getattr(found, part, None)
        function = inspect.unwrap(found)
        if isinstance(function, FunctionType) and not hasattr(function, "__tapped__"):
            _swap(function, listener)
        elif isinstance(found, BuiltinFunctionType):
            setattr(owner, part, _wrapped(found, title, listener))


def _wrapped(compiled: Any, module: str, listener: Listener) -> object:
    def hear(args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        listener(next(iter([*args, *keywords.values()]), None), keywords)
        return compiled

    def tapped(*args: Any, **keywords: Any) -> Any:
        return hear(args, keywords)(*args, **keywords)

    tapped.__name__ = tapped.__qualname__ = compiled.__name__
    tapped.__module__, tapped.__doc__ = module, compiled.__doc__
    return tapped


def _swap(function: Any, listener: Listener) -> None:
    code = function.__code__
    original: Any = FunctionType(
        code, function.__globals__, None, function.__defaults__, function.__closure__
    )
    original.__kwdefaults__, original.__tapped__ = function.__kwdefaults__, True
    original.__annotations__ = function.__annotations__
    names = code.co_varnames[: code.co_argcount]
    first = next((name for name in names if name != "self"), "self")

    def hear(args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        given = dict(zip(names, args, strict=False), **keywords)
        listener(given.pop(first, None), given)
        return original

    function.__wrapped__ = original  # for `inspect.signature`
    function.__kwdefaults__ = {**(function.__kwdefaults__ or {}), "__hear": hear}
    function.__code__ = _forwarder(len(code.co_freevars)).replace(
        co_name=code.co_name, co_filename=code.co_filename, co_firstlineno=code.co_firstlineno
    )


@cache
def _forwarder(cells: int) -> CodeType:
    """Code can only be replaced by code with as many free variables, so this names as many."""
    free = "".join(f"_{number}, " for number in range(cells))
    forward = f"lambda *a, __hear, **k: __hear(a, k)(*a, **k) if True else ({free})"
    code: CodeType = eval(f"lambda {free}: {forward}")(*range(cells)).__code__
    return code


class _Finder:
    """Finds what the other finders find, and taps it once it has been executed."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        if name not in _waiting:
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (
            finder.find_spec(name, path, target)
            for finder in others
            if hasattr(finder, "find_spec")
        )
        spec: ModuleSpec | None = next(filter(None, specs), None)
        loader: Any = spec and spec.loader
        if execute := getattr(loader, "exec_module", None):

            def execute_and_tap(module: ModuleType) -> None:
                execute(module)
                _tap_module(module.__name__, module)

            loader.exec_module = execute_and_tap
        return spec


sys.meta_path.insert(0, _Finder())
