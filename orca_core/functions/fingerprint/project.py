"""Tell the project's code, which is followed, from libraries, which are only named."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Mapping
from functools import cache, partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

OURS = ("orca_core", "orca_dagster")
# In a worker, this entry of a function's builtins holds the modules that travelled with it.
SHIPPED = "__orca_modules__"

_OUR_ROOT = os.path.abspath(os.path.join(__file__, *[os.pardir] * 4))
_LIBRARY_ROOTS = (
    os.path.join(os.path.dirname(os.__file__), ""),
    *(os.path.join(_OUR_ROOT, name, "") for name in OURS),
    "<frozen ",
)
_PACKAGE_FOLDERS = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_IMMUTABLE_TYPE = 1 << 8  # only native classes are
_NOTEBOOK_NAMES = frozenset({"In", "Out", "exit", "quit", "get_ipython", "open"})

Namespace = dict[str, Any]


def is_library_path(path: str) -> bool:
    """Whether a file belongs to the standard library, an installed package or this library."""
    return path.startswith(_LIBRARY_ROOTS) or any(part in path for part in _PACKAGE_FOLDERS)


is_library_source = cache(is_library_path)


def is_project_namespace(namespace: Mapping[str, Any]) -> bool:
    """Whether these are the globals of one of the project's modules, scripts or notebooks."""
    if namespace.get("__name__") == "__main__":
        return True
    if file := namespace.get("__file__"):
        return not is_library_source(file) and not file.endswith((".so", ".pyd"))
    if folders := list(namespace.get("__path__", ())):
        return not all(map(is_library_source, folders))
    package = str(namespace.get("__name__")).partition(".")[0]
    parent = sys.modules.get(package)
    if parent is not None and vars(parent) is not namespace:
        return is_project_namespace(vars(parent))
    return package not in sys.stdlib_module_names and package not in sys.builtin_module_names


def is_globals(value: object) -> bool:
    """Whether `value` is the dict that holds a module's variables."""
    return type(value) is dict and "__builtins__" in value and "__name__" in value


def is_project_module(value: object) -> bool:
    """Whether `value` is a module of the project."""
    return issubclass(type(value), ModuleType) and is_project_namespace(vars(value))


def is_project_function(function: FunctionType) -> bool:
    """Whether the function's own code, as opposed to code that it wraps, is the project's."""
    file = function.__code__.co_filename
    if file.startswith("<") and not is_library_source(file):
        return is_project_namespace(function.__globals__)
    return not is_library_source(file)


def is_project_class(kind: type) -> bool:
    """Whether no library defines or makes this class."""
    module = sys.modules.get(kind.__module__)
    return not is_named(kind) and (module is None or is_project_module(module))


def is_named(value: Any) -> bool:
    """Whether a library offers this function or class under its name, which then says it all."""
    if isinstance(value, type) and value.__flags__ & _IMMUTABLE_TYPE:
        return True
    found: Any = sys.modules.get(value.__module__)
    if found is None or is_project_module(found):
        return False
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value or getattr(found, "__func__", None) is value


def is_ours(value: object) -> bool:
    """Whether `value` is an instance of one of this library's classes."""
    return str(type(value).__module__).partition(".")[0] in OURS


def plain(value: Any) -> Any:
    """The function behind a pod. Any other value is returned as it is."""
    return getattr(value, "__wrapped__", value) if callable(value) and is_ours(value) else value


def innermost(target: Any) -> object:
    """The function that a partial, a method, a callable object or a decorator ends up calling."""
    seen = set()
    while callable(target) and id(target) not in seen:
        seen.add(id(target))
        if isinstance(target, partial):
            target = target.func
        elif isinstance(target, MethodType):
            target = target.__func__
        elif "__wrapped__" in getattr(target, "__dict__", ()):
            target = target.__wrapped__
        elif isinstance(type(target).__call__, FunctionType) and not is_named(type(target)):
            target = type(target).__call__
    return target


def absolute(name: str, namespace: Namespace) -> str:
    """The full name of a module that the code in `namespace` imports as `name`."""
    package = namespace.get("__package__")
    return importlib.util.resolve_name(name, package) if package else name


def builtins_of(namespace: Namespace) -> Namespace:
    """The builtins that the code in `namespace` sees. A script has the module, not its dict."""
    builtins = namespace.get("__builtins__", {})
    return builtins if isinstance(builtins, dict) else builtins.__dict__


def project_module(name: str, namespace: Namespace) -> ModuleType | None:
    """Import a module now, as a call would later. None for a library's or a missing one."""
    name = absolute(name, namespace)
    shipped: dict[str, ModuleType] = builtins_of(namespace).get(SHIPPED, {})
    if name in shipped:
        return shipped[name]
    if name in sys.modules:
        return sys.modules[name] if is_project_module(sys.modules[name]) else None
    package = name.partition(".")[0]
    if package in sys.modules:
        if not is_project_module(sys.modules[package]):
            return None
    else:
        spec = importlib.util.find_spec(package) if package else None
        if spec is None or not is_project_namespace(
            {
                "__name__": package,
                "__file__": spec.origin if spec.has_location else None,
                "__path__": spec.submodule_search_locations or (),
            }
        ):
            return None
    try:
        return importlib.import_module(name)
    except ImportError:
        # The code may be prepared for this. If it is not, the call reports the same error.
        return None


def visible_names(namespace: Namespace) -> list[str]:
    """The globals that code could look up by a computed name, less a session's own clutter."""
    notebook = "get_ipython" in namespace
    return sorted(
        name
        for name, value in list(namespace.items())
        if not name.startswith(("__", "@"))
        and not (notebook and (name in _NOTEBOOK_NAMES or _is_history(name)))
        and not is_ours(plain(value))
    ) + (["__getattr__"] if "__getattr__" in namespace else [])


def _is_history(name: str) -> bool:
    return name in ("_oh", "_dh", "_ih") or (name[0] == "_" and not name.strip("_i0123456789"))
