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
from orca_core.model.digests import PRESENCE, stamp_of

Stamps = dict[str, str | None]

_SYSTEM = tuple(
    os.path.expanduser(prefix)
    for prefix in (
        *("/proc/", "/sys/", "/dev/null", "/dev/urandom", "/dev/tty", "/dev/std", "/dev/fd/"),
        *("/usr/lib/", "/usr/share/", "/usr/local/share/fonts", "/System/", "/Library/Fonts"),
        *("/bin/", "/usr/bin/", "/usr/local/bin/", os.path.dirname(sys.executable) + "/python"),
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
    *("orca_core.functions.taps", "orca_core.functions.readers"),
    *("orca_core.model.files", "orca_core.model.locations"),
)
_WRITING = os.O_WRONLY | os.O_TRUNC | os.O_CREAT | os.O_APPEND

clock = itertools.count(1)


class Load(NamedTuple):
    """When a function last opened a file, and the earliest instruction from which it did."""

    time: int
    offset: int
    sure: bool


class _Log(NamedTuple):
    code: CodeType  # held so that its id stays its own
    loads: dict[tuple[str, str | None], Load]


_logs: dict[int, _Log] = {}
before_load: list[Callable[[FrameType], None]] = []
"""Told of each function that is about to open its first file outside any watched call."""


class Recording:
    """While entered, collects the files that are read, by row."""

    __slots__ = ("_token", "codes", "current", "keepers", "seen", "thread", "unsure", "written")

    def __init__(
        self, current: Callable[[], int], codes: Collection[int], keepers: dict[Any, None]
    ) -> None:
        self.current = current
        self.codes = codes  # the ids of code that may keep what it reads
        self.keepers = keepers
        self.seen: dict[int, Stamps] = {}
        self.written: set[tuple[int, str]] = set()
        self.unsure: dict[tuple[int, str], str | None] = {}
        """The stamps of files that were handed to code which may as well write as read them."""

    def files(self, row: int) -> Stamps:
        """The stamp that each file had when the row's call first read it, by absolute path.

        A missing file's is None. The path of a folder that was listed ends in "/", and that of a
        file that was only tested for in `PRESENCE`.
        """
        seen = self.seen.get(row, {}).copy()
        for path in list(seen):
            whole = path.removesuffix(PRESENCE)
            if self.has_written(row, path) or (path != whole and whole in seen):
                del seen[path]
        return seen

    def has_written(self, row: int, path: str) -> bool:
        """Whether the row's call made or changed a file, as far as can be told."""
        for each in {path, path.removesuffix(PRESENCE)}:
            if (row, each) in self.written:
                return True
            if (row, each) in self.unsure and self.unsure[row, each] != stamps_of([each]).get(each):
                return True
        return False

    def __enter__(self) -> "Recording":
        self._token = _context.set(self)
        self.thread = threading.get_ident()
        _live.add(self)
        return self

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


def is_for_project() -> bool:
    """Whether the running code works for a call or the project's code, not for the engine."""
    return bool(recordings()) or any(_project_frames(sys._getframe()))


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
    return stamp_of(path) if path.endswith(PRESENCE) or os.access(path, os.R_OK) else None


def _opened(target: object, mode: object, flags: int) -> None:
    if flags & _WRITING:
        written(target)
    elif mode is not None or not (isinstance(target, str | bytes) and _is_foreign(target)):
        read(target)


def _is_foreign(target: str | bytes) -> bool:
    """Whether `os.open` is after a folder's handle, or a name inside one, as `rmtree` is."""
    return os.path.isdir(target) or not (os.path.isabs(target) or os.path.exists(target))


def read(target: object, suffix: str = "", *, sure: bool = True) -> None:
    """Note that the running code reads a file, or with `suffix` a listing or a presence.

    Unless that is `sure`, a file that then changes is taken for the code's own output.
    """
    path = _path(target)
    if path is None:
        return
    caller = sys._getframe()
    while caller.f_globals is globals() and caller.f_back:
        caller = caller.f_back
    if caller.f_globals.get("__name__") in _SOURCE_READERS or (
        caller.f_code.co_filename.startswith(_LOADERS)
        and (suffix or path.endswith((".py", ".pyc", ".zip")))
    ):
        return
    watching = recordings()
    rows = [(recording, recording.current()) for recording in watching]
    path = path.rstrip("/") + suffix
    rows = [(recording, row) for recording, row in rows if not recording.has_written(row, path)]
    frames = _keeping_frames(caller, watching)
    if not rows and (watching or not frames):
        return
    with unwatched():
        stamp = _stamp(path)
        for recording, row in rows:
            seen = recording.seen.setdefault(row, {})
            if sure:
                recording.unsure.pop((row, path), None)
            elif path not in seen:
                recording.unsure[row, path] = stamp
            # A call that waits for a file rests on what it found last.
            seen[path] = stamp if suffix == PRESENCE else seen.get(path, stamp)
        for frame in frames:
            # Each closure over the same code may have its own memo.
            if not watching and (id(frame.f_code) not in _logs or frame.f_code.co_freevars):
                for listener in before_load:
                    listener(frame)
            loads = _logs.setdefault(id(frame.f_code), _Log(frame.f_code, {})).loads
            first = loads[path, stamp].offset if (path, stamp) in loads else frame.f_lasti
            is_sure = sure and suffix != PRESENCE
            loads[path, stamp] = Load(next(clock), min(first, frame.f_lasti), is_sure)


def _keeping_frames(caller: FrameType, watching: list[Recording]) -> list[FrameType]:
    """The running functions that might keep what is read. Outside a call, any of the project's."""
    if not watching:
        return [frame for frame in _project_frames(caller) if frame.f_code.co_name[0] != "<"]
    found = []
    for recording in watching:
        if recording.codes:
            stack = list(_stack(caller))
            if recording.thread != threading.get_ident():
                stack += _stack(sys._current_frames().get(recording.thread))
            found += [frame for frame in stack if id(frame.f_code) in recording.codes]
    return found


def _project_frames(caller: FrameType) -> Iterator[FrameType]:
    frames = itertools.takewhile(_is_not_engine, _stack(caller))
    return (frame for frame in frames if not is_library_source(frame.f_code.co_filename))


def _is_not_engine(frame: FrameType) -> bool:
    """What a run reads for itself belongs to no call, and is not kept by whoever started it."""
    name = str(frame.f_globals.get("__name__"))
    return not name.startswith("orca_core.") or name in _CALLED_BY_USERS


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def written(target: object, folder: int = -1) -> None:
    """Note a path that the call made or removed. One within an open `folder` cannot be placed."""
    if _live and folder == -1 and (path := _path(target)):
        for recording in recordings():
            recording.written.add((recording.current(), path))


def may_write(target: object) -> None:
    """Note a path with no file at it, which is the call's own if one appears."""
    if (path := _path(target)) and not os.access(path, os.F_OK):
        for recording in recordings():
            recording.unsure[recording.current(), path] = None


def _made_folder(target: Any, mode: int, folder: int) -> None:
    if _live and not os.path.exists(target):
        written(target, folder)


def _listed(target: object) -> None:
    read("." if target is None else target, "/")


def _connected(database: object) -> None:
    if database not in ("", ":memory:"):
        read(
            database.removeprefix("file:").partition("?")[0] if type(database) is str else database
        )


HANDLERS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "os.listdir": _listed,
    "os.scandir": _listed,
    "sqlite3.connect": _connected,
    "os.mkdir": _made_folder,
    "os.remove": written,
    "os.rename": lambda source, target, _, folder: written(target, folder),
}


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event in HANDLERS:
        HANDLERS[event](*args)


# From import on, because a helper may load a file and keep it long before any run.
sys.addaudithook(_audit)
