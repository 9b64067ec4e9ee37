"""The audit hook that sees which files Python code opens, and for whom."""

import itertools
import os
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import Any, NamedTuple

from orca_core.functions.fingerprint.project import is_library_path, is_library_source
from orca_core.model.digests import stamp_of

Stamps = dict[str, str | None]

_SYSTEM = tuple(
    os.path.expanduser(prefix)
    for prefix in (
        *("/proc/", "/sys/", "/dev/null", "/dev/urandom", "/dev/tty", "/dev/std", "/dev/fd/"),
        *("/usr/lib/", "/usr/share/", "/usr/local/share/fonts", "/System/", "/Library/Fonts"),
        *("/etc/ssl/", "/etc/pki/", "/etc/fonts/", "/etc/hosts", "/etc/resolv.conf"),
        *("/etc/localtime", "/etc/timezone", "/etc/os-release", "/etc/mime.types", "/etc/passwd"),
        *("~/.cache/matplotlib", "~/.fonts", "~/.aws/", "~/.netrc", "~/.config/gcloud/"),
    )
)
# Code that reads sources to import them or to print a traceback.
_LOADERS = ("<frozen importlib", "<frozen zipimport")
_SOURCE_READERS = ("tokenize", "linecache", "importlib.metadata")
_CALLED_BY_USERS = (
    *(__name__, "orca_core.functions.resources"),
    *("orca_core.model.files", "orca_core.model.locations"),
)
_WRITING = os.O_WRONLY | os.O_TRUNC | os.O_CREAT | os.O_APPEND

clock = itertools.count(1)


class Load(NamedTuple):
    """When a function last opened a file, and the earliest instruction from which it did."""

    time: int
    offset: int


class _Log(NamedTuple):
    code: CodeType  # held so that its id stays its own
    loads: dict[tuple[str, str | None], Load]


_logs: dict[int, _Log] = {}
before_load: list[Callable[[FrameType], None]] = []
"""Told of each function that is about to open its first file outside any watched call."""


class Recording:
    """While entered, collects the files that are read, by row."""

    __slots__ = ("_token", "codes", "current", "keepers", "seen", "thread", "written")

    def __init__(
        self, current: Callable[[], int], codes: Collection[int], keepers: dict[Any, None]
    ) -> None:
        self.current = current
        self.codes = codes  # the ids of code that may keep what it reads
        self.keepers = keepers
        self.seen: dict[int, Stamps] = {}
        self.written: set[tuple[int, str]] = set()

    def __enter__(self) -> dict[int, Stamps]:
        self._token = _context.set(self)
        self.thread = threading.get_ident()
        _live.add(self)
        return self.seen

    def __exit__(self, *error: object) -> None:
        _live.discard(self)
        _context.reset(self._token)


_UNWATCHED = Recording(int, (), {})
_context: ContextVar[Recording | None] = ContextVar("recording", default=None)
_live: set[Recording] = set()


@contextmanager
def unwatched() -> Iterator[None]:
    """Keep this library's own reading and writing out of a call's files."""
    token = _context.set(_UNWATCHED)
    try:
        yield
    finally:
        _context.reset(token)


def recordings() -> list[Recording]:
    """The calls that the running code works for."""
    own = _context.get()
    if own is _UNWATCHED:
        return []
    if own in _live:
        return [own]
    thread = threading.current_thread()
    if not _live or thread.name.startswith("orca-") or thread is threading.main_thread():
        return []
    # Nothing says which call a thread works for, so unless it runs a pipeline, it works for all.
    return list(_live) if all(map(_is_not_engine, _stack(sys._getframe()))) else []


def loads_by(code: int) -> dict[tuple[str, str | None], Load]:
    """The files, with their stamps, that were opened while the code with this id was running."""
    return _logs[code].loads.copy() if code in _logs else {}


def stamps_of(paths: Iterable[str]) -> Stamps:
    """The present stamps of those paths that could matter to a result."""
    with unwatched():
        return {path: _stamp(path) for path in map(os.path.abspath, paths) if _matters(path)}


def _path(target: object) -> str | None:
    """The absolute path of a file that could matter to a result."""
    if _context.get() is _UNWATCHED or not isinstance(target, str | bytes | os.PathLike):
        return None
    path = os.path.abspath(os.fsdecode(target))
    return path if _matters(path) else None


def _matters(path: str) -> bool:
    folder = path + os.sep
    return not (folder.startswith(_SYSTEM) or is_library_path(folder) or "\0" in path)


def _stamp(path: str) -> str | None:
    # What the call cannot read, it is about to be told of by an error of its own.
    return stamp_of(path) if os.access(path, os.R_OK) else None


def _opened(target: object, mode: object, flags: int) -> None:
    if flags & _WRITING:
        _written(target)
    elif mode is not None or not (isinstance(target, str | bytes) and _is_foreign(target)):
        _read(target)


def _is_foreign(target: str | bytes) -> bool:
    """Whether `os.open` is after a folder's handle, or a name inside one, as `rmtree` is."""
    return os.path.isdir(target) or not (os.path.isabs(target) or os.path.exists(target))


def _read(target: object, *, listing: bool = False) -> None:
    path = _path(target)
    if path is None:
        return
    caller = sys._getframe()
    while caller.f_globals is globals() and caller.f_back:
        caller = caller.f_back
    if caller.f_globals.get("__name__") in _SOURCE_READERS or (
        caller.f_code.co_filename.startswith(_LOADERS)
        and (listing or path.endswith((".py", ".pyc", ".zip")))
    ):
        return
    watching = recordings()
    rows = [(recording, recording.current()) for recording in watching]
    rows = [(recording, row) for recording, row in rows if (row, path) not in recording.written]
    frames = _keeping_frames(caller, watching)
    if not rows and (watching or not frames):
        return
    with unwatched():
        path = os.path.join(path, "") if listing else path
        stamp = _stamp(path)
        for recording, row in rows:
            recording.seen.setdefault(row, {}).setdefault(path, stamp)
        for frame in frames:
            # Each closure over the same code may have its own memo.
            if not watching and (id(frame.f_code) not in _logs or frame.f_code.co_freevars):
                for listener in before_load:
                    listener(frame)
            loads = _logs.setdefault(id(frame.f_code), _Log(frame.f_code, {})).loads
            offset = min(frame.f_lasti, loads.get((path, stamp), Load(0, frame.f_lasti)).offset)
            loads[path, stamp] = Load(next(clock), offset)


def _keeping_frames(caller: FrameType, watching: list[Recording]) -> list[FrameType]:
    """The running functions that might keep what is read. Outside a call, any of the project's."""
    if not watching:
        frames = itertools.takewhile(_is_not_engine, _stack(caller))
        return [
            frame
            for frame in frames
            if not is_library_source(frame.f_code.co_filename) and frame.f_code.co_name[0] != "<"
        ]
    found = []
    for recording in watching:
        if recording.codes:
            stack = list(_stack(caller))
            if recording.thread != threading.get_ident():
                stack += _stack(sys._current_frames().get(recording.thread))
            found += [frame for frame in stack if id(frame.f_code) in recording.codes]
    return found


def _is_not_engine(frame: FrameType) -> bool:
    """What a run reads for itself belongs to no call, and is not kept by whoever started it."""
    name = str(frame.f_globals.get("__name__"))
    return not name.startswith("orca_core.") or name in _CALLED_BY_USERS


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _written(target: object, folder: int = -1) -> None:
    """Note a path that the call made or removed. One within an open `folder` cannot be placed."""
    if _live and folder == -1 and (path := _path(target)):
        for recording in recordings():
            row = recording.current()
            recording.written.add((row, path))
            recording.seen.get(row, {}).pop(path, None)


def _made_folder(target: Any, mode: int, folder: int) -> None:
    if _live and not os.path.exists(target):
        _written(target, folder)


def _listed(target: object) -> None:
    _read("." if target is None else target, listing=True)


def _connected(database: object) -> None:
    if database not in ("", ":memory:"):
        _read(
            database.removeprefix("file:").partition("?")[0] if type(database) is str else database
        )


_HANDLERS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "os.listdir": _listed,
    "os.scandir": _listed,
    "sqlite3.connect": _connected,
    "os.mkdir": _made_folder,
    "os.remove": _written,
    "os.rename": lambda source, target, _, folder: _written(target, folder),
}


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event in _HANDLERS:
        _HANDLERS[event](*args)


# From import on, because a helper may load a file and keep it long before any run.
sys.addaudithook(_audit)
