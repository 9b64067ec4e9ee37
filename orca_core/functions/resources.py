"""Values that are dear to load, such as models and connections: loaded once per process."""

import os
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, ParamSpec, TypeVar

from orca_core.errors import InputValidationError
from orca_core.functions import opens
from orca_core.functions.fingerprint.state import MISSING
from orca_core.functions.fingerprint.walk import survey
from orca_core.functions.kept import Keeper
from orca_core.functions.watch import Watch
from orca_core.model.digests import stamp_of

P = ParamSpec("P")
T = TypeVar("T")


class _Slot(Keeper):
    """The loaded value, shared by all handles with the same loader and arguments."""

    def __init__(self, digest: str) -> None:
        self.digest = digest
        self.value: Any = MISSING
        self._files: opens.Stamps = {}
        self._lock = threading.RLock()

    def files(self) -> opens.Stamps:
        return self._files

    def load(self, loader: Callable[[], Any]) -> Any:
        with self._lock:
            if self.value is MISSING:
                watch = Watch(loader)
                with watch.calls(int) as recording:
                    try:
                        value = loader()
                    finally:
                        # Also after a failure: the call may catch it, and rest on a file's absence.
                        self._files = watch.kept() | recording.files(0)
                self.value = value
            return self.value

    def drop_if_stale(self) -> None:
        if any(stamp_of(path) != stamp for path, stamp in self._files.items()):
            self.value, self._files, self.reset_at = MISSING, {}, next(opens.clock)


# By folder, loader's name and arguments, so that an edited loader's value replaces the old one.
_slots: dict[tuple[str, str, str], _Slot] = {}
_slots_lock = threading.RLock()


class Resource(Generic[T]):
    """A handle on a value that is loaded on first use. Made by `resource`.

    `handle.get()` and `handle()` give the value, and its public attributes can be read from the
    handle itself.
    """

    def __init__(self, loader: partial[T]) -> None:
        self._loader = loader
        self._slot: _Slot | None = None

    def get(self) -> T:
        """The value, loaded again if its loader's code or a file that it read has changed."""
        slot, calls = self._slot, opens.recordings()
        # A run checks once, and so sees one value throughout.
        if slot is None or not calls or any(slot not in call.keepers for call in calls):
            slot = self.__keeper__()
            for call in calls:
                call.keepers[slot] = None
        value: T = slot.value
        return slot.load(self._loader) if value is MISSING else value

    __call__ = get

    def __keeper__(self) -> _Slot:
        loader = self._loader
        with opens.unwatched():
            walk = survey(loader)
            key = (os.getcwd(), _name(loader), survey((loader.args, loader.keywords)).digest)
        with _slots_lock, opens.unwatched():
            if self._slot is None or self._slot.digest != walk.digest:
                # A digest that leaves something out cannot show that two handles are alike.
                slot = None if walk.problems else _slots.get(key)
                if slot is None or slot.digest != walk.digest:
                    replaces = slot or self._slot
                    slot = _slots[key] = _Slot(walk.digest)
                    slot.reset_at = next(opens.clock) if replaces else 0
                self._slot = slot
            self._slot.drop_if_stale()
            return self._slot

    def __getattr__(self, name: str) -> Any:
        # Tools probe objects for private names, and must not set off a load.
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.get(), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Resource, (self._loader,)

    def __repr__(self) -> str:
        return f"resource({_name(self._loader)})"


def resource(loader: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Resource[T]:
    """A handle on `loader(*args, **kwargs)`, which is called once per process, on first use.

    A function that uses the handle is identified by the loader and its arguments, not by the
    value, and the files that the loader read count for all its rows.
    """
    if not callable(loader):
        raise InputValidationError(
            f"resource() needs a function, not a {type(loader).__name__}. "
            "Write resource(load, path), not resource(load(path))."
        )
    return Resource(partial(loader, *args, **kwargs))


def _name(loader: partial[Any]) -> str:
    return getattr(loader.func, "__qualname__", type(loader.func).__name__)
