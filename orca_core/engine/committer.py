"""Making finished rows durable: in few commits, yet within a second."""

import math
import threading
from collections.abc import Callable
from functools import cached_property
from time import monotonic

import polars as pl

from orca_core.engine.cache import Cache
from orca_core.engine.job import Done
from orca_core.model.indexing import repeated
from orca_core.store.bucket import Document
from orca_core.store.documents import document_id

_MOST_SECONDS, _MOST_BYTES = 0.8, 32 << 20


class Committer:
    """Holds finished rows until `commit`. `describe` says how they were made.

    A `serial` session's next call may hold the GIL for an hour, and no thread could commit
    meanwhile, so it commits dear rows itself before it goes on.
    """

    def __init__(self, cache: Cache, describe: Callable[[], Document], serial: bool) -> None:
        self._cache, self._describe = cache, describe
        self._most_seconds = _MOST_SECONDS if serial else math.inf
        self._held: list[tuple[pl.Series, Done, float]] = []
        """Keys, results, and when the work on them began."""
        self._weight = 0
        self._closed = False
        self._holding, self._committing = threading.Lock(), threading.Lock()
        self.accepted = 0

    def is_empty(self) -> bool:
        """Whether every accepted row is in the store."""
        return not self._held

    def prepare(self) -> None:
        """Look up what the first commit will need, such as the Git state."""
        with self._committing:
            self._record  # noqa: B018

    def accept(self, keys: pl.Series, done: Done) -> None:
        """Take finished rows, and commit at once if much is at stake."""
        with self._holding:
            if self._closed:  # a call that the run gave up on
                return
            self._held.append((keys, done, monotonic() - done.seconds * len(keys)))
            self.accepted += len(keys)
            self._weight += _weight(done)
            age = monotonic() - self._held[0][2]
            urgent = self._weight > _MOST_BYTES or age > self._most_seconds
        if urgent:
            self.commit()

    def commit(self) -> None:
        """Store the rows that are held."""
        with self._committing:
            if not (held := self._held[:]):
                return
            rows = pl.concat([self._rows(keys, done) for keys, done, _ in held])
            self._cache.add(self._cache.results.commit(rows, self._cache.holds))
            with self._holding:  # only now, so that an interrupted commit is made again
                del self._held[: len(held)]
                self._weight = sum(_weight(done) for _, done, _ in self._held)

    def close(self) -> None:
        """Store the rows that are held, and take no more."""
        with self._holding:
            self._closed = True
        self.commit()

    @cached_property
    def _record(self) -> Document:
        return self._describe()

    def _rows(self, keys: pl.Series, done: Done) -> pl.DataFrame:
        record = {**self._record, "files": done.kept}
        self._cache.note_execution(execution := document_id(record), record)
        seconds = repeated(done.seconds, len(keys), pl.Float32)
        columns = (
            keys,
            *done.outputs,
            done.files,
            seconds,
            repeated(execution, len(keys), pl.Int64),
        )
        return pl.DataFrame(dict(zip(self._cache.results.schema, columns, strict=True)))


def _weight(done: Done) -> int:
    return sum(int(output.estimated_size()) for output in done.outputs)
