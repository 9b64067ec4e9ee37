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
        self.rested: dict[str, str | None] = {}
        """The files that the rows in use rest on."""

    def holds(self, path: str, digest: str | None, bases: Sequence[str]) -> bool:
        """Whether `path`, recorded under `bases`, still has `digest`."""
        now = self._candidates(path, bases)
        # Code that spells the path in full has no use for its counterparts, so they may be missing.
        agree = set(now.values()) - {None} == {digest} - {None}
        if agree and (bases == self.bases or now.get(self._copy_of(path, bases), digest) == digest):
            return True
        self.changed[path] = None
        return False

    def all_hold(self, files: Files, bases: Sequence[str]) -> bool:
        """Whether all of `files` do."""
        with locations.listed(path for path in files if path not in self._now):
            return all([self.holds(path, digest, bases) for path, digest in files.items()])  # noqa: C419

    def vouches_for(self, run: Run, snapshot: Snapshot) -> bool:
        """Whether a snapshot's files are where and as they were."""
        if snapshot.files is None:
            return True
        listed = read_with_files(run.replay.bucket, file_list_key(snapshot.files))
        return self.all_hold(listed["files"], listed["bases"]) and listed["bases"] == self.bases

    def rest_on(self, files: Files, bases: Sequence[str] | None = None) -> None:
        """Note that rows in use rest on `files`, which were recorded under `bases` and hold."""
        for path, digest in files.items():
            now = (
                {path: digest}
                if bases in (None, self.bases)
                else self._candidates(path, bases or ())
            )
            for each, found in now.items():
                if self.rested.setdefault(each, found) != found:
                    self.rested[each] = "changed during the run"

    def record(self, run: Run, write: bool) -> str | None:
        """Name the list of those files, for a new snapshot."""
        if not self.rested:
            return None
        bucket = run.replay.bucket
        listed = with_files_stored(bucket, {"bases": self.bases, "files": self.rested})
        name = hex_of(document_id(listed))
        if write and not run.options.dry:
            run.publisher.later(lambda: bucket.put_document(file_list_key(name), listed))
        return name

    def _copy_of(self, path: str, bases: Sequence[str]) -> str:
        """Where the file must be too, if every base that it was under has moved elsewhere."""
        moves = [(old + "/", new + "/") for old, new in zip(bases, self.bases, strict=False)]
        moves = [(old, new) for old, new in moves if path.startswith(old)]
        if not moves or any(new.startswith(old) for old, new in moves):
            return ""
        old, new = moves[0]
        return new + path.removeprefix(old)

    def _candidates(self, path: str, bases: Sequence[str]) -> Files:
        """The files that code which opened `path` may open now, with their digests."""
        paths = [path]
        if bases != self.bases and not locations.is_url(path):
            for old, new in zip(bases, self.bases, strict=False):
                moved = os.path.normpath(os.path.join(new, os.path.relpath(path, old)))
                paths.append(moved + "/" * path.endswith("/"))
        self._now |= {each: digest_of(each) for each in paths if each not in self._now}
        return {each: self._now[each] for each in paths}
