"""Read-only forms of `params=` values: all rows share one, so no call may change it."""

import copy
import sys
from typing import Any, NoReturn

from orca_core.errors import InputValidationError


def read_only(value: Any) -> Any:
    """Plain lists, dicts, sets and arrays, at any depth, as instances that refuse to change."""
    kind = type(value)
    if kind is dict:
        return _Dict({key: read_only(item) for key, item in value.items()})
    if kind in (list, tuple):
        return (_List if kind is list else tuple)(map(read_only, value))
    if kind is set:
        return _Set(value)
    if (numpy := sys.modules.get("numpy")) and kind is numpy.ndarray:
        value = value.view()
        value.flags.writeable = False
    return value


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise InputValidationError(
        "The function changes a value of params=, which all rows share. Change a copy of it."
    )


def _guarded(base: type, name: str, mutators: str) -> Any:
    def reduce(self: Any) -> tuple[Any, ...]:
        return read_only, (base(self),)

    def deep_copy(self: Any, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(base(self), memo)

    methods: dict[str, Any] = dict.fromkeys(["clear", "pop", *mutators.split()], _refuse)
    methods |= {"__reduce__": reduce, "__copy__": base.copy, "__deepcopy__": deep_copy}  # type: ignore[attr-defined]
    return type(name, (base,), {**methods, "__module__": __name__})


_ITEMS = "__setitem__ __delitem__"
_List = _guarded(
    list, "_List", f"{_ITEMS} __iadd__ __imul__ append extend insert remove reverse sort"
)
_Dict = _guarded(dict, "_Dict", f"{_ITEMS} __ior__ popitem setdefault update")
_Set = _guarded(
    set,
    "_Set",
    "__iand__ __ior__ __isub__ __ixor__ add discard remove update difference_update "
    "intersection_update symmetric_difference_update",
)
