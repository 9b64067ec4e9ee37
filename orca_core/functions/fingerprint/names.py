"""Resolve the names in a function's code to the objects that they stand for now."""

import pkgutil
from collections.abc import Collection
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from orca_core.functions.fingerprint.effects import cells_of
from orca_core.functions.fingerprint.flow import Flow, Path
from orca_core.functions.fingerprint.project import (
    absolute,
    is_project_module,
    project_module,
)
from orca_core.functions.fingerprint.state import MISSING, peek

_SEE_GLOBALS = frozenset({"globals", "eval", "exec"})
_IMPORT_BY_NAME = frozenset({"import_module", "__import__"})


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


def computed_lookups(function: FunctionType, flow: Flow, ignore: Collection[str]) -> Computed:
    """Err on the side of too much: every module that a string in the code names or begins."""
    namespace = function.__globals__
    builtins = {path.root for path in flow.reads if path.root not in namespace} - {*ignore}
    names = {name for path in flow.reads for name in path.names} - {*ignore}
    by_table = "modules" in names and any(p.names[:2] == ["sys", "modules"] for p in flow.reads)
    own = bool(builtins & _SEE_GLOBALS) or (by_table and "__name__" in names)
    if not by_table and not names & _IMPORT_BY_NAME:
        return Computed(own, [], False)
    constants = [namespace.get(path.root) for path in flow.reads if path.kind == "global"]
    texts = flow.strings | {text for text in constants if isinstance(text, str)}
    modules = []
    for text in sorted(texts - {namespace.get("__name__")}):
        name = text.rstrip(".")
        is_name = all(map(str.isidentifier, name.lstrip(".").split(".")))
        if is_name and (module := project_module(name, namespace)):
            children = pkgutil.iter_modules(getattr(module, "__path__", []), f"{module.__name__}.")
            found = [project_module(c.name, namespace) for c in children if "__" not in c.name]
            modules += [module, *filter(None, found)]
    return Computed(own, modules, not modules and not own)
