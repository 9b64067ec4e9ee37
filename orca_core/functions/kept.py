"""Values that code keeps between calls: which files they came from, and when they must go."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from types import CellType, FrameType, FunctionType
from typing import Any

from orca_core.errors import FingerprintError
from orca_core.functions import opens
from orca_core.functions.fingerprint.effects import Effects, Scope
from orca_core.functions.fingerprint.facts import FOREVER, Site
from orca_core.functions.fingerprint.project import innermost, is_project_function
from orca_core.functions.fingerprint.starts import starts
from orca_core.functions.fingerprint.state import MISSING, WHOLE, State, is_empty
from orca_core.functions.fingerprint.walk import Walk, survey
from orca_core.model.digests import stamp_of

_lock = threading.RLock()
_memos: dict[tuple[int, Any], "Memo"] = {}


class Keeper(ABC):
    """Something that holds on to a loaded or computed value."""

    reset_at = 0
    """When it last let go, by `opens.clock`."""

    @abstractmethod
    def files(self) -> opens.Stamps:
        """The files behind what it holds, as they were when read."""


class Memo(Keeper):
    """A variable, an attribute or a container that its own functions fill."""

    def __init__(self, state: State, *, unfilled: bool = False, since: int = 0) -> None:
        self.state = state
        self._since = since  # what was loaded before this is known to be gone
        self.sites: dict[int, int] = {}  # code id -> the offset up to which an open is kept
        self.digests: dict[str, object] = {}
        self.edits = 0  # to its starting value
        self.initial = self._content()
        self.reset_at = self._first_seen = next(opens.clock)
        # Otherwise `initial` may hold results of calls that were made before it was first seen.
        self.began_empty = unfilled or self._is_empty()

    def files(self) -> opens.Stamps:
        with opens.unwatched():
            return {
                path: stamp
                for (path, stamp), load in self._loads()
                if load.sure or stamp_of(path) == stamp
            }

    def is_stale(self) -> bool:
        """Whether a file behind it has changed."""
        return any(stamp_of(path) != stamp for (path, stamp), _ in self._loads())

    def reset(self, time: int, *, edited: bool) -> None:
        """Forget what calls have put into it."""
        if self._is_empty() and not self.began_empty:
            self.initial, self.began_empty = self._content(), True
        early = [key for key, load in self._loads() if load.time < self._first_seen]
        if not self.began_empty and (
            (edited and type(self.initial) is not list)
            or any(stamp_of(path) != stamp for path, stamp in early)
        ):
            raise FingerprintError(
                f"`{self.state.name}` was filled before the first run, and a file, code or a "
                "constant behind it has changed since. Assign it afresh or restart Python, or "
                "keep the value with functools.cache or orca.resource, which are renewed for you."
            )
        self._forget()
        self.reset_at = time

    def _loads(self) -> Iterator[tuple[tuple[str, str | None], opens.Load]]:
        for code, end in list(self.sites.items()):
            for key, load in opens.loads_by(code).items():
                is_early = not self.began_empty and self._since < load.time < self._first_seen
                if load.offset < end and (load.time > self.reset_at or is_early):
                    yield key, load

    def _content(self) -> Any:
        return self.state.save()

    def _is_empty(self) -> bool:
        return is_empty(self._content())

    def _forget(self) -> None:
        self.state.restore(self.initial)


class _Cache(Memo):
    """A function under `lru_cache` or the like."""

    def _content(self) -> Any:
        return None

    def _forget(self) -> None:
        self.state.owner.cache_clear()


def refresh(walk: Walk, ignore: Collection[str]) -> list[Keeper]:
    """All that the walked code keeps, made to let go of anything stale."""
    with _lock:
        resources, memos = _resources(walk), _find(walk)
        time = next(opens.clock)
        sources: dict[Memo, list[Keeper]] = {memo: [] for memo in memos}
        for memo, writers in memos.items():
            digests: dict[str, object] = {}
            for writer in writers:
                behind = survey(writer, ignore)
                files = opens.stamps_of(behind.effects.files)
                digests[getattr(writer, "__qualname__", "")] = behind.digest, files
                sources[memo] += [*_resources(behind), *_find(behind)]
            edited = any(memo.digests.get(name, new) != new for name, new in digests.items())
            if edited or memo.is_stale():
                memo.reset(time, edited=edited)
            memo.digests |= digests
        for memo, keepers in sources.items():
            if any(keeper.reset_at > memo.reset_at and _was_reset(keeper) for keeper in keepers):
                memo.reset(next(opens.clock), edited=True)
        return [*resources, *memos]


def _was_reset(keeper: Keeper) -> bool:
    return keeper.reset_at != getattr(keeper, "_first_seen", None)


def _resources(walk: Walk) -> list[Keeper]:
    handles = walk.handles.values()
    return [handle.__keeper__() for handle in handles if hasattr(type(handle), "__keeper__")]


def _find(walk: Walk) -> dict[Memo, list[object]]:
    """The memos that the walked code fills and reads back, with the functions that fill them."""
    found: dict[Memo, list[object]] = {}
    for cache in walk.caches.values():
        key = (id(cache), "cache")
        if key not in _memos:
            _memos[key] = _Cache(State(cache, "cache"))
            cache.cache_clear()  # nothing is known of the code and constants behind older entries
        _memos[key].sites[id(getattr(innermost(cache), "__code__", None))] = FOREVER
        found[_memos[key]] = [cache.__wrapped__]
    for key, state in walk.effects.state.items():
        if _is_memo(state) and not walk.effects.used.isdisjoint(state.names):
            memo, start = _memos.get(key), starts.get(key)
            edits = start.edits if start else 0
            # Calls made under an old starting value, or directly under unknown code, must go.
            is_outdated = memo is not None and memo.edits != edits
            is_unknown = start is not None and start.was_tried and not (memo and memo.digests)
            if memo is None or is_outdated or is_unknown:
                if start and (is_outdated or is_unknown):
                    state.restore(start.content)
                since = memo.reset_at if memo else 0
                memo = _memos[key] = Memo(state, unfilled=state.is_derived, since=since)
                memo.edits = edits
            if state.is_derived and not memo.digests:
                memo.initial, memo.reset_at = MISSING, 0
            for site, writer in state.writers.items():
                code, end = _extent(site, writer)
                memo.sites[code] = max(end, memo.sites.get(code, 0))
            found[memo] = list({id(writer): writer for writer in state.writers.values()}.values())
    return found


def _is_memo(state: State) -> bool:
    return bool(state.writers) and (state.key is not WHOLE or hasattr(state.owner, "clear"))


def _extent(site: Site, writer: object) -> tuple[int, int]:
    """The code whose opens a write may keep. For a library's decorator, the code that it wraps."""
    if isinstance(writer, FunctionType) and not is_project_function(writer):
        return id(getattr(innermost(writer), "__code__", None)), FOREVER
    return site.code, site.branch_end


def _note_initial(frame: FrameType) -> None:
    """Remember what a function's globals hold just before it first fills them from a file."""
    code = frame.f_code
    values = frame.f_locals if code.co_freevars else {}
    cells = {name: CellType(values.get(name)) for name in code.co_freevars}
    effects = Effects(follow_calls=False)
    effects.scan(Scope(code, frame.f_globals, cells, {}))
    for key, state in effects.state.items():
        is_ahead = all(site.offset >= frame.f_lasti for site in state.writers)
        if key not in _memos and is_ahead and _is_memo(state) and type(state.owner) is not CellType:
            _memos[key] = Memo(state, unfilled=not (cells and opens.loads_by(id(code))))


opens.before_load.append(_note_initial)
