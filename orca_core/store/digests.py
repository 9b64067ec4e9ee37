"""Vouched file digests, kept in the store so that a later process need not read the files."""

from orca_core.hashing.values import hex_of
from orca_core.model.digests import Digests
from orca_core.store.bucket import Bucket

_LARGE = 4 << 20
"""From this size on a file has a document of its own, which every node shares."""


class StoredDigests(Digests):
    """The digests that one node needed. Smaller files share one document, read on first need."""

    def __init__(self, bucket: Bucket, key: str) -> None:
        self._bucket, self._key = bucket, key
        self._stored: dict[str, list[str]] | None = None
        self._used: dict[str, list[str]] = {}
        self._large: dict[str, list[str]] = {}

    def recall(self, path: str, stamp: str) -> str | None:
        entry = self._used.get(path) or self._entries().get(path)
        if (not entry or entry[0] != stamp) and _is_large(stamp):
            entry = (self._bucket.get_document(_large_key(path)) or {}).get("entry")
        if entry and entry[0] == stamp:
            self._used[path] = entry
            super().remember(path, stamp, entry[1])
            return entry[1]
        if digest := super().recall(path, stamp):
            self.remember(path, stamp, digest)
        return digest

    def remember(self, path: str, stamp: str, digest: str) -> None:
        super().remember(path, stamp, digest)
        self._used[path] = [stamp, digest]
        if _is_large(stamp):
            self._large[path] = [stamp, digest]

    def save(self) -> None:
        """Write what was learnt, and forget the files that the node no longer uses."""
        for path, entry in self._large.items():
            self._bucket.put_document(_large_key(path), {"path": path, "entry": entry})
        if self._used and not self._used.items() <= self._entries().items():
            self._bucket.put_document(self._key, {"entries": self._used})

    def _entries(self) -> dict[str, list[str]]:
        if self._stored is None:
            self._stored = (self._bucket.get_document(self._key) or {}).get("entries", {})
        return self._stored


def _is_large(stamp: str) -> bool:
    return int(stamp.partition(":")[0]) >= _LARGE


def _large_key(path: str) -> str:
    return f"digests/_large/{hex_of(path)}.json"
