"""Whole files under one root, written atomically: on a disk, in an object store or in memory."""

import io
import json
import os
import re
import secrets
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from xxhash import xxh3_64_hexdigest

from orca_core.errors import DamagedStoreError, StoreError
from orca_core.hashing.values import hex_of
from orca_core.model import locations

if TYPE_CHECKING:
    from obstore.store import ObjectStore

Document = dict[str, Any]
MEMORY = "memory://"
_LARGE = 4 << 20
"""Larger files are read in place. Smaller ones are many, and each would hold a descriptor."""


@dataclass(frozen=True)
class Listed:
    """One file of a listing."""

    key: str
    size: int
    modified: float


def safe_name(name: str) -> str:
    """A user's name as one part of a path: itself if it is plain, else a likeness and a hash."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        return name
    likeness = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:40]
    return f"{likeness or 'x'}.{hex_of(name)[:16]}"


class Bucket(ABC):
    """Keys are relative paths with forward slashes."""

    def __init__(self, place: locations.Place) -> None:
        self.place = place

    def location(self, key: str) -> str:
        """The path or URL of a key."""
        return f"{self.place.url}/{key}"

    @abstractmethod
    def get(self, key: str) -> bytes | None:
        """A file's content, or None if there is none."""

    def open(self, key: str) -> io.BytesIO | io.FileIO | None:
        """A file to read from, or None if there is none."""
        return None if (content := self.get(key)) is None else io.BytesIO(content)

    @abstractmethod
    def put(
        self, key: str, content: bytes | memoryview, *, replace: bool = True, durable: bool = True
    ) -> bool:
        """Write a file. Without `replace`, only one writer gets True."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Remove a file if it is there."""

    def delete_folder(self, folder: str) -> None:
        """Remove every file below `folder`."""
        for key in [file.key for file in self.list(folder)]:
            self.delete(key)

    def prune(self, folder: str) -> None:
        """Remove the empty folders below `folder`. An object store has none."""
        for path, _, _ in os.walk(self.location(folder), topdown=False):
            with self.doing("delete", folder):
                if not os.listdir(path):
                    os.rmdir(path)

    @abstractmethod
    def list(self, folder: str = "") -> Iterator[Listed]:
        """Every file below `folder`."""

    def get_document(self, key: str) -> Document | None:
        """A JSON file, checked against the checksum that it holds."""
        return None if (content := self.get(key)) is None else self.parse(key, content)

    def parse(self, key: str, content: bytes) -> Document:
        """The document that a file with this content holds."""
        body, _, checksum = content.rpartition(b',"checksum":"')
        if checksum != xxh3_64_hexdigest(body).encode() + b'"}':
            raise DamagedStoreError(self.location(key), "damaged")
        document: Document = json.loads(body + b"}")
        return document

    def put_document(
        self, key: str, document: Document, *, replace: bool = True, durable: bool = True
    ) -> bool:
        """Write a JSON file whose last member is a checksum of the text before it."""
        body = json.dumps(document, separators=(",", ":")).encode()[:-1]
        checksum = xxh3_64_hexdigest(body).encode()
        content = b'%s,"checksum":"%s"}' % (body, checksum)
        return self.put(key, content, replace=replace, durable=durable)

    def documents(self, folder: str) -> Iterator[Document]:
        """Every JSON file below `folder`."""
        keys = sorted(file.key for file in self.list(folder) if file.key.endswith(".json"))
        return filter(None, map(self.get_document, keys))

    def doing(self, verb: str, key: str) -> AbstractContextManager[None]:
        """Turn a failure of the disk or the object store into an error that names the file."""
        return locations.translating(
            lambda problem: StoreError(
                f"Cannot {verb} {self.location(key)}: {problem}. What the store held is intact; "
                "fix the cause and run again."
            )
        )


class LocalBucket(Bucket):
    """A folder."""

    def get(self, key: str) -> bytes | None:
        try:
            with open(self.location(key), "rb", buffering=0) as file:
                return file.readall()
        except FileNotFoundError:
            return None
        except OSError:
            with self.doing("read", key):
                raise

    def open(self, key: str) -> io.BytesIO | io.FileIO | None:
        with self.doing("read", key), suppress(FileNotFoundError):
            large = os.path.getsize(path := self.location(key)) > _LARGE
            return io.FileIO(path) if large else super().open(key)
        return None

    def put(
        self, key: str, content: bytes | memoryview, *, replace: bool = True, durable: bool = True
    ) -> bool:
        path = self.location(key)
        folder = os.path.dirname(path)
        draft = f"{folder}/.{secrets.token_hex(8)}.tmp"
        with self.doing("write", key):
            os.makedirs(folder, exist_ok=True)
            try:
                with open(draft, "wb") as file:
                    file.write(content)
                    if durable:
                        file.flush()
                        os.fsync(file.fileno())
                (os.replace if replace else os.link)(draft, path)
            except FileExistsError:
                return False
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft)
            if durable:
                sync(folder)
        return True

    def delete(self, key: str) -> None:
        with self.doing("delete", key), suppress(FileNotFoundError):
            os.unlink(self.location(key))

    def delete_folder(self, folder: str) -> None:
        with self.doing("delete", folder), suppress(FileNotFoundError):
            shutil.rmtree(self.location(folder))

    def list(self, folder: str = "") -> Iterator[Listed]:
        def refuse(error: OSError) -> None:
            # To skip a folder that cannot be read would hide what it refers to from upkeep.
            if not isinstance(error, FileNotFoundError):
                with self.doing("list", folder):
                    raise error

        for parent, _, names in os.walk(self.location(folder), onerror=refuse):
            for name in names:
                path = os.path.join(parent, name)
                with suppress(FileNotFoundError):  # a writer's draft, gone since the listing
                    status = os.lstat(path)
                    key = path[len(self.place.url) + 1 :].replace(os.sep, "/")
                    yield Listed(key, status.st_size, status.st_mtime)


class ObjectBucket(Bucket):
    """A prefix in an object store, or in this process's memory."""

    def __init__(self, place: locations.Place) -> None:
        super().__init__(place)
        self._client: ObjectStore
        if place.url == MEMORY:
            from obstore.store import MemoryStore

            self._client, prefix = MemoryStore(), ""
        else:
            with self.doing("reach", ""):
                self._client, prefix = locations.connect(place.url, place.options)
        self._prefix = prefix and f"{prefix}/"

    def get(self, key: str) -> bytes | None:
        with self.doing("read", key), suppress(FileNotFoundError):
            return bytes(self._client.get(self._prefix + key).bytes())
        return None

    def put(
        self, key: str, content: bytes | memoryview, *, replace: bool = True, durable: bool = True
    ) -> bool:
        from obstore.exceptions import AlreadyExistsError

        with self.doing("write", key), suppress(AlreadyExistsError):
            self._client.put(self._prefix + key, content, mode="overwrite" if replace else "create")
            return True
        return False

    def delete(self, key: str) -> None:
        with self.doing("delete", key), suppress(FileNotFoundError):
            self._client.delete(self._prefix + key)

    def list(self, folder: str = "") -> Iterator[Listed]:
        with self.doing("list", folder):
            for page in self._client.list(self._prefix + folder):
                for meta in page:
                    key = meta["path"][len(self._prefix) :]
                    yield Listed(key, meta["size"], meta["last_modified"].timestamp())


def open_bucket(place: locations.Place) -> Bucket:
    """The bucket at a path or URL."""
    return (ObjectBucket if locations.is_url(place.url) else LocalBucket)(place)


def sync(path: str) -> None:
    """Make a file, or a folder's entries, survive a loss of power."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
