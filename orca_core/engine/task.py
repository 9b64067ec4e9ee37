"""Rows that wait to be called, and how many of them to send at once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from orca_core.engine.job import Done
from orca_core.model.frame import Column
from orca_core.model.indexing import INDEX, positions

_CHUNK_ROWS = 1 << 17
_CHUNK_BYTES, _BYTES_IN_FLIGHT = 16 << 20, 128 << 20


@dataclass(frozen=True)
class Task:
    """The keys and the arguments of some rows, and what has befallen them so far."""

    keys: pl.Series
    columns: Sequence[Column]
    batch: int | None
    fresh: bool = True
    """Whether the rows have never been called."""
    retries: int = 0
    suspect: bool = False
    """Whether a worker died while it had this one call and no other."""
    most: int = _CHUNK_ROWS
    """The largest chunk. It shrinks around a row that kills its worker."""

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def calls(self) -> int:
        """How many calls the rows make."""
        return math.ceil(len(self) / (self.batch or 1))

    def take(self, rows: Sequence[int] | pl.Series) -> "Task":
        """The rows at these positions."""
        index = pl.Series(rows, dtype=INDEX)
        return self._part(lambda values: values.gather(index))

    def without(self, rows: Sequence[int] | pl.Series) -> "Task":
        """The rows at all other positions."""
        keep = ~positions(len(self)).is_in(pl.Series(rows, dtype=INDEX).implode())
        return self._part(lambda values: values.filter(keep))

    def split(self, size: int, start: int = 0) -> tuple["Task", "Task"]:
        """The `size` rows from `start` on, and the others."""
        rest = self._part(
            lambda v: pl.concat([v.head(start), v.slice(start + size)]) if start else v.slice(size)
        )
        return self._part(lambda values: values.slice(start, size)), rest

    def _part(self, cut: Callable[[pl.Series], pl.Series]) -> "Task":
        columns = [
            replace(c, values=cut(c.values)) if len(c.values) == len(self) else c  # or a constant
            for c in self.columns
        ]
        return replace(self, keys=cut(self.keys), columns=columns)


class Sizer:
    """Sizes chunks by the time and the memory that earlier rows took."""

    def __init__(self, lanes: int, overlap: int, seconds: float) -> None:
        self._lanes, self._overlap, self._seconds = lanes, overlap, seconds
        self._bytes = min(_CHUNK_BYTES, _BYTES_IN_FLIGHT // lanes)
        self._by_time, self._by_bytes = 1, _CHUNK_ROWS

    def measure(self, chunk: Task, argument_bytes: int, done: Done) -> None:
        """Learn from the rows of `chunk` that have just finished."""
        returned = sum(series.estimated_size() for series in done.outputs) / max(len(done.rows), 1)
        self._by_bytes = int(self._bytes / (argument_bytes / len(chunk) + returned + 1))
        # A few quick rows prove little, and a chunk of slow ones would leave other lanes idle.
        trusted = max(self._by_time, len(chunk) * (32 if self._lanes == 1 else 4))
        self._by_time = int(min(self._seconds * self._overlap / (done.seconds + 1e-9), trusted))

    def calls(self, task: Task) -> int:
        """How many of the calls of `task` make up its next chunk."""
        unit = task.batch or 1
        calls = self._by_time // unit
        if self._lanes > 1:  # ever smaller chunks, so that all lanes end together
            calls = min(calls, math.ceil(task.calls / self._lanes / 2))
        return max(1, min(max(calls, self._overlap), self._by_bytes // unit, task.most // unit))
