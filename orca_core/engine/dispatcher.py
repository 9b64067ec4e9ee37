"""The threads that take chunks from a backlog and have an executor call them."""

import threading
from collections.abc import Callable, Sequence
from contextvars import copy_context
from dataclasses import replace
from time import monotonic

import polars as pl

from orca_core.engine.backlog import Backlog
from orca_core.engine.concurrency import INTERRUPTIBLE
from orca_core.engine.executors import Session
from orca_core.engine.job import Done, Failure, TimedOut, Work, WorkerLost
from orca_core.engine.task import Sizer, Task
from orca_core.functions.binding import Argument
from orca_core.model.frame import Column
from orca_core.model.indexing import INDEX

_GRACE = 1.5
"""The seconds that calls in flight get to end, once the run stops."""


class Dispatcher:
    """Each lane is a thread that sees one chunk through at a time. Lanes start as work demands."""

    def __init__(
        self,
        session: Session,
        arguments: Sequence[Argument],
        backlog: Backlog,
        accept: Callable[[pl.Series, Done], None],
        on_idle: Callable[[], None],
    ) -> None:
        self._session, self._arguments, self._backlog = session, arguments, backlog
        self._accept, self._on_idle = accept, on_idle
        self._sizer = Sizer(session.lanes, session.overlap, session.chunk_seconds)
        self._context = copy_context()
        # The lock guards the backlog and all that follows.
        self._lock = threading.RLock()
        self._wanted, self._idle = threading.Condition(self._lock), threading.Condition(self._lock)
        self._lanes: list[threading.Thread] = []
        self._busy = 0
        self._stopped = False
        self._error: BaseException | None = None

    def submit(self, task: Task, *, inline: bool) -> None:
        """Queue rows. With `inline`, a serial session makes its calls within `wait`."""
        with self._lock:
            self._backlog.add(task if self._session.batches else replace(task, batch=None))
            if self._lanes or not (inline and self._session.serial):
                self._call_for_lane()

    def is_idle(self) -> bool:
        """Whether nothing is left to call. Raises what stopped the calls, if anything did."""
        with self._lock:
            if self._error:
                raise self._error
            return self._stopped or not (self._busy or self._backlog)

    def wait(self) -> None:
        """Return once nothing is left to call."""
        if not self._lanes:
            self._work(self.is_idle)
        with self._lock:
            while not self.is_idle():
                self._idle.wait(INTERRUPTIBLE)

    def stop(self, error: BaseException | None = None) -> None:
        """Start no further call, because of `error` if one is given."""
        with self._lock:
            if not self._stopped:
                self._stopped, self._error = True, error
            self._wanted.notify_all()
            self._idle.notify_all()
        self._session.stop()
        self._on_idle()

    def close(self) -> None:
        """Stop, and deliver all that has finished. A thread that is still in a call is given up."""
        self.stop()
        deadline = monotonic() + _GRACE
        try:
            for lane in self._lanes:
                lane.join(max(deadline - monotonic(), 0))
        finally:
            self._session.peek()

    def _call_for_lane(self) -> None:
        """Wake a free lane, or else start one if there may be more."""
        self._wanted.notify()
        if self._busy == len(self._lanes) < self._session.lanes and not self._stopped:
            run = self._context.copy().run
            lane = threading.Thread(target=run, args=[self._lane], name="orca-lane", daemon=True)
            lane.start()
            self._lanes.append(lane)

    def _lane(self) -> None:
        try:
            self._work(lambda: self._stopped)
        except BaseException as error:
            self.stop(error)

    def _work(self, is_over: Callable[[], bool]) -> None:
        while task := self._next(is_over):
            self._call(task)
            with self._lock:
                self._busy -= 1
                if not (self._busy or self._backlog):
                    self._idle.notify_all()
                    self._on_idle()

    def _next(self, is_over: Callable[[], bool]) -> Task | None:
        with self._lock:
            while not is_over():
                if (delay := self._backlog.delay(monotonic(), self._busy > 0)) == 0:
                    task = self._backlog.take(monotonic(), self._calls_of)
                    self._busy += 1
                    if self._backlog and self._lanes:
                        self._call_for_lane()
                    return task
                self._wanted.wait(delay)
            return None

    def _calls_of(self, task: Task) -> int:
        return 1 if self._session.timeout else self._sizer.calls(task)

    def _call(self, task: Task) -> None:
        if not len(task := self._loaded(task)):
            return
        work = Work([column.values for column in task.columns], len(task), task.batch)
        weight = sum(int(column.estimated_size()) for column in work.columns)
        ended = [pl.Series(dtype=INDEX)]

        def deliver(done: Done) -> None:
            ended.append(done.rows)
            if len(done.rows):
                self._accept(task.keys.gather(done.rows), done)
            if done.failures:
                ended.append(pl.Series(list(done.failures), dtype=INDEX))
                self._failed(task, done.failures)
            with self._lock:
                if len(done.rows):
                    self._backlog.succeeded()
                    self._sizer.measure(task, weight, done)
                if self._lanes and self._backlog:
                    self._call_for_lane()

        try:
            self._session.run(work, deliver)
        except TimedOut as late:
            rest = task.without(pl.concat(ended))
            self._failed(rest, dict.fromkeys(range(len(rest)), Failure(f"TimeoutError: {late}")))
        except WorkerLost as lost:
            with self._lock:
                self._backlog.lost(monotonic(), task.without(pl.concat(ended)), task, str(lost))

    def _loaded(self, task: Task) -> Task:
        """Load and cast wide arguments, now that only one chunk of them is needed."""
        columns = list(task.columns)
        rejected: dict[int, Failure] = {}
        for at, argument in enumerate(self._arguments):
            if columns[at].load:
                values, misfits = argument.fit(columns[at])
                columns[at] = Column(argument.type, values)
                for row, why in misfits.items():
                    rejected[row] = Failure(f"Argument {argument.name!r}: {why}", final=True)
        task = replace(task, columns=columns)
        if not rejected:
            return task
        self._failed(task, rejected)
        return task.without(list(rejected))

    def _failed(self, task: Task, failures: dict[int, Failure]) -> None:
        with self._lock:
            self._backlog.failed(monotonic(), task, failures)
