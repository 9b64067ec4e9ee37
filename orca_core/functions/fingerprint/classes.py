"""What defines a class, apart from the bookkeeping that Python and libraries add to it."""

import inspect
import sys
from collections.abc import Iterator
from enum import EnumType
from functools import cached_property
from typing import Any

from orca_core.functions.fingerprint.project import is_named

# Methods that ran when a class or an instance was made, and need not run again in a call.
CONSTRUCTORS = frozenset(
    {"__init__", "__post_init__", "__new__", "__init_subclass__", "__set_name__", "__setstate__"}
)
_BOOKKEEPING = frozenset(
    {
        *("__module__", "__qualname__", "__doc__", "__dict__", "__weakref__", "__slotnames__"),
        *("__firstlineno__", "__static_attributes__", "__annotations__", "__signature__"),
        *("__annotate_func__", "__annotations_cache__", "__abstractmethods__", "_abc_impl"),
        *("__dataclass_params__", "__orig_bases__", "__parameters__", "__protocol_attrs__"),
        "__classdictcell__",
    }
)


def members_of(kind: type) -> dict[str, Any]:
    """The methods and values that a class defines itself."""
    members = {
        name: member
        for name, member in vars(kind).items()
        if name not in _BOOKKEEPING and not name.startswith(("__pydantic_", "__attrs_"))
    }
    if any(members.get("__init__") is base.__init__ for base in kind.__mro__[1:]):  # type: ignore[misc]
        del members["__init__"]  # a protocol copies it into each subclass on first use
    if isinstance(kind, EnumType):
        # Its look-up tables grow as flags are combined.
        members = {
            k: v for k, v in members.items() if k[0] + k[-1] != "__" or hasattr(v, "__get__")
        }
        members["__members__"] = list(kind.__members__.items())
    if "_fields" in members and issubclass(kind, tuple):
        members = {k: v for k, v in members.items() if k not in members["_fields"]}
    if decorators := vars(kind).get("__pydantic_decorators__"):
        # Its schema holds addresses, so take what the schema is built from.
        members["__fields__"] = [
            (name, {key: getattr(field, key) for key in field.__slots__ if key[0] != "_"})
            for name, field in vars(kind).get("__pydantic_fields__", {}).items()
        ]
        members["__decorators__"] = [
            (name, decorator.info)
            for group in decorators.__dataclass_fields__
            for name, decorator in getattr(decorators, group).items()
        ]
    return members


def annotations_of(owner: Any) -> dict[str, Any]:
    """A function's or class's annotations, the same whether or not they are written as text."""
    module = sys.modules.get(owner.__module__)
    namespace = getattr(owner, "__globals__", None) or getattr(module, "__dict__", {})
    annotations = inspect.get_annotations(owner)
    for name, annotation in annotations.items():
        text = getattr(annotation, "__forward_arg__", annotation)
        if isinstance(text, str):
            try:
                annotations[name] = eval(text, namespace)
            except (NameError, AttributeError, SyntaxError, TypeError):
                annotations[name] = text  # meant for a type checker only
    return annotations


def functions_in(kind: type, member: object) -> Iterator[object]:
    """What runs when a class's member is used."""
    if isinstance(member, classmethod | staticmethod):
        yield member.__get__(None, kind)
    elif isinstance(member, property):
        yield member.fget
    elif isinstance(member, cached_property):
        yield member.func
    elif not isinstance(member, type):
        yield member


def inherited(kind: type) -> set[str]:
    """The methods that a library would call: those of its base classes, or else all public ones."""
    names = {name for base in kind.__mro__[:-1] if is_named(base) for name in vars(base)}
    return (names or {name for name in dir(kind) if name[0] != "_"}) - CONSTRUCTORS
