"""Whether the files that results rest on are unchanged."""

import os
from collections.abc import Sequence

from orca_core.engine.run import Run
from orca_core.hashing.values import hex_of
from orca_core.model import locations
from orca_core.model.digests import digest_of
from orca_core.model.file_columns import Files
from orca_core.store.documents import document_id, file_list_key, read_with_files, with_files_stored
from orca_core.store.snapshots import Snapshot


class FileCheck:
    """Compares recorded digests with today's, looking at each file once.

    `bases` are the folders that code may spell its paths from. If those differed when a file was
    recorded, as in a copy of the project, the same code may now open the file's counterpart, so
    that has to agree as well.
    """

    def __init__(self, bases: Sequence[str] = ()) -> None:
        self.bases = list(bases)
        self.changed: dict[str, None] = {}
        """The paths that failed a check."""
        self._now: dict[str, str | None] = {}

    def holds(self, path: str, digest: str | None, bases: Sequence[str]) -> bool:
        """Whether `path`, recorded under `bases`, still has `digest`."""
        paths = [path]
        if bases != self.bases and not locations.is_url(path):
            slash = "/" if path.endswith("/") else ""
            moves = zip(bases, self.bases, strict=False)
            paths += [
                os.path.normpath(f"{new}/{os.path.relpath(path, old)}") + slash
                for old, new in moves
            ]
        for each in paths:
            if each not in self._now:
                self._now[each] = digest_of(each)
        if {self._now[each] for each in paths} - {None} == {digest} - {None}:
            return True
        self.changed[path] = None
        return False

    def all_hold(self, files: Files, bases: Sequence[str]) -> bool:
        """Whether all of `files` do."""
        return all([self.holds(path, digest, bases) for path, digest in files.items()])  # noqa: C419

    def vouches_for(self, run: Run, snapshot: Snapshot) -> bool:
        """Whether a snapshot's files are where and as they were."""
        if snapshot.files is None:
            return True
        listed = read_with_files(run.replay.bucket, file_list_key(snapshot.files))
        return self.all_hold(listed["files"], listed["bases"]) and listed["bases"] == self.bases

    def record(self, run: Run, files: Files, write: bool) -> str | None:
        """Name a list of the files that a new snapshot rests on."""
        if not files:
            return None
        bucket = run.replay.bucket
        listed = with_files_stored(bucket, {"bases": self.bases, "files": files})
        name = hex_of(document_id(listed))
        if write and not run.options.dry:
            run.publisher.later(lambda: bucket.put_document(file_list_key(name), listed))
        return name
