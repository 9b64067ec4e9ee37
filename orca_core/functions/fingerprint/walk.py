"""Walk from a function to all of the project's code and constants that it reaches."""

import sys
import typing
from collections import Counter, deque
from collections.abc import Callable, Collection
from decimal import Decimal
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from orca_core.functions.fingerprint.ambient import settings, variables_named, variables_of
from orca_core.functions.fingerprint.bytecode import digest
from orca_core.functions.fingerprint.classes import (
    CONSTRUCTORS,
    annotations_of,
    functions_in,
    inherited,
    members_of,
)
from orca_core.functions.fingerprint.effects import Effects, cells_of, defaults_of
from orca_core.functions.fingerprint.facts import Flow, Path
from orca_core.functions.fingerprint.flow import flow_of
from orca_core.functions.fingerprint.names import computed_lookups, look_up, setting_in
from orca_core.functions.fingerprint.project import (
    OURS,
    Namespace,
    innermost,
    is_globals,
    is_named,
    is_project_function,
    is_project_module,
    plain,
    visible_names,
)
from orca_core.functions.fingerprint.starts import Start, has_start, starts
from orca_core.functions.fingerprint.state import MISSING, WHOLE, is_empty, peek
from orca_core.functions.fingerprint.values import STATE, Encoder, UnhashableError


class Walk(Encoder):
    """All that was reached from one target.

    Code and constants become named parts that refer to each other by name, so an edit changes one
    part only, and cycles need no care.
    """

    def __init__(self, effects: Effects, ignore: Collection[str]) -> None:
        super().__init__(effects, ignore)
        self._libraries: set[str] = set()
        self.problems: list[tuple[str, UnhashableError]] = []
        self.functions: list[FunctionType] = []
        self.imports_by_name = False  # whether any module at all might be imported
        self.named_modules: set[str] = set()  # those that may be taken from `sys.modules`
        self.volatile: set[str] = set()  # the parts that calls may change unseen
        self._started: set[tuple[int, Any]] = set()
        self._contents: dict[tuple[str, int], object] = {}
        self._counts: Counter[str] = Counter()
        self._labels: dict[object, tuple[tuple[str, int], object]] = {}
        self._queue: deque[tuple[tuple[str, int], str, Callable[[], object], bool]] = deque()
        self.classes: list[type] = []
        self._attributes: set[str] = set()
        self._texts: set[str] = set()
        self._in_data = False
        self._root: object = None

    @property
    def parts(self) -> dict[str, str]:
        """A digest for each readable name."""
        grouped: dict[str, list[object]] = {}
        for (label, _), content in sorted(self._contents.items(), key=lambda item: item[0]):
            grouped.setdefault(label, []).append(content)
        return {label: digest(contents) for label, contents in grouped.items()}

    @property
    def packages(self) -> set[str]:
        """The top-level modules of the third-party packages that were reached."""
        return self._libraries - {*sys.stdlib_module_names, *OURS, ""}

    @property
    def digest(self) -> str:
        """The digest of all the parts."""
        return digest(list(self.parts.items()))

    def run(self, target: object, extra: Collection[object], with_starts: bool) -> None:
        """Walk from `target`, from the values in `extra`, and from what state starts with."""
        self._root = root = innermost(target)
        if isinstance(root, FunctionType):
            self.refer(root)
            self._part("hints", f"function `{_title(root)}`", "", partial(self._hints, root), False)
        if target is not root or not isinstance(root, FunctionType):
            label = f"arguments of `{getattr(root, '__name__', type(root).__name__)}`"
            self._part("target", label, "", partial(self.token, target), True)
        for index, value in enumerate(extra):
            self._part(index, "depends_on", "depends_on", partial(self.token, value), True)
        while self._queue:
            self._drain()
            self._follow_classes()
            if with_starts and not self._queue:
                self._follow_starts()
        if self._attributes & {"__doc__", "getdoc"}:
            self.add("docstrings", [str(code.__doc__) for code in self.functions + self.classes])
        self.effects.variables.update(variables_named(self.effects, self._texts))
        for label, value in settings(self.effects, self._libraries, self.ignore):
            self.add(label, value)

    def add(self, label: str, content: object) -> tuple[str, int]:
        key = (label, self._counts[label])
        self._counts[label] += 1
        self._contents[key] = content
        return key

    def called(self, callee: object) -> None:
        self.effects.visit(callee, runs=self._in_data)

    def refer(self, code: FunctionType | type | ModuleType) -> object:
        if isinstance(code, ModuleType):
            if is_project_module(code):
                return self._namespace(vars(code))
            return self._library(code.__name__)
        own = isinstance(code, FunctionType) and is_project_function(code)
        if not own and code is not self._root and is_named(code):
            return self._library(code.__module__), code.__qualname__
        if code.__name__ in self.ignore and code is not self._root:
            return STATE
        title = _title(code)
        if isinstance(code, type):
            return self._part(code, f"class `{title}`", title, partial(self._class, code), False)
        self.called(code)
        owner = title.rpartition(".")[0]
        label = f"{'function' if code is self._root else 'helper'} `{title}`"
        label = f"class `{owner}`" if owner and code is not self._root else label
        return self._part((code,), label, title, partial(self._function, code), False)

    def _part(
        self, source: object, label: str, name: str, make: Callable[[], object], is_data: bool
    ) -> object:
        """The token of a part that is encoded later, once for each `source`."""
        identity = tuple(map(id, source)) if isinstance(source, tuple) else id(source)
        if identity not in self._labels:
            key = self.add(label, None)
            self._labels[identity] = (key, source)
            self._queue.append((key, name, make, is_data))
        return self._labels[identity][0]

    def _drain(self) -> None:
        while self._queue:
            key, name, make, self._in_data = self._queue.popleft()
            self.met_library_object = False
            try:
                self._contents[key] = make()
                self.volatile.update([key[0]] * self.met_library_object)
            except UnhashableError as error:
                self.problems.append((name or key[0], error))

    def _library(self, module: str | None) -> object:
        package = str(module).partition(".")[0]
        self._libraries.add(package)
        # This library's modules may be rearranged without costing anyone their results.
        return "library", package if package in OURS else module

    def _variable(self, owner: object, key: str, name: str, value: Any) -> object:
        """The token of what a global, a closure's cell or a default holds."""
        if name in self.ignore or self.is_state(owner, key):
            return STATE
        value = plain(value)
        if isinstance(value, FunctionType | type | ModuleType):
            return self.refer(value)
        if is_globals(value):
            return self._namespace(value)
        if value is MISSING:
            return "builtin", name
        if name in ("__name__", "__package__"):
            return "module name"
        if type(value) is str:
            self._texts.add(value)
        is_wrapper = callable(value) and peek(value, "__wrapped__") is not MISSING
        label = f"{'helper' if is_wrapper else 'constant'} `{name}`"
        make = partial(self.token, value, name)
        return self._part((owner, sys.intern(key)), label, name, make, True)

    def _namespace(self, namespace: Namespace) -> object:
        def encode() -> object:
            return [
                (name, self._variable(namespace, name, name, namespace[name]))
                for name in visible_names(namespace)
            ]

        return self._part(namespace, "names looked up at run time", "", encode, False)

    def _function(self, function: FunctionType) -> object:
        if not is_project_function(function):
            return self._library_function(function)
        self.functions.append(function)
        flow = flow_of(function.__code__)
        self._attributes |= flow.attributes
        self._texts |= flow.texts
        reads = [self._read(function, path) for path in flow.reads]
        defaults = [
            (name, self._variable(function, name, name, value))
            for name, value in sorted(defaults_of(function).items())
        ]
        attributes = {k: v for k, v in vars(function).items() if not k.startswith("__")}
        computed = self._computed(function, flow)
        return flow.digest, reads, defaults, self.attributes(function, attributes), computed

    def _read(self, function: FunctionType, path: Path) -> object:
        found = look_up(function, path)
        if found.library is not None:
            return self._library(found.library)
        for owner, name, value in found.steps:
            key = name if type(owner) is dict else "cell_contents"
            if name in self.ignore or self.is_state(owner, key):
                return STATE
            last = (owner, key, name, value)
        # Of `args.gain` or `CONFIG["gain"]`, only that setting counts.
        for how, step in path.steps[len(found.steps) - 1 :]:
            _, _, name, holder = last
            setting = setting_in(holder, how, step)
            if setting is None or self._changes(holder, setting[0]):
                break
            if setting[0] in self.ignore and how == ".":
                return STATE
            title = f"{name}.{step}" if how == "." else f"{name}[{setting[0]!r}]"
            last = (holder, setting[0], title, setting[1])
        return self._variable(*last)

    def _changes(self, holder: object, key: str) -> bool:
        owners = [holder, *(holder if isinstance(holder, type) else type(holder)).__mro__]
        return any((id(each), k) in self.effects.state for each in owners for k in (key, WHOLE))

    def _follow_starts(self) -> None:
        """Count the starting value of the state that was met, if the code reads it back."""
        names = [function.__name__ for function in self.functions]
        for place, state in list(self.effects.state.items()):
            # One that calls will create is not met yet, and must be known to start as nothing.
            is_due = place in self.left_out or (state.key is not WHOLE and is_empty(state.save()))
            if not is_due or place in self._started or not has_start(state):
                continue
            self._started.add(place)
            start = starts.get(place) or starts.setdefault(place, Start(state))
            start.update(names)
            is_read = not self.effects.used.isdisjoint(state.names)
            if is_read and state.name not in self.ignore and not is_empty(start.content):
                make = partial(self._start, start.content)
                self._part(start, f"starting value of `{state.name}`", state.name, make, True)

    def _start(self, content: object) -> object:
        try:
            return self.token(content)
        except UnhashableError:
            # Such as a session that a direct call has opened. What is beside it still counts.
            return list(map(self._start, content.items())) if type(content) is dict else None

    def _computed(self, function: FunctionType, flow: Flow) -> object:
        lookups = computed_lookups(function, flow, self.ignore)
        self.imports_by_name |= lookups.imports
        self.named_modules.update(module.__name__ for module in lookups.modules)
        namespaces = [function.__globals__] * lookups.own + list(map(vars, lookups.modules))
        return list(map(self._namespace, namespaces))

    def _library_function(self, function: FunctionType) -> object:
        """A function that a library made, often a decorator's: what counts is what it holds."""
        code = function.__code__
        own_code = flow_of(code).digest if is_named(function) else code.co_qualname
        self._in_data = True
        if "registry" in vars(function) and "dispatch" in vars(function):
            return self.token(dict(vars(function)["registry"]))
        held = {name: peek(cell, name) for name, cell in cells_of(function).items()}
        held |= defaults_of(function) | {"__wrapped__": vars(function).get("__wrapped__")}
        tokens = []
        for name, value in held.items():
            if (id(cells_of(function).get(name)), "cell_contents") not in self.effects.state:
                try:
                    tokens.append(self.token(value))
                except UnhashableError:
                    # The library's machinery, which the user could neither name nor change.
                    tokens.append(self.token(type(value)))
        return self._library(function.__globals__.get("__name__")), own_code, tokens

    def _class(self, kind: type) -> object:
        self.classes.append(kind)
        self.effects.variables.update(variables_of(kind))
        members = members_of(kind)
        methods = {k: members.pop(k) for k in list(members) if hasattr(type(members[k]), "__get__")}
        code = self.token((type(kind), kind.__bases__)), self.attributes(kind, methods)
        annotations = self.token(annotations_of(kind))
        self._in_data = True
        return code, annotations, self.attributes(kind, members)

    def _hints(self, function: FunctionType) -> object:
        """The project's classes among the annotations: arguments arrive as their instances."""
        hints, classes = list(annotations_of(function).values()), []
        while hints:
            hint = hints.pop()
            hints += [*typing.get_args(hint), *filter(None, [typing.get_origin(hint)])]
            if isinstance(hint, type) and not is_named(hint):
                classes.append(self.refer(hint))
            elif hint is Decimal:
                self._libraries.add("decimal")
        return classes

    def _follow_classes(self) -> None:
        """Visit the methods that running code names, on objects that could not be traced."""
        known, self._in_data = -1, False
        while known != len(self.effects.attributes):
            known = len(self.effects.attributes)
            for kind in self.classes:
                for name, member in list(vars(kind).items()):
                    special = name.startswith("__") and name not in CONSTRUCTORS
                    if special or name in self.effects.attributes:
                        for function in functions_in(kind, member):
                            self.effects.visit(function)
        if "__subclasses__" in self._attributes:
            for kind in self.classes:
                make = partial(self.token, type.__subclasses__(kind))
                self._part((kind, kind), f"subclasses of `{_title(kind)}`", "", make, False)


def _title(code: FunctionType | type) -> str:
    return code.__qualname__.rpartition("<locals>.")[2]


def survey(
    target: object,
    ignore: Collection[str] = (),
    extra: Collection[object] = (),
    *,
    with_starts: bool = False,
) -> Walk:
    """Walk from `target`. What cannot be hashed is listed in `problems`, and not raised."""
    target, effects = plain(target), Effects()
    effects.visit(target)
    if not callable(target) and not is_named(type(target)):
        # Any method of an operator may be called.
        for base in type(target).__mro__:
            for name, member in vars(base).items():
                if isinstance(member, FunctionType) and name in inherited(type(target)):
                    effects.visit(MethodType(member, target))
    while True:
        known = len(effects.state)
        walk = Walk(effects, ignore)
        walk.run(target, extra, with_starts)
        # State that came to light on the way may have been hashed before that.
        if len(effects.state) == known:
            return walk
