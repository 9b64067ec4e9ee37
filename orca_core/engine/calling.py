"""Calling a user's function on a chunk of rows. This is the only loop over rows in the engine."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import starmap, takewhile
from pathlib import Path
from typing import Any

import polars as pl

from orca_core.engine.job import Done, Failure, Job, Work
from orca_core.engine.row_files import RowFiles
from orca_core.errors import OrcaError, UnsupportedTypeError
from orca_core.functions.watch import Watch, unwatched
from orca_core.model.indexing import INDEX
from orca_core.store.delta import oversized

_ROW_ERRORS = (Exception, SystemExit)
_current: ContextVar[tuple["Chunk", Callable[[], int]]] = ContextVar("call")


def output_dir() -> Path:
    """A fresh folder in the store for this call's files. It is kept only if the call succeeds."""
    if (current := _current.get(None)) is None:
        raise OrcaError("orca.output_dir() works only inside a function that a pod is calling.")
    chunk, row = current
    with unwatched():
        return Path(chunk.files.folder(row()))


@cache
def event_loop() -> asyncio.AbstractEventLoop:
    """The one loop on which `async def` functions run, so that their clients stay usable."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="orca-async-calls", daemon=True).start()
    return loop


class Caller:
    """A job, made ready in the process that calls."""

    def __init__(self, job: Job, route: Callable[..., Any] | None = None) -> None:
        self.job = job
        self.writers: dict[str, object] = {}
        """Which call wrote each file; None if several did."""
        self.watch = Watch(job.function, job.ignore)
        self.slots = asyncio.Semaphore(job.concurrency)
        self.loop = event_loop() if job.is_async else None
        names, function = [argument.name for argument in job.arguments], route or job.function
        self.call: Callable[..., Any] = (
            function
            if job.positional
            else lambda *values: function(**dict(zip(names, values, strict=True)))
        )


class Chunk:
    """The calls for one `Work`. While they run, another thread may `drain` those that finished."""

    def __init__(self, caller: Caller, work: Work) -> None:
        self._caller, self._job, self._work = caller, caller.job, work
        self._freeze = caller.job.outputs.freezer()
        self.files = RowFiles(caller.job, work, caller.writers)
        self._values: list[Any] = []
        """What each call returned, in the order in which they ended. None if it failed."""
        self._order: list[int] = []
        """The row of each value. Empty if they are in the order of the rows."""
        self._failures: dict[int, Failure] = {}
        self._interrupt: Callable[[], object] = lambda: None
        self._stopped = False
        self._drained, self._since = 0, time.perf_counter()
        self._spent = 0.0
        """The seconds of the calls since the last drain, where they are timed one by one."""
        self._draining = threading.Lock()

    def run(self) -> None:
        """Make the calls."""
        if self._caller.loop:
            self._run_on(self._caller.loop)
        elif (columns := self._decoded()) is not None:
            self._run_rows(columns)
        else:
            for start in self._starts():
                with self._one_call(start) as finish:
                    finish(self._caller.call(*self._arguments(start, None)))

    def stop(self) -> None:
        """Start no further call, and cancel those of an `async def` function."""
        self._stopped = True
        self._interrupt()

    def drain(self, deliver: Callable[[Done], None]) -> None:
        """Hand over the rows that have finished since the last time, in storage form."""
        with self._draining, unwatched():
            start, values = self._drained, self._values[self._drained :]
            if not values:
                return
            end, now = start + len(values), time.perf_counter()
            if self._order:
                rows = pl.Series(self._order[start:end], dtype=INDEX)
            else:
                rows = pl.int_range(start, end, dtype=INDEX, eager=True)
            deliver(self._encode(rows, values, self._spent or now - self._since))
            # Only now: rows that Ctrl-C catches on their way are handed over by the next drain.
            self._drained, self._spent, self._since = end, 0.0, now

    def _run_rows(self, columns: list[list[Any]]) -> None:
        """`map` and `extend` keep the loop in C, and leave each result in view of `drain`."""
        values, size, call = self._values, self._work.size, self._caller.call
        driver = columns[0] if columns else [()] * size
        self._interrupt = driver.clear
        calls = map(call, *columns) if columns else starmap(call, driver)
        calls = map(self._freeze, calls) if self._freeze else calls
        with self._watching(values.__len__):
            while len(values) < size and not self._stopped:
                try:
                    values.extend(calls)
                    if len(values) < size and not self._stopped:
                        raise StopIteration("raised by the function")
                except _ROW_ERRORS as error:
                    self._failures[len(values)] = _failure(error)
                    values.append(None)

    def _run_on(self, loop: asyncio.AbstractEventLoop) -> None:
        """Return only once every task has ended, also after `stop`."""
        ended: Future[asyncio.Task[None]] = Future()
        columns, starts = self._decoded(), self._starts()

        async def call_all() -> None:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(self._job.concurrency, self._work.size)):
                    group.create_task(self._await_calls(starts, columns))

        def begin() -> None:
            task = loop.create_task(call_all())
            task.add_done_callback(ended.set_result)
            self._interrupt = lambda: loop.call_soon_threadsafe(task.cancel)

        loop.call_soon_threadsafe(begin)
        if not ended.result().cancelled():
            ended.result().result()

    async def _await_calls(self, starts: Iterator[int], columns: list[list[Any]] | None) -> None:
        for start in starts:
            async with self._caller.slots:
                with self._one_call(start) as finish:
                    finish(await self._in_time(self._arguments(start, columns)))

    async def _in_time(self, arguments: list[Any]) -> Any:
        try:
            async with asyncio.timeout(self._job.timeout) as limit:
                return await self._caller.call(*arguments)
        except TimeoutError:
            if limit.expired():
                raise TimeoutError(f"no result after {self._job.timeout} s") from None
            raise
        except (asyncio.CancelledError, KeyboardInterrupt) as error:
            if self._stopped:
                raise
            # The function's own: it must end neither its siblings nor the loop that all share.
            raise RuntimeError(f"The call raised {type(error).__name__}.") from error

    def _starts(self) -> Iterator[int]:
        """The first row of each call."""
        starts = range(0, self._work.size, self._work.batch or 1)
        return takewhile(lambda _: not self._stopped, starts)

    def _decoded(self) -> list[list[Any]] | None:
        """The arguments as Python values. None if each call must decode its own."""
        if self._work.batch:
            return None
        try:
            return [
                a.type.to_python(column) * (1 if a.constant is None else self._work.size)
                for a, column in zip(self._job.arguments, self._work.columns, strict=True)
            ]
        except Exception:  # a user's class refuses some value: its row will raise this again, alone
            return None

    def _arguments(self, start: int, decoded: list[list[Any]] | None) -> list[Any]:
        if decoded is not None:
            return [column[start] for column in decoded]
        batch, arguments = self._work.batch, []
        for argument, column in zip(self._job.arguments, self._work.columns, strict=True):
            values = column.slice(start, batch or 1) if argument.constant is None else column
            if batch and argument.container:
                arguments.append(argument.container.pack(values, argument.type))
            else:
                arguments.append(argument.type.to_python(values)[0])
        return arguments

    @contextmanager
    def _watching(self, row: Callable[[], int]) -> Iterator[None]:
        token = _current.set((self, row))
        try:
            self.files.recordings.append(recording := self._caller.watch.calls(row))
            with recording:
                yield
        finally:
            _current.reset(token)

    @contextmanager
    def _one_call(self, start: int) -> Iterator[Callable[[Any], None]]:
        """Record the outcome of one call, which may stand for several rows."""
        rows = range(start, min(start + (self._work.batch or 1), self._work.size))
        began, values = time.perf_counter(), [None] * len(rows)

        def finish(result: Any) -> None:
            values[:] = self._job.outputs.rows(result, len(rows)) if self._work.batch else [result]
            if freeze := self._freeze:
                for at, value in enumerate(values):
                    try:
                        values[at] = freeze(value)
                    except UnsupportedTypeError as error:
                        values[at], self._failures[start + at] = None, _failure(error)

        try:
            with self._watching(lambda: start):
                yield finish
        except _ROW_ERRORS as error:
            values[:] = [None] * len(rows)
            self._failures.update(dict.fromkeys(rows, _failure(error)))
        self._spent += time.perf_counter() - began
        self._order.extend(rows if self._caller.loop else ())
        self._values.extend(values)

    def _encode(self, rows: pl.Series, values: list[Any], spent: float) -> Done:
        """Check the values against their types and their files, and part the rows that fail."""
        outputs = []
        failed: dict[int, Failure] = {}
        columns = self._job.outputs.columns(values)
        for (name, type_), column in zip(self._job.outputs.types.items(), columns, strict=True):
            series, misfits = type_.from_frozen(column)
            outputs.append(series)
            for at, why in (*misfits.items(), *oversized(series)):
                failed[at] = Failure(f"Output {name!r}: {why}", final=True)
        if raised := self._failures.copy():
            at_fault = rows.is_in(list(raised)).arg_true()
            failed |= zip(at_fault, map(raised.__getitem__, rows.gather(at_fault)), strict=True)
        outputs, files = self.files.settle(rows, outputs, failed)
        failures = {rows[at]: failure for at, failure in failed.items()}
        if failed:
            good = ~rows.is_in(list(failures))
            rows, files, *outputs = (series.filter(good) for series in (rows, files, *outputs))
        kept = self.files.digests(self._caller.watch.kept())
        return Done(rows, outputs, files, spent / len(values), failures, kept)


def _failure(error: BaseException) -> Failure:
    return Failure.of(error, final=isinstance(error, UnsupportedTypeError))
