"""Files and folders as values."""

import os
from pathlib import Path, PurePosixPath
from typing import IO, Any


class _Located(os.PathLike[str]):
    __slots__ = ("digest", "path")

    def __init__(self, path: str | os.PathLike[str], digest: str | None = None) -> None:
        text = path.path if isinstance(path, _Located) else os.fspath(path)
        self.path: str = text if "://" in text else os.path.abspath(text)
        self.digest = digest

    def __fspath__(self) -> str:
        return self.path


class File(_Located):
    """A file."""


class Directory(_Located):
    """A folder."""
