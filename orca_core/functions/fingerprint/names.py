"""Resolve the names in a function's code to the objects that they stand for now."""

import pkgutil
from collections.abc import Collection
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from orca_core.functions.fingerprint.effects import cells_of
from orca_core.functions.fingerprint.facts import Flow, Path
from orca_core.functions.fingerprint.project import (
    Namespace,
    absolute,
    is_globals,
    is_named,
    is_project_module,
    project_module,
)
from orca_core.functions.fingerprint.state import MISSING, peek

_PLAIN_ACCESS: Any = (object.__getattribute__, SimpleNamespace.__getattribute__)
_SEE_GLOBALS = frozenset({"globals", "eval", "exec"})
_IMPORT_BY_NAME = frozenset({"import_module", "__import__"})
_RESOLVE_BY_NAME = frozenset({"resolve_name", "instantiate"})  # the last is Hydra's


class Lookup(NamedTuple):
    """The way from a name through the project's modules, or the library that an import names.

    Each step is a namespace or a cell, a name, and the value there. An import has no owner.
    """

    steps: list[tuple[Any, str, Any]]
    library: str | None = None


class Computed(NamedTuple):
    """What code may reach by names that it computes."""

    own: bool  # its own globals
    modules: list[ModuleType]
    imports: bool  # modules that its text gives no hint of


def look_up(function: FunctionType, path: Path) -> Lookup:
    """Follow a path that the function reads for as long as it stays in the project's modules."""
    namespace, owner = function.__globals__, None
    if path.kind == "import":
        value = project_module(path.root, namespace)
        if value is None:
            return Lookup([], absolute(path.root, namespace))
    else:
        owner = cells_of(function)[path.root] if path.kind == "cell" else namespace
        value = peek(owner, path.root)
    steps: list[tuple[Any, str, Any]] = [(owner, path.root, value)]
    for how, name in path.steps:
        if how != "." or name == "__dict__" or not is_project_module(value):
            break
        module = vars(value)
        value = module.get(name, MISSING)
        if value is MISSING and "__path__" in module:
            value = project_module(f"{module['__name__']}.{name}", namespace) or MISSING
        if value is MISSING and "__getattr__" in module:
            name, value = "__getattr__", module["__getattr__"]
        steps.append((module, name, value))
    return Lookup(steps)


def setting_in(holder: Any, how: str, key: Any) -> tuple[str, Any] | None:
    """The name and value that one step takes from a dict, class or object, if it runs no code."""
    kind = type(holder)
    if how == "[":
        is_plain = kind is dict and not is_globals(holder)
        return (key.root, holder[key.root]) if is_plain and key.root in holder else None
    if key.startswith("__") or issubclass(kind, ModuleType | FunctionType):
        return None
    is_class = kind is type
    if is_named(holder if is_class else kind) and not kind.__name__.endswith("Namespace"):
        return None
    if not is_class and (issubclass(kind, type) or kind.__getattribute__ not in _PLAIN_ACCESS):
        return None
    bases = (holder if is_class else kind).__mro__
    value = next((vars(base)[key] for base in bases if key in vars(base)), MISSING)
    if hasattr(type(value), "__get__"):
        return None
    own = MISSING if is_class else peek(holder, key)
    value = value if own is MISSING else own
    return None if value is MISSING else (key, value)


def computed_lookups(function: FunctionType, flow: Flow, ignore: Collection[str]) -> Computed:
    """Err on the side of too much: every module that a name, or the start of one, could mean."""
    namespace = function.__globals__
    builtins = {path.root for path in flow.reads if path.root not in namespace} - {*ignore}
    keys = [
        call.args[0] if call.args else None
        for call in flow.calls
        if call.callee.names[-1] in _IMPORT_BY_NAME and call.callee.names[-1] not in ignore
    ]
    keys += [p.steps[1][1] for p in flow.uses if p.names[:2] == ["sys", "modules"] and p.steps[1:]]
    found = [_modules(key, namespace) if isinstance(key, Path) else None for key in keys]
    modules = [module for group in found for module in group or ()]
    resolves = any(call.callee.names[-1] in _RESOLVE_BY_NAME for call in flow.calls)
    return Computed(bool(builtins & _SEE_GLOBALS), modules, resolves or None in found)


def _modules(key: Path, namespace: Namespace) -> list[ModuleType] | None:
    """The project's modules that `key` may name, or None if it could be any."""
    text = namespace.get(key.root) if key.kind == "global" else key.root
    if key.steps or key.kind not in ("global", "constant", "prefix") or not isinstance(text, str):
        return None
    names = [text]
    if key.kind == "prefix":
        parent = text.rpartition(".")[0]
        if not parent:
            return None
        folders = getattr(project_module(parent, namespace), "__path__", [])
        children = (child.name for child in pkgutil.iter_modules(folders, f"{parent}."))
        names = [name for name in children if name.startswith(text) and "__" not in name]
    return [module for name in names if (module := project_module(name, namespace))]
