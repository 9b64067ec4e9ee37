"""How the project's source sets up its state.

A live value cannot say which of its content was put there by calls, but the text that assigns it
at the top of a module, script or cell can.
"""

import ast
import os
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple
from weakref import finalize

from orca_core.functions.fingerprint.project import Namespace, project_module
from orca_core.functions.fingerprint.state import MISSING, WHOLE, peek

# A variable's name, and None for the variable itself, else a key, an attribute or `WHOLE`.
_Assignments = dict[tuple[str, Any], list[ast.AST]]

_files: dict[tuple[int, str], bytes] = {}


class Start(NamedTuple):
    """An expression that is assigned, and the globals that it sees."""

    value: ast.AST
    namespace: Namespace
    rebinds: bool  # as opposed to changing a part of what the variable holds

    def shape(self, token: Callable[[Any], object], ignore: Collection[str]) -> object:
        """The expression, with the token of its value in the place of each outside name."""
        local = {node.arg for node in ast.walk(self.value) if isinstance(node, ast.arg)}
        local |= {
            node.id
            for node in ast.walk(self.value)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }

        def look_up(node: object) -> Any:
            if isinstance(node, ast.Name) and node.id not in local and node.id not in ignore:
                return self.namespace.get(node.id, MISSING)
            if isinstance(node, ast.Attribute) and node.attr not in ignore:
                return peek(look_up(node.value), node.attr)
            return MISSING

        def encode(node: Any) -> object:
            if isinstance(node, list):
                return [encode(item) for item in node if getattr(item, "arg", None) not in ignore]
            if not isinstance(node, ast.AST):
                return repr(node)
            if (value := look_up(node)) is not MISSING:
                return token(value)
            return type(node).__name__, [encode(field) for _, field in ast.iter_fields(node)]

        return encode(self.value)


def starts_of(namespace: Namespace, name: str, key: Any, reader: CodeType) -> list[Start]:
    """What is assigned to the global `name`, and to its `key`, unless that is plainly empty."""
    values: dict[Any, list[ast.AST]] = {}
    for source in _sources(namespace, reader):
        found = _assignments(source)
        if (name, None) in found:
            values.clear()  # a later cell starts afresh
        values |= {part: found[name, part] for part in (None, key) if (name, part) in found}
    starts = []
    for part, value in ((part, value) for part, group in values.items() for value in group):
        if isinstance(value, ast.ImportFrom):
            module = project_module("." * value.level + (value.module or ""), namespace)
            if module and vars(module) is not namespace:
                starts += starts_of(vars(module), value.names[0].name, key, reader)
        elif not _is_empty(value):
            starts.append(Start(value, namespace, part is None))
    return starts


def _sources(namespace: Namespace, reader: CodeType) -> list[str | bytes]:
    """A notebook's cells, or a file as `reader` first saw it: later edits are not loaded."""
    if "get_ipython" in namespace:
        return list(namespace.get("_ih", ()))
    key = (id(reader), str(namespace.get("__file__")))
    if key not in _files:
        _files[key] = Path(key[1]).read_bytes() if os.path.isfile(key[1]) else b""
        finalize(reader, _files.pop, key, None)
    return [_files[key]]


@lru_cache(maxsize=4096)
def _assignments(source: str | bytes) -> _Assignments:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return {}  # such a cell or file never ran
    found: _Assignments = {}
    for node in _statements(tree):
        for place, value in _assigned(node):
            found.setdefault(place, []).append(value)
    return found


def _statements(parent: ast.AST) -> Iterator[ast.AST]:
    for node in ast.iter_child_nodes(parent):
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr):
            yield node
            yield from _statements(node)


def _assigned(node: ast.AST) -> Iterator[tuple[tuple[str, Any], ast.AST]]:
    if isinstance(node, ast.ImportFrom):
        for alias in node.names:
            single = ast.ImportFrom(node.module, [alias], node.level)
            yield (alias.asname or alias.name, None), single
    match node:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "update" | "append" | "extend"))):
            yield (name, WHOLE), node.value
    if not isinstance(node, ast.Assign | ast.AnnAssign) or node.value is None:
        return
    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
        pairs = [(target, node.value)]
        if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
            pairs = list(zip(target.elts, node.value.elts, strict=False))
        for place, value in pairs:
            match place:
                case ast.Name(name):
                    yield (name, None), value
                case ast.Attribute(ast.Name(name), attribute):
                    yield (name, attribute), value
                case ast.Subscript(ast.Name(name), index):
                    yield (name, WHOLE), ast.Tuple([index, value], ast.Load())
                    if isinstance(index, ast.Constant):
                        yield (name, index.value), value


def _is_empty(value: ast.AST) -> bool:
    match value:
        case ast.Constant(None) | ast.List([]) | ast.Dict([]) | ast.Call(_, [], []):
            return True
    return False
