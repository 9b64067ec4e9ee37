"""The files that each call's result rests on: those it opened, returned or wrote to the store."""

import os
import re
from collections.abc import Container, Mapping

import polars as pl

from orca_core.engine import sidecars
from orca_core.engine.job import Failure, Job, Work
from orca_core.errors import SourceError
from orca_core.functions.opens import Recording
from orca_core.hashing.columns import DIGEST_FIELD
from orca_core.model.digests import digest_of, stamp_of
from orca_core.model.file_columns import FILE, files_by_row, with_digests, with_paths
from orca_core.model.files import scratch
from orca_core.model.indexing import nulls

CHANGED = "changed while in use"
"""In place of a digest: the result is passed on once, and never found again."""
_UNDECODED = re.compile("[\ud800-\udfff]")


class RowFiles:
    """The files of one chunk's calls. A batch's are kept under its first row."""

    def __init__(self, job: Job, work: Work, writers: dict[str, object]) -> None:
        self._job, self._work, self._writers = job, work, writers
        self._name = object()
        self._folders: dict[int, str] = {}
        self.recordings: list[Recording] = []
        """What the audit hook saw of the calls."""
        self._known: dict[tuple[str, str | None], str | None] = {}

    def folder(self, row: int) -> str:
        """The call's output folder."""
        if row not in self._folders:
            self._folders[row] = self._job.folders.make()
        return self._folders[row]

    def settle(
        self, rows: pl.Series, outputs: list[pl.Series], failed: dict[int, Failure]
    ) -> tuple[list[pl.Series], pl.Series]:
        """Give the outputs with their digests, and each row's files. Adds to `failed`."""
        opened = {row: each for each in self.recordings[:] for row in each.seen.copy()}
        returning = [type_.has_files for type_ in self._job.outputs.types.values()]
        declaring = any(argument.type.has_files for argument in self._job.arguments)
        if not (opened or self._folders or declaring or any(returning)):
            return outputs, nulls(pl.List(FILE), len(rows))
        calls = [row - row % (self._work.batch or 1) for row in rows]
        declared = self._declared(rows, failed)
        of_call: dict[int, set[str]] = {}
        for call, paths in zip(calls, declared, strict=True):
            of_call.setdefault(call, set()).update(paths, map(os.path.realpath, paths))
        moved = self._keep_folders(calls, failed)
        files = {}
        downloads = scratch().name if scratch.cache_info().currsize else ""
        for call, given in of_call.items():
            own = {*given, downloads, self._folders.get(call, "")}
            read = opened[call].files(call) if call in opened else {}
            files[call] = self.digests({p: s for p, s in read.items() if not _enclosing(p, own)})
            if kept := moved.get(self._folders.get(call, "")):
                files[call][kept] = digest_of(kept)
        searched = outputs if declaring else ()  # for the paths of file arguments
        texts = [each.fill_null("").to_list() for each in searched if each.dtype == pl.String]
        by_row = [
            {**files[call], **sidecars.anchors(given, files[call], returned)}
            for call, given, *returned in zip(calls, declared, *texts, strict=True)
        ]
        for at in (at for at, returns in enumerate(returning) if returns):
            relocated = with_paths(outputs[at], lambda path: _relocated(path, moved))
            outputs[at], _, missing = with_digests(relocated)
            for row, why in missing.items():
                failed.setdefault(row, Failure(f"The function returned a file, but {why}"))
            for own_files, returned in zip(by_row, files_by_row(outputs[at]), strict=True):
                own_files |= returned
        if any(returning):
            self._refuse_overwrites(by_row, failed)
        return outputs, _as_column(by_row, failed)

    def digests(self, stamps: Mapping[str, str | None]) -> dict[str, str | None]:
        """The digests that files had when they bore these stamps. Temporary files drop out."""
        for path, stamp in stamps.items():
            if (path, stamp) not in self._known:
                self._known[path, stamp] = _digest_then(path, stamp)
        found = {path: self._known[path, stamp] for path, stamp in stamps.items()}
        return {path: digest for path, digest in found.items() if digest or not stamps[path]}

    def _declared(self, rows: pl.Series, failed: dict[int, Failure]) -> list[dict[str, str | None]]:
        """Each row's file arguments. A row fails if one no longer has the digest in its key."""
        declared: list[dict[str, str | None]] = [{} for _ in range(len(rows))]
        for argument, column in zip(self._job.arguments, self._work.columns, strict=True):
            if argument.type.has_files:
                taken = column.gather(rows if argument.constant is None else rows * 0)
                for paths, more in zip(declared, files_by_row(taken), strict=True):
                    paths |= more
        for at, paths in enumerate(declared):
            for path, digest in paths.items():
                if at not in failed and _digest_now(path) != digest:
                    why = f"{path} changed while the run used it. Run again once it is written."
                    failed[at] = Failure(why, final=True)
        return declared

    def _refuse_overwrites(
        self, by_row: list[dict[str, str | None]], failed: dict[int, Failure]
    ) -> None:
        """Fail the rows that rest on a file which more than one call has written."""
        for call, path in (each for r in self.recordings[:] for each in r.written.copy()):
            if self._writers.setdefault(path, (self._name, call)) != (self._name, call):
                self._writers[path] = None
        for at, files in enumerate(by_row):
            for path in (path for path in files if self._writers.get(path, True) is None):
                why = f"Several rows write {path}. Write each row's file to orca.output_dir()."
                failed.setdefault(at, Failure(why, final=True))

    def _keep_folders(self, calls: list[int], failed: dict[int, Failure]) -> dict[str, str]:
        """Keep the folders of calls that gave a result, and say where each one now is."""
        succeeded = {call for at, call in enumerate(calls) if at not in failed}
        moved = {}
        for call in self._folders.keys() & set(calls):
            folder = self._folders[call]
            if call in succeeded and os.listdir(folder):
                moved[folder] = self._job.folders.keep(folder)
            elif call not in succeeded:
                self._job.folders.discard(folder)
        return moved


def _as_column(by_row: list[dict[str, str | None]], failed: dict[int, Failure]) -> pl.Series:
    for at, files in enumerate(by_row):
        if odd := next(filter(_UNDECODED.search, files), None):
            why = f"The call used {odd!a}, whose name is not UTF-8 and cannot be stored. Rename it."
            failed.setdefault(at, Failure(why, final=True))
            files.clear()
    listed = [[{"path": p, DIGEST_FIELD: d} for p, d in row.items()] or None for row in by_row]
    return pl.Series(listed, dtype=pl.List(FILE))


def _digest_now(path: str) -> str | None:
    try:
        return digest_of(path)
    except SourceError:  # it is unreadable or being written, so it vouches for nothing
        return CHANGED


def _digest_then(path: str, stamp: str | None) -> str | None:
    if stamp is None:
        return None
    digest = _digest_now(path)
    return digest if digest is None or stamp_of(path) == stamp else CHANGED


def _enclosing(path: str, roots: Container[str]) -> str | None:
    """The one of `roots` that is `path` or holds it."""
    path = path.rstrip("/")
    while path not in roots and (parent := os.path.dirname(path)) != path:
        path = parent
    return path if path in roots else None


def _relocated(path: str, moved: Mapping[str, str]) -> str:
    folder = _enclosing(path, moved)
    return moved[folder] + path[len(folder) :] if folder else path
