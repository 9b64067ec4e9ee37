"""Calling a user's function on a chunk of rows. This is the only loop over rows in the engine."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import repeat, starmap
from pathlib import Path
from typing import Any

import polars as pl

from orca_core.engine.job import Done, Failure, Job, Work
from orca_core.engine.row_files import RowFiles
from orca_core.errors import OrcaError, UnsupportedTypeError
from orca_core.functions.watch import Watch, unwatched
from orca_core.model.indexing import INDEX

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
        self.files = RowFiles(caller.job, work)
        self._values: list[Any] = []
        self._order: list[int] | None = [] if caller.job.is_async else None
        """The row of each value, where they finish out of order."""
        self._failures: dict[int, Failure] = {}
        self._stop: Callable[[], object] = lambda: None
        self._stopped = False
        self._drained, self._spent, self._since = 0, 0.0, time.perf_counter()
        self.draining = threading.RLock()

    def run(self) -> None:
        """Make the calls."""
        if self._caller.loop:
            future = asyncio.run_coroutine_threadsafe(self._run_async(), self._caller.loop)
            self._stop = future.cancel
            future.result()
        elif self._work.batch:
            for start, count, arguments in self._units():
                with self._calling(lambda start=start: start), self._unit(start, count) as finish:  # type: ignore[misc]
                    finish(self._caller.call(*arguments))
        else:
            self._run_rows()

    def stop(self) -> None:
        """Start no further call."""
        self._stopped = True
        self._stop()

    def drain(self) -> Done | None:
        """The rows that have finished since the last time, in storage form."""
        with self.draining, unwatched():
            start, values = self._drained, self._values[self._drained :]
            if not values:
                return None
            self._drained += len(values)
            now = time.perf_counter()
            if self._order is None:
                rows = pl.int_range(start, self._drained, dtype=INDEX, eager=True)
                seconds, self._since = now - self._since, now
            else:
                rows = pl.Series(self._order[start : self._drained], dtype=INDEX)
                seconds, self._spent = self._spent, 0.0
            return self._encode(rows, values, seconds / len(values))

    def _run_rows(self) -> None:
        """`map` and `extend` keep the loop in C, and leave each result in view of `drain`."""
        columns, values, size = self._row_columns(), self._values, self._work.size
        driver = columns[0] if columns else [()] * size
        self._stop = driver.clear
        calls = map(self._caller.call, *columns) if columns else starmap(self._caller.call, driver)
        calls = map(self._freeze, calls) if self._freeze else calls
        self._since = time.perf_counter()
        with self._calling(values.__len__):
            while len(values) < size and not self._stopped:
                try:
                    values.extend(calls)
                    if len(values) < size and not self._stopped:
                        raise StopIteration("raised by the function")
                except (Exception, SystemExit) as error:
                    self._failures[len(values)] = _failure(error)
                    values.append(None)

    async def _run_async(self) -> None:
        async def one(start: int, count: int, arguments: list[Any]) -> None:
            async with self._caller.slots:
                with self._calling(lambda: start), self._unit(start, count) as finish:
                    try:
                        async with asyncio.timeout(self._job.timeout) as limit:
                            finish(await self._caller.call(*arguments))
                    except TimeoutError:
                        if not limit.expired():
                            raise
                        raise TimeoutError(f"no result after {self._job.timeout} s") from None

        await asyncio.gather(*starmap(one, self._units()))

    def _row_columns(self) -> list[list[Any]]:
        return [
            argument.type.to_python(column) * (1 if argument.constant is None else self._work.size)
            for argument, column in zip(self._job.arguments, self._work.columns, strict=True)
        ]

    def _units(self) -> Iterator[tuple[int, int, list[Any]]]:
        """The first row, the number of rows and the arguments of each call."""
        size, batch = self._work.size, self._work.batch
        columns = [] if batch else self._row_columns()
        for start in range(0, size, batch or 1):
            if self._stopped:
                return
            if not batch:
                yield start, 1, [column[start] for column in columns]
                continue
            arguments = [
                a.container.pack(column.slice(start, batch), a.type)
                if a.container
                else a.type.to_python(column)[0]
                for a, column in zip(self._job.arguments, self._work.columns, strict=True)
            ]
            yield start, min(batch, size - start), arguments

    @contextmanager
    def _calling(self, row: Callable[[], int]) -> Iterator[None]:
        token = _current.set((self, row))
        try:
            with self._caller.watch.calls(row) as seen:
                self.files.opened.append(seen)
                yield
        finally:
            _current.reset(token)

    @contextmanager
    def _unit(self, start: int, count: int) -> Iterator[Callable[[Any], None]]:
        """Record the outcome of one call, which may stand for several rows."""
        began, values = time.perf_counter(), [None] * count

        def finish(result: Any) -> None:
            rows = self._job.outputs.rows(result, count) if self._work.batch else [result]
            for at, value in enumerate(rows):
                try:
                    values[at] = self._freeze(value) if self._freeze else value
                except UnsupportedTypeError as error:
                    self._failures[start + at] = _failure(error)

        try:
            yield finish
        except (Exception, SystemExit) as error:
            self._failures.update(zip(range(start, start + count), repeat(_failure(error))))
        self._spent += time.perf_counter() - began
        if self._order is not None:
            self._order.extend(range(start, start + count))
        self._values.extend(values)

    def _encode(self, rows: pl.Series, values: list[Any], seconds: float) -> Done:
        """Check the values against their types and their files, and part the rows that fail."""
        outputs = []
        failed: dict[int, Failure] = {}
        columns = self._job.outputs.columns(values)
        for (name, type_), column in zip(self._job.outputs.types.items(), columns, strict=True):
            series, misfits = type_.from_frozen(column)
            outputs.append(series)
            failed |= {
                at: Failure(f"Output {name!r}: {why}", final=True) for at, why in misfits.items()
            }
        if self._failures:
            raised = enumerate(map(self._failures.get, rows))
            failed |= {at: failure for at, failure in raised if failure}
        outputs, files = self.files.settle(rows, outputs, failed)
        failures = {rows[at]: failure for at, failure in failed.items()}
        if failed:
            good = pl.Series([at for at in range(len(rows)) if at not in failed], dtype=INDEX)
            rows, files, *outputs = (series.gather(good) for series in (rows, files, *outputs))
        kept = self.files.digests(self._caller.watch.kept())
        return Done(rows, outputs, files, seconds, failures, kept)


def _failure(error: BaseException) -> Failure:
    return Failure.of(error, final=isinstance(error, UnsupportedTypeError))
