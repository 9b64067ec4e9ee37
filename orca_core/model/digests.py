"""Content digests of files, read again only when their stamps no longer vouch for them.

A path that ends in "/" stands for a folder's listing: its names, not their content. One that ends
in `PRESENCE` stands for whether a file or a folder is there.
"""

import errno
import os
import stat
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar

from xxhash import xxh3_128, xxh3_128_hexdigest

from orca_core.errors import SourceError
from orca_core.hashing.values import hex_of
from orca_core.model import locations

Entry = tuple[str, str]
"""A file's stamp, and the digest that it vouches for."""

PRESENCE = "/?"
_FOLDER = "folder"
_NOTHING_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP)
_vouched: dict[str, Entry] = {}


class Digests:
    """Where vouched digests are kept: in this process, and by subclasses in a store."""

    def recall(self, path: str, stamp: str) -> str | None:
        """The digest that `stamp` vouches for, if one is known."""
        known = _vouched.get(path)
        return known[1] if known and known[0] == stamp else None

    def remember(self, path: str, stamp: str, digest: str) -> None:
        """Note that `stamp` vouches for `digest`."""
        _vouched[path] = (stamp, digest)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make `digest_of` use these digests."""
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)


_active = ContextVar("digests", default=Digests())  # noqa: B039


def stamp_of(path: str) -> str | None:
    """A cheap signature that changes when the content may have; None if nothing is there."""
    if path.endswith(PRESENCE):
        tested = path.removesuffix(PRESENCE) or "/"
        return _FOLDER if os.path.isdir(tested) else "file" if os.path.exists(tested) else None
    if path.endswith("/"):
        return hex_of(sorted(os.listdir(path))) if os.path.isdir(path) else None
    stamp = _stat(path)
    if stamp != _FOLDER:
        return stamp
    files = locations.walk(path)
    return folder_digest(files) if files or not locations.is_url(path) else None


def digest_of(path: str) -> str | None:
    """The digest of a file, or of a folder's names and files; None if nothing is there."""
    if path.endswith(("/", PRESENCE)):
        return stamp_of(path)
    stamp = _stat(path)
    if stamp != _FOLDER:
        return stamp and digest_at(path, stamp)
    files = locations.walk(path)
    if not files and locations.is_url(path):
        return None
    return folder_digest(
        {name: digest_at(f"{path}/{name}", stamp) for name, stamp in files.items()}
    )


def digest_at(path: str, stamp: str) -> str:
    """The digest of the file at `path`, which was just seen with `stamp`."""
    digests = _active.get()
    if known := digests.recall(path, stamp):
        return known
    settled = locations.is_url(path) or _settled(stamp)
    hasher = xxh3_128()
    with locations.reading(path), closing(locations.open_binary(path)) as file:
        while block := file.read(8 << 20 if locations.is_url(path) else 1 << 20):
            hasher.update(block)
    require_unchanged(path, stamp)
    if settled:
        digests.remember(path, stamp, hasher.hexdigest())
    return hasher.hexdigest()


def is_file(path: str) -> bool:
    """Whether there is a file or an object at `path`."""
    return _stat(path) not in (None, _FOLDER)


def version_of(path: str) -> tuple[str, str]:
    """A table file's stamp, and its version."""
    if (stamp := _stat(path)) is None or stamp == _FOLDER:
        raise SourceError(f"There is no file at {path}. Check the path.")
    return stamp, version_at(path, stamp)


def version_at(path: str, stamp: str) -> str:
    """A local file's digest. An object's ETag spares the download."""
    return stamp if locations.is_url(path) else digest_at(path, stamp)


def require_unchanged(path: str, stamp: str) -> None:
    """Raise unless the file still has the stamp that it had before it was read."""
    if _stat(path) != stamp:
        raise changed_while_read(path)


def changed_while_read(path: str) -> SourceError:
    """The error for a file that is being written."""
    return SourceError(f"{path} changed while it was read. Run again once it is fully written.")


def _settled(stamp: str) -> bool:
    """Whether a further write would change the stamp: not so within the clock's resolution."""
    _, modified, changed, _ = map(int, stamp.split(":"))
    coarse = modified % 10_000_000 == 0
    return time.time_ns() - changed > (2_000_000_000 if coarse else 20_000_000)


def _stat(path: str) -> str | None:
    with locations.reading(path):
        if locations.is_url(path):
            return locations.stamp_of_url(path) or (None if path.startswith("http") else _FOLDER)
        try:
            status = os.stat(path)
        except OSError as error:
            if error.errno in _NOTHING_THERE:
                return None
            raise
    if stat.S_ISDIR(status.st_mode):
        return _FOLDER
    return locations.stamp_of_stat(status) if stat.S_ISREG(status.st_mode) else None


def folder_digest(files: dict[str, str]) -> str:
    """A folder's digest, from those of its files by relative path."""
    listing = "".join(f"{name}\0{files[name]}\0" for name in sorted(files))
    return xxh3_128_hexdigest(os.fsencode(listing), seed=1)
