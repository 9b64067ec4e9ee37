"""Turn any captured value into a token: equal for equal values, in every process."""

import copyreg
import dataclasses
import io
import os
import pickle
import struct
import sys
import weakref
from abc import ABC, abstractmethod
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Mapping
from enum import Enum
from functools import cached_property, partial
from pathlib import PurePath
from types import (
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

from orca_core.functions.fingerprint.arrays import content_of
from orca_core.functions.fingerprint.bytecode import digest
from orca_core.functions.fingerprint.effects import Effects
from orca_core.functions.fingerprint.facts import FOREVER, Site
from orca_core.functions.fingerprint.flow import flow_of
from orca_core.functions.fingerprint.native import databases_of, files_scanned_by
from orca_core.functions.fingerprint.project import is_globals, is_named, is_ours, plain
from orca_core.functions.fingerprint.state import MISSING, WHOLE, is_stateful, peek
from orca_core.functions.secrets import mask, revealed
from orca_core.model.digests import digest_of
from orca_core.model.files import Directory, File

MAX_NESTING = 100
STATE = ("state",)
_SCALARS = frozenset({int, float, bool, complex, bytes, str, type(None)})
_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
# What scikit-learn notes while it fits that differs every time: an address, and timings.
_INCIDENTAL = frozenset({"_stop_words_id", "refit_time_"})


class UnhashableError(Exception):
    """Says what a value is, or holds, that has no token."""


class Encoder(ABC):
    """Encodes data, and leaves the functions, classes and modules in it to a subclass."""

    def __init__(self, effects: Effects, ignore: Collection[str]) -> None:
        self.effects = effects
        self.ignore = ignore
        self.state: set[str] = set()
        self.caches: dict[int, Any] = {}  # the wrappers made by `lru_cache` and its kin
        self.handles: dict[int, Any] = {}  # this library's own objects, such as resources
        self.left_out: dict[tuple[int, Any], None] = {}  # the state that was met on the way
        self.met_library_object = False
        self._secrets = revealed()
        self._open: dict[int, int] = {}
        # Each value is held so that its id stays its own.
        self._tokens: dict[int, tuple[object, object]] = {}

    @abstractmethod
    def refer(self, code: FunctionType | type | ModuleType) -> object:
        """The token of a function, class or module."""

    @abstractmethod
    def add(self, label: str, content: object) -> object:
        """Record a named part, and give the token that stands for it."""

    def token(self, value: Any, name: str = "") -> object:
        """Nested tuples of scalars that stand for `value`, which the user knows as `name`."""
        kind = type(value)
        if kind in _SCALARS:
            return mask(value, self._secrets) if kind is str and self._secrets else value
        if issubclass(kind, FunctionType | type | ModuleType):
            return self.refer(value)
        key = id(value)
        if self.is_state(value, WHOLE):
            return STATE, self.token(value.default_factory if kind is defaultdict else kind)
        if key in self._tokens:
            return self._tokens[key][0]
        if key in self._open:
            return "cycle", len(self._open) - self._open[key]
        if len(self._open) >= MAX_NESTING:
            raise UnhashableError(f"values nested more than {MAX_NESTING} deep")
        self._open[key] = len(self._open)
        try:
            token = ("value", digest(self._content(value, name)))
        finally:
            del self._open[key]
        self._tokens[key] = (token, value)
        return token

    def is_state(self, owner: object, key: object) -> bool:
        """Whether a place is left out because the code changes it."""
        if (place := (id(owner), key)) not in self.effects.state:
            return False
        self.left_out[place] = None
        return True

    def attributes(self, owner: object, attributes: Mapping[str, Any]) -> object:
        """The token of an object's attributes, less those that are state or ignored."""
        tokens: list[object] = []
        for name in sorted(attributes, key=str):
            value = attributes[name]
            if name in ("__dict__", "__pydantic_private__") and isinstance(value, dict):
                tokens.append((name, self.attributes(owner, value)))
            elif (
                name not in self.ignore
                and name not in _INCIDENTAL
                and not self.is_state(owner, name)
            ):
                if name == "cv_results_" and type(value) is dict:
                    value = {key: item for key, item in value.items() if not key.endswith("_time")}
                tokens.append((self.token(name), self.token(value, name)))
        return tokens

    def _sequence(self, items: Collection[Any]) -> object:
        kinds = set(map(type, items))
        if kinds <= _SCALARS and not (self._secrets and str in kinds):
            return list(items)
        return list(map(self.token, items))

    def _content(self, value: Any, name: str) -> object:
        kind: type = type(value)
        if kind in (list, tuple, *_VIEWS):
            return kind.__name__, self._sequence(list(value))
        if kind in (set, frozenset):
            return kind.__name__, self._unordered(value)
        if is_globals(value):
            return "globals"  # as libraries hold them, to resolve annotations
        if kind in (dict, OrderedDict, MappingProxyType):
            return kind.__name__, self._mapping(value)
        if isinstance(value, File | Directory):
            return self.file(value.path)
        if isinstance(value, PurePath):
            return "path", self.token(str(value))
        if isinstance(value, io.TextIOWrapper | io.BufferedReader) and _is_input(value):
            return self.file(value.name)
        if is_stateful(kind) or value is os.environ or value is sys.modules:
            self.state.update([name] if name and value is not os.environ else [])
            return self._database(value) or STATE
        for path in files_scanned_by(value):
            self.file(path)
        if (function := plain(value)) is not value:
            return self.token(function)
        if is_ours(value):
            self.handles[id(value)] = value
        elif str(kind.__module__).partition(".")[0] not in sys.stdlib_module_names:
            self.met_library_object |= is_named(kind)
        if callable(value):
            self.called(value)
        parts = self._parts(value)
        return self.token(kind), self._reduced(value) if parts is None else self.token(parts)

    def called(self, callee: object) -> None:
        """Note that a callable was found in data, from where any code may call it."""
        self.effects.visit(callee)

    def file(self, path: str) -> object:
        """The token of a file or folder: its content."""
        return self.add(f"file {os.path.basename(path)}", digest_of(path))

    def _database(self, connection: Any) -> object:
        """The content of an SQLite database in memory. One in a file is left to the run's watch."""
        files = databases_of(connection)
        self.effects.files.update(filter(None, files))
        if files[:1] != [""]:
            return None
        self.met_library_object = True
        return list(connection.iterdump())

    def _mapping(self, mapping: Mapping[Any, Any]) -> object:
        if self.effects.state:
            mapping = {k: item for k, item in mapping.items() if not self.is_state(mapping, k)}
        return self._sequence(list(mapping)), self._sequence(list(mapping.values()))

    def _unordered(self, items: Collection[Any]) -> object:
        kinds = set(map(type, items))
        if kinds in ({int}, {str}):
            return kinds.pop().__name__, sorted(map(self.token, items))  # type: ignore[type-var]
        return sorted(digest(self.token(item)) for item in items)

    def _parts(self, value: Any) -> object | None:
        """What stands for a value that `pickle` refuses, or would describe badly."""
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, partial):
            return value.func, value.args, value.keywords
        if isinstance(value, staticmethod | classmethod):
            return value.__func__
        if isinstance(value, property):
            return value.fget, value.fset, value.fdel
        if isinstance(value, cached_property):
            return value.func
        if isinstance(value, Enum):
            return value._name_, value._value_
        if isinstance(value, dataclasses.Field):
            return value.default, value.default_factory, value.metadata
        if isinstance(value, MemberDescriptorType | GetSetDescriptorType):
            return value.__name__
        if isinstance(value, CodeType):
            return flow_of(value).digest, value.co_names
        if isinstance(value, struct.Struct):
            return value.format
        if isinstance(value, weakref.ref):
            return [value()]
        if isinstance(value, bytearray | memoryview):
            return bytes(value)
        if (content := content_of(value)) is not None:
            return content
        if callable(value) and is_named(type(value)):
            return self._wrapper(value)
        return None

    def _wrapper(self, value: Any) -> object | None:
        """A library's wrapper stands for its function and its settings, not for its caches."""
        wrapped = peek(value, "__wrapped__")
        if wrapped is MISSING:
            return None
        if isinstance(wrapped, FunctionType) and is_named(value):
            return value.__module__, value.__qualname__
        if hasattr(value, "cache_clear"):
            self.caches[id(value)] = value
        settings = {
            name: setting
            for name, setting in vars(value).items()
            if type(setting) in _SCALARS and not name.startswith(("_", "timestamp"))
        }
        return wrapped, settings

    def _reduced(self, value: Any) -> object:
        kind = type(value)
        try:
            reducer = copyreg.dispatch_table.get(kind)
            reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
        except (TypeError, ValueError, RuntimeError, pickle.PicklingError) as error:
            raise UnhashableError(f"an object of type {kind.__qualname__} ({error})") from error
        if isinstance(reduced, str):
            module = getattr(value, "__module__", None)
            return reduced, module if kind.__module__ != "typing" and is_named(kind) else None
        build, args, state, items, pairs = (*reduced, None, None, None)[:5]
        if isinstance(value, set | frozenset):
            args = (frozenset(value),)
        self._mark_cached_properties(value)
        # An object with slots has two dicts, and one without attributes has none.
        halves = state if type(state) is tuple and len(state) == 2 else (state,)
        if all(half is None or type(half) is dict for half in halves):
            state = [self.attributes(value, half or {}) for half in halves]
        else:
            state = self.token(state)
        entries = [pair for pair in pairs or () if not self.is_state(value, pair[0])]
        rest = (
            self._sequence(args or ()),
            self._sequence(list(items or ())),
            self._sequence(entries),
        )
        return self.token(build), state, rest

    def _mark_cached_properties(self, value: object) -> None:
        for base in type(value).__mro__[:-1]:
            for name, member in vars(base).items():
                if type(member) is cached_property:
                    state = self.effects.mark(value, name, name)
                    state.is_derived = True
                    if not is_named(base):
                        site = Site(id(getattr(member.func, "__code__", None)), FOREVER, FOREVER)
                        state.writers[site] = MethodType(member.func, value)


def _is_input(stream: Any) -> bool:
    return getattr(stream, "mode", "") in ("r", "rb") and os.path.isfile(str(stream.name))
