"""What state holds apart from the work of a run's calls.

A live value cannot say who filled it. So its content is noted before the first run, and again
whenever it is found otherwise than the last calls left it.
"""

import re
import sys
from collections import deque
from collections.abc import Iterable
from datetime import datetime
from itertools import islice
from typing import Any

from orca_core.functions.fingerprint.flow import flow_of
from orca_core.functions.fingerprint.project import innermost
from orca_core.functions.fingerprint.state import MISSING, WHOLE, State, is_empty, peek

starts: dict[tuple[int, Any], "Start"] = {}
"""By place, as in `Effects.state`."""
_direct_calls = 0
_CLOCKS = ("time", "monotonic", "perf_counter", "now")
# What follows a name in a line that assigns to it or changes it.
_WRITE = r"(.*(?<![=!<>])=(?!=)|\S*\.(update|setdefault|append|extend|insert|add|pop|remove)\()"


def note_direct_call() -> None:
    """Say that a pod's function is being called as a plain one, which may fill its memos."""
    global _direct_calls
    _direct_calls += 1


class Start:
    """The starting value of one place."""

    def __init__(self, state: State) -> None:
        self._state = state  # held so that its owner's id stays its own
        self.content = state.save()
        self.edits = 0
        self.was_tried = False  # whether direct calls have added to it
        self.settle()

    def settle(self) -> None:
        """Take what is there now for the work of calls."""
        self._left, self._size = self._own(), self._length()
        self._cells, self._direct_calls = len(_cells()), _direct_calls

    def update(self, functions: Iterable[str]) -> None:
        """Take in what has been changed since, unless a direct call has merely filled it."""
        now, left = self._own(), self._left
        replaced = [key for key in left if now.get(key, MISSING) is not left[key]]
        is_changed = replaced or self._length() != self._size
        owner, whole = self._state.owner, self._state.key is WHOLE
        if (replaced and not is_empty(self.content)) or (
            is_changed and not self._is_by_direct_call(functions)
        ):
            if whole and isinstance(owner, dict) and len(owner) >= self._size:
                added = dict(islice(owner.items(), self._size, None))
                merged = self.content | {key: now[key] for key in replaced} | added
                self.content = {key: item for key, item in merged.items() if item is not MISSING}
            else:
                self.content = self._state.save()
            self.edits += 1
        elif is_changed:
            self.was_tried = True
        self.settle()

    def _own(self) -> dict[Any, Any]:
        """What is now where the starting content was. A memo's entries are too many to follow."""
        owner, key = self._state.owner, self._state.key
        if key is not WHOLE:
            return {key: peek(owner, key)}
        if isinstance(owner, dict):
            return {each: peek(owner, each) for each in self.content}
        return dict(enumerate(islice(owner, len(self.content)))) if type(owner) is list else {}

    def _length(self) -> int:
        return len(self._state.owner) if self._state.key is WHOLE else 0

    def _is_by_direct_call(self, functions: Iterable[str]) -> bool:
        """Whether a pod was called meanwhile, or a cell called one of `functions`.

        Not so if a cell also writes to the state by name.
        """
        text = "\n".join(_cells()[self._cells :])
        if any(re.search(rf"\b{re.escape(name)}\b{_WRITE}", text) for name in self._state.names):
            return False
        called = set(re.findall(r"(\w+)\(", text))
        return self._direct_calls != _direct_calls or not called.isdisjoint(functions)


def has_start(state: State) -> bool:
    """Not so cached properties, timers, iterators, nor stores that outlive the process."""
    if state.key is WHOLE:
        return state.listed and isinstance(state.owner, dict | list | set | deque)
    is_timer = any(map(_tells_time, state.writers.values()))
    is_timer = is_timer and isinstance(state.save(), float | datetime)
    return state.listed and not is_timer and not state.is_derived


def _tells_time(writer: object) -> bool:
    code = getattr(innermost(writer), "__code__", None)
    return code is not None and any(
        call.callee.names[-1] in _CLOCKS for call in flow_of(code).calls
    )


def _cells() -> list[str]:
    """The notebook's cells so far, the running one included."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return shell.user_ns.get("_ih", []) if shell else []
