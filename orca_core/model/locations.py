"""Reading from a place that is either a local path or an object store's URL."""

import io
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, cast
from urllib.parse import unquote, urlsplit

from orca_core.errors import InputValidationError, OrcaError, SourceError

if TYPE_CHECKING:
    from obstore.store import ObjectStore

Location = str | os.PathLike[str]

_SECRET_NAME = re.compile("key|secret|token|password|sas", re.IGNORECASE)
_PAGE = 1000
"""How many objects one request lists."""
_listings: ContextVar[dict[str, dict[str, str]]] = ContextVar("listings")
_CLOUDS = ("AWS_", "AZURE_", "GOOGLE_")
_credentials: set[str] = set()
"""Those given as options. A server's refusal may quote one."""
_reached: "dict[str, Place]" = {}
"""The places that were given options. A file is only its URL, so it finds its options here."""


@dataclass(frozen=True)
class Place:
    """Where a store or a source is, and how to reach it and every URL below it."""

    url: str
    options: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        _credentials.update(_secrets_in(self.options.items()))
        if self.options:
            _reached[self.url] = self

    def __reduce__(self) -> tuple[type["Place"], tuple[str, Mapping[str, str]]]:
        return Place, (self.url, self.options)  # so that a worker learns of it too


def places() -> tuple[Place, ...]:
    """Those that were given options."""
    return tuple(_reached.values())


def project_root(*more_marks: str) -> Path:
    """The nearest folder, from the working one up, that holds a mark; else the working one."""
    here, marks = Path.cwd(), ("pyproject.toml", ".git", *more_marks)
    roots = (f for f in (here, *here.parents) if any((f / mark).exists() for mark in marks))
    return next(roots, here)


def is_url(location: str) -> bool:
    """Whether `location` names an object store rather than this machine's files."""
    return "://" in location


def normalise(location: Location) -> str:
    """An absolute path, or a URL that is safe to store and to print."""
    text = os.fspath(location)
    if text.startswith("file://"):
        text = unquote(urlsplit(text).path)
    if not is_url(text):
        return os.path.abspath(os.path.expanduser(text))
    parts = urlsplit(text)
    if parts.password or "=" in parts.query or (parts.query and parts.scheme.startswith("http")):
        raise InputValidationError(
            f"The URL at {parts.hostname} holds a password or a query, which would be recorded. "
            "Put credentials in environment variables."
        )
    return text.rstrip("/")


def connect(url: str, options: Mapping[str, str] | None = None) -> "tuple[ObjectStore, str]":
    """The client for `url`'s bucket, and the key within it. Options default to its place's."""
    if options is None and (above := [p for p in places() if f"{url}/".startswith(f"{p.url}/")]):
        options = max(above, key=lambda place: len(place.url)).options
    scheme, _, rest = url.partition("://")
    bucket, _, key = rest.partition("/")
    # Clients read the environment once, so a changed one needs a new client.
    return _client(f"{scheme}://{bucket}", tuple((options or {}).items()), _environment()), key


def _environment() -> tuple[tuple[str, str], ...]:
    return tuple(item for item in os.environ.items() if item[0].startswith(_CLOUDS))


def _secrets_in(settings: Iterable[tuple[str, object]]) -> set[str]:
    texts = (str(value) for name, value in settings if _SECRET_NAME.search(name))
    return {text for text in texts if len(text) >= 8}  # anything shorter is a switch or a dummy


@lru_cache(maxsize=32)
def _client(root: str, options: tuple[tuple[str, str], ...], environment: object) -> "ObjectStore":
    from obstore.store import from_url

    config: dict[str, Any] = {name.lower(): value for name, value in options}
    plain = config.pop("aws_allow_http", None) or config.pop("allow_http", None)
    plain = plain or root.startswith("http://")
    config |= {"client_options": {"allow_http": plain}} if plain else {}
    return from_url(root, **config)


@contextmanager
def translating(make: Callable[[str], OrcaError]) -> Iterator[None]:
    """Turn a failure of the disk or the object store into the error that `make` builds."""
    try:
        yield
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        raise make(
            "it does not exist" if missing else error.strerror or first_line(error)
        ) from None
    except Exception as error:
        if not type(error).__module__.startswith(("obstore", "pyo3_object_store")):
            raise
        raise make(first_line(error)) from None


def reading(location: str) -> AbstractContextManager[None]:
    """Turn a failure to read `location` into an error that names it."""
    return translating(lambda problem: SourceError(f"Cannot read {location}: {problem}."))


def first_line(error: BaseException) -> str:
    """An error's message without credentials, or the detail that native libraries append."""
    line = str(error).strip().partition("\n")[0]
    for secret in _credentials | _secrets_in(_environment()):
        line = line.replace(secret, "***")
    return re.sub(r"(https?://[^\s?]*)\?\S*", r"\1", line)  # a query may hold a signature


def open_binary(location: str) -> BinaryIO:
    """A seekable file; one in an object store fetches only the ranges that are read."""
    if not is_url(location):
        return open(location, "rb")
    return cast(BinaryIO, _Object(location))


class _Object(io.RawIOBase):
    """An object as a file. `obstore`'s own reader lacks parts of the interface that Arrow needs."""

    def __init__(self, url: str) -> None:
        _listings.get({}).pop(url, None)  # whether it changed while it was read needs a new look
        self._client, self._key = connect(url)
        self._size, self._at = self._client.head(self._key)["size"], 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        start, end = self._at, self._size if size < 0 else min(self._at + size, self._size)
        if end <= start:
            return b""
        self._at = end
        return bytes(self._client.get_range(self._key, start=start, end=end))


def read_bytes(location: str) -> bytes:
    """The whole content of a file or object."""
    with reading(location):
        if is_url(location):
            client, key = connect(location)
            return bytes(client.get(key).bytes())
        with open(location, "rb") as file:
            return file.read()


def stamp_of_stat(status: os.stat_result) -> str:
    """What the file system says about a file that changes whenever its content does."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def stamp_of_object(meta: Mapping[str, Any]) -> str:
    """The same for an object: its size, and its ETag or else its time."""
    return f"{meta['size']}:{meta['e_tag'] or meta['last_modified']}"


def stamp_of_url(url: str) -> str | None:
    """An object's stamp; None if there is none."""
    if (files := _listings.get({}).get(url)) is not None:
        return files.get("")
    client, key = connect(url)
    try:
        return stamp_of_object(client.head(key))
    except FileNotFoundError:
        return None


@contextmanager
def listed(paths: Iterable[str]) -> Iterator[None]:
    """For a block, answer for those of `paths` that are neighbours in a bucket from one listing."""
    neighbours = defaultdict(list)
    for url in (path for path in paths if is_url(path) and not path.startswith("http")):
        # Output folders are neighbours in `files`, and so is whatever they hold.
        neighbours[re.sub(r"(?<=/files)/[0-9a-f]{32}(/.*)?$|/[^/]*$", "", url)].append(url)
    known: dict[str, dict[str, str]] = {}
    for folder, urls in neighbours.items():
        if len(urls) > 1:
            known |= _look_up(folder, urls)
    token = _listings.set(known)
    try:
        yield
    finally:
        _listings.reset(token)


def _look_up(folder: str, urls: list[str]) -> dict[str, dict[str, str]]:
    """The stamps at and below each URL; nothing if asking for each takes fewer requests."""
    most = len(urls) * _PAGE // 2
    with reading(folder):
        stamps = list(islice(_objects(folder), most))
    found: dict[str, dict[str, str]] = {url: {} for url in urls}
    for name, stamp in stamps:
        path = above = f"{folder}/{name}"
        while len(above) > len(folder):
            if above in found:
                found[above][path[len(above) + 1 :]] = stamp
            above = above.rpartition("/")[0]
    return found if len(stamps) < most else {}


def _objects(folder: str) -> Iterator[tuple[str, str]]:
    client, key = connect(folder)
    for page in client.list(key):
        yield from ((meta["path"][len(key) :].lstrip("/"), stamp_of_object(meta)) for meta in page)


def walk(folder: str, depth: int | None = None) -> dict[str, str]:
    """The stamp of every file below `folder`, by relative path, at most `depth` levels down."""
    with reading(folder):
        if not is_url(folder):
            return dict(_walk(folder, "", depth or 256, (os.path.realpath(folder),)))
        known = _listings.get({}).get(folder)
        return dict(_objects(folder)) if known is None else known


def _walk(
    folder: str, prefix: str, depth: int, above: tuple[str, ...]
) -> Iterator[tuple[str, str]]:
    with os.scandir(folder) as listing:
        entries = list(listing)
    for entry in entries:
        if entry.is_file():
            yield prefix + entry.name, stamp_of_stat(entry.stat())
        elif depth > 1 and entry.is_dir():
            real = os.path.realpath(entry) if entry.is_symlink() else f"{above[-1]}/{entry.name}"
            if real not in above:  # a link back to a parent would never end
                yield from _walk(entry.path, f"{prefix}{entry.name}/", depth - 1, (*above, real))
