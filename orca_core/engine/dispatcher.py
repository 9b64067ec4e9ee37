"""Feeding rows to an executor: chunk sizes, pacing, retries, and when to give up."""

import heapq
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import copy_context
from dataclasses import dataclass, replace
from itertools import count

import polars as pl

from orca_core.engine.executors import Session
from orca_core.engine.job import Done, Failure, TimedOut, Work, WorkerLost
from orca_core.functions.binding import Argument
from orca_core.functions.config import NodeConfig
from orca_core.model.frame import Column
from orca_core.model.indexing import INDEX, positions

GIVE_UP_AFTER = 50
_CHUNK_SECONDS, _CHUNK_BYTES, _CHUNK_ROWS = 0.2, 16 << 20, 1 << 17


@dataclass(frozen=True)
class Task:
    """Rows that wait to be called."""

    keys: pl.Series
    columns: Sequence[Column]
    batch: int | None
    attempt: int = 0
    deaths: int = 0
    most: int = _CHUNK_ROWS
    """The largest chunk. It shrinks around a row that kills its worker."""
    fresh: bool = True

    def __len__(self) -> int:
        return len(self.keys)

    def part(self, cut: Callable[[pl.Series], pl.Series]) -> "Task":
        """Some of the rows. A constant stays as it is."""
        columns = [
            c if len(c.values) < len(self) else replace(c, values=cut(c.values))
            for c in self.columns
        ]
        return replace(self, keys=cut(self.keys), columns=columns)

    def take(self, rows: Sequence[int] | pl.Series) -> "Task":
        """The rows at these positions."""
        index = pl.Series(rows, dtype=INDEX)
        return self.part(lambda values: values.gather(index))

    def without(self, rows: pl.Series) -> "Task":
        """The rows at all other positions."""
        keep = ~positions(len(self)).is_in(rows.implode())
        return self.part(lambda values: values.filter(keep))


class Dispatcher:
    """Runs tasks on a session's lanes, one chunk to a lane at a time."""

    def __init__(
        self,
        session: Session,
        arguments: Sequence[Argument],
        config: NodeConfig,
        accept: Callable[[pl.Series, Done], None],
        proven: bool,
    ) -> None:
        self._session, self._arguments, self._config, self._accept = (
            session,
            arguments,
            config,
            accept,
        )
        self._ready: deque[Task] = deque()
        self._delayed: list[tuple[float, int, Task]] = []
        self._numbers = count()
        self._changed = threading.Condition()
        self._lanes = self._busy = self._admitted = 0
        self._size, self._not_before, self._interval = 1, 0.0, config.interval()
        self._proven, self._doubted = proven, False
        """Whether any row has a result, and whether any has failed."""
        self._closed = False
        self._error: BaseException | None = None
        self._context = copy_context()
        self.failures: dict[int, Failure] = {}
        """By key."""
        self.gave_up = False

    def submit(self, task: Task, *, inline: bool) -> None:
        """Queue rows. With `inline`, a session that prefers it makes its calls within `wait`."""
        with self._changed:
            self._ready.append(task)
            self._changed.notify()
            if not self._lanes and not (inline and self._session.inline):
                self._add_lane()

    def is_idle(self) -> bool:
        """Whether nothing is left to call."""
        with self._changed:
            if self._error:
                raise self._error
            return not self._busy and (self._closed or not (self._ready or self._delayed))

    def wait(self) -> None:
        """Return once nothing is left to call."""
        if not self._lanes:
            self._work(until_idle=True)
        with self._changed:
            self._changed.wait_for(self.is_idle)

    def close(self, error: BaseException | None = None) -> None:
        """Start no further call. `wait` raises `error`."""
        with self._changed:
            self._closed, self._error = True, self._error or error
            self._changed.notify_all()
        self._session.close()

    def _add_lane(self) -> None:
        def lane() -> None:
            try:
                self._work(until_idle=False)
            except BaseException as error:
                if not self._closed:
                    self.close(error)

        self._lanes += 1
        run = self._context.copy().run
        threading.Thread(target=run, args=(lane,), name="orca-lane", daemon=True).start()

    def _work(self, until_idle: bool) -> None:
        while task := self._next(until_idle):
            try:
                self._call(task)
            except BaseException as error:
                with self._changed:
                    self._error = self._error or (None if self._closed else error)
                raise
            finally:
                with self._changed:
                    self._busy -= 1
                    if self._doubted or not self._busy:
                        self._changed.notify_all()

    def _next(self, until_idle: bool) -> Task | None:
        with self._changed:
            while not self._closed and not (until_idle and self.is_idle()):
                now = time.monotonic()
                while self._delayed and self._delayed[0][0] <= now:
                    self._ready.appendleft(heapq.heappop(self._delayed)[2])
                wake = self._delayed[0][0] if self._delayed else None
                if self._ready and not self._on_hold(self._ready[0]):
                    if now >= self._not_before:
                        self._not_before, self._busy = now + self._interval, self._busy + 1
                        task = self._cut(self._ready.popleft())
                        if self._ready and 0 < self._lanes == self._busy < self._session.lanes:
                            self._add_lane()
                        self._changed.notify()
                        return task
                    wake = self._not_before
                self._changed.wait(wake and wake - now)
            return None

    def _on_hold(self, task: Task) -> bool:
        """While every call has failed, new rows wait for the verdict on those that were tried."""
        waiting = bool(self._busy or self._delayed)
        return task.fresh and waiting and self._suspect() and self._admitted >= GIVE_UP_AFTER

    def _suspect(self) -> bool:
        return self._doubted and not self._proven

    def _cut(self, task: Task) -> Task:
        """The next chunk of `task`. The rest goes back to the front of the queue."""
        unit, overlap = task.batch or 1, self._session.overlap
        calls = 1
        if not (self._interval or (self._config.timeout and overlap == 1)):
            share = math.ceil(len(task) / unit / self._session.lanes / 2)
            calls = min(self._size // unit, task.most // unit)
            calls = max(calls if self._session.lanes == 1 else min(calls, share), 1, overlap // 8)
        size = calls * unit
        self._admitted += min(size, len(task)) if task.fresh else 0
        if size >= len(task):
            return task
        if task.fresh and self._suspect() and self._admitted > GIVE_UP_AFTER // 2:
            # Bad rows often lie together, so look elsewhere before giving up on the function.
            start = int((len(task) - size) * (self._admitted * 0.618 % 1))
            chosen = positions(len(task)).slice(start, size)
            self._ready.appendleft(task.without(chosen))
            return task.take(chosen)
        self._ready.appendleft(task.part(lambda values: values.slice(size)))
        return task.part(lambda values: values.slice(0, size))

    def _call(self, task: Task) -> None:
        task, columns = self._loaded(task)
        delivered = [pl.Series(dtype=INDEX)]
        weight = sum(column.estimated_size() for column in columns) / max(len(task), 1)

        def deliver(done: Done) -> None:
            delivered.extend([done.rows, pl.Series(list(done.failures), dtype=INDEX)])
            if len(done.rows):
                self._accept(task.keys.gather(done.rows), done)
                output = sum(series.estimated_size() for series in done.outputs) / len(done.rows)
                fits = min(
                    _CHUNK_SECONDS / (done.seconds + 1e-9), _CHUNK_BYTES / (weight + output + 1)
                )
                self._size, self._proven = int(min(fits, max(self._size, len(task) * 32))), True
            self._failed(task, done.failures)

        try:
            if len(task):
                self._session.run(Work(columns, len(task), task.batch), deliver)
        except TimedOut:
            late = Failure(f"TimeoutError: no result after {self._config.timeout} s")
            self._failed(task, dict.fromkeys(range(len(task)), late))
        except WorkerLost as lost:
            rest = replace(task.without(pl.concat(delivered)), fresh=False)
            if len(task) > (task.batch or 1):
                self._requeue(replace(rest, most=len(task) // 4))
            elif not task.deaths:  # the worker may have died of something else
                self._requeue(replace(rest, deaths=1))
            else:
                fatal = Failure(f"The call killed its worker twice: {lost}")
                self._failed(rest, dict.fromkeys(range(len(rest)), fatal))

    def _loaded(self, task: Task) -> tuple[Task, list[pl.Series]]:
        """Load and cast wide arguments, now that only one chunk of them is needed."""
        columns = list(task.columns)
        rejected: dict[int, Failure] = {}
        for at, (argument, column) in enumerate(zip(self._arguments, columns, strict=True)):
            if column.load:
                values, misfits = argument.fit(column)
                columns[at] = Column(argument.type, values)
                rejected |= {
                    r: Failure(f"{argument.name!r}: {m}", final=True) for r, m in misfits.items()
                }
        task = replace(task, columns=columns)
        if rejected:
            self._failed(task, rejected)
            task = task.without(pl.Series(list(rejected), dtype=INDEX))
        return task, [column.values for column in task.columns]

    def _failed(self, task: Task, failures: dict[int, Failure]) -> None:
        """Try rows again, or in smaller batches so that a bad one fails alone, or record them."""
        if not failures:
            return
        self._doubted = True
        again = [row for row, failure in failures.items() if not failure.final]
        batch = min(task.batch or 1, len(task))
        if again and task.attempt < self._config.retries:
            delay = min(self._config.backoff * 2**task.attempt, 60)
            self._requeue(replace(task.take(again), attempt=task.attempt + 1, fresh=False), delay)
        elif again and batch > 1:
            self._requeue(replace(task.take(again), batch=math.ceil(batch / 2), fresh=False))
        else:
            again = []
        final = failures.keys() - again
        with self._changed:
            self.failures.update({task.keys[row]: failures[row] for row in final})
            if (
                not self._proven
                and len(self.failures) >= GIVE_UP_AFTER
                and (self._ready or self._delayed)
            ):
                self.gave_up = self._closed = True
                self._changed.notify_all()

    def _requeue(self, task: Task, delay: float = 0.0) -> None:
        with self._changed:
            if len(task):
                heapq.heappush(self._delayed, (time.monotonic() + delay, next(self._numbers), task))
            self._changed.notify_all()
