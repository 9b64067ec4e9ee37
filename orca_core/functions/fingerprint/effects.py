"""Follow calls through live objects, to find what they change and which variables they read."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path as FilePath
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from orca_core.functions.fingerprint.bytecode import parameters
from orca_core.functions.fingerprint.facts import Call, Flow, Path, Site
from orca_core.functions.fingerprint.flow import flow_of
from orca_core.functions.fingerprint.native import fixed_files
from orca_core.functions.fingerprint.project import (
    Namespace,
    is_named,
    is_project_function,
    is_project_module,
    plain,
    project_module,
)
from orca_core.functions.fingerprint.state import CONTAINERS, MISSING, WHOLE, State, peek
from orca_core.functions.secrets import secret

_INERT = frozenset({int, float, bool, bytes, complex, type(None)})
_TEXT = _INERT | {str}
_KEYED_MUTATORS = frozenset({"setdefault", "pop", "__setitem__"})
_REMOVERS = frozenset({"clear", "remove", "discard", "pop", "popitem", "popleft"})
_SORTERS = frozenset({"sort", "reverse", "move_to_end"})
_ADDERS = frozenset({"append", "appendleft", "add", "extend", "extendleft", "insert", "update"})
_MUTATORS = _KEYED_MUTATORS | _REMOVERS | _SORTERS | _ADDERS


class Scope(NamedTuple):
    """One way in which a function is called: what its names stand for."""

    code: CodeType
    globals: Namespace
    cells: Mapping[str, CellType]
    arguments: Mapping[str, list[Any]]
    function: FunctionType | None = None
    runs: bool = True  # False for code that is hashed just in case: its writes make no state
    caller: tuple[Site, object] | None = None

    @property
    def callee(self) -> object:
        """The function, bound to its instance if that is known."""
        instances = self.arguments.get("self", [])
        if self.function and len(instances) == 1:
            return MethodType(self.function, instances[0])
        return self.function


def cells_of(function: FunctionType) -> dict[str, CellType]:
    """A function's closure, by name."""
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def defaults_of(function: FunctionType) -> dict[str, Any]:
    """A function's default values, by parameter."""
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    pairs = zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False)
    return dict(pairs) | (function.__kwdefaults__ or {})


class Effects:
    """The state, environment variables and secrets of all the code visited so far."""

    def __init__(self, *, follow_calls: bool = True) -> None:
        self.state: dict[tuple[int, Any], State] = {}
        self.variables: set[str] = set()
        self.secrets: set[str] = set()
        self.attributes: set[str] = set()  # named by code that runs
        self.files: set[str] = set()  # those that native code may read unheard
        self.used: set[str] = set()  # the names of values that such code looks at
        self.flows: dict[int, Flow] = {}  # of such code
        self.generators: dict[int, Any] = {}  # the random generators that it draws from
        self.seeds = False  # whether it seeds one itself
        self._follow_calls = follow_calls
        self._visited: dict[object, Scope] = {}
        self._pending: list[Scope] = []

    def visit(self, callee: object, *, runs: bool = True) -> None:
        """Follow a call of `callee` with unknown arguments."""
        self._enter(callee, None, {}, runs)
        while self._pending:
            self.scan(self._pending.pop())

    def mark(self, owner: Any, key: Any, name: str) -> State:
        """Count a place as state."""
        state = self.state.setdefault((id(owner), key), State(owner, key))
        state.names[name] = None
        return state

    def scan(self, scope: Scope) -> None:
        """Apply the facts about one function's code to the objects that it sees."""
        flow = flow_of(scope.code)
        if scope.runs:
            self.flows[id(flow)] = flow
            self.attributes |= flow.attributes
            self.used.update(name for path in flow.uses for name in path.names)
        for write in flow.writes:
            self._write(scope, write.target, write.value, None if write.counts else write.site)
        for call in flow.calls:
            self._call(scope, call)
        callees = {call.callee for call in flow.calls}
        for path in flow.uses:
            for value in () if path in callees else self._values(scope, path, deep=False):
                if isinstance(value, FunctionType | MethodType | partial):
                    self._enter(value, None, {}, scope.runs)

    def _enter(
        self,
        callee: Any,
        args: list[list[Any]] | None,
        keywords: dict[str, list[Any]],
        runs: bool,
        caller: tuple[Site, object] | None = None,
    ) -> None:
        """Queue a call. Each argument is the list of values that it is known to take."""
        callee, given = plain(callee), args or []
        if not self._follow_calls or not callable(callee):
            return
        if runs and given:
            self.files.update(fixed_files(callee, given[0]))
        if isinstance(callee, MethodType):
            self._enter(callee.__func__, [[callee.__self__], *given], keywords, runs, caller)
        elif isinstance(callee, partial):
            fixed = {name: [value] for name, value in callee.keywords.items()}
            given = [*([value] for value in callee.args), *given]
            self._enter(callee.func, given, fixed | keywords, runs, caller)
        elif isinstance(callee, type):
            if not is_named(callee):
                for name in ("__new__", "__init__", "__post_init__"):
                    self._enter(getattr(callee, name, None), [[], *given], keywords, runs, caller)
        elif not isinstance(callee, FunctionType):
            if isinstance(call := type(callee).__call__, FunctionType):
                self._enter(call, [[callee], *given], keywords, runs, caller)
            self._enter(peek(callee, "__wrapped__"), args, keywords, runs, caller)
        elif is_project_function(callee) or (callee.__closure__ and not is_named(callee)):
            code = callee.__code__
            bound = {name: [value] for name, value in defaults_of(callee).items()}
            bound |= dict(zip(code.co_varnames[: code.co_argcount], given, strict=False))
            bound |= {name: keywords[name] for name in parameters(code) if name in keywords}
            known = tuple((name, *map(id, values)) for name, values in bound.items() if values)
            key = (id(callee), runs, known, caller and caller[0])
            if key not in self._visited:
                namespace = callee.__globals__ if is_project_function(callee) else {}
                scope = Scope(code, namespace, cells_of(callee), bound, callee, runs, caller)
                self._visited[key] = scope
                self._pending.append(scope)
                # A decorator passes its arguments on in ways that cannot be followed.
                self._enter(vars(callee).get("__wrapped__"), args, keywords, runs, caller)

    def _values(self, scope: Scope, path: Path | None, *, deep: bool = True) -> list[Any]:
        """The objects that a path may lead to. Unless `deep`, a last "any item" is not listed."""
        if path is None:
            return []
        values = self._roots(scope, path)
        for count, (how, key) in enumerate(path.steps, 1):
            if how == ".":
                values = [self._attribute(scope, value, key) for value in values]
            elif how == "/":
                values = [FilePath(v, key) for v in values if isinstance(v, str | FilePath)]
            else:
                keys = self._keys(scope, key)
                if any(value is os.environ for value in values):
                    self.variables.update(self._variables(scope, key))
                listed = deep or count < len(path.steps)
                values = [i for value in values for i in self._items(scope, value, keys, listed)]
            values = [value for value in values if value is not MISSING]
        return values

    def _roots(self, scope: Scope, path: Path) -> list[Any]:
        if path.kind == "parameter":
            return scope.arguments.get(path.root, [])
        value = path.root
        if path.kind == "import":
            module = project_module(value, scope.globals) if self._follow_calls else None
            value = module or sys.modules.get(value, MISSING)
        elif path.kind == "prefix":
            value = MISSING
        elif path.kind != "constant":
            owner = scope.cells[value] if path.kind == "cell" else scope.globals
            value = peek(owner, value)
            value = open if value is MISSING and path.root == "open" else value
        return [] if value is MISSING else [value]

    def _keys(self, scope: Scope, path: Path | None) -> list[Any]:
        """The keys that a path stands for, if they are the same in every call."""
        keys = self._values(scope, path)
        if path and path.kind != "constant":
            return [key for key in keys if isinstance(key, str)]
        return keys

    def _variables(self, scope: Scope, path: Path | None) -> list[str]:
        """The environment variables that a name, or the start of one, stands for."""
        if path and path.kind == "prefix":
            return [name for name in os.environ if name.startswith(path.root)]
        return [key for key in self._keys(scope, path) if isinstance(key, str)]

    def _attribute(self, scope: Scope, owner: Any, name: str) -> Any:
        if type(owner) in _TEXT:
            return MISSING
        if isinstance(owner, ModuleType):
            # This library's own public names may be loaded on first use.
            ours = owner.__name__ == "orca_core"
            return getattr(owner, name, MISSING) if ours else vars(owner).get(name, MISSING)
        is_class = isinstance(owner, type)
        kind = owner if is_class else type(owner)
        member = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), MISSING)
        if isinstance(member, property | cached_property) and not is_class:
            getter = member.fget if isinstance(member, property) else member.func
            self._enter(getter, [[owner]], {}, scope.runs)
        if not is_class and not isinstance(owner, dict):
            own = peek(owner, name)
            if own is not MISSING:
                return own
        if isinstance(member, classmethod | staticmethod):
            return member.__get__(None, kind)
        is_method = isinstance(member, FunctionType) or hasattr(type(member), "cache_clear")
        return MethodType(member, owner) if is_method and not is_class else member

    def _items(self, scope: Scope, owner: Any, keys: list[Any], listed: bool) -> Iterator[Any]:
        if isinstance(owner, dict) and keys:
            yield from (peek(owner, key) for key in keys)
        elif isinstance(owner, dict | list | tuple) and listed:
            items = list(owner.values() if isinstance(owner, dict) else owner)
            if len(keys) == 1 and type(keys[0]) is int and -len(items) <= keys[0] < len(items):
                items = [items[keys[0]]]
            yield from (item for item in items if type(item) not in _INERT)
        for hook in ("__getitem__", "__missing__"):
            if isinstance(method := getattr(type(owner), hook, None), FunctionType):
                self._enter(method, [[owner]], {}, scope.runs)

    def _call(self, scope: Scope, call: Call) -> None:
        args = [self._values(scope, arg, deep=False) for arg in call.args]
        first = call.args[0] if call.args else None
        split = len(args) - len(call.keywords)
        keywords = dict(zip(call.keywords, args[split:], strict=True))
        self.seeds |= scope.runs and call.callee.names[-1] == "seed"
        for callee in self._values(scope, call.callee):
            is_method = isinstance(callee, MethodType | BuiltinMethodType)
            if is_method and type(callee.__self__).__name__ in ("Random", "RandomState"):
                self.generators[id(callee.__self__)] = callee.__self__
            if callee is os.getenv or callee is secret:
                names = self.secrets if callee is secret else self.variables
                names.update(self._variables(scope, first))
            elif isinstance(callee, BuiltinMethodType) and callee.__name__ in _MUTATORS:
                if scope.runs and isinstance(callee.__self__, CONTAINERS):  # log = CALLS.append
                    self.mark(callee.__self__, WHOLE, call.callee.names[-1]).listed = True
            else:
                self._enter(callee, args[:split], keywords, scope.runs, (call.site, scope.callee))
        if call.callee == Path("global", "next") and first:
            self._write(scope, first.then("*"), None, None)
        how, method = call.callee.steps[-1] if call.callee.steps else (None, None)
        if how == "." and method in _MUTATORS:
            owner = call.callee._replace(steps=call.callee.steps[:-1])
            keys = [first if method in _KEYED_MUTATORS else None]
            if method == "update" and not split:
                keys = [Path("constant", name) for name in call.keywords]
            for key in keys:
                target = owner.then("[", key) if key else owner.then("*")
                site = None if method in _REMOVERS | _SORTERS else call.site
                self._write(scope, target, call.args[-1] if args else None, site, method=True)

    def _write(
        self,
        scope: Scope,
        target: Path,
        value: Path | None,
        site: Site | None,
        method: bool = False,
    ) -> None:
        """Mark what an assignment changes. `site` is None if it cannot keep a loaded value."""
        for owner, key in self._places(scope, target, method) if scope.runs else ():
            state = self.mark(owner, key, target.names[-1])
            state.listed |= bool(scope.globals)
            if not site or owner is os.environ:
                continue
            if value and value.kind == "parameter":
                # The value was not read here, but the caller may have read it.
                state.writers[site._replace(branch_end=0)] = scope.callee
                state.writers.update([scope.caller] if scope.caller else [])
            else:
                state.writers[site] = scope.callee

    def _places(self, scope: Scope, target: Path, method: bool) -> Iterator[tuple[Any, Any]]:
        if not target.steps:
            if target.kind == "cell":
                yield scope.cells[target.root], "cell_contents"
            else:
                yield scope.globals, target.root
            return
        for length, (how, _) in enumerate(target.steps[:-1]):
            for owner in self._values(scope, target._replace(steps=target.steps[:length])):
                if how != "." and isinstance(owner, defaultdict):
                    yield owner, WHOLE
        how, key = target.steps[-1]
        for owner in self._values(scope, target._replace(steps=target.steps[:-1])):
            if how == ".":
                if not isinstance(owner, ModuleType):
                    yield owner, key
                elif is_project_module(owner):
                    yield vars(owner), key
            elif isinstance(owner, dict) and key and key.kind == "constant":
                yield owner, key.root
            elif owner is os.environ:
                yield from ((owner, name) for name in self._keys(scope, key))
            elif isinstance(owner, CONTAINERS) and (
                isinstance(owner, dict | list) or is_named(type(owner))
            ):
                yield owner, WHOLE
            elif not method:
                self._enter(getattr(type(owner), "__setitem__", None), [[owner]], {}, True)
