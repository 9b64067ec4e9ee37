"""Places that code changes as it runs, and objects that are state by their nature."""

import io
from collections import deque
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass, field
from functools import lru_cache
from types import CellType, MemberDescriptorType
from typing import Any

from orca_core.functions.fingerprint.facts import Site
from orca_core.functions.fingerprint.project import is_project_class

MISSING: Any = object()
WHOLE: Any = object()

# Arrays and frames are left out on purpose: a write to one cell must not hide edits to the rest.
CONTAINERS = (list, set, deque, bytearray, MutableMapping, Iterator)

_STATEFUL_PACKAGES = frozenset(
    {
        *("_thread", "threading", "queue", "_queue", "asyncio", "_asyncio", "concurrent"),
        *("multiprocessing", "logging", "socket", "ssl", "sqlite3", "_contextvars", "_csv"),
        *("loguru", "structlog", "tqdm", "filelock"),
    }
)
_STATEFUL_SUFFIXES = ("Connection", "Client", "Logger", "Lock")
# Elsewhere, a "Session", an "Engine" or a "Pool" may well be a model or data.
_STATEFUL_CLASSES = frozenset(
    {
        *("requests.Session", "boto3.Session", "boto3.ServiceResource", "aiohttp.ClientSession"),
        *("sqlalchemy.Engine", "sqlalchemy.Session", "urllib3.PoolManager", "rich.Console"),
        "_io._IOBase",
    }
)


@lru_cache(maxsize=1024)
def is_stateful(kind: type) -> bool:
    """Whether instances are a library's loggers, locks, connections or the like."""
    if kind in (io.StringIO, io.BytesIO) or is_project_class(kind):
        return False
    bases = [(str(base.__module__).partition(".")[0], base.__name__) for base in kind.__mro__]
    return any(
        package in _STATEFUL_PACKAGES
        or name.endswith(_STATEFUL_SUFFIXES)
        or f"{package}.{name}" in _STATEFUL_CLASSES
        for package, name in bases
    )


def peek(owner: Any, key: Any) -> Any:
    """What a cell, a dict's key or an attribute holds, without running the owner's code."""
    if isinstance(owner, CellType):
        try:
            return owner.cell_contents
        except ValueError:
            return MISSING
    if isinstance(owner, dict):
        return dict.get(owner, key, MISSING)
    try:
        if isinstance(slot := getattr(type(owner), key, None), MemberDescriptorType):
            return slot.__get__(owner)
        own = vars(owner) if isinstance(owner, type) else object.__getattribute__(owner, "__dict__")
    except AttributeError:
        return MISSING
    if key in own:
        return own[key]
    private = hasattr(type(owner), "__pydantic_private__") and owner.__pydantic_private__
    return (private or {}).get(key, MISSING)


def is_empty(content: Any) -> bool:
    """Whether this is how an unfilled memo, flag or lazily set variable looks."""
    if type(content) in (bool, int, float, str, list, dict, tuple):
        return not content
    return content is None or type(content) is object


@dataclass
class State:
    """A variable, attribute or key of `owner` that is assigned, or the `WHOLE` of a container."""

    owner: Any
    key: Any
    names: dict[str, None] = field(default_factory=dict)
    # The functions that may store a loaded or computed value here, and where they do so.
    writers: dict[Site, Any] = field(default_factory=dict)
    listed: bool = False
    is_derived: bool = False  # a cached property, which can always be dropped

    @property
    def name(self) -> str:
        """What the user calls it."""
        return next(iter(self.names))

    def save(self) -> Any:
        """Its present content, for `restore`."""
        if self.key is not WHOLE:
            return peek(self.owner, self.key)
        return dict(self.owner) if isinstance(self.owner, MutableMapping) else list(self.owner)

    def restore(self, content: Any) -> None:
        """Put back what `save` gave."""
        owner, key = self.owner, self.key
        if key is WHOLE:
            owner.clear()
            (owner.update if hasattr(owner, "update") else owner.extend)(content)
        elif content is peek(owner, key):
            return
        elif isinstance(owner, dict):
            owner.pop(key) if content is MISSING else owner.update({key: content})
        else:
            # Frozen dataclasses and models refuse a plain assignment, but not their own methods'.
            model = hasattr(owner, "__pydantic_private__") and key.startswith("_")
            kind: Any = type(owner) if model or isinstance(owner, type) else object
            if content is MISSING:
                kind.__delattr__(owner, key)
            else:
                kind.__setattr__(owner, key, content)
