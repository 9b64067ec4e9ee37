"""Files and folders as values, identified by their content."""

import os
import shutil
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal

from orca_core.hashing.values import hex_of
from orca_core.model import locations
from orca_core.model.digests import stamp_of

PathUse = Literal["name", "path"] | None
"""How much of where a file is counts for a result, besides its content."""


class _Located(os.PathLike[str]):
    __slots__ = ("digest", "path")

    def __init__(self, path: locations.Location, digest: str | None = None) -> None:
        self.path: str = path.path if isinstance(path, _Located) else locations.normalise(path)
        self.digest = digest

    @property
    def name(self) -> str:
        """The last part of the path. It counts for the results of code that reads it."""
        return PurePosixPath(self.path).name

    def __fspath__(self) -> str:
        if not locations.is_url(self.path):
            return self.path
        return _download(self.path, self.digest or stamp_of(self.path), isinstance(self, Directory))

    def __str__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.path!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.path == other.path

    def __hash__(self) -> int:
        return hash(self.path)


class File(_Located):
    """A file, local or at a URL. `os.fspath` of a remote one is a temporary local copy."""

    __slots__ = ()

    @property
    def stem(self) -> str:
        """The name without its suffix."""
        return PurePosixPath(self.path).stem

    @property
    def suffix(self) -> str:
        """The name's last suffix, with its dot."""
        return PurePosixPath(self.path).suffix

    def open(self, mode: str = "r", **options: Any) -> IO[Any]:
        """Open the file as the built-in `open` does."""
        return open(self, mode, **options)

    def read_bytes(self) -> bytes:
        """The whole content."""
        return Path(self).read_bytes()

    def read_text(self, encoding: str = "utf-8") -> str:
        """The whole content, decoded."""
        return Path(self).read_text(encoding)


class Directory(_Located):
    """A folder, local or at a URL, identified by the names and content of all files below it."""

    __slots__ = ()

    def __truediv__(self, name: str) -> Path:
        return Path(self) / name

    def iterdir(self) -> list[Path]:
        """The entries, sorted."""
        return sorted(Path(self).iterdir())

    def glob(self, pattern: str) -> list[Path]:
        """The entries that match `pattern`, sorted."""
        return sorted(Path(self).glob(pattern))


@cache
def scratch() -> tempfile.TemporaryDirectory[str]:
    """A folder that lasts as long as this process."""
    return tempfile.TemporaryDirectory(prefix="orca-")


def _download(url: str, version: str | None, folder: bool) -> str:
    root = Path(scratch().name, hex_of(url, version), PurePosixPath(url).name)
    for name in locations.walk(url) if folder else [""]:
        if not (target := root / name).exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            with (
                locations.reading(url),
                closing(locations.open_binary(f"{url}/{name}".rstrip("/"))) as source,
                tempfile.NamedTemporaryFile(dir=scratch().name, delete=False) as copy,
            ):
                shutil.copyfileobj(source, copy, 8 << 20)
            os.replace(copy.name, target)
    return str(root)
